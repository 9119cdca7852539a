"""Running tasks' bodies one step at a time, with the faults that a schedule gives them.

A body waits at a gate before it begins, after each task that it calls, and at each sleep. A `def`
body waits for its first step in its own thread, so the engine treats it as under way: it cannot be
cancelled, and goes on after its timeout.
"""

from __future__ import annotations

import contextlib
import functools
import math
import secrets
import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import attrs
import trio

from tercet._dsl.bridge import ThreadCancelled
from tercet._dsl.context import CURRENT
from tercet._dsl.loop import Loop
from tercet._dsl.primitives import CancelScope
from tercet._dsl.signatures import is_async
from tercet._dsl.tasks import Task
from tercet._engine.aio.idle_probe import IdleProbe, LoopTask
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._engine.tasks.run_body import run_body
from tercet._engine.tasks.runner import STAND_IN_FOR, TaskRunner
from tercet._engine.tasks.task_call import TaskCall
from tercet._journal import codec
from tercet._journal.commands import REQUESTS, After, Command, Condition, Messages, Wait
from tercet._journal.entries import INPUT_TASK
from tercet._machine.runner import effective_deadline
from tercet.graph._agents.tool_jobs import ToolTask
from tercet.graph._execution.attempts import keeping_outcome
from tercet.graph._execution.node_context import NodeContext
from tercet.testing._crashes import RUN_ID
from tercet.testing._explore.gates import Gate, Gates
from tercet.testing._explore.schedules import Event
from tercet.testing._explore.subtasks import SLEEP
from tercet.testing._explore.threads import lock_wait
from tercet.testing._explore.waiting import (
    Resting,
    describe_wait,
    waits_for_other_code,
    with_sleeps,
)
from tercet.testing._stand_ins import StandInTable, body_with, name_of

_NO_TIMEOUT = contextlib.nullcontext()
#: How many of a body's sleeps are steps while it has a timer of its own. It may be polling until
#: that timer fires, which would take more than `max_steps`.
_TIMED_SLEEPS = 10


@attrs.define
class Faults:
    """The faults that a trial may still add, and the exceptions that those so far may lead to."""

    failures: int
    #: Gives the exception with which a task of some name may be made to fail, or None.
    error_of: Callable[[str], Exception | None]
    crashes: int
    cancel: bool
    expected: list[type[Exception] | Exception] = attrs.Factory(list)
    #: The names of the tasks that have been made to fail or to time out.
    failed: set[str] = attrs.Factory(set)

    def fresh(self) -> Faults:
        """The same faults to add, for a trial of its own."""
        return Faults(self.failures, self.error_of, self.crashes, self.cancel)


def is_among(error: BaseException | None, expected: Sequence[Any]) -> bool:
    """Whether an error is one of these classes or exceptions, or was raised `from` one."""
    if error is None:
        return False
    for each in expected:
        if isinstance(each, type) and isinstance(error, each):
            return True
        if type(each) is type(error) and str(each) == str(error):
            return True
    if isinstance(error, BaseExceptionGroup):
        return all(is_among(each, expected) for each in error.exceptions)
    return is_among(error.__cause__, expected)


@attrs.define
class Bodies:
    """The engine's `Gates`: the bodies and sends of one trial."""

    gates: Gates
    faults: Faults
    stand_ins: StandInTable
    crash: Callable[[], object]
    runner: TaskRunner = attrs.field(init=False)
    #: The attempts that are under way, or whose threads are.
    live: dict[TaskContext, Body] = attrs.Factory(dict)
    nonce: str = attrs.Factory(secrets.token_hex)
    #: Closed when the trial ends.
    stack: contextlib.ExitStack = attrs.Factory(contextlib.ExitStack)

    def serve(self, runner: TaskRunner) -> None:
        self.runner, runner.gates, runner.stand_in_for = runner, self, self._function_for

    async def run_body(
        self, context: TaskContext, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        body = self.live[context] = Body(self, context, args)
        try:
            return await body.run(kwargs)
        finally:
            body.end()

    def _function_for(self, task: Task[..., Any], args: Sequence[Any]) -> Callable[..., Any] | None:
        context = CURRENT.get()
        assert isinstance(context, TaskContext)
        return self.live[context].function()

    async def before_send(self, run_id: str, call_id: str, command: Command) -> None:
        def describe() -> str:
            what = "cancellation" if command.kind == "cancel" else f"message on {command.name}"
            return f"a {what} from run {run_id} arrives"

        await self.gates.wait((run_id, call_id), describe)

    def note_wait(self, run_id: str, wait: Wait) -> None:
        """What a wait takes may depend on how much has arrived by the time that the run looks."""
        rivals = [it for it in wait.conditions if not _is_later(it)]
        takes_extras = any(isinstance(it, Messages) and it.max_count > it.count for it in rivals)
        if wait.name != REQUESTS and (takes_extras or (len(rivals) > 1 and not wait.all)):
            self.gates.relevant |= {("start", run_id), ("read", run_id)}


def _is_later(condition: Condition) -> bool:
    """Whether a condition cannot be met yet when its wait begins."""
    return isinstance(condition, After) and condition.seconds > 0 and not condition.absolute


async def _within(scope: CancelScope, body: Awaitable[Any]) -> Any:
    with scope:
        return await body


class Body:
    """One attempt of a task."""

    #: When it times out, on the trial's clock.
    deadline = math.inf
    _timeout: CancelScope | None = None
    _error: Exception | None = None
    _has_begun = _has_returned = _has_ended = False
    #: For a body that waits in its thread: that gate, and whether the thread has got there yet.
    _thread_gate: Gate | None = None
    _has_thread = False
    #: The id of that thread, while the body's own function is in it.
    thread: int | None = None
    #: Keeps a cancellation from a stand-in until its thread has begun.
    _shield: CancelScope | None = None
    _timed_sleeps = 0
    #: Around the sleeps of the loop's tasks that the body has started.
    _subtask_sleeps: tuple[CancelScope, ...] = ()

    def __init__(self, bodies: Bodies, context: TaskContext, args: Sequence[Any]) -> None:
        self.context = context
        self._bodies, self._gates, self._faults = bodies, bodies.gates, bodies.faults
        self._loop = bodies.gates.loop
        assert isinstance(context.task_call, TaskCall)
        self._call, self._task = context.task_call, context.task_call.task
        self._origin = self._call.owner.row.id, self._call.id
        self._args = args
        self._node = args[0] if args and isinstance(args[0], NodeContext) else None
        self._stand_in = bodies.stand_ins.find(self._task, args)
        self._pooled_task = self._loop.current_task()
        #: The loop's tasks that wait at a gate for this body.
        self._held: set[LoopTask] = set()
        if self._task.limit is not None:
            # Its place in the limit's line depends on when its run started.
            self._gates.relevant.add(("start", self._origin[0]))
        if self._task.timeout is not None:
            self._timeout = self._loop.library.CancelScope()
            self.deadline = round(self._gates.now + self._task.timeout, 6)

    def __str__(self) -> str:
        task, node, row = self._task, self._node, self._call.owner.row
        if isinstance(task, ToolTask):
            text = f"{task.tool.name}({codec.preview(codec.plain(task._job.call.args))})"
        elif node is not None:
            text = f"{task.name}({codec.safe_repr(node.sent[0]):.60})" if node.sent else task.name
        else:
            text = f"{task.name}({self._call._command.preview()})"
        attempt = f", attempt {self.context.attempt}," if self.context.attempt > 1 else ""
        where = "" if row.id == RUN_ID else f" in {row.lane.workflow} {row.id}"
        return text + where + attempt

    def _event(self, what: str, happen: Callable[[], object] = tuple, kind: Any = "work") -> Event:
        return Event(self._gates.key(self._origin, what), kind, lambda: f"{self} {what}", happen)

    # The attempt.

    async def run(self, kwargs: dict[str, Any]) -> Any:
        task, node = self._task, self._node
        self.context.after_task = self._after_task
        if self._call.is_transaction:
            # Its database remembers each key's result, and would give it to the next trial.
            self.context.divide_into_steps(lambda: self._bodies.nonce)
        # These tasks are tercet's own, which only route or store an input.
        is_users = task.name != INPUT_TASK and not (node and node.spec.callee is None)
        # Gates hold a body back, so no timer may wait for it to catch up.
        self._call._lag = 0
        spec = node and node.spec
        SLEEP.set(self._sleep)
        STAND_IN_FOR.set(self._stand_in_elsewhere)
        try:
            with self._timeout or _NO_TIMEOUT:
                is_cut_short = False
                if is_users and (task._is_async or (self._stand_in and is_async(self._stand_in))):
                    is_cut_short = await self._wait_to_begin()
                elif is_users:
                    self._hold_thread()
                body = run_body(self._bodies.runner, self.context, self._args, kwargs)
                if self._shield is not None:
                    body = _within(self._shield, body)
                result = await with_sleeps(body, self._sleep)
                if is_cut_short:
                    await self._loop.library.lowlevel.checkpoint_if_cancelled()
            if self._timeout and self._timeout.cancelled_caught:
                raise task._timed_out()
        finally:
            self.deadline = math.inf
            if node and spec and self._error:
                # A stand-in would stay in place for the node's next attempt.
                node.spec = spec
        if is_users and self._faults.crashes and not self._call.owner.lifecycle.is_stopped:
            lost = f"the worker crashes before it has stored the result of {self}"
            stored = self._event("returns")._replace(describe=lambda: "")
            crash = self._event("crash", self._bodies.crash, "fault")
            self._has_returned = True
            await self._gates.decide(self._origin, stored, crash._replace(describe=lambda: lost))
        return result

    def end(self) -> None:
        self._has_ended = True
        for scope in self._subtask_sleeps:
            scope.cancel()
        if self._thread_gate is not None and not self._has_thread:
            self._thread_gate.drop()
        if not self._has_thread:
            del self._bodies.live[self.context]

    def time_out(self) -> None:
        assert self._timeout is not None
        self.deadline = math.inf
        self._faults.failed.add(self._call.name)
        self._timeout.cancel()

    def function(self) -> Callable[..., Any] | None:
        """What `run_body` is to call, if not the task's own function. No executor is used."""
        if self._thread_gate is not None:
            return self._in_thread
        if self._shield is not None:
            return self._without_shield
        function = self._own_function()
        if self._task.backend not in (None, self._loop.backend) and is_async(function):
            return self._on_other_loop
        return None if function is self._task.function and self._task.executor is None else function

    def _stand_in_elsewhere(self, *call: Any) -> Callable[..., Any] | None:
        why = f"task {self._task.name} runs tasks on another engine, as a graph's own thread does"
        self._gates.doubts[why] = None
        return self._bodies.stand_ins.find(*call)

    def _without_shield(self, *args: Any, **kwargs: Any) -> Any:
        self._loop.call_soon(setattr, self._shield, "shield", False)
        return self._own_function()(*args, **kwargs)

    async def _on_other_loop(self, *args: Any, **kwargs: Any) -> Any:
        async def sleep(seconds: float | None) -> None:
            if seconds is not None:
                self._gates.doubts[f"task {self._task.name} sleeps on another event loop"] = None
                await Loop().library.sleep(seconds)

        return await with_sleeps(self._own_function()(*args, **kwargs), sleep)

    def _own_function(self) -> Callable[..., Any]:
        def fail(state: object = None, *args: object, **kwargs: object) -> None:
            assert self._error is not None
            raise self._error

        failing = self._error and body_with(fail, self._task, self._args)
        return failing or self._stand_in or self._task.function

    # Its gates.

    def _first_gate(self, go_on: Callable[[], object], drop: Callable[[], object]) -> Gate:
        faults = self._faults

        def fail() -> None:
            assert error is not None
            self._error = error
            faults.failures -= 1
            faults.expected.append(error)
            faults.failed.add(self._call.name)
            go_on()

        key = self._gates.key(self._origin, "runs")
        events = [Event(key, "work", lambda: f"{self} runs", go_on, True)]
        if not faults.failures or (error := faults.error_of(name_of(self._task))) is None:
            return Gate(self._origin, lambda: events, drop)
        both = [*events, self._event(f"fails with {type(error).__name__}", fail, "fault")]
        return Gate(self._origin, lambda: both if faults.failures else events, drop)

    async def _wait_to_begin(self) -> bool:
        """Returns whether a cancellation is to take the place of the body's result."""
        opened = self._loop.library.Event()
        self._held.add(self._pooled_task)
        try:
            await self._gates.hold(self._first_gate(opened.set, tuple), opened)
        except self._loop.cancelled:
            if self._call.owner.lifecycle.is_stopped:
                raise
            # The body may have begun just before the cancellation reached it.
            ways = ["is cancelled before it runs", "runs just as it is cancelled"]
            if self._stand_in and self._task._is_async:
                # The real body would await something, and could be cancelled there.
                ways.append("has its effect, and is cancelled before it returns")
            if not (way := await self._gates.decide(self._origin, *map(self._event, ways))):
                raise
            if self._stand_in and not is_async(self._stand_in):
                self._shield = self._loop.library.CancelScope(shield=True)
            return way == 2
        finally:
            self._held.clear()
        return False

    def _hold_thread(self) -> None:
        waiting, opened = self._gates.waiting, threading.Event()

        def go_on(begins: bool = True) -> None:
            if not opened.is_set():
                del waiting[gate]
                self._has_begun = begins
                opened.set()

        gate = self._first_gate(go_on, functools.partial(go_on, False))
        events, never = gate.events, self._event("is cancelled before it runs", gate.drop, "fault")
        gate.events = lambda: [*events(), never] if self._call._cancelled else events()
        self._thread_gate, self._thread_opened, waiting[gate] = gate, opened, None
        if self._node is not None and self._task.timeout is not None:
            self._bodies.stack.enter_context(keeping_outcome(self._node))

    def _in_thread(self, *args: Any, **kwargs: Any) -> Any:
        self._loop.call_soon(self._thread_changed, True)
        try:
            self._thread_opened.wait()
            if not self._has_begun:
                raise ThreadCancelled
            self.thread = threading.get_ident()
            return self._own_function()(*args, **kwargs)
        finally:
            self.thread = None
            self._loop.call_soon(self._thread_changed, False)

    def _thread_changed(self, is_alive: bool) -> None:
        self._has_thread = is_alive
        if self._has_ended and not is_alive:
            self._bodies.live.pop(self.context, None)

    async def _pause(self, task: LoopTask, what: str, seconds: float = 0) -> None:
        self._held.add(task)
        self._call._lag = 0
        lifecycle = self._call.owner.lifecycle
        try:
            if not lifecycle.is_stopped:
                await self._gates.wait(self._origin, lambda: f"{self} {what}", seconds, True)
            if lifecycle.is_stopped:
                # Only shielded code goes on, which has to end before the trial can.
                await self._loop.library.lowlevel.checkpoint()
        finally:
            self._held.discard(task)

    async def _sleep(self, seconds: float | None) -> None:
        library, task = self._loop.library, self._loop.current_task()
        is_elsewhere = CURRENT.get() is not self.context
        if seconds is None:
            if not (is_elsewhere or self._has_ended or self.has_own_timeout()):
                with library.CancelScope(shield=True) as scope:
                    self._subtask_sleeps += (scope,)
                    await self._pause(task, "goes on after a lock or a queue")
            return None
        if is_elsewhere:
            return await library.sleep(seconds)
        if not self._has_ended and self.has_own_timeout():
            await library.sleep(seconds)
            seconds, self._timed_sleeps = 0, self._timed_sleeps + 1
            if self._timed_sleeps > _TIMED_SLEEPS:
                return
        if task is self._pooled_task:
            return await self._pause(task, "goes on after a sleep", seconds)
        if not self._has_ended:
            with library.CancelScope() as scope:
                self._subtask_sleeps += (scope,)
                return await self._pause(task, "goes on after a sleep", seconds)
        self._gates.doubts[f"task {self._task.name} leaves a background task running"] = None
        await library.sleep(seconds)

    async def _after_task(self, command: Command, task: LoopTask) -> None:
        # After a tool, only tercet's own code follows.
        if not isinstance(getattr(command, "target", None), ToolTask):
            # The outcome is kept. Cancellation arrives at the next checkpoint.
            with contextlib.suppress(self._loop.cancelled):
                await self._pause(task, f"goes on after {command.name}")

    # What it is doing.

    def has_own_timeout(self) -> bool:
        """Whether the body has set a timer on the event loop, which no schedule can move."""
        root = self.context.root
        if root is None or self.thread_wait():
            return False
        probe = IdleProbe(CURRENT)
        if isinstance(root, trio.lowlevel.Task):
            # A task that is cancelled has a deadline too, of minus infinity.
            tasks: list[Any] = probe.tasks_of(self.context, root)
            if not any(math.isfinite(effective_deadline(each)) for each in tasks):
                return False
        elif not probe.has_own_timeout(self.context, root):
            return False
        self._gates.doubts[f"task {self._task.name} sets a timer on the event loop's clock"] = None
        return True

    def thread_wait(self) -> str | None:
        """Where the body's thread waits for a lock, if it does."""
        return lock_wait(thread) if (thread := self.thread) else None

    def waits(self) -> list[str]:
        """The locks, events and queues that the body waits for."""
        if wait := self.thread_wait():
            return [wait]
        root = self.context.root
        tasks = IdleProbe(CURRENT).tasks_of(self.context, root) if root else ()
        return sorted({describe_wait(it) for it in tasks if waits_for_other_code(it, False)})

    @property
    def is_at_gate(self) -> bool:
        """A quick test for the usual case: that the body has yet to begin, or has returned."""
        if self._has_returned:
            return True
        if self._thread_gate is None:
            return self.context.root is None and bool(self._held)
        return self._has_thread and not self._thread_opened.is_set()

    def is_at_rest(self, probe: IdleProbe) -> bool:
        """Whether the body will do nothing until another step is taken."""
        context, root = self.context, self.context.root
        if self._has_ended or root is None or context.cancelling:
            return False
        known = {*self._held, *list(context.joiners.values())}
        known.update(waiter.task for waiter in context.waiters.values())
        if root is not self._pooled_task:
            # The body is in a thread or on the other loop, and the pooled task waits for that.
            if not known:
                return False
            known.add(self._pooled_task)
        waiters = Resting(lambda task: task in known or waits_for_other_code(task, False))
        return all(probe.only_waits(context, each, waiters) for each in (root, *context.branches))
