"""`StateGraph`: collects nodes and edges, and checks them as a whole in `compile()`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Generic, Literal, Self

import attrs

from tercet._dsl.channels import Channel
from tercet._dsl.options import Backend, Duration, check_choice, check_count, checked_name
from tercet._errors import InvalidArgument
from tercet._machine.frames import users_module
from tercet.graph._compiled import CompiledGraph
from tercet.graph._execution.config import breakpoints
from tercet.graph._model.definition import Barrier, Graph, Node, NodeSpec, Router, Subgraph
from tercet.graph._model.function import FunctionSchema
from tercet.graph._model.node_options import NodeOptions, with_cache, with_options
from tercet.graph._model.policies import CachePolicy, TimeoutPolicy, TracePolicy
from tercet.graph._model.schema import Reducer, Schema
from tercet.graph._model.signatures import callee_of, declared_ends, name_for
from tercet.graph._threads.recovery import RecoverContext, check_recovery_option
from tercet.graph._threads.savers import Saver, as_saver
from tercet.graph._threads.workflow import graph_workflow
from tercet.graph._types import END, START, C, In, Out, RetryPolicy, S, nearest, refuse_unsupported


@attrs.frozen
class _Draft:
    """A node as it was added, before its edges are known."""

    node: Node
    options: NodeOptions = attrs.Factory(NodeOptions)
    #: The graph to run as a child run, for `spawn=True`.
    spawns: CompiledGraph | None = None


class StateGraph(Generic[S, C, In, Out]):
    """Builds a graph of functions that read a shared state and return updates to it.

    Add nodes and edges, and then call `compile`. The methods that add something return the builder,
    so calls can be chained. An argument of LangGraph's that tercet does not support raises an error
    that names it.

    Args:
        state_schema: A TypedDict, a pydantic model, a dataclass or an attrs class. A key that is
            declared as `Annotated[type, reducer]` merges each update into its value with
            `reducer(value, update)`, and other keys are replaced. With no schema, or `dict`, any
            key is allowed: lists are extended, and other values are replaced. With another type,
            such as `int` or `Annotated[list, add_messages]`, the state is one value of that type.
        context_schema: The class of the `context` that calls pass to nodes.
        input_schema: A class with the keys that the graph takes as input.
        output_schema: A class with the keys that the graph returns.
        reducer: A function from the whole state and an update to the new state, or a dict of
            reducers by key.

    Example::

        import operator
        from typing import Annotated, TypedDict

        from tercet.graph import START, StateGraph

        class State(TypedDict):
            log: Annotated[list[str], operator.add]

        builder = StateGraph(State)
        builder.add_node("draft", lambda state: {"log": ["drafted"]})
        builder.add_node("edit", lambda state: {"log": ["edited"]})
        builder.add_edge(START, "draft").add_edge("draft", "edit")
        assert builder.compile().invoke({"log": []}) == {"log": ["drafted", "edited"]}
    """

    def __init__(
        self,
        state_schema: type[S] | Any = None,
        context_schema: Any = None,
        *,
        input_schema: Any = None,
        output_schema: Any = None,
        reducer: Reducer | Mapping[str, Reducer] | None = None,
        **unsupported: Any,
    ) -> None:
        refuse_unsupported("StateGraph", unsupported)
        given: object = state_schema
        self._schema = (
            given
            if isinstance(given, FunctionSchema)
            else Schema(state_schema, input_schema, output_schema, reducer)
        )
        self._context_schema = context_schema
        self._drafts = {START: _Draft(Node(self._spec(START, None)))}
        self._edges: dict[str, dict[str, None]] = {}
        self._barriers: list[Barrier] = []
        self._routers: dict[str, list[Router]] = {}
        self._channels: dict[str, Channel[Any]] = {}
        self._defaults = NodeOptions()

    def _spec(self, name: str, callee: Any, metadata: Mapping[str, Any] | None = None) -> NodeSpec:
        return NodeSpec(name, self._schema, callee, (), (), frozenset(), metadata or {})

    def add_node(
        self,
        node: str | Any,
        action: Any = None,
        *,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        defer: bool = False,
        destinations: Sequence[str] | Mapping[str, str] | None = None,
        input_schema: Any = None,
        metadata: Mapping[str, Any] | None = None,
        trace_policy: TracePolicy | None = None,
        locks: Sequence[str] = (),
        join: Literal["all", "any"] = "all",
        timeout: Duration | TimeoutPolicy | None = None,
        error_handler: Callable[..., Any] | None = None,
        cache_policy: CachePolicy | None = None,
        backend: Backend | None = None,
        unload: bool = False,
        executor: Any = None,
        **unsupported: Any,
    ) -> Self:
        """Add a node: a function, a task, a workflow or a compiled graph.

        A node's function takes the state and, if it names them, `config`, `runtime`, `writer` and
        `store`. It returns an update, None, a `Command` or a list of those. A `def` function runs
        in a thread.

        Args:
            node: The node's name. Or pass the function here, to use the function's own name.
            action: The function, if `node` is a name.
            retry_policy: A `RetryPolicy`, or a list of them in which the first that covers the
                error applies. By default the node is not retried.
            defer: Start the node only when no other node is left to run.
            destinations: The nodes that this node's `Command` may go to. Joins and drawings use
                them. A dict gives each a label.
            input_schema: The class of the state that the function receives.
            metadata: Added to `config["metadata"]` for this node.
            trace_policy: A `TracePolicy`, for what langchain-core's tracers record of this node.
            locks: State keys that the node holds from reading the state until it has finished.
                Other nodes that lock one of these keys wait, and then see this node's update.
            join: With `"all"`, the node waits for every branch that can still reach it, and runs
                once. With `"any"`, it runs each time that a branch reaches it.
            timeout: The time allowed for each attempt, or a `TimeoutPolicy`. A longer attempt
                raises `NodeTimeoutError`, which is a `TaskTimeout`.
            error_handler: A function that runs in the node's place once its last attempt has
                failed. It is called as a node is, and may also take a `NodeError` as `error`. The
                node's edges are not followed, so return a `Command` with a `goto` to go on.
            cache_policy: A `CachePolicy`, to reuse the node's result for the same input.
            backend: `"trio"` or `"asyncio"`: the event loop that an `async def` node and its
                routers run on, whichever loop the graph is on.
            unload: Let the run leave memory while the node only waits. The node then runs again.
            executor: A process pool or a Dask client to run the node on.

        Raises:
            InvalidArgument: The name is taken or reserved, or an option is not acceptable.
        """
        refuse_unsupported("add_node", unsupported)
        if not isinstance(node, str):
            node, action = name_for(node), node
        name = self._new_name(node)
        what = f"node {name!r}"
        check_choice(join, f"`join` of {what}", "all", "any")
        if defer and join == "any":
            raise InvalidArgument(
                f"Node {name!r} cannot both be deferred and run for each trigger."
            )
        options = NodeOptions.checked(
            what, self._schema, retry_policy, timeout, cache_policy, error_handler
        )
        callee, subgraph, paths = None, None, None
        if isinstance(action, CompiledGraph) and isinstance(action._graph.schema, FunctionSchema):
            # An entrypoint has no keys to share. It takes the state, and returns an update.
            callee = callee_of(
                functools.partial(_call_graph, action), self._schema, what, input_schema
            )
        elif isinstance(action, CompiledGraph):
            subgraph = Subgraph(action._graph, app=action)
            if action._graph.schema.is_single != self._schema.is_single:
                raise InvalidArgument(
                    f"Subgraph {name!r} and its parent cannot share a state, since only one has a "
                    "single value as its state. Call the subgraph from a node's function."
                )
        else:
            callee = callee_of(action, self._schema, what, input_schema)
            paths = declared_ends(callee.function, in_command=True)
        if isinstance(destinations, Mapping):
            labelled: dict[str, str | None] = dict(destinations)
        else:
            labelled = dict.fromkeys(_names(destinations or paths or ()))
        check_choice(backend, f"`backend` of {what}", None, "trio", "asyncio")
        if backend is not None and not (callee and callee.is_async):
            raise InvalidArgument(f"Node {name!r} is not an `async def`, so it has no `backend`.")
        spec = self._spec(name, callee, metadata)
        spec = attrs.evolve(
            spec, locks=frozenset(_names(locks)), backend=backend, trace_policy=trace_policy
        )
        self._drafts[name] = _Draft(
            Node(
                spec,
                destinations=tuple(labelled.items()),
                defer=defer,
                join=join,
                unload=unload,
                executor=executor,
                subgraph=subgraph,
            ),
            options,
            action if subgraph and executor is not None else None,
        )
        return self

    def set_node_defaults(
        self,
        *,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        timeout: Duration | TimeoutPolicy | None = None,
        error_handler: Callable[..., Any] | None = None,
        cache_policy: CachePolicy | None = None,
    ) -> Self:
        """Set options of `add_node` for every node that does not have its own.

        They apply to nodes that were added before this call too, but not to those inside subgraphs.

        Args:
            retry_policy: As for `add_node`. It also applies to error handlers.
            timeout: As for `add_node`. It also applies to error handlers.
            error_handler: As for `add_node`.
            cache_policy: As for `add_node`. Subgraphs and nodes with an executor are not cached.
        """
        self._defaults = NodeOptions.checked(
            "the defaults", self._schema, retry_policy, timeout, cache_policy, error_handler
        ).over(self._defaults)
        return self

    def add_subgraph(
        self,
        name: str,
        app: CompiledGraph,
        spawn: bool = False,
        *,
        queue: str | None = None,
        executor: Any = None,
        **options: Any,
    ) -> Self:
        """Add a compiled graph as a node. The two graphs share the state keys that both have.

        Args:
            name: The node's name.
            app: The compiled graph.
            spawn: Run the subgraph as a child run, which has its own journal and may execute on
                another worker.
            queue: The queue for that child run. This needs `spawn=True`.
            executor: A process pool or a Dask client to run the subgraph on, as a child run.
            **options: Other keyword arguments of `add_node`.

        Raises:
            InvalidArgument: `app` is not compiled, or `queue` is given without `spawn`.
        """
        if not isinstance(app, CompiledGraph):
            raise InvalidArgument(f"Subgraph {name!r} must be compiled first; got {app!r}.")
        if queue is not None and not spawn:
            raise InvalidArgument(f"Subgraph {name!r} needs spawn=True to go to a queue.")
        if spawn and app._graph.persists:
            raise InvalidArgument(
                f"Subgraph {name!r} has checkpointer=True, so it cannot be spawned: only the "
                "thread's own run can keep its state."
            )
        self.add_node(name, app, executor=executor, **options)
        if spawn:
            subgraph = Subgraph(app._graph, queue=queue, app=app)
            draft = self._drafts[name]
            self._drafts[name] = _Draft(
                attrs.evolve(draft.node, subgraph=subgraph), draft.options, app
            )
        return self

    def _new_name(self, name: str) -> str:
        # A member of a string enum stands for its value.
        name = checked_name(str.__str__(name), "a node's name")
        if name in (START, END) or ":" in name or "|" in name:
            raise InvalidArgument(
                f"A node cannot be named {name!r}: START, END, : and | are reserved."
            )
        if name in self._drafts:
            raise InvalidArgument(f"Node {name!r} is already present.")
        return name

    def add_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Add an edge, so that one node runs after another.

        Args:
            start_key: The name of the earlier node, or `START`. With a list of names, the later
                node runs once after all of them have finished.
            end_key: The name of the later node, or `END`.

        Raises:
            InvalidArgument: The edge leaves `END` or leads to `START`.
        """
        sources = _names(start_key)
        if not isinstance(end_key, str) or not sources:
            raise InvalidArgument(
                f"An edge goes from one or more names to one; got {start_key!r} to {end_key!r}."
            )
        (target,) = _names(end_key)
        if END in sources or target == START:
            raise InvalidArgument("An edge cannot leave END, nor lead to START.")
        if len(set(sources)) == 1 or target == END:
            for source in sources:
                self._edges.setdefault(source, {})[target] = None
        elif not any(b.target == target and b.sources == set(sources) for b in self._barriers):
            earlier = sum(barrier.target == target for barrier in self._barriers)
            self._barriers.append(Barrier(f"{target}:{earlier}", frozenset(sources), target))
        return self

    def add_conditional_edges(
        self,
        source: str,
        path: Callable[..., Any],
        path_map: Mapping[Any, str] | Sequence[str] | None = None,
    ) -> Self:
        """Add a router: a function that chooses where to go after a node.

        Args:
            source: The name of the node, or `START`.
            path: The router. It takes the state, with the node's update applied, and returns a
                node's name, `END`, a `Send` or a list of those. Its choice is stored, so it may do
                I/O.
            path_map: A dict from what the router returns to names of nodes, or a list of the names
                that it may return. Joins and drawings use it. A `Literal` return hint on the router
                does the same as a list.
        """
        (source,) = _names(source)
        callee = callee_of(path, self._schema, f"the router of {source!r}", None, router=True)
        ends: dict[Hashable, str] | None = None
        if isinstance(path_map, Mapping):
            ends = dict(zip(path_map, _names(list(path_map.values())), strict=True))
        elif path_map is not None:
            ends = {name: name for name in _names(path_map)}
        elif hinted := declared_ends(callee.function, in_command=False):
            ends = {name: name for name in _names(hinted)}
        paths = tuple(
            (name, None if label == name else str(label)) for label, name in (ends or {}).items()
        )
        self._routers.setdefault(source, []).append(Router(callee, ends, paths))
        return self

    def add_sequence(self, nodes: Sequence[Any]) -> Self:
        """Add several nodes, with an edge from each to the next.

        Args:
            nodes: Functions, or pairs of a name and a function.

        Raises:
            InvalidArgument: `nodes` is empty, or a name is taken.
        """
        if not nodes:
            raise InvalidArgument("A sequence needs at least one node.")
        previous = None
        for each in nodes:
            name, action = each if isinstance(each, tuple) else (name_for(each), each)
            self.add_node(name, action)
            if previous is not None:
                self.add_edge(previous, name)
            previous = name
        return self

    def set_entry_point(self, key: str) -> Self:
        """Start the graph at the node named `key`. The same as `add_edge(START, key)`."""
        return self.add_edge(START, key)

    set_entry = set_entry_point

    def set_conditional_entry_point(
        self, path: Callable[..., Any], path_map: Mapping[Any, str] | Sequence[str] | None = None
    ) -> Self:
        """Let a router choose the first node.

        `path` and `path_map` are as for `add_conditional_edges`, with `START` as the source.
        """
        return self.add_conditional_edges(START, path, path_map)

    def set_finish_point(self, key: str) -> Self:
        """End a branch after the node named `key`. The same as `add_edge(key, END)`."""
        return self.add_edge(key, END)

    def add_channel(self, name: str, type: Any = Any, capacity: int | None = None) -> Self:
        """Declare a channel, so that its type and capacity apply to every sender.

        Nodes and `CompiledGraph.send` then refer to the channel by name. `name`, `type` and
        `capacity` are as for `tercet.Channel`.

        Raises:
            InvalidArgument: The graph already has a channel with this name.
        """
        if name in self._channels:
            raise InvalidArgument(f"Channel {name!r} is already present.")
        self._channels[name] = Channel(name, type, capacity)
        return self

    def compile(
        self,
        checkpointer: Saver | str | Any = None,
        *,
        store: Any = None,
        cache: Any = None,
        interrupt_before: Sequence[str] | str | None = None,
        interrupt_after: Sequence[str] | str | None = None,
        name: str | None = None,
        scheduler: Literal["independent", "superstep"] = "independent",
        max_parallel: int | None = None,
        backend: Backend = "trio",
        recover_context: RecoverContext = None,
        debug: bool = False,
        **unsupported: Any,
    ) -> CompiledGraph:
        """Check the graph, and return a `CompiledGraph` that runs it.

        Args:
            checkpointer: Where threads are stored: a saver such as `SqliteSaver`, or a path or a
                URL. Without one, `invoke` stores nothing and each call starts from an empty state.
                A subgraph is stored with its parent. Give it True to keep its state from one run to
                the next, or False to leave its checkpoints out of the thread's history.
            store: Any object, such as an `InMemoryStore`, for nodes to get as `store`.
            cache: Where nodes with a `cache_policy` keep their results, such as an `InMemoryCache`.
                A subgraph that has none uses its parent's.
            interrupt_before: The names of nodes to pause before. `invoke(None, config)` goes on.
            interrupt_after: The names of nodes to pause after.
            name: The name that engines know the graph by. The default is `graph-` followed by the
                name of the first node that was added.
            scheduler: With `"independent"`, a node starts as soon as its own predecessors have
                finished. With `"superstep"`, nodes run in lockstep, as in LangGraph.
            debug: Print the `"updates"` and `"values"` chunks of every call.
            max_parallel: The most nodes to execute at once.
            backend: The event loop that the blocking methods use: `"trio"` or `"asyncio"`.
            recover_context: How a worker gets the config and the context of a turn whose caller has
                gone. By default it cannot, and leaves such a turn for the next caller. `"stored"`
                stores them with the turn. Or pass a function that takes a thread's id and returns a
                dict with `"config"`, `"context"` or both.

        Raises:
            InvalidArgument: An edge or an option names an unknown node, no edge leaves `START`, or
                a node uses `locks` or `join` with the superstep scheduler.
        """
        refuse_unsupported("compile", unsupported)
        check_recovery_option(recover_context)
        check_choice(scheduler, "scheduler", "independent", "superstep")
        check_choice(backend, "backend", "trio", "asyncio")
        if max_parallel is not None:
            check_count(max_parallel, "max_parallel")
        self._check_names()
        names = frozenset(self._drafts) - {START}
        # Steady under most edits, and seldom shared by two graphs.
        title = "-".join(["graph", *list(self._drafts)[1:2]]) if name is None else name
        nodes = {key: self._link(draft, names, title) for key, draft in self._drafts.items()}
        inherited = {
            channel.name: channel
            for node in nodes.values()
            if node.subgraph
            for channel in node.subgraph.graph.channels
        }
        for key, node in nodes.items():
            if scheduler == "superstep" and (node.spec.locks or node.join == "any"):
                raise InvalidArgument(
                    f'Node {key!r} uses `locks` or `join`, which need scheduler="independent".'
                )
        graph = Graph(
            checked_name(title, "a graph's name"),
            self._schema,
            self._context_schema,
            nodes,
            tuple((inherited | self._channels).values()),
            scheduler == "superstep",
            max_parallel,
            tuple(breakpoints(interrupt_before, names, "interrupt_before")),
            tuple(breakpoints(interrupt_after, names, "interrupt_after")),
            store,
            checkpointer if isinstance(checkpointer, bool) else None,
            users_module(),
        )
        if cache is not None:
            graph = with_cache(graph, cache)
        app = CompiledGraph(
            graph, as_saver(checkpointer), backend, name is not None, recover_context
        )
        app.debug = debug
        return app

    def _check_names(self) -> None:
        mentions = [("An edge leaves", source) for source in (*self._edges, *self._routers)]
        for source, targets in self._edges.items():
            mentions += [(f"The edge from {source!r} leads to", target) for target in targets]
        for barrier in self._barriers:
            mentions += [(f"The edge to {barrier.target!r} leaves", s) for s in barrier.sources]
            mentions.append((f"The edge from {sorted(barrier.sources)} leads to", barrier.target))
        for source, routers in self._routers.items():
            paths = [name for router in routers for name, _ in router.paths]
            mentions += [(f"The router of {source!r} leads to", name) for name in paths]
        for key, draft in self._drafts.items():
            mentions += [(f"Node {key!r} goes to", name) for name, _ in draft.node.destinations]
            if handler := draft.options.over(self._defaults).handler:
                ends = declared_ends(handler.function, in_command=True)
                mentions += [("An error handler goes to", name) for name in ends]
            for lock in draft.node.spec.locks:
                self._schema.check_key(lock, f"`locks` of node {key!r}")
        for where, name in mentions:
            if name not in self._drafts and name != END:
                hint = nearest(name, list(self._drafts)[1:])
                raise InvalidArgument(f"{where} the unknown node {name!r}. {hint}")
        if START not in self._edges and START not in self._routers:
            raise InvalidArgument(
                "The graph has no entrypoint. Add one, as in `add_edge(START, name)`."
            )

    def _link(self, draft: _Draft, names: frozenset[str], title: str) -> Node:
        node, name = draft.node, draft.node.spec.name
        spec = attrs.evolve(
            node.spec,
            edges=tuple(self._edges.get(name, ())),
            routers=tuple(self._routers.get(name, ())),
            nodes=names,
        )
        subgraph = node.subgraph
        if subgraph is not None and (app := draft.spawns) is not None:
            # Workers find a child run's graph by its name, so it needs one of its own.
            own = f"{title}.{name}.{len(app._graph.spawned)}"
            workflow = app.workflow if app._named else graph_workflow(app._graph, own)
            subgraph = attrs.evolve(subgraph, workflow=workflow)
        barriers = tuple(barrier for barrier in self._barriers if name in barrier.sources)
        node = attrs.evolve(node, spec=spec, barriers=barriers, subgraph=subgraph, tasks={})
        return node if name == START else with_options(node, draft.options, self._defaults)


async def _call_graph(app: CompiledGraph, state: Any) -> Any:
    return await app.ainvoke(state)


def _names(given: Any) -> list[str]:
    names = list(given) if isinstance(given, (list, tuple, set, frozenset)) else [given]
    for name in names:
        if not isinstance(name, str):
            raise InvalidArgument(f"Expected a name, as a string; got {name!r}.")
    return [str.__str__(name) for name in names]
