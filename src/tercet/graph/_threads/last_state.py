"""The state that a turn has left its thread in, taken from the turn's own memory.

That saves the thread's next call from reading the turn and applying its notes. Only the usual kind
of turn is dealt with here. Any other is left to `ThreadReader`.
"""

from __future__ import annotations

from typing import cast

from tercet.graph._execution.graph_runner import GraphRunner
from tercet.graph._model.copy_on_read import estimate_size
from tercet.graph._threads.called_graphs import TurnMemory
from tercet.graph._threads.thread_state import CheckpointInfo, ThreadState
from tercet.graph._threads.turn import TurnRunner
from tercet.stores._protocol import RunRow

#: About the stored size of a turn's first entry, without the input.
_CREATION_BYTES = 300


def last_state(runner: GraphRunner, row: RunRow, seq: int, size: int) -> ThreadState | None:
    """What a reader would find, if the turn went from its input to its end undisturbed.

    `seq` and `size` are those of the turn's `Completion`.
    """
    turn_runner, graph_state = cast(TurnRunner, runner.node_runner), runner.graph_state
    loaded, step = turn_runner.loaded, graph_state.step
    base: ThreadState = loaded.base
    is_undisturbed = turn_runner.is_new and turn_runner.run_id == row.id and not row.mail
    if not (is_undisturbed and "input" in loaded.turn):
        return None
    # A reader does not count steps as the scheduler does, and a barrier holds such a count.
    if graph_state.node_runs or graph_state.barriers or cast(TurnMemory, loaded.memory).has_saved:
        return None
    since, measured = base.bytes_since_snapshot, base.bytes_when_measured
    if loaded.snapshot == ["weighed"]:
        measured = since
    elif loaded.snapshot is not None:
        since = measured = 0
    since += _CREATION_BYTES + estimate_size(loaded.turn["input"]) + size
    name, parent = f"{row.id}:{step}", f"{row.id}:{step - 1}"
    metadata = loaded.turn.get("metadata", {})
    return ThreadState(
        graph_state.copy(),
        CheckpointInfo(name, parent, step, "loop", turn_runner.checkpoint_at, metadata),
        row.id,
        seq,
        loaded.turn,
        rules=runner.scheduler.run_options,
        bytes_since_snapshot=since,
        bytes_when_measured=measured,
        saved=base.saved,
        salt=loaded.turn.get("salt", ""),
    )
