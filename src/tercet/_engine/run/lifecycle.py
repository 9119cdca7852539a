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
from tercet._engine.state.run_state import RunState, bind, load_journal
from tercet._engine.tasks.stragglers import Departure, Kept, Late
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

    def __init__(self, host: LoadedRun) -> None:
        self._host = host
        self._row = row = host.row
        self._crashes = row.crashes
        self._known_to_run = row.status is Status.RUNNING
        self._trial: RecoverySlot | None = None
        self._detail = RunDetail()
        self._wanted = self._written = (row.status, row.detail, row.seen, row.crashes)
        self._leaving: RowUpdate | None = None
        self._stragglers: dict[str, Future[Late]] = {}
        #: Set while the run would leave but for its stragglers.
        self._departure: Departure | None = None

    # Arriving.

    def take_over_unsaved(self) -> None:
        """If this process had the run last and could not commit all of it, commit that first."""
        if parts := unsaved.take(self._host.link.store, self._row):
            self._has_unsaved = True
            self._host.outbox.take_over(parts)

    @enable_ki_protection
    async def load(self, new: NewRun | None = None) -> None:
        """Rebuild the run from the store, or from `new` if this worker has just created it."""
        host = self._host
        try:
            await self._load(new)
        except StoreError as error:
            host.link.soon(functools.partial(self._unreadable, error))
        except Exception as error:
            host.link.soon(functools.partial(self.hold, error))

    async def _load(self, new: NewRun | None) -> None:
        host, row = self._host, self._row
        link = host.link
        self._detail = RunDetail.of(row)
        if row.crashes >= limits.recoveries:
            raise RunHeld(
                f"Run {row.id!r} is held: its process died {row.crashes} times with the same tasks "
                "under way (limits.recoveries), so one of them may be the cause. Call "
                "`run.retry()` to go on."
            )
        if not host.stopped and (trial := host.worker.probation.trial(row.crashes)):
            self._trial = trial
            await trial.begun.wait()
            if host.stopped:
                return
        if self._has_unsaved:
            self._saved = link.loop.library.Event()
            link.soon(functools.partial(host.outbox.when_committed, self._saved.set))
            await self._saved.wait()
            if host.stopped:
                return
        began = link.clock()
        page, entries = (
            (Page(row), [new.entry]) if new else await load_journal(link, row, self._detail.start)
        )
        if page is None:
            link.soon(functools.partial(self.refused, "fenced"))
            return
        origin = new.origin if new else Origin.load(row.id, entries[0].data)
        main = await bind(link, host.workflow, row, origin)
        state = RunState.begin(row.id, host.workflow, origin, main, link.secrecy)
        try:
            host.trace = tracer.trace_of(row, entries)
            if host.trace:
                host.trace.enter(state.root)
            for _ in state.strides(entries):
                await link.loop.library.lowlevel.checkpoint()
            machine = state.root.machine
            may_lack_ending = self._has_unsaved or entries[-1].kind in (Kind.FORKED, Kind.RETRIED)
            if machine.ending and machine.ending.kind is Kind.FAILED and not may_lack_ending:
                raise machine.mismatch("the workflow going on")
        except BaseException:
            state.root.machine.close()
            raise
        if host.stopped:
            machine.close()
            return
        host.install(state, entries[0].seq, entries[-1].now)
        host.outbox.seq = entries[-1].seq + 1
        link.soon(functools.partial(self._go_live, page, began, entries[0]))

    def _go_live(self, page: Page, began: float, first: Entry) -> None:
        host = self._host
        if host.stopped:
            return
        host.live = self.is_loaded = True
        host.outbox.mode = host.worker.settings.durability or host.origin.durability
        host.questions = dict(self._detail.questions or {})
        self._detail = RunDetail(
            first.seq if self._detail.start else 0, channels=self._detail.channels
        )
        if not host.ledger.cancelled and (request := host.ledger.carried.get("")):
            # The run was held by what its code did when it was cancelled.
            host.inbox.cancellation = Step(request.at, request.kind, "", None, timed=True)
        try:
            host.inbox.take_in(page, began)
        except JournalError as error:
            self.hold(error)
            return
        host.mailbox.interleave()
        host.inbox.catch_up()
        self._begin(first)

    def _begin(self, first: Entry) -> None:
        host = self._host
        if host.stopped:
            return
        host.live = True
        if host.root.machine.entry is not None:
            host.adopt(host.root)
        elif host.inbox.cancellation is not None:
            self.end(Kind.CANCELLED, None)
        else:
            late = host.now() - first.now > 0.05
            host.record(Kind.STARTED, at=first.now if late else None)
        host.pump()

    def before_task(self, launch: Callable[[], None]) -> None:
        """Call back once a task may start."""
        outbox = self._host.outbox
        if self._known_to_run:
            outbox.when_safe(launch)
            return

        def announced() -> None:
            self._known_to_run = True
            launch()

        # In every mode, or a task that kills its process would never be counted as doing so.
        self._describe(Status.RUNNING)
        outbox.when_committed(announced)

    def made_progress(self) -> None:
        self._crashes = 0
        self._end_probation()

    def _end_probation(self) -> None:
        if self._trial is not None:
            self._trial.end()

    # Staying.

    def rest(self, idle: bool) -> None:
        """The host has done all that it can for now."""
        host = self._host
        stalled = 0 < len(host.calls.busy) <= self.stalled
        if not (idle or stalled) and self._is_described_as_running():
            return
        if idle:
            self.made_progress()
            host.calls.forget_stale_questions()
        self._describe(Status.WAITING if idle else Status.PENDING if stalled else Status.RUNNING)
        if idle or self.is_idle:
            self.is_idle = idle
            host.worker.note_idleness(host, idle)
        if idle and not host.outbox.is_empty:
            host.outbox.flush()

    def resume(self, then: Callable[[], object]) -> None:
        """A stalled task is to start. If it kills this process, the store must know that it ran."""
        self._describe(Status.RUNNING)
        self._host.outbox.when_safe(then)

    def _is_described_as_running(self) -> bool:
        """Whether its row has nothing to catch up on, as after most steps."""
        status, _, _, crashes = self._wanted
        return (
            status is Status.RUNNING
            and crashes == self._crashes
            and self._is_plain
            and not (self.is_idle or self._host.questions or self._host.mailbox.closed)
            and not self._host.shared.declared
        )

    def _describe(self, status: Status) -> None:
        host = self._host
        idle = status is Status.WAITING
        text = ""
        declared = host.shared.declared
        self._is_plain = not (idle or host.questions or host.mailbox.closed or declared)
        if not self._is_plain or self._detail.start:
            detail = RunDetail(
                self._detail.start,
                host.calls.describe() if idle else None,
                host.wake_at if idle and host.wake_at < math.inf else None,
                dict(host.questions) or None,
                [*host.mailbox.closed] or None,
                channels=declared or None,
            )
            asked = (detail.questions or {}).keys() - (self._detail.questions or {}).keys()
            if asked or detail.channels != self._detail.channels:
                host.outbox.flush()
            text = self._wanted[1] if detail == self._detail and self._wanted[1] else detail.dump()
            self._detail = detail
        else:
            self._detail = _NO_DETAIL
        # What it has seen matters only to those who wait for it to be idle.
        wanted = (status, text, host.inbox.seen if idle else self._wanted[2], self._crashes)
        if wanted != self._wanted:
            self._wanted = wanted
            host.outbox.changed()

    def notice(self, row: RunRow | None) -> None:
        """Here is the run's row as the store had it a moment ago."""
        if row is None or row.epoch > self._row.epoch:
            # A run that is leaving learns from its own write whether that is why.
            if self._leaving is None:
                self._host.link.soon(functools.partial(self.refused, "fenced"))
            else:
                self._host.outbox.flush()
        elif row.mail > self._host.inbox.seen:
            self._host.inbox.fetch()

    def mail_arrived(self) -> None:
        if self.ending is not None:
            self._host.outbox.flush()
        else:
            self._host.pump()

    # Leaving.

    def end(self, kind: Kind, data: Json) -> None:
        host = self._host
        ledger = host.ledger
        if ledger.restart and not ledger.cancelled and kind is not Kind.FAILED:
            self._restart(*RestartRequested(*ledger.restart.data))
            return
        self._stop()
        now = host.now()
        self.ending = Entry(host.outbox.seq, kind, now, now, host.feed.next_cursor, "", data)
        host.append(self.ending)
        self._leave(Status(kind.value), RunDetail(self._detail.start))

    def _restart(self, arguments: Json, keep_history: bool) -> None:
        host = self._host
        host.unload()
        self.is_loaded = False
        # Not random: if a crash loses this restart, its tasks must get the same keys next time.
        seed = digest(host.ledger.seed, "restart", size=8)
        origin = attrs.evolve(host.origin, arguments=arguments, seed=seed, versions=FORMAT)

        async def go_on() -> None:
            try:
                main = await bind(host.link, host.workflow, self._row, origin)
            except Exception as error:
                host.link.soon(functools.partial(self.hold, error))
            else:
                state = RunState.begin(host.id, host.workflow, origin, main, host.link.secrecy)
                host.link.soon(functools.partial(self._start_afresh, state, keep_history))

        host.link.loop.group.start_soon(go_on)

    def _start_afresh(self, state: RunState, keep_history: bool) -> None:
        host = self._host
        if host.stopped:
            return
        old, seq, now = host.mailbox, host.outbox.seq, host.now()
        children = sorted(host.ledger.dependants)
        host.calls = OpenCalls(host)
        host.install(state, seq, now)
        if host.trace:
            host.trace.enter(state.root)
        host.questions.clear()
        first = host.record(Kind.CREATED, "", state.origin.dump())
        for number, message in enumerate(list(old.unread())):
            if message.letter is None:
                host.record(Kind.SENT, f"kept.{number}", list(Sent(message.channel, message.value)))
            else:
                host.mailbox.add(message)
        for channel in old.closed:
            host.record(Kind.CLOSED, "", channel)
        host.outbox.add(
            *(InboxMessage("cancel", now, sender=host.id).post(child) for child in children)
        )
        if not keep_history:
            host.outbox.add(Trim(host.id, seq))
        self._detail = RunDetail(start=seq if keep_history else 0)
        self._wanted = (self._wanted[0], "", *self._wanted[2:])
        self._is_plain = False
        self.is_loaded = True
        host.inbox.catch_up()
        self._begin(first)

    def hold(self, error: Exception, unclaimed: bool = False) -> None:
        if self._host.stopped:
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
        host = self._host
        host.pump()
        if host.stopped:
            return
        waiting = self.is_idle and host.live and not host.inbox.fetching
        wake_at = host.wake_at if waiting else host.link.clock()
        self._stop()
        self._leave(Status.WAITING if waiting else Status.PENDING, self._detail, wake_at)

    def unload_if_idle(self) -> None:
        host = self._host
        host.pump()
        if host.live and self.is_idle and all(job.can_unload for job in host.calls.jobs.values()):
            self.release()

    def abandon(self) -> None:
        """Stop as a crash would."""
        self._stop()
        self.is_gone = True
        self.ending = None
        self._host.outbox.abandon()

    def _stop(self) -> None:
        host = self._host
        if not host.stopped:
            host.stopped = True
            self._stragglers = host.stragglers()
            host.unload()
            host.worker.note_idleness(host, False)
        self._end_probation()
        if self._saved is not None:
            self._saved.set()

    def _leave(self, status: Status, detail: RunDetail, wake_at: float = math.inf) -> None:
        host = self._host
        update = RowUpdate(
            host.id,
            status,
            host.link.clock(),
            detail.dump(),
            host.inbox.seen if self.is_loaded else self._row.seen,
            self._crashes,
            release=True,
            wake_at=None if wake_at == math.inf else wake_at,
        )
        host.outbox.flush()
        if self.ending is not None or not self._stragglers:
            self._leaving = update
            return
        self._departure = Departure(update, self._stragglers)
        link = host.link
        for future in self._stragglers.values():
            future.add_done_callback(lambda _: link.loop.call_soon(link.soon, self._depart))
        self._depart()

    def _depart(self) -> None:
        host, departure = self._host, self._departure
        if departure is not None and departure.is_ready and not self.is_gone:
            self._departure = None
            place = host.outbox.seq, host.feed.next_cursor
            entries, self._leaving = departure.conclude(*place, host.now())
            for entry in entries:
                host.append(entry)
            host.outbox.flush()

    def leave_stragglers(self) -> None:
        """The engine is closing, and waits no longer for them."""

        def committed() -> None:
            if self._departure is not None:
                self.give_up()

        self._host.outbox.when_committed(committed)

    @property
    def has_stragglers(self) -> bool:
        return self._departure is not None and not self.is_gone

    # What the outbox asks and tells.

    def row_operations(self) -> tuple[list[Operation], list[Operation]]:
        host = self._host
        if self._leaving is None:
            if self._wanted == self._written:
                return [], []
            self._written = status, detail, seen, crashes = self._wanted
            return [], [RowUpdate(host.id, status, host.link.clock(), detail, seen, crashes)]
        if self.ending is None:
            return [], [self._leaving]
        # No message may slip in unseen, since its sender may be owed something.
        return [ExpectMail(host.id, host.inbox.seen)], [
            *host.inbox.last_words(self.ending.kind is Kind.COMPLETED),
            *end_notifications(self._row, self.ending, host.ledger.dependants),
            self._leaving,
        ]

    def committed(self, operations: list[Operation]) -> None:
        host = self._host
        watcher = host.worker.watcher
        for operation in operations:
            if isinstance(operation, Post):
                watcher.posted(operation.run)
            elif isinstance(operation, Create):
                watcher.posted(operation.row.id)
        if operations and operations[-1] is self._leaving:
            if (last := self.ending) is not None:
                _log.info("Run %r of %s %s", host.id, self._row.lane.workflow, last.kind)
                if host.trace:
                    host.trace.ended(last.kind, last.data, last.now)
            self._go()
        elif operations:
            watcher.touch(host.id, eager_only=not isinstance(operations[-1], RowUpdate))

    def refused(self, reason: Refusal) -> None:
        host = self._host
        if self.is_gone:
            return
        if reason == "changed":
            host.inbox.fetch()
            return
        self.ending = None
        self._stop()
        _log.warning("Run %r has gone to another worker, so it stops here", host.id)
        self._go()

    # When the store fails.

    async def persist(self, call: Callable[[], Awaitable[T]]) -> T:
        """Repeat `call` while it raises `StoreError`. That gets out only once the run is gone."""
        link = self._host.link
        failures = itertools.count(1)
        while True:
            try:
                return await call()
            except StoreError as error:
                failure = error
            count = next(failures)
            link.soon(functools.partial(self.store_failed, failure, count))
            await link.loop.library.sleep(_pause_after(count))
            if self.is_gone:
                raise failure

    def store_failed(self, error: Exception, failures: int) -> float:
        host = self._host
        if failures.bit_count() == 1:
            _log.error("Run %r waits, because its store failed: %s", host.id, error)
        if failures >= _FAILURES_TO_TELL or host.link.store.medium == "network":
            host.worker.watcher.fail(self._row, error)
            if host.stopped and host.worker.draining:
                self.give_up()
        return _pause_after(failures)

    def give_up(self) -> None:
        """The engine is closing, and cannot wait for the run's last commit or its stragglers."""
        host = self._host
        if self.is_gone:
            return
        if not host.stopped:
            self._stop()
            self._leave(Status.PENDING, self._detail, host.link.clock())
        parts = host.outbox.abandon()
        if self.ending is not None:
            # It goes with changes to other rows, so the next owner ends the run afresh.
            next(part for part in reversed(parts) if part.entries).entries.pop()
            self.ending = None
        is_behind = any(part.entries for part in parts)
        if self._departure is not None:
            fence = Fence(host.id, self._row.owner, self._row.epoch)
            place = None if is_behind else (host.outbox.seq, host.feed.next_cursor)
            host.worker.kept.append(Kept(self._departure, fence, place))
        if is_behind:
            _log.error(
                "Run %r has steps that could not be committed. They are repeated unless this "
                "process is the next to take up the run.",
                host.id,
            )
        unsaved.keep(host.link.store, self._row, parts)
        self._go()

    def _unreadable(self, error: StoreError) -> None:
        host = self._host
        if not self.is_gone:
            self._stop()
            _log.error("Run %r cannot be loaded, because its store failed: %s", host.id, error)
            self.error = error
            host.worker.watcher.fail(self._row, error)
            host.worker.give_back(self._row)
            self._go()

    def _go(self) -> None:
        self.is_gone = True
        self._host.outbox.abandon()
        self._host.worker.forget(self._host)


_NO_DETAIL = RunDetail()


def _pause_after(failures: int) -> float:
    return min(_PAUSES[0] * 2.0 ** min(failures - 1, 16), _PAUSES[1])
