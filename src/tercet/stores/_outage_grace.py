"""Telling a dead worker from one that could not reach the store.

During an outage, or while the disk is full, no worker can renew its lease. So after a process has
itself been delayed or refused by the store, it treats no lease as expired for a grace period. That
gives live workers time to renew. A store that finds an expired lease as it opens cannot know
whether an outage has just ended, so it gives that time too.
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
        self._in_doubt_until = 0.0

    def note_expiry_at_opening(self) -> None:
        self._in_doubt_until = time.monotonic() + _SHORTEST

    def wait_out_doubt(self) -> None:
        """Give a lease that had expired at the opening time to be renewed.

        A claim blocks for this, or else a new caller would find a dead worker's runs busy.
        """
        if (seconds := self._in_doubt_until - time.monotonic()) > 0:
            time.sleep(seconds)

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
