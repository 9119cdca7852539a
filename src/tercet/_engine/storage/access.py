"""A client's or an engine's connection to its store, and the one task that drives it.

Everything that changes a loaded run happens in a callback of that task, one at a time. So there
are no locks, no step inherits a caller's `except` block, and each task starts with the context
variables of whoever opened the engine. A job that is ending may stand in for it, on those terms.

Writes are grouped: whatever is ready when the last commit ends shares the next one.
"""

from __future__ import annotations

import contextvars
import functools
import os
import secrets
from collections.abc import Callable, Collection, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar

import anyio
import anyio.to_thread
from trio.lowlevel import enable_ki_protection

from tercet._engine.aio.backend import Flag, Loop
from tercet._engine.aio.timers import Callback, Timers
from tercet._engine.storage.group_commit import CommitRequest, GroupCommit, Result
from tercet._errors import StoreError, UsageError
from tercet._journal.codec import Secrecy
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


def secrecy_of(store: Store) -> Secrecy:
    return Secrecy(encrypted=getattr(store, "encrypted", False))


class Link:
    def __init__(self, store: Store, loop: Loop, clock: Callable[[], float]) -> None:
        self.store = store
        self.secrecy = secrecy_of(store)
        self.loop = loop
        self.clock = clock
        self.alarms = Timers(loop, self.soon)
        self.token: Callable[[int], str] = secrets.token_hex
        #: Task bodies in progress. While there are any, a commit must not hold up the loop.
        self.executing = 0
        self.closed = False
        self._process = os.getpid()
        #: Raises `KeyboardInterrupt` in whoever opened this.
        self.interrupt: Callable[[], object] = tuple
        self._ready: dict[Callback, None] = {}
        self._flag = Flag(loop)
        self._writers: dict[Any, None] = {}
        self._writing = self._turning = False
        self._committer = GroupCommit.join(store)
        self._limiter: anyio.CapacityLimiter | None = None

    @property
    def is_quiet(self) -> bool:
        return not (self._ready or self._writers or self._writing)

    @property
    def crowding(self) -> float:
        """Seconds to put off a look at the store, so that many links' looks stay few together."""
        return 0.002 * (self._committer.links - 1)

    def soon(self, callback: Callback) -> None:
        """Have the driver call this once, however often it is asked before then."""
        self._ready[callback] = None
        if not self._turning:
            self._flag.set()

    @enable_ki_protection
    async def drive(self) -> None:
        self._context = contextvars.copy_context()
        while True:
            await self._flag.wait()
            self._turn()

    def take_over(self, last_act: Callable[[Any], None], argument: object) -> None:
        """For a task that is ending: call this, and then do the driver's work if that is quicker.

        That saves a turn of the loop, where no other task could add to the commit.
        """
        if self.executing or self._ready or self._writers:
            last_act(argument)
        else:
            self._turning = True
            last_act(argument)
            self._context.run(self._turn)

    # So that trio gives Ctrl-C to the main task, and the runs are stopped in good order.
    @enable_ki_protection
    def _turn(self) -> None:
        self._turning = True
        ready, self._ready = self._ready, {}
        for callback in ready:
            callback()
        if self._writers and not self._writing:
            self._commit()
        self._turning = False
        if self._ready or (self._writers and not self._writing):
            self._flag.set()

    # Writing.

    def submit(self, writer: Writer) -> None:
        self._writers[writer] = None
        if not self._turning:
            self._flag.set()

    def write_then(self, batch: Batch, done: Callable[[Refusal | Exception | None], None]) -> None:
        self.submit(_Write(batch, done))

    async def write(
        self, batch: Batch, then: Callable[[Refusal | Exception | None], None] | None = None
    ) -> Refusal | None:
        """The driver calls `then` with the result, even if the caller is cancelled meanwhile."""
        await self._ensure_open()
        event = self.loop.library.Event()
        results: list[Refusal | Exception | None] = []

        def done(result: Refusal | Exception | None) -> None:
            if then is not None:
                then(result)
            results.append(result)
            event.set()

        self.write_then(batch, done)
        await event.wait()
        if isinstance(results[0], Exception):
            raise StoreError(str(results[0])) from results[0]
        return results[0]

    async def finish(self) -> None:
        """Give writes that nobody waits for a moment to be done."""
        with self.loop.library.move_on_after(1):
            while self._writers or self._writing:
                await self.loop.library.sleep(0.001)

    def _commit(self) -> None:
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
            medium == "disk" and not self.executing and committer.is_quick_for(self)
        ):
            results = committer.write(self, batches, wait=False)
            if not isinstance(results[0], StoreBusy):
                self._report(writers, results)
                return

        def done(results: Sequence[Result]) -> None:
            if not self.closed:
                self.soon(functools.partial(self._report, writers, results))

        self._writing = True
        committer.hand_in(CommitRequest(self, batches, self.loop, done))

    def _report(self, writers: Sequence[Writer], results: Sequence[Result]) -> None:
        self._writing = False
        for writer, result in zip(writers, results, strict=True):
            writer.written(result)

    def close(self) -> None:
        self.closed = True
        self._committer.leave()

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

    async def call(self, method: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a method of the store that may have to wait."""
        if self.store.medium == "memory":
            return await self.read(method, *args, **kwargs)
        await self._ensure_open()
        self._limiter = self._limiter or anyio.CapacityLimiter(8)
        call = functools.partial(method, *args, **kwargs)
        return await anyio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=self._limiter)

    def subscribe(
        self,
        changed: Callable[[Collection[str] | None], None],
        of_interest: Callable[[Collection[str]], Collection[str]],
    ) -> Callable[[], None]:
        """Hear, on the loop, of writes by others. This link's writers announce their own.

        `of_interest` sifts the topics first, in any thread.
        """

        def heard(topics: Collection[str] | None) -> None:
            if (authors := self._committer.authors) is self:
                return
            if topics is not None:
                topics = of_interest(topics)
                if isinstance(authors, dict):
                    topics = [each for each in topics if authors.get(each) is not self]
            if topics is None or topics:
                self.loop.call_soon(changed, topics)

        return self.store.subscribe(heard)
