"""Keeps a machine's step and the event loop that hosts it from seeing each other.

During a step this thread's trio runner, async library name, async generator hooks and asyncio loop
are the machine's. Ctrl-C waits for the step to end, since inside the workflow it would fire the
compensation code. A garbage collection may run the host's finalizers, so it gets the host's state.
The step's clock, chance and environment are those of the machine's `Ambient`.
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

from tercet._machine import (
    ambient,
    chance,
    clocks,
    effects,
    environment,
    gc_hooks,
    numpy_chance,
    watchdog,
)
from tercet._machine.frames import USE_TRIO, not_durable
from tercet._machine.runner import run_context

T = TypeVar("T")
_State = tuple[dict[str, Any], str | None, tuple[Any, Any], Any, ambient.Ambient | None]


class _NoLoop:
    """The running asyncio loop, as workflow code sees it."""

    def __getattr__(self, name: str) -> NoReturn:
        raise not_durable("used asyncio", advice=USE_TRIO)


_NO_LOOP = _NoLoop()


class _Thread(threading.local):
    #: Set from before a step changes anything until all of it is put back.
    host: _State | None = None
    #: What a garbage collection has displaced.
    paused: _State | None = None
    #: Whether log records are dropped.
    muted = False


_thread = _Thread()


def _capture() -> _State:
    asyncio = sys.modules.get("asyncio.events")
    # It may be half imported. An engine on asyncio has checked that the private functions used here
    # and in `_install` exist, by importing `_engine/aio/asyncio_internals.py`.
    loop = asyncio and hasattr(asyncio, "_get_running_loop") and asyncio._get_running_loop()
    hooks = sys.get_asyncgen_hooks()
    return run_context().copy(), library.name, hooks, loop or None, ambient.thread.ambient


def _install(state: _State) -> None:
    trio_state, library.name, hooks, loop, surroundings = state
    if surroundings is not ambient.thread.ambient:
        ambient.install(surroundings)
    context = run_context()
    context.clear()
    context.update(trio_state)
    sys.set_asyncgen_hooks(*hooks)
    if (asyncio := sys.modules.get("asyncio.events")) and hasattr(asyncio, "_set_running_loop"):
        asyncio._set_running_loop(loop)


class Sandbox:
    def __init__(
        self,
        trio_state: dict[str, Any],
        first_iteration: Callable[[Any], None],
        surroundings: ambient.Ambient,
    ) -> None:
        self._inside: _State = (trio_state, "trio", (first_iteration, None), _NO_LOOP, None)
        self._ambient = surroundings
        self._interrupts = 0

    def run(self, step: Callable[..., T], *args: Any, muted: bool = False) -> T:
        if muted:
            _install_muting()
        numpy_chance.notice()
        effects.notice_imports()
        ident = threading.get_ident()
        handler = (
            _signal.getsignal(_signal.SIGINT) if ident == threading.main_thread().ident else None
        )
        if callable(handler):
            _signal.signal(_signal.SIGINT, self._defer)
        gc_hooks.enable()
        thread = _thread
        outer, was_muted = thread.host, thread.muted
        thread.host = host = _capture()
        thread.muted = muted
        try:
            _install(self._inside)
            watchdog.begin(ident)
            return self._ambient.call(step, *args)
        finally:
            watchdog.end(ident)
            _install(host)
            thread.host, thread.muted = outer, was_muted
            if callable(handler):
                _signal.signal(_signal.SIGINT, handler)
                interrupts, self._interrupts = self._interrupts, 0
                if interrupts > 1:
                    # The workflow has seen an exception that no entry accounts for.
                    raise KeyboardInterrupt
                if interrupts:
                    handler(_signal.SIGINT, sys._getframe())

    def mute(self) -> None:
        """Drop log records for the rest of the step under way."""
        _install_muting()
        _thread.muted = True

    def _defer(self, signum: int, frame: FrameType | None) -> None:
        self._interrupts += 1
        if self._interrupts > 1 and frame is not None and frame.f_globals is not globals():
            raise watchdog.Stuck


@gc_hooks.where_enabled
def _before_collection(phase: str, info: dict[str, int]) -> None:
    thread = _thread
    if phase == "start" and (thread.host is not None or ambient.thread.ambient is not None):
        thread.paused = _capture()
        if thread.host is None:
            # A reducer is running for a reader, with no machine.
            ambient.install(None)
        else:
            _install(thread.host)
        # Any other callback is the host's too, even one that was added after ours.
        if gc.callbacks[-1] is not _after_collection:
            gc.callbacks.remove(_after_collection)
            gc.callbacks.append(_after_collection)


@gc_hooks.where_enabled
def _after_collection(phase: str, info: dict[str, int]) -> None:
    thread = _thread
    if phase == "stop" and thread.paused is not None:
        _install(thread.paused)
        thread.paused = None


def _install_muting() -> None:
    make = logging.getLogRecordFactory()
    if hasattr(make, "mutes_replay"):
        return

    def make_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        if _thread.muted and _thread.paused is None:
            # Below every handler's level. A filter would have to be added to each logger.
            record.levelno = -1
        return record

    make_record.mutes_replay = True  # type: ignore[attr-defined]
    logging.setLogRecordFactory(make_record)


gc.callbacks[:] = [_before_collection, *gc.callbacks, _after_collection]
# On import, because `clocks` has a longer search once `gc.freeze` has been called.
for _module in effects, clocks, chance, numpy_chance, environment:
    _module.install()
