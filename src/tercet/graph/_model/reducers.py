"""Calling a reducer so that it cannot change the values that it is given.

Many reducers edit their first argument and return it. That argument is shared with earlier
checkpoints, with running nodes and, if it is a key's starting value, with every other call. An
update is also folded more than once: to check it, for a router, and for good. So a reducer works on
copies, and whatever it leaves unchanged in its result is swapped for the original again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tercet.graph._model.copy_on_read import ATOMS, isolate
from tercet.graph._model.messages import Message
from tercet.graph._model.purity import CONTAINERS, is_pure, shallow_copies_suffice
from tercet.graph._model.sameness import same

#: By the id of each copy: the copy, which keeps that id in use, and its original.
Copies = dict[int, tuple[Any, Any]]


def call_reducer(reducer: Callable[[Any, Any], Any], old: Any, new: Any) -> Any:
    if (type(old) in ATOMS and type(new) in ATOMS) or is_pure(reducer):
        return reducer(old, new)
    if shallow_copies_suffice(reducer, old, new):
        return reducer(_shallow(old), _shallow(new))
    copies: Copies = {}
    try:
        arguments = _copy(old, copies), _copy(new, copies)
    except RecursionError:
        # Only a live value can contain itself.
        return reducer(_shallow(old), _shallow(new))
    return _restore(reducer(*arguments), copies)


def _shallow(value: Any) -> Any:
    return type(value)(value) if type(value) in CONTAINERS else value


def _copy(value: Any, copies: Copies) -> Any:
    kind = type(value)
    if kind in ATOMS:
        return value
    if kind in (dict, Message) and ATOMS.issuperset(map(type, value.values())):
        clone = kind(value)
    elif kind is list or kind is tuple:
        clone = kind([item if type(item) in ATOMS else _copy(item, copies) for item in value])
    elif kind is dict or kind is Message:
        clone = kind({key: _copy(item, copies) for key, item in value.items()})
    else:
        clone = isolate(value, None)
    copies[id(clone)] = clone, value
    return clone


def _restore(value: Any, copies: Copies) -> Any:
    if id(value) in copies and same(*copies[id(value)]):
        return copies[id(value)][1]
    kind = type(value)
    if kind is list or kind is tuple:
        return kind([item if type(item) in ATOMS else _restore(item, copies) for item in value])
    if kind is dict:
        return {key: _restore(item, copies) for key, item in value.items()}
    return value
