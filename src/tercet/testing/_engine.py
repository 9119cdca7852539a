"""An engine whose clock jumps to the next timer whenever everything is waiting."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import AsyncIterator, Iterable
from datetime import UTC, datetime
from typing import Any

import anyio

from tercet._dsl.concurrency import open_group
from tercet._dsl.options import Duration, seconds
from tercet._dsl.workflows import Runnable
from tercet._engine.client.client import Client, Engine
from tercet._engine.open import StoreLike, open_with, recover
from tercet._engine.worker.settings import Settings
from tercet._engine.worker.worker import Worker
from tercet.testing._stand_ins import StandIns, StandInTable

#: The turns of the loop for which all must stay calm before the clock jumps, so that a task that
#: has just been woken gets to run first.
_CALM_TURNS = 8


class JumpingClock:
    """Real time, plus every jump so far."""

    def __init__(self, start: float | None = None) -> None:
        self.offset = 0.0 if start is None else start - time.time()

    def __call__(self) -> float:
        return time.time() + self.offset

    def jump_to(self, when: float) -> None:
        self.offset += max(0, when - self())


class TestEngine(Engine):
    """An `Engine` whose clock skips ahead to the next timer. Get one from `open_test_engine`.

    The clock skips only while every run is waiting and the test is waiting too, for a result, a
    reply, an event or room to send. So a workflow's long timeout does not run out between two lines
    of the test.
    """

    __test__ = False

    def __init__(self, worker: Worker, clock: JumpingClock) -> None:
        super().__init__(worker)
        self._clock = clock
        self._watchers = [self._watcher]
        self._watcher.observe(self._access.driver.recheck)
        #: Whether this engine or the test's own client may not have heard of a write yet.
        self._has_news = False

    def now(self) -> datetime:
        """Return the time on this engine's clock, in UTC."""
        return datetime.fromtimestamp(self._clock(), UTC)

    async def advance(self, duration: Duration) -> None:
        """Move the clock forward, stopping at each timer until the runs are waiting again.

        Args:
            duration: Seconds, or a `timedelta`.
        """
        end = self._clock() + seconds(duration)
        while True:
            await self._access.driver.until(self._is_quiet)
            wake_at = self._next_wake()
            if wake_at > end and self._clock() >= end:
                return
            await self._jump_to(min(wake_at, end))

    def _is_quiet(self) -> bool:
        worker = self._worker
        return (
            self._access.is_quiet
            and not (worker.is_looking or worker.expected or worker.task_runner.limits.is_busy)
            and all(run.is_waiting for run in worker.runs.values())
        )

    def _next_wake(self) -> float:
        worker = self._worker
        alarm = worker.task_runner.limits.next_alarm
        return min([worker.next_wake, alarm, *(run.wake_at for run in worker.runs.values())])

    async def _jump_to(self, when: float) -> None:
        self._clock.jump_to(when + 1e-5)
        for run in self._worker.runs.values():
            run.context.wake()
        self._worker.task_runner.limits.ring_alarms()
        self._worker.look_for_work()
        await anyio.sleep(0)

    def _test_is_waiting(self) -> bool:
        watches = [watch for watcher in self._watchers for watch in watcher]
        return any(
            watch.is_awaited and (watch.lets_time_pass or watch.eager) for watch in watches
        ) and all(watch.is_awaited or watch.eager for watch in watches)

    def _keep_time_for(self, client: Client) -> None:
        """Treat a client of the same store as the test, for as long as that store lasts."""

        def written(topics: object) -> None:
            self._has_news = True
            self._access.loop.call_soon(self._access.driver.recheck)

        self._watchers.append(client._watcher)
        client._watcher.observe(self._access.driver.recheck)
        self._access.store.subscribe(written)
        written(None)

    def _exchange_news(self) -> None:
        """The client and this engine hear of each other's writes late. Have both look now."""
        self._has_news = False
        for watcher in self._watchers[1:]:
            for watch in watcher:
                watch.set()
        for run_id in list(self._worker.runs):
            self._worker.notice_mail(run_id)
        self._worker.look_for_work()

    def _may_go_on(self) -> bool:
        """Whether everything is waiting, and there is news to exchange or a timer to jump to."""
        is_calm = self._is_quiet() and self._test_is_waiting()
        return is_calm and (self._has_news or self._next_wake() < math.inf)

    async def _keep_jumping(self) -> None:
        while True:
            await self._access.driver.until(self._may_go_on)
            for _ in range(_CALM_TURNS):
                await anyio.sleep(0)
                if not self._may_go_on():
                    break
            else:
                if self._has_news:
                    self._exchange_news()
                else:
                    await self._jump_to(self._next_wake())


@contextlib.asynccontextmanager
async def open_jumping_engine(
    store: StoreLike, workflows: Iterable[Runnable[Any]], stand_ins: StandIns, clock: JumpingClock
) -> AsyncIterator[TestEngine]:
    table = StandInTable(stand_ins)
    async with open_with(store, Settings(queues=Everything()), execute=True, clock=clock) as plain:
        engine = TestEngine(plain._worker, clock)
        engine._worker.task_runner.stand_in_for = table.find
        await recover(engine, workflows)
        async with open_group() as group:
            group.start_soon(engine._keep_jumping)
            yield engine
            group.cancel_scope.cancel()
    table.check()


class Everything(frozenset[str]):
    def __contains__(self, item: object) -> bool:
        return True


def open_test_engine(
    store: StoreLike = ":memory:",
    workflows: Iterable[Runnable[Any]] = (),
    *,
    stand_ins: StandIns | None = None,
    start: datetime | None = None,
) -> contextlib.AbstractAsyncContextManager[TestEngine]:
    """Open a `TestEngine`, in which long sleeps and timeouts take no real time.

    Use it with `async with`, on trio or asyncio. The engine serves every queue.

    Args:
        store: As for `open_engine`. The default is a new store in memory.
        workflows: As for `open_engine`.
        stand_ins: Maps tasks, tools, or the names of tasks, tools or nodes, to functions that run
            in place of them.
        start: The time at which the engine's clock begins. The default is the real time.

    Raises:
        InvalidArgument: A stand-in matches nothing. Each task raises this before its body runs, and
            so does the end of the block.

    Example::

        from tercet.testing import open_test_engine

        @tercet.workflow
        async def trial() -> str:
            await trio.sleep(30 * 86400)
            return "expired"

        async with open_test_engine() as engine:
            assert await engine.run(trial) == "expired"
    """
    clock = JumpingClock(start.timestamp() if start else None)
    return open_jumping_engine(store, workflows, stand_ins or {}, clock)
