"""Journaling the SDK's model calls."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator
from typing import Any

import agents
from agents import (
    Model,
    ModelBehaviorError,
    ModelProvider,
    ModelResponse,
    ModelSettings,
    OpenAIChatCompletionsModel,
    RunConfig,
)
from agents.items import TResponseStreamEvent
from agents.models.fake_id import FAKE_RESPONSES_ID
from openai.types.responses import Response, ResponseCompletedEvent

from tercet._dsl.runtime import emit
from tercet._journal.codec import Json
from tercet.integrations._calls import Usage, call_model
from tercet.integrations._options import IncompleteReply
from tercet.integrations.openai_agents._scope import current_scope

_USAGE = ("input_tokens", "output_tokens", "total_tokens")
_USAGE_DETAILS = ("input_tokens_details", "output_tokens_details")


def journaled_config(config: RunConfig) -> RunConfig:
    config = copy.copy(config)
    config.model_provider = _JournaledProvider(config.model_provider)
    if isinstance(config.model, Model):
        config.model = JournaledModel(config.model)
    return config


class _JournaledProvider(ModelProvider):
    def __init__(self, provider: ModelProvider) -> None:
        self._provider = provider

    def get_model(self, model_name: str | None) -> Model:
        return JournaledModel(self._provider.get_model(model_name))


class JournaledModel(Model):
    def __init__(self, model: Model) -> None:
        self._model = model
        # The SDK asks a model about its settings and features, and the answers must not change.
        for name, member in vars(Model).items():
            if callable(member) and name not in Model.__abstractmethods__:
                setattr(self, name, getattr(model, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        return load_response(await self._call(*args, **kwargs))

    async def stream_response(
        self, *args: Any, **kwargs: Any
    ) -> AsyncIterator[TResponseStreamEvent]:
        """Give a streamed run, such as `as_tool(on_stream=...)`, the whole recorded reply."""
        response = Response.model_construct(**await self._call(*args, **kwargs))
        yield ResponseCompletedEvent.model_construct(
            type="response.completed", response=response, sequence_number=0
        )

    async def _call(
        self,
        system_instructions: str | None,
        input: Any,
        model_settings: ModelSettings,
        *args: Any,
        **kwargs: Any,
    ) -> Json:
        scope, model = current_scope(), self._model
        name = getattr(model, "model", None)
        name = name if isinstance(name, str) else type(model).__name__
        # The SDK does not pass on the finish reason of a Chat Completions stream. But the usage
        # comes after that, so it shows that the stream was whole.
        needs_usage = isinstance(model, OpenAIChatCompletionsModel)
        can_stream = scope.stream and not (needs_usage and model_settings.include_usage is False)

        async def streamed() -> Json:
            settings = model_settings
            if needs_usage:
                settings = settings.resolve(ModelSettings(include_usage=True))
            events = model.stream_response(system_instructions, input, settings, *args, **kwargs)
            response = await _read(events)
            if response is None or (needs_usage and response.usage is None):
                raise IncompleteReply(
                    f"The stream from {name} ended before its reply did. If this server never "
                    "reports usage in a stream, use durable(..., stream=False)."
                )
            return _dump(response, include={"id", "output", "usage"})

        async def whole() -> Json:
            response = await model.get_response(
                system_instructions, input, model_settings, *args, **kwargs
            )
            for item in response.output:
                if text := agents.ItemHelpers.extract_text(item):
                    emit(text)
            return dump_response(response)

        async def body() -> tuple[Json, Usage]:
            try:
                reply = await (streamed() if can_stream else whole())
            except NotImplementedError:
                reply = await whole()
            used = reply.get("usage") or {}
            return reply, Usage(name, used.get("input_tokens") or 0, used.get("output_tokens") or 0)

        task_name = f"{scope.agent_name}.model"
        return await call_model(task_name, scope.path, body, scope.options.model, model)


async def _read(events: AsyncIterator[TResponseStreamEvent]) -> Response | None:
    """Emit a stream's tokens, and return its response if it has one."""
    response, items, has_failed = None, [], False
    try:
        async for event in events:
            if event.type == "response.output_text.delta":
                emit(event.delta)
            elif event.type == "response.output_item.done":
                items.append(event.item)
            elif event.type == "response.completed":
                response = event.response
            has_failed = has_failed or event.type in ("error", "response.failed")
    except ModelBehaviorError as error:
        if has_failed or "before receiving a finish_reason" in error.message:
            raise IncompleteReply(error.message) from None
        raise
    if response is not None and not response.output:
        # Some servers do not repeat the items at the end.
        response.output = items
    return response


def _dump(value: Any, **options: Any) -> Json:
    return value.model_dump(
        mode="json", by_alias=True, exclude_unset=True, warnings=False, **options
    )


def dump_item(item: object) -> Json:
    """The stored form of an item of a model's output, which is the form that the API has."""
    return _dump(item)


def load_item(data: Json) -> Any:
    return Response.model_construct(output=[data]).output[0]


def dump_response(response: ModelResponse) -> Json:
    usage = {name: getattr(response.usage, name) for name in _USAGE}
    usage |= {name: _dump(getattr(response.usage, name)) for name in _USAGE_DETAILS}
    output = [dump_item(item) for item in response.output]
    return {"output": output, "id": response.response_id, "usage": usage}


def load_response(data: Json) -> ModelResponse:
    response = Response.model_construct(**data)
    used: Json = {name: getattr(response.usage, name, None) for name in _USAGE + _USAGE_DETAILS}
    usage = agents.Usage(requests=1, **{name: used[name] for name in used if used[name]})
    response_id = None if response.id == FAKE_RESPONSES_ID else response.id
    loaded = ModelResponse([], usage, response_id)
    # The constructor would refuse an item that lacks a field, as many servers' items do.
    loaded.output = response.output
    return loaded
