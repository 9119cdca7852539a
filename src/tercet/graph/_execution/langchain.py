"""Passing a call's config and callbacks between a graph and langchain-core, in both directions.

A program that has not imported langchain-core is left alone.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

import attrs

from tercet._dsl.context import CURRENT
from tercet._engine.extension import on_asyncio
from tercet._errors import UsageError
from tercet._forks import fork_safe
from tercet.graph._execution.config import GraphCall
from tercet.graph._execution.node_context import NodeContext
from tercet.graph._model.definition import Callee, Graph, NodeSpec
from tercet.graph._model.function import FunctionSchema
from tercet.graph._model.loop_choice import needs_asyncio
from tercet.graph._model.signatures import name_for
from tercet.graph._types import Command

if TYPE_CHECKING:
    from tercet.graph._execution.tracing import Trace

_once = fork_safe(threading.Lock())


@contextlib.contextmanager
def inherited_config(node_context: NodeContext | None) -> Iterator[None]:
    """Let runnables find the node's callbacks, tags and settings without being passed them."""
    if (module := sys.modules.get("langchain_core.runnables.config")) is None:
        yield
        return
    _let_tools_return_commands()
    config = node_context and node_context.config
    if node_context is not None and "langgraph.callbacks" in sys.modules:
        from tercet.graph._execution.lost_interrupts import guarded_config

        config = guarded_config(node_context)
    token = module.var_child_runnable_config.set(config)
    try:
        yield
    except KeyError as error:
        if error.args != ("__pregel_scratchpad",):
            raise
        raise UsageError(
            "LangGraph's `interrupt` works only in a LangGraph graph, and this is a node of a "
            "tercet graph. Import `interrupt` from tercet.graph."
        ) from error
    finally:
        module.var_child_runnable_config.reset(token)


@functools.cache
def _let_tools_return_commands() -> None:
    """A langchain-core tool turns whatever it returns into text, unless it has this base."""
    from langchain_core.messages.tool import ToolOutputMixin

    with _once:
        if not issubclass(Command, ToolOutputMixin):
            Command.__bases__ += (ToolOutputMixin,)


async def call(
    node_context: NodeContext, callee: Callee, state: Any, wait: Callable[[Any], Awaitable[Any]]
) -> Any:
    """Call a node's or a router's function. `wait` awaits on the graph's loop."""
    trace = trace_of(node_context.call)
    if trace is None or not any(callee is each.callee for each in node_context.spec.routers):
        return await _call(node_context, callee, state, wait)
    from tercet.graph._execution.tracing import Span

    config, before = node_context.config, node_context.config["callbacks"]
    if node_context.span is None:
        config["callbacks"] = await trace.parent_for(
            node_context.call.namespace, node_context.call.config, state
        )
    span = Span(config)
    config["callbacks"] = span.children
    try:
        await span.start(name_for(callee.function), state)
        span.output = await _call(node_context, callee, state, wait)
    except BaseException as error:
        await span.end(error)
        raise
    finally:
        config["callbacks"] = before
    await span.end()
    return span.output


def trace_of(call: GraphCall) -> Trace | None:
    """None unless the call has callback handlers, which are to hear of each node."""
    return getattr(call.config.get("callbacks"), "tercet_trace", None)


def as_traced(spec: NodeSpec, value: Any) -> Any:
    return spec.schema.traced(value) if isinstance(spec.schema, FunctionSchema) else value


async def start_span(node_context: NodeContext, given: Any) -> None:
    """Report an attempt of a node to the call's handlers, if it has any."""
    if (trace := trace_of(node_context.call)) is None:
        return
    from tercet.graph._execution.tracing import Span

    spec, config = node_context.spec, node_context.config
    parent = await trace.parent_for(node_context.call.namespace, node_context.call.config, given)
    tags = [f"graph:step:{node_context.step}"]
    node_context.span = Span(
        config | {"callbacks": parent}, tags, spec.trace_policy, streams_output=True
    )
    config["callbacks"] = node_context.span.children
    await node_context.span.start(spec.name, as_traced(spec, given))


def inherited_from_caller(node_context: NodeContext | None) -> dict[str, Any]:
    """What a graph's call takes from the config of the runnable, or the node, that makes it."""
    module = sys.modules.get("langchain_core.runnables.config")
    # A plain task may have the context variables of whoever opened its engine.
    is_in_task = node_context is None and CURRENT.get() is not None
    if module is None or is_in_task or not (config := module.var_child_runnable_config.get()):
        return {}
    if node_context is not None:
        return {"callbacks": config.get("callbacks")}
    given = config.get("configurable", {}).items()
    settings = {key: value for key, value in given if not key.startswith(("__", "checkpoint_"))}
    return {key: config.get(key) for key in ("callbacks", "tags", "metadata")} | settings


def call_for_task(node_context: NodeContext, graph: Graph) -> GraphCall:
    """The node's call, with the callbacks under which a task that it starts now is to run."""
    call, module = node_context.call, sys.modules.get("langchain_core.runnables.config")
    if module is None or (inherited := module.var_child_runnable_config.get()) is None:
        return call
    from tercet.graph._execution.callbacks import without_streaming
    from tercet.graph._execution.tracing import Trace

    callbacks = without_streaming(inherited.get("callbacks"), call.listener)
    if trace_of(call) is not None:
        Trace.attach(graph, call.namespace, callbacks)
    return attrs.evolve(call, config=call.config | {"callbacks": callbacks})


async def _call(
    node_context: NodeContext, callee: Callee, state: Any, wait: Callable[[Any], Awaitable[Any]]
) -> Any:
    with inherited_config(node_context):
        result = callee.function(
            state, **{name: node_context.inject(name) for name in callee.wants}
        )
        if not inspect.isawaitable(result):
            return result
        if node_context.spec.backend is not None or not needs_asyncio(callee):
            return await wait(result)

        async def awaited() -> Any:
            return await result

        return await wait(on_asyncio(awaited))
