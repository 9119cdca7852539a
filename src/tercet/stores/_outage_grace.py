"""Telling a dead worker from one that could not reach the store.

Leases run out during an outage, through no fault of their holders. So a process that was itself
held up by the store treats nobody's lease as over for a while, in which the living renew theirs.
"""

from __future__ import annotations

import time

from tercet.stores._protocol import Lease

#: A call that takes longer than this may have met an outage.
_SLOW = 0.25
#: Enough for a renewal that is being retried to get through.
_SHORTEST = 1.0


class OutageGrace:
    def __init__(self) -> None:
        #: The last outage's end and length.
        self._outage: tuple[float, float] | None = None

    def note_delay(self, seconds: float) -> None:
        if seconds > _SLOW:
            self._outage = time.monotonic(), seconds

    def holds(self, lease: Lease) -> bool:
        if self._outage is None:
            return False
        end, seconds = self._outage
        return time.monotonic() < end + max(_SHORTEST, min(2 * seconds, lease.seconds))
