"""Which child run of an earlier turn a spawned subgraph continues."""

from __future__ import annotations

from typing import Any

from tercet._journal import codec
from tercet._journal.codec import unhide
from tercet._journal.entries import Origin, unseal
from tercet.graph._execution.subgraphs import without_run_options
from tercet.stores._protocol import RunRow, Status, Store


def _how(origin: Origin | None, key: str) -> Any:
    """Part of a graph run's second argument, as it is stored."""
    args = origin.arguments[0] if origin else []
    return unhide(args[1].get(key)) if len(args) > 1 and isinstance(args[1], dict) else None


def _origin_of(store: Store, run_id: str) -> Origin | None:
    page = store.read(run_id, entries=0, limit=1)
    return None if page is None else Origin.load(run_id, unseal(run_id, *page.entries[0]).data)


def latest_children(store: Store, parent: str) -> dict[str, RunRow]:
    """By the key of its node run, the newest run of each unfinished spawned subgraph. It blocks."""
    found: dict[str, RunRow] = {}
    for row in store.runs(parent=parent):
        if row.status is not Status.COMPLETED and (
            how := _how(_origin_of(store, row.id), "subgraph")
        ):
            found.setdefault(unhide(how["place"])["key"], row)
    return found


def find_predecessor(
    store: Store, parent: Origin, child: RunRow, origin: Origin
) -> tuple[str, bool] | None:
    """The newest child of an earlier turn for the same node run and input. It blocks.

    The second result says whether the checkpoint has been copied since.
    """
    if not _how(origin, "subgraph"):
        return None
    wanted = codec.fingerprint(without_run_options(origin.arguments))

    def has_other_options_only(run_id: str) -> bool:
        other = _origin_of(store, run_id)
        if other is None or not _how(other, "subgraph"):
            return False
        return codec.fingerprint(without_run_options(other.arguments)) == wanted

    turn, is_copied = _how(parent, "turn"), False
    while isinstance(turn, dict) and "input" not in turn and "fork" not in turn:
        if not (earlier := unhide(turn.get("after", "")).rpartition("@")[0]):
            break
        is_copied = is_copied or any(["copy"] in note for note in turn.get("notes", ()))
        rows = store.runs(parent=earlier, workflow=child.lane.workflow)
        for row in rows:
            if row.fingerprint == child.fingerprint:
                return row.id, is_copied
        for row in rows:
            if row.status is not Status.COMPLETED and has_other_options_only(row.id):
                return row.id, is_copied
        turn = _how(_origin_of(store, earlier), "turn")
    return None
