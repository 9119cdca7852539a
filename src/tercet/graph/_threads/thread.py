"""A thread as one call sees it: a series of runs, which are its turns, on a shared engine.

A call either starts a turn, which becomes the thread's head atomically, or continues the current
one. Whatever can be wrong with a call is found before anything is written.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import weakref
from collections.abc import AsyncIterator, Mapping
from typing import Any, cast

import attrs

from tercet._dsl.channels import Channel
from tercet._dsl.concurrency import reraise
from tercet._dsl.context import BRIDGE, CURRENT
from tercet._engine.extension import Caller, Engine, RunDetail, RunQuestion, Series, TreeStatus
from tercet._errors import InvalidArgument, RunNotFound
from tercet._journal import codec
from tercet.graph._execution.config import CALLING, GraphCall, merge_configs
from tercet.graph._execution.graph_runner import GraphRunner
from tercet.graph._execution.node_context import NODE_CONTEXT
from tercet.graph._execution.stream import StreamListener
from tercet.graph._model.copy_on_read import ATOMS
from tercet.graph._model.stamps import Stamp
from tercet.graph._threads import recovery
from tercet.graph._threads.naming import RECORDED, recording
from tercet.graph._threads.savers import Saver
from tercet.graph._threads.stored import Position, StoredThread, thread_key, turns_of
from tercet.graph._threads.turn import CONTROL, Request, Turn
from tercet.graph._threads.workflow import GraphWorkflow
from tercet.graph._types import Command, Values
from tercet.stores._protocol import Operation, RunRow, Status


@contextlib.asynccontextmanager
async def open_thread(
    workflow: GraphWorkflow, saver: Saver, call: GraphCall
) -> AsyncIterator[Thread]:
    """Open the thread that the call's config names."""
    thread_key(call.config)
    async with saver._engines.use(saver) as engine:
        yield Thread(workflow, saver, engine, call)


class Thread:
    """One call's access to a thread. `series` has the operations that need nothing of graphs."""

    def __init__(
        self, workflow: GraphWorkflow, saver: Saver, engine: Engine, call: GraphCall
    ) -> None:
        self.graph, self.saver, self.call = workflow.graph, saver, call
        self.key = thread_key(call.config)
        self.series = Series(engine, self.key, workflow)
        self.stored = StoredThread(self.graph, self.series.store, call.config)
        self.id, self.reader = self.stored.id, self.stored.reader
        #: Whether its nodes get a config or a context that no worker could give them.
        self.is_private = workflow.recover_context is None and recovery.has_context(call)
        self._workflow = workflow
        #: The call as it was made.
        self._given = call
        #: If the call recovers its context: the id of the turn that it came from, or "" for none.
        self._recovered_from: str | None = None
        #: The context variables that `executing` lends to turns.
        self._variables = contextvars.Context()
        #: What this call writes about itself, and what the turn that it continues has already.
        self._record = self._old_record = recovery.CallRecord()
        #: The id and the mail of the turn that `_old_record` was read from.
        self._record_read_at: tuple[str, int] | None = None

    async def latest(self) -> Position:
        return await self.series.read(self.stored.latest)

    async def locate(self) -> Position:
        position = await self.series.glance(self.stored.locate)
        row = position.live[0] if position.live else position.head
        if row is not None and self._recovered_from not in (None, row.id):
            # The thread has gone on to another turn, which must not get the last one's context.
            await self._recover_from(row)
            self._variables.run(CALLING.set, (self.key, self.call))
            recover = self._workflow.recover_context
            self._record = recovery.record_of(self.call, recover, self.series.dump)
        return position

    async def turns(self) -> tuple[RunRow | None, list[RunRow]]:
        return await self.series.read(turns_of, self.series.store, self.key)

    async def recover_context(self, input: Any) -> None:
        """A call that continues a turn and brings no context gets that turn's, if it is known."""
        is_new = input is not None and not isinstance(input, Command)
        if self._workflow.recover_context is None or is_new or recovery.has_context(self.call):
            return
        head, live = await self.turns()
        self._given, self._recovered_from = self.call, ""
        if head is not None:
            await self._recover_from(live[0] if live else head)

    async def _recover_from(self, row: RunRow) -> None:
        recover, store = self._workflow.recover_context, self.series.store
        known = await self.series.read(recovery.recovered_call, self.graph, store, row, recover)
        config = merge_configs(known.config, self._given.config)
        self.call = attrs.evolve(self._given, config=config, context=known.context)
        self._recovered_from = row.id

    # Executing.

    def _caller(self, call: GraphCall | None, **options: Any) -> Caller:
        """With no `call`, turns execute as they would on a worker."""
        variables = contextvars.copy_context() if call else contextvars.Context()
        # A task or a node may be the caller, and what this thread does is no part of its run.
        for variable in (CURRENT, NODE_CONTEXT, BRIDGE):
            variables.run(variable.set, None)
        variables.run(CALLING.set, None if call is None else (self.key, call))
        rebind = functools.partial(_rebind, variables)
        return Caller(self._workflow, self.graph.spawned, variables, on_continue=rebind, **options)

    def executing(
        self, durability: str | None = None, background: bool = False
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """For the block, the thread's turns execute with this call's config, context and stream."""
        if self.is_private:
            self._refuse_queues()
        recover = self._workflow.recover_context
        self._record = recovery.record_of(self.call, recover, self.series.dump)
        listener = self.call.listener
        assert listener is not None
        caller = self._caller(
            self.call,
            is_private=self.is_private,
            is_streaming=listener.has_reader,
            is_background=background,
            durability=durability,
            on_emit=listener.emitted if listener.has_reader else None,
            on_failure=listener.retract,
            on_wanted=listener.displace,
        )
        self._variables = caller.variables
        if listener.has_reader:
            return self._streaming(caller, listener)
        listener.report_to(self.series)
        return self.series.executing(caller)

    @contextlib.asynccontextmanager
    async def _streaming(self, caller: Caller, listener: StreamListener) -> AsyncIterator[None]:
        with self.saver._streaming(self.key, listener):
            async with self.series.executing(caller):
                listener.report_to(self.series)
                yield

    def executing_quietly(
        self, *, runs_tasks: bool
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """Like `executing`, with no stream, for a turn that this call only edits or cancels."""
        call = attrs.evolve(self.call, listener=None, runners=[])
        caller = self._caller(call, runs_tasks=runs_tasks, is_private=self.is_private)
        return self.series.executing(caller)

    def executing_as_worker(
        self, runs_tasks: bool = True
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """Like `executing`, for the turn of another caller, which has gone."""
        self._workflow._hooks.on_serve(self.series.store)
        return self.series.executing(self._caller(None, runs_tasks=runs_tasks, is_background=True))

    def _refuse_queues(self) -> None:
        if (name := self._workflow.subgraph_on_a_queue) is not None:
            raise InvalidArgument(
                f"Subgraph {name!r} runs on another queue, whose workers would not have this "
                "call's context or the keys in its config. Compile the graph with "
                "recover_context='stored', or with a function that rebuilds them."
            )

    async def may_lend_to(self, row: RunRow) -> bool:
        """Whether a turn that another call has queued is to run with this call's context."""
        if RunDetail.of(row).needs_caller:
            return True
        record = await self.series.read(recovery.read_record, self.series.store, row.id)
        has_recovered = self._recovered_from is not None and recovery.has_context(self.call)
        return not (has_recovered or record.keys() & {"stored", "rebuilt"})

    async def keep_stream_of(self, row: RunRow) -> None:
        """Go on storing the stream modes that a live turn stores, for whoever has joined it."""
        self._record_read_at = row.id, row.mail
        if (record := self.reader.record_at(self._record_read_at)) is None:
            record = await self.series.glance(recovery.read_record, self.series.store, row.id)
        self._old_record = record
        if modes := self._old_record.get("stream"):
            assert self.call.listener is not None
            self.call.listener.store_too(modes)
            self._record["stream"] = sorted(self.call.listener.stored)

    @property
    def has_new_record(self) -> bool:
        return self._record != self._old_record

    def _extras(self, run_id: str) -> list[Operation]:
        return [recovery.writing(run_id, self._record)] if self.has_new_record else []

    def turn(self, position: Position, **fields: Any) -> Turn:
        salt = self.series.token(4) if "input" in fields else position.thread_state.salt
        if metadata := self.call.config.get("metadata"):
            metadata = {key: value for key, value in metadata.items() if type(value) in ATOMS}
        turn = {"after": position.after, "metadata": metadata, "salt": salt, **fields}
        kept = {key: value for key, value in turn.items() if value or key in ("input", "entry")}
        return cast(Turn, kept)

    async def start(
        self,
        head: RunRow | None,
        turn: Turn,
        durability: str,
        queued: bool = False,
        kept: codec.Json = None,
    ) -> RunRow | None:
        """Start a turn after `head`. Returns None if another turn has become the head."""
        what = "the input" if "input" in turn else "the update"
        arguments = self.series.dump([[None, {"turn": turn}], {}], what)
        self._old_record = {}
        workflow, store = self._workflow, self.series.store
        recorded = RECORDED.get(store) or RECORDED.setdefault(store, weakref.WeakSet())
        naming = [recording(self.graph)] if workflow.unnamed and workflow not in recorded else []

        def extras(run_id: str) -> list[Operation]:
            return [*self._extras(run_id), *naming]

        run = await self.series.start(head, arguments, durability, extras, queued=queued, kept=kept)
        if run is not None and naming:
            recorded.add(workflow)
        return run

    async def request(
        self, status: TreeStatus, request: Request | None, answers: Mapping[RunQuestion, Any]
    ) -> bool:
        """Post a request and answers to a live turn, all or none. False if the turn has changed."""
        row, series = status.rows[0], self.series
        messages = {} if request is None else {CONTROL: series.dump(request, "the update")}
        if not await series.deliver(status, messages, answers, "the resume value", self._extras):
            return False
        if answers and len(status.rows) == 1 and self._record_read_at == (row.id, row.mail):
            # A batch with answers is refused if the turn has had other mail since `row`.
            mail = row.mail + len(messages) + len(answers)
            self.reader.keep_record((row.id, mail), self._record)
        return True

    def paused_in_memory(self) -> tuple[TreeStatus, GraphRunner] | None:
        """The turn that was last answered here, and its runner, if it is paused in memory.

        Another process may have changed the turn since. `request` then returns False.
        """
        if self._recovered_from is not None or self.stored.checkpoint_id is not None:
            return None
        if (paused := self.series.paused_here(self.reader.last_answered)) is None:
            return None
        status, variables = paused
        calling = variables.get(CALLING)
        return (status, calling[1].runners[0]) if calling and calling[1].runners else None

    async def cancel(self, row: RunRow, *, superseded: bool) -> Status:
        """End a live turn, wait for its clean-up, and return the status that it ends with."""
        detail = RunDetail.of(row)
        has_left = detail.needs_caller == "left"
        needs_context = detail.needs_caller and not (has_left and detail.contextless)
        async with self.executing_quietly(runs_tasks=self.is_private or not needs_context):
            # A node that was cut short when its caller left starts again only to undo its work.
            return await self.series.cancel(row, superseded=superseded or has_left)

    def stamp(self) -> Stamp:
        """The time and the random seed that reducers see for an update that the caller makes."""
        return [round(self.series.now(), 6), self.series.token(8)]

    def check_storable(self, updates: list[Values]) -> None:
        for update in updates:
            for key, value in update.items():
                self.series.dump(value, f"the value of {key!r}")

    async def explain_deletion(self, run_id: str) -> None:
        """Call this after a `RunNotFound`. If this turn is what has gone, it raises to say why."""
        if not await self.series.read(self.series.store.get, [run_id]):
            raise RunNotFound(
                f"Turn {run_id!r} is gone, because thread {self.id!r} has been deleted."
            ) from None

    async def raise_failure(self, status: TreeStatus) -> None:
        """Raise the error that ended or holds a turn, if there is one.

        If a node raised it in this call, raise that very exception and not the journal's copy.
        """
        for row in status.rows:
            if row.status in (Status.FAILED, Status.CANCELLED, Status.HELD):
                try:
                    await self.series.run(row).result()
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

    async def send(self, channel: Channel[Any] | str, value: Any) -> None:
        """Send to the current turn. With none, the message waits in the head's inbox."""
        series = self.series
        series.check_message(channel, value)
        while True:
            head, live = await self.turns()
            if head is None:
                # An empty turn gives a new thread an inbox.
                async with self.executing_quietly(runs_tasks=False):
                    if first := await self.start(None, Turn(), "sync"):
                        await series.wait_settled(first)
            elif await series.send(live[0] if live else head, channel, value):
                return


def _rebind(variables: contextvars.Context, earlier: contextvars.Context) -> bool:
    """Have a turn that an earlier call has left in memory go on with this call, if it can."""
    now, calling = variables.get(CALLING), earlier.get(CALLING)
    if now is None or calling is None or not calling[1].runners:
        return False
    call = now[1]
    call.runners[:] = calling[1].runners
    for runner in call.runners:
        runner.rebind(call)
    return True


def with_listener(call: GraphCall) -> GraphCall:
    """A call on a thread always has a listener, since its turn may be storing chunks."""
    if call.listener is not None:
        return call
    return attrs.evolve(call, listener=StreamListener((), False))
