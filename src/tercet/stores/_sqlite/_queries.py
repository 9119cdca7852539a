"""What a SQLite store reads. Each function takes a connection and changes nothing.

Queries name their indexes: with no statistics, SQLite cannot tell which of two is the small one.
"""

from __future__ import annotations

import functools
import itertools
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack, closing
from typing import Any

from tercet._errors import RunNotFound
from tercet.stores import _paging
from tercet.stores._protocol import LIVE, Document, Kept, Lane, Listing, Page, RunRow, Status
from tercet.stores._sqlite._liveness_lock import LivenessLock
from tercet.stores._sqlite._packing import unpack
from tercet.stores._sqlite._schema import CODES, HELD, IS_LIVE, IS_READY, SPAN, STATUSES

#: The number of the name that is bound here, or NULL.
NAME = "(SELECT number FROM names WHERE name = ?)"
#: Values bound in one statement. SQLite allows at least 999.
CHUNK = 500


def _name_in(column: str) -> str:
    return f"(SELECT name FROM names WHERE names.number = runs.{column})"


_GROUP = f"coalesce({_name_in('grp')}, id)"
# CROSS JOIN makes `runs` the outer loop. From the group on, the columns are RunRow's fields.
_ROWS = f"""
    SELECT runs.number, id, queue, workflow, family, status, {_GROUP}, fingerprint, created,
        updated, {_name_in("key")}, {_name_in("parent")}, wake_at, owner, epoch, crashes, mail,
        seen, detail
    FROM runs {{}} CROSS JOIN lanes ON lanes.number = lane WHERE """
_ANY_ROWS = _ROWS.format("")
_ROW_BY_ID = _ANY_ROWS + "id = ?"
_BEFORE, _OF_WORKFLOW = "runs.number < ?", "workflow = ?"
_WITH_KEY, _CHILD_OF = f"key = {NAME}", f"parent = {NAME}"


def _row(found: Sequence[Any]) -> RunRow:
    return RunRow(found[1], Lane(*found[2:5]), *found[6:12], STATUSES[found[5]], *found[12:])  # type: ignore[call-arg]


def get(db: sqlite3.Connection, ids: Collection[str]) -> dict[str, RunRow]:
    rows = {}
    wanted = list(ids)
    if len(wanted) > CHUNK and not db.in_transaction:
        db.execute("BEGIN")
    for start in range(0, len(wanted), CHUNK):
        chunk = wanted[start : start + CHUNK]
        for found in db.execute(f"{_ANY_ROWS} id IN ({','.join('?' * len(chunk))})", chunk):
            rows[found[1]] = _row(found)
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
                f"SELECT slot - ?, text FROM {table} WHERE slot BETWEEN ? AND ? "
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
            query = "SELECT cursor, text FROM emits WHERE run = ? AND cursor >= ?"
            parts["emits"] = select(f"{query} ORDER BY cursor LIMIT ?", found[0], emits, most)
        if messages is not None:
            parts["messages"] = part("messages", messages)
        return _paging.run_page(
            _row(found), parts, entries == -1, _kept(db, base) if kept else None
        )


def _kept(db: sqlite3.Connection, base: int) -> Kept:
    span = (base, base, base + SPAN - 1)
    oldest = db.execute("SELECT min(slot) - ? FROM entries WHERE slot BETWEEN ? AND ?", span)
    inbox = db.execute("SELECT slot - ? FROM messages WHERE slot BETWEEN ? AND ?", span)
    return Kept(oldest.fetchone()[0], frozenset(number for (number,) in inbox))


def message_ids(db: sqlite3.Connection, run: str, after: str | None) -> Listing[str]:
    found = db.execute(
        "SELECT dedupe FROM dedupes WHERE run = (SELECT number FROM runs WHERE id = :run) "
        "AND dedupe >= coalesce(:after, '') AND dedupe IS NOT :after ORDER BY dedupe LIMIT :most",
        {"run": run, "after": after, "most": _paging.PAGE_IDS},
    )
    return _paging.ids_page([message_id for (message_id,) in found])


def clamp(number: int) -> int:
    """Keep a bound on entries or messages from reaching into another run's."""
    return max(0, min(number, SPAN))


def runs(
    db: sqlite3.Connection,
    statuses: Collection[Status] | None,
    workflow: str | None,
    key: str | None,
    parent: str | None,
    after: str | None,
    limit: int | None,
) -> list[RunRow]:
    last = None
    if after is not None:
        db.execute("BEGIN")
        last = db.execute("SELECT number FROM runs WHERE id = ?", (after,)).fetchone()
        if last is None:
            raise RunNotFound(f"There is no run {after!r} to list from.")
    filters = {_BEFORE: last and last[0], _OF_WORKFLOW: workflow, _WITH_KEY: key, _CHILD_OF: parent}
    given = {term: value for term, value in filters.items() if value is not None}
    selects = _selects(None if statuses is None else frozenset(statuses), *given)
    values = (*given.values(), -1 if limit is None else limit)
    if len(selects) == 1:
        found = db.execute(selects[0], values).fetchall()
    else:
        if not db.in_transaction:
            db.execute("BEGIN")
        each = (db.execute(select, values).fetchall() for select in selects)
        found = sorted(itertools.chain(*each), reverse=True)[:limit]
    return [_row(one) for one in found]


@functools.cache
def _selects(statuses: frozenset[Status] | None, *terms: str) -> list[str]:
    """The queries that together find the runs with these statuses that meet all these terms."""

    def select(index: str | None, condition: str) -> str:
        rows = _ROWS.format(f"INDEXED BY {index}" if index else "NOT INDEXED")
        return f"{rows} {' AND '.join([condition, *terms])} ORDER BY runs.number DESC LIMIT ?"

    codes = sorted(CODES[status] for status in (Status if statuses is None else statuses))
    if not codes:
        return []
    only_live = statuses is not None and LIVE.issuperset(statuses)
    has_status = f"status IN ({','.join(map(str, codes))})" if statuses else "TRUE"
    if _WITH_KEY in terms and only_live:
        return [select("live_by_key", f"{has_status} AND {IS_LIVE}")]
    if _WITH_KEY in terms:
        return [select("by_key", has_status)]
    if _CHILD_OF in terms:
        return [select("by_parent", has_status)]
    if only_live:
        # The index is in order within each status, so a short page needs no sort of them all.
        return [select("live_by_status", f"status = {code} AND {IS_LIVE}") for code in codes]
    return [select(None, has_status)]


def documents(
    db: sqlite3.Connection, prefix: str, after: str | None, size: int | None
) -> Listing[Document]:
    # Texts compare as UTF-8, in which no byte is as high as 0xFF.
    found = db.execute(
        "SELECT name, text, version, run FROM documents WHERE name >= coalesce(:after, :prefix) "
        "AND name IS NOT :after AND name < :prefix || x'FF' ORDER BY name",
        {"prefix": prefix, "after": after},
    )
    with closing(found):
        return _paging.documents_page(itertools.starmap(Document, found), size)


def dead_workers(
    db: sqlite3.Connection, liveness: LivenessLock, but: str, in_grace_period: bool
) -> list[str]:
    now = time.time()
    others = db.execute(
        "SELECT name, expires, token FROM workers WHERE name != ? AND (token != ? OR expires <= ?)",
        (but, liveness.token, now),
    )
    return [
        name
        for name, expires, token in others.fetchall()
        if (expires <= now and not in_grace_period) or liveness.is_gone(token)
    ]


def earliest(
    db: sqlite3.Connection,
    now: float,
    wanted: Callable[[Lane], bool],
    limit: int,
    group: str | None,
) -> tuple[list[str], float | None]:
    """The ids of up to `limit` due runs, earliest first, and the next `wake_at` after theirs."""
    index, scope, names = "ready_by_lane", "", []
    ready: list[tuple[float, int, str]] = []
    if group is not None:
        index, scope, names = "ready_by_group", f"grp = {NAME} AND", [group]
        root = db.execute(
            "SELECT wake_at, runs.number, id, queue, workflow, family FROM runs CROSS JOIN lanes "
            f"ON lanes.number = lane WHERE id = ? AND grp IS NULL AND {IS_READY}",
            names,
        ).fetchone()
        if root and wanted(Lane(*root[3:])):
            ready.append(root[:3])
    source = f"FROM runs INDEXED BY {index} WHERE {scope} {IS_READY} AND lane ="
    lanes = db.execute(
        f"SELECT number, (SELECT wake_at {source} lanes.number ORDER BY wake_at LIMIT 1) AS first, "
        "queue, workflow, family FROM lanes WHERE first IS NOT NULL",
        names,
    )
    for number, first, *lane in lanes.fetchall():
        if wanted(Lane(*lane)):
            ready += db.execute(
                f"SELECT wake_at, number, id {source} ? ORDER BY wake_at, number LIMIT ?",
                (*names, number, limit + 1 if first <= now else 1),
            )
    ready.sort()
    due = [id for wake_at, _, id in ready[:limit] if wake_at <= now]
    return due, ready[len(due)][0] if len(ready) > len(due) else None


def finished_groups(db: sqlite3.Connection, before: float) -> list[str]:
    found = db.execute(
        f"SELECT {_GROUP} FROM runs GROUP BY 1 "
        f"HAVING min(status) > {HELD} AND max(updated) < ? ORDER BY min(number)",
        (before,),
    )
    return [group for (group,) in found]
