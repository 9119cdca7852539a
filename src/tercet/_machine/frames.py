"""Finding the user's own lines among the frames of trio and tercet, for error messages."""

from __future__ import annotations

import itertools
import linecache
import sys
import traceback
from collections.abc import Iterable
from types import FrameType

from trio.lowlevel import Task

from tercet._errors import NotDurableError, UsageError
from tercet._machine.ambient import Ambient, thread

_PLUMBING = {"trio", "anyio", "tercet", "outcome", *sys.stdlib_module_names}
USE_TRIO = " To sleep or to do things at once, use `trio.sleep`, `tercet.gather` or a nursery."


def is_users(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _PLUMBING


def users_module() -> str:
    """The name of the module whose code has called tercet."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if is_users(frame))
    return next((str(frame.f_globals.get("__name__")) for frame in frames), "")


def user_frames(task: Task) -> list[tuple[FrameType, int]]:
    """Where a blocked task stands, outermost frame first."""
    return [(frame, line) for frame, line in task.iter_await_frames() if is_users(frame)]


def quote(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The innermost line that is the user's own rather than an installed library's."""
    own = [(frame.f_code, line) for frame, line in frames if is_users(frame)]
    own = [pair for pair in own if "site-packages" not in pair[0].co_filename] or own
    if not own:
        return ""
    code, line = own[-1]
    source = linecache.getline(code.co_filename, line).strip()
    return f"{code.co_filename}:{line}, in {code.co_name}: {source}"


def location(task: Task) -> str:
    """The line at which a task is blocked, or else the one at which its parent is."""
    while not (found := quote(task.iter_await_frames())) and task.parent_nursery is not None:
        task = task.parent_nursery.parent_task
    return found or "an unknown line"


def step_frames(frame: FrameType | None = None) -> list[tuple[FrameType, int]]:
    """The frames of the step under way, from the outermost to `frame` or else to this one."""
    stack = traceback.walk_stack(frame or sys._getframe())
    return list(itertools.takewhile(lambda each: not _is_sandbox(each[0]), stack))[::-1]


def _is_sandbox(frame: FrameType) -> bool:
    return frame.f_code is Ambient.call.__code__


def running_at(frame: FrameType | None = None) -> str:
    return quote(step_frames(frame)) or "an unknown line"


def not_durable(did: str, blocked: Task | None = None, advice: str = "") -> BaseException:
    """Report a broken rule to the machine, and return the exception that stops the code."""
    where = running_at() if blocked is None else location(blocked)
    error = NotDurableError(
        f"Workflow code {did}, which a replay could not repeat.\n  at {where}\n"
        f"Move it into a @task, and await the task.{advice}"
    )
    return error if thread.ambient is None else thread.ambient.run.stop(error)


def misuse(message: str) -> BaseException:
    """Return a `UsageError` to raise. In workflow code it holds the run, as a broken rule does."""
    ambient = thread.ambient
    if ambient is None or ambient.run.tolerates:
        return UsageError(message)
    return ambient.run.stop(UsageError(f"{message}\n  at {running_at()}"))


def explain_sharing(error: BaseException) -> None:
    """Add the cause to the bare `AssertionError` of waking a task that another runner owns."""
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            explain_sharing(member)
    elif type(error) is AssertionError and error.__traceback__ is not None:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_name == "reschedule" and not is_users(frame):
            error.add_note(
                "A workflow's trio locks, events and memory channels cannot be shared with tasks "
                "or other runs, since a replay could not repeat what those did. Use a "
                "`tercet.Channel` to signal, and a `tercet.Limit` to bound concurrency."
            )
