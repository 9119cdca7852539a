"""The application's source files that a workflow depends on, and a digest of them.

Imports are found in the text of each file, and among its globals, so the result does not depend on
which functions the process happens to have called so far. Nothing is imported here.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import re
import sys
import sysconfig
import time
from collections.abc import Collection, Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from tercet._journal.commands import digest

_IMPORT = re.compile(
    rb"^[ \t]*(?:from[ \t]+([.\w]+)[ \t]+)?import[ \t]+(\([^)]*\)|[\w.*, \t]+)", re.MULTILINE
)
_IMPORT_CALL = re.compile(rb"(?:import_module|__import__)\(\s*[\"']([.\w]+)[\"']")
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
#: A file that was modified after this time may differ from the code that the process has loaded.
STARTED = time.time()


class Sources(NamedTuple):
    #: It is empty if there is no file, or if one may have changed since it was imported.
    digest: str
    #: The names of the application's modules, and of the libraries that these import.
    modules: frozenset[str]
    libraries: frozenset[str]


class _Module(NamedTuple):
    file: str = ""
    #: Where its submodules are, if it is a package.
    folders: Sequence[str] = ()


def sources_of(modules: Collection[str]) -> Sources:
    """These modules, and the application's modules that they import, directly or not."""
    own = {name for name in modules if name.partition(".")[0] not in ("tercet", "")}
    # The application may itself be installed among the libraries.
    return _read(frozenset({name for name in own if not _is_library(name)} or own))


@functools.cache
def _read(first: frozenset[str]) -> Sources:
    packages = {name.partition(".")[0] for name in first}
    todo, seen, libraries, hashes = list(first), set(first), set(), set()
    is_current = True
    while todo:
        name = todo.pop()
        top = name.partition(".")[0]
        if top not in packages and (top == "tercet" or _is_library(top)):
            libraries.add(top)
            seen.remove(name)
            continue
        module = _find(name)
        try:
            source = Path(module.file).read_bytes()
            is_current &= not STARTED < Path(module.file).stat().st_mtime <= time.time()
        except OSError:
            is_current &= name not in first
            continue
        # A checkout on Windows may have other line endings.
        hashes.add(hashlib.blake2b(source.replace(b"\r\n", b"\n")).hexdigest())
        found = set(_imported(name, module, source)) - seen
        seen |= found
        todo += found
    summed = digest(*sorted(hashes), size=5) if hashes and is_current else ""
    return Sources(summed, frozenset(seen), frozenset(libraries))


def _is_library(name: str) -> bool:
    module = _find(name)
    return (module.file or next(iter(module.folders), _LIBRARIES[0])).startswith(_LIBRARIES)


def _find(name: str) -> _Module:
    if (module := sys.modules.get(name)) is not None:
        known = getattr(module, "__dict__", {})
        return _Module(known.get("__file__") or "", list(known.get("__path__", ())))
    parent, _, last = name.rpartition(".")
    # By its last name alone, since otherwise a namespace package looks for its imported parent.
    spec = PathFinder.find_spec(last, _find(parent).folders if parent else None)
    if spec is None:
        return _Module()
    return _Module(spec.origin or "", list(spec.submodule_search_locations or ()))


def _imported(name: str, module: _Module, source: bytes) -> Iterator[str]:
    """The names that may be modules which this one imports."""
    package = name if module.folders else name.rpartition(".")[0]
    package = getattr(sys.modules.get(name), "__package__", None) or package
    if package:
        yield package
    if not module.folders:
        # A package's attributes depend on what else has been imported, so they are left out.
        values = list(getattr(sys.modules.get(name), "__dict__", {}).values())
        yield from (each.__name__ for each in values if type(each) is ModuleType)
    called = [(origin, b"") for origin in _IMPORT_CALL.findall(source)]
    for origin, listed in _IMPORT.findall(source) + called:
        names = re.findall(r"(?:^\(?|,|\n)\s*(\w[\w.]*)", listed.decode(errors="replace"))
        if not origin:
            yield from names
            continue
        with contextlib.suppress(ImportError):
            yield (parent := importlib.util.resolve_name(origin.decode(), package))
            if not _is_library(parent) or parent.partition(".")[0] == name.partition(".")[0]:
                yield from (f"{parent}.{each}" for each in names if _find(parent).folders)
