"""Which of a caller's objects hold an agent's state, and what their parts are.

State is in collections, in dataclasses, attrs classes and pydantic models, and in instances of the
program's own classes. Other objects, such as a library's clients, are not looked into.
"""

from __future__ import annotations

import dataclasses
import functools
import re
import sys
import types
from collections import deque
from typing import Any

import attrs

#: The names of the fields that a pydantic model has been given. It is a part like any other.
FIELDS_SET = "__pydantic_fields_set__"
_MARKER_MODULES = ("abc", "typing")
_CREDENTIAL = re.compile(
    "auth(?!ors?(_|$))|cookie|credential|header|password|secret|token|api_?key"
)


def parts_of(value: Any, root: object) -> dict[Any, Any] | None:
    """By key, index or name, the parts of `root` or of a value in it. None if it has no state."""
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | deque | tuple):
        return dict(enumerate(list(value)))
    if isinstance(value, set):
        return dict.fromkeys(value, True)
    kind: type = type(value)
    if hasattr(kind, "__pydantic_fields__") and not dataclasses.is_dataclass(kind):
        found = {FIELDS_SET: value.model_fields_set} | vars(value)
        found |= (value.__pydantic_extra__ or {}) | (value.__pydantic_private__ or {})
    elif _is_record(kind) or kind is types.SimpleNamespace or is_own(value, root):
        # This is the `__dict__`, or a pair of that and the slots.
        state: Any = object.__getstate__(value)
        pair = state if isinstance(state, tuple) else (state, None)
        found = {**(pair[0] or {}), **(pair[1] or {})}
    elif value is root:
        found = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    else:
        return None
    return {name: part for name, part in found.items() if not _is_credential(name, part)}


def is_own(value: object, root: object) -> bool:
    """Whether the value's class and its bases are the program's own, and not a library's.

    A program may be installed as libraries are. Then the class of `root` shows its package.
    """
    kind: type = type(root)
    package = kind.__module__.partition(".")[0] if _is_record(kind) else ""
    modules = {each.__module__ for each in type(value).__mro__[:-1]}.difference(_MARKER_MODULES)
    return bool(modules) and all(
        module.partition(".")[0] == package or not _is_library(module) for module in modules
    )


def _is_record(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or attrs.has(kind) or hasattr(kind, "__pydantic_fields__")


@functools.cache
def _is_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    package = module.partition(".")[0]
    is_installed = "site-packages" in file or "dist-packages" in file
    return is_installed or package == "tercet" or package in sys.stdlib_module_names


def _is_credential(name: str, value: object) -> bool:
    """A client of the program's own may renew its token, which must stay out of the journal."""
    if not name.startswith("_") or isinstance(value, int):
        return False
    # A collection that is named for keys, such as `_by_key`, is an index.
    is_key = "key" in name.lower() and not isinstance(value, dict | list | set | deque)
    return is_key or bool(_CREDENTIAL.search(name.lower()))
