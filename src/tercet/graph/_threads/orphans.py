"""Executing a turn whose own caller has gone, as a worker would, for a call that is waiting on it.

The turn executes in a background task, so the call that waits can leave without cutting a node
short. The turn gets nothing of that call's: its context is recovered from the store.
"""

from __future__ import annotations

import functools
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from tercet._dsl.loop import Loop
from tercet._engine.extension import Engine, RunDetail
from tercet._errors import StoreError
from tercet.graph._threads.thread import Thread
from tercet.stores._protocol import RunRow

T = TypeVar("T")
_log = logging.getLogger("tercet")

#: Seconds between attempts to attend a turn while its store fails.
_RETRY_PAUSE = 1.0


async def outlast_outages(
    thread: Thread, row: RunRow, attend: Callable[[], Awaitable[T]]
) -> T | None:
    """Call `attend` again each time that the store fails, until the turn ends or pauses.

    A turn in the background has no caller to tell. Giving up would cancel its nodes and strand it.
    """
    has_failed = False
    while True:
        try:
            # The error may have been a node's own, which ended the turn.
            if not (has_failed and (await thread.series.status(row)).is_settled):
                return await attend()
            return None
        except StoreError as error:
            _log.debug("Turn %r waits for its store: %s", row.id, error)
            has_failed = True
            await anyio.sleep(_RETRY_PAUSE)


class Orphan:
    """One turn that this process executes until it ends or pauses, or a caller takes it over."""

    def __init__(self, thread: Thread, row: RunRow) -> None:
        self._thread, self._row = thread, row
        self._stopped = Loop().library.Event()
        self._error: Exception | None = None

    @property
    def has_stopped(self) -> bool:
        return self._stopped.is_set()

    async def start(self) -> None:
        saver = self._thread.saver
        await saver._engines.start_background(saver, self._execute)

    async def finish(self) -> None:
        """Start the turn and wait until it stops here. Raises if the engine closes."""
        await self.start()
        await self._stopped.wait()
        if self._error is not None:
            raise self._error

    async def _execute(self, engine: Engine) -> None:
        waiter = self._thread
        try:
            thread = Thread(waiter._workflow, waiter.saver, engine, waiter.call)
            async with thread.executing_as_worker():
                await outlast_outages(thread, self._row, functools.partial(self._attend, thread))
        except Exception as error:
            self._error = error
            _log.debug("A turn in the background has stopped", exc_info=True)
        finally:
            self._stopped.set()

    async def _attend(self, thread: Thread) -> None:
        series = thread.series
        while not (status := await series.status(self._row)).is_settled:
            detail = RunDetail.of(status.rows[0])
            # The row of a run whose owner has died still says how it was attended.
            if detail.needs_caller or (status.rows[0].owner and detail.attended == "suspended"):
                return
            await series.take_up(status)
            await series.wait_for_change(status.rows)
