"""Changes to an object in a form that can be undone, even after other changes."""

from __future__ import annotations

import copy
import re
from collections import deque
from typing import Any, NamedTuple

from tercet._dsl.signatures import current_secrecy
from tercet._errors import CodecError, LimitExceeded
from tercet._journal import codec
from tercet._journal.commands import digest
from tercet.integrations import _watcher

#: Times and random ids, which differ when a call makes the same change again.
_VARYING = re.compile(r"[\da-fT:.+-]{8,}")


class Edit(NamedTuple):
    #: A digest of the place, and for an item that was added to a list, of that item.
    kind: str
    #: The place, for people to read.
    where: str
    #: The path, and lists of the old and of the new value, each of which is empty if there is none.
    #: None if they cannot be stored.
    stored: list[Any] | None


class EditFinder:
    def __init__(self, root: object) -> None:
        self._root = root
        self._last = _watcher.Snapshot(root, None)
        #: How many values the last snapshot had.
        self.size = 0

    def reset(self) -> None:
        seen: dict[int, _watcher.Snapshot] = {}
        self._last = _watcher.snapshot_of(self._root, self._root, seen)
        self.size = 1 + sum(len(each.parts or ()) for each in seen.values())

    def take(self) -> list[Edit]:
        """What has changed since the last `take` or `reset`."""
        before = self._last
        self.reset()
        changes = _watcher.compare(before, self._last, [], set())
        return [self._edit(before, path, new) for path, _, *new in changes]

    def _edit(self, before: _watcher.Snapshot, path: list[Any], new: list[Any]) -> Edit:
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
        kind = digest(_VARYING.sub("", f"{place}{added}"))
        return Edit(kind, _watcher.place_of(self._root, path), copy.deepcopy(stored))


def undo(root: object, stored: list[Any]) -> bool:
    """Take back an edit. False if later changes are in the way."""
    (*steps, key), old, new = copy.deepcopy(stored)
    target: Any = root
    for step in steps:
        if not (above := _watcher.find(target, step, root)):
            return False
        (target,) = above

    def fingerprint(values: list[Any]) -> str:
        return _watcher.fingerprint_of(_watcher.snapshot_of(values[0], root)) if values else ""

    found, expected = _watcher.find(target, key, root), fingerprint(new)
    is_list = isinstance(target, list | deque)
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
        values = [*found, *old, *new]
        if is_list or len(values) < 3 or not all(type(each) in (int, float) for each in values):
            return False
        # Others have added to the number too.
        old = [found[0] - new[0] + old[0]]
    _watcher.make(root, [[*steps, key], fingerprint(found), *old], {})
    return True
