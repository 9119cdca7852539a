"""Reading a node's or a router's signature, once, when it is added to a graph."""

from __future__ import annotations

import functools
import inspect
import types
import typing
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, Literal

from tercet._dsl.signatures import is_async, name_of
from tercet._dsl.tasks import Task
from tercet._dsl.workflows import Workflow
from tercet._errors import InvalidArgument
from tercet._reflection import evaluate, signature_of
from tercet.graph._model.definition import Callee
from tercet.graph._model.runnables import is_async_only, is_langgraph_graph
from tercet.graph._model.schema import Schema
from tercet.graph._model.state_classes import Shape
from tercet.graph._types import Command, NodeError

_INJECTED = ("config", "runtime", "writer", "store")


def name_for(action: Any) -> str:
    if callable(getattr(action, "get_name", None)):
        return str(action.get_name())
    name = getattr(action, "name", None)
    return name if isinstance(name, str) else name_of(action)


def callee_of(
    action: Any,
    schema: Schema,
    what: str,
    input_schema: Any,
    router: bool = False,
    handler: bool = False,
) -> Callee:
    function = action
    if is_langgraph_graph(action) and not router:
        # The integration is built on this package, and needs LangGraph.
        function = import_module("tercet.integrations.langgraph._as_node").as_node(action)
    elif not callable(action):
        # A langchain-core runnable. Its async side needs asyncio, and its sync side needs no loop.
        function = getattr(action, "invoke", None)
        if function is None or is_async_only(action):
            function = getattr(action, "ainvoke", None)
    if not callable(function):
        hint = " Compile it first." if hasattr(action, "compile") else ""
        raise InvalidArgument(f"The action of {what} must be callable; got {action!r}.{hint}")
    parameters = _parameters(function)
    wants = tuple(each.name for each in parameters[1:] if each.name in _INJECTED)
    errors = [
        each.name
        for each in parameters[1:]
        if handler and (each.name == "error" or resolve(each.annotation, function) is NodeError)
    ][:1]
    try:
        inspect.Signature(parameters).bind(None, **dict.fromkeys([*wants, *errors]))
    except TypeError as error:
        raise InvalidArgument(
            f"The function of {what} takes the state, and then any of {', '.join(_INJECTED)} by "
            f"name. This one cannot be called so: {error}."
        ) from None
    shape: Shape | None
    sees_unknown = False
    if input_schema is not None:
        shape = schema.require(input_schema)
    else:
        hint = resolve(parameters[0].annotation, function)
        hinted = schema.add(hint)
        shape = hinted or schema.state
        if router and hinted is None and shape is not None and shape.kind == "dict":
            # It also sees the private keys that its node has just written.
            shape = None
        sees_unknown = router and shape is None and (typing.get_origin(hint) or hint) is dict
    awaited = isinstance(function, (Task, Workflow)) or is_async(function)
    return Callee(function, awaited, wants, shape, sees_unknown, *errors)


def declared_ends(function: Callable[..., Any], in_command: bool) -> Sequence[Any]:
    """The names in a return hint: `Literal[...]`, or with `in_command` `Command[Literal[...]]`."""
    try:
        hint = resolve(signature_of(function).return_annotation, function)
    except ValueError:
        return ()
    if in_command:
        commands = [each for each in _members(hint) if typing.get_origin(each) is Command]
        hints = [member for each in commands for member in _members(typing.get_args(each)[0])]
    else:
        hints = _members(hint)
    if not all(typing.get_origin(each) is Literal for each in hints):
        return ()
    names = [name for each in hints for name in typing.get_args(each)]
    return names if all(isinstance(name, str) for name in names) else ()


def _members(hint: Any) -> list[Any]:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return list(typing.get_args(hint)) if is_union else [hint]


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        parameters = list(signature_of(function).parameters.values())
    except ValueError:
        return [inspect.Parameter("state", inspect.Parameter.POSITIONAL_ONLY)]
    # An argument that a partial has bound is not ours to fill.
    bound = function.keywords if isinstance(function, functools.partial) else {}
    return [each for each in parameters if each.name not in bound]


def resolve(annotation: Any, function: Any) -> Any:
    """A hint's value, or None if it names something that only a type checker can see."""
    if annotation is inspect.Parameter.empty:
        return None
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function)
    home = function if inspect.isroutine(function) else type(function).__call__
    try:
        return evaluate(annotation, getattr(home, "__globals__", {}))
    except (NameError, AttributeError, TypeError, SyntaxError):
        return None
