"""The memory store's runs, and the indexes that spare it from scanning them.

Rows change only through `RunTable`, which keeps every index in step. A run is *ready* when it
lacks nothing but the time to be due. The ready runs with the same lane, priority and status are a
*level*.
"""

from __future__ import annotations

import heapq
import itertools
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, TypeAlias

import attrs

from tercet.stores._fairness import MOST_KEYS
from tercet.stores._protocol import LIVE, Lane, RunRow, Status
from tercet.stores._search import BLOCK_BITS, terms_of

Numbered: TypeAlias = list[tuple[int, str]]
#: A ready run, preceded by the `wake_at` and the number by which it is sorted.
Place: TypeAlias = "tuple[float, int, MemoryRun]"


class Level(NamedTuple):
    lane: Lane
    priority: int
    status: Status


@attrs.define(eq=False)
class MemoryRun:
    #: Rises in order of creation.
    number: int
    row: RunRow
    entries: Numbered = attrs.Factory(list)
    emits: Numbered = attrs.Factory(list)
    messages: Numbered = attrs.Factory(list)
    dedupes: dict[str, bool] = attrs.Factory(dict)
    terms: Collection[str] = ()
    #: Where the run is among the ready runs, if it is ready, and the fair key that it is under.
    place: tuple[Level, Place, str] | None = None

    def __lt__(self, other: MemoryRun) -> bool:
        return self.number < other.number


class _Index(dict[str, list[MemoryRun]]):
    """The runs that have each value, oldest first. Those whose value is None are left out."""

    def move(self, run: MemoryRun, old: str | None, new: str | None) -> None:
        if old == new:
            return
        if old is not None:
            runs = self[old]
            del runs[bisect_left(runs, run)]
            if not runs:
                del self[old]
        if new is not None:
            insort(self.setdefault(new, []), run)

    def newest_first(self, value: str) -> Iterator[MemoryRun]:
        return reversed(self.get(value, ()))


def _indexed(row: RunRow | None) -> tuple[str | None, ...]:
    """A row's value for each of `RunTable._indexes`."""
    if row is None:
        return (None,) * 7
    live_key = row.key if row.status in LIVE else None
    return (row.group, row.key, row.parent, row.owner, live_key, row.status, row.lane.workflow)


class RunTable:
    def __init__(self) -> None:
        self.by_id: dict[str, MemoryRun] = {}
        self._indexes = [_Index() for _ in range(7)]
        self.by_group, self.by_key, self.by_parent, self.by_owner = self._indexes[:4]
        self.live_by_key, self.by_status, self.by_workflow = self._indexes[4:]
        self.by_term = _Index()
        #: For each block, oldest first, its runs in order of their encoded id, or of `created`.
        self.ids_by_block: dict[int, list[tuple[Any, MemoryRun]]] = {}
        self.times_by_block: dict[int, list[tuple[Any, MemoryRun]]] = {}
        self.counts: Counter[tuple[Lane, Status]] = Counter()
        #: The ready runs of each group, and of all under None, by level and earliest first.
        self.ready: dict[str | None, dict[Level, list[Place]]] = {}
        #: The same runs, by level and then by fair key.
        self.by_fair_key: dict[Level, dict[str, list[Place]]] = {}
        self._numbers = itertools.count(1)
        self._news = False

    def add(self, row: RunRow) -> MemoryRun:
        row = attrs.evolve(row, number=next(self._numbers))
        run = self.by_id[row.id] = MemoryRun(row.number, row)
        self._reindex(run, None, row)
        for blocks, value in self._block_indexes(row):
            insort(blocks.setdefault(run.number >> BLOCK_BITS, []), (value, run))
        return run

    def replace(self, run: MemoryRun, row: RunRow) -> None:
        old, run.row = run.row, row
        self._reindex(run, old, row)

    def remove(self, run: MemoryRun) -> None:
        del self.by_id[run.row.id]
        self._reindex(run, run.row, None)
        block = run.number >> BLOCK_BITS
        for blocks, value in self._block_indexes(run.row):
            del blocks[block][bisect_left(blocks[block], (value, run))]
            if not blocks[block]:
                del blocks[block]

    def fair_keys(self, level: Level, start: str) -> list[tuple[str, float]]:
        places = self.by_fair_key[level]
        keys = heapq.nsmallest(MOST_KEYS, (key for key in places if key >= start))
        return [(key, places[key][0][0]) for key in keys]

    def take_news(self) -> bool:
        """Whether some run has become ready, or ready for another time, since the last call."""
        news, self._news = self._news, False
        return news

    def _block_indexes(self, row: RunRow) -> list[tuple[dict[int, Any], object]]:
        return [(self.ids_by_block, row.id.encode()), (self.times_by_block, row.created)]

    def _reindex(self, run: MemoryRun, old: RunRow | None, new: RunRow | None) -> None:
        for index, before, after in zip(self._indexes, _indexed(old), _indexed(new), strict=True):
            index.move(run, before, after)
        if old is not None:
            self.counts[old.lane, old.status] -= 1
        if new is not None:
            self.counts[new.lane, new.status] += 1
        if old is None or new is None or old.attributes is not new.attributes:
            for term in run.terms:
                self.by_term.move(run, term, None)
            run.terms = terms_of(new.attributes) if new else ()
            for term in run.terms:
                self.by_term.move(run, None, term)
        self._place(run)
        if run.row.key is not None:
            # Only the oldest live run with a key may run. So only the first two can have become
            # ready or stopped being ready.
            for other in self.live_by_key.get(run.row.key, [])[:2]:
                self._place(other)

    def _place(self, run: MemoryRun) -> None:
        row = run.row
        place = None
        if (
            row.owner is None
            and row.wake_at is not None
            and row.status in LIVE
            and row.status != Status.HELD
            and row.id in self.by_id
            and (row.key is None or self.live_by_key[row.key][0] is run)
        ):
            level, key = Level(row.lane, row.priority, row.status), row.fair_key
            place = level, (row.wake_at, run.number, run), "" if row.epoch else key
            self._news |= place != run.place
        if place == run.place:
            return
        if run.place is not None:
            for index, outer, inner in self._ready_indexes(row, run.place):
                places = index[outer][inner]
                del places[bisect_left(places, run.place[1])]
                if not places:
                    del index[outer][inner]
                if not index[outer]:
                    del index[outer]
        if place is not None:
            for index, outer, inner in self._ready_indexes(row, place):
                insort(index.setdefault(outer, {}).setdefault(inner, []), place[1])
        run.place = place

    def _ready_indexes(
        self, row: RunRow, place: tuple[Level, Place, str]
    ) -> list[tuple[dict[Any, dict[Any, list[Place]]], object, object]]:
        level, _, key = place
        by_group = [(self.ready, scope, level) for scope in (None, row.group)]
        return [*by_group, (self.by_fair_key, level, key)]
