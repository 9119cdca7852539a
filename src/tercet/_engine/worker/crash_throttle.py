"""Recovering runs that were in several crashes a few at a time, to find out which is the cause.

A worker that dies takes all its runs with it, and nearly all are innocent. So they go in groups
that shrink with each crash, and a run that is one crash from being held goes alone.
"""

from __future__ import annotations

from typing import Any

from tercet._engine.storage.access import Link
from tercet._limits import limits

#: A run is a suspect from this many crashes on.
_SUSPECT = 2
#: Suspects at once. One takes a tenth of this room two crashes before its last, and then all of it.
_ROOM = 100
#: A suspect that has run for this many seconds makes way for the next.
_TRIAL = 10.0


class CrashThrottle:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._waiting: dict[RecoverySlot, None] = {}
        self._room = _ROOM

    def trial(self, crashes: int) -> RecoverySlot | None:
        """None for a run that is no suspect."""
        if crashes < _SUSPECT:
            return None
        size = {1: _ROOM, 2: _ROOM // 10}.get(limits.recoveries - crashes, 1)
        trial = RecoverySlot(self, size, self._link.loop.library.Event())
        self._waiting[trial] = None
        self._admit()
        return trial

    def _admit(self) -> None:
        while self._waiting and (trial := next(iter(self._waiting))).size <= self._room:
            del self._waiting[trial]
            self._room -= trial.size
            self._link.alarms.set(trial.end, _TRIAL)
            trial.begun.set()

    def dismiss(self, trial: RecoverySlot) -> None:
        if trial in self._waiting:
            del self._waiting[trial]
            trial.begun.set()
        else:
            self._link.alarms.clear(trial.end)
            self._room += trial.size
        trial.size = 0
        self._admit()


class RecoverySlot:
    def __init__(self, probation: CrashThrottle, size: int, begun: Any) -> None:
        self.size = size
        #: An event, which is also set if the trial ends before its turn.
        self.begun = begun
        self._probation = probation

    def end(self) -> None:
        if self.size:
            self._probation.dismiss(self)
