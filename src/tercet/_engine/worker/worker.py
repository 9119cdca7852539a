"""The worker: claims runs that are due, keeps its lease, and bounds how many it has loaded."""

from __future__ import annotations

import functools
import logging
import math
import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import attrs
from trio.lowlevel import enable_ki_protection

from tercet._dsl.primitives import Event
from tercet._dsl.workflows import Workflow, find_workflow
from tercet._engine.aio.backend import Loop
from tercet._engine.aio.bridge import SideLoop
from tercet._engine.aio.thread_pool import ThreadPool
from tercet._engine.run.loaded_run import LoadedRun
from tercet._engine.state.batches import reopening
from tercet._engine.state.creation import DEFAULT_QUEUE, PLACED, NewRun
from tercet._engine.state.messages import RunDetail
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.watcher import Watcher
from tercet._engine.tasks.detached import LeaseKeeper, RetainedRun
from tercet._engine.tasks.shared_limiter import LimitQueue
from tercet._engine.tasks.task_pool import TaskPool
from tercet._engine.worker.crash_throttle import CrashThrottle
from tercet._engine.worker.lease import Heartbeat
from tercet._engine.worker.schedules import Schedules
from tercet._errors import JournalError, StoreError, TercetError
from tercet.stores._protocol import Fence, Lane, Lease, Refusal, Retire, RunRow, Status, Update

if TYPE_CHECKING:
    from tercet._engine.executors.remote_child import RemoteChildScheduler
    from tercet._engine.executors.submit import ExecutorRegistry

_log = logging.getLogger("tercet")

#: Idle runs kept loaded. Past this, the one that has been idle longest goes at once.
_IDLE_RUNS = 500
#: How long stopping waits for the last commits. The store has the runs' journals either way.
_LAST_COMMITS = 15.0
#: The default for how long tasks under way may take to finish when a worker stops, in seconds.
GRACE = 20.0
#: How long a thread that was waiting in a durable call gets to unwind, once the grace is over.
_UNWINDING = 0.2
#: The longest that a worker with runs in hand lets others go first.
_CLAIM_DELAY = 0.02
#: A burst of runs is claimed in helpings that double between these, so that others get a share.
_CLAIM_SIZES = 8, 200


@attrs.frozen
class Settings:
    queues: Collection[str] = (DEFAULT_QUEUE,)
    lease: float = 15
    poll: float = 0.5
    max_runs: int = 1000
    max_threads: int = 100
    #: How long a run stays loaded with nothing to do. Each entry that it has adds a millisecond.
    idle: float = 1
    #: How long stopping waits for any task under way.
    grace: float = 0
    #: How long it waits for `def` tasks and `at_most_once` tasks, if that is longer.
    thread_grace: float = GRACE
    #: Whether it then waits for threads to end, rather than leave their runs to a `Keeper`.
    waits_for_detached: bool = False
    #: Whether a thread renews the lease when the loop is late, and reports what blocks it.
    heartbeat: bool = False
    #: Take only the runs of this group.
    group: str | None = None
    #: If False, machines step and answer calls, but no task's body starts.
    tasks: bool = True
    #: The mode for every run here, in place of the one that it was started with.
    durability: str | None = None
    #: Also told, from any thread, of each value that a task emits.
    on_emit: Callable[[Any], object] | None = None


class Worker:
    def __init__(self, access: StoreAccess, watcher: Watcher, settings: Settings) -> None:
        self.access = access
        self.watcher = watcher
        self.settings = settings
        self.lease = Lease(access.token(8), settings.lease)
        self.runs: dict[str, LoadedRun] = {}
        self.served: dict[str, Workflow[..., Any]] = {}
        #: Replacements for tasks' bodies, by name.
        self.stand_ins: dict[str, Callable[..., Any]] = {}
        self.lines: dict[tuple[str, str], LimitQueue] = {}
        self.schedules = Schedules(self)
        self.task_pool = TaskPool(access)
        self.thread_pool = ThreadPool(access.loop)
        self.threads = access.loop.library.Semaphore(settings.max_threads)
        self.crash_throttle = CrashThrottle(access)
        #: Once set, no run is claimed, and workflow code starts no task.
        self.draining = False
        #: When the next run that is not loaded is due.
        self.next_wake = math.inf
        self.is_looking = False
        #: Runs that are being created with this worker as their owner, or that it has shipped.
        self.expected = 0
        #: Runs that have stopped here, and stay this worker's until their stragglers end.
        self.kept: list[RetainedRun] = []
        self._grace = access.loop.library.CancelScope()
        self._learned: dict[str, Workflow[..., Any]] = {}
        self._idle: dict[LoadedRun, None] = {}
        self._look_again = self._leased = self._full = self._has_placed = False
        self._side_loop: SideLoop | None = None
        self._emptied: Event | None = None
        self._claim_size = _CLAIM_SIZES[0]
        watcher.owner = self

    # Which runs are its business.

    def serve(self, workflow: Workflow[..., Any]) -> None:
        if workflow.name not in self.served:
            # Soon rather than now: the usual reason is a run that needs no claim.
            self.access.driver.timers.set(self.look_for_work, 0.02 + self.access.crowding)
        self.served[workflow.name] = workflow

    def learn(self, workflow: Workflow[..., Any]) -> None:
        """Note a workflow that a served one spawns."""
        self._learned[workflow.name] = workflow

    def check_name(self, workflow: Workflow[..., Any]) -> None:
        """Runs find their code by name, so a run started as one must not be given another's."""
        for known in (self.served, self._learned):
            if (other := known.get(workflow.name, workflow)) is not workflow:
                workflow._check_namesake(other)

    def workflow_of(self, lane: Lane) -> Workflow[..., Any] | None:
        if found := self.served.get(lane.workflow):
            return found
        if family := self.served.get(lane.family):
            return self._learned.get(lane.workflow) or find_workflow(lane.workflow, family)
        return None

    def wants(self, lane: Lane) -> bool:
        if lane.queue.startswith(PLACED):
            # A claim asks about each lane with runs to come, which saves making a second one.
            self._has_placed = self._has_placed or self.places(lane)
            return False
        return lane.queue in self.settings.queues and self.workflow_of(lane) is not None

    def places(self, lane: Lane) -> bool:
        """Whether it ships this lane's runs to an executor."""
        queue = lane.queue.removeprefix(PLACED)
        return queue != lane.queue and self.wants(lane._replace(queue=queue))

    @functools.cached_property
    def executors(self) -> ExecutorRegistry:
        from tercet._engine.executors.submit import ExecutorRegistry

        return ExecutorRegistry(self.access)

    @functools.cached_property
    def remote_children(self) -> RemoteChildScheduler:
        from tercet._engine.executors.remote_child import RemoteChildScheduler

        return RemoteChildScheduler(self)

    @property
    def room(self) -> int:
        return self.settings.max_runs - len(self.runs) - self.expected + len(self._idle)

    def would_take(self, row: RunRow) -> bool:
        return (
            not self.draining
            and self.room > 0
            and self.wants(row.lane)
            and self.settings.group in (None, row.group)
        )

    # Getting runs.

    def load(self, row: RunRow, new: NewRun | None = None) -> None:
        """Load a run that this worker has come to own. Only the driver calls this."""
        if (old := self.runs.get(row.id)) is not None:
            old.lifecycle.refused("fenced")
        workflow = self.workflow_of(row.lane)
        assert workflow is not None
        run = self.runs[row.id] = LoadedRun(self, row, workflow)
        if not self._leased:
            self._leased = True
            if self.settings.heartbeat:
                self._heartbeat.start()
            self.access.driver.timers.set(self._renew, self.lease.seconds / 4)
        self.watcher.touch(row.id)
        run.lifecycle.take_over_unsaved()
        if self.draining:
            run.lifecycle.release()
        else:
            self.access.loop.group.start_soon(run.lifecycle.load, new)

    def look_for_work(self) -> None:
        if self.is_looking:
            self._look_again = True
        elif self.served and not self.draining:
            self.is_looking = True
            self.access.driver.soon(self._start_looking)

    def _start_looking(self) -> None:
        self.access.loop.group.start_soon(self._claim)

    @enable_ki_protection
    async def _claim(self) -> None:
        access = self.access
        busy = len(self.runs) - len(self._idle)
        in_fleet = self.settings.group is None and access.store.medium != "memory"
        if in_fleet and busy:
            # Every worker hears of new work at once. The least loaded is to ask for it first.
            await access.loop.library.sleep(min(_CLAIM_DELAY, busy * _CLAIM_DELAY / 20))
        self._look_again = self._has_placed = False
        room = max(0, min(self.room, self._claim_size if in_fleet else _CLAIM_SIZES[1]))
        rows: Collection[RunRow] = ()
        try:
            claimed = await access.call(
                access.store.claim,
                self.lease,
                access.clock(),
                self.wants,
                room,
                self.settings.group,
            )
            rows = claimed.rows
            next_wake = math.inf if claimed.next_wake is None else claimed.next_wake
            self.expected += len(rows)
            self._claim_size = min(max(2 * len(rows), _CLAIM_SIZES[0]), _CLAIM_SIZES[1])
            if self._has_placed:
                next_wake = min(next_wake, await self.remote_children.claim())
            if self.settings.group is None:
                next_wake = min(next_wake, await self.schedules.fire())
            self.next_wake = next_wake
        except TercetError as error:
            if access.closed:
                return
            _log.warning("Cannot look for runs: %s", error)
            self.next_wake = math.inf
        access.driver.soon(functools.partial(self._claimed, rows))

    def _claimed(self, rows: Collection[RunRow]) -> None:
        self.is_looking = False
        self.expected -= len(rows)
        for row in rows:
            self.load(row)
        self._full = self.room <= 0
        delay = math.inf if self._full else self.next_wake - self.access.clock()
        if self._look_again or (rows and delay <= 0):
            self.look_for_work()
        poll = max(self.settings.poll, 10 * self.access.crowding)
        self.access.driver.timers.set(self.look_for_work, max(0.001, min(delay, poll)))
        self._check_emptied()

    async def revive(self, row: RunRow) -> None:
        """Give a run that other code could not replay a try with this code."""
        try:
            detail = RunDetail.of(row)
        except JournalError:
            return
        serves = self.wants(row.lane) or self.places(row.lane)
        mine = serves and self.settings.group in (None, row.group)
        if row.status is Status.HELD and detail.changed_code and mine:
            await self.access.write(reopening(row, self.access.clock()))
            self.look_for_work()

    def notice(self, run_id: str, row: RunRow | None) -> None:
        if (run := self.runs.get(run_id)) is not None and (row or run.lifecycle.is_loaded):
            run.lifecycle.notice(row)

    def notice_mail(self, run_id: str) -> None:
        if (run := self.runs.get(run_id)) is None:
            self.look_for_work()
        elif not run.stopped:
            run.inbox.fetch()

    @functools.cached_property
    def _heartbeat(self) -> Heartbeat:
        return Heartbeat(self.access, self.lease)

    def _renew(self) -> None:
        heartbeat = self._heartbeat
        heartbeat.alive = asked = time.monotonic()

        def renewed(result: Refusal | Exception | None) -> None:
            if result is not None:
                _log.warning("Cannot renew this worker's lease: %s", result)
            else:
                heartbeat.renewed = asked

        if self.runs:
            self.access.write_then([self.lease], renewed)
        else:
            heartbeat.renewed = asked
        self.access.driver.timers.set(self._renew, self.lease.seconds / 4)

    # Letting them go.

    def note_idleness(self, run: LoadedRun, idle: bool) -> None:
        timers, unload = self.access.driver.timers, run.lifecycle.unload_if_idle
        if not idle:
            self._idle.pop(run, None)
            timers.clear(unload)
        elif run not in self._idle:
            self._idle[run] = None
            if self.settings.idle < math.inf:
                entries = run.writes.seq - run.first_seq
                timers.set(unload, self.settings.idle * (1 + entries / 1000))
            if len(self._idle) > _IDLE_RUNS:
                oldest = next(iter(self._idle))
                # To the back, in case it is one that cannot be unloaded.
                self._idle[oldest] = self._idle.pop(oldest)
                self.access.driver.soon(oldest.lifecycle.unload_if_idle)
            if self._full:
                self.look_for_work()

    def forget(self, run: LoadedRun) -> None:
        if self.runs.get(run.id) is run:
            del self.runs[run.id]
        self.watcher.touch(run.id)
        if self._full or run.lifecycle.ending is None or run.row.key is not None:
            self.look_for_work()
        self._check_emptied()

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
            # It is hosted if a start that failed has been made again.
            if stored is not None and row.id not in self.runs:
                now = access.clock()
                free = Update(row.id, Status.PENDING, now, stored.detail, 0, row.crashes, True, now)
                access.write_then([Fence(row.id, row.owner, row.epoch), free], written)

        access = self.access
        access.driver.timers.set(lambda: access.loop.group.start_soon(write), delay)

    def side_loop(self) -> Loop:
        """A loop of the backend that the engine is not on."""
        if self._side_loop is None:
            self._side_loop = SideLoop("asyncio" if self.access.loop.backend == "trio" else "trio")
        return self._side_loop.loop

    def _check_emptied(self) -> None:
        if self._emptied is not None and not self.runs and not self.is_looking:
            self._emptied.set()

    async def stop(self) -> None:
        """Leave every run ready for another worker: at once, or when its stragglers end."""
        access = self.access
        library = access.loop.library
        self.draining = True
        if "remote_children" in vars(self):
            self.remote_children.stop()
        with self._grace:
            await self._let_tasks_finish()
        with library.move_on_after(_LAST_COMMITS):
            if self.runs or self.is_looking:
                self._emptied = library.Event()
                for run in self.runs.values():
                    access.driver.soon(run.lifecycle.release)
                    access.driver.soon(run.writes.retry)
                access.driver.timers.set(self._leave_stragglers, _UNWINDING)
                await self._emptied.wait()
            # Or they would be cancelled, which costs several times as much.
            self.task_pool.dismiss()
            while self.expected or any(line.has_stale_tickets for line in self.lines.values()):
                await library.sleep(0.005)
            if self._leased and not self.kept:
                self._heartbeat.stop()
                try:
                    await access.write([Retire(self.lease.worker)])
                except StoreError as error:
                    _log.warning("Cannot sign off, so this worker's lease must run out: %s", error)
        for run in list(self.runs.values()):
            run.lifecycle.give_up()

    async def _let_tasks_finish(self) -> None:
        """Release each run once it has no task under way whose grace lasts."""
        access, settings = self.access, self.settings
        began, has_told = access.loop.time(), False
        while True:
            waited = access.loop.time() - began
            awaited: list[LoadedRun] = []
            for run in self.runs.values():
                resists = any(
                    task_call.resists_stopping for task_call in run.calls.task_calls.values()
                )
                grace = max(settings.grace, settings.thread_grace if resists else 0)
                if run.lifecycle.has_stragglers:
                    if waited < settings.thread_grace or settings.waits_for_detached:
                        awaited.append(run)
                elif run.stopped:
                    continue
                elif waited < grace and any(task_call.is_under_way for task_call in run.calls.busy):
                    awaited.append(run)
                else:
                    access.driver.soon(run.lifecycle.release)
                    # It may turn out to have stragglers.
                    if any(task_call.detach for task_call in run.calls.task_calls.values()):
                        awaited.append(run)
            if not awaited:
                return
            if waited > 1 and not has_told:
                has_told = True
                names = {task_call.name for run in awaited for task_call in run.calls.busy}
                _log.warning(
                    "Waiting for tasks to finish before stopping: %s. Press Ctrl-C to stop now.",
                    ", ".join(sorted(names)),
                )
            await access.loop.library.sleep(min(0.01, 0.001 + waited))

    def hurry(self) -> None:
        """End the grace now."""
        self._grace.cancel()

    def _leave_stragglers(self) -> None:
        for run in list(self.runs.values()):
            run.lifecycle.leave_stragglers()

    def retain_detached(self) -> None:
        """The engine has closed. Go on owning the runs that have stragglers, from a thread."""
        for run in list(self.runs.values()):
            if run.lifecycle.has_stragglers or any(
                task_call.detach for task_call in run.calls.task_calls.values()
            ):
                run.lifecycle.give_up()
        if self.kept:
            _log.warning(
                "Tasks still work in threads or on executors, so these runs stay with this "
                "process until they end: %s",
                ", ".join(each.fence.run for each in self.kept),
            )
            LeaseKeeper(self.access.store, self.lease, self.access.clock, self.kept).start()

    def abandon(self) -> None:
        """Free what is left in memory, without a word to the store."""
        self.draining = True
        for run in self.runs.values():
            run.lifecycle.abandon()
        self.runs.clear()
        if self._leased:
            self._heartbeat.stop()
        if self._side_loop is not None:
            self._side_loop.close()
