"""A cache in this process's memory."""

from tercet.cache.base import StoreCache
from tercet.store.memory import InMemoryStore

__all__ = ["InMemoryCache"]


class InMemoryCache(StoreCache):
    """A cache in this process's memory."""

    def __init__(self) -> None:
        super().__init__(InMemoryStore())
