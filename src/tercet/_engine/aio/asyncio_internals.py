"""What an asyncio task is waiting for, which asyncio's public interface does not tell.

This is the only module of the engine that reads asyncio's internals, and it never changes them. If
one were renamed, the functions here would give wrong answers and raise nothing, so importing this
module checks them. It also checks the two private functions with which `_machine/sandbox.py` hides
the running loop from a step. Import it only when asyncio is running, since it imports asyncio.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import gc
import inspect
import platform
import sys
from collections.abc import AsyncGenerator, Collection, Iterator, Mapping
from types import FrameType
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Task: TypeAlias = "asyncio.Task[Any]"

#: By loop, the tasks that are in `until_idle`. All but the one that is running are ready to run.
_idle_waiters: dict[asyncio.AbstractEventLoop, set[Task | None]] = {}


def value_in(
    holder: Task | asyncio.TimerHandle | None, variable: contextvars.ContextVar[T]
) -> T | None:
    """The value that a context variable has for a task or a timer."""
    # Tasks and timers have `get_context` only from Python 3.12.
    for referent in gc.get_referents(holder):
        if isinstance(referent, contextvars.Context):
            return referent.get(variable)
    return None


def timers_of(loop: asyncio.AbstractEventLoop) -> list[asyncio.TimerHandle] | None:
    """The loop's pending timers, or None for a loop that hides them."""
    timers: list[Any] | None = getattr(loop, "_scheduled", None)
    if timers is None and (uvloop := sys.modules.get("uvloop")) and isinstance(loop, uvloop.Loop):
        # uvloop keeps them in a set that has no name in Python.
        sets = [list(each) for each in gc.get_referents(loop) if isinstance(each, set)]
        timers = [item for each in sets for item in each if type(item) is uvloop.loop.TimerHandle]
    return None if timers is None else [timer for timer in list(timers) if not timer.cancelled()]


def is_blocked(task: Task) -> bool:
    """False for a task that is running or is about to, such as one that was just cancelled."""
    future = _awaited_by(task)
    return future is not None and not future.done()


async def until_idle() -> None:
    """Wait until no task of the running loop is ready to run, but those that are waiting here."""
    loop, task, calm = asyncio.get_running_loop(), asyncio.current_task(), 0
    ready = getattr(loop, "_ready", None)
    waiting = _idle_waiters.setdefault(loop, set())
    waiting.add(task)
    try:
        # uvloop hides its callbacks, so there a few turns must pass in which no task is woken.
        while calm < (1 if ready is not None else 8):
            await asyncio.sleep(0)
            if ready is not None:
                calm = len(ready) < len(waiting)
            else:
                calm = calm + 1 if all(map(is_blocked, asyncio.all_tasks() - waiting)) else 0
    finally:
        waiting.remove(task)
        if not waiting:
            del _idle_waiters[loop]


def waits_only_for(task: Task, others: Collection[Task]) -> bool:
    """Whether nothing but the end of some of the `others` can wake a task.

    It may await them directly, in asyncio's or anyio's task group, or through `gather`, `wait`,
    `wait_for`, `shield` or `as_completed`.
    """
    futures: list[Any] = [_awaited_by(task)]
    for frame in frames_of(task):
        name = frame.f_code.co_qualname
        if name == "TaskGroup.__aexit__":
            return True
        if name == "AsyncQueue.wait" and frame.f_globals["__name__"].startswith("langgraph."):
            # While LangGraph streams, this task waits for what the graph's other tasks write.
            return True
        if frame.f_globals is not vars(asyncio.tasks):
            continue
        variables = frame.f_locals
        # After its timeout, `wait` goes on without cancelling anything, so nobody would notice.
        if name == "_wait" and variables["timeout"] is None:
            futures = list(variables["fs"])
        elif name == "wait_for" and "waiter" in variables:
            # From Python 3.12 it awaits its argument directly.
            futures = [variables["fut"]]
        elif name.endswith("._wait_for_one"):
            futures = _left_in_as_completed(variables, others) or futures
    return all(_ends_with(future, others) for future in futures)


def _ends_with(future: asyncio.Future[Any] | None, tasks: Collection[Task]) -> bool:
    """Whether a future is done, or depends on nothing but some of these tasks."""
    if future is None:
        return False
    if future.done() or future in tasks:
        return True
    parts = getattr(future, "_children", None) or [
        variables["inner"]
        for variables in _closures_of_callbacks(future, "shield.<locals>._outer_done_callback")
    ]
    return bool(parts) and all(_ends_with(part, tasks) for part in parts)


def _left_in_as_completed(variables: Mapping[str, Any], tasks: Collection[Task]) -> list[Any]:
    """The futures that an `as_completed` with no timeout has yet to give."""
    if (iterator := variables.get("self")) is not None:
        return [] if iterator._timeout_handle else list(iterator._todo)
    # Before Python 3.13, only the callback that it adds to each future knows them.
    for task in tasks:
        for shared in _closures_of_callbacks(task, "as_completed.<locals>._on_completion"):
            if shared["done"] is variables["done"] and shared["timeout_handle"] is None:
                return list(shared["todo"])
    return []


def _closures_of_callbacks(future: asyncio.Future[Any], name: str) -> Iterator[Mapping[str, Any]]:
    for callback, _ in list(future._callbacks or ()):
        if getattr(callback, "__qualname__", "") == name:
            yield inspect.getclosurevars(callback).nonlocals


def frames_of(task: Task) -> Iterator[FrameType]:
    """The frames of a suspended task, outermost first."""
    awaitable: object = task.get_coro()
    while awaitable is not None:
        if type(awaitable).__name__.startswith("async_generator_a"):
            awaitable = _generator_behind(awaitable)
        if frame := getattr(awaitable, "cr_frame", None):
            yield frame
        awaitable = getattr(awaitable, "cr_await", None) or getattr(awaitable, "ag_await", None)


def _awaited_by(task: Task) -> asyncio.Future[Any] | None:
    return getattr(task, "_fut_waiter", None)


def _generator_behind(step: object) -> object:
    """The async generator whose `asend`, `athrow` or `aclose` gave this awaitable."""
    return next((each for each in gc.get_referents(step) if hasattr(each, "ag_await")), None)


def _attributes_of(cls: type) -> set[str]:
    # A class that is written in Python, as nest_asyncio's Task is, shows its attributes only in
    # the constructor that sets them.
    constructor = inspect.unwrap(inspect.getattr_static(cls, "__init__"))
    return {*dir(cls), *getattr(getattr(constructor, "__code__", None), "co_names", ())}


def _missing_internals() -> list[str]:
    async def numbers() -> AsyncGenerator[int]:
        yield 0

    generator = numbers()
    step: Any = generator.aclose()
    found = {
        "the generator of an `aclose`": type(step).__name__.startswith("async_generator_a")
        and _generator_behind(step) is generator,
        "tasks._GatheringFuture": "_children"
        in _attributes_of(getattr(asyncio.tasks, "_GatheringFuture", object)),
        "tasks._wait": hasattr(asyncio.tasks, "_wait"),
        "Task._fut_waiter": "_fut_waiter" in _attributes_of(asyncio.Task),
        "events._get_running_loop": hasattr(asyncio.events, "_get_running_loop"),
        "events._set_running_loop": hasattr(asyncio.events, "_set_running_loop"),
    }
    with contextlib.suppress(StopIteration):
        step.send(None)

    variable = contextvars.ContextVar[bool]("probe")
    context = contextvars.Context()
    context.run(variable.set, True)
    # This loop is never run, and opens no files.
    loop = asyncio.BaseEventLoop()
    try:
        timer = loop.call_later(1, tuple, context=context)
        found["BaseEventLoop._scheduled"] = timers_of(loop) == [timer]
        found["the context of a timer"] = bool(value_in(timer, variable))
    finally:
        loop.close()
    return [name for name, is_there in found.items() if not is_there]


if _missing := _missing_internals():
    raise ImportError(
        f"tercet cannot run on the asyncio of Python {platform.python_version()}, whose internals "
        f"have changed (it cannot find {', '.join(_missing)}). Upgrade tercet, or use trio."
    )
