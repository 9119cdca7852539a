"""A graph's state at any entry of any of its runs, for showing to a person.

A thread's turn is read from its notes. Other runs keep none, so they are replayed.
"""

from __future__ import annotations

from typing import Any

from tercet._engine.extension import StoredRun
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet.graph._model.definition import Graph
from tercet.graph._scheduling.graph_state import GraphState, NodeRun, Stage
from tercet.graph._threads.checkpoints import Records
from tercet.graph._threads.snapshots import current_values
from tercet.graph._threads.workflow import graph_workflow, hidden_keys
from tercet.stores._protocol import RunRow, Store


def state_at(
    graph: Graph, store: Store, row: RunRow, seq: int | None
) -> tuple[Json, dict[str, str]]:
    """The dumped state, and how each unfinished node stands. With no `seq`, now. It blocks."""
    if row.in_series:
        records = Records(graph, store, row.group)
        reading = records.latest(row)[1] if seq is None else records.at(f"{row.id}@{seq}")
        return _shown(graph, reading.board, True)

    boards = [GraphState(graph.schema)]
    seen: list[tuple[Json, dict[str, str]]] = []

    def look(machine: object) -> None:
        # Not afterwards, when unwinding the machine has cancelled the live nodes.
        seen.append(_shown(graph, boards[-1], False))

    workflow = graph_workflow(graph, row.lane.workflow, boards.append)
    StoredRun.read(store, row.id, whole=seq is not None).replay(workflow, seq, look)
    return seen[0]


def _shown(graph: Graph, board: GraphState, is_noted: bool) -> tuple[Json, dict[str, str]]:
    values = graph.schema.everything(current_values(graph, board), True)
    state = codec.dump(dict(values), Any, codec.NOT_STORED.hiding(hidden_keys(graph)))
    return state, {each.node: _standing(each, is_noted) for each in board.unfinished()}


def _standing(activation: NodeRun, is_noted: bool) -> str:
    if activation.error is not None:
        return "failed"
    if activation.question is not None or activation.stage is Stage.HELD:
        return "waiting"
    # Notes do not record a node's start, so there a ready node is taken to be running.
    is_running = activation.stage is (Stage.READY if is_noted else Stage.RUNNING)
    return "running" if is_running else "pending"
