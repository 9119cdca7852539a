"""Taking entries back, which is how a run is retried or forked without rewriting its journal.

A later entry lists the earlier ones that are void. A replay skips those. The void outcomes that
are still true are *carried*: when the code makes that call again, it gets the outcome at once.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import (
    ENDINGS,
    OUTCOMES,
    REWINDS,
    SIGNALS,
    SUCCESSES,
    Call,
    Entry,
    Kind,
    is_machine_call,
)


@attrs.frozen
class Rewind:
    void: list[int]
    carry: list[int]
    #: The calls to make again: those whose failure ended the machine, or came while it did.
    failed: Sequence[Call] = ()
    #: A call that the failure led to. Its effects cannot be taken back, so nor can the failure.
    obstacle: Call | None = None

    def dump(self) -> dict[str, Json]:
        failed = [[call.id, call.scope or call.id] for call in self.failed]
        return {"void": self.void, "carry": self.carry, "failed": failed}


def voided(entries: Sequence[Entry]) -> tuple[set[int], set[int]]:
    """The numbers of the void entries, and of those among them that are carried."""
    void: set[int] = set()
    carry: set[int] = set()
    for entry in entries:
        if entry.kind in REWINDS:
            void.update(entry.data["void"])
            carry.update(entry.data["carry"])
    return void, carry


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
    """Apply one entry afresh."""
    carried = entry.kind in OUTCOMES and entry.kind is not Kind.WITHDRAWN
    # The letter that cancelled the run has been consumed, so nothing else would repeat it.
    carried = carried or (entry.kind is Kind.CANCEL_REQUESTED and not entry.call)
    return Rewind([entry.seq], [entry.seq] if carried else [])


def before_failure(entries: Sequence[Entry], scope: str, error: Json) -> Rewind:
    """Go back to just before the machine with this scope met the error that ended it.

    `entries` holds no void ones. What finished meanwhile is carried, and what was cancelled
    because of the failure is open again.
    """
    own = [entry for entry in entries if feeds_machine(entry) and entry.scope == scope]
    leaves = codec.error_leaves(error)
    culprits: list[Entry] = []
    for leaf in leaves:
        culprits += [
            entry
            for entry in own
            if entry.kind is Kind.RAISED and codec.same_error(entry.data, leaf)
        ][-1:]
    # With no call to blame, the workflow's own code raised, on the last entry that woke it.
    woke = [entry for entry in own if entry.kind is not Kind.WITHDRAWN]
    cut = min(culprits, key=lambda entry: entry.seq) if culprits else woke[-1]

    void, carry = [], []
    led_to: dict[str, Call] = {}
    winding_up = {scope}
    for entry in entries:
        if entry.seq < cut.seq:
            continue
        if entry.kind is Kind.CANCEL_REQUESTED:
            winding_up.add(entry.scope)
        if feeds_machine(entry) and entry.scope in winding_up:
            void.append(entry.seq)
            led_to.update((call.id, call) for call in entry.calls if call.kind != "patch")
            if entry.kind in SUCCESSES:
                carry.append(entry.seq)
        elif entry.kind in ENDINGS or entry.kind is Kind.WITHDRAWN:
            void.append(entry.seq)
    # A wait that read nothing left no trace.
    read = {entry.call for entry in entries if entry.kind is Kind.RECEIVED}
    effects = (call for call in led_to.values() if call.kind != "wait" or call.id in read)
    failed = {entry.call for entry in culprits} | {
        entry.call
        for entry in own
        if entry.seq > cut.seq and entry.kind is Kind.RAISED and not is_interruption(entry.data)
    }
    calls = [call for entry in own for call in entry.calls if call.id in failed]
    return Rewind(void, carry, calls, next(effects, None))


def is_interruption(error: Json) -> bool:
    leaves = codec.error_leaves(error)
    return any(codec.describe_error(each).startswith("TaskInterrupted:") for each in leaves)
