"""The engine's operations for `graph`, `server` and `_cli`, beyond those of the public API.

Those packages import no other module of the engine, and touch no private attribute of a client or a
run. So the rest of the engine can change freely, as long as these operations keep their meaning.

There are four groups: executing a series of runs (`Series`), using a run's handle without the
workflow's code, reading a store with no engine, and event loops.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
import threading
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from typing import Any, TypeVar

import anyio
import attrs

from tercet._dsl.bridge import SideLoop, call_in_thread, call_on, run_blocking
from tercet._dsl.channels import Channel
from tercet._dsl.concurrency import in_trio, open_group
from tercet._dsl.context import CURRENT
from tercet._dsl.discovery import channels_of
from tercet._dsl.loop import Loop
from tercet._dsl.signatures import dump
from tercet._dsl.workflows import Workflow
from tercet._engine.client.client import Client, Engine
from tercet._engine.client.run import Question, Run, checked_message
from tercet._engine.client.stream import Event
from tercet._engine.export.archive import Archive, temporary_database
from tercet._engine.export.exporting import export
from tercet._engine.export.importing import import_documents, import_runs
from tercet._engine.messaging.answers import answer_message
from tercet._engine.messaging.sending import finished, send_through
from tercet._engine.messaging.unread import hand_on
from tercet._engine.open import connect, open_engine, open_solo
from tercet._engine.state.creation import DEFAULT_QUEUE, PLACED, new_run
from tercet._engine.state.messages import InboxMessage, RunDetail, read_messages
from tercet._engine.state.questions import open_questions
from tercet._engine.state.replay import replay_entries
from tercet._engine.state.run_state import not_found, since_restart
from tercet._engine.state.summary import (
    Outline,
    Step,
    checked_time,
    preview_of,
    reporting_damage,
    summarize,
)
from tercet._engine.storage.journals import read_journal
from tercet._engine.storage.watcher import Watch
from tercet._engine.tasks.detached import free_before_exit
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._engine.worker.settings import Settings
from tercet._errors import JournalError, RunFinished, UsageError
from tercet._forks import fork_safe
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import ENDINGS, Entry, Kind, unseal, unseal_all
from tercet._machine import Machine
from tercet.stores._protocol import (
    ENDED,
    LIVE,
    ExpectHead,
    ExpectMail,
    Operation,
    Page,
    RunRow,
    Status,
    Store,
)

#: Operations and types that are defined further in, and are offered as they are.
__all__ = [
    "DEFAULT_QUEUE",
    "Archive",
    "Loop",
    "Outline",
    "SideLoop",
    "Step",
    "call_in_thread",
    "export",
    "free_before_exit",
    "import_documents",
    "import_runs",
    "not_found",
    "open_solo",
    "preview_of",
    "reporting_damage",
    "run_blocking",
    "send_through",
    "summarize",
]

T = TypeVar("T")


# Executing a series of runs.


@attrs.frozen(eq=False)
class RunQuestion:
    """An open question, and the run that asks it."""

    run_id: str
    id: str
    payload: Any
    #: The stored description of the answer's type.
    shape: Json


@attrs.frozen
class TreeStatus:
    """The status of a run and of its live descendants."""

    #: The run itself comes first.
    rows: list[RunRow]
    questions: list[RunQuestion]
    #: Whether none of the runs can do anything until a message, an answer or a time comes.
    idle: bool


@contextlib.asynccontextmanager
async def open_series(
    store: Store,
    key: str,
    workflow: Workflow[..., Any],
    *,
    tasks: bool,
    durability: str | None,
    on_emit: Callable[[Json], object],
) -> AsyncIterator[Series]:
    """Open an engine that executes the series with this key, and no other runs.

    Without `tasks`, workflow code runs but no task's body starts. `durability`, if given, replaces
    the mode that a run was started with. `on_emit` gets each emitted value, from any thread.
    """
    # No run is unloaded, because having an owner is what shows that a waiting run has a caller.
    settings = Settings(
        group=key, idle=math.inf, tasks=tasks, durability=durability, on_emit=on_emit
    )
    async with connect(store, settings, execute=True) as engine:
        yield Series(engine, key, workflow)


class Series:
    """The runs that share a key and a group, each of which continues the one before it.

    The newest run is the *head*. A method that writes is given the rows that its caller last read,
    and writes nothing if they are out of date. The caller then reads again and decides again.
    """

    def __init__(self, engine: Engine, key: str, workflow: Workflow[..., Any]) -> None:
        self.key = key
        self.store = engine._access.store
        self._engine, self._access, self._workflow = engine, engine._access, workflow
        self._secrecy = self._access.secrecy.hiding(workflow._hidden_keys)

    def now(self) -> float:
        return self._access.clock()

    def token(self, size: int) -> str:
        """This many random bytes, in hex."""
        return self._access.token(size)

    def dump(self, value: object, what: str) -> Json:
        """A value as these runs would store it. Raises an error about `what` if they cannot."""
        return dump(value, Any, what, self._secrecy)

    async def read(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function that reads the store, in a thread if the store could block the loop."""
        return await self._access.read(function, *args)

    def _run(self, row: RunRow) -> Run[Any]:
        return Run(self._engine, row)

    async def status(self, row: RunRow) -> TreeStatus:
        if row.status in ENDED:
            return TreeStatus([row], [], True)
        return await self.read(_read_tree, self.store, row.id, self.now())

    async def free_from_dead_owners(self) -> None:
        """Release the series' runs whose workers have died. A claim for no runs does that."""
        worker = self._engine._worker
        await self._access.call(
            self.store.claim, worker.lease, self.now(), worker.wants, 0, self.key
        )

    async def start(
        self, head: RunRow | None, arguments: Json, durability: str, private: Collection[str]
    ) -> RunRow | None:
        """Start a run after `head`, and execute it here. Returns None if the head has changed.

        The run gets the messages that `head` left unread, except those on the `private` channels.
        """
        new = new_run(
            self._access,
            self._workflow,
            arguments,
            durability=durability,
            key=self.key,
            group=self.key,
            labels=self._engine._tracer.caller(),
        )
        before: list[Operation] = [] if head is None else [ExpectMail(head.id, head.mail)]
        after: list[Operation] = []
        if head is not None and head.mail:
            page = await self._run(head)._read(messages=0)
            unread = [
                InboxMessage("message", each.at, each.channel, each.value)
                for _, each in read_messages(head.id, page.messages)
                if each.kind == "message" and each.channel not in private and each.channel[0] != "$"
            ]
            after = hand_on(head.id, [number for number, _ in page.messages], unread, new.row)
        self._engine._worker.serve(self._workflow)
        refusal = await self._engine._compare_and_start(new, head, before, after)
        return new.row if refusal is None else None

    def attach(self, row: RunRow, children: Iterable[Workflow[..., Any]]) -> None:
        """Execute a live run here, whatever its workflow was named when the run began.

        `children` are the workflows that the run may have spawned.
        """
        worker = self._engine._worker
        worker.workflows.serve_as(row.lane.workflow, self._workflow)
        for workflow in children:
            worker.workflows.learn(workflow)
        worker.look_for_work()

    async def deliver(
        self,
        status: TreeStatus,
        channel: str,
        data: Json,
        answers: Mapping[RunQuestion, Any],
        what: str,
    ) -> bool:
        """Post a message to a live run and answers to its tree's questions: all of them, or none.

        Returns False if the run has ended, or if a question may have got another answer since
        `status` was read. `what` names an answer in errors.
        """
        now, run_id = self.now(), status.rows[0].id
        guards = [ExpectMail(row.id, row.mail) for row in status.rows] if answers else []
        # Dated a moment earlier, so that the run reads it before any of the answers.
        posts = [InboxMessage("message", now - 1e-5, channel, data).post(run_id, "strict")]
        for asked, value in answers.items():
            answer = self.dump(value, what)
            message = answer_message(asked.id, asked.shape, answer, what, self._secrecy, now)
            posts.append(message.post(asked.run_id, "strict"))
        return await self._engine._write([*guards, *posts], run_id) is None

    def check_message(self, channel: Channel[Any] | str, value: Any) -> tuple[str, Json]:
        """The channel's name and the stored value. Raises if the workflow could not take it."""
        described = channels_of(self._workflow).described
        return checked_message(described, channel, value, self._secrecy)[:2]

    async def send(self, head: RunRow, channel: Channel[Any] | str, value: Any) -> bool:
        """Send to the head or, if it has ended, leave the message with it for the next run.

        Returns False if the head has changed.
        """
        if head.status in ENDED:
            message = InboxMessage("message", self.now(), *self.check_message(channel, value))
            return await self._run(head)._post(message, ExpectHead(self.key, head.id), mode="keep")
        try:
            await self._run(head).send(channel, value)
        except RunFinished:
            return False
        return True

    async def wait_settled(self, row: RunRow) -> TreeStatus:
        """Wait until a run has ended, or its tree is idle and has a question open or a run held."""
        run = self._run(row)
        while True:
            await run.wait_idle()
            status = await self.status(run._row)
            is_held = any(each.status is Status.HELD for each in status.rows)
            if status.rows[0].status in ENDED or (status.idle and (status.questions or is_held)):
                return status
            await self._wait_for_change(status.rows)

    async def _wait_for_change(self, rows: list[RunRow]) -> None:
        """Wait until one of these runs differs from its row."""
        with contextlib.ExitStack() as stack:
            watches = [stack.enter_context(self._engine._watcher.watch(row.id)) for row in rows]
            current = await self.read(self.store.get, [row.id for row in rows])
            if current != {row.id: row for row in rows}:
                return
            async with open_group(first_only=True) as group:

                async def wait(watch: Watch) -> None:
                    await watch.wait()
                    group.cancel_scope.cancel()

                for watch in watches:
                    group.start_soon(wait, watch)

    @contextlib.contextmanager
    def watching(self, row: RunRow) -> Iterator[Callable[[], Awaitable[object]]]:
        """Gives a function that waits for the run's next commit, and misses none between calls."""
        with self._engine._watcher.watch(row.id, eager=True) as watch:
            yield watch.wait

    async def wait_idle(self, row: RunRow) -> None:
        await self._run(row).wait_idle()

    async def flushed(self, row: RunRow) -> None:
        """Wait until what the run has done here is as durable as its mode promises."""
        await self._run(row)._flushed()

    async def result(self, row: RunRow) -> Any:
        return await self._run(row).result()

    async def retry(self, row: RunRow) -> bool:
        """Make a failed or held run live again. False if what followed its failure forbids that."""
        try:
            await self._run(row).retry()
        except UsageError:
            # Another caller may have just retried it.
            return await self._run(row).status() not in ENDED
        return True

    async def cancel(self, row: RunRow, children: Iterable[Workflow[..., Any]]) -> None:
        """Cancel a live run, execute its clean-up here as `attach` does, and wait for its end."""
        run = self._run(row)
        await run.cancel()
        self.attach(row, children)
        while (status := await run.status()) not in ENDED:
            if status is Status.HELD:
                await run.cancel()
            else:
                await self._wait_for_change([run._row])


def _read_tree(store: Store, run_id: str, now: float) -> TreeStatus:
    rows, questions, idle = [], [], True
    todo = [run_id]
    while todo:
        page = store.read(todo.pop(), messages=0)
        if page is None:
            continue
        row, until = page.row, RunDetail.of(page.row).until
        rows.append(row)
        if row.status in ENDED:
            idle = idle and row.id == run_id
            continue
        questions += [
            RunQuestion(row.id, question_id, codec.load(payload), shape)
            for question_id, payload, shape in open_questions(row, page.messages)
        ]
        is_due = until is not None and until <= now
        is_waiting = row.status is Status.WAITING and row.seen == row.mail and not is_due
        idle = idle and (is_waiting or row.status is Status.HELD)
        todo += [child.id for child in store.runs(parent=row.id, statuses=LIVE)]
    # A child may have ended, and woken its parent, after the parent was read.
    if idle and rows and rows[0].status in LIVE:
        idle = store.get([row.id for row in rows]) == {row.id: row for row in rows}
    return TreeStatus(rows, questions, idle)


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


# Using clients and runs without the workflows' code. Values are given as plain data, with their
# hidden parts left out, so that no class of the user's has to be imported.


def is_closed(client: Client) -> bool:
    return client._access.closed


def clock_time(client: Client) -> float:
    return client._access.clock()


def worker_id(engine: Engine) -> str:
    return engine._worker.lease.worker


def served_workflows(client: Client) -> list[str]:
    """The names of the workflows that it executes. A plain client has none."""
    return sorted(client._worker.served) if client._worker else []


def workflow_of(run: Run[Any]) -> Workflow[..., Any] | None:
    """The run's code, if its client has it."""
    return run._client._workflow_of(run._row.lane)


async def with_store(run: Run[Any], function: Callable[[Store], T]) -> T:
    """Call a blocking function with the run's store, off the event loop."""
    return await run._access.call(function, run._access.store)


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
            page = await run._read(entries=-1)
            status = page.row.status
            if status is Status.HELD:
                return status, codec.plain(RunDetail.of(page.row).error)
            if status in (Status.COMPLETED, Status.FAILED):
                return status, codec.plain(unseal(run.id, *page.entries[0]).data)
            if status in ENDED or is_late:
                return status, None
            with anyio.CancelScope(deadline=deadline):
                await watch.wait()


async def message_shape(run: Run[Any], channel: str) -> Json:
    """The stored description of the type that a channel takes, or None if it is not known."""
    return (await run._channels()).get(channel, (None, None))[1]


async def may_wait_for_room(run: Run[Any], channel: str, value: object) -> bool:
    """Whether sending this could wait, because the channel is bounded. Raises if it is unfit."""
    return (await run._envelope(channel, value, None)).capacity is not None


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


def plain_event(event: Event) -> dict[str, Json]:
    return {
        "cursor": event.cursor,
        "kind": event.kind,
        "task": event.task,
        "attempt": event.attempt,
        "call": event.call,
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


def read_summary(store: Store, row: RunRow) -> dict[str, Json]:
    """`summarize`, and what the run's last entry adds. Damage is reported under "damaged"."""
    try:
        inbox = {"messages": 0, "limit": 1000} if row.mail > row.seen else {}
        page = store.read(row.id, entries=-1, **inbox) or Page(row)
        summary = summarize(page.row, page.messages)
        summary |= {"behind": _run_ahead(store, row), "result": None, "error": None, "active": None}
        for seq, text in page.entries:
            last = unseal(row.id, seq, text)
            with reporting_damage(row.id):
                summary["active"] = checked_time(last.now)
                if last.kind in ENDINGS:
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
    outline = Outline(row.id, since_restart(unseal_all(row.id, page.entries)))
    outline.notice(page.row)
    summary = outline.summary(page.row, page.messages)
    return outline, summary | {"behind": _run_ahead(store, page.row)}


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

_starting_loop = fork_safe(threading.Lock())


@functools.cache
def _asyncio_loop(process: int) -> Loop:
    return SideLoop("asyncio").loop


async def on_asyncio(function: Callable[[], Awaitable[T]]) -> T:
    """Await a call under asyncio. Under trio, it runs on one loop that the process shares."""
    if not in_trio():
        return await function()
    with _starting_loop:
        loop = _asyncio_loop(os.getpid())
    return await call_on(loop, function)
