"""An application's own connection to PostgreSQL or SQLite, whichever library it is from.

`borrow` wraps a connection of sqlite3, psycopg or SQLAlchemy. A library is looked for only among
the modules that are already imported, so none is imported for a program that does not use it.

Every method is a coroutine. On a connection that blocks, none of them ever suspends, so `drive`
can run them with no event loop. A driver's errors pass through unchanged, and the application can
treat them as it does its own.
"""

from __future__ import annotations

import abc
import contextlib
import contextvars
import inspect
import re
import sqlite3
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping
from typing import Any, Literal, NoReturn, TypeVar

from tercet._errors import InvalidArgument, UsageError
from tercet.stores._borrowed import Rows, Values

T = TypeVar("T")

#: Set during a call of the blocking client: calls a function in the thread that is waiting, to
#: which a connection or a scoped session may be tied.
IN_CALLERS_THREAD: contextvars.ContextVar[Callable[[Callable[[], Any]], Awaitable[Any]] | None] = (
    contextvars.ContextVar("tercet caller's thread", default=None)
)

KINDS = "a connection of sqlite3 or psycopg, or a SQLAlchemy connection or session"
ENDED_BY_BODY = (
    "The body of a `transaction` task must not commit or roll back. Return to commit, raise to "
    "roll back, or use a savepoint to undo a part."
)


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        value: T = stop.value
        return value
    raise AssertionError("a blocking connection has suspended")


async def awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def is_instance(value: object, module: str, *names: str) -> bool:
    """`isinstance`, for classes of a module that may not have been imported."""
    found = sys.modules.get(module)
    return found is not None and isinstance(value, tuple(getattr(found, each) for each in names))


def _refuse_autocommit() -> NoReturn:
    raise UsageError(
        "This connection is in autocommit mode and has no transaction open, so there is nothing "
        "for tercet's writes to be part of. Begin a transaction first."
    )


class Database(abc.ABC):
    dialect: Literal["postgresql", "sqlite"]
    is_async = False

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    @abc.abstractmethod
    async def execute(self, statement: str, values: Values = ()) -> Rows:
        """Parameters are written `:name`, or on SQLite also `?`."""

    @abc.abstractmethod
    async def join(self) -> None:
        """Be in the transaction that the application's next write would be in, or refuse."""

    @abc.abstractmethod
    def transaction(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Commit at the end of the block, or roll back if it raises."""

    @abc.abstractmethod
    def guarded(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Within `transaction`: refuse a commit or a rollback by the code in this block."""

    async def flush(self) -> None:  # noqa: B027
        """Make the writes that a session has kept back."""

    @abc.abstractmethod
    def interrupt(self) -> None:
        """From another thread, stop the statement that is under way. This may block."""


def borrow(connection: object) -> Database | None:
    """None if this is no connection that tercet knows."""
    if is_instance(connection, "sqlalchemy.orm", "scoped_session") or is_instance(
        connection, "sqlalchemy.ext.asyncio", "async_scoped_session"
    ):
        assert callable(connection)
        connection = connection()
    if isinstance(connection, sqlite3.Connection):
        return _Sqlite(connection)
    if is_instance(connection, "psycopg", "Connection", "AsyncConnection"):
        return _Psycopg(connection)
    if (
        is_instance(connection, "sqlalchemy", "Connection")
        or is_instance(connection, "sqlalchemy.orm", "Session")
        or is_instance(connection, "sqlalchemy.ext.asyncio", "AsyncConnection", "AsyncSession")
    ):
        return _SqlAlchemy(connection)
    return None


def _is_in_autocommit(driver: Any) -> bool:
    """Whether a SQLite connection would not begin a transaction for its next write."""
    return driver.isolation_level is None or getattr(driver, "autocommit", None) is True


@contextlib.contextmanager
def _text_as_str(driver: Any) -> Iterator[None]:
    """Set aside the application's `text_factory` on a SQLite connection."""
    theirs, driver.text_factory = driver.text_factory, str
    try:
        yield
    finally:
        driver.text_factory = theirs


@contextlib.asynccontextmanager
async def _sqlite_refusing(driver: Any, *verbs: str) -> AsyncIterator[None]:
    """Have a connection of sqlite3 or aiosqlite refuse these statements, however they are sent."""

    def authorize(action: int, verb: str | None, *details: object) -> int:
        is_refused = action == sqlite3.SQLITE_TRANSACTION and verb in verbs
        return sqlite3.SQLITE_DENY if is_refused else sqlite3.SQLITE_OK

    await awaited(driver.set_authorizer(authorize))
    try:
        yield
    except Exception as error:
        if getattr(getattr(error, "orig", error), "sqlite_errorcode", 0) == sqlite3.SQLITE_AUTH:
            raise UsageError(ENDED_BY_BODY) from error
        raise
    finally:
        # The body may have closed the connection.
        with contextlib.suppress(sqlite3.ProgrammingError, ValueError):
            await awaited(driver.set_authorizer(None))


@contextlib.asynccontextmanager
async def _postgres_refusing_commit(database: Database) -> AsyncIterator[None]:
    """A commit first runs the query of each open cursor `WITH HOLD`, and this one's fails."""
    name = "tercet_forbids_commit"
    await database.execute(f"DECLARE {name} CURSOR WITH HOLD FOR SELECT current_setting('{name}')")
    try:
        yield
        await database.execute(f"CLOSE {name}")
    except Exception as error:
        # After a rollback the cursor is gone, and the error of closing it has its name too.
        if name in str(error):
            raise UsageError(ENDED_BY_BODY) from error
        raise


class _Sqlite(Database):
    dialect = "sqlite"

    async def execute(self, statement: str, values: Values = ()) -> Rows:
        with _text_as_str(self.connection), contextlib.closing(self.connection.cursor()) as cursor:
            cursor.row_factory = None
            return Rows(
                cursor.execute(statement, values).fetchall(), cursor.rowcount, cursor.lastrowid
            )

    async def join(self) -> None:
        if not self.connection.in_transaction:
            if _is_in_autocommit(self.connection):
                _refuse_autocommit()
            await self.execute("BEGIN IMMEDIATE")

    @contextlib.asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        connection = self.connection
        if not connection.in_transaction:
            connection.execute("BEGIN IMMEDIATE")
        # With `autocommit=True`, the methods `commit` and `rollback` do nothing.
        by_statement = getattr(connection, "autocommit", None) is True
        try:
            yield
            connection.execute("COMMIT") if by_statement else connection.commit()
        except BaseException:
            if connection.in_transaction:
                connection.execute("ROLLBACK") if by_statement else connection.rollback()
            raise

    def guarded(self) -> contextlib.AbstractAsyncContextManager[None]:
        return _sqlite_refusing(self.connection, "BEGIN", "COMMIT", "ROLLBACK")

    def interrupt(self) -> None:
        self.connection.interrupt()


class _Psycopg(Database):
    dialect = "postgresql"

    def __init__(self, connection: Any) -> None:
        super().__init__(connection)
        self.is_async = is_instance(connection, "psycopg", "AsyncConnection")

    async def execute(self, statement: str, values: Values = ()) -> Rows:
        import psycopg

        assert isinstance(values, Mapping) or not values
        statement = statement.replace("%", "%%")
        for name in values:
            statement = re.sub(rf"(?<!:):{name}\b", f"%({name})s", statement)
        # The application's own factories may take other parameters, and give other rows.
        kind: Any = psycopg.AsyncCursor if self.is_async else psycopg.Cursor
        cursor = kind(self.connection, row_factory=psycopg.rows.tuple_row)
        await awaited(cursor.execute(statement, values, prepare=False))
        await self._sync_pipeline()
        rows = await awaited(cursor.fetchall()) if cursor.description else []
        return Rows(rows, cursor.rowcount)

    async def _sync_pipeline(self) -> None:
        """In pipeline mode, wait for the results so far. Leaving a nested pipeline does that."""
        if self.connection.pgconn.pipeline_status:
            async with contextlib.AsyncExitStack() as stack:
                await enter(stack, self.connection.pipeline())

    async def join(self) -> None:
        await self._sync_pipeline()
        if self.connection.autocommit and self.connection.info.transaction_status.name == "IDLE":
            _refuse_autocommit()

    @contextlib.asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        import psycopg

        connection = self.connection
        # Within this block psycopg itself refuses `commit` and `rollback`. If whoever opened the
        # connection has begun a transaction, the block is only a savepoint in that one.
        try:
            async with contextlib.AsyncExitStack() as stack:
                await enter(stack, connection.transaction())
                try:
                    yield
                except psycopg.Rollback as error:
                    raise UsageError(ENDED_BY_BODY) from error
                except psycopg.ProgrammingError as error:
                    if "forbidden within a Transaction" in str(error):
                        raise UsageError(ENDED_BY_BODY) from error
                    raise
            await awaited(connection.commit())
        except BaseException:
            with contextlib.suppress(psycopg.Error):
                await awaited(connection.rollback())
            raise

    def guarded(self) -> contextlib.AbstractAsyncContextManager[None]:
        return _postgres_refusing_commit(self)

    def interrupt(self) -> None:
        self.connection.cancel_safe()


def _keep_transaction_open(core: Any, name: str, context: object) -> None:
    """Keep the `RELEASE` that follows from committing.

    sqlite3 sends no `BEGIN` before a `SAVEPOINT`. So a savepoint may be what began the transaction,
    and then releasing it commits. A second savepoint with the same name is released in its place.
    """
    core.dialect.do_savepoint(core, name)


class _SqlAlchemy(Database):
    def __init__(self, connection: Any) -> None:
        super().__init__(connection)
        self.is_async = hasattr(connection, "run_sync")
        self._is_session = hasattr(connection, "get_bind")
        name = (connection.get_bind() if self._is_session else connection).dialect.name
        if name not in ("postgresql", "sqlite"):
            raise InvalidArgument(f"tercet works with PostgreSQL and SQLite, and this is {name}.")
        self.dialect = name
        #: The blocking `Connection`, once a transaction has begun.
        self._core: Any = None

    async def _call(self, function: Callable[[Any], T]) -> T:
        """Call a function with the blocking form of the connection or session."""
        if self.is_async:
            value: T = await self.connection.run_sync(function)
            return value
        return function(self.connection)

    async def execute(self, statement: str, values: Values = ()) -> Rows:
        from sqlalchemy import text

        def execute(_: object) -> Rows:
            if self.dialect != "sqlite":
                return rows_of(self._core.execute(text(statement), values or None))
            given = values if isinstance(values, Mapping) else tuple(values)
            with _text_as_str(self._driver):
                return rows_of(self._core.exec_driver_sql(statement, given))

        def rows_of(result: Any) -> Rows:
            if result.returns_rows:
                return Rows([tuple(row) for row in result], -1)
            return Rows([], result.rowcount, result.lastrowid if self.dialect == "sqlite" else None)

        return await self._call(execute)

    def _begin(self, owner: Any, joining: bool) -> None:
        core = self._core = owner.connection() if self._is_session else owner
        if getattr(core.connection.dbapi_connection, "autocommit", None) is True:
            _refuse_autocommit()
        if not core.in_transaction():
            core.begin()
        self._driver = driver = core.connection.driver_connection
        if self.dialect == "sqlite" and not driver.in_transaction:
            if joining and _is_in_autocommit(driver):
                _refuse_autocommit()
            core.exec_driver_sql("BEGIN IMMEDIATE")

    async def join(self) -> None:
        from sqlalchemy import event

        await self._call(lambda owner: self._begin(owner, joining=True))
        may_lack_begin = self.dialect == "sqlite" and not _is_in_autocommit(self._driver)
        if may_lack_begin and self._core.in_nested_transaction():
            event.listen(self._core, "release_savepoint", _keep_transaction_open)

    @contextlib.asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        await self._call(lambda owner: self._begin(owner, joining=False))
        # Once it has been entered, SQLAlchemy refuses any statement that follows a rollback.
        transaction = await self._call(lambda owner: owner.get_transaction().__enter__())
        try:
            yield
        except BaseException as error:
            about = type(error), error, error.__traceback__
            await self._call(lambda _: transaction.__exit__(*about))
            if "closed transaction inside context manager" in str(error):
                raise UsageError(ENDED_BY_BODY) from error
            raise
        await self._call(lambda _: transaction.__exit__(None, None, None))

    @contextlib.asynccontextmanager
    async def guarded(self) -> AsyncIterator[None]:
        from sqlalchemy import event

        def refuse(core: Any) -> None:
            # SQLAlchemy takes a commit that fails for the end of the transaction.
            core.connection.rollback()
            raise UsageError(ENDED_BY_BODY)

        event.listen(self._core, "commit", refuse)
        try:
            async with (
                _sqlite_refusing(self._driver, "COMMIT")
                if self.dialect == "sqlite"
                else _postgres_refusing_commit(self)
            ):
                yield
        finally:
            event.remove(self._core, "commit", refuse)

    async def flush(self) -> None:
        if self._is_session:
            await self._call(lambda session: session.flush())
        if self._core.closed or not self._core.in_transaction():
            raise UsageError(ENDED_BY_BODY)

    def interrupt(self) -> None:
        self._driver.interrupt() if self.dialect == "sqlite" else self._driver.cancel()


async def enter(stack: contextlib.AsyncExitStack, manager: Any) -> Any:
    """Enter a context manager, whether it is async or not."""
    if hasattr(manager, "__aenter__"):
        return await stack.enter_async_context(manager)
    return stack.enter_context(manager)
