"""Chat messages as the page draws them, from the plain data of langchain-core's or an API's."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable

from tercet._journal.codec import Json
from tercet.graph._model.messages import is_langchain_message
from tercet.server._replies import shown

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}


def is_message(value: object) -> bool:
    return is_langchain_message(value) or (isinstance(value, dict) and "role" in value)


def message_view(message: Json) -> Json:
    if type(message) is not dict:
        # Its class has a stored form of its own.
        message = {"role": "message", "content": message}
    role = str(message.get("role") or message.get("type"))
    content, calls = message.get("content"), message.get("tool_calls")
    calls = [_call(each) for each in calls] if type(calls) is list else []
    texts, others = [], []
    for block in content if type(content) is list else [content]:
        match block:
            case None | "":
                pass
            case str(text) | {"type": "text" | "input_text" | "output_text", "text": str(text)}:
                texts.append(shown(text))
            case {"type": "tool_use" | "tool_call"}:
                # langchain-core has such a call in `tool_calls` too.
                if not message.get("tool_calls"):
                    calls.append(_call(block))
            case {"type": str(kind)}:
                others.append({"kind": kind, "value": shown(block)})
            case _:
                texts.append(shown(block))
    return {
        "role": _ROLES.get(role, role),
        "name": str(message.get("name") or ""),
        "texts": texts,
        "others": others,
        "calls": calls,
        "answers": str(message.get("tool_call_id") or ""),
        "is_error": message.get("status") == "error",
        "usage": _usage(message),
    }


def _call(call: Json) -> Json:
    match call:
        case {"function": {"name": name, "arguments": str(arguments)}}:
            with contextlib.suppress(ValueError, RecursionError):
                arguments = json.loads(arguments)
        case {"name": name, "args": arguments} | {"name": name, "input": arguments}:
            pass
        case _:
            return {"name": "a tool", "id": "", "arguments": shown(call)}
    return {"name": str(name), "id": str(call.get("id") or ""), "arguments": shown(arguments)}


def _usage(message: Json) -> Json:
    match message.get("usage_metadata") or message.get("usage"):
        case {"input_tokens": int(read), "output_tokens": int(written)} | {
            "prompt_tokens": int(read),
            "completion_tokens": int(written),
        }:
            return {"input_tokens": read, "output_tokens": written}
    return None


def total_usage(usages: Iterable[Json]) -> Json:
    given = [each for each in usages if each]
    totals = {it: sum(each[it] for each in given) for it in ("input_tokens", "output_tokens")}
    return totals if given else None
