"""One run while a worker has it in memory, from loading it to letting it go.

`LoadedRun` fires each trigger of the run's `RunLifecycle`, and does what the new phase calls for.
In between, `Stepper` makes the run's progress. Apart from the async ones, the methods that change
the run are called only by the driver.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import logging
import math
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from trio.lowlevel import enable_ki_protection

from tercet._dsl.logs import log_ended_run, log_failed_run
from tercet._dsl.loop import Flag
from tercet._dsl.workflows import Workflow
from tercet._engine.run import ancestors, loading, store_retry, unsaved
from tercet._engine.run.admission import Admission
from tercet._engine.run.attachment import Attachment, Completion
from tercet._engine.run.context import RunContext
from tercet._engine.run.interfaces import RecoveryTurn, RunOwner
from tercet._engine.run.lifecycle import Phase, Trigger
from tercet._engine.run.row import RowWriter
from tercet._engine.run.stepper import Stepper
from tercet._engine.run.task_tracker import TaskTracker
from tercet._engine.run.version import needs_other_code
from tercet._engine.run.write_buffer import Prefix
from tercet._engine.state.creation import NewRun, end_notifications
from tercet._engine.state.messages import NeedsCaller
from tercet._engine.state.run_state import RunState
from tercet._engine.tasks.detached import LateOutcome, PendingRelease, RetainedRun
from tercet._engine.tasks.task_state import SLACK
from tercet._errors import JournalError, StoreError, TercetError
from tercet._journal.codec import Json
from tercet._journal.entries import Entry, Kind
from tercet._journal.payloads import RestartRequested
from tercet._records import evolve
from tercet.stores._protocol import (
    Create,
    ExpectMail,
    Operation,
    Page,
    Post,
    Refusal,
    RunRow,
    Status,
    Update,
)

_log = logging.getLogger("tercet")

#: When a run whose caller has gone has waited for a task, the seconds that the body which called
#: that task gets to return its result.
_LAST_MOMENT = 0.05
#: Seconds after which a child that was left for its ancestors' cancellation looks at them again.
_LOOK_AGAIN = 1.0


class LoadedRun:
    #: Why the run could not be read, if it was `UNREADABLE`.
    error: Exception | None = None
    #: From `ENDING` on: the run's last entry.
    _last_entry: Entry
    #: From `DRAINING` on: the detached bodies, and the update that waits for them.
    _pending_release: PendingRelease
    #: From `ENDING` or `RELEASING` on: the update that frees the run.
    _last_update: Update | None = None
    _recovery: RecoveryTurn | None = None
    #: Set if its workflow has limits.
    _admission: Admission | None = None
    #: If this process had the run last and left steps uncommitted: set once they are committed.
    _unsaved: Flag | None = None

    #: Whether it is waiting, perhaps for long, before it reads its journal and inbox.
    _awaits_turn = False
    #: Whether its caller has gone, and it is waiting for a task that must not be cut short.
    _is_finishing = False
    #: Whether it has stopped, and is finding out if a live worker has other code to try.
    _seeks_other_code = False
    #: Whether it is being held because no live worker had other code to try.
    _is_declined = False

    def __init__(
        self,
        owner: RunOwner,
        row: RunRow,
        workflow: Workflow[..., Any],
        attachment: Attachment | None,
    ) -> None:
        self.id = row.id
        self.row = row
        self.context = run = RunContext(owner, self, row, workflow, attachment)
        self.attendance = run.attendance
        self.lifecycle = run.lifecycle
        self.stream_buffer = run.stream_buffer
        self._owner = owner
        self._stepper = Stepper(run)
        self._row_writer = RowWriter(run, self._stepper)
        #: Whether the store has been seen to have the run as running.
        self._known_to_run = row.status is Status.RUNNING

    # What the worker and its client read.

    @property
    def tasks(self) -> TaskTracker:
        return self._stepper.calls.tasks

    @property
    def length(self) -> int:
        """How many entries a load would replay, and how many tasks it would start."""
        return self.context.writes.seq - self.context.first_seq + len(self.tasks.busy)

    @property
    def wake_at(self) -> float:
        return self._stepper.wake_at

    @property
    def is_waiting(self) -> bool:
        """Whether the run is idle, and no message is on its way in."""
        return self.lifecycle.phase is Phase.IDLE and not self._stepper.inbox.fetching

    @property
    def is_resting(self) -> bool:
        """Whether only a message can wake the run, and stopping it would cut no task short."""
        return self.is_waiting and self._row_writer.detail.resting

    @property
    def rests_unattended(self) -> bool:
        """Whether the run is resting, its caller has returned, and its row says so already."""
        attendance, detail = self.attendance, self._row_writer.detail
        is_as_described = not detail.attended and detail.needs_caller == attendance.needs_caller
        return self.is_resting and not attendance.attended and is_as_described

    @property
    def is_childless(self) -> bool:
        """Whether the run is known never to have had a child."""
        return self._row_writer.is_childless

    @property
    def is_closed(self) -> bool:
        return self.lifecycle.is_closed

    @property
    def may_start_tasks(self) -> bool:
        """Whether the run could start a task before it next reads its inbox, or acts on it."""
        if self.lifecycle.is_live:
            return not self.context.call_records.cancelled
        return not (self.lifecycle.is_stopped or self._awaits_turn)

    @property
    def ending(self) -> Entry | None:
        """The run's last entry, once that is committed."""
        return self._last_entry if self.lifecycle.has_ended else None

    @property
    def ended_row(self) -> RunRow | None:
        """The run's row as its last commit has left it, if it has ended here."""
        update = self._last_update
        if not self.lifecycle.has_ended or update is None:
            return None
        return evolve(
            self.row,
            status=update.status,
            updated=update.at,
            detail=update.detail,
            owner=None,
            epoch=self.row.epoch + 1,
            wake_at=None,
            crashes=update.crashes,
            mail=update.seen,
            seen=update.seen,
            attributes=self.context.published.attributes,
        )

    @property
    def paused_row(self) -> RunRow | None:
        """The run's row, if it has no child, waits only for answers, and has committed that."""
        detail = self._row_writer.detail
        if not (detail.childless and self.is_waiting and self.context.writes.is_empty):
            return None
        waits = set(detail.waits or ()) - self.context.workflow._hooks.own_channels
        only_asks = len(waits) == len(detail.questions or ()) > 0
        return self._row_writer.as_written() if only_asks else None

    def when_safe(self, callback: Callable[[], object]) -> None:
        """Call back once everything so far is as durable as the run's mode promises."""
        self.context.driver.soon(functools.partial(self.context.writes.when_safe, callback))

    # Loading.

    def start(self, new: NewRun | None, creation: Prefix | None = None) -> None:
        """Begin to load the run: from the store, or from `new` if this worker has just made it.

        With `creation`, the store does not have the run yet, and gets it with its first step.
        """
        run = self.context
        if creation is not None:
            self._go_ahead_of(creation)
        if parts := unsaved.take(run.access.store, self.row):
            self._unsaved = Flag(run.access.loop)
            run.writes.commit_first(parts)
        try:
            # At once, since the run may be freed at any moment, which writes its detail back.
            self._row_writer.read()
        except JournalError as error:
            self.hold(error)
            return
        run.deadline = self._row_writer.detail.deadline or math.inf
        self.attendance.load(self._row_writer.detail.needs_caller)
        if self._owner.is_stopping:
            self.release()
        elif new is not None and creation is not None and self._has_nothing_to_await():
            self._load_at_once(new)
        else:
            run.start_soon(self._load, new)

    def _has_nothing_to_await(self) -> bool:
        run, workflow = self.context, self.context.workflow
        reads_a_server = workflow._hooks.prepare and run.access.store.medium == "network"
        return not (reads_a_server or workflow.limits) and run.find_own_version()

    def _load_at_once(self, new: NewRun) -> None:
        """As `_load`, but with no task, which saves two turns of the event loop."""
        run = self.context
        try:
            variables = (run.variables or contextvars.copy_context()).copy()
            replayed = variables.run(loading.begin_new, run, new)
        except StoreError as error:
            self._unreadable(error)
        except Exception as error:
            self.hold(error)
        else:
            self._install(replayed)
            self._go_live(replayed)

    @enable_ki_protection
    async def _load(self, new: NewRun | None) -> None:
        run = self.context
        try:
            await run.find_version()
            if self.row.parent is not None and self._row_writer.detail.needs_caller != "left":
                await self._inherit_need()
            if self._row_writer.detail.queued:
                await loading.inherit_messages(run)
            if self.row.parent is not None and await ancestors.may_cancel(run):
                run.driver.soon(self._release_for_cancellation)
                return
            loading.check_crashes(self.row)
            self._awaits_turn = True
            await self._await_turn_to_load()
            self._awaits_turn = False
            if self.lifecycle.is_stopped:
                return
            start = self._row_writer.detail.start
            had_unsaved = self._unsaved is not None or self._row_writer.detail.lacks_ending
            replayed = await loading.replay(run, new, start, had_unsaved)
            is_admitted = await self._admit(replayed)
        except StoreError as error:
            run.driver.soon(functools.partial(self._unreadable, error))
        except Exception as error:
            run.driver.soon(functools.partial(self.hold, error))
        else:
            if replayed is None:
                run.report_fenced()
            elif not is_admitted:
                run.driver.soon(functools.partial(self._release_to_wait, replayed))
            elif self.lifecycle.is_stopped:
                replayed.state.root.machine.close()
            else:
                self._install(replayed)
                run.driver.soon(functools.partial(self._go_live, replayed))

    async def _admit(self, replayed: loading.Replayed | None) -> bool:
        """Whether the workflow's limits let the run go on. If not, its machine is closed."""
        if replayed is None or self.lifecycle.is_stopped or not self.context.workflow.limits:
            return True
        self._admission, is_admitted = Admission(self.context), False
        try:
            is_admitted = await self._admission.wait(replayed)
        finally:
            if not is_admitted:
                replayed.state.root.machine.close()
        return is_admitted

    def _release_to_wait(self, replayed: loading.Replayed) -> None:
        if self._admission is not None and self.lifecycle.accepts(Trigger.RELEASE):
            if replayed.last.seq == 0:
                self._row_writer.not_started()
            seen, wake_at = replayed.page.row.mail, self._admission.wake_at
            update = self._row_writer.not_admitted(seen, wake_at, self._admission.line)
            self._drain(Trigger.RELEASE, update)

    async def _inherit_need(self) -> None:
        shares_caller = self.context.workflow._hooks.capture_context is not None
        self.attendance.load(await self._owner.inherited_need(self.row) if shares_caller else None)

    def _release_for_cancellation(self) -> None:
        if self.lifecycle.accepts(Trigger.RELEASE):
            update = self._row_writer.postponed(self.context.access.clock() + _LOOK_AGAIN)
            # Only a message that is yet to come, as the cancellation is, may wake it sooner.
            self._drain(Trigger.RELEASE, evolve(update, seen=self.row.mail))

    async def _await_turn_to_load(self) -> None:
        run = self.context
        if not self.lifecycle.is_stopped:
            self._recovery = self._owner.recovery_slot(self.row.crashes)
        if self._recovery is not None:
            await self._recovery.wait()
        if self._unsaved is not None and not self.lifecycle.is_stopped:
            run.driver.soon(functools.partial(run.writes.when_committed, self._unsaved.set))
            await self._unsaved.wait()

    def _install(self, replayed: loading.Replayed) -> None:
        run = self.context
        state, trace, first, last, _, _ = replayed
        run.install(state, trace, first.seq, last.now)
        run.writes.start_at(last.seq + 1)
        self._stepper.calls.set_root(state.root, self._row_writer.detail.questions or {})

    def _go_live(self, replayed: loading.Replayed) -> None:
        run, inbox = self.context, self._stepper.inbox
        if self.lifecycle.is_stopped:
            return
        self.lifecycle.fire(Trigger.READY)
        self._set_mode()
        self._row_writer.loaded(replayed.first.seq, is_new=replayed.last.seq == 0)
        if not run.call_records.cancelled and (request := run.call_records.carried.get("")):
            # The run was held by what its code did when it was cancelled.
            inbox.restore_request(request)
        try:
            inbox.take_in(replayed.page, replayed.read_at)
        except JournalError as error:
            self.hold(error)
            return
        run.channel_state.interleave()
        if refusal := self._stepper.refusal_of_unread():
            self.hold(refusal)
            return
        was_at_work = replayed.last.seq > 0 and self.row.status is not Status.WAITING
        if inbox.cancellation and was_at_work and run.restarts_in_place:
            # Whoever has cancelled this turn or subgraph, a task that was cut short stays so.
            run.skip_unfinished_bodies(unless_waiting=True)
        detail = self._row_writer.detail
        is_cancelled = inbox.cancellation or run.call_records.cancelled
        if is_cancelled and detail.needs_caller == "left" and detail.contextless:
            self.attendance.load(None)
        if run.call_records.has_spawned:
            run.involve_other_runs()
        self._begin(replayed.first)
        if run.writes.prefix:
            run.writes.flush()

    def _set_mode(self) -> None:
        run, attachment = self.context, self.attendance.attachment
        run.writes.set_mode((attachment and attachment.durability) or run.origin.durability)

    def _begin(self, first: Entry) -> None:
        """Start the workflow's code, or take up what it was in the middle of."""
        stepper = self._stepper
        stepper.inbox.catch_up()
        if self.lifecycle.is_stopped:
            return
        root = stepper.calls.machines[""]
        stepper.inbox.notice_deadline()
        cancellation, not_before = stepper.inbox.cancellation, self._row_writer.detail.not_before
        if root.machine.entry is not None:
            if cancellation is None and (planned := loading.restart_at_load(self.context)):
                self._begin_restart(RestartRequested(planned[0], True), kept=planned[1])
                return
            stepper.adopt(root)
        elif cancellation is not None and not self.context.skips_unfinished_bodies:
            if first.seq == 0:
                self._row_writer.not_started()
            self.end(Kind.CANCELLED, cancellation.data)
        elif first.seq == 0 and not_before and not_before > self.context.access.clock():
            # A message has woken it early.
            wake_at = min(not_before, self.context.deadline)
            self._drain(Trigger.RELEASE, self._row_writer.postponed(wake_at))
        else:
            if first.seq == 0:
                self._row_writer.starting()
                self.context.deadline = self._row_writer.detail.deadline or math.inf
            # Even a run that is being superseded takes this step, so that its input is recorded.
            due = max(first.now, not_before or 0)
            stepper.record(Kind.STARTED, at=due if self.context.now() - due > SLACK else None)
        stepper.process()

    def _unreadable(self, error: StoreError) -> None:
        if self.lifecycle.accepts(Trigger.UNREADABLE):
            _log.error("Run %r cannot be loaded, because its store failed: %s", self.id, error)
            self.error = error
            self._owner.watcher.fail(self.row, error)
            self._owner.give_back(self.row)
            self._close(Trigger.UNREADABLE)

    # Its caller. See `attachment.py`.

    def attach(self, attachment: Attachment) -> None:
        """A new caller continues the run, which is resting."""
        self.attendance.attach(attachment)
        self._known_to_run = False
        self._set_mode()

    def receive(self, row: RunRow, delivery: Prefix) -> bool:
        """Act on messages now, and commit their `delivery` along with the step that they lead to.

        The delivery must post only to this run, and expect the mail of `row`. Returns False, and
        does nothing, if the run is no longer resting as that row describes.
        """
        run, inbox = self.context, self._stepper.inbox
        if not (self.is_resting and run.writes.is_empty and inbox.seen == row.mail):
            return False
        self._go_ahead_of(delivery)
        texts = [each.text for each in delivery.operations if isinstance(each, Post)]
        after = evolve(row, mail=row.mail + len(texts))
        inbox.take_in(Page(after, messages=list(enumerate(texts, row.mail + 1))), run.now())
        self._stepper.process()
        run.writes.flush()
        return True

    def _go_ahead_of(self, prefix: Prefix) -> None:
        def written(result: Refusal | Exception | None) -> None:
            if result is None:
                self._stepper.inbox.catch_up()
            elif not self.is_closed:
                self._close(Trigger.FENCED)
            prefix.written(result)

        # So that no task starts before the commit, in any durability mode.
        self._known_to_run = False
        self.context.writes.begin_with(Prefix(prefix.operations, written))

    def attendance_changed(self) -> None:
        """Its caller has gone, or has suspended or resumed its stream."""
        if not self.lifecycle.is_live:
            return
        if self.attendance.attended or self.attendance.needs_caller == "left":
            self._row_writer.describe_again()
        self._stepper.process()

    def hand_over(self, needs_caller: NeedsCaller | None) -> None:
        """A caller asks for the run. It gets it once no task is under way, unless one is here."""
        attachment = self.attendance.attachment
        if attachment is not None and attachment.attended == "suspended":
            attachment.on_wanted()
        elif not self.attendance.attended:
            self.attendance.require(needs_caller)
            self._row_writer.describe_again()

    def _leave_if_unattended(self, idle: bool) -> None:
        """Release a run that may start no task here, once that cuts nothing short that matters."""
        attendance, tasks, driver = self.attendance, self.tasks, self.context.driver
        if attendance.attended:
            return
        if attendance.attachment is None:
            if idle:
                attendance.forget_request()
            elif tasks.busy and not tasks.is_under_way:
                driver.soon(self.release)
        elif tasks.is_unsafe_to_stop:
            self._is_finishing = True
        elif self._is_finishing and tasks.is_under_way:
            driver.timers.set(self._stop_finishing, _LAST_MOMENT)
        elif attendance.attachment.has_left and tasks.cancel_before_leaving():
            self._is_finishing = False
        elif tasks.calls or attendance.needs_caller == "left" or (idle and not self.is_resting):
            driver.soon(self.release)

    def _stop_finishing(self) -> None:
        self._is_finishing = False
        self._stepper.process()

    # While it is live.

    def before_task(self, launch: Callable[[], None]) -> None:
        """Call `launch` once a task may start."""
        writes = self.context.writes
        if self._known_to_run:
            writes.when_safe(launch)
            return

        def announced() -> None:
            self._known_to_run = True
            launch()

        # Commit the status first, in every durability mode. Otherwise, if the task killed this
        # process, the crash would not be counted against the run.
        self._row_writer.describe(Status.RUNNING)
        writes.when_committed(announced)

    def mark_running(self, then: Callable[[], object]) -> None:
        """A stalled task is to start. If it kills this process, the store must know that it ran."""
        self._row_writer.describe(Status.RUNNING)
        self.context.writes.when_safe(then)

    def is_for_a_body(self, call_id: str) -> bool:
        return self.tasks.is_for_a_body(call_id)

    def made_progress(self) -> None:
        """The run has got past what it was doing in its last crash, if it was in one."""
        self._row_writer.reset_crashes()
        if self._recovery is not None:
            self._recovery.end()

    def rest(self, idle: bool) -> None:
        """The run has done all that it can for now."""
        if self.attendance.may_start_tasks:
            self._update_row(idle)
            return
        attachment = self.attendance.attachment
        if (
            attachment is not None
            and attachment.has_left
            and idle
            and self._stepper.calls.questions
        ):
            # It has paused, so its caller would have gone now in any case.
            attachment.end(has_left=False)
        self._update_row(idle)
        if self.lifecycle.is_live:
            self._leave_if_unattended(idle)

    def _update_row(self, idle: bool) -> None:
        tasks, was_idle = self._stepper.calls.tasks, self.lifecycle.phase is Phase.IDLE
        if not (idle or was_idle) and self._row_writer.says_running():
            return
        if not self.lifecycle.is_live:
            return
        if idle:
            self.made_progress()
            self._stepper.calls.forget_stale_questions()
            tasks.limit_waits.note_idle()
            self._row_writer.describe(Status.PENDING if tasks.busy else Status.WAITING)
        elif not self._row_writer.says_running():
            self._row_writer.describe(Status.RUNNING)
        if idle != was_idle:
            self.lifecycle.fire(Trigger.WENT_IDLE if idle else Trigger.WOKE)
            self._owner.idle_changed(self.id, idle)
        if idle and not self.context.writes.is_empty:
            self.context.writes.flush()

    def notice(self, row: RunRow | None) -> None:
        """Act on the run's row as the store had it a moment ago. None means it has no row."""
        if row is None or row.epoch > self.row.epoch:
            # A run that is being freed learns from its own write whether that is the reason.
            if self._last_update is None:
                self.context.report_fenced()
            else:
                self.context.writes.flush()
        elif row.mail > self._stepper.inbox.seen:
            self._stepper.inbox.fetch()

    def notice_mail(self) -> None:
        if not self.lifecycle.is_stopped:
            self._stepper.inbox.fetch()

    # Ending and restarting.

    def end(self, kind: Kind, data: Json) -> None:
        """The workflow's code has finished."""
        run = self.context
        if not self.lifecycle.accepts(Trigger.END):
            return
        restart = run.call_records.restart
        if restart and not run.call_records.cancelled and kind is not Kind.FAILED:
            self._begin_restart(RestartRequested(*restart.data))
            return
        self._stop(Trigger.END)
        self._last_entry = run.new_entry(kind, data)
        run.append(self._last_entry, needs_commit=True)
        self._last_update = self._row_writer.ended(Status(kind.value))
        run.writes.flush()

    def _begin_restart(self, request: RestartRequested, kept: Json = None) -> None:
        run = self.context
        self._stop(Trigger.RESTART)
        prepare = functools.partial(run.start_soon, self._prepare_restart, request, kept)
        if run.restarts_in_place:
            # Its `prepare` hook reads the journal so far.
            run.writes.when_committed(prepare)
        else:
            prepare()

    async def _prepare_restart(self, request: RestartRequested, kept: Json) -> None:
        run = self.context
        try:
            state = await loading.state_for_restart(run, request.arguments, kept)
        except Exception as error:
            run.driver.soon(functools.partial(self.hold, error))
        else:
            run.driver.soon(functools.partial(self._restart, state, request.keep_history))

    def _restart(self, state: RunState, keep_history: bool) -> None:
        if not self.lifecycle.is_stopped:
            first = loading.begin_new_journal(self.context, self._stepper, state, keep_history)
            self._row_writer.restarted(first.seq if keep_history else 0)
            self.lifecycle.fire(Trigger.READY)
            self._begin(first)

    # Leaving without having ended.

    def hold(self, error: Exception, unclaimed: bool = False) -> None:
        """Hold the run or, if another live worker's code may not have this error, leave it."""
        if not self.lifecycle.accepts(Trigger.HOLD):
            return
        run, held = self.context, self._row_writer.held(error, unclaimed)
        # A caller that is attached waits for this process to execute the run, so it gets the error.
        if hasattr(run, "version") and needs_other_code(error) and not self.attendance.attended:
            run.writes.add(*run.version.declined(run.writes.seq))
            self._seeks_other_code = True
            self._drain(Trigger.HOLD, self._row_writer.declined())
            run.start_soon(self._seek_other_code, error, held)
        else:
            _log.error("Run %r is held: %s", self.id, error)
            self._drain(Trigger.HOLD, held)

    async def _seek_other_code(self, error: Exception, held: Update) -> None:
        """Read the roster afresh. Even a brief hold would fail the calls that wait for the run."""
        fleet, version = self._owner.fleet, self.context.version

        def decide() -> None:
            if fleet.has_other_for(self.row.lane, version.routing):
                own = version.code.version
                _log.info("Run %r is left for another version than %s: %s", self.id, own, error)
            elif self.lifecycle.accepts(Trigger.DRAINED):
                _log.error("Run %r is held: %s", self.id, error)
                self._pending_release = PendingRelease(held, self._pending_release.bodies)
                self._is_declined = True
            self._seeks_other_code = False
            self._check_drained()

        with contextlib.suppress(TercetError):
            await fleet.read_roster()
        self.context.driver.soon(decide)

    def release(self) -> None:
        """Let the run go, to be taken up again when there is something for it to do."""
        self._stepper.process()
        if self.lifecycle.accepts(Trigger.RELEASE):
            self._drain(Trigger.RELEASE, self._row_writer.released(self.is_waiting))

    def release_if_idle(self) -> None:
        self._stepper.process()
        is_idle = self.lifecycle.phase is Phase.IDLE
        # Having an owner is what shows that a waiting run has a caller.
        if self.attendance.attended:
            return
        if is_idle and all(task.can_unload for task in self.tasks.calls.values()):
            self.release()

    def _drain(self, trigger: Trigger, update: Update) -> None:
        """Stop the run, and free it with `update` once its detached bodies have ended."""
        driver = self.context.driver
        bodies = self._stop(trigger)
        self._pending_release = PendingRelease(update, bodies)
        self.context.writes.flush()
        for future in bodies.values():
            future.add_done_callback(
                lambda _: driver.loop.call_soon(driver.soon, self._check_drained)
            )
        self._check_drained()

    def _check_drained(self) -> None:
        run = self.context
        if self._seeks_other_code:
            return
        if self.lifecycle.accepts(Trigger.DRAINED) and self._pending_release.is_ready:
            self.lifecycle.fire(Trigger.DRAINED)
            seq, cursor = run.writes.seq, run.stream_buffer.next_cursor
            entries, self._last_update = self._pending_release.conclude(seq, cursor, run.now())
            for entry in entries:
                run.append(entry)
            run.writes.flush()

    def stop_draining(self) -> None:
        """The engine is closing. Once all else is committed, wait no more for detached bodies."""

        def committed() -> None:
            if self.lifecycle.phase is Phase.DRAINING:
                self.give_up()

        self.context.writes.when_committed(committed)

    def give_up(self) -> None:
        """The engine is closing, and cannot wait for the last commit or the detached bodies."""
        run = self.context
        if self.lifecycle.accepts(Trigger.RELEASE):
            self._drain(Trigger.RELEASE, self._row_writer.released(is_waiting=False))
        if not self.lifecycle.accepts(Trigger.GIVE_UP):
            return
        if run.writes.prefix:
            # It has started no task since, so there is nothing worth keeping.
            self._close(Trigger.GIVE_UP)
            return
        parts = run.writes.abandon()
        if self.lifecycle.phase is Phase.ENDING:
            # The last entry goes with changes to other rows, so the next owner ends the run afresh.
            next(part for part in reversed(parts) if part.entries).entries.pop()
            release = PendingRelease(self._row_writer.not_ended(), {})
        elif self._last_update is not None:
            release = PendingRelease(self._last_update, {})
        else:
            release = self._pending_release
        if any(part.entries for part in parts):
            _log.error(
                "Run %r has steps that could not be committed. This process goes on trying, and "
                "they are repeated if it ends first.",
                self.id,
            )
        place = run.writes.seq, run.stream_buffer.next_cursor
        commit = unsaved.keep(run.access.store, self.row, parts)
        self._owner.retain(RetainedRun(self.row, release, place, commit))
        self._close(Trigger.GIVE_UP)

    def abandon(self) -> None:
        """Stop as a crash would. The worker is not told."""
        if self.lifecycle.accepts(Trigger.ABANDON):
            self._stop(Trigger.ABANDON)
            self.context.writes.abandon()

    def _stop(self, trigger: Trigger) -> dict[str, Future[LateOutcome]]:
        """Fire a trigger that stops the workflow's code. Returns the bodies that this detaches."""
        was_stopped = self.lifecycle.is_stopped
        self.lifecycle.fire(trigger)
        if was_stopped:
            return {}
        bodies = self._stepper.detach_bodies() if self.lifecycle.is_stopped else {}
        self._stepper.unload()
        self._owner.idle_changed(self.id, False)
        # These end any wait in `_await_turn_to_load`.
        if self._recovery is not None and self.lifecycle.is_stopped:
            self._recovery.end()
        if self._unsaved is not None:
            self._unsaved.set()
        if self._admission is not None:
            self._admission.stop()
        return bodies

    def _close(self, trigger: Trigger) -> None:
        self._stop(trigger)
        self.context.writes.abandon()
        if self._admission is not None and self.lifecycle.has_ended:
            self._admission.run_ended()
        self._owner.closed(self.row, self.lifecycle.has_ended)

    # What the write buffer asks and tells.

    def row_operations(self) -> tuple[list[Operation], list[Operation]]:
        if self._last_update is None:
            return [], self._row_writer.take_changes()
        if self.lifecycle.phase is not Phase.ENDING:
            return [], [self._last_update]
        inbox, last = self._stepper.inbox, self._last_entry
        # No message may arrive unseen, since it may have to be passed on or its sender woken.
        return [ExpectMail(self.id, inbox.seen)], [
            *inbox.forward_unread(last.kind is Kind.COMPLETED),
            *end_notifications(self.row, last, self.context.call_records.dependants),
            self._last_update,
        ]

    def committed(self, operations: list[Operation]) -> None:
        watcher = self._owner.watcher
        for operation in operations:
            if isinstance(operation, Post):
                watcher.posted(operation.run)
            elif isinstance(operation, Create):
                watcher.posted(operation.row.id)
        if operations[-1] is not self._last_update:
            watcher.touch(self.id, eager_only=not isinstance(operations[-1], Update))
        elif self.lifecycle.accepts(Trigger.COMMITTED):
            self._close(Trigger.COMMITTED)
            if (attachment := self.attendance.attachment) and (row := self.ended_row):
                writes = self.context.writes
                attachment.note_end(Completion(row, writes.seq - 1, writes.size))
            if self._is_declined:
                self.context.start_soon(self._owner.fleet.offer, self.id)
            if (last := self.ending) is not None:
                self._report_end(last)

    def _report_end(self, last: Entry) -> None:
        run, workflow = self.context, self.row.lane.workflow
        if last.kind is Kind.FAILED:
            has_caller = self.attendance.attachment or self._owner.watcher.is_watched(self.id)
            is_awaited = has_caller or self.row.parent or self._owner.settings.group
            log_failed_run(self.id, workflow, last.data, bool(is_awaited))
        else:
            log_ended_run(self.id, workflow, last.kind, last.data)
        if run.access.meter is not None:
            run.access.meter.run_ended(workflow, last.kind.value)
        if run.trace:
            run.trace.ended(last.kind, last.data, last.now)

    def refused(self, reason: Refusal) -> None:
        if self.lifecycle.is_closed:
            return
        if reason == "changed":
            self._stepper.inbox.fetch()
        else:
            if not self._row_writer.detail.resting:
                _log.warning("Run %r has gone to another worker, so it stops here", self.id)
            self._close(Trigger.FENCED)

    def store_failed(self, error: Exception, failures: int) -> float:
        store_retry.log_failure(self.id, error, failures)
        if store_retry.is_outage(self.context.access, failures):
            self._owner.watcher.fail(self.row, error)
            if self.lifecycle.is_stopped and self._owner.is_stopping:
                self.give_up()
        return store_retry.pause_after(failures)
