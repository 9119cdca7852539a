"""One run of a workflow under one schedule, on an engine and a store of its own.

A step is taken only when all else has come to rest, so the order of steps decides everything. The
engine's own timers never fire, and its clock moves only with the steps.
"""

from __future__ import annotations

import functools
import math
import random
import sys
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from typing import Any

import attrs
import trio

from tercet._dsl.concurrency import open_group
from tercet._dsl.context import CURRENT
from tercet._dsl.loop import Loop
from tercet._dsl.options import Durability
from tercet._dsl.workflows import Runnable, as_workflow
from tercet._engine.aio.driver import Driver
from tercet._engine.aio.idle_probe import IdleProbe
from tercet._engine.client.client import Engine
from tercet._engine.client.run import Run
from tercet._engine.state.messages import RunDetail
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.versions import UNKNOWN, Code, Versions
from tercet._engine.storage.watcher import Watcher
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._engine.worker.settings import Settings
from tercet._errors import DeadlineExceeded, RunCancelled, TaskInterrupted, UsageError
from tercet._journal import codec
from tercet._machine import redirect
from tercet._machine.watchdog import is_debugged
from tercet.stores import MemoryStore
from tercet.stores._protocol import LIVE, Retire, RunRow, Status
from tercet.testing._crashes import RUN_ID
from tercet.testing._engine import Everything
from tercet.testing._explore.blocked_loop import BlockedLoop
from tercet.testing._explore.bodies import Bodies, Body, Faults, is_among
from tercet.testing._explore.driving import Drive
from tercet.testing._explore.gates import Gates, Origin
from tercet.testing._explore.report import describe_waits
from tercet.testing._explore.schedules import Chooser, Event, Step
from tercet.testing._explore.threads import OtherThreads
from tercet.testing._explore.waiting import contexts_at_work, is_asleep, loop_idle
from tercet.testing._explore.worker import TrialWorker, name_of_run
from tercet.testing._stand_ins import StandInTable

#: The most seconds that a step takes on the trial's clock, so that no two happen at once.
_TICK = 1e-4
#: The real seconds for which a step may work before others are taken beside it, in case it waits
#: for one of them in a way that cannot be seen, such as on a `threading.Event`.
PATIENCE = 5.0
#: The real seconds for which a thread may still wake code that seems to be deadlocked.
LAST_CHANCE = 1.0
#: An event or a queue gets this many times as long, since background work often ends in one.
_EVENT_CHANCES = 5
#: The most real seconds to wait for a wake-up while a thread or a background task is at work.
LONGEST_WAIT = 60.0
#: The real seconds that a thread gets to take a lock which the last step may have released.
_LOCK_HANDOVER = 0.02
#: The length of the journal of a run that has only started.
_FIRST_STEP = 2
_SETTINGS = Settings(queues=Everything(), lease=1e9, idle=math.inf, max_threads=1000)


@attrs.frozen
class Subject:
    """What all the trials of one exploration have in common."""

    workflow: Runnable[Any]
    args: tuple[object, ...]
    kwargs: Mapping[str, object]
    drive: Callable[[Run[Any]], Awaitable[object]] | None
    stand_ins: StandInTable
    faults: Faults
    durability: Durability
    seed: int
    start: float
    max_steps: int
    threads: OtherThreads = attrs.Factory(OtherThreads)
    blocked_loop: BlockedLoop = attrs.Factory(lambda it: BlockedLoop(it.threads), takes_self=True)


class _Untraced:
    def caller(self) -> dict[str, str]:
        return {}

    def trace_of(self, row: RunRow, entries: object) -> None:
        return None


class _Driver(Driver):
    """Bodies take turns, so one that ends can always make the next pass itself."""

    def count_executing(self, change: int) -> None:
        pass


class _Versions(Versions):
    """A trial has one version of the code, so it needs no history of them."""

    async def _register(self, modules: frozenset[str]) -> Code:
        digest, classes, channels = await self._describe(modules)
        return Code(self.given or digest or UNKNOWN, 0, classes, channels)


def _no_executors(worker: object) -> Any:
    raise AssertionError("a trial runs everything in its own process")


class Trial:
    #: The run's result, or the exception that it ended with.
    result: Any = None
    error: Exception | None = None
    #: Why the run did not end, if it did not.
    stuck: str | None = None
    drive: Drive | None = None
    _is_over = False
    #: The real seconds for which it has waited in vain for something outside the schedule.
    _waited = 0.0

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.steps: list[Step] = []
        self.faults = subject.faults.fresh()
        self._loop = Loop()
        self.gates = gates = Gates(self._loop, subject.start)
        self.store = MemoryStore(lambda: gates.now)
        self._bodies = Bodies(gates, self.faults, subject.stand_ins, self._crash)
        self._driver = _Driver(self._loop, _interrupt)
        self._access = StoreAccess(self.store, self._driver, lambda: gates.now)
        chance = random.Random(subject.seed)
        self._access.token = lambda size: chance.randbytes(size).hex()
        self._watcher = Watcher(self._access, _SETTINGS.poll)
        self._versions = _Versions(self._access, _SETTINGS.version)
        self._engine = Engine(self._new_worker())
        self._crashes = self._jumps = 0
        #: The bodies whose threads `_at_work` last found waiting for a lock, and where.
        self._lock_waits: dict[Body, str] = {}

    def _new_worker(self) -> TrialWorker:
        parts = self._access, self._watcher, _SETTINGS, _Untraced(), self._versions
        is_reachable = self.subject.drive is not None or self.subject.faults.cancel
        self._worker = worker = TrialWorker(self.gates, is_reachable, *parts, _no_executors)
        worker.serve(as_workflow(self.subject.workflow))
        self._bodies.serve(worker.task_runner)
        return worker

    async def run(self, choose: Chooser) -> None:
        subject, loop = self.subject, self._loop
        # The caller's own deadline must not look like one that a body has set.
        shield = loop.library.CancelScope(shield=True)

        async def serve() -> None:
            with shield:
                async with open_group() as loop.group:
                    await self._driver.run()

        with self._bodies.stack, redirect.kept_on():
            async with open_group() as group:
                group.start_soon(serve)
                try:
                    await loop.wait_for_group()
                    self._run = await self._engine.start(
                        subject.workflow,
                        *subject.args,
                        kwargs=subject.kwargs,
                        run_id=RUN_ID,
                        durability=subject.durability,
                    )
                    if subject.drive is not None:
                        self.drive = Drive(self._run, self.gates, self.faults)
                        loop.group.start_soon(self.drive._drive, subject.drive)
                    await self._take_steps(choose)
                    await self._conclude()
                finally:
                    try:
                        await self._stop()
                    finally:
                        self._access.close()
                        shield.cancel()

    async def _stop(self) -> None:
        self._is_over = True
        self._abandon()
        self._worker.task_runner.task_pool.dismiss()
        if self._bodies.live:
            # A body that unwinds in a thread must not have effects in the next trial.
            with self._loop.library.CancelScope(shield=True):
                await self._come_to_rest()

    # Taking steps.

    async def _take_steps(self, choose: Chooser) -> None:
        gates, steps, most = self.gates, self.steps, self.subject.max_steps
        while True:
            await self._come_to_rest()
            if (blocked := self.subject.blocked_loop.error) is not None:
                raise blocked
            if self.drive is not None and self.drive_error is not None:
                return
            gates.sort_new(self._open_calls)
            timers = sorted(self._timers())
            events = self._events(timers)
            if not events or len(steps) == most:
                if events or not await self._is_woken():
                    break
                continue
            room = timers[0] - gates.now if timers else math.inf
            choice, delay = 0, 0.0
            if len(steps) < most // 2:
                choice, delay = choose(len(steps), events, room)
            else:
                # A loop that polls may be what keeps the run from ending. Let the rest catch up.
                fair = [event for event in events if event.kind != "fault"]
                if len(events) > 1:
                    gates.doubts["a schedule has more than half of max_steps"] = None
                events = [fair[-(len(steps) % 2)]]
            choice = choice if choice < len(events) else 0
            delay = delay if events[choice].may_wait and delay < room else 0
            steps.append(Step(events, choice, delay, gates.now, timers))
            gates.now = round(gates.now + delay + min(_TICK, (room - delay) / 16), 6)
            events[choice].happen()
        held = [row for row in self.store.runs(statuses=[Status.HELD]) if row.id != RUN_ID]
        if held:
            error = codec.describe_error(RunDetail.of(held[-1]).error)
            self.stuck = f"The child {name_of_run(held[-1])} is held: {error}"
        elif self._is_live:
            self.stuck = self._why_stuck(has_events=bool(events))
        elif events:
            who = "a child" if self._worker.runs or timers else "drive"
            gates.doubts[f"{who} was still at work after max_steps, and the run had ended"] = None

    def _open_calls(self) -> list[Origin]:
        runs = self._worker.runs.values()
        return [(run.id, call) for run in runs for call in run._stepper.calls.open]

    def _events(self, timers: list[float]) -> list[Event]:
        """What can happen next, with the ordinary event first. Empty if only faults can."""
        now, due = self.gates.now, timers[0] if timers else math.inf
        work, later = [], []
        faults: list[Event] = []
        for gate in self.gates.waiting:
            if gate.is_urgent:
                return list(gate.events())
            if gate.not_before <= now and not gate.goes_last:
                events = gate.events()
                work.append(events[0])
                if len(events) > 1:
                    faults += events[1:]
            elif gate.not_before < due:
                later.append(gate)
        if later:
            work += [gate.events()[0] for gate in sorted(later, key=lambda gate: gate.not_before)]
        if timers:
            what = self._timers()[due]
            after = timedelta(seconds=round(due - self.subject.start, 2))
            jump = functools.partial(self._jump_to, due)
            work.append(Event(("time", self._jumps), "time", lambda: f"{what}, at +{after}", jump))
        if not work:
            return []
        if self.faults.cancel and self._is_live:
            faults.append(Event("cancel", "fault", lambda: "the run is cancelled", self._cancel))
        if self.faults.crashes and self._worker.runs:
            key = "crash", self._crashes
            faults.append(Event(key, "fault", lambda: "the worker crashes", self._crash))
        return work + faults

    @property
    def _is_live(self) -> bool:
        status = self.store.get([RUN_ID])[RUN_ID].status
        return status in LIVE and status is not Status.HELD

    @property
    def drive_error(self) -> Exception | None:
        """What `drive` raised, unless the schedule has only left it with nothing to do."""
        if self.drive is None or (error := self.drive._error) is None:
            return None
        if self.drive._was_late or self.drive_fault:
            return None
        is_excused = not self._is_live and any(step.departs for step in self.steps)
        return None if is_excused and not isinstance(error, AssertionError) else error

    @property
    def drive_fault(self) -> Exception | None:
        """The exception that has ended `drive`, if a handler passed on one of the schedule's."""
        error = self.drive._error if self.drive else None
        if error is None or self.error is not None or isinstance(error, AssertionError):
            return None
        return error if is_among(error, self.expected) else None

    @property
    def expected(self) -> list[type[Exception] | Exception]:
        """The exceptions that the schedule accounts for. The ordinary one excuses no timeout."""
        expected = self.faults.expected if any(step.departs for step in self.steps) else []
        return [*expected, RunCancelled] if self.drive and self.drive._has_cancelled else expected

    # Time.

    def _timers(self) -> dict[float, str]:
        """The times at which something is due, and what that is."""
        worker = self._worker
        timers = {
            worker.next_wake: "a child's delay or deadline passes",
            worker.task_runner.limits.next_alarm: "a rate limit has room again",
        }
        for row in worker.delayed.values():
            if row.id not in worker.runs and (deadline := RunDetail.of(row).deadline):
                timers[deadline] = f"the deadline of {name_of_run(row)} passes"
        for run in worker.runs.values():
            if run.wake_at == math.inf:
                continue
            context, name = run.context, run.row.lane.workflow
            if not context.call_records.cancelled:
                timers[context.deadline] = f"the deadline of {name} passes"
            for each in run._stepper.calls.machines.values():
                for when in each.machine._scheduler.all_deadlines():
                    timers[when] = f"a sleep or a timeout in {name} runs out"
            for when, _, wait in context.channel_state._timers:
                if context.channel_state._is_open(wait):
                    timers[when] = f"a wait in {name} runs out"
            for when, _, call in run.tasks._retries:
                if run.tasks.calls.get(call.id) is call:
                    timers[when] = f"the retry of {call.name} is due"
        for body in self._bodies.live.values():
            if body.deadline < math.inf:
                timers[body.deadline] = f"{body} reaches its timeout"
        timers.pop(math.inf, None)
        return timers and {when: what for when, what in timers.items() if self.gates.now < when}

    def _jump_to(self, when: float) -> None:
        worker = self._worker
        self._jumps += 1
        now = self.gates.now = round(when + 2e-6, 6)
        self.faults.expected += TimeoutError, trio.TooSlowError, DeadlineExceeded
        for body in self._bodies.live.values():
            if body.deadline <= now:
                body.time_out()
        timed = [run for run in worker.runs.values() if run.wake_at < math.inf]
        if len(timed) > 1:
            self.gates.relevant |= {("start", run.id) for run in timed if run.length <= _FIRST_STEP}
        for run in worker.runs.values():
            run.context.wake()
        worker.task_runner.limits.ring_alarms()
        if worker.next_wake <= now:
            worker.look_for_work()

    # Faults.

    def _cancel(self) -> None:
        self.faults.cancel = False
        self.faults.expected.append(RunCancelled)
        self._loop.group.start_soon(self._run.cancel)

    def _crash(self) -> None:
        self._crashes += 1
        self.faults.crashes -= 1
        self.faults.expected.append(TaskInterrupted)
        self._abandon()
        self.store.write([[Retire(self._worker.lease.worker)]])
        self._engine._local = self._engine._worker = self._new_worker()
        self._worker.look_for_work()

    def _abandon(self) -> None:
        self._worker.abandon()
        waiting = self.gates.waiting
        for gate in [each for each in waiting if each.origin is not None]:
            gate.drop()
            waiting.pop(gate, None)

    # Waiting for a step to end.

    async def _come_to_rest(self) -> None:
        loop = self._loop
        began = loop.time()
        lock_waits: dict[Body, str] = {}
        while True:
            await loop_idle(loop)
            if (working := self._at_work()) is None:
                if self._lock_waits and self._lock_waits != lock_waits:
                    lock_waits = self._lock_waits
                    await loop.library.sleep(_LOCK_HANDOVER)
                elif not self._fire_engine_timers():
                    for body in self._lock_waits:
                        self.gates.doubts[f"{body} waits in its thread for a lock"] = None
                    return
                continue
            lock_waits = {}
            waited = loop.time() - began
            if waited > PATIENCE and (self._is_over or self._can_go_on(waited)):
                self.gates.doubts[f"{working} took over {PATIENCE:g} s in one step"] = None
                return
            # Nothing reports that a body has come to wait for a lock, or for its own calls.
            with loop.library.move_on_after(min(0.05, 0.001 + waited / 10)):
                await self._driver.next_pass()

    def _at_work(self) -> object:
        """Something that is doing real work, such as I/O or in a thread, or None."""
        probe, self._lock_waits = None, {}
        for body in self._bodies.live.values():
            if not body.is_at_gate:
                probe = probe or IdleProbe(CURRENT)
                if (wait := body.thread_wait()) and not self._other_thread():
                    self._lock_waits[body] = wait
                elif not body.is_at_rest(probe):
                    return body
        if self.drive is not None and not self._is_over and not self.drive._is_at_rest():
            return "drive"
        for run in self._worker.runs.values():
            for call in run.tasks.busy:
                if call.queued and call._pooled_task and is_asleep(call._pooled_task):
                    return f"the rate limit of {call.name}"
        return None

    def _other_thread(self) -> str | None:
        return self.subject.threads.at_work({body.thread for body in self._bodies.live.values()})

    def _background_work(self) -> str | None:
        """A thread, or what an ended body has left on the loop, that may yet wake the run."""
        for context in contexts_at_work(self._loop):
            if isinstance(context, TaskContext) and context not in self._bodies.live:
                return f"the background work of task {context.task_call.name}"
        return self._other_thread()

    def _can_go_on(self, waited: float) -> bool:
        if any(map(is_debugged, sys._current_frames())):
            return False
        due = min(self._timers(), default=math.inf)
        return bool(self.gates.waiting) or due - self.gates.now < waited

    def _fire_engine_timers(self) -> bool:
        """Do what the engine would do after a moment. Returns whether that may lead to more."""
        has_news = False
        for run in list(self._worker.runs.values()):
            if not run.lifecycle.is_live:
                continue
            if run._stepper._unjournaled:
                self._driver.soon(run._stepper._journal_publication)
                has_news = True
            if tasks := run.tasks.callers:
                for call in tasks:
                    call._active_until = call._lag = 0
                before = len(run.tasks.busy), len(tasks)
                run.tasks.update_waiting()
                if (len(run.tasks.busy), len(tasks)) != before:
                    run.context.wake()
                    has_news = True
        return has_news

    async def _is_woken(self) -> bool:
        """No event is left. Whether one comes from a thread or a timer that a body waits for."""
        bodies = self._bodies.live.values()
        is_driving = self.drive is not None and self.drive._task is not None
        if not (self._is_live and (bodies or is_driving)):
            return False
        timed = next((body for body in bodies if body.has_own_timeout()), None)
        waits = [wait for body in bodies for wait in body.waits()]
        only_locks = all(".acquire" in wait for wait in waits)
        self._waited = PATIENCE if timed else LAST_CHANCE * (1 if only_locks else _EVENT_CHANCES)
        began = now = self._loop.time()
        end = began + self._waited
        while (work := None if timed else self._background_work()) or now < end:
            if work and now > began + LONGEST_WAIT:
                raise UsageError(
                    f"explore cannot tell whether the run is deadlocked, because {work} is still "
                    f"going on after {LONGEST_WAIT:g} s: {describe_waits(self.store, bodies)}. "
                    "Give the task that starts that work a stand-in."
                )
            await self._loop.library.sleep(0.005)
            await loop_idle(self._loop)
            if self.gates.waiting or self._timers() or self._at_work() or not self._is_live:
                self.gates.doubts["a thread or a timer outside the schedule woke the run"] = None
                return True
            now = self._loop.time()
            if work:
                # It may end at any moment, and its wake-up needs time to arrive.
                end = now + self._waited
        if timed:
            raise UsageError(
                f"{timed} waits for a timeout that it has set on the event loop's clock, which "
                "explore cannot move. Use `tercet.wait_any(..., tercet.after(seconds))` there."
            )
        return False

    # The end.

    def _why_stuck(self, has_events: bool) -> str:
        if has_events:
            return f"The run has not ended after {len(self.steps):,} steps (max_steps)."
        what = describe_waits(self.store, self._bodies.live.values())
        text = f"The run can never end: {what}."
        if any(body.waits() for body in self._bodies.live.values()):
            text = (
                f"The run seems to be deadlocked: {what}. Nothing woke it in {self._waited:g} s of "
                "real time. If a thread or a background task would do so later, give the task that "
                "waits a stand-in."
            )
        if self.drive is None and not self._bodies.live:
            text += " To send it messages or answers, pass `drive`."
        elif self.drive is not None and self.drive._error is not None:
            text += f" drive has stopped, because it was too late: {self.drive._error}"
        return text

    async def _conclude(self) -> None:
        if self._is_live:
            for run in self._worker.runs.values():
                run.context.writes.flush()
            await loop_idle(self._loop)
            return
        try:
            self.result = await self._run.result()
        except Exception as error:
            self.error = error


def _interrupt() -> None:
    raise KeyboardInterrupt
