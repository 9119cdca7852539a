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
#: The kind of an edit that has changed the order of a dict's keys, or has deleted some.
ORDER = "order"


class Edit(NamedTuple):
    #: A digest of the place, and for an item that was added to a list, of that item.
    kind: str
    #: The place, for people to read.
    where: str
    #: The path, and lists of the old and of the new value, each of which is empty if there is none.
    #: Then, for each shared object in the old value, its path and that of another place with it.
    #: For `ORDER`, the dict's path, that word and the old keys. None if they cannot be stored.
    stored: list[Any] | None
    #: The id of the object that has changed.
    holder: int


class EditFinder:
    def __init__(self, root: object) -> None:
        self._root = root
        self._last = Snapshot(root, None)
        #: How many values the last snapshot had.
        self.size = 0
        #: The ids of the objects that it looked into.
        self.holders: set[int] = set()

    def reset(self) -> None:
        seen: dict[int, Snapshot] = {}
        self._last = snapshot_of(self._root, self._root, seen)
        self.size = 1 + sum(len(each.parts or ()) for each in seen.values())
        self.holders = {key for key, each in seen.items() if each.parts is not None}

    def take(self) -> list[Edit]:
        """What has changed since the last `take` or `reset`."""
        before = self._last
        self.reset()
        found = list(_differences(before, self._last, [], set()))
        homes = Comparison(before, self._last).homes if found else {}
        return [self._edit(before, path, new, homes) for path, *new in found]

    def _edit(self, before: Snapshot, path: Path, new: list[Any], homes: dict[int, Path]) -> Edit:
        found, place, is_item, holder = [before], [], False, 0
        for key in path:
            holder = id(found[0].value)
            is_item = isinstance(found[0].value, list | deque)
            place.append(None if is_item else key)
            parts = found[0].parts or {}
            found = [parts[key]] if key in parts else []
        is_order = len(new) > 1
        stored: list[Any] | None = [path, *(new if is_order else [[it.value for it in found], new])]
        try:
            codec.dump(stored, Any, current_secrecy())
            added = codec.dump(new, Any, codec.NOT_STORED) if is_item and not found else None
        except (CodecError, LimitExceeded):
            stored = added = None
        if is_order:
            return Edit(ORDER, "", stored, id(found[0].value))
        if stored and found:
            stored += _links(found[0], path, homes)
        kind = digest(_VARYING.sub("", f"{place}{added}"))
        return Edit(kind, place_of(self._root, path), copy.deepcopy(stored), holder)


def _differences(
    old: Snapshot, new: Snapshot, path: Path, seen: set[tuple[int, int]]
) -> Iterator[list[Any]]:
    """Each path that has another value, followed by that value unless it has been deleted.

    Before the changes inside a dict may come its path, `ORDER` and its old keys.
    """
    is_same_collection = type(old.value) is type(new.value) and type(old.value) in (list, dict)
    if not (is_same(old.value, new.value) or is_same_collection):
        yield [path, new.value]
    elif old.parts is not None and new.parts is not None and (id(old), id(new)) not in seen:
        seen.add((id(old), id(new)))
        if isinstance(old.value, dict) and [*new.parts][: len(old.parts)] != [*old.parts]:
            yield [path, ORDER, [*old.parts]]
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


def spot_of(stored: list[Any]) -> str:
    """Where an edit is. All that are added to one collection are in one spot."""
    path, old, *_ = stored
    return _VARYING.sub("", str(path if old else path[:-1]))


def adds(stored: list[Any]) -> bool:
    """Whether an edit appends to a list or adds to a number."""
    path, old, new, *_ = stored
    is_number = bool(new) and all(type(each) in (int, float) for each in (*old, *new))
    return is_number or (not old and type(path[-1]) is int and new != [True])


def redo(root: object, stored: list[Any]) -> bool:
    """Make an edit that has been undone. False if later changes are in the way."""
    path, old, new, *_ = stored
    return undo(root, [path, new, old])


def undo(root: object, stored: list[Any]) -> bool:
    """Take back an edit. False if later changes are in the way."""
    path, old, new, *links = copy.deepcopy(stored)
    values = follow(root, path)
    if old == ORDER:
        if values[len(path) :] and isinstance(target := values[-1], dict):
            # Keys that others have added since come last.
            for key in dict.fromkeys([*(each for each in new if each in target), *target]):
                target[key] = target.pop(key)
        return True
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
