"""Which of an attempt's durable calls may have undone its earlier work.

Those are the calls that it makes from `except` or `finally`, or after its run's caller has left. A
body that has made one must not go on, or be tried again, with the recorded results of that work.
"""

from __future__ import annotations

import logging
import math

import anyio

from tercet._dsl.handling import led_to, note_clean_up
from tercet._engine.state.call_records import CallRecord
from tercet._engine.tasks.task_state import TaskState
from tercet._errors import TaskInterrupted, UsageError
from tercet._journal.commands import After, Command, Wait
from tercet._journal.entries import SUCCESSES, Call, Entry, is_in_step
from tercet._journal.payloads import CLEAN_UP, HANDLING

_log = logging.getLogger("tercet")


class CleanupCalls:
    def __init__(self, task_call: TaskState, unclaimed: dict[str, CallRecord]) -> None:
        """`unclaimed` is that of the `CallMatcher`, if the last attempt was cut short."""
        self._task_call, self._owner, self._unclaimed = task_call, task_call.owner, unclaimed
        #: If the body's latest calls were made as it handled an exception: the first, and that.
        self._handling: tuple[str, BaseException] | None = None
        #: If the last attempt was cut short as it handled one: its first call from there.
        self._unfinished: str | None = None
        for call_id, record in sorted(unclaimed.items(), key=lambda item: item[1].seq):
            assert record.called is not None
            if HANDLING not in record.called.notes:
                self._unfinished = None
            elif self._unfinished is None and _has_effect(record.called.calls[0]):
                self._unfinished = call_id

    # What the body does.

    def forget_handler(self) -> None:
        self._handling = None

    def note_call(self, outcome: Entry, handled: BaseException) -> None:
        """A call with an effect has ended, which the body made as it handled this exception."""
        if outcome.kind not in SUCCESSES:
            # If this failure ends the body, a retry comes back to the same handler.
            self._handling = None
        elif self._handling is None or not led_to(self._handling[1], handled):
            self._handling = outcome.call, handled

    async def refuse_long_wait(self, command: Command) -> None:
        """Call this once the run's caller has left."""
        if isinstance(command, Wait) and all(isinstance(it, After) for it in command.conditions):
            return
        await anyio.lowlevel.checkpoint_if_cancelled()
        raise UsageError(
            f"Task {self._task_call.name!r} is cleaning up because its caller has left, so it "
            "cannot wait for an answer, a message or a child. The thread's next call would have "
            "to wait for that too."
        )

    def report_cancelled(self, command: Command) -> None:
        # With no shield, `cleanup.report` has said so already.
        if anyio.current_effective_deadline() > -math.inf:
            _log.warning(
                "Run %r skipped clean-up: %s %s was cancelled. No shield holds inside "
                "`asyncio.gather` or `asyncio.wait_for`, so use `tercet.gather`, a task group or "
                "`asyncio.timeout` there.",
                self._owner.row.id,
                command.kind,
                command.name,
            )

    def refuse_to_skip(self) -> None:
        """The body is going on. Raise if it has left out the clean-up of its last attempt."""
        if self._task_call.rerun is None and (calls := self._work_before(self._skipped)):
            work, clean_up = calls
            raise TaskInterrupted(
                f"task {self._task_call.name!r} was cut short after it had called {clean_up} from "
                "`except` or `finally`, and did not fail that way when it ran again. It cannot go "
                f"on, because that call may have undone {work}."
            )

    # How it ends.

    def first_for(self, error: BaseException | None) -> str | None:
        """The id of the body's first call as this error, or else a cancellation, was ending it."""
        if self._handling is None:
            return self._skipped
        call, handled = self._handling
        # A timeout reaches the body as a cancellation.
        is_cancelled = not isinstance(handled, Exception)
        return call if is_cancelled or (error and led_to(handled, error)) else None

    def forbid_retry(self, error: BaseException) -> None:
        """Say on the error that has ended the body if it has cleaned up after finished work."""
        if calls := self._work_before(self.first_for(error)):
            note_clean_up(error, self._task_call.name, *calls)

    def journal(self, call_id: str | None) -> None:
        if call_id is not None:
            self._owner.add_notes([{CLEAN_UP: call_id}])

    @property
    def _skipped(self) -> str | None:
        return self._unfinished if self._unfinished in self._unclaimed else None

    def _work_before(self, call_id: str | None) -> tuple[str, str] | None:
        """Describe a call that had an effect before this one was made, and this one."""
        if call_id is None or is_in_step(call_id):
            return None
        records = self._owner.call_records.scopes.get(self._task_call.scope, {})
        if (later := records.get(call_id)) is None or later.call is None:
            return None
        for each in records.values():
            is_done = each.outcome and each.outcome.kind in SUCCESSES and each.seq < later.seq
            if is_done and each.call and _has_effect(each.call):
                return _describe(each.call), _describe(later.call)
        return None


def _has_effect(call: Call) -> bool:
    return call.kind not in ("wait", "ask")


def _describe(call: Call) -> str:
    return f"{call.kind} {call.name!r}"
