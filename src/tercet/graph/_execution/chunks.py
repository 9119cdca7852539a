"""The chunks that a runner adds to its caller's stream, in LangGraph's shapes."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from tercet.graph._execution.node_context import task_id, triggers_of
from tercet.graph._execution.stream import StreamListener
from tercet.graph._execution.tokens import unseen
from tercet.graph._model.copy_on_read import isolate
from tercet.graph._model.definition import Graph
from tercet.graph._model.function import RETURN, FunctionSchema
from tercet.graph._model.schema import shown, with_interrupts
from tercet.graph._model.state_classes import ROOT
from tercet.graph._scheduling.graph_state import GraphState, NodeOutcome, NodeRun
from tercet.graph._types import END, INTERRUPT, START, Config, Interrupt, Values


def shown_outcome(outcome: NodeOutcome, state: Values, stored: bool) -> Any:
    """What the node returned, with the unchanged keys that the journal leaves out."""
    unchanged = {key: state[key] for key in outcome.get("same", ()) if key in state}
    first, *rest = outcome.get("updates") or [{}]
    first = unchanged | first
    for key in first.keys() & (END, RETURN):
        return isolate(first[key], stored)
    return shown([first, *rest], stored)


def by_key(update: Any) -> Any:
    """A shown update as one dict. A key that is written more than once lists its writes."""
    if not (type(update) is list and all(type(each) is dict for each in update)):
        return update or {}
    writes: dict[str, list[Any]] = {}
    for key, value in (item for each in update for item in each.items()):
        writes.setdefault(key, []).append(value)
    return {key: each[0] if len(each) == 1 else {"$writes": each} for key, each in writes.items()}


def debug_chunk(kind: str, step: int, payload: Values) -> Values:
    timestamp = datetime.now(UTC).isoformat()
    return {"step": step, "timestamp": timestamp, "type": kind, "payload": {**payload}}


class Reporter:
    def __init__(
        self,
        listener: StreamListener,
        graph: Graph,
        namespace: tuple[str, ...],
        stored: bool,
        graph_state: GraphState | None = None,
        config: Config | None = None,
    ) -> None:
        """Only the start and the end of a node need `graph_state` and `config`."""
        self._graph_state, self._config = graph_state, config or {}
        self._listener = listener
        self._graph = graph
        self._namespace = namespace
        self._stored = stored
        #: For an entrypoint or a task, the key of its result.
        self._result = graph.schema.key if isinstance(graph.schema, FunctionSchema) else None

    def _wants(self, mode: str) -> bool:
        # A task streams among the nodes of its caller's graph, which has the state.
        is_hidden = self._result == RETURN and mode == "values"
        return self._listener.wants(mode, self._namespace) and not is_hidden

    def _put(self, mode: str, data: Any) -> None:
        if self._wants(mode):
            self._listener.put(self._namespace, mode, data)

    @property
    def _wants_tasks(self) -> bool:
        return self._wants("tasks") or self._wants("debug")

    def _put_task(self, kind: str, payload: Values) -> None:
        self._put("tasks", payload)
        if self._wants("debug") and self._graph_state is not None:
            self._put("debug", debug_chunk(kind, self._graph_state.step + 1, payload))

    def values(self, values: Values) -> None:
        if self._wants("values"):
            self._put("values", self._graph.schema.everything(values, self._stored))

    def started(self, node_run: NodeRun, key: str) -> None:
        if not self._wants_tasks:
            return
        if node_run.batch:
            given = isolate(node_run.arg, self._stored)
        else:
            given = self._graph.schema.everything(node_run.state, self._stored)
        name, triggers = node_run.node, triggers_of(node_run.node, bool(node_run.batch))
        if self._result == END:
            triggers = (START,)
        payload = {"id": task_id(key), "name": name, "input": given, "triggers": triggers}
        metadata = {**self._config.get("metadata", {}), **self._graph.node(name).spec.metadata}
        if tags := [tag for tag in self._config.get("tags", ()) if not tag.startswith("seq:step")]:
            metadata["tags"] = tags
        self._put_task("task", payload | ({"metadata": metadata} if metadata else {}))

    def finished(
        self, node_run: NodeRun, key: str, outcome: NodeOutcome, whole: Values | None
    ) -> None:
        """A subgraph is shown with its `whole` output."""
        if whole and self._wants("messages"):
            for message in unseen([whole], node_run.state, self._listener.messages):
                self._put("messages", (message, {"langgraph_node": node_run.node}))

        def update() -> Any:
            if whole:
                return whole.get(ROOT, whole)
            return shown_outcome(outcome, node_run.state, self._stored)

        if self._wants("updates"):
            cached = {"__metadata__": {"cached": True}} if "cached" in outcome else {}
            self._put("updates", {node_run.node: update(), **cached})
        if self._wants_tasks:
            result = {self._result: update()} if self._result else by_key(update())
            self.ended(node_run, key, result=result)

    def cached(self, node_run: NodeRun) -> None:
        update = shown(node_run.updates, self._stored)
        self._put("updates", {node_run.node: update, "__metadata__": {"cached": True}})

    def ended(self, node_run: NodeRun, key: str, **fields: Any) -> None:
        if self._wants_tasks:
            blank: Values = {"error": None, "result": {}, "interrupts": []}
            self._put_task(
                "task_result", {"id": task_id(key), "name": node_run.node, **blank, **fields}
            )

    def interrupted(self, interrupt: Interrupt, values: Values) -> None:
        # The interrupt of a task is reported when the call pauses.
        if self._listener.has_answer or self._result == RETURN:
            return
        if not self._namespace:
            self._listener.reported.add(interrupt.id)
        interrupt = Interrupt(isolate(interrupt._stored, self._stored), interrupt.id)
        self._put("updates", {INTERRUPT: (interrupt,)})
        if self._wants("values"):
            state = None if self._result else self._graph.schema.everything(values, self._stored)
            self._put("values", with_interrupts(state, (interrupt,)))

    def paused(self, graph_state: GraphState, values: Values, interrupts: list[Interrupt]) -> None:
        """The call is about to return `values`, which have the finished updates folded in."""
        for each in interrupts:
            if each.id not in self._listener.reported:
                self.interrupted(each, graph_state.values)
        if any(each.updates for each in graph_state.finished()):
            self.values(values)

    def stopped(self) -> None:
        """At a breakpoint."""
        self._put("updates", {INTERRUPT: ()})
