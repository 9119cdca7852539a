"""Leaving a run that has come due to one worker, so that the others need not ask for it.

Every worker on a server hears which runs have come due. Workers that take the same runs are
**peers**, and each works out the same order of peers from a run's id. The first claims at once, and
the others wait for longer the later they come. They stop waiting when they hear of another write to
the run, which means that a worker has it. So a dead, frozen or full peer costs a short wait.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection

from tercet._engine.aio.driver import Driver
from tercet._journal.commands import digest

#: The least wait of the second peer, in seconds. The nth after the first waits n * n times as long.
_WAIT = 0.015
#: The longest wait. Other peers may be gone, and this one the only one that is left.
_LONGEST_WAIT = 0.25
#: What a busy worker adds, so that the second peer goes first if that one is idle.
_BUSY_WAIT = 0.016


class Standby:
    def __init__(self, driver: Driver, worker: str, look_for_work: Callable[[], None]) -> None:
        self._driver = driver
        self._worker = worker
        self._look_for_work = look_for_work
        self._wait = _WAIT
        #: The runs that are due, as far as this worker has heard. Any thread may change it.
        self._unclaimed: set[str] = set()
        #: By run, the loop's time at which to look for work if it is still unclaimed.
        self._times: dict[str, float] = {}

    def heard(self, runs: Collection[str], are_due: bool) -> None:
        """From any thread: these runs have come due, or have been written to."""
        if are_due:
            self._unclaimed.update(runs)
        else:
            self._unclaimed.difference_update(runs)

    def wait_for(self, runs: Collection[str], peers: Collection[str], is_busy: bool) -> None:
        """Look for work, unless peers take all of these runs first."""
        now = self._driver.loop.time()
        for run in runs:
            mine = digest(run, self._worker)
            ahead = sum(digest(run, peer) < mine for peer in peers)
            wait = min(self._wait * ahead**2, _LONGEST_WAIT) + _BUSY_WAIT * bool(is_busy and peers)
            self._times[run] = min(self._times.get(run, math.inf), now + wait)
        self._check()

    def claiming(self) -> None:
        """A claim begins, which will find the runs that have been heard of."""
        self._unclaimed.clear()

    def claimed(self, seconds: float) -> None:
        """A claim that took runs has lasted this long. A peer needs a few times that to write."""
        self._wait = max(_WAIT, 3 * seconds)

    def _check(self) -> None:
        self._times = {run: at for run, at in self._times.items() if run in self._unclaimed}
        wait = min(self._times.values(), default=math.inf) - self._driver.loop.time()
        if wait <= 0:
            self._unclaimed.difference_update(self._times)
            self._look_for_work()
        elif wait < math.inf:
            self._driver.timers.set(self._check, wait)
