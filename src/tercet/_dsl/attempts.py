"""Retries and timeouts for work whose attempts the engine does not run.

That work is a task or a node in a graph with no checkpointer, a subgraph, or a node with several
retry policies. In a run the last two are workflow code, so what `run_attempts` awaits, and in which
order, is part of the meaning of stored journals.
"""

from __future__ import annotations

import contextlib
import contextvars
import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import attrs

from tercet._dsl.context import Context, run_variable
from tercet._dsl.primitives import CancelScope, Library

T = TypeVar("T")

#: In a task that is not journaled: its caller's context, its attempt's number and idempotency key.
ATTEMPT: contextvars.ContextVar[tuple[Context, int, str] | None] = run_variable("tercet attempt")


@attrs.define
class Timeout:
    """The time that each attempt is allowed."""

    #: Makes the error for an attempt that has taken too long.
    error: Callable[[], Exception]
    seconds: float
    _library: Library
    #: Called with the attempt's number when the last attempt has timed out. If it returns True, one
    #: more attempt is made at once.
    is_extended: Callable[[int, Exception], bool] = lambda number, error: False
    _scope: CancelScope = attrs.field(init=False)
    _pauses: int = attrs.field(default=0, init=False)

    def start(self) -> CancelScope:
        """Return the cancel scope for a new attempt."""
        deadline = self._library.current_time() + self.seconds
        self._scope = self._library.CancelScope(deadline=deadline)
        return self._scope

    @property
    def is_paused(self) -> bool:
        return self._pauses > 0

    def count_pause(self, change: int) -> None:
        """Begin a pause with 1, or end one with -1. After the last, the whole time starts again."""
        self._pauses += change
        seconds = math.inf if self._pauses else self.seconds
        self._scope.deadline = self._library.current_time() + seconds


async def run_attempts(
    attempt: Callable[[int], Awaitable[T]],
    delay_after: Callable[[int, Exception], float | None],
    timeout: Timeout | None,
    library: Library,
    first: int = 1,
) -> T:
    """Await `attempt(first)`, `attempt(first + 1)` and so on, until one returns.

    `delay_after` is given a failed attempt's number and error. It returns the seconds to wait
    before the next attempt, or None to have the error raised.
    """
    number = first - 1
    while True:
        number += 1
        expired = None
        try:
            with timeout.start() if timeout else contextlib.nullcontext():
                return await attempt(number)
            assert timeout is not None
            expired = timeout
            raise timeout.error()
        except Exception as error:
            if (delay := delay_after(number, error)) is None:
                if expired and expired.is_extended(number, error):
                    continue
                raise
        await library.sleep(delay)
