"""What a SQLite store reads. Each function takes a connection and changes nothing.

Queries name their indexes: with no statistics, SQLite cannot tell which of two is the small one.
"""

from __future__ import annotations

import functools
import itertools
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from tercet.stores import _fairness, _paging
from tercet.stores._protocol import Document, Kept, Lane, Listing, Page, RunRow
from tercet.stores._search import load_attributes
from tercet.stores._sqlite._liveness_lock import LivenessLock
from tercet.stores._sqlite._packing import unpack
from tercet.stores._sqlite._schema import FAIR_KEY, HELD, IS_READY, PENDING, SPAN, STATUSES

#: The number of the name that is bound here, or NULL.
NAME = "(SELECT number FROM tercet_names WHERE name = ?)"
#: Values bound in one statement. SQLite allows at least 999.
CHUNK = 500


def _name_in(column: str) -> str:
    return f"(SELECT name FROM tercet_names WHERE tercet_names.number = tercet_runs.{column})"


_GROUP = f"coalesce({_name_in('grp')}, id)"
# CROSS JOIN makes `runs` the outer loop. From the group on, the columns are RunRow's fields.
ROWS = f"""
    SELECT tercet_runs.number, id, queue, tercet_runs.workflow, family, version, status, {_GROUP},
        fingerprint,
        created, updated, {_name_in("key")}, {_name_in("parent")}, wake_at, owner, epoch, crashes,
        mail, seen, detail, priority, attributes, fair_key
    FROM tercet_runs CROSS JOIN tercet_lanes ON tercet_lanes.number = lane WHERE """
_ROW_BY_ID = ROWS + "id = ?"


def load_row(found: Sequence[Any]) -> RunRow:
    lane, status, attributes = Lane(*found[2:6]), STATUSES[found[6]], load_attributes(found[-2])
    rest = *found[13:-2], attributes, found[-1], found[0]
    return RunRow(found[1], lane, *found[7:13], status, *rest)  # type: ignore[call-arg]


def get(db: sqlite3.Connection, ids: Collection[str]) -> dict[str, RunRow]:
    rows = {}
    wanted = list(ids)
    if len(wanted) > CHUNK and not db.in_transaction:
        db.execute("BEGIN")
    for start in range(0, len(wanted), CHUNK):
        chunk = wanted[start : start + CHUNK]
        for found in db.execute(f"{ROWS} id IN ({','.join('?' * len(chunk))})", chunk):
            rows[found[1]] = load_row(found)
    return rows


def page(
    db: sqlite3.Connection,
    run: str,
    entries: int | None,
    emits: int | None,
    messages: int | None,
    limit: int | None,
    kept: bool,
) -> Page | None:
    db.execute("BEGIN")
    found = db.execute(_ROW_BY_ID, (run,)).fetchone()
    if found is None:
        return None
    base = found[0] * SPAN
    most = -1 if limit is None else limit

    # A page may end before a query does, and an unfinished query would keep its snapshot open.
    with ExitStack() as cursors:

        def select(query: str, *values: int) -> sqlite3.Cursor:
            return cursors.enter_context(closing(db.execute(query, values)))

        def part(table: str, first: int, last_alone: bool = False) -> sqlite3.Cursor:
            return select(
                f"SELECT slot - ?, text FROM tercet_{table} WHERE slot BETWEEN ? AND ? "
                f"ORDER BY slot {'DESC' if last_alone else ''} LIMIT ?",
                *(base, base + clamp(first), base + SPAN - 1, 1 if last_alone and most else most),
            )

        parts: dict[str, Iterable[tuple[int, str]]] = {}
        if entries is not None:
            parts["entries"] = (
                entry if type(entry[1]) is str else (entry[0], unpack(entry[1]))
                for entry in part("entries", entries, entries == -1)
            )
        if emits is not None:
            query = "SELECT cursor, text FROM tercet_emits WHERE run = ? AND cursor >= ?"
            parts["emits"] = select(f"{query} ORDER BY cursor LIMIT ?", found[0], emits, most)
        if messages is not None:
            parts["messages"] = part("messages", messages)
        return _paging.run_page(
            load_row(found), parts, entries == -1, _kept(db, base) if kept else None
        )


def _kept(db: sqlite3.Connection, base: int) -> Kept:
    span = (base, base, base + SPAN - 1)
    oldest = db.execute("SELECT min(slot) - ? FROM tercet_entries WHERE slot BETWEEN ? AND ?", span)
    inbox = db.execute("SELECT slot - ? FROM tercet_messages WHERE slot BETWEEN ? AND ?", span)
    return Kept(oldest.fetchone()[0], frozenset(number for (number,) in inbox))


def message_ids(db: sqlite3.Connection, run: str, after: str | None) -> Listing[str]:
    found = db.execute(
        "SELECT dedupe FROM tercet_dedupes "
        "WHERE run = (SELECT number FROM tercet_runs WHERE id = :run) "
        "AND dedupe >= coalesce(:after, '') AND dedupe IS NOT :after ORDER BY dedupe LIMIT :most",
        {"run": run, "after": after, "most": _paging.PAGE_IDS},
    )
    return _paging.ids_page([message_id for (message_id,) in found])


def clamp(number: int) -> int:
    """Keep a bound on entries or messages from reaching into another run's."""
    return max(0, min(number, SPAN))


def documents(
    db: sqlite3.Connection, prefix: str, after: str | None, size: int | None
) -> Listing[Document]:
    # Texts compare as UTF-8, in which no byte is as high as 0xFF.
    found = db.execute(
        "SELECT name, text, version, run FROM tercet_documents "
        "WHERE name >= coalesce(:after, :prefix) "
        "AND name IS NOT :after AND name < :prefix || x'FF' ORDER BY name",
        {"prefix": prefix, "after": after},
    )
    with closing(found):
        return _paging.documents_page(itertools.starmap(Document, found), size)


def silent_workers(
    db: sqlite3.Connection, liveness: LivenessLock, but: str
) -> tuple[list[str], dict[str, float]]:
    """The workers whose processes have gone, and when the leases of any others ran out."""
    now, gone, overdue = time.time(), [], {}
    others = db.execute(
        "SELECT name, expires, token FROM tercet_leases "
        "WHERE name != ? AND (token != ? OR expires <= ?)",
        (but, liveness.token, now),
    )
    for name, expires, token in others.fetchall():
        if liveness.is_gone(token):
            gone.append(name)
        elif expires <= now:
            overdue[name] = expires
    return gone, overdue


class _Level(NamedTuple):
    """The ready runs with one lane, priority and status, and the first of them."""

    wake_at: float
    number: int
    id: str
    lane: int
    priority: int
    status: int


def _ready(group: str | None) -> str:
    """The start of a query for ready runs. With a group, the first value to bind is its name."""
    if group is None:
        return f"FROM tercet_runs INDEXED BY tercet_ready_by_lane WHERE {IS_READY}"
    return f"FROM tercet_runs INDEXED BY tercet_ready_by_group WHERE grp = {NAME} AND {IS_READY}"


def _levels(db: sqlite3.Connection, group: str | None) -> Iterator[tuple[_Level, Lane]]:
    """Each level that has runs, at the cost of one index probe."""
    query = f"""
        SELECT first.*, queue, workflow, family, version FROM (
            SELECT {", ".join(_Level._fields)} {_ready(group)}
                AND (lane, priority, status) >= (?, ?, ?)
            ORDER BY lane, priority, status, wake_at, number LIMIT 1
        ) AS first CROSS JOIN tercet_lanes ON tercet_lanes.number = lane"""
    names = () if group is None else (group,)
    start = (0, 0, 0)
    while found := db.execute(query, (*names, *start)).fetchone():
        level = _Level._make(found[:6])
        yield level, Lane(*found[6:])
        start = (level.lane, level.priority, level.status + 1)


_BY_FAIR_KEY = (
    f"FROM tercet_runs INDEXED BY tercet_ready_by_fair_key WHERE {IS_READY} "
    f"AND lane = ? AND priority = ? AND status = ? AND {FAIR_KEY}"
)


def _fair_keys(db: sqlite3.Connection, level: _Level, start: str) -> list[tuple[str, float]]:
    query = f"SELECT {FAIR_KEY}, wake_at {_BY_FAIR_KEY} >= ? ORDER BY 1, 2 LIMIT 1"
    keys: list[tuple[str, float]] = []
    while len(keys) < _fairness.MOST_KEYS and (
        found := db.execute(query, (*level[3:], start)).fetchone()
    ):
        keys.append(found)
        start = found[0] + " "
    return keys


def due_runs(
    db: sqlite3.Connection,
    now: float,
    wanted: Callable[[Lane], bool],
    limit: int,
    group: str | None,
    postponed: Collection[str] = (),
) -> tuple[list[str], float | None]:
    """The ids of the due runs that a claim takes, and the earliest `wake_at` that it leaves."""
    names = () if group is None else (group,)
    # Each is minus the priority, the `wake_at`, the number and the id.
    ready: list[tuple[int, float, int, str]] = []
    if group is not None:
        root = db.execute(
            "SELECT -priority, wake_at, tercet_runs.number, id, "
            "queue, tercet_runs.workflow, family, version "
            "FROM tercet_runs CROSS JOIN tercet_lanes ON tercet_lanes.number = lane "
            f"WHERE id = ? AND grp IS NULL AND {IS_READY}",
            names,
        ).fetchone()
        if root and wanted(Lane(*root[4:])):
            ready.append(root[:4])
    levels = [level for level, lane in _levels(db, group) if wanted(lane)]
    due_levels = [(level.priority, level) for level in levels if level.wake_at <= now]
    turns = _fairness.turns(due_levels, functools.partial(_fair_keys, db), postponed, now, limit)
    for level, key, most in turns:
        ready += db.execute(
            f"SELECT -priority, wake_at, number, id {_BY_FAIR_KEY} = ? AND wake_at <= ? "
            "ORDER BY wake_at, number LIMIT ?",
            (*level[3:], key, now, most),
        )
    if turns:
        return [run[3] for run in sorted(ready)], min(level.wake_at for level in levels)
    levels.sort(key=lambda level: -level.priority)
    room = limit
    for _, peers in itertools.groupby(levels, lambda level: level.priority):
        before = len(ready)
        for level in peers:
            if room > 0 and level.wake_at <= now:
                ready += db.execute(
                    f"SELECT -priority, wake_at, number, id {_ready(group)} AND lane = ? "
                    "AND priority = ? AND status = ? ORDER BY wake_at, number LIMIT ?",
                    (*names, level.lane, level.priority, level.status, room + 1),
                )
            else:
                ready.append((-level.priority, *level[:3]))
        room -= sum(run[1] <= now for run in ready[before:])
    due = sorted(run for run in ready if run[1] <= now)[:limit]
    return [run[3] for run in due], min((run[1] for run in {*ready} - {*due}), default=None)


def oldest_pending(db: sqlite3.Connection, now: float) -> RunRow | None:
    db.execute("BEGIN")
    due = [each for each, _ in _levels(db, None) if each.status == PENDING and each.wake_at <= now]
    return load_row(db.execute(_ROW_BY_ID, (min(due).id,)).fetchone()) if due else None


def finished_groups(db: sqlite3.Connection, before: float) -> list[str]:
    found = db.execute(
        f"SELECT {_GROUP} FROM tercet_runs GROUP BY 1 "
        f"HAVING min(status) > {HELD} AND max(updated) < ? ORDER BY min(number)",
        (before,),
    )
    return [group for (group,) in found]
