"""`@transaction`: a task whose writes to a database happen exactly once."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, Unpack, overload

from tercet._dsl.bridge import THREAD_BRIDGE
from tercet._dsl.databases import drive
from tercet._dsl.signatures import is_async, name_of
from tercet._dsl.tasks import Task, TaskOptions
from tercet._engine.transactions.attempt import AsyncAttempt, BlockingAttempt, Source
from tercet._engine.transactions.callers import current_caller
from tercet._engine.transactions.opening import opener_of
from tercet._errors import InvalidArgument
from tercet._reflection import signature_of

P = ParamSpec("P")
R = TypeVar("R")

_REFUSED = {
    "at_most_once": "its writes happen exactly once already",
    "abandon_on_cancel": "it could commit after its cancellation was reported",
    "executor": "it has to check with its worker's store before it commits",
    "key": "a second call would get the first one's result",
}


class _Transaction(Task[P, R]):
    _is_transaction = True

    def __init__(self, body: Callable[..., Any], database: object, options: TaskOptions) -> None:
        if isinstance(body, Task):
            raise TypeError("`transaction` makes a task itself. Use it in place of `task`.")
        signature = signature_of(body)
        parameters = list(signature.parameters.values())
        first = parameters[0] if parameters else None
        if first is None or first.kind > first.POSITIONAL_OR_KEYWORD or first.name == "self":
            raise TypeError(f"The first parameter of {name_of(body)} must be for the connection.")
        if inspect.isasyncgenfunction(body) or inspect.isgeneratorfunction(body):
            raise TypeError(f"A task returns one value, and {name_of(body)} is a generator.")
        source = Source(opener_of(database, is_async(body)))

        def parts(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
            caller = current_caller(self._signature)
            return self.name, source, caller, lambda db: body(db, *args, **kwargs)

        def blocking(*args: Any, **kwargs: Any) -> object:
            return drive(BlockingAttempt(*parts(args, kwargs), THREAD_BRIDGE.get()).run())  # type: ignore[call-arg]

        async def waiting(*args: Any, **kwargs: Any) -> object:
            return await AsyncAttempt(*parts(args, kwargs)).run()

        function = functools.wraps(body)(waiting if is_async(body) else blocking)
        function.__name__ = name_of(body)
        vars(function)["__signature__"] = signature.replace(parameters=parameters[1:])
        super().__init__(function, **options)

    def _configure(self, options: TaskOptions) -> None:
        super()._configure(options)
        for option, reason in _REFUSED.items():
            if getattr(self, option):
                raise InvalidArgument(f"A `transaction` task takes no `{option}`: {reason}.")
        if self._is_async:
            if self.backend == "trio":
                raise InvalidArgument("Async database drivers need asyncio, not backend='trio'.")
            self.backend = "asyncio"


class _Decorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]], /
    ) -> Task[P, R]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Any, P], R], /) -> Task[P, R]: ...


def transaction(database: object, /, **options: Unpack[TaskOptions]) -> _Decorator:
    """Make a function a task whose writes to your PostgreSQL or SQLite database happen once.

    The function gets a connection as its first argument, which its callers leave out. Its result
    is recorded in the table `tercet_outcomes`, in the same transaction as its writes. So if it runs
    again after a crash, that result is found and nothing is repeated. The run may be in any store.

    Returning commits. An exception, a timeout or a cancellation rolls back. After a serialization
    failure or a deadlock the function is called again, so it should have no other effects. It must
    not commit, roll back or make durable calls, which raise `UsageError`.

    Args:
        database: A SQLite file's path, for a sqlite3 connection. A `postgresql://` URL or a psycopg
            pool, for a psycopg connection. A SQLAlchemy engine or `sessionmaker`. Or any function
            that returns a new connection or session of these libraries, or a context manager that
            gives one. An `async def` needs the async form of these, and runs on asyncio.
        **options: As for `task`, except `at_most_once`, `abandon_on_cancel`, `executor` and `key`.

    Raises:
        InvalidArgument: `database` is none of these, or an option does not apply.

    Example::

        @tercet.transaction("shop.db")
        def add_order(db, item: str) -> int:
            db.execute("CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, item TEXT)")
            return db.execute("INSERT INTO orders (item) VALUES (?)", [item]).lastrowid

        @tercet.workflow
        async def order(item: str) -> int:
            return await add_order(item)

        assert tercet.run(order, "tea") == 1
    """
    if inspect.isfunction(database) and not _takes_nothing(database):
        raise TypeError("`transaction` needs a database, as in @transaction('app.db').")

    def decorate(function: Callable[..., Any]) -> Any:
        return _Transaction(function, database, options)

    return decorate


def _takes_nothing(function: Callable[..., Any]) -> bool:
    try:
        signature_of(function).bind()
    except TypeError:
        return False
    return True
