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
    from tercet._engine.storage.access import Link
    from tercet._engine.tasks.attempt import TaskCall

#: Spare carriers are let go this often, in seconds.
_LINGER = 1.0


class TaskPool:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.spare: dict[PooledTask, None] = {}
        self.is_lingering = False

    def start(self, job: TaskCall) -> Any:
        """Begin the job's attempt, with the caller's context variables. Gives its cancel scope."""
        name = f"task {job.name}"
        if self.spare:
            carrier, _ = self.spare.popitem()
            carrier.task.name, carrier.task.context = name, contextvars.copy_context()
            carrier.give(job)
        else:
            carrier = PooledTask(self, job)
            self.link.loop.group.start_soon(carrier.run, name=name)
        return carrier.scope

    def dismiss(self) -> None:
        self.is_lingering = False
        while self.spare:
            self.spare.popitem()[0].give(None)


class PooledTask:
    def __init__(self, carriers: TaskPool, job: TaskCall) -> None:
        self.scope = carriers.link.loop.library.CancelScope()
        self.task: Any = None
        self._carriers = carriers
        self._job: TaskCall | None = job
        self._is_asleep = False

    def give(self, job: TaskCall | None) -> None:
        self._job = job
        if self._is_asleep:
            self._is_asleep = False
            reschedule(self.task)

    @enable_ki_protection
    async def run(self) -> None:
        loop = self._carriers.link.loop
        self.task = task = loop.current_task()
        value = error = None
        try:
            with self.scope:
                own = innermost_scope(task) if loop.backend == "trio" else None
                while self._job is not None:
                    value = await self._job.attempt(task)
                    if own is None or not is_unmarked(task, own):
                        break
                    self._pass_on(value)
                    value = None
                    if self in self._carriers.spare:
                        await self._sleep()
                    else:
                        # Others get their turn, and the new context takes effect.
                        await cancel_shielded_checkpoint()
        except BaseException as caught:
            if self._job is None or self._job.context is None:
                raise
            error = caught
        if self._job is not None:
            self._job.end(value, error, self.scope.cancelled_caught)

    def _pass_on(self, value: object) -> None:
        """Report the value, already spare, since that may start the step that follows."""
        job, self._job = self._job, None
        assert job is not None
        self._carriers.spare[self] = None
        job.end(value, None, False)

    def _sleep(self) -> Any:
        carriers = self._carriers
        if not carriers.is_lingering:
            carriers.is_lingering = True
            carriers.link.alarms.set(carriers.dismiss, _LINGER)
        # The old one would keep the last attempt's run in memory.
        self.task.context = contextvars.Context()
        self._is_asleep = True
        return wait_task_rescheduled(self._abort)

    def _abort(self, raise_cancel: object) -> Abort:
        self._is_asleep = False
        del self._carriers.spare[self]
        return Abort.SUCCEEDED
