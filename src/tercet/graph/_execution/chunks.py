"""The chunks that a driver adds to its caller's stream, in LangGraph's shapes."""

from __future__ import annotations

from typing import Any

from tercet.graph._execution.node_context import task_id, triggers_of
from tercet.graph._execution.stream import Listener
from tercet.graph._execution.tokens import unseen
from tercet.graph._model.copy_on_read import isolate
from tercet.graph._model.definition import Graph
from tercet.graph._model.schema import shown
from tercet.graph._scheduling.graph_state import GraphState, NodeRun, Outcome
from tercet.graph._types import INTERRUPT, Interrupt, Values


def shown_outcome(outcome: Outcome, state: Values, stored: bool) -> Any:
    """What the node returned, with the unchanged keys that the journal leaves out."""
    unchanged = {key: state[key] for key in outcome.get("same", ()) if key in state}
    first, *rest = outcome.get("updates") or [{}]
    return shown([unchanged | first, *rest], stored)


class Reporter:
    def __init__(
        self, listener: Listener, graph: Graph, namespace: tuple[str, ...], stored: bool
    ) -> None:
        self._listener = listener
        self._graph = graph
        self._namespace = namespace
        self._stored = stored

    def _wants(self, mode: str) -> bool:
        return self._listener.wants(mode, self._namespace)

    def _put(self, mode: str, data: Any) -> None:
        if self._wants(mode):
            self._listener.put(self._namespace, mode, data)

    def values(self, values: Values) -> None:
        if self._wants("values"):
            self._put("values", self._graph.schema.everything(values, self._stored))

    def started(self, activation: NodeRun, key: str) -> None:
        if not self._wants("tasks"):
            return
        if activation.batch:
            given = isolate(activation.arg, self._stored)
        else:
            given = self._graph.schema.everything(activation.state, self._stored)
        name, triggers = activation.node, triggers_of(activation.node, bool(activation.batch))
        self._put("tasks", {"id": task_id(key), "name": name, "input": given, "triggers": triggers})

    def finished(
        self, activation: NodeRun, key: str, outcome: Outcome, whole: Values | None
    ) -> None:
        """A subgraph is shown with its `whole` output."""
        if whole and self._wants("messages"):
            for message in unseen([whole], activation.state, self._listener.messages):
                self._put("messages", (message, {"langgraph_node": activation.node}))
        for mode in filter(self._wants, ("updates", "tasks")):
            update = whole or shown_outcome(outcome, activation.state, self._stored)
            if mode == "updates":
                self._put(mode, {activation.node: update})
            else:
                self.ended(activation, key, result=update or {})

    def cached(self, activation: NodeRun) -> None:
        update = shown(activation.updates, self._stored)
        self._put("updates", {activation.node: update, "__metadata__": {"cached": True}})

    def ended(self, activation: NodeRun, key: str, **fields: Any) -> None:
        if self._wants("tasks"):
            blank: Values = {"error": None, "result": {}, "interrupts": []}
            self._put("tasks", {"id": task_id(key), "name": activation.node, **blank, **fields})

    def interrupted(self, interrupt: Interrupt, values: Values) -> None:
        if self._listener.has_answer:
            return
        if not self._namespace:
            self._listener.reported.add(interrupt.id)
        interrupt = Interrupt(isolate(interrupt.value, self._stored), interrupt.id)
        self._put("updates", {INTERRUPT: (interrupt,)})
        if self._wants("values"):
            chunk = self._graph.schema.everything(values, self._stored)
            chunk[INTERRUPT] = (interrupt,)
            self._put("values", chunk)

    def paused(self, board: GraphState, values: Values, interrupts: list[Interrupt]) -> None:
        """The call is about to return `values`, which have the finished updates folded in."""
        for each in interrupts:
            if each.id not in self._listener.reported:
                self.interrupted(each, board.values)
        if any(each.updates for each in board.finished()):
            self.values(values)

    def stopped(self) -> None:
        """At a breakpoint."""
        self._put("updates", {INTERRUPT: ()})
