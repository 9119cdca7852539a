"""Finding what has changed in an object, and making those changes again.

`_parts` says which objects are looked into. A change is made again only where the old value is
still there, so a replay does not take back later changes to an object that outlives the run.
"""

from __future__ import annotations

import itertools
from typing import Any, TypeAlias

from tercet._dsl.signatures import current_secrecy
from tercet._errors import CodecError
from tercet._journal import codec
from tercet.integrations._comparison import Change, Comparison, Path
from tercet.integrations._parts import is_own
from tercet.integrations._snapshots import (
    Snapshot,
    fingerprint_of,
    follow,
    is_same,
    place_of,
    put,
    snapshot_of,
)

#: By path, each value that a replay has put there, in a list that is empty if it has deleted one.
Made: TypeAlias = dict[tuple[Any, ...], list[Any]]


class Watcher:
    def __init__(self, root: object) -> None:
        #: The new values that are part of the agent's state and cannot be stored, by their places.
        self.unstorable: dict[str, object] = {}
        self._root = root
        self._last = snapshot_of(root, root)
        self._unrecorded: list[Change] = []

    def take(self) -> list[Change]:
        """The changes that no call has recorded yet. An empty one divides two comparisons."""
        before, self._last = self._last, snapshot_of(self._root, self._root)
        found = list(filter(self._can_be_stored, Comparison(before, self._last).changes()))
        earlier, self._unrecorded = self._unrecorded, []
        return [*earlier, [], *found] if earlier and found else earlier or found

    def repeat(self, changes: list[Change], made: Made, is_recorded: bool = True) -> None:
        """Make changes again. Unless `is_recorded`, the next `take` gives them too."""
        if changes and is_recorded:
            # Calls that are under way may have made changes of their own.
            self._unrecorded = self.take()
        for is_comparison, group in itertools.groupby(changes, bool):
            if is_comparison:
                repetition = _Repetition(self._root, made)
                for change in group:
                    repetition.make(*change)
        if changes and is_recorded:
            self._last = snapshot_of(self._root, self._root)

    def _can_be_stored(self, change: Change) -> bool:
        try:
            codec.dump(change, Any, current_secrecy())
        except CodecError:
            path, root = change[0], self._root
            if change[5:]:
                # An object that has moved need not be stored.
                del change[5:]
                return self._can_be_stored(change)
            # A library's client, which a tool has made when it first needed one, is just left out.
            last = snapshot_of(change[-1], root)
            if last.parts or is_own(last.value, root) or not isinstance(path[-1], str):
                self.unstorable[f"the change to {place_of(root, path)}"] = change
            return False
        return True


class _Repetition:
    """Makes the changes that one comparison has found."""

    def __init__(self, root: object, made: Made) -> None:
        self._root = root
        self._made = made
        #: By id, the state of each object before these changes.
        self._before: dict[int, Snapshot] = {}
        self._start = snapshot_of(root, root, self._before)

    def make(self, path: Path, old: str, *new: Any) -> None:
        values = follow(self._root, path)
        if len(values) < len(path):
            return
        found = values[len(path) :]
        if len(new) > 1 and new[0] == "order":
            for key in new[1]:
                if found and isinstance(found[0], dict) and key in found[0]:
                    found[0][key] = found[0].pop(key)
            return
        value = self._resolve(*new) if len(new) > 1 else list(new)
        if (value or (found and not new)) and self._may_replace(path, found, old):
            self._made[tuple(path)] = value
            put(values, path, value)

    def _may_replace(self, path: Path, found: list[Any], old: str) -> bool:
        # The change may span another sub-agent's, which has just been made again.
        made = self._made.get(tuple(path))
        if made is not None and len(made) == len(found) and all(map(is_same, made, found)):
            return True
        if not found:
            return not old
        # The earlier of these changes may have reached the old value by another path.
        before = self._before.get(id(found[0])) or snapshot_of(found[0], self._root)
        return fingerprint_of(before) == old

    def _resolve(self, how: str, source: Path, fingerprint: str = "", *stored: Any) -> list[Any]:
        """A list of the object that a change refers to, or an empty list."""
        if how == "link":
            return follow(self._root, source)[len(source) :]
        origin: Snapshot | None = self._start
        for key in source:
            origin = origin and (origin.parts or {}).get(key)
        if origin is None or fingerprint_of(origin) != fingerprint:
            return list(stored)
        if how == "move":
            return [origin.value]
        items = {key: part.value for key, part in (origin.parts or {}).items()}
        return [items if isinstance(origin.value, dict) else list(items.values())]
