"""Handles on a turn, for one that goes on with no caller. They hold nothing open between calls."""

from __future__ import annotations

import contextlib
import functools
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, Protocol, TypeVar

import anyio
import attrs

from tercet._dsl.channels import Channel
from tercet._dsl.loop import Loop
from tercet._engine.extension import (
    Engine,
    RunDetail,
    TreeStatus,
    not_found,
    parse_position,
    send_through,
)
from tercet._errors import RunFinished, RunNotFound, UsageError
from tercet.graph._execution.config import GraphCall
from tercet.graph._execution.langchain import trace_of
from tercet.graph._execution.stream import GraphStream, StreamListener, blocking
from tercet.graph._model.schema import with_interrupts
from tercet.graph._scheduling.base import RunOptions
from tercet.graph._stream_types import StreamModes
from tercet.graph._threads.busy import is_looked_after
from tercet.graph._threads.interrupts import interrupts_of
from tercet.graph._threads.invoke import ThreadCall
from tercet.graph._threads.joining import ChunkReader
from tercet.graph._threads.orphans import Orphan, outlast_outages
from tercet.graph._threads.recovery import has_context
from tercet.graph._threads.savers import Saver
from tercet.graph._threads.snapshots import current_values
from tercet.graph._threads.stored import Position
from tercet.graph._threads.thread import Thread, open_thread
from tercet.graph._threads.workflow import GraphWorkflow
from tercet.graph._types import Command
from tercet.stores._protocol import ENDED, RunRow, Status

T = TypeVar("T")
_log = logging.getLogger("tercet")

#: Seconds for which a turn may have no owner while it passes from a worker to a caller.
_HANDOVER = 1.0


async def start_turn(
    workflow: GraphWorkflow,
    saver: Saver,
    call: GraphCall,
    input: Any,
    run_options: RunOptions,
    durability: str | None,
    on_busy: str,
    only: str | None = None,
) -> RunRow | None:
    """Store the input, and execute its turn in the background. None if there is no turn at all."""
    stored = Loop().library.Event()
    outcomes: list[RunRow | Exception | None] = []

    # The handle keeps the caller's config, and this turn's has the callbacks of its own span.
    call = attrs.evolve(call, config=dict(call.config))

    async def attend(thread: Thread) -> Any:
        await thread.recover_context(input)
        async with thread.executing(durability, background=True):
            invocation = ThreadCall(thread, run_options, durability or "sync", on_busy)
            begun = await invocation.begin(input, only)
            outcomes.append(begun.head if isinstance(begun, Position) else begun)
            stored.set()
            if isinstance(begun, Position):
                return None
            finish = functools.partial(invocation.finish, begun, input)
            values, interrupts = await outlast_outages(thread, begun, finish) or ({}, [])
        result = thread.graph.schema.result(values, True) if trace_of(call) else {}
        return with_interrupts(result, interrupts) if interrupts else result

    async def execute(engine: Engine) -> None:
        try:
            thread = Thread(workflow, saver, engine, call)
            run = functools.partial(attend, thread)
            if "langchain_core.callbacks.base" not in sys.modules:
                await run()
            else:
                from tercet.graph._threads.tracing import traced

                await traced(run, thread.graph, input, call, call.config, run_options, None)
        except Exception as error:
            # Once the input is stored, the handle learns of any failure from the store.
            outcomes.append(error)
            _log.debug("A turn in the background has stopped", exc_info=True)
        finally:
            outcomes.append(UsageError("The engine closed before the turn's input was stored."))
            stored.set()

    await saver._engines.start_background(saver, execute)
    await stored.wait()
    if isinstance(outcomes[0], Exception):
        raise outcomes[0]
    return outcomes[0]


class AsyncTurn:
    """A handle on one turn of a thread. Get one from `astart` or `aget_turn`.

    It works the same from any process. Cancelling one of its methods never stops the turn. If the
    turn has lost its process and needs no caller's context, waiting for it continues it here.

    Attributes:
        id: The id of the turn's run.
        thread_id: The id of its thread, as a string.
    """

    def __init__(
        self,
        workflow: GraphWorkflow,
        saver: Saver,
        call: GraphCall,
        run_options: RunOptions,
        run_id: str,
    ) -> None:
        self.id = run_id
        self.thread_id = str(call.config["configurable"]["thread_id"])
        self._workflow, self._saver, self._run_options = workflow, saver, run_options
        configurable = {**call.config["configurable"]}
        configurable.pop("checkpoint_id", None)
        self._call = attrs.evolve(call, config={**call.config, "configurable": configurable})
        #: By id, the turns that waiting on this handle has continued here.
        self._orphans: dict[str, Orphan] = {}

    def __repr__(self) -> str:
        return f"<turn {self.id!r} of thread {self.thread_id!r}>"

    @contextlib.asynccontextmanager
    async def _open(self) -> AsyncIterator[Thread]:
        async with open_thread(self._workflow, self._saver, self._call) as thread:
            try:
                yield thread
            except RunNotFound:
                await thread.explain_deletion(self.id)
                raise

    async def _row(self, thread: Thread) -> RunRow:
        rows = await thread.series.read(thread.series.store.get, [self.id])
        if self.id not in rows or rows[self.id].key != thread.key:
            raise not_found(self.id)
        return rows[self.id]

    async def _look(self, thread: Thread) -> TreeStatus:
        """The turn's status. If nobody is executing it, continue it here or say why not.

        A queued turn that has lost its process has nobody to watch the turns ahead of it, so this
        waits for those and treats them in the same way.
        """
        series = thread.series
        while True:
            row = await self._row(thread)
            if row.status is Status.RUNNING and row.owner is not None:
                return TreeStatus([row], [], False)
            status = await series.status(row)
            if status.is_settled or (is_looked_after(status.rows[0]) and not status.parked):
                return status
            _, live = await thread.turns()
            if status.rows[0] not in live:
                continue
            rows = live[: live.index(status.rows[0]) + 1]
            current = status if rows[0].id == self.id else await series.status(rows[0])
            first, watched = current.rows[0], [*current.rows, *rows[1:]]
            if first.status in ENDED:
                continue
            # A queued turn that has an owner also has a call that looks after those ahead of it.
            if not any(map(is_looked_after, rows[1:])):
                if stuck := (first if first.status is Status.HELD else current.parked):
                    with anyio.move_on_after(_HANDOVER):
                        await series.wait_for_change(watched)
                        continue
                    raise self._stuck(first, stuck)
                if not (first.owner or current.is_settled or RunDetail.of(first).needs_caller):
                    await self._continue(thread, first)
            if first.id == self.id:
                return status
            await series.wait_for_change(watched)

    async def _continue(self, thread: Thread, row: RunRow) -> None:
        if (orphan := self._orphans.get(row.id)) is None or orphan.has_stopped:
            orphan = Orphan(thread, row)
            await orphan.start()
            self._orphans[row.id] = orphan

    def _stuck(self, first: RunRow, stuck: RunRow) -> UsageError:
        if stuck.status is Status.HELD:
            why = "is held"
        elif RunDetail.of(stuck).needs_caller == "left":
            why = "waits for a caller, because its caller has left"
        else:
            why = "waits for a caller, because its config and context are not stored"
        behind = "" if first.id == self.id else f"is queued behind turn {first.id!r}, which "
        return UsageError(
            f"Turn {self.id!r} of thread {self.thread_id!r} {behind}{why}. To continue it, call "
            "`start(None, config, context=...)`."
        )

    async def status(self) -> Status:
        """Return the `tercet.Status` of the turn's run. A paused turn is `"waiting"`."""
        async with self._open() as thread:
            return (await self._row(thread)).status

    async def result(self) -> Any:
        """Wait until the turn ends or pauses, and return what `invoke` would, or raise its error.

        Raises:
            RunCancelled: The turn was cancelled.
            UsageError: The turn cannot go on until a caller continues it with its context.
        """
        async with self._open() as thread, thread.series.following():
            while not (status := await self._look(thread)).is_settled:
                await thread.series.wait_for_change(status.rows)
            await thread.raise_failure(status)
            _, thread_state = await thread.series.read(thread.reader.latest, status.rows[0])
        values = current_values(thread.graph, thread_state.graph_state)
        result = thread.graph.schema.result(values, True)
        interrupts = interrupts_of(status)
        return with_interrupts(result, interrupts) if interrupts else result

    def stream(
        self,
        after: str | None = None,
        *,
        stream_mode: StreamModes | None = None,
        subgraphs: bool = False,
    ) -> GraphStream:
        """Join the turn's stream: iterate over each `Chunk` that it has stored, and then new ones.

        Use it with `async for`. It ends when the turn ends or pauses, and raises as `result` does.
        A slow reader does not slow the turn, and leaving the loop does not stop it.

        Args:
            after: The `cursor` of the last chunk that you have. The default is the turn's start.
            stream_mode: The modes to yield, of those that the turn stores. The default is all.
            subgraphs: Also yield the chunks of subgraphs and of child runs.

        Raises:
            InvalidArgument: `after` is not a cursor of this turn. That is raised at once, so that a
                server can still refuse the request. The loop raises it if a mode is not stored.
        """
        if after is not None:
            parse_position(self.id, after)
        listener = StreamListener("custom", False)
        reader = ChunkReader(self.id, stream_mode, subgraphs)

        async def pass_on() -> None:
            async with self._open() as thread, thread.series.following():
                await reader.check_modes(thread)
                run = thread.series.run(await self._row(thread))
                async with run.stream(after, children=True) as events:
                    status = None
                    while True:
                        is_last = status is not None and status.is_settled
                        while (event := await events.poll(afresh=is_last)) is not None:
                            if (chunk := reader.chunk_of(event)) is not None:
                                listener.put((), "custom", chunk)
                                await listener.caught_up()
                        if status is not None and is_last:
                            return await thread.raise_failure(status)
                        if not (status := await self._look(thread)).is_settled:
                            await events.wait()

        return GraphStream(listener, pass_on)

    async def send(self, channel: Channel[T] | str, value: T) -> None:
        """Store `value` on the turn's `channel`, as `tercet.Run.send` does.

        Raises:
            RunFinished: The turn has ended. The graph's own `send` works at any time.
        """

        async def send(thread: Thread) -> None:
            await thread.series.run(await self._row(thread)).send(channel, value)

        await send_through(self._open(), send)

    async def call(self, name: str, *args: object, call_id: str | None = None) -> Any:
        """Call a handler that a node has opened with `open_rpc`, and return its result.

        `tercet.Run.call` describes `name`, `args`, `call_id` and the errors.
        """
        async with self._open() as thread:
            status = await self._look(thread)
            row = status.rows[0]
            if not status.is_settled or row.status in ENDED:
                return await thread.series.run(row).call(name, *args, call_id=call_id)
            # A paused turn has no caller to execute the handler, so this call does.
            self._check_context(row)
            await thread.recover_context(None)
            async with thread.executing_quietly(runs_tasks=True):
                await thread.series.take_up(status)
                return await thread.series.run(row).call(name, *args, call_id=call_id)

    async def answer(self, value: Any, id: str | None = None) -> None:
        """Answer an open interrupt. The turn then goes on in the background, in this process.

        Its nodes get the config and the context that this handle was made with.

        Args:
            value: What `interrupt` returns in the node.
            id: The `Interrupt.id`. It is needed only if several interrupts are open.

        Raises:
            UnknownName: No open interrupt has this id.
            UsageError: The turn has no open interrupt, or needs a context that this handle lacks.
            RunFinished: The turn has ended.
        """
        async with self._open() as thread:
            status = await thread.series.status(await self._row(thread))
            if status.rows[0].status in ENDED:
                raise RunFinished(f"Turn {self.id!r} has ended, so it takes no answer.")
            open = [each.id for each in interrupts_of(status)]
            if not open:
                raise UsageError(f"Turn {self.id!r} has no open interrupt to answer.")
            self._check_context(status.rows[0])
            # By id if possible, so that a repeated answer cannot go to the next interrupt.
            resume = value if id is None and len(open) > 1 else {id or open[0]: value}
            listener = StreamListener((), False)
            # The first call's span has this id.
            config = {key: each for key, each in self._call.config.items() if key != "run_id"}
            call = attrs.evolve(self._call, config=config, listener=listener, runners=[])
            command: Command[Any] = Command(resume=resume)
            await start_turn(
                self._workflow,
                self._saver,
                call,
                command,
                self._run_options,
                None,
                "reject",
                self.id,
            )

    def _check_context(self, row: RunRow) -> None:
        if RunDetail.of(row).needs_caller in ("context", "answer") and not has_context(self._call):
            raise UsageError(
                f"Turn {self.id!r} was given a context or config keys, which are not stored. Pass "
                "them to `get_turn`, or compile the graph with `recover_context`."
            )

    async def cancel(self) -> None:
        """Cancel the turn, and wait until it has ended. The thread keeps what it has finished."""
        async with self._open() as thread:
            if (row := await self._row(thread)).status not in ENDED:
                await thread.recover_context(None)
                await thread.cancel(row, superseded=False)


class Blocker(Protocol):
    """The part of `CompiledGraph` that runs async functions for a blocking caller."""

    def _block(self, function: Callable[[], Awaitable[T]]) -> T: ...

    def _other_loop(self) -> contextlib.AbstractContextManager[Loop]: ...


class Turn:
    """The blocking form of `AsyncTurn`, with the same methods. Get one from `start` or `get_turn`.

    Attributes:
        id: The id of the turn's run.
        thread_id: The id of its thread, as a string.
    """

    def __init__(self, turn: AsyncTurn, blocker: Blocker) -> None:
        self.id, self.thread_id = turn.id, turn.thread_id
        self._turn, self._blocker = turn, blocker

    def __repr__(self) -> str:
        return repr(self._turn)

    def status(self) -> Status:
        """The blocking form of `AsyncTurn.status`."""
        return self._blocker._block(self._turn.status)

    def result(self) -> Any:
        """The blocking form of `AsyncTurn.result`."""
        return self._blocker._block(self._turn.result)

    def stream(
        self,
        after: str | None = None,
        *,
        stream_mode: StreamModes | None = None,
        subgraphs: bool = False,
    ) -> Iterator[Any]:
        """The blocking form of `AsyncTurn.stream`. Use this one with `for`."""
        stream = self._turn.stream(after, stream_mode=stream_mode, subgraphs=subgraphs)
        return blocking(stream, self._blocker._other_loop())

    def send(self, channel: Channel[T] | str, value: T) -> None:
        """The blocking form of `AsyncTurn.send`."""
        self._blocker._block(functools.partial(self._turn.send, channel, value))

    def call(self, name: str, *args: object, call_id: str | None = None) -> Any:
        """The blocking form of `AsyncTurn.call`."""
        return self._blocker._block(
            functools.partial(self._turn.call, name, *args, call_id=call_id)
        )

    def answer(self, value: Any, id: str | None = None) -> None:
        """The blocking form of `AsyncTurn.answer`."""
        self._blocker._block(functools.partial(self._turn.answer, value, id))

    def cancel(self) -> None:
        """The blocking form of `AsyncTurn.cancel`."""
        self._blocker._block(self._turn.cancel)
