"""Hearing langchain-core's tokens and events. Only a program that uses it imports this module."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult

from tercet.graph._execution.node_context import SCOPE, Scope


class _TokenHandler(BaseCallbackHandler):
    # Not in a thread pool, where tokens could pass each other.
    run_inline = True

    def __init__(self, scope: Scope, seen: set[str]) -> None:
        self._scope = scope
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
        # A graph that this node calls inherits the handler, and streams under its own name.
        is_inner = (SCOPE.get() or self._scope).call.namespace != self._scope.call.namespace
        if not is_inner and "nostream" not in (tags or ()):
            own = [tag for tag in tags or () if not tag.startswith("seq:step")]
            described = {**self._scope.metadata, **(metadata or {})}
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
        self._scope.write("messages", (message, metadata))

    # By these two methods a model knows that someone wants tokens, even from its `invoke`.

    def tap_output_iter(self, run_id: UUID, output: Any) -> Any:
        return output

    tap_output_aiter = tap_output_iter


class _ProgressHandler(BaseCallbackHandler):
    """Takes every event of a model, a tool or a chain as a heartbeat of the node."""

    run_inline = True

    def __init__(self, scope: Scope) -> None:
        for name in dir(BaseCallbackHandler):
            if name.startswith("on_"):
                setattr(self, name, lambda *args, **kwargs: scope.heartbeat())


def streaming_tokens(scope: Scope, seen: set[str]) -> contextlib.AbstractContextManager[None]:
    return _handling(scope, _TokenHandler(scope, seen))


def hearing_progress(scope: Scope) -> contextlib.AbstractContextManager[None]:
    return _handling(scope, _ProgressHandler(scope))


@contextlib.contextmanager
def _handling(scope: Scope, handler: BaseCallbackHandler) -> Iterator[None]:
    """Add a handler to the node's config, which its models inherit."""
    before = scope.config.get("callbacks")
    if isinstance(before, BaseCallbackManager):
        scope.config["callbacks"] = before.copy()
        scope.config["callbacks"].add_handler(handler)
    else:
        scope.config["callbacks"] = [*(before or ()), handler]
    try:
        yield
    finally:
        scope.config["callbacks"] = before
