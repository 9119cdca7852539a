"""Event loops: a thin layer over trio and asyncio, and calls from one loop or thread to another.

Under trio this uses trio's own primitives, since the engine's cost per step is mostly these.
"""

from __future__ import annotations

import contextlib
import contextvars
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio
import outcome
import sniffio
import trio

from tercet._dsl.concurrency import in_trio, open_group
from tercet._dsl.options import Backend
from tercet._dsl.primitives import TRIO, CancelScope, Library, Nursery

T = TypeVar("T")


class Loop:
    """The running loop. Given a nursery or task group, it can also start tasks."""

    def __init__(self, group: Nursery | None = None) -> None:
        self.backend: Backend = "trio" if in_trio() else "asyncio"
        self.thread = threading.get_ident()
        self._group = group
        self.library: Library
        self._call_soon: Callable[..., object]
        if self.backend == "trio":
            self.library = TRIO
            self.cancelled: type[BaseException] = trio.Cancelled
            self.current_task: Callable[[], Any] = trio.lowlevel.current_task
            self._call_soon = trio.lowlevel.current_trio_token().run_sync_soon
            self.time: Callable[[], float] = trio.lowlevel.current_clock().current_time
        else:
            import asyncio

            self.library = anyio
            self.cancelled = asyncio.CancelledError
            self.current_task = asyncio.current_task
            self._call_soon = asyncio.get_running_loop().call_soon_threadsafe
            self.time = asyncio.get_running_loop().time

    @property
    def has_group(self) -> bool:
        return self._group is not None

    @property
    def group(self) -> Nursery:
        """The nursery in which background tasks are started."""
        assert self._group is not None
        return self._group

    @group.setter
    def group(self, group: Nursery) -> None:
        self._group = group

    @property
    def is_here(self) -> bool:
        return threading.get_ident() == self.thread

    def call_soon(self, function: Callable[..., object], *args: Any) -> bool:
        """From any thread. False if the loop has ended."""
        try:
            self._call_soon(function, *args)
        except RuntimeError:
            return False
        return True


class Flag:
    """Wakes one waiter. Raising it while nobody waits makes the next wait return at once."""

    def __init__(self, loop: Loop) -> None:
        self._library = loop.library
        self._event = loop.library.Event()

    def set(self) -> None:
        self._event.set()

    @property
    def is_awaited(self) -> bool:
        return bool(self._event.statistics().tasks_waiting) and not self._event.is_set()

    async def wait(self) -> None:
        await self._event.wait()
        self._event = self._library.Event()


class Remote:
    """An async call that runs on another thread's loop, with the caller's context variables."""

    def __init__(
        self, loop: Loop, function: Callable[[], Awaitable[Any]], done: Callable[[], object]
    ) -> None:
        #: None if the call was cancelled.
        self.outcome: outcome.Outcome[Any] | None = None
        self._loop = loop
        self._function = function
        self._done = done
        self._scope: CancelScope | None = None
        self._cancelled = False
        context = contextvars.copy_context()
        # `anyio.run` names its backend in a variable, which must not follow the call to the other.
        context.run(sniffio.current_async_library_cvar.set, None)
        if not loop.call_soon(context.run, self._start):
            done()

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
        if self._loop.group.cancel_scope.cancel_called:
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

    def cancel(self) -> None:
        self._cancelled = True
        self._loop.call_soon(self._cancel_scope)

    def _cancel_scope(self) -> None:
        if self._scope is not None:
            self._scope.cancel()


async def call_on(
    loop: Loop, function: Callable[[], Awaitable[T]], on_cancel: Callable[[], object] = tuple
) -> T:
    """Await a call on another loop. Cancellation passes to it, and waits for it to end."""
    here = Loop()
    done = here.library.Event()
    remote = Remote(loop, function, lambda: here.call_soon(done.set))
    try:
        await done.wait()
    except here.cancelled:
        on_cancel()
        remote.cancel()
        with here.library.CancelScope(shield=True):
            await done.wait()
        if remote.outcome is None:
            raise
    if remote.outcome is None:
        raise RuntimeError("the event loop that this call needs has ended")
    result: T = remote.outcome.unwrap()
    return result


class SideLoop:
    """A loop in a thread of its own."""

    loop: Loop

    def __init__(self, backend: Backend) -> None:
        ready = threading.Event()

        async def serve() -> None:
            async with open_group() as group:
                self.loop = Loop(group)
                ready.set()
                await anyio.sleep_forever()

        self._thread = threading.Thread(
            target=lambda: anyio.run(serve, backend=backend), name=f"tercet {backend}", daemon=True
        )
        self._thread.start()
        ready.wait()

    def close(self) -> None:
        self.loop.call_soon(self.loop.group.cancel_scope.cancel)


def run_blocking(function: Callable[[], Awaitable[T]], backend: Backend = "trio") -> T:
    """Run an async function to its end, even from a notebook's running loop."""
    # Inside an `except` block, the exception would become the context of the workflow's own.
    if not _loop_is_running() and sys.exception() is None:
        return trio.run(function) if backend == "trio" else anyio.run(function, backend=backend)
    done = threading.Event()
    with contextlib.closing(SideLoop(backend)) as side:
        remote = Remote(side.loop, function, done.set)
        try:
            done.wait()
        finally:
            remote.cancel()
            done.wait()
    assert remote.outcome is not None
    result: T = remote.outcome.unwrap()
    return result


def _loop_is_running() -> bool:
    if (asyncio := sys.modules.get("asyncio")) and asyncio._get_running_loop():
        return True
    return sniffio.thread_local.name is not None
