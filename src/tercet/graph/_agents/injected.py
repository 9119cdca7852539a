"""Markers for the arguments of a tool that come from the graph, and are hidden from the model.

It is langchain-core that hides them, so this module needs it, and is imported on first use.
"""

from __future__ import annotations

import dataclasses
from typing import Any, Generic

from langchain_core.tools.base import InjectedToolArg, _DirectlyInjectedToolArg
from typing_extensions import TypeVar

from tercet.graph._agents.tool_calls import PlainToolRuntime

C = TypeVar("C", default=Any)
S = TypeVar("S", default=Any)


class InjectedState(InjectedToolArg):
    """`Annotated[dict, InjectedState]` gets the state, and `InjectedState("key")` one key of it."""

    def __init__(self, field: str | None = None) -> None:
        self.field = field


class InjectedStore(InjectedToolArg):
    """`Annotated[Any, InjectedStore]` gets the store that the graph was compiled with."""


@dataclasses.dataclass
class ToolRuntime(PlainToolRuntime, _DirectlyInjectedToolArg, Generic[C, S]):
    """What a tool gets as an argument with this hint. The model does not see that argument.

    Attributes:
        state: The graph's state.
        context: The `context` that was passed to `invoke` or `stream`.
        config: The config of this tool call.
        stream_writer: A function that adds a chunk to the `"custom"` stream.
        tool_call_id: The id that the model gave to this call.
        store: The `store` that the graph was compiled with, or None.
        tools: All the tools of the node.
        execution_info: As in the node's `Runtime`.
        server_info: As in the node's `Runtime`.
    """

    state: S
    context: C
