"""Reporting a graph and its nodes to langchain-core's callback handlers, such as tracers.

A *span* is what langchain-core calls a run. A graph's call has one. Below it is one for each
attempt of a node, and below that are those of the node's routers, tasks, models and tools. Only a
program that uses langchain-core imports this module.

A subgraph begins and ends in workflow code, which is replayed and must not call handlers. So its
spans start with its first node, and end when the next node starts or the graph's call ends.
"""

from __future__ import annotations

import asyncio
import collections
import concurrent.futures
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.callbacks.manager import ahandle_event, handle_event
from langchain_core.runnables.config import get_callback_manager_for_config
from langchain_core.tracers.base import AsyncBaseTracer, BaseTracer
from langchain_core.utils.uuid import uuid7

from tercet._dsl.concurrency import shielded
from tercet._errors import CodecError, LimitExceeded
from tercet._journal import codec
from tercet.graph._model.definition import Graph
from tercet.graph._model.policies import TracePolicy

_log = logging.getLogger("tercet")
Namespace = tuple[str, ...]


def _on_asyncio() -> bool:
    with contextlib.suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    return False


async def notify(handlers: list[BaseCallbackHandler], event: str, *args: Any, **more: Any) -> None:
    """Call a method of each handler. Except on asyncio, this blocks and never suspends."""
    ignored_by = "ignore_chain" if event.startswith("on_chain") else None
    if not _on_asyncio():
        handle_event(handlers, event, ignored_by, *args, **more)
    elif handlers:
        # A span that is cancelled still has to end.
        with shielded():
            await ahandle_event(handlers, event, ignored_by, *args, **more)


class Span:
    def __init__(
        self,
        config: Mapping[str, Any],
        tags: Sequence[str] = (),
        policy: TracePolicy | None = None,
        run_id: UUID | None = None,
        streams_output: bool = False,
    ) -> None:
        """The config's `callbacks` are the parent. `tags` are for this span alone."""
        parent = self._parent = get_callback_manager_for_config(config)  # type: ignore[arg-type]
        self.id = run_id or uuid7()
        self.handlers = parent.handlers
        #: The `callbacks` for whatever runs inside this span.
        self.children = CallbackManager(
            list(parent.inheritable_handlers),
            list(parent.inheritable_handlers),
            self.id,
            tags=list(parent.inheritable_tags),
            inheritable_tags=list(parent.inheritable_tags),
            metadata=dict(parent.inheritable_metadata),
            inheritable_metadata=dict(parent.inheritable_metadata),
        )
        self.output: Any = None
        self._policy = policy or TracePolicy()
        self._streams_output = streams_output
        self._ids = {
            "run_id": self.id,
            "parent_run_id": parent.parent_run_id,
            "tags": [*parent.tags, *tags],
        }

    async def start(self, name: str, input: Any) -> None:
        metadata = self._parent.metadata
        for handlers, shown in self._audiences(input, self._policy.process_inputs):
            await notify(
                handlers, "on_chain_start", None, shown, name=name, metadata=metadata, **self._ids
            )

    async def _stream_output(self) -> None:
        """Show the output as one chunk, to handlers such as that of `astream_events`."""

        async def chunks() -> AsyncIterator[Any]:
            yield self.output

        for handler in self.handlers:
            if _on_asyncio() and (tap := getattr(handler, "tap_output_aiter", None)):
                async for _ in tap(self.id, chunks()):
                    pass
            elif tap := getattr(handler, "tap_output_iter", None):
                list(tap(self.id, iter([self.output])))

    async def end(self, error: BaseException | None = None) -> None:
        if error is not None:
            await notify(self.handlers, "on_chain_error", error, **self._ids)
            return
        if self._streams_output:
            await self._stream_output()
        for handlers, shown in self._audiences(self.output, self._policy.process_outputs):
            await notify(handlers, "on_chain_end", shown, **self._ids)

    def _audiences(
        self, value: Any, process: Callable[[Any], Any] | None
    ) -> list[tuple[list[BaseCallbackHandler], Any]]:
        """Which handlers are shown what. Hiding and a `TracePolicy` apply to tracers alone."""
        hidden = [key for each in self.handlers if type(each) is HiddenKeys for key in each.keys]
        if process is None and not hidden:
            return [(self.handlers, value)]
        tracers = [each for each in self.handlers if _is_tracer(each)]
        others = [each for each in self.handlers if not _is_tracer(each)]
        recorded = value
        try:
            recorded = value if process is None else process(value)
        except Exception:
            _log.exception("A TracePolicy failed, so the value is traced without it")
        return [(tracers, _without(hidden, recorded) if hidden else recorded), (others, value)]


class HiddenKeys(BaseCallbackHandler):
    """The state keys that a graph hides. As a handler, they reach every span below the graph's."""

    run_inline = True

    def __init__(self, keys: frozenset[codec.HiddenKey]) -> None:
        self.keys = keys


def _without(hidden: list[codec.HiddenKey], value: Any) -> Any:
    secrecy = codec.NOT_STORED.hiding(hidden)
    try:
        return codec.plain(codec.dump(value, Any, secrecy))
    except (CodecError, LimitExceeded):
        return codec.safe_repr(value, secrecy)


def _is_tracer(handler: BaseCallbackHandler) -> bool:
    # The handler of `astream_log` is a tracer too, but it serves a stream.
    is_stream = hasattr(handler, "tap_output_iter")
    return isinstance(handler, (BaseTracer, AsyncBaseTracer)) and not is_stream


class Trace:
    """The spans of the subgraphs of one call."""

    @classmethod
    def attach(cls, graph: Graph, namespace: Namespace, callbacks: Any) -> Trace:
        """Trace the nodes of the graph at `namespace`, whose call has this callback manager."""
        # The nodes find the trace in their call's config. A copy of the manager does not have it.
        trace = callbacks.tercet_trace = cls(graph, namespace, callbacks.copy())
        return trace

    def __init__(self, graph: Graph, namespace: Namespace, children: Any) -> None:
        self._graph, self._namespace, self._children = graph, namespace, children
        #: For each subgraph that is under way: the span of its node, and then its own.
        self._open: dict[Namespace, concurrent.futures.Future[list[Span]]] = {}
        self._ended: collections.deque[Span] = collections.deque()

    async def parent_for(self, namespace: Namespace, config: Mapping[str, Any], state: Any) -> Any:
        """The `callbacks` for a node of the graph at `namespace`, which starts with `state`."""
        await self._flush()
        graph, parent = self._graph, self._children
        for depth in range(len(self._namespace), len(namespace)):
            node = graph.nodes[namespace[depth].partition(":")[0]]
            assert node.subgraph is not None
            graph, path = node.subgraph.graph, namespace[: depth + 1]
            mine = concurrent.futures.Future[list[Span]]()
            opened = self._open.setdefault(path, mine)
            if opened is mine:
                metadata = {
                    **config.get("metadata", {}),
                    **node.spec.metadata,
                    "langgraph_node": node.spec.name,
                    "langgraph_checkpoint_ns": "|".join(path),
                }
                outer = Span(
                    {"callbacks": parent, "metadata": metadata}, (), node.spec.trace_policy
                )
                inner = Span({"callbacks": outer.children})
                try:
                    await outer.start(node.spec.name, state)
                    await inner.start(graph.name, state)
                finally:
                    mine.set_result([outer, inner])
            elif not opened.done() and _on_asyncio():
                await asyncio.shield(asyncio.wrap_future(opened))
            parent = opened.result()[-1].children
        return parent

    def subgraph_ended(self, namespace: Namespace, output: Any) -> None:
        """Workflow code may call this, since it calls no handler."""
        if (opened := self._open.pop(namespace, None)) is not None:
            for span in reversed(opened.result()):
                span.output = output
                self._ended.append(span)

    async def _flush(self) -> None:
        # Nodes in other threads take spans from the queue too.
        while self._ended:
            try:
                span = self._ended.popleft()
            except IndexError:
                return
            await span.end()

    async def close(self, error: BaseException | None) -> None:
        """The call is over. The subgraphs that are left have failed with `error`, or paused."""
        await self._flush()
        while self._open:
            for span in reversed(self._open.popitem()[1].result()):
                await span.end(error)
