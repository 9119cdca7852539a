"""Noticing clean-up that cancellation has skipped.

In a cancelled scope every `await` raises `Cancelled`, in a `finally` block too. That is trio's
rule, but it surprises those who come from asyncio. So a durable call that clean-up code could not
start is reported: in the log, and in a note of the journal, which a replay does not compare.
"""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
import linecache
import logging
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from types import CodeType, FrameType

import attrs
from trio import Cancelled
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
#: For a durable call from the thread of a cancelled `def` task: the `lines` and `is_unwinding` of
#: its `Dropped`, which the loop's own stack does not show.
_blocked_caller: ContextVar[tuple[list[tuple[FrameType, int]], bool] | None] = ContextVar(
    "tercet blocked caller", default=None
)


def note_blocking_call() -> None:
    """Call this in the thread of a cancelled `def` task, before it hands a call to the loop."""
    frames = [(frame, line) for frame, line in step_frames() if is_users(frame)]
    _blocked_caller.set((frames, sys.exception() is not None))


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
        if not frames and (caller := _blocked_caller.get()) is not None:
            return cls(command, *caller)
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


@attrs.frozen
class CutShort:
    """A cancellation that was raised at an `await` which is no durable call, such as a sleep."""

    error: BaseException

    def _lines(self) -> list[tuple[FrameType, int]]:
        """The lines of clean-up that the error has left with another `await` still to come."""
        return [
            (frame, line)
            for frame, line in traceback.walk_tb(self.error.__traceback__)
            if is_users(frame) and line in _lines_before_an_await(frame.f_code)
        ]

    def is_cleanup(self) -> bool:
        return bool(self._lines())

    def describe(self) -> str:
        return f"the rest of the block did not run, after {quote(self._lines())}"


def cut_short(errors: list[BaseException], besides: CodeType) -> Iterator[CutShort]:
    """The cancellations among these errors, except those that were raised inside `besides`."""
    for error in errors:
        codes = (frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
        if isinstance(error, Cancelled) and besides not in codes:
            yield CutShort(error)


def report(run_id: str, dropped: Sequence[Dropped | CutShort]) -> list[Json]:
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


def _cleanup_blocks(code: CodeType) -> list[list[ast.stmt]]:
    """The bodies of this function's `except` and `finally` blocks."""
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    # Python 3.11.7, for one, can raise `SystemError` if another thread is parsing too.
    except (SyntaxError, ValueError, SystemError):
        return []
    blocks = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Try | ast.TryStar) and node.lineno >= code.co_firstlineno:
            blocks += [*(handler.body for handler in node.handlers), node.finalbody]
    return blocks


def _lines_of(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or 0) + 1)


@functools.lru_cache(256)
def _cleanup_lines(code: CodeType) -> frozenset[int]:
    statements = itertools.chain.from_iterable(_cleanup_blocks(code))
    return frozenset(line for statement in statements for line in _lines_of(statement))


@functools.lru_cache(256)
def _lines_before_an_await(code: CodeType) -> frozenset[int]:
    """The lines of clean-up at which a cancellation skips a later `await` of the same block."""
    lines: set[int] = set()
    for block in _cleanup_blocks(code):
        nodes = [node for statement in block for node in ast.walk(statement)]
        last = max((node.lineno for node in nodes if isinstance(node, ast.Await)), default=0)
        before = {line for statement in block for line in _lines_of(statement) if line < last}
        # A `with` statement may be a timeout of the block's own, which catches its cancellation.
        lines |= before.difference(*(_lines_of(n) for n in nodes if isinstance(n, ast.With)))
    return frozenset(lines)
