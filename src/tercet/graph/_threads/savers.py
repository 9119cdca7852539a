"""Checkpointers. Each only names a tercet store, which it opens when it is first needed."""

from __future__ import annotations

import contextlib
import functools
import os
import sqlite3
import threading
import weakref
from collections.abc import Awaitable, Generator, Iterator
from typing import Any, Self, cast

from tercet._dsl.bridge import call_in_thread, run_blocking
from tercet._engine.extension import SharedEngines, delete_series
from tercet._errors import InvalidArgument
from tercet._forks import fork_safe
from tercet.graph._execution.stream import StreamListener
from tercet.graph._threads.stored import thread_key
from tercet.stores import MemoryStore, open_store
from tercet.stores._protocol import Store


class _Done:
    def __await__(self) -> Generator[Any, None, None]:
        yield from ()


class Saver:
    """A checkpointer: it keeps a graph's threads in a tercet store, which it opens on first use.

    Use it in a `with` or `async with` block to close the store afterwards.

    Args:
        store: A path, a URL or a store object.
    """

    def __init__(self, store: str | os.PathLike[str] | Store) -> None:
        named = isinstance(store, (str, os.PathLike))
        if not named and not hasattr(store, "claim"):
            raise InvalidArgument(
                f"{type(self).__name__} takes a path, a URL or a tercet store; got "
                f"{type(store).__name__}."
            )
        self._target: Any = store
        self._store: Store | None = None if named else cast(Store, store)
        self._closer: Any = None
        self._lock = fork_safe(threading.Lock())
        self._engines = SharedEngines()
        #: By thread, the streams that this process has under way.
        self._streams: dict[str, list[StreamListener]] = {}

    @classmethod
    def from_conn_string(cls, conn_string: str) -> Self:
        """Return a saver for the path or URL `conn_string`. The same as calling the class."""
        return cls(conn_string)

    @property
    def store(self) -> Store:
        """The tercet store that holds the threads, to pass to `open_engine` or `open_client`."""
        with self._lock:
            if self._store is None:
                self._store = open_store(self._target)
                self._closer = weakref.finalize(self, self._store.close)
            return self._store

    @property
    def _is_open(self) -> bool:
        return self._store is not None

    async def _opened(self) -> Store:
        return self._store or await call_in_thread(lambda: self.store)

    @contextlib.contextmanager
    def _streaming(self, key: str, listener: StreamListener) -> Iterator[None]:
        with self._lock:
            self._streams.setdefault(key, []).append(listener)
        try:
            yield
        finally:
            with self._lock:
                self._streams[key].remove(listener)
                if not self._streams[key]:
                    del self._streams[key]

    def _is_read(self, key: str) -> bool:
        """Whether a reader in this process is waiting for the thread's next chunk."""
        return any(
            not (each.is_behind or each.abandoned) for each in list(self._streams.get(key, ()))
        )

    async def _wait_for_dropped_streams(self, key: str) -> None:
        for listener in list(self._streams.get(key, ())):
            await listener.wait_if_abandoned()

    def setup(self) -> Awaitable[None]:
        """Open or create the store now, instead of on first use. Awaiting the call is optional.

        Raises:
            StoreError: The store cannot be opened.
        """
        self.store  # noqa: B018
        return _Done()

    async def adelete_thread(self, thread_id: object) -> None:
        """The async form of `delete_thread`."""
        key = thread_key({"configurable": {"thread_id": thread_id}})
        async with self._engines.use(self) as engine:
            await delete_series(engine, key)

    def delete_thread(self, thread_id: object) -> None:
        """Delete the thread `thread_id` and all of its history, even if it is paused or busy.

        A turn that is under way is cancelled first, and its caller gets an error.

        Raises:
            RunBusy: A `def` node of the thread is still under way after 20 seconds.
        """
        run_blocking(functools.partial(self.adelete_thread, thread_id))

    def close(self) -> None:
        """Close the store, if this saver opened it. Using the saver again opens it again."""
        self._engines.close()
        with self._lock:
            if self._closer is not None:
                self._closer()
                self._store = self._closer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        self.close()


class InMemorySaver(Saver):
    """A checkpointer that keeps threads in memory, for as long as the object lasts."""

    def __init__(self) -> None:
        super().__init__(MemoryStore())


MemorySaver = InMemorySaver


class SqliteSaver(Saver):
    """A checkpointer that keeps threads in a SQLite file, which is created if it is missing.

    Args:
        path: The file's path, or a `sqlite3` connection to it. The saver opens its own connections.
    """

    def __init__(self, path: str | os.PathLike[str] | sqlite3.Connection) -> None:
        if isinstance(path, sqlite3.Connection):
            path = path.execute("PRAGMA database_list").fetchone()[2] or ":memory:"
        super().__init__(path)


class PostgresSaver(Saver):
    """A checkpointer that keeps threads in PostgreSQL. It needs the `postgres` extra.

    Args:
        url: A `postgresql://` URL, as for `tercet.stores.postgres.PostgresStore`.
    """

    def __init__(self, url: str) -> None:
        super().__init__(_checked_url(url, "PostgresSaver", "postgresql://", "postgres://"))


class RedisSaver(Saver):
    """A checkpointer that keeps threads in Redis. It needs the `redis` extra.

    Args:
        url: A `redis://` or `rediss://` URL, as for `tercet.stores.redis.RedisStore`.
    """

    def __init__(self, url: str) -> None:
        super().__init__(_checked_url(url, "RedisSaver", "redis://", "rediss://"))


def _checked_url(url: object, what: str, *schemes: str) -> str:
    # Anything else would be taken for the path of a SQLite file. It may hold a password.
    if not isinstance(url, str) or not url.strip().lower().startswith(schemes):
        raise InvalidArgument(f"{what} takes a URL that starts with {schemes[0]}")
    return url


def as_saver(checkpointer: Any) -> Saver | None:
    if checkpointer is None or isinstance(checkpointer, bool):
        return None
    if type(checkpointer).__module__.startswith("langgraph"):
        raise InvalidArgument("This checkpointer is LangGraph's. Import it from tercet.checkpoint.")
    return checkpointer if isinstance(checkpointer, Saver) else Saver(checkpointer)
