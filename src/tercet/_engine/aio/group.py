"""The nursery of an engine's own tasks.

`asyncio.run` cancels every task as it ends, even one that has yet to begin. anyio has made that
task's coroutine by then, and does not close it, so Python would warn that it was never awaited.
"""

from __future__ import annotations

import contextlib
import inspect
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from tercet._dsl.concurrency import in_trio, open_group
from tercet._dsl.primitives import Args, Nursery


class _AsyncioGroup:
    def __init__(self, group: Nursery) -> None:
        self.cancel_scope = group.cancel_scope
        #: The newest coroutines, from the first that may not have begun.
        self.newest: deque[Coroutine[Any, Any, object]] = deque()
        self._group = group

    async def start(
        self, function: Callable[..., Coroutine[Any, Any, object]], /, *args: object
    ) -> Any:
        return await self._group.start(function, *args)

    def start_soon(
        self,
        function: Callable[[*Args], Coroutine[Any, Any, object]],
        /,
        *args: *Args,
        name: object = None,
    ) -> object:
        def make() -> Coroutine[Any, Any, object]:
            self.newest.append(function(*args))
            return self.newest[-1]

        while self.newest and inspect.getcoroutinestate(self.newest[0]) != inspect.CORO_CREATED:
            del self.newest[0]
        return self._group.start_soon(make, name=name or getattr(function, "__qualname__", None))


@contextlib.asynccontextmanager
async def open_engine_group() -> AsyncIterator[Nursery]:
    on_asyncio = None
    try:
        async with open_group() as group:
            on_asyncio = None if in_trio() else _AsyncioGroup(group)
            yield on_asyncio or group
    finally:
        for coroutine in on_asyncio.newest if on_asyncio else ():
            coroutine.close()
