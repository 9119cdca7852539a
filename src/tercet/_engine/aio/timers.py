"""Callbacks that are due after a delay. One task sleeps for all of them."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable

from trio.lowlevel import enable_ki_protection

from tercet._dsl.loop import Loop

Callback = Callable[[], object]


class Timers:
    """Each callback has at most one timer. Timers fire only while `run` is running."""

    def __init__(self, loop: Loop, fire: Callable[[Callback], None]) -> None:
        """`fire` is given each callback when it is due, and decides how to call it."""
        self._loop = loop
        self._fire = fire
        #: A timer is its time and a serial number. A cleared timer stays in the heap, but it is
        #: removed from both dicts, so that its callback can be freed.
        self._heap: list[tuple[float, int]] = []
        self._timers: dict[Callback, tuple[float, int]] = {}
        self._callbacks: dict[int, Callback] = {}
        self._numbers = itertools.count()
        self._scope = loop.library.CancelScope()

    def set(self, callback: Callback, delay: float) -> None:
        """Fire `callback` after `delay` seconds, unless it already has an earlier timer."""
        when = self._loop.time() + delay
        if (timer := self._timers.get(callback)) is not None:
            old_time, old_number = timer
            if old_time <= when:
                return
            del self._callbacks[old_number]
        number = next(self._numbers)
        timer = self._timers[callback] = when, number
        self._callbacks[number] = callback
        heapq.heappush(self._heap, timer)
        if when < self._scope.deadline:
            self._scope.deadline = when

    def clear(self, callback: Callback) -> None:
        if (timer := self._timers.pop(callback, None)) is not None:
            _, number = timer
            del self._callbacks[number]

    @enable_ki_protection
    async def run(self) -> None:
        while True:
            with self._loop.library.CancelScope(deadline=self._fire_due()) as self._scope:
                await self._loop.library.sleep_forever()

    def _fire_due(self) -> float:
        """Fire the timers that are due, and return the time of the next."""
        while self._heap:
            when, number = self._heap[0]
            if number in self._callbacks and when > self._loop.time():
                return when
            heapq.heappop(self._heap)
            if (callback := self._callbacks.pop(number, None)) is not None:
                del self._timers[callback]
                self._fire(callback)
        return math.inf
