"""A job is one task call being carried out: its attempts, their timeouts, and its outcome.

A job reports nothing once its host has stopped, because stopping is not cancelling. A body that
works on elsewhere then is a straggler: see `stragglers`.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import math
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

import outcome

from tercet._dsl.context import BRIDGE, CURRENT
from tercet._dsl.options import retry_delay
from tercet._dsl.primitives import CancelScope
from tercet._dsl.tasks import Task
from tercet._engine.aio.idle_probe import IdleProbe
from tercet._engine.tasks.detached import LateOutcome
from tercet._engine.tasks.limiter import Limiter, limiter_for
from tercet._engine.tasks.nested_calls import TaskContext, Waiter
from tercet._engine.tasks.run_body import Dumped, run_body
from tercet._errors import CodecError, LimitExceeded, TaskFailed, TaskInterrupted, TaskTimeout
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import RunTask, digest
from tercet._journal.entries import Kind, is_machine_call
from tercet._journal.payloads import AttemptFailed
from tercet._machine.frames import explain_sharing

if TYPE_CHECKING:
    from tercet._engine.run.loaded_run import LoadedRun

_log = logging.getLogger("tercet")

#: How long timers may be held back for a body that is catching up on what happened in downtime.
_CATCH_UP = 5.0
#: How asyncio and trio complain when they are used under each other.
_WRONG_LOOP = (
    "no running event loop",
    "trio.run received unrecognized yield",
    "must be called from async context",
    "Task got bad yield",
)


class TaskCall:
    #: Set while an attempt is under way.
    context: TaskContext | None = None
    #: Whether it waits for a place in its limit.
    queued = False
    #: Whether its body was last seen to do nothing but wait for durable calls.
    is_waiting = False
    _is_paused = False
    #: Set while the body is in a thread or on an executor. It calls off a body that has not begun,
    #: and gives None. Otherwise it gives a future of the body's value or error, or of None.
    detach: Callable[[], Future[outcome.Outcome[Any] | None] | None] | None = None
    _runner: Any = None
    _scope: CancelScope | None = None
    _patience: CancelScope | None = None
    _limiter: Limiter | None = None
    has_slot = False
    _has_thread = False
    _cancelled = _stopped = False
    _lag = 0.0
    _lag_ends = 0.0
    _settles_at = 0.0
    _deadline = math.inf

    def __init__(self, run: LoadedRun, call_id: str, command: RunTask, resumed: bool) -> None:
        self.run = run
        self.id = call_id
        self.task: Task[..., Any] = command.target
        self.name = command.name
        self.scope = command.scope(call_id)
        #: Whether this attempt may have been under way before.
        self.resumed = resumed
        self.waiters: set[Waiter] = set()
        self._command = command

    @functools.cached_property
    def key(self) -> str:
        # Where a crash loses a suffix, another call may take this place, and needs another key.
        arguments = self._command.fingerprint() if self.task.key is None else ""
        return digest(self.run.call_records.seed, self.scope, self.name, arguments, size=16)

    # Starting and stopping.

    def launch(self) -> None:
        run = self.run
        if run.stopped or self._cancelled or not self._may_start:
            return
        run.access.driver.count_executing(1)
        self._scope = run.worker.task_pool.start(self)

    @property
    def _may_start(self) -> bool:
        """A worker that is stopping starts only the tasks that a body needs in order to finish."""
        worker = self.run.worker
        return worker.settings.tasks and not (worker.draining and is_machine_call(self.id))

    def cancel(self) -> None:
        if self._cancelled:
            return
        self._cancelled = True
        if self._scope is None:
            self.run.settle(self.id, Kind.WITHDRAWN)
        else:
            self._scope.cancel()

    def stop(self) -> None:
        self._stopped = True
        for scope in (self._scope, self._patience):
            if scope is not None:
                scope.cancel()
        for waiter in self.waiters:
            waiter.event.set()

    def detach_body(self) -> Future[LateOutcome] | None:
        """The run is stopping. If the body works on elsewhere, give a future of its outcome."""
        ended = self.detach() if self.detach else None
        if ended is None:
            return None
        access = self.run.access
        late: Future[LateOutcome] = Future()

        def report(ended: Future[outcome.Outcome[Any] | None]) -> None:
            result, verdict = ended.result(), None
            # An async body was cancelled by the stop, so its outcome may be a reaction to that.
            if result is not None and not self.task._is_async:
                if isinstance(result, outcome.Value):
                    verdict = self._success(result.value)
                elif isinstance(result, outcome.Error) and isinstance(result.error, Exception):
                    verdict = self._failure(result.error)
            if verdict and verdict[0] is Kind.WITHDRAWN:
                verdict = None
            if late.set_running_or_notify_cancel():
                late.set_result(verdict and (access.clock(), *verdict))

        ended.add_done_callback(report)
        if self.task.abandon_on_cancel and self._deadline < math.inf:
            access.driver.timers.set(late.cancel, self._deadline - access.loop.time())
        return late

    async def unless_stopped(self, wait: Callable[[], Awaitable[object]]) -> None:
        """Wait through cancellation, but not through the run's leaving this process."""
        loop = self.run.access.loop
        if not (self.run.stopped or loop.group.cancel_scope.cancel_called):
            with loop.library.CancelScope(shield=True) as self._patience:
                await wait()

    # One attempt.

    async def attempt(self, pooled_task: Any) -> Any:
        """Run on this task of the loop, inside the scope that `launch` got. `end` must follow."""
        run = self.run
        record = run.call_records.find(self.id)
        self._number = record.attempt if record else 1
        context = self.context = TaskContext(self, self._number)
        self._runner = pooled_task
        CURRENT.set(context)
        BRIDGE.set(None)
        if record is not None and record.begun:
            raise TaskInterrupted(
                f"task {self.name!r} was cut short and is at_most_once, so it was not run "
                f"again. Its idempotency key was {self.key}."
            )
        if run.trace is None:
            return await self._attempt(context)
        with run.trace.attempt(self, self._number):
            return await self._attempt(context)

    def end(self, value: object, error: BaseException | None, withdrawn: bool) -> None:
        run, access = self.run, self.run.access
        context, self.context = self.context, None
        assert context is not None
        context.end()
        if self.has_slot:
            self.give_up_slot()
        if self._has_thread:
            self.give_up_thread()
        self._limiter = self._scope = self.detach = None
        if self.is_waiting:
            self.mark_active()
        access.driver.count_executing(-1)
        if error is not None and _is_interrupt(error):
            if access.loop.backend != "trio":
                raise error
            # Ctrl-C lands in whatever is running. It is meant for whoever opened the engine.
            access.driver.interrupt()
            return
        if run.stopped or (error is not None and access.loop.group.cancel_scope.cancel_called):
            return
        for call_id in context.waiters:
            run.do(functools.partial(run.calls.withdraw, call_id))
        if error is not None:
            self._failed(error)
        elif withdrawn:
            run.settle(self.id, Kind.WITHDRAWN, at=self.time())
        else:
            access.driver.take_over(self._returned, value)

    async def _attempt(self, context: TaskContext) -> Any:
        task, run = self.task, self.run
        library = run.access.loop.library
        args, kwargs = self._command.unpack()
        if task.limit is not None:
            key = "" if task.limit.key is None else str(task.limit.key(*args, **kwargs))
            self._limiter = limiter_for(task.limit, key, run)
            await self._take_slot(resuming=False)
        if not task._is_async and task.executor is None:
            # Until it has one, the attempt has not begun and its timeout does not run.
            await self.take_thread()
        if task.at_most_once:
            committed = library.Event()
            run.do(functools.partial(self._begin, committed.set))
            await committed.wait()
        if self._cancelled or self._stopped:
            await library.lowlevel.checkpoint()
        if task.timeout is None:
            return await run_body(context, args, kwargs)
        with library.move_on_after(task.timeout) as timeout:
            self._deadline = timeout.deadline
            # A body that ends with a value has had its effect, however late, and keeps the value.
            return await run_body(context, args, kwargs)
        raise TaskTimeout(f"task {self.name!r} took longer than its timeout, {task.timeout:g} s")

    def _begin(self, committed: Callable[[], object]) -> None:
        self.run.record(Kind.ATTEMPT_STARTED, self.id)
        self.run.writes.when_committed(committed)

    def _returned(self, value: object) -> None:
        self.run.settle(self.id, *self._success(value), self.time())

    def _success(self, value: object) -> tuple[Kind, Json]:
        if isinstance(value, Dumped):
            return value
        try:
            return Kind.RETURNED, self.task._signature.dump_result(value, self.run.shared.secrecy)
        except (CodecError, LimitExceeded) as error:
            return Kind.RAISED, codec.dump_error(error)

    def _failed(self, error: BaseException) -> None:
        kind, data = self._failure(error)
        if kind is Kind.ATTEMPT_FAILED:
            self.run.do(functools.partial(self._retry, data))
        else:
            self.run.settle(self.id, kind, data, self.time() if kind is Kind.RAISED else 0)

    def _failure(self, error: BaseException) -> tuple[Kind, Json]:
        """The entry that a failed attempt calls for."""
        if not isinstance(error, Exception) and type(error).__name__.startswith("Cancelled"):
            # Nobody cancelled the call. Passed on, it would seem to cancel whoever awaits it.
            stray, error = error, TaskFailed(f"task {self.name!r} raised {error!r}")
            error.__cause__ = stray
        delay = None
        retry = self.task.retry
        if retry and isinstance(error, Exception) and not isinstance(error, TaskInterrupted):
            try:
                delay = retry_delay(retry, self._number, error, self.key)
            except Exception:
                _log.exception("The retry predicate of task %r raised", self.name)
        unexplained = type(error) in (RuntimeError, TypeError) and not hasattr(error, "__notes__")
        if unexplained and str(error).startswith(_WRONG_LOOP):
            other = "asyncio" if self.run.access.loop.backend == "trio" else "trio"
            error.add_note(f"If task {self.name!r} needs {other}, use @task(backend={other!r}).")
        explain_sharing(error)
        data = codec.dump_error(error)
        if delay is None:
            return Kind.RAISED, data
        if self._cancelled:
            return Kind.WITHDRAWN, None
        retry_at = self.run.access.clock() + delay
        return Kind.ATTEMPT_FAILED, list(AttemptFailed(self._number, retry_at, data, self.scope))

    def _retry(self, data: Json) -> None:
        if not self._cancelled:
            self.resumed = False
            self.run.record(Kind.ATTEMPT_FAILED, self.id, data)
            self.run.calls.schedule(self)

    # Its place among the engine's threads, and in a limit.

    async def take_thread(self) -> None:
        if not self._has_thread:
            threads = self.run.worker.threads
            if threads.value:
                threads.acquire_nowait()
            else:
                await threads.acquire()
            self._has_thread = True

    def give_up_thread(self) -> None:
        if self._has_thread:
            self._has_thread = False
            self.run.worker.threads.release()

    async def _take_slot(self, resuming: bool) -> None:
        assert self._limiter is not None
        self.queued = True
        self.run.wake()
        try:
            await self._limiter.acquire(resuming)
        finally:
            self.queued = False
        self.has_slot = True

    def give_up_slot(self) -> None:
        if self.has_slot and self._limiter is not None:
            self.has_slot = False
            self._limiter.release()

    async def take_back_slot(self) -> None:
        if self._limiter is not None and not (self.has_slot or self.queued):
            # The call's outcome must not be lost to a cancellation that comes now.
            with contextlib.suppress(self.run.access.loop.cancelled):
                await self._take_slot(resuming=True)

    # What it is doing.

    def look(self, probe: IdleProbe) -> None:
        """Bring `parked` up to date."""
        context = self.context
        if not self.is_waiting and context is not None and context.waiters and context.root:
            if self._settles_at and self.run.access.loop.time() < self._settles_at:
                return
            tasks = {waiter.task for waiter in context.waiters.values()}
            if context.root is not self._runner:
                # The body is in a thread, and the task that runs this job only waits for that.
                tasks.add(self._runner)
            if probe.only_waits(context, context.root, tasks) and not context.cancelling:
                self.is_waiting = True
                self.run.access.driver.count_executing(-1)
                self.run.calls.busy.pop(self, None)

    def waits_only_for(self, call_id: str) -> bool:
        context = self.context
        return context is not None and context.only_call == call_id and not self._cancelled

    def mark_active(self, lag: float | None = None, settling: float = 0) -> None:
        """The body has something to do. With `lag`, it is that far behind the clock.

        For `settling` seconds it may seem to wait though it does not, while word reaches it.
        """
        if settling:
            self._settles_at = self.run.access.loop.time() + settling
        if self.is_waiting:
            self.is_waiting = False
            self.run.access.driver.count_executing(1)
            self.run.calls.busy[self] = None
        if lag is not None:
            self.run.calls.lagging[self] = None
            self._lag, self._lag_ends = lag, self.run.access.loop.time() + _CATCH_UP

    @property
    def is_under_way(self) -> bool:
        """Whether an attempt is executing, or is about to on behalf of another task's body."""
        if self.context is None:
            return not is_machine_call(self.id) and self._may_start
        return not (self.queued or self._is_paused)

    @property
    def resists_stopping(self) -> bool:
        """Whether the attempt cannot be cut short, or could not be made again if it were."""
        if self.context is None or (self.task._is_async and not self.task.at_most_once):
            return False
        if self.is_waiting:
            below = f"{self.scope}/"
            return any(task_call.id.startswith(below) for task_call in self.run.calls.busy)
        return self.is_under_way

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """The attempt has nothing to finish meanwhile, so a worker that stops does not wait."""
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False

    @property
    def lag(self) -> float:
        return self._lag and (self._lag if self.run.access.loop.time() < self._lag_ends else 0)

    @property
    def is_behind(self) -> bool:
        return self.lag > 0 and not self.is_waiting

    def time(self) -> float:
        """The time that the body would have reached if there had been no downtime."""
        return self.run.access.clock() - self.lag

    @property
    def can_unload(self) -> bool:
        if self.context is None:
            return True
        task = self.task
        pinned = not task.unload or task.at_most_once or task.timeout is not None or self._cancelled
        return not (pinned or IdleProbe(CURRENT).has_own_timeout(self.context, self.context.root))


def _is_interrupt(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(KeyboardInterrupt) is not None
    return isinstance(error, KeyboardInterrupt)
