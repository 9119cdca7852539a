"""The same `StateGraph` programs, on tercet and on LangGraph.

With async nodes they are called by `ainvoke`, and with `def` nodes by `invoke`. A chain is one node
in a loop, which is LangGraph's best case: its steps slow down as a graph gains nodes.
"""

import asyncio
import contextlib
import functools
import importlib
import operator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import anyio
import trio

from tests.bench.contenders.floor import time_import
from tests.bench.trial import die
from tests.bench.workloads import BRANCHES, STEPS_A_RUN, TURNS_TO_READ, checksum, message, question

#: Blocking calls at once. It was the fastest of 1, 2, 4 and 8 for LangGraph.
_THREADS = 2


def config(thread):
    return {"configurable": {"thread_id": str(thread)}, "recursion_limit": 10**6}


class Library(contextlib.ExitStack):
    """One contender's classes, its checkpointer and its way of calling a graph."""

    def __init__(self, trial):
        super().__init__()
        self.is_tercet = trial.options["package"] == "tercet"
        self.is_async = trial.options["loop"] is not None
        self.durability = trial.durability
        self.StateGraph = importlib.import_module(f"{trial.options['package']}.graph").StateGraph
        types = importlib.import_module("tercet.graph" if self.is_tercet else "langgraph.types")
        self.Send, self.Command, self.interrupt = types.Send, types.Command, types.interrupt
        self._run = trio.run
        if trial.options["loop"] == "asyncio":
            runner = self.enter_context(asyncio.Runner())
            self._run = lambda function: runner.run(function())

    def saver(self, path):
        if self.durability is None or path is None:
            return None
        if self.is_tercet:
            from tercet.graph import SqliteSaver
        elif not self.is_async:
            from langgraph.checkpoint.sqlite import SqliteSaver
        else:
            from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

            stack = contextlib.AsyncExitStack()
            self.callback(self._run, stack.aclose)
            saver = AsyncSqliteSaver.from_conn_string(path)
            return self._run(lambda: stack.enter_async_context(saver))
        return self.enter_context(SqliteSaver.from_conn_string(path))

    def node(self, function):
        """A node or a router, in this set-up's style."""

        async def node(state):
            return function(state)

        return node if self.is_async else function

    def invoke(self, app, calls, together=False):
        """Make each call, a thread's id and an input, and return the last result of each thread."""
        results = {}
        options = {"durability": self.durability} if self.durability else {}

        async def call(thread, input):
            results[thread] = await app.ainvoke(input, config(thread), **options)

        async def call_all():
            async with anyio.create_task_group() as group:
                for each in calls:
                    group.start_soon(call, *each) if together else await call(*each)

        def call_blocking(thread, input):
            results[thread] = app.invoke(input, config(thread), **options)

        if self.is_async:
            self._run(call_all)
        elif together:
            with ThreadPoolExecutor(_THREADS) as pool:
                list(pool.map(call_blocking, *zip(*calls, strict=True)))
        else:
            for each in calls:
                call_blocking(*each)
        return list(results.values())


def _measured(function):
    @functools.wraps(function)
    def measure(trial):
        with Library(trial) as library:
            return function(trial, library)

    return measure


class Count(TypedDict):
    number: int
    steps: int


def _add_one(state):
    return {"number": state["number"] + 1}


def counter(library, path, add_one=None):
    def route(state):
        return "add_one" if state["number"] < state["steps"] else "__end__"

    graph = library.StateGraph(Count)
    graph.add_node("add_one", add_one or library.node(_add_one))
    graph.add_edge("__start__", "add_one")
    graph.add_conditional_edges("add_one", library.node(route), ["add_one", "__end__"])
    return graph.compile(checkpointer=library.saver(path))


@_measured
def chain(trial, library):
    app = counter(library, trial.store)
    for size in trial.rounds():
        [result] = library.invoke(app, [(size, {"number": 0, "steps": size})])
    return result["number"]


@_measured
def many(trial, library):
    app = counter(library, trial.store)
    for size in trial.rounds():
        calls = [(f"{size}-{n}", {"number": 0, "steps": STEPS_A_RUN}) for n in range(size)]
        results = library.invoke(app, calls, together=True)
    return sum(result["number"] for result in results)


@_measured
def crash(trial, library):
    def add_one(state):
        return die() if state["number"] == trial.size - 1 else _add_one(state)

    async def add_one_async(state):
        if state["number"] == trial.size - 1:
            # Time for the commits of `async` mode to catch up.
            await anyio.sleep(0.3)
        return add_one(state)

    if library.is_async:
        library.durability = "async"
    app = counter(library, trial.path(trial.size), add_one_async if library.is_async else add_one)
    library.invoke(app, [("it", {"number": 0, "steps": trial.size})])


@_measured
def recovery(trial, library):
    apps = {size: counter(library, trial.path(size)) for size in trial.sizes}
    for size in trial.rounds():
        [result] = library.invoke(apps[size], [("it", None)])
    return result["number"]


class Spread(TypedDict):
    steps: int
    parts: Annotated[list[int], operator.add]
    total: int


@_measured
def fan_out(trial, library):
    def split(state):
        return [library.Send("add_one", number) for number in range(state["steps"])]

    graph = library.StateGraph(Spread)
    graph.add_node("add_one", library.node(lambda number: {"parts": [number + 1]}))
    graph.add_node("join", library.node(lambda state: {"total": sum(state["parts"])}))
    graph.add_conditional_edges("__start__", library.node(split), ["add_one"])
    graph.add_edge("add_one", "join")
    app = graph.compile(checkpointer=library.saver(trial.store))
    for size in trial.rounds():
        [result] = library.invoke(app, [(size, {"steps": size})])
    return result["total"]


def _chat_graph(trial, library, reply):
    reducer = operator.add
    if trial.options.get("delta"):
        from langgraph.channels.delta import DeltaChannel

        reducer = DeltaChannel(lambda old, writes: functools.reduce(operator.add, writes, old))

    class Chat(TypedDict):
        messages: Annotated[list[str], reducer]
        steps: int

    graph = library.StateGraph(Chat)
    graph.add_node("reply", library.node(lambda state: {"messages": reply(state["messages"])}))
    graph.add_edge("__start__", "reply")
    return graph


@_measured
def chat(trial, library):
    def route(state):
        return "reply" if len(state["messages"]) < state["steps"] else "__end__"

    graph = _chat_graph(trial, library, lambda messages: [message(len(messages))])
    graph.add_conditional_edges("reply", library.node(route), ["reply", "__end__"])
    app = graph.compile(checkpointer=library.saver(trial.store))
    for size in trial.rounds():
        [result] = library.invoke(app, [(size, {"steps": size})])
    return checksum(result["messages"])


def _dialogue(trial, library):
    graph = _chat_graph(trial, library, lambda messages: [message(len(messages) // 2)])
    return graph.compile(checkpointer=library.saver(trial.store))


def _questions(thread, count):
    return [(thread, {"messages": [question(number)]}) for number in range(count)]


@_measured
def turns(trial, library):
    app = _dialogue(trial, library)
    for size in trial.rounds():
        [result] = library.invoke(app, _questions(size, size))
    return checksum(result["messages"])


@_measured
def get_state(trial, library):
    app = _dialogue(trial, library)
    library.invoke(app, _questions("it", TURNS_TO_READ))
    for size in trial.rounds():
        read = sum(len(app.get_state(config("it")).values["messages"]) for _ in range(size))
    return read


@_measured
def answers(trial, library):
    def ask(messages):
        return [library.interrupt("Anything else?"), message(len(messages) // 2)]

    graph = _chat_graph(trial, library, ask)
    graph.add_edge("reply", "reply")
    app = graph.compile(checkpointer=library.saver(trial.store))
    library.invoke(app, [(size, {"messages": []}) for size in trial.sizes])
    for size in trial.rounds():
        calls = [(size, library.Command(resume=question(number))) for number in range(size)]
        [result] = library.invoke(app, calls)
    return checksum(result["messages"])


@_measured
def invoke(trial, library):
    app = counter(library, trial.store)
    # The first call makes the thread, and leaves its number at 0.
    library.invoke(app, [(size, {"number": -1, "steps": 0}) for size in trial.sizes])
    for size in trial.rounds():
        [result] = library.invoke(app, [(size, {"steps": 0})] * size)
    return result["number"]


@_measured
def invoke_unsaved(trial, library):
    app = counter(library, None)
    for size in trial.rounds():
        results = library.invoke(app, [(n, {"number": 0, "steps": 0}) for n in range(size)])
    return sum(result["number"] for result in results)


class Naps(TypedDict):
    naps: Annotated[int, operator.add]


def add_branches(graph, size, nap):
    for side, naps in enumerate(BRANCHES):
        previous = "__start__"
        for number, seconds in enumerate(naps[:size]):
            name = f"nap-{side}-{number}"
            graph.add_node(name, nap(name, seconds))
            graph.add_edge(previous, name)
            previous = name
        graph.add_edge(previous, "__end__")
    return graph


@_measured
def uneven(trial, library):
    def nap(name, seconds):
        async def node(state):
            await anyio.sleep(seconds)
            return {"naps": 1}

        return node

    saver = library.saver(trial.store)
    apps = {
        size: add_branches(library.StateGraph(Naps), size, nap).compile(checkpointer=saver)
        for size in trial.sizes
    }
    for size in trial.rounds():
        [result] = library.invoke(apps[size], [(size, {"naps": 0})])
    return result["naps"]


def importing(trial):
    return time_import(trial, f"from {trial.options['package']}.graph import StateGraph")
