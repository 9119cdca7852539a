"""Random graphs: forks of uneven length, joins, `Send`s, loops, interrupts and subgraphs.

Each node adds its name to the state's log, so the log shows whether all ran, once and in order.
"""

import itertools
import operator
from typing import Annotated, TypedDict

import attrs
import trio

from tercet.graph import END, START, Send, StateGraph, interrupt
from tests.simulation import programs


class State(TypedDict):
    log: Annotated[list, operator.add]
    receipts: Annotated[list, operator.add]


def _this_turn(log):
    turns = [index for index, name in enumerate(log) if name.startswith("turn")]
    return log[turns[-1] + 1 :] if turns else log


@attrs.frozen
class Node:
    name: str
    seconds: float
    steps: list
    asks: bool

    async def __call__(self, state):
        world = programs.world
        if self.asks and (answer := interrupt(self.name)) != f"answer to {self.name}":
            world.broken("questions", f"{self.name} got {answer!r}")
        number = state["number"] if "number" in state else _this_turn(state["log"]).count(self.name)
        receipt = world.audit.task_starts(f"{self.name}.{number}")
        await trio.sleep(self.seconds)
        await programs.in_turn(self.steps)
        return {"log": [self.name], "receipts": [receipt]}


class Drawing:
    """A chain of stages. `steps()` gives what a node does besides, if it runs only once."""

    def __init__(self, world, steps, depth=0):
        self._world, self._rng, self._steps, self._depth = world, world.rng, steps, depth
        self.graph = StateGraph(State)
        #: For each stage, the names that it adds to the log.
        self.stages = []
        last = self._node()
        self.graph.add_edge(START, last)
        self.stages.append([last])
        for _ in range(self._rng.randint(1, 2 - depth)):
            stages = [self._fork, self._fork, self._map, self._loop, self._subgraph]
            last = self._rng.choice(stages[: 5 - depth])(last, self._node())
            self.stages.append([last])
        self.graph.add_edge(last, END)

    def compile(self, **options):
        name = self._world.label()
        app = self.graph.compile(
            name=name,
            scheduler=self._rng.choice(["independent", "superstep"]),
            max_parallel=self._rng.choice([None, None, 1]),
            **options,
        )
        self._world.workflows[name] = app.workflow
        return app

    def _node(self, once=True, seconds=0.5):
        rng, name = self._rng, self._world.label()
        steps = self._steps() if once and rng.random() < 0.3 else []
        asks = once and not steps and rng.random() < 0.15
        node = Node(name, rng.choice([0, seconds]) * rng.random(), steps, asks)
        self.graph.add_node(name, node.__call__)
        return name

    def _fork(self, first, last):
        chains = [[self._node() for _ in range(self._rng.randint(1, 2))] for _ in range(2)]
        for chain in chains:
            for source, target in itertools.pairwise([first, *chain]):
                self.graph.add_edge(source, target)
        self.graph.add_edge([chain[-1] for chain in chains], last)
        self.stages.append([name for chain in chains for name in chain])
        return last

    def _map(self, first, last):
        each = self._node(once=False)

        async def route(state):
            return [Send(each, {"number": number}) for number in range(3)]

        self.graph.add_conditional_edges(first, route, [each])
        self.graph.add_edge(each, last)
        self.stages.append([each] * 3)
        return last

    def _loop(self, first, last):
        # A thread's long turn restarts, and takes a snapshot.
        times = 90 if self._rng.random() < 0.05 else 3
        each = self._node(once=False, seconds=0.6 / times)

        async def route(state):
            return each if _this_turn(state["log"]).count(each) < times else last

        self.graph.add_edge(first, each)
        self.graph.add_conditional_edges(each, route, [each, last])
        self.stages.append([each] * times)
        return last

    def _subgraph(self, first, last):
        inner, name = Drawing(self._world, list, depth=1), self._world.label()
        self.graph.add_subgraph(name, inner.compile(), spawn=self._rng.random() < 0.5)
        self.graph.add_edge(first, name)
        self.graph.add_edge(name, last)
        self.stages += inner.stages
        return last

    def check(self, log):
        rest = iter(_this_turn(log))
        stages = [sorted(itertools.islice(rest, len(stage))) for stage in self.stages]
        if stages != [sorted(stage) for stage in self.stages] or list(rest):
            self._world.broken("graphs", f"the stages {self.stages} logged {log}")


CONFIG = {"recursion_limit": 200}


@attrs.frozen
class InGraph(programs.Step):
    drawing: Drawing
    app: object

    async def __call__(self):
        state = await self.app.ainvoke({"log": []}, CONFIG)
        self.drawing.check(state["log"])
        return state["log"]
