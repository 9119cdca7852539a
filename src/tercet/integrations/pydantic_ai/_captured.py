"""Filling the caller's `capture_run_messages` from what is recorded, so that a replay does too."""

from __future__ import annotations

import contextlib
import contextvars
import json
from collections.abc import Iterator
from typing import Any

from pydantic_ai import ModelMessage, ModelMessagesTypeAdapter, capture_run_messages

#: The attribute of a run's error that has the run's messages, as JSON.
_MESSAGES = "_captured_messages"


def claim_capture() -> list[ModelMessage] | None:
    """The list of the `capture_run_messages` around this code, if no run has used that yet."""
    # pydantic-ai has no public way to that list.
    found: list[Any] = list(contextvars.copy_context().values())
    for each in found:
        if type(each).__name__ == "_RunMessages" and not (each.used or each.messages):
            each.used = True
            messages: list[ModelMessage] = each.messages
            return messages
    return None


@contextlib.contextmanager
def noting_in_errors(is_wanted: bool) -> Iterator[None]:
    """Around the library's loop, whose messages go with any error that it raises."""
    with capture_run_messages() as messages:
        try:
            yield
        except Exception as error:
            if is_wanted:
                vars(error)[_MESSAGES] = json.loads(ModelMessagesTypeAdapter.dump_json(messages))
            raise


def messages_of(error: Exception) -> list[ModelMessage]:
    # They may have been too large to store.
    noted = vars(error).pop(_MESSAGES, None)
    return ModelMessagesTypeAdapter.validate_json(json.dumps(noted if type(noted) is list else []))
