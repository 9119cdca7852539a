"""A pool of threads for blocking functions, such as the bodies of `def` tasks.

Threads that are woken together only compete for the GIL. So the pool wakes one thread at a time,
and that thread wakes the next before it calls a function. Functions that block get a thread each,
and quick ones share a few. The loop is woken once for all the functions that have ended meanwhile.
"""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable

from trio.lowlevel import start_thread_soon

from tercet._dsl.loop import Loop

Action = Callable[[], object]


class ThreadPool:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._waiting: deque[tuple[Action, Action]] = deque()
        self._ended: deque[Action] = deque()
        #: Held from when a thread is asked for until it begins to run.
        self._waking = threading.Lock()
        self._will_report = False

    def start(self, body: Action, done: Action) -> None:
        """Call `body`, which must not raise, in a thread, and then `done` on the loop."""
        self._waiting.append((body, done))
        self._wake_thread()

    def _wake_thread(self) -> None:
        if self._waking.acquire(blocking=False):
            try:
                start_thread_soon(self._work, lambda result: result.unwrap())
            except RuntimeError:
                self._waking.release()
                raise

    def _work(self) -> None:
        self._waking.release()
        while True:
            try:
                body, done = self._waiting.popleft()
            except IndexError:
                return
            if self._waiting:
                # If the system has no thread to give, the remaining functions wait for this one.
                with contextlib.suppress(RuntimeError):
                    self._wake_thread()
            body()
            self._ended.append(done)
            if not self._will_report:
                self._will_report = True
                self._loop.call_soon(self._report)

    def _report(self) -> None:
        self._will_report = False
        while self._ended:
            self._ended.popleft()()
