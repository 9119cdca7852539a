"""Checkpointers for `StateGraph.compile`, under the names that LangGraph gives them."""

from tercet.graph._threads.savers import (
    InMemorySaver,
    MemorySaver,
    PostgresSaver,
    RedisSaver,
    SqliteSaver,
)

__all__ = ["InMemorySaver", "MemorySaver", "PostgresSaver", "RedisSaver", "SqliteSaver"]
