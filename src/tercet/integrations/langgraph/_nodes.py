"""A copy of a graph in which each model call and each tool call is a task.

The graph that the user compiled is left as it is. Its other nodes need no task, because the
checkpoints keep them from running twice.
"""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Awaitable, Collection
from typing import Any, cast

from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.channels import LastValue, UntrackedValue
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.func import task
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command, Send

from tercet._dsl.bridge import call_in_thread
from tercet.integrations._calls import Body, Usage, call_model, call_step, call_tool
from tercet.integrations._options import AgentOptions, CallOptions
from tercet.integrations.langgraph._attempts import run_as_task
from tercet.integrations.langgraph._callbacks import MODEL_TASK, text_of
from tercet.integrations.langgraph._direct_calls import TOOL_TASK
from tercet.integrations.langgraph._steps import block_on, current_step


def with_tasks(
    graph: Pregel[Any, Any, Any, Any], options: AgentOptions, model_nodes: Collection[str]
) -> Pregel[Any, Any, Any, Any]:
    """Copy a graph, and the graphs that are its nodes."""
    nodes = dict(graph.nodes)
    for name, node in graph.nodes.items():
        bound: Runnable[Any, Any]
        if isinstance(node.bound, Pregel):
            bound = with_tasks(node.bound, options, model_nodes)
        elif isinstance(node.bound, ToolNode):
            bound = ToolTasks(node.bound, options)
        elif name in model_nodes or _is_prebuilt_model_node(graph, name):
            bound = ModelTask(node.bound, f"{graph.name}.{name}", options.model)
        elif _module_of(node.bound) == "langgraph_supervisor.supervisor":
            bound = DelegationTask(node.bound, name)
        else:
            continue
        nodes[name] = node.copy({"bound": bound})
    copy = graph.copy({"nodes": nodes})
    # The counts of a subgraph that remembers would go on from one of its calls to the next.
    return copy if graph.checkpointer is True else keeping_counts(copy)


def keeping_counts(graph: Pregel[Any, Any, Any, Any]) -> Pregel[Any, Any, Any, Any]:
    """A copy whose checkpoints have the counts that LangGraph keeps only in memory.

    LangChain's limits on the calls of one run are such counts, and would start again after a crash.
    Other untracked values stay out of the journal, since they may be secrets or live objects.
    """
    counts = {
        name: LastValue[Any](each.ValueType, name)
        for name, each in graph.channels.items()
        if isinstance(each, UntrackedValue) and each.guard
        if each.ValueType in (int, dict[str, int])
    }
    return graph.copy({"channels": graph.channels | counts}) if counts else graph


def _is_prebuilt_model_node(graph: Pregel[Any, Any, Any, Any], name: str) -> bool:
    """Whether it is the node of a prebuilt agent that does nothing but call the model."""
    module = _module_of(graph.nodes[name].bound)
    if module.startswith("langchain.agents.factory"):
        return name == "model"
    is_react_agent = module.startswith("langgraph.prebuilt.")
    return is_react_agent and name in ("agent", "generate_structured_response")


def _module_of(runnable: object) -> str:
    """The module of the function that a node or a tool runs."""
    return getattr(getattr(runnable, "func", None), "__module__", None) or ""


class _NodeWithTasks(Runnable[Any, Any]):
    """Stands in for a node's runnable."""

    def __init__(self, node: Runnable[Any, Any]) -> None:
        self.node = node
        self.name = node.get_name()
        self._needs_thread = False

    async def _call_node(self, input: Any, config: RunnableConfig | None, is_sync: bool) -> Any:
        if not (is_sync or self._needs_thread):
            try:
                return await self.node.ainvoke(input, config)
            except NotImplementedError as error:
                # This is the only sign that some middleware is written for `invoke` alone.
                if not str(error).startswith("Asynchronous implementation of"):
                    raise
            self._needs_thread = True
        # Not one of asyncio's few threads, which the callers of sub-agents may all be holding.
        return await call_in_thread(lambda: self.node.invoke(input, config))


class ModelTask(_NodeWithTasks):
    def __init__(self, node: Runnable[Any, Any], task_name: str, options: CallOptions) -> None:
        super().__init__(node)
        self._task_name = task_name
        self._options = options

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return block_on(self._call_model(input, config, is_sync=True))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._call_model(input, config, is_sync=False)

    async def _call_model(self, input: Any, config: RunnableConfig | None, is_sync: bool) -> Any:
        def call(body: Body[Any], options: CallOptions) -> Awaitable[Any]:
            async def with_usage() -> tuple[Any, Usage]:
                usages: list[Usage] = []
                MODEL_TASK.set((current_step(), usages))
                return await body(), usages[0] if usages else Usage("", 0, 0)

            return call_model(self._task_name, [], with_usage, options, self.node)

        body = functools.partial(self._call_node, input, config, is_sync)
        return await run_as_task(call, self._options, body)


class DelegationTask(_NodeWithTasks):
    """The node with which a supervisor runs one of its agents."""

    def __init__(self, node: Runnable[Any, Any], task_name: str) -> None:
        super().__init__(node)
        self._task_name = task_name

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return block_on(self._delegate(input, config, is_sync=True))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._delegate(input, config, is_sync=False)

    async def _delegate(self, input: Any, config: RunnableConfig | None, is_sync: bool) -> Any:
        def call(body: Body[Any], options: CallOptions) -> Awaitable[Any]:
            return call_step(self._task_name, [], body, None, **options)

        body = functools.partial(self._call_node, input, config, is_sync)
        return await run_as_task(call, {"unload": True}, body, is_delegation=True)


class ToolTasks(_NodeWithTasks):
    node: ToolNode

    def __init__(self, node: ToolNode, options: AgentOptions) -> None:
        super().__init__(node)
        self._options = options

    # Where there are several calls, each is also a task of LangGraph's. It then has interrupts of
    # its own, and so cannot get the answer that was meant for another.

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        calls = _calls_in(input)
        if len(calls) < 2:
            return block_on(self._call_tool(next(iter(calls), None), input, is_sync=True))

        @task
        def tool_call(call: dict[str, Any]) -> Any:
            return block_on(self._call_tool(call, [{**call, "type": "tool_call"}], is_sync=True))

        futures = list(map(tool_call, calls))
        return _combine([each.exception() or each.result() for each in futures])

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        calls = _calls_in(input)
        if len(calls) < 2:
            return await self._call_tool(next(iter(calls), None), input, is_sync=False)

        @task
        async def tool_call(call: dict[str, Any]) -> Any:
            return await self._call_tool(call, [{**call, "type": "tool_call"}], is_sync=False)

        return _combine(await asyncio.gather(*map(tool_call, calls), return_exceptions=True))

    async def _call_tool(self, call: dict[str, Any] | None, input: Any, is_sync: bool) -> Any:
        if call is None:
            return await self._call_node(input, get_config(), is_sync)
        config = get_config()
        metadata = {**config["metadata"], "lc_tool_call_id": call["id"]}
        tool = self.node.tools_by_name.get(call["name"])
        options = self._options.for_tool(call["name"])
        # The tool with which deepagents delegates does nothing else, so it may run again.
        is_delegation = _module_of(tool) == "deepagents.middleware.subagents"
        is_plain = is_sync or self._needs_thread or _is_plain(tool)
        described = ""

        async def body() -> Any:
            nonlocal described
            TOOL_TASK.set((current_step(), is_delegation or bool(options.get("retry"))))
            output = await self._call_node(input, config, is_sync)
            described = text_of(output, call["id"])
            return output

        def in_task(body: Body[Any], options: CallOptions) -> Awaitable[Any]:
            about = call["name"], call["id"], call["args"]
            return call_tool(*about, body, options, lambda _: described, is_plain)

        token = var_child_runnable_config.set({**config, "metadata": metadata})
        try:
            return await run_as_task(in_task, options, body, is_delegation)
        finally:
            var_child_runnable_config.reset(token)


def _is_plain(tool: BaseTool | None) -> bool:
    """Whether LangChain runs the tool in a thread, because it has no async form."""
    if isinstance(tool, StructuredTool | Tool):
        return tool.coroutine is None
    return tool is not None and type(tool)._arun is BaseTool._arun


def _calls_in(input: Any) -> list[Any]:
    """The calls that a `ToolNode` makes for this input, or none if they cannot be told."""
    if isinstance(input, list):
        return input if input and isinstance(input[-1], dict) and "args" in input[-1] else []
    state = input if isinstance(input, dict) else getattr(input, "__dict__", {})
    if "tool_call" in state and "__type" in state:
        return [state["tool_call"]]
    # Which key has the node's messages is private to the node.
    replies = [
        value[-1].tool_calls
        for value in state.values()
        if isinstance(value, list) and value and isinstance(value[-1], AIMessage)
        if value[-1].tool_calls
    ]
    return replies[0] if len(replies) == 1 else []


def _combine(outputs: list[Any]) -> Any:
    """What a `ToolNode` returns for several calls, from what it has returned for each."""
    for each in outputs:
        if isinstance(each, BaseException) and not isinstance(each, GraphInterrupt):
            raise each
    if paused := [each for each in outputs if isinstance(each, GraphInterrupt)]:
        raise GraphInterrupt([interrupt for each in paused for interrupt in each.args[0]])
    parts = [part for each in outputs for part in (each if isinstance(each, list) else [each])]
    if not any(isinstance(part, Command) for part in parts):
        (key,) = parts[0]
        return {key: [message for part in parts for message in part[key]]}
    # Only one command can go to the parent graph, so it takes all the sends.
    sending = [
        part
        for part in parts
        if isinstance(part, Command) and part.graph == Command.PARENT
        if isinstance(part.goto, list) and all(isinstance(each, Send) for each in part.goto)
    ]
    others = [part for part in parts if not any(part is each for each in sending)]
    sends = [send for each in sending for send in cast(list[Send], each.goto)]
    return [*others, Command(graph=Command.PARENT, goto=sends)] if sending else others
