"""`MessageGraph`, which older LangGraph programs use."""

from __future__ import annotations

from typing import Annotated, Any

from tercet.graph._agents.messages import add_messages
from tercet.graph._builder import StateGraph


class MessageGraph(StateGraph[Any]):
    """A `StateGraph` whose whole state is a list of messages, to which `add_messages` adds."""

    def __init__(self) -> None:
        state: Any = Annotated[list[Any], add_messages]
        super().__init__(state)
