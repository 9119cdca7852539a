"""A private trio runner with a virtual clock, a fixed task order and no I/O.

This is the only file that touches trio's internals. trio's own loop runs the tasks, but is handed
one at a time: first in, first out, with tasks that were woken together sorted by birth. Left alone,
it would reverse batches at random and deliver cancellation in the order of a set.

These rules decide what a journal means, so changing them changes `FORMAT["machine"]`.
"""

from __future__ import annotations

import contextvars
import inspect
import operator
import sys
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import attrs
import outcome
import trio
from trio.lowlevel import Abort, Task

from tercet._machine.frames import USE_TRIO, not_durable

try:
    from trio._core._parking_lot import GLOBAL_PARKING_LOT_BREAKER
    from trio._core._run import GLOBAL_RUN_CONTEXT, Deadlines, Runner, unrolled_run
    from trio._socket import _resolver, _socket_factory

    _NEEDED = {
        Runner: {"clock", "runq", "tasks", "deadlines", "entry_queue", "asyncgens", "_locals"},
        Task: {"_counter", "_abort_func", "_next_send", "_child_nurseries", "_cancel_status"},
        trio.CancelScope: {"_relative_deadline"},
        Deadlines: {"_heap"},
    }
    for _class, _names in _NEEDED.items():
        if _missing := _names - set(attrs.fields_dict(_class)):
            raise AttributeError(f"{_class.__name__} lacks {sorted(_missing)}")
    _LOOP = inspect.unwrap(unrolled_run).__code__
    _ENTER = inspect.unwrap(trio.CancelScope.__enter__).__code__
    _CANCEL_CALLED = vars(trio.CancelScope)["cancel_called"].fget.__code__
except (ImportError, AttributeError, KeyError) as _error:
    raise ImportError(
        f"tercet cannot drive trio {trio.__version__}, whose internals have changed ({_error}). "
        "Install a version of trio that this tercet's requirements allow."
    ) from _error

_birth = operator.attrgetter("_counter")


def run_context() -> dict[str, Any]:
    """The dict in which trio keeps this thread's current runner and task."""
    return GLOBAL_RUN_CONTEXT.__dict__


def is_cancelled(task: Task) -> bool:
    return task._cancel_status.effectively_cancelled


def innermost_scope(task: Task) -> object:
    return task._cancel_status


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
        self.runner = _Runner(
            clock=self.clock,
            instruments=_NO_INSTRUMENTS,
            io_manager=_NO_IO,
            ki_manager=_NO_IO,
            strict_exception_groups=True,
            system_context=context,
            entry_queue=_NO_IO,
            asyncgens=_NO_IO,
        )
        self.runner.spawned = spawned
        self.runner._locals.update({_resolver: _NO_IO, _socket_factory: _NO_IO})
        self._loop: Any = unrolled_run(self.runner, main, (), True)
        self._ready: deque[Task] = deque()

    @property
    def tasks(self) -> list[Task]:
        return sorted(self.runner.tasks, key=_birth)

    def next_deadline(self) -> float:
        return self.runner.deadlines.next_deadline()

    def start(self) -> None:
        next(self._loop)

    def wake(self, task: Task, result: outcome.Outcome[object]) -> None:
        self.runner.reschedule(task, result)

    def run(self, budget: int) -> int:
        """Run until every task is blocked or `budget` switches are spent; return what is left."""
        runner, ready, send = self.runner, self._ready, self._loop.send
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
                self.runner.reschedule(task, outcome.Error(error()))


def never_abort(raise_cancel: object) -> Abort:
    return Abort.FAILED
