"""Running a graph that has no checkpointer and is outside any run, by just calling its nodes.

Nothing is encoded and there is no engine, until a node uses a channel, a child or a workflow. Then
an engine opens on a store in memory, and all the nodes make their durable calls through the context
of one long task in it.
"""

from __future__ import annotations

import contextlib
import functools
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import anyio

from tercet._dsl.attempts import ATTEMPT
from tercet._dsl.bridge import call_on
from tercet._dsl.concurrency import open_group, shielded
from tercet._dsl.context import CURRENT, Close, Context, Emit, Info, Notice, Shared
from tercet._dsl.loop import Loop, current_library
from tercet._dsl.primitives import Library, LoopEvent, Nursery, Semaphore
from tercet._dsl.tasks import Task
from tercet._dsl.workflows import Workflow
from tercet._engine.extension import run_in_memory
from tercet._errors import UsageError
from tercet._journal import codec
from tercet._journal.commands import After, Ask, Command, SendMessage, Wait
from tercet._journal.entries import Entry, Kind
from tercet.graph._execution.graph_runner import GraphRunner
from tercet.graph._execution.idle import on_the_nodes_loop
from tercet.graph._execution.journaled import task_of
from tercet.graph._execution.node import run_on_loop
from tercet.graph._execution.node_context import NodeContext
from tercet.graph._execution.subgraphs import GraphEnding, Progress
from tercet.graph._model.definition import Graph, Node
from tercet.graph._scheduling.graph_state import NodeOutcome, StateChange
from tercet.graph._types import Values

T = TypeVar("T")
#: A lone branch lets the rest of the loop run once in this many steps.
_STEPS_BETWEEN_YIELDS = 64
#: The seconds that the engine gets to wake a node whose wait has just been met.
_WAKE_DELAY = 0.02
#: The seconds for which a loop with nothing else to do blocks on a `def` node, before it awaits it.
_BLOCK_FOR = 0.002


class InMemoryRunner:
    stored = False
    is_thread = False
    is_live = True

    def __init__(self, graph: Graph, has_own_loop: bool) -> None:
        """`has_own_loop` says that the loop runs nothing but this call, which is a blocking one."""
        self.shared = Shared(
            "", codec.NOT_STORED, channels={each.name: each for each in graph.channels}, bare=True
        )
        #: The open interrupts and breakpoints. Nothing can answer them.
        self.questions: dict[str, Any] = {}
        self._graph, self._has_own_loop = graph, has_own_loop
        #: Set by `run`.
        self._group: Nursery
        self.loop: Loop
        #: Branches that are not waiting, and a count of changes to that.
        self._active, self._changes = 1, 0
        self._steps = 0
        self._task_context: Context | None = None
        self._opened: LoopEvent | None = None
        self._unsent: list[Close] = []

    @property
    def library(self) -> Library:
        """That of the caller's loop, since a `def` node may call a graph on a loop of its own."""
        return current_library()

    async def run(self, runner: GraphRunner) -> GraphEnding | None:
        """Run the graph. Returns None if it has paused."""
        ending = None
        async with open_group() as self._group:
            self.loop = Loop(self._group)
            ending = await runner.run()
            self._group.cancel_scope.cancel()
        return ending

    def open_group(self) -> contextlib.AbstractAsyncContextManager[Nursery]:
        return open_group()

    def slots(self, key: str, count: int) -> Semaphore:
        return self.library.Semaphore(count)

    async def execute(
        self, node: Node, node_context: NodeContext, slots: Semaphore | None
    ) -> NodeOutcome:
        # A node that calls this graph may be doing other things meanwhile.
        is_alone = self._has_own_loop and self._active == 1 and CURRENT.get() is None
        context = InMemoryContext(self, node_context, slots)
        token = CURRENT.set(context)
        try:
            if slots is not None:
                await context.take_slot()
            task = task_of(node)
            if task.function is run_on_loop:
                running = run_on_loop(node_context)
            else:
                # The node would wait for the reader too, but from its thread, which costs more.
                if (listener := node_context.call.listener) is not None and listener.is_behind:
                    await listener.caught_up()
                running = task._run_bare((node_context,), {}, _BLOCK_FOR if is_alone else 0)
            outcome: NodeOutcome = await running
            return outcome
        finally:
            context.give_up_slot()
            CURRENT.reset(token)

    async def ask(self, question: str, value: Any) -> Any:
        ask = functools.partial(self._ask, question, value)
        return await (ask() if self.loop.is_here else on_the_nodes_loop(ask))

    async def _ask(self, question: str, value: Any) -> Any:
        self.questions[question] = value
        self.count(-1)
        try:
            await self.library.sleep_forever()
        finally:
            # Unless the whole graph is pausing, its node has been dropped.
            if not self._group.cancel_scope.cancel_called:
                del self.questions[question]
                self.count(1)

    def spawn(
        self, node: Node, updates: list[Values], child: dict[str, Any], progress: Progress
    ) -> Awaitable[GraphEnding]:
        raise UsageError("A subgraph can be a child run only in a run.")

    def continues_subgraphs(self) -> bool:
        return True

    def mark_failure(self, name: str, error: Exception, *, refuses_result: bool = False) -> None:
        """There is no run to retry."""

    def is_retried(self, name: str) -> bool:
        return False

    def note(self, path: tuple[int, ...], changes: list[StateChange]) -> None:
        """There is no journal."""

    def count(self, change: int) -> None:
        self._active += change
        self._changes += 1
        # Several branches of one node may each have a question, and so take it below zero.
        if self.questions and self._active <= 0 and not self._group.cancel_scope.cancel_called:
            self._group.start_soon(self._pause, self._changes)

    async def _pause(self, changes: int) -> None:
        await self.library.sleep(0 if self._opened is None else _WAKE_DELAY)
        if changes == self._changes:
            self._group.cancel_scope.cancel()

    def between_steps(self, runner: GraphRunner, outcome: NodeOutcome) -> Awaitable[None] | None:
        self._steps += 1
        if self._active > 1 or self._opened is not None or not self._steps % _STEPS_BETWEEN_YIELDS:
            checkpoint: Awaitable[None] = self.library.lowlevel.checkpoint()
            return checkpoint
        return None

    # The engine, for the nodes that need one.

    async def task_context(self) -> Context:
        if self._opened is None:
            self._opened = self.library.Event()
            self._group.start_soon(self._run_engine)
        if self._task_context is None:
            await self._opened.wait()
        assert self._task_context is not None
        return self._task_context

    async def _run_engine(self) -> None:

        async def share_context() -> None:
            self._task_context = context = CURRENT.get()
            assert context is not None
            self.shared.borrow_run(context.shared)
            for notice in self._unsent:
                context.notify(notice)
            assert self._opened is not None
            self._opened.set()
            await anyio.sleep_forever()

        async def keep_open() -> None:
            await Task(share_context)()

        CURRENT.set(None)
        await run_in_memory(Workflow(keep_open, channels=self._graph.channels))

    def close_channel(self, notice: Close) -> None:
        if self._task_context is None:
            self._unsent.append(notice)
        else:
            self._task_context.notify(notice)


class InMemoryContext:
    """Where the durable calls of one node go."""

    __slots__ = (
        "__weakref__",
        "_has_slot",
        "_node_context",
        "_slots",
        "_waiting",
        "node_runner",
        "shared",
        "waits",
    )
    task_name = None

    def __init__(
        self, node_runner: InMemoryRunner, node_context: NodeContext, slots: Semaphore | None
    ) -> None:
        self.node_runner, self.shared = node_runner, node_runner.shared
        self._node_context, self._slots = node_context, slots
        self._has_slot = False
        self.waits = self._waiting = 0

    async def take_slot(self) -> None:
        if self._slots is not None and not self._has_slot:
            await self._slots.acquire()
            self._has_slot = True

    def give_up_slot(self) -> None:
        if self._slots is not None and self._has_slot:
            self._has_slot = False
            self._slots.release()

    @contextlib.asynccontextmanager
    async def waiting(self, idle: bool) -> AsyncIterator[None]:
        """Free the node's slot for the block. With `idle`, it does not count as executing."""
        self._waiting += 1
        if self._waiting == 1:
            self.give_up_slot()
            self.node_runner.count(-idle)
        try:
            yield
        finally:
            self._waiting -= 1
            if not self._waiting:
                self.node_runner.count(idle)
        if not self._waiting:
            # What the wait has taken must not be lost to a cancellation that comes now.
            with shielded():
                await self.take_slot()

    async def call(self, command: Command) -> Entry:
        if not self.node_runner.loop.is_here:
            # The caller is a node or a task that has a `backend` of its own.
            return await call_on(self.node_runner.loop, functools.partial(self.call, command))
        if isinstance(command, Ask):
            async with self.waiting(idle=False):
                question = (
                    command.question_id
                    or f"{self._node_context.id}-{len(self.node_runner.questions)}"
                )
                await self.node_runner.ask(question, codec.load(command.arguments[0]))
        if isinstance(command, Wait) and command.name == "sleep":
            (until,) = command.conditions
            assert isinstance(until, After)
            async with self.waiting(idle=True):
                await anyio.sleep(max(0, until.seconds - until.absolute * time.time()))
            entry = Entry(0, Kind.RECEIVED, 0, 0)
        else:
            task_context = await self.node_runner.task_context()
            async with self.waiting(idle=isinstance(command, (Wait, SendMessage))):
                entry = await task_context.call(command)
        self.waits += isinstance(command, Wait)
        return entry

    def notify(self, notice: Notice) -> None:
        if isinstance(notice, Close):
            self.node_runner.close_channel(notice)
        elif isinstance(notice, Emit):
            self._node_context.write("custom", codec.load(notice.value))

    async def fail(self, error: Exception) -> None:
        raise error

    def inspect(self, query: Callable[[], T], now: float) -> T:
        return query()

    def info(self) -> Info:
        attempt, key = self._node_context.attempt, self._node_context.key
        if (in_task := ATTEMPT.get()) is not None and in_task[0] is self:
            _, attempt, key = in_task
        return Info(self.shared.run_id, False, None, attempt, key, self.waits)

    def time(self) -> float:
        return time.time()

    def random(self) -> random.Random:
        return random.Random()
