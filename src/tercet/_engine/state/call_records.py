"""What the journal says about calls that are under way, beyond what a replay brings back.

That is: how far a task's retries have got, and the calls made by task bodies, which are not
replayed but looked up when the body runs again. It is a pure function of the entries it absorbs.
A task's records go once the task has succeeded.
"""

from __future__ import annotations

import math

import attrs

from tercet._journal import rewind
from tercet._journal.codec import Json
from tercet._journal.entries import (
    FORMAT,
    GRAPH_INPUT,
    OUTCOMES,
    REWINDS,
    SUCCESSES,
    Call,
    Entry,
    Kind,
    is_machine_call,
    owner_of,
)
from tercet._journal.payloads import AttemptFailed, ChildEnded, Rewound, Spawned


@attrs.define(eq=False)
class CallRecord:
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
    #: For a call by a task's body: how it was last made, even if it is to be repeated.
    call: Call | None = None
    #: Its machine cannot go on, so the same call made again must start afresh under another id.
    spent: bool = False
    #: If starting afresh would repeat finished work: the clean-up call that keeps the machine from
    #: going on, and the number of the machine's last entry.
    obstacle: tuple[Call, int] | None = None

    @property
    def seq(self) -> int:
        """The entry that made the call, or that started a workflow which is to be continued."""
        return self.called.seq if self.called else self.entries[0].seq if self.entries else -1


class CallRecords:
    def __init__(self, seed: str, version: int = FORMAT["journal"]) -> None:
        """`version` is that of the journal when it began."""
        self.seed = seed
        self._version = version
        #: The scope of each open call of a task that has a key.
        self._keyed: dict[str, str] = {}
        #: By the caller's scope, then by call id.
        self.scopes: dict[str, dict[str, CallRecord]] = {}
        #: By scope, the latest entry in which the body or one of its calls asked a person.
        self.asked_at: dict[str, int] = {}
        #: Outcomes that were taken back and are to be given again, by call id.
        self.carried: dict[str, Entry] = {}
        #: Children that end with this run.
        self.dependants: set[str] = set()
        #: For each spawn that was taken back, the child that the next one is to continue.
        self.replaced: dict[str, str] = {}
        #: The names of the "failure" markers that were taken back.
        self.failures: set[str] = set()
        #: Calls recorded before this entry may be left unclaimed.
        self.forgiven = -1
        self.restart: Entry | None = None
        self.cancelled = False
        #: Whether the run may once have ended, and so have missed the news of a child's end.
        self.retried = False

    def find(self, call: str) -> CallRecord | None:
        records = self.scopes and self.scopes.get(owner_of(call))
        return records.get(call) if records else None

    def record(self, call: str) -> CallRecord:
        return self.find(call) or self.scopes.setdefault(owner_of(call), {}).setdefault(
            call, CallRecord()
        )

    def absorb(self, entry: Entry) -> None:
        kind, call = entry.kind, entry.call
        for made in entry.calls:
            if made.scope:
                self._keyed[made.id] = made.scope
            elif made.kind == "ask":
                asker = made.id
                while asker := owner_of(asker):
                    self._note_question(asker, entry)
        scope = self._keyed.pop(call, None) if self._keyed and kind in OUTCOMES else None
        if scope and kind is Kind.RAISED and not rewind.is_interruption(entry.data):
            # The next call with this key is a retry.
            self._forget_failures(scope, by_hand=False)
        elif scope and kind is Kind.RETURNED:
            # A node that returns, and is later called with the same key, was at an `interrupt`.
            self._note_question(scope, entry)
        if kind is Kind.RETURNED and not (self.scopes or self.carried) and "/" not in call:
            return
        if rewind.feeds_machine(entry) and entry.scope:
            self.record(entry.scope).entries.append(entry)
        if kind in OUTCOMES:
            self._settle(entry)
        elif kind is Kind.CALLED:
            record = self.record(call)
            record.called, record.call = entry, entry.calls[0]
            if entry.data is not None:
                self.dependants.add(entry.data)
        elif kind is Kind.ATTEMPT_STARTED:
            self.record(call).begun = True
        elif kind is Kind.ATTEMPT_FAILED:
            record = self.record(call)
            failed = AttemptFailed(*entry.data)
            record.attempt, record.retry_at = failed.attempt + 1, failed.retry_at
            record.begun = False
            self._forget_failures(failed.scope, by_hand=False)
        elif kind is Kind.CHILD_ENDED:
            self.dependants.discard(ChildEnded(*entry.data).run_id)
        elif kind is Kind.CANCEL_REQUESTED and not call:
            self.cancelled = True
        elif kind is Kind.RESTART_REQUESTED:
            self.restart = self.restart or entry
        elif kind in REWINDS:
            self._rewound(entry)

    def absorb_void(self, entry: Entry, carried: bool) -> None:
        if carried:
            self.carried[entry.call] = entry
        elif entry.kind is Kind.SPAWNED:
            self.replaced[entry.call] = Spawned(*entry.data).run_id
        self.failures.update(call.name for call in entry.calls if call.kind == "failure")
        self._note_child(entry)

    def _note_question(self, scope: str, entry: Entry) -> None:
        if scope in self.scopes:
            self.asked_at[scope] = entry.seq

    def _note_child(self, entry: Entry) -> None:
        if entry.kind is Kind.SPAWNED and not (child := Spawned(*entry.data)).detached:
            self.dependants.add(child.run_id)

    def _settle(self, entry: Entry) -> None:
        call, owner = entry.call, owner_of(entry.call)
        self.carried.pop(call, None)
        self._note_child(entry)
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
        elif record.entries and self._version > 1:
            self._take_back(call, record, rewind.before_cancellation(record.entries, call))
        elif record.entries:
            # In version 1 a cancelled machine was never continued.
            self._spend(call, record, Call("", "cancel", "its caller"))
        else:
            begun = record.begun
            self._reset(record)
            record.begun = begun

    def _drop(self, scope: str) -> None:
        self.asked_at.pop(scope, None)
        for call in self.scopes.pop(scope, ()):
            self._drop(call)

    def _take_back(
        self,
        call: str,
        record: CallRecord,
        plan: rewind.Rewind,
        by_hand: bool = False,
        error: Json = None,
    ) -> None:
        """Have the nested machine go on from where the plan says, when it is next called."""
        if plan.obstacle is not None:
            self._spend(call, record, plan.obstacle, plan.void[0])
            return
        self._reset(record)
        void, carry = set(plan.void), set(plan.carry)
        for entry in record.entries:
            if entry.seq in void:
                self.absorb_void(entry, entry.seq in carry)
        record.entries = [entry for entry in record.entries if entry.seq not in void]
        for failed in plan.failed:
            self._repeat(failed.id, failed.scope or failed.id, by_hand, error)

    def _spend(self, call: str, record: CallRecord, obstacle: Call, cut: float = math.inf) -> None:
        has_finished_work = self._has_finished_work(call) or any(
            entry.kind in SUCCESSES and entry.seq < cut for entry in record.entries
        )
        if has_finished_work:
            record.obstacle = obstacle, record.entries[-1].seq
        self._reset(record)
        record.spent, record.entries = True, []
        self._drop(call)

    def would_repeat_work(self, call: str) -> bool:
        """Whether a nested workflow that is to be continued has finished any of its work."""
        entries = self.record(call).entries
        inputs = {made.id for each in entries for made in each.calls if made.name == GRAPH_INPUT}
        return (
            any(each.kind in SUCCESSES and each.call not in inputs for each in entries)
            or any(each.startswith(f"{call}/") and each not in inputs for each in self.carried)
            or self._has_finished_work(call)
        )

    def _has_finished_work(self, scope: str) -> bool:
        """Whether a call below this scope has succeeded, or has begun an `at_most_once` task."""
        return any(
            record.begun or (record.outcome is not None and record.outcome.kind in SUCCESSES)
            for below, records in self.scopes.items()
            if below == scope or below.startswith(f"{scope}/")
            for record in records.values()
        )

    @staticmethod
    def _reset(record: CallRecord) -> None:
        record.called = record.outcome = None
        record.attempt, record.retry_at, record.begun = 1, 0, False

    def _repeat(self, call: str, scope: str, by_hand: bool, error: Json = None) -> None:
        if (record := self.find(call)) is not None:
            # Only a person may decide to repeat an `at_most_once` task that was cut short.
            begun = record.begun and not by_hand and error and rewind.is_interruption(error)
            self._reset(record)
            record.begun = bool(begun)
        self._forget_failures(scope, by_hand)

    def _forget_failures(self, scope: str, by_hand: bool) -> None:
        """The body with this scope is to be tried again, and so are its calls that failed."""
        records = self.scopes.get(scope, {})
        # If the body has made a failed call again with success, running it would repeat the effect.
        succeeded_at = {
            identity: record.seq
            for record in sorted(records.values(), key=lambda record: record.seq)
            if record.outcome and record.outcome.kind in SUCCESSES and self._version > 1
            if (identity := _identity(record.call))
        }
        for call, record in records.items():
            if record.outcome is None or record.outcome.kind is not Kind.RAISED:
                continue
            if succeeded_at.get(_identity(record.call), -1) > record.outcome.seq:
                continue
            error = record.outcome.data
            if record.entries:
                plan = rewind.before_failure(record.entries, call, error)
                self._take_back(call, record, plan, by_hand, error)
            else:
                assert record.call is not None
                self._repeat(call, record.call.scope or call, by_hand, error)

    def _rewound(self, entry: Entry) -> None:
        rewound: Rewound = entry.data
        for call, scope in rewound["failed"] or ():
            self._repeat(call, scope, by_hand=True)
        self.retried = self.retried or entry.kind is Kind.RETRIED
        if rewound.get("forgive"):
            self.forgiven = entry.seq
        if entry.kind is Kind.FORKED:
            self.seed = rewound["seed"]
            for records in self.scopes.values():
                for record in records.values():
                    record.begun = False


def _identity(call: Call | None) -> tuple[str, ...]:
    """Equal for calls of one task or workflow with equal arguments. Empty if that is unknown."""
    if call is None or call.kind not in ("task", "workflow"):
        return ()
    arguments = call.reference[1:]
    if call.reference and (not arguments or arguments.endswith("?")):
        return ()
    return call.id.rpartition(".")[0], call.home, arguments
