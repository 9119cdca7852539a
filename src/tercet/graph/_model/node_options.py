"""The options of a node that `StateGraph.set_node_defaults` can also give."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import attrs

from tercet._dsl.identity import home_of
from tercet._dsl.options import Duration, Retry, seconds
from tercet._errors import InvalidArgument
from tercet._journal.commands import digest
from tercet.graph._model.definition import Callee, Graph, Node, NodeSpec
from tercet.graph._model.function import FunctionSchema
from tercet.graph._model.policies import CachePolicy, TimeoutPolicy
from tercet.graph._model.schema import Schema
from tercet.graph._model.signatures import callee_of, declared_ends
from tercet.graph._types import RetryPolicy


@attrs.frozen
class NodeOptions:
    """Each is None if it was not given."""

    retry: tuple[RetryPolicy, ...] | None = None
    timeouts: TimeoutPolicy | None = None
    cache_policy: CachePolicy | None = None
    handler: Callee | None = None

    @classmethod
    def checked(
        cls,
        what: str,
        schema: Schema,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None,
        timeout: Duration | TimeoutPolicy | None,
        cache_policy: CachePolicy | None,
        error_handler: Any,
    ) -> NodeOptions:
        policies = [retry_policy] if isinstance(retry_policy, RetryPolicy) else retry_policy or ()
        if not isinstance(policies, Sequence) or any(type(p) is not RetryPolicy for p in policies):
            raise InvalidArgument(
                f"`retry_policy` of {what} takes a RetryPolicy, or a list of them."
            )
        for initial, factor, longest, attempts, jitter, _ in policies:
            Retry(attempts, initial, factor, longest, jitter)
        if not isinstance(timeout, TimeoutPolicy | None):
            timeout = TimeoutPolicy(seconds(timeout, f"`timeout` of {what}"))
        if not isinstance(cache_policy, CachePolicy | None):
            raise InvalidArgument(f"`cache_policy` of {what} takes a CachePolicy.")
        handler = None
        if error_handler is not None:
            handler = callee_of(
                error_handler, schema, f"the error handler of {what}", None, handler=True
            )
        return cls(
            None if retry_policy is None else tuple(policies), timeout, cache_policy, handler
        )

    def over(self, defaults: NodeOptions) -> NodeOptions:
        own = attrs.asdict(self, recurse=False, filter=lambda _, value: value is not None)
        return attrs.evolve(defaults, **own)


def with_options(node: Node, own: NodeOptions, defaults: NodeOptions) -> Node:
    """The node with its options. Its error handler gets the default retries and timeout."""
    if node.subgraph is not None or node.executor is not None:
        if own.cache_policy is not None:
            raise InvalidArgument(
                f"Node {node.spec.name!r} is a subgraph or has an executor, so it cannot have a "
                "`cache_policy`."
            )
        defaults = attrs.evolve(defaults, cache_policy=None)
    options = own.over(defaults)
    node = _with_limits(node, options)
    node = attrs.evolve(node, spec=attrs.evolve(node.spec, cache_policy=options.cache_policy))
    if options.handler is None:
        return node
    spec = attrs.evolve(
        node.spec,
        name=f"__error_handler__{node.spec.name}",
        callee=options.handler,
        edges=(),
        routers=(),
        cache_policy=None,
        backend=None,
    )
    ends = dict.fromkeys(declared_ends(options.handler.function, in_command=True))
    handler = _with_limits(Node(spec, destinations=tuple(ends.items())), defaults)
    return attrs.evolve(node, handler=handler)


def with_cache(graph: Graph, cache: Any) -> Graph:
    """Give the cache to each node that has no cache yet, in subgraphs too."""
    if not all(hasattr(cache, method) for method in ("get", "aget", "set", "aset", "clear")):
        raise InvalidArgument(f"`cache` takes a cache, such as an InMemoryCache; got {cache!r}.")

    def change(node: Node) -> Node:
        if node.subgraph is not None:
            inner = with_cache(node.subgraph.graph, cache)
            return attrs.evolve(node, subgraph=attrs.evolve(node.subgraph, graph=inner))
        # A node with no `cache_policy` needs the cache for the tasks that it calls.
        if node.spec.callee is None or node.executor is not None or node.spec.cache is not None:
            return node
        return attrs.evolve(
            node,
            spec=attrs.evolve(
                node.spec,
                cache=cache,
                cache_namespace=node.spec.cache_namespace or cache_namespace(node.spec),
            ),
        )

    return graph.with_nodes(change)


def cache_namespace(spec: NodeSpec) -> tuple[str, ...]:
    """Tells apart nodes of one name in graphs that share a cache, and versions of one node."""
    assert spec.callee is not None
    schema = spec.schema
    function = schema.function if isinstance(schema, FunctionSchema) else spec.callee.function
    code = getattr(inspect.unwrap(function), "__code__", None)
    constants = [each for each in code.co_consts if not inspect.iscode(each)] if code else []
    text = repr([code and (code.co_code, code.co_names), constants])
    return ("nodes", spec.name, digest(home_of(function), text, size=16))


def with_time_limit(graph: Graph, limit: float) -> Graph:
    """Give each node and error handler this run timeout, unless it has a shorter one."""

    def change(node: Node) -> Node:
        shortest = limit if node.timeout is None else min(limit, node.timeout)
        timeouts = attrs.evolve(node.spec.timeouts, run_timeout=shortest)
        handler = node.handler and change(node.handler)
        return attrs.evolve(
            node, spec=attrs.evolve(node.spec, timeouts=timeouts), handler=handler, tasks={}
        )

    return graph.with_nodes(change)


def _with_limits(node: Node, options: NodeOptions) -> Node:
    spec = attrs.evolve(node.spec, timeouts=options.timeouts or TimeoutPolicy())
    if spec.timeouts.idle_timeout is not None and not (spec.callee and spec.callee.is_async):
        raise InvalidArgument(
            f"`idle_timeout` is only supported for async nodes, and {spec.name!r} is not an "
            "`async def`. Give it a `run_timeout`."
        )
    return attrs.evolve(node, spec=spec, retry=options.retry or ())
