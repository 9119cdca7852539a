"""Looking at a client or an engine from another thread, where a blocked loop cannot hide itself.

A store that is down makes its callers wait and retry. So each question is asked in a thread, one
at a time, and whoever wants the answer waits only for a moment.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

import attrs

from tercet._engine.client.client import Client
from tercet._engine.state.routing import Routing
from tercet._engine.state.schedule import StoredSchedule
from tercet._engine.storage.roster import is_served, live_workers
from tercet._engine.storage.schedules import all_schedules
from tercet._errors import JournalError, StoreError
from tercet.stores._protocol import Fence, Status

T = TypeVar("T")

#: Seconds for which the store and the event loop are waited for.
PATIENCE = 2.0
#: Seconds for which a failed commit counts, unless another succeeds.
_FAILURE_LASTS = 30.0
#: An answer that took longer than this many seconds is reused, for this many times as long.
_SLOW, _REUSE = 0.25, 20


class _Question(Generic[T]):
    def __init__(self, ask: Callable[[], T], may_reuse: bool = False) -> None:
        self._ask = ask
        self._may_reuse = may_reuse
        self._lock = threading.Lock()
        self._answer: Future[T] | None = None
        self._reuse_until = 0.0

    def answer(self) -> T:
        """Raises `TimeoutError` if the answer takes too long."""
        with self._lock:
            answer = self._answer
            if answer is None or (answer.done() and time.monotonic() >= self._reuse_until):
                answer = self._answer = Future()
                threading.Thread(None, self._find, "tercet monitor", [answer], daemon=True).start()
        return answer.result(PATIENCE)

    def _find(self, answer: Future[T]) -> None:
        began, cpu = time.monotonic(), time.thread_time()
        try:
            value = self._ask()
        except Exception as error:
            answer.set_exception(error)
        else:
            # By CPU time, since an answer that has waited out an outage is not a costly one.
            if self._may_reuse and (cost := time.thread_time() - cpu) > _SLOW:
                self._reuse_until = began + cost * _REUSE
            answer.set_result(value)


@attrs.frozen
class Census:
    """The state of a whole store."""

    runs: dict[str, int]
    #: For how many seconds the pending run that has been due for longest has been due.
    oldest_pending_seconds: float
    workers: int
    #: How many are "active", "paused", and "unserved" by any live worker.
    schedules: dict[str, int]


class Health:
    """Its methods block for a few seconds at most. Do not call them on the client's loop."""

    def __init__(self, client: Client) -> None:
        self._access = client._access
        self._worker = client._worker
        self._failed_at: float | None = None
        self._store_check = _Question(self._check_store)
        self._census = _Question(self._take_census, may_reuse=True)
        self._loop_answered = threading.Event()
        self._loop_answered.set()

    def commit_ended(self, has_failed: bool) -> None:
        self._failed_at = time.monotonic() if has_failed else None

    @property
    def active_runs(self) -> int | None:
        """Of an engine: how many runs count toward `max_runs`."""
        return None if self._worker is None else self._worker.settings.max_runs - self._worker.room

    def problems(self) -> list[str]:
        """Sentences that anyone may read: they hold no address, id or error's message."""
        if self._access.closed:
            return ["The engine or client is closed."]
        problems, deadline = [], time.monotonic() + PATIENCE
        if self._worker is not None and self._worker.is_stopping:
            problems.append("The worker is stopping.")
        if (answered := self._loop_answered).is_set():
            answered = self._loop_answered = threading.Event()
            self._access.loop.call_soon(answered.set)
        try:
            self._store_check.answer()
        except (StoreError, TimeoutError):
            problems.append("The store cannot be reached.")
        else:
            if (failed_at := self._failed_at) and time.monotonic() - failed_at < _FAILURE_LASTS:
                problems.append("The last commit to the store failed.")
        if not answered.wait(max(0, deadline - time.monotonic())):
            problems.append("The event loop is blocked.")
        return problems

    def census(self) -> Census:
        try:
            return self._census.answer()
        except TimeoutError:
            raise StoreError(f"The store has not answered within {PATIENCE:g} s.") from None

    def _check_store(self) -> None:
        if self._worker is None:
            self._access.store.get(["health check"])
        else:
            # This is always refused. It changes nothing, but has to get as far as any commit.
            self._access.store.write([[Fence("health check", None, -1)]])

    def _take_census(self) -> Census:
        store, now = self._access.store, self._access.clock()
        runs = {status.value: 0 for status in Status}
        for (_, status), count in store.counts().items():
            runs[status.value] += count
        oldest, workers = store.oldest_pending(now), live_workers(store, now)
        # A run that has been freed from a dead worker has a `wake_at` of 0.
        age = max(0, now - (oldest.wake_at or oldest.updated)) if oldest else 0
        schedules = {"active": 0, "paused": 0, "unserved": 0}
        for stored_value in all_schedules(store):
            state = "unserved"
            with contextlib.suppress(JournalError):
                if (schedule := StoredSchedule.load(stored_value.text)).paused:
                    state = "paused"
                elif is_served(schedule.lane, Routing.of(schedule.lane), workers):
                    state = "active"
            schedules[state] += 1
        return Census(runs, age, len(workers), schedules)
