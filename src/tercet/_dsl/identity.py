"""Telling apart tasks or workflows that share a name, and telling whether code has changed."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tercet._dsl.sources import sources_of
from tercet._journal.commands import digest

#: By `id`, the tasks and workflows that exist in this process.
_defined: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
#: By `id`, what `_describe` gave for each object that still exists.
_descriptions: dict[int, str] = {}


def home_of(function: Callable[..., Any]) -> str:
    """A digest of where a function is defined, and of the strings and integers bound to it.

    It is empty for tercet's own functions, such as the one that runs a graph's nodes.
    """
    function, bound = _unbound(function)
    module = getattr(function, "__module__", None) or ""
    if module.startswith("tercet."):
        return ""
    name = getattr(function, "__qualname__", type(function).__qualname__)
    values = (f"{value:x}" if type(value) is int else value for value in bound)
    return digest(_importable(module), name, *(v for v in values if type(v) is str), size=3)


def _unbound(function: Callable[..., Any]) -> tuple[Callable[..., Any], list[object]]:
    """The function behind partials and decorators, and the values that are bound to it."""
    bound: list[object] = []
    while isinstance(function, functools.partial):
        bound += [*function.args, *function.keywords.values()]
        function = function.func
    if inspect.ismethod(function):
        bound.append(_describe(function.__self__))
    elif not inspect.isroutine(function) and not isinstance(function, type):
        bound.append(_describe(function))
    function = inspect.unwrap(function)
    for cell in getattr(function, "__closure__", None) or ():
        with contextlib.suppress(ValueError):
            bound.append(cell.cell_contents)
    return function, bound


def _describe(instance: object) -> str:
    """A digest of the class of a method's object, and of its public strings and integers.

    It is taken once for each object, so that a counter or a cache in it cannot change it.
    """
    if (known := _descriptions.get(id(instance))) is not None:
        return known
    if isinstance(instance, type):
        return instance.__qualname__
    values = [
        f"{value:x}" if type(value) is int else value
        for name, value in list(getattr(instance, "__dict__", {}).items())
        if type(value) in (str, int) and not name.startswith("_")
    ]
    description = digest(type(instance).__qualname__, *values)
    with contextlib.suppress(TypeError):
        weakref.finalize(instance, _descriptions.pop, id(instance), None)
        _descriptions[id(instance)] = description
    return description


def _importable(module: str) -> str:
    """The name by which a script would be imported."""
    if module not in ("__main__", "__mp_main__"):
        return module
    main = sys.modules.get(module)
    spec = getattr(main, "__spec__", None)
    return spec.name if spec else Path(getattr(main, "__file__", None) or module).stem


def register(callee: Any) -> None:
    """Record that this task or workflow exists, for `is_namesake`."""
    _defined[id(callee)] = callee


def defined() -> list[Any]:
    """The tasks and workflows that exist in this process."""
    return [each for reference in _defined.valuerefs() if (each := reference()) is not None]


def is_namesake(callee: Any, recorded_home: str) -> bool:
    """Whether a recorded call was to another task or workflow that has the callee's name.

    If nothing exists at the recorded home, the callee is taken to have moved from there.
    """
    if not recorded_home or not callee._home or recorded_home == callee._home:
        return False
    module = getattr(callee, "__module__", "")
    return any(
        # One file may be loaded twice, as a script and by its package's name.
        other.__module__ == module or file_of(other.__module__) != file_of(module)
        for other in defined()
        if (other.name, other._home) == (callee.name, recorded_home)
    )


def file_of(module: str) -> str:
    """Identifies a module's file, whether the file was run as a script or imported."""
    return getattr(sys.modules.get(module), "__file__", None) or module


def code_digest(function: Callable[..., Any]) -> str:
    """A digest that changes with any edit that could change what the function does.

    It covers the function's file, the application's files that this imports, directly or not, and
    the versions of the libraries that they import. It is empty if those cannot be determined.
    """
    home = home_of(function)
    function, bound = _unbound(function)
    sources = home and _sources_digest(getattr(function, "__module__", ""))
    line = getattr(getattr(function, "__code__", None), "co_firstlineno", 0)
    flags = [value for value in bound if type(value) in (bool, float)]
    return sources and digest(home, str([line, *flags]), sources, size=6)


@functools.cache
def _sources_digest(module: str) -> str:
    found = sources_of([module])
    loaded = (getattr(sys.modules.get(name), "__dict__", {}) for name in sorted(found.libraries))
    versions = [str(each["__version__"]) for each in loaded if each.get("__version__")]
    return found.digest and digest(found.digest, *versions)
