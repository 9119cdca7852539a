"""Async access to a store, for one client or engine.

A store's methods block. `StoreAccess` calls them in a thread where they may take long, and on the
loop where a thread would cost more than the call.

Writes are grouped: all the writers that are ready at the end of a pass of the driver, or when the
commit in flight ends, share one commit. Results are reported in the driver.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Sequence
from typing import ParamSpec, Protocol, TypeVar

import anyio

from tercet._dsl.bridge import call_in_thread
from tercet._dsl.primitives import LoopEvent
from tercet._engine.aio.driver import Driver
from tercet._engine.state.meter import Meter
from tercet._engine.state.run_state import secrecy_of
from tercet._engine.storage.committer import Committer, Result
from tercet._errors import StoreError, UsageError
from tercet.stores._borrowed import check_patience, is_locked_by_application
from tercet.stores._protocol import Batch, Refusal, Store, StoreBusy

P = ParamSpec("P")
T = TypeVar("T")


class Writer(Protocol):
    def batch(self) -> Batch:
        """What to write. It is asked for at the last moment, and may be empty."""

    def written(self, result: Refusal | Exception | None) -> None: ...


class _Write:
    def __init__(self, batch: Batch, done: Callable[[Refusal | Exception | None], None]) -> None:
        self._batch = batch
        self._done = done

    def batch(self) -> Batch:
        return self._batch

    def written(self, result: Refusal | Exception | None) -> None:
        self._done(result)


class StoreAccess:
    #: Whether writes are part of an application's transaction, which has yet to commit.
    is_joined = False

    def __init__(self, store: Store, driver: Driver, clock: Callable[[], float]) -> None:
        self.store = store
        self.secrecy = secrecy_of(store)
        self.driver = driver
        self.loop = driver.loop
        self.clock = clock
        self.token: Callable[[int], str] = lambda size: os.urandom(size).hex()
        self.closed = False
        self.meter: Meter | None = None
        self._process = os.getpid()
        self._writers: dict[Writer, None] = {}
        #: Whether a commit is in flight in a thread.
        self._writing = False
        self._committer = Committer(store)
        self._limiter: anyio.CapacityLimiter | None = None

    @property
    def is_quiet(self) -> bool:
        return self.driver.is_quiet and not (self._writers or self._writing)

    def report_to(self, meter: Meter) -> None:
        self.meter = self._committer.meter = meter

    # Writing.

    def submit(self, writer: Writer) -> None:
        """Include this writer's batch in the next commit."""
        if not self._writers:
            self.driver.at_end_of_pass(self._commit)
        self._writers[writer] = None

    def write_then(self, batch: Batch, done: Callable[[Refusal | Exception | None], None]) -> None:
        self.submit(_Write(batch, done))

    async def write(
        self, batch: Batch, then: Callable[[Refusal | Exception | None], None] | None = None
    ) -> Refusal | None:
        """The driver calls `then` with the result, even if the caller is cancelled meanwhile."""
        return await self.write_by(functools.partial(self.write_then, batch), then)

    async def write_by(
        self,
        begin: Callable[[Callable[[Refusal | Exception | None], None]], None],
        then: Callable[[Refusal | Exception | None], None] | None,
    ) -> Refusal | None:
        """Like `write`, for a write that `begin` arranges. It is given the callback for the end."""
        await self._ensure_open()
        event: LoopEvent | None = None
        results: list[Refusal | Exception | None] = []

        def done(result: Refusal | Exception | None) -> None:
            if then is not None:
                then(result)
            results.append(result)
            if event is not None:
                event.set()

        begin(done)
        if not results:
            event = self.loop.library.Event()
            await event.wait()
        elif results[0] is not None:
            # The caller may try again at once, and must not keep the loop to itself.
            await self.loop.library.lowlevel.checkpoint()
        if isinstance(results[0], Exception):
            raise StoreError(str(results[0])) from results[0]
        return results[0]

    async def wait_for_application(self) -> None:
        """Call this before a caller's write, which would wait for ever for its own transaction."""
        self.check_process()
        began = self.loop.time()
        while not (self.is_joined or self.closed) and is_locked_by_application(self.store):
            check_patience(self.loop.time() - began)
            await self.loop.library.sleep(0.005)

    async def finish(self) -> None:
        """Give writes that nobody waits for a moment to be done."""
        with self.loop.library.move_on_after(1):
            await self.driver.until(lambda: not (self._writers or self._writing))

    def _commit(self) -> None:
        if self._writing:
            return
        wanted, self._writers = self._writers, {}
        writers, batches = [], []
        for writer in wanted:
            if batch := writer.batch():
                writers.append(writer)
                batches.append(batch)
        if not writers:
            return
        committer, medium = self._committer, self.store.medium
        # A hop to a thread and back costs about as much as a quick commit, so it is skipped where
        # nothing else could make progress meanwhile.
        if medium == "memory" or (
            medium == "disk" and not self.driver.executing and committer.is_quick
        ):
            results = committer.write(batches, wait=False)
            if not isinstance(results[0], StoreBusy):
                self._report(writers, results)
                return

        def done(results: Sequence[Result]) -> None:
            if not self.closed:
                self.driver.soon(functools.partial(self._report, writers, results))

        self._writing = True
        committer.write_in_thread(batches, self.loop, done)

    def _report(self, writers: Sequence[Writer], results: Sequence[Result]) -> None:
        self._writing = False
        if self._writers:
            self.driver.at_end_of_pass(self._commit)
        for writer, result in zip(writers, results, strict=True):
            writer.written(result)

    def close(self) -> None:
        self.closed = True

    # Reading.

    def check_process(self) -> None:
        if os.getpid() != self._process:
            raise UsageError(
                "This engine or client belongs to the process that opened it, and cannot be used "
                "after a fork. Open another in this process."
            )

    def check_open(self) -> None:
        self.check_process()
        if self.closed:
            raise UsageError(
                "This engine or client is closed. Use its runs inside its `async with` block."
            )

    async def _ensure_open(self) -> None:
        self.check_process()
        if self.closed:
            # The engine's own tasks are cancelled by now, and must not raise anything else.
            await self.loop.library.lowlevel.checkpoint_if_cancelled()
            self.check_open()

    async def read(self, method: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call one of the store's methods that only read."""
        if self.store.medium == "network":
            return await self.call(method, *args, **kwargs)
        await self._ensure_open()
        await self.loop.library.lowlevel.checkpoint()
        return method(*args, **kwargs)

    async def glance(self, method: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `read`, but other tasks may not get a turn. Do not use it to poll."""
        if self.store.medium == "network":
            return await self.call(method, *args, **kwargs)
        await self._ensure_open()
        await self.loop.library.lowlevel.checkpoint_if_cancelled()
        return method(*args, **kwargs)

    async def call(self, method: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a method of the store that may have to wait."""
        if self.store.medium == "memory":
            return await self.read(method, *args, **kwargs)
        await self._ensure_open()
        self._limiter = self._limiter or anyio.CapacityLimiter(8)
        async with self._limiter:
            return await call_in_thread(functools.partial(method, *args, **kwargs))

    def subscribe(
        self,
        changed: Callable[[Collection[str] | None], None],
        of_interest: Callable[[Collection[str]], Collection[str]],
    ) -> Callable[[], None]:
        """Hear, on the loop, of writes by others. This object's writers announce their own.

        `of_interest` filters the topics first, in any thread.
        """

        def heard(topics: Collection[str] | None) -> None:
            if self._committer.is_writing_here:
                return
            if topics is not None:
                topics = of_interest(topics)
            if topics is None or topics:
                self.loop.call_soon(changed, topics)

        return self.store.subscribe(heard)
