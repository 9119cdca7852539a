"""One run while it is loaded: deciding what happens next, and journaling it.

A `LoadedRun` takes what has happened (outcomes, messages, deadlines) in order of time, makes each
an entry, applies that to its machine and passes the commands that result to `OpenCalls`. All of it
runs in the driver. Other tasks and threads only leave work here, through `do`, `settle` and `emit`.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

import attrs

from tercet._dsl.context import Emit, WorkflowContext
from tercet._dsl.workflows import Workflow
from tercet._engine.run.inbox import Inbox
from tercet._engine.run.lifecycle import RunLifecycle
from tercet._engine.run.open_calls import SLACK, OpenCalls
from tercet._engine.run.write_buffer import WriteBuffer
from tercet._engine.state.channels import Step
from tercet._engine.state.event_buffer import Emitted, EventBuffer
from tercet._engine.state.run_state import RunState
from tercet._engine.tasks.detached import LateOutcome
from tercet._engine.tasks.limiter import Limiter
from tercet._errors import LimitExceeded
from tercet._journal import codec, rewind
from tercet._journal.codec import Json
from tercet._journal.commands import REQUESTS
from tercet._journal.entries import OUTCOMES, Call, Entry, Kind
from tercet._limits import limits
from tercet._machine import Ending, redirect
from tercet.stores._protocol import RunRow

if TYPE_CHECKING:
    from tercet._engine.otel import RunTrace
    from tercet._engine.worker.worker import Worker

#: Entries applied before other runs get a turn.
_TURN = 1000
_ENDING_AS_OUTCOME = {
    Kind.COMPLETED: Kind.RETURNED,
    Kind.FAILED: Kind.RAISED,
    Kind.CANCELLED: Kind.WITHDRAWN,
}


class LoadedRun:
    #: Whether the run is making progress here. It is not while it loads, or once it is leaving.
    live = False
    stopped = False
    #: Set while the application is tracing.
    trace: RunTrace | None = None

    def __init__(self, worker: Worker, row: RunRow, workflow: Workflow[..., Any]) -> None:
        self.worker = worker
        self.access = worker.access
        self.row = row
        self.id = row.id
        self.workflow = workflow
        self.stream_buffer = EventBuffer(row.epoch)
        self.lifecycle = RunLifecycle(self)
        self.writes = WriteBuffer(self.access, row, self.stream_buffer, self.lifecycle)
        self.inbox = Inbox(self)
        self.calls = OpenCalls(self)
        self.machines: dict[str, WorkflowContext] = {}
        self.limiters: dict[tuple[str, str], Limiter] = {}
        #: Open questions by id: the payload, and the shape of the answer.
        self.questions: dict[str, Json] = {}
        #: The number of the journal's `CREATED` entry, and the time of its last when loaded.
        self.first_seq = 0
        self.resumed_from = self._now = 0.0
        #: Notes from tasks' bodies, which go into the next entry.
        self.notes: list[Json] = []
        self._chores: deque[Callable[[], object]] = deque()
        self._outcomes: deque[Step] = deque()
        self._emits: deque[tuple[Json, str, int, str]] = deque()
        self._poked = self._prompt = False
        self._patience = 0.001

    def install(self, state: RunState, first_seq: int, last: float) -> None:
        self.origin = state.origin
        self.shared = state.shared
        self.call_records = state.call_records
        self.channel_state = state.channel_state
        self.machines[""] = self.root = state.root
        self.first_seq = first_seq
        self.resumed_from = self._now = last

    def now(self) -> float:
        """The clock, except that it never goes back."""
        # Whole microseconds are shorter to store. `round(x, 6)` is several times slower.
        now = (self.access.clock() * 1e6 + 0.5) // 1 / 1e6
        if now > self._now:
            self._now = now
        return self._now

    # Leaving work for the driver.

    def wake(self) -> None:
        self.access.driver.soon(self.process)

    def do(self, chore: Callable[[], object]) -> None:
        """From any thread."""
        self._chores.append(chore)
        self._poke()

    def emit(self, value: Json, task: str, attempt: int, call: str) -> None:
        """From any thread."""
        if not self.stopped:
            self._emits.append((value, task, attempt, call))
            if on_emit := self.worker.settings.on_emit:
                on_emit(value)
            self._poke()

    def _poke(self) -> None:
        if self.access.loop.is_here:
            self.wake()
        elif not self._poked:
            self._poked = True
            self.access.loop.call_soon(self.wake)

    def settle(self, call_id: str, kind: Kind, data: Json = None, at: float = 0) -> None:
        """Give a call its outcome, unless it gets another first."""
        self._outcomes.append(Step(at or self.now(), kind, call_id, data))
        self.wake()

    def hold(self, error: Exception, unclaimed: bool = False) -> None:
        self.lifecycle.hold(error, unclaimed)

    # Deciding what happens next.

    def process(self) -> None:
        if len(self._outcomes) > 1:
            with redirect.kept_on():
                self._process()
        else:
            self._process()

    def _process(self) -> None:
        self._poked = False
        if not self.live:
            return
        unsure = self.calls.look()
        held_back = False
        for _ in range(_TURN):
            if self._emits:
                self._publish_emits()
            self.writes.between_steps()
            if self._chores:
                self._chores.popleft()()
                unsure = True
            elif (step := self._next_step()) is None:
                break
            elif (step.timed or step.kind is Kind.RECEIVED) and self._must_wait(step):
                held_back = True
                break
            else:
                self._take(step)
            if not self.live:
                return
        else:
            self.wake()
            self.calls.launch()
            return
        if unsure or self.calls.lagging:
            unsure = self.calls.look()
        if held_back:
            # A fetch pumps when it is done, which in an outage may be a long time.
            if not self.inbox.fetching:
                self.access.driver.timers.set(self.process, 0.005)
            if self.calls.slowest() < math.inf:
                return
        self.calls.launch()
        self._rest(unsure, idle=not held_back and self.calls.is_idle)

    def _next_step(self) -> Step | None:
        now = self.now()
        deadline, scope = math.inf, ""
        for name, context in self.machines.items():
            if context.machine.deadline < deadline:
                deadline, scope = context.machine.deadline, name
        step = self.channel_state.next_step(now, deadline)
        outcomes = self._outcomes
        while outcomes and outcomes[0].call not in self.calls.open:
            outcomes.popleft()
        if outcomes and (step is None or outcomes[0].at < step.at):
            step = outcomes[0]
        if (other := self.inbox.cancellation) and (step is None or other.at < step.at):
            step = other
        if deadline <= (now if step is None else step.at):
            self._prompt = False
            return Step(deadline, Kind.TIME, scope, None, timed=True)
        # With no deadline between when it happened and now, the two need not be told apart.
        self._prompt = step is not None and deadline > now and now - step.at < SLACK
        return step

    def _must_wait(self, step: Step) -> bool:
        """Whether something that happened before this step may not have come to light yet."""
        if self.calls.lagging and self.calls.slowest(step.call) < step.at:
            return True
        if not self.inbox.may_read(step.taken):
            return True
        if step.timed and self.calls.child_watches.unsure:
            return True
        stale = self.inbox.complete_until < step.at and step.kind is not Kind.CANCEL_REQUESTED
        if stale and step.timed and self.channel_state.expects_mail:
            if not self.inbox.fetching:
                self.inbox.fetch()
            return True
        return False

    def _take(self, step: Step) -> None:
        at = self._now if self._prompt else step.at
        if self._outcomes and step is self._outcomes[0]:
            self._outcomes.popleft()
        elif step is self.inbox.cancellation:
            self.inbox.cancellation = None
        elif step.kind is Kind.REJECTED:
            self.inbox.rejected(step)
        if step.taken:
            self.inbox.consume(step.taken)
        self.record(step.kind, step.call, step.data, at)
        if self.live and self.writes.seq - self.first_seq > limits.entries:
            self._hold_for_length()

    def _hold_for_length(self) -> None:
        self.hold(
            LimitExceeded(
                f"Run {self.id!r} has {limits.entries} journal entries (limits.entries). Raise the "
                "limit and retry the run. A workflow that goes on for ever should call "
                "`tercet.restart` now and then."
            )
        )

    def _rest(self, unsure: bool, idle: bool) -> None:
        if self.channel_state.admitted:
            self.inbox.admit()
        if REQUESTS in self.channel_state.channels and self.calls.slowest() == math.inf:
            self.inbox.answer_requests(idle)
        if unsure:
            # A body may come to only wait without making a call, when another branch of it ends.
            self.access.driver.timers.set(self.process, self._patience)
            self._patience = min(0.5, self._patience * 2)
        else:
            self._patience = 0.001
        wake_at = self.wake_at
        if wake_at < math.inf:
            # Capped, because the clock may be set or the machine suspended meanwhile.
            delay = min(5.0, wake_at - self.access.clock())
            if delay > 0 or not self.inbox.fetching:
                self.access.driver.timers.set(self.process, max(1e-4, delay))
        self.lifecycle.rest(idle)

    @property
    def wake_at(self) -> float:
        soonest = min(self.channel_state.next_time, self.calls.next_retry)
        for context in self.machines.values():
            soonest = min(soonest, context.machine.deadline)
        return soonest

    # Journaling.

    def record(
        self,
        kind: Kind,
        call: str = "",
        data: Json = None,
        at: float | None = None,
        calls: list[Call] | None = None,
    ) -> Entry:
        """Add an entry to the journal, and do what follows from it."""
        if at == self._now:
            now = at
        else:
            now = self.now()
            at = now if at is None else min(max(at, 1.0), now)
        seq, cursor = self.writes.seq, self.stream_buffer.next_cursor
        entry = Entry(seq, kind, at, now, cursor, call, data, calls or [], [])
        scope = rewind.machine_of(entry)
        context = None if scope is None else self.machines[scope]
        broke = None
        if context is not None:
            try:
                context.machine.advance(entry)
            except Exception as error:
                broke = error
                entry = attrs.evolve(entry, calls=[], notes=[])
        self.append(entry)
        if broke is not None:
            # The outcome is kept, so that its task does not run again when the code is mended.
            self.record(Kind.HELD, "", rewind.redo(entry).dump())
            self.hold(broke)
            return entry
        if kind in OUTCOMES and call in self.calls.open:
            self.calls.close(entry)
        if context is not None:
            self._dispatch(context, entry)
        return entry

    def append(self, entry: Entry) -> None:
        if self.notes:
            entry.notes.extend(self.notes)
            self.notes.clear()
        self.writes.append(entry)
        self.stream_buffer.add(entry, needs_commit=self.lifecycle.ending is entry)
        self.call_records.absorb(entry)
        if entry.kind is not Kind.RETURNED:
            self.channel_state.absorb(entry)
        if self.stream_buffer.readers:
            self.worker.watcher.touch(self.id, eager_only=True)

    def _dispatch(self, context: WorkflowContext, entry: Entry) -> None:
        machine = context.machine
        commands = machine.take_commands()
        for notice in commands.notices:
            if isinstance(notice, Emit):
                self.publish("emit", notice.value, needs_commit=self.writes.mode == "sync")
            else:
                self.inbox.close(notice.channel)
        for call_id in commands.withdrawn:
            # First, since a new question may take this one's id.
            if call_id in self.calls.open and self.calls.open[call_id].question is not None:
                self.calls.withdraw(call_id)
        for call in commands.opened:
            self.calls.begin(call.id, call.command, entry, resumed=False)
        for call_id in commands.withdrawn:
            self.calls.withdraw(call_id)
        if machine.ending is not None:
            self._ended(machine.scope, machine.ending)

    def adopt(self, context: WorkflowContext) -> None:
        """Take up what a machine was in the middle of when its journal ended."""
        machine = context.machine
        for call in list(machine.open.values()):
            self.calls.begin(call.id, call.command, call.since, resumed=True)
            if call.raise_cancel is not None:
                self.calls.withdraw(call.id)
        if machine.ending is not None:
            self._ended(machine.scope, machine.ending)

    def _ended(self, scope: str, ending: Ending) -> None:
        data = codec.dump_error(ending.value) if ending.kind is Kind.FAILED else ending.value
        if scope:
            entry = self.machines[scope].machine.entry
            self.settle(scope, _ENDING_AS_OUTCOME[ending.kind], data, entry.at)
        else:
            self.lifecycle.end(ending.kind, data)

    def publish(
        self,
        kind: str,
        data: Json,
        task: str | None = None,
        call: str | None = None,
        needs_commit: bool = False,
    ) -> None:
        """Add an event to the stream. A replay would not repeat one that is `embargoed`."""
        self.stream_buffer.add(
            Emitted(self.stream_buffer.next_cursor, kind, data, task, None, call), needs_commit
        )
        self.writes.emitted()
        if needs_commit:
            self.writes.changed()
        elif self.stream_buffer.readers:
            self.worker.watcher.touch(self.id, eager_only=True)

    def _publish_emits(self) -> None:
        for _ in range(len(self._emits)):
            self.stream_buffer.add(
                Emitted(self.stream_buffer.next_cursor, "emit", *self._emits.popleft())
            )
        self.writes.emitted()
        self.worker.watcher.touch(self.id, eager_only=True)

    def stragglers(self) -> dict[str, Future[LateOutcome]]:
        """The outcomes that stopping now would lose: those not yet taken, and those to come."""
        found: dict[str, Future[LateOutcome]] = {}
        for step in self._outcomes:
            if step.call in self.calls.task_calls and step.kind is not Kind.WITHDRAWN:
                found[step.call] = Future()
                found[step.call].set_result((step.at, step.kind, step.data))
        for task_call in self.calls.task_calls.values():
            if (late := task_call.detach_body()) is not None:
                found[task_call.id] = late
        return found

    def unload(self) -> None:
        """Stop the tasks and unwind the machines, keeping nothing that this leads them to do."""
        self._publish_emits()
        self.live = False
        self.calls.stop()
        machines, self.machines = self.machines, {}
        for context in reversed(machines.values()):
            context.machine.close()
        self._chores.clear()
        self._outcomes.clear()
        self.access.driver.timers.clear(self.process)
