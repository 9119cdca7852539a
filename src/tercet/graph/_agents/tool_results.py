"""What a tool returned, checked and in a form that can be stored, and the update that it makes.

A result is a list of parts. Each part is `{"reply": message}` or `{"command": fields}`.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from tercet.graph._agents.messages import REMOVE_ALL_MESSAGES, field_of, role_of
from tercet.graph._agents.tool_calls import ToolCall
from tercet.graph._agents.tool_text import as_text
from tercet.graph._model.copy_on_read import View
from tercet.graph._model.messages import Message, is_langchain_message
from tercet.graph._model.schema import as_updates
from tercet.graph._types import Command, InvalidUpdateError, Send

Part = dict[str, Any]


def _is_part(value: Any, call: ToolCall) -> bool:
    """Whether a value stands as it is, and is not something to turn into a reply's text."""
    if isinstance(value, Mapping):
        is_reply = type(value) is Message or value.get("tool_call_id", ()) == call.id
        return is_reply and value.get("role") == "tool"
    return type(value) is Command or (is_langchain_message(value) and value.type == "tool")


def is_ready_made(result: Any, call: ToolCall) -> bool:
    """Whether a result is a tool message, a `Command` or a list of those."""
    items = _as_list(result)
    has_command = any(type(each) is Command for each in items)
    return has_command or (bool(items) and all(_is_part(each, call) for each in items))


def for_langchain(result: Any, call: ToolCall) -> Any:
    """A ready-made result with only the classes that a langchain-core tool leaves as they are."""
    if isinstance(result, list):
        return [for_langchain(each, call) for each in result]
    if type(result) is Command or is_langchain_message(result):
        return result
    return _reply_from(result, attrs.evolve(call, is_plain=False))


def parts_of(result: Any, call: ToolCall, key: str) -> list[Part]:
    """`key` is the state key that holds the messages."""
    if not is_ready_made(result, call):
        text = result.content if is_langchain_message(result) else result
        return [{"reply": call.reply(as_text(text))}]
    parts = [_part(each, call, key) for each in _as_list(result)]
    if len(parts) == 1 and "reply" in parts[0]:
        return [{"reply": _addressed(parts[0]["reply"], call)}]
    commands = [part["command"] for part in parts if "command" in part]
    messages = _messages(parts, key)
    answers = sum(field_of(each, "tool_call_id", ()) == call.id for each in messages)
    is_only_a_route = not messages and not any(command["update"] for command in commands)
    if is_only_a_route or any(command["graph"] for command in commands):
        return parts
    if answers > 1:
        raise InvalidUpdateError(
            f"The tool {call.name!r} returned {answers} tool messages for its call. Model "
            "providers accept only one."
        )
    if not answers and all(field_of(each, "id") != REMOVE_ALL_MESSAGES for each in messages):
        raise InvalidUpdateError(
            f"The tool {call.name!r} returned a result that does not answer its call. "
            f"Add a tool message with the call's `tool_call_id` to the key {key!r}."
        )
    return parts


def _messages(parts: list[Part], key: str) -> list[Any]:
    updates = [update for part in parts for update in part.get("command", {}).get("update", ())]
    replies = [part["reply"] for part in parts if "reply" in part]
    return replies + [message for update in updates for message in _as_list(update.get(key, []))]


def add_note(parts: list[Part], note: str, call: ToolCall, key: str) -> None:
    """Put a line of text at the start of the call's reply."""
    for message in _messages(parts, key):
        if field_of(message, "tool_call_id", ()) == call.id:
            fields = message if isinstance(message, dict) else vars(message)
            if isinstance(content := fields["content"], str):
                fields["content"] = f"{note}\n{content}"
            else:
                fields["content"] = [{"type": "text", "text": note}, *content]


def _addressed(reply: Any, call: ToolCall) -> Any:
    """A reply that was made for another call, as one from a cache was, becomes this call's."""
    if call.id is not None and field_of(reply, "tool_call_id") != call.id:
        reply = copy.copy(reply)
        reply.tool_call_id, reply.id = call.id, None
    return reply


def _part(result: Any, call: ToolCall, key: str) -> Part:
    if type(result) is not Command:
        return {"reply": _reply_from(result, call)}
    update = result.update
    if isinstance(update, list) and update and all(map(role_of, update)):
        # The graph's state is a list of messages.
        update = {key: update}
    updates = as_updates(update, f"The update of tool {call.name!r}")
    for message in (each for update in updates for each in _as_list(update.get(key))):
        if is_langchain_message(message) and field_of(message, "tool_call_id") == call.id:
            message.name = call.name
    goto = result.goto
    if not isinstance(goto, str):
        goto = [_unviewed(each) for each in ([goto] if isinstance(goto, Send) else goto or ())]
    fields = {"graph": result.graph, "update": updates, "goto": goto, "finish": result.finish}
    return {"command": fields}


def _reply_from(message: Any, call: ToolCall) -> Any:
    """A message of the call's kind, with content that a model can read."""
    if not _is_part(message, call):
        return call.reply(as_text(message))
    content = field_of(message, "content")
    if not (isinstance(content, list) and all(_is_block(each) for each in content)):
        content = as_text(content)
    if is_langchain_message(message) and not call.is_plain:
        message.content = content
        return message
    reply = call.reply(content, field_of(message, "status", "success"))
    reply.tool_call_id = field_of(message, "tool_call_id")
    return reply


def _is_block(value: Any) -> bool:
    return isinstance(value, dict) and "type" in value


def _unviewed(target: Any) -> Any:
    is_view = type(target) is Send and isinstance(target.arg, View)
    return Send(target.node, target.arg._plain_()) if is_view else target


def _as_list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list) else [value]


def restored(parts: list[Part], key: str | None = None) -> list[Any]:
    """The messages and commands that these parts stand for.

    With a `key`, the state is a list of messages, so each update is replaced by that key's value.
    """
    results: list[Any] = []
    for part in parts:
        if "reply" in part:
            # A wrapper may change the reply, and then need the original again in a retry.
            results.append(copy.copy(part["reply"]))
            continue
        fields = part["command"]
        updates = [each[key] if set(each) == {key} else each for each in fields["update"]]
        *first, last = updates or [None]
        results += [Command(graph=fields["graph"], update=each) for each in first]
        results.append(Command(**fields | {"update": last, "goto": fields["goto"] or ()}))
    return results


def update_from(parts: list[Part], key: str, is_list: bool) -> Any:
    """What the node returns. `is_list` says that its state is a bare list of messages."""

    def update(replies: list[Any]) -> Any:
        return replies if is_list else {key: replies}

    results = restored(parts, key if is_list else None)
    if all("reply" in part for part in parts):
        return update(results)
    return [each if type(each) is Command else update([each]) for each in results]
