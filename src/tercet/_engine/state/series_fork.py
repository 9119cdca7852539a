"""Forking a run of a series. The fork begins a series of its own, and the source's is not changed.

A run refers to the journals of those before it, so the new series gets a copy of each. A copy's id
is the fork's id and then the original's, which is how a reader finds it from such a reference.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from tercet._engine.state.messages import RunDetail
from tercet._journal.entries import Entry, Kind, seal
from tercet.stores._protocol import ENDED, Append, Create, Operation, RunRow, Status

_FORK = "~fork~"


def original_key(key: str) -> str:
    """The key of the series that this one was forked from, at any remove, or else its own."""
    return key.partition(_FORK)[0]


def fork_key(key: str, fork_id: str) -> str:
    return f"{original_key(key)}{_FORK}{fork_id}"


def copy_id(key: str, run_id: str) -> str | None:
    """The id that a copy of this run has in the series with this key, if that is a fork."""
    fork_id = key.partition(_FORK)[2]
    return f"{fork_id}{_FORK}{run_id.rpartition(_FORK)[2]}" if fork_id else None


def call_document(run_id: str) -> str:
    """The name of the document in which a run's caller may describe itself. A fork gets a copy."""
    return f"call:{run_id}:"


def copying(row: RunRow, entries: Sequence[Entry], key: str, now: float) -> list[Operation]:
    """Add a run's entries to a forked series, as a run that has ended."""
    run_id, last = copy_id(key, row.id), entries[-1]
    assert run_id is not None
    is_whole = row.status in ENDED and last.kind.value == row.status.value
    if not is_whole:
        ending = Entry(last.seq + 1, Kind.CANCELLED, now, now, last.cursor + 1 + len(last.calls))
        entries = [*entries, ending]
    start = max(each.seq for each in entries if each.kind is Kind.CREATED)
    copy = attrs.evolve(
        RunRow(run_id, row.lane, key, row.fingerprint, row.created, now, key),
        status=row.status if is_whole else Status.CANCELLED,
        epoch=row.epoch,
        detail=RunDetail.of(row).lasting(start).dump(),
    )
    return [Create(copy), Append(run_id, entries[0].seq, [seal(each) for each in entries])]
