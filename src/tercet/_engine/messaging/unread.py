"""Handing the messages that a run left unread to the next run with its key."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from tercet._engine.messaging import key_messages
from tercet._engine.messaging.sending import MESSAGE_ID
from tercet._engine.state.messages import InboxMessage, read_messages
from tercet.stores._protocol import Consume, Operation, RunRow, Status, Store


def hand_on(
    run_id: str, numbers: Sequence[int], messages: Iterable[InboxMessage], successor: RunRow
) -> list[Operation]:
    """Delete the messages with these `numbers` from a run, and post `messages` to its successor.

    A message id from `start_or_send` goes along, so that a repeat of that call still sends nothing.
    """
    operations: list[Operation] = []
    for message in messages:
        dedupe = None
        if message.message_id is not None and successor.key is not None:
            dedupe = MESSAGE_ID + message.message_id
            operations.append(
                key_messages.taken_by(successor.id, successor.key, message.message_id)
            )
        operations.append(message.post(successor.id, dedupe=dedupe))
    return [*operations, Consume(run_id, numbers)]


def inherit(
    store: Store, previous: str, successor: RunRow, own_channels: Collection[str]
) -> list[Operation]:
    """Give a run of a series the messages that the `previous` one left unread. It blocks.

    A run that was cancelled before it began has inherited nothing, so this looks past it too.
    """
    if (page := store.read(previous, entries=-1, messages=0)) is None:
        return []
    pages = [page]
    while page.row.status is Status.CANCELLED and page.entries[-1][0] <= 1:
        earlier = store.runs(key=successor.key, after=page.row.id, limit=1)
        if not earlier or (page := store.read(earlier[0].id, entries=-1, messages=0)) is None:
            break
        pages.append(page)
    operations: list[Operation] = []
    for page in reversed(pages):
        unread = [
            InboxMessage("message", each.at, each.channel, each.value)
            for _, each in read_messages(page.row.id, page.messages)
            if each.kind == "message"
            and each.channel not in own_channels
            and each.channel[0] != "$"
        ]
        if numbers := [number for number, _ in page.messages]:
            operations += hand_on(page.row.id, numbers, unread, successor)
    return operations
