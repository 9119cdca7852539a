"""One trio loop, in virtual time, that plays several processes.

The seed decides the order of tasks. Each task belongs to the process in its `PROCESS` variable, and
while that process is frozen none of its tasks runs, wherever they have got to.
"""

import contextvars
import heapq
import itertools
import math
import random
from collections import deque
from unittest import mock

import trio
from trio._core import _run

PROCESS = contextvars.ContextVar("process", default=None)
#: Several times what any simulation needs. A loop that never waits would stop virtual time.
_SWITCHES = 60_000


class Clock(trio.abc.Clock):
    """Jumps whenever every task waits, as trio's `MockClock` does, but with timers of its own.

    They need no task and no cancel scope, which would be most of the cost of a simulation.
    """

    def __init__(self):
        self.now = 0.0
        self._timers = []
        self._order = itertools.count()

    def start_clock(self):
        pass

    def current_time(self):
        return self.now

    def deadline_to_sleep_time(self, deadline):
        if self._timers and self._timers[0][0] <= deadline:
            self.now, _, function, args = heapq.heappop(self._timers)
            function(*args)
        elif deadline == math.inf:
            return deadline
        else:
            self.now = max(self.now, deadline)
        return 0

    def later(self, seconds, function, *args):
        heapq.heappush(self._timers, (self.now + seconds, next(self._order), function, args))


class _RunQueue(deque):
    """Stands in for trio's, to set aside the tasks of frozen processes."""

    switches = 0

    def append(self, task):
        self.switches += 1
        if self.switches == _SWITCHES:
            self.spinning()
        if self.switches == 2 * _SWITCHES:
            raise RuntimeError(f"{task.name} goes on spinning, though it has been cancelled")
        process = task.context.get(PROCESS)
        if process is not None and process.frozen:
            process.set_aside.append(task)
        else:
            deque.append(self, task)


def thaw(process):
    process.frozen = False
    _run.GLOBAL_RUN_CONTEXT.runner.runq.extend(process.set_aside)
    process.set_aside.clear()


def run(main, clock, seed, spinning):
    async def begin():
        runner = _run.GLOBAL_RUN_CONTEXT.runner
        runner.runq = _RunQueue(runner.runq)
        runner.runq.spinning = spinning
        return await main()

    order = {"_ALLOW_DETERMINISTIC_SCHEDULING": True, "_r": random.Random(seed)}
    with mock.patch.multiple(_run, **order):
        return trio.run(begin, clock=clock)
