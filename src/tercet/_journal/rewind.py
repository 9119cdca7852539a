"""Rewinding a run, which is how it is retried or forked without rewriting its journal.

A rewind appends an entry that lists earlier entries as *void*, and a replay skips those. A void
outcome that is still true, such as the result of a task that succeeded, is *carried*: when the code
makes that call again, it gets the outcome at once and the task does not run.

The functions here only plan a rewind. They read entries and change nothing.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import (
    CONTINUABLE,
    ENDINGS,
    OUTCOMES,
    REFUSED,
    REWINDS,
    SIGNALS,
    SUCCESSES,
    Call,
    Entry,
    Kind,
    is_machine_call,
)
from tercet._journal.payloads import Rewound, Spawned


@attrs.frozen
class Rewind:
    """A plan: the numbers of the entries to make void, and of those among them to carry."""

    void: list[int]
    carry: list[int]
    #: The calls to run again: those whose failure ended the machine, and those that failed while it
    #: was cleaning up.
    failed: Sequence[Call] = ()
    #: A call that the code made because of the failure, such as a refund. Its effects cannot be
    #: undone, so the plan must not be used.
    obstacle: Call | None = None

    def dump(self) -> Rewound:
        failed = [[call.id, call.scope or call.id] for call in self.failed]
        return {"void": self.void, "carry": self.carry, "failed": failed}


def voided(entries: Sequence[Entry]) -> tuple[set[int], set[int]]:
    """The numbers of the void entries, and of those among them that are carried."""
    void: set[int] = set()
    carry: set[int] = set()
    for entry in entries:
        if entry.kind in REWINDS:
            rewound: Rewound = entry.data
            void.update(rewound["void"])
            carry.update(rewound["carry"])
    return void, carry


def standing(entries: Sequence[Entry]) -> list[Entry]:
    """The entries that are not void."""
    void, _ = voided(entries)
    return [entry for entry in entries if entry.seq not in void]


def feeds_machine(entry: Entry) -> bool:
    """Whether an entry is applied to a machine, the one whose scope is `entry.scope`."""
    if entry.kind in OUTCOMES:
        return is_machine_call(entry.call)
    return entry.kind in SIGNALS


def machine_of(entry: Entry) -> str | None:
    """The scope of the machine that an entry is applied to, if there is one."""
    if entry.kind in OUTCOMES:
        scope, _, own = entry.call.rpartition("/")
        return scope if ":" in own else None
    return entry.call if entry.kind in SIGNALS else None


def redo(entry: Entry) -> Rewind:
    """Plan to apply one entry again, so that the current code decides which calls follow it."""
    carried = entry.kind in OUTCOMES and entry.kind is not Kind.WITHDRAWN
    # The message that cancelled the run has been consumed, so nothing else would cancel it again.
    carried = carried or (entry.kind is Kind.CANCEL_REQUESTED and not entry.call)
    return Rewind([entry.seq], [entry.seq] if carried else [])


def before_failure(entries: Sequence[Entry], scope: str, error: Json) -> Rewind:
    """Plan to go back to just before the machine with this scope met the error that ended it.

    `entries` must hold no void ones. Calls that succeeded after that point are carried, and calls
    that were cancelled because of the failure become open again.
    """
    own = _fed_to(entries, scope)
    culprits: list[Entry] = []
    cuts: list[Entry] = []
    for leaf in codec.error_leaves(error):
        culprits += [
            entry
            for entry in own
            if entry.kind is Kind.RAISED and codec.same_error(entry.data, leaf)
        ][-1:]
        wanted = ("failure", codec.fingerprint(leaf))
        marks = [(e, c) for e in own for c in e.calls if (c.kind, c.fingerprint) == wanted]
        for marked, marker in marks[-1:]:
            woke = _last_to_wake([entry for entry in own if entry.seq <= marked.seq])
            is_refused = marker.reference == REFUSED and woke.kind is Kind.RETURNED
            (culprits if is_refused else cuts).append(woke)
    # If no call or marker explains the error, the workflow's own code raised it, while it handled
    # the last entry that woke it.
    cut = min([*culprits, *cuts] or [_last_to_wake(own)], key=lambda entry: entry.seq)
    return _back_to(cut.seq, entries, scope, culprits)


def before_cancellation(entries: Sequence[Entry], scope: str) -> Rewind:
    """Plan to go back to just before the machine was cancelled.

    If it was never asked to cancel, only the run's ending is made void.
    """
    cuts = (
        entry.seq
        for entry in entries
        if (entry.kind is Kind.CANCEL_REQUESTED and entry.call == scope) or entry.kind in ENDINGS
    )
    return _back_to(next(cuts, entries[-1].seq + 1), entries, scope, [])


def _fed_to(entries: Sequence[Entry], scope: str) -> list[Entry]:
    """The entries that are applied to the machine with this scope."""
    return [entry for entry in entries if feeds_machine(entry) and entry.scope == scope]


def _last_to_wake(own: Sequence[Entry]) -> Entry:
    return [entry for entry in own if entry.kind is not Kind.WITHDRAWN][-1]


def _back_to(cut: int, entries: Sequence[Entry], scope: str, culprits: list[Entry]) -> Rewind:
    """Plan to undo what the machine did from entry `cut` on. The culprits' calls run again."""
    winding_up = {scope}
    winding_up.update(e.scope for e in entries if e.seq >= cut and e.kind is Kind.CANCEL_REQUESTED)
    fed = [entry for entry in entries if feeds_machine(entry) and entry.scope in winding_up]
    repeated = _calls_on_children_to_continue(fed, cut)
    taken_back = [entry for entry in fed if entry.seq >= cut or entry.call in repeated]
    void = {entry.seq for entry in taken_back} | {
        entry.seq
        for entry in entries
        if entry.seq >= cut and (entry.kind in ENDINGS or entry.kind is Kind.WITHDRAWN)
    }
    again = repeated | {entry.call for entry in culprits}
    carry = [e.seq for e in taken_back if e.kind in SUCCESSES and e.call not in again]
    # A wait that received nothing has had no effect, so it is no obstacle.
    read = {entry.call for entry in entries if entry.kind is Kind.RECEIVED}
    effects = (
        call
        for entry in taken_back
        for call in entry.calls
        if call.id and call.id not in repeated and (call.kind != "wait" or call.id in read)
    )
    own = _fed_to(entries, scope)
    failed = {entry.call for entry in culprits} | {
        entry.call
        for entry in own
        if entry.seq > cut and entry.kind is Kind.RAISED and not is_interruption(entry.data)
    }
    calls = [call for entry in own for call in entry.calls if call.id in failed]
    return Rewind(sorted(void), carry, calls, next(effects, None))


def _calls_on_children_to_continue(fed: Sequence[Entry], cut: int) -> set[str]:
    """The spawn, the wait and the cancel of each `CONTINUABLE` child that was live at the cut.

    All three are made void. When the code spawns such a child again, the new child continues the
    old one's work under a new id.
    """
    spawns = {call.id for entry in fed for call in entry.calls if call.reference == CONTINUABLE}
    cancels = {c.name: (c.id, e.seq) for e in fed for c in e.calls if c.kind == "cancel"}
    received = {entry.call for entry in fed if entry.kind is Kind.RECEIVED and entry.seq < cut}
    found: set[str] = set()
    for entry in fed:
        if entry.kind is Kind.SPAWNED and entry.call in spawns:
            cancel, cancelled_at = cancels.get(Spawned(*entry.data).run_id, (entry.call, cut))
            waits = {call.id for call in entry.calls if call.kind == "wait"}
            if cancelled_at >= cut and not waits & received:
                found |= {entry.call, cancel, *waits}
    return found


def is_interruption(error: Json) -> bool:
    """Whether the error is a `TaskInterrupted`, or was caused by one."""
    leaves = codec.error_leaves(error)
    return any(codec.describe_error(each).startswith("TaskInterrupted:") for each in leaves)
