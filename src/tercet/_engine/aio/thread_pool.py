"""The crew: the threads on which the bodies of `def` tasks run.

Threads that are woken together only fight over the GIL. So one is summoned at a time, and summons
the next before it starts on a body. Bodies that block thus get a thread each, quick ones share a
few, and the loop is woken once for all that have ended meanwhile.
"""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable

from trio.lowlevel import start_thread_soon

from tercet._engine.aio.backend import Loop

Action = Callable[[], object]


class ThreadPool:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._waiting: deque[tuple[Action, Action]] = deque()
        self._ended: deque[Action] = deque()
        #: Held from when a thread is summoned until it arrives.
        self._summons = threading.Lock()
        self._will_report = False

    def start(self, body: Action, done: Action) -> None:
        """Call `body`, which must not raise, in a thread, and then `done` on the loop."""
        self._waiting.append((body, done))
        self._summon()

    def _summon(self) -> None:
        if self._summons.acquire(blocking=False):
            try:
                start_thread_soon(self._work, lambda result: result.unwrap())
            except RuntimeError:
                self._summons.release()
                raise

    def _work(self) -> None:
        self._summons.release()
        while True:
            try:
                body, done = self._waiting.popleft()
            except IndexError:
                return
            if self._waiting:
                # If the system has no thread to give, the rest wait for this one.
                with contextlib.suppress(RuntimeError):
                    self._summon()
            body()
            self._ended.append(done)
            if not self._will_report:
                self._will_report = True
                self._loop.call_soon(self._report)

    def _report(self) -> None:
        self._will_report = False
        while self._ended:
            self._ended.popleft()()
