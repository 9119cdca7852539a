"""Recording what a journaled call changes in the caller's objects, such as an agent's `deps`.

Tools commonly keep state in an object that the library hands them. A call whose result is recorded
does not run again, so its changes to that object are recorded too, and are made again in its place.

`_parts` says which objects are looked into. A change is made again only where the old value is
still there, so a replay does not take back later changes to an object that outlives the run.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from tercet._dsl.context import CURRENT
from tercet._dsl.signatures import current_secrecy
from tercet._errors import CodecError, LimitExceeded
from tercet._journal import codec
from tercet._journal.commands import digest
from tercet.integrations._calls import Body
from tercet.integrations._parts import is_own, parts_of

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
        self._last = _snapshot(root, root)
        self._unrecorded: list[Change] = []

    def take(self) -> list[Change]:
        """The changes that no call has recorded yet."""
        before, self._last = self._last, _snapshot(self._root, self._root)
        found = _compare(before, self._last, [], set())
        changes = [*self._unrecorded, *(each for each in found if self._is_state(each))]
        self._unrecorded = []
        return changes

    def repeat(self, changes: list[Change]) -> None:
        if changes:
            # Calls that are under way may have made changes of their own.
            self._unrecorded = self.take()
            for change in changes:
                _make(self._root, change)
            self._last = _snapshot(self._root, self._root)

    def _is_state(self, change: Change) -> bool:
        """Whether to record a change. One that only adds a library's client is left out.

        Raises:
            CodecError: The change is to the agent's state, and cannot be stored.
        """
        try:
            codec.dump(change, Any, current_secrecy())
        except CodecError as error:
            path, new = change[0], change[-1]
            if isinstance(path[-1], str) and not _has_state(_snapshot(new, self._root), self._root):
                return False
            where = "".join(f".{key}" if isinstance(key, str) else f"[{key!r}]" for key in path)
            raise CodecError(
                f"A tool has put a value at {type(self._root).__name__}{where} that a replay could "
                f"not put back: {error}. If it is a client, create it before the agent runs."
            ) from error
        return True


class _Snapshot(NamedTuple):
    value: Any
    #: None for a value that is not looked into.
    parts: dict[Any, _Snapshot] | None


def _snapshot(value: object, root: object, seen: dict[int, _Snapshot] | None = None) -> _Snapshot:
    """`seen` has the snapshots so far by id, so that a shared object is visited once."""
    if type(value) in _SCALARS:
        return _Snapshot(value, None)
    seen = {} if seen is None else seen
    if id(value) not in seen:
        # Inside the value, a reference back to it is not looked into.
        seen[id(value)] = _Snapshot(value, None)
        if (parts := parts_of(value, root)) is not None:
            inside = {key: _snapshot(part, root, seen) for key, part in parts.items()}
            seen[id(value)] = _Snapshot(value, inside)
    return seen[id(value)]


def _has_state(snapshot: _Snapshot, root: object) -> bool:
    return bool(snapshot.parts) or is_own(snapshot.value, root)


def _compare(
    old: _Snapshot, new: _Snapshot, path: list[Any], seen: set[tuple[int, int]]
) -> Iterator[Change]:
    if type(old.value) in _SCALARS and type(new.value) in _SCALARS and old.value == new.value:
        return
    is_same_collection = type(old.value) is type(new.value) and type(old.value) in (list, dict)
    if old.value is not new.value and not is_same_collection:
        yield [path, _fingerprint(old), new.value]
    elif old.parts is not None and new.parts is not None and (id(old), id(new)) not in seen:
        seen.add((id(old), id(new)))
        for key, part in new.parts.items():
            if key in old.parts:
                yield from _compare(old.parts[key], part, [*path, key], seen)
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


def _make(root: object, change: Change) -> None:
    (*steps, key), old, *new = change
    target: Any = root
    above = {id(root): _Snapshot(root, None)}
    for step in steps:
        if not (found := _find(target, step)):
            return
        (target,) = found
        above[id(target)] = _Snapshot(target, None)
    found = _find(target, key)
    if (_fingerprint(_snapshot(found[0], root, above)) if found else "") != old:
        return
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


def _find(target: Any, key: Any) -> list[Any]:
    """A list of the part of `target` that has this key, or an empty list."""
    if isinstance(target, dict | set):
        return [isinstance(target, set) or target[key]] if key in target else []
    if isinstance(target, list | deque | tuple):
        return [target[key]] if key < len(target) else []
    return [getattr(target, key)] if hasattr(target, key) else []
