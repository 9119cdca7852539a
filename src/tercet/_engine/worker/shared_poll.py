"""Polling for something that any one of a worker's peers can act on, such as a new schedule.

Peers take turns by the clock, so that the store is asked hardly more often than by one worker. They
share a few turns between them, which bounds the wait when some have died or their clocks differ.
"""

from __future__ import annotations

import math

from tercet._engine.storage.access import StoreAccess
from tercet._engine.worker.fleet import Fleet

_MOST_TURNS = 4


class SharedPoll:
    def __init__(self, access: StoreAccess, fleet: Fleet, worker: str, seconds: float) -> None:
        self._access = access
        self._fleet = fleet
        self._worker = worker
        self._seconds = seconds
        self._last = -math.inf

    def hasten(self) -> None:
        """Make the next poll due at once."""
        self._last = -math.inf

    def begin(self) -> bool:
        """Return whether to poll now. If so, that counts as a poll."""
        now = self._access.loop.time()
        if now < self._last + self._seconds:
            return False
        peers = self._fleet.peers
        turns = min(len(peers) + 1, _MOST_TURNS)
        if now < self._last + turns * self._seconds:
            place = sum(peer < self._worker for peer in peers)
            if (self._access.clock() // self._seconds - place) % turns:
                return False
        self._last = now
        return True
