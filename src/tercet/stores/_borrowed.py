"""How a store writes through an application's connection, as part of that one's transaction."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import attrs

Values: TypeAlias = Mapping[str, object] | Sequence[object]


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
