"""The call records that a run of a series inherits, when it goes on with an ended run's work.

A task with a key has the same scope in both runs. So when its body runs again, it gets the outcomes
of the calls that it had finished, as in a retry. The state may have been edited meanwhile, so a
body may also depart from those records. Their entry numbers are made negative, which allows that.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import attrs

from tercet._dsl.context import Shared
from tercet._engine.state.call_records import CallRecord, CallRecords
from tercet._engine.state.channels import ChannelState
from tercet._engine.state.kept_records import Extras, dump_entry, dump_kept, load_kept
from tercet._journal import rewind
from tercet._journal.codec import Json
from tercet._journal.entries import SUCCESSES, Call, Entry, Kind, Origin, is_in_step, owner_of
from tercet._journal.payloads import CLEAN_UP, Spawned


class CleanUp(NamedTuple):
    """A body has finished some work, and has then made a call that may have undone it."""

    #: The scope of the keyed task that the body is part of.
    scope: str
    work: Call
    call: Call

    def __str__(self) -> str:
        return (
            f"it had called {self.work.kind} {self.work.name!r}, and has then called "
            f"{self.call.kind} {self.call.name!r} to clean up. Its results may no longer hold, and "
            "starting it afresh would repeat its effects. To do so, first call "
            '`update_state(config, None, as_node="__copy__")`.'
        )


def find_clean_up(
    run_id: str, entries: Sequence[Entry], scopes: Collection[str], *, of_workflows: bool
) -> CleanUp | None:
    """Work that `inherited_records` would leave out, and that the next run would so repeat.

    `of_workflows` includes the nested workflows that have cleaned up, and so cannot go on.
    """
    records, _, cleaning = _absorb(run_id, entries)
    for scope, its in records.scopes.items():
        if _root_of(scope) not in scopes:
            continue
        first = next((it for each, it in cleaning.items() if _is_within(scope, each)), None)
        for record in its.values():
            if record.call is None or record.call.kind == "ask":
                continue
            if of_workflows and record.spent and record.obstacle:
                return CleanUp(_root_of(scope), record.call, record.obstacle[0])
            if first is not None and record.seq < first.seq and _has_had_effect(record):
                return CleanUp(_root_of(scope), record.call, first.calls[0])
    return None


def unfinished_tasks(entries: Sequence[Entry]) -> dict[str, str]:
    """By scope, the name of each keyed task of the run's own code whose last call has no result."""
    returned = {each.call for each in entries if each.kind is Kind.RETURNED}
    last = {call.scope: call for each in entries for call in each.calls if call.scope}
    return {
        scope: call.name
        for scope, call in last.items()
        if "/" not in scope and call.id not in returned
    }


def cleaning_scopes(run_id: str, entries: Sequence[Entry], scopes: Collection[str]) -> list[str]:
    """The bodies, in these keyed tasks, that made a call to clean up as they ended."""
    return [each for each in _absorb(run_id, entries)[2] if _root_of(each) in scopes]


def _has_had_effect(record: CallRecord) -> bool:
    ends = (record.outcome, *record.entries)
    return record.begun or any(each and each.kind in SUCCESSES for each in ends)


def inherited_records(
    run_id: str,
    entries: Sequence[Entry],
    scopes: Collection[str],
    *,
    needs_entries: Callable[[list[Entry]], bool],
    is_edited: bool,
) -> Json:
    """`Origin.kept` for the next run, or None if it has nothing to inherit.

    Args:
        run_id: The ended run.
        entries: Its entries since it last restarted.
        scopes: Those of its keyed tasks that the next run will call again.
        needs_entries: Whether a nested workflow with these entries is to go on from them.
        is_edited: Whether those tasks may get other input, and so need new idempotency keys.
    """
    records, shared, cleaning = _absorb(run_id, entries)
    spent = (call for its in records.scopes.values() for call, each in its.items() if each.spent)
    undone = {*cleaning, *spent}

    def is_inherited(scope: str) -> bool:
        return _root_of(scope) in scopes and not any(_is_within(scope, each) for each in undone)

    offset = entries[-1].seq + 2
    kept: dict[str, dict[str, CallRecord]] = {}
    for scope in filter(is_inherited, records.scopes):
        kept[scope] = {
            call_id: _inherited(record, offset, needs_entries)
            for call_id, record in records.scopes[scope].items()
            if not (record.spent or _has_lost_its_child(record, records))
        }
    replayed = {call for its in kept.values() for call, each in its.items() if each.entries}
    # A workflow that gets a new machine numbers its calls afresh.
    for call_id in {call for its in kept.values() for call in its} - replayed:
        if (record := records.find(call_id)) and record.call and record.call.kind == "workflow":
            kept.pop(call_id, None)
    called = {call.scope for entry in entries for call in entry.calls}
    called.update(_root_of(each) for each in (*records.scopes, *records.seeds))
    prefixes = [
        prefix
        for scope in sorted(called.intersection(scopes) - {_root_of(each) for each in undone})
        for prefix in ([f"{scope}/"] if is_edited else [f"{scope}/", scope])
    ]
    extras = Extras(
        keyed={call: it for call, it in records.keyed.items() if owner_of(call) in replayed},
        seeds={prefix: records.seed_for(prefix) for prefix in prefixes},
        carried=[
            dump_entry(_moved(entry, offset))
            for call, entry in records.carried.items()
            if owner_of(call) in replayed
        ],
    )
    if not (kept or any(extras.values())):
        return None
    records.forgiven, records.calling = -1, set()
    records.asked_at = {scope: seq - offset for scope, seq in records.asked_at.items()}
    return dump_kept(records, shared, kept, extras)


def records_of(run_id: str, entries: Sequence[Entry]) -> CallRecords:
    return _absorb(run_id, entries)[0]


def _absorb(run_id: str, entries: Sequence[Entry]) -> tuple[CallRecords, Shared, dict[str, Entry]]:
    """Take in a journal. The last result has each scope's first call to clean up at its end."""
    origin, shared = Origin.load(run_id, entries[0].data), Shared(run_id)
    records, channels = CallRecords(origin.seed, origin.versions["journal"]), ChannelState(shared)
    if origin.kept is not None:
        load_kept(origin.kept, records, shared)
    void, carry = rewind.voided(entries)
    standing = rewind.standing(entries)
    if entries[-1].kind is Kind.FAILED and any(map(rewind.feeds_machine, standing)):
        plan = rewind.before_failure(standing, "", entries[-1].data)
    else:
        plan = rewind.before_cancellation(standing, "")
    cut = min(plan.void, default=entries[-1].seq)
    # A call that was made just as its caller was cancelled is withdrawn, and is no clean-up.
    withdrawn = {each.call for each in entries if each.seq > cut and each.kind is Kind.WITHDRAWN}
    cleaning: dict[str, Entry] = {}
    # The bodies that were seen to clean up, and that have not been run again since.
    noted: dict[str, Entry] = {}
    for entry in entries:
        # This tells the run's `Shared` of the children that have ended.
        channels.absorb(entry)
        if entry.seq in void:
            records.absorb_void(entry, entry.seq in carry)
            continue
        for call in entry.calls if entry.seq > cut and entry.kind is Kind.CALLED else ():
            is_new = records.find(call.id) is None and call.id not in withdrawn
            # A body that has steps saves its own checkpoints as it is cancelled.
            if is_new and call.kind not in ("wait", "ask") and not is_in_step(call.id):
                cleaning.setdefault(owner_of(call.id), entry)
        for note in entry.notes:
            record = (
                records.find(note[CLEAN_UP]) if type(note) is dict and CLEAN_UP in note else None
            )
            if record and record.called and not is_in_step(record.called.call):
                noted[owner_of(record.called.call)] = record.called
        if noted and entry.kind in (Kind.RETRIED, Kind.FORKED):
            noted.clear()
        for call in entry.calls if noted else ():
            noted.pop(call.scope or call.id, None)
        records.absorb(entry)
    return records, shared, noted | cleaning


def _is_within(scope: str, outer: str) -> bool:
    return f"{scope}/".startswith(f"{outer}/")


def _root_of(scope: str) -> str:
    return scope.partition("/")[0]


def _has_lost_its_child(record: CallRecord, records: CallRecords) -> bool:
    """Whether it is a spawn whose child the end of the run has cancelled."""
    if record.outcome is None or record.outcome.kind is not Kind.SPAWNED:
        return False
    return Spawned(*record.outcome.data).run_id in records.dependants


def _inherited(
    record: CallRecord, offset: int, needs_entries: Callable[[list[Entry]], bool]
) -> CallRecord:
    own = record.entries if record.entries and needs_entries(record.entries) else []
    entries = [_moved(each, offset) for each in own]
    if record.called is None or record.outcome is None:
        # It is made again. An `at_most_once` task that has begun still may not be.
        return CallRecord(begun=record.begun, entries=entries, call=record.call)
    called, outcome = _moved(record.called, offset), _moved(record.outcome, offset)
    return attrs.evolve(record, called=called, outcome=outcome, entries=entries)


def _moved(entry: Entry, offset: int) -> Entry:
    return attrs.evolve(entry, seq=entry.seq - offset)
