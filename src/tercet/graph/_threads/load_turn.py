"""Finding what a turn starts from, and deciding whether to store that as a snapshot.

A snapshot is taken only once the journal since the last one is several times the size of the state.
So snapshots add only a fraction to what is stored, and the cost of opening a thread is in
proportion to its state.
"""

from __future__ import annotations

import functools
from typing import Any

import attrs

from tercet._engine.extension import original_key
from tercet.graph._execution.config import GraphCall
from tercet.graph._model.copy_on_read import estimate_size
from tercet.graph._model.definition import Graph
from tercet.graph._scheduling.graph_state import StateChange
from tercet.graph._threads.called_graphs import TurnMemory
from tercet.graph._threads.checkpoint_stream import CheckpointStream
from tercet.graph._threads.checkpoints import ThreadReader
from tercet.graph._threads.paused_calls import has_long_call, plan_restart
from tercet.graph._threads.snapshots import GraphView
from tercet.graph._threads.stored_state import dump_called, dump_kept, dump_state
from tercet.graph._threads.subgraph_states import progress_in
from tercet.graph._threads.thread_state import ThreadState
from tercet.graph._threads.turn import LoadedTurn, Turn, keeps_subgraphs
from tercet.stores._protocol import RunRow, Store

#: No snapshot is taken until the journal has grown by this much since the last.
_MIN_BYTES_BEFORE_SNAPSHOT = 3_000
#: A snapshot is taken only when that part of the journal is this many times the state's size.
_JOURNAL_TO_STATE_RATIO = 4


def load_turn(graph: Graph, store: Store, row: RunRow, turn: Turn, call: GraphCall) -> LoadedTurn:
    """It blocks."""
    reader = ThreadReader(graph, store, row.group)
    # A fork's node runs keep the names that they have in the journal that it has copied.
    base, thread, salt = reader.start_of(turn), original_key(row.group), turn.get("salt", "")
    key = thread + salt
    progress = progress_in(graph, base, key) if keeps_subgraphs(turn) else {}
    for number in turn.get("afresh", ()):
        progress.pop(number, None)
    snapshot = snapshot_if_due(graph, base, thread + base.salt, turn)
    root = GraphView(graph, base, "", row.group + salt)
    stream = CheckpointStream(row, root.tree() if keeps_subgraphs(turn) else [root])
    is_long = has_long_call(reader, row)
    own = root if key == root.key else attrs.evolve(root, key=key)
    memory = TurnMemory(reader, row, own, turn, stream)
    return LoadedTurn(
        turn,
        key,
        call,
        base.graph_state.copy(),
        progress,
        snapshot,
        stream.noted,
        memory,
        base.checkpoint_id,
        base,
        functools.partial(plan_restart, is_long, memory.kept),
        is_long,
    )


def snapshot_if_due(graph: Graph, base: ThreadState, key: str, turn: Turn) -> StateChange | None:
    # Measuring a large state is slow, so the journal must grow by half between measurements.
    if base.bytes_since_snapshot < max(_MIN_BYTES_BEFORE_SNAPSHOT, base.bytes_when_measured * 1.5):
        return None
    restart = turn.get("restart")
    source = [restart["at"], restart["start"]] if restart else None
    data, largest = (
        dump_state(graph, base, key, source),
        base.bytes_since_snapshot / _JOURNAL_TO_STATE_RATIO,
    )
    if base.kept is not None:
        data["kept"] = dump_kept(None, base, source)
    if base.called:
        if (called := _called_graphs(GraphView(graph, base, "", key), source)) is None:
            return None
        data["called"] = called
    return ["weighed"] if estimate_size(data, largest) > largest else ["snapshot", data]


def _called_graphs(root: GraphView, source: list[Any] | None) -> list[list[Any]] | None:
    """The graphs that unfinished nodes have called. None if this process cannot read one."""
    views = list(root.tree())
    calls = {key: call for each in root.thread_state.called.values() for key, call in each.items()}
    live = {f"{it.key}/{n.id}" for it in views for n in it.thread_state.graph_state.unfinished()}
    wanted = {key for key, call in calls.items() if call.beginning["node_run"] in live}
    found = [view for view in views if view.key in wanted]
    if len(found) < len(wanted):
        return None
    return [dump_called(view.graph, view.root, calls[view.key], source) for view in found]
