"""Lists and counts a SQLite store's runs, by way of the index that has the fewest to offer."""

from __future__ import annotations

import functools
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from tercet._errors import RunNotFound
from tercet.stores._protocol import LIVE, Lane, RunRow, Status
from tercet.stores._search import BLOCK_BITS, Search
from tercet.stores._sqlite._queries import ROWS, load_row
from tercet.stores._sqlite._schema import BLOCK, CODES, IS_LIVE, STATUSES

#: Indexes are compared by counting their runs up to the first of these, and then to the next. A
#: count goes through all the runs of the one that is chosen, so it is worth a longer look.
_LIST_PROBES, _COUNT_PROBES = (300, 10_000), (300, 10_000, 100_000)

# Each block that has runs, from the one that `:below` is in. A purge may leave long gaps.
_BLOCKS = f"""
    WITH RECURSIVE blocks (block) AS (
        SELECT max(number) >> {BLOCK_BITS} FROM tercet_runs WHERE number < :below
        UNION ALL
        SELECT (SELECT max(number) FROM tercet_runs WHERE number < block << {BLOCK_BITS})
            >> {BLOCK_BITS}
        FROM blocks WHERE block IS NOT NULL
    ) """
_NEWEST_WITH_KEY = f"""{ROWS} tercet_runs.number = (
    SELECT max(number) FROM tercet_runs INDEXED BY tercet_by_key
    WHERE key = (SELECT number FROM tercet_names WHERE name = ?))"""


class _Filter(NamedTuple):
    """One part of a search."""

    #: The condition on a run's row.
    check: str
    #: The table and index that find such runs, and the conditions for ranges of that index.
    source: str
    ranges: tuple[str, ...]
    #: The order in which a range gives its newest runs first.
    order: str = "number DESC"

    def selects(self, others: Sequence[_Filter] = ()) -> list[str]:
        """For each range, the query for the numbers of the runs that meet `others` too."""
        source = self.source
        if others and source == "tercet_terms":
            source += " CROSS JOIN tercet_runs NOT INDEXED USING (number)"
        # The plus keeps SQLite from using an index of blocks for the bound.
        below = "number < :below" if self.order == "number DESC" else "+number < :below"
        checks = [below, *(other.check for other in others)]
        return [
            f"SELECT number FROM {source} WHERE {' AND '.join([each, *checks])}"
            for each in self.ranges
        ]


def newest_with_key(db: sqlite3.Connection, key: str) -> list[RunRow]:
    return list(map(load_row, db.execute(_NEWEST_WITH_KEY, (key,))))


def runs(
    db: sqlite3.Connection, search: Search, after: str | int | None, limit: int | None
) -> list[RunRow]:
    values = _values(search) | {"limit": -1 if limit is None else limit}
    if after is not None:
        db.execute("BEGIN")
    if isinstance(after, int):
        values["below"] = after
    elif after is not None:
        last = db.execute("SELECT number FROM tercet_runs WHERE id = ?", (after,)).fetchone()
        if last is None:
            raise RunNotFound(f"There is no run {after!r} to list from.")
        values["below"] = last[0]
    if not search.statuses:
        return []
    filters = _narrowest_first(db, _filters(search, newest_first=True), values, _LIST_PROBES)
    return list(map(load_row, db.execute(_list_query(*filters), values)))


@functools.lru_cache(256)
def _list_query(first: _Filter, *others: _Filter) -> str:
    newest = " UNION ALL ".join(
        f"SELECT * FROM ({select} ORDER BY {first.order} LIMIT :limit)"
        for select in first.selects(others)
    )
    return f"{_BLOCKS} {ROWS} tercet_runs.number IN ({newest}) ORDER BY 1 DESC LIMIT :limit"


def count(db: sqlite3.Connection, search: Search) -> int:
    if search.is_counted or not search.statuses:
        return search.total(counts(db))
    values = _values(search)
    filters = _filters(search, newest_first=False)
    first, *others = _narrowest_first(db, filters, values, _COUNT_PROBES)
    each = " + ".join(f"(SELECT count(*) FROM ({select}))" for select in first.selects(others))
    return int(db.execute(f"{_BLOCKS} SELECT {each}", values).fetchone()[0])


def counts(db: sqlite3.Connection) -> dict[tuple[Lane, Status], int]:
    found = db.execute(
        "SELECT status, runs, queue, workflow, family, version "
        "FROM tercet_counts CROSS JOIN tercet_lanes ON number = lane WHERE runs"
    )
    return {(Lane(*lane), STATUSES[status]): runs for status, runs, *lane in found}


def _values(search: Search) -> dict[str, object]:
    values = {**search._asdict(), "below": 2**63 - 1}
    for n, terms in enumerate(search.terms):
        values |= {f"term_{n}_{m}": bytes.fromhex(term) for m, term in enumerate(terms)}
    return values


def _narrowest_first(
    db: sqlite3.Connection, filters: list[_Filter], values: dict[str, object], probes: Sequence[int]
) -> list[_Filter]:
    # Runs are looked up by key all the time, and few have the same one.
    if len(filters) == 1 or values["key"] is not None:
        return filters

    def size(one: _Filter, most: int) -> int:
        query = f"SELECT count(*) FROM ({' UNION ALL '.join(one.selects())} LIMIT {most})"
        return int(db.execute(_BLOCKS + query, values).fetchone()[0])

    for most in probes:
        sizes = [size(one, most) for one in filters]
        if min(sizes) < most:
            filters.insert(0, filters.pop(sizes.index(min(sizes))))
            break
    return filters


def _filters(search: Search, *, newest_first: bool) -> list[_Filter]:
    """At least one. Those that go through the fewest runs when all match many come first."""
    filters = []

    def add(check: str, index: str, *more: str) -> None:
        filters.append(
            _Filter(check, f"tercet_runs INDEXED BY {index}", (" AND ".join([check, *more]),))
        )

    if search.key is not None:
        has_key = "key = (SELECT number FROM tercet_names WHERE name = :key)"
        if search.statuses <= LIVE:
            add(has_key, "tercet_live_by_key", IS_LIVE)
        else:
            add(has_key, "tercet_by_key")
    if search.parent is not None:
        add("parent = (SELECT number FROM tercet_names WHERE name = :parent)", "tercet_by_parent")
    bounds = {"created >= :since": search.since, "created < :until": search.until}
    if in_time := [check for check, value in bounds.items() if value is not None]:
        add(" AND ".join(in_time), "tercet_by_time", f"{BLOCK} IN blocks")
        filters[-1] = filters[-1]._replace(order=f"{BLOCK} DESC, number DESC")
    for n, terms in enumerate(search.terms):
        names = [f":term_{n}_{m}" for m in range(len(terms))]
        check = (
            "EXISTS (SELECT 1 FROM tercet_terms AS other "
            f"WHERE other.term IN ({','.join(names)}) AND other.number = tercet_runs.number)"
        )
        filters.append(_Filter(check, "tercet_terms", tuple(f"term = {name}" for name in names)))
    codes = sorted(CODES[status] for status in search.statuses)
    has_status = f"+status IN ({','.join(map(str, codes))})"
    if search.workflow is not None:
        ranges = tuple(f"workflow = :workflow AND status = {code}" for code in codes)
        check = f"+workflow = :workflow AND {has_status}"
        filters.append(_Filter(check, "tercet_runs INDEXED BY tercet_by_workflow", ranges))
    elif len(codes) < len(STATUSES):
        ranges = tuple(f"status = {code}" for code in codes)
        filters.append(_Filter(has_status, "tercet_runs INDEXED BY tercet_by_status", ranges))
    if newest_first and not filters:
        filters.append(_Filter("TRUE", "tercet_runs NOT INDEXED", ("TRUE",)))
    if search.prefix is not None:
        # Ids are too long to index again by block. So a list uses their own index only if few
        # match, since it must sort them all. Texts compare as UTF-8, where no byte is 0xFF.
        add("id >= :prefix AND id < :prefix || x'FF'", "sqlite_autoindex_tercet_runs_1")
    return filters
