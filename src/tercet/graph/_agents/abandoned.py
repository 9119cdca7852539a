"""Replies for tool calls that never got one. Model providers refuse a history that has such a call.

A call is abandoned when its thread gets new input during an interrupt, or after a crash or failure.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tercet.graph._agents.messages import field_of, late_reply_id, role_of
from tercet.graph._agents.tool_calls import ToolCall, calls_in

_ABANDONED = (
    "This call was abandoned before its result was added to the conversation. The tool may or may "
    "not have run."
)
_MALFORMED = "This call's arguments were not valid JSON, so the tool did not run."


def answered(history: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The history with each call's reply right after the call, and the replies made for it."""
    # Each group is a message and the replies to it. Some models use an id again in a later message.
    groups: list[list[Any]] = []
    by_call: dict[str | None, list[Any]] = {}
    # For each message that has calls: its group, and those calls.
    asking = []
    for message in history:
        role = role_of(message)
        if role == "tool" and (group := by_call.get(field_of(message, "tool_call_id"))):
            group.append(message)
            continue
        groups.append([message])
        if role == "assistant" and (calls := _calls(message)):
            by_call |= {call.id: groups[-1] for call, _ in calls}
            asking.append((groups[-1], calls))
    added = []
    for group, calls in asking:
        replied = {field_of(each, "tool_call_id") for each in group[1:]}
        for number, (call, text) in enumerate(calls):
            if call.id is not None and call.id not in replied:
                reply = call.reply(text, "error")
                reply.id = late_reply_id(field_of(group[0], "id"), number)
                group.append(reply)
                added.append(reply)
    return [message for group in groups for message in group], added


def _calls(message: Any) -> list[tuple[ToolCall, str]]:
    """Each call in a model's message, with what to tell the model if it has no reply."""
    # langchain-core keeps these apart, but sends them back to the provider as calls.
    malformed = field_of(message, "invalid_tool_calls") or ()
    return [
        *((call, _ABANDONED) for call in calls_in(message)),
        *((ToolCall.read(call, is_plain=False), _MALFORMED) for call in malformed),
    ]
