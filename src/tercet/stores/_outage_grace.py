"""Telling a dead worker from one that could not reach the store.

During an outage, or while the disk is full, no worker can renew its lease. So after a process has
itself been delayed or refused by the store, it treats no lease as expired for a grace period. That
gives live workers time to renew.
"""

from __future__ import annotations

import time

from tercet.stores._protocol import Lease

#: A call that takes longer than this may have met an outage.
_SLOW = 0.25
#: The shortest grace period, in seconds. It lets a renewal that is being retried get through.
_SHORTEST = 1.0


class OutageGrace:
    def __init__(self) -> None:
        #: The end and length of each outage that no longer one has followed.
        self._outages: list[tuple[float, float]] = []

    def note_delay(self, seconds: float) -> None:
        if seconds > _SLOW:
            longer = [each for each in self._outages if each[1] > seconds]
            self._outages = [*longer, (time.monotonic(), seconds)]

    def note_refusal(self) -> None:
        """Workers try again several times a second, so this is called until the trouble is over."""
        self.note_delay(_SHORTEST)

    def holds(self, lease: Lease) -> bool:
        """Whether the grace period after an outage is still running."""
        return any(
            time.monotonic() < end + max(_SHORTEST, min(2 * seconds, lease.seconds))
            for end, seconds in self._outages
        )
