"""Making a client's call within an application's own database transaction.

The call runs unchanged, on a copy of the client whose store reads and writes through the
application's connection. The copy has no worker, since no run may execute before the commit.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from tercet._dsl.bridge import THREAD_BRIDGE, call_with_bridge
from tercet._dsl.databases import IN_CALLERS_THREAD, KINDS, Database, borrow, drive
from tercet._engine.client.connection import ClientParts
from tercet._engine.client.local import NoLocalRuns
from tercet._engine.messaging.sending import see_through
from tercet._engine.storage.access import StoreAccess
from tercet._errors import InvalidArgument
from tercet.stores._borrowed import Rows, Values, join
from tercet.stores._protocol import Batch, Refusal

P = ParamSpec("P")
T = TypeVar("T")
C = TypeVar("C", bound=ClientParts)


class _JoinedAccess(StoreAccess):
    is_joined = True

    def __init__(self, outer: StoreAccess, database: Database) -> None:
        super().__init__(outer.store, outer.driver, outer.clock)
        self.token = outer.token
        self._database = database

    def join(self) -> None:
        self._wait_for(self._database.join)
        self.store = join(self.store, self._database.dialect, self._execute)

    def _execute(self, statement: str, values: Values = ()) -> Rows:
        return self._wait_for(functools.partial(self._database.execute, statement, values))

    def _wait_for(self, function: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if self._database.is_async:
            return THREAD_BRIDGE.get().call(function)
        return drive(function())

    async def call(self, method: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        work = functools.partial(method, *args, **kwargs)
        if self._database.is_async:
            return await call_with_bridge(lambda bridge: work(), abandon_on_cancel=False)
        return await _in_callers_thread(work)

    read = glance = call

    async def write(
        self, batch: Batch, then: Callable[[Refusal | Exception | None], None] | None = None
    ) -> Refusal | None:
        """There is nothing to tell `then` yet. The store tells everyone of the commit."""
        return (await self.call(self.store.write, [batch]))[0]


async def _in_callers_thread(function: Callable[[], T]) -> T:
    elsewhere = IN_CALLERS_THREAD.get()
    value: T = function() if elsewhere is None else await elsewhere(function)
    return value


async def within(client: C, connection: object, call: Callable[[C], Awaitable[T]]) -> T:
    """Await `call` with a client that is part of the connection's transaction."""
    database = await _in_callers_thread(functools.partial(borrow, connection))
    if database is None:
        raise InvalidArgument(f"`transaction` takes {KINDS}; got a {type(connection).__name__}.")
    if database.is_async and (IN_CALLERS_THREAD.get() or client._access.loop.backend == "trio"):
        raise InvalidArgument("An async connection needs a client from `open_client`, on asyncio.")
    joined, local = copy.copy(client), NoLocalRuns()
    access = joined._access = _JoinedAccess(client._access, database)
    joined._local, local.served = local, dict(client._local.served)

    async def run() -> list[T]:
        await access.call(access.join)
        return [await call(joined)]

    # A cancellation must not leave half of a write in a transaction that may yet commit.
    return (await see_through(client._access, run))[0]
