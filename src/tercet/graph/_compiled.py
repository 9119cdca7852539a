"""`CompiledGraph`: what `compile()` returns. It works out where each call is to run.

In a workflow, a task or a node, the graph joins the caller's run. Elsewhere it runs on its thread
if it has a checkpointer, and directly if not. Each blocking method wraps its async form.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any, Literal, Self, TypeVar

from tercet._dsl.channels import Channel
from tercet._dsl.context import BRIDGE, CURRENT, WorkflowContext
from tercet._dsl.options import Backend, Durability, check_choice
from tercet._dsl.workflows import Workflow
from tercet._engine.aio.backend import run_blocking
from tercet._errors import InvalidArgument, UsageError
from tercet.graph._execution import stream as _streams
from tercet.graph._execution.chunks import Reporter
from tercet.graph._execution.config import GraphCall, coerce_context, merge_configs, rules_of
from tercet.graph._execution.graph_runner import BREAKPOINT, GraphRunner, refuse_parent
from tercet.graph._execution.in_memory import InMemoryRunner, NodeContext
from tercet.graph._execution.node import read_input
from tercet.graph._execution.node_context import SCOPE, Handoff, Scope
from tercet.graph._execution.stream import Listener, Stream
from tercet.graph._execution.subgraphs import Ending
from tercet.graph._model.definition import Graph
from tercet.graph._model.drawing import Drawing, draw
from tercet.graph._scheduling.base import RunOptions
from tercet.graph._threads import history
from tercet.graph._threads import invoke as _invoking
from tercet.graph._threads.savers import InMemorySaver, Saver
from tercet.graph._threads.snapshots import current_values
from tercet.graph._threads.thread import Thread, open_thread
from tercet.graph._threads.workflow import graph_workflow, run_in_task, run_in_workflow
from tercet.graph._types import (
    INTERRUPT,
    Config,
    Interrupt,
    StateSnapshot,
    Values,
    refuse_unsupported,
)

T = TypeVar("T")
OnBusy = Literal["reject", "enqueue", "interrupt", "rollback"]


class CompiledGraph:
    def __init__(self, graph: Graph, saver: Saver | None, backend: Backend, named: bool) -> None:
        self.name = graph.name
        self.checkpointer = saver
        self.store = graph.store
        self.config: dict[str, Any] = {}
        workflow = graph_workflow(graph, graph.name)
        workflow.unnamed = not named
        #: The graph as an ordinary workflow, from its input to its output.
        self.workflow: Workflow[..., Any] = workflow
        self._graph, self._backend, self._named = graph, backend, named

    def __repr__(self) -> str:
        return f"<graph {self.name}>"

    def with_config(self, config: Config | None = None, **more: Any) -> Self:
        """The same graph, with defaults for the config of its calls."""
        twin = copy.copy(self)
        twin.config = merge_configs(self.config, config, more)
        return twin

    def _with_defaults(self, args: Sequence[Any]) -> Sequence[Any]:
        """A run of its own stores the config, since any worker may come to execute it."""
        if not (self.config and args):
            return args
        return [args[0], merge_configs(self.config, *args[1:2]), *args[2:]]

    # Running.

    async def ainvoke(
        self,
        input: Any,
        config: Config | None = None,
        *,
        stream_mode: str | Sequence[str] = "values",
        **options: Any,
    ) -> Any:
        """Run until the graph ends or pauses, and return its output. See `astream` for options.

        With another `stream_mode` than "values", return the list of that stream's chunks.
        """
        if stream_mode != "values":
            stream = self.astream(input, config, stream_mode=stream_mode, **options)
            return [chunk async for chunk in stream]
        return await self._prepare(input, config, None, **options)()

    def invoke(self, input: Any, config: Config | None = None, **options: Any) -> Any:
        return self._block(functools.partial(self.ainvoke, input, config, **options))

    def astream(
        self,
        input: Any,
        config: Config | None = None,
        *,
        stream_mode: str | Sequence[str] | None = None,
        subgraphs: bool = False,
        **options: Any,
    ) -> Stream:
        """Run the graph and yield chunks: by default, each node's update.

        `input` is a dict of state keys or, to continue a thread, None or a `Command`. The options
        are `context`, `durability`, `on_busy`, `interrupt_before` and `interrupt_after`.
        """
        if isinstance(CURRENT.get(), WorkflowContext):
            raise UsageError(
                "Workflow code cannot stream a graph. Use `ainvoke`, or do it in a task."
            )
        listener = Listener(stream_mode or "updates", subgraphs)
        return Stream(listener, self._prepare(input, config, listener, **options))

    def stream(self, input: Any, config: Config | None = None, **options: Any) -> Iterator[Any]:
        self._refuse_blocking()
        return _streams.blocking(self.astream(input, config, **options), self._backend)

    def _refuse_blocking(self) -> None:
        if CURRENT.get() is not None and BRIDGE.get() is None:
            raise UsageError(
                "A graph's blocking methods cannot be called from a workflow, or from an async "
                "task or node. Use the async form, as in `await app.ainvoke(...)`."
            )

    def _block(self, function: Callable[[], Awaitable[T]]) -> T:
        self._refuse_blocking()
        if (bridge := BRIDGE.get()) is not None:
            result: T = bridge(function)
            return result
        return run_blocking(function, self._backend)

    def _prepare(
        self,
        input: Any,
        config: Config | None,
        listener: Listener | None,
        *,
        context: Any = None,
        durability: Durability | None = None,
        on_busy: OnBusy = "reject",
        interrupt_before: Sequence[str] | str | None = None,
        interrupt_after: Sequence[str] | str | None = None,
        **unsupported: Any,
    ) -> Callable[[], Awaitable[Values]]:
        """Check a call's options, and give the function that makes the call."""
        refuse_unsupported("invoke and stream", unsupported)
        check_choice(durability, "durability", None, "sync", "async", "exit")
        check_choice(on_busy, "on_busy", "reject", "enqueue", "interrupt", "rollback")
        graph, scope, inside = self._graph, SCOPE.get(), CURRENT.get()
        own = merge_configs(self.config, config)
        context = coerce_context(graph, context)
        thread_id = own["configurable"].get("thread_id")
        outer_id = scope and scope.call.config["configurable"].get("thread_id")
        # A task or a node that names another thread of a graph with a checkpointer means it.
        apart = self.checkpointer is not None and thread_id is not None and thread_id != outer_id
        if apart and isinstance(inside, WorkflowContext):
            warnings.warn(
                f"{self!r} joins the run of the workflow that calls it, so thread {thread_id!r} is "
                "not used. To use the thread, call the graph from a task.",
                stacklevel=3,
            )
            apart = False
        if inside is not None and not apart:
            call = _joined(graph, scope, own, context, listener)
            rules = rules_of(graph, call.config, interrupt_before, interrupt_after)
            return functools.partial(self._join, input, rules, call, scope)
        rules = rules_of(graph, own, interrupt_before, interrupt_after)
        call = GraphCall(own, context, graph.store, listener)
        if self.checkpointer is None and not graph.leaves_process:
            return functools.partial(self._run_directly, input, rules, call)
        return functools.partial(self._run_on_thread, input, rules, call, durability, on_busy)

    def _output(self, values: Values, interrupts: list[Interrupt], stored: bool) -> Values:
        result = self._graph.schema.result(values, stored)
        if interrupts:
            result[INTERRUPT] = interrupts
        return result

    async def _run_directly(self, input: Any, rules: RunOptions, call: GraphCall) -> Values:
        graph = self._graph
        host = InMemoryRunner(graph)
        updates = read_input(graph.schema, input, graph.schema.initial())
        driver = GraphRunner.begin(graph, updates, rules, call, host, key=os.urandom(8).hex())
        if (ending := await host.run(driver)) is not None:
            refuse_parent(ending)
        values = current_values(graph, driver.board)
        asked = sorted(host.questions.items())
        interrupts = [Interrupt(value, id) for id, value in asked if not id.endswith(BREAKPOINT)]
        if call.listener is not None:
            Reporter(call.listener, graph, (), False).paused(driver.board, values, interrupts)
        return self._output(values, interrupts, False)

    async def _run_on_thread(
        self, input: Any, rules: RunOptions, call: GraphCall, durability: str | None, on_busy: str
    ) -> Values:
        saver = self.checkpointer
        if saver is None:
            # An executor needs an engine, and so a store, if only for this call.
            saver = InMemorySaver()
            call.config["configurable"].setdefault("thread_id", "-")
        opening = open_thread(self._graph, self.workflow, saver, call, durability, tasks=True)
        async with opening as thread:
            invocation = _invoking.Invocation(thread, rules, durability or "sync", on_busy)
            return self._output(*await invocation.run(input), True)

    async def _join(
        self, input: Any, rules: RunOptions, call: GraphCall, scope: Scope | None
    ) -> Values:
        graph, inside = self._graph, CURRENT.get()
        root = scope.root if scope else 0
        ending: Ending
        if isinstance(inside, WorkflowContext):
            ending = await run_in_workflow(graph, input, rules, call)
        elif isinstance(inside, NodeContext):
            updates = read_input(graph.schema, input, graph.schema.initial())
            key = os.urandom(8).hex()
            driver = GraphRunner.begin(graph, updates, rules, call, inside.host, key=key, root=root)
            async with inside.waiting(idle=False):
                ending = await driver.run()
        else:
            ending = await run_in_task(graph, input, rules, call, root)
        if "parent" in ending and scope is not None:
            raise Handoff(ending["parent"])
        refuse_parent(ending)
        return self._output(ending["values"], [], not isinstance(inside, NodeContext))

    # Threads.

    def _thread(self, config: Config) -> contextlib.AbstractAsyncContextManager[Thread]:
        if self.checkpointer is None:
            raise InvalidArgument(
                "No checkpointer set: only a graph compiled with one has threads."
            )
        call = GraphCall(merge_configs(self.config, config), store=self.store)
        return open_thread(self._graph, self.workflow, self.checkpointer, call, None, tasks=False)

    async def aget_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """The thread as it stands, or at the config's `checkpoint_id`."""
        async with self._thread(config) as thread:
            return await history.state_of(thread, subgraphs)

    def get_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        return self._block(functools.partial(self.aget_state, config, subgraphs=subgraphs))

    async def _history(self, config: Config, **options: Any) -> list[StateSnapshot]:
        async with self._thread(config) as thread:
            return await history.history(thread, **options)

    async def aget_state_history(
        self,
        config: Config,
        *,
        filter: dict[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[StateSnapshot]:
        """The thread's checkpoints, on all of its forks, newest first."""
        for snapshot in await self._history(config, filter=filter, before=before, limit=limit):
            yield snapshot

    def get_state_history(self, config: Config, **options: Any) -> Iterator[StateSnapshot]:
        return iter(self._block(functools.partial(self._history, config, **options)))

    async def aupdate_state(
        self, config: Config, values: Any, as_node: str | None = None, **unsupported: Any
    ) -> dict[str, Any]:
        """Fold in an update as if `as_node` had returned it. Gives the new checkpoint's config."""
        refuse_unsupported("update_state", unsupported)
        async with self._thread(config) as thread:
            return await _invoking.update_state(thread, values, as_node)

    def update_state(
        self, config: Config, values: Any, as_node: str | None = None, **unsupported: Any
    ) -> dict[str, Any]:
        update = functools.partial(self.aupdate_state, config, values, as_node, **unsupported)
        return self._block(update)

    async def asend(self, config: Config, channel: Channel[T] | str, value: T) -> None:
        """Send to one of the thread's channels. The message waits for a node to take it."""
        async with self._thread(config) as thread:
            await thread.send(channel, value)

    def send(self, config: Config, channel: Channel[T] | str, value: T) -> None:
        self._block(functools.partial(self.asend, config, channel, value))

    # Drawing.

    def get_graph(self, config: Config | None = None, **unsupported: Any) -> Drawing:
        refuse_unsupported("get_graph", unsupported)
        return draw(self._graph)

    def to_mermaid(self) -> str:
        return self.get_graph().draw_mermaid()

    def to_ascii(self) -> str:
        return self.get_graph().draw_ascii()


def _joined(
    graph: Graph, scope: Scope | None, config: Config, context: Any, listener: Listener | None
) -> GraphCall:
    """The call of a graph inside a node has whatever it is not given from that node's call."""
    if scope is None:
        return GraphCall(dict(config), context, graph.store, listener)
    outer = scope.call.within(graph, f"{scope.body.name}:{scope.id}")
    return GraphCall(
        merge_configs(outer.config, config),
        outer.context if context is None else context,
        outer.store,
        listener or outer.listener,
        () if listener else outer.namespace,
        outer.errors,
    )
