"""The stored form of limits, and a transaction that reads and changes it.

A **bound** is one number of one `Limit` for one key: its `concurrent` or its `per_second`. A
**line** is the runs that wait for the same bounds. There are four kinds of document, each of which
exists only while it is needed:

* `bounds/BOUND` is a `BoundRecord`: who has the slots, or when the next start is allowed.
* `waiters/LINE/RANK` is one run's place in a line.
* `queues/BOUND/RANK` lists a line under one of the bounds that it waits for, and has all of them.
* `lines/LINE` has the name of that listing. Each line with waiters has exactly one.

Names sort in the order of service, so finding who is next is one short read. Only a `BoundRecord`
is written with a version check, and every transaction that changes a line writes the records of
all the line's bounds. That makes the transactions serializable.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias

import attrs

from tercet._dsl.options import Limit
from tercet._engine.storage.access import StoreAccess
from tercet._journal import codec
from tercet._journal.commands import digest
from tercet._limits import MAX_PRIORITY
from tercet.stores._protocol import ENDED, Document, Lane, Operation, Put, RunRow

PREFIX = "limits/"
BOUNDS, WAITERS, QUEUES, LINES = (
    f"{PREFIX}{kind}/" for kind in ("bounds", "waiters", "queues", "lines")
)
#: A start is booked at most this many seconds ahead, so a high rate needs few writes.
BOOKING = 0.1
#: A rate's record is deleted this many seconds after it has ceased to matter, unless used again.
_LINGER = 1.0
#: The bytes of text in the first page that is read of a line or a queue. Each next one doubles.
_FIRST_PAGE = 256

#: The ids of a line's bounds. Those that many keys share come first.
Line: TypeAlias = tuple[str, ...]


class Bound(NamedTuple):
    """Exactly one of the two numbers is set."""

    id: str
    concurrent: int | None
    per_second: float | None
    #: The name of its `Limit`.
    limit: str = ""


def bounds_of(kind: Literal["task", "run"], keys: Mapping[Limit, str]) -> list[Bound]:
    """The bounds of these limits, each for its key, in the order of a `Line`."""
    bounds = []
    for limit in sorted(keys, key=lambda each: (each.key is not None, each.name)):
        stem = digest(kind, limit.name, keys[limit], size=16)
        if limit.concurrent:
            bounds.append(Bound(f"{stem}c", limit.concurrent, None, limit.name))
        if limit.per_second:
            bounds.append(Bound(f"{stem}r", None, limit.per_second, limit.name))
    return bounds


def line_id(line: Line) -> str:
    return digest(*line, size=16)


class Rank(NamedTuple):
    """Who goes first: the higher priority, and then the earlier time."""

    priority: int
    time: float

    def name(self, folder: str, owner: str) -> str:
        order = f"{MAX_PRIORITY - self.priority:04x}{round(max(self.time, 0) * 1e6):016x}"
        return f"{folder}{order}{digest(owner, size=8)}"

    @classmethod
    def of(cls, name: str) -> Rank:
        order = name.rpartition("/")[2]
        return cls(MAX_PRIORITY - int(order[:4], 16), int(order[4:20], 16) / 1e6)


class Ticket(NamedTuple):
    """A run's hold on one slot. It is void without a heartbeat: see `is_void`."""

    #: Random for a task's attempt, empty for a run's own slot, and the line's id for a reservation.
    token: str
    run: str
    #: For a task's attempt, the epoch of its run.
    epoch: int | None = None
    #: Set on a reservation, which keeps a slot or a start for a run that is being woken.
    expires: float | None = None

    def is_same(self, other: Ticket) -> bool:
        return (self.token, self.run) == (other.token, other.run)

    def is_void(self, row: RunRow | None, now: float) -> bool:
        if row is None or row.status in ENDED:
            return True
        return self.epoch not in (None, row.epoch) or (self.expires or math.inf) <= now


@attrs.define
class BoundRecord:
    concurrent: int | None = None
    per_second: float | None = None
    #: A rate has only reservations here.
    tickets: list[Ticket] = attrs.Factory(list)
    next_start: float = 0
    #: False only if no line is listed under the bound.
    has_queue: bool = False
    #: For a bound on runs: its limit's name, and the lanes that have asked for it, the latest last.
    limit: str = ""
    lanes: list[Lane] = attrs.Factory(list)

    @classmethod
    def load(cls, text: str) -> BoundRecord:
        concurrent, per_second, tickets, next_start, has_queue, *more = codec.from_text(text)
        record = cls(concurrent, per_second, [Ticket(*it) for it in tickets], next_start, has_queue)
        if more:
            record.limit, record.lanes = more[0], [Lane(*it) for it in more[1:]]
        return record

    def dump(self, now: float) -> str | None:
        """None if nothing is worth keeping."""
        if not (self.tickets or self.has_queue or self.next_start > now):
            return None
        tickets = [list(each) for each in self.tickets]
        fields = [self.concurrent, self.per_second, tickets, self.next_start, self.has_queue]
        more = [self.limit, *(list(each[:3]) for each in self.lanes)] if self.lanes else []
        return codec.to_text([*fields, *more])

    def set_numbers(self, bound: Bound) -> None:
        if self.next_start and self.per_second and bound.per_second:
            # The last start was spaced by the old rate.
            self.next_start += 1 / bound.per_second - 1 / self.per_second
        self.concurrent, self.per_second = bound.concurrent, bound.per_second

    def note_lane(self, limit: str, lane: Lane) -> None:
        lane = Lane(*lane[:3])
        self.limit, self.lanes = limit, [*(each for each in self.lanes if each != lane), lane]

    @property
    def opens_at(self) -> float:
        """The time from which one more may be let through, unless the tickets change."""
        if self.per_second is None:
            return math.inf if len(self.tickets) >= (self.concurrent or 1) else 0
        reserved = len(self.tickets) / self.per_second
        return math.inf if reserved > BOOKING else self.next_start + reserved - BOOKING

    @property
    def due_at(self) -> float:
        """When a worker should next serve the queue, or else delete the record."""
        if self.has_queue:
            return self.opens_at + BOOKING / 2
        return math.inf if self.tickets else self.next_start + _LINGER


async def delete_spent_records(access: StoreAccess) -> None:
    """A rate's record outlasts its last use, and no worker may have been left to delete it."""
    cursor = None
    while True:
        page = await access.read(access.store.list_documents, BOUNDS, cursor)
        spent = [it for it in page.items if BoundRecord.load(it.text).dump(access.clock()) is None]
        if spent:
            # If this is refused, a worker is using the records, and its sweep deletes them.
            await access.write([Put(it.name, None, it.version) for it in spent])
        if (cursor := page.cursor) is None:
            return


@attrs.define
class _Folder:
    """The start of a line or a queue, as a transaction has read and changed it."""

    names: list[str] = attrs.Factory(list)
    #: The store has been read up to this name. None once it has been read to the end.
    read_to: str | None = ""
    page_bytes: int = _FIRST_PAGE


class Transaction:
    """Reads documents as they are asked for, and collects the changes into one batch."""

    def __init__(self, access: StoreAccess, guesses: Mapping[str, Document | None]) -> None:
        """`guesses` has, by bound, a record to assume. If one is wrong, the batch is refused."""
        self.records: dict[str, BoundRecord] = {}
        self._access = access
        self._guesses = guesses
        self._stored: dict[str, Document | None] = {}
        self._texts: dict[str, str | None] = {}
        self._changes: dict[str, Put] = {}
        self._folders: dict[str, _Folder] = {}
        self._rows: dict[str, RunRow | None] = {}

    async def _read(self, name: str) -> Document | None:
        page = await self._access.glance(self._access.store.list_documents, name)
        return next(iter(page.items), None)

    async def record(self, bound: str) -> BoundRecord:
        if bound not in self.records:
            is_guessed = bound in self._guesses
            stored = self._guesses[bound] if is_guessed else await self._read(BOUNDS + bound)
            self._stored[bound], self._rows = stored, {}
            self.records[bound] = BoundRecord.load(stored.text) if stored else BoundRecord()
        return self.records[bound]

    async def rows(self, ids: Iterable[str]) -> Mapping[str, RunRow | None]:
        """At least these runs' rows, none of which is older than the records read so far."""
        if missing := set(ids) - self._rows.keys():
            found = await self._access.glance(self._access.store.get, missing)
            self._rows.update({each: found.get(each) for each in missing})
        return self._rows

    async def get(self, name: str) -> str | None:
        if name not in self._texts:
            stored = await self._read(name)
            self._texts[name] = stored.text if stored else None
        return self._texts[name]

    async def first(self, prefix: str, count: int = 1) -> list[tuple[str, str]]:
        """The names and texts of the first documents in a line or a queue."""
        folder, store = self._folders.setdefault(prefix, _Folder()), self._access.store
        names = folder.names
        while folder.read_to is not None and bisect.bisect(names, folder.read_to) < count:
            cursor, size = folder.read_to or None, folder.page_bytes
            page = await self._access.glance(store.list_documents, prefix, cursor, size)
            folder.read_to, folder.page_bytes = page.cursor, size * 2
            for each in page.items:
                if each.name not in self._changes:
                    self._texts[each.name] = each.text
                    bisect.insort(names, each.name)
        return [(name, self._texts[name] or "") for name in names[:count]]

    def put(self, name: str, text: str | None, run: str | None = None) -> None:
        """Write a document, which is purged with `run`, or delete it."""
        names = self._folders.setdefault(name[: name.rindex("/") + 1], _Folder()).names
        index = bisect.bisect_left(names, name)
        names[index : index + (names[index : index + 1] == [name])] = [name] if text else []
        self._texts[name] = text
        self._changes[name] = Put(name, text, run=run)

    def conclude(self, now: float) -> tuple[list[Operation], dict[str, Document | None]]:
        """The batch, which may be empty, and each bound's document as the batch leaves it."""
        batch: list[Operation] = []
        after: dict[str, Document | None] = {}
        has_changed = bool(self._changes or self._guesses)
        for bound, record in self.records.items():
            old, text, name = self._stored[bound], record.dump(now), BOUNDS + bound
            has_changed |= text != (old.text if old else None)
            # A random first version keeps a stale writer from matching a later record.
            first = 1 if old else int(self._access.token(5), 16) + 1
            batch.append(Put(name, text, old.version if old else 0, first_version=first))
            version = old.version + 1 if old else first
            after[bound] = Document(name, text, version) if text else None
        return ([*batch, *self._changes.values()], after) if has_changed else ([], {})
