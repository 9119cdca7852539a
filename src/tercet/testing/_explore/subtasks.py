"""Taking over the sleeps of the loop's tasks that a body, or `drive`, starts for itself."""

from __future__ import annotations

import contextlib
from collections.abc import Coroutine, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import trio

from tercet._dsl.concurrency import in_trio
from tercet.testing._explore.waiting import Sleep, with_sleeps

if TYPE_CHECKING:
    import asyncio

#: What the tasks that are started in this context await in place of their sleeps.
SLEEP: ContextVar[Sleep] = ContextVar("tercet sleep")


class _Instrument(trio.abc.Instrument):
    def task_spawned(self, task: trio.lowlevel.Task) -> None:
        if (sleep := task.context.get(SLEEP)) is not None:
            task.coro = with_sleeps(task.coro, sleep)  # type: ignore[assignment]


class _TaskFactory:
    def __init__(self, previous: Any) -> None:
        self.previous = previous
        #: `AsyncioTasks` reads this.
        self.is_lazy = previous is None
        #: How many explorations on the loop are using it.
        self.users = 0

    def __call__(
        self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any
    ) -> asyncio.Task[Any]:
        context = options.get("context")
        sleep = SLEEP.get(None) if context is None else context.get(SLEEP)
        if sleep is None:
            return self._create(loop, coroutine, options)
        task = self._create(loop, with_sleeps(coroutine, sleep), options)
        # If the task is cancelled before it begins, nothing awaits the coroutine.
        task.add_done_callback(lambda _: coroutine.close())
        return task

    def _create(
        self, loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, Any], options: Any
    ) -> asyncio.Task[Any]:
        import asyncio

        if self.previous is None:
            return asyncio.Task(coroutine, loop=loop, **options)
        return self.previous(loop, coroutine, **options)  # type: ignore[no-any-return]


@contextlib.contextmanager
def adopting_subtasks() -> Iterator[None]:
    """While this is open, each new task of the running loop heeds `SLEEP`."""
    if in_trio():
        trio.lowlevel.add_instrument(instrument := _Instrument())
        try:
            yield
        finally:
            trio.lowlevel.remove_instrument(instrument)
        return
    import asyncio

    loop = asyncio.get_running_loop()
    current: object = loop.get_task_factory()
    factory = current if isinstance(current, _TaskFactory) else _TaskFactory(current)
    factory.users += 1
    loop.set_task_factory(factory)
    try:
        yield
    finally:
        factory.users -= 1
        if not factory.users:
            loop.set_task_factory(factory.previous)
