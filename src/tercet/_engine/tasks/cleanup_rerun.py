"""Running a cancelled task's body again, because a crash came before it had cleaned up.

The journal says which durable calls the body was in when it was cancelled. The body gets its
recorded outcomes until it is back in those calls, and is then cancelled again. It makes no other
call until then, so only what it shields is started.
"""

from __future__ import annotations

from collections.abc import Callable

from tercet._engine.aio.driver import Driver

#: A body that has taken another path is cancelled after this many seconds, wherever it is.
_PATIENCE = 5.0
#: The seconds that a cancellation gets to reach a call, which may come from another thread.
_ARRIVAL = 0.25


class CleanupRerun:
    def __init__(
        self, driver: Driver, cancel: Callable[[], None], cancelled_in: int, calls: set[str]
    ) -> None:
        """`calls` has the ids of the calls that were open during the entry `cancelled_in`."""
        self.cancelled_in = cancelled_in
        self._driver = driver
        self._library = driver.loop.library
        self._cancel_body = cancel
        self._unreached = calls
        self._cancelled = self._library.Event()

    def begin(self) -> None:
        self._driver.timers.set(self._cancel, _PATIENCE)

    def reached(self, call_id: str) -> None:
        self._unreached.discard(call_id)
        if not self._unreached:
            self._cancel()

    async def before_new_call(self, call_id: str) -> None:
        """If the journal has this call as withdrawn, wait until it is cancelled again."""
        if call_id in self._unreached:
            self.reached(call_id)
            await self._library.sleep_forever()
        await self.before_opening(call_id)

    async def before_opening(self, call_id: str) -> None:
        """Return once the body has been cancelled, if the cancellation spares this call."""
        if not self._cancelled.is_set():
            self.reached(call_id)
            await self._cancelled.wait()
            await self._library.sleep(_ARRIVAL)

    def _cancel(self) -> None:
        self._driver.timers.clear(self._cancel)
        self._cancelled.set()
        self._cancel_body()
