"""The tasks of the engine's event loop on which attempts run.

Starting a task and entering a cancel scope would be a third of a step's cost. So under trio, a task
waits a moment for another attempt, unless its last one raised, was cancelled, or left a cancel
scope open or a lock held. Each attempt gets fresh context variables. asyncio cannot swap those, so
under asyncio no task is reused.
"""

from __future__ import annotations

import contextvars
from collections.abc import Awaitable
from typing import Protocol

from trio.lowlevel import (
    Abort,
    Task,
    cancel_shielded_checkpoint,
    enable_ki_protection,
    reschedule,
    wait_task_rescheduled,
)

from tercet._dsl.context import CURRENT
from tercet._dsl.primitives import CancelScope
from tercet._engine.aio.driver import Driver
from tercet._engine.aio.idle_probe import LoopTask
from tercet._machine.runner import innermost_scope, is_unmarked

#: Spare tasks are ended this often, in seconds.
_LINGER = 1.0


class Work(Protocol):
    """A `TaskCall`, as far as the pool goes."""

    @property
    def name(self) -> str: ...

    @property
    def context(self) -> object:
        """None unless an attempt is under way."""

    async def attempt(self, pooled_task: LoopTask) -> object: ...

    def end(self, value: object, error: BaseException | None, withdrawn: bool) -> None: ...


class TaskPool:
    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._spare: dict[PooledTask, None] = {}
        self._will_dismiss = False
        self.asyncio_tasks = None
        if driver.loop.backend == "asyncio":
            from tercet._engine.aio.asyncio_tasks import AsyncioTasks

            self.asyncio_tasks = AsyncioTasks(driver.loop)

    def start(self, task_call: Work) -> CancelScope:
        """Begin an attempt, with the caller's context variables. Gives its cancel scope."""
        name = f"task {task_call.name}"
        if self._spare:
            pooled_task, _ = self._spare.popitem()
            pooled_task.give(task_call, name)
        else:
            pooled_task = PooledTask(self, task_call)
            if self.asyncio_tasks is None:
                self.driver.loop.group.start_soon(pooled_task.run, name=name)
            else:
                self.asyncio_tasks.start(pooled_task.run, name, pooled_task.scope)
        return pooled_task.scope

    def add_spare(self, pooled_task: PooledTask) -> None:
        self._spare[pooled_task] = None

    def remove_spare(self, pooled_task: PooledTask) -> None:
        del self._spare[pooled_task]

    def dismiss_later(self) -> None:
        if not self._will_dismiss:
            self._will_dismiss = True
            self.driver.timers.set(self.dismiss, _LINGER)

    def dismiss(self) -> None:
        """End the spare tasks."""
        self._will_dismiss = False
        while self._spare:
            self._spare.popitem()[0].give(None, "spare task")


class PooledTask:
    #: Set only under trio, since only there is a task reused.
    task: Task

    def __init__(self, task_pool: TaskPool, task_call: Work) -> None:
        self.scope = task_pool.driver.loop.library.CancelScope()
        self._pool = task_pool
        self._task_call: Work | None = task_call
        self._is_spare = self._is_asleep = False

    def give(self, task_call: Work | None, name: str) -> None:
        """Have this spare task make an attempt, with the caller's context variables, or end."""
        self._task_call, self._is_spare = task_call, False
        self.task.name, self.task.context = name, contextvars.copy_context()
        if self._is_asleep:
            self._is_asleep = False
            reschedule(self.task)

    @enable_ki_protection
    async def run(self) -> None:
        task = self._pool.driver.loop.current_task()
        value = error = None
        try:
            with self.scope:
                own = None
                if type(task) is Task:
                    self.task, own = task, innermost_scope(task)
                while self._task_call is not None:
                    value = await self._task_call.attempt(task)
                    if own is None or not is_unmarked(self.task, own):
                        break
                    self._pass_on(value)
                    value = None
                    if self._is_spare:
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
            # The attempt's context refers to this task, and the garbage collector is slow.
            CURRENT.set(None)
        if self._pool.asyncio_tasks is not None:
            self._pool.asyncio_tasks.ending(task)

    def _pass_on(self, value: object) -> None:
        """Report the value. The task is made spare first, since that may start the next step."""
        task_call, self._task_call = self._task_call, None
        assert task_call is not None
        self._is_spare = True
        self._pool.add_spare(self)
        task_call.end(value, None, False)

    def _sleep(self) -> Awaitable[object]:
        self._pool.dismiss_later()
        # The old context would keep the last attempt's run in memory.
        self.task.context = contextvars.Context()
        self._is_asleep = True
        return wait_task_rescheduled(self._abort)

    def _abort(self, raise_cancel: object) -> Abort:
        self._is_asleep = False
        self._pool.remove_spare(self)
        return Abort.SUCCEEDED
