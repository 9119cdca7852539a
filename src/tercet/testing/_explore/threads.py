"""Telling what other threads are doing, from the instruction at which each one is."""

from __future__ import annotations

import dis
import functools
import os
import sys
import threading
import traceback
from collections.abc import Container
from types import CodeType, FrameType

from tercet._dsl import bridge

#: A thread whose innermost frame is in one of these modules waits for its pool to give it work.
_POOLS = "concurrent.futures.thread", "trio._core._thread_cache"
_ACQUIRING = {"acquire", "__enter__"}


@functools.lru_cache(256)
def _acquires(code: CodeType, offset: int) -> bool:
    """Whether the instruction at `offset` enters a `with` block, or is an `acquire()`."""
    done = [each for each in dis.get_instructions(code) if each.offset <= offset]
    if done[-1].opname == "BEFORE_WITH":
        return True
    # A call with arguments, such as a timeout, would have loaded those last.
    loaded = [each for each in done if each.opname not in ("PRECALL", "CALL")][-1]
    return loaded is not done[-1] and bool(_ACQUIRING & {*loaded.argrepr.split()})


def _is_blocked(frame: FrameType) -> bool:
    return _acquires(frame.f_code, max(frame.f_lasti, 0))


def thread_wait(thread: int, *, only_locks: bool = False) -> str | None:
    """Where a thread waits for another with no timeout, if it does so in the user's code."""
    frame = sys._current_frames().get(thread)
    if frame is None or not _is_blocked(frame):
        return None
    calls = []
    while frame.f_globals["__name__"] == "threading" and frame.f_back is not None:
        calls.append(frame.f_code.co_qualname)
        frame = frame.f_back
    is_lock = "Condition.wait" not in calls or "Semaphore.acquire" in calls
    if (only_locks and not is_lock) or frame.f_globals["__name__"].startswith("tercet."):
        return None
    where = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
    return f"{'Lock.acquire' if is_lock else calls[-1]} at {where}"


def lock_wait(thread: int) -> str | None:
    """A wait for an event, a queue or a future does not count, since real work often ends so."""
    return thread_wait(thread, only_locks=True)


def body_threads() -> dict[int, bool]:
    """The threads that `def` bodies have, and whether each can go on without the event loop."""
    return {
        thread: not (_is_blocked(frame) or frame.f_globals["__name__"] == bridge.__name__)
        for thread, frame in sys._current_frames().items()
        if any(it.f_code.co_qualname == "Body._in_thread" for it, _ in traceback.walk_stack(frame))
    }


def _busy_threads() -> list[threading.Thread]:
    """The threads that are not tercet's, and may go on without being woken by another."""
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    return [
        thread
        for thread in threading.enumerate()
        if (frame := frames.get(thread.ident or 0)) and not thread.name.startswith("tercet")
        if not (frame.f_globals["__name__"] in _POOLS or _is_blocked(frame))
    ]


class OtherThreads:
    """The threads that have been set to work since this was made."""

    def __init__(self) -> None:
        self._busy_before = _busy_threads()

    def at_work(self, but: Container[int | None]) -> str | None:
        """The name of one that is at work now, apart from those with these ids."""
        busy = (each for each in _busy_threads() if each not in self._busy_before)
        return next((f"the thread {each.name!r}" for each in busy if each.ident not in but), None)
