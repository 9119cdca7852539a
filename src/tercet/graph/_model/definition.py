"""A checked graph, as `compile()` leaves it. Schedulers, runners and drawings all read this."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal

import attrs

from tercet._dsl.channels import Channel
from tercet._dsl.options import Backend
from tercet.graph._model.joins import Paths
from tercet.graph._model.policies import CachePolicy, TimeoutPolicy, TracePolicy
from tercet.graph._model.routes import strings_in
from tercet.graph._model.schema import Schema
from tercet.graph._model.state_classes import Shape
from tercet.graph._types import START, InvalidUpdateError, RetryPolicy, nearest


@attrs.frozen(eq=False)
class Callee:
    """A user's function, and how to call it."""

    function: Callable[..., Any]
    is_async: bool
    #: Which of `config`, `runtime`, `writer` and `store` it takes.
    wants: tuple[str, ...] = ()
    #: The class that it reads the state as, or None for a dict of every key.
    shape: Shape | None = None
    #: For a router hinted `dict`: it also reads the keys that its node returns and no schema has.
    sees_unknown: bool = False
    #: For an error handler: its parameter that takes the `NodeError`, if it has one.
    error_parameter: str | None = None

    @property
    def is_langgraph(self) -> bool:
        """Whether it runs a LangGraph graph that was added as the node."""
        module = getattr(self.function, "__module__", None)
        return module == "tercet.integrations.langgraph._as_node"


@attrs.frozen(eq=False)
class Router:
    callee: Callee
    #: From what it returns to a node's name. With none, it returns names.
    ends: Mapping[Hashable, str] | None
    #: The nodes that it is known to lead to, each with its label in a drawing.
    paths: tuple[tuple[str, str | None], ...]


@attrs.frozen(eq=False)
class NodeSpec:
    """All that a node's task needs, and no more, since it may be pickled for an executor."""

    name: str
    schema: Schema
    #: None for `START` and for subgraphs, whose task only routes.
    callee: Callee | None
    edges: tuple[str, ...]
    routers: tuple[Router, ...]
    #: The names that it may route to.
    nodes: frozenset[str]
    metadata: Mapping[str, Any]
    locks: frozenset[str] = frozenset()
    timeouts: TimeoutPolicy = attrs.Factory(TimeoutPolicy)
    trace_policy: TracePolicy | None = None
    cache_policy: CachePolicy | None = None
    #: Where its results are kept, if it has a `cache_policy` and its graph has a cache.
    cache: Any = None
    cache_namespace: tuple[str, ...] = ()
    backend: Backend | None = None

    def __attrs_post_init__(self) -> None:
        BODIES.add(self)


#: Those that exist in this process. A test's stand-ins are checked against their names.
BODIES: weakref.WeakSet[NodeSpec] = weakref.WeakSet()


@attrs.frozen(eq=False)
class Subgraph:
    graph: Graph
    #: The workflow to spawn, or None to run it in the parent's own run.
    workflow: Any = None
    queue: str | None = None
    #: The `CompiledGraph` that was added.
    app: Any = None


@attrs.frozen
class Barrier:
    """An edge with a list of sources."""

    key: str
    sources: frozenset[str]
    target: str


@attrs.frozen(eq=False)
class Node:
    spec: NodeSpec
    barriers: tuple[Barrier, ...] = ()
    destinations: tuple[tuple[str, str | None], ...] = ()
    defer: bool = False
    join: Literal["all", "any"] = "all"
    retry: tuple[RetryPolicy, ...] = ()
    unload: bool = False
    executor: Any = None
    subgraph: Subgraph | None = None
    #: What runs in its place when it has failed. It has no edges or routers.
    handler: Node | None = None
    #: Its task, made on first use.
    tasks: dict[str, Any] = attrs.Factory(dict)

    @property
    def timeout(self) -> float | None:
        return self.spec.timeouts.run_timeout

    @property
    def successors(self) -> list[str]:
        routes = (path for router in self.spec.routers for path in router.paths)
        names = [name for name, _ in (*routes, *self.destinations)]
        names += self.handler.successors if self.handler else ()
        return [*self.spec.edges, *(barrier.target for barrier in self.barriers), *names]

    @property
    def undeclared_routes(self) -> list[str]:
        """The nodes that its routers with no path map, or its own `Command`s, name in code."""
        spec = self.spec
        words = {
            word
            for router in spec.routers
            if router.ends is None
            for word in strings_in(router.callee.function)
        }
        if spec.callee is not None and not self.destinations:
            own = set(strings_in(spec.callee.function))
            # The name of a keyword argument is one of the code's strings.
            words |= own if "goto" in own else set()
        words.update(self.handler.undeclared_routes if self.handler else ())
        # A word that is also a state key is more likely to be there for the key.
        return sorted((words & spec.nodes) - spec.schema.fields.keys())


@attrs.frozen(eq=False, slots=False)
class Graph:
    name: str
    schema: Schema
    context_schema: Any
    #: `START` is the first.
    nodes: Mapping[str, Node]
    channels: tuple[Channel[Any], ...]
    superstep: bool
    max_parallel: int | None
    interrupt_before: tuple[str, ...]
    interrupt_after: tuple[str, ...]
    store: Any
    #: As a subgraph: True if it keeps its state from one run to the next, and False if the thread
    #: does not show its checkpoints.
    persists: bool | None = None
    #: The name of the module that compiled it.
    home: str = ""
    #: By store, what has been read of its threads. It is valid only under this graph's reducers.
    thread_states: weakref.WeakKeyDictionary[Any, Any] = attrs.Factory(weakref.WeakKeyDictionary)

    @functools.cached_property
    def paths(self) -> Paths:
        return Paths({name: node.successors for name, node in self.nodes.items()})

    @functools.cached_property
    def join_paths(self) -> Paths:
        """`paths`, with the routes that are named only in the code of nodes and routers."""
        nodes = self.nodes.items()
        return Paths({name: [*node.successors, *node.undeclared_routes] for name, node in nodes})

    @functools.cached_property
    def leaves_process(self) -> bool:
        """Whether some node runs on an executor, and so needs an engine."""
        return any(
            node.executor is not None or (node.subgraph and node.subgraph.graph.leaves_process)
            for node in self.nodes.values()
        )

    @functools.cached_property
    def spawned(self) -> list[Any]:
        """The workflows of the child runs that it may have, at any depth."""
        inner = [node.subgraph for node in self.nodes.values() if node.subgraph]
        own = [each.workflow for each in inner if each.workflow is not None]
        return own + [workflow for each in inner for workflow in each.graph.spawned]

    def with_nodes(self, change: Callable[[Node], Node]) -> Graph:
        """A copy in which `change` has been applied to each node but `START`."""
        nodes = {
            name: attrs.evolve(node if name == START else change(node), tasks={})
            for name, node in self.nodes.items()
        }
        return attrs.evolve(self, nodes=nodes)

    def node(self, name: str) -> Node:
        """The node with this name or, if it was removed, a stand-in that lets old runs replay."""
        found = self.nodes.get(name)
        if found is None:
            refuse = Callee(functools.partial(_refuse, self.lost(name)), is_async=False)
            return Node(
                NodeSpec(name, self.schema, refuse if name else None, (), (), frozenset(), {})
            )
        return found

    def lost(self, name: str) -> str:
        return (
            f"The thread is at node {name!r}, which the graph no longer has. "
            f"{nearest(name, list(self.nodes)[1:])} The thread is unchanged: put the node back "
            "to go on, or give new input."
        )


def _refuse(message: str, state: Any) -> None:
    raise InvalidUpdateError(message)
