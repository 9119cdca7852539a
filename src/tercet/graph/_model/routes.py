"""Reading the strings in a function's code, to find the routes that a node does not declare.

A router often just returns "name", with no path map and no hint. A join that did not know of that
route would start without the branch, and would then run a second time for it.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any


def strings_in(function: Callable[..., Any]) -> Iterator[str]:
    """The strings in a function's own code, and those in the global constants that it names."""
    function = inspect.unwrap(function)
    if (code := getattr(function, "__code__", None)) is None:
        return
    values: list[Any] = [code]
    while values:
        value = values.pop()
        if isinstance(value, str):
            yield str.__str__(value)
        elif isinstance(value, (tuple, frozenset)):
            values += value
        elif isinstance(value, CodeType):
            values += value.co_consts
            named = [function.__globals__.get(name) for name in value.co_names if name.isupper()]
            values += [each for each in named if isinstance(each, str)]
