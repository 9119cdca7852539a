"""The routes that a node does not declare, as far as its code names them.

A router often just returns "name", with no path map and no hint. A join that did not know of that
route would start without the branch, and would then run a second time for it.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from types import CodeType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tercet.graph._model.definition import Node


def undeclared_routes(node: Node) -> list[str]:
    """The nodes that are named by its routers with no paths, and by its function's `Command`s."""
    body = node.body
    words = {
        word
        for router in body.routers
        if router.ends is None
        for word in _words(router.callee.function)
    }
    if body.callee is not None and not node.destinations:
        own = set(_words(body.callee.function))
        # The name of a keyword argument is one of the code's strings.
        words |= own if "goto" in own else set()
    # A word that is also a state key is more likely to be there for the key.
    return sorted((words & body.nodes) - body.schema.fields.keys())


def _words(function: Callable[..., Any]) -> Iterator[str]:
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
