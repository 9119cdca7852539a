"""Reading a run's open questions. `messaging/answers.py` writes the answers."""

from __future__ import annotations

from collections.abc import Sequence

from tercet._engine.state.messages import ANSWERS, RunDetail, read_messages
from tercet._journal.codec import Json
from tercet.stores._protocol import RunRow


def open_questions(
    row: RunRow, messages: Sequence[tuple[int, str]] = ()
) -> list[tuple[str, Json, Json]]:
    """The id, the payload and the answer's shape of each question, oldest first.

    A row lists a question until the run has read the answer. So the questions that have an answer
    among `messages`, the run's inbox, are left out.
    """
    asked = RunDetail.of(row).questions
    if not asked:
        return []
    answered = (
        {message.channel for _, message in read_messages(row.id, messages)} if messages else ()
    )
    return [
        (question_id, payload, shape)
        for question_id, (payload, shape) in asked.items()
        if ANSWERS + question_id not in answered
    ]
