"""A cache in a SQLite file."""

import os

from tercet.cache.base import StoreCache
from tercet.store.sqlite import SqliteStore

__all__ = ["SqliteCache"]


class SqliteCache(StoreCache):
    """A cache in a SQLite file. The file at `path` is created if it is missing."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(SqliteStore(path))
