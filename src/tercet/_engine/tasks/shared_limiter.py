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

    def __init__(self, limit: Limit, key: str, host: LoadedRun) -> None:
        worker, row = host.worker, host.row
        self.ticket = Ticket(worker.link.token(6), row.id, worker.lease.worker, row.epoch)
        self.is_rated = True
        self.starts_at = 0.0
        self.admitted = worker.link.loop.library.Event()
        self._limit = limit
        self._name = (limit.name, key)
        self._worker = worker
        self._host = host

    async def acquire(self, resuming: bool) -> None:
        worker, link = self._worker, self._worker.link
        library = link.loop.library
        if resuming and self._limit.concurrent is None:
            return
        self.is_rated = not resuming
        self.admitted = library.Event()
        line = worker.lines.get(self._name) or LimitQueue(self._name, worker)
        line.join(self, self._limit)
        # A worker that is stopping need not wait for an attempt that has not begun.
        link.executing -= not resuming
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
            link.executing += not resuming

    async def _turn(self) -> None:
        loop = self._worker.link.loop
        await self.admitted.wait()
        if self.starts_at > loop.time():
            await loop.library.sleep_until(self.starts_at)

    async def _stall(self) -> None:
        """Wait with the run pending, so that it is not blamed if its worker dies meanwhile."""
        host = self._host
        host.tenure.stalled += 1
        host.wake()
        try:
            await self._turn()
        finally:
            host.tenure.stalled -= 1
            host.wake()
        running = host.link.loop.library.Event()
        host.do(functools.partial(host.tenure.resume, running.set))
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
        self._link = link = worker.link
        self._waiting: dict[SharedLimiter, None] = {}
        self._holding: dict[SharedLimiter, None] = {}
        # A guess, which saves a read where nobody else uses the limit.
        self._register = VersionedValue.absent(link, "limit", *name)
        self._is_current = True
        self._wrote_last = False
        self._flag = Flag(link.loop)
        self._void: set[Ticket] = set()
        self._booked_until = self._moved = 0.0
        self._checked = -math.inf
        self._run: str | None = None
        worker.lines[name] = self
        # Not in the context of the task that happens to come first.
        contextvars.Context().run(link.loop.group.start_soon, self._serve)

    @property
    def has_litter(self) -> bool:
        """Whether the stored line still has some that this worker has given up."""
        line, _ = self._register.value or ([], 0)
        mine = {each[0] for each in line if each[2] == self._worker.lease.worker}
        return bool(mine - {gate.ticket.token for gate in self._holding})

    def join(self, gate: SharedLimiter, limit: Limit) -> None:
        self._limit = limit
        self._waiting[gate] = None
        self.poke()

    def leave(self, gate: SharedLimiter) -> None:
        self._waiting.pop(gate, None)
        self._holding.pop(gate, None)
        self.poke()

    def poke(self) -> None:
        self._moved = self._link.loop.time()
        self._flag.set()

    async def _serve(self) -> None:
        library = self._link.loop.library
        while True:
            try:
                pause = await self._settle()
            except TercetError as error:
                if self._link.closed:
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
        link = self._link
        if not self._is_current:
            before, self._register = self._register, await self._register.reread(link)
            self._is_current = True
            if before.text != self._register.text:
                self._moved, self._wrote_last = link.loop.time(), False
        stored, next_start = self._register.value or ([], 0)
        line = self._arrange([Ticket(*each) for each in stored])
        now = link.clock()
        booked = max(0, self._booked_until - link.loop.time())
        admitted, next_start = self._admit(line, next_start, now, may_book=not booked)
        value = [[list(each) for each in line], next_start] if line or next_start > now else None
        if value != self._register.value:
            # A register that its last user had no chance to delete is purged with a run.
            run = next((each.ticket.run for each in admitted), None)
            self._run = line[-1].run if line else run or self._run
            register, batch = self._register.change(link, value, self._run)
            if await link.write(batch) is not None:
                self._is_current = False
                return 0
            self._register, self._wrote_last = register, True
        elif not admitted:
            return await self._pause(line, next_start - now, booked)
        # In the loop's time, which a test's clock does not move.
        offset = link.loop.time() - link.clock()
        for gate, start in admitted.items():
            if gate in self._waiting:
                self._holding[gate] = self._waiting.pop(gate)
                gate.starts_at = start + offset
                self._booked_until = max(self._booked_until, gate.starts_at)
                gate.admitted.set()
        return 0

    def _arrange(self, stored: list[Ticket]) -> list[Ticket]:
        """The line, without tickets that are given up or void, and with this worker's new ones."""
        places = self._limit.concurrent
        if places is None:
            return []
        me = self._worker.lease.worker
        held = [gate.ticket for gate in self._holding]
        mine = [*held, *(gate.ticket for gate in itertools.islice(self._waiting, places))]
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
        for gate in itertools.islice(self._waiting, places or bookings):
            if places and gate.ticket not in placed:
                break
            if not (rate and gate.is_rated):
                admitted[gate] = now
            elif bookings:
                bookings -= 1
                admitted[gate] = max(now, next_start)
                next_start = admitted[gate] + 1 / rate
        return admitted, next_start

    async def _pause(self, line: list[Ticket], until_next: float, booked: float) -> float | None:
        link, worker = self._link, self._worker
        now, poll = link.loop.time(), worker.settings.poll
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
            rows = await link.read(link.store.get, {each.run for each in others})
            owners = {(row.id, row.owner, row.epoch) for row in rows.values()}
            self._void = {each for each in others if each[1:] not in owners}
            return 0
        # The store does not announce documents. Look often while the line is moving.
        self._is_current = False
        return min(poll / 2, 0.002 + (now - self._moved) / 4)
