"""One attempt of a `transaction` task, which tries transactions until it knows the outcome.

Each transaction locks the call, and looks for its row. If there is none it checks that this worker
still owns the run, runs the body, and commits the result with the body's writes. A successor has to
take the same lock, so a worker that was frozen cannot commit after its successor has looked.

An attempt is *in doubt* while a commit may have been made: after a crash, or after a commit that
got no answer. It then reports neither a failure nor a cancellation until it has found out.

The code is async. A `def` task runs it with `drive`, and then it never suspends.
"""

from __future__ import annotations

import abc
import asyncio
import contextlib
import logging
import random
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import anyio

from tercet._dsl.bridge import ThreadBridge, ThreadCancelled, call_in_thread
from tercet._dsl.context import CURRENT, Context
from tercet._dsl.databases import Database, awaited
from tercet._dsl.loop import Loop
from tercet._engine.transactions.callers import Caller
from tercet._engine.transactions.opening import connected
from tercet._engine.transactions.outcomes import PAGE, Outcomes, Row
from tercet._errors import StoreError, UsageError

_log = logging.getLogger("tercet")

T = TypeVar("T")

#: Seconds to wait for an earlier attempt's transaction, before ending its session.
PATIENCE = 3.0
_SECONDS_BETWEEN_REVIEWS = 60
_SECONDS_BETWEEN_WARNINGS = 10
#: The workflow's own generator must not be disturbed, and this one needs no reseeding after a fork.
_jitter = random.SystemRandom()


class Source:
    """A task's database, and when to look there next for rows to delete."""

    def __init__(self, opener: Callable[[], Any]) -> None:
        self.opener = opener
        self.next_review = 0.0


class _TryAgain(Exception):
    """Roll back, and begin another transaction."""


class _NoCalls:
    """The context of a body. A durable call would neither be rolled back nor wait for a commit."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    async def call(self, command: object) -> Any:
        raise UsageError(
            "A `transaction` task cannot call a task or make any other durable call, since that "
            "would not be rolled back with it. Make the call before or after, or use a plain "
            "function."
        )


def _sqlstate(error: BaseException) -> str:
    cause = getattr(error, "orig", error)
    return getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None) or ""


def _is_conflict(error: BaseException) -> bool:
    """Whether the database gave up because of another transaction."""
    code = getattr(getattr(error, "orig", error), "sqlite_errorcode", 0)
    return _sqlstate(error) in ("40001", "40P01") or code & 0xFF == sqlite3.SQLITE_BUSY


class Attempt(abc.ABC):
    _is_async: bool

    def __init__(
        self,
        name: str,
        source: Source,
        caller: Caller,
        body: Callable[[Any], Any],
        bridge: ThreadBridge,
    ) -> None:
        """The call is cancelled when `bridge` is."""
        self._name, self._source, self._caller, self._body = name, source, caller, body
        self._bridge = bridge
        self._is_in_doubt = caller.is_in_doubt
        self._row: Row | None = None
        #: The recorded result, once it is known to be committed.
        self._result: str | None = None
        #: Why the database may have refused the last commit.
        self._refusal: Exception | None = None
        self._blocked_since: float | None = None

    async def run(self) -> object:
        """Raises `ThreadCancelled` if the call was cancelled, and has written nothing."""
        pause, next_warning = 0.002, 0.0
        while self._result is None:
            self._check_cancelled()
            try:
                await self._try()
            except _TryAgain:
                pass
            except Exception as error:
                if self._result is not None:
                    _log.warning("Task %r has committed, and then failed: %r", self._name, error)
                    break
                self._check_cancelled()
                if not _is_conflict(error):
                    if not self._is_in_doubt or isinstance(error, UsageError):
                        raise
                    if time.monotonic() > next_warning:
                        next_warning = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
                        text = "Task %r cannot tell yet whether it has committed: %r"
                        _log.warning(text, self._name, error)
            if self._result is None:
                await self._sleep(pause * _jitter.uniform(0.5, 1))
                pause = min(2 * pause, 0.5)
        return self._caller.load(self._result)

    def _check_cancelled(self) -> None:
        if self._bridge.is_cancelled and not (self._is_in_doubt and self._caller.needs_outcome):
            raise ThreadCancelled

    async def _try(self) -> None:
        row = self._row = self._row or await self._use_store(self._caller.row)
        async with connected(self._source.opener, self._is_async) as database:
            result = None
            try:
                async with database.transaction():
                    result = await self._transact(database, row)
            except Exception as error:
                if result is not None:
                    self._is_in_doubt = True
                    state = _sqlstate(error)
                    is_lost = database.dialect != "sqlite" and state[:2] in ("", "08", "57")
                    self._refusal = None if is_lost or _is_conflict(error) else error
                    if self._refusal:
                        raise _TryAgain from error
                raise
            self._result = result
            if result is not None and time.monotonic() > self._source.next_review:
                await self._review(database, row)

    async def _transact(self, database: Database, row: Row) -> str | None:
        """The result to commit, or None if there is something else to commit first."""
        if (outcomes := await Outcomes.find(database)) is None:
            return None
        if not await outcomes.lock(row.call):
            self._blocked_since = self._blocked_since or time.monotonic()
            if time.monotonic() - self._blocked_since > PATIENCE:
                await self._check_owner()
                await outcomes.end_holder(row.call)
            raise _TryAgain
        self._blocked_since = None
        if (recorded := await outcomes.claim(row)) is not None:
            self._result = recorded
            return recorded
        await self._check_owner()
        self._is_in_doubt = False
        self._caller.end_doubt()
        if self._refusal is not None:
            raise self._refusal
        if self._caller.is_cancel_due:
            raise _TryAgain
        self._check_cancelled()
        async with database.guarded():
            with self._interruptible(database):
                context = CURRENT.get()
                token = CURRENT.set(context and _NoCalls(context))
                try:
                    value = await self._call_body(database.connection)
                finally:
                    CURRENT.reset(token)
                await database.flush()
        result = self._caller.dump(value)
        await outcomes.record(row.call, result)
        self._check_cancelled()
        return result

    async def _check_owner(self) -> None:
        """A worker that has lost the run only waits to be stopped."""
        if not await self._use_store(self._caller.owns_run):
            raise _TryAgain

    async def _use_store(self, function: Callable[[], T]) -> T:
        try:
            return await self._call_blocking(function)
        except StoreError as error:
            _log.warning("Task %r is waiting for its store: %s", self._name, error)
            raise _TryAgain from error

    async def _review(self, database: Database, own: Row) -> None:
        """Delete some old rows that no run needs."""
        self._source.next_review = time.monotonic() + _SECONDS_BETWEEN_REVIEWS
        async with database.transaction():
            outcomes = await Outcomes.find(database)
            if outcomes is None or not await outcomes.lock("review"):
                return
            if not (rows := await outcomes.due_for_review(own.store, own.made)):
                return
            needed = await self._call_blocking(lambda: self._caller.needs(rows))
            for row, is_needed in zip(rows, needed, strict=True):
                await (
                    outcomes.keep(row.call, own.made) if is_needed else outcomes.delete(row.call)
                )
        if len(rows) == PAGE:
            self._source.next_review = 0

    @abc.abstractmethod
    async def _call_body(self, connection: object) -> object: ...

    @abc.abstractmethod
    async def _call_blocking(self, function: Callable[[], T]) -> T: ...

    @abc.abstractmethod
    async def _sleep(self, seconds: float) -> None: ...

    @abc.abstractmethod
    def _interruptible(self, database: Database) -> contextlib.AbstractContextManager[None]:
        """Within this block, a cancellation interrupts the body."""


class BlockingAttempt(Attempt):
    _is_async = False

    async def _call_body(self, connection: object) -> object:
        return self._body(connection)

    async def _call_blocking(self, function: Callable[[], T]) -> T:
        return function()

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    @contextlib.contextmanager
    def _interruptible(self, database: Database) -> Iterator[None]:
        # A late interrupt must not reach the commit, or the connection's next user.
        lock, left = threading.Lock(), threading.Event()

        def interrupt() -> None:
            # The body may be between two statements, so once is not enough.
            while True:
                with lock, contextlib.suppress(Exception):
                    if left.is_set():
                        return
                    database.interrupt()
                left.wait(0.2)

        try:
            with self._bridge.if_cancelled(
                lambda: threading.Thread(target=interrupt, daemon=True).start()
            ):
                yield
        finally:
            with lock:
                left.set()


class AsyncAttempt(Attempt):
    _is_async = True

    def __init__(self, name: str, source: Source, caller: Caller, body: Callable[[Any], Any]):
        super().__init__(name, source, caller, body, ThreadBridge(Loop()))

    async def run(self) -> object:
        # In a task of its own, which is cancelled only in the body and only once. A cancel scope
        # would cancel the rollback too.
        work = asyncio.ensure_future(super().run())
        cancellation: asyncio.CancelledError | None = None
        while not work.done():
            try:
                with anyio.CancelScope(shield=cancellation is not None):
                    await asyncio.wait([work])
            except asyncio.CancelledError as error:
                if cancellation is None:
                    self._bridge.cancel()
                cancellation = error
        if cancellation and (work.cancelled() or isinstance(work.exception(), ThreadCancelled)):
            raise cancellation
        return work.result()

    async def _call_body(self, connection: object) -> object:
        return await awaited(self._body(connection))

    async def _call_blocking(self, function: Callable[[], T]) -> T:
        return await call_in_thread(function)

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def _interruptible(self, database: Database) -> contextlib.AbstractContextManager[None]:
        task = asyncio.current_task()
        assert task is not None
        return self._bridge.if_cancelled(task.cancel)
