"""The grace period: letting the tasks under way finish when a worker stops."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping

from tercet._engine.aio.driver import Driver
from tercet._engine.run.lifecycle import Phase
from tercet._engine.run.loaded_run import LoadedRun

_log = logging.getLogger("tercet")

#: After this many seconds, the user is told what the worker is waiting for.
_TELL_AFTER = 1.0


async def let_tasks_finish(
    driver: Driver,
    runs: Mapping[str, LoadedRun],
    grace: float,
    thread_grace: float,
    waits_for_detached: bool,
) -> None:
    """Release each run once it has no task under way whose grace lasts. See `Settings`."""
    loop = driver.loop
    began, has_told = loop.time(), False
    while True:
        waited = loop.time() - began
        awaited: list[LoadedRun] = []
        for run in runs.values():
            if run.lifecycle.phase is Phase.DRAINING:
                if waited < thread_grace or waits_for_detached:
                    awaited.append(run)
            elif run.lifecycle.is_stopped:
                continue
            elif run.tasks.is_under_way and (
                waited < grace or (waited < thread_grace and run.tasks.is_unsafe_to_stop)
            ):
                awaited.append(run)
            else:
                driver.soon(run.release)
                # Releasing it may detach a body, which then has to be waited for.
                if run.tasks.has_body_elsewhere:
                    awaited.append(run)
        if not awaited:
            return
        if waited >= _TELL_AFTER and not has_told:
            has_told = True
            names = {task.name for run in awaited for task in run.tasks.busy}
            _log.warning(
                "Waiting for tasks to finish before stopping: %s. Press Ctrl-C to stop now.",
                ", ".join(sorted(names)),
            )
        cost = loop.time() - began - waited
        ends = [end for end in (grace, thread_grace, _TELL_AFTER) if end > waited]
        # The extra millisecond keeps rounding from waking this just before the time.
        with loop.library.move_on_after(min(ends, default=math.inf) - waited + 0.001):
            await driver.next_pass()
        # Thousands of tasks may end one by one. Spend only a small share of the time on looking.
        await loop.library.sleep(5 * cost)
