"""Keeping hidden fields out of the reply of a langchain-core tool that overrides `invoke` or `run`.

langchain-core turns the result of `_run` into text before tercet sees it. Most tools are called on
a copy that checks the result first, but these have code of their own, which must run on the real
tool and get the real result. So the `_run` and `_arun` of their class note what they return, and
the hidden fields of that are then blanked in the reply.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from tercet.graph._agents.tool_text import without_hidden
from tercet.graph._model.messages import is_langchain_message

_RESULTS: ContextVar[list[Any]] = ContextVar("tercet tool results")
_NOTING: weakref.WeakSet[type] = weakref.WeakSet()


def is_custom(tool: Any) -> bool:
    entries = [getattr(type(tool), name) for name in ("invoke", "ainvoke", "run", "arun")]
    return not all(each.__module__.startswith("langchain_core.") for each in entries)


def invoke(tool: Any, call: dict[str, Any], config: Any) -> Any:
    with _noting_results(type(tool)) as results:
        return _blanked(tool.invoke(call, config), results)


async def ainvoke(tool: Any, call: dict[str, Any], config: Any) -> Any:
    with _noting_results(type(tool)) as results:
        return _blanked(await tool.ainvoke(call, config), results)


@contextlib.contextmanager
def _noting_results(cls: Any) -> Iterator[list[Any]]:
    if cls not in _NOTING:
        _note_results(cls)
    token = _RESULTS.set([])
    try:
        yield _RESULTS.get()
    finally:
        _RESULTS.reset(token)


def _note_results(cls: Any) -> None:
    own_run, own_arun = cls._run, cls._arun

    def noted(result: Any) -> Any:
        _RESULTS.get([]).append(result)
        return result

    @functools.wraps(own_run)
    def run(*args: Any, **kwargs: Any) -> Any:
        return noted(own_run(*args, **kwargs))

    @functools.wraps(own_arun)
    async def arun(*args: Any, **kwargs: Any) -> Any:
        return noted(await own_arun(*args, **kwargs))

    # langchain-core looks at whether a class has an `_arun` of its own.
    if own_arun.__qualname__ != "BaseTool._arun":
        cls._arun = arun
    cls._run = run
    _NOTING.add(cls)


def _blanked(reply: Any, results: list[Any]) -> Any:
    if isinstance(reply, str):
        return without_hidden(reply, results)
    if is_langchain_message(reply) and isinstance(reply.content, str):
        return reply.model_copy(update={"content": without_hidden(reply.content, results)})
    return reply
