"""Long-term memory in Redis."""

from tercet.store._durable import AsyncDurableStore, DurableStore

__all__ = ["AsyncRedisStore", "RedisStore"]


class RedisStore(DurableStore):
    """A `BaseStore` in Redis. It needs the `redis` extra.

    Without a query, a search gives the most recently written items first.

    Args:
        conn: A `redis://` or `rediss://` URL, or a store from `tercet.stores`.
        index: How to embed items for semantic search.
        ttl: When items expire.
    """

    def _checked_target(self, conn: object) -> str:
        return self._checked_url(conn, "redis://", "rediss://")


class AsyncRedisStore(AsyncDurableStore, RedisStore):
    """A `RedisStore` with async methods for sweeping. It takes `conn`, `index` and `ttl`."""
