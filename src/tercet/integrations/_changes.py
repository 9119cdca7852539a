"""Recording what a journaled call changes in the caller's objects, such as an agent's `deps`.

Tools commonly keep state in an object that the library hands them. A call whose result is recorded
does not run again, so its changes to that object are recorded too, and are made again in its place.

`_parts` says which objects are looked into. A change is made again only where the old value is
still there, so a replay does not take back later changes to an object that outlives the run.

Parallel sub-agents are separate tasks, which replay at their own speeds. So the changes to an
object that they share are numbered, and `_Sequence` makes them again in that order.
"""

from __future__ import annotations

import contextlib
import contextvars
import copy
import math
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from tercet._dsl.context import CURRENT
from tercet._dsl.signatures import current_secrecy
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._errors import CodecError, LimitExceeded
from tercet._journal import codec
from tercet._journal.commands import digest
from tercet._journal.entries import Kind
from tercet.integrations._calls import Body
from tercet.integrations._parts import is_own, parts_of

T = TypeVar("T")
#: A path of keys, a fingerprint of the old value or "" if there was none, and then the new value
#: unless the key was deleted.
Change: TypeAlias = list[Any]
#: What the journal holds for a call: its result under "result", any "changes", and "shared".
Outcome: TypeAlias = dict[str, Any]
#: By path, the fingerprint of each value that a replay has put there.
_Made: TypeAlias = dict[tuple[Any, ...], str]

_SCALARS = (str, int, float)
#: By the ids of the caller's context and of an object, the watcher of the calls under way.
_watchers: dict[tuple[int, int], _Watcher] = {}
_SEQUENCE: contextvars.ContextVar[_Sequence] = contextvars.ContextVar("changes in order")


async def keeping_changes(
    objects: Sequence[object], call: Callable[[Body[Outcome]], Awaitable[Outcome]], body: Body[T]
) -> T:
    """Return the result of `body`, which `call` journals, with its changes made to `objects`."""
    has_run, sequence = False, _sequence_of(objects[0])

    async def recorded() -> Outcome:
        nonlocal has_run
        # A body that has made calls before is a sub-agent's, and has those to replay first.
        if sequence and not _outcomes_below(CURRENT.get()):
            sequence.repeat_until(math.inf, watchers[0])
        result = await body()
        has_run = True
        changes = [watcher.take() for watcher in watchers]
        outcome: Outcome = {}
        # The task then fails as for any result that cannot be stored, and the key names the cause.
        for watcher in watchers:
            outcome |= watcher.unstorable
            watcher.unstorable.clear()
        if sequence and (numbered := sequence.record(changes[0])):
            outcome["shared"], changes[0] = [sequence.name, numbered], []
        return outcome | {"result": result} | ({"changes": changes} if any(changes) else {})

    with contextlib.ExitStack() as stack:
        watchers = [stack.enter_context(_watching(each)) for each in objects]
        outcome = await call(recorded)
        if not has_run:
            if sequence and "shared" in outcome:
                sequence.repeat_until(outcome["shared"][1][-1][0], watchers[0])
            for watcher, changes in zip(watchers, outcome.get("changes", ()), strict=False):
                watcher.repeat(changes, {})
    result: T = outcome["result"]
    return result


@contextlib.contextmanager
def replaying_in_order(root: object) -> Iterator[None]:
    """In an agent's task: order the changes that its calls, and its sub-agents', make to `root`."""
    context = CURRENT.get()
    with contextlib.ExitStack() as stack:
        if isinstance(context, TaskContext) and not _sequence_of(root):
            stack.callback(_SEQUENCE.reset, _SEQUENCE.set(_Sequence(root, context)))
        yield


class _Sequence:
    """The recorded changes to one object, from all the calls below one agent's task."""

    def __init__(self, root: object, context: TaskContext) -> None:
        self.root = root
        self.name = digest(context.task_call.scope, size=4)
        #: By number, the id of the call that has recorded the changes, and the changes.
        self._recorded: dict[int, tuple[str, list[Change]]] = {}
        for call_id, outcome in _outcomes_below(context).items():
            shared = outcome.get("shared") if isinstance(outcome, dict) else None
            if isinstance(shared, list) and shared[:1] == [self.name]:
                for number, changes in codec.load(shared[1], Any):
                    self._recorded[number] = call_id, changes
        self._left = deque(sorted(self._recorded))
        self._count = max(self._recorded, default=0)
        self._made: _Made = {}

    def record(self, changes: list[Change]) -> list[list[Any]]:
        """What the call that is ending is to store: pairs of a number and changes, in order.

        They include those of the calls below it, whose records the run is about to forget.
        """
        context = CURRENT.get()
        assert isinstance(context, TaskContext)
        call_id, below = context.task_call.id, _outcomes_below(context)
        numbers = (
            sorted(n for n, (owner, _) in self._recorded.items() if owner in below) if below else []
        )
        if changes:
            self._count += 1
            # A copy, since later calls may change the new values in place.
            self._recorded[self._count] = call_id, copy.deepcopy(changes)
            numbers.append(self._count)
        for number in numbers:
            self._recorded[number] = call_id, self._recorded[number][1]
        return [[number, self._recorded[number][1]] for number in numbers]

    def repeat_until(self, number: float, watcher: _Watcher) -> None:
        while self._left and self._left[0] <= number:
            watcher.repeat(copy.deepcopy(self._recorded[self._left.popleft()][1]), self._made)


def _sequence_of(root: object) -> _Sequence | None:
    sequence = _SEQUENCE.get(None)
    return sequence if sequence and sequence.root is root else None


def _outcomes_below(context: object) -> dict[str, codec.Json]:
    """By id, the stored results of the calls that a task has made, and of their calls in turn."""
    if not isinstance(context, TaskContext):
        return {}
    scopes = context.task_call.owner.call_records.scopes
    records = list(scopes.get(context.task_call.scope, {}).items())
    for call_id, _ in records:
        records += list(scopes.get(call_id, {}).items())
    ended = {call_id: record.outcome for call_id, record in records if record.outcome}
    return {call_id: each.data for call_id, each in ended.items() if each.kind is Kind.RETURNED}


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
        #: The new values that are part of the agent's state and cannot be stored, by their places.
        self.unstorable: dict[str, object] = {}
        self._root = root
        self._last = _snapshot(root, root)
        self._unrecorded: list[Change] = []

    def take(self) -> list[Change]:
        """The changes that no call has recorded yet."""
        before, self._last = self._last, _snapshot(self._root, self._root)
        found = _compare(before, self._last, [], set())
        changes = [*self._unrecorded, *filter(self._can_be_stored, found)]
        self._unrecorded = []
        return changes

    def repeat(self, changes: list[Change], made: _Made) -> None:
        if changes:
            # Calls that are under way may have made changes of their own.
            self._unrecorded = self.take()
            for change in changes:
                _make(self._root, change, made)
            self._last = _snapshot(self._root, self._root)

    def _can_be_stored(self, change: Change) -> bool:
        try:
            codec.dump(change, Any, current_secrecy())
        except CodecError:
            path, root = change[0], self._root
            # A library's client, which a tool has made when it first needed one, is just left out.
            if not isinstance(path[-1], str) or _has_state(_snapshot(change[-1], root), root):
                where = "".join(f".{k}" if isinstance(k, str) else f"[{k!r}]" for k in path)
                self.unstorable[f"the change to {type(root).__name__}{where}"] = change
            return False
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


def _fingerprint(snapshot: _Snapshot, known: dict[int, str] | None = None) -> str:
    if snapshot.parts is not None:
        known = {} if known is None else known
        if id(snapshot) not in known:
            parts = snapshot.parts.items()
            pairs = (_fingerprint(_Snapshot(k, None)) + _fingerprint(v, known) for k, v in parts)
            known[id(snapshot)] = digest(*sorted(pairs))
        return known[id(snapshot)]
    try:
        return codec.fingerprint(codec.dump(snapshot.value, Any, codec.NOT_STORED))
    except (CodecError, LimitExceeded):
        return "?"


def _make(root: object, change: Change, made: _Made) -> None:
    (*steps, key), old, *new = change
    target: Any = root
    above = {id(root): _Snapshot(root, None)}
    for step in steps:
        if not (found := _find(target, step, root)):
            return
        (target,) = found
        above[id(target)] = _Snapshot(target, None)

    def fingerprint(values: list[Any]) -> str:
        return _fingerprint(_snapshot(values[0], root, dict(above))) if values else ""

    found, path = _find(target, key, root), (*steps, key)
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


def _find(target: Any, key: Any, root: object) -> list[Any]:
    """A list of the part of `target` that has this key, or an empty list."""
    if isinstance(target, dict | set):
        return [isinstance(target, set) or target[key]] if key in target else []
    if isinstance(target, list | deque | tuple):
        return [target[key]] if key < len(target) else []
    # Not `getattr`, which would take a default in the class for a value in the object.
    parts = parts_of(target, root) or {}
    return [parts[key]] if key in parts else []
