"""The prebuilt agent and its states, as in `langgraph.prebuilt.chat_agent_executor`."""

from typing import TYPE_CHECKING

from tercet.graph._agents.agent import create_react_agent
from tercet.graph._agents.agent_state import (
    AgentState,
    AgentStateWithStructuredResponse,
    StructuredResponse,
)
from tercet.graph._agents.optional import on_first_use

__all__ = [
    "AgentState",
    "AgentStateWithStructuredResponse",
    "StructuredResponse",
    "create_react_agent",
]

if TYPE_CHECKING:
    from tercet.graph._agents.pydantic_state import AgentStatePydantic as AgentStatePydantic
    from tercet.graph._agents.pydantic_state import (
        AgentStateWithStructuredResponsePydantic as AgentStateWithStructuredResponsePydantic,
    )
else:
    __getattr__ = on_first_use(__name__)
