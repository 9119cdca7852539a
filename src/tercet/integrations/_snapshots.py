"""The state of an object at one moment, and how to find or put a value at a place in it."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple

from tercet._errors import CodecError, LimitExceeded
from tercet._journal import codec
from tercet._journal.commands import digest
from tercet.integrations._parts import FIELDS_SET, parts_of

_SCALARS = (str, int, float)


class Snapshot(NamedTuple):
    value: Any
    #: None for a value that is not looked into.
    parts: dict[Any, Snapshot] | None


def snapshot_of(value: object, root: object, seen: dict[int, Snapshot] | None = None) -> Snapshot:
    """`seen` has the snapshots so far by id, so that a shared object is visited once."""
    if type(value) in _SCALARS:
        return Snapshot(value, None)
    seen = {} if seen is None else seen
    if id(value) not in seen:
        # Inside the value, a reference back to it is not looked into.
        seen[id(value)] = Snapshot(value, None)
        if (parts := parts_of(value, root)) is not None:
            inside = {key: snapshot_of(part, root, seen) for key, part in parts.items()}
            seen[id(value)] = Snapshot(value, inside)
    return seen[id(value)]


def is_same(one: object, other: object) -> bool:
    return one is other or (type(one) in _SCALARS and type(one) is type(other) and one == other)


def has_identity(snapshot: Snapshot) -> bool:
    """Whether it matters that two places hold this very value, and not equal ones."""
    value = snapshot.value
    if value is None or isinstance(value, tuple):
        return False
    hashing: object = type(value).__hash__
    return snapshot.parts is not None or hashing in (None, object.__hash__)


def fingerprint_of(snapshot: Snapshot, known: dict[int, str] | None = None) -> str:
    if snapshot.parts is not None:
        known = {} if known is None else known
        if id(snapshot) not in known:
            parts = snapshot.parts.items()
            pairs = (fingerprint_of(Snapshot(k, None)) + fingerprint_of(v, known) for k, v in parts)
            known[id(snapshot)] = digest(*sorted(pairs))
        return known[id(snapshot)]
    try:
        return codec.fingerprint(codec.dump(snapshot.value, Any, codec.NOT_STORED))
    except (CodecError, LimitExceeded):
        return "?"


def find(target: Any, key: Any, root: object) -> list[Any]:
    """A list of the part of `target` that has this key, or an empty list."""
    if isinstance(target, dict | set):
        return [isinstance(target, set) or target[key]] if key in target else []
    if isinstance(target, list | deque | tuple):
        return [target[key]] if key < len(target) else []
    # Not `getattr`, which would take a default in the class for a value in the object.
    parts = parts_of(target, root) or {}
    return [parts[key]] if key in parts else []


def follow(root: object, path: list[Any]) -> list[Any]:
    """`root`, and each value on the path from there. It stops short if one is missing."""
    values = [root]
    for key in path:
        if not (found := find(values[-1], key, root)):
            break
        values += found
    return values


def put(holders: list[Any], path: list[Any], new: list[Any]) -> None:
    """Put the value in `new` at a path, or delete what is there. `holders` are from `follow`."""
    target, key = holders[len(path) - 1], path[-1]
    if isinstance(target, tuple):
        items = [*target[:key], *new, *target[key + 1 :]]
        put(holders, path[:-1], [tuple.__new__(type(target), items)])
    elif isinstance(target, set):
        (target.add if new else target.remove)(key)
    elif isinstance(target, list | deque) and key >= len(target):
        target.extend(new)
    elif isinstance(target, dict | list | deque):
        target.__setitem__(key, *new) if new else target.__delitem__(key)
    elif hasattr(target, "__pydantic_extra__") and key not in (*vars(target), FIELDS_SET):
        setattr(target, key, *new) if new else delattr(target, key)
    else:
        # The class's own `__setattr__` may refuse the value or copy it.
        object.__setattr__(target, key, *new) if new else object.__delattr__(target, key)


def place_of(root: object, path: list[Any]) -> str:
    return type(root).__name__ + "".join(
        f".{k}" if isinstance(k, str) else f"[{k!r}]" for k in path
    )
