"""The two kinds of chat message: langchain-core's, and plain ones for programs without it.

A plain message is a dict with a `role`, a `content` and an `id`, as chat APIs take it. Its keys
also read as attributes, so that `message.content` works whichever kind of message a program has.
"""

from __future__ import annotations

import contextvars
import sys
from collections.abc import Mapping
from typing import Any

from tercet._journal.codec import register_type

#: Each role, with langchain-core's name for it.
_TYPES = {
    "user": "human",
    "assistant": "ai",
    "system": "system",
    "developer": "system",
    "tool": "tool",
    "function": "function",
    "remove": "remove",
}
_SYNONYMS = {"human": "user", "ai": "assistant"}
#: If set, collects the ids of the langchain-core messages that were given as text, pairs or dicts.
CONVERTED: contextvars.ContextVar[set[str] | None] = contextvars.ContextVar(
    "tercet converted", default=None
)


def uses_langchain() -> bool:
    return "langchain_core" in sys.modules


def is_langchain_message(value: object) -> bool:
    base = sys.modules.get("langchain_core.messages.base")
    return base is not None and isinstance(value, base.BaseMessage)


class Message(dict[str, Any]):
    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        if name == "type":
            return _TYPES[self["role"]]
        if name == "tool_calls":
            return []
        if name == "name":
            return None
        raise AttributeError(
            f"This plain message has no {name!r}; it has {list(self)}. For langchain-core's "
            "message classes, import langchain_core."
        )

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def pretty_print(self) -> None:
        print(f"{self['role']}: {self['content']}", *self.tool_calls, sep="\n  ")


register_type(Message, encode=dict, decode=Message, name="message")


def as_plain(given: Any) -> Message:
    """From text, a `(role, content)` pair or a dict. The argument is left alone."""
    match given:
        case str():
            message = Message(role="user", content=given)
        case (str(role), content):
            message = Message(role=role, content=content)
        case Mapping() if "role" in given:
            message = Message(given)
        case {"type": role, **rest}:
            message = Message({"role": role, **dict[Any, Any](rest)})
        case _:
            raise ValueError(
                f"{given!r:.80} is not a message. Give text, a (role, content) pair, or a dict "
                "with a 'role' and a 'content'."
            )
    role = message["role"] = _SYNONYMS.get(message["role"], message["role"])
    if role not in _TYPES:
        raise ValueError(f"A message has the unknown role {role!r}. The roles are {list(_TYPES)}.")
    if "content" not in message and role != "remove":
        if not message.get("tool_calls"):
            raise ValueError(f"The message {given!r:.80} has no 'content'.")
        message["content"] = None
    return message
