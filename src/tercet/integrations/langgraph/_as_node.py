"""A LangGraph graph as a node of a tercet graph: what goes in, and what comes out."""

from __future__ import annotations

import operator
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.channels import LastValue
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel

from tercet.graph import Command, Send, add_messages
from tercet.graph._execution.node_context import NodeContext, current_node_context
from tercet.graph._model.copy_on_read import isolate
from tercet.graph._model.sameness import same
from tercet.graph._model.state_classes import instance_items
from tercet.integrations.langgraph._graph import DurableGraph, durable
from tercet.integrations.langgraph._run import GraphRun, context_for


def as_node(action: Any) -> Callable[[Any], Awaitable[Any]]:
    """The function of a node, for a compiled LangGraph graph or a `DurableGraph`."""
    # Without `durable`, the "custom" stream has only what the graph itself writes, as in LangGraph.
    is_unwrapped = not isinstance(action, DurableGraph)
    wrapped = durable(action) if is_unwrapped else action
    graph = wrapped._copy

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
        run = GraphRun(with_store, input, {}, context, write, wrapped._options, is_unwrapped)
        ending = await run.ending()
        if not ending.get("is_for_parent"):
            return _update(node_context, graph, ending["start"], ending["result"])
        command = ending["result"]
        targets = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
        return Command(
            update=_update(node_context, graph, ending["start"], command.update),
            goto=[each if isinstance(each, str) else Send(each.node, each.arg) for each in targets],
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
    if node_context.sent is not None:
        # What a `Send` gave the graph is not in the state. But a message that is there is not new.
        state = node_context.state
        input = {key: state[key] for key in state if schema.reducers.get(key) is add_messages}
    for key in update.keys() & input.keys():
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
