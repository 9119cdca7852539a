"""Handing the messages that a run left unread to the next run with its key."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tercet._engine.messaging import key_messages
from tercet._engine.messaging.sending import MESSAGE_ID
from tercet._engine.state.messages import InboxMessage
from tercet.stores._protocol import Consume, Operation, RunRow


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
