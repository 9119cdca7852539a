"""One worker's side of all the limits that workers share.

Requests are collected by `Limit` and key, and each collection has a task that plays one `Round`
after another for as long as there are any. Nothing polls for a waiter: whoever frees a slot serves
the next, and whoever books a start sets an alarm for the next. The sweep makes up for a worker that
died before it did either. Its cost does not depend on the number of waiters.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import heapq
import logging
import math
from collections.abc import Callable

from trio.lowlevel import enable_ki_protection

from tercet._engine.limits.backlogs import Backlogs
from tercet._engine.limits.deadlocks import break_deadlocks
from tercet._engine.limits.places import Place
from tercet._engine.limits.records import BOUNDS, BoundRecord, Line, Ticket, Transaction, line_id
from tercet._engine.limits.redeploys import LimitsOf, Redeploys
from tercet._engine.limits.round import Requests, Round
from tercet._engine.storage.access import StoreAccess
from tercet._errors import StoreError, TercetError
from tercet.stores._protocol import Document

_log = logging.getLogger("tercet")

#: The most records that a worker remembers, to save a read where nobody else has changed them.
_REMEMBERED = 2000
#: The seconds for which it does not trust those records after a round has been refused.
_NO_GUESSES = 2.0
#: The seconds between two sweeps, and the bytes of records that each reads.
_SWEEP_SECONDS, _SWEEP_BYTES = 1.0, 32_000
#: A run that has not asked for its reservation this many seconds after the news does not want it.
_DECLINE_AFTER = 0.25


def _group_of(bound: str) -> str:
    """The two bounds of one limit and key share a task, as do lines with the same first bound."""
    return bound[:-1]


class SharedLimits:
    def __init__(
        self, access: StoreAccess, posted: Callable[[str], None], limits_of: LimitsOf
    ) -> None:
        """`posted` is called with the id of each run that this has sent a message to."""
        self.access = access
        #: By run and then by line.
        self.places: dict[str, dict[Line, Place]] = {}
        self.backlogs = Backlogs(access.loop.time)
        self._is_stopping = False
        self._posted = posted
        self._redeploys = Redeploys(access, limits_of, posted)
        #: The requests for the next round of each group that has a task.
        self._requests: dict[str, Requests] = {}
        self._remembered: dict[str, Document] = {}
        #: The loop's time before which rounds read their records, since a round was refused.
        self._guess_from = -math.inf
        #: By run and line, what gives back a reservation that the run has yet to ask for.
        self._declines: dict[tuple[str, Line], Callable[[], None]] = {}
        #: By bound, when to serve it next and in which group. The heap may have outdated items.
        self._alarms: dict[str, tuple[float, str]] = {}
        self._alarm_heap: list[tuple[float, str]] = []
        self._sweep_from: str | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._requests)

    def stop(self) -> None:
        """Leave the alarms and the sweep to other workers."""
        self._is_stopping = True

    # What runs ask for.

    def find(self, run_id: str, line: Line) -> Place | None:
        return self.places.get(run_id, {}).get(line)

    def add(self, place: Place) -> None:
        self.places.setdefault(place.row.id, {})[place.line] = place
        if decline := self._declines.pop((place.row.id, place.line), None):
            self.access.driver.timers.clear(decline)
        self.update(place)

    def forget(self, place: Place) -> None:
        """Drop a place from memory, and leave the store as it is."""
        places = self.places.get(place.row.id, {})
        if places.get(place.line) is place:
            del places[place.line]
            if not places:
                del self.places[place.row.id]

    def update(self, place: Place) -> None:
        """Have the next round serve this place if it can, and otherwise store it as it is now."""
        place.set_settled(False)
        self._requests_of(place.line[0]).places[place] = None

    def give_back(self, line: Line, ticket: Ticket) -> None:
        self._requests_of(line[0]).returned.append((line, ticket))

    def notice_turn(self, run_id: str, line: Line) -> None:
        """A message says that a run which is loaded here has a reservation."""

        def decline() -> None:
            if self._declines.pop((run_id, line), None):
                self.give_back(line, Ticket(line_id(line), run_id))

        if place := self.find(run_id, line):
            self.update(place)
        elif (run_id, line) not in self._declines:
            # The run has just been loaded, and its tasks have yet to ask again. Or they are gone.
            self._declines[run_id, line] = decline
            self.access.driver.timers.set(decline, _DECLINE_AFTER)

    async def holders(self, bound: str) -> set[str]:
        """The runs that have a slot in a bound."""
        record = await Transaction(self.access, {}).record(bound)
        return {each.run for each in record.tickets if each.expires is None}

    # Rounds.

    def _requests_of(self, bound: str) -> Requests:
        group = _group_of(bound)
        if group not in self._requests:
            self._requests[group] = Requests()
            self.access.driver.soon(functools.partial(self._start, group))
        return self._requests[group]

    def _start(self, group: str) -> None:
        # Not in the context of a task that happens to be making the driver's pass.
        contextvars.Context().run(self.access.loop.group.start_soon, self._play_rounds, group)

    @enable_ki_protection
    async def _play_rounds(self, group: str) -> None:
        access = self.access
        while (requests := self._requests[group]) and not access.closed:
            self._requests[group] = Requests()
            try:
                await self._play(group, requests)
            except TercetError as error:
                if not access.closed:
                    _log.warning("Cannot reach the limits in the store: %s", error)
                    await access.loop.library.sleep(1)
        del self._requests[group]
        access.driver.recheck()

    async def _play(self, group: str, requests: Requests) -> None:
        access, taken = self.access, dict(requests.places)
        # A run that has stopped still has to take a place out of the store if it has left it.
        requests.places = {it: None for it in taken if not (it.owner.is_stopped and it.waiters)}

        def take_place(run_id: str, line: Line) -> Place | None:
            place = self.find(run_id, line)
            # A place is changed by one round at a time, which is one of its own group's.
            if place is None or _group_of(line[0]) != group:
                return None
            place.set_settled(False)
            taken[place] = None
            return place

        transaction = Transaction(access, self._guesses(requests))
        played = Round(access, transaction, take_place)
        is_done = False
        try:
            await played.play(requests)
            batch, records = transaction.conclude(played.now)
            is_done = not batch or await access.write([*batch, *played.posts]) is None
        except StoreError:
            # The write may have got through.
            requests.returned += [(each.place.line, each.ticket) for each in played.grants]
            raise
        finally:
            for bound in transaction.records:
                self._remembered.pop(bound, None)
            if not is_done:
                self._ask_again(group, requests, taken)
        if is_done:
            self._remember(group, records, transaction.records)
            self._requests[group].bounds.update(dict.fromkeys(played.unfinished, False))
            self._announce(played, self._requests[group])

    def _guesses(self, requests: Requests) -> dict[str, Document | None]:
        """With no reason to think that others use the bounds, a round begins with no read."""
        if requests.bounds or self.access.loop.time() < self._guess_from:
            return {}
        return {bound: self._remembered.get(bound) for bound in requests.named_bounds}

    def _ask_again(self, group: str, failed: Requests, taken: dict[Place, None]) -> None:
        self._guess_from = self.access.loop.time() + _NO_GUESSES
        requests = self._requests[group]
        requests.places = taken | requests.places
        requests.returned += failed.returned
        for bound in failed.named_bounds:
            requests.bounds[bound] = failed.bounds.get(bound) or requests.bounds.get(bound, False)

    def _remember(
        self, group: str, stored: dict[str, Document | None], records: dict[str, BoundRecord]
    ) -> None:
        for bound, document in stored.items():
            if document is not None:
                self._remembered[bound] = document
                self._set_alarm(bound, records[bound].due_at, group)
            else:
                self._alarms.pop(bound, None)
        while len(self._remembered) > _REMEMBERED:
            del self._remembered[next(iter(self._remembered))]

    def _announce(self, played: Round, upcoming: Requests) -> None:
        for place, ticket, starts_at in played.grants:
            if place.waiters and not place.owner.is_stopped:
                place.waiters.popitem(last=False)[0].admit(ticket, starts_at)
            else:
                self.give_back(place.line, ticket)
        for place, name in played.names.items():
            if not name:
                self.backlogs.left(place.row.fair_key)
            elif not place.name:
                self.backlogs.joined(place.row.fair_key)
            place.name = name
            if place in upcoming.places or place.owner.is_stopped:
                continue
            if bool(place.waiters) != bool(name):
                # A waiter has come or gone during the round.
                self.update(place)
                continue
            if not name:
                self.forget(place)
            place.set_settled(True)
        for post in played.posts:
            self._posted(post.run)

    # Alarms, which follow the engine's clock.

    def _set_alarm(self, bound: str, when: float, group: str) -> None:
        if when == math.inf:
            self._alarms.pop(bound, None)
        elif self._alarms.get(bound, (None,))[0] != when:
            self._alarms[bound] = when, group
            heapq.heappush(self._alarm_heap, (when, bound))
            self.access.driver.timers.set(self.ring_alarms, when - self.access.clock())

    @property
    def next_alarm(self) -> float:
        heap = self._alarm_heap
        while heap and self._alarms.get(heap[0][1], (None,))[0] != heap[0][0]:
            heapq.heappop(heap)
        return heap[0][0] if heap else math.inf

    def ring_alarms(self) -> None:
        if self._is_stopping:
            return
        while (delay := self.next_alarm - self.access.clock()) <= 0:
            _, bound = heapq.heappop(self._alarm_heap)
            _, group = self._alarms.pop(bound)
            self._requests_of(f"{group}r").bounds.setdefault(bound, False)
        if delay < math.inf:
            self.access.driver.timers.set(self.ring_alarms, max(delay, 0.001))

    # The sweep.

    def sweep_soon(self) -> None:
        """Sweep from now on, until the worker stops."""
        self.access.driver.timers.set(self._start_sweep, _SWEEP_SECONDS)

    def _start_sweep(self) -> None:
        if not self._is_stopping:
            self.access.loop.group.start_soon(self._sweep)

    @enable_ki_protection
    async def _sweep(self) -> None:
        """Look through a page of records for void tickets, alarms, new limits and deadlocks."""
        access, store = self.access, self.access.store
        # The worker reports a store that fails when it looks for runs.
        with contextlib.suppress(TercetError):
            page = await access.read(store.list_documents, BOUNDS, self._sweep_from, _SWEEP_BYTES)
            found = {it.name.removeprefix(BOUNDS): BoundRecord.load(it.text) for it in page.items}
            runs = {ticket.run for record in found.values() for ticket in record.tickets}
            rows = await access.read(store.get, runs) if runs else {}
            self._sweep_from, now = page.cursor, access.clock()
            for bound, record in found.items():
                if any(each.is_void(rows.get(each.run), now) for each in record.tickets):
                    self._requests_of(bound).bounds[bound] = True
                elif bound not in self._alarms:
                    self._set_alarm(bound, record.due_at, _group_of(bound))
            for bound, record in found.items():
                if record.has_queue and (raised := await self._redeploys.review(bound, record)):
                    requests = self._requests_of(bound)
                    requests.bounds.setdefault(bound, False)
                    requests.raised.append(raised)
            await break_deadlocks(access, found, rows, self._posted)
        self.sweep_soon()
