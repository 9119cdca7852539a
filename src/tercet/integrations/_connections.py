"""Keeping a model's client from using a connection that another event loop has opened.

The providers' clients keep idle connections in an httpcore pool. A request that goes out on one
from another loop is sent, and its reply is never read. So when a model call comes on a new loop,
the idle connections of the loop before, and of any closed loop, are closed. Pools open new ones.

A library need not show which client it will use, so the garbage collector finds the connections.
"""

from __future__ import annotations

import asyncio
import contextlib
import gc
import sys
import weakref
from typing import Any

#: The packages whose objects lie between a connection and its loop.
_LAYERS = ("httpcore", "httpcore2", "anyio", "asyncio", "uvloop")
#: How long to wait for another loop, which may be blocked by the very call that is asking.
_PATIENCE = 1.0
#: The loop of the latest model call, and the work of clearing the way for it.
_latest: list[tuple[weakref.ref[asyncio.AbstractEventLoop], asyncio.Task[None]]] = []


async def drop_foreign_connections() -> None:
    """Call this before each model call. It does nothing unless the loop has changed."""
    loop = asyncio.get_running_loop()
    before, clearing = next(((ref(), task) for ref, task in _latest), (None, None))
    if before is not loop or clearing is None:
        clearing = loop.create_task(_clear(before))
        _latest[:] = [(weakref.ref(loop), clearing)]
    if not clearing.done():
        await asyncio.shield(clearing)


async def _clear(before: asyncio.AbstractEventLoop | None) -> None:
    kinds = [sys.modules[name].AsyncHTTPConnection for name in _LAYERS[:2] if name in sys.modules]
    closing = []
    for connection in [each for each in gc.get_referrers(*kinds) if type(each) in kinds]:
        if (loop := _loop_of(connection)) is None:
            continue
        if loop.is_closed():
            await _close(connection)
        elif loop is before:
            closed = asyncio.run_coroutine_threadsafe(_close(connection), loop)
            closing.append(asyncio.wrap_future(closed))
    if closing:
        await asyncio.wait(closing, timeout=_PATIENCE)


async def _close(connection: Any) -> None:
    # The connection counts as closed even if its loop can no longer close the socket.
    with contextlib.suppress(RuntimeError):
        if connection.is_idle():
            await connection.aclose()


def _loop_of(connection: object) -> asyncio.AbstractEventLoop | None:
    found, seen = [connection], {id(connection)}
    for each in found:
        if isinstance(each, asyncio.AbstractEventLoop):
            return each
        if type(each) is dict or type(each).__module__.partition(".")[0] in _LAYERS:
            new = [part for part in gc.get_referents(each) if id(part) not in seen]
            seen.update(map(id, new))
            found += new
    return None
