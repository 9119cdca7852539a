"""What the journal says about unfinished calls, beyond what a replay of the workflow restores.

A replay runs workflow code again, but not task bodies. So this module keeps how many attempts each
task has had, and the durable calls that its body has made. When the body runs again, those calls
are looked up here. A task's records are dropped once the task has succeeded.

`CallRecords` does no I/O, and its state follows from the entries that it has absorbed.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import attrs

from tercet._journal import codec, rewind
from tercet._journal.codec import Json
from tercet._journal.entries import (
    FORMAT,
    INPUT_TASK,
    OUTCOMES,
    REWINDS,
    SUCCESSES,
    Call,
    Entry,
    Kind,
    failure_note,
    is_machine_call,
    owner_of,
)
from tercet._journal.payloads import (
    EMITTED,
    AttemptFailed,
    ChildEnded,
    EmitSummary,
    Rewound,
    Spawned,
)


@attrs.define(eq=False)
class CallRecord:
    #: For a call by a task's body: the `CALLED` entry, and the entry with the outcome. Both are
    #: None if the call was cancelled or is to run again.
    called: Entry | None = None
    outcome: Entry | None = None
    attempt: int = 1
    retry_at: float = 0
    #: The `failure_note` of each failed attempt that has one and has been followed by a retry.
    failure_notes: tuple[Json, ...] = ()
    #: Whether an `at_most_once` attempt has started, and not ended.
    begun: bool = False
    #: For a nested workflow: the entries that have been applied to its machine.
    entries: list[Entry] = attrs.Factory(list)
    #: For a call by a task's body: the call as it was last made. This is kept when the call is to
    #: run again.
    call: Call | None = None
    #: Whether this is a nested workflow that cannot be continued. If the body makes the same call
    #: again, that starts from the beginning under another id.
    spent: bool = False
    #: Set if starting a `spent` workflow again would repeat finished work. It holds the clean-up
    #: call that prevents continuing, and the number of the workflow's last entry.
    obstacle: tuple[Call, int] | None = None
    #: Whether it is from before a restart, and the new journal has no `CALLED` entry for it yet.
    is_kept: bool = False
    #: If the body has cancelled the call: the numbers of the entries that made and withdrew it.
    withdrawn: tuple[int, int] | None = None

    @property
    def seq(self) -> int:
        """The entry that made the call, or that started a workflow which is to be continued."""
        return self.called.seq if self.called else self.entries[0].seq if self.entries else -1

    def was_open_in(self, seq: int) -> bool:
        """Whether a task's body was in this call when that entry was applied."""
        if self.called is None:
            return self.withdrawn is not None and self.withdrawn[0] < seq < self.withdrawn[1]
        return self.called.seq < seq < (self.outcome.seq if self.outcome else math.inf)


class CallRecords:
    def __init__(self, seed: str, version: int = FORMAT["journal"]) -> None:
        """`version` is the version of the journal's format in which the run began."""
        self.seed = seed
        self._version = version
        #: By call id, the errors that a retry has taken back.
        self._void_errors: dict[str, Json] = {}
        #: The scope of each open call of a task that has a key.
        self.keyed: dict[str, str] = {}
        #: By scope, a keyed task's attempts from before a restart, until it is called again.
        self.attempts: dict[str, CallRecord] = {}
        #: For a question that was open at a restart: the first entry of the journal that asked it.
        self.asked_in: dict[str, int] = {}
        #: The seeds that keyed tasks had in an earlier run. See `seed_for`.
        self.seeds: dict[str, str] = {}
        #: By the caller's scope, then by call id.
        self.scopes: dict[str, dict[str, CallRecord]] = {}
        #: By scope, the latest entry in which the body or one of its calls asked a person.
        self.asked_at: dict[str, int] = {}
        #: The scopes of the bodies whose current attempt has made a call that is not a repeat.
        self.calling: set[str] = set()
        #: For such a scope, what the attempt had emitted before its last such call, if anything.
        self.emitted: dict[str, EmitSummary] = {}
        #: By call id, the void outcomes to give again when the code repeats the call. See `rewind`.
        self.carried: dict[str, Entry] = {}
        #: The ids of the children that are cancelled when this run ends.
        self.dependants: set[str] = set()
        self.has_spawned = False
        #: For each void spawn, the id of its child. The child of the repeated spawn continues its
        #: work.
        self.replaced: dict[str, str] = {}
        #: The names of the "failure" markers in void entries.
        self.failures: set[str] = set()
        #: The number of the latest retry that allowed task bodies to depart from their records. A
        #: body need not repeat the calls that were recorded before that entry.
        self.forgiven = -1
        self.restart: Entry | None = None
        self.cancelled = False
        #: The data of the entry that cancelled the run.
        self.cancel_cause: Json = None
        #: Whether the run has been retried. If so, a child may have ended while the run could not
        #: receive that message.
        self.retried = False
        #: Whether the children that it continues may start afresh the bodies that have cleaned up.
        self.may_start_afresh = False

    def find(self, call: str) -> CallRecord | None:
        records = self.scopes and self.scopes.get(owner_of(call))
        return records.get(call) if records else None

    def record(self, call: str) -> CallRecord:
        return self.find(call) or self.scopes.setdefault(owner_of(call), {}).setdefault(
            call, CallRecord()
        )

    def seed_for(self, scope: str) -> str:
        """The seed of the idempotency key of the task with this scope."""
        if not scope.startswith("@"):
            return self.seed
        # In a series, a task with a key may be called again after a restart or in the next run.
        return self.seeds.get("".join(scope.partition("/")[:2])) or self.seed.partition("+")[0]

    def absorb(self, entry: Entry) -> None:
        """Update the records for the next entry of the journal."""
        kind, call = entry.kind, entry.call
        for made in entry.calls:
            if made.scope:
                self.keyed[made.id] = made.scope
                if self.attempts and (earlier := self.attempts.pop(made.scope, None)):
                    self.scopes.setdefault(owner_of(made.id), {})[made.id] = earlier
            elif made.kind == "ask":
                asker = made.id
                while asker := owner_of(asker):
                    self._note_question(asker, entry)
        scope = self.keyed.pop(call, None) if self.keyed and kind in OUTCOMES else None
        if self.calling and kind in OUTCOMES:
            self._end_attempt(scope or call)
        if scope and kind is Kind.RAISED and not rewind.is_interruption(entry.data):
            # The next call with this key is a retry.
            self._forget_failures(scope, False, entry.data)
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
            if not (record.is_kept and record.called):
                record.called, record.call = entry, entry.calls[0]
            record.is_kept = False
            self.calling.add(owner_of(call))
            if entry.notes and type(note := entry.notes[0]) is dict and EMITTED in note:
                self.emitted[owner_of(call)] = EmitSummary(*note[EMITTED])
            if entry.data is not None:
                self.dependants.add(entry.data)
        elif kind is Kind.ATTEMPT_STARTED:
            self.record(call).begun = True
        elif kind is Kind.ATTEMPT_FAILED:
            record = self.record(call)
            failed = AttemptFailed(*entry.data)
            record.attempt, record.retry_at = failed.attempt + 1, failed.retry_at
            if (note := failure_note(entry)) is not None:
                record.failure_notes += (note,)
            record.begun = False
            self._end_attempt(failed.scope)
            self._forget_failures(failed.scope, False, failed.error)
        elif kind is Kind.EMITS_REPLACED:
            self.emitted.pop(entry.data[1], None)
        elif kind is Kind.CHILD_ENDED:
            self.dependants.discard(ChildEnded(*entry.data).run_id)
        elif kind is Kind.CANCEL_REQUESTED and not call:
            self.cancelled, self.cancel_cause = True, entry.data
        elif kind is Kind.RESTART_REQUESTED:
            self.restart = self.restart or entry
        elif kind in REWINDS:
            self._rewound(entry)

    def absorb_void(self, entry: Entry, carried: bool) -> None:
        """Take note of an entry that a rewind has made void."""
        if entry.kind in OUTCOMES:
            self._end_attempt(self.keyed.get(entry.call, entry.call))
        if carried:
            self.carried[entry.call] = entry
        elif entry.kind is Kind.RAISED:
            self._void_errors[entry.call] = entry.data
        elif entry.kind is Kind.SPAWNED:
            self.replaced[entry.call] = Spawned(*entry.data).run_id
        self.failures.update(call.name for call in entry.calls if call.kind == "failure")
        self._note_child(entry)

    def _end_attempt(self, scope: str) -> None:
        self.calling.discard(scope)
        self.emitted.pop(scope, None)

    def _note_question(self, scope: str, entry: Entry) -> None:
        if scope in self.scopes:
            self.asked_at[scope] = entry.seq

    def _note_child(self, entry: Entry) -> None:
        if entry.kind is Kind.SPAWNED:
            self.has_spawned = True
            if not (child := Spawned(*entry.data)).detached:
                self.dependants.add(child.run_id)

    def _settle(self, entry: Entry) -> None:
        call, owner = entry.call, owner_of(entry.call)
        self.carried.pop(call, None)
        self._note_child(entry)
        succeeded = entry.kind in SUCCESSES
        if is_machine_call(call):
            # A failed call of a nested workflow keeps its records, because a retry of the task that
            # called the workflow may run that call again.
            if succeeded or not owner:
                self._drop(call)
                if (records := self.scopes.get(owner)) is not None:
                    records.pop(call, None)
                    if not records:
                        del self.scopes[owner]
            return
        if (record := self.find(call)) is None:
            return
        if entry.kind is Kind.WITHDRAWN:
            record.withdrawn = record.seq, entry.seq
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
        """Rewind a nested workflow, so that it continues from there when it is next called."""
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
        """Mark a nested workflow as one that cannot be continued."""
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
        inputs = {made.id for each in entries for made in each.calls if made.name == INPUT_TASK}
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
        record.failure_notes = ()

    def _repeat(self, call: str, scope: str, by_hand: bool, error: Json = None) -> None:
        """Let a failed call run again. `by_hand` means that a person asked for the retry."""
        if (record := self.find(call)) is not None:
            # Only a person may decide to repeat an `at_most_once` task that was cut short.
            begun = record.begun and not by_hand and error and rewind.is_interruption(error)
            self._reset(record)
            record.begun = bool(begun)
        self._forget_failures(scope, by_hand, error)

    def _forget_failures(self, scope: str, by_hand: bool, cause: Json) -> None:
        """The body with this scope is to be tried again, and so are its calls that failed.

        `cause` is the error that ended the body, if that is known.
        """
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
            if self._version > 1 and cause and _had_fallback(record, records.values(), cause):
                continue
            if record.entries:
                plan = rewind.before_failure(record.entries, call, error)
                self._take_back(call, record, plan, by_hand, error)
            else:
                assert record.call is not None
                self._repeat(call, record.call.scope or call, by_hand, error)

    def _rewound(self, entry: Entry) -> None:
        rewound: Rewound = entry.data
        for call, scope in rewound["failed"] or ():
            self._repeat(call, scope, True, self._void_errors.pop(call, None))
        self.retried = self.retried or entry.kind is Kind.RETRIED
        self.may_start_afresh = rewound.get("afresh", self.may_start_afresh)
        for scope, seed in rewound.get("undone", {}).items():
            self._drop(scope)
            root = scope.partition("/")[0]
            self.seeds[root] = self.seeds[f"{root}/"] = seed
        if rewound.get("forgive"):
            self.forgiven = entry.seq
        if entry.kind is Kind.FORKED:
            self.seed, self.seeds = rewound["seed"], {}
            for records in self.scopes.values():
                for record in records.values():
                    record.begun = False


def _had_fallback(failed: CallRecord, records: Iterable[CallRecord], cause: Json) -> bool:
    """Whether the body got past this failure by calling something else, and then met another.

    The failure must then stand. If the call succeeded next time, both would have had their effect.
    """
    assert failed.call is not None and failed.outcome is not None
    error, seq = failed.outcome.data, failed.outcome.seq
    return not any(codec.same_error(error, each) for each in codec.error_leaves(cause)) and any(
        other.called.seq > seq and other.outcome.kind in SUCCESSES
        for other in records
        if other.called and other.outcome and other.call
        if other.call.kind in ("task", "workflow", "spawn") and other.call.name != failed.call.name
    )


def _identity(call: Call | None) -> tuple[str, ...]:
    """Equal for calls of one task or workflow with equal arguments. Empty if that is unknown."""
    if call is None or call.kind not in ("task", "workflow"):
        return ()
    arguments = call.reference[1:]
    if call.reference and (not arguments or arguments.endswith("?")):
        return ()
    return call.id.rpartition(".")[0], call.home, arguments
