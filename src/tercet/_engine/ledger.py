"""What the journal says about calls that are under way, beyond what a replay brings back.

That is: how far a task's retries have got, and the calls made by task bodies, which are not
replayed but looked up when the body runs again. It is a pure function of the entries it absorbs.
A task's records go once the task has succeeded.
"""

from __future__ import annotations

import attrs

from tercet._journal import rewind
from tercet._journal.codec import Json
from tercet._journal.entries import (
    OUTCOMES,
    REWINDS,
    SUCCESSES,
    Call,
    Entry,
    Kind,
    is_machine_call,
    owner_of,
)


@attrs.define(eq=False)
class Record:
    #: For a call by a task's body: the entry that made it, unless it was cancelled or is to be
    #: repeated, and the entry with its outcome.
    called: Entry | None = None
    outcome: Entry | None = None
    attempt: int = 1
    retry_at: float = 0
    #: Whether an `at_most_once` attempt has started, and not ended.
    begun: bool = False
    #: For a nested workflow: what its machine has been given.
    entries: list[Entry] = attrs.Factory(list)
    #: Its machine has wound up, so the same call made again must start afresh under another id.
    spent: bool = False

    @property
    def call(self) -> Call:
        assert self.called is not None
        return self.called.calls[0]


class Ledger:
    def __init__(self, seed: str) -> None:
        self.seed = seed
        #: By the caller's scope, then by call id.
        self.scopes: dict[str, dict[str, Record]] = {}
        #: Outcomes that were taken back and are to be given again, by call id.
        self.carried: dict[str, Entry] = {}
        #: Children that end with this run.
        self.dependants: set[str] = set()
        #: Calls recorded before this entry may be left unclaimed.
        self.forgiven = -1
        self.restart: Entry | None = None
        self.cancelled = False
        #: Whether the run may once have ended, and so have missed the news of a child's end.
        self.retried = False

    def find(self, call: str) -> Record | None:
        records = self.scopes and self.scopes.get(owner_of(call))
        return records.get(call) if records else None

    def record(self, call: str) -> Record:
        return self.find(call) or self.scopes.setdefault(owner_of(call), {}).setdefault(
            call, Record()
        )

    def absorb(self, entry: Entry) -> None:
        kind, call = entry.kind, entry.call
        if kind is Kind.RETURNED and not (self.scopes or self.carried) and "/" not in call:
            return
        if rewind.feeds_machine(entry) and entry.scope:
            self.record(entry.scope).entries.append(entry)
        if kind in OUTCOMES:
            self._settle(entry)
        elif kind is Kind.CALLED:
            self.record(call).called = entry
            if entry.data is not None:
                self.dependants.add(entry.data)
        elif kind is Kind.ATTEMPT_STARTED:
            self.record(call).begun = True
        elif kind is Kind.ATTEMPT_FAILED:
            record = self.record(call)
            attempt, record.retry_at, _, scope = entry.data
            record.attempt, record.begun = attempt + 1, False
            self._forget_failures(scope, by_hand=False)
        elif kind is Kind.CHILD_ENDED:
            self.dependants.discard(entry.data[0])
        elif kind is Kind.CANCEL_REQUESTED and not call:
            self.cancelled = True
        elif kind is Kind.RESTART_REQUESTED:
            self.restart = self.restart or entry
        elif kind in REWINDS:
            self._rewound(entry)

    def absorb_void(self, entry: Entry, carried: bool) -> None:
        if carried:
            self.carried[entry.call] = entry
        if entry.kind is Kind.SPAWNED and not entry.data[1]:
            self.dependants.add(entry.data[0])

    def _settle(self, entry: Entry) -> None:
        call, owner = entry.call, owner_of(entry.call)
        self.carried.pop(call, None)
        self.absorb_void(entry, carried=False)
        succeeded = entry.kind in SUCCESSES
        if is_machine_call(call):
            # A nested machine's failure is kept, since a retry of its caller may take it back.
            if succeeded or not owner:
                self._drop(call)
                if (records := self.scopes.get(owner)) is not None:
                    records.pop(call, None)
                    if not records:
                        del self.scopes[owner]
            return
        if (record := self.find(call)) is None:
            return
        if entry.kind is not Kind.WITHDRAWN:
            record.outcome = entry
            if succeeded:
                record.entries = []
                self._drop(call)
        elif record.entries:
            self._spend(call, record)
        else:
            begun = record.begun
            self._reset(record)
            record.begun = begun

    def _drop(self, scope: str) -> None:
        for call in self.scopes.pop(scope, ()):
            self._drop(call)

    def _spend(self, call: str, record: Record) -> None:
        self._reset(record)
        record.spent, record.entries = True, []
        self._drop(call)

    @staticmethod
    def _reset(record: Record) -> None:
        record.called = record.outcome = None
        record.attempt, record.retry_at, record.begun = 1, 0, False

    def _repeat(self, call: str, scope: str, by_hand: bool, error: Json = None) -> None:
        if (record := self.find(call)) is not None:
            # Only a person may decide to repeat an `at_most_once` task that was cut short.
            begun = record.begun and not by_hand and rewind.is_interruption(error)
            self._reset(record)
            record.begun = begun
        self._forget_failures(scope, by_hand)

    def _forget_failures(self, scope: str, by_hand: bool) -> None:
        """The body with this scope is to be tried again, and so are its calls that failed."""
        for call, record in self.scopes.get(scope, {}).items():
            if record.outcome is None or record.outcome.kind is not Kind.RAISED:
                continue
            error = record.outcome.data
            if not record.entries:
                self._repeat(call, record.call.scope or call, by_hand, error)
                continue
            plan = rewind.before_failure(record.entries, call, error)
            if plan.obstacle is not None:
                self._spend(call, record)
                continue
            self._reset(record)
            self.carried.update((e.call, e) for e in record.entries if e.seq in plan.carry)
            record.entries = [entry for entry in record.entries if entry.seq not in plan.void]
            for failed in plan.failed:
                self._repeat(failed.id, failed.scope or failed.id, by_hand, error)

    def _rewound(self, entry: Entry) -> None:
        for call, scope in entry.data["failed"] or ():
            self._repeat(call, scope, by_hand=True)
        self.retried = self.retried or entry.kind is Kind.RETRIED
        if entry.data.get("forgive"):
            self.forgiven = entry.seq
        if entry.kind is Kind.FORKED:
            self.seed = entry.data["seed"]
            for records in self.scopes.values():
                for record in records.values():
                    record.begun = False
