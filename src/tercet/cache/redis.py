"""A cache in Redis."""

from tercet.cache.base import StoreCache
from tercet.store.redis import RedisStore

__all__ = ["RedisCache"]


class RedisCache(StoreCache):
    """A cache in Redis. It takes a URL as `redis`, and needs the `redis` extra."""

    def __init__(self, redis: str) -> None:
        super().__init__(RedisStore(redis))
