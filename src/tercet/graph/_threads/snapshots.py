"""Presenting a `ThreadState` as LangGraph's `StateSnapshot`."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import attrs

from tercet.graph._execution.chunks import by_key, shown_outcome
from tercet.graph._execution.graph_runner import root_of
from tercet.graph._execution.node_context import task_id
from tercet.graph._execution.place import namespace_within
from tercet.graph._model.copy_on_read import isolate
from tercet.graph._model.definition import Graph, Node
from tercet.graph._model.function import FunctionSchema
from tercet.graph._model.schema import shown
from tercet.graph._scheduling.folding import CALLED
from tercet.graph._scheduling.graph_state import GraphState, NodeRun, Stage
from tercet.graph._scheduling.order import in_order
from tercet.graph._threads.known_graphs import apps_in, candidates
from tercet.graph._threads.stored_state import called_state
from tercet.graph._threads.subgraph_states import subgraph_state
from tercet.graph._threads.thread_state import Called, ThreadState
from tercet.graph._types import (
    START,
    Interrupt,
    InvalidUpdateError,
    NodeSnapshot,
    StateSnapshot,
    Values,
)


def current_values(graph: Graph, graph_state: GraphState) -> Values:
    """The state with the updates that have finished and are not folded yet."""
    if graph_state.node_runs and (done := graph_state.finished()):
        try:
            return graph_state.folded(in_order(graph, done), graph.superstep).values
        except InvalidUpdateError:
            pass
    return graph_state.values


def empty_snapshot(config: dict[str, Any]) -> StateSnapshot:
    return StateSnapshot({}, (), config, None, None, None, (), ())


def _subgraph_of(node: Node) -> Graph | None:
    """The graph that a node is, or is seen to call, if the thread has its checkpoints."""
    if node.subgraph is not None and node.subgraph.workflow is not None:
        return None
    graphs: list[Graph] = [app._graph for app in apps_in(node)]
    return next((each for each in graphs if each.persists is not False), None)


@attrs.define(eq=False)
class GraphView:
    """A thread's own graph, or a subgraph that is live in it."""

    graph: Graph
    thread_state: ThreadState
    thread_id: str
    key: str
    namespace: str = ""
    #: What each of its notes starts with: the ids of the node runs that lead to it, from the
    #: outermost graph or from the nearest graph that a node has called.
    path: tuple[Any, ...] = ()
    #: By namespace, the latest checkpoint of each graph around it.
    parents: Mapping[str, str | None] = attrs.Factory(dict)
    #: For a subgraph: the id of the outermost node run, and the graphs that were called within it.
    root: int = 0
    called: Mapping[str, Called] = attrs.Factory(dict)
    #: Whether a node has called it, and other graphs in this process have its signature.
    is_guess: bool = False

    @property
    def is_in_call(self) -> bool:
        """Whether it is a graph that a node has called, or is inside one."""
        return CALLED in self.path[:1]

    def config(self, checkpoint_id: str | None) -> dict[str, Any]:
        configurable: dict[str, Any] = {
            "thread_id": self.thread_id,
            "checkpoint_ns": self.namespace,
        }
        if checkpoint_id:
            configurable["checkpoint_id"] = checkpoint_id
        if checkpoint_id and self.namespace:
            configurable["checkpoint_map"] = {**self.parents, self.namespace: checkpoint_id}
        return {"configurable": configurable}

    def _namespace_of(self, graph: Graph, node: str, key: str) -> str:
        outer = self.namespace.split("|") if self.namespace else []
        return "|".join(namespace_within(outer, graph, f"{node}:{task_id(key)}"))

    def inside(self, node_run: NodeRun) -> list[GraphView]:
        """The subgraph that a node run is running, or the graphs that it has called, in order."""
        root = self.root or node_run.id
        called = self.called if self.root else self.thread_state.called.get(root, {})
        if not called and node_run.id not in self.thread_state.inner:
            return []
        key, node = f"{self.key}/{node_run.id}", self.graph.node(node_run.node)
        parents = {**self.parents, self.namespace: self.thread_state.checkpoint_id}
        inner = attrs.evolve(self, parents=parents, root=root, called=called)
        if node.subgraph is not None:
            graph, path = node.subgraph.graph, (*self.path, node_run.id)
            state = subgraph_state(self.graph, self.thread_state, node_run.id, key)
            if state is None or graph.persists is False:
                return []
            name = self._namespace_of(graph, node_run.node, key)
            return [
                attrs.evolve(
                    inner, graph=graph, thread_state=state, key=key, namespace=name, path=path
                )
            ]
        views: list[GraphView] = []
        calls_by: collections.Counter[str] = collections.Counter()
        for call_key, call in called.items():
            if (
                not call_key.startswith(f"{key}/")
                or (beginning := call.beginning)["node_run"] != key
            ):
                continue
            earlier = calls_by[beginning["caller"]]
            calls_by[beginning["caller"]] += 1
            if graphs := candidates(node, beginning["name"], beginning["graph"]):
                name = self._namespace_of(graphs[0], node_run.node, beginning["caller"])
                view = attrs.evolve(
                    inner,
                    graph=graphs[0],
                    thread_state=called_state(graphs[0], call),
                    key=call_key,
                    namespace=f"{name}|{earlier}" if earlier and not graphs[0].persists else name,
                    path=(CALLED, root, call_key, -1),
                    is_guess=self.is_guess or len(set(graphs)) > 1,
                )
                views.append(view)
        return views

    def within(self, node_runs: Iterable[NodeRun]) -> Iterator[GraphView]:
        """The graphs that are live inside these node runs, at any depth."""
        for node_run in node_runs:
            for inner in self.inside(node_run):
                yield inner
                yield from inner.within(inner.thread_state.graph_state.unfinished())

    def tree(self) -> Iterator[GraphView]:
        """This graph, and all that are live inside it."""
        yield self
        yield from self.within(self.thread_state.graph_state.unfinished())

    def find(self, namespace: str, checkpoint_id: object = None) -> GraphView | None:
        """The live graph that is at this checkpoint or, with none, the last with this namespace."""
        if not namespace and checkpoint_id is None:
            return self
        views = list(self.tree())
        if checkpoint_id is not None:
            return next((v for v in views if v.thread_state.checkpoint_id == checkpoint_id), None)
        return next((each for each in reversed(views) if each.namespace == namespace), None)

    def questions(self) -> list[Interrupt]:
        """The interrupts that the notes show to be open, here and further in."""
        found = []
        for node_run in self.thread_state.graph_state.node_runs.values():
            if node_run.question is not None:
                found.append(Interrupt(isolate(node_run.question[1], True), node_run.question[0]))
            else:
                found += [each for inner in self.inside(node_run) for each in inner.questions()]
        return found

    def snapshot(
        self,
        interrupts: Sequence[Interrupt] | None = None,
        node_results: Mapping[int, NodeRun] | None = None,
        subgraphs: bool = False,
    ) -> StateSnapshot:
        """The present state, given the open `interrupts`, or a checkpoint, given `node_results`."""
        graph_state, checkpoint_info, graph = (
            self.thread_state.graph_state,
            self.thread_state.checkpoint_info,
            self.graph,
        )
        if checkpoint_info is None:
            return empty_snapshot({"configurable": {"thread_id": self.thread_id}})
        next_nodes: tuple[str, ...] = ()
        tasks: tuple[NodeSnapshot, ...] = ()
        if graph_state.node_runs:
            listed = self._listed()
            next_nodes = tuple(each.node for each in listed if each.stage is not Stage.DONE)
            tasks = self._tasks(listed, interrupts, node_results or {}, subgraphs)
        values = (
            graph_state.values if node_results is not None else current_values(graph, graph_state)
        )
        if interrupts is None:
            interrupts = [each for task in tasks for each in task.interrupts]
        if len(interrupts) > 1:
            index_of = {it.id: index for index, task in enumerate(tasks) for it in task.interrupts}
            interrupts = sorted(interrupts, key=lambda each: index_of.get(each.id, len(tasks)))
        return StateSnapshot(
            graph.schema.everything(values, True),
            next_nodes,
            self.config(checkpoint_info.id),
            {
                "source": checkpoint_info.source,
                "step": checkpoint_info.step,
                "parents": {**self.parents},
                **checkpoint_info.metadata,
            },
            datetime.fromtimestamp(checkpoint_info.at, UTC).isoformat(),
            self.config(checkpoint_info.parent) if checkpoint_info.parent else None,
            tasks,
            tuple(interrupts),
        )

    def _listed(self) -> list[NodeRun]:
        """The node runs that a snapshot shows, in its order."""
        graph, listed = self.graph, list(self.thread_state.graph_state.node_runs.values())
        deferred = [
            each for each in listed if each.stage is Stage.WAITING and graph.node(each.node).defer
        ]
        if len(deferred) < len(listed):
            listed = [each for each in listed if each not in deferred]
        rank = {name: index for index, name in enumerate(graph.nodes)} if len(listed) > 1 else {}
        listed.sort(key=lambda each: (0, each.id) if each.batch else (1, rank.get(each.node, 0)))
        return listed

    def _tasks(
        self,
        listed: list[NodeRun],
        interrupts: Sequence[Interrupt] | None,
        node_results: Mapping[int, NodeRun],
        subgraphs: bool,
    ) -> tuple[NodeSnapshot, ...]:
        by_root: dict[int | None, list[Interrupt]] | None = None
        if interrupts is not None:
            by_root = {}
            for interrupt in interrupts:
                by_root.setdefault(root_of(interrupt.id), []).append(interrupt)
        return tuple(
            self._task(each, node_results.get(each.id, each), by_root, subgraphs) for each in listed
        )

    def _task(
        self,
        node_run: NodeRun,
        node_result: NodeRun,
        interrupts: Mapping[int | None, list[Interrupt]] | None,
        subgraphs: bool,
    ) -> NodeSnapshot:
        inner = self.inside(node_run)
        if interrupts is not None:
            own = interrupts.get(node_run.id, [])
        elif node_result.asked is not None and (
            node_result.question or node_result is not node_run
        ):
            own = [Interrupt(isolate(node_result.asked[1], True), node_result.asked[0])]
        else:
            own = [each for view in inner for each in view.questions()]
        result = None
        if node_result.stage is Stage.DONE and node_result.node == START:
            result = shown(node_result.updates, True) or {}
        elif node_result.stage is Stage.DONE:
            result = shown_outcome(node_result.outcome, self.thread_state.graph_state.values, True)
            result = result if isinstance(self.graph.schema, FunctionSchema) else by_key(result)
        state: Any = None
        if inner:
            state = inner[-1].snapshot(subgraphs=True) if subgraphs else inner[-1].config(None)
        elif (graph := _subgraph_of(self.graph.node(node_run.node))) is not None:
            namespace = self._namespace_of(graph, node_run.node, f"{self.key}/{node_run.id}")
            state = attrs.evolve(self, namespace=namespace).config(None)
            state = empty_snapshot(state) if subgraphs else state
        name = task_id(f"{self.key}/{node_run.id}")
        return NodeSnapshot(name, node_run.node, node_result.error, tuple(own), state, result)
