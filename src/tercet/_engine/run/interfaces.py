"""How the parts of a loaded run call upward, without importing what is above them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from tercet._dsl.context import WorkflowContext
from tercet._dsl.workflows import Workflow
from tercet._engine.run import write_buffer
from tercet._engine.run.attachment import Registry
from tercet._engine.state.messages import NeedsCaller
from tercet._engine.state.routing import Routing
from tercet._engine.state.tracer import Tracer
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.versions import Code, Versions
from tercet._engine.storage.watcher import Watcher
from tercet._engine.tasks.detached import RetainedRun
from tercet._engine.tasks.runner import TaskRunner
from tercet._journal.codec import Json
from tercet._journal.commands import Spawn
from tercet._journal.entries import Call, Entry, Kind
from tercet.stores._protocol import Lane, RunRow


class RunSettings(Protocol):
    """The worker's `Settings` that bear on a run."""

    @property
    def lease(self) -> float: ...

    @property
    def group(self) -> str | None: ...


class RecoveryTurn(Protocol):
    """A repeatedly crashed run's turn to recover."""

    async def wait(self) -> None:
        """Wait until the turn comes, or `end` is called."""

    def end(self) -> None: ...


class Fleet(Protocol):
    """The versions of the code that this worker and the others have. See `worker/fleet.py`."""

    versions: Versions

    async def code_for(self, lane: Lane, workflow: Workflow[..., Any]) -> Code: ...

    async def read_roster(self) -> None: ...

    def has_other_for(self, lane: Lane, routing: Routing) -> bool: ...

    def has_later_for(self, lane: Lane, routing: Routing, code: Code) -> bool: ...

    async def offer(self, run_id: str) -> None: ...


class RunOwner(Protocol):
    """All that a loaded run knows of its worker."""

    access: StoreAccess
    watcher: Watcher
    task_runner: TaskRunner
    tracer: Tracer
    #: Whether the worker is stopping.
    is_stopping: bool

    @property
    def settings(self) -> RunSettings: ...

    @property
    def fleet(self) -> Fleet: ...

    @property
    def workflows(self) -> Registry: ...

    def recovery_slot(self, crashes: int) -> RecoveryTurn | None:
        """None if a run with this many crashes may be loaded at once."""

    def workflow_of(self, lane: Lane) -> Workflow[..., Any] | None: ...

    async def inherited_need(self, row: RunRow) -> NeedsCaller | None:
        """For a child that shares its ancestor's caller: why that ancestor needs one."""

    def expect_remote_child(self, child: RunRow, spawn: Spawn) -> None: ...

    def look_for_work(self) -> None: ...

    def idle_changed(self, run_id: str, idle: bool) -> None: ...

    def closed(self, row: RunRow, has_ended: bool) -> None:
        """The run is gone from this worker."""

    def give_back(self, row: RunRow) -> None:
        """Free the run in the store, once the store works again."""

    def retain(self, run: RetainedRun) -> None:
        """Keep owning the run after the engine has closed."""


class PhaseControl(write_buffer.BufferOwner, Protocol):
    """What may change the run's phase or its row. `LoadedRun` implements it."""

    def before_task(self, launch: Callable[[], None]) -> None: ...

    def mark_running(self, then: Callable[[], object]) -> None: ...

    def is_for_a_body(self, call_id: str) -> bool: ...

    def made_progress(self) -> None: ...

    def rest(self, idle: bool) -> None: ...

    def notice(self, row: RunRow | None) -> None: ...

    def hand_over(self, needs_caller: NeedsCaller | None) -> None: ...

    def end(self, kind: Kind, data: Json) -> None: ...

    def hold(self, error: Exception, unclaimed: bool = False) -> None: ...


class Recorder(Protocol):
    """What adds entries to the journal and applies them. `Stepper` implements it."""

    def record(
        self,
        kind: Kind,
        call: str = "",
        data: Json = None,
        at: float | None = None,
        calls: list[Call] | None = None,
        notes: list[Json] | None = None,
    ) -> Entry: ...

    def adopt(self, context: WorkflowContext) -> None: ...

    def process(self) -> None: ...
