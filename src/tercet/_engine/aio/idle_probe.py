"""Telling what a piece of async code is waiting for, by looking at the event loop's tasks.

The code may be spread over several tasks. Its *root* is the task in which it began. Under trio the
others are the root's descendants. asyncio has no tree of tasks, so there they are the tasks in
which a context variable has the same value, the *owner*.

The engine uses this to find task bodies that do nothing but wait for durable calls, which it can
unload. When in doubt, the answers here are those that keep a body loaded.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Container, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeAlias

import trio

from tercet._machine.runner import (
    effective_deadline,
    is_blocked,
    is_cancelled,
    times_suspended,
    waits_for_children,
)

if TYPE_CHECKING:
    import asyncio

LoopTask: TypeAlias = "trio.lowlevel.Task | asyncio.Task[Any]"
#: An asyncio task in which this is true counts as waiting whenever it is blocked. It is for code
#: that does all its work in durable calls, but whose tasks wait for each other on events or queues.
WAITS_IF_BLOCKED = ContextVar("tercet waits if blocked", default=False)


def watch_woken(task: LoopTask) -> Callable[[], bool] | None:
    """If a task is about to run: a function that tells whether it has met no cancellation since."""
    if isinstance(task, trio.lowlevel.Task):
        if is_blocked(task) or is_cancelled(task):
            return None
        before = times_suspended(task)
        return lambda: times_suspended(task) == before
    import tercet._engine.aio.asyncio_internals as internals

    return None if internals.is_blocked(task) else lambda: not task.cancelling()


class IdleProbe:
    """Answers questions about the tasks of a loop, at one moment.

    A probe lists asyncio's tasks only once, so make a new one whenever the loop has run.
    """

    def __init__(self, variable: ContextVar[Any]) -> None:
        """`variable` holds each task's owner."""
        self._variable = variable
        self._asyncio_tasks: dict[object, dict[object, list[asyncio.Task[Any]]]] = {}

    def only_waits(self, owner: object, root: LoopTask, waiters: Container[LoopTask]) -> bool:
        """Whether each of the owner's tasks is blocked, in `waiters` or waiting for the others."""
        if isinstance(root, trio.lowlevel.Task):
            return all(
                is_blocked(task) and (task in waiters or waits_for_children(task))
                for task in _tree(root)
            )
        import tercet._engine.aio.asyncio_internals as internals

        tasks = {root, *self._tasks_of(owner, root.get_loop())}
        return all(map(internals.is_blocked, tasks)) and all(
            task in waiters
            or internals.value_in(task, WAITS_IF_BLOCKED)
            or internals.waits_only_for(task, tasks)
            for task in tasks
        )

    def is_only_branch(self, owner: object, root: LoopTask | None, task: LoopTask) -> bool:
        """Whether the owner has no tasks but `task` and those that are waiting for it."""
        if isinstance(task, trio.lowlevel.Task):
            top, ancestors = task, 0
            while top is not root and (nursery := top.parent_nursery) is not None:
                if nursery.parent_task.context.get(self._variable) is not owner:
                    break
                top, ancestors = nursery.parent_task, ancestors + 1
            return sum(1 for _ in _tree(top)) == ancestors + 1
        import tercet._engine.aio.asyncio_internals as internals

        tasks = set(self._tasks_of(owner, task.get_loop()))
        return all(internals.waits_only_for(other, tasks) for other in tasks - {root, task})

    def has_own_timeout(self, owner: object, root: LoopTask) -> bool:
        """Whether one of the owner's tasks has set a deadline or a timer on the loop."""
        if isinstance(root, trio.lowlevel.Task):
            return any(effective_deadline(task) < math.inf for task in _tree(root))
        import tercet._engine.aio.asyncio_internals as internals

        timers = internals.timers_of(root.get_loop())
        return timers is None or any(
            internals.value_in(timer, self._variable) is owner for timer in timers
        )

    def tasks_of(self, owner: object, root: LoopTask) -> list[LoopTask]:
        if isinstance(root, trio.lowlevel.Task):
            return [*_tree(root)]
        return [*self._tasks_of(owner, root.get_loop())]

    def running_owner(self, root: trio.lowlevel.Task | asyncio.AbstractEventLoop) -> object:
        """From another thread: the owner of the task that a loop is executing, or None.

        Here `root` stands for the whole loop. It is trio's root task, or asyncio's loop.
        """
        if isinstance(root, trio.lowlevel.Task):
            running = (task for task in _tree(root) if getattr(task.coro, "cr_running", False))
            # The tree may change meanwhile, if the loop is not blocked after all.
            with contextlib.suppress(RuntimeError):
                return next((task.context.get(self._variable) for task in running), None)
            return None
        import asyncio

        import tercet._engine.aio.asyncio_internals as internals

        return internals.value_in(asyncio.current_task(root), self._variable)

    def _tasks_of(self, owner: object, loop: asyncio.AbstractEventLoop) -> list[asyncio.Task[Any]]:
        if loop not in self._asyncio_tasks:
            import asyncio

            import tercet._engine.aio.asyncio_internals as internals

            by_owner = self._asyncio_tasks[loop] = {}
            for task in asyncio.all_tasks(loop):
                by_owner.setdefault(internals.value_in(task, self._variable), []).append(task)
        return self._asyncio_tasks[loop].get(owner, [])


def _tree(task: trio.lowlevel.Task) -> Iterator[trio.lowlevel.Task]:
    yield task
    for nursery in task.child_nurseries:
        for child in nursery.child_tasks:
            yield from _tree(child)
