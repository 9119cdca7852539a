"""A ready-made agent and the node that runs its tools, as in `langgraph.prebuilt`."""

from typing import TYPE_CHECKING

from tercet.graph._agents.agent import create_react_agent
from tercet.graph._agents.optional import on_first_use
from tercet.graph._agents.tool_calls import ToolCallRequest
from tercet.graph._agents.tool_node import ToolNode, tools_condition
from tercet.graph._agents.validation_node import ValidationNode

__all__ = ["ToolCallRequest", "ToolNode", "ValidationNode", "create_react_agent", "tools_condition"]

if TYPE_CHECKING:
    from tercet.graph._agents.injected import InjectedState as InjectedState
    from tercet.graph._agents.injected import InjectedStore as InjectedStore
    from tercet.graph._agents.injected import ToolRuntime as ToolRuntime
else:
    __getattr__ = on_first_use(__name__)
