"""A graph's state at any entry of any of its runs, for showing to a person.

A thread's turn is read from its notes. Other runs are replayed.
"""

from __future__ import annotations

from typing import Any

from tercet._engine.extension import StoredRun
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet.graph._model.definition import Graph
from tercet.graph._model.function import FunctionSchema
from tercet.graph._model.state_classes import ROOT
from tercet.graph._scheduling.graph_state import GraphState, NodeRun, Stage
from tercet.graph._threads.checkpoints import ThreadReader
from tercet.graph._threads.snapshots import current_values
from tercet.graph._threads.workflow import graph_workflow, hidden_keys
from tercet.graph._types import Values
from tercet.stores._protocol import RunRow, Store


def state_at(
    graph: Graph, store: Store, row: RunRow, seq: int | None
) -> tuple[Json, dict[str, str]]:
    """The dumped state and each unfinished node's status, at `seq` or else now. It blocks."""
    if row.in_series:
        reader = ThreadReader(graph, store, row.group)
        thread_state = reader.latest(row)[1] if seq is None else reader.at(f"{row.id}@{seq}")
        return _shown(graph, thread_state.graph_state, True)

    graph_states = [GraphState(graph.schema)]
    seen: list[tuple[Json, dict[str, str]]] = []

    def look(machine: object) -> None:
        # Read it now, since unwinding the machine afterwards cancels the live nodes.
        seen.append(_shown(graph, graph_states[-1], False))

    workflow = graph_workflow(
        graph, row.lane.workflow, lambda it: graph_states.append(it.graph_state)
    )
    StoredRun.read(store, row.id, whole=seq is not None).replay(workflow, seq, look)
    return seen[0]


def dump_values(graph: Graph, values: Values) -> Json:
    """A graph's state, with the keys that it hides marked."""
    whole = graph.schema.everything(values, True)
    is_one_value = graph.schema.is_single or isinstance(graph.schema, FunctionSchema)
    whole = {ROOT: whole} if is_one_value else dict(whole)
    return codec.dump(whole, Any, codec.NOT_STORED.hiding(hidden_keys(graph)))


def _shown(graph: Graph, graph_state: GraphState, is_noted: bool) -> tuple[Json, dict[str, str]]:
    state = dump_values(graph, current_values(graph, graph_state))
    return state, {each.node: _status_of(each, is_noted) for each in graph_state.unfinished()}


def _status_of(node_run: NodeRun, is_noted: bool) -> str:
    if node_run.error is not None:
        return "failed"
    if node_run.question is not None or node_run.stage is Stage.AT_BREAKPOINT:
        return "waiting"
    # Notes do not record a node's start, so there a ready node is taken to be running.
    is_running = node_run.stage is (Stage.READY if is_noted else Stage.RUNNING)
    return "running" if is_running else "pending"
