"""Reading a reducer's code, to see whether it can change the items of its arguments.

Copying each item of a long history at each step is slow, and the commonest reducers, such as
`a + b` or one that skips known ids, plainly do not need it. Whenever the code leaves a doubt, the
answer is that it can, which costs only time.
"""

from __future__ import annotations

import dis
import functools
import operator
from collections.abc import Callable, Iterator
from itertools import repeat
from types import CodeType, FunctionType
from typing import Any

import attrs

from tercet.graph._model.copy_on_read import ATOMS
from tercet.graph._model.messages import Message

CONTAINERS = (list, dict, set, Message)
_PURE = (operator.add, operator.or_, operator.and_, operator.concat, max, min)
_BUILTINS = frozenset({"dict", "hasattr", "isinstance", "len", "list", "set", "str", "tuple"})
_WHOLE_METHODS = frozenset({"add", "append", "copy", "extend", "insert", "union", "update"})
#: These functions, methods and instructions hand out the items of a container.
_ITEM_BUILTINS = frozenset({"all", "any", "enumerate", "range", "reversed", "sorted", "zip"})
_ITEM_METHODS = frozenset({"get", "items", "keys", "pop", "values"})
_ITEM_INSTRUCTIONS = ("SUBSCR", "ITER", "UNPACK")
#: An object with none of these can be changed only through its attributes.
_CONTAINER_LIKE = {*_WHOLE_METHODS, *_ITEM_METHODS, "__getitem__", "__iadd__", "__ior__"} - {"copy"}


@attrs.frozen
class _Usage:
    """What a function's code names, and whether it gets hold of any item of a container."""

    globals: frozenset[str]
    attributes: frozenset[str]
    takes_items: bool


def is_pure(function: Any) -> bool:
    """Whether it is known never to change its arguments."""
    return any(function is each for each in _PURE) or getattr(function, "is_pure", None) is True


def shallow_copies_suffice(reducer: Callable[..., Any], *arguments: Any) -> bool:
    """Whether all that this call could change is the outermost of its `CONTAINERS`."""
    if type(reducer) is not FunctionType or (usage := _usage(reducer.__code__)) is None:
        return False
    space = reducer.__globals__
    for name in usage.globals:
        if not (is_pure(space[name]) if name in space else name in _BUILTINS | _ITEM_BUILTINS):
            return False
    reached = []
    for argument in arguments:
        if type(argument) not in CONTAINERS:
            reached.append(argument)
        elif usage.takes_items:
            reached += argument
            reached += argument.values() if isinstance(argument, dict) else ()
    kinds = set(map(type, reached)) - ATOMS
    # `dict(model)` holds a pydantic model's own values.
    ways_in = _CONTAINER_LIKE | ({"__iter__"} if "dict" in usage.globals else set())
    if any(hasattr(kind, name) for kind in kinds for name in ways_in):
        return False
    return all(
        ATOMS.issuperset(map(type, map(getattr, reached, repeat(name), repeat(None))))
        for name in usage.attributes
    )


@functools.lru_cache(maxsize=256)
def _usage(code: CodeType) -> _Usage | None:
    """None if the code sets an attribute, or has a way to reach code that it does not name."""
    if code.co_freevars or code.co_argcount != 2 or code.co_kwonlyargcount:
        return None
    names: set[str] = set()
    attributes: set[str] = set()
    takes_items = False
    for step in _instructions(code):
        if step.opname == "LOAD_GLOBAL":
            names.add(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            attributes.add(step.argval)
        elif step.opcode in dis.hasname or step.opname.startswith("MATCH"):
            return None
        elif step.argrepr == "[]" or any(word in step.opname for word in _ITEM_INSTRUCTIONS):
            takes_items = True
    attributes -= _WHOLE_METHODS
    takes_items = takes_items or bool(attributes or names & _ITEM_BUILTINS)
    # No item has a method of a container, so only the other names can lead inside an item.
    return _Usage(frozenset(names), frozenset(attributes - _ITEM_METHODS), takes_items)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of its comprehensions and inner functions too."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
