"""Carrying out commands: every durable call that is under way in one loaded run.

`OpenCalls.begin` hands each command to what carries it out: `TaskTracker`, the channels, a nested
machine or a `CrossRunCall`. Each of those reports an outcome, and `OpenCalls.close` follows.
"""

from __future__ import annotations

import heapq
import itertools
import math

import attrs

from tercet._dsl.context import WorkflowContext
from tercet._dsl.discovery import channels_of
from tercet._engine.run.child_watch import ChildWatches
from tercet._engine.run.context import RunContext
from tercet._engine.run.cross_run_calls import CrossRunCall, Receivers, child_id
from tercet._engine.run.events import RestartRun
from tercet._engine.run.inbox import Inbox
from tercet._engine.run.interfaces import Recorder
from tercet._engine.run.task_tracker import TaskTracker
from tercet._engine.state.messages import ANSWERS, waits_for_limit
from tercet._engine.tasks.events import Caller
from tercet._errors import InvalidArgument, LimitExceeded, TercetError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import (
    REQUESTS,
    Ask,
    CancelRun,
    ChildEnd,
    Command,
    Messages,
    Reply,
    Restart,
    RunTask,
    RunWorkflow,
    SendMessage,
    SendTo,
    Spawn,
    Wait,
    digest,
)
from tercet._journal.entries import Entry, Kind, owner_of
from tercet._journal.payloads import EMITTED, HANDLING, EmitSummary, Received, RestartRequested
from tercet._limits import limits
from tercet._machine import Machine

_MOST_DESCRIBED = 20


@attrs.define(eq=False)
class Open:
    command: Command
    #: Set if a task's body made the call, rather than a machine.
    caller: Caller | None
    question: str | None = None
    #: What it waits for, in words.
    awaits: str | None = None


class OpenCalls:
    def __init__(self, run: RunContext, recorder: Recorder, inbox: Inbox) -> None:
        self.open: dict[str, Open] = {}
        self.tasks = TaskTracker(run)
        #: The run's own machine under "", and each nested workflow's under the id of its call.
        self.machines: dict[str, WorkflowContext] = {}
        #: A heap of the nested machines' deadlines and scopes. Some may be out of date.
        self._deadlines: list[tuple[float, str]] = []
        self.child_watches = ChildWatches(run)
        #: Open questions by id: the payload, and the shape of the answer.
        self.questions: dict[str, Json] = {}
        self._run = run
        self._recorder = recorder
        self._inbox = inbox
        self._cross_run_calls: dict[str, CrossRunCall] = {}
        self._receivers: Receivers = {}
        #: How many open calls have each `awaits`.
        self._awaited: dict[str, int] = {}
        #: By id, the size of each open question that has been asked since the load, and their sum.
        self._asked: dict[str, int] = {}
        self._asked_bytes = 0

    # Beginning.

    def set_root(self, root: WorkflowContext, questions: dict[str, Json]) -> None:
        """Take the run's own machine, and the questions that were open when it was released."""
        self.machines[""] = root
        self.questions = dict(questions)

    def open_for_task(
        self, call_id: str, command: Command, caller: Caller, emitted: EmitSummary | None
    ) -> None:
        run = self._run
        self.tasks.watch_caller(caller.task_id)
        if call_id in self.open:
            # An earlier attempt left this call open, and it is being cancelled.
            self.open[call_id].caller = caller
            return
        record = run.call_records.find(call_id)
        notes: list[Json] = [{EMITTED: list(emitted)}] if emitted else []
        if record is not None and record.called is not None:
            if record.is_kept:
                # For those who read the journal. The call still dates from its first entry.
                self._recorder.record(Kind.CALLED, call_id, None, None, record.called.calls, notes)
            self.begin(call_id, command, record.called, resumed=True, caller=caller)
            return
        call = command.record(call_id)
        if caller.is_handling:
            notes.append(HANDLING)
        if caller.reference:
            call = call._replace(reference=caller.reference)
        # The body may never come back to this call, and its child must end all the same.
        child = None
        if isinstance(command, Spawn) and not command.detach:
            child = child_id(run, call_id, command)
        called = self._recorder.record(Kind.CALLED, call_id, child, caller.opened(), [call], notes)
        self.begin(call_id, command, called, resumed=False, caller=caller)

    def begin(
        self,
        call_id: str,
        command: Command,
        since: Entry,
        resumed: bool,
        caller: Caller | None = None,
    ) -> None:
        run = self._run
        call = self.open[call_id] = Open(command, caller)
        if run.call_records.carried and (carried := run.call_records.carried.get(call_id)):
            run.settle(call_id, *_again(carried), carried.at)
            return
        match command:
            case RunTask():
                self.tasks.begin(call_id, command, since, resumed)
                return
            case Wait(conditions=conditions, all=all):
                run.channel_state.open_wait(call_id, conditions, all, since.at, since.now)
                self.child_watches.open(call_id, conditions)
                if (gates := run.owner.task_runner.gates) is not None:
                    gates.note_wait(run.id, command)
            case SendMessage(channel, [value], capacity):
                run.channel_state.offer(call_id, channel, value, capacity, since.at)
            case Ask():
                self._ask(call_id, call, command, since)
            case RunWorkflow():
                self._begin_workflow(call_id, command)
            case Spawn() | SendTo() | CancelRun():
                run.involve_other_runs()
                if isinstance(command, Spawn):
                    try:
                        # A spawn that is being repeated may have started its child already.
                        if not resumed:
                            run.workflows.check_name(command.target)
                    except InvalidArgument as error:
                        run.settle(call_id, Kind.RAISED, codec.dump_error(error))
                        return
                    run.workflows.learn(command.target)
                cross_run_call = self._cross_run_calls[call_id] = CrossRunCall(
                    run, call_id, command, since, self._receivers
                )
                run.writes.when_committed(cross_run_call.start)
            case Reply(request_id, outcome=outcome):
                self._inbox.reply(request_id, outcome)
                run.settle(call_id, Kind.RETURNED)
            case Restart():
                run.post(RestartRun(call_id, command))
        call.awaits = _in_words(call)
        if call.awaits is not None:
            self._awaited[call.awaits] = self._awaited.get(call.awaits, 0) + 1

    def _ask(self, call_id: str, call: Open, ask: Ask, since: Entry) -> None:
        run = self._run
        first_seq = run.call_records.asked_in.get(call_id, run.first_seq)
        question = ask.question_id or digest(call_id, str(first_seq), size=6)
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
        if question not in self.questions:
            run.publish(
                "question", {"id": question, "payload": ask.arguments[0]}, needs_commit=True
            )
        self.questions[question] = [ask.arguments[0], codec.shape(ask.hint)]
        answer = Messages(ANSWERS + question, hint=ask.hint)
        run.channel_state.open_wait(call_id, [answer], False, since.at, since.now)

    def _begin_workflow(self, call_id: str, command: RunWorkflow) -> None:
        run = self._run
        entries = run.call_records.record(call_id).entries
        seed = entries[0].data if entries else digest(run.call_records.seed, call_id, size=8)
        run.shared.add_channels(channels_of(command.target).by_name)
        try:
            main = command.target._bind(command.arguments)
            context = self.machines[call_id] = WorkflowContext(
                main, run.shared, call_id, seed, command.target._code
            )
            if run.trace:
                run.trace.enter(context)
            if entries:
                context.machine.replay(entries)
                run.version.check_patches(context.machine)
        except TercetError as error:
            run.control.hold(error)
            return
        if entries:
            self.note_deadline(context.machine)
            self._recorder.adopt(context)
        else:
            self._recorder.record(Kind.STARTED, call_id, seed)

    def request_restart(self, call_id: str, command: Restart) -> None:
        run = self._run
        if call_id not in self.open or run.call_records.restart is not None:
            return
        try:
            run.workflow._signature.load_arguments(command.arguments)
        except TypeError as error:
            run.settle(call_id, Kind.RAISED, codec.dump_error(error))
        else:
            request = RestartRequested(command.arguments, command.keep_history)
            self._recorder.record(Kind.RESTART_REQUESTED, "", list(request))

    def retry_sends(self) -> None:
        for call in list(self._cross_run_calls.values()):
            call.wake()

    # Ending.

    def withdraw(self, call_id: str) -> None:
        """The caller has been cancelled."""
        run = self._run
        call = self.open.get(call_id)
        if call is None:
            return
        command = call.command
        # Use the caller's time, which is behind the clock while it catches up after downtime.
        at = (
            call.caller.time() if call.caller else self.machines[owner_of(call_id)].machine.entry.at
        )
        if (task := self.tasks.calls.get(call_id)) is not None:
            self.tasks.cancel(task, at, self._cancelled_in(call_id, call) if task.resumed else None)
        elif call_id in self._cross_run_calls:
            self._cross_run_calls[call_id].cancel()
        elif (context := self.machines.get(call_id)) is not None:
            if context.machine.ending is None:
                self._recorder.record(Kind.CANCEL_REQUESTED, call_id, at=at)
        elif not command.abortable or (
            isinstance(command, SendMessage)
            and not run.channel_state.withdraw_offer(call_id, command.name)
        ):
            return
        elif call.caller is not None:
            self._recorder.record(Kind.WITHDRAWN, call_id, at=at)
        else:
            self._forget(call_id)

    def _cancelled_in(self, call_id: str, call: Open) -> int | None:
        """The entry that cancelled the caller, unless that is a body which has cancelled itself."""
        if call.caller is None:
            made = self.machines[owner_of(call_id)].machine.open.get(call_id)
            return made.cancelled_in if made else None
        body = self.tasks.calls.get(call.caller.task_id)
        return body.rerun.cancelled_in if body and body.rerun else None

    def close(self, entry: Entry) -> None:
        """A call has got its outcome."""
        if entry.kind is Kind.WITHDRAWN and entry.call in self._cross_run_calls:
            # In any mode, or a crash could repeat a send that the code has seen cancelled.
            self._run.writes.flush()
        call = self._forget(entry.call)
        if (caller := call.caller) is not None:
            caller.resolve(entry)
            self.tasks.watch_caller(caller.task_id)
            self._run.writes.when_safe(caller.resume)

    def _forget(self, call_id: str) -> Open:
        run = self._run
        call = self.open.pop(call_id)
        if call_id in self.tasks.calls:
            if self.tasks.remove(call_id).resumed or call.caller is not None:
                run.control.made_progress()
            return call
        if call.awaits is not None:
            self._awaited[call.awaits] -= 1
            if not self._awaited[call.awaits]:
                del self._awaited[call.awaits]
        run.channel_state.close_wait(call_id)
        self.child_watches.close(call_id)
        self._cross_run_calls.pop(call_id, None)
        if isinstance(call.command, SendMessage):
            run.channel_state.withdraw_offer(call_id, call.command.name)
        if (context := self.machines.pop(call_id, None)) is not None:
            context.machine.close()
        if call.question is not None:
            self._asked_bytes -= self._asked.pop(call.question)
            self.questions.pop(call.question, None)
            late = run.channel_state.channels.get(ANSWERS + call.question, {})
            self._inbox.consume(list(late.values()))
        return call

    def stop(self) -> None:
        """Stop the tasks and unwind the machines."""
        self.tasks.stop()
        self.open.clear()
        self._awaited.clear()
        self._cross_run_calls.clear()
        self.child_watches.close_all()
        machines, self.machines = self.machines, {}
        for context in reversed(machines.values()):
            context.machine.close()

    # What the run is waiting for.

    def note_deadline(self, machine: Machine) -> None:
        """Call this whenever a nested machine has taken a step."""
        if machine.deadline < math.inf:
            heapq.heappush(self._deadlines, (machine.deadline, machine.scope))

    def next_deadline(self) -> tuple[float, str]:
        """The earliest deadline of any machine, and that machine's scope."""
        root = self.machines.get("")
        own = (root.machine.deadline if root else math.inf), ""
        while self._deadlines:
            deadline, scope = self._deadlines[0]
            if scope in self.machines and self.machines[scope].machine.deadline == deadline:
                return min(own, self._deadlines[0])
            heapq.heappop(self._deadlines)
        return own

    @property
    def is_idle(self) -> bool:
        if not self.tasks.is_idle or self.child_watches:
            return False
        return all(cross_run_call.blocked for cross_run_call in self._cross_run_calls.values())

    def forget_stale_questions(self) -> None:
        """Drop the questions from before the load that no task has asked again."""
        for question in self.questions.keys() - self._asked.keys():
            del self.questions[question]

    def describe(self) -> list[str]:
        """What an idle run waits for."""
        words = itertools.chain(
            map(waits_for_limit, self.tasks.limit_waits.names),
            self._awaited,
            (f"a retry of {name}" for name in dict.fromkeys(self.tasks.awaiting_retry())),
        )
        return list(itertools.islice(words, _MOST_DESCRIBED))

    def awaited_children(self) -> list[str] | None:
        """`RunDetail.children`, for an idle run that is described as waiting for a child alone."""
        if len(self.open) > _MOST_DESCRIBED:
            return []
        waits = (it.command for it in self.open.values() if isinstance(it.command, Wait))
        awaited = (each for wait in waits if wait.name == "child" for each in wait.conditions)
        conditions = list(itertools.islice(awaited, _MOST_DESCRIBED + 1))
        children = [each.run_id for each in conditions if isinstance(each, ChildEnd)]
        # A channel may be named "child" too.
        if len(children) < len(conditions):
            return None
        return children if len(children) <= _MOST_DESCRIBED else []


def _in_words(call: Open) -> str | None:
    """What a call waits for, if that is for people to know."""
    match call.command:
        case Wait(name) if name != REQUESTS:
            return name
        case Ask():
            return f"an answer to {call.question}"
        case SendMessage(channel) | SendTo(channel):
            return f"room on {channel}"
    return None


def _again(entry: Entry) -> tuple[Kind, Json]:
    """An outcome that a retry or fork applies afresh, without its effect on the channels."""
    if entry.kind is Kind.SENT:
        return Kind.RETURNED, None
    if entry.kind is Kind.RECEIVED:
        return entry.kind, list(Received(*entry.data)._replace(senders={}))
    return entry.kind, entry.data
