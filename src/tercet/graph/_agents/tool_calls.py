"""The values that describe one tool call.

A call and its reply take the kind of the message that asked: langchain-core's, or a plain dict.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Self, TypeAlias

import attrs

from tercet._errors import InvalidArgument
from tercet.graph._agents.messages import field_of
from tercet.graph._execution.node_context import NODE_CONTEXT, write_tool_event
from tercet.graph._model.copy_on_read import isolate
from tercet.graph._model.messages import Message, is_langchain_message


class ToolInvocationError(ValueError):
    """A model called a tool with arguments that it does not take.

    Attributes:
        message: The text for the model. It says nothing of injected arguments.
        tool_name: The tool's name.
        tool_kwargs: The arguments that the model gave.
    """

    tool_name = ""
    tool_kwargs: Any = None

    @property
    def message(self) -> str:
        return str(self)


@attrs.frozen
class ToolCall:
    name: str
    #: A dict, unless the model wrote something else.
    args: Any
    id: str | None
    is_plain: bool

    @classmethod
    def read(cls, given: Mapping[str, Any], is_plain: bool) -> ToolCall:
        """From `{"name", "args", "id"}`, or from OpenAI's `{"function": {...}, "id"}`."""
        fields = given.get("function", given) if isinstance(given, Mapping) else {}
        if "name" not in fields:
            raise InvalidArgument(f"A tool call is a dict with a 'name' and 'args'; got {given!r}.")
        args = fields.get("args", fields.get("arguments")) or {}
        if isinstance(args, str):
            with contextlib.suppress(ValueError):
                args = json.loads(args)
        return cls(fields["name"], args, given.get("id"), is_plain)

    def as_dict(self) -> dict[str, Any]:
        """A copy in langchain-core's form, which user code may change."""
        args = isolate(self.args, False)
        return {"name": self.name, "args": args, "id": self.id, "type": "tool_call"}

    def reply(self, content: Any, status: str = "success") -> Any:
        fields = {"content": content, "name": self.name, "tool_call_id": self.id}
        if self.is_plain:
            return Message(
                role="tool", **fields, **({} if status == "success" else {"status": status})
            )
        from langchain_core.messages import ToolMessage

        return ToolMessage(**fields, status=status)

    def unknown_among(self, names: Iterable[str]) -> str:
        return f"There is no tool {self.name!r}. The tools are {', '.join(names)}."

    def refusal(self, faults: str) -> ToolInvocationError:
        error = ToolInvocationError(
            f"The arguments {self.args!r} do not fit the tool {self.name!r}:\n{faults}\n"
            "Correct them and call it again."
        )
        error.tool_name, error.tool_kwargs = self.name, self.args
        return error


def calls_in(message: Any) -> list[ToolCall]:
    is_plain = not is_langchain_message(message)
    return [ToolCall.read(each, is_plain) for each in field_of(message, "tool_calls") or ()]


@dataclasses.dataclass
class PlainToolRuntime:
    """The fields of `ToolRuntime`, for programs that do not use langchain-core."""

    state: Any
    context: Any
    config: Any
    stream_writer: Callable[[Any], None]
    tool_call_id: str | None
    store: Any
    tools: list[Any] = dataclasses.field(default_factory=list)
    execution_info: Any = None
    server_info: Any = None

    def __post_init__(self) -> None:
        # The tool may write from a thread of its own.
        self._node_context = NODE_CONTEXT.get()

    def emit_output_delta(self, delta: Any) -> None:
        """Add `delta`, a part of the tool's output so far, to the `"tools"` stream."""
        if self._node_context is not None:
            write_tool_event(self._node_context, "output-delta", self.tool_call_id, delta=delta)


@dataclasses.dataclass
class ToolCallRequest:
    """A tool call that is about to run, as `wrap_tool_call` and `needs_approval` receive it.

    Attributes:
        tool_call: The model's call: a dict with its `name`, `args` and `id`.
        tool: The tool to run, or None if the node has none with that name.
        state: The graph's state.
        runtime: The call's `ToolRuntime`, from which injected arguments get their values.
    """

    tool_call: dict[str, Any]
    tool: Any
    state: Any
    runtime: Any

    def override(self, **changes: Any) -> Self:
        """Return a copy with `changes` to its fields. A new `state` also goes to the runtime."""
        request = dataclasses.replace(self, **changes)
        if "state" in changes and dataclasses.is_dataclass(runtime := request.runtime):
            request.runtime = dataclasses.replace(runtime, state=request.state)  # type: ignore[type-var]
        return request


ToolCallWrapper: TypeAlias = Callable[[ToolCallRequest, Callable[[ToolCallRequest], Any]], Any]
AsyncToolCallWrapper: TypeAlias = Callable[
    [ToolCallRequest, Callable[[ToolCallRequest], Awaitable[Any]]], Awaitable[Any]
]
