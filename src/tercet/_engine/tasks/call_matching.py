"""Recognising the durable calls of a task's body when the body runs again. There is no I/O here.

A body is not deterministic, so its calls are not replayed but recognised. Tasks, workflows and
children are matched by name, arguments and occurrence. Waits are matched by what they wait for and
occurrence, and so are sends and questions. Where the body makes these from several branches, whose
order may differ next time, values, durations and filters count too. `unchecked` has the rules for
calls whose arguments are not compared.

A call's id is its *stem*, a digest of what is matched, followed by the number of its occurrence.

A body that goes on from checkpoints of its own skips the steps that it has finished. It names the
*step* that makes each call, and a call is then compared only with the earlier calls of that step.
"""

from __future__ import annotations

import itertools
import math

from tercet._engine.state.call_records import CallRecord, CallRecords
from tercet._engine.tasks.unchecked import Branch, ByArguments, Reference
from tercet._journal import codec
from tercet._journal.commands import (
    After,
    Ask,
    ChildEnd,
    Command,
    Invocation,
    Messages,
    SendMessage,
    SendTo,
    Wait,
    digest,
)
from tercet._journal.entries import STEM_BYTES, Call, Entry, Kind
from tercet._journal.payloads import Received


class CallMatcher:
    """Gives an id to each call of one attempt."""

    def __init__(
        self, records: CallRecords, scope: str, earlier: dict[str, CallRecord], journal_version: int
    ) -> None:
        """`earlier` has the records that were in the task's `scope` when the attempt began."""
        #: The recorded calls that this attempt has yet to make again.
        self.unclaimed = {call: record for call, record in earlier.items() if record.called}
        #: The nested workflows that failed or were cancelled, and that this attempt may continue.
        self._unfinished = {
            call: record
            for call, record in earlier.items()
            if record.call and record.entries and not record.called
        }
        self._records = records
        self._scope = scope
        self._journal_version = journal_version
        self._last_earlier = max((e.called.seq for e in earlier.values() if e.called), default=-1)
        self._claimed: set[str] = set()
        self._cancelled: set[str] = set()
        #: By stem, the first occurrence that may be free.
        self._next: dict[str, int] = {}
        self._by_arguments: ByArguments | None = None

    def claim(
        self, command: Command, sequential: bool, reference: Reference | None, step: str = ""
    ) -> tuple[str, CallRecord | None]:
        """The call's id, and its record if an earlier attempt made it.

        A call is `sequential` if the body makes it itself, and not from a branch.
        """
        call_id = self._identify(command, sequential, reference, step)
        self._claimed.add(call_id)
        self._unfinished.pop(call_id, None)
        return call_id, self.unclaimed.pop(call_id, None)

    @property
    def left_to_claim(self) -> int:
        return len(self.unclaimed) + len(self._unfinished)

    def cancelled(self, call_id: str) -> None:
        self._cancelled.add(call_id)
        record = self._records.find(call_id)
        # An `at_most_once` task that has begun did occur, even if it was cancelled.
        if record is None or not record.begun:
            self.give_back(call_id)

    def _identify(
        self, command: Command, sequential: bool, reference: Reference | None, step: str
    ) -> str:
        """The id of the first occurrence of this call that this attempt has not used."""
        parts = [command.kind, command.name]
        if isinstance(command, Invocation) or not sequential:
            parts.append(command.fingerprint())
        if isinstance(command, SendTo):
            parts += [command.arguments[0], str(len(command.arguments))]
        if isinstance(command, Wait):
            for each in command.conditions:
                if isinstance(each, ChildEnd):
                    parts.append(each.run_id)
                elif isinstance(each, After) and not (sequential or each.absolute):
                    parts.append(repr(each.seconds))
        stem = f"{self._scope}/{step and digest(step, size=6)}{digest(*parts, size=STEM_BYTES)}"
        records = self._records.scopes.get(self._scope, {})
        filtered = not sequential and _has_filter(command)
        for call_id, unclaimed in self.unclaimed.items() if filtered else ():
            if call_id.startswith(stem) and _passes_filters(command, unclaimed.outcome):
                return call_id
        if reference is not None and (found := self._with_same_arguments(command, stem, reference)):
            return found
        first = self._next.get(stem, 0)
        for occurrence in itertools.count(first):
            call_id = f"{stem}.{occurrence}"
            record = records.get(call_id)
            if call_id in self._claimed or (record is not None and record.spent):
                first += occurrence == first
            elif not (filtered and record and record.outcome) and self._fits(
                command, reference, record
            ):
                break
        self._next[stem] = first
        if reference is not None and self._by_arguments is not None:
            self._by_arguments.add(call_id, reference.arguments)
        return call_id

    def _fits(
        self, command: Command, reference: Reference | None, record: CallRecord | None
    ) -> bool:
        """Whether this call may take the id that has this record."""
        if record is None or (recorded := record.call) is None or not self.is_compared(command):
            return True
        if not command.matches(recorded):
            return False
        if reference is None:
            return True
        asked_at = self._records.asked_at.get(self._scope, -math.inf)
        if reference.has_other_input_than(recorded) and asked_at <= record.seq:
            return False
        # A call that this attempt has cancelled had other arguments, or it would have been found.
        is_other = recorded.id in self._cancelled and reference.arguments
        return reference.follows_order_of(recorded) and not is_other

    def is_compared(self, command: Command) -> bool:
        """Whether a call takes a record only if its arguments are the same."""
        if isinstance(command, Ask | SendMessage | SendTo):
            # Version 1 of the journal matched these by occurrence alone.
            return self._journal_version > 1
        return isinstance(command, Invocation)

    def _with_same_arguments(self, command: Command, stem: str, reference: Reference) -> str | None:
        records = self._records.scopes.get(self._scope, {})
        if self._by_arguments is None:
            self._by_arguments = ByArguments(each.call for each in records.values() if each.call)
        alike = [
            record.call
            for call_id in self._by_arguments.find(stem, reference)
            if (record := records.get(call_id)) and record.call and not record.spent
        ]
        if len(alike) > 1 and not reference.is_whole:
            return None
        free = (call for call in alike if call.id not in self._claimed and command.matches(call))
        return next((call.id for call in free), None)

    def give_back(self, call_id: str) -> None:
        """A cancelled call did not occur, so the next one like it takes its place."""
        self._claimed.discard(call_id)
        stem, _, occurrence = call_id.rpartition(".")
        self._next[stem] = min(self._next.get(stem, 0), int(occurrence))

    # Whether a call that has no record may nevertheless repeat a recorded one.

    def obstacle_before(self, call_id: str) -> Call | None:
        """The clean-up call, if any, that keeps this call's previous occurrence from going on."""
        stem, _, occurrence = call_id.rpartition(".")
        before = self._records.find(previous := f"{stem}.{int(occurrence) - 1}")
        if before is None or not before.obstacle or previous in self._cancelled:
            return None
        obstacle, seq = before.obstacle
        return obstacle if seq > self._records.forgiven else None

    def may_be_swapped(self, call_id: str, reference: Reference) -> bool:
        """Whether another branch has been given a recorded result that may be this call's."""
        if reference.is_whole or reference.branch != Branch.CONCURRENT:
            return False
        assert self._by_arguments is not None
        return any(
            (record := self._records.find(other))
            and record.called
            and self._records.forgiven < record.called.seq <= self._last_earlier
            for other in self._by_arguments.find(call_id.rpartition(".")[0], reference)
            if other in self._claimed
        )

    def rival_of(self, command: Command, call_id: str) -> CallRecord | None:
        """An unclaimed call of the same task or workflow, whose work a new call might repeat."""
        stem = call_id.rpartition(".")[0]
        step = stem[: -2 * STEM_BYTES]
        for record in itertools.chain(self.unclaimed.values(), self._unfinished.values()):
            if (
                (call := record.call) is not None
                and call.id.startswith(step)
                and record.seq > self._records.forgiven
                and (call.kind, call.name) == (command.kind, command.name)
                and not (isinstance(command, Invocation) and command.is_for_namesake(call))
                and (isinstance(command, Invocation) or call.id.startswith(stem))
                and (record.called is not None or self._records.would_repeat_work(call.id))
            ):
                return record
        return None


def _has_filter(command: Command) -> bool:
    conditions = command.conditions if isinstance(command, Wait) else ()
    return any(isinstance(each, Messages) and each.where for each in conditions)


def _passes_filters(command: Command, outcome: Entry | None) -> bool:
    """Whether this wait could have had that outcome, rather than another branch's wait."""
    assert isinstance(command, Wait)
    if outcome is None or outcome.kind is not Kind.RECEIVED:
        return False
    results = Received(*outcome.data).results
    return all(
        condition.where(codec.load(data, condition.hint))
        for condition, result in zip(command.conditions, results, strict=False)
        if isinstance(condition, Messages) and condition.where is not None
        for data in result or ()
    )
