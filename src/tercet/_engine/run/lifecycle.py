"""A run's time on this worker, from loading it to letting it go, and its row meanwhile.

A run leaves in one of five ways. It ends; it is held; it is released, because it is idle or the
engine is stopping; it is fenced, because another worker has it now; or it cannot be read. The first
three commit everything first, and one that is held or released also waits for its `stragglers`.
None but the first lets the workflow's code do anything more.

Once a run is loaded, a failing store does not make it leave, since that would repeat its tasks. The
call of the store is made again, with growing pauses.
"""

from __future__ import annotations

import functools
import itertools
import logging
import math
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, TypeVar

import attrs
from trio.lowlevel import enable_ki_protection

from tercet._dsl.primitives import Event
from tercet._engine.run import unsaved
from tercet._engine.run.open_calls import OpenCalls
from tercet._engine.state import tracer
from tercet._engine.state.channels import Step
from tercet._engine.state.creation import NewRun, end_notifications
from tercet._engine.state.messages import InboxMessage, RunDetail
from tercet._engine.state.run_state import RunState
from tercet._engine.storage.journals import bind, load_journal
from tercet._engine.tasks.detached import LateOutcome, PendingRelease, RetainedRun
from tercet._engine.worker.crash_throttle import RecoverySlot
from tercet._errors import JournalError, NondeterminismError, NotDurableError, RunHeld, StoreError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import digest
from tercet._journal.entries import FORMAT, Entry, Kind, Origin
from tercet._journal.payloads import RestartRequested, Sent
from tercet._limits import limits
from tercet.stores._protocol import (
    Create,
    ExpectMail,
    Fence,
    Operation,
    Page,
    Post,
    Refusal,
    RunRow,
    Status,
    Trim,
)
from tercet.stores._protocol import Update as RowUpdate

if TYPE_CHECKING:
    from tercet._engine.run.loaded_run import LoadedRun

_log = logging.getLogger("tercet")
T = TypeVar("T")

#: The pause after a failed call of the store doubles between these, in seconds.
_PAUSES = 0.1, 5.0
#: Callers are told when a call has failed this many times in a row, or once on a network store,
#: which has already tried for its `retry_for`.
_FAILURES_TO_TELL = 4


class RunLifecycle:
    #: The last entry, once the run has ended.
    ending: Entry | None = None
    #: Why the run could not be read, if it could not.
    error: Exception | None = None
    is_loaded = False
    is_idle = False
    is_gone = False
    #: Tasks that have waited a while for a place in a limit.
    stalled = 0
    #: Whether the row was last described with no waits, questions or news of channels.
    _is_plain = False
    _has_unsaved = False
    _saved: Event | None = None

    def __init__(self, run: LoadedRun) -> None:
        self._run = run
        self._row = row = run.row
        self._crashes = row.crashes
        self._known_to_run = row.status is Status.RUNNING
        self._slot: RecoverySlot | None = None
        self._detail = RunDetail()
        self._wanted = self._written = (row.status, row.detail, row.seen, row.crashes)
        self._leaving: RowUpdate | None = None
        self._stragglers: dict[str, Future[LateOutcome]] = {}
        #: Set while the run would leave but for its stragglers.
        self._departure: PendingRelease | None = None

    # Arriving.

    def take_over_unsaved(self) -> None:
        """If this process had the run last and could not commit all of it, commit that first."""
        if parts := unsaved.take(self._run.access.store, self._row):
            self._has_unsaved = True
            self._run.writes.take_over(parts)

    @enable_ki_protection
    async def load(self, new: NewRun | None = None) -> None:
        """Rebuild the run from the store, or from `new` if this worker has just created it."""
        run = self._run
        try:
            await self._load(new)
        except StoreError as error:
            run.access.driver.soon(functools.partial(self._unreadable, error))
        except Exception as error:
            run.access.driver.soon(functools.partial(self.hold, error))

    async def _load(self, new: NewRun | None) -> None:
        run, row = self._run, self._row
        access = run.access
        self._detail = RunDetail.of(row)
        if row.crashes >= limits.recoveries:
            raise RunHeld(
                f"Run {row.id!r} is held: its process died {row.crashes} times with the same tasks "
                "under way (limits.recoveries), so one of them may be the cause. Call "
                "`run.retry()` to go on."
            )
        if not run.stopped and (slot := run.worker.crash_throttle.slot(row.crashes)):
            self._slot = slot
            await slot.begun.wait()
            if run.stopped:
                return
        if self._has_unsaved:
            self._saved = access.loop.library.Event()
            access.driver.soon(functools.partial(run.writes.when_committed, self._saved.set))
            await self._saved.wait()
            if run.stopped:
                return
        began = access.clock()
        page, entries = (
            (Page(row), [new.entry]) if new else await load_journal(access, row, self._detail.start)
        )
        if page is None:
            access.driver.soon(functools.partial(self.refused, "fenced"))
            return
        origin = new.origin if new else Origin.load(row.id, entries[0].data)
        main = await bind(access, run.workflow, row, origin)
        state = RunState.begin(row.id, run.workflow, origin, main, access.secrecy)
        try:
            run.trace = tracer.trace_of(row, entries)
            if run.trace:
                run.trace.enter(state.root)
            for _ in state.strides(entries):
                await access.loop.library.lowlevel.checkpoint()
            machine = state.root.machine
            may_lack_ending = self._has_unsaved or entries[-1].kind in (Kind.FORKED, Kind.RETRIED)
            if machine.ending and machine.ending.kind is Kind.FAILED and not may_lack_ending:
                raise machine.mismatch("the workflow going on")
        except BaseException:
            state.root.machine.close()
            raise
        if run.stopped:
            machine.close()
            return
        run.install(state, entries[0].seq, entries[-1].now)
        run.writes.seq = entries[-1].seq + 1
        access.driver.soon(functools.partial(self._go_live, page, began, entries[0]))

    def _go_live(self, page: Page, began: float, first: Entry) -> None:
        run = self._run
        if run.stopped:
            return
        run.live = self.is_loaded = True
        run.writes.mode = run.worker.settings.durability or run.origin.durability
        run.questions = dict(self._detail.questions or {})
        self._detail = RunDetail(
            first.seq if self._detail.start else 0, channels=self._detail.channels
        )
        if not run.call_records.cancelled and (request := run.call_records.carried.get("")):
            # The run was held by what its code did when it was cancelled.
            run.inbox.cancellation = Step(request.at, request.kind, "", None, timed=True)
        try:
            run.inbox.take_in(page, began)
        except JournalError as error:
            self.hold(error)
            return
        run.channel_state.interleave()
        run.inbox.catch_up()
        self._begin(first)

    def _begin(self, first: Entry) -> None:
        run = self._run
        if run.stopped:
            return
        run.live = True
        if run.root.machine.entry is not None:
            run.adopt(run.root)
        elif run.inbox.cancellation is not None:
            self.end(Kind.CANCELLED, None)
        else:
            late = run.now() - first.now > 0.05
            run.record(Kind.STARTED, at=first.now if late else None)
        run.process()

    def before_task(self, launch: Callable[[], None]) -> None:
        """Call back once a task may start."""
        writes = self._run.writes
        if self._known_to_run:
            writes.when_safe(launch)
            return

        def announced() -> None:
            self._known_to_run = True
            launch()

        # In every mode, or a task that kills its process would never be counted as doing so.
        self._describe(Status.RUNNING)
        writes.when_committed(announced)

    def made_progress(self) -> None:
        self._crashes = 0
        self._end_probation()

    def _end_probation(self) -> None:
        if self._slot is not None:
            self._slot.end()

    # Staying.

    def rest(self, idle: bool) -> None:
        """The host has done all that it can for now."""
        run = self._run
        stalled = 0 < len(run.calls.busy) <= self.stalled
        if not (idle or stalled) and self._is_described_as_running():
            return
        if idle:
            self.made_progress()
            run.calls.forget_stale_questions()
        self._describe(Status.WAITING if idle else Status.PENDING if stalled else Status.RUNNING)
        if idle or self.is_idle:
            self.is_idle = idle
            run.worker.note_idleness(run, idle)
        if idle and not run.writes.is_empty:
            run.writes.flush()

    def resume(self, then: Callable[[], object]) -> None:
        """A stalled task is to start. If it kills this process, the store must know that it ran."""
        self._describe(Status.RUNNING)
        self._run.writes.when_safe(then)

    def _is_described_as_running(self) -> bool:
        """Whether its row has nothing to catch up on, as after most steps."""
        status, _, _, crashes = self._wanted
        return (
            status is Status.RUNNING
            and crashes == self._crashes
            and self._is_plain
            and not (self.is_idle or self._run.questions or self._run.channel_state.closed)
            and not self._run.shared.declared
        )

    def _describe(self, status: Status) -> None:
        run = self._run
        idle = status is Status.WAITING
        text = ""
        declared = run.shared.declared
        self._is_plain = not (idle or run.questions or run.channel_state.closed or declared)
        if not self._is_plain or self._detail.start:
            detail = RunDetail(
                self._detail.start,
                run.calls.describe() if idle else None,
                run.wake_at if idle and run.wake_at < math.inf else None,
                dict(run.questions) or None,
                [*run.channel_state.closed] or None,
                channels=declared or None,
            )
            asked = (detail.questions or {}).keys() - (self._detail.questions or {}).keys()
            if asked or detail.channels != self._detail.channels:
                run.writes.flush()
            text = self._wanted[1] if detail == self._detail and self._wanted[1] else detail.dump()
            self._detail = detail
        else:
            self._detail = _NO_DETAIL
        # What it has seen matters only to those who wait for it to be idle.
        wanted = (status, text, run.inbox.seen if idle else self._wanted[2], self._crashes)
        if wanted != self._wanted:
            self._wanted = wanted
            run.writes.changed()

    def notice(self, row: RunRow | None) -> None:
        """Here is the run's row as the store had it a moment ago."""
        if row is None or row.epoch > self._row.epoch:
            # A run that is leaving learns from its own write whether that is why.
            if self._leaving is None:
                self._run.access.driver.soon(functools.partial(self.refused, "fenced"))
            else:
                self._run.writes.flush()
        elif row.mail > self._run.inbox.seen:
            self._run.inbox.fetch()

    def mail_arrived(self) -> None:
        if self.ending is not None:
            self._run.writes.flush()
        else:
            self._run.process()

    # Leaving.

    def end(self, kind: Kind, data: Json) -> None:
        run = self._run
        call_records = run.call_records
        if call_records.restart and not call_records.cancelled and kind is not Kind.FAILED:
            self._restart(*RestartRequested(*call_records.restart.data))
            return
        self._stop()
        now = run.now()
        self.ending = Entry(run.writes.seq, kind, now, now, run.stream_buffer.next_cursor, "", data)
        run.append(self.ending)
        self._leave(Status(kind.value), RunDetail(self._detail.start))

    def _restart(self, arguments: Json, keep_history: bool) -> None:
        run = self._run
        run.unload()
        self.is_loaded = False
        # Not random: if a crash loses this restart, its tasks must get the same keys next time.
        seed = digest(run.call_records.seed, "restart", size=8)
        origin = attrs.evolve(run.origin, arguments=arguments, seed=seed, versions=FORMAT)

        async def go_on() -> None:
            try:
                main = await bind(run.access, run.workflow, self._row, origin)
            except Exception as error:
                run.access.driver.soon(functools.partial(self.hold, error))
            else:
                state = RunState.begin(run.id, run.workflow, origin, main, run.access.secrecy)
                run.access.driver.soon(functools.partial(self._start_afresh, state, keep_history))

        run.access.loop.group.start_soon(go_on)

    def _start_afresh(self, state: RunState, keep_history: bool) -> None:
        run = self._run
        if run.stopped:
            return
        old, seq, now = run.channel_state, run.writes.seq, run.now()
        children = sorted(run.call_records.dependants)
        run.calls = OpenCalls(run)
        run.install(state, seq, now)
        if run.trace:
            run.trace.enter(state.root)
        run.questions.clear()
        first = run.record(Kind.CREATED, "", state.origin.dump())
        for number, message in enumerate(list(old.unread())):
            if message.envelope is None:
                run.record(Kind.SENT, f"kept.{number}", list(Sent(message.channel, message.value)))
            else:
                run.channel_state.add(message)
        for channel in old.closed:
            run.record(Kind.CLOSED, "", channel)
        run.writes.add(
            *(InboxMessage("cancel", now, sender=run.id).post(child) for child in children)
        )
        if not keep_history:
            run.writes.add(Trim(run.id, seq))
        self._detail = RunDetail(start=seq if keep_history else 0)
        self._wanted = (self._wanted[0], "", *self._wanted[2:])
        self._is_plain = False
        self.is_loaded = True
        run.inbox.catch_up()
        self._begin(first)

    def hold(self, error: Exception, unclaimed: bool = False) -> None:
        if self._run.stopped:
            return
        _log.error("Run %r is held: %s", self._row.id, error)
        self._stop()
        detail = attrs.evolve(
            self._detail,
            waits=None,
            until=None,
            error=codec.dump_error(error),
            changed_code=isinstance(error, NondeterminismError | NotDurableError | JournalError),
            unclaimed=unclaimed,
        )
        self._leave(Status.HELD, detail)

    def release(self) -> None:
        """Let the run go, to be taken up again when there is something for it to do."""
        run = self._run
        run.process()
        if run.stopped:
            return
        waiting = self.is_idle and run.live and not run.inbox.fetching
        wake_at = run.wake_at if waiting else run.access.clock()
        self._stop()
        self._leave(Status.WAITING if waiting else Status.PENDING, self._detail, wake_at)

    def unload_if_idle(self) -> None:
        run = self._run
        run.process()
        if (
            run.live
            and self.is_idle
            and all(task_call.can_unload for task_call in run.calls.task_calls.values())
        ):
            self.release()

    def abandon(self) -> None:
        """Stop as a crash would."""
        self._stop()
        self.is_gone = True
        self.ending = None
        self._run.writes.abandon()

    def _stop(self) -> None:
        run = self._run
        if not run.stopped:
            run.stopped = True
            self._stragglers = run.stragglers()
            run.unload()
            run.worker.note_idleness(run, False)
        self._end_probation()
        if self._saved is not None:
            self._saved.set()

    def _leave(self, status: Status, detail: RunDetail, wake_at: float = math.inf) -> None:
        run = self._run
        update = RowUpdate(
            run.id,
            status,
            run.access.clock(),
            detail.dump(),
            run.inbox.seen if self.is_loaded else self._row.seen,
            self._crashes,
            release=True,
            wake_at=None if wake_at == math.inf else wake_at,
        )
        run.writes.flush()
        if self.ending is not None or not self._stragglers:
            self._leaving = update
            return
        self._departure = PendingRelease(update, self._stragglers)
        access = run.access
        for future in self._stragglers.values():
            future.add_done_callback(
                lambda _: access.loop.call_soon(access.driver.soon, self._depart)
            )
        self._depart()

    def _depart(self) -> None:
        run, release_plan = self._run, self._departure
        if release_plan is not None and release_plan.is_ready and not self.is_gone:
            self._departure = None
            place = run.writes.seq, run.stream_buffer.next_cursor
            entries, self._leaving = release_plan.conclude(*place, run.now())
            for entry in entries:
                run.append(entry)
            run.writes.flush()

    def leave_stragglers(self) -> None:
        """The engine is closing, and waits no longer for them."""

        def committed() -> None:
            if self._departure is not None:
                self.give_up()

        self._run.writes.when_committed(committed)

    @property
    def has_stragglers(self) -> bool:
        return self._departure is not None and not self.is_gone

    # What the outbox asks and tells.

    def row_operations(self) -> tuple[list[Operation], list[Operation]]:
        run = self._run
        if self._leaving is None:
            if self._wanted == self._written:
                return [], []
            self._written = status, detail, seen, crashes = self._wanted
            return [], [RowUpdate(run.id, status, run.access.clock(), detail, seen, crashes)]
        if self.ending is None:
            return [], [self._leaving]
        # No message may slip in unseen, since its sender may be owed something.
        return [ExpectMail(run.id, run.inbox.seen)], [
            *run.inbox.forward_unread(self.ending.kind is Kind.COMPLETED),
            *end_notifications(self._row, self.ending, run.call_records.dependants),
            self._leaving,
        ]

    def committed(self, operations: list[Operation]) -> None:
        run = self._run
        watcher = run.worker.watcher
        for operation in operations:
            if isinstance(operation, Post):
                watcher.posted(operation.run)
            elif isinstance(operation, Create):
                watcher.posted(operation.row.id)
        if operations and operations[-1] is self._leaving:
            if (last := self.ending) is not None:
                _log.info("Run %r of %s %s", run.id, self._row.lane.workflow, last.kind)
                if run.trace:
                    run.trace.ended(last.kind, last.data, last.now)
            self._go()
        elif operations:
            watcher.touch(run.id, eager_only=not isinstance(operations[-1], RowUpdate))

    def refused(self, reason: Refusal) -> None:
        run = self._run
        if self.is_gone:
            return
        if reason == "changed":
            run.inbox.fetch()
            return
        self.ending = None
        self._stop()
        _log.warning("Run %r has gone to another worker, so it stops here", run.id)
        self._go()

    # When the store fails.

    async def persist(self, call: Callable[[], Awaitable[T]]) -> T:
        """Repeat `call` while it raises `StoreError`. That gets out only once the run is gone."""
        access = self._run.access
        failures = itertools.count(1)
        while True:
            try:
                return await call()
            except StoreError as error:
                failure = error
            count = next(failures)
            access.driver.soon(functools.partial(self.store_failed, failure, count))
            await access.loop.library.sleep(_pause_after(count))
            if self.is_gone:
                raise failure

    def store_failed(self, error: Exception, failures: int) -> float:
        run = self._run
        if failures.bit_count() == 1:
            _log.error("Run %r waits, because its store failed: %s", run.id, error)
        if failures >= _FAILURES_TO_TELL or run.access.store.medium == "network":
            run.worker.watcher.fail(self._row, error)
            if run.stopped and run.worker.draining:
                self.give_up()
        return _pause_after(failures)

    def give_up(self) -> None:
        """The engine is closing, and cannot wait for the run's last commit or its stragglers."""
        run = self._run
        if self.is_gone:
            return
        if not run.stopped:
            self._stop()
            self._leave(Status.PENDING, self._detail, run.access.clock())
        parts = run.writes.abandon()
        if self.ending is not None:
            # It goes with changes to other rows, so the next owner ends the run afresh.
            next(part for part in reversed(parts) if part.entries).entries.pop()
            self.ending = None
        is_behind = any(part.entries for part in parts)
        if self._departure is not None:
            fence = Fence(run.id, self._row.owner, self._row.epoch)
            place = None if is_behind else (run.writes.seq, run.stream_buffer.next_cursor)
            run.worker.kept.append(RetainedRun(self._departure, fence, place))
        if is_behind:
            _log.error(
                "Run %r has steps that could not be committed. They are repeated unless this "
                "process is the next to take up the run.",
                run.id,
            )
        unsaved.keep(run.access.store, self._row, parts)
        self._go()

    def _unreadable(self, error: StoreError) -> None:
        run = self._run
        if not self.is_gone:
            self._stop()
            _log.error("Run %r cannot be loaded, because its store failed: %s", run.id, error)
            self.error = error
            run.worker.watcher.fail(self._row, error)
            run.worker.give_back(self._row)
            self._go()

    def _go(self) -> None:
        self.is_gone = True
        self._run.writes.abandon()
        self._run.worker.forget(self._run)


_NO_DETAIL = RunDetail()


def _pause_after(failures: int) -> float:
    return min(_PAUSES[0] * 2.0 ** min(failures - 1, 16), _PAUSES[1])
