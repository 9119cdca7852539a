"""Long-term memory in a SQLite file."""

import os
import sqlite3

from tercet._errors import InvalidArgument
from tercet.store._durable import AsyncDurableStore, DurableStore

__all__ = ["AsyncSqliteStore", "SqliteStore"]


class SqliteStore(DurableStore):
    """A `BaseStore` in a SQLite file, which is created if it is missing.

    Without a query, a search gives the most recently written items first.

    Args:
        conn: The file's path, a `sqlite3` connection to it, or a store from `tercet.stores`.
        index: How to embed items for semantic search.
        ttl: When items expire.
    """

    def _checked_target(self, conn: object) -> str:
        if isinstance(conn, sqlite3.Connection):
            return conn.execute("PRAGMA database_list").fetchone()[2] or ":memory:"
        if not isinstance(conn, str | os.PathLike):
            raise InvalidArgument(
                f"{type(self).__name__} takes the path of a file; got {type(conn).__name__}."
            )
        return str(os.fspath(conn))


class AsyncSqliteStore(AsyncDurableStore, SqliteStore):
    """A `SqliteStore` with async methods for sweeping. It takes `conn`, `index` and `ttl`."""
