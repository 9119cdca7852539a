"""A task that stands in for a call which LangChain makes itself.

LangChain's hooks tell when a call begins and ends, but cannot make the call. So the task's body
only waits for the call's outcome. The call begins when the body does, which applies the task's
limit, and is cancelled with the body, which applies its timeout.
"""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from tercet._errors import TaskInterrupted
from tercet.integrations._calls import Body
from tercet.integrations._threads import wait_for_thread
from tercet.integrations.langgraph._steps import OWN_STEP


class StandIn:
    """Any thread may use it.

    Attributes:
        begun: Gives None when the call may be made, or a list of its recorded result.
        ended: Is done once the journal has the call's outcome. It fails if the call has timed out.
    """

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        step: str,
        call: Callable[[Body[Any]], Awaitable[Any]],
        caller: asyncio.Task[Any] | None,
    ) -> None:
        """`call` runs a body as a task. `caller` makes the real call, unless a thread does."""
        self.begun: Future[list[Any] | None] = Future()
        self._loop = loop
        self._caller = caller
        self._outcome: asyncio.Future[Any] = loop.create_future()
        self._has_cancelled = False
        self._is_reported = False
        variables = contextvars.copy_context()
        variables.run(OWN_STEP.set, step)
        self.ended = variables.run(asyncio.run_coroutine_threadsafe, self._run(call), loop)
        self.ended.add_done_callback(self._never_began)

    def keep_result(self) -> None:
        """The call has returned, so it is too late to cancel it. `finish` is to follow."""
        self._caller = None

    def finish(self, result: object = None) -> Future[None]:
        self._report(self._outcome.set_result, result)
        return self.ended

    def fail(self, error: BaseException) -> Future[None] | None:
        """Report the call's error. Returns what to wait for, which may fail with a better one."""
        if self._has_cancelled and self._caller is not None:
            self._caller.uncancel()
        elif isinstance(error, Exception):
            self._report(self._outcome.set_exception, _Failed(repr(error)))
        else:
            self._is_reported = True
            self.ended.cancel()
            return None
        return self.ended

    def _report(self, set: Callable[[Any], None], outcome: object) -> None:
        if not self._is_reported:
            self._is_reported = True
            self._loop.call_soon_threadsafe(set, outcome)

    async def _run(self, call: Callable[[Body[Any]], Awaitable[Any]]) -> None:
        while True:
            try:
                result = await call(self._body)
            except (_Failed, TimeoutError) as error:
                # If the body has not run, this is the record of a failure, and the call is made.
                if not self.begun.done():
                    continue
                if isinstance(error, TimeoutError):
                    raise
            else:
                if not self.begun.done():
                    self.begun.set_result([result])
            return

    async def _body(self) -> Any:
        self.begun.set_result(None)
        try:
            await asyncio.wait([self._outcome])
        except asyncio.CancelledError:
            if self._caller is None or self._is_reported:
                await wait_for_thread(self._outcome)
            else:
                self._has_cancelled = self._caller.cancel()
            if not self._outcome.done():
                raise
        return self._outcome.result()

    def _never_began(self, ended: Future[None]) -> None:
        if not self.begun.done():
            error = None if ended.cancelled() else ended.exception()
            self.begun.set_exception(error or TaskInterrupted("The call was cancelled."))


class _Failed(Exception):
    """The call raised an error, which has gone to the code that made it."""
