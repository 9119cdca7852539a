"""A reading of a thread, in the shape of LangGraph's `StateSnapshot`."""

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
from tercet.graph._threads.apply_changes import ThreadState, inner_reading
from tercet.graph._types import (
    START,
    Interrupt,
    InvalidUpdateError,
    NodeSnapshot,
    StateSnapshot,
    Values,
)


def in_order(graph: Graph, activations: Sequence[NodeRun]) -> list[NodeRun]:
    return sorted(activations, key=(superstep if graph.superstep else independent).fold_order)


def current_values(graph: Graph, board: GraphState) -> Values:
    """The state with the updates that have finished and are not folded yet."""
    if done := board.finished():
        try:
            return board.folded(in_order(graph, done), graph.superstep).values
        except InvalidUpdateError:
            pass
    return board.values


@attrs.frozen
class Place:
    """A thread's own graph, or a subgraph that is live in it."""

    graph: Graph
    reading: ThreadState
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

    def inside(self, activation: NodeRun) -> Place | None:
        key, subgraph = f"{self.key}/{activation.id}", self.graph.node(activation.node).subgraph
        reading = inner_reading(self.graph, self.reading, activation.id, key)
        if reading is None or subgraph is None:
            return None
        namespace = "|".join(filter(None, [self.namespace, f"{activation.node}:{task_id(key)}"]))
        path = (*self.path, activation.id)
        return Place(subgraph.graph, reading, self.thread_id, key, namespace, path)

    def find(self, namespace: str) -> Place | None:
        if namespace == self.namespace:
            return self
        for number in self.reading.inner:
            inner = self.inside(self.reading.board.activations[number])
            if inner is not None and namespace.startswith(inner.namespace):
                return inner.find(namespace)
        return None

    def questions(self) -> list[Interrupt]:
        """The interrupts that the notes show to be open, here and further in."""
        found = []
        for activation in self.reading.board.activations.values():
            if activation.question is not None:
                found.append(
                    Interrupt(isolate(activation.question[1], True), activation.question[0])
                )
            elif inner := self.inside(activation):
                found += inner.questions()
        return found

    def snapshot(
        self,
        interrupts: Sequence[Interrupt] | None = None,
        fates: Mapping[int, NodeRun] | None = None,
        subgraphs: bool = False,
    ) -> StateSnapshot:
        """As things stand, with the open `interrupts`; or at a checkpoint, with its `fates`."""
        board, mark, graph = self.reading.board, self.reading.mark, self.graph
        if mark is None:
            config = {"configurable": {"thread_id": self.thread_id}}
            return StateSnapshot({}, (), config, None, None, None, (), ())
        listed = list(board.activations.values())
        deferred = [
            each for each in listed if each.stage is Stage.WAITING and graph.node(each.node).defer
        ]
        if len(deferred) < len(listed):
            listed = [each for each in listed if each not in deferred]
        order = list(graph.nodes)
        rank = {name: index for index, name in enumerate(order)} if len(listed) > 1 else {}
        listed.sort(key=lambda each: (0, each.id) if each.batch else (1, rank.get(each.node, 0)))
        tasks = tuple(
            self._task(each, (fates or {}).get(each.id, each), interrupts, subgraphs)
            for each in listed
        )
        values = board.values if fates is not None else current_values(graph, board)
        if interrupts is None:
            interrupts = [each for task in tasks for each in task.interrupts]
        place = {each.id: index for index, task in enumerate(tasks) for each in task.interrupts}
        interrupts = sorted(interrupts, key=lambda each: place.get(each.id, len(tasks)))
        return StateSnapshot(
            graph.schema.everything(values, True),
            tuple(each.node for each in listed if each.stage is not Stage.DONE),
            self.config(mark.id),
            {"source": mark.source, "step": mark.step, "parents": {}, **mark.metadata},
            datetime.fromtimestamp(mark.at, UTC).isoformat(),
            self.config(mark.parent) if mark.parent else None,
            tasks,
            tuple(interrupts),
        )

    def _task(
        self,
        activation: NodeRun,
        fate: NodeRun,
        interrupts: Sequence[Interrupt] | None,
        subgraphs: bool,
    ) -> NodeSnapshot:
        inner = self.inside(activation)
        if interrupts is not None:
            own = [each for each in interrupts if root_of(each.id) == activation.id]
        elif fate.asked is not None and (fate.question or fate is not activation):
            own = [Interrupt(isolate(fate.asked[1], True), fate.asked[0])]
        else:
            own = inner.questions() if inner else []
        result = None
        if fate.stage is Stage.DONE and fate.node == START:
            result = shown(fate.updates, True) or {}
        elif fate.stage is Stage.DONE:
            result = shown_outcome(fate.outcome, self.reading.board.values, True) or {}
        state = inner and (inner.snapshot(subgraphs=True) if subgraphs else inner.config(None))
        name = task_id(f"{self.key}/{activation.id}")
        return NodeSnapshot(name, activation.node, fate.error, tuple(own), state, result)
