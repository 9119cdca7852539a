"""Durable calls made by a task's body.

A body is not deterministic, so its calls are not replayed but recognised. Tasks, workflows and
children are matched by name, arguments and occurrence. Waits are matched by what they wait for and
occurrence, and so are sends and questions. Where the body makes these from several branches, whose
order may differ next time, values, durations and filters count too. `unchecked` has the rules for
calls whose arguments are not compared.
"""

from __future__ import annotations

import functools
import itertools
import math
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
import attrs

from tercet._dsl.context import CURRENT, IN_SIDE_THREAD, Close, Emit, Info
from tercet._dsl.primitives import Event
from tercet._engine.aio.backend import Loop
from tercet._engine.aio.bridge import call_on
from tercet._engine.aio.idle_probe import IdleProbe
from tercet._engine.state.call_records import CallRecord
from tercet._engine.tasks.outcome_order import OutcomeOrder
from tercet._engine.tasks.unchecked import Branch, ByArguments, Reference
from tercet._errors import NondeterminismError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import (
    After,
    Ask,
    ChildEnd,
    Command,
    Invocation,
    Messages,
    Send,
    SendTo,
    Wait,
    digest,
)
from tercet._journal.entries import Entry, Kind
from tercet._journal.payloads import Received
from tercet._machine import Unloaded, cleanup
from tercet._machine.divergence import side_by_side

if TYPE_CHECKING:
    from tercet._engine.tasks.attempt import TaskCall

T = TypeVar("T")

#: How long a call with new arguments waits for the body to claim a recorded call of that task.
_PATIENCE = 1.0
_OTHER_INPUT = (
    "called {name} with other input than at entry {seq}. The recorded result is not for this "
    "input, and a new call could repeat the graph's effects. Make the input the same on each run, "
    "by getting times, random ids and a model's output from a task, or call `run.retry()` to go on "
    "with a new call."
)
_AMBIGUOUS = (
    "called {call} from one of several branches. Its arguments do not show which of the recorded "
    "calls this is, so it could get another's result. Give each branch a task of its own, or keep "
    "times, random ids and live objects out of the arguments. `run.retry()` goes on with new calls."
)


@attrs.define(eq=False)
class Waiter:
    """A body's side of a call that is under way."""

    context: TaskContext
    #: The loop's task that is waiting.
    task: Any
    event: Event
    #: For `Call.reference`.
    reference: str
    entry: Entry | None = None


class TaskContext:
    """The context of one attempt."""

    def __init__(self, task_call: TaskCall, attempt: int) -> None:
        self.task_call = task_call
        self.shared = task_call.run.shared
        #: The loop's task that runs the body, or that runs a call for the body's thread.
        self.root: Any = None
        #: Calls that have no outcome yet.
        self.waiters: dict[str, Waiter] = {}
        #: The call, if it was made with none other open and none has been made or ended since.
        self.only_call: str | None = None
        #: Tasks of another loop whose cancellation is on its way to the engine's.
        self.cancelling: set[Any] = set()
        self.ended = False
        self._attempt = attempt
        self._first_seq = task_call.run.writes.seq
        #: Waits for messages, time or children that have finished.
        self.waits = 0
        self._random: random.Random | None = None
        self._claimed: set[str] = set()
        self._next: dict[str, int] = {}
        #: The calls that this attempt has cancelled.
        self._cancelled: set[str] = set()
        self._by_arguments: ByArguments | None = None
        records = task_call.run.call_records.scopes.get(task_call.scope, {})
        self._unclaimed: dict[str, CallRecord] = {}
        if records:
            self._unclaimed = {call: record for call, record in records.items() if record.called}
            outcomes = (each.outcome.seq for each in self._unclaimed.values() if each.outcome)
            self._turns = OutcomeOrder(task_call.run.access.loop.library, outcomes)
        #: The nested workflows that failed or were cancelled, and that this attempt may continue.
        self._unfinished = {
            call: record
            for call, record in records.items()
            if record.call and record.entries and not record.called
        }
        #: Emits that may be repeats, if this attempt has run before. See `notify`.
        self._doubtful: list[Json] | None = [] if task_call.resumed and self._unclaimed else None

    async def call(self, command: Command) -> Entry:
        loop = self.task_call.run.access.loop
        entry = None
        while entry is None:
            if loop.is_here:
                entry = await self._call(command, loop.current_task())
            else:
                task = Loop().current_task()
                call = functools.partial(self._call, command, task)
                try:
                    entry = await call_on(loop, call, functools.partial(self.cancelling.add, task))
                finally:
                    self.cancelling.discard(task)
        return entry

    async def _call(self, command: Command, task: Any) -> Entry | None:
        """None if the call turned out to be one that an earlier attempt had begun to cancel."""
        run = self.task_call.run
        loop = run.access.loop
        if anyio.current_effective_deadline() == -math.inf and not (self.ended or run.stopped):
            run.notes += cleanup.report(run.id, [cleanup.Dropped.here(command, task)])
        await loop.library.lowlevel.checkpoint_if_cancelled()
        if self.ended or run.stopped:
            raise Unloaded
        reference = None
        if isinstance(command, Invocation) and command.is_unchecked:
            reference = Reference.of(command, self._branch_of(task))
        call_id = self._identify(command, task is self.root, reference)
        self._claimed.add(call_id)
        record = self._unclaimed.pop(call_id, None)
        self._unfinished.pop(call_id, None)
        try:
            # A call that failed or was cancelled has an empty record, and may be made again.
            # A question that differs from the recorded one is simply asked.
            is_new = run.call_records.find(call_id) is None
            if is_new and self._is_compared(command) and not isinstance(command, Ask):
                await self._beware_of_repeating(command, call_id, reference)
        except BaseException:
            self._give_back(call_id)
            raise
        self._resolve_doubt(repeats=record is not None)
        if record is not None and record.outcome is not None:
            entry = record.outcome
            await self._turns.take(entry.seq)
        else:
            entry = await self._wait(call_id, command, task, str(reference or ""))
            if entry.kind is Kind.WITHDRAWN:
                self._give_back(call_id)
                return None
        self.waits += isinstance(command, Wait)
        return entry

    async def _wait(self, call_id: str, command: Command, task: Any, reference: str) -> Entry:
        run = self.task_call.run
        loop = run.access.loop
        waiter = self.waiters[call_id] = Waiter(self, task, loop.library.Event(), reference)
        self.task_call.waiters.add(waiter)
        run.do(functools.partial(run.calls.open_for_task, call_id, command, waiter))
        try:
            await waiter.event.wait()
        except loop.cancelled:
            if not (run.stopped or loop.group.cancel_scope.cancel_called):
                self.task_call.mark_active()
                self.cancelling.discard(task)
                run.do(functools.partial(run.calls.withdraw, call_id))
                with loop.library.CancelScope(shield=True):
                    await waiter.event.wait()
            # An outcome that came first is kept. Cancellation arrives at the next checkpoint.
            if waiter.entry is None or waiter.entry.kind is Kind.WITHDRAWN:
                self._cancelled.add(call_id)
                # An `at_most_once` task that has begun did occur, even if it was cancelled.
                if not getattr(run.call_records.find(call_id), "begun", False):
                    self._give_back(call_id)
                raise
        finally:
            self.task_call.waiters.discard(waiter)
        if waiter.entry is None:
            raise Unloaded
        await self.task_call.take_back_slot()
        return waiter.entry

    def _branch_of(self, task: Any) -> Branch:
        if IN_SIDE_THREAD.get():
            return Branch.CONCURRENT
        if task is self.root:
            return Branch.ROOT
        is_only = not self.waiters and IdleProbe(CURRENT).is_only_branch(self, self.root, task)
        return Branch.ONLY if is_only else Branch.CONCURRENT

    def _identify(self, command: Command, sequential: bool, reference: Reference | None) -> str:
        """The id of the first occurrence of this call that this attempt has not used."""
        parts = [command.kind, command.name]
        if isinstance(command, Invocation) or not sequential:
            parts.append(command.fingerprint())
        if isinstance(command, SendTo):
            parts += [command.arguments[0], str(len(command.arguments))]
        if isinstance(command, Wait):
            for each in command.conditions:
                if isinstance(each, ChildEnd):
                    parts.append(each.run_id)
                elif isinstance(each, After) and not (sequential or each.absolute):
                    parts.append(repr(each.seconds))
        stem = f"{self.task_call.scope}/{digest(*parts, size=6)}"
        records = self.task_call.run.call_records.scopes.get(self.task_call.scope, {})
        filtered = not sequential and _has_filter(command)
        for call_id, unclaimed in self._unclaimed.items() if filtered else ():
            if call_id.startswith(stem) and _passes_filters(command, unclaimed.outcome):
                return call_id
        if reference is not None and (found := self._with_same_arguments(command, stem, reference)):
            return found
        first = self._next.get(stem, 0)
        for occurrence in itertools.count(first):
            call_id = f"{stem}.{occurrence}"
            record = records.get(call_id)
            if call_id in self._claimed or (record is not None and record.spent):
                first += occurrence == first
            elif not (filtered and record and record.outcome) and self._fits(
                command, reference, record
            ):
                break
        self._next[stem] = first
        if reference is not None and self._by_arguments is not None:
            self._by_arguments.add(call_id, reference.arguments)
        return call_id

    def _fits(
        self, command: Command, reference: Reference | None, record: CallRecord | None
    ) -> bool:
        """Whether this call may take the id that has this record."""
        if record is None or (recorded := record.call) is None or not self._is_compared(command):
            return True
        if not command.matches(recorded):
            return False
        if reference is None:
            return True
        asked_at = self.task_call.run.call_records.asked_at.get(self.task_call.scope, -1)
        if reference.has_other_input_than(recorded) and asked_at <= record.seq:
            return False
        # One that this attempt has cancelled had other arguments, or it would have been found.
        is_other = recorded.id in self._cancelled and reference.arguments
        return reference.follows_order_of(recorded) and not is_other

    def _is_compared(self, command: Command) -> bool:
        """Whether a call takes a record only if its arguments are the same."""
        if isinstance(command, Ask | Send | SendTo):
            # Version 1 of the journal matched these by occurrence alone.
            return self.shared.versions["journal"] > 1
        return isinstance(command, Invocation)

    def _with_same_arguments(self, command: Command, stem: str, reference: Reference) -> str | None:
        records = self.task_call.run.call_records.scopes.get(self.task_call.scope, {})
        if self._by_arguments is None:
            self._by_arguments = ByArguments(each.call for each in records.values() if each.call)
        alike = [
            record.call
            for call_id in self._by_arguments.find(stem, reference)
            if (record := records.get(call_id)) and record.call and not record.spent
        ]
        if len(alike) > 1 and not reference.is_whole:
            return None
        free = (call for call in alike if call.id not in self._claimed and command.matches(call))
        return next((call.id for call in free), None)

    def _give_back(self, call_id: str) -> None:
        """A cancelled call did not occur, so the next one like it takes its place."""
        self._claimed.discard(call_id)
        stem, _, occurrence = call_id.rpartition(".")
        self._next[stem] = min(self._next.get(stem, 0), int(occurrence))

    async def _beware_of_repeating(
        self, command: Command, call_id: str, reference: Reference | None
    ) -> None:
        """Hold the run rather than make a new call that may be a recorded one."""
        run = self.task_call.run
        loop = run.access.loop
        stem, _, occurrence = call_id.rpartition(".")
        before = run.call_records.find(previous := f"{stem}.{int(occurrence) - 1}")
        if before is not None and before.obstacle and previous not in self._cancelled:
            obstacle, seq = before.obstacle
            if seq > run.call_records.forgiven:
                await self._hold(
                    f"called {command.record('')} again. That cannot go on from where it stopped, "
                    f"because its clean-up has called {obstacle}. Starting it afresh would repeat "
                    "the work that it had finished. To do so, call `run.retry()`."
                )
        if reference is not None and self._may_be_swapped(stem, reference):
            await self._hold(_AMBIGUOUS.format(call=f"{command.kind} {command.name}"))
        waited_from, left = loop.time(), math.inf
        while (rival := self._rival_of(command, stem)) and rival.call:
            # Another branch of the body may yet claim it.
            working = any(call in run.calls.task_calls for call in self.waiters)
            if working or len(self._unclaimed) + len(self._unfinished) < left:
                waited_from, left = loop.time(), len(self._unclaimed) + len(self._unfinished)
            if loop.time() - waited_from <= _PATIENCE:
                await loop.library.sleep(0.005)
            elif reference is None:
                await self._hold(
                    f"made a different call, at entry {rival.seq}.\n"
                    f"{side_by_side(rival.call, command)}"
                    "Going on could repeat its effect. Make the arguments the same on each run, "
                    "by getting them from a task, or call `run.retry()` to go on regardless."
                )
            elif reference.follows_order_of(rival.call):
                await self._hold(_OTHER_INPUT.format(name=command.name, seq=rival.seq))
            else:
                await self._hold(_AMBIGUOUS.format(call=f"{command.kind} {command.name}"))

    def _rival_of(self, command: Command, stem: str) -> CallRecord | None:
        """A recorded call of the same task or workflow, whose work a new call might repeat."""
        call_records = self.task_call.run.call_records
        return next(
            (
                record
                for record in itertools.chain(self._unclaimed.values(), self._unfinished.values())
                if (call := record.call) is not None
                and record.seq > call_records.forgiven
                and (call.kind, call.name) == (command.kind, command.name)
                and not (isinstance(command, Invocation) and command.is_for_namesake(call))
                and (isinstance(command, Invocation) or call.id.startswith(stem))
                and (record.called is not None or call_records.would_repeat_work(call.id))
            ),
            None,
        )

    def _may_be_swapped(self, stem: str, reference: Reference) -> bool:
        """Whether another branch has been given a recorded result that may be this call's."""
        if reference.is_whole or reference.branch != Branch.CONCURRENT:
            return False
        assert self._by_arguments is not None
        call_records = self.task_call.run.call_records
        return any(
            (record := call_records.find(call_id))
            and record.called
            and call_records.forgiven < record.called.seq < self._first_seq
            for call_id in self._by_arguments.find(stem, reference)
            if call_id in self._claimed
        )

    async def _hold(self, what_it_did: str) -> None:
        run = self.task_call.run
        error = NondeterminismError(
            f"Task {self.task_call.name!r} of run {self.shared.run_id!r} ran again "
            f"and {what_it_did}"
        )
        run.do(functools.partial(run.hold, error, unclaimed=True))
        await run.access.loop.library.sleep_forever()

    def notify(self, notice: Emit | Close) -> None:
        if self.ended:
            return
        if isinstance(notice, Close):
            self.task_call.run.do(functools.partial(self.task_call.run.inbox.close, notice.channel))
        elif self._doubtful is not None:
            # If the body goes on to a recorded call, this was committed along with that call.
            self._doubtful.append(notice.value)
        else:
            self.task_call.run.emit(
                notice.value, self.task_call.name, self._attempt, self.task_call.id
            )

    def _resolve_doubt(self, repeats: bool) -> None:
        if self._doubtful is None:
            return
        doubtful, self._doubtful = self._doubtful, [] if repeats and self._unclaimed else None
        for value in () if repeats else doubtful:
            self.task_call.run.emit(value, self.task_call.name, self._attempt, self.task_call.id)

    def end(self) -> None:
        if self._doubtful is not None:
            self._resolve_doubt(repeats=False)
        self.ended = True

    async def fail(self, error: Exception) -> None:
        self.task_call.run.do(functools.partial(self.task_call.run.hold, error))
        await anyio.sleep_forever()

    def inspect(self, query: Callable[[], T], now: float) -> T:
        return query()

    def info(self) -> Info:
        return Info(
            self.shared.run_id,
            replaying=self._doubtful is not None,
            attempt=self._attempt,
            idempotency_key=self.task_call.key,
            waits=self.waits,
        )

    def time(self) -> float:
        return self.task_call.run.access.clock()

    def random(self) -> random.Random:
        if self._random is None:
            self._random = random.Random(self.task_call.key)
        return self._random


def _has_filter(command: Command) -> bool:
    conditions = command.conditions if isinstance(command, Wait) else ()
    return any(isinstance(each, Messages) and each.where for each in conditions)


def _passes_filters(command: Command, outcome: Entry | None) -> bool:
    """Whether this wait could have had that outcome, rather than another branch's wait."""
    assert isinstance(command, Wait)
    if outcome is None or outcome.kind is not Kind.RECEIVED:
        return False
    results = Received(*outcome.data).results
    return all(
        condition.where(codec.load(data, condition.hint))
        for condition, result in zip(command.conditions, results, strict=False)
        if isinstance(condition, Messages) and condition.where is not None
        for data in result or ()
    )
