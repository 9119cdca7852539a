"""Keeping a loaded run's row up to date, so that others know its state without replaying it."""

from __future__ import annotations

import math
from typing import NamedTuple

import attrs

from tercet._engine.run.context import RunContext
from tercet._engine.run.stepper import Stepper
from tercet._engine.run.version import needs_other_code
from tercet._engine.state.creation import deadline_document
from tercet._engine.state.messages import RunDetail, waits_for_limit
from tercet._journal import codec
from tercet._records import evolve
from tercet.stores._protocol import Operation, Put, RunRow, Status, Update

_NO_DETAIL = RunDetail()


class _Fields(NamedTuple):
    status: Status
    detail: str
    seen: int
    crashes: int


class RowWriter:
    def __init__(self, run: RunContext, stepper: Stepper) -> None:
        row = run.row
        self.detail = _NO_DETAIL
        #: The last detail that was read or dumped, with its text.
        self._dumped = _NO_DETAIL, ""
        self._run = run
        self._stepper = stepper
        self._crashes = row.crashes
        #: The row as it should be, and as it was last handed to a commit.
        self._wanted = self._written = _Fields(row.status, row.detail, row.seen, row.crashes)
        #: Whether the row was last described with no waits, questions or news of channels.
        self._is_plain = False
        #: Whether the run has been waiting for an answer since it last had a caller.
        self._was_asking = False
        #: Whether the run is known to have had no child before it was loaded.
        self._was_childless = False

    def read(self) -> None:
        """Take the detail from the stored row. Raises `JournalError` if that is damaged."""
        self.detail = RunDetail.of(self._run.row)
        self._dumped = self.detail, self._run.row.detail
        self._was_asking = bool(self.detail.questions)

    def loaded(self, first_seq: int, is_new: bool) -> None:
        """Drop what the detail said about the run's previous stay on a worker."""
        old = self.detail
        self._was_childless = is_new or old.childless
        self.detail = old.lasting(
            first_seq if old.start else 0,
            channels=old.channels,
            needs_caller=old.needs_caller,
            cancelled=old.cancelled,
        )

    def restarted(self, start: int) -> None:
        self.detail = self.detail.lasting(start)
        self.describe(Status.RUNNING)

    def starting(self) -> None:
        """The run's code is about to take its first step."""
        run = self._run
        if self.detail.deadline is not None:
            run.writes.add(Put(deadline_document(run.id, self.detail.deadline), None))
        if self.detail.started is None:
            if (allowed := self.detail.time_allowed) is not None:
                deadline = run.now() + allowed
                self.detail = attrs.evolve(self.detail, deadline=deadline, time_allowed=None)
            self._set_started(run.now())
            self.describe(Status.RUNNING)

    def not_started(self) -> None:
        """The run is to end or leave before its first step, whatever its creator expected."""
        self._set_started(None)

    def _set_started(self, time: float | None) -> None:
        self.detail = attrs.evolve(self.detail, started=time)

    @property
    def is_childless(self) -> bool:
        return self._was_childless and not self._run.involves_other_runs

    def reset_crashes(self) -> None:
        self._crashes = 0

    def says_running(self) -> bool:
        """Whether `describe(Status.RUNNING)` would change nothing, as after most steps."""
        run = self._run
        return (
            self._wanted.status is Status.RUNNING
            and self._wanted.crashes == self._crashes
            and self._is_plain
            and not (
                self._stepper.calls.questions or run.channel_state.closed or run.shared.declared
            )
            and not run.call_records.cancelled
        )

    def describe(self, status: Status) -> None:
        """Have the next commit write this status, with what the run waits for and asks."""
        run, stepper = self._run, self._stepper
        idle = status is Status.WAITING or (
            status is Status.PENDING and bool(stepper.calls.tasks.limit_waits)
        )
        questions, closed, declared = (
            stepper.calls.questions,
            run.channel_state.closed,
            run.shared.declared,
        )
        self._is_plain = not (idle or questions or closed or declared or run.call_records.cancelled)
        old = self.detail
        needs_caller, attended = run.attendance.needs_caller, run.attendance.attended
        if attended:
            self._was_asking = idle and bool(questions)
        if not self._is_plain or old.start or needs_caller or attended:
            wake_at = stepper.wake_at if idle else math.inf
            resting = idle and wake_at == math.inf and not stepper.calls.tasks.calls
            childless = resting and self.is_childless
            if childless and questions and attended == "call":
                attended = None
            waits = stepper.calls.describe() if idle else None
            detail = old.lasting(
                old.start,
                waits=waits,
                children=stepper.calls.awaited_children() if waits == ["child"] else None,
                until=wake_at if wake_at < math.inf else None,
                questions=dict(questions) or None,
                closed=[*closed] or None,
                channels=declared or None,
                needs_caller=needs_caller,
                attended=attended,
                resting=resting,
                childless=childless,
                cancelled=run.call_records.cancelled,
            )
            # Others act on new questions and channels, so those are written at once in any mode.
            if questions.keys() - (old.questions or {}).keys() or detail.channels != old.channels:
                run.writes.flush()
        else:
            detail = old.lasting()
        if detail != self._dumped[0]:
            self._dumped = detail, detail.dump()
        self.detail, text = detail, self._dumped[1]
        # Which messages the run has seen matters only to those who wait for it to be idle.
        seen = stepper.inbox.seen if idle else self._wanted.seen
        if (wanted := _Fields(status, text, seen, self._crashes)) != self._wanted:
            self._wanted = wanted
            run.writes.changed()

    def describe_again(self) -> None:
        """Who is attending the run has changed. Others act on that, so it is written at once."""
        self._note_leaver()
        self.describe(self._wanted.status)
        self._run.writes.flush()

    def as_written(self) -> RunRow:
        """The row of a run that has seen all its messages, in the fields that `describe` sets."""
        status, detail, seen, crashes = self._written
        row = self._run.row
        return evolve(row, status=status, detail=detail, mail=seen, seen=seen, crashes=crashes)

    def take_changes(self) -> list[Operation]:
        """The update for the commit that is being put together, if the row needs one."""
        if self._wanted == self._written:
            return []
        self._written = status, detail, seen, crashes = self._wanted
        return [Update(self._run.id, status, self._run.access.clock(), detail, seen, crashes)]

    # The last update, which frees the run.

    def ended(self, status: Status) -> Update:
        # A retry or a fork of the run will have the same need.
        needs_caller = self._run.attendance.needs_caller
        return self._freeing(
            status, self.detail.lasting(self.detail.start, needs_caller=needs_caller)
        )

    def held(self, error: Exception, unclaimed: bool) -> Update:
        detail = attrs.evolve(
            self._unattended(),
            waits=None,
            until=None,
            error=codec.dump_error(error),
            changed_code=needs_other_code(error),
            unclaimed=unclaimed,
        )
        return self._freeing(Status.HELD, detail)

    def declined(self) -> Update:
        """This code cannot continue the run, which is left for a worker that has other code."""
        detail = attrs.evolve(self._unattended(), resting=False)
        return self._freeing(Status.PENDING, detail, self._run.access.clock())

    def released(self, is_waiting: bool) -> Update:
        """A run that `is_waiting` is due at its next timer. Any other is due now, or is parked."""
        run, detail = self._run, self._unattended()
        if is_waiting and detail.needs_caller != "left":
            status = Status.PENDING if self._stepper.calls.tasks.busy else Status.WAITING
            return self._freeing(status, detail, self._stepper.wake_at)
        wake_at = run.access.clock()
        if detail.needs_caller and not self._stepper.inbox.cancellation:
            wake_at = math.inf
        elif run.attendance.is_wanted:
            # Only the caller that asked for it is to take it, unless that caller dies first.
            wake_at += run.owner.settings.lease
        if detail.needs_caller == "context" and self._was_asking:
            detail = attrs.evolve(detail, needs_caller="answer")
        return self._freeing(Status.PENDING, attrs.evolve(detail, resting=False), wake_at)

    def not_ended(self) -> Update:
        """The run's last entry could not be committed, so its next owner has to end it."""
        self.detail = attrs.evolve(self.detail, lacks_ending=True)
        return self.released(is_waiting=False)

    def not_admitted(self, seen: int, wake_at: float, line: list[str]) -> Update:
        """The run waits for its workflow's limits, and has looked at its inbox up to `seen`."""
        waits = [waits_for_limit(limit.name) for limit in self._run.workflow.limits]
        detail = attrs.evolve(self._unattended(), waits=waits, line=line or None)
        return attrs.evolve(self._freeing(Status.PENDING, detail, wake_at), seen=seen)

    def postponed(self, wake_at: float) -> Update:
        """For a run whose `delay` is not over, or that waits for its ancestors."""
        return self._freeing(Status.PENDING, self.detail, wake_at)

    def _note_leaver(self) -> None:
        if (attachment := self._run.attendance.attachment) is not None and attachment.has_left:
            self.detail = attrs.evolve(self.detail, contextless=not attachment.is_private)

    def _unattended(self) -> RunDetail:
        self._note_leaver()
        needs_caller = self._run.attendance.needs_caller
        return attrs.evolve(self.detail, needs_caller=needs_caller, attended=None)

    def _freeing(self, status: Status, detail: RunDetail, wake_at: float = math.inf) -> Update:
        run = self._run
        return Update(
            run.id,
            status,
            run.access.clock(),
            detail.dump(),
            self._stepper.inbox.seen if run.lifecycle.is_loaded else run.row.seen,
            self._crashes,
            release=True,
            wake_at=None if wake_at == math.inf else wake_at,
        )
