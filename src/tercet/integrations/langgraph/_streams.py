"""Answering a model's `stream` from the journal.

`stream` asks no cache, and LangChain has no other hook in it. So while a graph runs, a node's call
of it is given a view of the model whose `_stream` and `_astream` first look for a recorded reply.
"""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Iterator
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.load import dumps
from langchain_core.outputs import ChatGenerationChunk

from tercet.integrations._hooks import GlobalHook
from tercet.integrations.langgraph._requests import next_call, request_of
from tercet.integrations.langgraph._steps import is_in_graphs_task


class _Replaying:
    def __init__(self, model: BaseChatModel) -> None:
        self._model = model

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def _stream(self, messages: Any, **options: Any) -> Iterator[ChatGenerationChunk]:
        yield from self._recorded(messages, options) or self._model._stream(messages, **options)

    async def _astream(self, messages: Any, **options: Any) -> AsyncIterator[ChatGenerationChunk]:
        if recorded := self._recorded(messages, options):
            yield recorded[0]
            return
        async for chunk in self._model._astream(messages, **options):
            yield chunk

    def _recorded(self, messages: Any, options: dict[str, Any]) -> list[ChatGenerationChunk]:
        """The whole reply as one chunk, if the node has had it before."""
        model = f"stream {self._model._get_llm_string(**options)}"
        call = next_call()
        replies = call.recall(request_of(dumps(messages), model)) if call else []
        return [ChatGenerationChunk(message=each, generation_info=info) for each, info in replies]


class _StreamMethod:
    def __init__(self, wrapped: Any) -> None:
        self.wrapped = wrapped

    def __get__(self, model: BaseChatModel | None, owner: type) -> Any:
        if model is not None and is_in_graphs_task():
            return self.wrapped.__get__(_Replaying(model), owner)
        return self.wrapped.__get__(model, owner)


STREAM, ASTREAM = (
    GlobalHook(
        functools.partial(vars(BaseChatModel).get, name),
        functools.partial(setattr, BaseChatModel, name),
        _StreamMethod,
    )
    for name in ("stream", "astream")
)
