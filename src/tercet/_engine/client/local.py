"""All that a client knows of the worker in its process. `Worker` implements `LocalRuns`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from tercet._dsl.workflows import Workflow
from tercet._engine.state.creation import NewRun
from tercet._engine.state.event_buffer import EventBuffer
from tercet._journal.entries import Entry
from tercet.stores._protocol import Lane, Operation, Refusal, RunRow


class RunView(Protocol):
    """A run that is loaded in this process, which is ahead of what the store shows."""

    @property
    def stream_buffer(self) -> EventBuffer: ...

    @property
    def ending(self) -> Entry | None:
        """The run's last entry, once that is committed."""

    @property
    def ended_row(self) -> RunRow | None: ...

    @property
    def is_closed(self) -> bool: ...

    @property
    def may_start_tasks(self) -> bool: ...

    def when_safe(self, callback: Callable[[], object]) -> None: ...


class LocalRuns(Protocol):
    @property
    def served(self) -> Mapping[str, Workflow[..., Any]]: ...

    def register(self, workflow: Workflow[..., Any]) -> None:
        """The client is starting or scheduling a run of this workflow."""

    def workflow_of(self, lane: Lane) -> Workflow[..., Any] | None: ...

    def view(self, run_id: str) -> RunView | None: ...

    def wants(self, lane: Lane) -> bool: ...

    def would_take(self, row: RunRow) -> bool: ...

    async def create(
        self, new: NewRun, before: Sequence[Operation], after: Sequence[Operation]
    ) -> Refusal | None:
        """Create a run that `would_take` has accepted, between other operations, and load it."""

    async def attached(self, row: RunRow) -> None:
        """The client has asked to start this run, which exists already."""

    def schedules_changed(self) -> None: ...


class NoLocalRuns:
    """For a client with no worker. It only remembers workflows, for their type hints."""

    def __init__(self) -> None:
        self.served: dict[str, Workflow[..., Any]] = {}

    def register(self, workflow: Workflow[..., Any]) -> None:
        self.served[workflow.name] = workflow

    def workflow_of(self, lane: Lane) -> Workflow[..., Any] | None:
        return self.served.get(lane.workflow)

    def view(self, run_id: str) -> None:
        return None

    def wants(self, lane: Lane) -> bool:
        return False

    def would_take(self, row: RunRow) -> bool:
        return False

    async def create(
        self, new: NewRun, before: Sequence[Operation], after: Sequence[Operation]
    ) -> Refusal | None:
        raise AssertionError("a client with no worker takes no run")

    async def attached(self, row: RunRow) -> None:
        pass

    def schedules_changed(self) -> None:
        pass
