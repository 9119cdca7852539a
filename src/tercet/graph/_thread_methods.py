"""The methods of `CompiledGraph` that start, read, edit and manage its threads.

A blocking method that needs an engine runs its async form on the loop that the saver's calls share.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any, Literal, TypeVar, get_args

from tercet._dsl.bridge import call_blocking, call_in_thread, run_blocking
from tercet._dsl.channels import Channel
from tercet._dsl.context import BRIDGE, CURRENT, WorkflowContext
from tercet._dsl.loop import Loop
from tercet._dsl.options import (
    Backend,
    Durability,
    check_choice,
    check_count,
)
from tercet._engine.extension import Engine, open_engine, send_through
from tercet._errors import InvalidArgument
from tercet._machine.frames import misuse
from tercet.graph._execution.config import GraphCall, coerce_context, merge_configs, run_options_of
from tercet.graph._execution.stream import StreamListener, own_loop
from tercet.graph._model.definition import Graph
from tercet.graph._stream_types import StreamModes
from tercet.graph._threads import history
from tercet.graph._threads.edits import checked_steps
from tercet.graph._threads.handles import AsyncTurn, Turn, start_turn
from tercet.graph._threads.joining import STORED_MODES
from tercet.graph._threads.listing import ThreadInfo, ThreadStatus, list_threads
from tercet.graph._threads.savers import Saver
from tercet.graph._threads.stored import StoredThread
from tercet.graph._threads.thread import Thread, open_thread
from tercet.graph._threads.update_state import update_state
from tercet.graph._threads.workflow import (
    GraphWorkflow,
)
from tercet.graph._types import (
    Config,
    StateSnapshot,
    StateUpdate,
)
from tercet.stores._protocol import RunRow, Status

T = TypeVar("T")
OnBusy = Literal["reject", "enqueue", "interrupt", "rollback"]


class ThreadMethods:
    checkpointer: Saver | None
    config: dict[str, Any]
    _graph: Graph
    _workflow: GraphWorkflow
    _backend: Backend

    @contextlib.asynccontextmanager
    async def open(self, **options: Any) -> AsyncIterator[Engine]:
        """Keep an engine open for this graph's threads, for as long as the `async with` lasts.

        Calls work without this. Use it in a server's lifespan: the engine finishes the turns that
        a crash or a deploy has cut short, and those that are answered from the command line or the
        inspector. Leaving the block gives the nodes under way time to finish.

        Args:
            **options: The keyword arguments of `tercet.open_engine`, such as `grace`.

        Raises:
            InvalidArgument: The graph has no checkpointer.
        """
        async with open_engine(await self._saver._opened(), [self._workflow], **options) as engine:
            yield engine

    def _refuse_blocking(self) -> None:
        if CURRENT.get() is not None and BRIDGE.get() is None:
            raise misuse(
                "A graph's blocking methods cannot be called from a workflow, or from an async "
                "task or node. Use the async form, as in `await app.ainvoke(...)`."
            )

    def _block(self, function: Callable[[], Awaitable[T]]) -> T:
        self._refuse_blocking()
        if (bridge := BRIDGE.get()) is not None:
            result: T = bridge(function)
            return result
        if self.checkpointer is not None:
            with self._other_loop() as loop:
                if not loop.is_here:
                    return call_blocking(loop, function)
        return run_blocking(function, self._backend)

    def _other_loop(self) -> contextlib.AbstractContextManager[Loop]:
        if (saver := self.checkpointer) is None:
            return own_loop(self._backend)
        return saver._engines.loop_for_blocking(saver, self._backend)

    @property
    def _saver(self) -> Saver:
        if self.checkpointer is None:
            raise InvalidArgument(
                "No checkpointer set: only a graph compiled with one has threads."
            )
        return self.checkpointer

    def _thread(self, config: Config) -> contextlib.AbstractAsyncContextManager[Thread]:
        return open_thread(self._workflow, self._saver, self._call(config))

    def _call(
        self, config: Config, context: Any = None, listener: StreamListener | None = None
    ) -> GraphCall:
        if isinstance(CURRENT.get(), WorkflowContext):
            raise misuse("Workflow code cannot use a thread, which may change. Do it in a task.")
        context = coerce_context(self._graph, context)
        return GraphCall(merge_configs(self.config, config), context, self._graph.store, listener)

    def _read(self, function: Callable[..., T], config: Config, *args: Any) -> T:
        """Call a function that reads a thread from its store."""
        self._refuse_blocking()
        thread = StoredThread(self._graph, self._saver.store, merge_configs(self.config, config))
        return function(thread, *args)

    async def _aread(self, function: Callable[..., T], config: Config, *args: Any) -> T:
        call, store = self._call(config), await self._saver._opened()
        thread = StoredThread(self._graph, store, call.config)
        await self._saver._wait_for_dropped_streams(thread.key)
        if store.medium == "network":
            return await call_in_thread(functools.partial(function, thread, *args))
        await Loop().library.lowlevel.checkpoint()
        return function(thread, *args)

    async def astart(
        self,
        input: Any,
        config: Config,
        *,
        context: Any = None,
        stream_mode: StreamModes = STORED_MODES,
        durability: Durability | None = None,
        on_busy: OnBusy = "reject",
        interrupt_before: Sequence[str] | str | None = None,
        interrupt_after: Sequence[str] | str | None = None,
    ) -> AsyncTurn:
        """The async form of `start`. The turn executes on the caller's event loop."""
        check_choice(durability, "durability", None, "sync", "async", "exit")
        check_choice(on_busy, "on_busy", "reject", "enqueue", "interrupt", "rollback")
        call = self._call(config, context, StreamListener((), False, stream_mode))
        run_options = run_options_of(self._graph, call.config, interrupt_before, interrupt_after)
        workflow, saver = self._workflow, self._saver
        row = await start_turn(workflow, saver, call, input, run_options, durability, on_busy)
        assert row is not None
        return AsyncTurn(workflow, saver, call, run_options, row.id)

    def start(
        self, input: Any, config: Config, *, stream_mode: StreamModes = STORED_MODES, **options: Any
    ) -> Turn:
        """Begin a turn, and return a handle on it as soon as its input is stored.

        The turn goes on in the background, with no caller. If the process ends first, an engine
        from `open`, or a call with None as its input, continues the turn.

        Args:
            input: As for `invoke`.
            config: As for `invoke`.
            **options: The keyword arguments of `invoke`, apart from this one.

        Keyword Args:
            stream_mode: The modes whose chunks are stored, for `Turn.stream` to read from any
                process. The default is `"updates"`, `"messages"` and `"custom"`.

        Raises:
            RunBusy: The thread is busy, and `on_busy` is `"reject"`.
            InvalidUpdateError: The input cannot be applied to the state.

        Example::

            from tercet.graph import START, InMemorySaver, StateGraph

            def greet(state, writer):
                writer("Hello")
                return {"greeted": True}

            app = StateGraph().add_node(greet).add_edge(START, "greet").compile(InMemorySaver())
            turn = app.start({}, {"thread_id": "ada"})
            assert [chunk.data for chunk in turn.stream(stream_mode="custom")] == ["Hello"]
            assert turn.result() == {"greeted": True}
        """
        options["stream_mode"] = stream_mode
        return Turn(self._block(functools.partial(self.astart, input, config, **options)), self)

    async def aget_turn(
        self, config: Config, id: str | None = None, *, context: Any = None
    ) -> AsyncTurn | None:
        """The async form of `get_turn`."""
        return self._handle(await self._aread(StoredThread.find_turn, config, id), config, context)

    def get_turn(
        self, config: Config, id: str | None = None, *, context: Any = None
    ) -> Turn | None:
        """Return a handle on a thread's current turn, or on its last if none is live.

        Returns None if the thread has no such turn.

        Args:
            config: Names the thread. Nodes get its other keys if the handle answers an interrupt.
            id: The `id` of a particular turn, which may be queued or may have ended.
            context: What nodes get as `runtime.context` if the handle answers an interrupt.
        """
        turn = self._handle(self._read(StoredThread.find_turn, config, id), config, context)
        return None if turn is None else Turn(turn, self)

    def _handle(self, row: RunRow | None, config: Config, context: Any) -> AsyncTurn | None:
        call = self._call(config, context)
        run_options = run_options_of(self._graph, call.config)
        return (
            None
            if row is None
            else AsyncTurn(self._workflow, self._saver, call, run_options, row.id)
        )

    async def acancel(self, config: Config, *, context: Any = None) -> int:
        """The async form of `cancel`."""
        async with open_thread(self._workflow, self._saver, self._call(config, context)) as thread:
            await thread.recover_context(None)
            _, live = await thread.turns()
            endings = [await thread.cancel(row, superseded=False) for row in reversed(live)]
        return endings.count(Status.CANCELLED)

    def cancel(self, config: Config, *, context: Any = None) -> int:
        """Cancel a thread's current and queued turns, and return how many that was.

        This waits until they have ended. The thread keeps what they have finished.

        Args:
            config: Names the thread.
            context: What nodes get as `runtime.context`, if they run again in order to clean up.
        """
        return self._block(functools.partial(self.acancel, config, context=context))

    async def alist_threads(
        self, status: ThreadStatus | None = None, limit: int | None = 100, after: object = None
    ) -> list[ThreadInfo]:
        """The async form of `list_threads`."""
        return await call_in_thread(functools.partial(self.list_threads, status, limit, after))

    def list_threads(
        self, status: ThreadStatus | None = None, limit: int | None = 100, after: object = None
    ) -> list[ThreadInfo]:
        """Return a `ThreadInfo` for each of the checkpointer's threads, latest turn first.

        Args:
            status: Only threads with this `ThreadInfo.status`.
            limit: The most threads to return, or None for all of them.
            after: To get the next page, pass the id of the last thread of the previous page.
        """
        check_choice(status, "status", None, *get_args(ThreadStatus))
        if limit is not None:
            check_count(limit, "limit")
        return list_threads(self._saver.store, status, limit, None if after is None else str(after))

    async def aget_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """The async form of `get_state`."""
        return await self._aread(history.state_of, config, subgraphs)

    def get_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """Return a `StateSnapshot` of a thread. No node runs.

        Args:
            config: Names the thread. If it has a `checkpoint_id`, the snapshot is of that
                checkpoint, and otherwise of the latest state.
            subgraphs: Give each of the snapshot's `tasks` that is a live subgraph its own snapshot,
                as `state`.
        """
        return self._read(history.state_of, config, subgraphs)

    async def aget_state_history(
        self,
        config: Config,
        *,
        filter: dict[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[StateSnapshot]:
        """The async form of `get_state_history`, to use with `async for`."""
        for snapshot in await self._aread(history.history, config, filter, before, limit):
            yield snapshot

    def get_state_history(self, config: Config, **options: Any) -> Iterator[StateSnapshot]:
        """Iterate over a `StateSnapshot` for each of a thread's checkpoints, newest first.

        The checkpoints of all the thread's forks are included.

        Args:
            config: Names the thread.
            **options: Any of the keyword arguments below.

        Keyword Args:
            filter: Only checkpoints whose `metadata` has these keys and values.
            before: Only checkpoints older than the one that this config names.
            limit: The most snapshots to return.
        """
        return iter(self._read(functools.partial(history.history, **options), config))

    async def aupdate_state(
        self, config: Config, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> dict[str, Any]:
        """The async form of `update_state`."""
        return await self.abulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    def update_state(
        self, config: Config, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> dict[str, Any]:
        """Apply an update to a thread's state, and return the config of the new checkpoint.

        Args:
            config: Names the thread, or with a `checkpoint_ns` one of its subgraphs. With an older
                `checkpoint_id`, the update forks the thread from that checkpoint.
            values: The update, which goes through the reducers as a node's update does.
            as_node: Treat the update as this node's result, so that the graph goes on along that
                node's edges. `END` drops the unfinished nodes, `"__input__"` stores `values` as new
                input without running it, and `"__copy__"` forks the thread with nothing changed.
            task_id: The `id` of the one among a snapshot's `tasks` that the update stands for.

        Raises:
            InvalidUpdateError: The update cannot be applied, `as_node` is not a node, or `as_node`
                is needed because several nodes finished last.
            RunBusy: The update would fork a thread that is busy.
        """
        return self._block(functools.partial(self.aupdate_state, config, values, as_node, task_id))

    async def abulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> dict[str, Any]:
        """The async form of `bulk_update_state`."""
        steps = checked_steps(supersteps)
        async with self._thread(config) as thread:
            return await update_state(thread, steps)

    def bulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> dict[str, Any]:
        """Apply several updates as `update_state` does, and return the last checkpoint's config.

        If any of the updates is refused, none is stored.

        Args:
            config: As for `update_state`.
            supersteps: A list of `StateUpdate` for each checkpoint to make. The updates in one list
                count as the results of nodes that ran side by side, so each needs an `as_node`.

        Raises:
            InvalidUpdateError: As for `update_state`, or two updates in one list write to a key
                that has no reducer.
            RunBusy: As for `update_state`.
        """
        return self._block(functools.partial(self.abulk_update_state, config, supersteps))

    async def asend(self, config: Config, channel: Channel[T] | str, value: T) -> None:
        """The async form of `send`."""
        await send_through(self._thread(config), lambda thread: thread.send(channel, value))

    def send(self, config: Config, channel: Channel[T] | str, value: T) -> None:
        """Store a message on one of a thread's channels, whether or not the thread is running.

        The message stays until a node receives it, in this turn or a later one.

        Args:
            config: Names the thread.
            channel: The channel, or its name.
            value: The message.

        Raises:
            CodecError: The message cannot be stored, or does not fit the channel's type.
        """
        self._block(functools.partial(self.asend, config, channel, value))
