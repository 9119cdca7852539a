"""Locks on state keys, for the independent scheduler.

An activation takes all of its locks or none, and never overtakes an earlier one that wants any of
them. So there is no deadlock and no starvation.
"""

from __future__ import annotations

import collections
from collections.abc import Collection

from tercet.graph._scheduling.graph_state import Activation


class Locks:
    def __init__(self) -> None:
        self._held: dict[Activation, frozenset[str]] = {}
        self.queue: collections.deque[tuple[Activation, frozenset[str]]] = collections.deque()
        #: Every key that anything has queued for.
        self._keys: set[str] = set()

    def request(self, activation: Activation, keys: frozenset[str]) -> None:
        self.queue.append((activation, keys))
        self._keys |= keys

    def grant(self) -> list[Activation]:
        """Give locks to those in the queue that can have them now."""
        taken = set().union(*self._held.values())
        granted, passed = [], []
        while self.queue and taken != self._keys:
            activation, keys = request = self.queue.popleft()
            if taken.isdisjoint(keys):
                self._held[activation] = keys
                granted.append(activation)
            else:
                passed.append(request)
            taken |= keys
        self.queue.extendleft(reversed(passed))
        return granted

    def release(self, activation: Activation) -> None:
        self._held.pop(activation, None)

    def withdraw(self, activations: Collection[Activation]) -> None:
        self.queue = collections.deque(each for each in self.queue if each[0] not in activations)
