"""Reusing what a node returned for the same input. The lookup is part of the node's task.

The cache holds what the function returned, before any message is given an id or any router is
called. So a hit is treated exactly as a new result is.
"""

from __future__ import annotations

import hashlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

from tercet._dsl.context import CURRENT
from tercet._errors import CodecError, InvalidArgument
from tercet._journal import codec
from tercet.graph._execution.config import breakpoints
from tercet.graph._execution.node_context import NodeContext
from tercet.graph._model.definition import Graph, NodeSpec
from tercet.graph._scheduling.graph_state import NodeOutcome


def cached_bodies(graph: Graph, names: Sequence[str] | None) -> Iterator[NodeSpec]:
    """Those of the named nodes, and of the nodes in their subgraphs, that cache their results."""
    for name in breakpoints("*" if names is None else names, graph.nodes, "clear_cache"):
        node = graph.nodes[name]
        if node.subgraph is not None:
            yield from cached_bodies(node.subgraph.graph, None)
        elif node.spec.cache is not None and node.spec.cache_policy is not None:
            yield node.spec


def _key_of(spec: NodeSpec, given: Any) -> str:
    assert spec.cache_policy is not None
    if (key_func := spec.cache_policy.key_func) is not None:
        key = key_func(given)
        if not isinstance(key, (str, bytes)):
            raise InvalidArgument(
                f"The `key_func` of node {spec.name!r} must return a string or bytes; got "
                f"{type(key).__name__}."
            )
    else:
        try:
            key = codec.ordered_text(codec.dump(given, Any, codec.NOT_STORED))
        except CodecError as error:
            raise CodecError(
                f"The input of node {spec.name!r} cannot be a cache key: {error}\n"
                "Give its CachePolicy a `key_func`."
            ) from None
    data = key if isinstance(key, bytes) else key.encode("utf-8", "surrogatepass")
    return hashlib.sha256(data).hexdigest()


async def through_cache(
    node_context: NodeContext,
    given: Any,
    call: Callable[[], Awaitable[Any]],
    check: Callable[[Any], NodeOutcome],
    in_thread: bool,
) -> NodeOutcome:
    """Return `check` of the cached result, or else of `call`'s, which is cached if it passes."""
    spec, cache = node_context.spec, node_context.spec.cache
    assert spec.cache_policy is not None
    key = spec.cache_namespace, _key_of(spec, given)
    found = cache.get([key]) if in_thread else await cache.aget([key])
    if key in found:
        return check(codec.load(codec.from_text(found[key]))) | {"cached": True}
    returned = await call()
    # One person's answer to an interrupt must not stand for another's.
    if node_context.asked or getattr(CURRENT.get(), "has_asked", False):
        return check(returned)
    secrecy = codec.UNENCRYPTED.hiding(spec.schema.hidden_keys)
    try:
        text = codec.to_text(codec.dump(returned, Any, secrecy))
    except CodecError as error:
        raise CodecError(f"The result of node {spec.name!r} cannot be cached: {error}") from None
    outcome = check(returned)
    entry = {key: (text, spec.cache_policy.ttl)}
    cache.set(entry) if in_thread else await cache.aset(entry)
    return outcome
