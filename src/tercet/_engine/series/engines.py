"""The engines that plain calls share, so that a caller has nothing to set up.

A call uses the application's own engine, if one is open on the same store and the caller's loop.
Otherwise the calls on a loop share an *implicit* engine. It runs in a task outside any nursery,
and the last call to end closes it. Blocking calls share a loop in a daemon thread, which keeps its
engine open for a moment in case another call follows.
"""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import functools
import os
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, Protocol

import anyio

from tercet._dsl.bridge import LoopCall, SideLoop, call_in_thread, start_detached
from tercet._dsl.concurrency import shielded
from tercet._dsl.loop import Loop, running_loop
from tercet._dsl.options import Backend
from tercet._engine.client.client import Engine
from tercet._engine.open import OPEN_ENGINES, open_with
from tercet._engine.tasks.detached import free_before_exit
from tercet._engine.worker.settings import GRACE, Settings
from tercet._errors import UsageError
from tercet._forks import fork_safe
from tercet.stores._protocol import Store

#: Seconds for which the engine of blocking calls stays open after the last has ended.
_LINGER = 0.25
#: The longest that the process's exit waits for those engines to free their runs, in seconds.
_EXIT = 2.0
#: Callers wait for their own tasks, so stopping does not. Nor may one call wait for another's room.
_SETTINGS = Settings(heartbeat=True, thread_grace=0, max_runs=sys.maxsize, threads_per_caller=True)


class StoreSource(Protocol):
    @property
    def store(self) -> Store:
        """The store, which this may have to open."""

    @property
    def _is_open(self) -> bool: ...


def _own_engine(store: Store, suits: Callable[[Loop], bool]) -> Engine | None:
    """The application's engine on this store."""
    for engine in list(OPEN_ENGINES):
        other, access = engine._access.store, engine._access
        is_same = other is store or (
            type(other) is type(store) and store.url is not None and other.url == store.url
        )
        if is_same and suits(access.loop) and not engine._worker.is_stopping:
            return engine
    return None


@contextlib.contextmanager
def _explaining_closure(engine: Engine) -> Iterator[None]:
    """A call did not choose the application's engine, so it is not at fault if that closes."""
    try:
        yield
    except UsageError as error:
        if not engine._access.closed:
            raise
        raise UsageError(
            "The application's engine, which this call was using, has closed. What the call had "
            "stored is kept, so a later call can continue it."
        ) from error


class _Implicit:
    """An implicit engine, from its first call to its last."""

    engine: Engine | None = None

    def __init__(self, source: StoreSource, loop: Loop, forget: Callable[[], object]) -> None:
        self.calls = self.background = 0
        self.error: BaseException | None = None
        self.ready, self.closed = loop.library.Event(), loop.library.Event()
        self._no_calls = self._unneeded = loop.library.Event()
        self._loop, self._forget = loop, forget
        start_detached(functools.partial(self._serve, source), contextvars.Context())

    async def _serve(self, source: StoreSource) -> None:
        try:
            store = source.store if source._is_open else await call_in_thread(lambda: source.store)
            async with open_with(store, _SETTINGS, execute=True) as self.engine:
                self.ready.set()
                try:
                    await self._unneeded.wait()
                except self._loop.cancelled:
                    await self._outlast_calls()
                    raise
        except KeyboardInterrupt:
            if self._loop.backend != "trio":
                raise
            # It landed in a task's body. From here, trio passes it on to the main task.
            signal.raise_signal(signal.SIGINT)
        except Exception as error:
            self.error = error
        finally:
            self._forget()
            self.ready.set()
            self.closed.set()

    async def _outlast_calls(self) -> None:
        """The loop is ending. Calls that this has cancelled may still be waiting for tasks."""
        self._forget()
        self._no_calls = self._loop.library.Event()
        if self.calls:
            with shielded(), self._loop.library.move_on_after(GRACE):
                await self._no_calls.wait()

    def count(self, change: int, background: bool) -> bool:
        """Count a call in or out. Returns True if that was the last, and the engine is closing."""
        if background:
            self.background += change
        else:
            self.calls += change
        if not self.calls and self._no_calls is not self._unneeded:
            self._no_calls.set()
        if self.calls or self.background:
            return False
        self._forget()
        self._unneeded.set()
        return True


class _Side:
    """The loop that blocking calls share. Its owner's lock guards `calls` and `used`."""

    def __init__(self, backend: Backend) -> None:
        self.side = SideLoop(backend)
        self.calls, self.used = 0, time.monotonic()


class SharedEngines:
    """The implicit engines of one store."""

    def __init__(self) -> None:
        self._lock = fork_safe(threading.Lock())
        #: A forked process inherits these without their threads, so each key has the process's id.
        self._implicit: dict[tuple[int, object], _Implicit] = {}
        self._sides: dict[tuple[int, Backend], _Side] = {}
        #: Also those that take no more calls, until their engines have closed.
        self._running: dict[_Side, int] = {}

    @contextlib.asynccontextmanager
    async def use(self, source: StoreSource) -> AsyncIterator[Engine]:
        """An engine on the caller's loop."""
        identity = running_loop()
        if OPEN_ENGINES:
            store = source.store if source._is_open else await call_in_thread(lambda: source.store)
            if engine := _own_engine(store, lambda other: other.identity is identity):
                with _explaining_closure(engine):
                    yield engine
                return
        key = os.getpid(), identity
        if (implicit := self._implicit.get(key)) is None:

            def forget() -> None:
                if self._implicit.get(key) is implicit:
                    del self._implicit[key]

            implicit = self._implicit[key] = _Implicit(source, Loop(), forget)
        implicit.count(1, background=False)
        try:
            if not implicit.ready.is_set():
                await implicit.ready.wait()
            if implicit.error is not None:
                raise implicit.error
            assert implicit.engine is not None
            yield implicit.engine
        finally:
            if implicit.count(-1, background=False):
                with shielded():
                    await implicit.closed.wait()

    async def start_background(
        self, source: StoreSource, function: Callable[[Engine], Awaitable[object]]
    ) -> None:
        """Start a task that uses an engine for as long as it needs. `function` must not raise.

        The task keeps an implicit engine open, but does not delay the end of the loop.
        """

        async def run() -> None:
            with counted:
                await function(engine)

        async with self.use(source) as engine:
            loop, counted = engine._access.loop, contextlib.ExitStack()
            await loop.wait_for_group()
            implicit = self._implicit.get((os.getpid(), loop.identity))
            if implicit is not None and implicit.engine is engine:
                implicit.count(1, background=True)
                counted.callback(implicit.count, -1, background=True)
            loop.group.start_soon(run)

    @contextlib.contextmanager
    def loop_for_blocking(self, source: StoreSource, backend: Backend) -> Iterator[Loop]:
        """A loop in another thread, on which `use` finds an engine that outlasts one call."""
        if own := _own_engine(source.store, lambda it: it.backend == backend and not it.is_here):
            yield own._access.loop
            return
        key = os.getpid(), backend
        with self._lock:
            if (side := self._sides.get(key)) is None:
                side = self._sides[key] = _Side(backend)
                keep = functools.partial(self._keep_open, source, key, side)
                self._running[side] = os.getpid()
                contextvars.Context().run(LoopCall, side.side.loop, keep, lambda: self._ended(side))
                _close_at_exit(self)
            side.calls += 1
        try:
            yield side.side.loop
        finally:
            with self._lock:
                side.calls, side.used = side.calls - 1, time.monotonic()

    async def _keep_open(self, source: StoreSource, key: tuple[int, Backend], side: _Side) -> None:
        here = os.getpid(), side.side.loop.identity
        async with self.use(source):
            while True:
                await anyio.sleep(_LINGER)
                is_needed = here in self._implicit and self._implicit[here].background
                with self._lock:
                    if not (side.calls or is_needed or time.monotonic() - side.used < _LINGER):
                        if self._sides.get(key) is side:
                            del self._sides[key]
                        return

    def _ended(self, side: _Side) -> None:
        side.side.close()
        with self._lock:
            del self._running[side]
            self._sides = {key: each for key, each in self._sides.items() if each is not side}
            if not self._running:
                _open.discard(self)

    def close(self, timeout: float | None = None) -> None:
        """End the loops of blocking calls now, and wait until their runs have been freed."""
        with self._lock:
            sides = [each.side for each, pid in self._running.items() if pid == os.getpid()]
            self._sides.clear()
        for side in sides:
            side.close()
        for side in sides:
            if not side.loop.is_here:
                side.join(timeout)


#: Those that have a loop for blocking calls.
_open: set[Any] = set()


def _close_all() -> None:
    deadline = time.monotonic() + _EXIT
    for engines in list(_open):
        engines.close(max(0, deadline - time.monotonic()))
    free_before_exit()


def _close_at_exit(engines: SharedEngines) -> None:
    _open.add(engines)
    # Again, so that it runs before the handlers that close stores.
    atexit.unregister(_close_all)
    atexit.register(_close_all)
