"""Running a task's body in the place that it needs: this loop, another, a thread or an executor.

Cancelling waits until the body has really ended, and a body that ends with a value keeps it.
"""

from __future__ import annotations

import contextvars
import functools
import sys
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from types import CoroutineType
from typing import Any, NamedTuple

import outcome
import sniffio
from trio.lowlevel import disable_ki_protection

from tercet._dsl.bridge import THREAD_BRIDGE, ThreadBridge, call_on, run_until
from tercet._dsl.context import BRIDGE, IN_SIDE_THREAD
from tercet._dsl.handling import HANDLED
from tercet._dsl.loop import Loop
from tercet._dsl.signatures import is_async
from tercet._engine.aio.thread_pool import ThreadPool
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._engine.tasks.runner import STAND_IN_FOR, TaskRunner
from tercet._engine.tasks.task_state import TaskState
from tercet._journal.codec import Json
from tercet._journal.entries import Kind
from tercet._machine import cleanup


class Dumped(NamedTuple):
    """A body's outcome, from another process, which is in its stored form already."""

    kind: Kind
    data: Json


# Ctrl-C must be able to break a body that blocks the loop.
@disable_ki_protection
async def run_body(
    runner: TaskRunner, context: TaskContext, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    task, owner = context.task_call.task, context.task_call.owner
    if owner.is_ownership_in_doubt():
        # A process that was frozen must not start a task that the run's new owner may have done.
        await owner.confirm_ownership()
    function, awaits = task.function, task._is_async
    stand_in_for = runner.stand_in_for or STAND_IN_FOR.get()
    if stand_in := stand_in_for and stand_in_for(task, args):
        function, awaits = stand_in, is_async(stand_in)
    elif task.executor is not None and (executor := await runner.remote().resolve(task.executor)):
        return await _run_on(executor, runner, context, args, kwargs)
    if not awaits:
        result = await _Thread(
            context, functools.partial(function, *args, **kwargs), runner.thread_pool
        ).run()
        if not isinstance(result, CoroutineType):
            return result
        # An `async def` behind a plain decorator or a lambda.
        function, args, kwargs = _finish, (result,), {}
    loop = runner.access.loop
    if task.backend is None or task.backend == loop.backend:
        context.runs_on(loop.current_task())
        return await function(*args, **kwargs)

    async def on_the_other_backend() -> Any:
        context.runs_on(Loop().current_task())
        return await function(*args, **kwargs)

    try:
        return await call_on(runner.side_loop(), on_the_other_backend)
    finally:
        # An asyncio task that the body has left behind may be in a durable call. The run may end
        # before that call does, and the engine could never close if it went on waiting.
        TaskState.stop(context.task_call)


async def _run_on(
    executor: Any,
    runner: TaskRunner,
    context: TaskContext,
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    task = context.task_call.task
    if not isinstance(executor, ThreadPoolExecutor):
        return Dumped(*await runner.remote().run_task(context, executor, args, kwargs))
    body = functools.partial(task.function, *args, **kwargs)
    backend = task.backend or context.task_call.access.loop.backend

    def on_its_own_loop() -> Any:
        BRIDGE.set(None)
        return run_until(body, thread.bridge.wait_cancelled, backend)

    thread = _Thread(context, on_its_own_loop if task._is_async else body, executor)
    return await thread.run()


async def _finish(coroutine: Awaitable[Any]) -> Any:
    return await coroutine


class _Thread:
    """One blocking body in a thread, and the bridge by which it makes durable calls."""

    def __init__(
        self, context: TaskContext, body: Callable[[], Any], pool: ThreadPool | ThreadPoolExecutor
    ) -> None:
        self._pool = pool
        self._context = context
        self._body = body
        self._loop = context.task_call.access.loop
        self._ended = self._loop.library.Event()
        self._outcome: outcome.Outcome[Any] | None = None
        self._lock = threading.Lock()
        self._started = self._cancelled = False
        self.bridge = ThreadBridge(self._loop, getattr(pool, "unblock", tuple))
        #: Set once the run has stopped with the body under way.
        self._late: Future[outcome.Outcome[Any] | None] | None = None
        #: Whether the run's stopping has broken a durable call, to which the body may have reacted.
        self._disturbed = False

    async def _in_thread(self) -> None:
        task_call, ended = self._context.task_call, self._ended
        main = functools.partial(contextvars.copy_context().run, self._main)
        if isinstance(self._pool, ThreadPool):
            await task_call.take_thread()
            driver = task_call.access.driver
            self._pool.start(main, ended.set, driver.executing == 1 and driver.is_quiet)
            if not ended.is_set():
                await ended.wait()
            return
        future = self._pool.submit(main)
        future.add_done_callback(lambda _: self._loop.call_soon(ended.set))
        await ended.wait()
        if future.cancelled():
            raise RuntimeError("the executor was shut down, or cancelled the work")

    async def run(self) -> Any:
        task_call = self._context.task_call
        task_call.set_detach(self._detach)
        try:
            await self._in_thread()
        except self._loop.cancelled:
            with self._lock:
                self._cancelled = True
            self.bridge.cancel()
            if self._started and self._outcome is None and not task_call.task.abandon_on_cancel:
                await task_call.unless_stopped(self._ended.wait)
            if self.bridge.was_cut_short(self._outcome):
                raise
        finally:
            # If no thread could be started, the body is still queued. It must not begin now.
            self._cancelled = True
            task_call.set_detach(None)
            task_call.give_up_thread()
        assert self._outcome is not None
        return self._outcome.unwrap()

    def _main(self) -> None:
        with self._lock:
            if self._cancelled:
                return
            self._started = True
        BRIDGE.set(functools.partial(self._call_loop, threading.get_ident()))
        THREAD_BRIDGE.set(self.bridge)
        sniffio.current_async_library_cvar.set(None)
        result = outcome.capture(self._body)
        with self._lock:
            self._outcome = result
            self._report_late()

    def _detach(self) -> Future[outcome.Outcome[Any] | None] | None:
        with self._lock:
            self._cancelled = True
            if self._started:
                self._late = Future()
                self._report_late()
        return self._late

    def _report_late(self) -> None:
        if self._late is not None and self._outcome is not None:
            is_unfinished = isinstance(getattr(self._outcome, "value", None), CoroutineType)
            self._late.set_result(None if self._disturbed or is_unfinished else self._outcome)

    def _call_loop(self, own_thread: int, function: Callable[[], Awaitable[Any]]) -> Any:
        is_side_thread = threading.get_ident() != own_thread
        handled = sys.exception()

        async def on_the_loop() -> Any:
            BRIDGE.set(None)
            if handled is not None:
                HANDLED.set((self._context, handled))
            IN_SIDE_THREAD.set(is_side_thread)
            # What the call waits for may need a thread too.
            self._context.task_call.give_up_thread()
            self._context.runs_on(self._loop.current_task())
            return await function()

        if self._cancelled:
            cleanup.note_blocking_call()
            self.bridge.cancel()
        try:
            return self.bridge.call(on_the_loop)
        except BaseException:
            if self._late is not None:
                self._disturbed = True
            raise
