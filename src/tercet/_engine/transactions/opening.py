"""Getting a connection from the `database` that a `transaction` task was given."""

from __future__ import annotations

import contextlib
import functools
import os
import sqlite3
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from tercet._dsl.databases import KINDS, Database, awaited, borrow, enter, is_instance
from tercet._errors import InvalidArgument, UsageError
from tercet.stores._targets import is_path


def opener_of(database: Any, is_async: bool) -> Callable[[], Any]:
    """A function that gives a connection, an awaitable of one, or a context manager of one.

    No error shows a URL, which may hold a password.
    """
    if is_instance(database, "sqlalchemy", "Engine") or is_instance(
        database, "sqlalchemy.ext.asyncio", "AsyncEngine"
    ):
        database = database.connect
    elif is_instance(database, "psycopg_pool", "ConnectionPool", "AsyncConnectionPool"):
        database = database.connection
    if isinstance(database, str | os.PathLike):
        return _opener_for(os.fspath(database), is_async)
    # A sqlite3 connection can be called.
    if not callable(database) or isinstance(database, sqlite3.Connection):
        raise InvalidArgument(
            "Each attempt needs a connection of its own, so `transaction` takes a path, a URL, an "
            f"engine, a pool, or a function that connects; got a {type(database).__name__}."
        )
    opener: Callable[[], Any] = database
    return opener


def _opener_for(name: str, is_async: bool) -> Callable[[], Any]:
    if name.startswith(("postgresql://", "postgres://")):
        import psycopg

        from tercet.stores.postgres._connection import DEFAULTS

        try:
            options: dict[str, Any] = DEFAULTS | psycopg.conninfo.conninfo_to_dict(name)
        except psycopg.Error:
            raise InvalidArgument(
                "PostgreSQL's library cannot read the URL that `transaction` was given. Leave out "
                "options that are only for a store, such as `schema`."
            ) from None
        connect = (psycopg.AsyncConnection if is_async else psycopg.Connection).connect
        return functools.partial(connect, **options)
    if not (name and is_path(name)):
        raise InvalidArgument(
            "`transaction` takes the plain path of a SQLite file, or a postgresql:// URL. For a "
            "URL in SQLAlchemy's form, pass `create_engine(url)`."
        )
    if is_async:
        raise InvalidArgument(
            "sqlite3 blocks, so make this task a plain `def`, or pass SQLAlchemy's "
            '`create_async_engine("sqlite+aiosqlite:///...")`.'
        )
    return functools.partial(sqlite3.connect, Path(name).expanduser(), timeout=1)


@contextlib.asynccontextmanager
async def connected(opener: Callable[[], Any], is_async: bool) -> AsyncIterator[Database]:
    def refuse_mixture(async_connection: bool) -> None:
        if async_connection != is_async:
            kind, fit = (
                ("is async", "an `async def`") if async_connection else ("blocks", "a `def`")
            )
            raise UsageError(f"This task's connection {kind}, so the task must be {fit}.")

    async with contextlib.AsyncExitStack() as stack:
        given = opener()
        if hasattr(given, "__await__"):
            stack.callback(getattr(given, "close", tuple) if hasattr(given, "throw") else tuple)
            refuse_mixture(True)
            given = await given
        if database := borrow(given):
            if is_async or not database.is_async:
                stack.push_async_callback(lambda: awaited(given.close()))
        elif hasattr(given, "__aenter__") or hasattr(given, "__enter__"):
            refuse_mixture(hasattr(given, "__aenter__"))
            database = borrow(given := await enter(stack, given))
        if database is None:
            raise UsageError(f"`transaction` needs {KINDS}, and got a {type(given).__name__}.")
        refuse_mixture(database.is_async)
        yield database
