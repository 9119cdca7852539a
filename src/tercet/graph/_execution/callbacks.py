"""Hearing langchain-core's tokens and events. Only a program that uses it imports this module."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager, CallbackManager
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult

from tercet.graph._execution.node_context import NODE_CONTEXT, NodeContext, write_tool_event
from tercet.graph._types import GraphDrained, GraphInterrupt


class _StreamHandler(BaseCallbackHandler):
    """Adds chunks to the stream of one node's caller."""

    # Not in a thread pool, where chunks could pass each other.
    run_inline = True
    mode: str

    def __init__(self, node_context: NodeContext) -> None:
        self._node_context = node_context

    def _is_streamed(self, tags: list[str] | None) -> bool:
        # A graph that this node calls inherits the handler. It writes under its own name,
        # unless it was called from a plain task, and then it counts as a subgraph.
        own, now = self._node_context.call, (NODE_CONTEXT.get() or self._node_context).call
        if "nostream" in (tags or ()) or own.listener is None:
            return False
        if now.listener is own.listener:
            return now.namespace == own.namespace
        has_joined = now.listener is not None and now.listener.outer is not None
        return not has_joined and own.listener.wants(self.mode, ("inner",))


class _ToolHandler(_StreamHandler):
    mode = "tools"

    def __init__(self, node_context: NodeContext) -> None:
        super().__init__(node_context)
        #: The id of each tool call that is under way.
        self._calls: dict[UUID, str] = {}

    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, **details: Any
    ) -> None:
        if self._is_streamed(details.get("tags")):
            self._calls[run_id] = details.get("tool_call_id") or str(run_id)
            name = (serialized or {}).get("name") or details.get("name") or ""
            given = {} if details.get("inputs") is None else {"input": details["inputs"]}
            write_tool_event(
                self._node_context, "started", self._calls[run_id], tool_name=name, **given
            )

    def on_tool_end(self, output: Any, *, run_id: UUID, **others: Any) -> None:
        if call_id := self._calls.pop(run_id, None):
            write_tool_event(self._node_context, "finished", call_id, output=output)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **others: Any) -> None:
        # A tool that has paused runs again, and ends then.
        call_id = self._calls.pop(run_id, None)
        if call_id and not isinstance(error, (GraphInterrupt, GraphDrained)):
            write_tool_event(self._node_context, "error", call_id, message=str(error))


class _TokenHandler(_StreamHandler):
    mode = "messages"

    def __init__(self, node_context: NodeContext, seen: set[str]) -> None:
        super().__init__(node_context)
        self._seen = seen
        #: The metadata of each model call that is under way.
        self._calls: dict[UUID, dict[str, Any]] = {}

    def on_chat_model_start(
        self,
        serialized: Any,
        messages: Any,
        *,
        run_id: UUID,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **others: Any,
    ) -> None:
        if self._is_streamed(tags):
            own = [tag for tag in tags or () if not tag.startswith("seq:step")]
            described = {**self._node_context.metadata, **(metadata or {})}
            self._calls[run_id] = described | {"tags": own} if own else described

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        if isinstance(chunk, ChatGenerationChunk) and run_id in self._calls:
            self._write(chunk.message, self._calls[run_id])

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **others: Any) -> None:
        if (metadata := self._calls.pop(run_id, None)) is None:
            return
        for generations in response.generations[:1]:
            for each in generations[:1]:
                # A model that cannot stream gives its message whole.
                if isinstance(each, ChatGeneration) and each.message.id not in self._seen:
                    self._write(each.message, metadata)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **others: Any) -> None:
        self._calls.pop(run_id, None)

    def _write(self, message: Any, metadata: dict[str, Any]) -> None:
        self._seen.add(message.id)
        self._node_context.write("messages", (message, metadata))

    # By these two methods a model knows that someone wants tokens, even from its `invoke`.

    def tap_output_iter(self, run_id: UUID, output: Any) -> Any:
        return output

    tap_output_aiter = tap_output_iter


class _ProgressHandler(BaseCallbackHandler):
    """Takes every event of a model, a tool or a chain as a heartbeat of the node."""

    run_inline = True

    def __init__(self, node_context: NodeContext) -> None:
        for name in dir(BaseCallbackHandler):
            if name.startswith("on_"):
                setattr(self, name, lambda *args, **kwargs: node_context.heartbeat())


def streaming_tokens(
    node_context: NodeContext, seen: set[str]
) -> contextlib.AbstractContextManager[None]:
    return _handling(node_context, _TokenHandler(node_context, seen))


def streaming_tools(node_context: NodeContext) -> contextlib.AbstractContextManager[None]:
    return _handling(node_context, _ToolHandler(node_context))


def without_streaming(callbacks: Any, listener: object) -> Any:
    """A copy of `callbacks` for a task, which adds its own handlers for this listener's stream."""

    def kept(handlers: list[Any]) -> list[Any]:
        return [
            each
            for each in handlers
            if not (
                isinstance(each, _StreamHandler) and each._node_context.call.listener is listener
            )
        ]

    if not isinstance(callbacks, BaseCallbackManager):
        return kept(callbacks or [])
    manager = callbacks.copy()
    manager.handlers = kept(manager.handlers)
    manager.inheritable_handlers = kept(manager.inheritable_handlers)
    return manager


def hearing_progress(node_context: NodeContext) -> contextlib.AbstractContextManager[None]:
    return _handling(node_context, _ProgressHandler(node_context))


@contextlib.contextmanager
def _handling(node_context: NodeContext, handler: BaseCallbackHandler) -> Iterator[None]:
    """Add a handler to the node's config, which its models inherit."""
    before = node_context.config.get("callbacks")
    # Never a list: merging a list with its inherited copy would call each handler twice.
    if isinstance(before, BaseCallbackManager):
        node_context.config["callbacks"] = before.copy()
    else:
        node_context.config["callbacks"] = CallbackManager([*(before or ())], [*(before or ())])
    node_context.config["callbacks"].add_handler(handler)
    try:
        yield
    finally:
        node_context.config["callbacks"] = before
