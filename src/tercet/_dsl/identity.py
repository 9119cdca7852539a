"""Telling apart tasks or workflows that share a name, and telling whether code has changed."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import inspect
import re
import sys
import sysconfig
import time
import types
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tercet._journal.commands import digest

#: By `id`, the tasks and workflows that exist in this process.
_defined: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
#: By `id`, what `_describe` gave for each object that still exists.
_descriptions: dict[int, str] = {}

_IMPORT = re.compile(rb"^[ \t]*(?:from|import)[ \t]+([.\w]+)", re.MULTILINE)
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
#: A file that was modified after this time may differ from the code that the process has loaded.
_STARTED = time.time()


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
def _sources_digest(first: str) -> str:
    package = first.partition(".")[0]
    todo, seen, parts = [first], {first}, set()
    while todo:
        name = todo.pop()
        module, top = sys.modules.get(name), name.partition(".")[0]
        file = getattr(module, "__file__", None) or ""
        if top != package and (top == "tercet" or not file or file.startswith(_LIBRARIES)):
            if version := getattr(sys.modules.get(top), "__dict__", {}).get("__version__"):
                parts.add(f"{top} {version}")
            continue
        try:
            source = Path(file).read_bytes()
            if module is None or Path(file).stat().st_mtime > _STARTED:
                return ""
        except OSError:
            return ""
        parts.add(hashlib.blake2b(source).hexdigest())
        found = set(_imported(module, source)) - seen
        seen |= found
        todo += found
    return digest(*sorted(parts))


def _imported(module: types.ModuleType, source: bytes) -> Iterator[str]:
    for name in _IMPORT.findall(source):
        with contextlib.suppress(ImportError):
            yield importlib.util.resolve_name(name.decode(), module.__package__)
    # These are what `from package import module` gives. A package also gets an attribute for each
    # of its modules that anything has imported, so only those that the source names count.
    for name, value in list(vars(module).items()):
        if type(value) is types.ModuleType and name.encode() in source:
            yield value.__name__
