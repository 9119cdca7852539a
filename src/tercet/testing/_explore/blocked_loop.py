"""Ending a wait that blocks the event loop, when only a paused body could end it.

No step can be taken while the loop's thread waits, as for a `threading.Lock`. A thread watches for
that, and has a signal raise an error there. Only the main thread takes signals, and none of this
kind on Windows, so elsewhere the error can only be logged.
"""

from __future__ import annotations

import contextlib
import logging
import signal
import sys
import threading
from collections.abc import Iterator
from types import FrameType

from tercet._dsl.context import CURRENT
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._errors import UsageError
from tercet._machine.watchdog import is_debugged
from tercet.testing._explore.threads import OtherThreads, body_threads, lock_wait, thread_wait

#: The seconds between two looks at the loop's thread, and how many must find it in the same wait.
INTERVAL, _LOOKS = 0.1, 10


class BlockedLoop:
    #: Set once a wait has been interrupted. The code that waited may have caught it.
    error: UsageError | None = None

    def __init__(self, others: OtherThreads) -> None:
        self._others = others
        self._thread = threading.get_ident()
        self._wait: str | None = None

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        over = threading.Event()
        can_signal = sys.platform != "win32" and self._thread == threading.main_thread().ident
        name = "tercet explore"
        watcher = threading.Thread(target=self._watch, args=(over, can_signal), name=name)
        with contextlib.ExitStack() as stack:
            if can_signal:
                usual = signal.signal(signal.SIGURG, self._interrupt)
                stack.callback(signal.signal, signal.SIGURG, usual or signal.SIG_DFL)
            watcher.start()
            stack.callback(watcher.join)
            stack.callback(over.set)
            yield

    def _watch(self, over: threading.Event, can_signal: bool) -> None:
        last, looks = None, 0
        while not over.wait(INTERVAL):
            wait = self._hopeless_wait()
            seen = wait and (wait, sys._current_frames()[self._thread])
            last, looks = seen, looks + 1 if seen and seen == last else 0
            if wait and looks == _LOOKS:
                self._wait = wait
                if can_signal:
                    signal.pthread_kill(self._thread, signal.SIGURG)
                    looks = 0
                else:
                    logging.getLogger("tercet").error("%s", _explain("Code", wait))

    def _hopeless_wait(self) -> str | None:
        """Where the loop's thread waits, if no thread is at work that might end that."""
        if (wait := thread_wait(self._thread)) is None or is_debugged(self._thread):
            return None
        bodies = body_threads()
        if any(bodies.values()) or self._others.at_work({*bodies, self._thread}):
            return None
        # Real work often ends in an event or a future, so those count only beside a paused body.
        return wait if bodies or lock_wait(self._thread) else None

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        wait, self._wait = self._wait, None
        if wait is not None:
            context = CURRENT.get(None)
            who = f"Task {context.task_call.name!r}" if isinstance(context, TaskContext) else "Code"
            self.error = self.error or UsageError(_explain(who, wait))
            raise RuntimeError(_explain(who, wait))


def _explain(who: str, wait: str) -> str:
    return (
        f"{who} blocks the event loop, in {wait}, so explore cannot let the task that it waits for "
        "go on. A worker would hang too, if that task holds a lock while it awaits or calls a "
        "task. Wait in a `def` task, which has a thread of its own, or use an async lock or event."
    )
