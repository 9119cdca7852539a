"""Noticing clean-up that cancellation has skipped.

In a cancelled scope every `await` raises `Cancelled`, in a `finally` block too. That is trio's
rule, but it surprises those who come from asyncio. So a durable call that clean-up code could not
start is reported: in the log, and in a note of the journal, which a replay does not compare.
"""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import logging
import sys
from collections.abc import Iterator
from types import CodeType, FrameType

import attrs
from trio.lowlevel import Task

from tercet._journal.codec import Json
from tercet._journal.commands import Command
from tercet._journal.entries import Entry
from tercet._machine.frames import is_users, quote, step_frames, user_frames

_log = logging.getLogger("tercet")
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_NOTE = "$skipped"
#: The kinds of call that have an effect.
_EFFECTS = ("task", "workflow", "send", "spawn", "cancel")


@attrs.frozen
class Dropped:
    """A durable call that was not started, because its caller had been cancelled."""

    command: Command
    #: The user's lines that led to it, outermost first.
    lines: list[tuple[FrameType, int]]
    #: Whether an exception was being handled, or a context manager was being left.
    is_unwinding: bool

    @classmethod
    def here(cls, command: Command, task: object) -> Dropped:
        """`task` is the running task of the loop."""
        # Frames that are not async are those of whoever started the loop.
        stack = [(frame, line) for frame, line in step_frames() if frame.f_code.co_flags & _ASYNC]
        is_unwinding = sys.exception() is not None or any(
            frame.f_code.co_name == "__aexit__" for frame, _ in stack
        )
        frames = [(frame, line) for frame, line in stack if is_users(frame)]
        # A branch of `gather` has no line of its own.
        while not frames and isinstance(task, Task) and task.parent_nursery is not None:
            task = task.parent_nursery.parent_task
            frames = user_frames(task)
        return cls(command, frames, is_unwinding)

    def is_cleanup(self) -> bool:
        """It reads source files, so workflow code must not call it."""
        if self.command.kind not in _EFFECTS or not self.lines:
            return False
        # A `finally` block that is entered with no exception shows only in the source.
        return self.is_unwinding or any(
            frame.f_code.co_name == "__aexit__" or line in _cleanup_lines(frame.f_code)
            for frame, line in self.lines
        )

    def describe(self) -> str:
        return f"{self.command.kind} {self.command.name} was not started, at {quote(self.lines)}"


def report(run_id: str, dropped: list[Dropped]) -> list[Json]:
    """Warn of those that were clean-up, once for each line, and return the notes to journal."""
    texts = dict.fromkeys(each.describe() for each in dropped if each.is_cleanup())
    for text in texts:
        _log.warning(
            "Run %r skipped clean-up: %s\nIts scope had been cancelled. To run it all the same, "
            "put it inside `with trio.CancelScope(shield=True):`, or anyio's in a task.",
            run_id,
            text,
        )
    return [{_NOTE: text} for text in texts]


def is_report(note: Json) -> bool:
    return type(note) is dict and type(note.get(_NOTE)) is str


def skipped_in(entry: Entry) -> Iterator[str]:
    return (note[_NOTE] for note in entry.notes if is_report(note))


@functools.lru_cache(256)
def _cleanup_lines(code: CodeType) -> frozenset[int]:
    """The lines of this function's `except` and `finally` blocks."""
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except (SyntaxError, ValueError):
        return frozenset()
    parts: list[ast.ExceptHandler | ast.stmt] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Try | ast.TryStar) and node.lineno >= code.co_firstlineno:
            parts += [*node.handlers, *node.finalbody]
    return frozenset(
        line for part in parts for line in range(part.lineno, (part.end_lineno or 0) + 1)
    )
