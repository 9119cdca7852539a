"""Locks on state keys, for the independent scheduler.

A node run takes all of its locks or none, and never overtakes an earlier one that wants any of
them. So there is no deadlock and no starvation.
"""

from __future__ import annotations

import collections
from collections.abc import Collection

from tercet.graph._scheduling.graph_state import NodeRun


class Locks:
    def __init__(self) -> None:
        self._at_breakpoints: dict[NodeRun, frozenset[str]] = {}
        self.queue: collections.deque[tuple[NodeRun, frozenset[str]]] = collections.deque()
        #: Every key that anything has queued for.
        self._keys: set[str] = set()

    def request(self, node_run: NodeRun, keys: frozenset[str]) -> None:
        self.queue.append((node_run, keys))
        self._keys |= keys

    def grant(self) -> list[NodeRun]:
        """Give locks to those in the queue that can have them now."""
        taken = set().union(*self._at_breakpoints.values())
        granted, passed = [], []
        while self.queue and taken != self._keys:
            node_run, keys = request = self.queue.popleft()
            if taken.isdisjoint(keys):
                self._at_breakpoints[node_run] = keys
                granted.append(node_run)
            else:
                passed.append(request)
            taken |= keys
        self.queue.extendleft(reversed(passed))
        return granted

    def release(self, node_run: NodeRun) -> None:
        self._at_breakpoints.pop(node_run, None)

    def withdraw(self, node_runs: Collection[NodeRun]) -> None:
        self.queue = collections.deque(each for each in self.queue if each[0] not in node_runs)
