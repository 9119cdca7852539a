"""Deciding what happens next in a loaded run, and journaling it. All of this runs in the driver.

`Stepper.process` first handles the events in the run's queue. Then it takes what has happened
(outcomes, messages and deadlines) in order of time. `record` makes each an entry, applies that to
its machine, and passes the commands that result to `OpenCalls`.
"""

from __future__ import annotations

import math
from collections import deque
from concurrent.futures import Future
from typing import assert_never

import attrs

from tercet._dsl.context import Emit, Publish, WorkflowContext
from tercet._dsl.publishing import check_attribute_count
from tercet._engine.run.context import RunContext
from tercet._engine.run.events import ChildFoundEnded, Request, RestartRun, RetrySends
from tercet._engine.run.inbox import Inbox
from tercet._engine.run.lifecycle import Phase
from tercet._engine.run.open_calls import OpenCalls
from tercet._engine.state.channels import Step
from tercet._engine.state.published import changes_in, merged
from tercet._engine.tasks import events
from tercet._engine.tasks.detached import LateOutcome
from tercet._engine.tasks.task_state import SLACK
from tercet._errors import LimitExceeded, NondeterminismError
from tercet._journal import codec, rewind
from tercet._journal.codec import Json
from tercet._journal.commands import REQUESTS
from tercet._journal.entries import (
    FAILURES,
    OUTCOMES,
    Call,
    Entry,
    Kind,
    failure_note,
    with_failure_note,
)
from tercet._journal.payloads import PUBLISHED, ChildEnded, Publication
from tercet._limits import limits
from tercet._machine import Ending, redirect

#: Steps that a run takes before the driver goes on to other runs.
_STEPS_PER_PASS = 1000
#: A body with nested calls open is checked repeatedly, to see whether it only waits for them. This
#: has to be polled: a body comes to wait when any of its own tasks blocks or ends, and asyncio does
#: not report that. trio does only through an instrument, which would slow every task on the loop.
#: The pause between checks doubles from the first of these to the second, in seconds.
_FIRST_RECHECK, _LONGEST_RECHECK = 0.001, 0.5
#: The pause does not grow while a step is held back for a body that lags, since that body has only
#: a few seconds in which to catch up.
_LAGGING_RECHECK = 0.005
#: A task may publish its progress very often, so its changes share an entry for this many seconds.
_PUBLISHING_PAUSE = 0.2
_ENDING_AS_OUTCOME = {
    Kind.COMPLETED: Kind.RETURNED,
    Kind.FAILED: Kind.RAISED,
    Kind.CANCELLED: Kind.WITHDRAWN,
}


class Stepper:
    def __init__(self, run: RunContext) -> None:
        self.inbox = Inbox(run, self)
        self.calls = OpenCalls(run, self, self.inbox)
        self._run = run
        #: Outcomes from the event queue, each waiting for its turn in the order of time.
        self._outcomes: deque[Step] = deque()
        #: Whether the step that `_next_step` chose can be journaled as having happened just now.
        self._is_recent = False
        self._recheck = _FIRST_RECHECK
        #: What tasks have published since the last entry.
        self._unjournaled: Publication = {}
        run.events.read_by(self.process)

    def process(self) -> None:
        """Do all that the run can do now."""
        if self._outcomes or len(self._run.events.pending) > 1:
            with redirect.kept_on():
                self._process()
        else:
            self._process()

    def _process(self) -> None:
        run, tasks = self._run, self.calls.tasks
        lifecycle, pending = run.lifecycle, run.events.pending
        if not lifecycle.is_live:
            return
        may_come_to_wait = tasks.update_waiting() if tasks.callers else False
        held_back = False
        for _ in range(_STEPS_PER_PASS):
            while pending and type(first := pending[0]) is Step:
                self._outcomes.append(first)
                del pending[0]
            run.writes.between_steps()
            if pending and self._handle_events():
                may_come_to_wait = True
            elif (step := self._next_step()) is None:
                break
            elif (step.taken or run.channel_state.channels) and (refusal := self._refusal_of(step)):
                # Tasks that are at work may finish first, so that they do not have to run again.
                if not tasks.is_under_way:
                    run.control.hold(refusal)
                return
            elif (step.timed or step.kind is Kind.RECEIVED) and self._must_wait(step):
                held_back = True
                break
            else:
                self._take(step)
            if not lifecycle.is_live:
                return
        else:
            run.wake()
            tasks.launch()
            return
        if may_come_to_wait or tasks.lagging:
            may_come_to_wait = tasks.update_waiting()
        if held_back and tasks.lagging:
            # A fetch calls `process` when it is done, which in an outage may be a long time.
            if not self.inbox.fetching:
                run.driver.timers.set(self.process, _LAGGING_RECHECK)
            if tasks.slowest() < math.inf:
                return
        tasks.launch()
        idle = not held_back and self.calls.is_idle
        self._rest(may_come_to_wait, held_back, idle)

    # Events.

    def _handle_events(self) -> bool:
        """Handle the events that are in the queue now. False if all were emits or outcomes."""
        run, pending = self._run, self._run.events.pending
        emits: list[events.EmitValue] = []
        acted = False
        for _ in range(len(pending)):
            event = pending.popleft()
            if isinstance(event, events.EmitValue):
                emits.append(event)
            elif isinstance(event, Step):
                self._outcomes.append(event)
            else:
                if emits:
                    run.publish_emits(emits)
                    emits = []
                self._handle(event)
                if not run.lifecycle.is_live:
                    return True
                run.writes.between_steps()
                acted = True
        if emits:
            run.publish_emits(emits)
            run.writes.between_steps()
        return acted

    def _handle(self, event: Request) -> None:
        run, calls = self._run, self.calls
        match event:
            case events.BeginCall(call_id, command, caller, emitted):
                calls.open_for_task(call_id, command, caller, emitted)
            case events.ReplaceEmits(call_id):
                self._replace_emits(call_id)
            case events.EmitForRun(value):
                run.publish("emit", value, needs_commit=run.writes.mode == "sync")
            case events.WithdrawCall(call_id):
                calls.withdraw(call_id)
            case events.CloseChannel(channel):
                self.inbox.close(channel)
            case events.MarkStarted(call_id, committed):
                self.record(Kind.ATTEMPT_STARTED, call_id)
                run.writes.when_committed(committed)
            case events.MarkRunning(then):
                run.control.mark_running(then)
            case events.RetryTask(call_id, failure):
                if (task := calls.tasks.calls.get(call_id)) and task.prepare_retry():
                    self.record(Kind.ATTEMPT_FAILED, call_id, failure)
                    calls.tasks.schedule(task)
            case events.AnnounceRerun(name, call_id):
                run.publish("task_resumed", None, name, call_id)
            case Publish(change):
                self._take_publication(change)
            case events.HoldRun(error, unclaimed):
                run.control.hold(error, unclaimed)
            case ChildFoundEnded(child, last, at):
                if child not in run.shared.children:
                    ended = ChildEnded(child, last.kind, last.data)
                    self.record(Kind.CHILD_ENDED, "", list(ended), at)
            case RestartRun(call_id, restart):
                calls.request_restart(call_id, restart)
            case RetrySends():
                calls.retry_sends()
            case _:
                assert_never(event)

    def _replace_emits(self, call_id: str) -> None:
        run = self._run
        if (task := self.calls.tasks.calls.get(call_id)) is not None:
            entry = run.new_entry(Kind.EMITS_REPLACED, [call_id, task.scope])
            # If a crash lost this entry, a reader that had obeyed it could not get the emits back.
            run.append(entry, needs_commit=True)
            run.writes.flush()

    def _take_publication(self, change: Publication) -> None:
        run, both = self._run, merged(self._unjournaled, change)
        try:
            check_attribute_count(len(run.published.after([both]).attributes))
        except LimitExceeded as error:
            run.control.hold(error)
        else:
            self._unjournaled = both
            run.driver.timers.set(self._journal_publication, _PUBLISHING_PAUSE)

    def _journal_publication(self) -> None:
        run, change, self._unjournaled = self._run, self._unjournaled, {}
        run.driver.timers.clear(self._journal_publication)
        if change:
            run.append(run.new_entry(Kind.PUBLISHED, notes=[{PUBLISHED: change}]))

    # Choosing the next step.

    def _next_step(self) -> Step | None:
        run, outcomes = self._run, self._outcomes
        now = run.now()
        if run.deadline <= now:
            self.inbox.notice_deadline()
        deadline, scope = self.calls.next_deadline()
        step = run.channel_state.next_step(now, deadline)
        while outcomes and outcomes[0].call not in self.calls.open:
            outcomes.popleft()
        if outcomes and (step is None or outcomes[0].at < step.at):
            step = outcomes[0]
        if (other := self.inbox.cancellation) and (step is None or other.at < step.at):
            step = other
        if deadline <= (now if step is None else step.at):
            self._is_recent = False
            return Step(deadline, Kind.TIME, scope, None, timed=True)
        # If the step has only just happened and no deadline has passed, its `at` can be `now`.
        self._is_recent = step is not None and deadline > now and now - step.at < SLACK
        return step

    def refusal_of_unread(self) -> NondeterminismError | None:
        """Each step that this code took might pass the place where newer code reads a message."""
        run = self._run
        if self.inbox.cancellation or run.call_records.cancelled:
            return None
        return run.version.unknown_channel(run.channel_state.channels)

    def _refusal_of(self, step: Step) -> NondeterminismError | None:
        """Why this code must leave the step or a message for newer code, if it must."""
        if refusal := self.refusal_of_unread():
            return refusal
        version, fleet = self._run.version, self._run.owner.fleet
        is_unfit = step.kind is Kind.REJECTED and step.taken[0].envelope is not None
        try:
            version.check_messages(step.taken, is_unfit)
        except NondeterminismError as error:
            return error
        if is_unfit and fleet.has_later_for(self._run.row.lane, version.routing, version.code):
            return version.unreadable(step.taken[0])
        return None

    def _must_wait(self, step: Step) -> bool:
        """Whether something that happened before this step may not have reached the run yet.

        A body that lags is polled. Every other cause is a read of the store, which calls `process`
        when it is done.
        """
        if self.calls.tasks.lagging and self.calls.tasks.slowest(step.call) < step.at:
            return True
        if not self.inbox.may_read(step.taken):
            return True
        if step.timed and self.calls.child_watches.unsure:
            return True
        stale = self.inbox.complete_until < step.at and step.kind is not Kind.CANCEL_REQUESTED
        if stale and step.timed and self._run.channel_state.expects_mail:
            if not self.inbox.fetching:
                self.inbox.fetch()
            return True
        return False

    def _take(self, step: Step) -> None:
        run = self._run
        at = run.latest if self._is_recent else step.at
        if self._outcomes and step is self._outcomes[0]:
            self._outcomes.popleft()
        elif step is self.inbox.cancellation:
            self.inbox.clear_cancellation()
        elif step.kind is Kind.REJECTED:
            self.inbox.rejected(step)
        if step.taken:
            self.inbox.consume(step.taken)
        self.record(step.kind, step.call, step.data, at)
        if run.lifecycle.is_live and run.writes.seq - run.first_seq > limits.entries:
            self._hold_for_length()

    def _hold_for_length(self) -> None:
        run = self._run
        run.control.hold(
            LimitExceeded(
                f"Run {run.id!r} has {limits.entries} journal entries (limits.entries). Raise the "
                "limit and retry the run. A workflow that goes on for ever should call "
                "`tercet.restart` now and then."
            )
        )

    def _rest(self, may_come_to_wait: bool, held_back: bool, idle: bool) -> None:
        """Nothing more can be done now. Set the timers that will call `process` again."""
        run = self._run
        if run.channel_state.admitted:
            self.inbox.admit()
        if REQUESTS in run.channel_state.channels and self.calls.tasks.slowest() == math.inf:
            self.inbox.answer_requests(idle)
        if may_come_to_wait:
            # No event tells us when a body's last busy branch ends and leaves it only waiting.
            run.driver.timers.set(self.process, self._recheck)
            self._recheck = min(_LONGEST_RECHECK, self._recheck * 2)
        else:
            self._recheck = _FIRST_RECHECK
        wake_at = self.wake_at
        if wake_at < math.inf:
            # Capped, because the clock may be set or the computer suspended meanwhile.
            delay = min(5.0, wake_at - run.access.clock())
            # A step that is overdue but has to wait is already sure to be looked at again.
            if delay > 0 or not (held_back or self.inbox.fetching):
                run.driver.timers.set(self.process, max(1e-4, delay))
        if idle and run.shared.notes_at_rest:
            self._journal_notes_at_rest()
        run.control.rest(idle)

    def _journal_notes_at_rest(self) -> None:
        run = self._run
        notes = [it for each in run.shared.notes_at_rest.values() for it in each(run.shared)]
        if notes or run.has_notes:
            run.append(run.new_entry(Kind.NOTED, notes=notes))

    @property
    def wake_at(self) -> float:
        """The time of the run's next timer or retry, or its deadline."""
        run = self._run
        soonest = run.channel_state.next_time
        if run.deadline < soonest and not run.call_records.cancelled:
            soonest = run.deadline
        if (retry := self.calls.tasks.next_retry) < soonest:
            soonest = retry
        return min(soonest, self.calls.next_deadline()[0])

    # Journaling.

    def record(
        self,
        kind: Kind,
        call: str = "",
        data: Json = None,
        at: float | None = None,
        calls: list[Call] | None = None,
        notes: list[Json] | None = None,
    ) -> Entry:
        """Add an entry to the journal, and do what follows from it."""
        run = self._run
        if self._unjournaled:
            self._journal_publication()
        if at == run.latest:
            now = at
        else:
            now = run.now()
            at = now if at is None else min(max(at, 1.0), now)
        seq, cursor = run.writes.seq, run.stream_buffer.next_cursor
        notes = with_failure_note(self._failure_note(call)) if kind in FAILURES else notes or []
        entry = Entry(seq, kind, at, now, cursor, call, data, calls or [], notes)
        scope = rewind.machine_of(entry)
        context = None if scope is None else self.calls.machines[scope]
        code_error = None
        if context is not None:
            try:
                context.machine.advance(entry)
                if entry.notes and (changes := changes_in(entry)):
                    check_attribute_count(len(run.published.after(changes).attributes))
            except Exception as error:
                code_error = error
                entry = attrs.evolve(entry, calls=[], notes=with_failure_note(failure_note(entry)))
        run.append(entry)
        if code_error is not None:
            # The outcome is kept, so that its task does not run again when the code is mended.
            self.record(Kind.HELD, "", rewind.redo(entry).dump())
            run.control.hold(code_error)
            return entry
        if kind in OUTCOMES and call in self.calls.open:
            self.calls.close(entry)
        if context is not None:
            self._dispatch(context, entry)
        return entry

    def _failure_note(self, call: str) -> Json:
        if (task := self.calls.tasks.calls.get(call)) is not None:
            return task.write_failure_note()
        carried = self._run.call_records.carried.get(call)
        return carried and failure_note(carried)

    def _dispatch(self, context: WorkflowContext, entry: Entry) -> None:
        run = self._run
        machine = context.machine
        if machine.scope:
            self.calls.note_deadline(machine)
        commands = machine.take_commands()
        for notice in commands.notices:
            if isinstance(notice, Emit):
                run.publish("emit", notice.value, needs_commit=run.writes.mode == "sync")
            else:
                self.inbox.close(notice.channel)
        others = []
        for call_id in commands.withdrawn:
            if call_id not in self.calls.open or self.calls.open[call_id].question is None:
                others.append(call_id)
            elif (
                run.restarts_in_place
                and run.call_records.restart
                and not run.call_records.cancelled
            ):
                # It is asked again after the restart, so it stays listed and keeps any answer.
                run.channel_state.close_wait(call_id)
            else:
                # First, since a new question may take this one's id.
                self.calls.withdraw(call_id)
        for call in commands.opened:
            self.calls.begin(call.id, call.command, entry, resumed=False)
        for call_id in others:
            self.calls.withdraw(call_id)
        if machine.ending is not None:
            self._ended(machine.scope, machine.ending)

    def adopt(self, context: WorkflowContext) -> None:
        """After a replay, open the machine's calls that have no outcome, or handle its ending."""
        machine = context.machine
        for call in list(machine.open.values()):
            self.calls.begin(call.id, call.command, call.since, resumed=True)
            if call.raise_cancel is not None:
                self.calls.withdraw(call.id)
        if machine.ending is not None:
            self._ended(machine.scope, machine.ending)

    def _ended(self, scope: str, ending: Ending) -> None:
        run = self._run
        data = codec.dump_error(ending.value) if ending.kind is Kind.FAILED else ending.value
        if scope:
            entry = self.calls.machines[scope].machine.entry
            run.settle(scope, _ENDING_AS_OUTCOME[ending.kind], data, entry.at)
        else:
            is_cancelled = ending.kind is Kind.CANCELLED
            run.control.end(ending.kind, run.call_records.cancel_cause if is_cancelled else data)

    # Stopping.

    def detach_bodies(self) -> dict[str, Future[LateOutcome]]:
        """By call id, the task outcomes that stopping now would lose: in hand, or still to come."""
        tasks = self.calls.tasks.calls
        found: dict[str, Future[LateOutcome]] = {}
        for step in [*self._outcomes, *self._run.events.pending]:
            if isinstance(step, Step) and step.call in tasks and step.kind is not Kind.WITHDRAWN:
                found[step.call] = Future()
                found[step.call].set_result((step.at, step.kind, step.data))
        for task in tasks.values():
            late = task.detach_body()
            if late is None:
                # A next caller may come at once, and must not start a second copy of this body.
                late = task.unwinding(always=self._run.attendance.attachment is not None)
            if late is not None:
                found[task.id] = late
        return found

    def unload(self) -> None:
        """Stop the tasks and unwind the machines, keeping nothing that this leads them to do."""
        run, pending = self._run, self._run.events.pending
        if emits := [each for each in list(pending) if isinstance(each, events.EmitValue)]:
            run.publish_emits(emits)
        for event in list(pending):
            if isinstance(event, Publish):
                self._unjournaled = merged(self._unjournaled, event.change)
        self._journal_publication()
        if self.calls.machines and run.lifecycle.phase is not Phase.RESTARTING:
            self._journal_notes_at_rest()
        self.calls.stop()
        pending.clear()
        self._outcomes.clear()
        run.driver.timers.clear(self.process)

    def reset(self) -> None:
        """Forget the calls from before a restart."""
        self.calls = OpenCalls(self._run, self, self.inbox)
