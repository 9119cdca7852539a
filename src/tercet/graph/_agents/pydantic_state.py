"""The states of the prebuilt agent as pydantic models. This is imported on first use."""

from typing import Annotated, Any

from pydantic import BaseModel

from tercet.graph._agents.messages import add_messages
from tercet.graph._model.managed import RemainingSteps


class AgentStatePydantic(BaseModel):
    """`AgentState` as a pydantic model."""

    messages: Annotated[list[Any], add_messages]
    remaining_steps: RemainingSteps = 25


class AgentStateWithStructuredResponsePydantic(AgentStatePydantic):
    """`AgentStatePydantic` for an agent that has a `response_format`."""

    structured_response: Any = None
