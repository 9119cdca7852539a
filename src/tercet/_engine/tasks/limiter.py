"""What enforces a task's `Limit`, and the in-memory kind for a limit whose scope is one run."""

from __future__ import annotations

from typing import Protocol

from tercet._dsl.loop import Loop
from tercet._dsl.options import Limit


class Limiter(Protocol):
    async def acquire(self, resuming: bool) -> None:
        """Wait for a slot. An attempt that is `resuming` has counted toward the rate already."""

    def release(self) -> None: ...


class RunLimiter:
    def __init__(self, limit: Limit, loop: Loop) -> None:
        self._loop = loop
        self._slots = limit.concurrent and self._loop.library.Semaphore(limit.concurrent)
        self._spacing_lock = self._loop.library.Lock()
        self._spacing = 1 / limit.per_second if limit.per_second else 0
        self._next_start = 0.0

    async def acquire(self, resuming: bool) -> None:
        if self._slots:
            await self._slots.acquire()
        if self._spacing and not resuming:
            try:
                async with self._spacing_lock:
                    await self._loop.library.sleep_until(self._next_start)
                    self._next_start = self._loop.time() + self._spacing
            except BaseException:
                self.release()
                raise

    def release(self) -> None:
        if self._slots:
            self._slots.release()
