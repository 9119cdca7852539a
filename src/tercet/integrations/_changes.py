"""Recording what a journaled call changes in the caller's objects, such as an agent's `deps`.

Tools commonly keep state in an object that the library hands them. A call whose result is recorded
does not run again, so its changes to that object are recorded too, and are made again in its place.

This looks inside dicts, lists, deques, sets, dataclasses, attrs classes and pydantic models, and at
the public attributes of the outermost object. A new value that cannot be stored, such as a client,
is left out. A change is made again only where the old value is still there, so a replay does not
take back later changes to an object that outlives the run.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import attrs

from tercet._dsl.context import CURRENT
from tercet._dsl.signatures import current_secrecy
from tercet._errors import CodecError, LimitExceeded
from tercet._journal import codec
from tercet._journal.commands import digest
from tercet.integrations._calls import Body

T = TypeVar("T")
#: A path of keys, a fingerprint of the old value or "" if there was none, and then the new value
#: unless the key was deleted.
Change: TypeAlias = list[Any]
#: What the journal holds for a call: its result under "result", and any "changes".
Outcome: TypeAlias = dict[str, Any]

_SCALARS = (str, int, float)
#: By the ids of the caller's context and of an object, the watcher of the calls under way.
_watchers: dict[tuple[int, int], _Watcher] = {}


async def keeping_changes(
    objects: Sequence[object], call: Callable[[Body[Outcome]], Awaitable[Outcome]], body: Body[T]
) -> T:
    """Return the result of `body`, which `call` journals, with its changes made to `objects`."""
    has_run = False

    async def recorded() -> Outcome:
        nonlocal has_run
        result = await body()
        has_run = True
        changes = [watcher.take() for watcher in watchers]
        return {"result": result, "changes": changes} if any(changes) else {"result": result}

    with contextlib.ExitStack() as stack:
        watchers = [stack.enter_context(_watching(each)) for each in objects]
        outcome = await call(recorded)
        if not has_run:
            for watcher, changes in zip(watchers, outcome.get("changes", ()), strict=False):
                watcher.repeat(changes)
    result: T = outcome["result"]
    return result


@contextlib.contextmanager
def _watching(root: object) -> Iterator[_Watcher]:
    """Concurrent calls share a watcher, so that each change is recorded once, and in order."""
    key = id(CURRENT.get()), id(root)
    watcher = _watchers[key] = _watchers.get(key) or _Watcher(root)
    watcher.calls += 1
    try:
        yield watcher
    finally:
        watcher.calls -= 1
        if not watcher.calls:
            del _watchers[key]


class _Watcher:
    def __init__(self, root: object) -> None:
        self.calls = 0
        self._root = root
        self._last = _snapshot(root, ())
        self._unrecorded: list[Change] = []

    def take(self) -> list[Change]:
        """The changes that no call has recorded yet."""
        before, self._last = self._last, _snapshot(self._root, ())
        changes = [*self._unrecorded, *filter(_can_be_stored, _compare(before, self._last, []))]
        self._unrecorded = []
        return changes

    def repeat(self, changes: list[Change]) -> None:
        if changes:
            # Calls that are under way may have made changes of their own.
            self._unrecorded = self.take()
            for change in changes:
                _make(self._root, change)
            self._last = _snapshot(self._root, ())


class _Snapshot(NamedTuple):
    value: Any
    #: None for a value that is not looked into.
    parts: dict[Any, _Snapshot] | None


def _parts_of(value: Any, is_root: bool) -> dict[Any, Any] | None:
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | deque):
        return dict(enumerate(list(value)))
    if isinstance(value, set):
        return dict.fromkeys(value, True)
    if dataclasses.is_dataclass(kind := type(value)):
        names = [field.name for field in dataclasses.fields(kind)]
    elif attrs.has(kind):
        names = list(attrs.fields_dict(kind))
    elif is_root or hasattr(kind, "__pydantic_fields__"):
        names = list(getattr(value, "__dict__", ()))
    else:
        return None
    return {name: getattr(value, name, None) for name in names if not name.startswith("_")}


def _snapshot(value: object, above: tuple[int, ...]) -> _Snapshot:
    """`above` has the ids of the objects that contain this one."""
    is_leaf = type(value) in _SCALARS or id(value) in above
    parts = None if is_leaf else _parts_of(value, not above)
    if parts is None:
        return _Snapshot(value, None)
    above = (*above, id(value))
    return _Snapshot(value, {key: _snapshot(part, above) for key, part in parts.items()})


def _compare(old: _Snapshot, new: _Snapshot, path: list[Any]) -> Iterator[Change]:
    if type(old.value) in _SCALARS and type(new.value) in _SCALARS and old.value == new.value:
        return
    is_same_collection = type(old.value) is type(new.value) and type(old.value) in (list, dict)
    if old.value is not new.value and not is_same_collection:
        yield [path, _fingerprint(old), new.value]
    elif old.parts is not None and new.parts is not None:
        for key, part in new.parts.items():
            if key in old.parts:
                yield from _compare(old.parts[key], part, [*path, key])
            else:
                yield [[*path, key], "", part.value]
        # In reverse, so that deleting an item of a list does not move the next to be deleted.
        for key in reversed(old.parts):
            if key not in new.parts:
                yield [[*path, key], _fingerprint(old.parts[key])]


def _fingerprint(snapshot: _Snapshot) -> str:
    if snapshot.parts is not None:
        parts = snapshot.parts.items()
        return digest(*sorted(_fingerprint(_Snapshot(k, None)) + _fingerprint(v) for k, v in parts))
    try:
        return codec.fingerprint(codec.dump(snapshot.value, Any, codec.NOT_STORED))
    except (CodecError, LimitExceeded):
        return "?"


def _can_be_stored(change: Change) -> bool:
    try:
        codec.dump(change, Any, current_secrecy())
    except CodecError:
        return False
    return True


def _make(target: Any, change: Change) -> None:
    (*steps, key), old, *new = change
    for step in steps:
        if not (found := _find(target, step)):
            return
        (target,) = found
    found = _find(target, key)
    if (_fingerprint(_snapshot(found[0], (id(target),))) if found else "") != old:
        return
    if isinstance(target, set):
        (target.add if new else target.remove)(key)
    elif isinstance(target, list | deque) and not found:
        target.extend(new)
    elif not isinstance(target, dict | list | deque):
        setattr(target, key, *new) if new else delattr(target, key)
    elif new:
        target[key] = new[0]
    else:
        del target[key]


def _find(target: Any, key: Any) -> list[Any]:
    """A list of the part of `target` that has this key, or an empty list."""
    if isinstance(target, dict | set):
        return [isinstance(target, set) or target[key]] if key in target else []
    if isinstance(target, list | deque):
        return [target[key]] if key < len(target) else []
    return [getattr(target, key)] if hasattr(target, key) else []
