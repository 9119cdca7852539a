"""The store operations that begin a run, and those that end one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from tercet._dsl.discovery import channels_of
from tercet._dsl.fair_keys import fair_key
from tercet._dsl.starting import StartOptions, time_of
from tercet._dsl.workflows import Workflow
from tercet._engine.state.event_buffer import first_cursor
from tercet._engine.state.messages import InboxMessage, RunDetail, due_since
from tercet._engine.state.routing import Routing
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import digest
from tercet._journal.entries import Entry, Kind, Origin, seal
from tercet._journal.payloads import PUBLISHED
from tercet._records import evolve, frozen
from tercet.stores._protocol import Append, Create, Lane, Lease, Operation, Put, RunRow, Status

DEFAULT_QUEUE = "default"
#: In front of a queue's name: that queue's workers ship the run to an executor.
PLACED = "$executor:"
#: In front of the names of the documents that `worker/deadlines.py` describes.
DEADLINES = "deadline/"


def deadline_document(run_id: str, deadline: float) -> str:
    return f"{DEADLINES}{deadline:020.6f}/{digest(run_id, size=16)}"


def deadline_in(name: str) -> float:
    return float(name.split("/")[1])


class IdsAndTime(Protocol):
    @property
    def token(self) -> Callable[[int], str]:
        """Gives this many random bytes, in hex."""

    @property
    def clock(self) -> Callable[[], float]: ...


@frozen
class NewRun:
    row: RunRow
    origin: Origin
    options: StartOptions
    #: Set if the run is born with an owner, which saves that worker a claim.
    lease: Lease | None = None

    @property
    def entry(self) -> Entry:
        created = self.row.created
        data, version = self.origin.dump(), Routing.of(self.row.lane).version
        entry = Entry(0, Kind.CREATED, created, created, first_cursor(0), "", data, [], [], version)
        if self.row.attributes:
            entry.notes.append({PUBLISHED: {"attributes": dict(self.row.attributes)}})
        return entry

    def owned_by(self, lease: Lease, **details: Any) -> NewRun:
        # Its owner need not write the row again to say that it has started.
        detail = evolve(RunDetail.of(self.row), started=self.row.created, **details).dump()
        row = evolve(self.row, owner=lease.worker, epoch=1, status=Status.RUNNING, detail=detail)
        return NewRun(row, self.origin, self.options, lease)

    def with_deadline_from_start(self) -> NewRun:
        """The same run, whose deadline is a duration, with no waiting counted toward that."""
        if not isinstance(allowed := self.options.deadline, int | float):
            return self
        detail = evolve(RunDetail.of(self.row), deadline=None, time_allowed=allowed)
        row = evolve(self.row, detail=detail.dump(), wake_at=due_since(self.row))
        return evolve(self, row=row)

    def operations(self) -> list[Operation]:
        row = self.row
        operations: list[Operation] = [self.lease] if self.lease else []
        operations += Create(row), Append(row.id, 0, [seal(self.entry)])
        if self.options.deadline is not None and (deadline := RunDetail.of(row).deadline):
            operations.append(Put(deadline_document(row.id, deadline), "1", run=row.id))
        return operations


def new_run(
    source: IdsAndTime,
    workflow: Workflow[..., Any] | str,
    arguments: Json,
    options: StartOptions,
    *,
    group: str | None = None,
    parent: RunRow | None = None,
    labels: dict[str, str] | None = None,
    version: str = "",
) -> NewRun:
    """`version` is that of the code which made the arguments, if it is known."""
    name = workflow if isinstance(workflow, str) else workflow.name
    channels = {} if isinstance(workflow, str) else channels_of(workflow).described
    run_id = options.run_id or source.token(10)
    now = round(source.clock(), 6)
    not_before = time_of(options.delay, now, "delay") or now
    deadline = time_of(options.deadline, now, "deadline")
    detail = ""
    if not_before > now or deadline:
        detail = RunDetail(
            not_before=not_before if not_before > now else None, deadline=deadline
        ).dump()
    inherited = parent.priority if parent else 0
    routing = Routing(version, to_pin=options.pinned).dump()
    row = RunRow(
        run_id,
        Lane(options.queue or DEFAULT_QUEUE, name, parent.lane.family if parent else name, routing),
        group=group or (parent.group if parent else run_id),
        fingerprint=codec.fingerprint(arguments),
        created=now,
        updated=now,
        key=options.key,
        parent=parent.id if parent else None,
        wake_at=max(now, min(not_before, deadline or not_before)),
        detail=detail,
        priority=inherited if options.priority is None else int(options.priority),
        attributes=options.attributes,
        fair_key="" if isinstance(workflow, str) else fair_key(workflow, arguments),
    )
    origin = Origin(name, arguments, source.token(8), options.durability, channels, labels or {})
    return NewRun(row, origin, options)


def end_notifications(row: RunRow, last: Entry, dependants: Iterable[str]) -> list[Operation]:
    """Tell a run's parent how it ended, and cancel the children that end with it."""
    posts: list[Operation] = []
    for child in sorted(dependants):
        posts.append(InboxMessage("cancel", last.now, sender=row.id).post(child))
    if row.parent is not None:
        posts.append(
            InboxMessage("child", last.now, row.id, [last.kind, last.data]).post(row.parent)
        )
    return posts
