"""The engine's operations for `graph`, `server` and `_cli`, beyond those of the public API.

Those packages import no other module of the engine, and touch no private attribute of a client or a
run. So the rest of the engine can change freely, as long as these operations keep their meaning.

There are four groups: executing a series of runs (`Series`), using a run's handle without the
workflow's code, reading a store with no engine, and event loops.
"""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import (
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Sequence,
)
from typing import Any, TypeVar, cast

import anyio
import attrs

from tercet._dsl.asyncio_loop import shared_asyncio_loop
from tercet._dsl.bridge import call_on
from tercet._dsl.children import cancellation
from tercet._dsl.concurrency import in_trio
from tercet._dsl.context import CURRENT
from tercet._dsl.loop import Loop
from tercet._dsl.workflows import Workflow
from tercet._engine.client.bulk import BULK, plain_bulk
from tercet._engine.client.client import Client, Engine
from tercet._engine.client.filters import STATUS_WORDS
from tercet._engine.client.health import Health
from tercet._engine.client.run import Question, Run
from tercet._engine.client.schedules import Schedule
from tercet._engine.client.stream import Event
from tercet._engine.client.tree_stream import parse_position
from tercet._engine.export.archive import Archive, temporary_database
from tercet._engine.export.exporting import export
from tercet._engine.export.importing import import_documents, import_runs
from tercet._engine.messaging.sending import finished, send_through
from tercet._engine.open import open_engine, open_solo
from tercet._engine.series.deleting import delete_series
from tercet._engine.series.engines import SharedEngines
from tercet._engine.series.series import Caller, Series
from tercet._engine.series.tree import RunQuestion, TreeStatus, is_still, read_tree, tree_of
from tercet._engine.state.creation import DEFAULT_QUEUE, PLACED
from tercet._engine.state.inherited_records import (
    CleanUp,
    find_clean_up,
    inherited_records,
    unfinished_tasks,
)
from tercet._engine.state.kept_records import calls_in, has_records, open_in
from tercet._engine.state.messages import ANSWERS, RunDetail, read_messages
from tercet._engine.state.meter import Meter
from tercet._engine.state.published import Published
from tercet._engine.state.questions import open_questions
from tercet._engine.state.replay import replay_entries
from tercet._engine.state.routing import Routing
from tercet._engine.state.run_state import not_found, since_restart
from tercet._engine.state.series_fork import call_document, copy_id, original_key
from tercet._engine.state.summary import (
    CallSummary,
    Outline,
    checked_time,
    preview_of,
    reporting_damage,
    summarize,
)
from tercet._engine.storage import roster
from tercet._engine.storage.journals import read_journal
from tercet._engine.storage.roster import WorkerInfo
from tercet._engine.storage.versions import reset_history
from tercet._engine.tasks.detached import free_before_exit
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._errors import JournalError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import DEADLINE, ENDINGS, Entry, Kind, unseal, unseal_all
from tercet._machine import Machine
from tercet.stores._protocol import (
    ENDED,
    LIVE,
    Lane,
    Page,
    RunRow,
    Status,
    Store,
)

#: Operations and types that are defined further in, and are offered as they are.
__all__ = [
    "ANSWERS",
    "BULK",
    "DEFAULT_QUEUE",
    "STATUS_WORDS",
    "Archive",
    "CallSummary",
    "Caller",
    "CleanUp",
    "Engine",
    "Event",
    "Health",
    "Outline",
    "RunDetail",
    "RunQuestion",
    "Series",
    "SharedEngines",
    "TreeStatus",
    "call_document",
    "calls_in",
    "copy_id",
    "delete_series",
    "export",
    "find_clean_up",
    "free_before_exit",
    "has_records",
    "import_documents",
    "import_runs",
    "inherited_records",
    "is_still",
    "not_found",
    "open_engine",
    "open_in",
    "open_solo",
    "original_key",
    "parse_position",
    "plain_bulk",
    "preview_of",
    "read_messages",
    "read_tree",
    "reporting_damage",
    "reset_history",
    "send_through",
    "summarize",
    "tree_of",
    "unfinished_tasks",
]

T = TypeVar("T")
M = TypeVar("M", bound=Meter)


# Inside a run.


async def run_in_memory(workflow: Workflow[[], T]) -> T:
    """Run a workflow on an engine of its own, with a store that is then thrown away."""
    async with open_engine(":memory:") as engine:
        return await engine.run(workflow)


def attempt_paused() -> contextlib.AbstractContextManager[None]:
    """For the block, the calling task has no work under way that a stopping worker should await."""
    context = CURRENT.get()
    if isinstance(context, TaskContext):
        return context.task_call.paused()
    return contextlib.nullcontext()


def attempt_is_for_a_body() -> bool:
    """Whether the calling task goes on in a run that is leaving, since a body needs it to."""
    context = CURRENT.get()
    return isinstance(context, TaskContext) and context.task_call.is_for_a_body


# Using clients and runs without the workflows' code. Values are given as plain data, with their
# hidden parts left out, so that no class of the user's has to be imported.


def is_closed(client: Client) -> bool:
    return client._access.closed


def clock_time(client: Client) -> float:
    return client._access.clock()


def worker_id(engine: Engine) -> str:
    return engine._worker.lease.worker


def meter_of(client: Client, make: Callable[[Client], M]) -> M:
    """The client's meter. It is made the first time, and the client measures from then on."""
    if client._access.meter is None:
        client._access.report_to(make(client))
    return cast(M, client._access.meter)


def served_workflows(client: Client) -> list[str]:
    """The names of the workflows that it executes. A plain client has none."""
    return sorted(client._worker.served) if client._worker else []


def workflow_of(run: Run[Any]) -> Workflow[..., Any] | None:
    """The run's code, if its client has it."""
    return run._client._workflow_of(run._row.lane)


async def with_store(owner: Client | Run[Any], function: Callable[[Store], T]) -> T:
    """Call a blocking function with the store of a client or a run, off the event loop."""
    return await owner._access.call(function, owner._access.store)


def row_of(run: Run[Any]) -> RunRow:
    """The run's row, as this handle last read it."""
    return run._row


def was_created(run: Run[Any]) -> bool:
    """Of a handle fresh from `Client.start`: whether that call created the run, or attached."""
    return run._origin is not None


async def read_page(run: Run[Any], **parts: int) -> Page:
    """The run's row, with the parts that `Store.read` takes. Raises `RunNotFound`."""
    return await run._read(**parts)


async def wait_for_outcome(run: Run[Any], timeout: float) -> tuple[Status, Json]:
    """Wait up to `timeout` for the run to end or be held. Gives its status, and result or error."""
    deadline = anyio.current_time() + timeout
    with run._watcher.watch(run.id) as watch:
        while True:
            is_late = anyio.current_time() >= deadline
            await run._look()
            page = await run._read(entries=-1)
            status = page.row.status
            if status is Status.HELD:
                return status, codec.plain(RunDetail.of(page.row).error)
            if status in (Status.COMPLETED, Status.FAILED):
                return status, codec.plain(unseal(run.id, *page.entries[0]).data)
            if status is Status.CANCELLED:
                error = cancellation(run.id, unseal(run.id, *page.entries[0]).data)
                return status, {"type": type(error).__name__, "message": str(error)}
            if is_late:
                return status, None
            with anyio.CancelScope(deadline=deadline):
                await run._changed(watch)


async def plain_published_status(run: Run[Any]) -> Json:
    return codec.plain(await run._published_status())


async def message_shape(run: Run[Any], channel: str) -> Json:
    """The stored description of the type that a channel takes, or None if it is not known."""
    return (await run._channels()).get(channel, (None, None))[1]


async def may_wait_for_room(run: Run[Any], channel: str, value: object) -> bool:
    """Whether sending this could wait, because the channel is bounded. Raises if it is unfit."""
    return (await run._envelope(channel, value, None)).capacity is not None


async def stored_message(run: Run[Any], channel: str, value: object) -> Json:
    """A message as the run's journal would have it. Raises if it is unfit."""
    return (await run._envelope(channel, value, None)).value


async def answer_shapes(run: Run[Any]) -> dict[str, Json]:
    """The shape of the answer to each open question, by id. Raises `RunFinished`."""
    shapes = {each.id: each._shape for each in await run.questions()}
    if run._row.status in ENDED:
        raise finished(run.id)
    return shapes


async def call_handler(
    run: Run[Any], name: str, args: Sequence[object], call_id: str | None
) -> tuple[bool, Json]:
    """Like `Run.call`. Gives whether the handler returned, and its result or its error."""
    returned, data = await run._call(name, tuple(args), call_id)
    return returned, codec.plain(data)


def plain_question(question: Question) -> dict[str, Json]:
    payload, shape = codec.plain(question._payload), codec.describe_shape(question._shape)
    return {"id": question.id, "payload": payload, "type": shape}


def plain_schedule(schedule: Schedule) -> dict[str, Json]:
    times = [each.timestamp() for each in schedule.next_times]
    return attrs.asdict(schedule) | {"next_times": times}


def is_lane_served(lane: Lane, workers: list[roster.WorkerInfo]) -> bool:
    return roster.is_served(lane, Routing.of(lane), workers)


def plain_event(event: Event) -> dict[str, Json]:
    return {
        "cursor": event.cursor,
        "kind": event.kind,
        "task": event.task,
        "attempt": event.attempt,
        "call": event.call,
        "takes_back_after": event.takes_back_after,
        "data": codec.plain(event._stored),
    }


# Reading a store, with no engine. These functions block.


def replay_start(row: RunRow) -> int:
    """The number of the entry at which the run last restarted, or else 0."""
    return RunDetail.of(row).start


def last_cursor(row: RunRow) -> int:
    """A stream cursor that follows all that the run has done, if no worker is executing it."""
    return (row.epoch + (row.owner is not None)) << 32 if row.epoch else 0


def worker_queue(queue: str) -> str:
    """The queue that a worker must serve to take a run that is stored with this `queue`."""
    return queue.removeprefix(PLACED)


def question_shapes(row: RunRow) -> dict[str, Json]:
    """The shape of the answer to each question that the row lists, by id."""
    return {question_id: shape for question_id, _, shape in open_questions(row)}


def _run_ahead(store: Store, row: RunRow) -> str | None:
    """The older run with the same key that this one must wait for."""
    if row.key is None or row.status not in LIVE:
        return None
    oldest = store.runs(key=row.key, statuses=LIVE)[-1:]
    return oldest[0].id if oldest and oldest[0].id != row.id else None


def _obstacles(
    store: Store, row: RunRow, workers: Callable[[], list[WorkerInfo]]
) -> dict[str, Json]:
    """What keeps workers from taking the run."""
    needs_worker = row.status is not Status.HELD and not RunDetail.of(row).needs_caller
    unserved = roster.why_unserved(row, workers) if needs_worker else None
    return {"behind": _run_ahead(store, row), "unserved": unserved}


def read_summary(store: Store, row: RunRow) -> dict[str, Json]:
    """`summarize`, and what the run's last entry adds. Damage is reported under "damaged"."""
    return read_summaries(store, [row])[0]


def read_summaries(store: Store, rows: Iterable[RunRow]) -> list[dict[str, Json]]:
    """`read_summary` for each row, with at most one read of the roster."""
    workers = functools.cache(lambda: roster.live_workers(store, time.time()))
    return [_read_summary(store, row, workers) for row in rows]


def _read_summary(
    store: Store, row: RunRow, workers: Callable[[], list[WorkerInfo]]
) -> dict[str, Json]:
    try:
        inbox = {"messages": 0, "limit": 1000} if row.mail > row.seen else {}
        page = store.read(row.id, entries=-1, **inbox) or Page(row)
        summary = summarize(page.row, page.messages)
        summary |= {
            **_obstacles(store, page.row, workers),
            "result": None,
            "error": None,
            "active": None,
        }
        summary["missed_deadline"] = False
        for seq, text in page.entries:
            last = unseal(row.id, seq, text)
            with reporting_damage(row.id):
                summary["active"] = checked_time(last.now)
                if last.kind is Kind.CANCELLED:
                    summary["missed_deadline"] = last.data == DEADLINE
                elif last.kind in ENDINGS:
                    field = "error" if last.kind is Kind.FAILED else "result"
                    summary[field] = codec.plain(last.data)
        return summary
    except JournalError as error:
        about = {"id": row.id, "workflow": row.lane.workflow, "status": row.status.value}
        return about | {"created": row.created, "updated": row.updated, "damaged": str(error)}


def read_outline(store: Store, row: RunRow) -> tuple[Outline, dict[str, Json]]:
    """The run's calls since it last restarted, and its full summary."""
    with reporting_damage(row.id):
        start = max(0, replay_start(row))
    if (page := store.read(row.id, entries=start, messages=0)) is None:
        raise not_found(row.id)
    entries = since_restart(unseal_all(row.id, page.entries))
    outline = Outline(row.id, entries)
    outline.notice(page.row)
    summary = outline.summary(page.row, page.messages)
    with reporting_damage(row.id):
        status = codec.plain(Published.of(entries).whole.get("status"))
    obstacles = _obstacles(store, page.row, lambda: roster.live_workers(store, time.time()))
    return outline, summary | obstacles | {"published_status": status}


@attrs.frozen
class StoredRun:
    """A run's row and journal, read at one moment, which can be replayed any number of times."""

    store: Store
    row: RunRow
    entries: list[Entry]

    @classmethod
    def read(cls, store: Store, run_id: str, whole: bool) -> StoredRun:
        """Read the entries since the run last restarted or, if `whole`, all that are kept."""
        return cls(store, *read_journal(store, run_id, whole))

    def replay(
        self, workflow: Workflow[..., Any], until: int | None, pause: Callable[[Machine], object]
    ) -> int:
        """Replay up to an entry, call `pause` on the live machine, and give the entry reached."""
        stored = self.store, self.row
        return replay_entries(workflow, self.row.id, self.entries, until, stored, pause).position


@contextlib.contextmanager
def open_archive() -> Iterator[Archive]:
    """An empty `Archive` to read an export into. Its temporary file lasts for the block."""
    with temporary_database() as db:
        yield Archive(db)


# Event loops.


async def on_asyncio(function: Callable[[], Awaitable[T]]) -> T:
    """Await a call under asyncio. Under trio, it runs on one loop that the process shares."""
    if not in_trio():
        return await function()
    loop = shared_asyncio_loop()
    context, here = CURRENT.get(), Loop().current_task()
    if not (isinstance(context, TaskContext) and context.root is here):
        return await call_on(loop, function)

    async def as_the_body() -> T:
        # The engine has to look there to see whether the body only waits.
        context.runs_on(Loop().current_task())
        return await function()

    try:
        return await call_on(loop, as_the_body)
    finally:
        context.root = here
