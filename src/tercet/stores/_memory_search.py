"""Finds runs in the memory store's table, by way of the index that has the fewest to offer."""

from __future__ import annotations

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tercet.stores._memory_table import MemoryRun, RunTable
from tercet.stores._protocol import LIVE
from tercet.stores._search import BLOCK_BITS, Search


class _Candidates(NamedTuple):
    """The runs that meet one part of a search."""

    size: int
    newest_first: Iterator[MemoryRun]


def matching(table: RunTable, search: Search, after: int | None) -> Iterator[MemoryRun]:
    """The matching runs that are numbered below `after`, newest first."""
    narrowest = min(_candidates(table, search, after), key=lambda each: each.size)
    return (run for run in narrowest.newest_first if search.matches(run.row, run.terms))


def count(table: RunTable, search: Search) -> int:
    sizes = [each.size for each in _candidates(table, search, None)]
    # A filter that every run meets can be ignored.
    if sum(size < len(table.by_id) for size in sizes) <= 1 and search.key is None:
        return min(sizes)
    return sum(1 for _ in matching(table, search, None))


def _candidates(table: RunTable, search: Search, after: int | None) -> Iterator[_Candidates]:
    if search.key is not None:
        by_key = table.live_by_key if search.statuses <= LIVE else table.by_key
        yield _merged([by_key.get(search.key, ())], after)
        return
    yield _merged([table.by_status.get(status, ()) for status in search.statuses], after)
    if search.workflow is not None:
        yield _merged([table.by_workflow.get(search.workflow, ())], after)
    if search.parent is not None:
        yield _merged([table.by_parent.get(search.parent, ())], after)
    for terms in search.terms:
        yield _merged([table.by_term.get(term, ()) for term in terms], after)
    if search.prefix is not None:
        # An id is compared as UTF-8, in which no byte is as high as 0xFF.
        prefix = search.prefix.encode()
        yield _between(table.ids_by_block, prefix, prefix + b"\xff", after)
    if search.since is not None or search.until is not None:
        since = -math.inf if search.since is None else search.since
        until = math.inf if search.until is None else search.until
        yield _between(table.times_by_block, since, max(since, until), after)


def _merged(lists: Sequence[Sequence[MemoryRun]], after: int | None) -> _Candidates:
    def newest_first(runs: Sequence[MemoryRun]) -> Iterator[MemoryRun]:
        stop = len(runs) if after is None else bisect_left(runs, after, key=lambda it: it.number)
        return map(runs.__getitem__, reversed(range(stop)))

    return _Candidates(sum(map(len, lists)), heapq.merge(*map(newest_first, lists), reverse=True))


def _between(
    blocks: dict[int, list[tuple[Any, MemoryRun]]],
    low: object,
    high: object,
    after: int | None,
) -> _Candidates:
    spans = [
        (pairs, bisect_left(pairs, (low,)), bisect_left(pairs, (high,)))
        for block, pairs in reversed(blocks.items())
        if after is None or block <= after >> BLOCK_BITS
    ]
    runs = (
        run
        for pairs, start, stop in spans
        for run in sorted((run for _, run in pairs[start:stop]), reverse=True)
        if after is None or run.number < after
    )
    return _Candidates(sum(stop - start for _, start, stop in spans), runs)
