"""The builder and the compiled graph, as in `langgraph.graph.state`."""

from tercet.graph._builder import StateGraph
from tercet.graph._compiled import CompiledGraph as CompiledStateGraph

__all__ = ["CompiledStateGraph", "StateGraph"]
