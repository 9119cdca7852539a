"""A `Limit` across every worker on a store, kept in one `VersionedValue` per name and key in use.

The value holds a queue of tickets, of which the first `concurrent` have a slot, and the time at
which the next attempt may start. A ticket names its run's owner and epoch, so it is void as soon as
that worker loses the run, and needs no heartbeat. A worker puts only a few tickets in the queue and
books only the next moment's starts, so that a worker with a long backlog cannot starve the others.
"""

from __future__ import annotations

import contextvars
import itertools
import logging
import math
from typing import NamedTuple

from tercet._dsl.loop import Flag
from tercet._dsl.options import Limit
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.versioned_value import VersionedValue
from tercet._engine.tasks.events import MarkRunning
from tercet._engine.tasks.owner import AttemptOwner, Tracker
from tercet._errors import TercetError

_log = logging.getLogger("tercet")

#: A worker books at most this many seconds' worth of starts at a time.
_BOOKING = 0.1
#: A wait of more seconds than this shows in the run's status.
_STALL_SECONDS = 0.25


class Ticket(NamedTuple):
    token: str
    run: str
    owner: str
    epoch: int


class SharedLimits:
    """One worker's side of all the shared limits."""

    def __init__(self, access: StoreAccess, worker_id: str, poll: float) -> None:
        self.access = access
        self.worker_id = worker_id
        self.poll = poll
        #: Set once the worker is stopping, after which no new attempt is let through.
        self.is_stopping = False
        #: By the limit's name and key.
        self.queues: dict[tuple[str, str], LimitQueue] = {}

    def queue_for(self, name: tuple[str, str]) -> LimitQueue:
        if name not in self.queues:
            self.queues[name] = LimitQueue(name, self)
        return self.queues[name]

    def forget(self, name: tuple[str, str]) -> None:
        del self.queues[name]

    def stop(self) -> None:
        self.is_stopping = True

    @property
    def has_stale_tickets(self) -> bool:
        return any(queue.has_stale_tickets for queue in self.queues.values())


class SharedLimiter:
    """One attempt's way through a shared limit."""

    def __init__(
        self, limit: Limit, key: str, limits: SharedLimits, owner: AttemptOwner, tracker: Tracker
    ) -> None:
        self.ticket = Ticket(
            limits.access.token(6), owner.row.id, limits.worker_id, owner.row.epoch
        )
        self.is_rated = True
        self.starts_at = 0.0
        self.admitted = limits.access.loop.library.Event()
        self._limit = limit
        self._name = (limit.name, key)
        self._limits = limits
        self._owner = owner
        self._tracker = tracker

    async def acquire(self, resuming: bool) -> None:
        limits, access = self._limits, self._limits.access
        library = access.loop.library
        if resuming and self._limit.concurrent is None:
            return
        self.is_rated = not resuming
        self.admitted = library.Event()
        queue = limits.queue_for(self._name)
        queue.join(self, self._limit)
        # A worker that is stopping need not wait for an attempt that has not begun.
        access.driver.count_executing(-(not resuming))
        try:
            with library.move_on_after(_STALL_SECONDS) as patience:
                await self._wait_for_slot()
            if patience.cancelled_caught:
                await self._stall()
            if limits.is_stopping and not resuming:
                self.release()
                await library.sleep_forever()
        except BaseException:
            self.release()
            raise
        finally:
            access.driver.count_executing(not resuming)

    def admit(self, starts_at: float) -> None:
        """The attempt has a slot, and may start at this time of the loop."""
        self.starts_at = starts_at
        self.admitted.set()

    async def _wait_for_slot(self) -> None:
        loop = self._limits.access.loop
        await self.admitted.wait()
        if self.starts_at > loop.time():
            await loop.library.sleep_until(self.starts_at)

    async def _stall(self) -> None:
        """Wait with the run pending, so that it is not blamed if its worker dies meanwhile."""
        self._tracker.count_stalled(1)
        self._owner.wake()
        try:
            await self._wait_for_slot()
        finally:
            self._tracker.count_stalled(-1)
            self._owner.wake()
        running = self._limits.access.loop.library.Event()
        self._owner.post(MarkRunning(running.set))
        await running.wait()

    def release(self) -> None:
        if queue := self._limits.queues.get(self._name):
            queue.leave(self)


class LimitQueue:
    """This worker's side of one limit. It lasts while the worker has tickets or bookings there."""

    _limit: Limit

    def __init__(self, name: tuple[str, str], limits: SharedLimits) -> None:
        self._name = name
        self._limits = limits
        self._access = access = limits.access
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
        # Not in the context of the task that happens to come first.
        contextvars.Context().run(access.loop.group.start_soon, self._serve)

    @property
    def has_stale_tickets(self) -> bool:
        """Whether the stored queue still has tickets that this worker has given up."""
        queue, _ = self._stored.value or ([], 0)
        mine = {each[0] for each in queue if each[2] == self._limits.worker_id}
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
            # A worker that is stopping waits for its stale tickets to go.
            self._access.driver.recheck()
            if pause is None:
                self._limits.forget(self._name)
                return
            if pause:
                with library.move_on_after(pause):
                    await self._flag.wait()

    async def _settle(self) -> float | None:
        """Bring the stored value up to date. Returns the seconds to pause, or None if done."""
        access = self._access
        if not self._is_current:
            before, self._stored = self._stored, await self._stored.reread(access)
            self._is_current = True
            if before.text != self._stored.text:
                self._moved, self._wrote_last = access.loop.time(), False
        stored, next_start = self._stored.value or ([], 0)
        queue = self._arrange([Ticket(*each) for each in stored])
        now = access.clock()
        booked = max(0, self._booked_until - access.loop.time())
        admitted, next_start = self._admit(queue, next_start, now, may_book=not booked)
        value = [[list(each) for each in queue], next_start] if queue or next_start > now else None
        if value != self._stored.value:
            # A value that its last user had no chance to delete is purged with a run.
            run = next((each.ticket.run for each in admitted), None)
            self._purge_with = queue[-1].run if queue else run or self._purge_with
            stored_value, batch = self._stored.change(access, value, self._purge_with)
            if await access.write(batch) is not None:
                self._is_current = False
                return 0
            self._stored, self._wrote_last = stored_value, True
        elif not admitted:
            return await self._pause(queue, next_start - now, booked)
        # In the loop's time, which a test's clock does not move.
        offset = access.loop.time() - access.clock()
        for limiter, start in admitted.items():
            if limiter in self._waiting:
                self._holding[limiter] = self._waiting.pop(limiter)
                limiter.admit(start + offset)
                self._booked_until = max(self._booked_until, limiter.starts_at)
        return 0

    def _arrange(self, stored: list[Ticket]) -> list[Ticket]:
        """The queue, without tickets that are given up or void, and with this worker's new ones."""
        slots = self._limit.concurrent
        if slots is None:
            return []
        me = self._limits.worker_id
        held = [limiter.ticket for limiter in self._holding]
        mine = [*held, *(limiter.ticket for limiter in itertools.islice(self._waiting, slots))]
        kept, known = set(mine), set(stored)
        return [
            *(each for each in held if each not in known),
            *(e for e in stored if (e in kept if e.owner == me else e not in self._void)),
            *(each for each in mine[len(held) :] if each not in known),
        ]

    def _admit(
        self, queue: list[Ticket], next_start: float, now: float, may_book: bool
    ) -> tuple[dict[SharedLimiter, float], float]:
        """The attempts that may start, each with its time, and the time of the next start."""
        slots, rate = self._limit.concurrent, self._limit.per_second
        placed = set(queue[:slots])
        bookings = math.ceil(rate * _BOOKING) if rate and may_book else 0
        admitted = {}
        for limiter in itertools.islice(self._waiting, slots or bookings):
            if slots and limiter.ticket not in placed:
                break
            if not (rate and limiter.is_rated):
                admitted[limiter] = now
            elif bookings:
                bookings -= 1
                admitted[limiter] = max(now, next_start)
                next_start = admitted[limiter] + 1 / rate
        return admitted, next_start

    async def _pause(self, queue: list[Ticket], until_next: float, booked: float) -> float | None:
        access, limits = self._access, self._limits
        now, poll = access.loop.time(), limits.poll
        others = [each for each in queue if each.owner != limits.worker_id]
        if not self._waiting:
            if self._holding and self._limit.concurrent:
                return math.inf
            if others or until_next <= 0 or limits.is_stopping or not self._wrote_last:
                return None
            # Stay to delete the value, unless another worker has used it by then.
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
        # The store does not announce documents. Look often while the queue is moving.
        self._is_current = False
        return min(poll / 2, 0.002 + (now - self._moved) / 4)
