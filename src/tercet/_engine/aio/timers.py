"""Calls to make after a delay, with one task for all of them."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable
from typing import Any

from trio.lowlevel import enable_ki_protection

from tercet._engine.aio.backend import Loop

Callback = Callable[[], object]


class Timers:
    """Each callback has at most one alarm."""

    def __init__(self, loop: Loop, ring: Callable[[Callback], None]) -> None:
        self._loop = loop
        self._ring = ring
        #: [time, tie-breaker, callback]. Clearing blanks the callback, so that it can be freed.
        self._heap: list[list[Any]] = []
        self._set: dict[Callback, list[Any]] = {}
        self._order = itertools.count()
        self._scope = loop.library.CancelScope()

    def set(self, callback: Callback, delay: float) -> None:
        """Call it after `delay`, or sooner if it is already set to be."""
        when = self._loop.time() + delay
        if (alarm := self._set.get(callback)) is not None:
            if alarm[0] <= when:
                return
            alarm[2] = None
        alarm = self._set[callback] = [when, next(self._order), callback]
        heapq.heappush(self._heap, alarm)
        if when < self._scope.deadline:
            self._scope.deadline = when

    def clear(self, callback: Callback) -> None:
        if (alarm := self._set.pop(callback, None)) is not None:
            alarm[2] = None

    @enable_ki_protection
    async def run(self) -> None:
        heap = self._heap
        while True:
            while heap and (heap[0][2] is None or heap[0][0] <= self._loop.time()):
                if (callback := heapq.heappop(heap)[2]) is not None:
                    del self._set[callback]
                    self._ring(callback)
            deadline = heap[0][0] if heap else math.inf
            with self._loop.library.CancelScope(deadline=deadline) as self._scope:
                await self._loop.library.sleep_forever()
