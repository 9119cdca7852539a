"""One call of a graph: its config, and the live things that come with it and are never stored."""

from __future__ import annotations

import collections
import contextvars
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from tercet._dsl.context import run_variable
from tercet._dsl.options import check_count
from tercet._errors import InvalidArgument
from tercet._records import frozen
from tercet.graph._execution.place import namespace_within
from tercet.graph._model.definition import Graph
from tercet.graph._model.runtime import RunControl
from tercet.graph._model.state_classes import shape_of
from tercet.graph._scheduling.base import RunOptions
from tercet.graph._types import Config, nearest

if TYPE_CHECKING:
    from tercet.graph._execution.stream import StreamListener

#: Any other key of a config belongs under "configurable".
_TOP_KEYS = frozenset(
    {"recursion_limit", "max_concurrency", "tags", "metadata", "callbacks", "run_name", "run_id"}
)


@frozen
class GraphCall:
    config: dict[str, Any] = attrs.Factory(lambda: {"configurable": {}})
    context: Any = None
    store: Any = None
    listener: StreamListener | None = None
    #: The subgraph nodes that lead here, each as "name:id".
    namespace: tuple[str, ...] = ()
    #: What nodes have raised, so that the caller can get the original and not a rebuilt copy.
    errors: collections.deque[Exception] = attrs.Factory(lambda: collections.deque(maxlen=32))
    #: Whether this is the copy in an executor's process.
    is_away: bool = False
    control: RunControl = attrs.field(factory=RunControl, kw_only=True)
    #: The runner of the turn that it is executing, which a later call may take over.
    runners: list[Any] = attrs.Factory(list)

    def __reduce__(self) -> tuple[Any, ...]:
        # For an executor. The listener and the store stay in this process.
        config = {key: value for key, value in self.config.items() if key != "callbacks"}
        away = functools.partial(GraphCall, is_away=True, control=self.control)
        return away, (config, self.context, None, None, self.namespace)

    def within(self, graph: Graph, step: str) -> GraphCall:
        """The same call, as a subgraph sees it."""
        store = graph.store if self.store is None else self.store
        return attrs.evolve(
            self, store=store, namespace=namespace_within(self.namespace, graph, step)
        )


#: The key of the thread that this process is calling, and that call.
CALLING: contextvars.ContextVar[tuple[str, GraphCall] | None] = run_variable("tercet thread")


def merge_configs(*configs: Config | None) -> dict[str, Any]:
    """Later ones win. Flat keys such as `thread_id` move under "configurable"."""
    merged: dict[str, Any] = {"configurable": {}}
    for config in configs:
        if config is None:
            continue
        if not isinstance(config, (dict, Mapping)):
            raise InvalidArgument(
                f'A config is a dict, such as {{"thread_id": "1"}}; got {config!r}.'
            )
        for key, value in config.items():
            if value is None:
                continue
            if key in ("configurable", "metadata"):
                merged[key] = {**merged.get(key, {}), **value}
            elif key == "tags":
                merged[key] = list(dict.fromkeys([*merged.get(key, ()), *value]))
            elif key == "callbacks":
                merged[key] = _merge_callbacks(merged.get(key), value)
            elif key in _TOP_KEYS:
                merged[key] = value
            else:
                merged["configurable"][key] = value
    return merged


def _merge_callbacks(earlier: Any, later: Any) -> Any:
    """Each is a list of langchain-core's handlers or a manager. The later manager is the parent."""
    if not earlier or earlier is later:
        return later
    if isinstance(earlier, list) and isinstance(later, list):
        return earlier + [each for each in later if each not in earlier]
    manager, other = (earlier, later) if isinstance(later, list) else (later, earlier)
    manager = manager.copy()
    for handler in other if isinstance(other, list) else other.inheritable_handlers:
        manager.add_handler(handler)
    return manager


def coerce_context(graph: Graph, context: Any) -> Any:
    shape = shape_of(graph.context_schema) if isinstance(context, dict) else None
    return context if shape is None or shape.kind == "dict" else shape.cls(**context)


def breakpoints(given: Sequence[str] | str | None, nodes: Collection[str], what: str) -> list[str]:
    if given == "*":
        return sorted(nodes)
    names = [given] if isinstance(given, str) else list(given or ())
    for name in names:
        if name not in nodes:
            raise InvalidArgument(f"{what} names the unknown node {name!r}. {nearest(name, nodes)}")
    return names


def run_options_of(
    graph: Graph, config: Config, before: Any = None, after: Any = None
) -> RunOptions:
    """`before` and `after`, if given, replace the graph's own breakpoints."""
    run_options = RunOptions()
    if (limit := config.get("recursion_limit")) is not None:
        check_count(limit, "recursion_limit")
        run_options["limit"] = limit
    if (concurrency := config.get("max_concurrency")) is not None:
        check_count(concurrency, "max_concurrency")
        run_options["concurrency"] = concurrency
    names = next(iter(graph.nodes.values())).spec.nodes
    if stops := breakpoints(before or graph.interrupt_before, names, "interrupt_before"):
        run_options["before"] = stops
    if stops := breakpoints(after or graph.interrupt_after, names, "interrupt_after"):
        run_options["after"] = stops
    return run_options
