"""Runs that execute on behalf of a caller, with things that only that caller has.

A caller in the worker's process *attaches* to a run, and lends it code, context variables and an
observer. If the caller has something that cannot be stored, the run's row says that it needs a
caller. A worker with no attachment may load such a run, to take in its messages or to cancel it,
but starts none of its tasks. Once a task is due, that worker *parks* the run: it frees the run with
no time to wake at, so that the next caller can take it.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import attrs

from tercet._dsl.primitives import Semaphore
from tercet._dsl.workflows import Workflow
from tercet._engine.state.messages import Attended, NeedsCaller
from tercet._journal.codec import Json
from tercet.stores._protocol import Lane, RunRow, Status


class Registry(Protocol):
    """A `WorkflowRegistry`, which a run tells of the workflows that it spawns."""

    def check_name(self, workflow: Workflow[..., Any]) -> None: ...

    def learn(self, workflow: Workflow[..., Any]) -> None: ...

    def workflow_of(self, lane: Lane) -> Workflow[..., Any] | None: ...


class Completion(NamedTuple):
    row: RunRow
    #: The number of the run's last entry.
    seq: int
    #: The stored size of the entries that were added to its journal while it was loaded.
    size: int


@attrs.define(eq=False)
class Attachment:
    """What a caller lends to one run, and to the other runs of its group that have a parent."""

    run_id: str
    group: str
    workflows: Registry
    #: The context variables that the run is loaded with, and that its tasks start with.
    variables: contextvars.Context
    #: If False, workflow code runs but starts no task, and the row's `needs_caller` stays as it is.
    runs_tasks: bool
    #: Whether the tasks need something that a worker lacks.
    is_private: bool
    #: Whether nobody waits for the call. If it is stopped, a worker may go on with its run.
    is_background: bool
    #: The mode to use in place of the one that the run was started with.
    durability: str | None
    #: Told, from any thread, of each value that a task emits.
    on_emit: Callable[[Json], object] | None
    #: Given the `TaskContext` of each attempt that fails or is cancelled.
    on_failure: Callable[[object], object]
    #: Called when another caller wants the run while this one's stream is suspended.
    on_wanted: Callable[[], object]
    #: Whether its group may have runs to claim even before this run has spawned any.
    has_children: bool
    #: Bounds its `def` tasks, in place of the worker's `max_threads`.
    threads: Semaphore | None
    #: How the caller is waiting. None once it has gone.
    attended: Attended | None
    #: Whether the caller went while the run still had work to do.
    has_left: bool = False
    #: Set once its run has completed here, which saves the caller from reading the run.
    completion: Completion | None = None

    def note_end(self, end: Completion) -> None:
        if end.row.id == self.run_id and end.row.status is Status.COMPLETED:
            self.completion = end

    def set_attended(self, attended: Attended) -> None:
        self.attended = attended

    def end(self, has_left: bool) -> None:
        """The caller has gone, so drop all that it lent but the code and the variables."""
        self.attended, self.on_emit = None, None
        self.has_left = has_left and self.runs_tasks


class Attendance:
    """Who is attending one loaded run, and so whether the run may start tasks here."""

    def __init__(self, attachment: Attachment | None) -> None:
        self.attachment = attachment
        #: Whether a caller elsewhere has asked for the run.
        self.is_wanted = False
        self._stored: NeedsCaller | None = None
        #: Whether `_stored` comes from a later caller than the attached one.
        self._is_replaced = False

    def attach(self, attachment: Attachment) -> None:
        self._stored = self.needs_caller
        self.attachment = attachment
        self.is_wanted = self._is_replaced = False

    def load(self, needs_caller: NeedsCaller | None) -> None:
        self._stored = needs_caller

    def require(self, needs_caller: NeedsCaller | None) -> None:
        """A caller elsewhere has asked for the run, and has this need."""
        self._stored = needs_caller
        self.is_wanted = self._is_replaced = True

    def forget_request(self) -> None:
        self.is_wanted = False

    @property
    def attended(self) -> Attended | None:
        return self.attachment.attended if self.attachment else None

    @property
    def needs_caller(self) -> NeedsCaller | None:
        attachment = self.attachment
        if attachment is None or not attachment.runs_tasks or self._is_replaced:
            return self._stored
        return "left" if attachment.has_left else "context" if attachment.is_private else None

    @property
    def may_start_tasks(self) -> bool:
        if (attachment := self.attachment) is None:
            return not (self._stored or self.is_wanted)
        return attachment.runs_tasks and attachment.attended is not None
