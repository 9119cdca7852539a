"""`CompiledGraph`: what `compile()` returns. It works out where each call is to run.

In a workflow, a task or a node, the graph joins the caller's run. Elsewhere it runs on its thread
if it has a checkpointer, and directly if not. Each blocking method wraps its async form.
"""

from __future__ import annotations

import copy
import functools
import os
import sys
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any, Generic, Self, TypeVar

import attrs

from tercet._dsl.context import BRIDGE, CURRENT, WorkflowContext
from tercet._dsl.options import (
    Backend,
    Durability,
    Duration,
    check_choice,
    checked_name,
    seconds,
)
from tercet._dsl.workflows import Workflow
from tercet._errors import InvalidArgument, UsageError
from tercet.graph._execution.caching import cached_bodies
from tercet.graph._execution.chunks import Reporter
from tercet.graph._execution.config import GraphCall, coerce_context, merge_configs, run_options_of
from tercet.graph._execution.graph_runner import (
    BREAKPOINT,
    GraphRunner,
    raise_if_drained,
    refuse_parent,
)
from tercet.graph._execution.idle import on_the_nodes_loop
from tercet.graph._execution.in_memory import InMemoryContext, InMemoryRunner
from tercet.graph._execution.langchain import inherited_from_caller
from tercet.graph._execution.node import as_parent_command, read_input
from tercet.graph._execution.node_context import NODE_CONTEXT, NodeContext
from tercet.graph._execution.presentation import Presentation
from tercet.graph._execution.stream import GraphStream, StreamListener, blocking
from tercet.graph._execution.subgraphs import GraphEnding
from tercet.graph._execution.tokens import skip_earlier
from tercet.graph._model.definition import Graph
from tercet.graph._model.function import FunctionSchema
from tercet.graph._model.introspection import Introspection
from tercet.graph._model.node_options import with_time_limit
from tercet.graph._model.runtime import RunControl
from tercet.graph._model.schema import with_interrupts
from tercet.graph._runnable.methods import RunnableMethods
from tercet.graph._scheduling.base import RunOptions
from tercet.graph._stream_types import StreamModes
from tercet.graph._thread_methods import OnBusy, ThreadMethods
from tercet.graph._threads.invoke import ThreadCall
from tercet.graph._threads.known_graphs import subgraphs_of
from tercet.graph._threads.recovery import RecoverContext
from tercet.graph._threads.savers import InMemorySaver, Saver
from tercet.graph._threads.snapshots import current_values
from tercet.graph._threads.thread import open_thread, with_listener
from tercet.graph._threads.workflow import graph_workflow, run_in_task, run_in_workflow
from tercet.graph._types import (
    C,
    Config,
    In,
    Interrupt,
    Out,
    ParentCommand,
    S,
    Values,
    is_invalid_resume,
    refuse_unsupported,
)

T = TypeVar("T")
#: Attributes that a program written for LangGraph may set, and that tercet does not read.
_LANGGRAPH_SETTINGS = frozenset(
    {"cache", "cache_policy", "retry_policy", "context_schema", "stream_mode", "stream_eager"}
    | {"interrupt_before_nodes", "interrupt_after_nodes", "output_channels", "stream_channels"}
)

#: The options that only shape the output.
_PRESENTING = frozenset({"print_mode", "debug", "subgraphs", "output_keys", "version"})


class CompiledGraph(ThreadMethods, Introspection, RunnableMethods, Generic[S, C, In, Out]):
    """A graph that is ready to run. Get one from `StateGraph.compile`.

    Each blocking method has an async form whose name starts with `a`, and which works on trio and
    asyncio. In a workflow, an async task or an async node, use the async form: the blocking one
    raises `UsageError` there.

    The methods that read or change a thread take a `config` that names it, as in `{"configurable":
    {"thread_id": "1"}}` or just `{"thread_id": "1"}`. They raise `InvalidArgument` if the graph has
    no checkpointer.

    Attributes:
        checkpointer: The saver that holds the graph's threads, or None.
        debug: Whether every call prints as with `debug=True`.
        workflow: The graph as an ordinary workflow, from its input to its output.
    """

    def __init__(
        self,
        graph: Graph,
        saver: Saver | None,
        backend: Backend,
        named: bool,
        recover_context: RecoverContext = None,
    ) -> None:
        self.checkpointer = saver
        self.config: dict[str, Any] = {}
        self.debug = False
        self._backend, self._named, self._recover_context = backend, named, recover_context
        self._step_timeout: float | None = None
        self._define(graph)

    def _define(self, graph: Graph) -> None:
        self._as_compiled = graph
        if self._step_timeout is not None:
            graph = with_time_limit(graph, self._step_timeout)
        workflow = graph_workflow(graph, graph.name)
        workflow.unnamed = not self._named
        workflow.recover_with(self._recover_context)
        self._workflow = workflow
        #: The graph as an ordinary workflow, from its input to its output.
        self.workflow: Workflow[..., Any] = workflow
        self._graph = graph

    @property
    def name(self) -> str:
        """The name that engines and the command line know the graph by."""
        return self._graph.name

    @name.setter
    def name(self, name: str) -> None:
        self._named = True
        self._define(attrs.evolve(self._as_compiled, name=checked_name(name, "a graph's name")))

    @property
    def store(self) -> Any:
        """The object that nodes get as `store`."""
        return self._graph.store

    @store.setter
    def store(self, store: Any) -> None:
        self._define(attrs.evolve(self._as_compiled, store=store))

    @property
    def step_timeout(self) -> float | None:
        """Set this to a number of seconds, to give every node at most that `timeout`."""
        return self._step_timeout

    @step_timeout.setter
    def step_timeout(self, limit: Duration | None) -> None:
        self._step_timeout = None if limit is None else seconds(limit, "step_timeout")
        self._define(self._as_compiled)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _LANGGRAPH_SETTINGS:
            raise AttributeError(
                f"Setting {name!r} on a compiled graph would have no effect. Pass it to "
                "`set_node_defaults`, `compile` or each call."
            )
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<graph {self.name}>"

    def with_config(self, config: Config | None = None, **more: Any) -> Self:
        """Return a copy of the graph whose calls have a default config.

        Args:
            config: The defaults. The config of each call is merged over them.
            **more: More keys of the config, such as `recursion_limit=50`.
        """
        clone = copy.copy(self)
        clone.config = merge_configs(self.config, config, more)
        return clone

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
        stream_mode: StreamModes = "values",
        **options: Any,
    ) -> Any:
        """The async form of `invoke`. Async nodes run on the caller's event loop."""
        if stream_mode != "values":
            stream = self.astream(input, config, stream_mode=stream_mode, **options)
            return [chunk async for chunk in stream]
        if not self.debug and _PRESENTING.isdisjoint(options):
            return await self._prepare(input, config, None, **options)()
        presentation = self._presentation((), options)
        if not presentation.modes:
            return presentation.output(await self._prepare(input, config, None, **options)())
        listener, outputs = StreamListener(presentation.modes, presentation.subgraphs), []
        run = self._prepare(input, config, listener, **options)

        async def keep_output() -> None:
            outputs.append(await run())

        # It only prints, and so ends with no chunk.
        await anext(GraphStream(listener, keep_output, presentation.chunks), None)
        return presentation.output(outputs[0])

    def _presentation(self, mode: str | Sequence[str], options: dict[str, Any]) -> Presentation:
        """Take the options that only shape the output out of `options`."""
        printed = options.pop("print_mode", ())
        if options.pop("debug", None) or self.debug:
            printed = ("updates", "values")
        subgraphs, keys = options.pop("subgraphs", False), options.pop("output_keys", None)
        version = options.pop("version", "v1")
        return Presentation(self._graph.schema, mode, subgraphs, printed, keys, version)

    def invoke(
        self,
        input: Any,
        config: Config | None = None,
        *,
        stream_mode: StreamModes = "values",
        **options: Any,
    ) -> Any:
        """Run the graph until it ends or pauses, and return its output as a dict.

        If nodes have called `interrupt`, the output lists their `Interrupt` objects under
        `"__interrupt__"`. If a node fails, the other nodes are cancelled and this raises that
        node's exception. Called inside a workflow, a task or a node, the graph becomes part of the
        caller's run.

        Args:
            input: A dict of state keys, which starts a new turn. To continue a thread, pass None,
                or a `Command` such as `Command(resume=answer)`.
            config: A dict that may have `thread_id`, `checkpoint_id`, `recursion_limit`,
                `max_concurrency` and values of your own for nodes to read. A graph with a
                checkpointer needs `thread_id`.
            **options: Any of the keyword arguments below.

        Keyword Args:
            context: What nodes get as `runtime.context`.
            durability: When progress is committed, as for `tercet.Client.start`.
            on_busy: What to do with new input if the thread is busy. `"reject"`, the default,
                raises `RunBusy`. `"enqueue"` stores the input, and waits for the turns ahead of it
                and their open interrupts. `"interrupt"` cancels the current turn and keeps what it
                has done. `"rollback"` cancels the turn and starts from the state before it.
            interrupt_before: The names of nodes to pause before, in this call.
            interrupt_after: The names of nodes to pause after, in this call.
            control: A `tercet.runtime.RunControl`, with which to stop the call between nodes.
            stream_mode: With any mode but `"values"`, return a list of the chunks that `stream`
                would yield.
            subgraphs: As for `stream`. It matters only to `stream_mode` and `print_mode`.
            output_keys: The state keys to show. With a string in place of a list, the output is
                that key's value.
            print_mode: A stream mode, or a list of them, whose chunks are to be printed.
            debug: The same as `print_mode=["updates", "values"]`.
            version: With `"v2"`, return a `GraphOutput`. Each chunk is then a `StreamPart`.

        Raises:
            RunBusy: The thread is busy, and `on_busy` is `"reject"` or the input is an answer
                that no interrupt waits for.
            UsageError: The input is an answer, and the thread is neither paused nor busy.
            RunCancelled: The turn was cancelled, such as by another call's `on_busy`.
            GraphDrained: `control` stopped the graph before its end.
            InvalidUpdateError: The input or a node's update cannot be applied to the state.
            GraphRecursionError: A branch took more than `recursion_limit` steps.

        Example::

            from tercet.graph import START, InMemorySaver, StateGraph

            def count(state):
                return {"visits": state.get("visits", 0) + 1}

            app = StateGraph().add_node(count).add_edge(START, "count").compile(InMemorySaver())
            assert app.invoke({}, {"thread_id": "ada"}) == {"visits": 1}
            assert app.invoke({}, {"thread_id": "ada"}) == {"visits": 2}
        """
        options |= {"stream_mode": stream_mode, "_has_own_loop": BRIDGE.get() is None}
        return self._block(functools.partial(self.ainvoke, input, config, **options))

    def astream(
        self,
        input: Any,
        config: Config | None = None,
        *,
        stream_mode: StreamModes | None = None,
        subgraphs: bool = False,
        **options: Any,
    ) -> GraphStream:
        """The async form of `stream`, to use with `async for`.

        Raises:
            UsageError: It was called in workflow code. Use `ainvoke` there, or stream in a task.
        """
        if isinstance(CURRENT.get(), WorkflowContext):
            raise UsageError(
                "Workflow code cannot stream a graph. Use `ainvoke`, or do it in a task."
            )
        options["subgraphs"] = subgraphs
        presentation = self._presentation(stream_mode or "updates", options)
        listener = StreamListener(presentation.modes, subgraphs)
        run = self._prepare(input, config, listener, **options)
        return GraphStream(listener, run, presentation.chunks)

    def stream(
        self,
        input: Any,
        config: Config | None = None,
        *,
        stream_mode: StreamModes | None = None,
        **options: Any,
    ) -> Iterator[Any]:
        """Run the graph as `invoke` does, and yield chunks that report its progress.

        No node starts until you have dealt with the chunks so far, so leaving the loop stops the
        graph at that point.

        Args:
            input: As for `invoke`.
            config: As for `invoke`.
            **options: The keyword arguments of `invoke`, and those below.

        Keyword Args:
            stream_mode: What to yield. `"updates"`, the default, gives `{node: update}` as each
                node finishes. `"values"` gives the whole state after each update. `"custom"` gives
                what nodes pass to their stream writer. `"messages"` gives `(message, metadata)` for
                chat tokens and messages. `"tasks"` gives the start and end of each node,
                `"checkpoints"` each checkpoint, `"debug"` both of those, and `"tools"` the start
                and end of each tool call. With a list of modes, each item is a pair of a mode and
                a chunk.
            subgraphs: Also yield the chunks of subgraphs. Each item then starts with the path of
                the subgraph that made it.

        Example::

            from tercet.graph import START, StateGraph

            def shout(state):
                return {"text": state["text"].upper()}

            app = StateGraph().add_node(shout).add_edge(START, "shout").compile()
            assert list(app.stream({"text": "hi"})) == [{"shout": {"text": "HI"}}]
        """
        options |= {"stream_mode": stream_mode, "_has_own_loop": BRIDGE.get() is None}
        self._refuse_blocking()
        return blocking(self.astream(input, config, **options), self._other_loop())

    def _prepare(
        self,
        input: Any,
        config: Config | None,
        listener: StreamListener | None,
        *,
        context: Any = None,
        durability: Durability | None = None,
        on_busy: OnBusy = "reject",
        interrupt_before: Sequence[str] | str | None = None,
        interrupt_after: Sequence[str] | str | None = None,
        control: RunControl | None = None,
        _has_own_loop: bool = False,
        **unsupported: Any,
    ) -> Callable[[], Awaitable[Values]]:
        """Check a call's options, and give the function that makes the call."""
        refuse_unsupported("invoke and stream", unsupported)
        check_choice(durability, "durability", None, "sync", "async", "exit")
        check_choice(on_busy, "on_busy", "reject", "enqueue", "interrupt", "rollback")
        graph, node_context, inside = self._graph, NODE_CONTEXT.get(), CURRENT.get()
        own = merge_configs(inherited_from_caller(node_context), self.config, config)
        context = coerce_context(graph, context)
        thread_id = own["configurable"].get("thread_id")
        outer_id = node_context and node_context.call.config["configurable"].get("thread_id")
        # A task or a node that names another thread runs on that thread, apart from its own run.
        apart = self.checkpointer is not None and thread_id is not None and thread_id != outer_id
        if apart and isinstance(inside, WorkflowContext):
            warnings.warn(
                f"{self!r} joins the run of the workflow that calls it, so thread {thread_id!r} is "
                "not used. To use the thread, call the graph from a task.",
                stacklevel=3,
            )
            apart = False
        read_state = None
        if inside is not None and not apart:
            call = _joined(graph, node_context, own, context, listener)
            if control is not None and control is not call.control:
                raise InvalidArgument("A graph that joins its caller's run takes no `control`.")
            run_options = run_options_of(graph, call.config, interrupt_before, interrupt_after)
            run = functools.partial(self._join, input, run_options, call, node_context)
        elif graph.persists:
            raise UsageError(
                f"{self!r} has checkpointer=True, which is for a subgraph: its state is kept in "
                "its parent's thread. To call it directly, compile it with a saver."
            )
        else:
            run_options = run_options_of(graph, own, interrupt_before, interrupt_after)
            if node_context is not None and node_context.call.listener:
                # The node's own stream hears a graph on another thread as it would a subgraph.
                listener = StreamListener((), False) if listener is None else listener
                namespace = (
                    *node_context.call.namespace,
                    f"{node_context.spec.name}:{node_context.id}",
                )
                listener.outer, listener.outer_context = (
                    (node_context.call.listener, namespace),
                    inside,
                )
            if listener is None and self.checkpointer is not None:
                listener = StreamListener((), False)
            call = GraphCall(own, context, graph.store, listener, control=control or RunControl())
            run = functools.partial(
                self._run_on_thread, input, run_options, call, durability, on_busy
            )
            if self.checkpointer is not None:
                read_state = functools.partial(self.aget_state, {"thread_id": thread_id})
            elif not graph.leaves_process:
                run = functools.partial(self._run_directly, input, run_options, call, _has_own_loop)
        # Workflow code is replayed, so it must not call handlers.
        if "langchain_core.callbacks.base" not in sys.modules or isinstance(
            inside, WorkflowContext
        ):
            return run
        from tercet.graph._threads.tracing import traced

        return functools.partial(traced, run, graph, input, call, own, run_options, read_state)

    def _output(self, values: Values, interrupts: list[Interrupt], stored: bool) -> Values:
        schema = self._graph.schema
        # An entrypoint that has paused has no result, though its thread has the previous one.
        is_unfinished = interrupts and isinstance(schema, FunctionSchema)
        result: Values = {} if is_unfinished else schema.result(values, stored)
        return with_interrupts(result, interrupts) if interrupts else result

    async def _run_directly(
        self, input: Any, run_options: RunOptions, call: GraphCall, has_own_loop: bool
    ) -> Values:
        graph = self._graph
        node_runner = InMemoryRunner(graph, has_own_loop)
        updates = read_input(graph.schema, input, graph.schema.initial())
        runner = GraphRunner.begin(
            graph, updates, run_options, call, node_runner, key=os.urandom(8).hex()
        )
        if (ending := await node_runner.run(runner)) is not None:
            refuse_parent(ending)
        values = current_values(graph, runner.graph_state)
        raise_if_drained(call, node_runner.questions)
        asked = sorted(node_runner.questions.items())
        interrupts = [Interrupt(value, id) for id, value in asked if not id.endswith(BREAKPOINT)]
        if call.listener is not None:
            Reporter(call.listener, graph, (), False).paused(runner.graph_state, values, interrupts)
        return self._output(values, interrupts, False)

    async def _run_on_thread(
        self,
        input: Any,
        run_options: RunOptions,
        call: GraphCall,
        durability: str | None,
        on_busy: str,
    ) -> Values:
        saver = self.checkpointer
        if saver is None:
            # An executor needs an engine, and so a store, if only for this call.
            saver = InMemorySaver()
            call.config["configurable"].setdefault("thread_id", "-")
        async with open_thread(self._workflow, saver, with_listener(call)) as thread:
            await thread.recover_context(input)
            async with thread.executing(durability):
                invocation = ThreadCall(thread, run_options, durability or "sync", on_busy)
                values, interrupts = await invocation.run(input)
        for error in filter(is_invalid_resume, call.errors):
            raise error
        return self._output(values, interrupts, True)

    async def _join(
        self, input: Any, run_options: RunOptions, call: GraphCall, node_context: NodeContext | None
    ) -> Values:
        graph, inside = self._graph, CURRENT.get()
        root = node_context.root if node_context else 0
        ending: GraphEnding
        if isinstance(inside, WorkflowContext):
            ending = await run_in_workflow(graph, input, run_options, call)
        elif isinstance(inside, InMemoryContext):
            updates = read_input(graph.schema, input, graph.schema.initial())
            key = os.urandom(8).hex()
            runner = GraphRunner.begin(
                graph, updates, run_options, call, inside.node_runner, key=key, root=root
            )
            async with inside.waiting(idle=False):
                ending = await runner.run()
        else:
            run = functools.partial(run_in_task, graph, input, run_options, call, root)
            ending = await on_the_nodes_loop(run)
        if "parent" in ending and node_context is not None:
            raise ParentCommand(as_parent_command(ending["parent"]))
        refuse_parent(ending)
        skip_earlier(call, ending["values"])
        return self._output(ending["values"], [], not isinstance(inside, InMemoryContext))

    def get_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> Iterator[tuple[str, CompiledGraph]]:
        """Iterate over the names of the nodes that are or call a graph, each with that graph.

        A call is found if the node's function names the graph in a variable of an outer scope.

        Args:
            namespace: Give only the subgraph with this name.
            recurse: Also give the subgraphs of subgraphs, with names such as `"outer|inner"`.
        """
        found = subgraphs_of(self._graph, recurse)
        return (each for each in found if namespace in (None, each[0]))

    async def aget_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> AsyncIterator[tuple[str, CompiledGraph]]:
        """The async form of `get_subgraphs`, to use with `async for`."""
        for each in self.get_subgraphs(namespace=namespace, recurse=recurse):
            yield each

    # The cache.

    async def aclear_cache(self, nodes: Sequence[str] | None = None) -> None:
        """The async form of `clear_cache`."""
        for spec in cached_bodies(self._graph, nodes):
            await spec.cache.aclear([spec.cache_namespace])

    def clear_cache(self, nodes: Sequence[str] | None = None) -> None:
        """Delete the cached results of the `nodes` with these names, or by default of all."""
        for spec in cached_bodies(self._graph, nodes):
            spec.cache.clear([spec.cache_namespace])


def _joined(
    graph: Graph,
    node_context: NodeContext | None,
    config: Config,
    context: Any,
    listener: StreamListener | None,
) -> GraphCall:
    """The call of a graph inside a node has whatever it is not given from that node's call."""
    if node_context is None:
        return GraphCall(dict(config), context, graph.store, listener)
    outer = node_context.call.within(graph, f"{node_context.spec.name}:{node_context.id}")
    if listener is not None and outer.listener is not None:
        listener.outer = outer.listener, outer.namespace
    return GraphCall(
        merge_configs(outer.config, config),
        outer.context if context is None else context,
        outer.store,
        listener or outer.listener,
        () if listener else outer.namespace,
        outer.errors,
        control=outer.control,
    )
