"""Make a LangGraph graph durable, such as an agent from `create_agent` or from deepagents."""

from tercet.integrations.langgraph._graph import DurableGraph, durable

__all__ = ["DurableGraph", "durable"]
