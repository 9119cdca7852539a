"""Calling a failing store again, with growing pauses, on behalf of a loaded run.

The run stays loaded meanwhile, since letting it go would repeat its tasks.
"""

from __future__ import annotations

import functools
import itertools
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tercet._engine.run.lifecycle import RunLifecycle
from tercet._engine.storage.access import StoreAccess
from tercet._errors import StoreError

_log = logging.getLogger("tercet")
T = TypeVar("T")

#: The pause after a failed call doubles from the first of these to the second, in seconds.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_FAILURES_IN_AN_OUTAGE = 4


def pause_after(failures: int) -> float:
    return min(_FIRST_PAUSE * 2.0 ** min(failures - 1, 16), _LONGEST_PAUSE)


def is_outage(access: StoreAccess, failures: int) -> bool:
    """Whether so many failures in a row are to be reported to those who wait for the run."""
    # A network store fails only after it has tried for its own `retry_for`.
    return failures >= _FAILURES_IN_AN_OUTAGE or access.store.medium == "network"


def log_failure(run_id: str, error: Exception, failures: int) -> None:
    """Log the first failure in a row, the second, the fourth and so on."""
    if failures.bit_count() == 1:
        _log.error("Run %r waits, because its store failed: %s", run_id, error)


async def keep_trying(
    call: Callable[[], Awaitable[T]],
    access: StoreAccess,
    lifecycle: RunLifecycle,
    failed: Callable[[Exception, int], object],
) -> T:
    """Repeat `call` while it raises `StoreError`, which gets out only once the run is closed.

    The driver calls `failed` with each error, and the number of failures in a row.
    """
    failures = itertools.count(1)
    while True:
        try:
            return await call()
        except StoreError as error:
            failure = error
        count = next(failures)
        access.driver.soon(functools.partial(failed, failure, count))
        await access.loop.library.sleep(pause_after(count))
        if lifecycle.is_closed:
            raise failure
