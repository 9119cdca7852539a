"""`StateGraph`: a graph of functions over shared state, compiled to a tercet workflow.

The names are LangGraph's, so that a program moves by changing its imports.
"""

from typing import TYPE_CHECKING

from tercet.graph._agents.agent import create_react_agent
from tercet.graph._agents.agent_state import AgentState
from tercet.graph._agents.message_graph import MessageGraph
from tercet.graph._agents.messages import REMOVE_ALL_MESSAGES, MessagesState, add_messages
from tercet.graph._agents.optional import on_first_use
from tercet.graph._agents.tool_calls import ToolCallRequest, ToolInvocationError
from tercet.graph._agents.tool_node import ToolNode, tools_condition
from tercet.graph._agents.validation_node import ValidationNode
from tercet.graph._builder import StateGraph
from tercet.graph._compiled import CompiledGraph
from tercet.graph._execution.node_context import (
    get_config,
    get_store,
    get_stream_writer,
    interrupt,
)
from tercet.graph._model.runtime import Runtime
from tercet.graph._threads.handles import AsyncTurn, Turn
from tercet.graph._threads.joining import Chunk
from tercet.graph._threads.listing import ThreadInfo
from tercet.graph._threads.savers import (
    InMemorySaver,
    MemorySaver,
    PostgresSaver,
    RedisSaver,
    SqliteSaver,
)
from tercet.graph._types import (
    END,
    START,
    Command,
    GraphRecursionError,
    Interrupt,
    InvalidUpdateError,
    Overwrite,
    RetryPolicy,
    Send,
    StateSnapshot,
    StateUpdate,
)
from tercet.store.base import BaseStore
from tercet.store.memory import InMemoryStore

__all__ = [
    "END",
    "REMOVE_ALL_MESSAGES",
    "START",
    "AgentState",
    "AsyncTurn",
    "BaseStore",
    "Chunk",
    "Command",
    "CompiledGraph",
    "GraphRecursionError",
    "InMemorySaver",
    "InMemoryStore",
    "Interrupt",
    "InvalidUpdateError",
    "MemorySaver",
    "MessageGraph",
    "MessagesState",
    "Overwrite",
    "PostgresSaver",
    "RedisSaver",
    "RetryPolicy",
    "Runtime",
    "Send",
    "SqliteSaver",
    "StateGraph",
    "StateSnapshot",
    "StateUpdate",
    "ThreadInfo",
    "ToolCallRequest",
    "ToolInvocationError",
    "ToolNode",
    "Turn",
    "ValidationNode",
    "add_messages",
    "create_react_agent",
    "get_config",
    "get_store",
    "get_stream_writer",
    "interrupt",
    "tools_condition",
]

# These three need langchain-core, so `import *` leaves them out.
if TYPE_CHECKING:
    from tercet.graph._agents.injected import InjectedState as InjectedState
    from tercet.graph._agents.injected import InjectedStore as InjectedStore
    from tercet.graph._agents.injected import ToolRuntime as ToolRuntime
else:
    __getattr__ = on_first_use(__name__)
