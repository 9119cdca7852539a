"""The tables of a SQLite store, and how a file is recognised and brought up to date.

A run's `number` rises in order of creation. Its entries and messages are keyed by the rowid
`number * SPAN + n`, so they lie together in order with no index, and an append writes one page.
Lanes, keys, groups and parents repeat, so rows refer to them by number; a run whose group is its
own id has no `grp`. A live run is `blocked` while an older live run has its key. Triggers keep
`tercet_counts` in step with `tercet_runs`.

The file may hold an application's own tables too. So every name here starts with `tercet_`, and the
file's `user_version` and `application_id` are left to the application.
"""

from __future__ import annotations

import itertools
import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path

from tercet._errors import StoreError
from tercet.stores._protocol import OLD_WORKERS, Status
from tercet.stores._search import BLOCK_BITS
from tercet.stores._sqlite._liveness_lock import LivenessLock

#: The mark of a store that tercet 0.1 made.
APPLICATION_ID = int.from_bytes(b"trct")
SPAN = 2**32

#: A status is stored as its place here.
STATUSES = (
    Status.PENDING,
    Status.RUNNING,
    Status.WAITING,
    Status.HELD,
    Status.COMPLETED,
    Status.FAILED,
    Status.CANCELLED,
)
CODES = {status: code for code, status in enumerate(STATUSES)}
PENDING, RUNNING, HELD = CODES[Status.PENDING], CODES[Status.RUNNING], CODES[Status.HELD]

# SQLite uses a partial index only for a query that repeats its condition.
IS_LIVE = f"status <= {HELD}"
#: The run lacks nothing but the time to be due. The plus keeps SQLite from searching an index for a
#: range of statuses where a query asks for one.
IS_READY = f"owner IS NULL AND +status < {HELD} AND blocked = 0 AND wake_at IS NOT NULL"
#: The fair key that a ready run is indexed under.
FAIR_KEY = "CASE epoch WHEN 0 THEN fair_key ELSE '' END"
BLOCK = f"number >> {BLOCK_BITS}"

# Tables that hold texts have rowids: without, a row spills into a page of its own from 1 KB on.
_FIRST = (
    """CREATE TABLE tercet_runs (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, lane INTEGER NOT NULL, grp INTEGER,
        key INTEGER, parent INTEGER, status INTEGER NOT NULL, blocked INTEGER NOT NULL,
        wake_at REAL, owner TEXT, epoch INTEGER NOT NULL, crashes INTEGER NOT NULL,
        mail INTEGER NOT NULL, seen INTEGER NOT NULL, unread INTEGER NOT NULL,
        created REAL NOT NULL, updated REAL NOT NULL, fingerprint TEXT NOT NULL,
        detail TEXT NOT NULL)""",
    """CREATE TABLE tercet_old_lanes (
        number INTEGER PRIMARY KEY, queue TEXT NOT NULL, workflow TEXT NOT NULL,
        family TEXT NOT NULL, UNIQUE (queue, workflow, family))""",
    "CREATE TABLE tercet_names (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    "CREATE TABLE tercet_entries (slot INTEGER PRIMARY KEY, text TEXT NOT NULL)",
    "CREATE TABLE tercet_messages (slot INTEGER PRIMARY KEY, text TEXT NOT NULL)",
    """CREATE TABLE tercet_dedupes (
        run INTEGER, dedupe TEXT, PRIMARY KEY (run, dedupe)) WITHOUT ROWID""",
    """CREATE TABLE tercet_emits (
        run INTEGER NOT NULL, cursor INTEGER NOT NULL, text TEXT NOT NULL, UNIQUE (run, cursor))""",
    """CREATE TABLE tercet_documents (
        name TEXT NOT NULL UNIQUE, version INTEGER NOT NULL, run TEXT, text TEXT NOT NULL)""",
    """CREATE TABLE tercet_leases (
        name TEXT PRIMARY KEY, expires REAL NOT NULL, token TEXT NOT NULL) WITHOUT ROWID""",
)
_COUNT_NEW = """INSERT INTO tercet_counts VALUES (new.lane, new.status, 1)
    ON CONFLICT (lane, status) DO UPDATE SET runs = runs + 1;"""
_UNCOUNT_OLD = (
    "UPDATE tercet_counts SET runs = runs - 1 WHERE lane = old.lane AND status = old.status;"
)
_SECOND = (
    """CREATE TABLE tercet_lanes (
        number INTEGER PRIMARY KEY, queue TEXT NOT NULL, workflow TEXT NOT NULL,
        family TEXT NOT NULL, version TEXT NOT NULL, UNIQUE (queue, workflow, family, version))""",
    "INSERT INTO tercet_lanes SELECT *, '' FROM tercet_old_lanes",
    "DROP TABLE tercet_old_lanes",
    "CREATE TABLE tercet_version AS SELECT 0 AS version",
    "ALTER TABLE tercet_runs ADD workflow TEXT",
    "ALTER TABLE tercet_runs ADD priority INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE tercet_runs ADD attributes TEXT",
    "ALTER TABLE tercet_runs ADD fair_key TEXT NOT NULL DEFAULT ''",
    "UPDATE tercet_runs SET workflow = (SELECT workflow FROM tercet_lanes l WHERE l.number = lane)",
    "CREATE INDEX tercet_by_group ON tercet_runs (grp) WHERE grp IS NOT NULL",
    "CREATE INDEX tercet_by_key ON tercet_runs (key) WHERE key IS NOT NULL",
    "CREATE INDEX tercet_by_parent ON tercet_runs (parent) WHERE parent IS NOT NULL",
    "CREATE INDEX tercet_by_owner ON tercet_runs (owner) WHERE owner IS NOT NULL",
    f"CREATE INDEX tercet_live_by_key ON tercet_runs (key) WHERE key IS NOT NULL AND {IS_LIVE}",
    "CREATE INDEX tercet_documents_by_run ON tercet_documents (run) WHERE run IS NOT NULL",
    "CREATE INDEX tercet_by_status ON tercet_runs (status)",
    "CREATE INDEX tercet_by_workflow ON tercet_runs (workflow, status)",
    f"CREATE INDEX tercet_by_time ON tercet_runs ({BLOCK}, created)",
    f"""CREATE INDEX tercet_ready_by_lane ON tercet_runs (lane, priority, status, wake_at)
        WHERE {IS_READY}""",
    f"""CREATE INDEX tercet_ready_by_group ON tercet_runs (grp, lane, priority, status, wake_at)
        WHERE grp IS NOT NULL AND {IS_READY}""",
    f"""CREATE INDEX tercet_ready_by_fair_key
        ON tercet_runs (lane, priority, status, {FAIR_KEY}, wake_at) WHERE {IS_READY}""",
    """CREATE TABLE tercet_terms (
        term BLOB, number INTEGER, PRIMARY KEY (term, number)) WITHOUT ROWID""",
    """CREATE TABLE tercet_counts (
        lane INTEGER, status INTEGER, runs INTEGER, PRIMARY KEY (lane, status)) WITHOUT ROWID""",
    "INSERT INTO tercet_counts SELECT lane, status, count(*) FROM tercet_runs GROUP BY 1, 2",
    f"CREATE TRIGGER tercet_count_created AFTER INSERT ON tercet_runs BEGIN {_COUNT_NEW} END",
    f"CREATE TRIGGER tercet_count_purged AFTER DELETE ON tercet_runs BEGIN {_UNCOUNT_OLD} END",
    f"""CREATE TRIGGER tercet_count_changed AFTER UPDATE OF lane, status ON tercet_runs
        BEGIN {_UNCOUNT_OLD} {_COUNT_NEW} END""",
)
#: The statements that lead to each version from the one before. Only ever add to this.
_STEPS = (_FIRST, _SECOND)
VERSION = len(_STEPS)

# tercet 0.1 had a file to itself, and other names. This gives its store the form of `_FIRST`.
_OLD_TABLES = ("runs", "names", "entries", "messages", "dedupes", "emits", "documents")
_OLD_INDEXES = """by_group by_key by_parent by_owner live_by_status live_by_key ready_by_lane
    ready_by_group documents_by_run"""
_RENAME_OLD = (
    *(f"DROP INDEX {name}" for name in _OLD_INDEXES.split()),
    *(f"ALTER TABLE {name} RENAME TO tercet_{name}" for name in _OLD_TABLES),
    "ALTER TABLE lanes RENAME TO tercet_old_lanes",
    "ALTER TABLE workers RENAME TO tercet_leases",
)

# tercet 0.1 checks the version only when it opens the file. So views take the names of its tables,
# and fail with a message. Outside a trigger, a bad JSON path is the way to do that. `runs` must be
# a table, since queries name its indexes, but each query for its rows joins one of the views.
_UPGRADED = "'a newer tercet has upgraded this store: upgrade tercet'"
_OLD_VIEWS = {
    "lanes": "number, queue, workflow, family",
    "workers": "name, expires, token",
    "names": "number, name",
    "documents": "name, version, run, text",
}
_SHUT_OUT_FIRST = (
    """CREATE TABLE runs (
        number, id, lane, grp, key, parent, status, blocked, wake_at, owner, epoch, crashes, mail,
        seen, unread, created, updated, fingerprint, detail)""",
    "INSERT INTO runs DEFAULT VALUES",
    *(
        f"CREATE INDEX {name} ON runs (id)"
        for name in ("by_key", "by_parent", "live_by_key", "live_by_status")
    ),
    *(
        f"""CREATE VIEW {view} ({columns}) AS SELECT {", ".join("0" for _ in columns.split())}
            FROM tercet_version WHERE json_extract('{{}}', {_UPGRADED})"""
        for view, columns in _OLD_VIEWS.items()
    ),
    *(
        f"""CREATE TRIGGER tercet_refuse_{verb}_{view} INSTEAD OF {verb} ON {view}
            BEGIN SELECT RAISE(ABORT, {_UPGRADED}); END"""
        for verb, view in [("insert", "workers"), ("delete", "workers")]
    ),
    "PRAGMA user_version = 2",
)


def enable_wal(db: sqlite3.Connection, path: Path, *, create: bool) -> None:
    """Put the file in WAL mode. One that is refused is not written to."""
    checked_version(db, path, create=create)
    (mode,) = db.execute("PRAGMA journal_mode = WAL").fetchone()
    if mode != "wal":
        raise StoreError(f"The file system of {path} does not support SQLite's WAL mode.")


def checked_version(db: sqlite3.Connection, path: Path, *, create: bool) -> int:
    """The schema's version, or 0 for a database that has no store yet."""
    # One snapshot, or the parts could straddle another process's migration.
    db.execute("SAVEPOINT version")
    (application,) = db.execute("PRAGMA application_id").fetchone()
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    version: int = 0
    if "tercet_version" in tables:
        (version,) = db.execute("SELECT version FROM tercet_version").fetchone()
    elif application == APPLICATION_ID:
        (version,) = db.execute("PRAGMA user_version").fetchone()
    db.execute("RELEASE version")
    if version == 0 and application:
        raise StoreError(
            f"{path} is not a tercet store: its application_id marks it as another program's file "
            "format. Give tercet a file of its own."
        )
    if version == 0 and {"checkpoints", "writes"} <= tables:
        raise StoreError(
            f"{path} is not a tercet store: it has LangGraph's tables, whose threads tercet would "
            "not see. Give tercet a file of its own, and copy them with `tercet import --into`."
        )
    if version > VERSION:
        raise StoreError(
            f"The store {path} comes from a newer tercet: its schema has version {version}, "
            f"and this one knows {VERSION}. Upgrade tercet."
        )
    if version == 0 and not create:
        has = "has only other tables" if tables else "is empty"
        raise StoreError(f"There is no tercet store at {path}: the file {has}.")
    return version


def migrate(db: sqlite3.Connection, path: Path) -> None:
    # Another process may have got here first.
    db.execute("BEGIN IMMEDIATE")
    if (found := checked_version(db, path, create=True)) < VERSION:
        if found == 0:
            _execute(db, itertools.chain(*_STEPS))
        else:
            _upgrade(db, path, found)
        db.execute(f"UPDATE tercet_version SET version = {VERSION}")
    db.execute("COMMIT")


def _upgrade(db: sqlite3.Connection, path: Path, found: int) -> None:
    # This imports numpy and pandas if they are installed, which a new store should not wait for.
    from sqlite_utils import Database, Migrations

    migrations = Migrations("tercet")
    for version, statements in enumerate(_STEPS[found:], found + 1):

        @migrations(name=f"version_{version}")
        def step(database: Database, statements: tuple[str, ...] = statements) -> None:
            _execute(db, statements)

    if found == 1 and _has_owned_runs(db, path):
        raise StoreError(f"Cannot use the store {path}: {OLD_WORKERS}.")
    for statement in _RENAME_OLD if found == 1 else ():
        db.execute(statement)
    migrations.apply(Database(db, execute_plugins=False, recursive_triggers=False))
    for statement in _SHUT_OUT_FIRST if found == 1 else ():
        db.execute(statement)


def _execute(db: sqlite3.Connection, statements: Iterable[str]) -> None:
    for statement in statements:
        db.execute(" ".join(statement.split()))


def _has_owned_runs(db: sqlite3.Connection, path: Path) -> bool:
    """Whether a live worker owns runs, in a store of version 1."""
    owners = db.execute(
        "SELECT token FROM workers WHERE expires > ? "
        "AND EXISTS (SELECT 1 FROM runs WHERE owner = name)",
        (time.time(),),
    )
    return not all(LivenessLock(path).is_gone(token) for (token,) in owners.fetchall())
