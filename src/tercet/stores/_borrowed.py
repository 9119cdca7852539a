"""How a store writes through an application's connection, as part of that one's transaction."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, runtime_checkable

import attrs

from tercet._errors import InvalidArgument, StoreError
from tercet.stores._protocol import Store

Values: TypeAlias = Mapping[str, object] | Sequence[object]

#: Seconds for which a write waits for a SQLite transaction of the application's.
PATIENCE = 10.0


@attrs.frozen
class Rows:
    """A statement's whole result, which reads like a cursor of sqlite3."""

    rows: list[tuple[Any, ...]]
    rowcount: int
    lastrowid: int | None = None

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.rows)

    def fetchone(self) -> Any:
        return self.rows[0] if self.rows else None

    def fetchall(self) -> list[tuple[Any, ...]]:
        return self.rows

    def close(self) -> None:
        pass


class Execute(Protocol):
    def __call__(self, statement: str, values: Values = (), /) -> Rows:
        """Run one statement. Its parameters are written `:name`, or on SQLite also `?`."""


@runtime_checkable
class Joinable(Protocol):
    def joined(self, dialect: str, execute: Execute) -> Store:
        """A view of the store that reads and writes by `execute`, for one call of a client.

        A batch that it accepts is applied if and only if the application's transaction commits. One
        that it refuses leaves the transaction as it was. A driver's errors pass through. It raises
        `InvalidArgument` if the connection is to another database.
        """


def join(store: Store, dialect: str, execute: Execute) -> Store:
    if not isinstance(store, Joinable):
        raise elsewhere("in memory" if store.medium == "memory" else "on Redis")
    return store.joined(dialect, execute)


def elsewhere(store: str, connection: str = "") -> InvalidArgument:
    other = f", and this connection is to {connection}" if connection else ""
    return InvalidArgument(
        "`transaction=` needs a store in the connection's own PostgreSQL or SQLite database. The "
        f"store is {store}{other}."
    )


def is_locked_by_application(store: Store) -> bool:
    """Whether a write would wait for a transaction that this process has open. Only SQLite's do."""
    return bool(getattr(store, "is_locked_by_application", bool)())


def check_patience(waited: float) -> None:
    """Raise if a write has waited too long for the application, which may be waiting for it."""
    if waited > PATIENCE:
        raise StoreError(
            "Nothing was written, because this process has had a transaction open on the "
            f"store's SQLite file for {PATIENCE:g} s. If it is the caller's own, commit it "
            "first, or pass its connection as `transaction=` to a start or a send."
        )


def wait_for_application(store: Store) -> None:
    """Call this before a caller's write, which would wait for ever for its own transaction."""
    began = time.monotonic()
    while is_locked_by_application(store):
        check_patience(time.monotonic() - began)
        time.sleep(0.005)
