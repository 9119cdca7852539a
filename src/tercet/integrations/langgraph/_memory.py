"""What graphs with `checkpointer=True` remember from one run of their node in a thread to the next.

That is the last checkpoint of each. The thread keeps a log of these memories, in which each is
packed against those before it, so storage is linear. A call records only which entry it began from.
"""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import AsyncIterator
from typing import Any

import attrs
from langgraph.channels import DeltaChannel, UntrackedValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel

from tercet._dsl.bridge import call_in_thread
from tercet._dsl.runtime import info
from tercet._errors import UsageError
from tercet.graph._execution.node_context import NODE_CONTEXT
from tercet.graph._model.copy_on_read import estimate_size
from tercet.graph._threads.called_graphs import TurnMemory, twice_at_once
from tercet.integrations._calls import run_agent
from tercet.integrations.langgraph._checkpoints import Memory
from tercet.integrations.langgraph._packing import Packer

#: A log is started afresh once it is this many times the size of its last memory.
_MOST_GROWTH = 4


@attrs.define
class Recalled:
    before: Memory
    #: The call sets this once the graph has ended.
    after: Memory = attrs.Factory(dict)


@contextlib.asynccontextmanager
async def remembering(
    graph: Pregel[Any, Any, Any, Any], input: Any, live: dict[str, object]
) -> AsyncIterator[Recalled]:
    """Around a call of a graph, which remembers nothing unless a node of a thread makes it.

    `input` and `live` tell it from other calls, as for `run_agent`.
    """
    node = NODE_CONTEXT.get()
    graphs = [graph, *(inner for _, inner in graph.get_subgraphs(recurse=True))]
    remembers = any(getattr(each, "checkpointer", None) is True for each in graphs)
    if node is None or not (
        isinstance(thread := node.place.memory, TurnMemory) and thread.keeps_states
    ):
        is_in_thread = node and node.stored and "thread_id" in node.call.config["configurable"]
        if (remembers and is_in_thread) or (node is None and graph.checkpointer is True):
            raise _would_forget(graph)
        yield (recalled := Recalled({}))
        if recalled.after and is_in_thread:
            raise _would_forget(graph)
        return
    name = "|".join((*node.place.names, node.spec.name, graph.get_name()))

    async def begin() -> list[Any]:
        return [_ids(await read())[-1], [node.key, info().idempotency_key]]

    read = functools.partial(call_in_thread, functools.partial(thread.log, name))
    head, own = await run_agent(f"{graph.get_name()}.memory", [input], begin, **live)
    with contextlib.ExitStack() as stack:

        def take_turn() -> None:
            stack.enter_context(thread.using(name, own[1], node.spec))
            thread.check_turn(name, own[1])

        if remembers:
            take_turn()
        if head not in (ids := _ids(log := await read())):
            raise twice_at_once(name)
        log = log[: ids.index(head)]
        packer, before = _unpack(log)
        yield (recalled := Recalled(before))
        if not recalled.after:
            return
        if not remembers:
            # A graph that its nodes call does. No other run may write between this read and write.
            take_turn()
        if own not in (ids := _ids(await read())) and ids[-1] != head:
            raise twice_at_once(name)
        kept, entries = len(log), [[own, packer.pack(before | recalled.after)]]
        # This node run's earlier calls need their own entries if the node runs again.
        is_first = head is not None and head[0] != node.key
        if is_first and estimate_size(log) > _MOST_GROWTH * estimate_size(before):
            (packer := Packer()).learn(before)
            kept, entries = 0, [[head, before], [own, packer.pack(before | recalled.after)]]
        await thread.write_log(name, kept, entries)


def _ids(log: list[Any]) -> list[Any]:
    return [None, *(id for id, _ in log)]


def _unpack(log: list[Any]) -> tuple[Packer, Memory]:
    """A packer that has learned a log, and the last memory in that log."""
    packer = Packer()
    keys = [packer.learn(packed) for _, packed in log]
    return packer, packer.recall(keys[-1]) if keys else {}


def _would_forget(graph: Pregel[Any, Any, Any, Any]) -> UsageError:
    return UsageError(
        f"The graph {graph.name!r}, or one inside it, has checkpointer=True, to remember its state "
        "from one turn of a thread to the next, but no thread can keep that state here. Add it to "
        "a tercet graph as a node, or call it from one, and not in a spawned subgraph or one with "
        "checkpointer=False."
    )


def state_in(log: list[Any]) -> dict[str, Any]:
    """What `get_state` shows of the outermost graph."""
    values = _unpack(log)[1].get("", [{}] * 3)[2]
    return {key: each for key, each in values.items() if ":" not in key and key[:2] != "__"}


async def memory_of(
    graph: Pregel[Any, Any, Any, Any], saver: BaseCheckpointSaver[int], namespace: str
) -> list[Any]:
    """What to remember of `graph`, or of the graph inside it that has this namespace."""
    config: Any = {"configurable": {"thread_id": "", "checkpoint_ns": namespace}}
    last = await saver.aget_tuple(config)
    assert last is not None
    values, history = last.checkpoint["channel_values"], []
    # The values of these channels are spread over the writes of all earlier checkpoints.
    if namespace:
        spread = [*last.metadata.get("counters_since_delta_snapshot", ())]
        found = await saver.aget_delta_channel_history(config=last.config, channels=spread)
        seeds = {name: each["seed"] for name, each in found.items() if "seed" in each}
        history = [seeds, {name: [it[2] for it in each["writes"]] for name, each in found.items()}]
    elif spread := [key for key, each in graph.channels.items() if isinstance(each, DeltaChannel)]:
        state = await graph.copy({"checkpointer": saver}).aget_state(config)
        values |= {name: state.values[name] for name in spread if name in state.values}
    versions = last.checkpoint["channel_versions"]
    kept = {name: value for name, value in values.items() if name in versions}
    for name, channel in () if namespace else graph.channels.items():
        if isinstance(channel, UntrackedValue):
            kept.pop(name, None)
    return [{**last.checkpoint, "channel_values": {}}, dict(last.metadata), kept, *history]


def with_memory(graph: Pregel[Any, Any, Any, Any], input: Any, memory: Memory) -> Any:
    """The values that the keys of `input` have once the graph has added them to its memory."""
    if "" not in memory or not isinstance(input, dict):
        return input
    merged, values = dict(input), memory[""][2]
    for key in input.keys() & values.keys():
        empty: Any = graph.channels[key]
        channel = empty.from_checkpoint(copy.deepcopy(values[key]))
        channel.update([copy.deepcopy(input[key])])
        merged[key] = channel.get()
    return merged
