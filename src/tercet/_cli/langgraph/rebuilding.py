"""Making a tercet thread that is where a LangGraph thread stopped, with none of its nodes run.

`update_state` sets the state and the pending nodes. If some of those had begun, the thread is then
invoked with a *stand-in* for each node, which only repeats what LangGraph recorded: it gives its
result, asks its question, or fails. A journal holds a node's outcome and not its code, so the real
graph can continue that thread. The thread is made in memory, and checked by replaying it with
the real graph.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

import attrs

from tercet import replay
from tercet._cli.langgraph.reading import NodeTask, NotImportable, Step, inside_function
from tercet.graph import START, Command, CompiledGraph, Overwrite, Send, interrupt
from tercet.graph._execution.node_context import current_node_context
from tercet.graph._model.copy_on_read import isolate
from tercet.graph._model.definition import Callee, Graph, Node, Router
from tercet.graph._model.function import FunctionSchema
from tercet.graph._model.sameness import same
from tercet.graph._model.state_classes import ROOT
from tercet.graph._threads.savers import Saver
from tercet.graph._types import StateSnapshot
from tercet.stores import Store

#: The key of a question that a stand-in asks for the import's own use.
_OWN = "tercet import"


def rebuild(app: CompiledGraph, thread_id: str, step: Step, store: Store) -> None:
    """Make the thread in `store`, which is empty. After an error, what is there is of no use."""
    graph = app._graph
    config = {"configurable": {"thread_id": thread_id}, "metadata": step.metadata}
    if isinstance(graph.schema, FunctionSchema):
        with Saver(store) as saver:
            double = CompiledGraph(graph, saver, "trio", True)
            double.update_state(config, step.values, as_node=graph.schema.entry)
        return
    if not (step.tasks or graph.superstep):
        # New input makes this scheduler forget the sources that have reached a join.
        step = attrs.evolve(step, joins=[])
    _check(graph, step, is_inner=False)
    stand_ins = _StandIns(step)
    update = {key: Overwrite(value) for key, value in _by_key(step.values).items()}
    start: Command[Any] = Command(update=update, goto=_targets(step))
    with Saver(store) as saver:
        double = CompiledGraph(stand_ins.in_graph(graph, ()), saver, "trio", True)
        for source in sorted({source for _, arrived in step.joins for source in arrived}):
            double.update_state(config, None, as_node=source)
        double.update_state(config, start, as_node=_likely_trigger(graph, step))
        _check_values(step, double.get_state(config).values)
        if any(task.has_begun for task in step.tasks):
            stand_ins.play(double, config)
            _check_position(step, double.get_state(config), stand_ins.is_failing)
    replay(app, store.runs(limit=1)[0].id, store=store)


def _by_key(values: Any) -> Mapping[str, Any]:
    return values if isinstance(values, Mapping) else {ROOT: values}


def _targets(step: Step) -> list[str | Send]:
    return [*(task.target for task in step.tasks), *step.deferred]


def _likely_trigger(graph: Graph, step: Step) -> str:
    """A node that leads to all the pending ones, so that none of them waits for another."""
    pending = {task.node for task in step.tasks}
    leading = (
        name
        for name, node in graph.nodes.items()
        if pending <= {*node.successors, *node.undeclared_routes}
        and not (node.barriers or node.subgraph)
    )
    return next(leading, START)


def _check(graph: Graph, step: Step, is_inner: bool) -> None:
    """Refuse what the graph lacks, and the few positions that stand-ins cannot lead it to."""
    for name in [*(task.node for task in step.tasks), *step.deferred]:
        if name not in graph.nodes:
            raise NotImportable(f"it is at node {name!r}, which the new graph does not have")
    for target, arrived in step.joins:
        # A node that finishes arrives at all of its joins.
        joins = [(each.target, name) for name in arrived for each in graph.node(name).barriers]
        if is_inner or not all(
            any(to == t and name in s for t, s in step.joins) for to, name in joins
        ):
            raise NotImportable(
                f"the join before node {target!r} is half done, and is in a subgraph or "
                "shares a source with another join"
            )
    for task in step.tasks:
        subgraph = graph.nodes[task.node].subgraph
        if subgraph is None:
            if task.inner is not None:
                raise inside_function(task.node)
        elif task.has_begun:
            first = [subgraph.graph.node(name) for name in _first_nodes(subgraph.graph)]
            if subgraph.workflow is not None or any(
                each.subgraph or each.barriers for each in first
            ):
                raise NotImportable(
                    f"it stopped in the subgraph {task.node!r}, which runs as a child, or starts "
                    "with a subgraph or a source of a join"
                )
            if task.inner is not None:
                _check(subgraph.graph, task.inner, is_inner=True)


def _first_nodes(graph: Graph) -> list[str]:
    """The nodes that a subgraph of stand-ins starts with."""
    plain = (name for name, node in graph.nodes.items() if name != START and not node.subgraph)
    return list(graph.nodes[START].spec.edges) or [next(plain, START)]


@attrs.define
class _Playing:
    """One run of a graph or a subgraph, and the recorded tasks that no stand-in has taken yet."""

    left: list[NodeTask]
    #: For a subgraph: the first nodes that have yet to run. The last of them makes the jump.
    entering: list[str] = attrs.Factory(list)
    task: NodeTask | None = None

    def take(self, node: str, given: Any, is_sent: bool | None) -> NodeTask | None:
        """Of a node's tasks, the one most like a run that has this input.

        `is_sent` is whether a `Send` started that run. From inside a subgraph that is not known.
        """

        def distance(task: NodeTask) -> tuple[bool, float]:
            if isinstance(task.target, str):
                return is_sent is True, 0.5
            sent, got = _by_key(task.target.arg), _by_key(given)
            return is_sent is False, sum(not same(sent[key], got.get(key)) for key in sent)

        task = min((each for each in self.left if each.node == node), key=distance, default=None)
        if task is not None:
            self.left.remove(task)
        return task


class _StandIns:
    def __init__(self, step: Step) -> None:
        #: By the key of a node run: its recorded task, and the subgraph that it runs, if any.
        self._tasks: dict[str, NodeTask | None] = {}
        self._top = _Playing(list(step.tasks))
        self._subgraphs: dict[str, _Playing] = {}
        self._answers: list[Any] = []
        #: Whether a node that is left with nothing to repeat fails. Until then it pauses.
        self.is_failing = False

    def in_graph(self, graph: Graph, path: tuple[str, ...]) -> Graph:
        """A copy with stand-ins for all the user's functions. `path` names the nodes around it."""

        def router(route: list[str]) -> tuple[Router, ...]:
            return (Router(Callee(lambda state: route, is_async=False), None, ()),)

        def change(node: Node) -> Node:
            spec, subgraph = node.spec, node.subgraph
            if subgraph is None:
                callee = Callee(functools.partial(self._stand_in, graph, path), is_async=True)
                spec = attrs.evolve(spec, callee=callee, edges=(), routers=(), cache=None)
                return attrs.evolve(node, spec=spec, retry=(), executor=None, handler=None)
            inner = self.in_graph(subgraph.graph, (*path, spec.name))
            spec = attrs.evolve(spec, routers=spec.routers and router([]))
            subgraph = attrs.evolve(subgraph, graph=inner)
            return attrs.evolve(node, spec=spec, subgraph=subgraph, retry=(), handler=None)

        copy, start = graph.with_nodes(change), graph.nodes[START].spec
        if path:
            start = attrs.evolve(start, routers=start.routers and router(_first_nodes(graph)))
        else:
            start = attrs.evolve(start, edges=(), routers=())
        nodes = {**copy.nodes, START: attrs.evolve(copy.nodes[START], spec=start)}
        copy = attrs.evolve(copy, nodes=nodes)
        # Joins must wait for what they would wait for in the real graph.
        for name in ("paths", "join_paths"):
            object.__setattr__(copy, name, getattr(graph, name))
        return copy

    def _playing(self, key: str, path: tuple[str, ...], state: Any) -> _Playing:
        """The run of the graph at `path` that the node run with this key is part of."""
        if not path:
            return self._top
        outer = key.rpartition("/")[0]
        if outer not in self._subgraphs:
            task = self._playing(outer, path[:-1], state).take(path[-1], state, None)
            left = list(task.inner.tasks) if task and task.inner else []
            self._subgraphs[outer] = _Playing(left, task=task)
        return self._subgraphs[outer]

    async def _stand_in(self, graph: Graph, path: tuple[str, ...], state: Any) -> Any:
        node_context, state = current_node_context("A stand-in"), isolate(state, True)
        if node_context.key not in self._tasks:
            is_new = path and node_context.key.rpartition("/")[0] not in self._subgraphs
            playing = self._playing(node_context.key, path, state)
            if is_new and playing.task is not None and playing.task.has_begun:
                playing.entering = _first_nodes(graph)
            if node_context.spec.name in playing.entering:
                playing.entering.remove(node_context.spec.name)
                assert playing.task is not None
                return None if playing.entering else _jump(graph, playing.task, state)
            self._tasks[node_context.key] = playing.take(
                node_context.spec.name, state, node_context.sent is not None
            )
        task = self._tasks[node_context.key] or NodeTask(node_context.spec.name)
        if task.route is not None:
            return _result(task, None)
        for answer in task.answers:
            self._answers.append(answer)
            interrupt({_OWN: len(self._answers) - 1})
        if task.question:
            interrupt(task.question[0])
        if not self.is_failing:
            interrupt({_OWN: None})
        raise RuntimeError(task.error or "It had not finished when its thread was imported.")

    def play(self, double: CompiledGraph, config: dict[str, Any]) -> None:
        # What follows a node that has finished is held at a breakpoint.
        invoke = functools.partial(double.invoke, config=config, interrupt_before="*")
        invoke(None)
        while True:
            own = {
                each.id: each.value[_OWN]
                for each in double.get_state(config).interrupts
                if isinstance(each.value, dict) and _OWN in each.value
            }
            answers = {id: self._answers[index] for id, index in own.items() if index is not None}
            if not answers:
                break
            invoke(Command(resume=answers))
        if own:
            # A thread that has failed runs its unfinished nodes when it is continued.
            self.is_failing = True
            with contextlib.suppress(RuntimeError):
                double.invoke(None, config)


def _result(task: NodeTask, graph: str | None) -> list[Command[Any]]:
    updates: list[Command[Any]] = [Command(graph=graph, update={k: v}) for k, v in task.writes]
    return [*updates, Command(graph=graph, goto=task.route or ())]


def _jump(graph: Graph, task: NodeTask, state: Any) -> Any:
    """What takes a subgraph from its first node to where it stopped, or else out of it."""
    if task.inner is None:
        return _result(task, Command.PARENT)
    update, before = {}, _by_key(state)
    for key, value in _by_key(task.inner.values).items():
        old = before.get(key)
        if same(old, value):
            continue
        # The parent's reducers get this update too, so where possible it is only what was added.
        if key not in graph.schema.reducers or (not old and isinstance(value, list | dict)):
            update[key] = value
        elif isinstance(old, list) and isinstance(value, list) and same(old, value[: len(old)]):
            update[key] = value[len(old) :]
        else:
            update[key] = Overwrite(value)
    return Command(update=update, goto=_targets(task.inner))


def _check_values(step: Step, made: Any) -> None:
    values = _by_key(made)
    for key, value in _by_key(step.values).items():
        if key not in values or not same(value, values[key]):
            raise NotImportable(f"the new graph's state does not keep the value of {key!r}")


def _check_position(step: Step, made: StateSnapshot, has_failed: bool) -> None:
    asked = [question for task in step.all_tasks() for question in task.question]
    lacks_question = len(made.interrupts) != len(asked) and not has_failed
    unfinished = [task for task in step.all_tasks() if not task.has_begun or task.error]
    if lacks_question or (has_failed and not unfinished):
        names = ", ".join(sorted({task.node for task in step.tasks}))
        raise NotImportable(f"the new graph cannot be paused in the same way at {names}")
