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
_OPERATORS = "add and floordiv lshift matmul mod mul or pow rshift sub truediv xor"
#: An object with none of these can be changed only through its attributes.
_CONTAINER_LIKE = frozenset(
    {*_WHOLE_METHODS, *_ITEM_METHODS, "__delitem__", "__getitem__", "__setitem__"}
    | {f"__i{name}__" for name in _OPERATORS.split()}
) - {"copy"}


@attrs.frozen
class _Usage:
    """What a function's code names, and whether it gets hold of any item of a container."""

    globals: frozenset[str]
    #: The attributes that it reads: those that are named like a container's methods, and the rest.
    methods: frozenset[str]
    attributes: frozenset[str]
    takes_items: bool
    #: Whether it may take an item's own values by iterating over that item.
    iterates_items: bool
    #: The places of the arguments that it iterates over.
    loops_over: frozenset[int]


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
    if any(hasattr(kind, name) for kind in kinds for name in _CONTAINER_LIKE):
        return False
    if any(map(callable, reached)):
        return False
    # Iterating over a pydantic model gives its own values.
    looped = {type(arguments[place]) for place in usage.loops_over}
    iterated = kinds if usage.iterates_items else looped & kinds
    if any(hasattr(kind, "__iter__") for kind in iterated):
        return False
    # An object may have a field that is named like a container's method, such as `items`.
    names = {*usage.attributes, *(usage.methods if kinds else ())}
    if all(callable(getattr(kind, "copy", None)) for kind in kinds):
        names.discard("copy")
    return all(
        ATOMS.issuperset(map(type, map(getattr, reached, repeat(name), repeat(None))))
        for name in names
    )


@functools.lru_cache(maxsize=256)
def _usage(code: CodeType) -> _Usage | None:
    """None if the code sets an attribute, or has a way to reach code that it does not name."""
    if code.co_freevars or code.co_argcount != 2 or code.co_kwonlyargcount:
        return None
    names: set[str] = set()
    attributes: set[str] = set()
    takes_items = iterates_items = False
    parameters, loops_over = code.co_varnames[:2], set()
    # From Python 3.15 on, these come between a comprehension's iterable and its `GET_ITER`.
    setting_up = ("SWAP", "LOAD_FAST_AND_CLEAR", "BUILD_LIST", "BUILD_SET", "BUILD_MAP")
    steps = [step for step in _instructions(code) if step.opname not in setting_up]
    for before, step in zip([steps[0], *steps], steps, strict=False):
        if step.opname == "LOAD_GLOBAL":
            names.add(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            attributes.add(step.argval)
        elif step.opcode in dis.hasname or step.opname.startswith("MATCH"):
            return None
        elif step.argrepr == "[]" or any(word in step.opname for word in _ITEM_INSTRUCTIONS):
            takes_items = True
        if step.opname == "GET_ITER":
            # One instruction may load two variables.
            name = before.argrepr.rpartition(", ")[2]
            if name in parameters:
                loops_over.add(parameters.index(name))
            elif not (before.opname.startswith("CALL") or before.argrepr == "+"):
                iterates_items = True
    methods = attributes & (_WHOLE_METHODS | _ITEM_METHODS)
    takes_items = takes_items or bool(attributes - _WHOLE_METHODS or names & _ITEM_BUILTINS)
    return _Usage(
        frozenset(names),
        frozenset(methods),
        frozenset(attributes - methods),
        takes_items,
        iterates_items or "dict" in names,
        frozenset(loops_over),
    )


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of its comprehensions and inner functions too."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
