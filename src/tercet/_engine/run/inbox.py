"""A loaded run's side of its inbox: fetching messages, acting on them, and answering requests.

A message stays in the store's inbox until the commit that journals what became of it. Its stored
form, an `InboxMessage`, is called its envelope. `messaging/sending.py` explains offers.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import logging
from collections.abc import Sequence

import attrs
from trio.lowlevel import enable_ki_protection

from tercet._dsl.rpc import answer_query
from tercet._dsl.starting import StartOptions
from tercet._engine.messaging import requests
from tercet._engine.messaging.sending import accept_offer, admission
from tercet._engine.messaging.unread import hand_on
from tercet._engine.run.context import RunContext
from tercet._engine.run.events import RetrySends
from tercet._engine.run.interfaces import Recorder
from tercet._engine.run.lifecycle import Phase
from tercet._engine.state.channels import ChannelMessage, Step
from tercet._engine.state.creation import new_run
from tercet._engine.state.messages import SUPERSEDED, InboxMessage, read_messages
from tercet._errors import JournalError, StoreError, UnknownName
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import REQUESTS
from tercet._journal.entries import DEADLINE, Entry, Kind
from tercet._journal.payloads import ChildEnded, RejectedMessage
from tercet.stores._protocol import Consume, Operation, Page, Put

_log = logging.getLogger("tercet")


def _token(message: ChannelMessage) -> str:
    """The token of an offer from outside, and otherwise an empty string."""
    return (message.envelope and message.envelope.token) or ""


class Inbox:
    def __init__(self, run: RunContext, recorder: Recorder) -> None:
        #: The number of the last message fetched, and the time up to which none is missing.
        self.seen = 0
        self.complete_until = 0.0
        self.fetching = False
        #: A request to cancel the run that has yet to be journaled.
        self.cancellation: Step | None = None
        self._run = run
        self._recorder = recorder
        self._fetch_again = False
        #: Messages whose senders, other runs, may be waiting for room.
        self._waiting_senders: dict[int | str, ChannelMessage] = {}
        #: Offers whose acceptance is committed. The next fetch shows any that were retracted first.
        self._accepted: list[ChannelMessage] = []

    def fetch(self) -> None:
        if self.fetching or not self._run.lifecycle.is_loaded or self._run.writes.prefix:
            self._fetch_again = True
        else:
            self.fetching = True
            self._run.access.driver.soon(self._start_fetch)

    def _start_fetch(self) -> None:
        self._run.access.loop.group.start_soon(self._fetch)

    @enable_ki_protection
    async def _fetch(self) -> None:
        run, access = self._run, self._run.access

        async def read() -> None:
            self._fetch_again = False
            began, accepted = access.clock(), list(self._accepted)
            page = await access.read(access.store.read, run.id, messages=self.seen + 1)
            access.driver.soon(functools.partial(self._fetched, page, began, accepted))

        with contextlib.suppress(StoreError):
            await run.keep_trying(read)

    def _fetched(self, page: Page | None, began: float, accepted: list[ChannelMessage]) -> None:
        run = self._run
        self.fetching = False
        if page is None or page.row.epoch != run.row.epoch:
            run.control.notice(None if page is None else page.row)
            return
        if run.lifecycle.is_stopped and not self._is_ending:
            return
        try:
            self.take_in(page, began)
        except JournalError as error:
            if self._is_ending:
                # Nothing will read it now, and the run's last commit waits until it is seen.
                self.seen = page.row.mail
            run.control.hold(error)
        for message in accepted:
            message.mark_firm()
        del self._accepted[: len(accepted)]
        self.catch_up()
        if self._is_ending:
            run.writes.flush()
        else:
            self._recorder.process()
        if run.lifecycle.phase is Phase.IDLE and not self.fetching:
            # Whoever waits for the run to be idle may have looked during the fetch.
            run.owner.watcher.touch(run.id)

    @property
    def _is_ending(self) -> bool:
        return self._run.lifecycle.phase is Phase.ENDING

    def restore_request(self, request: Entry) -> None:
        """Have a request to cancel or restart, whose entry was taken back, journaled again."""
        self.cancellation = Step(request.at, request.kind, "", request.data, timed=True)

    def notice_deadline(self) -> None:
        """Cancel the run if its deadline has passed, unless something else has cancelled it."""
        run, other = self._run, self.cancellation
        if other is None and not run.call_records.cancelled and run.deadline <= run.now():
            self.cancellation = Step(run.deadline, Kind.CANCEL_REQUESTED, "", DEADLINE, timed=True)

    def clear_cancellation(self) -> None:
        self.cancellation = None

    def catch_up(self) -> None:
        """Fetch, if that was asked for at a time when it could not be done."""
        if self._fetch_again:
            self.fetch()

    def take_in(self, page: Page, began: float) -> None:
        run = self._run
        for number, envelope in read_messages(run.id, page.messages):
            message = ChannelMessage.from_inbox(number, envelope, min(envelope.at, run.now()))
            if envelope.kind == "message":
                run.channel_state.add(message)
                if envelope.sender is not None:
                    self._waiting_senders[number] = message
            elif not self._is_ending:
                self._act_on(envelope, message)
        self.seen = page.row.mail
        self.complete_until = began
        if not self._is_ending:
            self._wake_senders()

    def _act_on(self, envelope: InboxMessage, message: ChannelMessage) -> None:
        run = self._run
        match envelope.kind:
            case "cancel" if envelope.sender not in (None, run.row.parent):
                pass  # From a run that tried to spawn a child with this id.
            case "cancel" if self.cancellation is None and not run.call_records.cancelled:
                if envelope.value == SUPERSEDED or run.attendance.needs_caller:
                    run.skip_unfinished_bodies()
                self.cancellation = Step(
                    message.at, Kind.CANCEL_REQUESTED, "", None, [message], timed=True
                )
                return
            case "close":
                self.close(envelope.channel)
            case "child":
                ended = ChildEnded(envelope.channel, *envelope.value)
                self._recorder.record(Kind.CHILD_ENDED, "", list(ended), message.at)
            case "caller":
                run.control.hand_over(envelope.value)
            case "nudge" if envelope.value:
                run.notice_turn(tuple(envelope.value))
            case "nudge":
                run.post(RetrySends())
            case "retract":
                queue = run.channel_state.channels.get(envelope.channel, {}).values()
                self.consume(
                    [m for m in queue if m.envelope and m.envelope.token == envelope.token]
                )
        self.consume([message])

    def may_read(self, messages: Sequence[ChannelMessage]) -> bool:
        """Whether all of these are past being retracted. If not, begin to accept the offers."""
        for message in messages:
            if message.state == "offered" and message.envelope is not None:
                # Those that fit in the buffer share the commit, since they are next to be read.
                queue = self._run.channel_state.channels[message.channel].values()
                self._accept([*messages, *itertools.islice(queue, message.envelope.capacity)])
        return all(message.state == "firm" for message in messages)

    def _accept(self, messages: Sequence[ChannelMessage]) -> None:
        run = self._run
        offers = [each for each in dict.fromkeys(messages) if each.state == "offered"]
        for offer in offers:
            offer.mark_accepting()
            run.writes.add(accept_offer(run.id, _token(offer)))

        def committed() -> None:
            self._accepted += offers
            self.fetch()

        run.writes.when_committed(committed)

    def admit(self) -> None:
        """Tell the senders whose offers an open wait has made room for."""
        run = self._run
        for offer in run.channel_state.take_admitted():
            if offer.id in run.channel_state.channels.get(offer.channel, ()):
                run.writes.add(Put(admission(run.id, _token(offer)), "", run=run.id))
                self._wake_sender(offer)
        run.writes.flush()

    def close(self, channel: str) -> None:
        if channel not in self._run.channel_state.closed:
            self._recorder.record(Kind.CLOSED, "", channel)

    def consume(self, messages: Sequence[ChannelMessage]) -> None:
        """Delete messages from outside, in the commit that records what became of them."""
        run = self._run
        outer = messages and [message for message in messages if isinstance(message.id, int)]
        if not outer:
            return
        for message in outer:
            run.channel_state.remove(message)
        run.writes.add(Consume(run.id, [int(message.id) for message in outer]))
        for token in filter(None, map(_token, outer)):
            run.writes.add(Put(admission(run.id, token), None))
            run.writes.flush()
        self._wake_senders()

    def _wake_senders(self) -> None:
        run = self._run
        for message in list(self._waiting_senders.values()):
            envelope, queue = message.envelope, run.channel_state.channels.get(message.channel, {})
            assert envelope is not None
            outer = (number for number, each in queue.items() if each.envelope is not None)
            if message.id not in queue or message.id in itertools.islice(outer, envelope.capacity):
                self._wake_sender(message)

    def _wake_sender(self, message: ChannelMessage) -> None:
        run = self._run
        if (
            self._waiting_senders.pop(message.id, None)
            and message.envelope
            and message.envelope.sender
        ):
            run.writes.add(InboxMessage("nudge", run.now()).post(message.envelope.sender))
            run.writes.flush()

    def rejected(self, step: Step) -> None:
        channel, _, reason, _ = RejectedMessage(*step.data)
        _log.warning(
            "Run %r set aside a message of the wrong type on %r: %s", self._run.id, channel, reason
        )

    def reply(self, request_id: str, outcome: Json) -> None:
        run = self._run
        name = requests.reply_name(run.id, request_id)
        run.writes.add(Put(name, codec.to_text(outcome), run=run.id))
        run.writes.flush()

    def answer_requests(self, idle: bool) -> None:
        """Answer queries, and refuse calls that nothing handles. Updates are left to the run."""
        run = self._run
        handlers = run.shared.handlers
        for message in list(run.channel_state.channels.get(REQUESTS, {}).values()):
            request_id, name, arguments = message.value
            handler = handlers.get(name)
            if handler is not None and handler.answer is not None:
                given = codec.from_text(codec.unhide(arguments))
                self.reply(request_id, answer_query(handler, given, run.shared.secrecy, run.now()))
            elif handler is None and (idle or handlers):
                known = ", ".join(sorted(handlers)) or "none"
                error = UnknownName(f"Run {run.id!r} has no handler {name!r}. It has: {known}.")
                self.reply(request_id, requests.unhandled(request_id, error))
            else:
                continue
            self.consume([message])

    def forward_unread(self, completed: bool) -> list[Operation]:
        """The operations that pass on the unread messages of a run that is ending."""
        run = self._run
        if not (self._waiting_senders or run.channel_state.channels):
            return []
        row, now = run.row, run.now()
        senders = {each.envelope.sender for each in self._waiting_senders.values() if each.envelope}
        operations: list[Operation] = [
            InboxMessage("nudge", now).post(sender) for sender in sorted(filter(None, senders))
        ]
        unread = sorted(run.channel_state.unread(), key=lambda message: message.at)
        if row.in_series:
            # The next run in the series inherits what is unread, so it must be in the inbox.
            operations += [accept_offer(row.id, _token(each)) for each in unread if _token(each)]
            return operations + [
                InboxMessage("message", each.at, each.channel, each.value).post(row.id, "keep")
                for each in unread
                if each.envelope is None
            ]
        to_forward = [each for each in unread if each.envelope and each.envelope.starts is not None]
        if completed and to_forward:
            to_forward.sort(key=lambda message: int(message.id))
            first, *rest = (each.envelope for each in to_forward if each.envelope)
            successor = new_run(
                run.access,
                run.workflow,
                first.starts,
                StartOptions(
                    durability=run.writes.mode,
                    queue=row.lane.queue,
                    key=row.key,
                    **first.options or {},
                ),
            )
            # The first has now started its run. It is not handed on again if that ignores it too.
            envelopes = [attrs.evolve(first, starts=None, options=None), *rest]
            numbers = [int(each.id) for each in to_forward]
            operations += [
                *successor.operations(),
                *hand_on(row.id, numbers, envelopes, successor.row),
            ]
        return operations
