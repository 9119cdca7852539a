"""The call records that a journal begins with, in `Origin.kept`.

Each unfinished task's body runs again after a load in any case. So a restart at that moment loses
nothing, if the new journal's first entry keeps the records of the calls that those bodies have
made. A run that goes on with the work of an earlier one begins in the same way: see
`inherited_records.py`.

A nested workflow's entries are kept too, unless its code knows how to go on without them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import TypedDict

from tercet._dsl.context import Shared
from tercet._engine.state.call_records import CallRecord, CallRecords
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import (
    OUTCOMES,
    Call,
    Entry,
    Kind,
    Origin,
    failure_note,
    owner_of,
    with_failure_note,
)
from tercet._journal.payloads import EmitSummary

#: The kinds of call that may be open. The others could be made twice, under a new key.
_MAY_BE_OPEN = frozenset({"task", "wait", "ask", "workflow"})


class Extras(TypedDict, total=False):
    """What is kept besides the records. Most are the fields of `CallRecords` with these names."""

    keyed: dict[str, str]
    attempts: dict[str, Json]
    asked_in: dict[str, int]
    seeds: dict[str, str]
    carried: list[Json]
    dependants: list[str]
    emitted: dict[str, Json]
    #: Items of `Shared.children`.
    children: dict[str, Json]


def open_workflows(records: CallRecords) -> dict[str, list[Entry]]:
    """By call id, the entries of each nested workflow that is under way."""
    return {
        call_id: record.entries
        for scope in records.scopes.values()
        for call_id, record in scope.items()
        if record.entries and record.called and not record.outcome
    }


def dump_records(
    records: CallRecords,
    shared: Shared,
    first_seq: int,
    scopes: Iterable[str],
    without_entries: Collection[str],
) -> Json:
    """For a restart: the records in these scopes and below them, or None if a call would be lost.

    `without_entries` has the ids of the nested workflows that are to get a new machine. Nothing
    below those is kept unless it is among `scopes`.
    """
    if records.carried or records.cancelled:
        return None
    kept: dict[str, dict[str, CallRecord]] = {}
    open_calls: list[Call] = []
    waiting, replayed = list(scopes), set()
    while waiting:
        if (scope := waiting.pop()) in kept or scope not in records.scopes:
            continue
        kept[scope] = records.scopes[scope]
        for call_id, record in kept[scope].items():
            is_open = record.called is not None and record.outcome is None
            if record.spent or (call_id in without_entries and record.entries and not is_open):
                return None
            if record.call is None or (call_id in without_entries and is_open):
                continue
            made = calls_in(record.entries)
            waiting += (each.scope or each.id for each in (record.call, *made))
            open_calls += [record.call] * is_open + open_in(record.entries)
            replayed.add(call_id)
    # The calls of a new machine get other ids, so their attempts are counted by scope.
    renewed = {call: it for call, it in records.keyed.items() if owner_of(call) not in replayed}
    if any(call.kind not in _MAY_BE_OPEN for call in open_calls) or (
        records.scopes.get("", {}).keys() - renewed.keys()
    ):
        return None
    asks = (call.id for call in open_calls if call.kind == "ask")
    extras = Extras(
        keyed={call: scope for call, scope in records.keyed.items() if call not in renewed},
        attempts={
            it: _dump(found) for call, it in renewed.items() if (found := records.find(call))
        },
        asked_in={call: records.asked_in.get(call, first_seq) for call in asks},
        seeds=records.seeds,
        dependants=sorted(records.dependants),
        emitted={scope: list(each) for scope, each in records.emitted.items() if scope in kept},
    )
    return dump_kept(records, shared, kept, extras, without_entries)


def calls_in(entries: Sequence[Entry]) -> list[Call]:
    return [call for entry in entries for call in entry.calls if call.id]


def open_in(entries: Sequence[Entry]) -> list[Call]:
    """The calls that have no outcome among a machine's entries."""
    ended = {entry.call for entry in entries if entry.kind in OUTCOMES}
    return [call for call in calls_in(entries) if call.id not in ended]


def dump_kept(
    records: CallRecords,
    shared: Shared,
    kept: dict[str, dict[str, CallRecord]],
    extras: Extras,
    without_entries: Collection[str] = (),
) -> Json:
    """`Origin.kept` for these records, which are by scope and then by call id."""
    dumped = {
        scope: [
            {call: _dump(each, call not in without_entries) for call, each in its.items()},
            records.asked_at.get(scope),
            scope in records.calling,
        ]
        for scope, its in kept.items()
    }
    # A child's result is not in the outcome of the wait for it, nor is the child's id.
    own = [record for its in kept.values() for record in its.values()]
    calls = [each.call for each in own if each.call and each.outcome]
    calls += (call for each in own for call in calls_in(each.entries))
    has_waited = any(call.kind == "wait" and "child" in call.name for call in calls)
    text = codec.to_text(dumped) if shared.children else ""
    extras["children"] = {
        child: list(end) for child, end in shared.children.items() if has_waited or child in text
    }
    return [records.forgiven, dumped, {name: part for name, part in extras.items() if part}]


def _dump(record: CallRecord, with_entries: bool = True) -> Json:
    called, outcome = (
        each and [each.seq, each.kind.value, each.at, each.now, each.data, failure_note(each)]
        for each in (record.called, record.outcome)
    )
    call, notes = record.call and list(record.call), list(record.failure_notes)
    entries = map(dump_entry, record.entries if with_entries else ())
    return [call, called, outcome, record.attempt, record.retry_at, record.begun, notes, *entries]


def dump_entry(entry: Entry) -> Json:
    head = [entry.seq, entry.kind.value, entry.at, entry.now, entry.call, entry.data]
    return [*head, [*map(list, entry.calls)], entry.notes]


def _load_entry(data: Json) -> Entry:
    seq, kind, at, now, call, value, calls, notes = data
    return Entry(seq, Kind(kind), at, now, 0, call, value, [Call(*each) for each in calls], notes)


def kept_dependants(run_id: str, created: Entry) -> list[str]:
    """The live children that a run had when it restarted, and has kept."""
    return _extras_in(Origin.load(run_id, created.data).kept).get("dependants", [])


def has_records(kept: Json) -> bool:
    """Whether an `Origin.kept` has the record of any call."""
    return bool(kept and kept[1])


def _extras_in(kept: Json) -> Extras:
    extras: Extras = kept[2] if kept and kept[2:] else {}
    return extras


def load_kept(data: Json, records: CallRecords, shared: Shared) -> None:
    """Fill a new journal's state with its `Origin.kept`."""
    records.forgiven, kept, *_ = data
    for scope, (dumped, asked_at, is_calling) in kept.items():
        records.scopes[scope] = {call_id: _load(*each) for call_id, each in dumped.items()}
        if asked_at is not None:
            records.asked_at[scope] = asked_at
        if is_calling:
            records.calling.add(scope)
    extras = _extras_in(data)
    records.keyed.update(extras.get("keyed", {}))
    records.attempts.update({it: _load(*each) for it, each in extras.get("attempts", {}).items()})
    records.asked_in.update(extras.get("asked_in", {}))
    records.emitted.update(
        {it: EmitSummary(*each) for it, each in extras.get("emitted", {}).items()}
    )
    records.seeds.update(extras.get("seeds", {}))
    records.carried.update(
        {each.call: each for each in map(_load_entry, extras.get("carried", ()))}
    )
    records.dependants.update(extras.get("dependants", ()))
    records.has_spawned = bool(records.dependants)
    for child, end in extras.get("children", {}).items():
        shared.child_ended(child, *end)


def _load(
    fields: Json,
    called: Json,
    outcome: Json,
    attempt: int,
    retry_at: float,
    begun: bool,
    notes: Json,
    *entries: Json,
) -> CallRecord:
    call = fields and Call(*fields)

    def entry(seq: int, kind: str, at: float, now: float, data: Json, note: Json) -> Entry:
        calls = [call] * (kind == Kind.CALLED)
        return Entry(seq, Kind(kind), at, now, 0, call.id, data, calls, with_failure_note(note))

    called, outcome = called and entry(*called), outcome and entry(*outcome)
    return CallRecord(
        called,
        outcome,
        attempt,
        retry_at,
        tuple(notes),
        begun,
        [_load_entry(each) for each in entries],
        call,
        is_kept=True,
    )
