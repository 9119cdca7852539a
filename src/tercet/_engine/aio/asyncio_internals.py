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
from collections.abc import AsyncGenerator
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Task: TypeAlias = "asyncio.Task[Any]"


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
    """The loop's pending timers, or None for a loop that hides them, as uvloop does."""
    timers = getattr(loop, "_scheduled", None)
    return None if timers is None else [timer for timer in list(timers) if not timer.cancelled()]


def is_blocked(task: Task) -> bool:
    """False for a task that is running or is about to, such as one that was just cancelled."""
    future = _awaited_by(task)
    return future is not None and not future.done()


def awaits_a_task(task: Task) -> bool:
    return hasattr(_awaited_by(task), "get_coro")


def waits_for_children(task: Task) -> bool:
    """Whether a task is in `asyncio.gather`, or at the end of asyncio's or anyio's task group."""
    if type(_awaited_by(task)).__name__ == "_GatheringFuture":
        return True
    awaitable: object = task.get_coro()
    while awaitable is not None:
        if type(awaitable).__name__.startswith("async_generator_a"):
            awaitable = _generator_behind(awaitable)
        if getattr(awaitable, "__qualname__", "") == "TaskGroup.__aexit__":
            return True
        awaitable = getattr(awaitable, "cr_await", None) or getattr(awaitable, "ag_await", None)
    return False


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
        "tasks._GatheringFuture": hasattr(asyncio.tasks, "_GatheringFuture"),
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
