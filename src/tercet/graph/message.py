"""A state's list of messages, as in `langgraph.graph.message`."""

from tercet.graph._agents.message_graph import MessageGraph
from tercet.graph._agents.messages import (
    REMOVE_ALL_MESSAGES,
    MessagesState,
    add_messages,
    push_message,
)

__all__ = ["REMOVE_ALL_MESSAGES", "MessageGraph", "MessagesState", "add_messages", "push_message"]
