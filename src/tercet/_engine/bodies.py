"""Running a task's body in the place that it needs: this loop, the other backend, or a thread.

Cancelling waits until the body has really ended, and a body that ends with a value keeps it.
"""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

import anyio
import anyio.to_thread
import outcome

from tercet._dsl.context import BRIDGE
from tercet._dsl.signatures import is_async
from tercet._engine.loops import Loop, Remote, call_on

if TYPE_CHECKING:
    from tercet._engine.task_context import TaskContext


class ThreadCancelled(BaseException):
    """What a durable call raises in the thread of a `def` task that has been cancelled."""


async def run_body(context: TaskContext, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    job = context.job
    task, worker = job.task, job.host.worker
    function, awaits = task.function, task._is_async
    if stand_in := worker.stand_ins.get(task.name):
        function, awaits = stand_in, is_async(stand_in)
    if not awaits:
        return await _Thread(context, functools.partial(function, *args, **kwargs)).run()
    loop = worker.link.loop
    if task.backend is None or task.backend == loop.backend:
        context.root = loop.current_task()
        return await function(*args, **kwargs)

    async def on_the_other_backend() -> Any:
        context.root = Loop().current_task()
        return await function(*args, **kwargs)

    return await call_on(worker.side_loop(), on_the_other_backend)


class _Thread:
    def __init__(self, context: TaskContext, body: Callable[[], Any]) -> None:
        self._context = context
        self._body = body
        self._loop = context.job.host.link.loop
        self._done = self._loop.library.Event()
        self._outcome: outcome.Outcome[Any] | None = None
        self._lock = threading.Lock()
        self._started = self._cancelled = self._has_place = False
        self._calls: list[Remote] = []

    async def run(self) -> Any:
        job = self._context.job
        await job.host.worker.threads.acquire()
        self._has_place = True
        try:
            unlimited = anyio.CapacityLimiter(math.inf)
            await anyio.to_thread.run_sync(self._main, abandon_on_cancel=True, limiter=unlimited)
        except self._loop.cancelled:
            with self._lock:
                self._cancelled = True
            for call in list(self._calls):
                call.cancel()
            if self._started and not job.task.abandon_on_cancel:
                await job.unless_stopped(self._done.wait)
            error = getattr(self._outcome, "error", None)
            if self._outcome is None or isinstance(error, ThreadCancelled | self._loop.cancelled):
                raise
        finally:
            self._give_up_place()
        assert self._outcome is not None
        return self._outcome.unwrap()

    def _give_up_place(self) -> None:
        if self._has_place:
            self._has_place = False
            self._context.job.host.worker.threads.release()

    def _main(self) -> None:
        with self._lock:
            if self._cancelled:
                return
            self._started = True
        BRIDGE.set(self._bridge)
        result = outcome.capture(self._body)
        with self._lock:
            self._outcome = result
            if self._cancelled:
                self._loop.call_soon(self._done.set)
            else:
                # Cancellation from here on finds the outcome, and has nothing to wait for.
                self._started = False

    def _bridge(self, function: Callable[[], Awaitable[Any]]) -> Any:
        async def on_the_loop() -> Any:
            BRIDGE.set(None)
            # What it waits for may need a thread too.
            self._give_up_place()
            self._context.root = self._loop.current_task()
            return await function()

        done = threading.Event()
        call = Remote(self._loop, on_the_loop, done.set)
        self._calls.append(call)
        if self._cancelled:
            call.cancel()
        done.wait()
        self._calls.remove(call)
        if call.outcome is None:
            raise ThreadCancelled
        return call.outcome.unwrap()
