"""Where in a thread a graph is running, and its way to what the thread keeps of subgraphs."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol

import attrs

from tercet._errors import UsageError
from tercet.graph._model.definition import Graph
from tercet.graph._model.schema import Schema
from tercet.graph._scheduling.graph_state import GraphState
from tercet.graph._types import Values


def namespace_within(outer: Sequence[str], graph: Graph, step: str) -> tuple[str, ...]:
    """The namespace of a subgraph, given its parent's and its node as "name:id"."""
    if not graph.persists:
        return (*outer, step)
    # It is the same for each of the subgraph's runs.
    return tuple(each.rpartition(":")[0] or each for each in (*outer, step) if not each.isdigit())


class Memory(Protocol):
    """The states of the subgraphs that were compiled with `checkpointer=True`, by name."""

    @property
    def keeps_states(self) -> bool:
        """False in the run of a spawned subgraph, which has only `read_updates`."""

    def using(self, name: str, key: str, graph: Graph) -> contextlib.AbstractContextManager[None]:
        """For the block, the graph run with this key uses the state with this name."""

    def recall(self, name: str, key: str) -> Awaitable[dict[str, Any] | None]:
        """The state as `GraphState.dump` gave it, if there is one. Call it within `using`."""

    def save(self, name: str, graph_state: GraphState) -> None: ...

    async def read_updates(
        self, key: str, earlier: list[Values], outer: Schema | None
    ) -> list[Values]:
        """The updates that a subgraph's `Progress.earlier` stands for."""


@attrs.frozen
class Place:
    #: The key of this run of the graph.
    key: str = ""
    #: The names of the nodes that lead to it from the outermost graph.
    names: tuple[str, ...] = ()
    #: None if the graph is not running in a turn, or in a spawned subgraph's run.
    memory: Memory | None = None

    def __reduce__(self) -> tuple[Callable[..., Place], tuple[Any, ...]]:
        # For an executor. The memory stays in this process.
        return Place, (self.key, self.names)

    def within(self, node: str, key: str) -> Place:
        return Place(key, (*self.names, node), self.memory)

    def memory_for(self, graph: Graph, config: dict[str, Any], stored: bool) -> Memory | None:
        """Where a subgraph keeps its state, if it is one that does and this is in a thread."""
        if not graph.persists:
            return None
        if self.memory is not None and self.memory.keeps_states:
            return self.memory
        if stored and "thread_id" in config["configurable"]:
            raise UsageError(
                f"Graph {graph.name!r} has checkpointer=True, but its thread cannot keep its state "
                "here. Add it as a node, or call it from a node or a tool, and not from a plain "
                "task, an executor, a spawned subgraph or a subgraph with checkpointer=False."
            )
        return None


#: For code that is not in any graph's node.
NOWHERE = Place()
