"""Finding the graph that a node has called, which a reader needs for that graph's reducers."""

from __future__ import annotations

import contextlib
import inspect
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from tercet._dsl.identity import home_of
from tercet._forks import fork_safe
from tercet._journal.commands import digest
from tercet.graph._model.definition import Graph, Node

#: Each graph that this process has compiled, and its signature once that has been wanted.
_compiled: weakref.WeakKeyDictionary[Graph, str] = weakref.WeakKeyDictionary()
_lock = fork_safe(threading.Lock())


def remember(graph: Graph) -> None:
    with _lock:
        _compiled.setdefault(graph, "")


def signature_of(graph: Graph) -> str:
    """Equal for graphs that have the same name, nodes, state keys and reducers."""
    if not (signature := _compiled.get(graph)):
        reducers = [f"{key} {home_of(each)}" for key, each in graph.schema.reducers.items()]
        signature = digest(graph.name, *graph.nodes, *graph.schema.fields, *reducers, size=8)
        with _lock:
            _compiled[graph] = signature
    return signature


def apps_in(node: Node) -> list[Any]:
    """The `CompiledGraph` that a node is, or those among the variables that its function uses."""
    if node.subgraph is not None:
        return [node.subgraph.app]
    if "apps" not in node.tasks:
        values: list[object] = []
        # Not every callable is a function, and a variable may not have been assigned yet.
        with contextlib.suppress(TypeError, ValueError):
            if (callee := node.spec.callee) is not None:
                values += getattr(callee.function, "args", ())
                variables = inspect.getclosurevars(inspect.unwrap(callee.function))
                values += [*variables.nonlocals.values(), *variables.globals.values()]
        node.tasks["apps"] = [
            each for each in values if isinstance(inspect.getattr_static(each, "_graph", 0), Graph)
        ]
    apps: list[Any] = node.tasks["apps"]
    return apps


def subgraphs_of(
    graph: Graph, recurse: bool, outer: tuple[Graph, ...] = ()
) -> Iterator[tuple[str, Any]]:
    """For each node that is or calls a graph, its name and that `CompiledGraph`."""
    for name, node in graph.nodes.items():
        for app in apps_in(node)[:1]:
            yield name, app
            # A node may call a graph that it is itself part of.
            if recurse and app._graph not in (*outer, graph):
                below = subgraphs_of(app._graph, recurse, (*outer, graph))
                yield from ((f"{name}|{rest}", inner) for rest, inner in below)


def candidates(node: Node, name: str, signature: str) -> list[Graph]:
    """The graphs that a call by this node may have been to. Any of them can read its state."""
    named = [each._graph for each in apps_in(node) if each.name == name]
    if exact := [each for each in named if signature_of(each) == signature]:
        return exact
    with _lock:
        known = [each for each in _compiled if each.name == name]
    # If there is none, the graph has been edited since.
    return [each for each in known if signature_of(each) == signature] or named
