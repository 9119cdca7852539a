"""All that a task knows of the run that called it. The `run` package implements these."""

from __future__ import annotations

import contextvars
from collections.abc import Iterable
from typing import Protocol

from tercet._dsl.context import Shared
from tercet._dsl.primitives import Semaphore
from tercet._engine.state.call_records import CallRecords
from tercet._engine.state.tracer import RunTrace
from tercet._engine.tasks.events import EmitValue, TaskEvent
from tercet._engine.tasks.limiter import LimitWaits
from tercet._journal.codec import Json
from tercet._journal.entries import Kind
from tercet.stores._protocol import RunRow


class Stoppable(Protocol):
    @property
    def is_stopped(self) -> bool:
        """Whether the run is leaving this worker, so that its tasks must report nothing."""


class AttemptOwner(Protocol):
    @property
    def row(self) -> RunRow: ...

    @property
    def lifecycle(self) -> Stoppable: ...

    @property
    def shared(self) -> Shared: ...

    @property
    def call_records(self) -> CallRecords:
        """What earlier attempts have done. Tasks only read this."""

    @property
    def trace(self) -> RunTrace | None: ...

    @property
    def variables(self) -> contextvars.Context | None:
        """The context variables that its tasks start with, if not those of the engine."""

    @property
    def threads(self) -> Semaphore:
        """Bounds how many of its `def` tasks execute at once."""

    def may_start(self, call_id: str) -> bool: ...

    def is_ownership_in_doubt(self) -> bool: ...

    async def confirm_ownership(self) -> None:
        """Ask the store whether this worker still owns the run. If not, wait to be stopped."""

    def settle(self, call_id: str, kind: Kind, data: Json = None, at: float = 0) -> None:
        """Report a call's outcome. It is dropped if the call gets another first."""

    def post(self, event: TaskEvent) -> None:
        """Callable from any thread."""

    def emit(self, event: EmitValue) -> None:
        """Callable from any thread."""

    def attempt_failed(self, context: object) -> None:
        """The attempt with this `TaskContext` has raised or has been cancelled."""

    def add_notes(self, notes: Iterable[Json]) -> None:
        """Attach these to the run's next journal entry."""

    def wake(self) -> None:
        """Have the run look at the state of its tasks again."""


class Tracker(Protocol):
    """Keeps account of which of a run's tasks are busy, so that the run knows when it is idle."""

    def waiting_changed(self, call_id: str, is_waiting: bool) -> None: ...

    def is_for_a_body(self, call_id: str) -> bool: ...

    def fell_behind(self, call_id: str) -> None:
        """This task's body is behind the clock, so timers must let it catch up."""

    @property
    def limit_waits(self) -> LimitWaits: ...
