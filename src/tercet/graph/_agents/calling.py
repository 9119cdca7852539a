"""Calling a user's function or runnable from an async node, in a thread or on the loop it needs."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from tercet._dsl.concurrency import in_trio
from tercet._dsl.loop import Loop
from tercet._dsl.signatures import is_async
from tercet._dsl.tasks import Task
from tercet._engine.extension import on_asyncio
from tercet.graph._execution.idle import watch_thread
from tercet.graph._model.definition import Callee
from tercet.graph._model.loop_choice import needs_asyncio
from tercet.graph._model.messages import uses_langchain
from tercet.graph._model.runnables import is_async_only


async def call(callee: Callee, *args: Any, **kwargs: Any) -> Any:
    """Call a function as a node's function is called: in a thread, unless it is async."""
    bound = functools.partial(callee.function, *args, **kwargs)
    if not callee.is_async:
        return await _in_thread(bound)
    if uses_langchain() and needs_asyncio(callee):
        return await on_asyncio(bound)
    return await bound()


def as_callee(function: Callable[..., Any]) -> Callee:
    return Callee(function, isinstance(function, Task) or is_async(function))


async def invoke(runnable: Any, input: Any) -> Any:
    """Use a runnable's async side under asyncio, and its blocking side under trio if it has one.

    The runnable inherits the node's config.
    """
    if in_trio() and not is_async_only(runnable):
        return await _in_thread(functools.partial(runnable.invoke, input))
    return await on_asyncio(functools.partial(runnable.ainvoke, input))


async def _in_thread(function: Callable[[], Any]) -> Any:
    # This is the thread of a `def` task, in which tasks can be called. Nothing is journaled.
    waiter = Loop().current_task()

    def body() -> Any:
        watch_thread(waiter)
        return function()

    result = await Task(body)._run_bare((), {})
    return await result if inspect.isawaitable(result) else result
