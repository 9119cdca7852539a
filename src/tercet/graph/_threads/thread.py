"""A thread as its callers see it: a head pointer over a tree of turns.

Each call opens an engine that executes this thread's runs and no others. A call either starts a
turn, which moves the head atomically, or goes on with the live one. Whatever can be wrong with a
call is found before anything is written.
"""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import AsyncIterator, Mapping
from typing import Any

from tercet._dsl.channels import Channel
from tercet._dsl.concurrency import open_group, reraise
from tercet._dsl.context import CURRENT
from tercet._dsl.discovery import channels_of
from tercet._dsl.options import checked_name
from tercet._dsl.signatures import dump
from tercet._dsl.workflows import Workflow
from tercet._engine.client.client import Engine
from tercet._engine.client.run import Run, checked_message
from tercet._engine.messaging.declarations import fitted
from tercet._engine.open import connect
from tercet._engine.state import tracer
from tercet._engine.state.creation import new_run
from tercet._engine.state.messages import ANSWERS, InboxMessage, read_messages
from tercet._engine.worker.worker import Settings
from tercet._errors import InvalidArgument, RunBusy, RunFinished, UsageError
from tercet._journal import codec
from tercet.graph._execution.config import CALLING, GraphCall
from tercet.graph._execution.node_context import SCOPE
from tercet.graph._model.definition import Graph
from tercet.graph._model.stamps import Stamp
from tercet.graph._threads.admission import admit
from tercet.graph._threads.apply_changes import ThreadState
from tercet.graph._threads.checkpoints import Records
from tercet.graph._threads.interrupts import OpenQuestion, TurnStatus, read_standing
from tercet.graph._threads.savers import Saver
from tercet.graph._threads.turn import CONTROL, Request, Turn
from tercet.graph._threads.workflow import THREAD
from tercet.graph._types import Values
from tercet.stores._protocol import (
    ENDED,
    Consume,
    ExpectHead,
    ExpectMail,
    Operation,
    RunRow,
    Status,
)


def thread_key(config: Mapping[str, Any]) -> str:
    thread_id = config["configurable"].get("thread_id")
    if thread_id is None:
        raise InvalidArgument(
            "A graph with a checkpointer needs a thread_id in its config, as in "
            '{"configurable": {"thread_id": "1"}}.'
        )
    return THREAD + checked_name(str(thread_id), "a thread_id")


@contextlib.asynccontextmanager
async def open_thread(
    graph: Graph,
    workflow: Workflow[..., Any],
    saver: Saver,
    call: GraphCall,
    durability: str | None,
    *,
    tasks: bool,
) -> AsyncIterator[Thread]:
    """Without `tasks`, no node runs."""
    key = thread_key(call.config)
    store = await saver._opened()
    await admit(len(saver._calls))
    listener = call.listener

    def on_emit(data: Any) -> None:
        if listener is not None and listener.wants("custom", ()):
            listener.put((), "custom", codec.load(data))

    # Never unloading, since having an owner is what shows that a waiting turn has a caller.
    settings = Settings(
        group=key, idle=math.inf, tasks=tasks, durability=durability, on_emit=on_emit
    )
    # A task or a node may be the caller, and what this thread does is no part of its run.
    tokens: list[Any] = [CALLING.set((key, call)), CURRENT.set(None), SCOPE.set(None)]
    try:
        async with connect(store, settings, execute=True) as engine:
            thread = Thread(graph, workflow, engine, key, call)
            with thread.taking_part(saver):
                yield thread
    finally:
        for token in tokens:
            token.var.reset(token)


class Thread:
    def __init__(
        self, graph: Graph, workflow: Workflow[..., Any], engine: Engine, key: str, call: GraphCall
    ) -> None:
        self.graph, self.key, self.call = graph, key, call
        self.id = key.removeprefix(THREAD)
        self.records = Records(graph, engine._access.store, key)
        self._workflow, self._engine, self._access = workflow, engine, engine._access
        self._calls: collections.deque[Thread] = collections.deque()
        self._queued = False
        self._secrecy = self._access.secrecy.hiding(workflow._hidden_keys)

    @contextlib.contextmanager
    def taking_part(self, saver: Saver) -> Any:
        with saver._lock:
            self._calls = saver._calls.setdefault(self.key, self._calls)
            self._calls.append(self)
        try:
            yield
        finally:
            with saver._lock:
                self._calls.remove(self)
                if not self._calls:
                    del saver._calls[self.key]

    async def wait_for_turn(self, queue: bool) -> None:
        """Wait for this process's earlier calls that are stopping, or that are in the queue."""
        self._queued = queue

        def is_ahead(other: Thread) -> bool:
            listener = other.call.listener
            return (queue and other._queued) or (listener is not None and listener.abandoned)

        while True:
            calls = list(self._calls)
            if not any(map(is_ahead, calls[: calls.index(self)])):
                return
            await self._access.loop.library.sleep(0.002)

    # Reading.

    async def read(self, function: Any, *args: Any) -> Any:
        return await self._access.read(function, *args)

    async def head(self) -> tuple[RunRow | None, ThreadState]:
        head: tuple[RunRow | None, ThreadState] = await self.read(self.records.head)
        return head

    async def standing(self, row: RunRow) -> TurnStatus:
        if row.status in ENDED:
            return TurnStatus([row], [], True)
        standing: TurnStatus = await self.read(
            read_standing, self._access.store, row.id, self._access.clock()
        )
        return standing

    async def is_busy(self, row: RunRow) -> bool:
        """Whether a live turn is being executed, or waits for something other than an answer."""
        if row.owner is not None:
            # This frees the runs of workers that have died.
            worker = self._engine._worker
            claim = self._access.store.claim
            await self._access.call(
                claim, worker.lease, self._access.clock(), worker.wants, 0, self.key
            )
        standing = await self.standing(row)
        row = standing.rows[0]
        if row.status in ENDED or row.status is Status.HELD or (standing.asked and standing.idle):
            return False
        return row.owner is not None or (row.status is Status.WAITING and not standing.asked)

    # Executing.

    def serve(self, row: RunRow) -> Run[Any]:
        """Execute a live turn with this graph, whatever the graph was called when it began."""
        worker = self._engine._worker
        worker.served[row.lane.workflow] = self._workflow
        for workflow in self.graph.spawned:
            worker.learn(workflow)
        worker.look_for_work()
        return Run(self._engine, row)

    async def start(self, head: RunRow | None, turn: Turn, durability: str) -> Run[Any] | None:
        """Start a turn, with the messages that the last left unread. None if the head has moved."""
        link = self._access
        what = "the input" if "input" in turn else "the update"
        arguments = dump([[None, {"turn": turn}], {}], Any, what, self._secrecy)
        new = new_run(
            link,
            self._workflow,
            arguments,
            durability=durability,
            key=self.key,
            group=self.key,
            labels=tracer.caller(),
        )
        before: list[Operation] = [ExpectHead(self.key, head.id if head else None)]
        after: list[Operation] = []
        if head is not None:
            before.append(ExpectMail(head.id, head.mail))
        if head is not None and head.mail:
            page = await self.read(lambda: link.store.read(head.id, messages=0))
            after.append(Consume(head.id, [number for number, _ in page.messages]))
            after += [
                InboxMessage("message", letter.at, letter.channel, letter.value).post(new.row.id)
                for _, letter in read_messages(head.id, page.messages)
                if letter.kind == "message"
                and letter.channel != CONTROL
                and letter.channel[0] != "$"
            ]
        self._engine._worker.serve(self._workflow)
        if await self._engine._create(new, before, after) is not None:
            return None
        return Run(self._engine, new.row, new.origin)

    async def request(
        self, standing: TurnStatus, request: Request, answers: Mapping[OpenQuestion, Any]
    ) -> bool:
        """Post a request and answers to a live turn, all or none. False if it has changed."""
        now, run = self._access.clock(), standing.rows[0].id
        guards = [ExpectMail(row.id, row.mail) for row in standing.rows] if answers else []
        data = dump(request, Any, "the update", self._secrecy)
        # Dated a moment earlier, so that it is obeyed before any answer wakes a node.
        posts = [InboxMessage("message", now - 1e-5, CONTROL, data).post(run, "strict")]
        for asked, answer in answers.items():
            data = dump(answer, Any, "the resume value", self._secrecy)
            data = fitted(data, asked.shape, "the resume value", self._secrecy)
            letter = InboxMessage("message", now, ANSWERS + asked.question, data)
            posts.append(letter.post(asked.run, "strict"))
        return await self._engine._write([*guards, *posts], run) is None

    async def changed(self, rows: list[RunRow]) -> None:
        """Wait until one of these runs is no longer as its row says."""
        watcher = self._engine._watcher
        with contextlib.ExitStack() as stack:
            watches = [stack.enter_context(watcher.watch(row.id)) for row in rows]
            now = await self.read(self._access.store.get, [row.id for row in rows])
            if now != {row.id: row for row in rows}:
                return
            async with open_group(first_only=True) as group:

                async def wait(watch: Any) -> None:
                    await watch.wait()
                    group.cancel_scope.cancel()

                for watch in watches:
                    group.start_soon(wait, watch)

    async def rest(self, run: Run[Any]) -> TurnStatus:
        """Wait until a turn has ended, is held, or has a question open and nothing executing."""
        while True:
            await run.wait_idle()
            standing = await self.standing(run._row)
            over = any(row.status is Status.HELD for row in standing.rows)
            if standing.rows[0].status in ENDED or (standing.idle and (standing.asked or over)):
                return standing
            await self.changed(standing.rows)

    async def retry(self, row: RunRow) -> bool:
        """Make a failed or held turn live again, if what followed its failure allows that."""
        try:
            await Run[Any](self._engine, row).retry()
        except UsageError:
            # Or someone else has just done so.
            return await Run[Any](self._engine, row).status() not in ENDED
        return True

    def stamp(self) -> Stamp:
        """For an update that the caller makes."""
        return [round(self._access.clock(), 6), self._access.token(8)]

    def token(self) -> str:
        return self._access.token(6)

    def check_storable(self, updates: list[Values]) -> None:
        for update in updates:
            for key, value in update.items():
                dump(value, Any, f"the value of {key!r}", self._secrecy)

    async def cancel(self, row: RunRow) -> None:
        """End a live turn, and wait for its clean-up."""
        run = Run[Any](self._engine, row)
        await run.cancel()
        self.serve(row)
        while (status := await run.status()) not in ENDED:
            if status is Status.HELD:
                await run.cancel()
            else:
                await self.changed([run._row])

    async def raise_failure(self, standing: TurnStatus) -> None:
        """Raise what ended or holds a turn, if anything did."""
        for row in standing.rows:
            if row.status in (Status.FAILED, Status.CANCELLED, Status.HELD):
                try:
                    await Run[Any](self._engine, row).result()
                except Exception as error:
                    rebuilt = error
                else:
                    continue
                if row.status is Status.HELD:
                    rebuilt.add_note("On a thread, `invoke(None, config)` is `run.retry()`.")
                data = codec.dump_error(rebuilt)
                for original in reversed(self.call.errors):
                    if codec.same_error(codec.dump_error(original), data) or (
                        type(original) is type(rebuilt) and str(original) == str(rebuilt)
                    ):
                        reraise(original)
                reraise(rebuilt)

    async def acknowledged(self, row: RunRow, token: str) -> ThreadState | None:
        """The thread once a live turn has seen an edit. None if the turn ended first."""
        run = self.serve(row)
        with self._engine._watcher.watch(row.id, eager=True) as watch:
            while True:
                row, reading = await self.read(self.records.latest, row)
                if token in reading.acks:
                    return reading  # type: ignore[no-any-return]
                if row.status in ENDED:
                    return None
                if row.status is Status.HELD:
                    await run.result()
                await watch.wait()

    async def send(self, channel: Channel[Any] | str, value: Any) -> None:
        """A live turn gets the message. Otherwise it waits, with the head, for the next turn."""
        described = channels_of(self._workflow).described
        name, data, _ = checked_message(described, channel, value, self._secrecy)
        while True:
            rows = await self.read(lambda: self._access.store.runs(key=self.key, limit=1))
            if not rows:
                if run := await self.start(None, Turn(), "sync"):
                    await run.wait_idle()
            elif rows[0].status in ENDED:
                letter = InboxMessage("message", self._access.clock(), name, data)
                head = Run[Any](self._engine, rows[0])
                if await head._post(letter, ExpectHead(self.key, head.id), mode="keep"):
                    return
            else:
                with contextlib.suppress(RunFinished):
                    return await Run[Any](self._engine, rows[0]).send(channel, value)

    def busy_error(self, row: RunRow) -> RunBusy:
        return RunBusy(
            f"Thread {self.id!r} is busy with run {row.id!r}. Pass None as the input to wait for "
            "that run, or on_busy='enqueue', 'interrupt' or 'rollback' to go ahead."
        )
