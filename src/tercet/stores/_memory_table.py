"""The memory store's runs, and the indexes that spare it from scanning them.

Rows change only through `RunTable`, which keeps every index in step. A run is *ready* when it
lacks nothing but the time to be due.
"""

from __future__ import annotations

import heapq
import itertools
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from typing import TypeAlias

import attrs

from tercet.stores._protocol import LIVE, Lane, RunRow, Status

Numbered: TypeAlias = list[tuple[int, str]]
#: A ready run, preceded by the `wake_at` and the number by which it is sorted.
_Place: TypeAlias = "tuple[float, int, MemoryRun]"


@attrs.define(eq=False)
class MemoryRun:
    #: Rises in order of creation.
    number: int
    row: RunRow
    entries: Numbered = attrs.Factory(list)
    emits: Numbered = attrs.Factory(list)
    messages: Numbered = attrs.Factory(list)
    dedupes: dict[str, bool] = attrs.Factory(dict)
    place: _Place | None = None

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
        return (None,) * 6
    live = (row.key, row.status) if row.status in LIVE else (None, None)
    return (row.group, row.key, row.parent, row.owner, *live)


class RunTable:
    def __init__(self) -> None:
        self.by_id: dict[str, MemoryRun] = {}
        self._indexes = [_Index() for _ in range(6)]
        self.by_group, self.by_key, self.by_parent, self.by_owner = self._indexes[:4]
        self.live_by_key, self.by_live_status = self._indexes[4:]
        #: The ready runs of each group, and of all under None, by lane and earliest first.
        self._ready: dict[str | None, dict[Lane, list[_Place]]] = {}
        self._numbers = itertools.count()
        self._news = False

    def add(self, row: RunRow) -> MemoryRun:
        run = self.by_id[row.id] = MemoryRun(next(self._numbers), row)
        self._reindex(run, None, row)
        return run

    def replace(self, run: MemoryRun, row: RunRow) -> None:
        old, run.row = run.row, row
        self._reindex(run, old, row)

    def remove(self, run: MemoryRun) -> None:
        del self.by_id[run.row.id]
        self._reindex(run, run.row, None)

    def ready(self, wanted: Callable[[Lane], bool], group: str | None) -> Iterator[_Place]:
        lanes = self._ready.get(group, {})
        return iter(heapq.merge(*[places for lane, places in lanes.items() if wanted(lane)]))

    def take_news(self) -> bool:
        """Whether some run has become ready, or ready for another time, since the last call."""
        news, self._news = self._news, False
        return news

    def _reindex(self, run: MemoryRun, old: RunRow | None, new: RunRow | None) -> None:
        for index, before, after in zip(self._indexes, _indexed(old), _indexed(new), strict=True):
            index.move(run, before, after)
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
            place = (row.wake_at, run.number, run)
            self._news |= place != run.place
        if place == run.place:
            return
        for scope in (None, row.group):
            lanes = self._ready.setdefault(scope, {})
            places = lanes.setdefault(row.lane, [])
            if run.place is not None:
                del places[bisect_left(places, run.place)]
            if place is not None:
                insort(places, place)
            if not places:
                del lanes[row.lane]
            if not lanes:
                del self._ready[scope]
        run.place = place
