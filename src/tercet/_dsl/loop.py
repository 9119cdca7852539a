"""A thin layer over the running event loop, which is trio's or asyncio's.

Under trio this uses trio's own primitives and not anyio's wrappers, because those primitives are
most of what a step costs. Nothing here imports asyncio or anyio unless asyncio is running.
"""

from __future__ import annotations

import functools
import threading
import types
from collections.abc import Callable
from typing import Any, cast

import sniffio
import trio

from tercet._dsl.concurrency import in_trio
from tercet._dsl.options import Backend
from tercet._dsl.primitives import TRIO, Library, LoopEvent, Nursery


def current_library() -> Library:
    if in_trio():
        return TRIO
    import anyio

    return anyio


def running_loop() -> Any:
    """The running trio's token, or asyncio's running loop."""
    if in_trio():
        return trio.lowlevel.current_trio_token()
    import asyncio

    return asyncio.get_running_loop()


@functools.cache
def _anyio_on(backend: str) -> Library:
    """anyio, whose commonest classes do not look for the running backend each time."""
    import anyio

    names = {name: getattr(anyio, name) for name in vars(Library) if not name.startswith("_")}
    names |= {"Event": type(anyio.Event()), "CancelScope": type(anyio.CancelScope())}
    return cast(Library, types.SimpleNamespace(**names))


class Loop:
    """The running loop. Given a nursery or task group, it can also start tasks."""

    def __init__(self, group: Nursery | None = None) -> None:
        self.backend: Backend = "trio" if in_trio() else "asyncio"
        self.thread = threading.get_ident()
        #: The same object for every `Loop` that is made on one running loop.
        self.identity = running_loop()
        self._group = group
        self._is_closed = False
        self._group_opened: LoopEvent | None = None
        self.library: Library
        self._call_soon: Callable[..., object]
        if self.backend == "trio":
            self.library = TRIO
            self.cancelled: type[BaseException] = trio.Cancelled
            self.current_task: Callable[[], Any] = trio.lowlevel.current_task
            self._call_soon = self.identity.run_sync_soon
            self.time: Callable[[], float] = trio.lowlevel.current_clock().current_time
        else:
            import asyncio

            self.library = _anyio_on(sniffio.current_async_library())
            self.cancelled = asyncio.CancelledError
            self.current_task = asyncio.current_task
            self._call_soon = self.identity.call_soon_threadsafe
            self.time = self.identity.time

    async def wait_for_group(self) -> None:
        """Wait until `group` is set. If it is set already, this is no checkpoint."""
        if self._group is None:
            if self._group_opened is None:
                self._group_opened = self.library.Event()
            await self._group_opened.wait()

    @property
    def group(self) -> Nursery:
        """The nursery in which background tasks are started."""
        assert self._group is not None
        return self._group

    @group.setter
    def group(self, group: Nursery) -> None:
        self._group = group
        if self._group_opened is not None:
            self._group_opened.set()

    def close(self) -> None:
        """Record that `group` is about to be left, so no more tasks may be started in it."""
        self._is_closed = True

    @property
    def is_closed(self) -> bool:
        return self._is_closed or self.group.cancel_scope.cancel_called

    @property
    def is_here(self) -> bool:
        """Whether the caller is on the loop's thread."""
        return threading.get_ident() == self.thread

    def call_soon(self, function: Callable[..., object], *args: object) -> bool:
        """Have the loop call a function, from any thread. Returns False if the loop has ended."""
        try:
            self._call_soon(function, *args)
        except RuntimeError:
            return False
        return True


class Flag:
    """An event for one waiter, which clears itself each time that a wait returns."""

    def __init__(self, loop: Loop) -> None:
        self._library = loop.library
        self._event = loop.library.Event()
        self._on_wait: Callable[[], object] | None = None

    def on_wait(self, callback: Callable[[], object]) -> None:
        """Have this called whenever a task begins to wait."""
        self._on_wait = callback

    def set(self) -> None:
        self._event.set()

    @property
    def is_awaited(self) -> bool:
        return bool(self._event.statistics().tasks_waiting) and not self._event.is_set()

    async def wait(self) -> None:
        if self._on_wait is not None:
            self._on_wait()
        await self._event.wait()
        self._event = self._library.Event()
