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
from tercet._errors import InvalidArgument, TercetError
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
    def __init__(self, host: LoadedRun) -> None:
        self.open: dict[str, Open] = {}
        self.jobs: dict[str, TaskCall] = {}
        self.errands: dict[str, CrossRunCall] = {}
        self.lookouts = ChildWatches(host)
        #: Jobs that are running or about to, other than those seen only to wait.
        self.busy: dict[TaskCall, None] = {}
        self.lagging: dict[TaskCall, None] = {}
        self._host = host
        self._to_launch: list[TaskCall] = []
        self._retries: list[tuple[float, int, TaskCall]] = []
        self._order = itertools.count()
        #: Jobs with calls open that have not been seen only to wait, or that still hold a slot.
        self._callers: dict[TaskCall, None] = {}
        self._asked: set[str] = set()

    # Beginning.

    def open_for_task(self, call_id: str, command: Command, waiter: Waiter) -> None:
        host = self._host
        self._callers[waiter.context.job] = None
        if call_id in self.open:
            # An earlier attempt left it, and it is being cancelled.
            self.open[call_id].waiter = waiter
            return
        record = host.ledger.find(call_id)
        if record is not None and record.called is not None:
            self.begin(call_id, command, record.called, resumed=True, waiter=waiter)
        else:
            job, calls = waiter.context.job, [command.record(call_id)]
            if waiter.reference:
                calls = [calls[0]._replace(reference=waiter.reference)]
            # The body may never come back to this call, and its child must end all the same.
            child = None
            if isinstance(command, Spawn) and not command.detach:
                child = child_id(host, call_id, command)
            called = host.record(
                Kind.CALLED, call_id, child, job.time() if job.lag else None, calls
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
        host = self._host
        call = self.open[call_id] = Open(command, waiter)
        if host.ledger.carried and (carried := host.ledger.carried.get(call_id)):
            host.settle(call_id, *_again(carried), carried.at)
            return
        match command:
            case RunTask():
                self._begin_task(TaskCall(host, call_id, command, resumed))
            case Wait(conditions=conditions, all=all):
                host.mailbox.open_wait(call_id, conditions, all, since.at, since.now)
                self.lookouts.open(call_id, conditions)
            case Send(channel, [value], capacity):
                host.mailbox.offer(call_id, channel, value, capacity, since.at)
            case Ask():
                self._ask(call_id, call, command, since)
            case RunWorkflow():
                self._begin_workflow(call_id, command)
            case Spawn() | SendTo() | CancelRun():
                if isinstance(command, Spawn):
                    try:
                        # One that is being repeated may have started its child already.
                        if not resumed:
                            host.worker.check_name(command.target)
                    except InvalidArgument as error:
                        host.settle(call_id, Kind.RAISED, codec.dump_error(error))
                        return
                    host.worker.learn(command.target)
                errand = self.errands[call_id] = CrossRunCall(host, call_id, command, since)
                host.outbox.when_committed(errand.start)
            case Reply(request_id, outcome=outcome):
                host.inbox.reply(request_id, outcome)
                host.settle(call_id, Kind.RETURNED)
            case Restart():
                host.do(functools.partial(self._restart, call_id, command))

    def _begin_task(self, job: TaskCall) -> None:
        host = self._host
        self.jobs[job.id] = job
        self.schedule(job)
        if not job.resumed:
            return
        records = host.ledger.scopes.get(job.scope, {}).values()
        if job in self.busy and any(each.called and not each.outcome for each in records):
            # It was waiting. Let it get back to its waits before any timer gives up on it.
            job.stir(lag=max(SLACK, host.now() - host.resumed_from))
            self._to_launch.pop()
            host.tenure.before_task(job.launch)
        elif (record := host.ledger.find(job.id)) and record.retry_at:
            # Between two attempts nothing was cut short.
            job.resumed = job in self.busy and host.row.status is not Status.WAITING

    def schedule(self, job: TaskCall) -> None:
        """Have the job's next attempt start when it is due."""
        record = self._host.ledger.find(job.id)
        if record is not None and record.retry_at > self._host.now():
            self.busy.pop(job, None)
            heapq.heappush(self._retries, (record.retry_at, next(self._order), job))
        else:
            self.busy[job] = None
            self._to_launch.append(job)

    def _ask(self, call_id: str, call: Open, ask: Ask, since: Entry) -> None:
        host = self._host
        question = ask.question_id or digest(call_id, str(host.first_seq), size=6)
        if question in self._asked:
            error = InvalidArgument(f"a question with the id {question!r} is open already")
            host.settle(call_id, Kind.RAISED, codec.dump_error(error))
            return
        call.question = question
        self._asked.add(question)
        if question not in host.questions:
            host.publish("question", {"id": question, "payload": ask.arguments[0]}, embargoed=True)
        host.questions[question] = [ask.arguments[0], codec.shape(ask.hint)]
        answer = Messages(ANSWERS + question, hint=ask.hint)
        host.mailbox.open_wait(call_id, [answer], False, since.at, since.now)

    def _begin_workflow(self, call_id: str, command: RunWorkflow) -> None:
        host = self._host
        entries = host.ledger.record(call_id).entries
        seed = entries[0].data if entries else digest(host.ledger.seed, call_id, size=8)
        host.shared.channels = channels_of(command.target).by_name | host.shared.channels
        try:
            main = command.target._bind(command.arguments)
            context = host.machines[call_id] = WorkflowContext(
                main, host.shared, call_id, seed, command.target._code
            )
            if host.trace:
                host.trace.enter(context)
            if entries:
                context.machine.replay(entries)
        except TercetError as error:
            host.hold(error)
            return
        if entries:
            host.adopt(context)
        else:
            host.record(Kind.STARTED, call_id, seed)

    def _restart(self, call_id: str, command: Restart) -> None:
        host = self._host
        if call_id not in self.open or host.ledger.restart is not None:
            return
        try:
            host.workflow._signature.load_arguments(command.arguments)
        except TypeError as error:
            host.settle(call_id, Kind.RAISED, codec.dump_error(error))
        else:
            request = RestartRequested(command.arguments, command.keep_history)
            host.record(Kind.RESTART_REQUESTED, "", list(request))

    def launch(self) -> None:
        """Start the attempts that are due, once what led to them is safe."""
        host = self._host
        while self._retries and self.next_retry <= host.now():
            self.schedule(heapq.heappop(self._retries)[2])
        jobs, self._to_launch = self._to_launch, []
        for job in jobs:
            if job.resumed and self.jobs.get(job.id) is job:
                host.publish("task_resumed", None, job.name, job.id)
            host.tenure.before_task(job.launch)

    @property
    def next_retry(self) -> float:
        while self._retries and self.jobs.get(self._retries[0][2].id) is not self._retries[0][2]:
            heapq.heappop(self._retries)
        return self._retries[0][0] if self._retries else math.inf

    # Ending.

    def withdraw(self, call_id: str) -> None:
        """The caller has been cancelled."""
        host = self._host
        call = self.open.get(call_id)
        if call is None:
            return
        command = call.command
        # A caller that is catching up gave up the call some time ago.
        caller = call.waiter.context.job if call.waiter else None
        at = caller.time() if caller else host.machines[owner_of(call_id)].machine.entry.at
        if (job := self.jobs.get(call_id)) is not None:
            if job.parked:
                lag = host.now() - at
                job.stir(lag if lag > SLACK else None, settling=SLACK)
                self._callers[job] = None
            job.cancel()
        elif call_id in self.errands:
            self.errands[call_id].cancel()
        elif (context := host.machines.get(call_id)) is not None:
            if context.machine.ending is None:
                host.record(Kind.CANCEL_REQUESTED, call_id, at=at)
        elif not command.abortable or (
            isinstance(command, Send) and not host.mailbox.withdraw_offer(call_id, command.name)
        ):
            return
        elif call.waiter is not None:
            host.record(Kind.WITHDRAWN, call_id, at=at)
        else:
            self._forget(call_id)

    def close(self, entry: Entry) -> None:
        """A call has got its outcome."""
        if entry.kind is Kind.WITHDRAWN and entry.call in self.errands:
            # In any mode, or a crash could repeat a send that the code has seen cancelled.
            self._host.outbox.flush()
        call = self._forget(entry.call)
        if (waiter := call.waiter) is None:
            return
        waiter.entry = entry
        context = waiter.context
        context.waiters.pop(entry.call, None)
        context.only_call = None
        lag = entry.now - entry.at
        context.job.stir(lag if lag > SLACK else 0)
        self._callers[context.job] = None
        self._host.outbox.when_safe(waiter.event.set)

    def _forget(self, call_id: str) -> Open:
        host = self._host
        call = self.open.pop(call_id)
        if (job := self.jobs.pop(call_id, None)) is not None:
            self.busy.pop(job, None)
            if job.resumed or call.waiter is not None:
                host.tenure.made_progress()
            return call
        host.mailbox.close_wait(call_id)
        self.lookouts.close(call_id)
        self.errands.pop(call_id, None)
        if isinstance(call.command, Send):
            host.mailbox.withdraw_offer(call_id, call.command.name)
        if (context := host.machines.pop(call_id, None)) is not None:
            context.machine.close()
        if call.question is not None:
            self._asked.remove(call.question)
            host.questions.pop(call.question, None)
            late = host.mailbox.channels.get(ANSWERS + call.question, {})
            host.inbox.consume(list(late.values()))
        return call

    def stop(self) -> None:
        for job in self.jobs.values():
            job.stop()
        self.open.clear()
        self.jobs.clear()
        self.errands.clear()
        self.lookouts.close_all()

    # Looking on.

    def look(self) -> bool:
        """Note which bodies only wait, and free their slots. True if it is worth another look."""
        if not self._callers:
            return False
        survey = IdleProbe(CURRENT)
        for job in self._callers:
            job.look(survey)
        for job in list(self._callers):
            if job.parked and job.has_slot:
                below = f"{job.scope}/"
                if any(each.id.startswith(below) and not each.queued for each in self.busy):
                    continue
                job.give_up_slot()
            if job.parked or job.context is None or not job.context.waiters:
                del self._callers[job]
        return bool(self._callers)

    def slowest(self, call_id: str = "") -> float:
        """The time that the body furthest behind the clock has reached.

        A body whose only call is `call_id` is left out, since it has nothing to do before that.
        """
        self.lagging = {job: None for job in self.lagging if job.is_behind and job in self.busy}
        others = (job for job in self.lagging if not job.waits_only_for(call_id))
        return min((job.time() for job in others), default=math.inf)

    @property
    def is_idle(self) -> bool:
        if self.busy or self.lookouts:
            return False
        return all(errand.blocked for errand in self.errands.values())

    def forget_stale_questions(self) -> None:
        """Drop those from before the load that no task has asked again."""
        for question in self._host.questions.keys() - self._asked:
            del self._host.questions[question]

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
        words += [f"a retry of {job.name}" for _, _, job in self._retries if job.id in self.jobs]
        return list(dict.fromkeys(words))[:20]


def _again(entry: Entry) -> tuple[Kind, Json]:
    """A carried outcome, without what it has already done to the channels."""
    if entry.kind is Kind.SENT:
        return Kind.RETURNED, None
    if entry.kind is Kind.RECEIVED:
        return entry.kind, list(Received(*entry.data)._replace(senders={}))
    return entry.kind, entry.data
