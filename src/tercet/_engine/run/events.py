"""The one queue through which tasks, threads and background reads reach a loaded run.

An event is a call's outcome (a `Step`), an emitted value, or a request to do something. `Stepper`
takes them out in the driver.
"""

from __future__ import annotations

from collections import deque
from typing import NamedTuple, TypeAlias

from tercet._engine.aio.driver import Driver
from tercet._engine.aio.timers import Callback
from tercet._engine.state.channels import Step
from tercet._engine.tasks.events import EmitValue, TaskEvent
from tercet._journal.commands import Restart
from tercet._journal.entries import Entry


class ChildFoundEnded(NamedTuple):
    """The store shows that a child has ended, with `last` as its last entry."""

    child: str
    last: Entry
    #: When the run is to take it to have ended. None means now.
    at: float | None


class RestartRun(NamedTuple):
    call_id: str
    command: Restart


class RetrySends(NamedTuple):
    """A run that this one is sending to may have room now."""


#: An event that makes the run do something, before it takes any further step.
Request: TypeAlias = TaskEvent | ChildFoundEnded | RestartRun | RetrySends
Event: TypeAlias = Step | EmitValue | Request


class EventQueue:
    _reader: Callback

    def __init__(self, driver: Driver) -> None:
        self.pending: deque[Event] = deque()
        self._driver = driver
        #: Whether another thread has asked the loop to wake the reader, and that is yet to happen.
        self._is_waking = False

    def read_by(self, reader: Callback) -> None:
        self._reader = reader

    def wake(self) -> None:
        """Have the driver call the reader, even if there is no event."""
        self._driver.soon(self._reader)

    def put(self, event: Event) -> None:
        """Callable only on the engine's loop."""
        self.pending.append(event)
        self._driver.soon(self._reader)

    def put_from_any_thread(self, event: Event) -> None:
        self.pending.append(event)
        if self._driver.loop.is_here:
            self._driver.soon(self._reader)
        elif not self._is_waking:
            self._is_waking = True
            self._driver.loop.call_soon(self._wake_for_thread)

    def _wake_for_thread(self) -> None:
        self._is_waking = False
        self.wake()
