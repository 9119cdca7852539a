"""One round of work on some bounds: free slots, queue newcomers, and serve those who are next.

A waiter gets all of its bounds at once or none of them, so limits cannot deadlock, and no slot or
start is spent on a waiter that another bound holds back. A line that cannot be served is listed
under a bound that is in its way, and is not looked at until that bound opens. Lines that share a
bound take turns.

A run that this worker has loaded is admitted directly. Any other gets a reservation and a message
that wakes it, and is admitted by the worker that has it or loads it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import attrs

from tercet._engine.limits.places import Place
from tercet._engine.limits.records import (
    LINES,
    QUEUES,
    WAITERS,
    Bound,
    Line,
    Rank,
    Ticket,
    Transaction,
    line_id,
)
from tercet._engine.state.messages import InboxMessage
from tercet._engine.storage.access import StoreAccess
from tercet._journal import codec
from tercet.stores._protocol import ENDED, Post, Status

#: The seconds that a woken run has to take up its reservation. If no worker has loaded it by then,
#: others go ahead, and it gets its old rank back when it is loaded.
_RESERVATION = 5.0
#: A round serves at most this many, so that its batch stays small.
_MOST_STEPS = 200
#: A run with more tasks in a line lets this many runs go first after each of its turns. Going to
#: the back of a long line would mean loading the run again for every task.
_LET_PASS = 8


@attrs.define
class Requests:
    """What a worker wants of a round."""

    #: Places that are new, or may no longer be as the store has them.
    places: dict[Place, None] = attrs.Factory(dict)
    #: Tickets to give back, each with its line.
    returned: list[tuple[Line, Ticket]] = attrs.Factory(list)
    #: Bounds to read again and serve. True where their tickets are to be checked as well.
    bounds: dict[str, bool] = attrs.Factory(dict)
    #: Those of `bounds` whose numbers this worker's code has raised. The sweep repeats them.
    raised: list[Bound] = attrs.Factory(list)

    def __bool__(self) -> bool:
        return bool(self.places or self.returned or self.bounds)

    @property
    def named_bounds(self) -> list[str]:
        lines = [*(place.line for place in self.places), *(line for line, _ in self.returned)]
        return list(dict.fromkeys([*self.bounds, *(bound for line in lines for bound in line)]))


class Grant(NamedTuple):
    place: Place
    ticket: Ticket
    starts_at: float


class Round:
    """Works out the changes. Its results hold only if the transaction is then committed."""

    def __init__(
        self,
        access: StoreAccess,
        transaction: Transaction,
        take_place: Callable[[str, Line], Place | None],
    ) -> None:
        """`take_place` gives a run's place in a line if it can be served here, and unsettles it."""
        self.now = access.clock()
        self.grants: list[Grant] = []
        self.posts: list[Post] = []
        #: For each place that the round has dealt with, its document's name from now on.
        self.names: dict[Place, str | None] = {}
        #: Bounds that the round had no time to finish with.
        self.unfinished: list[str] = []
        self._token = access.token
        self._store = transaction
        self._records = transaction.records
        self._take_place = take_place
        self._granted: Counter[Place] = Counter()

    async def play(self, requests: Requests) -> None:
        for bound in requests.named_bounds:
            await self._store.record(bound)
        for raised in requests.raised:
            self._records[raised.id].set_numbers(raised)
        await self._give_back(requests.returned)
        await self._drop_void([bound for bound, check in requests.bounds.items() if check])
        places = sorted(requests.places, key=lambda each: (-each.row.priority, self._since(each)))
        for place in places:
            self._take_up(place)
        is_contended = any(record.has_queue for record in self._records.values())
        for place in places:
            while not is_contended and self._wants(place) and not self._in_the_way(place.line):
                self._grant(place)
        await self._queue([each for each in places if self._wants(each) or self.names[each]])
        await self._serve()

    def _wants(self, place: Place) -> bool:
        return len(place.waiters) > self._granted[place]

    def _since(self, place: Place) -> float:
        return next(iter(place.waiters)).since if place.waiters else self.now

    def _in_the_way(self, line: Line) -> str | None:
        """The bound that opens last, if any is closed."""
        last = max(reversed(line), key=lambda bound: self._records[bound].opens_at)
        return last if self._records[last].opens_at > self.now else None

    # Tickets.

    def _drop(self, bounds: Iterable[str], is_dropped: Callable[[Ticket], bool]) -> None:
        for bound in bounds:
            record = self._records[bound]
            record.tickets = [each for each in record.tickets if not is_dropped(each)]

    async def _give_back(self, returned: list[tuple[Line, Ticket]]) -> None:
        rows = await self._store.rows(ticket.run for _, ticket in returned if not ticket.token)
        for line, ticket in returned:
            # A run that has ended may have been retried since, and then keeps its own slot.
            if ticket.token or ticket.is_void(rows[ticket.run], self.now):
                self._drop(line, ticket.is_same)

    async def _drop_void(self, bounds: list[str]) -> None:
        runs = [each.run for bound in bounds for each in self._records[bound].tickets]
        rows = await self._store.rows(runs)
        self._drop(bounds, lambda ticket: ticket.is_void(rows[ticket.run], self.now))

    def _take_up(self, place: Place) -> None:
        """Give a place what its run has already: a reservation, or the run's own slots."""
        row, token = place.row, line_id(place.line)
        self.names[place] = place.name
        for bound in place.bounds:
            self._records[bound.id].set_numbers(bound)
            if place.for_run:
                self._records[bound.id].note_lane(bound.limit, row.lane)

        def is_kept(ticket: Ticket) -> bool:
            return ticket.run == row.id and (place.for_run or ticket.token == token)

        def is_outdated(ticket: Ticket) -> bool:
            return ticket.run == row.id and ticket.epoch is not None and ticket.epoch < row.epoch

        kept = {bound: any(map(is_kept, self._records[bound].tickets)) for bound in place.line}
        slots = [kept[bound.id] for bound in place.bounds if bound.concurrent]
        has_turn = all(kept.values()) or (place.for_run and bool(slots) and all(slots))
        self._drop(place.line, lambda ticket: is_kept(ticket) or is_outdated(ticket))
        if has_turn and self._wants(place):
            self._grant(place)

    def _grant(self, place: Place) -> None:
        row, records = place.row, [self._records[bound] for bound in place.line]
        ticket = Ticket("", row.id) if place.for_run else Ticket(self._token(6), row.id, row.epoch)
        starts_at = max(self.now, *(record.next_start for record in records))
        for record in records:
            if record.per_second:
                record.next_start = starts_at + 1 / record.per_second
            else:
                record.tickets.append(ticket)
        self._granted[place] += 1
        self.grants.append(Grant(place, ticket, starts_at))

    def _reserve(self, run: str, line: Line, rank: Rank) -> None:
        ticket = Ticket(line_id(line), run, expires=self.now + _RESERVATION)
        self._drop(line, ticket.is_same)
        for bound in line:
            self._records[bound].tickets.append(ticket)
        # The message's time puts the run ahead of newer ones that are due.
        self.posts.append(InboxMessage("nudge", min(rank.time, self.now), value=[*line]).post(run))

    # Lines.

    async def _queue(self, places: list[Place]) -> None:
        """Write or delete the documents of these places."""
        rows = await self._store.rows(place.row.id for place in places)
        for place in places:
            row = rows[place.row.id]
            # If the run has another owner by now, the document is that worker's.
            if row is not None and (row.epoch == place.row.epoch or row.status in ENDED):
                await self._move(place, is_served=self._granted[place] > 0)
            else:
                del self.names[place]

    async def _move(self, place: Place, is_served: bool) -> None:
        """Bring a place's document up to date. One that `is_served` lets some others go first."""
        store, run, line = self._store, place.row.id, place.line
        folder, old = f"{WAITERS}{line_id(line)}/", self.names.get(place, place.name)
        if old:
            store.put(old, None)
        self.names[place] = None
        if not self._wants(place):
            return
        rank = Rank.of(old) if old else Rank(place.row.priority, self._since(place))
        if is_served:
            others = [Rank.of(name) for name, _ in await store.first(folder, _LET_PASS)]
            times = [each.time + 1e-6 for each in others if each.priority == rank.priority]
            rank = rank._replace(time=max([rank.time, *times]))
        name = self.names[place] = rank.name(folder, run)
        store.put(name, codec.to_text(run), run)
        listing = await store.get(LINES + line_id(line))
        if listing is None or Rank.of(listing).priority < rank.priority:
            await self._list(line, rank)

    async def _list(self, line: Line, rank: Rank | None) -> None:
        """List a line under the bound that is in its way, or with no `rank`, under none."""
        store, records, pointer, name = self._store, self._records, LINES + line_id(line), None
        if old := await store.get(pointer):
            store.put(old, None)
            bound = old.removeprefix(QUEUES).partition("/")[0]
            records[bound].has_queue = bool(await store.first(f"{QUEUES}{bound}/"))
        if rank is not None:
            bound = self._in_the_way(line) or line[0]
            name = rank.name(f"{QUEUES}{bound}/", line_id(line))
            bounds = [[it, records[it].concurrent, records[it].per_second] for it in line]
            store.put(name, codec.to_text(bounds))
            records[bound].has_queue = True
        store.put(pointer, name)

    async def _serve(self) -> None:
        for step in range(_MOST_STEPS):
            listings = []
            for bound, record in self._records.items():
                if record.has_queue and record.opens_at <= self.now:
                    first = await self._store.first(f"{QUEUES}{bound}/")
                    record.has_queue = bool(first)
                    listings += [(name.rpartition("/")[2], text) for name, text in first]
            if not listings:
                return
            order, text = min(listings)
            bounds = [Bound(*each) for each in codec.from_text(text)]
            await self._serve_line(bounds, Rank.of(order), self.now + step * 1e-6)
        self.unfinished = [bound for bound, record in self._records.items() if record.has_queue]

    async def _serve_line(self, bounds: list[Bound], listed: Rank, now: float) -> None:
        line = tuple(each.id for each in bounds)
        store, folder = self._store, f"{WAITERS}{line_id(line)}/"
        for bound in bounds:
            record = await store.record(bound.id)
            # The record of a bound that nobody holds or is listed under has been deleted.
            if not (record.concurrent or record.per_second):
                record.set_numbers(bound)
        if self._in_the_way(line):
            return await self._list(line, listed)
        first = await store.first(folder)
        # A waiter of higher priority may have left the line since it was listed.
        if first and Rank.of(first[0][0]).priority == listed.priority:
            name, run = first[0]
            store.put(name, None)
            await self._serve_run(codec.from_text(run), line, Rank.of(name))
            first = await store.first(folder)
        await self._list(line, Rank(Rank.of(first[0][0]).priority, now) if first else None)

    async def _serve_run(self, run: str, line: Line, rank: Rank) -> None:
        row = (await self._store.rows([run]))[run]
        if row is None or row.status in ENDED or row.status is Status.HELD:
            return
        place = self._take_place(run, line)
        if place is None or place.row.epoch != row.epoch:
            self._reserve(run, line, rank)
            return
        if self._wants(place):
            self._grant(place)
        await self._move(place, is_served=True)
