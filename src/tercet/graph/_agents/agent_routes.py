"""How the prebuilt agent goes from the model to its tools, and back."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import anyio
import attrs

from tercet.graph._agents.messages import field_of, role_of
from tercet.graph._agents.tool_calls import ToolCall, calls_in
from tercet.graph._agents.tool_node import ToolNode, last_from_model
from tercet.graph._execution.node_context import current_node_context
from tercet.graph._types import Send

#: In a call that the agent itself sends to its tools, the call's position in the model's message.
_FROM_HISTORY = "from_history"
#: By the `id` of a graph's call, an event for each of its tool calls that is executing.
_executing: dict[int, set[anyio.Event]] = {}


@attrs.frozen
class Routes:
    tool_node: ToolNode
    #: The node that begins a call of the model, and where the graph goes once it has an answer.
    first: str
    last: str
    #: Where it goes if every call has a reply already, as `post_model_hook` may arrange.
    again: str
    #: The names of the tools that have `return_direct`.
    direct: frozenset[str]
    #: Whether each tool call gets its own run of the node.
    sends: bool

    async def after_model(self, state: Any) -> Any:
        calls, replies = _last_calls(state)
        if unanswered := [(at, call) for at, call in enumerate(calls) if call.id not in replies]:
            if self.sends or replies:
                return [
                    Send("tools", [call.as_dict() | {_FROM_HISTORY: at}]) for at, call in unanswered
                ]
            return "tools"
        return self.again if replies else self.last

    async def run_tools(self, given: Any, config: Any) -> Any:
        if isinstance(given, list) and _FROM_HISTORY in given[0]:
            # While the call waited, a person may have edited it in the history, or removed it.
            same = _as_in_history(given[0])
            if not same:
                return None
            given = same if len(same) == 1 else given
        async with _failing_last():
            return await self.tool_node(given, config)

    async def after_tools(self, state: Any) -> str:
        calls, replies = _last_calls(state)
        direct = [replies.get(call.id) for call in calls if call.name in self.direct]
        # An error is for the model to read. It is not an answer for the user.
        failed = any(field_of(reply, "status") == "error" for reply in direct)
        return self.last if direct and not failed else self.first


def _as_in_history(sent: dict[str, Any]) -> list[dict[str, Any]]:
    """The calls in the model's last message that have the id of this one."""
    message = last_from_model(current_node_context().state["messages"])
    calls, at = field_of(message, "tool_calls") or (), sent[_FROM_HISTORY]
    found = [each for each in calls[at : at + 1] if each.get("id") == sent["id"]]
    found = found or [each for each in calls if each.get("id") == sent["id"]]
    return [ToolCall.read(each, is_plain=False).as_dict() for each in found]


def _last_calls(state: Any) -> tuple[list[ToolCall], dict[str | None, Any]]:
    """The calls in the model's last message and, by call id, the replies that follow it."""
    replies: dict[str | None, Any] = {}
    for message in reversed(field_of(state, "messages")):
        if role_of(message) == "assistant":
            return calls_in(message), replies
        if role_of(message) == "tool":
            replies[field_of(message, "tool_call_id")] = message
    return [], {}


@contextlib.asynccontextmanager
async def _failing_last() -> AsyncIterator[None]:
    """Hold an error back until the other tool calls have ended.

    A node that fails cancels the others, and a tool that is cut short would have to run again.
    """
    key, ended = id(current_node_context().call), anyio.Event()
    others = _executing.setdefault(key, set())
    others.add(ended)
    try:
        try:
            yield
        finally:
            ended.set()
            others.remove(ended)
            if not others:
                del _executing[key]
    except Exception:
        while others:
            await next(iter(others)).wait()
        raise
