"""A thread as one call sees it: a series of runs, which are its turns.

Each call opens an engine that executes this thread's runs and no others. A call either starts a
turn, which becomes the thread's head atomically, or continues the live one. Whatever can be wrong
with a call is found before anything is written.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from tercet._dsl.channels import Channel
from tercet._dsl.concurrency import reraise
from tercet._dsl.context import CURRENT
from tercet._dsl.options import checked_name
from tercet._dsl.workflows import Workflow
from tercet._engine.extension import Loop, RunQuestion, Series, TreeStatus, open_series
from tercet._errors import InvalidArgument, RunBusy
from tercet._journal import codec
from tercet.graph._execution.config import CALLING, GraphCall
from tercet.graph._execution.node_context import SCOPE
from tercet.graph._model.definition import Graph
from tercet.graph._model.stamps import Stamp
from tercet.graph._threads.admission import admit
from tercet.graph._threads.apply_changes import ThreadState
from tercet.graph._threads.checkpoints import ThreadReader
from tercet.graph._threads.savers import Saver
from tercet.graph._threads.turn import CONTROL, Request, Turn
from tercet.graph._threads.workflow import THREAD
from tercet.graph._types import Values
from tercet.stores._protocol import ENDED, RunRow, Status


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
    """Open the thread that the call's config names. Without `tasks`, no node runs."""
    key = thread_key(call.config)
    store = await saver._opened()
    await admit(len(saver._calls))
    listener = call.listener

    def on_emit(data: Any) -> None:
        if listener is not None and listener.wants("custom", ()):
            listener.put((), "custom", codec.load(data))

    # A task or a node may be the caller, and what this thread does is no part of its run.
    tokens: list[Any] = [CALLING.set((key, call)), CURRENT.set(None), SCOPE.set(None)]
    try:
        async with open_series(
            store, key, workflow, tasks=tasks, durability=durability, on_emit=on_emit
        ) as series:
            thread = Thread(graph, series, saver, call)
            with thread.registered():
                yield thread
    finally:
        for token in tokens:
            token.var.reset(token)


class Thread:
    """One call's access to a thread. `series` has the operations that need nothing of graphs."""

    def __init__(self, graph: Graph, series: Series, saver: Saver, call: GraphCall) -> None:
        self.graph, self.series, self.call = graph, series, call
        self.key = series.key
        self.id = series.key.removeprefix(THREAD)
        self.reader = ThreadReader(graph, series.store, series.key)
        self._saver = saver
        #: This process's calls on the thread, oldest first. The saver's lock guards it.
        self._calls: collections.deque[Thread] = collections.deque()
        self._queued = False
        #: The events to set when this call ends. Their waiters may be on other event loops.
        self._waiters: list[tuple[Loop, Any]] = []

    # Ordering the calls of one process.

    @contextlib.contextmanager
    def registered(self) -> Iterator[None]:
        """List this call with the saver for the block, so that later calls can wait for it."""
        saver = self._saver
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
            for loop, event in self._waiters:
                loop.call_soon(event.set)

    async def wait_for_earlier_calls(self, queue: bool) -> None:
        """Wait for earlier calls whose streams were left and, with `queue`, for queued ones."""
        self._queued = queue

        def is_in_the_way(other: Thread) -> bool:
            listener = other.call.listener
            return (queue and other._queued) or (listener is not None and listener.abandoned)

        while self._calls[0] is not self:
            with self._saver._lock:
                earlier = list(self._calls)[: self._calls.index(self)]
                # The nearest is the last to end, so each call in a long queue is woken only once.
                blocker = next(filter(is_in_the_way, reversed(earlier)), None)
                if blocker is None:
                    return
                loop = Loop()
                ended = loop.library.Event()
                blocker._waiters.append((loop, ended))
            await ended.wait()

    # Reading.

    async def head(self) -> tuple[RunRow | None, ThreadState]:
        """The newest turn, if there is one, and the thread's state with all that it has done."""
        return await self.series.read(self.reader.head)

    async def is_busy(self, row: RunRow) -> bool:
        """Whether a live turn is being executed, or waits for something other than an answer."""
        if row.owner is not None:
            await self.series.free_from_dead_owners()
        status = await self.series.status(row)
        row = status.rows[0]
        if row.status in ENDED or row.status is Status.HELD or (status.questions and status.idle):
            return False
        return row.owner is not None or (row.status is Status.WAITING and not status.questions)

    # Executing.

    def attach(self, row: RunRow) -> None:
        """Execute a live turn with this call's graph."""
        self.series.attach(row, self.graph.spawned)

    async def start(self, head: RunRow | None, turn: Turn, durability: str) -> RunRow | None:
        """Start a turn after `head`. Returns None if another turn has become the head."""
        what = "the input" if "input" in turn else "the update"
        arguments = self.series.dump([[None, {"turn": turn}], {}], what)
        return await self.series.start(head, arguments, durability, private=[CONTROL])

    async def request(
        self, status: TreeStatus, request: Request, answers: Mapping[RunQuestion, Any]
    ) -> bool:
        """Post a request and answers to a live turn, all or none. False if the turn has changed."""
        data = self.series.dump(request, "the update")
        return await self.series.deliver(status, CONTROL, data, answers, "the resume value")

    def stamp(self) -> Stamp:
        """The time and the random seed that reducers see for an update that the caller makes."""
        return [round(self.series.now(), 6), self.series.token(8)]

    def check_storable(self, updates: list[Values]) -> None:
        for update in updates:
            for key, value in update.items():
                self.series.dump(value, f"the value of {key!r}")

    async def cancel(self, row: RunRow) -> None:
        """End a live turn, and wait for its clean-up."""
        await self.series.cancel(row, self.graph.spawned)

    async def raise_failure(self, status: TreeStatus) -> None:
        """Raise the error that ended or holds a turn, if there is one.

        If a node raised it in this call, raise that very exception and not the journal's copy.
        """
        for row in status.rows:
            if row.status in (Status.FAILED, Status.CANCELLED, Status.HELD):
                try:
                    await self.series.result(row)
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
        """The thread's state once a live turn has seen an edit. None if the turn ended first."""
        self.attach(row)
        with self.series.watching(row) as next_commit:
            while True:
                row, thread_state = await self.series.read(self.reader.latest, row)
                if token in thread_state.acks:
                    return thread_state
                if row.status in ENDED:
                    return None
                if row.status is Status.HELD:
                    await self.series.result(row)
                await next_commit()

    async def send(self, channel: Channel[Any] | str, value: Any) -> None:
        """Send to the live turn. With none, the message waits in the head's inbox for the next."""
        series = self.series
        series.check_message(channel, value)
        while True:
            rows = await series.read(lambda: series.store.runs(key=self.key, limit=1))
            if not rows:
                # An empty turn gives a new thread an inbox.
                if first := await self.start(None, Turn(), "sync"):
                    await series.wait_idle(first)
            elif await series.send(rows[0], channel, value):
                return

    def busy_error(self, row: RunRow) -> RunBusy:
        return RunBusy(
            f"Thread {self.id!r} is busy with run {row.id!r}. Pass None as the input to wait for "
            "that run, or on_busy='enqueue', 'interrupt' or 'rollback' to go ahead."
        )
