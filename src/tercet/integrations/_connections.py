"""Keeping a model's client from using a connection that another event loop has opened.

The providers' clients keep idle connections in an httpcore pool. A request that goes out on one
from another loop is sent, and its reply is never read. So loops that share a pool take turns, and
each first closes the idle connections of the others. The pool then opens new ones.

No library has a public way to a model's pool, so a bounded walk follows the model's references.
It changes nothing, and the pool and its connections are used only through httpcore's public API.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import gc
import os
import sys
import threading
import types
from collections.abc import Callable, Iterable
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
    pools: set[Any]
    ended: Future[None]


#: The latest turn of this code, or of the code that started its task.
_TURN = contextvars.ContextVar[_Turn | None]("tercet turn", default=None)


async def take_turn(model: object) -> Callable[[], None]:
    """Before a model call. Returns a function to call after it, once or more often.

    `model` is anything that refers to the client.
    """
    pools = set(_find(model, _pool_classes(), _is_instance))
    # A call that waited inside another of the same client might wait for that one.
    if (outer := _TURN.get()) and not outer.ended.done():
        pools -= outer.pools
    if not pools:
        return lambda: None
    turn, (lock, turns) = (
        _Turn(loop := asyncio.get_running_loop(), pools, Future()),
        _turns_of(os.getpid()),
    )
    turn.ended.set_running_or_notify_cancel()

    def end() -> None:
        with lock:
            if turns.pop(turn.ended, None):
                turn.ended.set_result(None)

    with lock:
        earlier = [each for each in turns.values() if each.loop is not loop]
        turns[turn.ended] = turn
    try:
        for other in earlier:
            if pools & other.pools and other.loop.is_running():
                await asyncio.wrap_future(other.ended)
        await _close_foreign(pools, loop)
    except BaseException:
        end()
        raise
    _TURN.set(turn)
    return end


@functools.cache
def _turns_of(process: int) -> tuple[threading.Lock, dict[Future[None], _Turn]]:
    """The model calls that are under way or waiting, oldest first, and their lock."""
    return threading.Lock(), {}


async def _close_foreign(pools: Iterable[Any], own: asyncio.AbstractEventLoop) -> None:
    closing = []
    for connection in [each for pool in pools for each in pool.connections]:
        for loop in _find(connection, asyncio.AbstractEventLoop, _is_layer)[:1]:
            if loop.is_closed():
                await _close(connection)
            elif loop is not own:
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
