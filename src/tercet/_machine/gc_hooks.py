"""Callbacks for garbage collection that run no Python code in threads that do not need them.

Python code in a collection lets another thread run, at a point where C code may not expect that.
On CPython 3.11.7, for one, it makes `ast.parse` raise `SystemError` if two threads call it at once.
"""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable
from typing import Any, TypeAlias, cast

Callback: TypeAlias = Callable[[str, dict[str, int]], object]


class _Hook(threading.local):
    """Calling it calls this thread's `function`, by way of C code alone."""

    #: The default is just a C function of two arguments that has no effect.
    function: Any = operator.is_
    __call__ = property(operator.attrgetter("function"))


_hooks: list[tuple[_Hook, Callback]] = []


def where_enabled(callback: Callback) -> Callback:
    """Wrap a callback so that it is called only in the threads that have called `enable`."""
    hook = _Hook()
    _hooks.append((hook, callback))
    return cast(Callback, hook)


def enable() -> None:
    if _hooks and _hooks[-1][0].function is operator.is_:
        for hook, callback in _hooks:
            hook.function = callback
