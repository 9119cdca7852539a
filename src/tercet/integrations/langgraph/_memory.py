"""What a graph with `checkpointer=True` remembers from one of its runs in a thread to the next.

That is its last checkpoint. The graph runs in the only node of a tercet subgraph that has
`checkpointer=True` too, and the checkpoint is that subgraph's state.
"""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias, TypedDict

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel

from tercet.graph import START, StateGraph
from tercet.graph._execution.node_context import current_node_context

#: A checkpoint without its values, its metadata, and the values by channel.
Memory: TypeAlias = list[Any]
#: Runs the graph from a memory, if it has one. Returns the node's result and the new memory.
Turn: TypeAlias = Callable[[Memory | None], Awaitable[tuple[Any, Memory]]]


class _State(TypedDict, total=False):
    result: Any
    memory: Any


def remembering(graph: Pregel[Any, Any, Any, Any]) -> Callable[[Turn], Awaitable[Any]]:
    """A function with which a node runs a turn, and gets its result."""

    async def run(state: _State) -> _State:
        result, memory = await current_node_context().call.context(state.get("memory"))
        return {"result": result, "memory": memory}

    def shown(state: _State) -> dict[str, Any]:
        values = state["memory"][2] if state.get("memory") else {}
        return {key: values[key] for key in graph.stream_channels_list if key in values}

    builder = StateGraph(_State).add_node(run).add_edge(START, "run")
    keeper = builder.compile(True, name=graph.get_name())
    keeper._graph.schema.langgraph_state = shown

    async def take(turn: Turn) -> Any:
        config = var_child_runnable_config.get()

        async def as_the_outer_node(memory: Memory | None) -> tuple[Any, Memory]:
            token = var_child_runnable_config.set(config)
            try:
                return await turn(memory)
            finally:
                var_child_runnable_config.reset(token)

        return (await keeper.ainvoke({}, context=as_the_outer_node))["result"]

    return take


def would_forget(what: str) -> str:
    return (
        f"{what} has checkpointer=True, to remember its state from one turn to the next, but only "
        "a LangGraph graph that is itself a node of a tercet graph can. Add it as one, or compile "
        "it without that and keep what it should remember in its parent's state."
    )


async def memory_of(graph: Pregel[Any, Any, Any, Any], saver: BaseCheckpointSaver[int]) -> Memory:
    config: Any = {"configurable": {"thread_id": ""}}
    last = await saver.aget_tuple(config)
    assert last is not None
    values = last.checkpoint["channel_values"]
    # The values of these channels are spread over the writes of all earlier checkpoints.
    if spread := [name for name, each in graph.channels.items() if isinstance(each, DeltaChannel)]:
        state = await graph.copy({"checkpointer": saver}).aget_state(config)
        values |= {name: state.values[name] for name in spread if name in state.values}
    versions = last.checkpoint["channel_versions"]
    kept = {name: value for name, value in values.items() if name in versions}
    return [{**last.checkpoint, "channel_values": {}}, dict(last.metadata), kept]


def with_memory(graph: Pregel[Any, Any, Any, Any], input: Any, memory: Memory | None) -> Any:
    """The values that the keys of `input` have once the graph has added them to its memory."""
    if memory is None or not isinstance(input, dict):
        return input
    merged = dict(input)
    for key in input.keys() & memory[2].keys():
        empty: Any = graph.channels[key]
        channel = empty.from_checkpoint(copy.deepcopy(memory[2][key]))
        channel.update([copy.deepcopy(input[key])])
        merged[key] = channel.get()
    return merged
