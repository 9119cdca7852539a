"""Keeping a loaded run's row up to date, so that others know its state without replaying it."""

from __future__ import annotations

import math
from typing import NamedTuple

import attrs

from tercet._engine.run.context import RunContext
from tercet._engine.run.stepper import Stepper
from tercet._engine.state.messages import RunDetail
from tercet._errors import JournalError, NondeterminismError, NotDurableError
from tercet._journal import codec
from tercet.stores._protocol import Operation, Status, Update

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
        self._run = run
        self._stepper = stepper
        self._crashes = row.crashes
        #: The row as it should be, and as it was last handed to a commit.
        self._wanted = self._written = _Fields(row.status, row.detail, row.seen, row.crashes)
        #: Whether the row was last described with no waits, questions or news of channels.
        self._is_plain = False

    def read(self) -> None:
        """Take the detail from the stored row. Raises `JournalError` if that is damaged."""
        self.detail = RunDetail.of(self._run.row)

    def loaded(self, first_seq: int) -> None:
        """Drop what the detail said about the run's previous stay on a worker."""
        self.detail = RunDetail(
            first_seq if self.detail.start else 0, channels=self.detail.channels
        )

    def restarted(self, start: int) -> None:
        self.detail = RunDetail(start)
        self._wanted = self._wanted._replace(detail="")
        self._is_plain = False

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
        )

    def describe(self, status: Status) -> None:
        """Have the next commit write this status, with what the run waits for and asks."""
        run, stepper = self._run, self._stepper
        idle = status is Status.WAITING
        questions, closed, declared = (
            stepper.calls.questions,
            run.channel_state.closed,
            run.shared.declared,
        )
        self._is_plain = not (idle or questions or closed or declared)
        old, detail, text = self.detail, _NO_DETAIL, ""
        if not self._is_plain or old.start:
            wake_at = stepper.wake_at if idle else math.inf
            detail = RunDetail(
                old.start,
                stepper.calls.describe() if idle else None,
                wake_at if wake_at < math.inf else None,
                dict(questions) or None,
                [*closed] or None,
                channels=declared or None,
            )
            # Others act on new questions and channels, so those are written at once in any mode.
            if questions.keys() - (old.questions or {}).keys() or detail.channels != old.channels:
                run.writes.flush()
            text = self._wanted.detail if detail == old and self._wanted.detail else detail.dump()
        self.detail = detail
        # Which messages the run has seen matters only to those who wait for it to be idle.
        seen = stepper.inbox.seen if idle else self._wanted.seen
        if (wanted := _Fields(status, text, seen, self._crashes)) != self._wanted:
            self._wanted = wanted
            run.writes.changed()

    def take_changes(self) -> list[Operation]:
        """The update for the commit that is being put together, if the row needs one."""
        if self._wanted == self._written:
            return []
        self._written = status, detail, seen, crashes = self._wanted
        return [Update(self._run.id, status, self._run.access.clock(), detail, seen, crashes)]

    # The last update, which frees the run.

    def ended(self, status: Status) -> Update:
        return self._freeing(status, RunDetail(self.detail.start))

    def held(self, error: Exception, unclaimed: bool) -> Update:
        detail = attrs.evolve(
            self.detail,
            waits=None,
            until=None,
            error=codec.dump_error(error),
            changed_code=isinstance(error, NondeterminismError | NotDurableError | JournalError),
            unclaimed=unclaimed,
        )
        return self._freeing(Status.HELD, detail)

    def released(self, is_waiting: bool) -> Update:
        """A run that `is_waiting` is due at its next timer, and any other at once."""
        if is_waiting:
            return self._freeing(Status.WAITING, self.detail, self._stepper.wake_at)
        return self._freeing(Status.PENDING, self.detail, self._run.access.clock())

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
