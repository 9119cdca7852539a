"""The checkpointer in memory, as in `langgraph.checkpoint.memory`."""

from tercet.graph._threads.savers import InMemorySaver, MemorySaver

__all__ = ["InMemorySaver", "MemorySaver"]
