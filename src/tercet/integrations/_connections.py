"""Keeping a model's client from using a connection that another event loop has opened.

The providers' clients keep idle connections in an httpcore pool. A request that goes out on one
from another loop is sent, and its reply is never read. So loops that share a pool take turns, and
each first closes the idle connections of the others. The pool then opens new ones.

Libraries have no common way to reach a model's pool, so the garbage collector's references do.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import gc
import os
import sys
import threading
import types
import weakref
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple

_POOL_PACKAGES = ("httpcore", "httpcore2")
#: The packages whose objects lie between a connection and its loop.
_LAYERS = (*_POOL_PACKAGES, "anyio", "asyncio", "uvloop")
#: How many objects to look at for a model's pools, nearest first.
_MOST_OBJECTS = 5000
#: How long to wait for another loop, which may be blocked by the very call that is asking.
_PATIENCE = 5.0


class _Turn(NamedTuple):
    loop: asyncio.AbstractEventLoop
    #: Empty if the client is not known, as when a node calls a global model. It may be any, then.
    pools: set[Any]
    ended: Future[None]


class _Loops:
    """The model calls of this process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        #: The calls that are under way or waiting, oldest first.
        self._turns: dict[Future[None], _Turn] = {}
        self._used: weakref.WeakSet[asyncio.AbstractEventLoop] = weakref.WeakSet()
        #: The latest search of all pools, unless another loop has made a call since.
        self._search: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def turn(self, model: object) -> AsyncIterator[None]:
        """Around a model call. `model` is anything that refers to the client, or else None."""
        pools = set(_find(model, _pool_classes(), _is_instance))
        turn = _Turn(loop := asyncio.get_running_loop(), pools, Future())
        turn.ended.set_running_or_notify_cancel()
        with self._lock:
            earlier = [each for each in self._turns.values() if each.loop is not loop]
            self._turns[turn.ended] = turn
            self._used.add(loop)
        try:
            for other in earlier:
                may_share = not pools or not other.pools or pools & other.pools
                if may_share and other.loop.is_running():
                    await asyncio.wrap_future(other.ended)
            if self._search is not None and self._search.get_loop() is not loop:
                self._search = None
            if pools:
                await _close_foreign(pools, lambda other: other is not loop)
            else:
                await self._search_all_pools(loop)
            yield
        finally:
            with self._lock:
                del self._turns[turn.ended]
            turn.ended.set_result(None)

    async def _search_all_pools(self, loop: asyncio.AbstractEventLoop) -> None:
        """For a client that is not known. This is slow, so it is done once for a change of loop."""

        async def search() -> None:
            kinds = _pool_classes()
            pools = [each for each in gc.get_referrers(*kinds) if type(each) in kinds]
            await _close_foreign(pools, lambda other: other is not loop and other in self._used)

        if (task := self._search) is None:
            task = self._search = loop.create_task(search())
        if not task.done():
            await asyncio.shield(task)


def with_own_connections(model: object) -> contextlib.AbstractAsyncContextManager[None]:
    return _loops_of(os.getpid()).turn(model)


@functools.cache
def _loops_of(process: int) -> _Loops:
    return _Loops()


async def _close_foreign(
    pools: Iterable[Any], is_foreign: Callable[[asyncio.AbstractEventLoop], bool]
) -> None:
    closing = []
    for connection in [each for pool in pools for each in pool.connections]:
        for loop in _find(connection, asyncio.AbstractEventLoop, _is_layer)[:1]:
            if loop.is_closed():
                await _close(connection)
            elif is_foreign(loop):
                # The other loop may end at any moment.
                with contextlib.suppress(RuntimeError):
                    closed = asyncio.run_coroutine_threadsafe(_close(connection), loop)
                    closing.append((connection, loop, asyncio.wrap_future(closed)))
    if closing:
        await asyncio.wait([closed for _, _, closed in closing], timeout=_PATIENCE)
    for connection, loop, _ in closing:
        if loop.is_closed():
            await _close(connection)


async def _close(connection: Any) -> None:
    # The connection counts as closed even if its loop can no longer close the socket.
    with contextlib.suppress(RuntimeError):
        if connection.is_idle():
            await connection.aclose()


def _pool_classes() -> tuple[type, ...]:
    return tuple(sys.modules[n].AsyncConnectionPool for n in _POOL_PACKAGES if n in sys.modules)


def _is_instance(value: object) -> bool:
    return not issubclass(type(value), type | types.ModuleType)


def _is_layer(value: object) -> bool:
    return type(value) is dict or type(value).__module__.partition(".")[0] in _LAYERS


def _find(start: object, kinds: Any, is_entered: Callable[[object], bool]) -> list[Any]:
    """The instances of `kinds` that `start` refers to, through objects that are entered."""
    found, visits, seen = [], [start], {id(start)}
    for each in visits:
        if issubclass(type(each), kinds):
            found.append(each)
        elif len(visits) < _MOST_OBJECTS and is_entered(each):
            # A function's globals would lead to the whole program.
            parts = (
                [each.__closure__] if type(each) is types.FunctionType else gc.get_referents(each)
            )
            new = [part for part in parts if gc.is_tracked(part) and id(part) not in seen]
            seen.update(map(id, new))
            visits += new
    return found
