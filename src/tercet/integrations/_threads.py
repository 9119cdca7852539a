"""Cancelling a tool that is a plain function, as the engine cancels a `def` task.

The library runs such a tool in a thread, which cannot be interrupted. If its call just ended, a
retry would overlap with the thread, and the result of a finished effect would be lost.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio

from tercet._dsl.bridge import ThreadBridge, ThreadCancelled, call_on
from tercet._dsl.concurrency import open_group
from tercet._dsl.context import BRIDGE, CURRENT
from tercet._dsl.loop import Loop
from tercet._engine.tasks.nested_calls import TaskContext

T = TypeVar("T")

#: In the call of a plain function: the bridge by which its thread reaches the loop.
THREAD: contextvars.ContextVar[ThreadBridge | None] = contextvars.ContextVar(
    "tercet thread", default=None
)
#: In a graph with no checkpointer, where there is no task to ask: the call's `abandon_on_cancel`.
ABANDONS = contextvars.ContextVar("tercet abandons", default=True)


async def with_thread(body: Callable[[], Awaitable[T]]) -> T:
    """Await `body`, which calls a function in a thread.

    Cancellation reaches the thread's durable calls. It waits for `body`, and keeps its outcome.
    """

    async def with_bridge() -> T:
        THREAD.set(bridge)
        BRIDGE.set(bridge.call)
        return await body()

    async with open_group() as group:
        loop = Loop(group)
        bridge = ThreadBridge(loop)
        task = asyncio.create_task(with_bridge())
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            bridge.cancel()
            await wait_for_thread(task)
            if not task.done() or task.cancelled() or isinstance(task.exception(), ThreadCancelled):
                raise
        finally:
            # The thread may outlive this block, and the group cannot start its calls then.
            task.cancel()
            loop.close()
            bridge.cancel()
    return task.result()


async def wait_for_thread(ended: asyncio.Future[Any]) -> None:
    """In a task that is cancelled: wait, unless it abandons threads or its run has stopped."""
    context = CURRENT.get()
    if not ABANDONS.get():
        with anyio.CancelScope(shield=True):
            await asyncio.wait([ended])
    if not isinstance(context, TaskContext) or context.task_call.task.abandon_on_cancel:
        return
    engine = context.task_call.access.loop
    event = engine.library.Event()
    ended.add_done_callback(lambda _: engine.call_soon(event.set))
    wait = functools.partial(context.task_call.unless_stopped, event.wait)
    # The error says that the engine's loop has ended.
    with anyio.CancelScope(shield=True), contextlib.suppress(RuntimeError):
        await (wait() if engine.is_here else call_on(engine, wait))
