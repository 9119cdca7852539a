"""Continuing a subgraph whose child run has failed, when its thread goes on in a new turn.

The new turn spawns a new child. That starts from a copy of the old one's journal, as if the old one
had been retried, so its finished nodes do not run again. When in doubt it starts afresh.
"""

from __future__ import annotations

from typing import Any

from tercet._engine import surgery
from tercet._engine.creation import NewRun
from tercet._engine.journals import read_journal
from tercet._journal.codec import unhide
from tercet._journal.entries import Origin
from tercet.stores._protocol import Operation, Status, Store


def _how(origin: Origin, key: str) -> Any:
    """Part of a graph run's second argument, as it is stored."""
    args = origin.arguments[0]
    return unhide(args[1].get(key)) if len(args) > 1 and isinstance(args[1], dict) else None


def succeed(store: Store, parent: Origin, child: NewRun) -> list[Operation] | None:
    """What creates `child` in the place of a failed one, if there is one. It blocks."""
    turn = _how(parent, "turn")
    if not (_how(child.origin, "subgraph") and isinstance(turn, dict)):
        return None
    earlier = unhide(turn.get("after", "")).rpartition("@")[0]
    if not earlier or "input" in turn or "fork" in turn:
        return None
    # The arguments name the activation, so only the same one with the same input matches.
    wanted = (child.row.lane.workflow, child.row.fingerprint)
    failed = store.runs(parent=earlier, statuses=[Status.FAILED])
    matches = [row for row in failed if (row.lane.workflow, row.fingerprint) == wanted]
    if not matches:
        return None
    newest = max(matches, key=lambda row: row.created)
    return surgery.succeeding(child.row, *read_journal(store, newest.id))
