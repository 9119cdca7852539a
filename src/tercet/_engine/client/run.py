"""`Run`: a handle on a run, which works the same from any process."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

import attrs

from tercet._dsl.channels import Channel, as_channel
from tercet._dsl.children import result_of
from tercet._dsl.discovery import channels_of, misspelling_of
from tercet._dsl.options import checked_name
from tercet._dsl.signatures import dump
from tercet._engine.client.stream import Stream
from tercet._engine.messaging import declarations, key_messages, requests
from tercet._engine.messaging.declarations import fitted
from tercet._engine.messaging.sending import (
    MESSAGE_ID,
    Outgoing,
    check_posted,
    finished,
    read_document,
    see_through,
)
from tercet._engine.state import batches, tracer
from tercet._engine.state.event_buffer import EventBuffer
from tercet._engine.state.messages import ANSWERS, InboxMessage, RunDetail, read_messages
from tercet._engine.state.run_state import not_found, read_journal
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
from tercet._journal.entries import Entry, Kind, Origin, unseal
from tercet.stores._protocol import ENDED, ExpectMail, Operation, Page, Put, Refusal, RunRow, Status

if TYPE_CHECKING:
    from tercet._engine.client.client import Client

R = TypeVar("R")
T = TypeVar("T")


@attrs.frozen(repr=False)
class Question:
    id: str
    _payload: Json
    _shape: Json

    @property
    def payload(self) -> Any:
        return codec.load(self._payload)

    def __repr__(self) -> str:
        return f"Question(id={self.id!r}, payload={codec.plain(self._payload)!r})"


class Run(Generic[R]):
    def __init__(self, client: Client, row: RunRow, origin: Origin | None = None) -> None:
        self.id = row.id
        self.workflow = row.lane.workflow
        self.key = row.key
        self.parent = row.parent
        #: The row as it was when last read.
        self._row = row
        self._origin = origin
        self._client = client
        self._link = client._link
        self._watcher = client._watcher

    def __repr__(self) -> str:
        return f"<run {self.id!r} of {self.workflow}>"

    async def _read(self, **parts: int) -> Page:
        page = await self._link.read(self._link.store.read, self.id, **parts)
        if page is None:
            raise not_found(self.id)
        self._row = page.row
        return page

    # How it is doing.

    async def status(self) -> Status:
        return (await self._read()).row.status

    async def result(self) -> R:
        """Wait for the result, or raise the run's exception, `RunCancelled` or what holds it."""
        last = await self._last_entry()
        workflow = self._client._workflow_of(self._row.lane)
        hint = workflow._signature.returns if workflow else Any
        return result_of(self.id, last.kind, last.data, hint)  # type: ignore[no-any-return]

    async def _last_entry(self) -> Entry:
        with self._watcher.watch(self.id) as watch:
            while True:
                host = self._client._host(self.id)
                if host is None:
                    row = (await self._read()).row
                    if row.status is Status.HELD:
                        raise codec.load_error(RunDetail.of(row).error)
                    if row.status in ENDED:
                        page = await self._read(entries=-1)
                        if page.row.status in ENDED:
                            return unseal(self.id, *page.entries[0])
                        continue
                    host = self._client._host(self.id)
                await watch.wait()
                if host is not None and host.tenure.is_gone and host.tenure.ending is not None:
                    return host.tenure.ending

    async def wait_idle(self) -> Status:
        """Wait until the run has ended, is held, or has done all that it can for now."""
        with self._watcher.watch(self.id) as watch:
            watch.lets_time_pass = False
            while True:
                row = (await self._read()).row
                if row.status in ENDED or row.status is Status.HELD:
                    return row.status
                if row.status is Status.WAITING and row.seen == row.mail:
                    until = RunDetail.of(row).until
                    if until is None or until > self._link.clock():
                        return row.status
                await watch.wait()

    async def history(self) -> list[Entry]:
        """The journal's entries."""
        self._row, entries = await self._link.call(read_journal, self._link.store, self.id, True)
        return entries

    @contextlib.asynccontextmanager
    async def stream(self, after: int | None = None) -> AsyncIterator[Stream]:
        """The run's events from the start, or from after a cursor, until the run ends."""
        if after is not None and (type(after) is not int or not 0 <= after < 2**63 - 1):
            raise InvalidArgument(f"after must be the cursor of an event; got {after!r}")

        def feed() -> EventBuffer | None:
            host = self._client._host(self.id)
            return host.feed if host else None

        with (
            self._watcher.watch(self.id, eager=True) as watch,
            contextlib.closing(Stream(self._link, self.id, after or 0, watch, feed)) as stream,
        ):
            yield stream

    async def _flushed(self) -> None:
        """Wait until what has happened here is as durable as the run's mode promises."""
        if (host := self._client._host(self.id)) is None:
            return
        safe = False

        def report() -> None:
            nonlocal safe
            safe = True
            watch.set()

        with self._watcher.watch(self.id) as watch:
            self._link.soon(lambda: host.outbox.when_safe(report))
            while not (safe or host.tenure.is_gone):
                await watch.wait()

    # Talking to it.

    async def send(
        self, channel: Channel[T] | str, value: T, message_id: str | None = None
    ) -> None:
        """Send a message, durably. On a full channel, wait for room.

        A run takes only one message with each `message_id`. If this raises a cancellation, the
        message is not delivered, and its id can be used again. If the cancellation comes too late
        for that, this returns normally.
        """
        dedupe, note = None, []
        if message_id is not None:
            dedupe = MESSAGE_ID + checked_name(message_id, "a message id")
            note = [key_messages.for_one_run(self.id, message_id)] if self.key else []
        letter = await self._letter(channel, value, message_id)
        cancelled = False

        async def write(batch: Sequence[Operation]) -> Refusal | None:
            return await self._client._write([*batch, *note], self.id)

        async def deliver() -> bool | None:
            outgoing = Outgoing(self._link, write, self.id, letter, dedupe)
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
            await see_through(self._link, deliver, give_up)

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

    async def _letter(self, channel: Channel[T] | str, value: T, token: str | None) -> InboxMessage:
        described = await self._channels()
        awaited = " ".join(RunDetail.of(self._row).waits or ())
        name, data, capacity = checked_message(
            described, channel, value, self._link.secrecy, awaited
        )
        if capacity is None:
            return InboxMessage("message", self._link.clock(), name, data)
        token = token or self._link.token(8)
        return InboxMessage("message", self._link.clock(), name, data, token, capacity)

    async def _post(
        self, letter: InboxMessage, *guards: Operation, mode: Literal["strict", "keep"] = "strict"
    ) -> bool:
        """Post a letter, even if the caller is cancelled meanwhile. False if a guard refuses."""

        async def post() -> bool:
            refusal = await self._client._write([*guards, letter.post(self.id, mode)], self.id)
            check_posted(self.id, refusal)
            return refusal is None

        return await see_through(self._link, post)

    async def close(self, channel: Channel[Any] | str) -> None:
        """Close one of the run's channels. It can still receive what was sent."""
        await self._post(InboxMessage("close", self._link.clock(), as_channel(channel, False).name))

    async def questions(self) -> list[Question]:
        """The questions that are open and have no answer yet, oldest first."""
        page = await self._read(messages=0)
        answered = {letter.channel for _, letter in read_messages(self.id, page.messages)}
        return [
            Question(question, *about)
            for question, about in (RunDetail.of(page.row).questions or {}).items()
            if ANSWERS + question not in answered
        ]

    async def answer(self, id: str, value: object) -> None:
        data = dump(value, Any, "the answer", self._link.secrecy)
        while True:
            questions = {question.id: question for question in await self.questions()}
            row = self._row
            if row.status in ENDED:
                raise finished(self.id)
            if id not in questions:
                known = ", ".join(questions) or "none"
                raise UnknownName(f"Run {self.id!r} has no open question {id!r}. Open: {known}.")
            what = f"the answer to question {id!r}"
            data = fitted(data, questions[id]._shape, what, self._link.secrecy)
            letter = InboxMessage("message", self._link.clock(), ANSWERS + id, data)
            # Refused if another answer may have come meanwhile.
            if await self._post(letter, ExpectMail(self.id, row.mail)):
                return

    async def call(self, name: str, *args: object, call_id: str | None = None) -> Any:
        """Call a handler that the run has opened with `open_rpc`, and return what it does.

        The handler runs once for each `call_id`, and every call with that id gets the same reply,
        even after the run has ended. Raises `RunConflict` if the id was used for another call.
        """
        ok, data = await self._call(name, args, call_id)
        if not ok:
            raise codec.load_error(data)
        return codec.load(data)

    async def _call(self, name: str, args: tuple[object, ...], call_id: str | None = None) -> Json:
        link = self._link
        request_id = link.token(12)
        if call_id is not None:
            request_id = requests.CALL_ID + checked_name(call_id, "a call id")
        # As text, so that only the handler's own hints are used to read them. Only those hints
        # tell which parts are hidden, so all of the text is.
        data = dump([list(args), {}], Any, f"an argument of {name!r}", link.secrecy)
        arguments = {"~hidden": codec.to_text(data)}
        request = [request_id, checked_name(name, "a handler's name"), arguments]
        with self._watcher.watch(self.id, eager=True) as watch:
            watch.lets_time_pass = False
            while True:
                guards: list[Put] | None = []
                if call_id is not None:
                    fingerprint = codec.fingerprint([name, data])
                    guards = await requests.claim(link, self.id, request_id, fingerprint)
                if guards is None:
                    break
                if (row := (await self._read()).row).status is Status.HELD:
                    raise codec.load_error(RunDetail.of(row).error)
                if await self._post(
                    InboxMessage("message", link.clock(), REQUESTS, request), *guards
                ):
                    break
            while True:
                row = (await self._read()).row
                if reply := await read_document(link, requests.reply_name(self.id, request_id)):
                    if call_id is None:
                        link.write_then([Put(reply.name, None)], lambda result: None)
                    return codec.from_text(reply.text)[:2]
                if row.status is Status.HELD:
                    raise codec.load_error(RunDetail.of(row).error)
                if row.status in ENDED:
                    raise finished(self.id)
                await watch.wait()

    # Changing its course.

    async def cancel(self, *, force: bool = False) -> None:
        """Cancel the run's root scope. `result` tells when its clean-up is done.

        A held run cannot do its clean-up, so this raises `RunHeld` if it may have any. With
        `force`, such a run ends at once without it. `force` makes no difference to other runs.
        """
        link = self._link
        while True:
            page = await self._read(entries=-1)
            row = page.row
            if row.status in ENDED:
                return
            if row.status is not Status.HELD and row.epoch > 0:
                await self._client._write(
                    [InboxMessage("cancel", link.clock()).post(self.id)], self.id
                )
                # If the run is here, no unshielded task may start once this has returned.
                host = self._client._host(self.id)
                while host is not None and host.live and not host.ledger.cancelled:
                    await link.loop.library.sleep(0.001)
                return
            entries = await self._readable_entries()
            if row.status is Status.HELD and not force:
                batches.check_cleanup(row, entries)
            last_seq = page.entries[0][0] if page.entries else 0
            batch = batches.cancelling(row, last_seq, entries, link.clock())
            if await self._client._write(batch, self.id) is None:
                if trace := tracer.trace_of(row, entries):
                    trace.ended(Kind.CANCELLED, None, link.clock())
                return

    async def _readable_entries(self) -> list[Entry]:
        """The entries since the last restart, or none if the journal is damaged."""
        try:
            return (await self._link.call(read_journal, self._link.store, self.id))[1]
        except JournalError:
            return []

    async def retry(self) -> None:
        """Continue a held run, or repeat the task whose failure ended it."""
        link = self._link
        while True:
            row, entries = await link.call(read_journal, link.store, self.id)
            if row.status not in (Status.HELD, Status.FAILED):
                raise UsageError(
                    f"Only a held or failed run can be retried, and {self.id!r} is {row.status}."
                )
            batch = batches.retrying(row, entries, link.clock())
            if await self._client._write(batch, self.id) is None:
                return

    async def fork(self, at: int | None = None, run_id: str | None = None) -> Run[R]:
        """Start a new run from this one's journal, up to and including the entry numbered `at`."""
        link = self._link
        run_id = link.token(10) if run_id is None else checked_name(run_id, "a run id")
        entries = await self.history()
        batch = batches.forking(self._row, entries, at, run_id, link.token(8), link.clock())
        while True:
            guards: list[Operation] = []
            if batches.is_turn(self._row):
                guards, live = await self._client._survey(self._row.group)
                if live:
                    raise RunBusy(
                        f"A fork of run {self.id!r} would become the head of its thread, where "
                        f"run {live[0].id!r} is {live[0].status}. Finish or cancel that first."
                    )
            if (refusal := await self._client._write([*guards, *batch], run_id)) != "changed":
                break
        if refusal is not None:
            raise RunConflict(f"There is a run with the id {run_id!r} already.")
        return await self._client.get(run_id)


def checked_message(
    described: dict[str, Json],
    channel: Channel[T] | str,
    value: T,
    secrecy: codec.Secrecy,
    awaited: str = "",
) -> tuple[str, Json, int | None]:
    """A message's channel, data and capacity, if it fits what is known of the run's channels."""
    given = as_channel(channel, own=False)
    name, data = given.name, given._dump(value, secrecy)
    if name not in awaited.split() and (meant := misspelling_of(name, described)):
        raise UnknownName(
            f"The workflow has no channel {name!r}. Did you mean {meant!r}? If it has both, "
            "list them in @workflow(channels=[...])."
        )
    capacity, shape = described.get(name, (None, None))
    data = fitted(data, shape, f"a message for channel {name!r}", secrecy)
    return name, data, capacity if given.capacity is None else given.capacity
