"""Recording what a journaled call changes in the caller's objects, such as an agent's `deps`.

Tools commonly keep state in an object that the library hands them. A call whose result is recorded
does not run again, so its changes to that object are recorded too, and are made again in its place.

Agents that run side by side, and parallel sub-agents, are separate tasks, which replay at their own
speeds. So the changes to an object that they share are numbered, and a `_Sequence` makes them again
in that order. The result of an outermost agent has a *total*: all that has changed so far, whoever
changed it. A total stands in for every change with a lower number.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import copy
import functools
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from tercet._dsl.context import CURRENT
from tercet._engine.state.call_records import CallRecord
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._errors import CodecError, LimitExceeded, UsageError
from tercet._journal import codec
from tercet._journal.commands import digest
from tercet._journal.entries import Kind
from tercet._journal.payloads import REPLY
from tercet.integrations._calls import Body, call_step
from tercet.integrations._unfinished import UnfinishedCalls
from tercet.integrations._watcher import Change, Made, Watcher

T = TypeVar("T")
#: What the journal holds for a call: its result under "result", any "changes", and under "shared"
#: a sequence's name, pairs of a number and changes, and whether that is a total. Under
#: "unfinished" are notes on the changes that other calls have made.
Outcome: TypeAlias = dict[str, Any]
#: The name of a sequence, and a number in it.
_Place: TypeAlias = tuple[str, int]

#: The task with which an agent records the name of a sequence that another agent has begun.
_JOIN = "shared state"
#: By a factory, and the ids of a caller's context and of an object: the instance that the caller's
#: concurrent calls share, and those calls.
_shared: dict[tuple[object, int, int], tuple[Any, set[object]]] = {}
_SEQUENCE: contextvars.ContextVar[_Sequence] = contextvars.ContextVar("changes in order")
#: The context that has called the innermost agent.
_CALLER: contextvars.ContextVar[object] = contextvars.ContextVar("caller of the agent")


async def keeping_changes(
    objects: Sequence[object],
    call: Callable[[Body[Outcome]], Awaitable[Outcome]],
    body: Body[T],
    *,
    resumes: bool = False,
) -> T:
    """Return the result of `body`, which `call` journals, with its changes made to `objects`.

    `resumes` says that `body` goes on from records of its own if it is cut short, as an agent does.
    """
    has_run, sequence, doubt = False, _sequence_of(objects[0]), ""

    async def recorded() -> Outcome:
        nonlocal has_run, doubt
        # A body that has made calls before is a sub-agent's, and has those to replay first.
        if sequence and not _outcomes_below(CURRENT.get()):
            sequence.repeat(watchers[0])
        if sequence and not resumes:
            result, doubt = await sequence.attempt(body, watchers[0])
        else:
            result = await body()
        has_run = True
        outcome: Outcome = {}
        if sequence and (shared := sequence.record(watchers[0])):
            outcome["shared"] = shared
        if sequence and (notes := sequence.unfinished.take(watchers[0])):
            outcome["unfinished"] = notes
        changes = [[] if sequence and each is watchers[0] else each.take() for each in watchers]
        # The task then fails as for any result that cannot be stored, and the key names the cause.
        for watcher in watchers:
            outcome |= watcher.unstorable
            watcher.unstorable.clear()
        return outcome | {"result": result} | ({"changes": changes} if any(changes) else {})

    with contextlib.ExitStack() as stack:
        watchers = [stack.enter_context(watching(each)) for each in objects]
        if sequence and sequence.caller is CURRENT.get():
            sequence.outermost = watchers[0]
        outcome = await call(recorded)
        if doubt:
            # The result is recorded by now, so that going on does not repeat the call.
            raise UsageError(doubt)
        if not has_run:
            if sequence:
                sequence.unfinished.load(outcome.get("unfinished", ()))
            if sequence and "shared" in outcome:
                sequence.repeat_through(outcome["shared"], watchers[0])
            for watcher, changes in zip(watchers, outcome.get("changes", ()), strict=False):
                watcher.repeat(changes, {})
    result: T = outcome["result"]
    return result


@contextlib.contextmanager
def watching(root: object) -> Iterator[Watcher]:
    """Concurrent calls share a watcher, so that each change is recorded once, and in order."""
    with _one_for_caller(_new_watcher, root) as watcher:
        yield watcher


def _new_watcher(root: object) -> Watcher:
    if (sequence := _sequence_of(root)) is None:
        return Watcher(root)
    in_use = None if sequence.caller is CURRENT.get() else sequence.unfinished.watcher_in_use()
    sequence.unfinished.follow(watcher := in_use or Watcher(root))
    return watcher


@contextlib.contextmanager
def sharing(root: object) -> Iterator[None]:
    """Around the call of an agent's task: order the changes that it and others make to `root`."""
    context = CURRENT.get()
    with contextlib.ExitStack() as stack:
        stack.callback(_CALLER.reset, _CALLER.set(context))
        if not (root is None or context is None or context.shared.bare or _sequence_of(root)):
            sequence = stack.enter_context(_one_for_caller(_Sequence, root))
            sequence.agents += 1
            stack.callback(_SEQUENCE.reset, _SEQUENCE.set(sequence))
        yield


def as_at_first(value: object) -> object:
    """For an object that agents share, its state before any of them. Else the value itself.

    A task's concurrent calls are told apart by their arguments, which must not depend on timing.
    """
    sequence = _sequence_of(value)
    return sequence.at_first if sequence else value


async def join_sequence(root: object) -> None:
    """At the start of an agent's task: find the recorded changes to `root` that are to be made."""
    context, sequence = CURRENT.get(), _sequence_of(root)
    if sequence and isinstance(context, TaskContext) and _CALLER.get(None) is sequence.caller:
        await sequence.join(context)


def repeat_changes(root: object, watcher: Watcher) -> None:
    """Make all the recorded changes to `root`, for a body that skips what it has finished."""
    if sequence := _sequence_of(root):
        sequence.repeat(watcher)


class _Sequence:
    """The numbered changes to one object, from the agents that one caller runs side by side."""

    def __init__(self, root: object) -> None:
        self.root = root
        self.caller = CURRENT.get()
        self.at_first: object = root
        if isinstance(self.caller, TaskContext):
            with contextlib.suppress(CodecError, LimitExceeded):
                self.at_first = codec.dump(root, Any, codec.NOT_STORED)
        self.unfinished = UnfinishedCalls(root)
        #: How many agents the caller has started with this object.
        self.agents = 0
        #: The caller's own watcher, whose changes are totals.
        self.outermost: Watcher | None = None
        #: A digest of the scope of the first agent's task.
        self._name = ""
        #: The id of the call that has recorded the changes, and the changes.
        self._recorded: dict[_Place, tuple[str, list[Change]]] = {}
        self._left: deque[_Place] = deque()
        #: By name, the number of the last total that has been made.
        self._totals: dict[str, int] = {}
        self._count = 0
        self._made: Made = {}

    async def join(self, context: TaskContext) -> None:
        own = digest(context.task_call.scope, size=4)
        joined = [codec.load(each) for each in context.results_of(_JOIN)]
        self._name = name = self._name or next(iter(joined), own)
        scopes = context.task_call.owner.call_records.scopes
        if context.task_call.scope in scopes:
            is_alone = self.agents == 1 and not joined and not isinstance(self.caller, TaskContext)
            every = (pair for records in list(scopes.values()) for pair in list(records.items()))
            outcomes = _outcomes_below(context) if is_alone else _outcomes_of(every)
            for each in (own, *joined):
                self._load(each, outcomes)
        for each in dict.fromkeys([*joined, name]):
            if each != own:
                await call_step(_JOIN, [], functools.partial(asyncio.sleep, 0, each))

    def _load(self, name: str, outcomes: dict[str, codec.Json]) -> None:
        found: dict[int, tuple[str, list[Change]]] = {}
        totals: list[list[Any]] = []
        for call_id, outcome in outcomes.items():
            inner = outcome.get(REPLY, outcome) if isinstance(outcome, dict) else None
            if not isinstance(inner, dict):
                continue
            if "result" in inner and isinstance(notes := inner.get("unfinished"), list):
                self.unfinished.load(codec.load(notes, Any))
            if not isinstance(shared := inner.get("shared"), list) or shared[:1] != [name]:
                continue
            pairs = codec.load(shared[1], Any)
            if shared[2]:
                totals += pairs
            found |= {number: (call_id, changes) for number, changes in pairs}
        for number, changes in sorted(totals):
            self._repeat_total(name, number, changes)
        for number in sorted(found):
            if number > self._totals.get(name, 0) and (name, number) not in self._recorded:
                self._recorded[name, number] = found[number]
                self._left.append((name, number))
        self._count = max([self._count, *found])

    async def attempt(self, body: Body[T], watcher: Watcher) -> tuple[T, str]:
        """Run a call's body. Returns its result, and a message if a change may be doubled."""
        context = CURRENT.get()
        assert isinstance(context, TaskContext)
        call = digest(context.task_call.key, size=6)
        if self.unfinished.has_notes(call):
            self.repeat(watcher)
        result, where = await self.unfinished.run(call, body, watcher)
        return result, where and (
            f"{context.task_call.name!r} was cut short, and has now run again and changed {where}. "
            "It may have made that change before, too: tercet cannot tell whose a change is if a "
            "thread or another asyncio task makes it, as with `def` tools that run in parallel. "
            "`run.retry()` goes on with the value as it is, and does not repeat the call. To avoid "
            "this, give those tools one `Limit(..., concurrent=1)`."
        )

    def record(self, watcher: Watcher) -> list[Any]:
        """What the call that is ending is to store under "shared", if anything."""
        context = CURRENT.get()
        assert isinstance(context, TaskContext)
        call_id = context.task_call.id
        if is_total := watcher is self.outermost:
            self.repeat(watcher)
        changes = watcher.take()
        if is_total and (changes or self._count):
            self._totals[self._name] = self._count = self._count + 1
            return [self._name, [[self._count, changes]], True]
        # The run is about to forget the records of the calls below this one.
        below = _outcomes_below(context)
        recorded = self._recorded.items() if below else ()
        places = sorted(
            place for place, (owner, _) in recorded if owner in below and place[0] == self._name
        )
        if changes:
            self._count += 1
            places.append((self._name, self._count))
            # A copy, since later calls may change the new values in place.
            self._recorded[places[-1]] = call_id, copy.deepcopy(changes)
        for place in places:
            self._recorded[place] = call_id, self._recorded[place][1]
        pairs = [[place[1], self._recorded[place][1]] for place in places]
        return [self._name, pairs, False] if pairs else []

    def repeat(self, watcher: Watcher, last: _Place | None = None) -> None:
        """Make the changes that are left, up to `last` if that is given."""
        while self._left and (last is None or self._left[0][0] != last[0] or self._left[0] <= last):
            changes = copy.deepcopy(self._recorded[self._left.popleft()][1])
            # The next total must include these changes.
            with self.unfinished.ignoring():
                watcher.repeat(changes, self._made, is_recorded=watcher is not self.outermost)

    def repeat_through(self, shared: list[Any], watcher: Watcher) -> None:
        """Make the changes of a recorded call, and those that came before them."""
        name, pairs, is_total = shared
        if is_total:
            self._name = self._name or name
            self._repeat_total(name, *pairs[-1])
        else:
            self.repeat(watcher, (name, pairs[-1][0]))

    def _repeat_total(self, name: str, number: int, changes: list[Change]) -> None:
        if self.outermost is not None and number > self._totals.get(name, 0):
            self._totals[name], self._count = number, max(self._count, number)
            with self.unfinished.ignoring():
                self.outermost.repeat(changes, {})


def _sequence_of(root: object) -> _Sequence | None:
    sequence = _SEQUENCE.get(None)
    return sequence if sequence and sequence.root is root else None


def _outcomes_below(context: object) -> dict[str, codec.Json]:
    """By id, the stored results of the calls that a task has made, and of their calls in turn."""
    if not isinstance(context, TaskContext):
        return {}
    scopes = context.task_call.owner.call_records.scopes
    records, seen = list(scopes.get(context.task_call.scope, {}).items()), {context.task_call.scope}
    for call_id, record in records:
        if (scope := (record.call and record.call.scope) or call_id) not in seen:
            seen.add(scope)
            records += list(scopes.get(scope, {}).items())
    return _outcomes_of(records)


def _outcomes_of(records: Iterable[tuple[str, CallRecord]]) -> dict[str, codec.Json]:
    ended = {call_id: record.outcome for call_id, record in records if record.outcome}
    return {call_id: each.data for call_id, each in ended.items() if each.kind is Kind.RETURNED}


@contextlib.contextmanager
def _one_for_caller(kind: Callable[[object], T], root: object) -> Iterator[T]:
    """A `kind(root)` that lasts while any branch of the calling code is in such a block."""
    key, user = (kind, id(CURRENT.get()), id(root)), object()
    if key not in _shared:
        _shared[key] = kind(root), set()
    instance, users = _shared[key]
    users.add(user)
    try:
        yield instance
    finally:
        users.remove(user)
        if not users:
            del _shared[key]
