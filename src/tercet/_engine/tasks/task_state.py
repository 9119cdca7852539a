"""What a task call is doing at this moment, and the thread and the limit slot that it holds.

A body is *waiting* when it does nothing but wait for its own durable calls. It then gives up its
slot and its thread, and its run can become idle.

A body *lags* when it is handed outcomes that happened some time ago, as after downtime. The run
holds back its timers until the body has caught up, so that downtime changes no race.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeAlias

import outcome

from tercet._dsl.primitives import CancelScope, Semaphore
from tercet._dsl.tasks import Task
from tercet._engine.state.published import merged
from tercet._engine.storage.access import StoreAccess
from tercet._engine.tasks.cleanup_rerun import CleanupRerun
from tercet._engine.tasks.events import Caller
from tercet._engine.tasks.limiter import Limiter
from tercet._engine.tasks.owner import AttemptOwner, Tracker
from tercet._journal.codec import Json
from tercet._journal.commands import RunTask, digest
from tercet._journal.payloads import Publication

#: Stops waiting for a body that is in a thread or on an executor. If the body has not begun, it
#: never will, and this returns None. Otherwise it returns a future of the body's value or error,
#: whose result is None if the task has to run again.
Detach: TypeAlias = Callable[[], "Future[outcome.Outcome[Any] | None] | None"]

#: The most seconds for which timers are held back for a body that lags.
_CATCH_UP = 5.0
#: A body that is less than this many seconds behind the clock does not lag.
SLACK = 0.05


class TaskState:
    """The part of a `TaskCall` that its body, and the code that runs the body, can use."""

    #: Whether the attempt is waiting for a slot in its limit.
    queued = False
    has_slot = False
    is_waiting = False
    #: Whether the call was cancelled while it was in doubt, which has yet to take effect.
    is_cancel_due = False
    #: Whether the attempt has been cancelled only because the run's caller has left.
    is_leaving = False
    #: Set if the call was cancelled before a crash, and its body runs again only to clean up.
    rerun: CleanupRerun | None = None
    #: Set while the body is in a thread or on an executor.
    detach: Detach | None = None
    #: Once the body is detached: what it has published since, to be journaled with its outcome.
    late_publication: Publication | None = None
    _cancelled = _is_paused = False
    _has_thread = False
    _limiter: Limiter | None = None
    #: The shielded scope of `unless_stopped`.
    _shield: CancelScope | None = None
    #: Seconds behind the clock, and the loop's time at which that stops counting.
    _lag = _lag_ends = 0.0
    #: The loop's time before which the body is not to be taken for waiting.
    _active_until = 0.0

    def __init__(
        self,
        owner: AttemptOwner,
        tracker: Tracker,
        access: StoreAccess,
        threads: Semaphore,
        call_id: str,
        command: RunTask,
        resumed: bool,
    ) -> None:
        """`threads` is the semaphore that bounds how many `def` tasks run at once."""
        self.owner = owner
        self.access = access
        self.id = call_id
        self.task: Task[..., Any] = command.target
        self.name = command.name
        self.is_transaction: bool = getattr(self.task, "_is_transaction", False)
        self.scope = command.scope(call_id)
        #: Whether this attempt may have been under way before, in another process.
        self.resumed = resumed
        #: Whether that attempt may have committed a transaction. The caller must be told if it did,
        #: so the call is not cancelled until this attempt has found out. A `rerun` sets it too.
        self.is_in_doubt = resumed and self.is_transaction
        self._tracker = tracker
        self._threads = threads
        self._command = command
        self._callers: set[Caller] = set()

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled

    @property
    def is_for_a_body(self) -> bool:
        return self._tracker.is_for_a_body(self.id)

    @functools.cached_property
    def key(self) -> str:
        """The idempotency key."""
        # If a crash loses the end of the journal, a call with other arguments may get this id.
        arguments = self._command.fingerprint() if self.task.key is None else ""
        seed = self.owner.call_records.seed_for(self.scope)
        return digest(seed, self.scope, self.name, arguments, size=16)

    def write_failure_note(self) -> Json:
        return self._command.write_failure_note(self)

    # Being stopped.

    def cancel(self) -> None:
        raise NotImplementedError

    def end_doubt(self) -> None:
        self.is_in_doubt = False
        if self.is_cancel_due:
            self.cancel()

    def keep_if_detached(self, change: Publication) -> bool:
        """From any thread."""
        if self.late_publication is None:
            return False
        self.late_publication = merged(self.late_publication, change)
        return True

    def set_detach(self, detach: Detach | None) -> None:
        self.detach = detach

    def add_caller(self, caller: Caller) -> None:
        """Have this caller resumed if the run stops."""
        self._callers.add(caller)

    def remove_caller(self, caller: Caller) -> None:
        self._callers.discard(caller)

    async def unless_stopped(self, wait: Callable[[], Awaitable[object]]) -> None:
        """Wait even if the call is cancelled, but give up if the run leaves this process."""
        loop = self.access.loop
        if not (self.owner.lifecycle.is_stopped or loop.group.cancel_scope.cancel_called):
            with loop.library.CancelScope(shield=True) as self._shield:
                await wait()

    def stop(self) -> None:
        if self._shield is not None:
            self._shield.cancel()
        for caller in self._callers:
            caller.resume()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Within this block the attempt has nothing to finish, so a stopping worker won't wait."""
        self._is_paused = True
        # The body may be in another thread.
        self.access.loop.call_soon(self.owner.wake)
        try:
            yield
        finally:
            self._is_paused = False

    # Its thread, and its slot in a limit.

    async def take_thread(self) -> None:
        if not self._has_thread:
            if self._threads.value:
                self._threads.acquire_nowait()
            else:
                await self._threads.acquire()
            self._has_thread = True

    def give_up_thread(self) -> None:
        if self._has_thread:
            self._has_thread = False
            self._threads.release()

    async def _take_slot(self, resuming: bool) -> None:
        assert self._limiter is not None
        self.queued = True
        self.owner.wake()
        try:
            await self._limiter.acquire(resuming)
        finally:
            self.queued = False
        self.has_slot = True

    def give_up_slot(self) -> None:
        if self.has_slot and self._limiter is not None:
            self.has_slot = False
            self._limiter.release()

    async def take_back_slot(self) -> None:
        if self._limiter is not None and not (self.has_slot or self.queued):
            # The nested call's outcome must not be lost to a cancellation that comes now.
            with contextlib.suppress(self.access.loop.cancelled):
                await self._take_slot(resuming=True)

    # Waiting and lagging.

    def _set_waiting(self, is_waiting: bool) -> None:
        self.is_waiting = is_waiting
        self.access.driver.count_executing(-1 if is_waiting else 1)
        self._tracker.waiting_changed(self.id, is_waiting)

    def mark_active(self, lag: float | None = None, at_least: float = 0) -> None:
        """The body has something to do. With `lag`, it is that many seconds behind the clock.

        It counts as active for `at_least` seconds, for news that takes a moment to reach it.
        """
        if at_least:
            self._active_until = self.access.loop.time() + at_least
        if self.is_waiting:
            self._set_waiting(False)
        if lag is not None:
            self._tracker.fell_behind(self.id)
            self._lag, self._lag_ends = lag, self.access.loop.time() + _CATCH_UP

    @property
    def lag(self) -> float:
        return self._lag and (self._lag if self.access.loop.time() < self._lag_ends else 0)

    @property
    def is_behind(self) -> bool:
        return self.lag > 0 and not self.is_waiting

    def time(self) -> float:
        """The time that the body would have reached if there had been no downtime."""
        return self.access.clock() - (self._lag and self.lag)
