"""Finding the arguments of a tool that are marked as injected, and the values that they get.

A model never sets such an argument, whether or not the graph has a value for it. Markers are
recognised by the names of their classes, so ours, langchain-core's and LangGraph's are treated
alike, and none of those libraries is imported.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import re
import types
import typing
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import attrs

from tercet._errors import UsageError
from tercet._reflection import annotations_of, evaluate, signature_of

#: The markers that say what to inject, and then the base classes of all other markers.
_MARKERS = (
    *("InjectedState", "InjectedStore", "ToolRuntime", "InjectedToolCallId", "RunnableConfig"),
    *("InjectedToolArg", "_DirectlyInjectedToolArg"),
)
_LIBRARIES = ("tercet.", "langchain", "langgraph.")


@attrs.frozen
class Injection:
    """One argument that is marked as injected."""

    name: str
    #: Every key that would set it in a call's arguments. An injected value goes under the first.
    keys: tuple[str, ...]
    #: Which of `_MARKERS` it has, and that marker as the annotation gives it.
    kind: str
    marker: Any
    required: bool


@attrs.frozen
class _Argument:
    name: str
    hints: list[Any]
    required: bool
    aliases: tuple[str, ...] = ()


def injections_of_function(function: Callable[..., Any]) -> list[Injection]:
    return _injections(_parameters(function))


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The hint of each parameter, which is `Any` if there is none or it cannot be evaluated."""
    hints = {each.name: each.hints[0] for each in _parameters(function)}
    return {
        name: Any if hint is inspect.Parameter.empty or type(hint) is typing.ForwardRef else hint
        for name, hint in hints.items()
    }


def injections_of_tool(tool: Any) -> list[Injection]:
    """For a langchain-core tool, whose schema or any of whose functions may hold the marker."""
    functions = [getattr(tool, name, None) for name in ("func", "coroutine")]
    if not any(functions):
        functions = [tool._run, tool._arun]
    parameters = [each for function in filter(None, functions) for each in _parameters(function)]
    found = _injections([*_fields(tool.args_schema), *parameters, *_runnable_input(tool)])
    takes_one_input = _library_base(type(tool), ["Tool"]) is not None
    if takes_one_input and any(each.name == parameters[0].name for each in found):
        raise UsageError(
            f"The tool {tool.name!r} passes the model's input to its first argument, "
            f"{parameters[0].name!r}, which is marked as injected. Make the tool with @tool."
        )
    # For this exact hint, langchain-core passes its own config, which has the tool's callbacks.
    exact = {each.name for each in parameters if isinstance(each.hints[0], type)}
    return [
        attrs.evolve(each, kind="InjectedToolArg", required=False)
        if each.kind == "RunnableConfig" and each.name in exact
        else each
        for each in found
    ]


def warn_if_shown(tool: Any, injections: Iterable[Injection]) -> None:
    """The schema reaches the model through the user's own code, so only the user can correct it."""
    if not injections:
        return
    schema = tool.tool_call_schema
    shown = schema.get("properties", {}) if isinstance(schema, dict) else _model_fields(schema)
    for each in injections:
        if each.name in shown:
            warnings.warn(
                f"The argument {each.name!r} of tool {tool.name!r} is injected, so the model "
                "cannot set it, but the tool's schema shows it to the model. Put the marker "
                "outermost, as in `Annotated[str | None, InjectedToolArg]`, and leave the "
                "argument out of any `args_schema`.",
                stacklevel=2,
            )


def injected_values(
    injections: Iterable[Injection], tool: str, runtime: Any, messages_key: str
) -> dict[str, Any]:
    """An argument that the graph has no value for is left out, so that it keeps its default."""
    values = {}
    for each in injections:
        key = each.keys[0]
        about = f"The argument {each.name!r} of tool {tool!r}"
        match each.kind:
            case "InjectedState":
                field = getattr(each.marker, "field", None)
                try:
                    values[key] = _part_of(runtime.state, field, messages_key)
                except (KeyError, AttributeError) as error:
                    if each.required:
                        error.add_note(f"{about} has no default, and the state has no {field!r}.")
                        raise
            case "InjectedStore" if runtime.store is not None:
                values[key] = runtime.store
            case "InjectedStore" if each.required:
                raise UsageError(f"{about} is the store, so the graph needs `compile(store=...)`.")
            case "ToolRuntime":
                values[key] = _as_class(runtime, each.marker)
            case "InjectedToolCallId":
                values[key] = runtime.tool_call_id
            case "RunnableConfig":
                values[key] = runtime.config
            case _ if each.required:
                raise UsageError(
                    f"{about} is marked as injected, so the model cannot set it, and the graph has "
                    "no value for it. Give it a default, or take it from the state with "
                    '`Annotated[..., InjectedState("key")]`.'
                )
    return values


def _part_of(state: Any, field: str | None, messages_key: str) -> Any:
    if isinstance(state, list):
        state = {messages_key: state}
    if not field:
        return state
    return state[field] if isinstance(state, Mapping) else getattr(state, field)


def _as_class(value: Any, cls: Any) -> Any:
    """The runtime as the class in the hint, which may be a subclass or another library's."""
    if not (isinstance(cls, type) and dataclasses.is_dataclass(cls)) or isinstance(value, cls):
        return value
    names = [each.name for each in dataclasses.fields(cls) if hasattr(value, each.name)]
    fields = {name: getattr(value, name) for name in names}
    for name in fields.keys() & {"execution_info", "server_info"}:
        # That library has its own classes for these, and pydantic warns of any other.
        theirs = _namespace_of(cls).get(type(fields[name]).__name__)
        fields[name] = _as_class(fields[name], theirs)
    return cls(**fields)


def _injections(arguments: Iterable[_Argument]) -> list[Injection]:
    """An argument may be described several times: by a schema, and by one or two functions."""
    by_name: dict[str, list[_Argument]] = {}
    for argument in arguments:
        by_name.setdefault(argument.name, []).append(argument)
    found = []
    for name, described in by_name.items():
        markers = dict(pair for each in described for hint in each.hints for pair in _markers(hint))
        if name == "runtime" and not markers and all(map(_names_no_type, described)):
            markers = {"ToolRuntime": None}
        if markers:
            kind = min(markers, key=_MARKERS.index)
            keys = (*(alias for each in described for alias in each.aliases), name)
            found.append(Injection(name, keys, kind, markers[kind], described[0].required))
        else:
            for each in described:
                _refuse_marked_fields(name, each.hints, set())
    return found


def _names_no_type(argument: _Argument) -> bool:
    """As in LangGraph, `runtime` needs no hint. With one such as `int`, the model sets it."""
    return all(hint in (Any, inspect.Parameter.empty) for hint in argument.hints[:1])


def _refuse_marked_fields(argument: str, hints: Iterable[Any], seen: set[type]) -> None:
    """The model writes the whole of an argument, so no field inside it can be kept from it."""
    for hint in hints:
        _refuse_marked_fields(argument, typing.get_args(hint), seen)
        cls = typing.get_origin(hint) or hint
        if not isinstance(cls, type) or cls in seen:
            continue
        seen.add(cls)
        for field in _annotated(cls):
            if any(next(_markers(each), None) for each in field.hints):
                raise UsageError(
                    f"{cls.__name__}.{field.name} is marked as injected, but it is inside the "
                    f"argument {argument!r}, which the model writes. Make it an argument of the "
                    "tool itself."
                )
            _refuse_marked_fields(argument, field.hints, seen)


def _markers(hint: Any, aliases: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The markers at any depth of a hint, each after its name. `aliases` are being read."""
    if isinstance(hint, typing.ForwardRef):
        yield from _markers_in_text(hint.__forward_arg__)
        return
    origin = typing.get_origin(hint) or hint
    if name := _library_base(origin if isinstance(origin, type) else type(origin), _MARKERS):
        yield name, origin
        return
    if type(origin).__name__ == "TypeAliasType" and origin not in aliases:
        yield from _markers(origin.__value__, (*aliases, origin))
    for part in typing.get_args(hint):
        yield from _markers(part, aliases)


def _markers_in_text(hint: str) -> Iterator[tuple[str, Any]]:
    """For a hint that cannot be evaluated, as when a name is imported only for type checkers."""
    if state := re.search(
        r"""\bInjectedState(?:\((?:field=)?\\?["'](\w+)\\?["']\)|\(\)|(?=[],]))""", hint
    ):
        yield "InjectedState", types.SimpleNamespace(field=state[1])
    for name in re.findall(
        r"\b(InjectedStore|ToolRuntime|InjectedToolCallId|RunnableConfig)\b", hint
    ):
        yield name, None
    # Any other marker still keeps the argument from the model.
    if "Injected" in hint:
        yield "InjectedToolArg", None


def _library_base(cls: type, names: Iterable[str]) -> str | None:
    """The first of these classes of the agent libraries that `cls` is or inherits from."""
    bases = {base.__name__ for base in cls.__mro__ if base.__module__.startswith(_LIBRARIES)}
    return next((name for name in names if name in bases), None)


def _parameters(function: Callable[..., Any]) -> Iterator[_Argument]:
    try:
        parameters = signature_of(function).parameters
    except ValueError:
        # Some built-in functions have no signature.
        return
    inner = inspect.unwrap(function)
    while isinstance(inner, functools.partial):
        inner = inspect.unwrap(inner.func)
    namespace = getattr(inner, "__globals__", None) or _namespace_of(inner)
    for name, each in parameters.items():
        yield _Argument(name, [_evaluated(each.annotation, namespace)], each.default is each.empty)


def _annotated(cls: type) -> Iterator[_Argument]:
    """The fields of a class of any kind, as its annotations and those of its bases give them."""
    for base in cls.__mro__:
        if not base.__module__.startswith("pydantic."):
            for name, annotation in annotations_of(base).items():
                yield _Argument(name, [_evaluated(annotation, _namespace_of(base))], False)


def _runnable_input(tool: Any) -> Iterator[_Argument]:
    """`as_tool` drops the markers of a runnable's input type as it makes the tool's schema."""
    function = getattr(tool, "func", None)
    if getattr(function, "__qualname__", "").startswith("convert_runnable_to_tool."):
        runnable = inspect.getclosurevars(tool.func).nonlocals.get("runnable")
        if isinstance(cls := getattr(runnable, "InputType", None), type):
            yield from _annotated(cls)


def _model_fields(schema: Any) -> dict[str, Any]:
    """Those of a model of pydantic 2 or 1. A schema in JSON has none."""
    return getattr(schema, "model_fields" if hasattr(schema, "model_fields") else "__fields__", {})


def _fields(schema: Any) -> Iterator[_Argument]:
    for name, field in _model_fields(schema).items():
        if hasattr(field, "metadata"):
            hints, required = [field.annotation, *field.metadata], field.is_required()
            aliases = _first_keys(field.validation_alias)
        else:
            # pydantic 1 keeps the extras of `Annotated` only in the class that declares the field.
            hints = [each.hints[0] for each in _annotated(schema) if each.name == name]
            required, aliases = field.required is True, (field.alias,)
        yield _Argument(name, hints, required, aliases)


def _first_keys(alias: Any) -> tuple[str, ...]:
    """The keys that a string, an `AliasPath` or an `AliasChoices` reads from the arguments."""
    if hasattr(alias, "choices"):
        return tuple(key for choice in alias.choices for key in _first_keys(choice))
    return () if alias is None else (alias.path[0] if hasattr(alias, "path") else alias,)


def _namespace_of(value: Any) -> dict[str, Any]:
    return getattr(inspect.getmodule(value), "__dict__", {})


def _evaluated(annotation: Any, namespace: dict[str, Any]) -> Any:
    try:
        return evaluate(annotation, namespace, include_extras=True)
    except (NameError, AttributeError, TypeError, SyntaxError):
        return typing.ForwardRef(repr(annotation)) if isinstance(annotation, str) else annotation
