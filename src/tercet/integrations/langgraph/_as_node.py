"""A LangGraph graph as a node of a tercet graph: what goes in, and what comes out."""

from __future__ import annotations

import operator
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.channels import LastValue
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel

from tercet._errors import InvalidArgument
from tercet.graph import Command, Send
from tercet.graph._execution.node_context import NodeContext, current_node_context
from tercet.graph._model.copy_on_read import isolate
from tercet.graph._model.sameness import same
from tercet.graph._model.state_classes import instance_items
from tercet.integrations.langgraph._graph import DurableGraph, durable
from tercet.integrations.langgraph._memory import Memory, remembering, with_memory, would_forget
from tercet.integrations.langgraph._run import GraphRun, context_for


def as_node(action: Any) -> Callable[[Any], Awaitable[Any]]:
    """The function of a node, for a compiled LangGraph graph or a `DurableGraph`."""
    # Without `durable`, the "custom" stream has only what the graph itself writes, as in LangGraph.
    is_unwrapped = not isinstance(action, DurableGraph)
    wrapped = durable(action) if is_unwrapped else action
    graph = wrapped._copy
    for _, inner in graph.get_subgraphs(recurse=True):
        if getattr(inner, "checkpointer", None) is True:
            raise InvalidArgument(would_forget(f"A subgraph of {graph.name!r}"))
    take_turn = remembering(graph) if graph.checkpointer is True else None

    async def node(state: Any) -> Any:
        node_context = current_node_context()
        first = node_context.first_state
        if node_context.sent is None and first is not None and first is not node_context.state:
            # The graph goes on from its checkpoints, whatever has been edited while it was paused.
            state = node_context.spec.schema.everything(first, node_context.stored)
        input = _input(graph, isolate(instance_items(state) or state, node_context.stored))
        store = node_context.call.store
        with_store = graph if store is None else graph.copy({"store": store})
        context, write = context_for(graph, node_context.call.context), node_context.writer

        async def turn(memory: Memory | None) -> tuple[Any, Any]:
            options = wrapped._options
            run = GraphRun(with_store, input, {}, context, write, options, is_unwrapped, memory)
            ending, before = await run.ending(), with_memory(graph, input, memory)
            output, goto = ending["result"], None
            if ending.get("is_for_parent"):
                targets = output.goto if isinstance(output.goto, list | tuple) else [output.goto]
                goto = [
                    each if isinstance(each, str) else [each.node, each.arg] for each in targets
                ]
                output = output.update
            return [_update(node_context, graph, before, output), goto], ending.get("memory")

        update, goto = await take_turn(turn) if take_turn else (await turn(None))[0]
        if goto is None:
            return update
        return Command(
            update=update, goto=[it if isinstance(it, str) else Send(*it) for it in goto]
        )

    return node


def _input(graph: Pregel[Any, Any, Any, Any], state: Any) -> Any:
    """The part of the state that the graph takes."""
    if not (isinstance(graph, CompiledStateGraph) and isinstance(state, dict)):
        return state
    keys = graph.builder.schemas[graph.builder.input_schema]
    return {key: value for key, value in state.items() if key in keys}


def _update(
    node_context: NodeContext, graph: Pregel[Any, Any, Any, Any], input: Any, output: Any
) -> Any:
    """The graph's output as an update, without what it has only handed back."""
    if not (isinstance(output, dict) and isinstance(input, dict)):
        return output
    schema = node_context.spec.schema
    update = {key: value for key, value in output.items() if schema.open or key in schema.fields}
    # What a `Send` gave the graph is not in the state, so all of that is new.
    for key in update.keys() & input.keys() if node_context.sent is None else ():
        is_reduced = schema.folds(key, update[key])
        if is_reduced and isinstance(graph.channels.get(key), LastValue):
            continue
        if same(input[key], update[key]):
            del update[key]
        elif is_reduced:
            update[key] = _addition(schema.reducers.get(key), input[key], update[key])
    return update


def _addition(reducer: object, old: Any, new: Any) -> Any:
    """What the graph has added to a value that a reducer is going to add to."""
    if isinstance(old, list) and isinstance(new, list):
        if same(old, new[: len(old)]):
            return new[len(old) :]
        if all(isinstance(each, BaseMessage) for each in (*old, *new)):
            known = {each.id: each for each in old}
            return [each for each in new if not same(known.get(each.id), each)]
    if reducer is operator.add and isinstance(old, int | float):
        return new - old
    return new
