"""Recovering runs that were in several crashes a few at a time, to find out which is the cause.

A worker that dies takes all its runs with it, and nearly all of them are not to blame. So they are
recovered in groups that shrink with each crash, and a run that is one crash from being held is
recovered alone.
"""

from __future__ import annotations

from collections.abc import Callable

from tercet._dsl.primitives import LoopEvent
from tercet._engine.storage.access import StoreAccess
from tercet._limits import limits

#: A run is throttled from this many crashes on.
_THROTTLED_FROM = 2
#: How many throttled runs may recover at once. A run that is two crashes from being held counts as
#: a tenth of these. A run that is one crash away counts as all of them, so it recovers alone.
_CAPACITY = 100
#: A run that has been recovering for this many seconds makes way for the next.
_SLOT_SECONDS = 10.0


class RecoverySlot:
    def __init__(self, begun: LoopEvent, release: Callable[[RecoverySlot], None]) -> None:
        self._begun = begun
        self._release = release

    async def wait(self) -> None:
        await self._begun.wait()

    def begin(self) -> None:
        self._begun.set()

    def end(self) -> None:
        self._release(self)
        self._begun.set()


class CrashThrottle:
    def __init__(self, access: StoreAccess) -> None:
        self._access = access
        #: Each slot with the share of the capacity that it needs.
        self._waiting: dict[RecoverySlot, int] = {}
        self._recovering: dict[RecoverySlot, int] = {}

    def slot(self, crashes: int) -> RecoverySlot | None:
        """None for a run that has had too few crashes to be throttled."""
        if crashes < _THROTTLED_FROM:
            return None
        slot = RecoverySlot(self._access.loop.library.Event(), self._release)
        self._waiting[slot] = {1: _CAPACITY, 2: _CAPACITY // 10}.get(limits.recoveries - crashes, 1)
        self._admit()
        return slot

    def _admit(self) -> None:
        while self._waiting:
            slot, size = next(iter(self._waiting.items()))
            if sum(self._recovering.values()) + size > _CAPACITY:
                return
            self._recovering[slot] = self._waiting.pop(slot)
            self._access.driver.timers.set(slot.end, _SLOT_SECONDS)
            slot.begin()

    def _release(self, slot: RecoverySlot) -> None:
        if self._waiting.pop(slot, None) or self._recovering.pop(slot, None):
            self._access.driver.timers.clear(slot.end)
            self._admit()
