"""Recovering runs that were in several crashes a few at a time, to find out which is the cause.

A worker that dies takes all its runs with it, and nearly all are innocent. So they go in groups
that shrink with each crash, and a run that is one crash from being held goes alone.
"""

from __future__ import annotations

from typing import Any

from tercet._engine.storage.access import StoreAccess
from tercet._limits import limits

#: A run is a suspect from this many crashes on.
_SUSPECT = 2
#: Suspects at once. One takes a tenth of this room two crashes before its last, and then all of it.
_ROOM = 100
#: A suspect that has run for this many seconds makes way for the next.
_TRIAL = 10.0


class CrashThrottle:
    def __init__(self, access: StoreAccess) -> None:
        self._access = access
        self._waiting: dict[RecoverySlot, None] = {}
        self._room = _ROOM

    def slot(self, crashes: int) -> RecoverySlot | None:
        """None for a run that is no suspect."""
        if crashes < _SUSPECT:
            return None
        size = {1: _ROOM, 2: _ROOM // 10}.get(limits.recoveries - crashes, 1)
        slot = RecoverySlot(self, size, self._access.loop.library.Event())
        self._waiting[slot] = None
        self._admit()
        return slot

    def _admit(self) -> None:
        while self._waiting and (slot := next(iter(self._waiting))).size <= self._room:
            del self._waiting[slot]
            self._room -= slot.size
            self._access.driver.timers.set(slot.end, _TRIAL)
            slot.begun.set()

    def dismiss(self, slot: RecoverySlot) -> None:
        if slot in self._waiting:
            del self._waiting[slot]
            slot.begun.set()
        else:
            self._access.driver.timers.clear(slot.end)
            self._room += slot.size
        slot.size = 0
        self._admit()


class RecoverySlot:
    def __init__(self, crash_throttle: CrashThrottle, size: int, begun: Any) -> None:
        self.size = size
        #: An event, which is also set if the trial ends before its turn.
        self.begun = begun
        self._throttle = crash_throttle

    def end(self) -> None:
        if self.size:
            self._throttle.dismiss(self)
