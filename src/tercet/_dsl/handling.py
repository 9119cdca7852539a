"""The exception that a task's body is handling as it makes a durable call.

Such a call comes from an `except` or `finally` block, so it may be undoing the body's earlier work.
"""

from __future__ import annotations

import contextvars
import inspect
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from tercet._errors import UsageError

T = TypeVar("T")

#: A body's context and the exception that it is handling, where another task makes its call.
HANDLED: contextvars.ContextVar[tuple[object, BaseException] | None] = contextvars.ContextVar(
    "tercet handled", default=None
)
#: The attribute of an exception that only pauses a body. It holds the `id` of that body's context.
PAUSES = "_pauses"
_NOT_RETRIED = (
    " as it failed. It is not retried, since a retry would rely on work that may have been undone."
)
_IS_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def handled_in(context: object) -> BaseException | None:
    """From async code that is making a call for the body with this context."""
    error = sys.exception()
    # One that a plain function is handling comes from the code that started the event loop.
    if (
        error is not None
        and (at := error.__traceback__)
        and at.tb_frame.f_code.co_flags & _IS_ASYNC
    ):
        return error
    passed = HANDLED.get()
    return passed[1] if passed is not None and passed[0] is context else None


def with_handled(
    context: object, call: Callable[[], Coroutine[Any, Any, T]]
) -> Coroutine[Any, Any, T]:
    """`call()`, which knows what is being handled now, even if `asyncio.gather` awaits it."""
    if (handled := handled_in(context)) is None:
        return call()

    async def passing_on() -> T:
        outer = HANDLED.get()
        HANDLED.set((context, handled))
        try:
            return await call()
        finally:
            HANDLED.set(outer)

    return passing_on()


def led_to(earlier: BaseException, error: BaseException) -> bool:
    """Whether `error` is that exception, holds it, or was raised while it was being handled."""
    return any(each is earlier for each in _within(error))


def refuse_if_pausing(context: object, handled: BaseException, what: str) -> None:
    if any(vars(each).get(PAUSES) == id(context) for each in _within(handled)):
        raise UsageError(
            f"A node called {what} while `interrupt()` was pausing it. That function pauses by "
            "raising, so `finally` blocks and context managers run before anyone has answered. "
            "To clean up after a failure, use `except Exception:`, which lets a pause pass. Or "
            "call `interrupt()` in a node of its own, or wait with `await tercet.ask(...)`, which "
            "does not raise."
        ) from handled


def note_clean_up(error: BaseException, task: str, work: str, clean_up: str) -> None:
    """Say on the error that has ended a body why nothing may retry that body."""
    error.add_note(f"Task {task!r} had finished {work}, and then called {clean_up}{_NOT_RETRIED}")


def clean_up_note(error: BaseException) -> str | None:
    """What `note_clean_up` has said of this error, or of one that led to it."""
    notes = (note for each in _within(error) for note in getattr(each, "__notes__", ()))
    return next((note for note in notes if str(note).endswith(_NOT_RETRIED)), None)


def _within(error: BaseException) -> list[BaseException]:
    found, seen = [error], {id(error)}
    for each in found:
        parts = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        for other in (*parts, each.__cause__, each.__context__):
            if other is not None and id(other) not in seen:
                seen.add(id(other))
                found.append(other)
    return found
