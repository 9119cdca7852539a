"""Recording what a journaled call changes in the caller's objects, such as an agent's `deps`.

Tools commonly keep state in an object that the library hands them. A call whose result is recorded
does not run again, so its changes to that object are recorded too, and are made again in its place.

Agents that run side by side, and parallel sub-agents, are separate tasks, which replay at their own
speeds. So the changes to an object that they share are numbered, and a `_Sequence` makes them again
in that order. The result of an outermost agent has a *total*: all that has changed so far, whoever
changed it. A total stands in for every change with a lower number.

An attempt that fails records its changes too, in its entry's `failure_note`, and so does an agent
that a workflow cancels. A retry may take that entry back, so the next result repeats its changes.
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
from tercet._engine.tasks.task_state import TaskState
from tercet._errors import CodecError, LimitExceeded, UsageError
from tercet._journal import codec
from tercet._journal.commands import digest
from tercet._journal.entries import Kind, failure_note, is_machine_call
from tercet._journal.payloads import REPLY
from tercet.integrations._calls import FAILURE_NOTES, Body, FailureNotes, call_step
from tercet.integrations._comparison import Change
from tercet.integrations._unfinished import UnfinishedCalls
from tercet.integrations._watcher import Made, Watcher

T = TypeVar("T")
#: What the journal holds for a call: its result under "result", any "changes", and under "shared"
#: a sequence's name, pairs of a number and changes, and whether that is a total. Under
#: "unfinished" are notes on the changes that other calls have made.
Outcome: TypeAlias = dict[str, Any]
#: The name of a sequence, and a number in it.
_Place: TypeAlias = tuple[str, int]

#: The task with which an agent records the name of a sequence that another agent has begun.
_JOIN = "shared state"
_SIDE_BY_SIDE = (
    "An agent that you drive with `iter` cannot run beside another that has the same `deps`, since "
    "their changes to it could not be replayed in order. Use `run`, or give each its own `deps`."
)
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
    to_write: list[codec.Json] = []
    to_repeat: list[codec.Json] = []

    async def in_sequence(sequence: _Sequence) -> tuple[T, Outcome]:
        nonlocal doubt
        context = CURRENT.get()
        assert isinstance(context, TaskContext)
        task_call = context.task_call
        # A body that has made calls before is a sub-agent's, and has those to replay first.
        if not _outcomes_below(task_call):
            sequence.repeat(watchers[0])
        try:
            if resumes:
                result = await body()
            else:
                result, doubt = await sequence.attempt(task_call, body, watchers[0])
        except BaseException:
            to_write.append(sequence.record_failure(task_call, watchers[0]))
            raise
        return result, sequence.record(task_call, watchers[0])

    def write_note(task_call: TaskState) -> codec.Json:
        # A run that has just been loaded may cancel an agent whose body has not begun again.
        if not (to_write or has_run) and sequence and watchers[0] is sequence.outermost:
            with contextlib.suppress(CodecError, LimitExceeded):
                return sequence.record_failure(task_call, watchers[0])
        return to_write.pop() if to_write else None

    async def recorded() -> Outcome:
        nonlocal has_run
        result, outcome = await in_sequence(sequence) if sequence else (await body(), {})
        has_run = True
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
        notes = FailureNotes(write_note, to_repeat.append) if sequence else None
        stack.callback(FAILURE_NOTES.reset, FAILURE_NOTES.set(notes))
        try:
            outcome = await call(recorded)
        finally:
            if sequence and to_repeat:
                sequence.repeat_through(codec.load(to_repeat[-1], Any), watchers[0])
        if doubt:
            # The result is recorded by now, so that going on does not repeat the call.
            raise UsageError(doubt)
        if not has_run:
            if sequence:
                sequence.repeat_through(outcome, watchers[0])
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
            if sequence.caller is None:
                raise UsageError(_SIDE_BY_SIDE)
            sequence.agents += 1
            stack.callback(_SEQUENCE.reset, _SEQUENCE.set(sequence))
        yield


@contextlib.contextmanager
def in_own_sequence(root: object, name: str) -> Iterator[None]:
    """Around an agent's loop that runs in its caller's task: order the changes to `root`."""
    context = CURRENT.get()
    if root is None or not isinstance(context, TaskContext) or _sequence_of(root):
        yield
        return
    with _one_for_caller(_Sequence, root) as sequence:
        if sequence.agents:
            raise UsageError(_SIDE_BY_SIDE)
        sequence.begin_alone(name, context.task_call)
        token = _SEQUENCE.set(sequence)
        try:
            yield
        finally:
            _SEQUENCE.reset(token)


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


def begin_node(root: object) -> Callable[[], object]:
    """See `UnfinishedCalls.begin_node`."""
    sequence = _sequence_of(root)
    return sequence.unfinished.begin_node() if sequence else tuple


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
        #: The changes, and the numbers and changes of the totals, that only failures have recorded.
        self._of_failures: set[_Place] = set()
        self._totals_of_failures: list[list[Any]] = []
        self._count = 0
        self._made: Made = {}

    def begin_alone(self, name: str, task_call: TaskState) -> None:
        """For calls that this task makes itself. None of them is an agent's, with a total."""
        self.agents, self.caller, self._name = 1, None, name
        self._load(name, _outcomes_below(task_call))

    async def join(self, context: TaskContext) -> None:
        for each in self._find_changes(context.task_call):
            await call_step(_JOIN, [], functools.partial(asyncio.sleep, 0, each))

    def _find_changes(self, agent: TaskState) -> list[str]:
        """Load what is recorded. Returns the names of other agents' sequences that it is in."""
        own, scopes = digest(agent.scope, size=4), agent.owner.call_records.scopes
        records = sorted(scopes.get(agent.scope, {}).items(), key=lambda pair: pair[1].seq)
        joins = _outcomes_of(
            pair for pair in records if pair[1].call and pair[1].call.name == _JOIN
        )
        joined = [codec.load(name) for _, name in joins]
        self._name = name = self._name or next(iter(joined), own)
        if agent.scope in scopes:
            is_alone = self.agents == 1 and not joined and not isinstance(self.caller, TaskContext)
            every = (pair for records in list(scopes.values()) for pair in list(records.items()))
            outcomes = _outcomes_below(agent) if is_alone else _outcomes_of(every)
            for each in (own, *joined):
                self._load(each, outcomes)
        return [each for each in dict.fromkeys([*joined, name]) if each != own]

    def _load(self, name: str, outcomes: list[tuple[str, codec.Json]]) -> None:
        found: dict[int, tuple[str, list[Change]]] = {}
        totals: list[list[Any]] = []
        for call_id, outcome in outcomes:
            inner = outcome.get(REPLY, outcome) if isinstance(outcome, dict) else None
            if not isinstance(inner, dict):
                continue
            if inner.keys() & {"result", "failed"} and isinstance(
                notes := inner.get("unfinished"), list
            ):
                self.unfinished.load(codec.load(notes, Any))
            if not isinstance(shared := inner.get("shared"), list) or shared[:1] != [name]:
                continue
            pairs = codec.load(shared[1], Any)
            if shared[2]:
                totals += pairs
            elif "failed" in inner:
                self._of_failures.update((name, number) for number, _ in pairs)
            found |= {number: (call_id, changes) for number, changes in pairs}
        for number, changes in sorted(totals, key=lambda pair: pair[0]):
            self._repeat_total(name, number, changes)
        for number in sorted(found):
            if number > self._totals.get(name, 0) and (name, number) not in self._recorded:
                self._recorded[name, number] = found[number]
                self._left.append((name, number))
        self._count = max([self._count, *found])

    async def attempt(self, task_call: TaskState, body: Body[T], watcher: Watcher) -> tuple[T, str]:
        """Run a call's body. Returns its result, and a message if a change may be wrong."""
        call = digest(task_call.key, size=6)
        if self.unfinished.has_notes(call):
            self.repeat(watcher)
        result, where = await self.unfinished.run(call, body, watcher)
        return result, where and (
            f"{task_call.name!r} has run again, and {where} may now be wrong. It changed during an "
            "earlier attempt, and tercet could not undo that exactly: either a parallel call has "
            "changed it since, or the change came from a thread, as those of `def` tools do, and "
            "may have been another's. `run.retry()` goes on with the value as it is, and does not "
            "repeat the call. To avoid this, make the change in `async def` code, or give the "
            "tools that make it one `Limit(..., concurrent=1)`."
        )

    def record(self, task_call: TaskState, watcher: Watcher, has_failed: bool = False) -> Outcome:
        """What the call that is ending is to store, besides its result."""
        shared = self._number_changes(task_call, watcher, has_failed)
        notes = self.unfinished.take(watcher, keep=has_failed)
        return ({"shared": shared} if shared else {}) | ({"unfinished": notes} if notes else {})

    def record_failure(self, task_call: TaskState, watcher: Watcher) -> codec.Json:
        """The failure note for an attempt that has raised an error or has been cancelled."""
        # A task's call that is cancelled has no record, and is made again if that task runs again.
        is_forgotten = task_call.is_cancelled and not is_machine_call(task_call.id)
        if is_forgotten or task_call.owner.lifecycle.is_stopped:
            return None
        if watcher is self.outermost:
            self._find_changes(task_call)
        if not (outcome := self.record(task_call, watcher, has_failed=True)):
            return None
        return codec.dump(outcome | {"failed": True}, Any, task_call.owner.shared.secrecy)

    def _number_changes(self, call: TaskState, watcher: Watcher, has_failed: bool) -> list[Any]:
        """What to store under "shared", if anything."""
        if is_total := watcher is self.outermost:
            self.repeat(watcher)
        changes = watcher.take()
        if is_total and (changes or self._count):
            self._totals[self._name] = self._count = self._count + 1
            totals = [*self._totals_of_failures, [self._count, changes]]
            self._totals_of_failures = copy.deepcopy(totals) if has_failed else []
            return [self._name, totals, True]
        # After a success, the run forgets the records of the calls below this one.
        below = {} if has_failed else dict(_outcomes_below(call))
        recorded = self._recorded.items() if below else ()
        repeated = {place for place, (owner, _) in recorded if owner in below}
        repeated.update(place for place in self._of_failures if place in self._recorded)
        places = sorted(place for place in repeated if place[0] == self._name)
        if changes:
            self._count += 1
            places.append((self._name, self._count))
            # A copy, since later calls may change the new values in place.
            self._recorded[places[-1]] = call.id, copy.deepcopy(changes)
        for place in places:
            self._recorded[place] = call.id, self._recorded[place][1]
        self._of_failures = set(places if has_failed else ())
        pairs = [[place[1], self._recorded[place][1]] for place in places]
        return [self._name, pairs, False] if pairs else []

    def repeat(self, watcher: Watcher, last: _Place | None = None) -> None:
        """Make the changes that are left, up to `last` if that is given."""
        while self._left and (last is None or self._left[0][0] != last[0] or self._left[0] <= last):
            changes = copy.deepcopy(self._recorded[self._left.popleft()][1])
            # The next total must include these changes.
            with self.unfinished.ignoring():
                watcher.repeat(changes, self._made, is_recorded=watcher is not self.outermost)

    def repeat_through(self, outcome: Outcome, watcher: Watcher) -> None:
        """Make the changes of a recorded call, and those that came before them."""
        self.unfinished.load(outcome.get("unfinished", ()))
        if "shared" not in outcome:
            return
        name, pairs, is_total = outcome["shared"]
        if is_total:
            self._name = self._name or name
            if "failed" in outcome and pairs[-1][0] >= self._totals.get(name, 0):
                self._totals_of_failures = copy.deepcopy(pairs)
            for number, changes in pairs:
                self._repeat_total(name, number, changes)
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


def _outcomes_below(task_call: TaskState) -> list[tuple[str, codec.Json]]:
    """`_outcomes_of` the calls that a task has made, and of their calls in turn."""
    scopes = task_call.owner.call_records.scopes
    records, seen = list(scopes.get(task_call.scope, {}).items()), {task_call.scope}
    for call_id, record in records:
        if (scope := (record.call and record.call.scope) or call_id) not in seen:
            seen.add(scope)
            records += list(scopes.get(scope, {}).items())
    return _outcomes_of(records)


def _outcomes_of(records: Iterable[tuple[str, CallRecord]]) -> list[tuple[str, codec.Json]]:
    """The stored results and failure notes of these calls, each with its call's id."""
    found = []
    for call_id, record in records:
        found += [(call_id, note) for note in record.failure_notes]
        if (entry := record.outcome) is not None and entry.kind is Kind.RETURNED:
            found.append((call_id, entry.data))
        elif entry is not None and (note := failure_note(entry)) is not None:
            found.append((call_id, note))
    return found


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
