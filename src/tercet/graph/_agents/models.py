"""Preparing a langchain-core chat model for the prebuilt agent."""

from __future__ import annotations

import collections
import importlib
from collections.abc import Mapping, Sequence
from typing import Any

from tercet._errors import InvalidArgument
from tercet.graph._agents.approval import tool_name
from tercet.graph._model.runnables import is_runnable


def model_named(name: str) -> Any:
    try:
        chat_models = importlib.import_module("langchain.chat_models")
    except ImportError:
        raise InvalidArgument(
            f"To give a model by its name, as in {name!r}, install the langchain package. Or pass "
            "the chat model itself."
        ) from None
    return chat_models.init_chat_model(name)


def with_tools(model: Any, tools: Sequence[Any]) -> Any:
    """The model with these tools bound. Any that it has already must be the same ones."""
    bound = next((each["tools"] for each in _bindings(_chat_step(model)) if "tools" in each), None)
    if bound is not None:
        has, needs = _names(bound), _names(tools)
        if has != needs:
            raise InvalidArgument(
                f"The model is bound to the tools {has}, but the agent was given {needs}. Make "
                "them the same, or pass the model without `bind_tools`."
            )
        return model
    if tools and not hasattr(model, "bind_tools"):
        raise InvalidArgument(
            f"The model, a {type(model).__name__}, has no `bind_tools`. Bind the tools to the chat "
            "model inside it."
        )
    if not tools:
        return model
    # `bind_tools` on a binding forgets what was bound, such as a temperature.
    settings = dict(collections.ChainMap(*_bindings(model)))
    model = model.bind_tools(list(tools))
    return model.bind(**settings) if settings else model


def with_structured_output(model: Any, schema: Any) -> Any:
    """The chat model inside a chain or a binding, set to answer in the form of `schema`."""
    model = _chat_step(model)
    while hasattr(model, "bound"):
        model = model.bound
    if not hasattr(model, "with_structured_output"):
        raise InvalidArgument(
            f"`response_format` needs a chat model with `with_structured_output`; got {model!r}."
        )
    return model.with_structured_output(schema)


def _chat_step(model: Any) -> Any:
    """The chat model in a chain such as `prompt | model`."""
    steps = getattr(model, "steps", ()) if is_runnable(model) else ()
    return next((step for step in steps if hasattr(step, "bind_tools")), model)


def _bindings(model: Any) -> list[dict[str, Any]]:
    """The keyword arguments that are bound to a model, from the outermost binding inward."""
    return [model.kwargs, *_bindings(model.bound)] if hasattr(model, "bound") else []


def _names(tools: Sequence[Any]) -> list[str]:
    """Each provider has its own form for a tool. One of the provider's own may have only a type."""
    names = []
    for tool in tools:
        if not isinstance(tool, Mapping):
            names.append(tool_name(tool))
        elif "function_declarations" in tool:
            names += _names(tool["function_declarations"])
        else:
            fields = tool.get("function") or tool.get("toolSpec") or tool
            names.append(str(fields.get("name") or fields.get("type") or next(iter(fields), "")))
    return sorted(names)
