"""What a task tells its run. The run handles these events in the driver, in the order posted."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

from tercet._dsl.context import Publish
from tercet._journal.codec import Json
from tercet._journal.commands import Command
from tercet._journal.entries import Entry
from tercet._journal.payloads import EmitSummary


class Caller(Protocol):
    """A task's body that is waiting for one of its durable calls."""

    @property
    def task_id(self) -> str: ...

    @property
    def reference(self) -> str:
        """What to store as the call's `Call.reference`."""

    @property
    def is_handling(self) -> bool:
        """Whether the body itself, and not a branch of it, is handling an exception."""

    def time(self) -> float:
        """The time that the body has reached, which is in the past while it catches up."""

    def opened(self) -> float | None:
        """The call is about to be journaled. Returns `time()` if the body is catching up."""

    def resolve(self, outcome: Entry) -> None: ...

    def resume(self) -> None:
        """Let the body go on, because the outcome is durable or will never come."""


class BeginCall(NamedTuple):
    call_id: str
    command: Command
    caller: Caller
    #: What the caller's attempt has emitted so far, if anything.
    emitted: EmitSummary | None = None


class WithdrawCall(NamedTuple):
    """The body has been cancelled while in this call, or has ended without waiting for it."""

    call_id: str


class EmitValue(NamedTuple):
    value: Json
    task: str
    attempt: int
    call_id: str


class ReplaceEmits(NamedTuple):
    """Take back all that this task call has emitted."""

    call_id: str


class EmitForRun(NamedTuple):
    """An emit that belongs to no attempt, and so is never taken back with one."""

    value: Json


class CloseChannel(NamedTuple):
    channel: str


class MarkStarted(NamedTuple):
    """Journal that an `at_most_once` task is starting, and call back once that is committed."""

    call_id: str
    committed: Callable[[], object]


class MarkRunning(NamedTuple):
    """A task that stalled in a limit is starting. Call back once the run's row says so."""

    then: Callable[[], object]


class RetryTask(NamedTuple):
    call_id: str
    #: The data of the `ATTEMPT_FAILED` entry.
    failure: Json


class AnnounceRerun(NamedTuple):
    """An executor is running a body again, because the process that had it died."""

    task: str
    call_id: str


class HoldRun(NamedTuple):
    error: Exception
    #: For `RunDetail.unclaimed`.
    unclaimed: bool = False


TaskEvent: TypeAlias = (
    BeginCall
    | WithdrawCall
    | ReplaceEmits
    | EmitForRun
    | CloseChannel
    | MarkStarted
    | MarkRunning
    | RetryTask
    | AnnounceRerun
    | HoldRun
    | Publish
)
