"""An application's own database, and each kind of connection to it that tercet takes."""

import contextlib
import inspect
import sqlite3
import uuid

import psycopg
import pytest
import sqlalchemy
from sqlalchemy import orm
from sqlalchemy.ext import asyncio as aio

BLOCKING = ["sqlite3", "sqlite session", "psycopg", "postgres core", "postgres session"]
ASYNC = ["sqlite async session", "psycopg async", "postgres async core"]


class AppDatabase:
    """A new database with the table `charges`. `store` is a store in the same database."""

    def __init__(self, request, kind):
        self.kind, self.is_sqlite, self.is_async = kind, "sqlite" in kind, "async" in kind
        if self.is_sqlite:
            self.url = self.store = str(request.getfixturevalue("tmp_path") / "app.db")
        else:
            name = f"t{uuid.uuid4().hex[:12]}"
            self.server = request.getfixturevalue("postgres_server")
            self.server.sql(f"CREATE SCHEMA app{name}")
            self.url = f"{self.server.url}?options=-csearch_path%3Dapp{name}"
            self.store = f"{self.server.url}?schema={name}"
        self.sql("CREATE TABLE charges (cents integer)")

    def sql(self, statement):
        connect = sqlite3.connect if self.is_sqlite else psycopg.connect
        with contextlib.closing(connect(self.url)) as connection:
            cursor = connection.execute(statement)
            rows = [row[0] for row in cursor] if cursor.description else None
            connection.commit()
            return rows

    @property
    def charges(self):
        return self.sql("SELECT cents FROM charges ORDER BY cents")

    def opener(self, url=None):
        """A function that connects, as `tercet.transaction` takes it."""
        url = url or self.url
        if self.kind == "sqlite3":
            return lambda: sqlite3.connect(url)
        if "psycopg" in self.kind:
            kind = psycopg.AsyncConnection if self.is_async else psycopg.Connection
            return lambda: kind.connect(url, row_factory=psycopg.rows.dict_row)
        if self.is_sqlite:
            url = f"sqlite{'+aiosqlite' * self.is_async}:///{url}"
        create = aio.create_async_engine if self.is_async else sqlalchemy.create_engine
        url = url.replace("postgresql:", "postgresql+psycopg:")
        engine = create(url, poolclass=sqlalchemy.NullPool)
        if "core" in self.kind:
            return engine.connect
        return (aio.async_sessionmaker if self.is_async else orm.sessionmaker)(engine)


def execute(connection, statement):
    is_plain = type(connection).__module__.startswith(("sqlite3", "psycopg"))
    return connection.execute(statement if is_plain else sqlalchemy.text(statement))


async def awaited(value):
    return await value if inspect.isawaitable(value) else value


def on(*kinds):
    """Give a test the argument `app`, once for each of these kinds of connection."""
    return pytest.mark.parametrize("app", kinds, indirect=True)


@pytest.fixture
def app(request):
    return AppDatabase(request, request.param)
