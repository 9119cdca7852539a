"""Markers for the arguments of a tool that come from the graph, and are hidden from the model.

It is langchain-core that hides them, so this module needs it, and is imported on first use.
"""

from __future__ import annotations

import dataclasses
import functools
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic

from langchain_core.tools.base import InjectedToolArg, _DirectlyInjectedToolArg
from typing_extensions import TypeVar

from tercet._errors import UsageError
from tercet.graph._scope import SCOPE, current_scope

C = TypeVar("C", default=Any)
S = TypeVar("S", default=Any)


class InjectedState(InjectedToolArg):
    """`Annotated[dict, InjectedState]` gets the state, and `InjectedState("key")` one key of it."""

    def __init__(self, field: str | None = None) -> None:
        self.field = field


class InjectedStore(InjectedToolArg):
    """`Annotated[Any, InjectedStore]` gets the store that the graph was compiled with."""


@dataclasses.dataclass
class ToolRuntime(_DirectlyInjectedToolArg, Generic[C, S]):
    """What a tool gets as an argument with this hint."""

    state: S
    context: C
    config: Any
    stream_writer: Any
    tool_call_id: str | None
    store: Any


def _state(field: str | None, state: Any, call_id: str | None) -> Any:
    if field is None:
        return state
    return state[field] if isinstance(state, Mapping) else getattr(state, field)


def _store(state: Any, call_id: str | None) -> Any:
    if (scope := SCOPE.get()) is None or scope.call.store is None:
        raise UsageError("A tool takes an InjectedStore, so its graph needs `compile(store=...)`.")
    return scope.call.store


def _runtime(state: Any, call_id: str | None) -> ToolRuntime:
    scope = current_scope("A tool that takes a ToolRuntime")
    call = scope.call
    return ToolRuntime(state, call.context, scope.config, scope.writer, call_id, call.store)


def provider(hints: Sequence[Any]) -> Callable[[Any, str | None], Any] | None:
    """What fills an argument with these annotations, given the state and the call's id."""
    for hint in hints:
        if hint is InjectedState or isinstance(hint, InjectedState):
            return functools.partial(_state, getattr(hint, "field", None))
        if hint is InjectedStore or isinstance(hint, InjectedStore):
            return _store
        if (typing.get_origin(hint) or hint) is ToolRuntime:
            return _runtime
    return None
