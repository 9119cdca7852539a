"""Presenting a `ThreadState` as LangGraph's `StateSnapshot`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import attrs

from tercet.graph._execution.chunks import shown_outcome
from tercet.graph._execution.graph_runner import root_of
from tercet.graph._execution.node_context import task_id
from tercet.graph._model.copy_on_read import isolate
from tercet.graph._model.definition import Graph
from tercet.graph._model.schema import shown
from tercet.graph._scheduling import independent, superstep
from tercet.graph._scheduling.graph_state import GraphState, NodeRun, Stage
from tercet.graph._threads.apply_changes import ThreadState
from tercet.graph._threads.subgraph_states import subgraph_state
from tercet.graph._types import (
    START,
    Interrupt,
    InvalidUpdateError,
    NodeSnapshot,
    StateSnapshot,
    Values,
)


def in_order(graph: Graph, node_runs: Sequence[NodeRun]) -> list[NodeRun]:
    return sorted(node_runs, key=(superstep if graph.superstep else independent).fold_order)


def current_values(graph: Graph, graph_state: GraphState) -> Values:
    """The state with the updates that have finished and are not folded yet."""
    if done := graph_state.finished():
        try:
            return graph_state.folded(in_order(graph, done), graph.superstep).values
        except InvalidUpdateError:
            pass
    return graph_state.values


@attrs.frozen
class GraphView:
    """A thread's own graph, or a subgraph that is live in it."""

    graph: Graph
    thread_state: ThreadState
    thread_id: str
    key: str
    namespace: str = ""
    path: tuple[int, ...] = ()

    def config(self, checkpoint_id: str | None) -> dict[str, Any]:
        configurable = {"thread_id": self.thread_id, "checkpoint_ns": self.namespace}
        return {
            "configurable": configurable
            | ({"checkpoint_id": checkpoint_id} if checkpoint_id else {})
        }

    def inside(self, node_run: NodeRun) -> GraphView | None:
        key, subgraph = f"{self.key}/{node_run.id}", self.graph.node(node_run.node).subgraph
        thread_state = subgraph_state(self.graph, self.thread_state, node_run.id, key)
        if thread_state is None or subgraph is None:
            return None
        namespace = "|".join(filter(None, [self.namespace, f"{node_run.node}:{task_id(key)}"]))
        path = (*self.path, node_run.id)
        return GraphView(subgraph.graph, thread_state, self.thread_id, key, namespace, path)

    def find(self, namespace: str) -> GraphView | None:
        if namespace == self.namespace:
            return self
        for number in self.thread_state.inner:
            inner = self.inside(self.thread_state.graph_state.node_runs[number])
            if inner is not None and namespace.startswith(inner.namespace):
                return inner.find(namespace)
        return None

    def questions(self) -> list[Interrupt]:
        """The interrupts that the notes show to be open, here and further in."""
        found = []
        for node_run in self.thread_state.graph_state.node_runs.values():
            if node_run.question is not None:
                found.append(Interrupt(isolate(node_run.question[1], True), node_run.question[0]))
            elif inner := self.inside(node_run):
                found += inner.questions()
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
            config = {"configurable": {"thread_id": self.thread_id}}
            return StateSnapshot({}, (), config, None, None, None, (), ())
        listed = list(graph_state.node_runs.values())
        deferred = [
            each for each in listed if each.stage is Stage.WAITING and graph.node(each.node).defer
        ]
        if len(deferred) < len(listed):
            listed = [each for each in listed if each not in deferred]
        order = list(graph.nodes)
        rank = {name: index for index, name in enumerate(order)} if len(listed) > 1 else {}
        listed.sort(key=lambda each: (0, each.id) if each.batch else (1, rank.get(each.node, 0)))
        tasks = tuple(
            self._task(each, (node_results or {}).get(each.id, each), interrupts, subgraphs)
            for each in listed
        )
        values = (
            graph_state.values if node_results is not None else current_values(graph, graph_state)
        )
        if interrupts is None:
            interrupts = [each for task in tasks for each in task.interrupts]
        index_of = {each.id: index for index, task in enumerate(tasks) for each in task.interrupts}
        interrupts = sorted(interrupts, key=lambda each: index_of.get(each.id, len(tasks)))
        return StateSnapshot(
            graph.schema.everything(values, True),
            tuple(each.node for each in listed if each.stage is not Stage.DONE),
            self.config(checkpoint_info.id),
            {
                "source": checkpoint_info.source,
                "step": checkpoint_info.step,
                "parents": {},
                **checkpoint_info.metadata,
            },
            datetime.fromtimestamp(checkpoint_info.at, UTC).isoformat(),
            self.config(checkpoint_info.parent) if checkpoint_info.parent else None,
            tasks,
            tuple(interrupts),
        )

    def _task(
        self,
        node_run: NodeRun,
        node_result: NodeRun,
        interrupts: Sequence[Interrupt] | None,
        subgraphs: bool,
    ) -> NodeSnapshot:
        inner = self.inside(node_run)
        if interrupts is not None:
            own = [each for each in interrupts if root_of(each.id) == node_run.id]
        elif node_result.asked is not None and (
            node_result.question or node_result is not node_run
        ):
            own = [Interrupt(isolate(node_result.asked[1], True), node_result.asked[0])]
        else:
            own = inner.questions() if inner else []
        result = None
        if node_result.stage is Stage.DONE and node_result.node == START:
            result = shown(node_result.updates, True) or {}
        elif node_result.stage is Stage.DONE:
            result = (
                shown_outcome(node_result.outcome, self.thread_state.graph_state.values, True) or {}
            )
        state = inner and (inner.snapshot(subgraphs=True) if subgraphs else inner.config(None))
        name = task_id(f"{self.key}/{node_run.id}")
        return NodeSnapshot(name, node_run.node, node_result.error, tuple(own), state, result)
