"""Keeping a worker's lease while its event loop is too busy to, and naming a task that blocks it.

Otherwise an overloaded worker would lose its runs, which would overload the others in turn. A loop
that has stopped for good must lose them, so the thread here covers for only a few leases. If a
task is what blocks the loop, another worker would only repeat that task and block too. So the
cover then lasts for `limits.blocked_loop_seconds`, after which the task's run is held.
"""

from __future__ import annotations

import contextlib
import logging
import sys
import threading
import time
from typing import TYPE_CHECKING

import attrs
import trio

from tercet._dsl.context import CURRENT
from tercet._engine.aio.idle_probe import IdleProbe
from tercet._engine.state.messages import RunDetail
from tercet._engine.storage.access import StoreAccess
from tercet._engine.tasks.detached import RENEW_AGAIN
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._engine.tasks.task_state import TaskState
from tercet._errors import RunHeld, StoreError
from tercet._journal import codec
from tercet._limits import limits
from tercet._machine.frames import running_at
from tercet._machine.watchdog import is_debugged
from tercet.stores._protocol import Fence, Lease, Status, Update

if TYPE_CHECKING:
    import asyncio

_log = logging.getLogger("tercet")

#: Leases for which the loop may show no sign of life, unless a task is the cause.
_COVER = 3
_ADVICE = "Make it a plain `def` task, which runs in a thread, or await an async call."


class Heartbeat:
    #: trio's root task, or asyncio's loop. `start` sets it.
    _root: trio.lowlevel.Task | asyncio.AbstractEventLoop

    def __init__(self, access: StoreAccess, lease: Lease) -> None:
        #: When the loop last came round, and when it last had no renewal outstanding.
        self.alive = self.renewed = time.monotonic()
        self._access = access
        self._lease = lease
        self._stopped = threading.Event()

    def start(self) -> None:
        self.alive = self.renewed = time.monotonic()
        if self._access.loop.backend == "trio":
            root = trio.lowlevel.current_root_task()
            assert root is not None
            self._root = root
        else:
            self._root = sys.modules["asyncio"].get_running_loop()
        # One of trio's reusable daemon threads, since an engine may be open for one short call.
        trio.lowlevel.start_thread_soon(self._beat, lambda done: done.unwrap(), "tercet heartbeat")

    def loop_is_alive(self) -> float:
        """Called on the loop. Returns the monotonic time."""
        self.alive = time.monotonic()
        return self.alive

    def was_renewed(self, asked: float) -> None:
        self.renewed = asked

    def stop(self) -> None:
        self._stopped.set()

    def _beat(self) -> None:
        seconds = self._lease.seconds
        interval = seconds / 6
        # Intervals are counted, not timed, so that a frozen process is not taken for blocked.
        seen, intervals, is_held = (self.alive, self._blocker()), 0, False
        while not self._stopped.wait(interval):
            now = time.monotonic()
            is_late = now - self.alive > seconds / 3
            before, seen = seen, (self.alive, task_call := self._blocker() if is_late else None)
            intervals, is_held = (
                (intervals + 1, is_held) if seen == before and is_late else (0, False)
            )
            # The loop's own renewal reports a failing store.
            with contextlib.suppress(StoreError):
                if intervals == 2:
                    advice = f" {_ADVICE}" if task_call else ""
                    said = self._describe(task_call, now - self.alive)
                    _log.warning("%s\nNo run on this engine can go on meanwhile.%s", said, advice)
                is_due = intervals * interval >= limits.blocked_loop_seconds
                if task_call and is_due and not (is_held or is_debugged(self._access.loop.thread)):
                    self._hold(task_call, now - self.alive)
                    is_held = True
                is_covered = now - self.alive < _COVER * seconds or (task_call and not is_held)
                if is_covered and now - self.renewed > seconds / 3:
                    self._renew()

    def _renew(self) -> None:
        while True:
            with contextlib.suppress(StoreError):
                self._access.store.write([[self._lease]])
                return
            if self._stopped.wait(RENEW_AGAIN):
                return

    def _blocker(self) -> TaskState | None:
        """The task whose body the loop is executing."""
        context = IdleProbe(CURRENT).running_owner(self._root)
        return context.task_call if isinstance(context, TaskContext) else None

    def _describe(self, task_call: TaskState | None, seconds: float) -> str:
        who = "Code outside any task"
        if task_call is not None:
            who = f"Task {task_call.name!r} of {task_call.owner.row.id!r}"
        where = running_at(sys._current_frames().get(self._access.loop.thread))
        return f"{who} has blocked the event loop for {seconds:.1f} s, at {where}"

    def _hold(self, task_call: TaskState, seconds: float) -> None:
        access, row = self._access, task_call.owner.row
        cause = (
            f" (limits.blocked_loop_seconds): {self._describe(task_call, seconds)}"
            f"\n{_ADVICE} The task may yet have its effect. Call `run.retry()` to run it again."
        )
        error = RunHeld(f"Run {row.id!r} is held{cause}")
        if (stored := access.store.get([row.id]).get(row.id)) is not None:
            detail = attrs.evolve(RunDetail.of(stored), error=codec.dump_error(error)).dump()
            held = Update(row.id, Status.HELD, access.clock(), detail, stored.seen, release=True)
            if access.store.write([[Fence(row.id, row.owner, row.epoch), held]]) == [None]:
                _log.error("Run %r is held%s", row.id, cause)
