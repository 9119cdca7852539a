"""Refusing the interrupt of a LangGraph graph that a node's function calls directly.

In LangGraph such an interrupt pauses the calling graph too. Here the call would just return, and
the node would go on as if it had been approved. Only a program that uses LangGraph imports this.
"""

from __future__ import annotations

from typing import Any
from uuid import UUID

from langchain_core.runnables.config import merge_configs
from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent

from tercet._errors import UsageError
from tercet.graph._execution.node_context import NodeContext

#: In a graph's metadata: `durable` is running the graph, and deals with its interrupts.
IS_DURABLE = "tercet_durable"


class _Guard(GraphCallbackHandler):
    run_inline = True
    raise_error = True

    def __init__(self, node: str) -> None:
        self._node = node
        self._subgraphs: set[UUID] = set()

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **about: Any) -> None:
        metadata = about.get("metadata") or {}
        # A graph that is given a thread of its own has no namespace. As in LangGraph, it returns
        # its interrupts to its caller.
        if metadata.get("checkpoint_ns") and IS_DURABLE not in metadata:
            self._subgraphs.add(run_id)

    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        if event.run_id in self._subgraphs:
            raise UsageError(
                f"Node {self._node!r} called a LangGraph graph that has paused for a person, and "
                "that cannot pause this thread. Add the graph itself as a node, or call "
                "`durable(graph)` in its place, from tercet.integrations.langgraph."
            )


def guarded_config(node_context: NodeContext) -> Any:
    """The config for a node's runnables to inherit."""
    config: Any = node_context.config
    guard: Any = {"callbacks": [_Guard(node_context.spec.name)]}
    if not config.get("callbacks"):
        return config | guard
    # The node may pass on its own config, whose callbacks would then replace the inherited ones.
    config["callbacks"] = merge_configs({"callbacks": config["callbacks"]}, guard)["callbacks"]
    return config
