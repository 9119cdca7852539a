"""One task call being carried out: its attempts, their timeouts, and its outcome.

`TaskPool` runs `attempt` and then `end`, which reports to the run. Once the run has stopped,
nothing is reported, because the run's next owner will make the attempt again. `detached.py` deals
with a body that goes on in a thread or on an executor.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import outcome

from tercet._dsl.context import BRIDGE, CURRENT
from tercet._dsl.limit_keys import keys_of
from tercet._dsl.logs import log_failed_attempt, log_failed_clean_up
from tercet._dsl.options import Limit
from tercet._dsl.primitives import CancelScope
from tercet._engine.aio.idle_probe import IdleProbe, LoopTask, watch_woken
from tercet._engine.tasks.cleanup_calls import CleanupCalls
from tercet._engine.tasks.cleanup_rerun import CleanupRerun
from tercet._engine.tasks.detached import LateOutcome
from tercet._engine.tasks.events import MarkRunning, MarkStarted, RetryTask, WithdrawCall
from tercet._engine.tasks.limiter import Limiter
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._engine.tasks.owner import AttemptOwner, Tracker
from tercet._engine.tasks.run_body import Dumped, run_body
from tercet._engine.tasks.runner import TaskRunner
from tercet._engine.tasks.task_state import TaskState
from tercet._errors import CodecError, LimitExceeded, TaskFailed, TaskInterrupted
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import RunTask
from tercet._journal.entries import Kind
from tercet._journal.payloads import AttemptFailed
from tercet._machine.frames import explain_sharing

#: How asyncio and trio complain when they are used under each other.
_WRONG_LOOP = (
    "no running event loop",
    "trio.run received unrecognized yield",
    "must be called from async context",
    "Task got bad yield",
)


class TaskCall(TaskState):
    #: Set while an attempt is under way.
    context: TaskContext | None = None
    #: The loop's task that runs the attempt, and the attempt's cancel scope.
    _pooled_task: LoopTask | None = None
    _scope: CancelScope | None = None
    _limit_wait: CancelScope | None = None
    _stopped = False
    #: The loop's time at which the attempt times out.
    _deadline = math.inf
    #: The monotonic time at which the attempt's body began, if the engine has a `Meter`.
    _began: float | None = None
    #: Set by `unwinding`.
    _unwound: Future[LateOutcome] | None = None
    _is_undisturbed: Callable[[], bool] | None = None
    _late: LateOutcome = None

    def __init__(
        self,
        owner: AttemptOwner,
        tracker: Tracker,
        runner: TaskRunner,
        call_id: str,
        command: RunTask,
        resumed: bool,
        since: float,
    ) -> None:
        """`since` is the time of the call, which is its rank in a limit."""
        super().__init__(owner, tracker, runner.access, owner.threads, call_id, command, resumed)
        self._runner = runner
        self._since = since

    # Starting and stopping.

    def launch(self) -> None:
        """Start the next attempt."""
        if not self._cancelled and self.owner.may_start(self.id):
            self.access.driver.count_executing(1)
            start, variables = self._runner.task_pool.start, self.owner.variables
            self._scope = start(self) if variables is None else variables.run(start, self)

    def prepare_retry(self) -> bool:
        """Get ready for a fresh attempt. False if the call has been cancelled meanwhile."""
        if not self._cancelled:
            self.mark_fresh()
        return not self._cancelled

    def mark_fresh(self) -> None:
        """The call is between two attempts, so none was cut short."""
        self.resumed = False
        self.end_doubt()

    @property
    def has_begun(self) -> bool:
        return self._pooled_task is not None

    def run_to_clean_up(self, cancelled_in: int, calls: set[str]) -> None:
        """Hold back the cancellation that follows, until the body is in these calls again."""
        self.rerun = CleanupRerun(self.access.driver, self.end_doubt, cancelled_in, calls)
        self.is_in_doubt = True

    def cancel(self) -> None:
        if self._cancelled:
            return
        if self._limiter is not None:
            self._limiter.set_stalled(False)
        if self.is_in_doubt:
            # The attempt goes on, but only to find out, and for that it needs no slot.
            self.is_cancel_due = True
            if self._limit_wait is not None:
                self._limit_wait.cancel()
            return
        self._cancelled = True
        if self._scope is None:
            self.owner.settle(self.id, Kind.WITHDRAWN)
        else:
            self._scope.cancel()

    def cancel_attempt(self) -> None:
        """Let the body unwind and clean up before its run stops. The call stays open."""
        assert self._scope is not None
        self.is_leaving = True
        self._scope.cancel()

    def stop(self) -> None:
        self._stopped = True
        if self._scope is not None:
            self._scope.cancel()
        super().stop()

    def detach_body(self) -> Future[LateOutcome] | None:
        """The run is stopping. If the body works on elsewhere, give a future of its outcome."""
        ended = self.detach() if self.detach else None
        if ended is None:
            return None
        access = self.access
        late: Future[LateOutcome] = Future()
        self.late_publication = {}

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
                late.set_result(verdict and (access.clock(), *verdict, self.late_publication or {}))

        ended.add_done_callback(report)
        if self.task.abandon_on_cancel and self._deadline < math.inf:
            access.driver.timers.set(late.cancel, self._deadline - access.loop.time())
        return late

    def unwinding(self, *, always: bool) -> Future[LateOutcome] | None:
        """The run is stopping. Give a future of the end of an attempt that is under way.

        A body that has just been woken may return before the cancellation reaches it, and the
        future then has its result. Any other attempt has a future only if `always`.
        """
        if self.context is None:
            return None
        if self._pooled_task is not None and not self.context.waiters:
            self._is_undisturbed = watch_woken(self._pooled_task)
        if always or self._is_undisturbed is not None:
            self._unwound, self.late_publication = Future(), {}
        return self._unwound

    # One attempt.

    async def attempt(self, pooled_task: LoopTask) -> Any:
        """Make one attempt. The pool calls this inside `_scope`, and then calls `end`."""
        owner = self.owner
        record = owner.call_records.find(self.id)
        self._number = record.attempt if record else 1
        context = self.context = TaskContext(self, self._number)
        self._pooled_task = pooled_task
        CURRENT.set(context)
        BRIDGE.set(None)
        if record is not None and record.begun:
            raise TaskInterrupted(
                f"task {self.name!r} was cut short and is at_most_once, so it was not run "
                f"again. Its idempotency key was {self.key}."
            )
        if owner.trace is None:
            value = await self._attempt(context)
        else:
            with owner.trace.attempt(self, self._number, lambda: self.owner.lifecycle.is_stopped):
                value = await self._attempt(context)
        if context.cleanup is not None:
            context.cleanup.refuse_to_skip()
        if self._is_undisturbed is not None and self._is_undisturbed():
            self._late = self.access.clock(), *self._success(value), self.late_publication or {}
        return value

    def end(self, value: object, error: BaseException | None, withdrawn: bool) -> None:
        """Free what the attempt held, and report its value, error or cancellation to the run."""
        owner, access = self.owner, self.access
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
        if self._unwound is not None:
            self._unwound.set_result(self._late)
        if error is not None and _is_interrupt(error):
            if access.loop.backend != "trio":
                raise error
            # Ctrl-C lands in whatever is running. It is meant for whoever opened the engine.
            access.driver.interrupt()
            return
        if owner.lifecycle.is_stopped or (
            (error is not None or withdrawn)
            and (access.loop.group.cancel_scope.cancel_called or access.driver.is_cancelled)
        ):
            return
        stays_open = self.is_leaving and (error is not None or withdrawn) and not self._cancelled
        if (error is not None or withdrawn) and not stays_open:
            context.has_failed = True
            owner.attempt_failed(context)
        for call_id in context.waiters:
            owner.post(WithdrawCall(call_id))
        if stays_open:
            if isinstance(error, Exception):
                log_failed_clean_up(owner.row.id, self.name, codec.dump_error(error))
            owner.wake()
        elif error is not None:
            self._failed(error, context.cleanup)
        elif withdrawn:
            if context.cleanup is not None:
                context.cleanup.journal(context.cleanup.first_for(None))
            owner.settle(self.id, Kind.WITHDRAWN, at=self.time())
        else:
            access.driver.take_over(self._returned, value)

    async def _attempt(self, context: TaskContext) -> Any:
        task, owner = self.task, self.owner
        library = self.access.loop.library
        args, kwargs = self._command.unpack()
        if task.limit is not None and (self.rerun or not self.is_cancel_due):
            with library.CancelScope() as self._limit_wait:
                await self._wait_for_limits(
                    keys_of(task.limit, task._signature.check(args, kwargs))
                )
        if not task._is_async and task.executor is None:
            # Until it has a thread, the attempt has not begun and its timeout does not run.
            await self.take_thread()
        if not (self._cancelled or owner.may_start(self.id)):
            # The run has begun to leave while this attempt waited for a slot or a thread.
            with self.paused():
                await library.sleep_forever()
        if task.at_most_once:
            committed = library.Event()
            owner.post(MarkStarted(self.id, committed.set))
            await committed.wait()
        if self._cancelled or self._stopped:
            await library.lowlevel.checkpoint()
        if self.rerun is not None:
            self.rerun.begin()
        if self.access.meter is not None:
            self._began = time.monotonic()
        if self._runner.gates is not None:
            return await self._runner.gates.run_body(context, args, kwargs)
        if task.timeout is None:
            return await run_body(self._runner, context, args, kwargs)
        with library.move_on_after(task.timeout) as timeout:
            self._deadline = timeout.deadline
            # A body that ends with a value has had its effect, however late, and keeps the value.
            return await run_body(self._runner, context, args, kwargs)
        raise task._timed_out()

    async def _wait_for_limits(self, keys: dict[Limit, str]) -> None:
        waits, record = self._tracker.limit_waits, self.owner.call_records.find(self.id)
        self._limiter = Limiter(keys, waits, max(self._since, record.retry_at if record else 0))
        idle_spells = waits.idle_spells
        await self._take_slot(resuming=False)
        if waits.idle_spells != idle_spells:
            running = self.access.loop.library.Event()
            self.owner.post(MarkRunning(running.set))
            await running.wait()

    def _returned(self, value: object) -> None:
        self.owner.settle(self.id, *self._success(value), self.time())

    def _success(self, value: object) -> tuple[Kind, Json]:
        if isinstance(value, Dumped):
            kind, data = value
        else:
            try:
                secrecy = self.owner.shared.secrecy
                kind, data = Kind.RETURNED, self.task._signature.dump_result(value, secrecy)
            except (CodecError, LimitExceeded) as error:
                kind, data = Kind.RAISED, codec.dump_error(error)
        if kind is Kind.RAISED:
            self._report(data)
        elif self._began is not None:
            self._report()
        return kind, data

    def _report(self, error: Json = None, delay: float | None = None) -> None:
        """Measure the attempt that has ended, and log it if it has failed."""
        began, self._began = self._began, None
        if (meter := self.access.meter) is not None:
            meter.attempt_ended(self.name, began and time.monotonic() - began, error is not None)
        if error is not None:
            log_failed_attempt(self.owner.row.id, self.name, self._number, error, delay)

    def _failed(self, error: BaseException, cleanup: CleanupCalls | None) -> None:
        if cleanup is not None:
            cleanup.forbid_retry(error)
        kind, data = self._failure(error)
        if kind is Kind.ATTEMPT_FAILED:
            self.owner.post(RetryTask(self.id, data))
            return
        if cleanup is not None:
            cleanup.journal(cleanup.first_for(error))
        self.owner.settle(self.id, kind, data, self.time() if kind is Kind.RAISED else 0)

    def _failure(self, error: BaseException) -> tuple[Kind, Json]:
        """The entry that a failed attempt calls for."""
        if not isinstance(error, Exception) and type(error).__name__.startswith("Cancelled"):
            # Nobody cancelled the call. Passed on, it would seem to cancel whoever awaits it.
            stray, error = error, TaskFailed(f"task {self.name!r} raised {error!r}")
            error.__cause__ = stray
        delay = self.task._retry_delay(self.key, self._number, error)
        unexplained = type(error) in (RuntimeError, TypeError) and not hasattr(error, "__notes__")
        if unexplained and str(error).startswith(_WRONG_LOOP):
            other = "asyncio" if self.access.loop.backend == "trio" else "trio"
            error.add_note(f"If task {self.name!r} needs {other}, use @task(backend={other!r}).")
        explain_sharing(error)
        data = codec.dump_error(error)
        self._report(data, None if self._cancelled else delay)
        if delay is None:
            return Kind.RAISED, data
        if self._cancelled:
            return Kind.WITHDRAWN, None
        retry_at = self.access.clock() + delay
        return Kind.ATTEMPT_FAILED, list(AttemptFailed(self._number, retry_at, data, self.scope))

    # What it is doing.

    def update_waiting(self, probe: IdleProbe) -> None:
        """Set `is_waiting` if the body now does nothing but wait for its durable calls."""
        context = self.context
        if not self.is_waiting and context is not None and context.waiters and context.root:
            if self._active_until and self.access.loop.time() < self._active_until:
                return
            tasks = {waiter.task for waiter in context.waiters.values()}
            tasks.update(list(context.joiners.values()))
            assert self._pooled_task is not None
            if context.root is not self._pooled_task:
                # The body is in a thread, and the pooled task only waits for that thread.
                tasks.add(self._pooled_task)
            roots = (context.root, *context.branches)
            if all(probe.only_waits(context, it, tasks) for it in roots) and not context.cancelling:
                self._set_waiting(True)

    def waits_only_for(self, call_id: str) -> bool:
        context = self.context
        return context is not None and context.only_call == call_id and not self._cancelled

    @property
    def is_under_way(self) -> bool:
        """Whether an attempt is executing, or is about to on behalf of another task's body."""
        if self.context is None:
            return self.is_for_a_body and self.owner.may_start(self.id)
        return not (self.queued or self._is_paused)

    @property
    def is_unsafe_to_stop(self) -> bool:
        """Whether an attempt has begun that cannot be cut short or made again, or is unwinding."""
        is_special = self.task.at_most_once or not self.task._is_async
        return self.is_leaving or (self.context is not None and is_special)

    @property
    def can_unload(self) -> bool:
        if self.context is None or (self.queued and not (self.context.root or self._cancelled)):
            return True
        task = self.task
        pinned = not task.unload or task.at_most_once or task.timeout is not None or self._cancelled
        if pinned or self.is_leaving or self.context.root is None:
            return False
        return not IdleProbe(CURRENT).has_own_timeout(self.context, self.context.root)


def _is_interrupt(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(KeyboardInterrupt) is not None
    return isinstance(error, KeyboardInterrupt)
