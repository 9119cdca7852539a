"""Keeps a machine's step and the event loop that hosts it from seeing each other.

During a step this thread's trio runner, async library name, async generator hooks and asyncio loop
are the machine's. Ctrl-C waits for the step to end, since inside the workflow it would fire the
compensation code. A garbage collection may run the host's finalizers, so it gets the host's state.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` adds microseconds to make enums
import gc
import logging
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn, TypeVar

from sniffio import thread_local as library

from tercet._machine import watchdog
from tercet._machine.frames import not_durable
from tercet._machine.runner import run_context

T = TypeVar("T")
_State = tuple[dict[str, Any], str | None, tuple[Any, Any], Any]


class _NoLoop:
    """The running asyncio loop, as workflow code sees it."""

    def __getattr__(self, name: str) -> NoReturn:
        raise not_durable("used asyncio")


_NO_LOOP = _NoLoop()


class _Thread(threading.local):
    sandbox: Sandbox | None = None


_thread = _Thread()


def _swap(state: _State) -> _State:
    """Make `state` this thread's, and return what it replaced."""
    trio_state, name, hooks, loop = state
    context = run_context()
    asyncio = sys.modules.get("asyncio.events")
    old = (
        context.copy(),
        library.name,
        sys.get_asyncgen_hooks(),
        asyncio and asyncio._get_running_loop(),
    )
    context.clear()
    context.update(trio_state)
    library.name = name
    sys.set_asyncgen_hooks(*hooks)
    if asyncio:
        asyncio._set_running_loop(loop)
    return old


class Sandbox:
    def __init__(self, runner: object, first_iteration: Callable[[Any], None]) -> None:
        self._inside: _State = ({"runner": runner}, "trio", (first_iteration, None), _NO_LOOP)
        self._other: _State = self._inside
        self._interrupted = False
        #: Whether log records are dropped.
        self.muted = False

    def run(self, step: Callable[..., T], *args: Any, muted: bool = False) -> T:
        if muted:
            _install_muting()
        ident = threading.get_ident()
        handler = (
            _signal.getsignal(_signal.SIGINT) if ident == threading.main_thread().ident else None
        )
        if callable(handler):
            _signal.signal(_signal.SIGINT, self._defer)
        outer = _thread.sandbox
        self.muted = muted
        self._other = _swap(self._inside)
        _thread.sandbox = self
        try:
            watchdog.begin(ident)
            return step(*args)
        finally:
            watchdog.end(ident)
            _thread.sandbox = outer
            _swap(self._other)
            self._other = self._inside
            if callable(handler):
                _signal.signal(_signal.SIGINT, handler)
                if self._interrupted:
                    self._interrupted = False
                    handler(_signal.SIGINT, sys._getframe())

    def _defer(self, signum: int, frame: FrameType | None) -> None:
        if self._interrupted:
            raise watchdog.Stuck
        self._interrupted = True


def _around_collection(phase: str, info: dict[str, int]) -> None:
    if (sandbox := _thread.sandbox) is not None:
        sandbox._other = _swap(sandbox._other)


def _install_muting() -> None:
    make = logging.getLogRecordFactory()
    if hasattr(make, "mutes_replay"):
        return

    def make_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        if (sandbox := _thread.sandbox) is not None and sandbox.muted:
            # Below every handler's level. A filter would have to be added to each logger.
            record.levelno = -1
        return record

    make_record.mutes_replay = True  # type: ignore[attr-defined]
    logging.setLogRecordFactory(make_record)


gc.callbacks.append(_around_collection)
