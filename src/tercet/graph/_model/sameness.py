"""Whether one value can stand in for another, so that writing it would change nothing.

`==` does not answer that. It ignores a time zone, the places of a `Decimal`, the order of a dict
and whatever a class leaves out of its `__eq__`, and an array's gives no single answer. Two values
are the same only if they would be stored alike.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from tercet._dsl.context import CURRENT, WorkflowContext
from tercet._dsl.runtime import marked
from tercet._journal import codec
from tercet._journal.commands import digest
from tercet.graph._model.copy_on_read import ATOMS, IMMUTABLE, ListView, View, is_model, stored_form
from tercet.graph._model.messages import Message


def same(left: Any, right: Any, by_identity: bool = False) -> bool:
    """Whether two values would be stored alike. It never raises.

    With `by_identity`, a mutable object is the same only as itself. That is for a graph with no
    checkpointer, whose nodes share such objects with their caller.
    """
    try:
        return _same(left, right, by_identity)
    except RecursionError:
        return False


def _same(left: Any, right: Any, by_identity: bool) -> bool:
    if left is right:
        return True
    if type(left) is ListView or type(left) is View:
        left = left._plain_()
    kind = type(left)
    if kind is not type(right):
        return False
    if kind in ATOMS:
        # The text of a float tells -0.0 from 0.0, and is the same for each NaN.
        return repr(left) == repr(right) if kind is float else bool(left == right)
    if kind is list or kind is tuple:
        return len(left) == len(right) and _same_items(left, right, by_identity)
    if kind is dict or kind is Message:
        return (
            len(left) == len(right)
            and _same_items(left, right, by_identity)
            and _same_items(left.values(), right.values(), by_identity)
        )
    if kind is set or kind is frozenset:
        if set(map(id, left)) == set(map(id, right)):
            return True
    elif by_identity and not isinstance(left, IMMUTABLE):
        return False
    elif is_model(left) and _same(_parts(left), _parts(right), by_identity):
        # Several times quicker than storing both, and the usual case in a history of messages.
        return True
    data = stored_form(left)
    return data is not None and codec.to_text(data) == codec.to_text(stored_form(right))


def _same_items(left: Any, right: Any, by_identity: bool) -> bool:
    return all(map(operator.is_, left, right)) or all(
        _same(one, other, by_identity) for one, other in zip(left, right, strict=True)
    )


def _parts(model: Any) -> list[Any]:
    given = sorted(model.__pydantic_fields_set__)
    return [vars(model), model.__pydantic_extra__, model.__pydantic_private__, given]


class Digest(NamedTuple):
    """Stands for a value that is no longer in memory, so that a write can be compared with it."""

    text: str

    @classmethod
    def of(cls, value: Any) -> Digest:
        if type(value) is Digest:
            return value
        return cls(digest(codec.to_text(stored_form([value])), size=8))


def same_write(left: Any, right: Any, by_identity: bool = False) -> bool:
    """`same`, for a decision that a replay makes again.

    Version 1 of the machine's rules compared writes with `==`. Its journals replay as they were
    written, and the steps that are added to them follow `same`.
    """
    if type(left) is Digest:
        return left == Digest.of(right)
    answer = same(left, right, by_identity)
    if began_in_version_1() and answer != _equal(left, right) and not marked("same writes"):
        return not answer
    return answer


def follows_rule(name: str) -> bool:
    """False only in the replay of a step that was taken before there was a rule with this name."""
    return not isinstance(CURRENT.get(), WorkflowContext) or marked(name)


def began_in_version_1() -> bool:
    """Whether this is the workflow code of a run that began under version 1 of the rules."""
    context = CURRENT.get()
    return isinstance(context, WorkflowContext) and context.shared.versions["machine"] == 1


def _equal(left: Any, right: Any) -> bool:
    """Equal, and of the same types throughout lists, tuples and the values of dicts."""
    if left is right:
        return True
    kind = type(left)
    if kind is not type(right):
        return False
    try:
        if kind is list or kind is tuple:
            return len(left) == len(right) and all(map(_equal, left, right))
        if kind is dict:
            return list(left) == list(right) and all(map(_equal, left.values(), right.values()))
        return (left == right) is True
    except Exception:
        return False
