"""An application's own connection to PostgreSQL or SQLite, whichever library it is from.

`borrow` wraps a connection of sqlite3, psycopg or SQLAlchemy. A library is looked for only among
the modules that are already imported, so none is imported for a program that does not use it.

Statements name their parameters as `:name`, or on SQLite also as `?`. A driver's errors pass
through unchanged, so that the application can treat them as it does its own.
"""

from __future__ import annotations

import contextvars
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Values: TypeAlias = Mapping[str, object] | Sequence[object]

#: Set during a call of the blocking client: calls a function in the thread that is waiting, to
#: which a connection or a scoped session may be tied.
IN_CALLERS_THREAD: contextvars.ContextVar[Callable[[Callable[[], Any]], Awaitable[Any]] | None] = (
    contextvars.ContextVar("tercet caller's thread", default=None)
)
