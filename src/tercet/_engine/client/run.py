"""`Run`: a handle on a run, which works the same from any process."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from datetime import UTC, datetime
from typing import Any, Generic, Literal, TypeVar, overload

import attrs

from tercet._dsl.channels import Channel, as_channel
from tercet._dsl.children import result_of
from tercet._dsl.discovery import channels_of
from tercet._dsl.loop import Flag
from tercet._dsl.options import checked_name
from tercet._dsl.publishing import Attribute
from tercet._dsl.signatures import dump
from tercet._dsl.starting import When, time_of
from tercet._engine.client.connection import ClientParts
from tercet._engine.client.joined import within
from tercet._engine.client.stream import Stream
from tercet._engine.client.tree_stream import TreeStream
from tercet._engine.messaging import declarations, key_messages, requests
from tercet._engine.messaging.answers import answer_message
from tercet._engine.messaging.declarations import fitted
from tercet._engine.messaging.sending import (
    MESSAGE_ID,
    Outgoing,
    check_posted,
    finished,
    read_document,
    see_through,
)
from tercet._engine.state import batches, failed_children
from tercet._engine.state.event_buffer import EventBuffer
from tercet._engine.state.messages import InboxMessage, RunDetail, has_yet_to_begin
from tercet._engine.state.published import status_document
from tercet._engine.state.questions import open_questions
from tercet._engine.state.routing import Routing
from tercet._engine.state.run_state import not_found
from tercet._engine.storage import roster
from tercet._engine.storage.journals import read_journal, with_series
from tercet._engine.storage.watcher import Watch
from tercet._engine.worker.deadlines import expire, expiry_of, report_cancellation
from tercet._errors import (
    InvalidArgument,
    JournalError,
    RunBusy,
    RunConflict,
    UnknownName,
    UsageError,
)
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import REQUESTS
from tercet._journal.entries import Entry, Origin, unseal
from tercet.stores._protocol import (
    ENDED,
    LIVE,
    Batch,
    ExpectHead,
    ExpectMail,
    Fence,
    Operation,
    Page,
    Put,
    Refusal,
    RunRow,
    Status,
)

R = TypeVar("R")
T = TypeVar("T")


@attrs.frozen(repr=False)
class Question:
    """A question that a run has opened with `ask`. `Run.questions` returns these.

    Attributes:
        id: What to pass to `Run.answer`.
    """

    id: str
    _payload: Json
    _shape: Json

    @property
    def payload(self) -> Any:
        """The value that the run passed to `ask`."""
        return codec.load(self._payload)

    def __repr__(self) -> str:
        return f"Question(id={self.id!r}, payload={codec.plain(self._payload)!r})"


class Run(Generic[R]):
    """A handle on a stored run, for waiting on it, talking to it and changing its course.

    Get one from `Client.start`, `Client.get` or `Client.list`. It works the same whichever process
    executes the run, for as long as its client or engine is open. Its methods raise `RunNotFound`
    if the run has been purged, and `StoreError` if the store cannot be read or written.

    Its properties say how the run was when this handle last read it, as `status` and `result` do.
    Times are in UTC.

    Attributes:
        id: The run's id.
        workflow: The name of the run's workflow.
        key: The key that the run was started with, or None.
        parent: The id of the run that spawned this one, or None.
    """

    id: str
    workflow: str
    key: str | None
    parent: str | None

    def __init__(self, client: ClientParts, row: RunRow, origin: Origin | None = None) -> None:
        self.id = row.id
        self.workflow = row.lane.workflow
        self.key = row.key
        self.parent = row.parent
        #: The row as it was when last read.
        self._row = row
        self._origin = origin
        self._client = client
        self._access = client._access
        self._watcher = client._watcher

    def __repr__(self) -> str:
        return f"<run {self.id!r} of {self.workflow}>"

    def _through(self, client: ClientParts) -> Run[R]:
        """A handle on the same run, which uses another client."""
        return Run(client, self._row, self._origin)

    async def _read(self, **parts: int) -> Page:
        page = await self._access.read(self._access.store.read, self.id, **parts)
        if page is None:
            raise not_found(self.id)
        self._row = page.row
        return page

    async def _look(self) -> RunRow:
        """Read the row. A run that has missed its deadline is ended here, if no worker has."""
        row = (await self._read()).row
        if row.detail and expiry_of(row) <= self._access.clock():
            await expire(self._access, self._watcher, self._client._tracer, self.id)
            return (await self._read()).row
        return row

    async def _changed(self, watch: Watch) -> None:
        """Wait until the run may have changed, which it also does by missing its deadline."""
        timers, row = self._access.driver.timers, self._row
        if row.detail and (left := expiry_of(row) - self._access.clock()) < math.inf:
            # If the time has passed, a worker has the run by now, or its journal is damaged.
            timers.set(watch.set, left if left > 0 else self._watcher.poll)
        try:
            await watch.wait()
        finally:
            timers.clear(watch.set)

    @property
    def priority(self) -> int:
        """The priority that the run was started with, or has inherited."""
        return self._row.priority

    @property
    def attributes(self) -> dict[str, Attribute]:
        """The attributes from `Client.start` and `set_attributes`."""
        return dict(self._row.attributes)

    @property
    def created(self) -> datetime:
        """When the run was stored."""
        return datetime.fromtimestamp(self._row.created, UTC)

    @property
    def not_before(self) -> datetime | None:
        """When the run's `delay` is over, if it has one."""
        return _datetime(RunDetail.of(self._row).not_before)

    @property
    def started(self) -> datetime | None:
        """When the run's code began. None if it has not, or began under tercet 0.1."""
        return _datetime(RunDetail.of(self._row).started)

    @property
    def updated(self) -> datetime:
        """When the run's status, or what it waits for, last changed."""
        return datetime.fromtimestamp(self._row.updated, UTC)

    @property
    def ended(self) -> datetime | None:
        """When the run completed, failed or was cancelled, or None if it is live."""
        return self.updated if self._row.status in ENDED else None

    @property
    def deadline(self) -> datetime | None:
        """When the run is to be cancelled, if it has a deadline."""
        return _datetime(RunDetail.of(self._row).deadline)

    # How it is doing.

    async def status(self) -> Status:
        """Return the run's current `Status`."""
        return (await self._look()).status

    async def published_status(self) -> Any:
        """Return what the run last passed to `publish_status`, or None. This needs no worker."""
        return codec.load(await self._published_status())

    async def _published_status(self) -> Json:
        document = await read_document(self._access, status_document(self.id))
        await self._read()
        return document and codec.from_text(document.text)

    async def result(self) -> R:
        """Wait for the run to end, and return the workflow's result.

        If the workflow raised an exception, this raises a copy of it. If the run is held, this
        raises the reason at once, such as a `NondeterminismError`. Cancelling this call does not
        cancel the run.

        Raises:
            RunCancelled: The run was cancelled.
            DeadlineExceeded: Its deadline cancelled it. This is a kind of `RunCancelled`.
        """
        last = await self._last_entry()
        workflow = self._client._workflow_of(self._row.lane)
        hint = workflow._signature.returns if workflow else Any
        return result_of(self.id, last.kind, last.data, hint)  # type: ignore[no-any-return]

    async def _last_entry(self) -> Entry:
        with self._watcher.watch(self.id) as watch:
            while True:
                run = self._client._local.view(self.id)
                if run is None:
                    row = await self._look()
                    if row.status is Status.HELD:
                        raise codec.load_error(RunDetail.of(row).error)
                    if row.status in ENDED:
                        page = await self._read(entries=-1)
                        if page.row.status in ENDED:
                            return unseal(self.id, *page.entries[0])
                        continue
                    run = self._client._local.view(self.id)
                await (watch.wait() if run else self._changed(watch))
                if run is not None and run.ending is not None:
                    self._row = run.ended_row or self._row
                    return run.ending

    async def why_unserved(self) -> str | None:
        """Say why no live worker would take this run, or return None if one would.

        The run goes on by itself when such a worker appears. A run that has ended, or that some
        process is executing, gives None.
        """
        row, access = (await self._read()).row, self._access
        workers = functools.partial(roster.live_workers, access.store, access.clock())
        return await access.read(roster.why_unserved, row, workers)

    async def wait_idle(self) -> Status:
        """Wait until the run has nothing to do, and return its `Status`.

        That is when the run has ended or is held, or when it has seen all of its messages and is
        waiting for another message, an answer, a child, a later time or a caller. A run whose
        `delay` is not over has nothing to do either, and is pending.
        """
        with self._watcher.watch(self.id, lets_time_pass=False) as watch:
            while True:
                row = await self._look()
                if row.status in ENDED or row.status is Status.HELD:
                    return row.status
                if _is_parked(row) or _is_delayed(row, self._access.clock()):
                    return row.status
                if row.status is Status.WAITING and row.seen == row.mail:
                    until = RunDetail.of(row).until
                    if until is None or until > self._access.clock():
                        return row.status
                await self._changed(watch)

    async def history(self) -> list[Entry]:
        """Return the entries of the run's journal, oldest first.

        Raises:
            JournalError: The journal is damaged, or was written by a newer tercet.
        """
        self._row, entries = await self._access.call(
            read_journal, self._access.store, self.id, True
        )
        return entries

    @overload
    def stream(
        self, after: int | None = None
    ) -> contextlib.AbstractAsyncContextManager[Stream]: ...

    @overload
    def stream(
        self, after: str | None = None, *, children: Literal[True]
    ) -> contextlib.AbstractAsyncContextManager[TreeStream]: ...

    def stream(
        self, after: int | str | None = None, *, children: bool = False
    ) -> contextlib.AbstractAsyncContextManager[Stream | TreeStream]:
        """Open the run's stream: an async context manager that gives an iterator of `Event`.

        The iterator yields past events and then new ones, and stops when the run has ended or is
        held. A slow reader does not slow the run.

        Args:
            after: The `cursor` of the last event that you have seen. By default the stream begins
                with the run's first event. With `children`, pass that event's `position`.
            children: Also yield the events of the run's descendants. `Event.run` tells them apart.

        Raises:
            InvalidArgument: `after` is not a cursor.

        Example::

            @tercet.workflow
            async def speak() -> None:
                tercet.emit("hello")

            async with tercet.open_engine("runs.db") as engine:
                run = await engine.start(speak)
                async with run.stream() as events:
                    said = [event.data async for event in events if event.kind == "emit"]
            assert said == ["hello"]
        """
        return self._stream(after, children)

    @contextlib.asynccontextmanager
    async def _stream(self, after: Any, children: bool) -> AsyncIterator[Stream | TreeStream]:
        is_cursor = (
            type(after) is str if children else type(after) is int and 0 <= after < 2**63 - 1
        )
        if after is not None and not is_cursor:
            what = "position" if children else "cursor"
            raise InvalidArgument(f"after must be the {what} of an event; got {after!r}")

        def open(run_id: str, cursor: int, flag: Flag | None = None) -> Stream:
            def stream_buffer() -> EventBuffer | None:
                run = self._client._local.view(run_id)
                return run.stream_buffer if run else None

            watching = self._watcher.watch(run_id, eager=True, also=flag)
            return Stream(self._access, run_id, cursor, watching, stream_buffer, children)

        stream: Stream | TreeStream
        if children:
            stream = TreeStream(self.id, after, open, Flag(self._access.loop))
        else:
            stream = open(self.id, after or 0)
        with contextlib.closing(stream):
            yield stream

    async def _flushed(self) -> None:
        """Wait until what has happened here is as durable as the run's mode promises."""
        if (run := self._client._local.view(self.id)) is None:
            return
        safe = False

        def report() -> None:
            nonlocal safe
            safe = True
            watch.set()

        with self._watcher.watch(self.id) as watch:
            run.when_safe(report)
            while not (safe or run.is_closed):
                await watch.wait()

    # Talking to it.

    async def send(
        self,
        channel: Channel[T] | str,
        value: T,
        message_id: str | None = None,
        *,
        transaction: object = None,
    ) -> None:
        """Store a message on one of the run's channels. If the channel is full, wait for room.

        If this call raises a cancellation, the message is never delivered, and its id can be used
        again. If the cancellation comes too late for that, the call returns normally.

        Args:
            channel: The channel, or its name.
            value: The message.
            message_id: Makes the send safe to repeat: a run takes only one message with each id.
            transaction: As for `Client.start`. The message exists if and only if that transaction
                commits, and this call does not wait for room.

        Raises:
            RunFinished: The run has ended.
            ChannelClosed: The channel is closed.
            CodecError: The message cannot be stored, or does not fit the channel's type.
            UnknownName: The channel's name looks like a misspelling of one that the workflow has.
            LimitExceeded: The message is too large, or the run has too many unread messages.
        """
        if transaction is not None:
            return await within(
                self._client,
                transaction,
                lambda joined: self._through(joined).send(channel, value, message_id),
            )
        dedupe, note = None, []
        if message_id is not None:
            dedupe = MESSAGE_ID + checked_name(message_id, "a message id")
            note = [key_messages.for_one_run(self.id, message_id)] if self.key else []
        envelope = await self._envelope(channel, value, message_id)
        cancelled = False

        async def write(batch: Sequence[Operation]) -> Refusal | None:
            return await self._client._write([*batch, *note], self.id)

        async def deliver() -> bool | None:
            outgoing = Outgoing(self._access, write, self.id, envelope, dedupe)
            while not cancelled:
                check_posted(self.id, await outgoing.post(self._row))
                if not outgoing.is_offer:
                    return True
                while not await outgoing.has_room():
                    if cancelled:
                        return None if await outgoing.retract() else True
                    await watch.wait()
                if dedupe is None or await outgoing.confirm():
                    return True
            return None

        def give_up() -> None:
            nonlocal cancelled
            cancelled = True
            watch.set()

        with self._watcher.watch(self.id, eager=True) as watch:
            await see_through(self._access, deliver, give_up)

    async def _channels(self) -> dict[str, Json]:
        """The capacity and the shape of each channel that the run is known to have."""
        if self._origin is None:
            page = await self._read(entries=0, limit=1)
            self._origin = Origin.load(self.id, unseal(self.id, *page.entries[0]).data)
        else:
            await self._read()
        workflow = self._client._workflow_of(self._row.lane)
        at_start = channels_of(workflow).described if workflow else self._origin.channels
        return declarations.of_run(self._row, at_start)

    async def _envelope(
        self, channel: Channel[T] | str, value: T, token: str | None
    ) -> InboxMessage:
        described = await self._channels()
        name, data, capacity = checked_message(
            described, channel, value, self._access.secrecy, self._row
        )
        if capacity is None or self._access.is_joined:
            return InboxMessage("message", self._access.clock(), name, data)
        token = token or self._access.token(8)
        return InboxMessage("message", self._access.clock(), name, data, token, capacity)

    async def _post(
        self, envelope: InboxMessage, *guards: Operation, mode: Literal["strict", "keep"] = "strict"
    ) -> bool:
        """Post a message, even if the caller is cancelled meanwhile. False if a guard refuses."""

        async def post() -> bool:
            refusal = await self._client._write([*guards, envelope.post(self.id, mode)], self.id)
            check_posted(self.id, refusal)
            return refusal is None

        return await see_through(self._access, post)

    async def close(self, channel: Channel[Any] | str) -> None:
        """Close `channel` in this run. The run can still receive the messages sent before.

        Raises:
            RunFinished: The run has ended.
            UnknownName: The channel's name looks like a misspelling of one that the workflow has.
        """
        name = as_channel(channel, own=False).name
        if error := declarations.misspelled(name, await self._channels(), self._row):
            raise error
        await self._post(InboxMessage("close", self._access.clock(), name))

    async def questions(self) -> list[Question]:
        """Return the run's questions that have no answer yet, oldest first.

        A run that has just started may not have asked yet, so call `wait_idle` first.
        """
        page = await self._read(messages=0)
        return [Question(*each) for each in open_questions(page.row, page.messages)]

    async def answer(self, id: str, value: object) -> None:
        """Store the answer to an open question. No engine needs to be running.

        Args:
            id: The `id` of a `Question` from `questions`.
            value: What `ask` returns in the run.

        Raises:
            UnknownName: There is no such question, or it already has an answer.
            CodecError: The value cannot be stored, or does not fit the type given to `ask`.
            RunFinished: The run has ended.
        """
        data = dump(value, Any, "the answer", self._access.secrecy)
        while True:
            questions = {question.id: question for question in await self.questions()}
            row = self._row
            if row.status in ENDED:
                raise finished(self.id)
            if id not in questions:
                known = ", ".join(questions) or "none"
                raise UnknownName(f"Run {self.id!r} has no open question {id!r}. Open: {known}.")
            what = f"the answer to question {id!r}"
            shape, access = questions[id]._shape, self._access
            envelope = answer_message(id, shape, data, what, access.secrecy, access.clock())
            # Refused if another answer may have come meanwhile.
            if await self._post(envelope, ExpectMail(self.id, row.mail)):
                return

    async def call(self, name: str, *args: object, call_id: str | None = None) -> Any:
        """Call a handler that the run has opened with `open_rpc`, and return its result.

        The call waits for an engine that serves the run. If the handler raises an exception, this
        raises a copy of it, and the run goes on. If the run is held, this raises the reason.

        Args:
            name: The name of the handler's function.
            *args: The handler's arguments.
            call_id: Makes the call safe to repeat. The handler runs once for each id, and every
                call with that id gets the same reply, even after the run has ended.

        Raises:
            UnknownName: The run has no open handler with this name.
            RunConflict: `call_id` was used before, with another handler or other arguments.
            RunFinished: The run has ended.
        """
        ok, data = await self._call(name, args, call_id)
        if not ok:
            raise codec.load_error(data)
        return codec.load(data)

    async def _call(self, name: str, args: tuple[object, ...], call_id: str | None = None) -> Json:
        access = self._access
        request_id = access.token(12)
        if call_id is not None:
            request_id = requests.CALL_ID + checked_name(call_id, "a call id")
        # As text, so that only the handler's own hints are used to read them. Only those hints
        # tell which parts are hidden, so all of the text is.
        data = dump([list(args), {}], Any, f"an argument of {name!r}", access.secrecy)
        arguments = {"~hidden": codec.to_text(data)}
        request = [request_id, checked_name(name, "a handler's name"), arguments]
        with self._watcher.watch(self.id, eager=True, lets_time_pass=False) as watch:
            while True:
                guards: list[Put] | None = []
                if call_id is not None:
                    fingerprint = codec.fingerprint([name, data])
                    guards = await requests.claim(access, self.id, request_id, fingerprint)
                if guards is None:
                    break
                if (row := (await self._read()).row).status is Status.HELD:
                    raise codec.load_error(RunDetail.of(row).error)
                if await self._post(
                    InboxMessage("message", access.clock(), REQUESTS, request), *guards
                ):
                    break
            while True:
                row = (await self._read()).row
                if reply := await read_document(access, requests.reply_name(self.id, request_id)):
                    if call_id is None:
                        access.write_then([Put(reply.name, None)], lambda result: None)
                    return codec.from_text(reply.text)[:2]
                if row.status is Status.HELD:
                    raise codec.load_error(RunDetail.of(row).error)
                if row.status in ENDED:
                    raise finished(self.id)
                await watch.wait()

    # Changing its course.

    async def cancel(self, *, force: bool = False) -> None:
        """Ask the run to cancel, and return once the request is stored.

        The workflow's root cancel scope is then cancelled, and its shielded clean-up runs. To wait
        for that, await `result`. Cancelling a run that has ended does nothing.

        Args:
            force: End a held run at once, without its clean-up. This has no effect on a run that is
                not held.

        Raises:
            RunHeld: The run is held, so it cannot execute the clean-up that it may have, and
                `force` is false.
        """
        await self._cancel(force, None)

    async def _cancel(self, force: bool, why: str | None) -> None:
        access = self._access
        while True:
            page = await self._read(entries=-1)
            row = page.row
            if row.status in ENDED:
                return
            if row.status is not Status.HELD and not has_yet_to_begin(row):
                await self._client._write(
                    [InboxMessage("cancel", access.clock(), value=why).post(self.id)], self.id
                )
                # If the run is here, no unshielded task may start once this has returned.
                run = self._client._local.view(self.id)
                while run is not None and run.may_start_tasks:
                    await access.driver.next_pass()
                return
            entries = await self._readable_entries()
            if row.status is Status.HELD and not force:
                batches.check_cleanup(row, entries)
            last_seq = page.entries[0][0] if page.entries else 0
            batch = batches.cancelling(row, last_seq, entries, access.clock())
            if await self._client._write(batch, self.id) is None:
                report_cancellation(access, self._client._tracer, row, entries, None)
                return

    async def _readable_entries(self) -> list[Entry]:
        """The entries since the last restart, or none if the journal is damaged."""
        try:
            return (await self._access.call(read_journal, self._access.store, self.id))[1]
        except JournalError:
            return []

    async def retry(self, *, deadline: When | None = None) -> None:
        """Continue a held run, or run again the task whose failure ended a failed run.

        Tasks that had finished do not run again. This returns once the request is stored, so await
        `result` for the new outcome.

        Args:
            deadline: A new deadline, counted from now, or `math.inf` for none. By default the run
                keeps its own.

        Raises:
            UsageError: The run is neither held nor failed. Or its failure led to other calls, such
                as a compensation, in which case the message names the entry to `fork` from.
                Or it has failed, and its deadline has passed. Or a child's error ended it, and
                that child has not been retried, or cannot be awaited again.
            RunBusy: The run has failed, and a newer run with its key has begun and not ended.
        """

        async def write(row: RunRow, batch: Batch) -> bool:
            return await self._client._write(batch, self.id) is None

        await self._retry(write, deadline)

    async def _retry(
        self, write: Callable[[RunRow, Batch], Awaitable[bool]], deadline: When | None = None
    ) -> None:
        access = self._access
        while True:
            row, entries = await access.call(read_journal, access.store, self.id)
            if row.status not in (Status.HELD, Status.FAILED):
                raise UsageError(
                    f"Only a held or failed run can be retried, and {self.id!r} is {row.status}."
                )
            blamed = failed_children.to_blame(row, entries)
            children = await access.read(access.store.get, list(blamed)) if blamed else {}
            renewed = self._with_deadline(row, deadline)
            batch = batches.retrying(renewed, entries, access.clock(), children)
            if row.in_series and row.status is Status.FAILED:
                head, _ = await self._client._runs_with_key(row.group)
                if head is not None and head.id != row.id:
                    raise UsageError(
                        f"Run {row.id!r} cannot be retried, because run {head.id!r} has gone on "
                        "from where it failed."
                    )
                batch = [ExpectHead(row.group, row.id), *batch]
            elif row.key is not None and row.status is Status.FAILED:
                batch = [*await self._guards_for_key(row.key), *batch]
            if await write(row, batch):
                return

    async def _guards_for_key(self, key: str) -> list[Operation]:
        """The oldest live run with a key is due, so reviving this one must not overtake a newer."""
        access = self._access
        head, live = await self._client._runs_with_key(key)
        guards: list[Operation] = [ExpectHead(key, head.id if head else None)]
        if not live:
            return guards
        first = live[-1]
        older = await access.read(access.store.runs, key=key, statuses=LIVE, after=self.id, limit=1)
        if not (older or has_yet_to_begin(first)):
            raise RunBusy(
                f"Run {self.id!r} cannot be retried until run {first.id!r}, which has the same key "
                f"and is {first.status}, has ended."
            )
        return [*guards, Fence(first.id, first.owner, first.epoch)]

    def _with_deadline(self, row: RunRow, deadline: When | None) -> RunRow:
        if deadline is None:
            return row
        if row.in_series:
            raise InvalidArgument(f"Run {row.id!r} is a graph's turn, which takes no deadline.")
        return batches.with_deadline(row, time_of(deadline, self._access.clock(), "deadline"))

    async def unpin(self) -> bool:
        """Let any version of the code continue the run, and return whether it was pinned.

        If its workflow has `pinned=True`, it is pinned again, to the next version that executes it.
        """
        while True:
            row = (await self._read()).row
            routing = Routing.of(row.lane)
            if not (routing.pinned or routing.to_pin):
                return False
            routing = attrs.evolve(routing, pinned=False, to_pin=False)
            batch: Batch = [Fence(row.id, row.owner, row.epoch), *routing.moving(row)]
            if await self._client._write(batch, self.id) is None:
                return True

    async def fork(
        self, at: int | None = None, run_id: str | None = None, *, deadline: When | None = None
    ) -> Run[R]:
        """Start a new run from a copy of this run's journal, and return its handle.

        The current code decides what follows the copied entries. The new run has no unread
        messages, and gets new idempotency keys and random numbers. This run is not changed.

        A fork of a graph's turn begins a separate thread, with a copy of the turns before it. The
        new run's `key` is `thread:` and that thread's id.

        Args:
            at: The `seq` of the last entry to copy, from `history`. The default is the latest.
            run_id: The new run's id. The default is a random one.
            deadline: As for `retry`. By default the new run has this run's deadline.

        Raises:
            UsageError: The deadline has passed.
            InvalidArgument: The journal has no entry `at`, or a child run was live at that entry.
            RunConflict: Another run has the id `run_id`.
        """
        access = self._access
        run_id = access.token(10) if run_id is None else checked_name(run_id, "a run id")
        entries = await self.history()
        source = self._with_deadline(self._row, deadline)
        batch = batches.forking(
            source, entries, at, run_id, access.token(8), round(access.clock(), 6)
        )
        if self._row.in_series:
            batch = await access.call(with_series, access.store, self._row, entries, batch)
        if await self._client._write(batch, run_id) is not None:
            raise RunConflict(f"There is a run with the id {run_id!r} already.")
        rows = await access.read(access.store.get, [run_id])
        if run_id not in rows:
            raise not_found(run_id)
        return Run(self._client, rows[run_id])


def _is_parked(row: RunRow) -> bool:
    is_asleep = row.status is Status.PENDING and row.owner is None and row.wake_at is None
    return is_asleep and RunDetail.of(row).needs_caller is not None


def _is_delayed(row: RunRow, now: float) -> bool:
    return has_yet_to_begin(row) and (RunDetail.of(row).not_before or 0) > now


def _datetime(time: float | None) -> datetime | None:
    return None if time is None else datetime.fromtimestamp(time, UTC)


def checked_message(
    described: dict[str, Json],
    channel: Channel[T] | str,
    value: T,
    secrecy: codec.Secrecy,
    row: RunRow | None = None,
) -> tuple[str, Json, int | None]:
    """A message's channel, data and capacity, if it fits what is known of the run's channels."""
    given = as_channel(channel, own=False)
    name, data = given.name, given._dump(value, secrecy)
    if error := declarations.misspelled(name, described, row):
        raise error
    capacity, shape = described.get(name, (None, None))
    data = fitted(data, shape, f"a message for channel {name!r}", secrecy)
    return name, data, capacity if given.capacity is None else given.capacity
