"""Reading a function's code to tell whether it needs asyncio.

langchain-core's async methods work only on asyncio. Under trio, a function that calls them, or
that names `asyncio`, runs on one asyncio loop that the process shares, since model clients tie
their connections to a loop.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sysconfig
import types
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tercet.graph._model.definition import Callee
from tercet.graph._model.runnables import is_runnable

_ASYNC_METHODS = {"ainvoke", "astream", "abatch", "astream_events", "atransform", "agenerate"}
#: How many helpers deep a function's code is read.
_DEPTH = 4
_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[2]),
)
_needs_asyncio_cache: weakref.WeakKeyDictionary[Callee, bool] = weakref.WeakKeyDictionary()


def needs_asyncio(callee: Callee) -> bool:
    """A loop cannot be changed in mid-call, so this is read from the code beforehand."""
    if callee not in _needs_asyncio_cache:
        names, values = reach(callee.function)
        # The receiver may be out of sight, as in `runtime.context.model.ainvoke(...)`.
        ours = any(type(each).__module__.startswith("tercet.graph") for each in values)
        theirs = any(map(is_runnable, values)) or not ours
        awaits = is_runnable(values[0]) or (theirs and not names.isdisjoint(_ASYNC_METHODS))
        _needs_asyncio_cache[callee] = (awaits or "asyncio" in names) and "trio" not in names
    return _needs_asyncio_cache[callee]


def reach(function: Any) -> tuple[set[str], list[Any]]:
    """The names in a function's code and in the helpers that it names, and the values it meets."""
    names: set[str] = set()
    packages: set[str] = set()
    found: dict[int, Any] = {}
    level = [function]
    for _ in range(_DEPTH):
        following = []
        for value in level:
            owner = value.__self__ if inspect.ismethod(value) else value
            if id(value) not in found:
                found |= {id(owner): owner, id(value): value}
                following += _neighbours(value, owner, names, packages)
        level = following
    return names, list(found.values())


def _neighbours(value: Any, owner: Any, names: set[str], packages: set[str]) -> list[Any]:
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if inspect.ismethod(value):
        function = value.__func__
    else:
        function = value if inspect.isfunction(value) else type(value).__call__
    if not inspect.isfunction(function):
        return []
    # Libraries that serve both loops name both. The program's own package may be installed too.
    package = str(function.__module__).partition(".")[0]
    if not packages and package not in ("tercet", "langchain_core"):
        packages.add(package)
    if package not in packages and function.__code__.co_filename.startswith(_LIBRARIES):
        return []
    names |= (own := set(_names(function.__code__)))
    near = [owner, *map(function.__globals__.get, own), *(function.__defaults__ or ())]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        names.add(name)
        with contextlib.suppress(ValueError):
            near.append(cell.cell_contents)
    near = [each for each in near if each is not None]
    attributes = [inspect.getattr_static(each, name, None) for each in near for name in own]
    return [each for each in near + attributes if each is not None]


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
