"""Interrupts workflow code that computes for `limits.blocked_seconds` without an `await`.

Such a loop would otherwise stop every run on its engine. One thread watches all machines. It starts
with a step and leaves once there have been none for a moment.
"""

from __future__ import annotations

import itertools
import os
import sys
import threading
import time
import traceback

from tercet._limits import limits
from tercet._machine.frames import running_at

DEBUGGERS = ("bdb", "pdb", "_pydevd", "pydevd", "debugpy")


class Stuck(BaseException):
    """Raised in workflow code that does not come to an `await`."""


_numbers = itertools.count()
#: For each thread that is inside a step, a number that changes as it makes progress.
_stepping: dict[int, int] = {}
#: The threads interrupted during their current step, and the line that each was at.
struck: dict[int, str] = {}
_lock = threading.Lock()
_watching = False


def begin(ident: int) -> None:
    global _watching
    _stepping[ident] = next(_numbers)
    if not _watching:
        with _lock:
            if not _watching:
                _watching = True
                threading.Thread(target=_watch, name="tercet watchdog", daemon=True).start()


def end(ident: int) -> None:
    """Called by the thread itself."""
    with _lock:
        _stepping.pop(ident, None)
        if ident in struck:
            del struck[ident]
            # `Stuck` may be pending, so one is raised and caught. To withdraw it would leave
            # Python 3.11 in a state where any profiler or tracer spins for ever.
            try:
                _raise_in(ident, Stuck)
                while True:
                    pass
            except Stuck:
                pass


def _raise_in(ident: int, error: type[BaseException]) -> None:
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(error))


def is_debugged(ident: int) -> bool:
    frame = sys._current_frames().get(ident)
    modules = (str(each.f_globals.get("__name__")) for each, _ in traceback.walk_stack(frame))
    return any(module.startswith(DEBUGGERS) for module in modules)


def _watch() -> None:
    global _watching
    # Naps are counted, not timed, so that a process that was frozen is not taken for stuck.
    stalled: dict[tuple[int, int], float] = {}
    while True:
        nap = min(0.5, limits.blocked_seconds / 4)
        before = next(_numbers)
        time.sleep(nap)
        with _lock:
            # Cleared first: a step that begins now either is seen below or starts a new thread.
            _watching = False
            if not _stepping and next(_numbers) == before + 1:
                return
            _watching = True
            stalled = {step: stalled.get(step, -nap) + nap for step in list(_stepping.items())}
            for step, seconds in stalled.items():
                if is_debugged(step[0]):
                    stalled[step] = 0
                elif seconds >= limits.blocked_seconds:
                    struck[step[0]] = running_at(sys._current_frames().get(step[0]))
                    _raise_in(step[0], Stuck)


def _forget_after_fork() -> None:
    global _lock, _watching
    _lock, _watching = threading.Lock(), False
    # A new thread may be given the identity of one that was in a step in the parent.
    _stepping.clear()
    struck.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
