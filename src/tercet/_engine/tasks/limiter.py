"""One attempt's way through its task's limits.

Limits whose scope is one run are kept in memory, and are taken in order of name. The others are
taken after them, all at once, from `SharedLimits`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from tercet._dsl.loop import Loop
from tercet._dsl.options import Limit
from tercet._engine.limits.places import Place
from tercet._engine.limits.records import Bound, Line, Ticket, bounds_of
from tercet._engine.limits.shared import SharedLimits
from tercet.stores._protocol import RunRow


class RunLimit:
    """A limit whose scope is one run, for one key."""

    def __init__(self, limit: Limit, loop: Loop) -> None:
        self.slots = loop.library.Semaphore(limit.concurrent) if limit.concurrent else None
        self._loop = loop
        self._spacing_lock = loop.library.Lock()
        self._spacing = 1 / limit.per_second if limit.per_second else 0
        self._next_start = 0.0

    async def wait_to_start(self) -> None:
        if self._spacing:
            async with self._spacing_lock:
                await self._loop.library.sleep_until(self._next_start)
                self._next_start = self._loop.time() + self._spacing


class LimitWaits:
    """What one loaded run's tasks wait for in limits. It is the `PlaceOwner` of their places."""

    def __init__(self, shared: SharedLimits, row: RunRow, wake: Callable[[], None]) -> None:
        self.shared = shared
        self.is_stopped = False
        #: How many attempts have not begun because they wait for a limit.
        self._stalled = 0
        #: Grows whenever the run is found idle, so an attempt can tell if that was while it waited.
        self.idle_spells = 0
        self._row = row
        self._wake = wake
        self._run_limits: dict[tuple[str, str], RunLimit] = {}
        #: The places in use, each with the names of its limits, and those that are not settled.
        self._places: dict[Place, tuple[str, ...]] = {}
        self._unsettled: set[Place] = set()
        #: How many places have each list of names. One run may wait for thousands of keys.
        self._kinds: dict[tuple[str, ...], int] = {}

    def __bool__(self) -> bool:
        return bool(self._places)

    def accounts_for(self, busy: int) -> bool:
        """Whether this many tasks are all stalled, and the store is sure to wake the run."""
        return bool(self._places) and not self._unsettled and busy <= self._stalled

    def note_idle(self) -> None:
        self.idle_spells += 1

    @property
    def names(self) -> Iterable[str]:
        """The names of the limits that are waited for."""
        return dict.fromkeys(name for names in self._kinds for name in names)

    def run_limit(self, limit: Limit, key: str) -> RunLimit:
        if (limit.name, key) not in self._run_limits:
            self._run_limits[limit.name, key] = RunLimit(limit, self.shared.access.loop)
        return self._run_limits[limit.name, key]

    def join(self, limiter: Limiter, bounds: Sequence[Bound], resuming: bool) -> Place:
        place = self.shared.find(self._row.id, tuple(each.id for each in bounds))
        if place is None:
            place = Place(self, self._row, bounds)
            self._places[place] = limiter.names
            self._kinds[limiter.names] = self._kinds.get(limiter.names, 0) + 1
            self._unsettled.add(place)
            self.shared.add(place)
        place.waiters[limiter] = None
        place.waiters.move_to_end(limiter, last=not resuming)
        return place

    def leave(self, limiter: Limiter, place: Place) -> None:
        """The attempt has been cancelled while it waited."""
        if not self.is_stopped:
            del place.waiters[limiter]
            if not place.waiters:
                self.shared.update(place)

    def give_back(self, line: Line, ticket: Ticket) -> None:
        self.shared.give_back(line, ticket)
        if place := self.shared.find(self._row.id, line):
            # The run may be next, so it does not become idle in between.
            self.shared.update(place)

    def place_changed(self, place: Place) -> None:
        if not place.is_settled:
            self._unsettled.add(place)
        else:
            self._unsettled.discard(place)
            if not place.waiters:
                names = self._places.pop(place)
                self._kinds[names] -= 1
                if not self._kinds[names]:
                    del self._kinds[names]
        self._wake()

    def count_stalled(self, change: int) -> None:
        self._stalled += change

    def stop(self) -> None:
        """The run is leaving this worker, and keeps its places in the store."""
        self.is_stopped = True
        for place in self._places:
            self.shared.forget(place)


class Limiter:
    def __init__(self, keys: Mapping[Limit, str], waits: LimitWaits, since: float) -> None:
        """`keys` has the key for each limit, and `since` is the time that the attempt was due."""
        shared = {limit: key for limit, key in keys.items() if limit.scope == "fleet"}
        own = sorted(keys.keys() - shared.keys(), key=lambda limit: limit.name)
        self.since = since
        self.names = tuple(limit.name for limit in shared)
        self._waits = waits
        self._access = waits.shared.access
        self._bounds = bounds_of("task", shared) if shared else []
        self._run_limits = [waits.run_limit(limit, keys[limit]) for limit in own]
        self._is_stalled = False
        #: What gives back each slot that is held.
        self._held: list[Callable[[], object]] = []

    async def acquire(self, resuming: bool) -> None:
        """Wait for the slots. An attempt that is `resuming` has counted toward rates already."""
        try:
            for each in self._run_limits:
                if each.slots is not None:
                    self.set_stalled(not resuming)
                    await each.slots.acquire()
                    self.set_stalled(False)
                    self._held.append(each.slots.release)
            if bounds := [each for each in self._bounds if each.concurrent or not resuming]:
                await self._wait_in_line(bounds, resuming)
            for each in () if resuming else self._run_limits:
                await each.wait_to_start()
        except BaseException:
            self.set_stalled(False)
            self.release()
            raise

    async def _wait_in_line(self, bounds: Sequence[Bound], resuming: bool) -> None:
        access, waits = self._access, self._waits
        if waits.is_stopped:
            # The attempt has been cancelled, and a place for it would outlast its run here.
            await access.loop.library.sleep_forever()
        self._admitted = access.loop.library.Event()
        self._place = waits.join(self, bounds, resuming)
        self.set_stalled(not resuming)
        access.driver.count_executing(-1)
        try:
            await self._admitted.wait()
        finally:
            access.driver.count_executing(1)
            if not self._admitted.is_set():
                waits.leave(self, self._place)
        if (delay := self._starts_at - access.clock()) > 0:
            await access.loop.library.sleep(delay)

    def set_stalled(self, is_stalled: bool) -> None:
        """Whatever ends the wait says so at once, or the run could seem idle until this wakes."""
        self._waits.count_stalled(is_stalled - self._is_stalled)
        self._is_stalled = is_stalled

    def admit(self, ticket: Ticket, starts_at: float) -> None:
        self.set_stalled(False)
        self._starts_at, line = starts_at, self._place.line
        if any(each.concurrent for each in self._bounds):
            self._held.append(lambda: self._waits.give_back(line, ticket))
        self._admitted.set()

    def release(self) -> None:
        while self._held:
            self._held.pop()()
