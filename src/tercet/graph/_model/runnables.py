"""Recognising langchain-core's runnables, without importing langchain-core."""

from __future__ import annotations

import sys
from collections.abc import ValuesView
from typing import Any

_MANY = (list, tuple, ValuesView)


def is_runnable(value: object) -> bool:
    base = sys.modules.get("langchain_core.runnables.base")
    # A compiled graph is only registered as one, and needs nothing of what real ones do.
    return base is not None and base.Runnable in type(value).__mro__


def is_langgraph_graph(value: object) -> bool:
    """Whether it is a compiled LangGraph graph, or what `durable` has made of one."""
    classes = {"langgraph.pregel": "Pregel", "tercet.integrations.langgraph": "DurableGraph"}
    return any(
        isinstance(value, getattr(sys.modules.get(module), name, ()))
        for module, name in classes.items()
    )


def is_async_only(runnable: Any) -> bool:
    """Whether some part of a runnable is an `async def`, which its `invoke` would refuse."""
    if not is_runnable(runnable):
        return False
    held = vars(runnable)
    if (held.get("afunc") or held.get("coroutine")) and not held.get("func"):
        return True
    groups = [each.values() if isinstance(each, dict) else each for each in held.values()]
    parts = [part for each in groups for part in (each if isinstance(each, _MANY) else [each])]
    return any(map(is_async_only, parts))
