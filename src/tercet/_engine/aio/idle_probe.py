"""Telling whether a task's body is doing nothing but wait for durable calls.

Such a task can be unloaded, and run again when there is something for it. A body that has other
work going on, or a timeout of its loop's own, cannot. When in doubt the answer is no.
"""

from __future__ import annotations

import contextlib
import contextvars
import gc
import math
from collections.abc import Collection, Iterator
from typing import Any

import trio

from tercet._dsl.context import CURRENT
from tercet._machine.runner import effective_deadline, is_blocked, waits_for_children


class IdleProbe:
    """One look at the loop, shared by every task that is asked about at this moment."""

    def __init__(self) -> None:
        self._asyncio_tasks: dict[Any, dict[object, list[Any]]] = {}

    def only_waits(self, context: object, root: Any, waiters: Collection[Any]) -> bool:
        """`root` is the loop's task that runs the body, and `waiters` are in durable calls."""
        if isinstance(root, trio.lowlevel.Task):
            return all(
                is_blocked(task) and (task in waiters or waits_for_children(task))
                for task in _tree(root)
            )
        tasks = self._by_context(root.get_loop()).get(context, ())
        return all(
            _awaits_a_future(task) and (task in waiters or _joins_others(task))
            for task in {root, *tasks}
        )

    def _by_context(self, loop: Any) -> dict[object, list[Any]]:
        import asyncio

        if loop not in self._asyncio_tasks:
            tasks = self._asyncio_tasks[loop] = {}
            for task in asyncio.all_tasks(loop):
                tasks.setdefault(_context_of(task), []).append(task)
        return self._asyncio_tasks[loop]


def is_only_branch(context: object, root: Any, task: Any) -> bool:
    """Whether the body has no tasks but this one and those that are waiting for it."""
    if not isinstance(task, trio.lowlevel.Task):
        others = set(IdleProbe()._by_context(task.get_loop()).get(context, ())) - {root, task}
        return all(_awaits_a_task(each) or _joins_others(each) for each in others)
    top, ancestors = task, 0
    while top is not root and (nursery := top.parent_nursery) is not None:
        if nursery.parent_task.context.get(CURRENT) is not context:
            break
        top, ancestors = nursery.parent_task, ancestors + 1
    return sum(1 for _ in _tree(top)) == ancestors + 1


def has_own_timeout(context: object, root: Any) -> bool:
    if isinstance(root, trio.lowlevel.Task):
        return any(effective_deadline(task) < math.inf for task in _tree(root))
    timers = getattr(root.get_loop(), "_scheduled", None)
    return timers is None or any(
        not timer.cancelled() and _context_of(timer) is context for timer in list(timers)
    )


def running_context(root: Any) -> object:
    """From another thread: the context of the code that a loop is executing, if it has one.

    `root` is trio's root task, or asyncio's loop.
    """
    if isinstance(root, trio.lowlevel.Task):
        running = (task for task in _tree(root) if getattr(task.coro, "cr_running", False))
        # The tree may change meanwhile, if the loop is not blocked after all.
        with contextlib.suppress(RuntimeError):
            return next((task.context.get(CURRENT) for task in running), None)
        return None
    import asyncio

    return _context_of(asyncio.current_task(root))


def _tree(task: trio.lowlevel.Task) -> Iterator[trio.lowlevel.Task]:
    yield task
    for nursery in task.child_nurseries:
        for child in nursery.child_tasks:
            yield from _tree(child)


def _context_of(holder: object) -> object:
    # asyncio's tasks and timers have `get_context` only from Python 3.12.
    for referent in gc.get_referents(holder):
        if isinstance(referent, contextvars.Context):
            return referent.get(CURRENT)
    return None


def _awaits_a_future(task: Any) -> bool:
    """False for an asyncio task that is running or about to, as one just cancelled is."""
    future = getattr(task, "_fut_waiter", None)
    return future is not None and not future.done()


def _awaits_a_task(task: Any) -> bool:
    return hasattr(getattr(task, "_fut_waiter", None), "get_coro")


def _joins_others(task: Any) -> bool:
    """Whether an asyncio task is in `asyncio.gather`, or at the end of a task group."""
    if type(getattr(task, "_fut_waiter", None)).__name__ == "_GatheringFuture":
        return True
    step = task.get_coro()
    while step is not None:
        if type(step).__name__.startswith("async_generator_a"):
            step = next(each for each in gc.get_referents(step) if hasattr(each, "ag_await"))
        if getattr(step, "__qualname__", "") == "TaskGroup.__aexit__":
            return True
        step = getattr(step, "cr_await", None) or getattr(step, "ag_await", None)
    return False
