"""Checking a batch's operations, and testing values and namespaces against them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from tercet._errors import InvalidArgument
from tercet.store.base import (
    GetOp,
    ListNamespacesOp,
    MatchCondition,
    NamespacePath,
    Op,
    PutOp,
    SearchOp,
    checked_namespace,
)

_ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
_OPERATORS = ["$eq", "$ne", *_ORDERINGS]
_OPS: dict[str, Any] = {each.__name__: each for each in (GetOp, SearchOp, PutOp, ListNamespacesOp)}


def checked(given: Any) -> Op:
    """The operation in its normal form. Libraries that are built on LangGraph pass its classes."""
    if not isinstance(given, tuple) or type(given).__name__ not in _OPS:
        raise InvalidArgument(f"A batch takes {', '.join(_OPS)}; got {given!r:.80}.")
    op: Op = _OPS[type(given).__name__](*given)
    if isinstance(op, GetOp):
        return op._replace(namespace=checked_namespace(op.namespace), key=str(op.key))
    if isinstance(op, PutOp):
        if not isinstance(op.value, Mapping | None):
            raise InvalidArgument(f"An item's value is a dict; got {op.value!r:.80}.")
        check_minutes(op.ttl, "ttl")
        namespace = checked_namespace(op.namespace, of_item=True)
        return op._replace(namespace=namespace, key=str(op.key))
    for name in ("limit", "offset", "max_depth"):
        count = getattr(op, name, 0)
        if not (isinstance(count, int) and count >= 0) and (name, count) != ("max_depth", None):
            raise InvalidArgument(f"{name} is a whole number, 0 or more; got {count!r}.")
    if isinstance(op, SearchOp):
        if not isinstance(op.filter, Mapping | None):
            raise InvalidArgument(f"A filter is a dict; got {op.filter!r:.80}.")
        if not isinstance(op.query, str | None):
            raise InvalidArgument(f"A query is a str; got {op.query!r:.80}.")
        _check_operators(op.filter)
        return op._replace(namespace_prefix=checked_namespace(op.namespace_prefix))
    conditions = []
    for end, path in op.match_conditions or ():
        if end not in ("prefix", "suffix"):
            raise InvalidArgument(f'A match_type is "prefix" or "suffix"; got {end!r}.')
        conditions.append(MatchCondition(end, checked_namespace(path)))
    return op._replace(match_conditions=tuple(conditions))


def check_minutes(minutes: object, what: str) -> None:
    if minutes is not None and not (isinstance(minutes, int | float) and 0 < minutes < math.inf):
        raise InvalidArgument(f"{what} is a number of minutes above 0, or None; got {minutes!r}.")


def _has_operators(wanted: Mapping[Any, Any]) -> bool:
    return any(isinstance(key, str) and key.startswith("$") for key in wanted)


def _check_operators(wanted: Any) -> None:
    if not isinstance(wanted, Mapping):
        return
    for name, inner in wanted.items():
        if not _has_operators(wanted):
            _check_operators(inner)
        elif name not in _OPERATORS:
            raise InvalidArgument(f"A filter has no operator {name!r}. It has {_OPERATORS}.")


def matches(value: Any, wanted: Any) -> bool:
    """Whether a value passes a filter."""
    if isinstance(wanted, list | tuple):
        is_alike = isinstance(value, list | tuple) and len(value) == len(wanted)
        return is_alike and all(map(matches, value, wanted))
    if not isinstance(wanted, Mapping):
        return bool(value == wanted)
    if _has_operators(wanted):
        return all(_compare(name, value, bound) for name, bound in wanted.items())
    return isinstance(value, Mapping) and all(
        matches(_field(value, name), inner) for name, inner in wanted.items()
    )


def _field(value: Any, name: Any) -> Any:
    """The field with this name. If there is none, a name such as "address.city" is a path."""
    if not isinstance(value, Mapping):
        return None
    if name in value or not isinstance(name, str) or "." not in name:
        return value.get(name)
    first, rest = name.split(".", 1)
    return _field(value.get(first), rest)


def _compare(name: str, value: Any, bound: Any) -> bool:
    if name not in _ORDERINGS:
        return bool(value == bound) == (name == "$eq")
    try:
        if isinstance(value, str) != isinstance(bound, str):
            value, bound = float(value), float(bound)
        return bool(_ORDERINGS[name](value, bound))
    except (TypeError, ValueError):
        # The item lacks the field, or holds something of another kind there.
        return False


def meets(namespace: NamespacePath, condition: MatchCondition) -> bool:
    step = 1 if condition.match_type == "prefix" else -1
    pairs = zip(namespace[::step], condition.path[::step], strict=False)
    return len(namespace) >= len(condition.path) and all(
        wanted in ("*", label) for label, wanted in pairs
    )
