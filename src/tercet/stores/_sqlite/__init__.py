"""The embedded store: one SQLite file in WAL mode, which processes on one machine may share."""

from tercet.stores._sqlite._store import SqliteStore

__all__ = ["SqliteStore"]
