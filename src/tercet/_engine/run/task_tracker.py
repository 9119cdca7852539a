"""A loaded run's task calls: when each attempt starts, and which are busy or behind the clock."""

from __future__ import annotations

import functools
import heapq
import itertools
import math
from collections.abc import Iterator

from tercet._dsl.context import CURRENT
from tercet._engine.aio.idle_probe import IdleProbe
from tercet._engine.run.context import RunContext
from tercet._engine.state.messages import due_since
from tercet._engine.state.waiting_bodies import (
    is_at_work_with_results,
    lack_of_context,
    may_clean_up,
    only_waits,
)
from tercet._engine.tasks.events import HoldRun
from tercet._engine.tasks.limiter import LimitWaits
from tercet._engine.tasks.task_call import TaskCall
from tercet._engine.tasks.task_state import SLACK
from tercet._journal.commands import RunTask
from tercet._journal.entries import Entry, Kind, is_machine_call
from tercet.stores import Status


def _scopes_above(call_id: str) -> list[str]:
    scopes = []
    while call_id := call_id.rpartition("/")[0]:
        scopes.append(call_id)
    return scopes


class TaskTracker:
    def __init__(self, run: RunContext) -> None:
        self.calls: dict[str, TaskCall] = {}
        #: Tasks that are running or about to, other than those whose bodies are only waiting.
        self.busy: dict[TaskCall, None] = {}
        #: Tasks that may be behind the clock.
        self.lagging: dict[TaskCall, None] = {}
        self.limit_waits = LimitWaits(run.owner.task_runner.limits, run.row, run.wake)
        self._run = run
        #: By scope, the tasks that its body has called, directly or not.
        self._under: dict[str, dict[TaskCall, None]] = {}
        #: By scope, the tasks whose bodies have made calls.
        self._by_scope: dict[str, TaskCall] = {}
        self._to_launch: list[TaskCall] = []
        #: A heap of the time of a task's next attempt, a tie-breaker, and the task.
        self._retries: list[tuple[float, int, TaskCall]] = []
        self._order = itertools.count()
        #: Tasks with calls open that have not been seen only to wait, or that still hold a slot.
        self.callers: dict[TaskCall, None] = {}

    # Starting and ending.

    def begin(self, call_id: str, command: RunTask, since: Entry, resumed: bool) -> None:
        run = self._run
        if run.origin.kept is not None and since.kind is not Kind.CALLED:
            resumed = resumed or command.scope(call_id) in run.call_records.calling
        # Runs that were started in some order keep it, however they come to be loaded.
        at = due_since(run.row) if since.seq == 1 and command.target.limit else since.at
        task = TaskCall(run, self, run.owner.task_runner, call_id, command, resumed, at)
        self.calls[call_id] = task
        for scope in _scopes_above(call_id) if "/" in call_id else ():
            self._under.setdefault(scope, {})[task] = None
        self.schedule(task)
        if not resumed:
            return
        records = run.call_records.scopes.get(task.scope, {}).values()
        was_waiting = any(each.called and not each.outcome for each in records)
        if was_waiting and run.resumes_waiting_bodies:
            was_waiting = only_waits(run.call_records, task.scope)
        elif was_waiting and run.skips_unfinished_bodies:
            was_waiting = may_clean_up(run.call_records, task.scope)
            attendance = run.attendance
            # A child that a worker held would be left behind, since its parent does not wait.
            can_hold = attendance.attended or (run.row.in_series and attendance.needs_caller)
            if was_waiting and can_hold and not attendance.may_start_tasks:
                run.post(HoldRun(lack_of_context(task.name, run.id)))
        if task in self.busy and was_waiting:
            # Its body was waiting. Let it get back to its waits before any timer gives up on it.
            task.mark_active(lag=max(SLACK, run.now() - run.resumed_from))
            self._to_launch.pop()
            run.control.before_task(task.launch)
        elif (record := run.call_records.find(call_id)) and record.retry_at:
            was_running = task in self.busy and run.row.status is not Status.WAITING
            if not was_running:
                task.mark_fresh()

    def schedule(self, task: TaskCall) -> None:
        """Have the task's next attempt start when it is due."""
        record = self._run.call_records.find(task.id)
        if record is not None and record.retry_at > self._run.now():
            self.busy.pop(task, None)
            heapq.heappush(self._retries, (record.retry_at, next(self._order), task))
        else:
            self.busy[task] = None
            self._to_launch.append(task)

    def launch(self) -> None:
        """Start the attempts that are due, once the entries that led to them are durable."""
        run = self._run
        if run.skips_unfinished_bodies and not run.call_records.cancelled:
            return
        while self._retries and self.next_retry <= run.now():
            self.schedule(heapq.heappop(self._retries)[2])
        tasks, self._to_launch = self._to_launch, []
        for task in tasks:
            if task.resumed and self.calls.get(task.id) is task:
                run.publish("task_resumed", None, task.name, task.id)
            launch = task.launch
            if task.is_transaction and run.writes.mode != "sync":
                # If a crash lost these entries, the call could come back with another key.
                launch = functools.partial(run.writes.when_committed, launch)
            run.control.before_task(launch)

    @property
    def next_retry(self) -> float:
        while self._retries and self.calls.get(self._retries[0][2].id) is not self._retries[0][2]:
            heapq.heappop(self._retries)
        return self._retries[0][0] if self._retries else math.inf

    def awaiting_retry(self) -> list[str]:
        """The names of the tasks that are between two attempts."""
        return [task.name for _, _, task in self._retries if task.id in self.calls]

    def cancel(self, task: TaskCall, at: float, cancelled_in: int | None) -> None:
        """`cancelled_in` is the entry that cancelled a resumed call, if that is known."""
        if cancelled_in is not None and (calls := self._calls_to_cancel(task, cancelled_in)):
            task.run_to_clean_up(cancelled_in, calls)
        if task.is_waiting:
            lag = self._run.now() - at
            task.mark_active(lag if lag > SLACK else None, at_least=SLACK)
            self.callers[task] = None
        task.cancel()

    def _calls_to_cancel(self, task: TaskCall, seq: int) -> set[str]:
        """The calls that a cancelled body was in, if it is to run again so that it can clean up."""
        run = self._run
        can_run = task in self.busy and run.attendance.may_start_tasks
        if task.has_begun or not can_run or task.task.at_most_once or run.skips_unfinished_bodies:
            return set()
        made = run.call_records.scopes.get(task.scope, {})
        return {call_id for call_id, record in made.items() if record.was_open_in(seq)}

    def cancel_before_leaving(self) -> bool:
        """Cancel the bodies that are at work and may have work to undo. False if there are none.

        Running one again to clean up would repeat that work. A body that only waits is different.
        """
        records, found = self._run.call_records, set[str]()
        for scope, task in self._by_scope.items():
            is_outermost = found.isdisjoint(_scopes_above(task.id))
            if task.context and is_outermost and is_at_work_with_results(records, scope):
                found.add(scope)
                task.cancel_attempt()
        return bool(found)

    def remove(self, call_id: str) -> TaskCall:
        task = self.calls.pop(call_id)
        for scope in _scopes_above(call_id) if self._under else ():
            del self._under[scope][task]
            if not self._under[scope]:
                del self._under[scope]
        self.busy.pop(task, None)
        self._by_scope.pop(task.scope, None)
        return task

    def stop(self) -> None:
        self.limit_waits.stop()
        for task in self.calls.values():
            task.stop()
        self.calls.clear()

    # What tasks report.

    def waiting_changed(self, call_id: str, is_waiting: bool) -> None:
        if (task := self.calls.get(call_id)) is None:
            return
        if is_waiting:
            self.busy.pop(task, None)
        else:
            self.busy[task] = None

    def fell_behind(self, call_id: str) -> None:
        if (task := self.calls.get(call_id)) is not None:
            self.lagging[task] = None

    # Finding out what their bodies are doing.

    def watch_caller(self, call_id: str) -> None:
        """This task's body has made a durable call or got an outcome, so it may come to wait."""
        if (task := self.calls.get(call_id)) is not None:
            self.callers[task] = None
            self._by_scope[task.scope] = task

    def update_waiting(self) -> bool:
        """Note which bodies only wait, and free their slots. True if more may come to wait."""
        probe = IdleProbe(CURRENT)
        for task in self.callers:
            task.update_waiting(probe)
        for task in list(self.callers):
            if task.is_waiting and task.has_slot:
                if any(not each.queued for each in self._busy_under(task)):
                    continue
                task.give_up_slot()
            if task.is_waiting or task.context is None or not task.context.waiters:
                del self.callers[task]
        return bool(self.callers)

    def _busy_under(self, task: TaskCall) -> Iterator[TaskCall]:
        """The busy tasks that this task's body has called, directly or not."""
        return (each for each in self._under.get(task.scope, ()) if each in self.busy)

    def slowest(self, call_id: str = "") -> float:
        """The time that the body furthest behind the clock has reached.

        A body whose only call is `call_id` is left out, since it has nothing to do before that.
        """
        self.lagging = {task: None for task in self.lagging if task.is_behind and task in self.busy}
        others = (task for task in self.lagging if not task.waits_only_for(call_id))
        return min((task.time() for task in others), default=math.inf)

    @property
    def is_idle(self) -> bool:
        """Whether no task has anything to do, unless its turn comes in a limit."""
        return not self.busy or self.limit_waits.accounts_for(len(self.busy))

    def is_for_a_body(self, call_id: str) -> bool:
        """Whether a body under way needs this call in order to finish.

        A workflow or a graph that a body has called can stop between its tasks, unless that would
        cut short a body which is not safe to stop.
        """
        callers = filter(None, map(self._by_scope.get, _scopes_above(call_id)))
        return not is_machine_call(call_id) or any(each.is_unsafe_to_stop for each in callers)

    @property
    def is_under_way(self) -> bool:
        return any(task.is_under_way for task in self.busy)

    @property
    def is_unsafe_to_stop(self) -> bool:
        """Whether an attempt is at work that cannot be cut short, or cannot be made again."""
        return any(self._is_at_work(task) for task in self.calls.values() if task.is_unsafe_to_stop)

    def _is_at_work(self, task: TaskCall) -> bool:
        if task.is_leaving:
            # asyncio may end a body before the calls of its subtasks have cleaned up.
            return task.context is not None or any(self._busy_under(task))
        return any(self._busy_under(task)) if task.is_waiting else task.is_under_way

    @property
    def has_body_elsewhere(self) -> bool:
        """Whether a body is in a thread or on an executor, so that stopping would detach it."""
        return any(task.detach for task in self.calls.values())
