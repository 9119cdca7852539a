"""The call records that a run takes with it when it restarts as it is loaded.

Each unfinished task's body runs again after a load in any case. So a restart at that moment loses
nothing, if the new journal's first entry keeps the records of the calls that those bodies have
made. The entries of a nested workflow are not kept: its code must know how to go on without them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tercet._engine.state.call_records import CallRecord, CallRecords
from tercet._journal.codec import Json
from tercet._journal.entries import (
    INPUT_TASK,
    OUTCOMES,
    Call,
    Entry,
    Kind,
    failure_note,
    with_failure_note,
)


def paused_workflows(records: CallRecords) -> dict[str, Json]:
    """By call id, the input of each nested workflow that only waits for a question's answer."""
    paused = {}
    for call_id, record in (each for scope in records.scopes.values() for each in scope.items()):
        if not record.entries or not record.called or record.outcome:
            continue
        made = [call for entry in record.entries for call in entry.calls if call.id]
        outcomes = {entry.call: entry for entry in record.entries if entry.kind in OUTCOMES}
        open_kinds = [call.kind for call in made if call.id not in outcomes]
        if open_kinds == ["ask"] and made[0].name == INPUT_TASK:
            paused[call_id] = outcomes[made[0].id].data
    return paused


def dump_records(records: CallRecords, scopes: Iterable[str], paused: Collection[str]) -> Json:
    """The records in these scopes, and below them as far as the `paused` workflows.

    Returns None if one of those calls would not survive a restart.
    """
    # The calls of the run's own machine get other ids, so their attempts could not be counted.
    if records.carried or records.cancelled or records.dependants or "" in records.scopes:
        return None
    kept, waiting = {}, list(scopes)
    while waiting:
        if (scope := waiting.pop()) in kept or scope not in records.scopes:
            continue
        dumped = {}
        for call_id, record in records.scopes[scope].items():
            if record.call is None or not (call_id in paused or _survives(record, record.call)):
                return None
            dumped[call_id] = _dump(record, record.call)
            if call_id not in paused:
                waiting.append(record.call.scope or call_id)
        kept[scope] = [dumped, records.asked_at.get(scope), scope in records.calling]
    return [records.forgiven, kept]


def _survives(record: CallRecord, call: Call) -> bool:
    # A restart forgets children and offers, and gives questions other ids.
    if record.entries or record.spent or call.kind == "spawn":
        return False
    return record.outcome is not None or call.kind in ("task", "wait")


def _dump(record: CallRecord, call: Call) -> Json:
    entries = [
        each and [each.seq, each.kind.value, each.at, each.now, each.data, failure_note(each)]
        for each in (record.called, record.outcome)
    ]
    notes = list(record.failure_notes)
    return [list(call), *entries, record.attempt, record.retry_at, record.begun, notes]


def load_records(records: CallRecords, data: Json) -> None:
    """Fill a new journal's records with what `dump_records` gave."""
    records.forgiven, kept = data
    for scope, (dumped, asked_at, is_calling) in kept.items():
        records.scopes[scope] = {call_id: _load(*each) for call_id, each in dumped.items()}
        if asked_at is not None:
            records.asked_at[scope] = asked_at
        if is_calling:
            records.calling.add(scope)


def _load(
    fields: Json,
    called: Json,
    outcome: Json,
    attempt: int,
    retry_at: float,
    begun: bool,
    notes: Json,
) -> CallRecord:
    call = Call(*fields)

    def entry(seq: int, kind: str, at: float, now: float, data: Json, note: Json) -> Entry:
        calls = [call] * (kind == Kind.CALLED)
        return Entry(seq, Kind(kind), at, now, 0, call.id, data, calls, with_failure_note(note))

    called, outcome = called and entry(*called), outcome and entry(*outcome)
    return CallRecord(
        called, outcome, attempt, retry_at, tuple(notes), begun, call=call, is_kept=True
    )
