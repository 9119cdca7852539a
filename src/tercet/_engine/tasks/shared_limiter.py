"""A `Limit` across every worker on a store: one register for each name and key that is in use.

The register holds a line of tickets, of which the first `concurrent` have a place, and the time at
which the next attempt may start. A ticket names its run's owner and epoch, so it is void as soon as
that worker loses the run, and needs no heartbeat. A worker puts only a few tickets in the line and
books only the next moment's starts, so that one with a long backlog cannot starve the others.
"""

from __future__ import annotations

import contextvars
import functools
import itertools
import logging
import math
from typing import TYPE_CHECKING, NamedTuple

from tercet._dsl.options import Limit
from tercet._engine.aio.backend import Flag
from tercet._engine.storage.versioned_value import VersionedValue
from tercet._errors import TercetError

if TYPE_CHECKING:
    from tercet._engine.run.loaded_run import LoadedRun
    from tercet._engine.worker.worker import Worker

_log = logging.getLogger("tercet")

#: A worker books at most this many seconds' worth of starts at a time.
_BOOKING = 0.1
#: A wait of more seconds than this shows in the run's status.
_A_WHILE = 0.25


class Ticket(NamedTuple):
    token: str
    run: str
    owner: str
    epoch: int


class SharedLimiter:
    """One attempt's way through."""

    def __init__(self, limit: Limit, key: str, run: LoadedRun) -> None:
        worker, row = run.worker, run.row
        self.ticket = Ticket(worker.access.token(6), row.id, worker.lease.worker, row.epoch)
        self.is_rated = True
        self.starts_at = 0.0
        self.admitted = worker.access.loop.library.Event()
        self._limit = limit
        self._name = (limit.name, key)
        self._worker = worker
        self._run = run

    async def acquire(self, resuming: bool) -> None:
        worker, access = self._worker, self._worker.access
        library = access.loop.library
        if resuming and self._limit.concurrent is None:
            return
        self.is_rated = not resuming
        self.admitted = library.Event()
        line = worker.lines.get(self._name) or LimitQueue(self._name, worker)
        line.join(self, self._limit)
        # A worker that is stopping need not wait for an attempt that has not begun.
        access.driver.count_executing(-(not resuming))
        try:
            with library.move_on_after(_A_WHILE) as patience:
                await self._turn()
            if patience.cancelled_caught:
                await self._stall()
            if worker.draining and not resuming:
                self.release()
                await library.sleep_forever()
        except BaseException:
            self.release()
            raise
        finally:
            access.driver.count_executing(not resuming)

    async def _turn(self) -> None:
        loop = self._worker.access.loop
        await self.admitted.wait()
        if self.starts_at > loop.time():
            await loop.library.sleep_until(self.starts_at)

    async def _stall(self) -> None:
        """Wait with the run pending, so that it is not blamed if its worker dies meanwhile."""
        run = self._run
        run.lifecycle.stalled += 1
        run.wake()
        try:
            await self._turn()
        finally:
            run.lifecycle.stalled -= 1
            run.wake()
        running = run.access.loop.library.Event()
        run.do(functools.partial(run.lifecycle.resume, running.set))
        await running.wait()

    def release(self) -> None:
        if line := self._worker.lines.get(self._name):
            line.leave(self)


class LimitQueue:
    """This worker's side of one register. It lasts while the worker has anything in it."""

    _limit: Limit

    def __init__(self, name: tuple[str, str], worker: Worker) -> None:
        self._name = name
        self._worker = worker
        self._access = access = worker.access
        self._waiting: dict[SharedLimiter, None] = {}
        self._holding: dict[SharedLimiter, None] = {}
        # A guess, which saves a read where nobody else uses the limit.
        self._stored = VersionedValue.absent(access, "limit", *name)
        self._is_current = True
        self._wrote_last = False
        self._flag = Flag(access.loop)
        self._void: set[Ticket] = set()
        self._booked_until = self._moved = 0.0
        self._checked = -math.inf
        self._purge_with: str | None = None
        worker.lines[name] = self
        # Not in the context of the task that happens to come first.
        contextvars.Context().run(access.loop.group.start_soon, self._serve)

    @property
    def has_stale_tickets(self) -> bool:
        """Whether the stored line still has some that this worker has given up."""
        line, _ = self._stored.value or ([], 0)
        mine = {each[0] for each in line if each[2] == self._worker.lease.worker}
        return bool(mine - {limiter.ticket.token for limiter in self._holding})

    def join(self, limiter: SharedLimiter, limit: Limit) -> None:
        self._limit = limit
        self._waiting[limiter] = None
        self.wake()

    def leave(self, limiter: SharedLimiter) -> None:
        self._waiting.pop(limiter, None)
        self._holding.pop(limiter, None)
        self.wake()

    def wake(self) -> None:
        self._moved = self._access.loop.time()
        self._flag.set()

    async def _serve(self) -> None:
        library = self._access.loop.library
        while True:
            try:
                pause = await self._settle()
            except TercetError as error:
                if self._access.closed:
                    return
                _log.warning("Cannot reach the limit %r: %s", self._name[0], error)
                self._is_current, pause = False, 1.0
            if pause is None:
                del self._worker.lines[self._name]
                return
            if pause:
                with library.move_on_after(pause):
                    await self._flag.wait()

    async def _settle(self) -> float | None:
        """Bring the register up to date. Returns how long to leave it, or None if for good."""
        access = self._access
        if not self._is_current:
            before, self._stored = self._stored, await self._stored.reread(access)
            self._is_current = True
            if before.text != self._stored.text:
                self._moved, self._wrote_last = access.loop.time(), False
        stored, next_start = self._stored.value or ([], 0)
        line = self._arrange([Ticket(*each) for each in stored])
        now = access.clock()
        booked = max(0, self._booked_until - access.loop.time())
        admitted, next_start = self._admit(line, next_start, now, may_book=not booked)
        value = [[list(each) for each in line], next_start] if line or next_start > now else None
        if value != self._stored.value:
            # A register that its last user had no chance to delete is purged with a run.
            run = next((each.ticket.run for each in admitted), None)
            self._purge_with = line[-1].run if line else run or self._purge_with
            stored_value, batch = self._stored.change(access, value, self._purge_with)
            if await access.write(batch) is not None:
                self._is_current = False
                return 0
            self._stored, self._wrote_last = stored_value, True
        elif not admitted:
            return await self._pause(line, next_start - now, booked)
        # In the loop's time, which a test's clock does not move.
        offset = access.loop.time() - access.clock()
        for limiter, start in admitted.items():
            if limiter in self._waiting:
                self._holding[limiter] = self._waiting.pop(limiter)
                limiter.starts_at = start + offset
                self._booked_until = max(self._booked_until, limiter.starts_at)
                limiter.admitted.set()
        return 0

    def _arrange(self, stored: list[Ticket]) -> list[Ticket]:
        """The line, without tickets that are given up or void, and with this worker's new ones."""
        places = self._limit.concurrent
        if places is None:
            return []
        me = self._worker.lease.worker
        held = [limiter.ticket for limiter in self._holding]
        mine = [*held, *(limiter.ticket for limiter in itertools.islice(self._waiting, places))]
        kept, known = set(mine), set(stored)
        return [
            *(each for each in held if each not in known),
            *(e for e in stored if (e in kept if e.owner == me else e not in self._void)),
            *(each for each in mine[len(held) :] if each not in known),
        ]

    def _admit(
        self, line: list[Ticket], next_start: float, now: float, may_book: bool
    ) -> tuple[dict[SharedLimiter, float], float]:
        """Who may go, and when, and the time of the next start after theirs."""
        places, rate = self._limit.concurrent, self._limit.per_second
        placed = set(line[:places])
        bookings = math.ceil(rate * _BOOKING) if rate and may_book else 0
        admitted = {}
        for limiter in itertools.islice(self._waiting, places or bookings):
            if places and limiter.ticket not in placed:
                break
            if not (rate and limiter.is_rated):
                admitted[limiter] = now
            elif bookings:
                bookings -= 1
                admitted[limiter] = max(now, next_start)
                next_start = admitted[limiter] + 1 / rate
        return admitted, next_start

    async def _pause(self, line: list[Ticket], until_next: float, booked: float) -> float | None:
        access, worker = self._access, self._worker
        now, poll = access.loop.time(), worker.settings.poll
        others = [each for each in line if each.owner != worker.lease.worker]
        if not self._waiting:
            if self._holding and self._limit.concurrent:
                return math.inf
            if others or until_next <= 0 or worker.draining or not self._wrote_last:
                return None
            # Stay to delete the register, unless someone else has used it by then.
            return until_next
        if booked:
            return booked
        if not others:
            return math.inf
        if now - self._checked > poll:
            self._checked = now
            rows = await access.read(access.store.get, {each.run for each in others})
            owners = {(row.id, row.owner, row.epoch) for row in rows.values()}
            self._void = {each for each in others if each[1:] not in owners}
            return 0
        # The store does not announce documents. Look often while the line is moving.
        self._is_current = False
        return min(poll / 2, 0.002 + (now - self._moved) / 4)
