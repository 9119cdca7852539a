"""The worker: claims runs that are due, keeps its lease, and bounds how many it has loaded.

It is the `RunOwner` of its loaded runs, and the `LocalRuns` of its engine's client.
"""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from trio.lowlevel import enable_ki_protection

from tercet._dsl.options import Limit
from tercet._dsl.workflows import Workflow
from tercet._engine.limits.shared import SharedLimits
from tercet._engine.run.ancestors import lender_to
from tercet._engine.run.attachment import Attachment
from tercet._engine.run.lifecycle import Phase
from tercet._engine.run.loaded_run import LoadedRun
from tercet._engine.run.write_buffer import Prefix
from tercet._engine.state.creation import PLACED, NewRun
from tercet._engine.state.messages import NeedsCaller, RunDetail
from tercet._engine.state.tracer import Tracer
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.versions import Versions
from tercet._engine.storage.watcher import Watcher
from tercet._engine.tasks.detached import LeaseKeeper, RetainedRun
from tercet._engine.tasks.runner import TaskRunner
from tercet._engine.worker.callers import Callers
from tercet._engine.worker.crash_throttle import CrashThrottle, RecoverySlot
from tercet._engine.worker.deadlines import DeadlineWatch
from tercet._engine.worker.fleet import Fleet
from tercet._engine.worker.grace import let_tasks_finish
from tercet._engine.worker.lease import Heartbeat
from tercet._engine.worker.registry import WorkflowRegistry
from tercet._engine.worker.remote import RemoteRunner
from tercet._engine.worker.schedules import Schedules
from tercet._engine.worker.settings import Settings
from tercet._engine.worker.shared_poll import SharedPoll
from tercet._engine.worker.standby import Standby
from tercet._errors import StoreError, TercetError
from tercet._journal.commands import Spawn
from tercet.stores._protocol import (
    Fence,
    Lane,
    Lease,
    Operation,
    Post,
    Refusal,
    Retire,
    RunRow,
    Status,
    Update,
)

_log = logging.getLogger("tercet")

#: Idle runs kept loaded. Past this, the one that has been idle longest goes at once.
_IDLE_RUNS = 500
#: A run cannot be unloaded if a body waits for a limited task. Past this many, such runs count
#: toward `max_runs`, or a backlog could fill the memory.
_RUNS_IN_LINES = 10_000
#: How long stopping waits for the last commits. The store has the runs' journals either way.
_LAST_COMMITS = 15.0
#: How long a thread that was waiting in a durable call gets to unwind, once the grace is over.
_UNWINDING = 0.2
#: The longest that a busy worker waits before it claims, so that less busy workers go first.
_CLAIM_DELAY = 0.02
#: A burst of runs is claimed in batches that double between these sizes, so that others get some.
_CLAIM_SIZES = 8, 200
#: Runs that may have to wait for limits are claimed in batches of at most this size. The next claim
#: waits until they are loaded, for at most this many seconds, so that it knows who has a backlog.
_LIMITED_CLAIM_SIZE, _LIMITED_LOADING = 32, 1.0
#: With room for more runs than this, a worker takes a new run before it knows what else is due.
_AMPLE_ROOM = 200


class Worker:
    def __init__(
        self,
        access: StoreAccess,
        watcher: Watcher,
        settings: Settings,
        tracer: Tracer,
        versions: Versions,
        make_remote: Callable[[Worker], RemoteRunner],
    ) -> None:
        """`make_remote` is called when a task or a child first needs an executor."""
        self.access = access
        self.watcher = watcher
        self.settings = settings
        self.tracer = tracer
        self.lease = Lease(settings.worker_id or access.token(8), settings.lease)
        self.runs: dict[str, LoadedRun] = {}
        self.workflows = WorkflowRegistry()
        self.fleet = Fleet(access, versions, self.workflows, self.lease, settings, self._may_revive)
        self.callers = Callers(self)
        limits = SharedLimits(access, watcher.posted, self._limits_of)
        limits.sweep_soon()
        self.task_runner = TaskRunner(access, settings.max_threads, limits, self.remote)
        #: Once set, no run is claimed, and workflow code starts no task.
        self.is_stopping = False
        #: When the next run that is not loaded is due.
        self.next_wake = math.inf
        #: Whether a claim is under way.
        self.is_looking = False
        #: Runs that count toward `max_runs` without being loaded: arriving, or on an executor.
        self.expected = 0
        self._driver = access.driver
        self._make_remote = make_remote
        self._remote: RemoteRunner | None = None
        poll = functools.partial(SharedPoll, access, self.fleet, self.lease.worker, settings.poll)
        self._schedules = Schedules(access, self, poll())
        self._deadlines = DeadlineWatch(access, watcher, tracer, poll())
        self._standby = Standby(access.driver, self.lease.worker, self.look_for_work)
        self._crash_throttle = CrashThrottle(access)
        #: Runs that have stopped here, and stay this worker's until their detached bodies end.
        self._retained: list[RetainedRun] = []
        self._grace = access.loop.library.CancelScope()
        #: The idle runs, in the order that they became idle.
        self._idle: dict[LoadedRun, None] = {}
        self._look_again = self._leased = self._full = self._has_placed = False
        #: Whether the last claim left due runs, and whether more may have come since it began.
        self._has_backlog, self._may_have_backlog = False, True
        self._claim_size = _CLAIM_SIZES[0]
        #: Those of the last claim's runs that are new, and may have to wait for limits.
        self._limited: list[LoadedRun] = []
        watcher.report_to(self)

    def configure(self, settings: Settings) -> None:
        """Replace the settings. `lease`, `poll` and `max_threads` cannot be changed."""
        self.settings = settings

    # Which runs it takes.

    def serve(self, workflow: Workflow[..., Any]) -> None:
        if workflow.name not in self.served:
            self._may_have_backlog = True
            # Not at once: usually the caller is starting a run, which needs no claim.
            self._driver.timers.set(self.look_for_work, 0.02)
        self.workflows.serve_as(workflow.name, workflow)

    @property
    def served(self) -> Mapping[str, Workflow[..., Any]]:
        return self.workflows.served

    @property
    def unstored(self) -> set[str]:
        return self.callers.creating

    def workflow_of(self, lane: Lane) -> Workflow[..., Any] | None:
        return self.workflows.workflow_of(lane)

    def wants(self, lane: Lane) -> bool:
        if lane.queue.startswith(PLACED):
            # `claim` asks about every lane with runs to come, so note if one needs an executor.
            self._has_placed = self._has_placed or self.places(lane)
            return False
        workflow = self.workflow_of(lane) if lane.queue in self.settings.queues else None
        return workflow is not None and self.fleet.suits(lane, workflow)

    def _limits_of(self, lane: Lane) -> Sequence[Limit] | None:
        workflow = self.workflow_of(lane) if self.wants(lane) else None
        return None if workflow is None else workflow.limits

    def places(self, lane: Lane) -> bool:
        """Whether this worker submits the lane's runs to an executor."""
        queue = lane.queue.removeprefix(PLACED)
        return queue != lane.queue and self.wants(lane._replace(queue=queue))

    def remote(self) -> RemoteRunner:
        if self._remote is None:
            self._remote = self._make_remote(self)
        return self._remote

    def expect_remote_child(self, child: RunRow, spawn: Spawn) -> None:
        self.remote().expect_child(child, spawn)

    def count_expected(self, change: int) -> None:
        self.expected += change
        self._driver.recheck()

    @property
    def room(self) -> int:
        excess = max(0, len(self.task_runner.limits.places) - _RUNS_IN_LINES)
        return self.settings.max_runs - len(self.runs) - self.expected + len(self._idle) - excess

    def would_take(self, row: RunRow) -> bool:
        """Whether to execute a new run with no claim, which would heed the priorities of others."""
        return (
            not (self.is_stopping or self._has_backlog)
            and self.room > (_AMPLE_ROOM if self._may_have_backlog or self.is_looking else 0)
            and row.wake_at == row.created
            and self.wants(row.lane)
            and self.settings.group in (None, row.group)
        )

    # Getting runs.

    def load(
        self,
        row: RunRow,
        new: NewRun | None = None,
        attachment: Attachment | None = None,
        creation: Prefix | None = None,
    ) -> None:
        """Load a run that this worker has come to own. Only the driver calls this."""
        if (old := self.runs.get(row.id)) is not None:
            if old.row.epoch > row.epoch:
                # The store's reply came so late that this worker has lost the run and got it again.
                return
            old.refused("fenced")
        workflow = (attachment.workflows if attachment else self.workflows).workflow_of(row.lane)
        assert workflow is not None
        run = self.runs[row.id] = LoadedRun(self, row, workflow, attachment)
        self.callers.add(attachment, row.id)
        self.keep_lease()
        self.watcher.touch(row.id)
        run.start(new, creation)

    def keep_lease(self) -> None:
        if not self._leased:
            self._leased = True
            if self.settings.heartbeat:
                self._heartbeat.start()
            self._driver.timers.set(self._renew, self.lease.seconds / 4)

    async def inherited_need(self, row: RunRow) -> NeedsCaller | None:
        # On an executor, the worker that submitted the run has passed on what its caller lent.
        if self.settings.worker_id is not None:
            return None
        turn = await self.access.read(lender_to, self.access.store, row)
        return RunDetail.of(turn).needs_caller if turn and turn.in_series else None

    def recovery_slot(self, crashes: int) -> RecoverySlot | None:
        return self._crash_throttle.slot(crashes)

    def look_for_work(self) -> None:
        if self.is_looking:
            self._look_again = True
        elif (self.served or self.callers.count) and not self.is_stopping:
            self.is_looking = True
            self._driver.soon(self._start_looking)

    def _start_looking(self) -> None:
        self.access.loop.group.start_soon(self._claim)

    @enable_ki_protection
    async def _claim(self) -> None:
        access = self.access
        busy = len(self.runs) - len(self._idle)
        in_fleet = self.settings.group is None and access.store.medium != "memory"
        if in_fleet and busy:
            # Of the workers that look for work at once, the least loaded is to ask first.
            await access.loop.library.sleep(min(_CLAIM_DELAY, busy * _CLAIM_DELAY / 20))
        size = self._claim_size if in_fleet else _CLAIM_SIZES[1]
        if self._limited and self._has_backlog:
            size = min(size, _LIMITED_CLAIM_SIZE)
            with access.loop.library.move_on_after(_LIMITED_LOADING):
                await self._driver.until(
                    lambda: all(run.lifecycle.phase is not Phase.LOADING for run in self._limited)
                )
        self._look_again = self._has_placed = self._may_have_backlog = False
        room = max(0, min(self.room, size))
        postponed = () if self.settings.group else self.task_runner.limits.backlogs.postponed()
        rows: Collection[RunRow] = ()
        expiry = math.inf
        try:
            await self.fleet.keep_up()
            self._standby.claiming()
            began = access.loop.time()
            # Even a claim that takes nothing frees the runs of dead workers, which callers await.
            claimed = await access.call(
                access.store.claim,
                self.lease,
                access.clock(),
                self.wants,
                room if self.served else 0,
                self.settings.group,
                postponed,
            )
            if rows := claimed.rows:
                self._standby.claimed(access.loop.time() - began)
            next_wake = math.inf if claimed.next_wake is None else claimed.next_wake
            self._has_backlog = next_wake <= access.clock()
            self.expected += len(claimed.rows)
            self._claim_size = min(max(2 * len(rows), _CLAIM_SIZES[0]), _CLAIM_SIZES[1])
            if self._has_placed:
                next_wake = min(
                    next_wake, await self.remote().submit_children(self.places, self.settings.group)
                )
            if self.settings.group is None and self.served:
                next_wake = min(next_wake, await self._schedules.fire())
            expiry = await self._deadlines.expire_due() if self.served else math.inf
            self.next_wake = min(next_wake, expiry, await self.callers.claim_children())
        except TercetError as error:
            if access.closed:
                return
            _log.warning("Cannot look for runs: %s", error)
            self.next_wake = math.inf
        finally:
            access.driver.soon(functools.partial(self._claimed, rows, expiry))

    def _claimed(self, rows: Collection[RunRow], expiry: float) -> None:
        self.is_looking = False
        self.expected -= len(rows)
        for row in rows:
            self.load(row, attachment=self.callers.attachment_for(row))
        limited = (self.runs.get(row.id) for row in rows if row.fair_key and row.epoch == 1)
        self._limited = [run for run in limited if run is not None]
        self._full = self.room <= 0
        delay = (expiry if self._full else self.next_wake) - self.access.clock()
        if self._look_again or (rows and delay <= 0):
            self.look_for_work()
        self._driver.timers.set(self.look_for_work, max(0.001, min(delay, self.settings.poll)))

    def _may_revive(self, row: RunRow) -> bool:
        in_queue = row.lane.queue.removeprefix(PLACED) in self.settings.queues
        return in_queue and self.settings.group in (None, row.group)

    # What the engine's client asks for.

    def view(self, run_id: str) -> LoadedRun | None:
        return self.runs.get(run_id)

    def register(self, workflow: Workflow[..., Any]) -> None:
        self.workflows.check_name(workflow)
        self.serve(workflow)

    async def create(
        self, new: NewRun, before: Sequence[Operation], after: Sequence[Operation]
    ) -> Refusal | None:
        """Create a run with this worker as its owner, which saves a claim, and load it."""
        new, workflow = new.owned_by(self.lease), self.workflows.workflow_of(new.row.lane)
        # Its first step goes ahead only if nothing can refuse the run or keep it waiting.
        if workflow and not (before or after or new.options.run_id or workflow.limits):
            return await self.callers.create_with_step(new, new.operations(), None)
        self.expected += 1

        def written(refusal: Refusal | Exception | None) -> None:
            self.expected -= 1
            if refusal is None:
                self.load(new.row, None if after else new)
                for each in before:
                    if isinstance(each, Post):
                        self.watcher.posted(each.run)
            elif isinstance(refusal, Exception):
                self.give_back(new.row)

        return await self.access.write([*before, *new.operations(), *after], written)

    async def attached(self, row: RunRow) -> None:
        await self.fleet.revive(row)
        self.look_for_work()

    def schedules_changed(self) -> None:
        self._schedules.changed()

    # What the watcher tells it.

    def notice(self, run_id: str, row: RunRow | None) -> None:
        if (run := self.runs.get(run_id)) is not None and (row or run.lifecycle.is_loaded):
            run.notice(row)

    def heard(self, runs: Collection[str], are_due: bool) -> None:
        self._standby.heard(runs, are_due)

    def notice_due(self, runs: Collection[str]) -> None:
        # The runs may be children that only this worker's callers can execute.
        peers = () if self.callers.count else self.fleet.peers
        self._standby.wait_for(runs, peers, len(self.runs) > len(self._idle))

    def notice_mail(self, run_id: str) -> None:
        if (run := self.runs.get(run_id)) is None:
            self.look_for_work()
        else:
            run.notice_mail()

    # Its lease.

    @functools.cached_property
    def _heartbeat(self) -> Heartbeat:
        return Heartbeat(self.access, self.lease)

    def _renew(self) -> None:
        heartbeat = self._heartbeat
        asked = heartbeat.loop_is_alive()

        def renewed(result: Refusal | Exception | None) -> None:
            if result is not None:
                _log.warning("Cannot renew this worker's lease: %s", result)
            else:
                heartbeat.was_renewed(asked)

        if self.runs or self.callers.count:
            self.access.write_then([self.lease], renewed)
        else:
            heartbeat.was_renewed(asked)
        self._driver.timers.set(self._renew, self.lease.seconds / 4)

    # Letting them go.

    def idle_changed(self, run_id: str, idle: bool) -> None:
        run, timers = self.runs[run_id], self._driver.timers
        if not idle:
            self._idle.pop(run, None)
            timers.clear(run.release_if_idle)
            return
        self._idle[run] = None
        if self.settings.idle < math.inf:
            # A long journal takes longer to load again, so its run is kept for longer.
            timers.set(run.release_if_idle, self.settings.idle * (1 + run.length / 1000))
        if len(self._idle) > _IDLE_RUNS:
            oldest = next(iter(self._idle))
            # Moved to the back, in case it cannot be unloaded.
            self._idle[oldest] = self._idle.pop(oldest)
            self._driver.soon(oldest.release_if_idle)
        if self._full:
            self.look_for_work()

    def closed(self, row: RunRow, has_ended: bool) -> None:
        attachment = self.runs.pop(row.id).attendance.attachment
        self.watcher.touch(row.id)
        if attachment is not None:
            self.callers.closed(attachment, row.id)
        # The run may be due again, or the next run with its key may be.
        may_be_due = not has_ended or row.key is not None
        if self._full or (may_be_due and (self.served or row.parent is not None)):
            self.look_for_work()

    def retain(self, run: RetainedRun) -> None:
        self._retained.append(run)

    def give_back(self, row: RunRow, delay: float = 1) -> None:
        """Free a run that could not be created or read, once the store works again."""

        def written(result: Refusal | Exception | None) -> None:
            if isinstance(result, Exception):
                self.give_back(row, min(30, delay * 2))
            self.look_for_work()

        async def write() -> None:
            # The write may or may not have got through, so only the store knows the row's detail.
            try:
                stored = (await access.read(access.store.get, [row.id])).get(row.id)
            except TercetError as error:
                return written(error)
            # The run is loaded if a start that failed has been made again.
            if stored is not None and row.id not in self.runs:
                now = access.clock()
                free = Update(row.id, Status.PENDING, now, stored.detail, 0, row.crashes, True, now)
                access.write_then([Fence(row.id, row.owner, row.epoch), free], written)

        access = self.access
        access.driver.timers.set(lambda: access.loop.group.start_soon(write), delay)

    # Stopping.

    async def stop(self) -> None:
        """Leave every run ready for another worker: at once, or when its detached bodies end."""
        driver, settings, limits = self._driver, self.settings, self.task_runner.limits
        self._begin_stopping()
        self.fleet.leave()
        if self._remote is not None:
            self._remote.stop_children()
        with self._grace:
            graces = settings.grace, settings.thread_grace
            await let_tasks_finish(driver, self.runs, *graces, settings.waits_for_detached)
        with driver.loop.library.move_on_after(_LAST_COMMITS):
            if self.runs or self.is_looking:
                for run in self.runs.values():
                    driver.soon(run.release)
                    driver.soon(run.context.writes.retry)
                driver.timers.set(self._stop_draining, _UNWINDING)
                await driver.until(lambda: not (self.runs or self.is_looking))
            # Or they would be cancelled, which costs several times as much.
            self.task_runner.task_pool.dismiss()
            await driver.until(lambda: not (self.expected or limits.is_busy))
            if self._leased and not self._retained:
                self._heartbeat.stop()
                try:
                    await self.access.write([Retire(self.lease.worker)])
                except StoreError as error:
                    _log.warning("Cannot sign off, so this worker's lease must run out: %s", error)
        for run in list(self.runs.values()):
            run.give_up()

    def _begin_stopping(self) -> None:
        self.is_stopping = True
        self.task_runner.limits.stop()

    def release_all(self) -> None:
        """asyncio has cancelled all of the loop's tasks, so no run can go on."""
        # A claim whose task was cancelled before it began will never report its end.
        self.is_looking = False
        for attachment in self.callers:
            attachment.end(has_left=not attachment.is_background)
        for run in list(self.runs.values()):
            run.release()

    def hurry(self) -> None:
        """End the grace period now."""
        self._grace.cancel()

    def _stop_draining(self) -> None:
        for run in list(self.runs.values()):
            run.stop_draining()

    def retain_detached(self) -> None:
        """The engine has closed. Go on owning the runs that have detached bodies, from a thread."""
        for run in list(self.runs.values()):
            if run.lifecycle.phase is Phase.DRAINING or run.tasks.has_body_elsewhere:
                run.give_up()
        if self._retained:
            LeaseKeeper(self.access.store, self.lease, self.access.clock, self._retained).start()

    def abandon(self) -> None:
        """Drop what is left in memory, and write nothing to the store."""
        self._begin_stopping()
        for run in self.runs.values():
            run.abandon()
        self.runs.clear()
        if self._leased:
            self._heartbeat.stop()
        self.task_runner.close()
        self._driver.recheck()
