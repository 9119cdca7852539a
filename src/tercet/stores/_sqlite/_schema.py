"""The tables of a SQLite store, and how a file is recognised and brought up to date.

A run's `number` rises in order of creation. Its entries and messages are keyed by the rowid
`number * SPAN + n`, so they lie together in order with no index, and an append writes one page.
Lanes, keys, groups and parents repeat, so rows refer to them by number; a run whose group is its
own id has no `grp`. A live run is `blocked` while an older live run has its key. Triggers keep
`counts` in step with `runs`.
"""

from __future__ import annotations

import sqlite3
import time
from pathlib import Path

from tercet._errors import StoreError
from tercet.stores._protocol import OLD_WORKERS, Status
from tercet.stores._search import BLOCK_BITS
from tercet.stores._sqlite._liveness_lock import LivenessLock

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
BLOCK = f"number >> {BLOCK_BITS}"

# Tables that hold texts have rowids: without, a row spills into a page of its own from 1 KB on.
_FIRST = (
    """CREATE TABLE runs (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, lane INTEGER NOT NULL, grp INTEGER,
        key INTEGER, parent INTEGER, status INTEGER NOT NULL, blocked INTEGER NOT NULL,
        wake_at REAL, owner TEXT, epoch INTEGER NOT NULL, crashes INTEGER NOT NULL,
        mail INTEGER NOT NULL, seen INTEGER NOT NULL, unread INTEGER NOT NULL,
        created REAL NOT NULL, updated REAL NOT NULL, fingerprint TEXT NOT NULL,
        detail TEXT NOT NULL)""",
    "CREATE INDEX by_group ON runs (grp) WHERE grp IS NOT NULL",
    "CREATE INDEX by_key ON runs (key) WHERE key IS NOT NULL",
    "CREATE INDEX by_parent ON runs (parent) WHERE parent IS NOT NULL",
    "CREATE INDEX by_owner ON runs (owner) WHERE owner IS NOT NULL",
    f"CREATE INDEX live_by_status ON runs (status) WHERE {IS_LIVE}",
    f"CREATE INDEX live_by_key ON runs (key) WHERE key IS NOT NULL AND {IS_LIVE}",
    f"CREATE INDEX ready_by_lane ON runs (lane, wake_at) WHERE {IS_READY}",
    f"""CREATE INDEX ready_by_group ON runs (grp, lane, wake_at)
        WHERE grp IS NOT NULL AND {IS_READY}""",
    """CREATE TABLE lanes (
        number INTEGER PRIMARY KEY, queue TEXT NOT NULL, workflow TEXT NOT NULL,
        family TEXT NOT NULL, UNIQUE (queue, workflow, family))""",
    "CREATE TABLE names (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    "CREATE TABLE entries (slot INTEGER PRIMARY KEY, text TEXT NOT NULL)",
    "CREATE TABLE messages (slot INTEGER PRIMARY KEY, text TEXT NOT NULL)",
    "CREATE TABLE dedupes (run INTEGER, dedupe TEXT, PRIMARY KEY (run, dedupe)) WITHOUT ROWID",
    """CREATE TABLE emits (
        run INTEGER NOT NULL, cursor INTEGER NOT NULL, text TEXT NOT NULL, UNIQUE (run, cursor))""",
    """CREATE TABLE documents (
        name TEXT NOT NULL UNIQUE, version INTEGER NOT NULL, run TEXT, text TEXT NOT NULL)""",
    "CREATE INDEX documents_by_run ON documents (run) WHERE run IS NOT NULL",
    """CREATE TABLE workers (
        name TEXT PRIMARY KEY, expires REAL NOT NULL, token TEXT NOT NULL) WITHOUT ROWID""",
)
_COUNT_NEW = """INSERT INTO counts VALUES (new.lane, new.status, 1)
    ON CONFLICT (lane, status) DO UPDATE SET runs = runs + 1;"""
_UNCOUNT_OLD = "UPDATE counts SET runs = runs - 1 WHERE lane = old.lane AND status = old.status;"
_SECOND = (
    """CREATE TABLE run_lanes (
        number INTEGER PRIMARY KEY, queue TEXT NOT NULL, workflow TEXT NOT NULL,
        family TEXT NOT NULL, version TEXT NOT NULL, UNIQUE (queue, workflow, family, version))""",
    "INSERT INTO run_lanes SELECT *, '' FROM lanes",
    "DROP TABLE lanes",
    "ALTER TABLE workers RENAME TO leases",
    "ALTER TABLE runs ADD workflow TEXT",
    "ALTER TABLE runs ADD priority INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE runs ADD attributes TEXT",
    "UPDATE runs SET workflow = (SELECT workflow FROM run_lanes WHERE run_lanes.number = lane)",
    "DROP INDEX live_by_status",
    "DROP INDEX ready_by_lane",
    "DROP INDEX ready_by_group",
    "CREATE INDEX by_status ON runs (status)",
    "CREATE INDEX by_workflow ON runs (workflow, status)",
    f"CREATE INDEX by_time ON runs ({BLOCK}, created)",
    f"CREATE INDEX ready_by_lane ON runs (lane, priority, status, wake_at) WHERE {IS_READY}",
    f"""CREATE INDEX ready_by_group ON runs (grp, lane, priority, status, wake_at)
        WHERE grp IS NOT NULL AND {IS_READY}""",
    "CREATE TABLE terms (term BLOB, number INTEGER, PRIMARY KEY (term, number)) WITHOUT ROWID",
    """CREATE TABLE counts (
        lane INTEGER, status INTEGER, runs INTEGER, PRIMARY KEY (lane, status)) WITHOUT ROWID""",
    "INSERT INTO counts SELECT lane, status, count(*) FROM runs GROUP BY lane, status",
    f"CREATE TRIGGER count_created AFTER INSERT ON runs BEGIN {_COUNT_NEW} END",
    f"CREATE TRIGGER count_purged AFTER DELETE ON runs BEGIN {_UNCOUNT_OLD} END",
    f"""CREATE TRIGGER count_changed AFTER UPDATE OF lane, status ON runs
        BEGIN {_UNCOUNT_OLD} {_COUNT_NEW} END""",
)
#: The statements that lead to each version from the one before. Only ever add to this.
_STEPS = (_FIRST, _SECOND)
VERSION = len(_STEPS)

# tercet 0.1 checks the version only when it opens the file. It can neither read a run nor own one
# without these two tables, so views take their names, and fail with a message. Outside a trigger,
# a bad JSON path is the way to do that.
_UPGRADED = "'a newer tercet has upgraded this store: upgrade tercet'"
_SHUT_OUT_FIRST = (
    f"""CREATE VIEW lanes (number, queue, workflow, family) AS
        SELECT 0, 0, 0, 0 WHERE json_extract('{{}}', {_UPGRADED})""",
    "CREATE VIEW workers (name, expires, token) AS SELECT number, queue, workflow FROM lanes",
    *(
        f"""CREATE TRIGGER refuse_{verb}_{view} INSTEAD OF {verb} ON {view}
            BEGIN SELECT RAISE(ABORT, {_UPGRADED}); END"""
        for verb, view in [("insert", "lanes"), ("insert", "workers"), ("delete", "workers")]
    ),
)


def enable_wal(db: sqlite3.Connection, path: Path, *, create: bool) -> None:
    """Put the file in WAL mode. One that is refused is not written to."""
    checked_version(db, path, create=create)
    (mode,) = db.execute("PRAGMA journal_mode = WAL").fetchone()
    if mode != "wal":
        raise StoreError(f"The file system of {path} does not support SQLite's WAL mode.")


def checked_version(db: sqlite3.Connection, path: Path, *, create: bool) -> int:
    """The schema's version, or 0 for a database with nothing in it."""
    # One snapshot, or the parts could straddle another process's migration.
    db.execute("SAVEPOINT version")
    (application,) = db.execute("PRAGMA application_id").fetchone()
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    (tables,) = db.execute("SELECT count(*) FROM sqlite_master").fetchone()
    db.execute("RELEASE version")
    if application != APPLICATION_ID and (application or version or tables):
        raise StoreError(
            f"{path} is not a tercet store: it is another program's SQLite database. "
            "Give tercet a file of its own."
        )
    if version > VERSION:
        raise StoreError(
            f"The store {path} comes from a newer tercet: its schema has version {version}, "
            f"and this one knows {VERSION}. Upgrade tercet."
        )
    if version == 0 and not create:
        raise StoreError(f"There is no tercet store at {path}: the file is empty.")
    return version


def migrate(db: sqlite3.Connection, path: Path) -> None:
    # Slow to import, and most opens find the schema current.
    from sqlite_utils import Database, Migrations

    migrations = Migrations("tercet")
    for version, statements in enumerate(_STEPS, 1):

        @migrations(name=f"version_{version}")
        def step(database: Database, statements: tuple[str, ...] = statements) -> None:
            for statement in statements:
                database.execute(" ".join(statement.split()))

    # Migrations takes no lock of its own, and another process may have got here first.
    db.execute("BEGIN IMMEDIATE")
    if (found := checked_version(db, path, create=True)) < VERSION:
        if found == 1 and _has_owned_runs(db, path):
            raise StoreError(f"Cannot use the store {path}: {OLD_WORKERS}.")
        migrations.apply(Database(db, execute_plugins=False, recursive_triggers=False))
        for statement in _SHUT_OUT_FIRST if found == 1 else ():
            db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {VERSION}")
    db.execute("COMMIT")


def _has_owned_runs(db: sqlite3.Connection, path: Path) -> bool:
    """Whether a live worker owns runs, in a store of version 1."""
    owners = db.execute(
        "SELECT token FROM workers WHERE expires > ? "
        "AND EXISTS (SELECT 1 FROM runs WHERE owner = name)",
        (time.time(),),
    )
    return not all(LivenessLock(path).is_gone(token) for (token,) in owners.fetchall())
