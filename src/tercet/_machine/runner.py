"""A private trio runner with a virtual clock, a fixed task order and no I/O.

This is the only file that touches trio's internals. trio's own loop runs the tasks, but is handed
one at a time: first in, first out, with tasks that were woken together sorted by birth. Left alone,
it would reverse batches at random and deliver cancellation in the order of a set.

These rules decide what a journal means, so changing them changes `FORMAT["machine"]`.
"""

from __future__ import annotations

import contextlib
import contextvars
import inspect
import operator
import os
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterator
from typing import Any, NoReturn

import outcome
import trio
from trio.lowlevel import Abort, Task

from tercet._machine.frames import USE_TRIO, not_durable

try:
    from trio._core._parking_lot import GLOBAL_PARKING_LOT_BREAKER
    from trio._core._run import (
        GLOBAL_RUN_CONTEXT,
        CancelStatus,
        Deadlines,
        Runner,
        _r,
        unrolled_run,
    )
    from trio._core._thread_cache import THREAD_CACHE
    from trio._socket import _resolver, _socket_factory

    #: What is read, set or overridden below. Most of it would fail silently if it were renamed.
    _NEEDED = {
        Runner: "clock instruments io_manager ki_manager strict_exception_groups system_context "
        "entry_queue asyncgens runq tasks deadlines _locals init spawn_impl close reschedule "
        "current_time current_trio_token spawn_system_task wait_all_tasks_blocked waiting_for_idle",
        Task: "_counter _abort_func _next_send _next_send_fn _child_nurseries _cancel_status "
        "_schedule_points",
        CancelStatus: "effectively_cancelled effective_deadline _scope",
        Deadlines: "_heap expire next_deadline",
        trio.CancelScope: "_relative_deadline _registered_deadline",
        trio.Nursery: "_parent_waiting_in_aexit",
        type(GLOBAL_RUN_CONTEXT): "runner task",
    }
    for _class, _names in _NEEDED.items():
        # A plain class shows its attributes only in the constructor that sets them.
        _code = getattr(inspect.unwrap(vars(_class).get("__init__", object)), "__code__", None)
        _found = {*vars(_class), *inspect.get_annotations(_class), *getattr(_code, "co_names", ())}
        if _missing := set(_names.split()) - _found:
            raise AttributeError(f"{_class.__name__} lacks {sorted(_missing)}")
    _idle_threads = THREAD_CACHE._idle_workers
    _LOOP = inspect.unwrap(unrolled_run).__code__
    _ENTER = inspect.unwrap(trio.CancelScope.__enter__).__code__
    _CANCEL_CALLED = vars(trio.CancelScope)["cancel_called"].fget.__code__
except (ImportError, AttributeError, KeyError) as _error:
    raise ImportError(
        f"tercet cannot drive trio {trio.__version__}, whose internals have changed ({_error}). "
        "Install a version of trio that this tercet's requirements allow."
    ) from _error

# trio draws in each task switch. A method that is bound now is not redirected, which saves time.
_draw = vars(_r)["random"] = _r.random
_SHUFFLES = "_ALLOW_DETERMINISTIC_SCHEDULING"
#: For each open block of `first_in_first_out`, the value that trio's flag had before the first.
_in_order: list[bool] = []

_birth = operator.attrgetter("_counter")
_resumption = operator.attrgetter("_next_send_fn")

if hasattr(os, "register_at_fork"):
    # Or else trio 0.28 would hand a forked child's work to threads that only its parent has.
    os.register_at_fork(after_in_child=_idle_threads.clear)


def forget_trio_run() -> None:
    """For a forked child: let this thread call `trio.run`, though the parent's was inside one."""
    vars(GLOBAL_RUN_CONTEXT).clear()


def run_context() -> dict[str, Any]:
    """The dict in which trio keeps this thread's current runner and task."""
    return GLOBAL_RUN_CONTEXT.__dict__


def running_task() -> Task:
    """`trio.lowlevel.current_task`, less its checks."""
    return GLOBAL_RUN_CONTEXT.task


def is_cancelled(task: Task) -> bool:
    return task._cancel_status.effectively_cancelled


def innermost_scope(task: Task) -> object:
    return task._cancel_status


def innermost_cancel_scope(task: Task) -> trio.CancelScope:
    return task._cancel_status._scope


@contextlib.contextmanager
def first_in_first_out() -> Iterator[None]:
    """For a test: stop trio, in every thread, from reversing batches of ready tasks at random."""
    run = vars(sys.modules["trio._core._run"])
    # Hypothesis sets this flag, with which trio shuffles instead. A batch is run from its end.
    _in_order.append(_in_order[0] if _in_order else run[_SHUFFLES])
    vars(_r)["random"], run[_SHUFFLES] = float, False
    try:
        yield
    finally:
        shuffles = _in_order.pop()
        if not _in_order:
            vars(_r)["random"], run[_SHUFFLES] = _draw, shuffles


def is_unmarked(task: Task, scope: object) -> bool:
    """Whether the task has no other scope open, is not cancelled and holds no lock."""
    status = task._cancel_status
    return (
        status is scope
        and not status.effectively_cancelled
        and not GLOBAL_PARKING_LOT_BREAKER.get(task)
    )


def effective_deadline(task: Task) -> float:
    return task._cancel_status.effective_deadline()


def is_blocked(task: Task) -> bool:
    return task._next_send_fn is None


def times_suspended(task: Task) -> int:
    return task._schedule_points


def others_are_blocked() -> bool:
    """Whether the calling task is the only one of its runner that is not blocked."""
    runner = GLOBAL_RUN_CONTEXT.runner
    # `runq` lacks the tasks that are left of the batch under way.
    return not (runner.runq or any(map(_resumption, runner.tasks)))


def waits_for_children(task: Task) -> bool:
    """Whether the task is parked at the end of a nursery block."""
    return bool(task._child_nurseries) and task._child_nurseries[-1]._parent_waiting_in_aexit


class Clock(trio.abc.Clock):
    """Two times, which differ only while a run catches up after downtime.

    Code, and the deadlines it sets, read `now`. Every test of whether a deadline has passed reads
    `due`, so that what happened before a deadline is still delivered before it.
    """

    now = due = 0.0

    def start_clock(self) -> None:
        pass

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return 0.0

    def current_time(self) -> float:
        if self.due == self.now:
            return self.now
        if sys._getframe(1).f_code is _LOOP:
            return self.due
        # Otherwise the path is: caller, `trio.current_time`, `Runner.current_time`, here.
        try:
            caller = sys._getframe(3)
        except ValueError:
            return self.now
        if caller.f_code is _CANCEL_CALLED:
            return self.due
        # `__enter__` first turns a relative deadline into an absolute one, and then tests it.
        if caller.f_code is _ENTER and caller.f_locals["self"]._relative_deadline == float("inf"):
            return self.due
        return self.now


class _NoIO:
    """Stands in for the I/O manager, the socket factory and the resolver."""

    def process_events(self, events: object) -> None:
        pass

    def statistics(self) -> None:
        pass

    def __getattr__(self, name: str) -> NoReturn:
        raise not_durable("used the network, a pipe or a subprocess")


_NO_IO: Any = _NoIO()


class _NoInstruments(frozenset[str]):
    """trio asks for a hook several times in each switch, and its own class is slow to answer."""

    def __getattr__(self, name: str) -> NoReturn:
        raise not_durable("used trio's instruments")


_NO_INSTRUMENTS: Any = _NoInstruments()


class _Runner(Runner):
    """Owns no file descriptor, thread or system task."""

    __slots__ = ("spawned",)
    spawned: Callable[[Task], None]

    async def init(self, async_fn: Any, args: Any) -> None:
        await async_fn()

    def spawn_impl(self, *args: Any, **kwargs: Any) -> Task:
        task = Runner.spawn_impl(self, *args, **kwargs)
        self.spawned(task)
        return task

    def close(self) -> None:
        pass

    def current_trio_token(self) -> NoReturn:
        # `to_thread` asks for the token before it starts its thread.
        raise not_durable("used a thread (trio's files and `to_thread` do)")

    def spawn_system_task(self, *args: Any, **kwargs: Any) -> NoReturn:  # type: ignore[override]
        raise not_durable("started a system task")

    async def wait_all_tasks_blocked(self, cushion: float = 0.0) -> None:
        raise not_durable("waited for real time to pass")


class Scheduler:
    """Runs `main` and its descendants. Every method but the constructor needs the sandbox."""

    def __init__(
        self,
        main: Callable[[], Awaitable[None]],
        context: contextvars.Context,
        spawned: Callable[[Task], None],
    ) -> None:
        self.clock = Clock()
        self._runner = _Runner(
            clock=self.clock,
            instruments=_NO_INSTRUMENTS,
            io_manager=_NO_IO,
            ki_manager=_NO_IO,
            strict_exception_groups=True,
            system_context=context,
            entry_queue=_NO_IO,
            asyncgens=_NO_IO,
            # It stays empty, and trio's own sorted dict is slow to make.
            waiting_for_idle={},
        )
        self._runner.spawned = spawned
        self._runner._locals.update({_resolver: _NO_IO, _socket_factory: _NO_IO})
        self._loop: Any = unrolled_run(self._runner, main, (), True)
        self._ready: deque[Task] = deque()
        #: The exceptions with which tasks have been woken. The machine empties this list.
        self.errors: list[BaseException] = []
        #: The tasks that have not ended, in no fixed order.
        self.live: Collection[Task] = self._runner.tasks
        #: What `run_context` must hold during a step.
        self.run_context = {"runner": self._runner}

    @property
    def tasks(self) -> list[Task]:
        return sorted(self.live, key=_birth)

    def next_deadline(self) -> float:
        return self._runner.deadlines.next_deadline()

    def all_deadlines(self) -> list[float]:
        heap = self._runner.deadlines._heap
        return [when for when, _, scope in heap if when == scope._registered_deadline]

    def start(self) -> None:
        next(self._loop)

    def wake(self, task: Task, result: outcome.Outcome[object]) -> None:
        self._runner.reschedule(task, result)

    def run(self, budget: int) -> int:
        """Run until every task is blocked or `budget` switches are spent; return what is left."""
        runner, ready, send = self._runner, self._ready, self._loop.send
        woken, deadlines, due = runner.runq, runner.deadlines, self.clock.due
        while True:
            # Done here, so that trio's loop finds nothing to expire and runs just our one task.
            if deadlines._heap and deadlines._heap[0][0] <= due:
                deadlines.expire(due)
            if ready or len(woken) != 1:
                if woken:
                    ready.extend(sorted(woken, key=_birth))
                    woken.clear()
                if not ready or budget <= 0:
                    return budget
                woken.append(ready.popleft())
            elif budget <= 0:
                ready.append(woken.pop())
                return budget
            budget -= 1
            if type(woken[0]._next_send) is TypeError:
                # This is trio's answer to something that asyncio yielded.
                woken[0]._next_send = not_durable("awaited asyncio", woken[0], USE_TRIO)
            elif type(woken[0]._next_send) is outcome.Error:
                self.errors.append(woken[0]._next_send.error)
            try:
                send(None)
            except StopIteration:
                return budget

    def interrupt(self, error: Callable[[], BaseException]) -> None:
        """Wake each blocked task that has no children to wait for, with an exception."""

        def fail() -> NoReturn:
            raise error()

        for task in self.tasks:
            if is_blocked(task) and not waits_for_children(task):
                if task._abort_func is not None:
                    task._abort_func(fail)
                self._runner.reschedule(task, outcome.Error(error()))


def never_abort(raise_cancel: object) -> Abort:
    return Abort.FAILED
