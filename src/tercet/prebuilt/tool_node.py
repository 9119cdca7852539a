"""`ToolNode` and the values around it, as in `langgraph.prebuilt.tool_node`."""

from typing import TYPE_CHECKING

from tercet.graph._agents.optional import on_first_use
from tercet.graph._agents.tool_calls import (
    AsyncToolCallWrapper,
    ToolCallRequest,
    ToolCallWrapper,
    ToolInvocationError,
)
from tercet.graph._agents.tool_node import ToolNode, tools_condition

__all__ = [
    "AsyncToolCallWrapper",
    "ToolCallRequest",
    "ToolCallWrapper",
    "ToolInvocationError",
    "ToolNode",
    "tools_condition",
]

if TYPE_CHECKING:
    from tercet.graph._agents.injected import InjectedState as InjectedState
    from tercet.graph._agents.injected import InjectedStore as InjectedStore
    from tercet.graph._agents.injected import ToolRuntime as ToolRuntime
else:
    __getattr__ = on_first_use(__name__)
