"""Answering a question. An answer is a message on a channel that is reserved for its question."""

from __future__ import annotations

from tercet._engine.messaging.declarations import fitted
from tercet._engine.state.messages import ANSWERS, InboxMessage
from tercet._journal.codec import Json, Secrecy


def answer_message(
    question_id: str, shape: Json, data: Json, what: str, secrecy: Secrecy, now: float
) -> InboxMessage:
    """The message that gives this answer. Raises `CodecError` about `what` unless it fits."""
    return InboxMessage("message", now, ANSWERS + question_id, fitted(data, shape, what, secrecy))
