"""A loaded run's side of its inbox: fetching letters, acting on them, and answering requests."""

from __future__ import annotations

import contextlib
import functools
import itertools
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
from trio.lowlevel import enable_ki_protection

from tercet._dsl.rpc import answer_query
from tercet._engine.messaging import key_messages, requests
from tercet._engine.messaging.sending import MESSAGE_ID, accept_offer, admission
from tercet._engine.state.channels import Message, Step
from tercet._engine.state.creation import new_run
from tercet._engine.state.messages import InboxMessage, read_messages
from tercet._errors import JournalError, StoreError, UnknownName
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import REQUESTS
from tercet._journal.entries import Kind
from tercet._journal.payloads import ChildEnded, Rejected
from tercet.stores._protocol import Consume, Operation, Page, Put

if TYPE_CHECKING:
    from tercet._engine.run.loaded_run import LoadedRun

_log = logging.getLogger("tercet")


def _token(message: Message) -> str:
    """The token of an offer from outside, and otherwise an empty string."""
    return (message.letter and message.letter.token) or ""


class Inbox:
    def __init__(self, host: LoadedRun) -> None:
        #: The number of the last letter fetched, and the time up to which none is missing.
        self.seen = 0
        self.complete_until = 0.0
        self.fetching = False
        self.cancellation: Step | None = None
        #: For each run that this one has sent to, the channels in that run's first entry.
        self.receivers: dict[str, dict[str, Json]] = {}
        self._host = host
        self._fetch_again = False
        #: Messages whose senders, other runs, may be waiting for room.
        self._to_nudge: dict[int | str, Message] = {}
        #: Offers whose acceptance is committed. The next fetch shows any that were retracted first.
        self._accepted: list[Message] = []

    def fetch(self) -> None:
        if self.fetching or not self._host.tenure.is_loaded:
            self._fetch_again = True
        else:
            self.fetching = True
            self._host.link.soon(self._start_fetch)

    def _start_fetch(self) -> None:
        self._host.link.loop.group.start_soon(self._fetch)

    @enable_ki_protection
    async def _fetch(self) -> None:
        host, link = self._host, self._host.link

        async def read() -> None:
            self._fetch_again = False
            began, accepted = link.clock(), list(self._accepted)
            page = await link.read(link.store.read, host.id, messages=self.seen + 1)
            link.soon(functools.partial(self._fetched, page, began, accepted))

        with contextlib.suppress(StoreError):
            await host.tenure.persist(read)

    def _fetched(self, page: Page | None, began: float, accepted: list[Message]) -> None:
        host = self._host
        self.fetching = False
        if page is None or page.row.epoch != host.row.epoch:
            host.tenure.notice(None if page is None else page.row)
            return
        if host.stopped and not host.tenure.ending:
            return
        try:
            self.take_in(page, began)
        except JournalError as error:
            if host.tenure.ending:
                # Nothing will read it now, and the run's last commit waits until it is seen.
                self.seen = page.row.mail
            host.hold(error)
        for message in accepted:
            message.state = "firm"
        del self._accepted[: len(accepted)]
        self.catch_up()
        host.tenure.mail_arrived()

    def catch_up(self) -> None:
        """Fetch, if that was asked for at a time when it could not be done."""
        if self._fetch_again:
            self.fetch()

    def take_in(self, page: Page, began: float) -> None:
        host = self._host
        for number, letter in read_messages(host.id, page.messages):
            at = min(letter.at, host.now())
            message = Message(number, letter.channel, letter.value, at, letter)
            if letter.kind == "message":
                message.state = "firm" if letter.token is None else "offered"
                host.mailbox.add(message)
                if letter.sender is not None:
                    self._to_nudge[number] = message
            elif not host.tenure.ending:
                self._act_on(letter, message)
        self.seen = page.row.mail
        self.complete_until = began
        if not host.tenure.ending:
            self._nudge()

    def _act_on(self, letter: InboxMessage, message: Message) -> None:
        host = self._host
        match letter.kind:
            case "cancel" if letter.sender not in (None, host.row.parent):
                pass  # From a run that tried to spawn a child with this id.
            case "cancel" if self.cancellation is None and not host.ledger.cancelled:
                step = Step(message.at, Kind.CANCEL_REQUESTED, "", None, [message], timed=True)
                self.cancellation = step
                return
            case "close":
                self.close(letter.channel)
            case "child":
                ended = ChildEnded(letter.channel, *letter.value)
                host.record(Kind.CHILD_ENDED, "", list(ended), message.at)
            case "nudge":
                for errand in list(host.calls.errands.values()):
                    errand.nudge()
            case "retract":
                queue = host.mailbox.channels.get(letter.channel, {}).values()
                self.consume([m for m in queue if m.letter and m.letter.token == letter.token])
        self.consume([message])

    def may_read(self, messages: Sequence[Message]) -> bool:
        """Whether no sender can retract any of these. If one still can, begin to prevent that."""
        for message in messages:
            if message.state == "offered" and message.letter is not None:
                # Those that fit in the buffer share the commit, since they are next to be read.
                queue = self._host.mailbox.channels[message.channel].values()
                self._accept([*messages, *itertools.islice(queue, message.letter.capacity)])
        return all(message.state == "firm" for message in messages)

    def _accept(self, messages: Sequence[Message]) -> None:
        host = self._host
        offers = [each for each in dict.fromkeys(messages) if each.state == "offered"]
        for offer in offers:
            offer.state = "accepting"
            host.outbox.add(accept_offer(host.id, _token(offer)))

        def committed() -> None:
            self._accepted += offers
            self.fetch()

        host.outbox.when_committed(committed)

    def admit(self) -> None:
        """Tell the senders whose offers an open wait has made room for."""
        host = self._host
        admitted, host.mailbox.admitted = host.mailbox.admitted, []
        for offer in admitted:
            if offer.id in host.mailbox.channels.get(offer.channel, ()):
                host.outbox.add(Put(admission(host.id, _token(offer)), "", run=host.id))
                self._nudge_sender(offer)
        host.outbox.flush()

    def close(self, channel: str) -> None:
        if channel not in self._host.mailbox.closed:
            self._host.record(Kind.CLOSED, "", channel)

    def consume(self, messages: Sequence[Message]) -> None:
        """Delete messages from outside, in the commit that records what became of them."""
        host = self._host
        outer = [message for message in messages if isinstance(message.id, int)]
        if not outer:
            return
        for message in outer:
            host.mailbox.remove(message)
        host.outbox.add(Consume(host.id, [int(message.id) for message in outer]))
        for token in filter(None, map(_token, outer)):
            host.outbox.add(Put(admission(host.id, token), None))
            host.outbox.flush()
        self._nudge()

    def _nudge(self) -> None:
        host = self._host
        for message in list(self._to_nudge.values()):
            letter, queue = message.letter, host.mailbox.channels.get(message.channel, {})
            assert letter is not None
            outer = (number for number, each in queue.items() if each.letter is not None)
            if message.id not in queue or message.id in itertools.islice(outer, letter.capacity):
                self._nudge_sender(message)

    def _nudge_sender(self, message: Message) -> None:
        host = self._host
        if self._to_nudge.pop(message.id, None) and message.letter and message.letter.sender:
            host.outbox.add(InboxMessage("nudge", host.now()).post(message.letter.sender))
            host.outbox.flush()

    def rejected(self, step: Step) -> None:
        channel, _, reason, _ = Rejected(*step.data)
        _log.warning(
            "Run %r set aside a message of the wrong type on %r: %s", self._host.id, channel, reason
        )

    def reply(self, request_id: str, outcome: Json) -> None:
        host = self._host
        name = requests.reply_name(host.id, request_id)
        host.outbox.add(Put(name, codec.to_text(outcome), run=host.id))
        host.outbox.flush()

    def answer_requests(self, idle: bool) -> None:
        """Answer queries, and refuse calls that nothing handles. Updates are left to the run."""
        host = self._host
        handlers = host.shared.handlers
        for message in list(host.mailbox.channels.get(REQUESTS, {}).values()):
            request_id, name, arguments = message.value
            handler = handlers.get(name)
            if handler is not None and handler.answer is not None:
                given = codec.from_text(codec.unhide(arguments))
                self.reply(request_id, answer_query(handler, given, host.shared.secrecy))
            elif handler is None and (idle or handlers):
                known = ", ".join(sorted(handlers)) or "none"
                error = UnknownName(f"Run {host.id!r} has no handler {name!r}. It has: {known}.")
                self.reply(request_id, requests.unhandled(request_id, error))
            else:
                continue
            self.consume([message])

    def last_words(self, completed: bool) -> list[Operation]:
        """What must be done about unread messages when the run ends."""
        host = self._host
        row, now = host.row, host.now()
        senders = {each.letter.sender for each in self._to_nudge.values() if each.letter}
        operations: list[Operation] = [
            InboxMessage("nudge", now).post(sender) for sender in sorted(filter(None, senders))
        ]
        unread = sorted(host.mailbox.unread(), key=lambda message: message.at)
        if row.group != row.id and row.key is not None:
            # The channels are its thread's, so the next run there inherits what is unread.
            operations += [accept_offer(row.id, _token(each)) for each in unread if _token(each)]
            return operations + [
                InboxMessage("message", each.at, each.channel, each.value).post(row.id, "keep")
                for each in unread
                if each.letter is None
            ]
        stranded = [each for each in unread if each.letter and each.letter.starts is not None]
        if completed and stranded:
            stranded.sort(key=lambda message: int(message.id))
            first, *rest = (each.letter for each in stranded if each.letter)
            heir = new_run(
                host.link,
                host.workflow,
                first.starts,
                durability=host.outbox.mode,
                queue=row.lane.queue,
                key=row.key,
            )
            # The first has now started its run. It is not handed on again if that ignores it too.
            letters = [attrs.evolve(first, starts=None), *rest]
            operations += heir.operations()
            for letter in letters:
                message_id, dedupe = letter.message_id, None
                if message_id is not None and row.key is not None:
                    dedupe = MESSAGE_ID + message_id
                    operations.append(key_messages.taken_by(heir.row.id, row.key, message_id))
                operations.append(letter.post(heir.row.id, dedupe=dedupe))
            operations.append(Consume(row.id, [int(each.id) for each in stranded]))
        return operations
