"""The channels of a loaded run: the unread messages, the open waits, and what can happen next.

`ChannelState` does no I/O. `next_step` proposes an entry, the loaded run records it, and `absorb`
then applies it.

Messages from outside the run stay in the store's inbox until the commit that journals their
delivery. Messages from within the run are in the journal already. Every message and timer carries
the time at which it happened, so that after downtime waits end in the same order as without it.

An *offer* is a message whose sender is still waiting for room in a bounded channel. A message that
an open wait has counted, or that its filter has passed over, takes no room. Otherwise a wait for
more messages than the channel holds would block its own senders for ever.
"""

from __future__ import annotations

import functools
import heapq
import itertools
import math
import operator
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal

import attrs

from tercet._dsl.context import Shared
from tercet._engine.state.messages import ANSWERS, InboxMessage
from tercet._errors import ChannelClosed, CodecError, LimitExceeded
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import After, ChildEnd, Condition, Messages
from tercet._journal.entries import Entry, Kind
from tercet._journal.payloads import ChildEnded, Received, RejectedMessage, Sent
from tercet._limits import limits


@attrs.define(eq=False)
class ChannelMessage:
    #: Its number in the inbox, or the id of the call that sent it from within the run.
    id: int | str
    channel: str
    value: Json
    at: float
    envelope: InboxMessage | None = None
    #: Set while it is only offered, by a sender within the run that waits for room.
    capacity: float | None = None
    #: For an offer from outside: whether its sender may still retract it. See `Inbox.may_read`.
    state: Literal["offered", "accepting", "firm"] = "firm"

    @classmethod
    def from_inbox(cls, number: int, envelope: InboxMessage, at: float) -> ChannelMessage:
        is_offer = envelope.kind == "message" and envelope.token is not None
        state: Literal["offered", "firm"] = "offered" if is_offer else "firm"
        return cls(number, envelope.channel, envelope.value, at, envelope, state=state)

    def mark_accepting(self) -> None:
        """Note that the write which accepts this offer is waiting for its commit."""
        self.state = "accepting"

    def mark_firm(self) -> None:
        """Note that the sender can no longer retract this offer."""
        self.state = "firm"

    @functools.cached_property
    def size(self) -> int:
        return len(codec.to_text(self.value))


@attrs.define(eq=False)
class _Wait:
    call: str
    conditions: Sequence[Condition]
    all: bool
    #: `at` and `now` of the entry during which it began.
    at: float
    now: float
    #: Messages that failed a condition's filter, so that it is asked only once about each.
    passed_over: set[tuple[int, int | str]] = attrs.Factory(set)
    #: The children that it waits for and that have not ended.
    live_children: set[str] = attrs.Factory(set)
    topics: set[str] = attrs.Factory(set)

    def deadline(self, after: After) -> float:
        return after.seconds if after.absolute else self.now + after.seconds


@attrs.define(eq=False)
class Step:
    """An outcome, message or deadline that waits for `Stepper` to make it an entry."""

    at: float
    kind: Kind
    call: str
    data: Json
    #: The messages to remove from their channels when the entry is recorded.
    taken: Sequence[ChannelMessage] = ()
    #: Whether the step is due to time passing. If so, an earlier message that is in the store but
    #: has not been fetched yet should win over it.
    timed: bool = False


_time_of = operator.attrgetter("at")


class _Unfit(Exception):
    """A message does not have the type that a wait expects."""

    def __init__(self, message: ChannelMessage, reason: Exception) -> None:
        self.message = message
        self.reason = reason


class ChannelState:
    def __init__(self, shared: Shared) -> None:
        self.channels: dict[str, dict[int | str, ChannelMessage]] = {}
        self.closed: dict[str, float] = {}
        self.waits: dict[str, _Wait] = {}
        #: Offers from outside the run for which an open wait has made room. The run's inbox takes
        #: them from here and tells their senders.
        self.admitted: list[ChannelMessage] = []
        self._shared = shared
        #: The open waits for each topic. A topic is a channel's name, or "$child:" and a run's id.
        self._by_topic: dict[str, dict[str, _Wait]] = {}
        #: By channel, the offers from within the run.
        self._offers: dict[str, dict[int | str, ChannelMessage]] = {}
        #: By channel, the largest capacity that any of those has had.
        self._widest: dict[str, float] = {}
        #: By channel, the offers from outside the run, until they are read or admitted.
        self._outer_offers: dict[str, dict[int | str, ChannelMessage]] = {}
        #: The ids of the offers that were read before their `SENT` entry was recorded.
        self._read_early: dict[str, None] = {}
        #: The topics that have changed since `next_step` last found nothing to do on them.
        self._dirty: dict[str, None] = {}
        #: A heap of the topics whose question has got its answer. Thousands may come at once, so
        #: they are taken out of `_dirty`, all of which is looked at for each step.
        self._answered: list[tuple[float, int, str]] = []
        #: A heap of the waits to try at some time: that of a timer, or of a child's end.
        self._timers: list[tuple[float, int, _Wait]] = []
        self._order = itertools.count()

    # Adding and removing messages and waits.

    def absorb(self, entry: Entry) -> None:
        match entry.kind:
            case Kind.SENT:
                channel, value = Sent(*entry.data)
                if entry.call in self._read_early:
                    del self._read_early[entry.call]
                elif offer := self._offers.get(channel, {}).pop(entry.call, None):
                    offer.capacity = None
                else:
                    self.add(ChannelMessage(entry.call, channel, value, entry.at))
            case Kind.RECEIVED:
                for sender, channel in Received(*entry.data).senders.items():
                    self._take_local(channel, sender)
            case Kind.REJECTED:
                rejected = RejectedMessage(*entry.data)
                if rejected.sender is not None:
                    self._take_local(rejected.channel, rejected.sender)
            case Kind.CLOSED:
                self.closed.setdefault(entry.data, entry.at)
                self._dirty[entry.data] = None
            case Kind.CHILD_ENDED:
                child, kind, data = ChildEnded(*entry.data)
                self._shared.child_ended(child, kind, data, entry.at)
                for wait in self._by_topic.get(f"$child:{child}", {}).values():
                    wait.live_children.discard(child)
                    if not wait.all:
                        self._try_at(max(entry.at, wait.at), wait)
                    elif not wait.live_children:
                        self._try_after_children(wait)

    def _take_local(self, channel: str, sender: str) -> None:
        message = self.channels.get(channel, {}).get(sender)
        if message is None or message.capacity is not None:
            self._read_early[sender] = None
        if message is not None:
            self.remove(message)

    def add(self, message: ChannelMessage) -> None:
        self.channels.setdefault(message.channel, {})[message.id] = message
        if message.envelope is not None and message.envelope.capacity is not None:
            self._outer_offers.setdefault(message.channel, {})[message.id] = message
        self._dirty[message.channel] = None

    def remove(self, message: ChannelMessage) -> None:
        queue = self.channels.get(message.channel, {})
        queue.pop(message.id, None)
        self._outer_offers.get(message.channel, {}).pop(message.id, None)
        if not queue:
            self.channels.pop(message.channel, None)
            self._outer_offers.pop(message.channel, None)
        self._dirty[message.channel] = None

    def interleave(self) -> None:
        """After a load, put messages from within and from outside back in order of time."""
        for name, queue in self.channels.items():
            inner = [each for each in queue.values() if each.envelope is None]
            outer = [each for each in queue.values() if each.envelope is not None]
            merged = heapq.merge(inner, outer, key=lambda message: message.at)
            self.channels[name] = {message.id: message for message in merged}

    def unread(self) -> Iterator[ChannelMessage]:
        for queue in self.channels.values():
            yield from (message for message in queue.values() if message.capacity is None)

    def offer(self, call: str, channel: str, value: Json, capacity: int | None, at: float) -> None:
        room = math.inf if capacity is None else capacity
        message = ChannelMessage(call, channel, value, at, capacity=room)
        self._offers.setdefault(channel, {})[call] = message
        self._widest[channel] = max(room, self._widest.get(channel, 0))
        self._dirty[channel] = None
        if call not in self._read_early and channel not in self.closed:
            self.add(message)

    def withdraw_offer(self, call: str, channel: str) -> bool:
        """Cancel a send. Returns False if that is too late, because the message has been read."""
        if call in self._read_early:
            return False
        if message := self._offers.get(channel, {}).pop(call, None):
            self.remove(message)
        return True

    def take_admitted(self) -> list[ChannelMessage]:
        admitted, self.admitted = self.admitted, []
        return admitted

    def open_wait(
        self, call: str, conditions: Sequence[Condition], all: bool, at: float, now: float
    ) -> None:
        wait = self.waits[call] = _Wait(call, conditions, all, at, now)
        has_children, times, is_due = False, [], all and not conditions
        for each in conditions:
            if isinstance(each, After):
                times.append(wait.deadline(each))
                continue
            if isinstance(each, Messages):
                topic, is_due = each.channel, is_due or each.count == 0
                if topic in self.channels or topic in self.closed or topic in self._offers:
                    self._dirty[topic] = None
            else:
                topic, has_children = f"$child:{each.run_id}", True
                if each.run_id not in self._shared.children:
                    wait.live_children.add(each.run_id)
            wait.topics.add(topic)
            self._by_topic.setdefault(topic, {})[call] = wait
        if has_children and not (all and wait.live_children):
            self._try_after_children(wait)
        for time in times:
            self._try_at(time, wait)
        if is_due:
            self._try_at(at, wait)

    def _try_at(self, time: float, wait: _Wait) -> None:
        heapq.heappush(self._timers, (time, next(self._order), wait))

    def _try_after_children(self, wait: _Wait) -> None:
        """Have a wait tried as of the time that enough of its children ended, if any has."""
        ended = self._shared.children
        children = (each.run_id for each in wait.conditions if isinstance(each, ChildEnd))
        if times := [ended[each][2] for each in children if each in ended]:
            self._try_at(max(wait.at, max(times) if wait.all else min(times)), wait)

    def close_wait(self, call: str) -> None:
        if (wait := self.waits.pop(call, None)) is None:
            return
        for topic in wait.topics:
            del self._by_topic[topic][call]
            if not self._by_topic[topic]:
                del self._by_topic[topic]
        if len(self._timers) > 4 * len(self.waits) + 64:
            self._timers = [each for each in self._timers if self._is_open(each[2])]
            heapq.heapify(self._timers)

    def _is_open(self, wait: _Wait) -> bool:
        return self.waits.get(wait.call) is wait

    # What can happen next.

    @property
    def expects_mail(self) -> bool:
        return bool(self._by_topic)

    @property
    def next_time(self) -> float:
        while self._timers and not self._is_open(self._timers[0][2]):
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else math.inf

    def next_step(self, now: float, until: float) -> Step | None:
        """The earliest step that is possible by `now`, if there is one.

        A wait that may take more messages than its `count` takes only extra ones from before
        `until`.
        """
        if not (self._dirty or self._answered or self._timers):
            return None
        steps = []
        for topic in list(self._dirty):
            if (step := self._step_on(topic, now, until)) is None:
                del self._dirty[topic]
            elif step.call in self._read_early:
                return step
            elif topic.startswith(ANSWERS) and (self._answered or len(self._dirty) > 1):
                heapq.heappush(self._answered, (step.at, next(self._order), topic))
                del self._dirty[topic]
            else:
                steps.append(step)
        while self._answered:
            at, _, topic = self._answered[0]
            # If the step's time has changed, so has the topic, which is in the heap again.
            if (step := self._step_on(topic, now, until)) and step.at == at:
                steps.append(step)
                break
            heapq.heappop(self._answered)
        while self.next_time <= now:
            if step := self._try(self._timers[0][2], now, until):
                steps.append(step)
                break
            heapq.heappop(self._timers)
        return min(steps, key=_time_of) if steps else None

    def _step_on(self, topic: str, now: float, until: float) -> Step | None:
        queue = self.channels.get(topic, {})
        for offer in self._offers.get(topic, {}).values():
            assert isinstance(offer.id, str) and offer.capacity is not None
            if topic in self.closed and offer.id not in self._read_early:
                error = codec.dump_error(ChannelClosed(f"channel {topic!r} is closed"))
                return Step(offer.at, Kind.RAISED, offer.id, error)
            if (
                offer.id in self._read_early
                or len(queue) <= offer.capacity
                or offer.id in itertools.islice(queue, int(offer.capacity))
            ):
                return Step(offer.at, Kind.SENT, offer.id, list(Sent(topic, offer.value)))
            if offer.capacity == self._widest[topic] and not self._read_early:
                # The later offers are further back in the queue.
                break
        if queue or topic in self.closed:
            for wait in self._by_topic.get(topic, {}).values():
                if step := self._try(wait, now, until):
                    return step
        if topic in self._by_topic and (self._offers.get(topic) or self._outer_offers.get(topic)):
            return self._make_room(topic)
        return None

    def _make_room(self, channel: str) -> Step | None:
        """Accept the offers that fit once the messages held by open waits are left out."""
        taking_room = self._taking_room(channel)
        outer = {m.id: n for n, m in enumerate(m for m in taking_room if m.envelope is not None)}
        offers = self._outer_offers.get(channel, {})
        for offer in list(offers.values()):
            assert offer.envelope is not None and offer.envelope.capacity is not None
            if outer.get(offer.id, -1) < offer.envelope.capacity:
                self.admitted.append(offers.pop(offer.id))
        places = {message.id: place for place, message in enumerate(taking_room)}
        for offer in self._offers.get(channel, {}).values():
            assert isinstance(offer.id, str) and offer.capacity is not None
            if places.get(offer.id, -1) < offer.capacity:
                return Step(offer.at, Kind.SENT, offer.id, list(Sent(channel, offer.value)))
        return None

    def _taking_room(self, channel: str) -> Collection[ChannelMessage]:
        """The unread messages that no open wait has counted or passed over."""
        exempt: set[int | str] = set()
        for wait in self._by_topic[channel].values():
            counted: set[int | str] = set()
            for index, condition in enumerate(wait.conditions):
                if isinstance(condition, Messages) and condition.channel == channel:
                    found = self._find(wait, index, condition, counted)
                    if len(found) < condition.count:
                        return ()
                    counted.update(message.id for message in found)
            exempt.update(counted, (message_id for _, message_id in wait.passed_over))
        return [each for each in self.channels.get(channel, {}).values() if each.id not in exempt]

    def _try(self, wait: _Wait, now: float, until: float) -> Step | None:
        try:
            return self._match(wait, now, until)
        except _Unfit as unfit:
            message = unfit.message
            local = message.id if isinstance(message.id, str) else None
            data = list(RejectedMessage(message.channel, message.value, str(unfit.reason), local))
            return Step(message.at, Kind.REJECTED, "", data, [message])
        except Exception as error:
            return Step(wait.at, Kind.RAISED, wait.call, codec.dump_error(error))

    def _match(self, wait: _Wait, now: float, until: float) -> Step | None:
        """The step that ends the wait, or None. An error raised here becomes the wait's outcome."""
        times: list[float] = []
        found: list[list[ChannelMessage]] = []
        dead = []
        claimed: set[int | str] = set()
        for index, condition in enumerate(wait.conditions):
            messages: list[ChannelMessage] = []
            match condition:
                case After():
                    time = wait.deadline(condition)
                case ChildEnd(child):
                    time = self._shared.children.get(child, ("", None, math.inf))[2]
                case Messages(channel, count):
                    messages = self._find(wait, index, condition, claimed)
                    if len(messages) >= count:
                        time = min(now, max((each.at for each in messages[:count]), default=0))
                        claimed.update(each.id for each in messages)
                    else:
                        time = math.inf
                        dead += [channel] if channel in self.closed else []
            times.append(time)
            found.append(messages)
        if dead and (wait.all or len(dead) == len(times)):
            raise ChannelClosed(f"channel {dead[0]!r} is closed")
        ready = max(times, default=0) if wait.all else min(times)
        if ready > now:
            return None
        results: list[Any] = []
        taken: list[ChannelMessage] = []
        timed = False
        room = _room_for_extras(wait.conditions, found) if len(claimed) > 1 else math.inf
        for condition, time, messages in zip(wait.conditions, times, found, strict=True):
            if time > max(ready, wait.now):
                results.append(None)
            elif isinstance(condition, Messages):
                batch = messages[: condition.count]
                for extra in messages[condition.count :]:
                    if extra.at >= until or (room := room - extra.size) < 0:
                        break
                    batch.append(extra)
                results.append([message.value for message in batch])
                taken += batch
                # An empty batch is like a timeout: the store may hold a message not fetched yet.
                timed = timed or not batch
            else:
                results.append(True)
                timed = timed or isinstance(condition, After)
        senders = {each.id: each.channel for each in taken if isinstance(each.id, str)}
        data = list(Received(results, senders))
        return Step(max(ready, wait.at), Kind.RECEIVED, wait.call, data, taken, timed)

    def _find(
        self, wait: _Wait, index: int, wanted: Messages, claimed: set[int | str]
    ) -> list[ChannelMessage]:
        queue = self.channels.get(wanted.channel, {})
        found: list[ChannelMessage] = []
        if len(queue) < wanted.count:
            return found
        for message in queue.values():
            if len(found) == wanted.max_count:
                break
            if message.id in claimed or (index, message.id) in wait.passed_over:
                continue
            try:
                value = codec.load(message.value, wanted.hint)
            except (CodecError, LimitExceeded) as error:
                raise _Unfit(message, error) from None
            if wanted.where is None or wanted.where(value):
                found.append(message)
            else:
                wait.passed_over.add((index, message.id))
        return found


def _room_for_extras(
    conditions: Sequence[Condition], found: Sequence[list[ChannelMessage]]
) -> float:
    """The bytes that a wait may take besides the messages that it needs."""
    needed = sum(
        message.size
        for condition, messages in zip(conditions, found, strict=True)
        if isinstance(condition, Messages) and len(messages) >= condition.count
        for message in messages[: condition.count]
    )
    if needed > limits.step_bytes:
        raise LimitExceeded(
            f"The messages that this wait needs have {needed} bytes, and one wait may take "
            f"{limits.step_bytes} (limits.step_bytes). Receive fewer at a time."
        )
    return limits.step_bytes - needed
