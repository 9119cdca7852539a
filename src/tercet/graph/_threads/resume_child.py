"""Whether a spawned subgraph is to go on, and which child run of an earlier turn it continues."""

from __future__ import annotations

from typing import Any

from tercet._engine.extension import RunDetail, read_messages
from tercet._journal import codec, rewind
from tercet._journal.codec import unhide
from tercet._journal.entries import Kind, Origin, owner_of, unseal, unseal_all
from tercet._journal.payloads import Spawned
from tercet.graph._execution.subgraphs import without_run_options
from tercet.stores._protocol import RunRow, Status, Store


def _how(origin: Origin | None, key: str) -> Any:
    """Part of a graph run's second argument, as it is stored."""
    args = origin.arguments[0] if origin else []
    return unhide(args[1].get(key)) if len(args) > 1 and isinstance(args[1], dict) else None


def _origin_of(store: Store, run_id: str) -> Origin | None:
    page = store.read(run_id, entries=0, limit=1)
    return None if page is None else Origin.load(run_id, unseal(run_id, *page.entries[0]).data)


def expects_cancellation(store: Store, row: RunRow) -> bool:
    """Whether the run is a subgraph, at any depth, of a run that is being cancelled. It blocks."""
    while row.parent is not None and _how(_origin_of(store, row.id), "subgraph"):
        parent = store.get([row.parent]).get(row.parent)
        start = RunDetail.of(parent).start if parent else 0
        if (page := store.read(row.parent, entries=start, messages=0)) is None:
            break
        # A graph that a node has called is left out, since that node may shield it.
        entries = unseal_all(row.parent, page.entries)
        own = [each for each in entries if not owner_of(each.call)]
        if not any(it.kind is Kind.SPAWNED and Spawned(*it.data).run_id == row.id for it in own):
            break
        row = page.row
        # A subgraph that is being continued has had its cancellation taken back.
        standing = rewind.standing(entries)
        if any(each.kind is Kind.CANCEL_REQUESTED and not each.call for each in standing) or any(
            message.kind == "cancel" and message.sender in (None, row.parent)
            for _, message in read_messages(row.id, page.messages)
        ):
            return True
    return False


def find_predecessor(store: Store, parent: Origin, child: RunRow, origin: Origin) -> str | None:
    """The newest child of an earlier turn for the same node run and input. It blocks."""
    if not _how(origin, "subgraph"):
        return None
    wanted = codec.fingerprint(without_run_options(origin.arguments))

    def has_other_options_only(run_id: str) -> bool:
        other = _origin_of(store, run_id)
        if other is None or not _how(other, "subgraph"):
            return False
        return codec.fingerprint(without_run_options(other.arguments)) == wanted

    turn = _how(parent, "turn")
    while isinstance(turn, dict) and "input" not in turn and "fork" not in turn:
        if not (earlier := unhide(turn.get("after", "")).rpartition("@")[0]):
            break
        rows = store.runs(parent=earlier, workflow=child.lane.workflow)
        for row in rows:
            if row.fingerprint == child.fingerprint:
                return row.id
        for row in rows:
            if row.status is not Status.COMPLETED and has_other_options_only(row.id):
                return row.id
        turn = _how(_origin_of(store, earlier), "turn")
    return None
