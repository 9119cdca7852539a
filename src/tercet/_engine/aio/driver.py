"""The driver: the one task in which every change to a loaded run is made.

Other tasks ask for a callback with `Driver.soon`, and the driver makes the callbacks one at a time.
So the engine needs no locks, no workflow step inherits a caller's `except` block, and each task
starts with the context variables of whoever opened the engine.

There is one exception, for speed: `Driver.take_over` lets a task that has nothing else to do make
the driver's next pass itself, under the same conditions.
"""

from __future__ import annotations

import contextlib
import contextvars
import gc
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from trio.lowlevel import enable_ki_protection

from tercet._dsl.loop import Flag, Loop
from tercet._engine.aio.timers import Callback, Timers
from tercet._machine import redirect

T = TypeVar("T")

#: A pass with more callbacks than this is likely to take several steps of workflow code.
_FEW_CALLBACKS = 3
#: The garbage collector's first threshold before Python 3.13, and from then on.
_OLD_THRESHOLD, _NEW_THRESHOLD = 700, 2000


@contextlib.contextmanager
def _fewer_collections() -> Iterator[None]:
    """A pass of many runs makes little garbage. An application's own threshold is left alone."""
    if gc.get_threshold()[0] != _OLD_THRESHOLD:
        yield
        return
    gc.set_threshold(_NEW_THRESHOLD)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == _NEW_THRESHOLD:
            gc.set_threshold(_OLD_THRESHOLD)


class Driver:
    def __init__(self, loop: Loop, interrupt: Callable[[], object]) -> None:
        if loop.backend == "asyncio":
            # Importing this checks the internals, so that a mismatch is reported before any work.
            import tercet._engine.aio.asyncio_internals  # noqa: F401
        self.loop = loop
        self.timers = Timers(loop, self.soon)
        #: Raises `KeyboardInterrupt` in whoever opened the engine.
        self.interrupt = interrupt
        #: How many task bodies are in progress. While there are any, nothing may block the loop.
        self.executing = 0
        self._ready: dict[Callback, None] = {}
        self._at_end: Callback | None = None
        self._flag = Flag(loop)
        self._in_pass = False
        self._task: Any = None
        #: One for each task that is in `next_pass`.
        self._observers: list[Flag] = []

    @property
    def is_quiet(self) -> bool:
        return not (self._ready or self._at_end)

    @property
    def is_cancelled(self) -> bool:
        """Whether asyncio is cancelling the driver's task, as it does to all when its loop ends."""
        return self.loop.backend == "asyncio" and bool(self._task and self._task.cancelling())

    def count_executing(self, change: int) -> None:
        self.executing += change

    def soon(self, callback: Callback) -> None:
        """Call this once in the next pass, however often it is asked for before then."""
        if not (self._in_pass or self._ready):
            self._flag.set()
        self._ready[callback] = None

    def at_end_of_pass(self, callback: Callback) -> None:
        """Call this after the other callbacks of a pass. There is room for one: the commit."""
        self._at_end = callback
        if not self._in_pass:
            self._flag.set()

    async def next_pass(self) -> None:
        """Wait until the driver has made another pass, or `recheck` is called."""
        flag = Flag(self.loop)
        self._observers.append(flag)
        await flag.wait()

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition. Whoever changes it outside the driver must call `recheck`."""
        while not condition():
            await self.next_pass()

    def recheck(self) -> None:
        """Wake the tasks that are in `next_pass` or `until`."""
        observers, self._observers = self._observers, []
        for flag in observers:
            flag.set()

    @enable_ki_protection
    async def run(self) -> None:
        self._context, self._task = contextvars.copy_context(), self.loop.current_task()
        while True:
            await self._flag.wait()
            self._make_pass()

    def take_over(self, report: Callable[[T], None], value: T) -> None:
        """Call `report(value)`, and perhaps make the next pass at once. Not for an `except` block.

        Making the pass here saves a turn of the event loop. If any other work is under way, the
        pass is left to the driver, so that all the work can share one commit.
        """
        if self.executing or self._ready or self._at_end or self._task is None:
            report(value)
        else:
            self._in_pass = True
            report(value)
            self._context.run(self._make_pass)

    # Protected so that trio gives Ctrl-C to the main task, which stops the runs in good order.
    @enable_ki_protection
    def _make_pass(self) -> None:
        self._in_pass = True
        ready, self._ready = self._ready, {}
        if len(ready) > _FEW_CALLBACKS:
            with redirect.kept_on(), _fewer_collections():
                for callback in ready:
                    callback()
        else:
            for callback in ready:
                callback()
        if (last := self._at_end) is not None:
            self._at_end = None
            last()
        self._in_pass = False
        if self._observers:
            self.recheck()
        if self._ready or self._at_end:
            self._flag.set()
