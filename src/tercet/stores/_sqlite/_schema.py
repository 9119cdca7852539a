"""The tables of a SQLite store, and how a file is recognised and brought up to date.

A run's `number` rises in order of creation. Its entries and messages are keyed by the rowid
`number * SPAN + n`, so they lie together in order with no index, and an append writes one page.
Lanes, keys, groups and parents repeat, so rows refer to them by number; a run whose group is its
own id has no `grp`. A live run is `blocked` while an older live run has its key.
"""

from __future__ import annotations

import sqlite3
from pathlib import Path

from tercet._errors import StoreError
from tercet.stores._protocol import Status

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
#: The run lacks nothing but the time to be due.
IS_READY = f"owner IS NULL AND status < {HELD} AND blocked = 0 AND wake_at IS NOT NULL"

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
#: The statements that lead to each version from the one before. Only ever add to this.
_STEPS = (_FIRST,)
VERSION = len(_STEPS)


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
    if checked_version(db, path, create=True) < VERSION:
        migrations.apply(Database(db, execute_plugins=False, recursive_triggers=False))
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {VERSION}")
    db.execute("COMMIT")
