"""Refusing to cancel a run whose clean-up would lack its caller's context."""

from __future__ import annotations

from collections.abc import Callable

from tercet._engine.state.inherited_records import records_of
from tercet._engine.state.waiting_bodies import lack_of_context, may_clean_up
from tercet._engine.storage.journals import read_journal
from tercet._errors import RunHeld
from tercet.stores._protocol import LIVE, Lane, Store


def refusal_to_cancel(
    store: Store, run_id: str, shares_context: Callable[[Lane], bool]
) -> RunHeld | None:
    """The error if this run, or a live descendant that shares it, needs the context. It blocks."""
    runs = [run_id]
    for each in runs:
        row, entries = read_journal(store, each)
        records = records_of(each, entries)
        for call in (call for entry in entries for call in entry.calls if row.status in LIVE):
            if call.id in records.keyed and may_clean_up(records, call.scope):
                return lack_of_context(call.name, each)
        runs += [it.id for it in store.runs(parent=each, statuses=LIVE) if shares_context(it.lane)]
    return None
