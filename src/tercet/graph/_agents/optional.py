"""The public names that need langchain-core or pydantic. They are imported on first use."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

_HOMES = {
    "InjectedState": "injected",
    "InjectedStore": "injected",
    "ToolRuntime": "injected",
    "AgentStatePydantic": "pydantic_state",
    "AgentStateWithStructuredResponsePydantic": "pydantic_state",
}


def on_first_use(module: str) -> Callable[[str], Any]:
    """The `__getattr__` for the module with this name."""

    def find(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__package__}.{_HOMES[name]}"), name)

    return find
