"""A task's body in another process.

The body gets the attempt's `info`, random numbers and stream, and is cancelled as it would be in
the engine's process. Its outcome comes back through the codec. It cannot make durable calls.
"""

from __future__ import annotations

import functools
import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, NoReturn, TypeVar

import anyio
import attrs
from outcome import Error, Outcome, Value

from tercet._dsl.bridge import ThreadCancelled, run_blocking, run_until
from tercet._dsl.context import BRIDGE, CURRENT, Close, Emit, Info, Notice, Publish, Shared
from tercet._dsl.tasks import Task
from tercet._engine.executors.pickling import pack
from tercet._engine.executors.remote_side import EngineConnection
from tercet._engine.executors.submit import ExecutorRegistry, Submission
from tercet._engine.tasks.events import AnnounceRerun
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._engine.tasks.run_body import Dumped
from tercet._engine.tasks.task_state import TaskState
from tercet._errors import CodecError, LimitExceeded, TaskInterrupted, UsageError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import Command
from tercet._journal.entries import Kind

T = TypeVar("T")

#: Seconds by which a worker may act on a signal later than its executor did.
_SIGNAL_LAG = 0.2


async def run_on_executor(
    executors: ExecutorRegistry,
    is_stopping: Callable[[], bool],
    context: TaskContext,
    executor: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> tuple[Kind, Json]:
    """The call's outcome, dumped. A failed attempt raises its error."""
    task_call = context.task_call
    task, owner = task_call.task, task_call.owner
    access = task_call.access

    def may_begin(again: bool) -> bool:
        if again and not task.at_most_once:
            owner.post(AnnounceRerun(task_call.name, task_call.id))
        return not (again and task.at_most_once)

    def emit(notice: Json) -> None:
        is_emit, data = notice
        context.notify(Emit(data) if is_emit else Publish(data))

    outcome: tuple[str, Json] = "stopped", None

    async def finish() -> None:
        nonlocal outcome
        outcome = await submission.outcome()

    # Without the options that only the engine needs, which may not be fit to pickle.
    bare: Task[..., Any] = Task(task.function, backend=task.backend or access.loop.backend)
    bare._signature = task._signature
    remote_context = RemoteTaskContext(
        task_call.name, context.info(), access.clock() - time.time(), owner.shared.secrecy
    )
    pickled = pack((remote_context, bare, args, kwargs), f"task {task.name!r}")
    with Submission(executors, executor, task.name, may_begin, emit) as submission:
        task_call.set_detach(functools.partial(_detach, submission))
        await submission.send(_run_task, pickled)
        try:
            await finish()
        except access.loop.cancelled:
            submission.stop()
            if not task.abandon_on_cancel:
                await task_call.unless_stopped(finish)
            if outcome[0] == "stopped":
                raise
        except Exception as error:
            await _hand_over_if_stopping(task_call, is_stopping)
            if task.at_most_once and submission.has_begun:
                raise _interrupted(task, task_call.key) from error
            raise
    match outcome:
        case "raised", error:
            raise codec.load_error(error)
        case "stopped", _:
            if task.at_most_once and submission.has_begun:
                raise _interrupted(task, task_call.key)
            raise RuntimeError(f"task {task.name!r} gave up, on losing touch with its engine")
    return Kind.RETURNED if outcome[0] == "returned" else Kind.RAISED, outcome[1]


def _detach(submission: Submission) -> Future[Outcome[Any] | None] | None:
    if (work := submission.detach()) is None:
        return None
    ended: Future[Outcome[Any] | None] = Future()

    def report(work: Future[str]) -> None:
        failed = work.cancelled() or work.exception() is not None
        kind, data, *_ = ("stopped", None) if failed else codec.from_text(work.result())
        if kind == "stopped":
            ended.set_result(None)
        elif kind == "raised":
            ended.set_result(Error(codec.load_error(data)))
        else:
            stored = Dumped(Kind.RETURNED if kind == "returned" else Kind.RAISED, data)
            ended.set_result(Value(stored))

    work.add_done_callback(report)
    return ended


async def _hand_over_if_stopping(task_call: TaskState, is_stopping: Callable[[], bool]) -> None:
    """The signal that stops a worker may end its executor too, which is no failure of the task."""
    await anyio.sleep(_SIGNAL_LAG)
    if is_stopping():
        with task_call.paused():
            await anyio.sleep_forever()


def _interrupted(task: Task[..., Any], key: str) -> TaskInterrupted:
    return TaskInterrupted(
        f"task {task.name!r} lost the worker that was running it and is at_most_once, so it was "
        f"not run again. Its idempotency key was {key}."
    )


@attrs.define
class RemoteTaskContext:
    """The context of an attempt on an executor."""

    task_name: str
    _info: Info
    #: How far the engine's clock is from the real one, as it is in tests.
    _offset: float
    _secrecy: codec.Secrecy
    connection: EngineConnection = attrs.field(default=None)
    _random: random.Random | None = None

    @property
    def shared(self) -> Shared:
        return Shared(self._info.run_id, self._secrecy)

    def connect(self, connection: EngineConnection) -> None:
        self.connection = connection

    def _refuse(self, what: str) -> NoReturn:
        raise UsageError(
            f"Task {self.task_name!r} runs in an executor's process, so it cannot make a durable "
            f"call ({what}). Make the call from the workflow, or put both in a workflow and start "
            "that with `tercet.spawn(workflow, executor=...)`."
        )

    async def call(self, command: Command) -> NoReturn:
        self._refuse(f"{command.kind} {command.name}".strip())

    def notify(self, notice: Notice) -> None:
        if isinstance(notice, Close):
            self._refuse(f"close {notice.channel}")
        is_emit = isinstance(notice, Emit)
        self.connection.emit([is_emit, *attrs.astuple(notice, recurse=False)])

    async def fail(self, error: Exception) -> None:
        raise error

    def inspect(self, query: Callable[[], T], now: float) -> T:
        return query()

    def info(self) -> Info:
        return self._info

    def time(self) -> float:
        return time.time() + self._offset

    def random(self) -> random.Random:
        if self._random is None:
            self._random = random.Random(self._info.idempotency_key)
        return self._random


def _run_task(
    connection: EngineConnection,
    remote_context: RemoteTaskContext,
    task: Task[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> tuple[str, Json]:
    remote_context.connect(connection)
    CURRENT.set(remote_context)
    assert task.backend is not None
    body = functools.partial(task.function, *args, **kwargs)
    if task._is_async:
        BRIDGE.set(None)
        try:
            value = run_until(body, connection.receive, task.backend)
        except ThreadCancelled:
            return "stopped", None
    else:
        # In the executor's own thread, which is where Dask's `get_worker` works.
        BRIDGE.set(functools.partial(run_blocking, backend=task.backend))
        value = body()
    try:
        return "returned", task._signature.dump_result(value)
    except (CodecError, LimitExceeded) as error:
        return "unstorable", codec.dump_error(error)
