"""The durable calls that a task's body makes: `TaskContext` is the body's side of them.

`CallMatcher` says whether an earlier attempt has made a call. If it finished then, the body gets
the recorded outcome. Otherwise the call is posted to the run, and the body waits for its outcome.
"""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
import attrs

from tercet._dsl.bridge import call_on
from tercet._dsl.context import (
    CURRENT,
    IN_SIDE_THREAD,
    IS_REPORTING,
    Close,
    Emit,
    Info,
    Notice,
    Publish,
)
from tercet._dsl.handling import HANDLED, handled_in, refuse_if_pausing
from tercet._dsl.loop import Flag, Loop
from tercet._dsl.primitives import LoopEvent
from tercet._engine.aio.idle_probe import IdleProbe, LoopTask
from tercet._engine.state.call_records import CallRecord
from tercet._engine.tasks.call_matching import CallMatcher
from tercet._engine.tasks.cleanup_calls import CleanupCalls
from tercet._engine.tasks.emits import AttemptEmits
from tercet._engine.tasks.events import (
    BeginCall,
    CloseChannel,
    EmitForRun,
    EmitValue,
    HoldRun,
    WithdrawCall,
)
from tercet._engine.tasks.outcome_order import OutcomeOrder
from tercet._engine.tasks.task_state import SLACK, TaskState
from tercet._engine.tasks.unchecked import Branch, Reference
from tercet._errors import NondeterminismError
from tercet._journal.codec import Json
from tercet._journal.commands import Ask, Command, Invocation, RunTask, Wait, digest
from tercet._journal.entries import Call, Entry, Kind
from tercet._journal.payloads import EmitSummary
from tercet._machine import Unloaded, cleanup
from tercet._machine.divergence import side_by_side
from tercet.stores._protocol import RunRow, Store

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
    """A body's side of a call that is under way. It implements `Caller`."""

    _context: TaskContext
    call_id: str
    #: The loop's task that is waiting, and the event that it waits for.
    task: LoopTask
    event: LoopEvent
    reference: str
    is_handling: bool
    outcome: Entry | None = None

    @property
    def task_id(self) -> str:
        return self._context.task_call.id

    def time(self) -> float:
        return self._context.task_call.time()

    def opened(self) -> float | None:
        self._context.call_opened(self.call_id)
        return self.time() if self._context.task_call.lag else None

    def resolve(self, outcome: Entry) -> None:
        self.outcome = outcome
        self._context.call_closed(outcome)

    def resume(self) -> None:
        self.event.set()


class TaskContext:
    """The context of one attempt: what `CURRENT` holds while the body runs."""

    #: The loop's task that runs the body, or that runs a call for the body's thread.
    root: LoopTask | None = None
    #: The open call, if it was made with no other open, and none has been made or ended since.
    only_call: str | None = None
    #: In a test: awaited when a task that the body has called ends, before the body goes on.
    after_task: Callable[[Command, LoopTask], Awaitable[None]] | None = None
    _ended = False
    #: How many waits for messages, time or children have finished.
    waits = 0
    #: How many calls of other tasks the body is in.
    _in_tasks = 0
    #: Names the step that the calling code is in. See `divide_into_steps`.
    _step: Callable[[], str] = str
    #: Notices that may be repeats, if this attempt has run before. See `notify`.
    _doubtful: list[Emit | Publish] | None = None
    #: Made at the first emit, unless there is an earlier attempt to compare with.
    _emits: AttemptEmits | None = None
    #: See `relay_while`.
    _relays: tuple[Callable[[], bool], ...] = ()
    #: See `relay_for`.
    _relayed: tuple[object, Callable[[], bool]] | None = None
    #: Whether the attempt has ended with no result, so that its emits have been taken back.
    has_failed = False
    #: Made at the first call, unless an earlier attempt was cut short after it had made one.
    cleanup: CleanupCalls | None = None

    def __init__(self, task_call: TaskState, attempt: int) -> None:
        self.task_call = task_call
        self._owner = owner = task_call.owner
        self.shared = owner.shared
        #: Calls that have no outcome yet.
        self.waiters: dict[str, Waiter] = {}
        #: Tasks of another loop whose cancellation is on its way to the engine's loop.
        self.cancelling: set[LoopTask] = set()
        #: trio tasks that work for the body and are not below `root`, as those of futures are.
        self.branches: set[LoopTask] = set()
        #: The tasks that are waiting for a future, under any key. Other threads may change this.
        self.joiners: dict[object, LoopTask] = {}
        self.attempt = attempt
        #: One for each branch that is in `_await_claim_of_rivals`.
        self._progress: dict[Flag, None] = {}
        #: By idempotency key.
        self._randoms: dict[str, random.Random] = {}
        if earlier := owner.call_records.scopes.get(task_call.scope):
            self._matcher = self._new_matcher(earlier)
            unclaimed = self._matcher.unclaimed.values()
            outcomes = (each.outcome.seq for each in unclaimed if each.outcome)
            self._order = OutcomeOrder(task_call.access.loop.library, outcomes)
            # What a failed attempt emitted has been taken back, so that is emitted again.
            if task_call.resumed and task_call.scope in owner.call_records.calling:
                self._doubtful = [] if unclaimed else None
                kept = owner.call_records.emitted.get(task_call.scope, EmitSummary(0, ""))
                self._emits = AttemptEmits(task_call, kept)
                self.cleanup = CleanupCalls(task_call, self._matcher.unclaimed)

    @functools.cached_property
    def _matcher(self) -> CallMatcher:
        """For a task with no earlier calls, it is made on first use. Most bodies make no call."""
        return self._new_matcher({})

    def _new_matcher(self, earlier: dict[str, CallRecord]) -> CallMatcher:
        version = self.shared.versions["journal"]
        return CallMatcher(self._owner.call_records, self.task_call.scope, earlier, version)

    def runs_on(self, task: LoopTask) -> None:
        self.root = task

    @property
    def has_asked(self) -> bool:
        """Whether the body, or a call that it has made, has asked a person something."""
        return self.task_call.scope in self._owner.call_records.asked_at

    def recorded_calls(self) -> list[Call]:
        """Each call that the body has made."""
        earlier = list(self._owner.call_records.scopes.get(self.task_call.scope, {}).values())
        return [each.call for each in earlier if each.call]

    def stored_run(self) -> tuple[Store, RunRow]:
        return self.task_call.access.store, self._owner.row

    def call_opened(self, call_id: str) -> None:
        self.only_call = call_id if len(self.waiters) == 1 else None

    def call_closed(self, outcome: Entry) -> None:
        self.waiters.pop(outcome.call, None)
        self.only_call = None
        lag = outcome.now - outcome.at
        self.task_call.mark_active(lag if lag > SLACK else 0)

    async def call(self, command: Command) -> Entry:
        loop = self.task_call.access.loop
        calls = self.cleanup or vars(self).setdefault("cleanup", CleanupCalls(self.task_call, {}))
        has_effect, is_leaving = not isinstance(command, (Wait, Ask)), self.task_call.is_leaving
        if (handled := handled_in(self)) is None:
            calls.forget_handler()
        elif has_effect:
            refuse_if_pausing(self, handled, f"{command.kind} {command.name!r}")
        if is_leaving and not has_effect:
            await calls.refuse_long_wait(command)
        try:
            entry = await self._call_from_any_loop(command, handled is not None)
        except (loop.cancelled, Unloaded):
            if is_leaving and has_effect and handled is not None:
                calls.report_cancelled(command)
            raise
        if has_effect and is_leaving:
            calls.journal(entry.call)
        if has_effect and handled is not None:
            calls.note_call(entry, handled)
        return entry

    async def _call_from_any_loop(self, command: Command, is_handling: bool) -> Entry:
        loop, entry = self.task_call.access.loop, None
        while entry is None:
            if loop.is_here:
                entry = await self._call(command, loop.current_task(), is_handling)
            else:
                task = Loop().current_task()
                call = functools.partial(self._call, command, task, is_handling)
                try:
                    entry = await call_on(loop, call, functools.partial(self.cancelling.add, task))
                finally:
                    self.cancelling.discard(task)
        return entry

    async def _call(self, command: Command, task: LoopTask, is_handling: bool) -> Entry | None:
        """None if the call turned out to be one that an earlier attempt had begun to cancel."""
        owner, matcher = self._owner, self._matcher
        if anyio.current_effective_deadline() == -math.inf and not self._is_over:
            owner.add_notes(cleanup.report(owner.row.id, [cleanup.Dropped.here(command, task)]))
        await self.task_call.access.loop.library.lowlevel.checkpoint_if_cancelled()
        if self._is_over:
            raise Unloaded
        reference = None
        if isinstance(command, Invocation) and command.is_unchecked:
            reference = Reference.of(command, self._branch_of(task))
        left, is_root = matcher.left_to_claim, task is self.root
        call_id, record = matcher.claim(command, is_root, reference, self._step())
        if matcher.left_to_claim < left:
            self._note_progress()
        rerun = self.task_call.rerun
        try:
            if rerun is not None and record is None:
                await rerun.before_new_call(call_id)
            if self.cleanup and record is None and is_root and not is_handling:
                self.cleanup.refuse_to_skip()
            # A call that failed or was cancelled has an empty record, and may be made again.
            # A question that differs from the recorded one is simply asked.
            is_new = owner.call_records.find(call_id) is None
            if is_new and matcher.is_compared(command) and not isinstance(command, Ask):
                await self._hold_if_repeat(command, call_id, reference)
        except BaseException:
            matcher.give_back(call_id)
            raise
        self._resolve_doubt(repeats=record is not None)
        if record is not None and record.outcome is not None:
            entry = record.outcome
            await self._order.take(entry.seq)
            if rerun is not None:
                rerun.reached(call_id)
        else:
            event = self.task_call.access.loop.library.Event()
            noted = is_handling and (is_root or HANDLED.get() is not None)
            waiter = Waiter(self, call_id, task, event, str(reference or ""), noted)
            entry = await self._wait(command, waiter)
            if entry.kind is Kind.WITHDRAWN:
                matcher.give_back(call_id)
                return None
        self.waits += isinstance(command, Wait)
        return entry

    @property
    def _is_over(self) -> bool:
        return self._ended or self._owner.lifecycle.is_stopped

    async def _wait(self, command: Command, waiter: Waiter) -> Entry:
        """Have the run make the call, and wait for its outcome."""
        owner, loop = self._owner, self.task_call.access.loop
        call_id, task = waiter.call_id, waiter.task
        self.waiters[call_id] = waiter
        self.task_call.add_caller(waiter)
        is_task = isinstance(command, RunTask)
        self._in_tasks += is_task
        try:
            try:
                if self.task_call.rerun is not None:
                    await self.task_call.rerun.before_opening(call_id)
            finally:
                # A call that is opened and withdrawn at once starts nothing but its own clean-up.
                (self._emits or owner).post(BeginCall(call_id, command, waiter))
            await waiter.event.wait()
        except loop.cancelled:
            if not (owner.lifecycle.is_stopped or loop.group.cancel_scope.cancel_called):
                self.task_call.mark_active()
                self.cancelling.discard(task)
                owner.post(WithdrawCall(call_id))
                with loop.library.CancelScope(shield=True):
                    await waiter.event.wait()
            # An outcome that came first is kept. Cancellation arrives at the next checkpoint.
            if waiter.outcome is None or waiter.outcome.kind is Kind.WITHDRAWN:
                self._matcher.cancelled(call_id)
                raise
        finally:
            self.task_call.remove_caller(waiter)
            if is_task:
                self._in_tasks -= 1
                self._note_progress()
        if waiter.outcome is None:
            raise Unloaded
        if self.after_task is not None and is_task:
            await self.after_task(command, task)
        await self.task_call.take_back_slot()
        return waiter.outcome

    def _branch_of(self, task: LoopTask) -> Branch:
        if IN_SIDE_THREAD.get():
            return Branch.CONCURRENT
        if task is self.root:
            return Branch.ROOT
        is_only = not self.waiters and IdleProbe(CURRENT).is_only_branch(self, self.root, task)
        return Branch.ONLY if is_only else Branch.CONCURRENT

    async def _hold_if_repeat(
        self, command: Command, call_id: str, reference: Reference | None
    ) -> None:
        """Hold the run rather than make a new call that may be a recorded one."""
        if (obstacle := self._matcher.obstacle_before(call_id)) is not None:
            await self._hold(
                f"called {command.record('')} again. That cannot go on from where it stopped, "
                f"because its clean-up has called {obstacle}. Starting it afresh would repeat "
                "the work that it had finished. To do so, call `run.retry()`."
            )
        if reference is not None and self._matcher.may_be_swapped(call_id, reference):
            await self._hold(_AMBIGUOUS.format(call=f"{command.kind} {command.name}"))
        rival = await self._await_claim_of_rivals(command, call_id)
        if rival is None or rival.call is None:
            return
        if reference is not None and reference.follows_order_of(rival.call):
            await self._hold(_OTHER_INPUT.format(name=command.name, seq=rival.seq))
        if reference is not None:
            await self._hold(_AMBIGUOUS.format(call=f"{command.kind} {command.name}"))
        await self._hold(
            f"made a different call, at entry {rival.seq}.\n"
            f"{side_by_side(rival.call, command)}"
            "Going on could repeat its effect. Make the arguments the same on each run, "
            "by getting them from a task, or call `run.retry()` to go on regardless. "
            "For a graph's thread, `invoke(None, config)` does that."
        )

    async def _await_claim_of_rivals(self, command: Command, call_id: str) -> CallRecord | None:
        """Wait for the body's other branches to claim the recorded calls to the same target.

        Returns one that is still unclaimed once the body has made no progress for `_PATIENCE`.
        """
        loop = self.task_call.access.loop
        is_stuck = False
        while (rival := self._matcher.rival_of(command, call_id)) is not None and not is_stuck:
            progress = Flag(loop)
            self._progress[progress] = None
            with loop.library.move_on_after(_PATIENCE):
                await progress.wait()
            is_stuck = progress in self._progress and not self._in_tasks
            self._progress.pop(progress, None)
        return rival

    def _note_progress(self) -> None:
        flags, self._progress = self._progress, {}
        for flag in flags:
            flag.set()

    async def _hold(self, what_it_did: str) -> None:
        task, run_id = self.task_call.name, self.shared.run_id
        error = NondeterminismError(f"Task {task!r} of run {run_id!r} ran again and {what_it_did}")
        self._owner.post(HoldRun(error, unclaimed=True))
        await self.task_call.access.loop.library.sleep_forever()

    def notify(self, notice: Notice) -> None:
        if isinstance(notice, Publish) and self.task_call.keep_if_detached(notice.change):
            return
        if self._ended:
            return
        if isinstance(notice, Close):
            self._owner.post(CloseChannel(notice.channel))
        elif isinstance(notice, Emit) and IS_REPORTING.get():
            self._owner.post(EmitForRun(notice.value))
        elif isinstance(notice, Emit) and self._relayed and (author := self.author()) is not self:
            if isinstance(author, TaskContext):
                author._add_emit(notice)
            else:
                self._owner.post(EmitForRun(notice.value))
        elif isinstance(notice, Emit) and not (self._relays and any(it() for it in self._relays)):
            self._add_emit(notice)
        elif self._doubtful is not None:
            # If the body goes on to a recorded call, this was committed along with that call.
            self._doubtful.append(notice)
        else:
            self._pass_on(notice)

    def relay_while(self, is_relaying: Callable[[], bool]) -> None:
        """While this is true, the body emits what a rerun will not, so its emits are not compared.

        That is so while it reads a nested graph's stream, which leaves out the finished nodes.
        """
        self._relays = (*(each for each in self._relays if each()), is_relaying)

    def relay_for(self, author: object, is_relaying: Callable[[], bool]) -> None:
        """The body has read a chunk that was written in the context `author`, in a nested graph.

        What it emits next is taken back only with that author's output, since a rerun of this body
        gets the chunk again only if the author runs again.
        """
        self._relayed = None if author is None else (author, is_relaying)

    def author(self) -> object:
        """The context that the body's emits belong to now."""
        author, is_relaying = self._relayed or (self, bool)
        return author if is_relaying() and not getattr(author, "has_failed", False) else self

    def _add_emit(self, notice: Emit) -> None:
        # `setdefault` is atomic, and two threads may make the first emit at once.
        emits = self._emits or vars(self).setdefault("_emits", AttemptEmits(self.task_call))
        emits.add(self._emit_value(notice))

    def _emit_value(self, notice: Emit) -> EmitValue:
        return EmitValue(notice.value, self.task_call.name, self.attempt, self.task_call.id)

    def _pass_on(self, notice: Emit | Publish) -> None:
        if isinstance(notice, Publish):
            self._owner.post(notice)
        else:
            self._owner.emit(self._emit_value(notice))

    def _resolve_doubt(self, repeats: bool) -> None:
        """Drop the doubtful notices if the call that follows them `repeats` one. Else send them."""
        if self._emits is None:
            return
        doubtful = self._doubtful
        is_catching_up = doubtful is not None and repeats and self._matcher.unclaimed
        self._doubtful = [] if is_catching_up else None
        if not (is_catching_up or self._is_over):
            self._emits.end_comparison()
        for notice in () if repeats else doubtful or ():
            self._pass_on(notice)

    def end(self) -> None:
        if self._emits is not None:
            self._resolve_doubt(repeats=False)
        self._ended, self._relayed = True, None

    async def fail(self, error: Exception) -> None:
        self._owner.post(HoldRun(error))
        await anyio.sleep_forever()

    def inspect(self, query: Callable[[], T], now: float) -> T:
        return query()

    @property
    def task_name(self) -> str:
        return self.task_call.name

    def info(self) -> Info:
        return Info(
            self.shared.run_id,
            replaying=self._doubtful is not None,
            attempt=self.attempt,
            idempotency_key=self._key(),
            waits=self.waits,
            scheduled_at=self.shared.scheduled_at,
        )

    def time(self) -> float:
        return self.task_call.access.clock()

    def random(self) -> random.Random:
        if (key := self._key()) not in self._randoms:
            self._randoms[key] = random.Random(key)
        return self._randoms[key]

    def _key(self) -> str:
        step = self._step()
        return digest(self.task_call.key, step, size=16) if step else self.task_call.key

    # For a body that keeps checkpoints of its own, and goes on from them when it runs again.

    def divide_into_steps(self, current_step: Callable[[], str]) -> None:
        """Give each step of the body its own calls, idempotency key and random numbers.

        `current_step` names the step that its caller is in, in the same way in every attempt. The
        body need not repeat the calls of the steps that it has finished.
        """
        self._step = current_step
        self._order = OutcomeOrder(self.task_call.access.loop.library, ())
        self._doubtful = self._emits = None
        self.relay_while(lambda: True)

    def results_of(self, name: str) -> list[Json]:
        """The results that earlier attempts got from the task with this name, oldest first."""
        records = list(self._matcher.unclaimed.values())
        outcomes = [each.outcome for each in records if each.call and each.call.name == name]
        returned = [each for each in outcomes if each and each.kind is Kind.RETURNED]
        return [each.data for each in sorted(returned, key=lambda each: each.seq)]
