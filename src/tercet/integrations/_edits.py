"""Changes to an object in a form that can be undone, even after other changes."""

from __future__ import annotations

import copy
import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from tercet._dsl.signatures import current_secrecy
from tercet._errors import CodecError, LimitExceeded
from tercet._journal import codec
from tercet._journal.commands import digest
from tercet.integrations._comparison import Comparison, Path
from tercet.integrations._snapshots import (
    Snapshot,
    fingerprint_of,
    follow,
    has_identity,
    is_same,
    place_of,
    put,
    snapshot_of,
)

#: Times and random ids, which differ when a call makes the same change again.
_VARYING = re.compile(r"[\da-fT:.+-]{8,}")


class Edit(NamedTuple):
    #: A digest of the place, and for an item that was added to a list, of that item.
    kind: str
    #: The place, for people to read.
    where: str
    #: The path, and lists of the old and of the new value, each of which is empty if there is none.
    #: Then, for each shared object in the old value, its path and that of another place with it.
    #: None if they cannot be stored.
    stored: list[Any] | None


class EditFinder:
    def __init__(self, root: object) -> None:
        self._root = root
        self._last = Snapshot(root, None)
        #: How many values the last snapshot had.
        self.size = 0

    def reset(self) -> None:
        seen: dict[int, Snapshot] = {}
        self._last = snapshot_of(self._root, self._root, seen)
        self.size = 1 + sum(len(each.parts or ()) for each in seen.values())

    def take(self) -> list[Edit]:
        """What has changed since the last `take` or `reset`."""
        before = self._last
        self.reset()
        found = list(_differences(before, self._last, [], set()))
        homes = Comparison(before, self._last).homes if found else {}
        return [self._edit(before, path, new, homes) for path, *new in found]

    def _edit(self, before: Snapshot, path: Path, new: list[Any], homes: dict[int, Path]) -> Edit:
        found, place, is_item = [before], [], False
        for key in path:
            is_item = isinstance(found[0].value, list | deque)
            place.append(None if is_item else key)
            parts = found[0].parts or {}
            found = [parts[key]] if key in parts else []
        stored: list[Any] | None = [path, [each.value for each in found], new]
        try:
            codec.dump(stored, Any, current_secrecy())
            added = codec.dump(new, Any, codec.NOT_STORED) if is_item and not found else None
        except (CodecError, LimitExceeded):
            stored = added = None
        if stored and found:
            stored += _links(found[0], path, homes)
        kind = digest(_VARYING.sub("", f"{place}{added}"))
        return Edit(kind, place_of(self._root, path), copy.deepcopy(stored))


def _differences(
    old: Snapshot, new: Snapshot, path: Path, seen: set[tuple[int, int]]
) -> Iterator[list[Any]]:
    """Each path that has another value, followed by that value unless it has been deleted."""
    is_same_collection = type(old.value) is type(new.value) and type(old.value) in (list, dict)
    if not (is_same(old.value, new.value) or is_same_collection):
        yield [path, new.value]
    elif old.parts is not None and new.parts is not None and (id(old), id(new)) not in seen:
        seen.add((id(old), id(new)))
        for key, part in new.parts.items():
            if key in old.parts:
                yield from _differences(old.parts[key], part, [*path, key], seen)
            else:
                yield [[*path, key], part.value]
        yield from ([[*path, key]] for key in reversed(old.parts) if key not in new.parts)


def _links(old: Snapshot, path: Path, homes: dict[int, Path]) -> Iterator[list[Path]]:
    if has_identity(old) and id(old.value) in homes:
        yield [path, homes[id(old.value)]]
    else:
        for key, part in (old.parts or {}).items():
            yield from _links(part, [*path, key], homes)


def undo(root: object, stored: list[Any]) -> bool:
    """Take back an edit. False if later changes are in the way."""
    path, old, new, *links = copy.deepcopy(stored)
    values = follow(root, path)
    if len(values) < len(path):
        return False
    target, key, found = values[len(path) - 1], path[-1], values[len(path) :]

    def fingerprint(values: list[Any]) -> str:
        return fingerprint_of(snapshot_of(values[0], root)) if values else ""

    expected, is_list = fingerprint(new), isinstance(target, list | deque)
    if is_list and not old:
        # Others may have added items since, or taken back earlier ones.
        for index in reversed(range(min(key + 1, len(target)))):
            if fingerprint([target[index]]) == expected:
                del target[index]
                return True
        return False
    if is_list and not new and key != len(target):
        return False
    if fingerprint(found) != expected:
        if is_list or not (found and new):
            return False
        if not old and type(found[0]) is type(new[0]) and isinstance(new[0], list | dict | set):
            # Others have added to the new collection too, so only its first items go.
            parts = reversed((snapshot_of(new[0], root).parts or {}).items())
            return all(undo(root, [[*path, each], [], [part.value]]) for each, part in parts)
        if not all(type(each) in (int, float) for each in (*found, *old, *new)):
            return False
        # Others have added to the number too. One that was missing counts as 0.
        old = [found[0] - new[0] + sum(old)]
    put(values, path, old)
    for place, home in links:
        holders, shared = follow(root, place), follow(root, home)[len(home) :]
        if shared and fingerprint(shared) == fingerprint(holders[len(place) :]):
            put(holders, place, shared)
    return True
