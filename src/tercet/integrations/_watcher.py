"""Finding what has changed in an object, and making those changes again.

`_parts` says which objects are looked into. A change is made again only where the old value is
still there, so a replay does not take back later changes to an object that outlives the run.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from tercet._dsl.signatures import current_secrecy
from tercet._errors import CodecError, LimitExceeded
from tercet._journal import codec
from tercet._journal.commands import digest
from tercet.integrations._parts import is_own, parts_of

#: A path of keys, a fingerprint of the old value or "" if there was none, and then the new value
#: unless the key was deleted.
Change: TypeAlias = list[Any]
#: By path, the fingerprint of each value that a replay has put there.
Made: TypeAlias = dict[tuple[Any, ...], str]

_SCALARS = (str, int, float)


class Watcher:
    def __init__(self, root: object) -> None:
        #: The new values that are part of the agent's state and cannot be stored, by their places.
        self.unstorable: dict[str, object] = {}
        self._root = root
        self._last = snapshot_of(root, root)
        self._unrecorded: list[Change] = []

    def take(self) -> list[Change]:
        """The changes that no call has recorded yet."""
        before, self._last = self._last, snapshot_of(self._root, self._root)
        found = compare(before, self._last, [], set())
        changes = [*self._unrecorded, *filter(self._can_be_stored, found)]
        self._unrecorded = []
        return changes

    def repeat(self, changes: list[Change], made: Made, is_recorded: bool = True) -> None:
        """Make changes again. Unless `is_recorded`, the next `take` gives them too."""
        if changes and is_recorded:
            # Calls that are under way may have made changes of their own.
            self._unrecorded = self.take()
        for change in changes:
            make(self._root, change, made)
        if changes and is_recorded:
            self._last = snapshot_of(self._root, self._root)

    def _can_be_stored(self, change: Change) -> bool:
        try:
            codec.dump(change, Any, current_secrecy())
        except CodecError:
            path, root = change[0], self._root
            # A library's client, which a tool has made when it first needed one, is just left out.
            if not isinstance(path[-1], str) or _has_state(snapshot_of(change[-1], root), root):
                self.unstorable[f"the change to {place_of(root, path)}"] = change
            return False
        return True


def place_of(root: object, path: list[Any]) -> str:
    return type(root).__name__ + "".join(
        f".{k}" if isinstance(k, str) else f"[{k!r}]" for k in path
    )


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


def _has_state(snapshot: Snapshot, root: object) -> bool:
    return bool(snapshot.parts) or is_own(snapshot.value, root)


def compare(
    old: Snapshot, new: Snapshot, path: list[Any], seen: set[tuple[int, int]]
) -> Iterator[Change]:
    if type(old.value) in _SCALARS and type(new.value) in _SCALARS and old.value == new.value:
        return
    is_same_collection = type(old.value) is type(new.value) and type(old.value) in (list, dict)
    if old.value is not new.value and not is_same_collection:
        yield [path, fingerprint_of(old), new.value]
    elif old.parts is not None and new.parts is not None and (id(old), id(new)) not in seen:
        seen.add((id(old), id(new)))
        for key, part in new.parts.items():
            if key in old.parts:
                yield from compare(old.parts[key], part, [*path, key], seen)
            else:
                yield [[*path, key], "", part.value]
        # In reverse, so that deleting an item of a list does not move the next to be deleted.
        for key in reversed(old.parts):
            if key not in new.parts:
                yield [[*path, key], fingerprint_of(old.parts[key])]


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


def make(root: object, change: Change, made: Made) -> None:
    (*steps, key), old, *new = change
    target: Any = root
    above = {id(root): Snapshot(root, None)}
    for step in steps:
        if not (found := find(target, step, root)):
            return
        (target,) = found
        above[id(target)] = Snapshot(target, None)

    def fingerprint(values: list[Any]) -> str:
        return fingerprint_of(snapshot_of(values[0], root, dict(above))) if values else ""

    found, path = find(target, key, root), (*steps, key)
    # The change may span another sub-agent's, which has just been made again.
    if fingerprint(found) not in (old, made.get(path)) or not (found or new):
        return
    made[path] = fingerprint(new)
    if isinstance(target, set):
        (target.add if new else target.remove)(key)
    elif isinstance(target, list | deque) and not found:
        target.extend(new)
    elif not isinstance(target, dict | list | deque):
        # A frozen object can only have changed what it caches, which it will compute again.
        with contextlib.suppress(AttributeError):
            setattr(target, key, *new) if new else delattr(target, key)
    elif new:
        target[key] = new[0]
    else:
        del target[key]


def find(target: Any, key: Any, root: object) -> list[Any]:
    """A list of the part of `target` that has this key, or an empty list."""
    if isinstance(target, dict | set):
        return [isinstance(target, set) or target[key]] if key in target else []
    if isinstance(target, list | deque | tuple):
        return [target[key]] if key < len(target) else []
    # Not `getattr`, which would take a default in the class for a value in the object.
    parts = parts_of(target, root) or {}
    return [parts[key]] if key in parts else []
