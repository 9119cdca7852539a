"""Calling an async function from another thread or another event loop.

Every form is built on `LoopCall`. The function runs in a task of its own with the caller's context
variables, and a caller that is cancelled or interrupted cancels it and waits for it to end.

* From async code on another loop, use `call_on`.
* For a blocking function, use `call_in_thread`.
* For a blocking function that makes calls back to this loop, use `call_with_bridge`.
* From a thread, use `BlockingCall`, or a `ThreadBridge` if the thread's work can be cancelled.
* If there is no loop to call, use `run_blocking` for one call, or a `SideLoop` for several.
  `run_until` is `run_blocking` for a call that may be asked to stop.
"""

from __future__ import annotations

import contextlib
import contextvars
import math
import queue
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, Generic, TypeVar

import outcome
import sniffio
import trio

from tercet._dsl.concurrency import in_trio, open_group
from tercet._dsl.loop import Loop
from tercet._dsl.options import Backend
from tercet._dsl.primitives import CancelScope, LoopEvent

T = TypeVar("T")

#: How often a blocked thread wakes to let Python handle signals. A Ctrl-C that comes just before
#: the thread blocks, or that the system gives to another thread, does not wake it.
SIGNAL_CHECK_SECONDS = 0.5


class LoopCall(Generic[T]):
    """Starts `function` on a loop that has a nursery. Calls `done` once, however that ends."""

    def __init__(
        self,
        loop: Loop,
        function: Callable[[], Awaitable[T]],
        done: Callable[[], object],
        cancelled: bool = False,
    ) -> None:
        #: None if the call was cancelled, or the loop ended first.
        self.outcome: outcome.Outcome[T] | None = None
        self._loop = loop
        self._function = function
        self._done = done
        self._scope: CancelScope | None = None
        self._cancelled = cancelled
        context = contextvars.copy_context()
        # `anyio.run` keeps the name of its backend in this variable. The other loop's may differ.
        context.run(sniffio.current_async_library_cvar.set, None)
        if not loop.call_soon(context.run, self._start):
            done()

    def cancel(self) -> None:
        """Cancel the call, from any thread."""
        self._cancelled = True
        self._loop.call_soon(self._cancel_scope)

    def result(self) -> T:
        """Return the function's value or raise its error, once the call has ended."""
        if self.outcome is None:
            raise RuntimeError("the event loop that this call needs has ended")
        return self.outcome.unwrap()

    def _start(self) -> None:
        if self._loop.backend == "trio":
            self._spawn()
            return
        import asyncio

        # anyio starts tasks only from within a task.
        async def spawn() -> None:
            self._spawn()

        self._starter = asyncio.ensure_future(spawn())

    def _spawn(self) -> None:
        if self._loop.is_closed:
            self._done()
        else:
            self._loop.group.start_soon(self._run)

    async def _run(self) -> None:
        try:
            with self._loop.library.CancelScope() as self._scope:
                if self._cancelled:
                    self._scope.cancel()
                self.outcome = outcome.Value(await self._function())
        except BaseException as error:
            # What a call raises while its loop is being shut down must not break that loop.
            if not self._loop.group.cancel_scope.cancel_called:
                self.outcome = outcome.Error(error)
        finally:
            self._done()

    def _cancel_scope(self) -> None:
        if self._scope is not None:
            self._scope.cancel()


class BlockingCall(LoopCall[T]):
    """A `LoopCall` for a thread to wait for."""

    def __init__(
        self, loop: Loop, function: Callable[[], Awaitable[T]], cancelled: bool = False
    ) -> None:
        # Far cheaper than a `threading.Event`.
        self._under_way, self._has_ended = threading.Lock(), False
        self._under_way.acquire()
        super().__init__(loop, function, self._end, cancelled)

    def _end(self) -> None:
        self._has_ended = True
        self._under_way.release()

    def _block(self) -> None:
        while not self._has_ended:
            self._under_way.acquire(timeout=SIGNAL_CHECK_SECONDS)

    def wait(self) -> None:
        """Block until the call has ended. Ctrl-C cancels the call, and is raised after that."""
        try:
            self._block()
        except BaseException:
            self.cancel()
            self._block()
            raise


def call_blocking(loop: Loop, function: Callable[[], Awaitable[T]]) -> T:
    """Run an async function on a loop in another thread, and block until it has ended."""
    if loop.is_here:
        raise RuntimeError("an event loop's own thread cannot block on a call to that loop")
    call = BlockingCall(loop, function)
    call.wait()
    return call.result()


#: asyncio holds its tasks only weakly.
_detached: set[object] = set()


def start_detached(
    function: Callable[[], Coroutine[Any, Any, None]], context: contextvars.Context
) -> None:
    """Start a task on the running loop, outside any nursery. The loop's end cancels it."""
    if in_trio():
        trio.lowlevel.spawn_system_task(function, context=context)
    else:
        task = sys.modules["asyncio"].get_running_loop().create_task(function(), context=context)
        _detached.add(task)
        task.add_done_callback(_detached.discard)


class ThreadCancelled(BaseException):
    """What a call to the loop raises in the thread of a `def` task that has been cancelled."""


class ThreadBridge:
    """The calls that a blocking function makes to a loop. They are cancelled together."""

    def __init__(self, loop: Loop, on_call: Callable[[], object] = tuple) -> None:
        self.is_cancelled = False
        self._loop, self._on_call = loop, on_call
        self._on_cancel: list[Callable[[], object]] = []

    def cancel(self) -> None:
        """Cancel the calls that are under way, and all later ones."""
        self.is_cancelled = True
        for action in list(self._on_cancel):
            action()

    @contextlib.contextmanager
    def if_cancelled(self, action: Callable[[], object]) -> Iterator[None]:
        """Call `action` if the bridge is cancelled before or during this block."""
        self._on_cancel.append(action)
        try:
            if self.is_cancelled:
                action()
            yield
        finally:
            self._on_cancel.remove(action)

    def call(self, function: Callable[[], Awaitable[T]]) -> T:
        """Run an async function on the loop, and block until it has ended."""
        call = BlockingCall(self._loop, function, cancelled=self.is_cancelled)
        self._on_call()
        with self.if_cancelled(call.cancel):
            call.wait()
        if call.outcome is None:
            raise ThreadCancelled
        return call.outcome.unwrap()

    async def wait_cancelled(self) -> None:
        """Wait for `cancel`, on a loop that the thread has started for itself."""
        here = Loop()
        cancelled = here.library.Event()
        with self.if_cancelled(lambda: here.call_soon(cancelled.set)):
            await cancelled.wait()

    def was_cut_short(self, result: outcome.Outcome[Any] | None) -> bool:
        """Whether the function has no outcome yet, or only passed on a call's cancellation."""
        error = getattr(result, "error", None)
        return result is None or isinstance(error, ThreadCancelled | self._loop.cancelled)


#: In the thread of a `def` task: the bridge that is cancelled when the task is.
THREAD_BRIDGE: contextvars.ContextVar[ThreadBridge] = contextvars.ContextVar("tercet thread")


async def call_on(
    loop: Loop, function: Callable[[], Awaitable[T]], on_cancel: Callable[[], object] = tuple
) -> T:
    """Await a call on another loop.

    If the caller is cancelled, this calls `on_cancel`, cancels the call and waits for it to end.
    A call that still ends with a value or an error keeps it.
    """
    here = Loop()
    done = here.library.Event()
    call = LoopCall(loop, function, lambda: here.call_soon(done.set))
    try:
        await done.wait()
    except here.cancelled:
        on_cancel()
        call.cancel()
        with here.library.CancelScope(shield=True):
            await done.wait()
        if call.outcome is None:
            raise
    return call.result()


async def call_in_thread(function: Callable[[], T]) -> T:
    """Await a blocking call. If the caller is cancelled, the call goes on unwatched.

    This uses trio's threads on both loops. anyio's are not daemons, and after a Ctrl-C that breaks
    asyncio's shutdown nothing stops them, so the process would never exit.
    """
    loop = Loop()
    await loop.library.lowlevel.checkpoint_if_cancelled()
    thread: _ThreadCall[T] = _ThreadCall(loop)
    thread.start(function)
    await thread.wait()
    return thread.result()


async def call_with_bridge(
    function: Callable[[ThreadBridge], T], abandon_on_cancel: bool, block_for: float = 0
) -> T:
    """Await a blocking call, which is given a bridge back to this loop.

    If the caller's cancel scope is cancelled, so is the bridge. Unless `abandon_on_cancel`, this
    then waits for the function, and keeps any value or error that it ends with.

    A loop that has nothing else to do may pass `block_for`. Its thread then blocks for up to that
    many seconds, until the function ends or uses the bridge. That costs far less than awaiting.
    """
    loop = Loop()
    await loop.library.lowlevel.checkpoint_if_cancelled()
    thread: _ThreadCall[T] = _ThreadCall(loop)
    bridge = ThreadBridge(loop, thread.unblock)

    def in_thread() -> T:
        THREAD_BRIDGE.set(bridge)
        return function(bridge)

    def close() -> None:
        # A thread may outlive this call, and the group cannot start its calls then.
        loop.close()
        bridge.cancel()

    thread.start(in_thread)
    try:
        if block_for and thread.block(block_for):
            return thread.result()
        async with open_group() as loop.group:
            try:
                await thread.wait()
            except loop.cancelled:
                bridge.cancel()
                # asyncio's own `Task.cancel` is delivered only once, so it must never be swallowed.
                if abandon_on_cancel or loop.library.current_effective_deadline() > -math.inf:
                    raise
                with loop.library.CancelScope(shield=True):
                    await thread.wait()
                if bridge.was_cut_short(thread.outcome):
                    raise
            finally:
                close()
        return thread.result()
    finally:
        close()


class _ThreadCall(Generic[T]):
    """One call of a function in another thread, for a loop to wait for."""

    def __init__(self, loop: Loop) -> None:
        self.outcome: outcome.Outcome[T] | None = None
        self._loop = loop
        self._unblocked: queue.SimpleQueue[None] = queue.SimpleQueue()
        #: Made when the loop first awaits the call. Until then, its end need not wake the loop.
        self._done: LoopEvent | None = None

    def start(self, function: Callable[[], T]) -> None:
        context = contextvars.copy_context()
        context.run(sniffio.current_async_library_cvar.set, None)
        trio.lowlevel.start_thread_soon(lambda: context.run(function), self._deliver)

    def _deliver(self, result: outcome.Outcome[T]) -> None:
        self.outcome = result
        if self._done is None:
            self.unblock()
        else:
            self._loop.call_soon(self._done.set)

    def block(self, seconds: float) -> bool:
        """Block until the call ends, `unblock` is called or the time is up. True if it ended."""
        with contextlib.suppress(queue.Empty):
            self._unblocked.get(timeout=seconds)
        return self.outcome is not None

    def unblock(self) -> None:
        if self._done is None:
            self._unblocked.put(None)

    async def wait(self) -> None:
        if self._done is None:
            self._done = self._loop.library.Event()
        if self.outcome is not None:
            self._done.set()
        await self._done.wait()

    def result(self) -> T:
        # An error's traceback refers to this object, which must not refer back.
        assert self.outcome is not None
        try:
            return self.outcome.unwrap()
        finally:
            self.outcome = None


class SideLoop:
    """An event loop in a thread of its own."""

    loop: Loop

    def __init__(self, backend: Backend) -> None:
        ready = threading.Event()
        failures: list[Exception] = []

        async def serve() -> None:
            async with open_group() as group:
                try:
                    self.loop = Loop(group)
                except Exception as error:
                    failures.append(error)
                    return
                finally:
                    ready.set()
                await self.loop.library.sleep_forever()

        self._thread = threading.Thread(
            target=lambda: _run(serve, backend), name=f"tercet {backend}", daemon=True
        )
        self._thread.start()
        ready.wait()
        if failures:
            raise failures[0]

    def call(self, function: Callable[[], Awaitable[T]]) -> T:
        """Run an async function on this loop, and block until it has ended."""
        return call_blocking(self.loop, function)

    def close(self) -> None:
        """Cancel whatever is running on the loop, and let its thread end."""
        self.loop.call_soon(self.loop.group.cancel_scope.cancel)

    def join(self, timeout: float | None = None) -> None:
        """Block until the thread has ended, after `close`."""
        self._thread.join(timeout)


def run_blocking(function: Callable[[], Awaitable[T]], backend: Backend = "trio") -> T:
    """Run an async function to its end, even if this thread runs a loop, as a notebook's does."""
    # Inside an `except` block, the exception being handled would become the `__context__` of any
    # exception that the function raises. Another thread is not inside that block.
    if not _loop_is_running() and sys.exception() is None:
        return _run(function, backend)
    with contextlib.closing(SideLoop(backend)) as side:
        return side.call(function)


def run_until(
    body: Callable[[], Awaitable[T]], stop: Callable[[], Awaitable[object]], backend: Backend
) -> T:
    """Run `body` on a new loop. If `stop` returns first, cancel it and raise `ThreadCancelled`."""
    values: list[T] = []

    async def main() -> None:
        async def watch() -> None:
            await stop()
            group.cancel_scope.cancel()

        async with open_group() as group:
            group.start_soon(watch)
            values.append(await body())
            group.cancel_scope.cancel()

    run_blocking(main, backend)
    if not values:
        raise ThreadCancelled
    return values[0]


def _run(function: Callable[[], Awaitable[T]], backend: Backend) -> T:
    if backend == "trio":
        return trio.run(function)
    import anyio

    return anyio.run(function, backend=backend)


def _loop_is_running() -> bool:
    if asyncio := sys.modules.get("asyncio"):
        with contextlib.suppress(RuntimeError):
            if asyncio.get_running_loop():
                return True
    return sniffio.thread_local.name is not None
