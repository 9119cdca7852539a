"""Sending to a run from outside it, whether from a client or from another run.

A message is posted at once. On a bounded channel it is an *offer*, and its sender waits until it is
among the first `capacity` unread there, or has been read or admitted by the receiver.

A sender that is cancelled meanwhile retracts its offer. The store decides whether that is in time:
an offer is posted with a document, and whoever deletes the document first wins. The receiver does
so before it reads the message. So a sender never has to wait for a worker to learn the outcome.

A store never forgets a message id. So each retraction is counted in another document, and the next
send with that id is posted under a new one, made from the id and the count.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias, TypeVar

import anyio
import attrs
import outcome

from tercet._dsl.loop import Loop
from tercet._engine.state.messages import InboxMessage, RunDetail, read_messages
from tercet._engine.state.run_state import not_found
from tercet._engine.storage.access import StoreAccess
from tercet._errors import ChannelClosed, LimitExceeded, RunFinished, StoreError
from tercet._journal.commands import digest
from tercet._limits import limits
from tercet.stores._protocol import ENDED, Consume, Document, Operation, Put, Refusal, RunRow

T = TypeVar("T")
Write: TypeAlias = Callable[[Sequence[Operation]], Awaitable[Refusal | None]]

#: In front of a user's message id, as the store remembers it.
MESSAGE_ID = "m:"


def finished(run_id: str) -> RunFinished:
    return RunFinished(f"Run {run_id!r} has ended, so it takes no more messages or calls.")


def check_posted(run_id: str, refusal: Refusal | None) -> None:
    match refusal:
        case "missing":
            raise not_found(run_id)
        case "ended":
            raise finished(run_id)
        case "full":
            raise LimitExceeded(
                f"Run {run_id!r} has {limits.unread_messages} unread messages "
                "(limits.unread_messages), so this one was not sent."
            )


def document_name(kind: str, *parts: str) -> str:
    """All names of one kind have the same length, so that none is a prefix of another."""
    return f"{kind}/{digest(*parts, size=16)}"


async def read_document(access: StoreAccess, name: str) -> Document | None:
    return next(iter(await access.read(access.store.documents, name)), None)


def accept_offer(run_id: str, token: str) -> Put:
    """After this operation, the offer cannot be retracted. It may have been already."""
    return Put(document_name("offer", run_id, token), None)


def admission(run_id: str, token: str) -> str:
    """The document that tells a sender to go on, although its offer is beyond the capacity."""
    return document_name("admitted", run_id, token)


class Outgoing:
    """One message on its way to a run. Each method may be repeated after a `StoreError`."""

    def __init__(
        self,
        access: StoreAccess,
        write: Write,
        run_id: str,
        envelope: InboxMessage,
        dedupe: str | None,
    ) -> None:
        """The run takes one message with each `dedupe`. One that has a token is an offer."""
        self._access = access
        self._write = write
        self._run_id = run_id
        self._envelope = envelope
        self._dedupe = dedupe
        #: How many times a message with this `dedupe` is known to have been retracted.
        self._retractions = 0
        #: The offer's number in the inbox, when it was last seen there.
        self._number = 0
        #: Set once a retraction has been tried. The offer may then be gone without being read.
        self._retracting = False
        self.is_offer = envelope.token is not None

    def _numbered(self, name: str) -> str:
        return digest(name, str(self._retractions), size=16) if self._retractions else name

    @property
    def _token(self) -> str:
        return self._numbered(self._envelope.token or "")

    @property
    def _counter(self) -> str:
        return document_name("retracted", self._run_id, self._dedupe or "")

    async def _was_retracted(self) -> bool:
        """Whether the message has been retracted since this was last asked."""
        counter = await read_document(self._access, self._counter) if self._dedupe else None
        known, self._retractions = self._retractions, counter.version if counter else 0
        return self._retractions != known

    async def post(
        self, row: RunRow | None = None, objection: Exception | None = None
    ) -> Refusal | None:
        """Post the message, unless the run has it. Given a `row`, refuse a closed channel.

        With an `objection`, raise that in place of posting.
        """
        run_id, channel = self._run_id, self._envelope.channel
        if row is not None and channel in (RunDetail.of(row).closed or ()):
            objection = ChannelClosed(f"channel {channel!r} of run {run_id!r} is closed")
        while True:
            envelope, offer = self._envelope, list[Operation]()
            if self.is_offer:
                envelope = attrs.evolve(envelope, token=self._token)
                offer.append(Put(accept_offer(run_id, self._token).name, "", run=run_id))
            post = envelope.post(run_id, "strict", self._dedupe and self._numbered(self._dedupe))
            # A repeat of a message that got in before the objection is no error. A post with
            # room for none adds nothing, and tells whether this is such a repeat.
            post = attrs.evolve(post, most=0) if objection else post
            refusal = await self._write([post, *offer])
            if objection and refusal == "full":
                raise objection
            if refusal != "duplicate" or not await self._was_retracted():
                return refusal

    async def has_room(self) -> bool:
        """Whether the offer has got into the channel's buffer, or past it.

        If the run has ended first, this retracts the offer and raises `RunFinished`.
        """
        access, run_id, token = self._access, self._run_id, self._token
        page = await access.read(access.store.read, run_id, messages=0)
        if page is None:
            raise not_found(run_id)
        unread = [
            (each.token, number)
            for number, each in read_messages(run_id, page.messages)
            if each.kind == "message" and each.channel == self._envelope.channel
        ]
        if not self._retracting:
            self._number = dict(unread[self._envelope.capacity :]).get(token, 0)
            if not self._number or await read_document(access, admission(run_id, token)):
                return True
        if page.row.status not in ENDED:
            return False
        # Or else `retry` would deliver a message whose sender was told that it had failed.
        if await self.retract():
            raise finished(run_id)
        return True

    async def confirm(self) -> bool:
        """Stop others who send this message from retracting it. False if one has done so."""
        await self._write([accept_offer(self._run_id, self._token)])
        return not await self._was_retracted()

    async def retract(self) -> bool:
        """Take back an offer that has found no room. False if it is too late."""
        run_id, token = self._run_id, self._token
        self._retracting = True
        notice = InboxMessage("retract", self._access.clock(), self._envelope.channel, token=token)
        batch: list[Operation] = [
            attrs.evolve(accept_offer(run_id, token), version=1),
            Consume(run_id, [self._number]),
            notice.post(run_id, "keep"),
        ]
        if self._dedupe is not None:
            batch.append(Put(self._counter, "", run=run_id))
        return await self._write(batch) is None or await self._was_retracted()


async def see_through(
    access: StoreAccess,
    send: Callable[[], Awaitable[T | None]],
    on_cancel: Callable[[], object] = tuple,
) -> T:
    """Await a send that cancellation must not cut short, since its write may be under way.

    If the caller is cancelled, this calls `on_cancel` and goes on waiting. `send` returns None if
    it has given up, and only then is the cancellation raised here and not at the next checkpoint.
    """
    loop = access.loop
    await loop.library.lowlevel.checkpoint_if_cancelled()
    # A client that has only just been opened has yet to open its nursery.
    await loop.wait_for_group()
    access.check_open()
    done = loop.library.Event()
    results: list[outcome.Outcome[T | None]] = []

    # In a task of its own, because no shield keeps out asyncio's `Task.cancel`.
    async def run() -> None:
        try:
            results.append(outcome.Value(await send()))
        except Exception as error:
            results.append(outcome.Error(error))
        finally:
            done.set()

    loop.group.start_soon(run)
    cancellation: BaseException | None = None
    while not done.is_set():
        try:
            with loop.library.CancelScope(shield=cancellation is not None):
                await done.wait()
        except loop.cancelled as error:
            cancellation = error
            on_cancel()
        except KeyboardInterrupt:
            on_cancel()
            with loop.library.move_on_after(1, shield=True):
                await done.wait()
            raise
    if results and isinstance(results[0], outcome.Value) and results[0].value is None:
        assert cancellation is not None
        raise cancellation
    if cancellation is not None and loop.backend == "asyncio":
        _cancel_again()
    if not results:
        raise StoreError("The engine or client was closed during a send, which may have been made.")
    result = results[0].unwrap()
    assert result is not None
    return result


async def send_through(
    opening: contextlib.AbstractAsyncContextManager[T], send: Callable[[T], Awaitable[object]]
) -> None:
    """Send with something that is opened for the purpose, and return if the message was sent.

    Closing it would raise a cancellation that came too late for the send. That is left for the
    caller's next checkpoint.
    """
    loop, is_sent = Loop(), False
    try:
        async with opening as opened:
            await send(opened)
            is_sent = True
    except loop.cancelled:
        if not is_sent:
            raise
        if loop.backend == "asyncio":
            _cancel_again()


def _cancel_again() -> None:
    """asyncio raises a cancellation only once. Have this task's next wait raise it again."""
    import asyncio

    task = asyncio.current_task()
    assert task is not None

    def cancel() -> None:
        # Not if the task has meanwhile left the `asyncio.timeout` that cancelled it.
        if task.cancelling() >= requests:
            task.uncancel()
            task.cancel()

    # anyio's own scopes go on cancelling by themselves.
    if (requests := task.cancelling()) and anyio.current_effective_deadline() > -math.inf:
        task.get_loop().call_soon(cancel)
