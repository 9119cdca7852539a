"""Carriers: the tasks of the engine's loop on which attempts run.

Starting a task and entering a cancel scope would be a third of a step's cost. So under trio a
carrier whose attempt has returned, and has left no mark on it, waits a moment for another. Each
attempt gets fresh context variables. asyncio cannot swap those, so there each has its own carrier.
"""

from __future__ import annotations

import contextvars
from typing import TYPE_CHECKING, Any

from trio.lowlevel import (
    Abort,
    cancel_shielded_checkpoint,
    enable_ki_protection,
    reschedule,
    wait_task_rescheduled,
)

from tercet._machine.runner import innermost_scope, is_unmarked

if TYPE_CHECKING:
    from tercet._engine.storage.access import StoreAccess
    from tercet._engine.tasks.attempt import TaskCall

#: Spare carriers are let go this often, in seconds.
_LINGER = 1.0


class TaskPool:
    def __init__(self, access: StoreAccess) -> None:
        self.access = access
        self.spare: dict[PooledTask, None] = {}
        self.is_lingering = False

    def start(self, task_call: TaskCall) -> Any:
        """Begin the job's attempt, with the caller's context variables. Gives its cancel scope."""
        name = f"task {task_call.name}"
        if self.spare:
            pooled_task, _ = self.spare.popitem()
            pooled_task.task.name, pooled_task.task.context = name, contextvars.copy_context()
            pooled_task.give(task_call)
        else:
            pooled_task = PooledTask(self, task_call)
            self.access.loop.group.start_soon(pooled_task.run, name=name)
        return pooled_task.scope

    def dismiss(self) -> None:
        self.is_lingering = False
        while self.spare:
            self.spare.popitem()[0].give(None)


class PooledTask:
    def __init__(self, task_pool: TaskPool, task_call: TaskCall) -> None:
        self.scope = task_pool.access.loop.library.CancelScope()
        self.task: Any = None
        self._pool = task_pool
        self._task_call: TaskCall | None = task_call
        self._is_asleep = False

    def give(self, task_call: TaskCall | None) -> None:
        self._task_call = task_call
        if self._is_asleep:
            self._is_asleep = False
            reschedule(self.task)

    @enable_ki_protection
    async def run(self) -> None:
        loop = self._pool.access.loop
        self.task = task = loop.current_task()
        value = error = None
        try:
            with self.scope:
                own = innermost_scope(task) if loop.backend == "trio" else None
                while self._task_call is not None:
                    value = await self._task_call.attempt(task)
                    if own is None or not is_unmarked(task, own):
                        break
                    self._pass_on(value)
                    value = None
                    if self in self._pool.spare:
                        await self._sleep()
                    else:
                        # Others get their turn, and the new context takes effect.
                        await cancel_shielded_checkpoint()
        except BaseException as caught:
            if self._task_call is None or self._task_call.context is None:
                raise
            error = caught
        if self._task_call is not None:
            self._task_call.end(value, error, self.scope.cancelled_caught)

    def _pass_on(self, value: object) -> None:
        """Report the value, already spare, since that may start the step that follows."""
        task_call, self._task_call = self._task_call, None
        assert task_call is not None
        self._pool.spare[self] = None
        task_call.end(value, None, False)

    def _sleep(self) -> Any:
        task_pool = self._pool
        if not task_pool.is_lingering:
            task_pool.is_lingering = True
            task_pool.access.driver.timers.set(task_pool.dismiss, _LINGER)
        # The old one would keep the last attempt's run in memory.
        self.task.context = contextvars.Context()
        self._is_asleep = True
        return wait_task_rescheduled(self._abort)

    def _abort(self, raise_cancel: object) -> Abort:
        self._is_asleep = False
        del self._pool.spare[self]
        return Abort.SUCCEEDED
