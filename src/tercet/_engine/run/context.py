"""What the parts of one loaded run share: its state, its clock, its event queue and its buffers.

`RunContext` decides nothing. It is also the `AttemptOwner` that the run's tasks report to.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from tercet._dsl.primitives import Semaphore
from tercet._dsl.workflows import Workflow
from tercet._engine.limits.records import Line
from tercet._engine.run.attachment import Attachment, Attendance, Registry
from tercet._engine.run.events import Event, EventQueue
from tercet._engine.run.interfaces import PhaseControl, RunOwner
from tercet._engine.run.lifecycle import RunLifecycle
from tercet._engine.run.store_retry import keep_trying
from tercet._engine.run.version import RunVersion
from tercet._engine.run.write_buffer import WriteBuffer
from tercet._engine.state.channels import Step
from tercet._engine.state.event_buffer import Emitted, EventBuffer
from tercet._engine.state.published import Published, changes_in
from tercet._engine.state.run_state import RunState
from tercet._engine.state.tracer import RunTrace
from tercet._engine.tasks.events import EmitValue
from tercet._errors import StoreError
from tercet._journal.codec import Json
from tercet._journal.entries import Entry, Kind
from tercet.stores._protocol import RunRow

T = TypeVar("T")


class RunContext:
    #: Set as the run begins to load.
    version: RunVersion
    #: Set while the application is tracing.
    trace: RunTrace | None = None
    #: The number of the journal's `CREATED` entry.
    first_seq = 0
    #: The time of the journal's last entry when the run was loaded.
    resumed_from = 0.0
    #: What `now` last returned.
    latest = 0.0
    #: Whether the run is being cancelled, and a body may run again only if it has work to undo.
    skips_unfinished_bodies = False
    #: With that: whether any body that was only waiting runs again, to get the cancellation.
    resumes_waiting_bodies = False
    #: Whether it has called on another run, or waited for one, since it was loaded.
    involves_other_runs = False
    #: The line of its workflow's limits, if it has passed those since it was loaded.
    _admitted_by: Line = ()
    #: When the run is to be cancelled.
    deadline = math.inf
    published = Published()

    def __init__(
        self,
        owner: RunOwner,
        control: PhaseControl,
        row: RunRow,
        workflow: Workflow[..., Any],
        attachment: Attachment | None,
    ) -> None:
        self.owner = owner
        self.control = control
        self.access = owner.access
        self.driver = owner.access.driver
        #: The row as it was when this worker took the run.
        self.row = row
        self.id = row.id
        self.workflow = workflow
        self.lifecycle = RunLifecycle()
        self.attendance = Attendance(attachment)
        self.events = EventQueue(self.driver)
        self.stream_buffer = EventBuffer(row.epoch)
        self.writes = WriteBuffer(self.access, row, self.stream_buffer, control)
        self._notes: list[Json] = []

    async def find_version(self) -> None:
        fleet = self.owner.fleet
        code = await fleet.code_for(self.row.lane, self.workflow)
        self.version = RunVersion(fleet.versions, self.row, code, self.workflow.pinned)

    def find_own_version(self) -> bool:
        """As `find_version`, for a run that is being created. False if that needs the store."""
        versions = self.owner.fleet.versions
        if self.row.parent is not None or (code := versions.known(self.workflow)) is None:
            return False
        self.version = RunVersion(versions, self.row, code, self.workflow.pinned)
        return self.version.routing.version == code.stamp

    def install(self, state: RunState, trace: RunTrace | None, first_seq: int, last: float) -> None:
        """Take the state from a load or a restart. `last` is the time of its last entry."""
        self.origin = state.origin
        self.shared = state.shared
        self.call_records = state.call_records
        self.channel_state = state.channel_state
        self.published = state.published
        self.trace = trace
        self.first_seq = first_seq
        self.resumed_from = self.latest = last

    @property
    def restarts_in_place(self) -> bool:
        """Whether a restart only shortens the replay, and the run goes on with the same work."""
        has_prepare = self.workflow._hooks.prepare is not None
        return self.row.in_series or (has_prepare and self.row.parent is not None)

    def now(self) -> float:
        """The clock, except that it never goes back."""
        # Whole microseconds are shorter to store. `round(x, 6)` is several times slower.
        now = (self.access.clock() * 1e6 + 0.5) // 1 / 1e6
        if now > self.latest:
            self.latest = now
        return self.latest

    # What an attached caller lends, in place of the worker's own.

    @property
    def workflows(self) -> Registry:
        attachment = self.attendance.attachment
        return attachment.workflows if attachment else self.owner.workflows

    @property
    def variables(self) -> contextvars.Context | None:
        attachment = self.attendance.attachment
        return attachment.variables if attachment else None

    @property
    def threads(self) -> Semaphore:
        attachment = self.attendance.attachment
        return (attachment and attachment.threads) or self.owner.task_runner.threads

    def start_soon(
        self, function: Callable[..., Coroutine[Any, Any, object]], *args: object
    ) -> None:
        """Start a background task that calls the workflow's hooks."""
        variables = self.variables or contextvars.copy_context()
        variables.run(self.access.loop.group.start_soon, function, *args)

    # Leaving events for the driver.

    def wake(self) -> None:
        self.events.wake()

    def settle(self, call_id: str, kind: Kind, data: Json = None, at: float = 0) -> None:
        """Report a call's outcome. It is dropped if the call gets another first."""
        self.events.put(Step(at or self.now(), kind, call_id, data))

    def post(self, event: Event) -> None:
        self.events.put_from_any_thread(event)

    def emit(self, event: EmitValue) -> None:
        if not self.lifecycle.is_stopped:
            self.events.put_from_any_thread(event)
            if (attachment := self.attendance.attachment) and (on_emit := attachment.on_emit):
                on_emit(event.value)

    def attempt_failed(self, context: object) -> None:
        if (attachment := self.attendance.attachment) is not None:
            attachment.on_failure(context)

    def add_notes(self, notes: Iterable[Json]) -> None:
        self._notes += notes

    @property
    def has_notes(self) -> bool:
        """Whether any are waiting for the next entry."""
        return bool(self._notes)

    # Adding to the journal and the stream. Only the driver does this.

    def new_entry(self, kind: Kind, data: Json = None, notes: Iterable[Json] = ()) -> Entry:
        """The next entry, about something that has happened just now and concerns no call."""
        now, cursor = self.now(), self.stream_buffer.next_cursor
        return Entry(self.writes.seq, kind, now, now, cursor, "", data, [], [*notes])

    def append(self, entry: Entry, needs_commit: bool = False) -> None:
        """Journal an entry without applying it to a machine."""
        if self._notes:
            entry.notes.extend(self._notes)
            self._notes.clear()
        if self.version.is_unstamped:
            entry, moves = self.version.stamped(entry)
            self.writes.add(*moves)
        self.writes.append(entry)
        if entry.notes and (changes := changes_in(entry)):
            before, self.published = self.published, self.published.after(changes)
            self.writes.add(*self.published.operations(self.id, before))
        self.stream_buffer.add(entry, needs_commit)
        self.call_records.absorb(entry)
        if entry.kind is not Kind.RETURNED:
            self.channel_state.absorb(entry)
        if self.stream_buffer.readers:
            self.owner.watcher.touch(self.id, eager_only=True)

    def publish(
        self,
        kind: str,
        data: Json,
        task: str | None = None,
        call: str | None = None,
        needs_commit: bool = False,
    ) -> None:
        """Add an event to the stream.

        Pass `needs_commit` for one that a replay would not repeat. Readers then see it only once
        it is committed.
        """
        event = Emitted(self.stream_buffer.next_cursor, kind, data, task, None, call)
        self.stream_buffer.add(event, needs_commit)
        if not (needs_commit and self.writes.mode == "sync"):
            self.writes.emitted()
        if needs_commit:
            self.writes.changed()
        elif self.stream_buffer.readers:
            self.owner.watcher.touch(self.id, eager_only=True)

    def publish_emits(self, emits: Iterable[EmitValue]) -> None:
        for emit in emits:
            self.stream_buffer.add(Emitted(self.stream_buffer.next_cursor, "emit", *emit))
        self.writes.emitted()
        self.owner.watcher.touch(self.id, eager_only=True)

    # What a task needs before it starts.

    def may_start(self, call_id: str) -> bool:
        """A run that is about to leave starts only the tasks that a body needs to finish."""
        if self.lifecycle.is_stopped:
            return False
        if self.attendance.may_start_tasks and not self.owner.is_stopping:
            return True
        return self.control.is_for_a_body(call_id)

    def skip_unfinished_bodies(self, *, unless_waiting: bool = False) -> None:
        self.resumes_waiting_bodies = unless_waiting and not self.skips_unfinished_bodies
        self.skips_unfinished_bodies = True

    def involve_other_runs(self) -> None:
        """Its caller, if it has one, is to execute the other runs of its group from now on."""
        if not self.involves_other_runs:
            self.involves_other_runs = True
            if self.attendance.attended:
                self.owner.look_for_work()

    def note_admission(self, line: Line) -> None:
        self._admitted_by = line

    def notice_turn(self, line: Line) -> None:
        """A message says that the run's turn has come in a line for limits."""
        if line != self._admitted_by:
            self.owner.task_runner.limits.notice_turn(self.id, line)

    def is_ownership_in_doubt(self) -> bool:
        return time.monotonic() - self.writes.confirmed >= self.owner.settings.lease / 2

    async def confirm_ownership(self) -> None:
        access, asked = self.access, time.monotonic()
        with contextlib.suppress(StoreError):
            rows = await self.keep_trying(lambda: access.read(access.store.get, [self.id]))
            if self.id in rows and rows[self.id].epoch == self.row.epoch:
                self.writes.confirm(asked)
                return
        if not self.lifecycle.is_stopped:
            self.report_fenced()
        await access.loop.library.sleep_forever()

    # Using the store.

    def keep_trying(self, call: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        """Repeat `call` while it raises `StoreError`, for as long as the run is not closed."""
        return keep_trying(call, self.access, self.lifecycle, self.control.store_failed)

    def report_fenced(self) -> None:
        """The store shows that another worker owns the run."""
        self.driver.soon(functools.partial(self.control.refused, "fenced"))
