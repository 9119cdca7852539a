"""The changes that lead from one snapshot of an object to another, with its sharing and order."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterator
from typing import Any, TypeAlias

from tercet.integrations._snapshots import Snapshot, fingerprint_of, has_identity, is_same

#: A path of keys, a fingerprint of the old value or "" if there was none, and then one of these:
#:
#: - nothing, if the key was deleted;
#: - the new value;
#: - "link" and a path: the object that is at that path now;
#: - "move", a path and a fingerprint: the object that was at that path before these changes. Its
#:   new state may follow, for a replay that does not find it there;
#: - "copy" and the same: a new list or dict with the items that that one had;
#: - "order" and keys: those keys go to the end of the dict.
Change: TypeAlias = list[Any]
Path: TypeAlias = list[Any]


class Comparison:
    def __init__(self, old: Snapshot, new: Snapshot) -> None:
        self._old = old
        #: By id, where each object is once the changes so far have been made.
        self.homes: dict[int, Path] = {id(new.value): []}
        #: The places that have another value. Every object that has stayed in its place is found
        #: before these are looked at, so that it is never taken for one that has moved.
        self._changed: deque[Iterator[Change]] = deque()
        self._look_into(old, new, [])

    def changes(self) -> Iterator[Change]:
        while self._changed:
            yield from self._changed.popleft()

    @functools.cached_property
    def _origins(self) -> dict[int, tuple[Path, Snapshot]]:
        """By id, where each object was, and its state then."""
        origins: dict[int, tuple[Path, Snapshot]] = {}
        waiting: deque[tuple[Path, Snapshot]] = deque([([], self._old)])
        while waiting:
            path, snapshot = waiting.popleft()
            known = origins.get(id(snapshot.value))
            # A reference back to an object from inside it has no parts.
            if known is None or (known[1].parts is None and snapshot.parts is not None):
                origins[id(snapshot.value)] = path, snapshot
                parts = (snapshot.parts or {}).items()
                waiting += (([*path, k], v) for k, v in parts if v.parts or has_identity(v))
        return origins

    def _look_into(self, old: Snapshot, new: Snapshot, path: Path) -> None:
        """`new` is the object that `old` is, or a copy of that."""
        if new.parts is None:
            return
        old_parts = (self._origins[id(old.value)][1] if old.parts is None else old).parts or {}
        for key, part in new.parts.items():
            before = old_parts.get(key)
            if before is None or not is_same(before.value, part.value):
                self._changed.append(self._replace(before, part, [*path, key]))
            elif isinstance(part.value, tuple):
                self._look_into(before, part, [*path, key])
            elif has_identity(part) and id(part.value) not in self.homes:
                self.homes[id(part.value)] = [*path, key]
                self._look_into(before, part, [*path, key])
        # In reverse, so that deleting an item of a list does not move the next to be deleted.
        gone = [key for key in reversed(old_parts) if key not in new.parts]
        last: list[Change] = [[[*path, key], fingerprint_of(old_parts[key])] for key in gone]
        if isinstance(new.value, dict) and (keys := _moved_keys(old_parts, new.parts)):
            last.append([path, "", "order", keys])
        if last:
            self._changed.append(iter(last))

    def _replace(self, old: Snapshot | None, new: Snapshot, path: Path) -> Iterator[Change]:
        start = [path, "" if old is None else fingerprint_of(old)]
        kind = type(new.value)
        if (known := self._refer(new, path)) is not None:
            yield [*start, *known, new.value] if known[0] == "move" else [*start, *known]
        elif old is not None and type(old.value) is kind and kind in (list, dict):
            # Only the items that differ are stored.
            origin, before = self._origins[id(old.value)]
            yield [*start, "copy", origin, fingerprint_of(before)]
            self._look_into(before, new, path)
        else:
            yield [*start, new.value]
            yield from self._references_in(new, path)

    def _references_in(self, new: Snapshot, path: Path) -> Iterator[Change]:
        """A stored value comes back as a tree of copies, in which shared objects are put back."""
        for key, part in (new.parts or {}).items():
            if (known := self._refer(part, [*path, key])) is not None:
                yield [[*path, key], fingerprint_of(part), *known]
            elif part.parts:
                yield from self._references_in(part, [*path, key])

    def _refer(self, new: Snapshot, path: Path) -> list[Any] | None:
        """Note that `new` is at `path`. Returns where to find it, unless it is a new object."""
        if not has_identity(new):
            return None
        if id(new.value) in self.homes:
            return ["link", self.homes[id(new.value)]]
        self.homes[id(new.value)] = path
        if id(new.value) not in self._origins:
            return None
        origin, before = self._origins[id(new.value)]
        self._look_into(before, new, path)
        return ["move", origin, fingerprint_of(before)]


def _moved_keys(old: dict[Any, Snapshot], new: dict[Any, Snapshot]) -> list[Any]:
    """The keys to move to the end, once keys have been added and deleted, to get the new order."""
    keys, in_order = list(new), 0
    for key in (*old, *(each for each in new if each not in old)):
        in_order += in_order < len(keys) and keys[in_order] in (key,)
    return keys[in_order:]
