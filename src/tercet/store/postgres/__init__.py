"""Long-term memory in PostgreSQL."""

from tercet.store._durable import AsyncDurableStore, DurableStore

__all__ = ["AsyncPostgresStore", "PostgresStore"]


class PostgresStore(DurableStore):
    """A `BaseStore` in PostgreSQL. It needs the `postgres` extra.

    Without a query, a search gives the most recently written items first.

    Args:
        conn: A `postgresql://` URL, or a store from `tercet.stores`.
        index: How to embed items for semantic search.
        ttl: When items expire.
    """

    def _checked_target(self, conn: object) -> str:
        return self._checked_url(conn, "postgresql://", "postgres://")


class AsyncPostgresStore(AsyncDurableStore, PostgresStore):
    """A `PostgresStore` with async methods for sweeping. It takes `conn`, `index` and `ttl`."""
