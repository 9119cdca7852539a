"""The states of the prebuilt agent."""

from __future__ import annotations

from typing import Annotated, Any, NotRequired, TypeAlias, TypedDict

from tercet.graph._agents.messages import add_messages
from tercet.graph._model.managed import RemainingSteps

#: What an agent with a `response_format` puts in its state: a dict, or a pydantic model.
StructuredResponse: TypeAlias = Any


class AgentState(TypedDict):
    """The default state of `create_react_agent`. Subclass it to add keys.

    Attributes:
        messages: The chat history.
        remaining_steps: How many more steps `recursion_limit` allows. Only nodes see it.
    """

    messages: Annotated[list[Any], add_messages]
    remaining_steps: NotRequired[RemainingSteps]


class AgentStateWithStructuredResponse(AgentState):
    """The default state of an agent that has a `response_format`."""

    structured_response: StructuredResponse


class ModelInput(TypedDict):
    """The key by which `pre_model_hook` shows the model other messages than the history's."""

    llm_input_messages: list[Any] | None
