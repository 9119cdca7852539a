"""A pool of threads for blocking functions, such as the bodies of `def` tasks.

Threads that are woken together only compete for the GIL. So the pool wakes one thread at a time,
and that thread wakes the next before it calls a function. Functions that block get a thread each,
and quick ones share a few. The loop is woken once for all the functions that have ended meanwhile.

Waking the loop costs more than a quick function does. So a loop that has no other work may block
for a moment instead, as long as the functions have been quick.
"""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections import deque
from collections.abc import Callable

from trio.lowlevel import enable_ki_protection, start_thread_soon

from tercet._dsl.loop import Loop

Action = Callable[[], object]

#: The longest that the loop blocks for a function, in seconds.
_QUICK = 0.001


class ThreadPool:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._waiting: deque[tuple[Action, Action]] = deque()
        self._ended: deque[Action] = deque()
        #: Held from when a thread is asked for until it begins to run.
        self._waking = threading.Lock()
        self._will_report = False
        #: Whether the last function to end was quick.
        self._was_quick = False
        #: Set while the loop blocks.
        self._unblocked: queue.SimpleQueue[None] | None = None

    # A Ctrl-C that ended the wait would lose the function's result.
    @enable_ki_protection
    def start(self, body: Action, done: Action, may_block: bool) -> None:
        """Call `body`, which must not raise, in a thread, and then `done` on the loop."""
        self._waiting.append((body, done))
        if not (may_block and self._was_quick):
            self._wake_thread()
            return
        self._unblocked = unblocked = queue.SimpleQueue[None]()
        try:
            self._wake_thread()
            unblocked.get(timeout=_QUICK)
        except queue.Empty:
            self._was_quick = False
        finally:
            self._unblocked = None
            self._report()

    def unblock(self) -> bool:
        """From any thread: let the loop go on. False if it was not blocked."""
        if (unblocked := self._unblocked) is not None:
            unblocked.put(None)
        return unblocked is not None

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
            began = time.monotonic()
            body()
            self._was_quick = time.monotonic() - began < _QUICK / 2
            self._ended.append(done)
            if not (self.unblock() or self._will_report):
                self._will_report = True
                self._loop.call_soon(self._report)

    def _report(self) -> None:
        self._will_report = False
        while self._ended:
            self._ended.popleft()()
