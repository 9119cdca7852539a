"""Enforcing a task's `Limit`: in memory if its scope is one run, and otherwise in the store."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from tercet._dsl.options import Limit
from tercet._engine.tasks.shared_limiter import SharedLimiter

if TYPE_CHECKING:
    from tercet._engine.run.loaded_run import LoadedRun


class Limiter(Protocol):
    async def acquire(self, resuming: bool) -> None:
        """Wait for a place. An attempt that is `resuming` has counted toward the rate already."""

    def release(self) -> None: ...


class _RunLimiter:
    def __init__(self, limit: Limit, run: LoadedRun) -> None:
        self._loop = run.access.loop
        self._places = limit.concurrent and self._loop.library.Semaphore(limit.concurrent)
        self._turn = self._loop.library.Lock()
        self._spacing = 1 / limit.per_second if limit.per_second else 0
        self._next_start = 0.0

    async def acquire(self, resuming: bool) -> None:
        if self._places:
            await self._places.acquire()
        if self._spacing and not resuming:
            try:
                async with self._turn:
                    await self._loop.library.sleep_until(self._next_start)
                    self._next_start = self._loop.time() + self._spacing
            except BaseException:
                self.release()
                raise

    def release(self) -> None:
        if self._places:
            self._places.release()


def limiter_for(limit: Limit, key: str, run: LoadedRun) -> Limiter:
    """One attempt's way through a limit."""
    if limit.scope == "fleet":
        return SharedLimiter(limit, key, run)
    if (limit.name, key) not in run.limiters:
        run.limiters[limit.name, key] = _RunLimiter(limit, run)
    return run.limiters[limit.name, key]
