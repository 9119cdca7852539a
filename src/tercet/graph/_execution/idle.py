"""Telling the engine about a node's waits that it cannot see for itself.

A thread pauses only once each of its nodes does nothing but wait for durable calls. A node may also
wait for a loop task that works for it, as a future's task or a stream's graph does. Unless the
engine knows of both the wait and that task, an interrupt in there would never pause the thread.
"""

from __future__ import annotations

import concurrent.futures
import functools
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar, runtime_checkable

import anyio

from tercet._dsl.context import BRIDGE, CURRENT
from tercet._dsl.loop import Loop

T = TypeVar("T")


@runtime_checkable
class _Watched(Protocol):
    """A context whose engine finds out whether the body only waits. See `TaskContext`."""

    branches: set[Any]
    joiners: dict[object, Any]


def watched_branches() -> set[Any]:
    """The set for the loop tasks that work for the current node, outside its own tree of tasks."""
    context = CURRENT.get()
    return context.branches if context is not None and isinstance(context, _Watched) else set()


def register_wait(task: Any = None) -> Callable[..., object]:
    """Say that a loop task, by default this one, waits for such a branch.

    That holds until the result is called, in any thread.
    """
    context = CURRENT.get()
    if context is None or not isinstance(context, _Watched):
        return lambda *_: None
    joiners, token = context.joiners, object()
    joiners[token] = task or Loop().current_task()
    return lambda *_: joiners.pop(token, None)


def watch_thread(waiter: Any) -> None:
    """In a thread that the loop task `waiter` awaits: show the engine its calls to the loop."""
    bridge = BRIDGE.get()
    assert bridge is not None

    async def as_branch(function: Callable[[], Awaitable[T]]) -> T:
        branches, task = watched_branches(), Loop().current_task()
        branches.add(task)
        end_wait = register_wait(waiter)
        try:
            return await function()
        finally:
            end_wait()
            branches.discard(task)

    BRIDGE.set(lambda function: bridge(functools.partial(as_branch, function)))


async def on_the_nodes_loop(function: Callable[[], Awaitable[T]]) -> T:
    """Await a call where the engine can see it, if a `def` node has started a loop of its own."""
    if (bridge := BRIDGE.get()) is None:
        return await function()
    has_left = concurrent.futures.Future[None]()

    async def until_left() -> Any:
        loop = Loop()
        with loop.library.CancelScope() as scope:
            has_left.add_done_callback(lambda _: loop.call_soon(scope.cancel))
            return await function()

    try:
        result: T = await anyio.to_thread.run_sync(bridge, until_left, abandon_on_cancel=True)
        return result
    finally:
        has_left.set_result(None)
