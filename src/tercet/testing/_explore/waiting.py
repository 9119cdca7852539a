"""Telling what the user's async code waits for, on trio or asyncio, and taking over its sleeps."""

from __future__ import annotations

import itertools
import math
import os
import sys
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable, Iterator
from types import FrameType
from typing import Any, TypeAlias, TypeVar, cast

import attrs
import trio
import trio.testing

from tercet._dsl.context import CURRENT
from tercet._dsl.loop import Loop
from tercet._engine.aio.idle_probe import IdleProbe, LoopTask
from tercet._machine.runner import innermost_cancel_scope, others_are_blocked

T = TypeVar("T")
#: Is given the seconds of a sleep, or None for the checkpoint of a lock or a queue.
Sleep: TypeAlias = Callable[[float | None], Awaitable[object]]

_NO_FRAME = sys._getframe()
_LIBRARIES = "trio", "asyncio", "anyio"
#: The modules in which a task waits for a lock, an event or a queue. anyio's own lock and semaphore
#: for asyncio are known by their methods.
_PRIMITIVES = "trio._sync", "trio._channel", "asyncio.locks", "asyncio.queues"
_ANYIO_PRIMITIVES = "Lock.acquire", "Semaphore.acquire"
#: A wait in one of these is for a thread, a process or a socket, whichever primitive it uses.
_REAL_WORK = "thread", "subprocess", "SocketStream", "Process"
#: The functions of tercet that sleep or wait only because the user's code has told them to.
_FOR_THE_USER = (
    "tercet._dsl.concurrency.gather.<locals>.work",
    "tercet._dsl.concurrency.race.<locals>.run",
    "tercet._dsl.runtime._sleep",
)
#: The libraries' functions that only await what they are given.
_WRAPPERS = "wait_for", "_run_coro"
_SLEEPS = "sleep", "checkpoint"
_USUAL_TURNS = 2


async def loop_idle(loop: Loop) -> None:
    """Wait until no other task of the loop is ready to run."""
    if loop.backend == "trio":
        # Most steps take two turns of the loop, and looking costs less than trio's own wait.
        for _ in range(_USUAL_TURNS):
            await trio.lowlevel.cancel_shielded_checkpoint()
            if others_are_blocked():
                return
        await trio.testing.wait_all_tasks_blocked()
        return
    import tercet._engine.aio.asyncio_internals as internals

    await internals.until_idle()


def _frames_in(awaitable: object) -> Iterator[FrameType]:
    while frame := getattr(awaitable, "cr_frame", None):
        yield frame
        awaitable = getattr(awaitable, "cr_await", None)


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _split(frames: Iterable[FrameType]) -> tuple[FrameType | None, list[FrameType]]:
    """The frame that has called the async library, and the library's frames."""
    caller, own = None, []
    for frame in frames:
        if _module(frame).partition(".")[0] in _LIBRARIES:
            own.append(frame)
        else:
            caller, own = frame, []
    return caller, own


def _is_tercets(caller: FrameType | None) -> bool:
    if caller is None or caller is _NO_FRAME or not _module(caller).startswith("tercet."):
        return False
    return f"{_module(caller)}.{caller.f_code.co_qualname}" not in _FOR_THE_USER


def _waiting_in(task: LoopTask) -> tuple[FrameType | None, list[FrameType]]:
    if isinstance(task, trio.lowlevel.Task):
        return _split(frame for frame, _ in task.iter_await_frames())
    import tercet._engine.aio.asyncio_internals as internals

    return _split(internals.frames_of(task))


def _seconds(frames: Iterable[FrameType]) -> float:
    for frame in frames:
        if frame.f_code.co_name == "sleep":
            return float(frame.f_locals.get("seconds", frame.f_locals.get("delay", 0)))
    return 0


def is_asleep(task: LoopTask) -> bool:
    return any(frame.f_code.co_name.startswith("sleep") for frame in _waiting_in(task)[1])


def waits_for_other_code(task: LoopTask, in_tercet: bool) -> bool:
    """Whether a task waits for ever, or for a lock, an event or a queue.

    tercet also waits for threads in that way, so its own waits count only with `in_tercet`.
    """
    caller, frames = _waiting_in(task)
    if not frames or (_is_tercets(caller) and not in_tercet):
        return False
    if frames[0].f_code.co_name == "sleep_forever" or _seconds(frames) == math.inf:
        return True
    return _is_in_primitive(frames)


def _is_in_primitive(frames: list[FrameType]) -> bool:
    names = [f"{_module(frame)}.{frame.f_code.co_qualname}" for frame in frames]
    if any(word in name for name in names for word in _REAL_WORK):
        return False
    return any(name.startswith(_PRIMITIVES) or name.endswith(_ANYIO_PRIMITIVES) for name in names)


@attrs.frozen
class Resting:
    """The tasks that pass a test, for `IdleProbe.only_waits`."""

    _test: Callable[[Any], bool]

    def __contains__(self, task: object) -> bool:
        return self._test(task)


def contexts_at_work(loop: Loop) -> list[object]:
    """The values of `CURRENT` in the loop's timers, and in its tasks that sleep or do I/O."""
    probe, waiters = IdleProbe(CURRENT), Resting(lambda task: waits_for_other_code(task, True))
    timed: list[object] = []
    tasks: dict[Any, object]
    if loop.backend == "trio":
        tree: list[Any] = probe.tasks_of(
            None, trio.lowlevel.current_root_task() or loop.current_task()
        )
        tasks = {task: task.context.get(CURRENT) for task in tree}
    else:
        import asyncio

        import tercet._engine.aio.asyncio_internals as internals

        tasks = {task: internals.value_in(task, CURRENT) for task in asyncio.all_tasks()}
        timers = internals.timers_of(asyncio.get_running_loop()) or ()
        timed = [internals.value_in(timer, CURRENT) for timer in timers]
    busy = [it for task, it in tasks.items() if it and not probe.only_waits(it, task, waiters)]
    return [*timed, *busy]


def describe_wait(task: LoopTask) -> str:
    """For a task that `waits_for_other_code`: the call that it is in, and where that was made."""
    caller, frames = _waiting_in(task)
    is_entering = frames[0].f_code.co_name == "__aenter__" and len(frames) > 1
    text = frames[is_entering].f_code.co_qualname
    if caller is None or caller is _NO_FRAME:
        return text
    return f"{text} at {os.path.basename(caller.f_code.co_filename)}:{caller.f_lineno}"


class _Sleep:
    """A sleep that has begun. It now ends when `end` is called, and not by the loop's clock."""

    def __init__(self, message: object, frames: list[FrameType]) -> None:
        self.seconds = _seconds(frames)
        self._message = message
        #: If not, it is the checkpoint of a lock or a queue, whose operation has succeeded already.
        self.is_own = frames[0].f_code.co_name in _SLEEPS
        self._end: Callable[[], object] = tuple
        if self.seconds > 0 and (inner := frames[-1]).f_globals["__name__"] == "asyncio.tasks":
            variables = inner.f_locals
            variables["h"].cancel()
            self._end = lambda: variables["future"].set_result(variables["result"])
        elif self.seconds > 0:
            scope = innermost_cancel_scope(trio.lowlevel.current_task())
            scope.deadline = math.inf
            self._end = scope.cancel

    def end(self) -> object:
        """Returns what the sleep had yielded, which must now go to the loop."""
        self._end()
        return self._message


class _UntilSleep(Generator[Any, Any, Any]):
    """Awaits a coroutine until it ends, or until the user's code sleeps, which gives a `_Sleep`."""

    def __init__(self, coroutine: Coroutine[Any, Any, Any], after: _Sleep | BaseException | None):
        #: With these names, whoever follows a task's chain of awaits gets past this object.
        self.cr_await, self.cr_frame = coroutine, _NO_FRAME
        self._after = after

    def __await__(self) -> _UntilSleep:
        return self

    def send(self, value: Any) -> Any:
        after, self._after = self._after, None
        if isinstance(after, _Sleep):
            return after.end()
        return self._look(self.cr_await.throw(after) if after else self.cr_await.send(value))

    def throw(self, *error: Any) -> Any:
        return self._look(self.cr_await.throw(*error))

    def _look(self, message: object) -> object:
        caller, frames = _split(_frames_in(self.cr_await))
        if _is_tercets(caller):
            return message
        frames = [*itertools.dropwhile(lambda frame: frame.f_code.co_name in _WRAPPERS, frames)]
        is_sleep = frames and frames[0].f_code.co_name in _SLEEPS and _seconds(frames) < math.inf
        # On asyncio and on trio, these are what a task yields when it only lets others run.
        is_checkpoint = message is None or isinstance(message, type)
        if is_sleep or (is_checkpoint and _is_in_primitive(frames)):
            raise StopIteration(_Sleep(message, frames))
        return message


async def with_sleeps(coroutine: Coroutine[Any, Any, T], sleep: Sleep) -> T:
    """Await a coroutine, with `sleep` in place of the sleeps and checkpoints of the user's code."""
    after: _Sleep | BaseException | None = None
    while True:
        after = await _UntilSleep(coroutine, after)
        if not isinstance(after, _Sleep):
            return cast(T, after)
        try:
            await sleep(after.seconds if after.is_own else None)
        except BaseException as error:
            after = error
