"""Plain asyncio tasks that belong to the engine's task group.

A task that anyio starts has cancel scopes and an event of its own, which would be a tenth of a
step's cost. Here one task of the group stands for all the plain ones. It raises their errors, and
when it is cancelled it cancels them and waits for them to end.
"""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from typing import Any

from tercet._dsl.concurrency import shielded
from tercet._dsl.loop import Flag, Loop
from tercet._dsl.primitives import CancelScope, Nursery


class AsyncioTasks:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._asyncio = asyncio.get_running_loop()
        self._scopes: dict[asyncio.Task[None], CancelScope] = {}
        self._errors: list[BaseException] = []
        self._failed = Flag(loop)
        self._no_variables = contextvars.Context()
        #: The group that `_supervise` is running in.
        self._group: Nursery | None = None

    def start(
        self, function: Callable[[], Coroutine[Any, Any, None]], name: str, scope: CancelScope
    ) -> None:
        """Start a task, which must do all its work inside `scope`."""
        group = self._loop.group
        factory = self._asyncio.get_task_factory()
        if factory is not None and not getattr(factory, "is_lazy", False):
            # The factory may start tasks eagerly, which anyio knows how to prevent.
            group.start_soon(function, name=name)
            return
        if group is not self._group:
            contextvars.Context().run(group.start_soon, self._supervise)
            self._group = group
        task = self._asyncio.create_task(function(), name=name)
        self._scopes[task] = scope
        task.add_done_callback(self._ended, context=self._no_variables)

    def ending(self, task: asyncio.Task[None]) -> None:
        """The running task is about to return, which saves the loop from reporting that."""
        if self._scopes.pop(task, None) is not None:
            task.remove_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        del self._scopes[task]
        if not task.cancelled() and (error := task.exception()) is not None:
            self._errors.append(error)
            self._failed.set()

    async def _supervise(self) -> None:
        try:
            await self._failed.wait()
        finally:
            with shielded():
                while self._scopes:
                    for scope in self._scopes.values():
                        scope.cancel()
                    await asyncio.wait(self._scopes)
            self._group, errors, self._errors = None, self._errors, []
            if errors:
                raise errors[0]
