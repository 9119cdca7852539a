"""The nodes of the prebuilt agent that call the user's model, prompt and hook."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import attrs

from tercet._errors import InvalidArgument
from tercet.graph._agents import calling
from tercet.graph._agents.abandoned import answered
from tercet.graph._agents.messages import field_of, role_of
from tercet.graph._agents.models import with_structured_output
from tercet.graph._execution.node_context import current_node_context
from tercet.graph._model.copy_on_read import isolate
from tercet.graph._model.definition import Callee
from tercet.graph._model.messages import is_langchain_message
from tercet.graph._model.runnables import is_runnable
from tercet.graph._types import Command

_OUT_OF_STEPS = "I stopped before finishing, because I have reached the limit on steps."


@attrs.frozen
class ModelNodes:
    #: A runnable, or a `Callee` that takes the state and the runtime and returns one.
    model: Any
    #: None, a message, a runnable or a `Callee`.
    prompt: Any
    response_format: Any
    name: str | None
    #: How many steps the graph needs after a model's tool calls, to run them and give an answer.
    steps_for_tools: int

    async def answer(self, state: Any, runtime: Any) -> Any:
        node_context = current_node_context()
        messages, late_replies = answered(_messages_in(state))
        if shown := node_context.state.get("llm_input_messages"):
            messages, _ = answered(isolate(shown, node_context.stored))
        given = _with_messages(state, messages)
        model = await self._model(given, runtime)
        response = await calling.invoke(model, await self._prompted(given))
        if not is_langchain_message(response) and role_of(response) != "assistant":
            raise InvalidArgument(
                f"The agent's model must return a message, but returned a {type(response).__name__}"
                ". For structured output, pass `response_format` to create_react_agent."
            )
        if field_of(response, "tool_calls") and node_context.remaining < self.steps_for_tools:
            response = _out_of_steps(response)
        if self.name is not None and is_langchain_message(response):
            response = response.model_copy(update={"name": self.name})
        return {"messages": [*late_replies, response]}

    async def structure(self, state: Any, runtime: Any) -> Any:
        messages, _ = answered(_messages_in(state))
        schema = self.response_format
        if isinstance(schema, tuple):
            instructions, schema = schema
            messages.insert(0, system_message(instructions))
        model = with_structured_output(await self._model(state, runtime), schema)
        return {"structured_response": await calling.invoke(model, messages)}

    async def _model(self, state: Any, runtime: Any) -> Any:
        if not isinstance(self.model, Callee):
            return self.model
        model = await calling.call(self.model, state, runtime)
        if not is_runnable(model):
            raise InvalidArgument(
                f"A function that is given as `model` must return a chat model; got {model!r:.80}."
            )
        return model

    async def _prompted(self, state: Any) -> Any:
        prompt = self.prompt
        if isinstance(prompt, Callee):
            # It may return a template, which is then filled in from the state.
            prompt = await _call_like_node(prompt, state)
        elif not is_runnable(prompt):
            return [*filter(None, [prompt]), *_messages_in(state)]
        return await calling.invoke(prompt, state) if is_runnable(prompt) else prompt


@attrs.frozen
class PreModelHook:
    """Runs the user's hook, which may call a model too, on a history that providers accept."""

    hook: Callee

    async def __call__(self, state: Any) -> Any:
        messages, late_replies = answered(_messages_in(state))
        given = _with_messages(state, messages) if late_replies else state
        result = await _call_like_node(self.hook, given)
        renews = isinstance(result, Mapping) and "llm_input_messages" in result
        if renews or not current_node_context().state.get("llm_input_messages"):
            return result
        # The model must not be shown what the hook chose for an earlier call.
        rest = result if isinstance(result, list) else [result]
        return [Command(update={"llm_input_messages": None}), *rest]


def system_message(text: str) -> Any:
    from langchain_core.messages import SystemMessage

    return SystemMessage(text)


def _out_of_steps(response: Any) -> Any:
    from langchain_core.messages import AIMessage

    return AIMessage(
        _OUT_OF_STEPS,
        id=field_of(response, "id"),
        usage_metadata=field_of(response, "usage_metadata"),
        response_metadata={"finish_reason": "recursion_limit"},
    )


async def _call_like_node(callee: Callee, state: Any) -> Any:
    node_context = current_node_context()
    return await calling.call(
        callee, state, **{name: node_context.inject(name) for name in callee.wants}
    )


def _messages_in(state: Any) -> list[Any]:
    return list(field_of(state, "messages") or ())


def _with_messages(state: Any, messages: list[Any]) -> Any:
    if isinstance(state, Mapping):
        return {key: messages if key == "messages" else state[key] for key in state}
    state = copy.copy(state)
    # The class may be frozen.
    object.__setattr__(state, "messages", messages)
    return state
