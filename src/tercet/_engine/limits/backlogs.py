"""Which `RunRow.fair_key`s have a backlog, as far as one worker has seen.

A run has to be loaded to join a line. While a key has runs in a line already, loading more of them
gains nothing, so the worker postpones them to all other runs. A key is postponed only for a while,
because other workers may be emptying its line.
"""

from __future__ import annotations

from collections.abc import Callable

#: The seconds for which a key stays postponed after one of its runs has joined a line.
_POSTPONED_FOR = 10.0
_MOST_KEYS = 2000


class Backlogs:
    def __init__(self, time: Callable[[], float]) -> None:
        self._time = time
        #: By key, how many more runs have joined lines than have left them, and when one last did.
        self._waiting: dict[str, tuple[int, float]] = {}

    def joined(self, key: str) -> None:
        if key:
            self._waiting[key] = self._waiting.pop(key, (0, 0))[0] + 1, self._time()
            if len(self._waiting) > _MOST_KEYS:
                del self._waiting[next(iter(self._waiting))]

    def left(self, key: str) -> None:
        count, when = self._waiting.get(key, (0, 0))
        if count:
            self._waiting[key] = count - 1, when

    def postponed(self) -> set[str]:
        # One run is no backlog. It is what a key has that was guessed, and is unique to its run.
        since = self._time() - _POSTPONED_FOR
        return {key for key, (count, when) in self._waiting.items() if count > 1 and when > since}
