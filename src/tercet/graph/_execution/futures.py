"""The futures of `tercet.func.task`: calls that run beside the node that has made them.

A node's function may be in a thread, on trio or on asyncio, and it has no nursery. So each call
gets a *branch*, a loop task of its own, and `Futures.close` ends the branches when the function
ends. No branch outlives its node's attempt.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import logging
import math
import threading
from collections.abc import Awaitable, Callable, Generator
from typing import Any, TypeVar

import trio

from tercet._dsl.concurrency import shielded
from tercet._dsl.loop import Loop
from tercet._dsl.tasks import blocking_bridge, from_thread
from tercet._errors import UsageError
from tercet._machine import Unloaded
from tercet.graph._execution.idle import register_wait, watched_branches

T = TypeVar("T")
_log = logging.getLogger("tercet")


def _register_wait(future: concurrent.futures.Future[Any]) -> Callable[..., object]:
    """Say that this loop task waits for `future`, until that ends or the result is called."""
    unregister = register_wait()
    future.add_done_callback(unregister)
    return unregister


async def _join(future: concurrent.futures.Future[Any], timeout: float | None = None) -> None:
    """Wait until `future` is done, from any loop, or until the timeout has passed."""
    loop = Loop()
    done = loop.library.Event()
    unregister = _register_wait(future)
    future.add_done_callback(lambda _: loop.call_soon(done.set))
    try:
        with loop.library.move_on_after(math.inf if timeout is None else max(timeout, 0)):
            await done.wait()
    finally:
        unregister()


def _block(future: concurrent.futures.Future[Any], timeout: float | None) -> float | None:
    """In a node's thread, wait as `_join` does. Returns the timeout that is still to be applied."""
    if future.done():
        return timeout
    if blocking_bridge() is not None:
        from_thread(_join, future, timeout)
        return 0
    try:
        Loop()
    except RuntimeError:
        return timeout
    raise UsageError("In async code, use `await future` to wait for a task's result.")


class TaskFuture(concurrent.futures.Future[T]):
    """The result of a call of a task, in a `def` function or under trio. It can be awaited."""

    def __init__(self) -> None:
        super().__init__()
        self._waiters = _Waiters()
        self._is_read = False

    def result(self, timeout: float | None = None) -> T:
        self._is_read = True
        return super().result(_block(self, timeout))

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._is_read = True
        return super().exception(_block(self, timeout))

    def __await__(self) -> Generator[Any, None, T]:
        if not self.done():
            yield from _join(self).__await__()
        return self.result()

    def _report_unread_error(self, name: str) -> None:
        if not self._is_read and not self.cancelled() and (error := self.exception()):
            _log.error("Task %r failed, and nothing read its result", name, exc_info=error)


class _Waiters(list[Any]):
    """Where `concurrent.futures.wait` and `as_completed` put the object whose event they await."""

    def append(self, waiter: Any) -> None:
        if not isinstance(waiter.event, _JoiningEvent):
            waiter.event = _JoiningEvent()
        super().append(waiter)


class _JoiningEvent(threading.Event):
    """An event whose wait the engine can see and cancel."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._next_set = concurrent.futures.Future[None]()

    def set(self) -> None:
        with self._lock:
            super().set()
            waited, self._next_set = self._next_set, concurrent.futures.Future()
        waited.set_result(None)

    def wait(self, timeout: float | None = None) -> bool:
        with self._lock:
            is_set, next_set = self.is_set(), self._next_set
        return is_set or super().wait(_block(next_set, timeout))


class AsyncioFuture(asyncio.Future[T]):
    """A `TaskFuture` in the form that `asyncio.gather` and `asyncio.wait` take."""

    def __init__(self, source: TaskFuture[T]) -> None:
        super().__init__()
        self._source = source
        self._waits: dict[object, Callable[..., object]] = {}
        source.add_done_callback(self._copy)

    def _copy(self, source: concurrent.futures.Future[T]) -> None:
        # asyncio itself reports an error that nothing reads.
        if source.cancelled():
            super().cancel()
        elif (error := source.exception()) is not None:
            # A run that leaves memory cancels whatever waits here, and nothing has failed.
            if not isinstance(error, Unloaded):
                self.set_exception(error)
        else:
            self.set_result(source.result())

    def cancel(self, msg: Any = None) -> bool:
        # anyio knows its own cancellations by `msg`.
        return super().cancel(msg) and self._source.cancel()

    # Every way to wait for an asyncio future adds a callback to it.

    def add_done_callback(self, fn: Callable[..., object], /, **options: Any) -> None:
        if asyncio.current_task(self.get_loop()) is not None:
            self._waits[fn] = _register_wait(self._source)
        super().add_done_callback(fn, **options)

    def remove_done_callback(self, fn: Callable[..., object], /) -> int:
        self._waits.pop(fn, tuple)()
        return super().remove_done_callback(fn)


class _Branch:
    def __init__(self, name: str, call: Callable[[], Awaitable[Any]]) -> None:
        """Start `call` on the running loop."""
        self.name = name
        self.future = TaskFuture[Any]()
        #: A future that is cancelled is done at once, but its call takes a while to end.
        self.ended = concurrent.futures.Future[None]()
        self._loop = Loop()
        self._scope = self._loop.library.CancelScope()
        self.future.add_done_callback(self._on_done)
        self._watched = watched_branches()
        self._task: Any
        if self._loop.backend == "trio":
            variables = contextvars.copy_context()
            self._task = trio.lowlevel.spawn_system_task(self._run, call, context=variables)
            self._watched.add(self._task)
        else:
            self._task = asyncio.ensure_future(self._run(call))
            # If a loop of the node's own ends first, the task may never start.
            self._task.add_done_callback(self._end)

    def _on_done(self, future: concurrent.futures.Future[Any]) -> None:
        if future.cancelled():
            self.cancel()

    def cancel(self) -> None:
        self._loop.call_soon(self._scope.cancel)

    async def _run(self, call: Callable[[], Awaitable[Any]]) -> None:
        try:
            with self._scope:
                await self._loop.library.lowlevel.checkpoint_if_cancelled()
                self._settle(self.future.set_result, await call())
        except self._loop.cancelled:
            raise
        except BaseException as error:
            self._settle(self.future.set_exception, error)
        finally:
            self._end()

    def _settle(self, method: Callable[[Any], None], outcome: object) -> None:
        # Another thread may have cancelled the future.
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            method(outcome)

    def _end(self, *_: object) -> None:
        if not self.ended.done():
            if self.future.cancel():
                self.future.set_running_or_notify_cancel()
            self._watched.discard(self._task)
            self.ended.set_result(None)


class Futures:
    """The calls that one attempt of a node has started."""

    def __init__(self) -> None:
        #: Those that are under way, and those that have failed.
        self._branches: dict[_Branch, None] = {}
        #: For `task_calls`: what tells the calls apart.
        self.keys: Any = None

    def start(self, name: str, call: Callable[[], Awaitable[T]]) -> TaskFuture[T]:
        """Start `call` on the running loop."""
        branch = _Branch(name, call)
        self._branches[branch] = None
        branch.ended.add_done_callback(functools.partial(self._forget, branch))
        return branch.future

    def _forget(self, branch: _Branch, ended: object) -> None:
        future = branch.future
        if future.cancelled() or concurrent.futures.Future.exception(future) is None:
            self._branches.pop(branch, None)

    async def close(self, cancel: bool) -> None:
        """Wait for every call to end. With `cancel`, or if the wait is cancelled, cancel them."""
        try:
            if not cancel:
                await self._wait()
                for branch in self._branches:
                    branch.future._report_unread_error(branch.name)
        finally:
            for branch in list(self._branches):
                branch.cancel()
            with shielded():
                await self._wait()

    async def _wait(self) -> None:
        while running := [each for each in list(self._branches) if not each.ended.done()]:
            for branch in running:
                await _join(branch.ended)
