"""Markers for the arguments of a tool that come from the graph, and are hidden from the model.

It is langchain-core that hides them, so this module needs it, and is imported on first use.
"""

from __future__ import annotations

import dataclasses
from typing import Any, Generic

from langchain_core.tools.base import InjectedToolArg, _DirectlyInjectedToolArg
from typing_extensions import TypeVar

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
