"""Carrying out commands: every durable call that is under way in one loaded run."""

from __future__ import annotations

import functools
import heapq
import itertools
import math
from typing import TYPE_CHECKING

import attrs

from tercet._dsl.context import CURRENT, WorkflowContext
from tercet._dsl.discovery import channels_of
from tercet._engine.aio.idle_probe import IdleProbe
from tercet._engine.run.child_watch import ChildWatches
from tercet._engine.run.cross_run_calls import CrossRunCall, child_id
from tercet._engine.state.messages import ANSWERS
from tercet._engine.tasks.attempt import TaskCall
from tercet._engine.tasks.nested_calls import Waiter
from tercet._errors import InvalidArgument, LimitExceeded, TercetError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import (
    REQUESTS,
    Ask,
    CancelRun,
    Command,
    Messages,
    Reply,
    Restart,
    RunTask,
    RunWorkflow,
    Send,
    SendTo,
    Spawn,
    Wait,
    digest,
)
from tercet._journal.entries import Entry, Kind, owner_of
from tercet._journal.payloads import Received, RestartRequested
from tercet._limits import limits
from tercet.stores import Status

if TYPE_CHECKING:
    from tercet._engine.run.loaded_run import LoadedRun

#: A body that is less than this many seconds behind the clock is not behind.
SLACK = 0.05


@attrs.define(eq=False)
class Open:
    command: Command
    #: Set if a task's body made the call, rather than a machine.
    waiter: Waiter | None
    question: str | None = None


class OpenCalls:
    def __init__(self, run: LoadedRun) -> None:
        self.open: dict[str, Open] = {}
        self.task_calls: dict[str, TaskCall] = {}
        self.cross_run_calls: dict[str, CrossRunCall] = {}
        self.child_watches = ChildWatches(run)
        #: Jobs that are running or about to, other than those seen only to wait.
        self.busy: dict[TaskCall, None] = {}
        self.lagging: dict[TaskCall, None] = {}
        self._run = run
        self._to_launch: list[TaskCall] = []
        self._retries: list[tuple[float, int, TaskCall]] = []
        self._order = itertools.count()
        #: Jobs with calls open that have not been seen only to wait, or that still hold a slot.
        self._callers: dict[TaskCall, None] = {}
        #: The size of each open question's payload, by id, and their sum.
        self._asked: dict[str, int] = {}
        self._asked_bytes = 0

    # Beginning.

    def open_for_task(self, call_id: str, command: Command, waiter: Waiter) -> None:
        run = self._run
        self._callers[waiter.context.task_call] = None
        if call_id in self.open:
            # An earlier attempt left it, and it is being cancelled.
            self.open[call_id].waiter = waiter
            return
        record = run.call_records.find(call_id)
        if record is not None and record.called is not None:
            self.begin(call_id, command, record.called, resumed=True, waiter=waiter)
        else:
            task_call, calls = waiter.context.task_call, [command.record(call_id)]
            if waiter.reference:
                calls = [calls[0]._replace(reference=waiter.reference)]
            # The body may never come back to this call, and its child must end all the same.
            child = None
            if isinstance(command, Spawn) and not command.detach:
                child = child_id(run, call_id, command)
            called = run.record(
                Kind.CALLED, call_id, child, task_call.time() if task_call.lag else None, calls
            )
            waiter.context.only_call = call_id if len(waiter.context.waiters) == 1 else None
            self.begin(call_id, command, called, resumed=False, waiter=waiter)

    def begin(
        self,
        call_id: str,
        command: Command,
        since: Entry,
        resumed: bool,
        waiter: Waiter | None = None,
    ) -> None:
        run = self._run
        call = self.open[call_id] = Open(command, waiter)
        if run.call_records.carried and (carried := run.call_records.carried.get(call_id)):
            run.settle(call_id, *_again(carried), carried.at)
            return
        match command:
            case RunTask():
                self._begin_task(TaskCall(run, call_id, command, resumed))
            case Wait(conditions=conditions, all=all):
                run.channel_state.open_wait(call_id, conditions, all, since.at, since.now)
                self.child_watches.open(call_id, conditions)
            case Send(channel, [value], capacity):
                run.channel_state.offer(call_id, channel, value, capacity, since.at)
            case Ask():
                self._ask(call_id, call, command, since)
            case RunWorkflow():
                self._begin_workflow(call_id, command)
            case Spawn() | SendTo() | CancelRun():
                if isinstance(command, Spawn):
                    try:
                        # One that is being repeated may have started its child already.
                        if not resumed:
                            run.worker.check_name(command.target)
                    except InvalidArgument as error:
                        run.settle(call_id, Kind.RAISED, codec.dump_error(error))
                        return
                    run.worker.learn(command.target)
                cross_run_call = self.cross_run_calls[call_id] = CrossRunCall(
                    run, call_id, command, since
                )
                run.writes.when_committed(cross_run_call.start)
            case Reply(request_id, outcome=outcome):
                run.inbox.reply(request_id, outcome)
                run.settle(call_id, Kind.RETURNED)
            case Restart():
                run.do(functools.partial(self._restart, call_id, command))

    def _begin_task(self, task_call: TaskCall) -> None:
        run = self._run
        self.task_calls[task_call.id] = task_call
        self.schedule(task_call)
        if not task_call.resumed:
            return
        records = run.call_records.scopes.get(task_call.scope, {}).values()
        if task_call in self.busy and any(each.called and not each.outcome for each in records):
            # It was waiting. Let it get back to its waits before any timer gives up on it.
            task_call.mark_active(lag=max(SLACK, run.now() - run.resumed_from))
            self._to_launch.pop()
            run.lifecycle.before_task(task_call.launch)
        elif (record := run.call_records.find(task_call.id)) and record.retry_at:
            # Between two attempts nothing was cut short.
            task_call.resumed = task_call in self.busy and run.row.status is not Status.WAITING

    def schedule(self, task_call: TaskCall) -> None:
        """Have the job's next attempt start when it is due."""
        record = self._run.call_records.find(task_call.id)
        if record is not None and record.retry_at > self._run.now():
            self.busy.pop(task_call, None)
            heapq.heappush(self._retries, (record.retry_at, next(self._order), task_call))
        else:
            self.busy[task_call] = None
            self._to_launch.append(task_call)

    def _ask(self, call_id: str, call: Open, ask: Ask, since: Entry) -> None:
        run = self._run
        question = ask.question_id or digest(call_id, str(run.first_seq), size=6)
        if question in self._asked:
            error = InvalidArgument(f"a question with the id {question!r} is open already")
            run.settle(call_id, Kind.RAISED, codec.dump_error(error))
            return
        size = len(codec.to_text(ask.arguments))
        if self._asked and self._asked_bytes + size > limits.step_bytes:
            excess = LimitExceeded(
                f"A run's open questions may have {limits.step_bytes} bytes between them "
                "(limits.step_bytes). Ask fewer at a time."
            )
            run.settle(call_id, Kind.RAISED, codec.dump_error(excess))
            return
        call.question = question
        self._asked[question] = size
        self._asked_bytes += size
        if question not in run.questions:
            run.publish(
                "question", {"id": question, "payload": ask.arguments[0]}, needs_commit=True
            )
        run.questions[question] = [ask.arguments[0], codec.shape(ask.hint)]
        answer = Messages(ANSWERS + question, hint=ask.hint)
        run.channel_state.open_wait(call_id, [answer], False, since.at, since.now)

    def _begin_workflow(self, call_id: str, command: RunWorkflow) -> None:
        run = self._run
        entries = run.call_records.record(call_id).entries
        seed = entries[0].data if entries else digest(run.call_records.seed, call_id, size=8)
        run.shared.channels = channels_of(command.target).by_name | run.shared.channels
        try:
            main = command.target._bind(command.arguments)
            context = run.machines[call_id] = WorkflowContext(
                main, run.shared, call_id, seed, command.target._code
            )
            if run.trace:
                run.trace.enter(context)
            if entries:
                context.machine.replay(entries)
        except TercetError as error:
            run.hold(error)
            return
        if entries:
            run.adopt(context)
        else:
            run.record(Kind.STARTED, call_id, seed)

    def _restart(self, call_id: str, command: Restart) -> None:
        run = self._run
        if call_id not in self.open or run.call_records.restart is not None:
            return
        try:
            run.workflow._signature.load_arguments(command.arguments)
        except TypeError as error:
            run.settle(call_id, Kind.RAISED, codec.dump_error(error))
        else:
            request = RestartRequested(command.arguments, command.keep_history)
            run.record(Kind.RESTART_REQUESTED, "", list(request))

    def launch(self) -> None:
        """Start the attempts that are due, once what led to them is safe."""
        run = self._run
        while self._retries and self.next_retry <= run.now():
            self.schedule(heapq.heappop(self._retries)[2])
        task_calls, self._to_launch = self._to_launch, []
        for task_call in task_calls:
            if task_call.resumed and self.task_calls.get(task_call.id) is task_call:
                run.publish("task_resumed", None, task_call.name, task_call.id)
            run.lifecycle.before_task(task_call.launch)

    @property
    def next_retry(self) -> float:
        while (
            self._retries and self.task_calls.get(self._retries[0][2].id) is not self._retries[0][2]
        ):
            heapq.heappop(self._retries)
        return self._retries[0][0] if self._retries else math.inf

    # Ending.

    def withdraw(self, call_id: str) -> None:
        """The caller has been cancelled."""
        run = self._run
        call = self.open.get(call_id)
        if call is None:
            return
        command = call.command
        # A caller that is catching up gave up the call some time ago.
        caller = call.waiter.context.task_call if call.waiter else None
        at = caller.time() if caller else run.machines[owner_of(call_id)].machine.entry.at
        if (task_call := self.task_calls.get(call_id)) is not None:
            if task_call.is_waiting:
                lag = run.now() - at
                task_call.mark_active(lag if lag > SLACK else None, settling=SLACK)
                self._callers[task_call] = None
            task_call.cancel()
        elif call_id in self.cross_run_calls:
            self.cross_run_calls[call_id].cancel()
        elif (context := run.machines.get(call_id)) is not None:
            if context.machine.ending is None:
                run.record(Kind.CANCEL_REQUESTED, call_id, at=at)
        elif not command.abortable or (
            isinstance(command, Send)
            and not run.channel_state.withdraw_offer(call_id, command.name)
        ):
            return
        elif call.waiter is not None:
            run.record(Kind.WITHDRAWN, call_id, at=at)
        else:
            self._forget(call_id)

    def close(self, entry: Entry) -> None:
        """A call has got its outcome."""
        if entry.kind is Kind.WITHDRAWN and entry.call in self.cross_run_calls:
            # In any mode, or a crash could repeat a send that the code has seen cancelled.
            self._run.writes.flush()
        call = self._forget(entry.call)
        if (waiter := call.waiter) is None:
            return
        waiter.entry = entry
        context = waiter.context
        context.waiters.pop(entry.call, None)
        context.only_call = None
        lag = entry.now - entry.at
        context.task_call.mark_active(lag if lag > SLACK else 0)
        self._callers[context.task_call] = None
        self._run.writes.when_safe(waiter.event.set)

    def _forget(self, call_id: str) -> Open:
        run = self._run
        call = self.open.pop(call_id)
        if (task_call := self.task_calls.pop(call_id, None)) is not None:
            self.busy.pop(task_call, None)
            if task_call.resumed or call.waiter is not None:
                run.lifecycle.made_progress()
            return call
        run.channel_state.close_wait(call_id)
        self.child_watches.close(call_id)
        self.cross_run_calls.pop(call_id, None)
        if isinstance(call.command, Send):
            run.channel_state.withdraw_offer(call_id, call.command.name)
        if (context := run.machines.pop(call_id, None)) is not None:
            context.machine.close()
        if call.question is not None:
            self._asked_bytes -= self._asked.pop(call.question)
            run.questions.pop(call.question, None)
            late = run.channel_state.channels.get(ANSWERS + call.question, {})
            run.inbox.consume(list(late.values()))
        return call

    def stop(self) -> None:
        for task_call in self.task_calls.values():
            task_call.stop()
        self.open.clear()
        self.task_calls.clear()
        self.cross_run_calls.clear()
        self.child_watches.close_all()

    # Looking on.

    def look(self) -> bool:
        """Note which bodies only wait, and free their slots. True if it is worth another look."""
        if not self._callers:
            return False
        probe = IdleProbe(CURRENT)
        for task_call in self._callers:
            task_call.look(probe)
        for task_call in list(self._callers):
            if task_call.is_waiting and task_call.has_slot:
                below = f"{task_call.scope}/"
                if any(each.id.startswith(below) and not each.queued for each in self.busy):
                    continue
                task_call.give_up_slot()
            if task_call.is_waiting or task_call.context is None or not task_call.context.waiters:
                del self._callers[task_call]
        return bool(self._callers)

    def slowest(self, call_id: str = "") -> float:
        """The time that the body furthest behind the clock has reached.

        A body whose only call is `call_id` is left out, since it has nothing to do before that.
        """
        self.lagging = {
            task_call: None
            for task_call in self.lagging
            if task_call.is_behind and task_call in self.busy
        }
        others = (task_call for task_call in self.lagging if not task_call.waits_only_for(call_id))
        return min((task_call.time() for task_call in others), default=math.inf)

    @property
    def is_idle(self) -> bool:
        if self.busy or self.child_watches:
            return False
        return all(cross_run_call.blocked for cross_run_call in self.cross_run_calls.values())

    def forget_stale_questions(self) -> None:
        """Drop those from before the load that no task has asked again."""
        for question in self._run.questions.keys() - self._asked.keys():
            del self._run.questions[question]

    def describe(self) -> list[str]:
        """What an idle run waits for."""
        words = []
        for call in self.open.values():
            match call.command:
                case Wait(name) if name != REQUESTS:
                    words.append(name)
                case Ask():
                    words.append(f"an answer to {call.question}")
                case Send(channel) | SendTo(channel):
                    words.append(f"room on {channel}")
        words += [
            f"a retry of {task_call.name}"
            for _, _, task_call in self._retries
            if task_call.id in self.task_calls
        ]
        return list(dict.fromkeys(words))[:20]


def _again(entry: Entry) -> tuple[Kind, Json]:
    """A carried outcome, without what it has already done to the channels."""
    if entry.kind is Kind.SENT:
        return Kind.RETURNED, None
    if entry.kind is Kind.RECEIVED:
        return entry.kind, list(Received(*entry.data)._replace(senders={}))
    return entry.kind, entry.data
