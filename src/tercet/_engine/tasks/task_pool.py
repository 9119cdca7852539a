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
        self.spare: dict[PooledTask, None] = {}
        self._will_dismiss = False

    def start(self, task_call: Work) -> CancelScope:
        """Begin an attempt, with the caller's context variables. Gives its cancel scope."""
        name = f"task {task_call.name}"
        if self.spare:
            pooled_task, _ = self.spare.popitem()
            pooled_task.task.name, pooled_task.task.context = name, contextvars.copy_context()
            pooled_task.give(task_call)
        else:
            pooled_task = PooledTask(self, task_call)
            self.driver.loop.group.start_soon(pooled_task.run, name=name)
        return pooled_task.scope

    def dismiss_later(self) -> None:
        if not self._will_dismiss:
            self._will_dismiss = True
            self.driver.timers.set(self.dismiss, _LINGER)

    def dismiss(self) -> None:
        """End the spare tasks."""
        self._will_dismiss = False
        while self.spare:
            self.spare.popitem()[0].give(None)


class PooledTask:
    #: Set only under trio, since only there is a task reused.
    task: Task

    def __init__(self, task_pool: TaskPool, task_call: Work) -> None:
        self.scope = task_pool.driver.loop.library.CancelScope()
        self._pool = task_pool
        self._task_call: Work | None = task_call
        self._is_asleep = False

    def give(self, task_call: Work | None) -> None:
        self._task_call = task_call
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
                if isinstance(task, Task):
                    self.task, own = task, innermost_scope(task)
                while self._task_call is not None:
                    value = await self._task_call.attempt(task)
                    if own is None or not is_unmarked(self.task, own):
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
        """Report the value. The task is made spare first, since that may start the next step."""
        task_call, self._task_call = self._task_call, None
        assert task_call is not None
        self._pool.spare[self] = None
        task_call.end(value, None, False)

    def _sleep(self) -> Awaitable[object]:
        self._pool.dismiss_later()
        # The old context would keep the last attempt's run in memory.
        self.task.context = contextvars.Context()
        self._is_asleep = True
        return wait_task_rescheduled(self._abort)

    def _abort(self, raise_cancel: object) -> Abort:
        self._is_asleep = False
        del self._pool.spare[self]
        return Abort.SUCCEEDED
