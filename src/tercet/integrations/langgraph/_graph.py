"""`durable`, and the object that it returns."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import ParentCommand
from langgraph.pregel import Pregel
from langgraph.types import Command

from tercet._dsl.bridge import _loop_is_running
from tercet._dsl.context import CURRENT
from tercet._dsl.runtime import emit
from tercet._dsl.tasks import from_thread
from tercet._errors import InvalidArgument, UsageError
from tercet.graph._execution.node_context import NODE_CONTEXT
from tercet.integrations._options import AgentOptions, CallOptions
from tercet.integrations.langgraph._direct_calls import OPTIONS
from tercet.integrations.langgraph._nodes import ModelTask, ToolTasks, with_tasks
from tercet.integrations.langgraph._run import GraphRun, context_for
from tercet.integrations.langgraph._steps import LOOP


class DurableGraph(Runnable[Any, Any]):
    """What `durable` returns. Outside any run, its methods just call the graph's own.

    Attributes:
        graph: The graph that was given to `durable`.
    """

    def __init__(
        self,
        graph: Pregel[Any, Any, Any, Any],
        copy: Pregel[Any, Any, Any, Any],
        options: AgentOptions,
    ) -> None:
        self.graph = graph
        self.name = graph.name
        self._copy = copy
        self._options = options

    async def ainvoke(  # type: ignore[override]
        self, input: Any, config: RunnableConfig | None = None, *, context: Any = None
    ) -> Any:
        """Run the graph to its end, from a workflow, a task or a node, and return its output.

        Each interrupt becomes a question or, in a node, an interrupt of that node's thread.

        Args:
            input: The graph's input, which must be a value that tercet can store.
            config: LangGraph's config. It is not stored.
            context: The graph's runtime context. Only the changes that the graph makes are stored.

        Raises:
            UsageError: The call relies on the graph's own checkpointer for an earlier call's state.
        """
        if CURRENT.get() is None:
            return await self.graph.ainvoke(input, config, context=context)
        if LOOP.get() is not None:
            # It is a sub-agent, which shares the checkpoints and the interrupts of its parent.
            with self._own_options():
                return await self._copy.ainvoke(input, config, context=context)
        settings = (config or {}).get("configurable", {})
        node_context = NODE_CONTEXT.get()
        is_from_node = "checkpoint_ns" in settings
        has_thread = self.graph.checkpointer and "thread_id" in settings and not is_from_node
        if has_thread or input is None or isinstance(input, Command):
            raise UsageError(
                f"Each durable call of {self.name!r} starts afresh, and waits for the answers to "
                "its interrupts, so it cannot continue a LangGraph thread. Pass no thread_id, and "
                "give it the conversation so far, or make it a node of a tercet graph."
            )
        write = node_context.writer if node_context else emit
        run = GraphRun(
            self._copy, input, config or {}, context_for(self.graph, context), write, self._options
        )
        is_plain = context is None and (is_from_node or not settings)
        ending = await (
            run.ending() if is_plain else run.ending(context=context, settings=settings)
        )
        if ending.get("is_for_parent"):
            raise ParentCommand(ending["result"])
        return ending["result"]

    def invoke(  # type: ignore[override]
        self, input: Any, config: RunnableConfig | None = None, *, context: Any = None
    ) -> Any:
        """The blocking form of `ainvoke`, for a `def` task or node."""
        if CURRENT.get() is None:
            return self.graph.invoke(input, config, context=context)
        self._refuse_blocking()
        if LOOP.get() is not None:
            with self._own_options():
                return self._copy.invoke(input, config, context=context)
        return from_thread(functools.partial(self.ainvoke, input, config, context=context))

    def astream(self, input: Any, config: Any = None, **kwargs: Any) -> AsyncIterator[Any]:
        """Outside any run, the graph's own `astream`. In a run, read the run's stream instead."""
        graph: Any = self.graph if CURRENT.get() is None else self._as_sub_agent()
        return graph.astream(input, config, **kwargs)  # type: ignore[no-any-return]

    def stream(self, input: Any, config: Any = None, **kwargs: Any) -> Iterator[Any]:
        """The blocking form of `astream`."""
        self._refuse_blocking()
        graph: Any = self.graph if CURRENT.get() is None else self._as_sub_agent()
        return graph.stream(input, config, **kwargs)  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def _own_options(self) -> Iterator[None]:
        token = OPTIONS.set(self._options)
        try:
            yield
        finally:
            OPTIONS.reset(token)

    def _refuse_blocking(self) -> None:
        if CURRENT.get() is not None and _loop_is_running():
            raise UsageError(f"In async code, call {self.name!r} with `await` and `ainvoke`.")

    def _as_sub_agent(self) -> Pregel[Any, Any, Any, Any]:
        if LOOP.get() is None:
            raise UsageError(
                f"Call {self.name!r} with `ainvoke`. Its tokens and tool calls go to the run's "
                "stream, which `run.stream()` reads."
            )
        return self._copy


def durable(
    agent: Pregel[Any, Any, Any, Any],
    *,
    model: CallOptions | None = None,
    tools: Mapping[str, CallOptions] | None = None,
    model_nodes: Collection[str] = (),
) -> DurableGraph:
    """Make a compiled LangGraph graph durable, such as one from `create_agent` or deepagents.

    Its checkpoints go to the run's journal, and each model call and each tool call is a task.

    Args:
        agent: The compiled graph. It is not changed.
        model: Options for each model call. By default, a transient error is retried four times.
        tools: Options for the calls of each tool, by its name. Those under `"*"` apply to all.
        model_nodes: In a graph of your own, the names of the nodes that call a model and do nothing
            else, so that they can be retried. Those of the prebuilt agents are known.

    Raises:
        InvalidArgument: `agent` is not a compiled graph, or there is a retry for a model, or an
            option for a tool, that is not among the nodes of the graph and of its subgraph nodes.
    """
    if not isinstance(agent, Pregel):
        hint = " Compile it first." if hasattr(agent, "compile") else ""
        raise InvalidArgument(f"durable takes a compiled LangGraph graph; got {agent!r}.{hint}")
    options = AgentOptions(model, tools)
    copy = with_tasks(agent, options, model_nodes)
    nodes = list(_nodes_of(copy))
    tool_nodes = [node.node for _, node in nodes if isinstance(node, ToolTasks)]
    options.check_tool_names({name for node in tool_nodes for name in node.tools_by_name})
    found = {name for name, node in nodes if isinstance(node, ModelTask)}
    if not found.issuperset(model_nodes) or (options.has_model_retry and not found):
        raise InvalidArgument(
            f"model_nodes must list the nodes of {agent.name!r} that call a model, for `retry` to "
            "apply to them; got "
            f"{model_nodes!r}. Its nodes are: {', '.join(name for name, _ in nodes[1:])}"
        )
    return DurableGraph(agent, copy, options)


def _nodes_of(graph: Pregel[Any, Any, Any, Any]) -> Iterator[tuple[str, object]]:
    for name, node in graph.nodes.items():
        yield name, node.bound
        if isinstance(node.bound, Pregel):
            yield from _nodes_of(node.bound)
