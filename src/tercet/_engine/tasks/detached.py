"""Detached bodies: those that still work in a thread or on an executor when their run stops here.

They cannot be interrupted, so freeing the run would let another worker repeat them meanwhile. The
run therefore keeps its owner until they end, and their outcomes are journaled for the next owner.
While the engine is open, `LoadedRun` sees to that. Afterwards a `LeaseKeeper` does, in a thread.
It does the same for a run whose last commits have failed, which another worker would also repeat.
"""

from __future__ import annotations

import atexit
import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeAlias

import attrs

from tercet._engine.state.published import Published, changes_in
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.journals import read_journal
from tercet._errors import JournalError, RunNotFound, StoreError
from tercet._journal import rewind
from tercet._journal.codec import Json
from tercet._journal.entries import Entry, Kind, seal
from tercet._journal.payloads import PUBLISHED, Publication
from tercet.stores._protocol import (
    Append,
    Fence,
    Lease,
    Operation,
    Retire,
    RunRow,
    Status,
    Store,
    Update,
)

_log = logging.getLogger("tercet")

#: The time, kind and data of a late outcome. A detached body's also has what it has published
#: since its run stopped. None if the task has to run again.
LateOutcome: TypeAlias = tuple[float, Kind, Json] | tuple[float, Kind, Json, Publication] | None

#: Seconds that a process is given to end, before others take the runs that it frees as it exits.
_EXITING = 1.0
#: Seconds after which a renewal of a lease that has failed is tried again. Once the store works,
#: other workers wait only a second or two before they take the runs. See `OutageGrace`.
RENEW_AGAIN = 0.2
#: A store that cannot even be read this many times in a row is taken to be closed.
_FAILED_READS = 10


@attrs.frozen
class PendingRelease:
    """A run that is to be freed by `update` once its detached bodies have ended."""

    update: Update
    #: By call id. A future is cancelled if nobody is to wait for it any longer.
    bodies: dict[str, Future[LateOutcome]]

    @property
    def is_ready(self) -> bool:
        return all(future.done() for future in self.bodies.values())

    def conclude(self, seq: int, cursor: int, now: float) -> tuple[list[Entry], Update]:
        """The entries for the outcomes so far, and the update that goes with them."""
        entries: list[Entry] = []

        def add(kind: Kind, at: float, call: str, data: Json) -> None:
            place = len(entries)
            entries.append(Entry(seq + place, kind, min(at, now), now, cursor + place, call, data))

        for call, future in self.bodies.items():
            if future.done() and not future.cancelled() and (late := future.result()):
                at, kind, data = late[:3]
                if len(late) == 4 and late[3]:
                    add(Kind.PUBLISHED, at, "", None)
                    entries[-1].notes.append({PUBLISHED: late[3]})
                add(kind, at, call, data)
                if rewind.feeds_machine(entries[-1]):
                    # No machine is here to say which calls follow, so the next owner applies it.
                    add(Kind.HELD, now, "", rewind.redo(entries[-1]).dump() | {"late": True})
        update = attrs.evolve(self.update, at=now)
        if entries and update.status is Status.WAITING:
            update = attrs.evolve(update, status=Status.PENDING, wake_at=now)
        return entries, update


@attrs.frozen(eq=False)
class RetainedRun:
    """A run that keeps its owner after the engine has closed."""

    row: RunRow
    release: PendingRelease
    #: The number and the cursor of the run's next entry.
    place: tuple[int, int]
    #: Commits what the engine could not, if anything. It may raise `StoreError`.
    commit_unsaved: Callable[[Store], None]


class LeaseKeeper:
    """Renews the lease of a worker whose engine has closed, and frees each run when it can."""

    def __init__(
        self, store: Store, lease: Lease, clock: Callable[[], float], runs: list[RetainedRun]
    ) -> None:
        self.store = store
        self._closes_store = False
        self._lease = lease
        self._clock = clock
        self._runs = runs
        self._news = threading.Event()
        self._writing = threading.Lock()
        self._exiting = False
        self._thread = threading.Thread(target=self._keep, name="tercet lease keeper", daemon=True)

    def start(self) -> None:
        if working := [run.row.id for run in self._runs if not run.release.is_ready]:
            _log.warning(
                "Tasks still work in threads or on executors, so these runs stay with this "
                "process until they end: %s",
                ", ".join(working),
            )
        for run in self._runs:
            for future in run.release.bodies.values():
                future.add_done_callback(lambda _: self._news.set())
        with _lock:
            _lease_keepers.add(self)
        # Again, so that it runs before the handlers that close stores.
        atexit.unregister(free_before_exit)
        atexit.register(free_before_exit)
        self._thread.start()

    def close_store_when_done(self) -> None:
        self._closes_store = True

    def free_now(self) -> None:
        self._exiting = True
        self._news.set()
        self._thread.join(5)

    def has_runs_of(self, group: str) -> bool:
        return any(run.row.group == group for run in self._runs)

    def write(self, store: Store, group: str | None = None) -> None:
        """Commit what is unsaved, and free the runs that are ready: all, or those of one group."""
        errors = []
        with self._writing:
            for run in [run for run in self._runs if group in (None, run.row.group)]:
                try:
                    run.commit_unsaved(store)
                    if self._exiting or run.release.is_ready:
                        # A batch that is repeated after a failure is refused by its fence.
                        store.write([self._freeing(store, run)])
                        self._runs = [each for each in self._runs if each is not run]
                        self._news.set()
                except StoreError as error:
                    errors.append(error)
        if errors:
            raise errors[0]

    def _keep(self) -> None:
        failures = failed_reads = 0
        while self._runs and failed_reads < _FAILED_READS:
            self._news.clear()
            is_last_try, began, pause = self._exiting, time.monotonic(), RENEW_AGAIN
            try:
                self.store.write([[self._lease]])
                pause = self._lease.seconds / 4
                self.write(self.store)
                failures = failed_reads = 0
            except StoreError as error:
                failures += 1
                if failures >= 4 and failures.bit_count() == 1:
                    _log.warning("Cannot write the runs that outlast their engine: %s", error)
                failed_reads = 0 if is_last_try or self._can_read() else failed_reads + 1
            if is_last_try:
                break
            if self._runs:
                # A write may have waited out an outage, and then the next renewal is urgent.
                self._news.wait(began + pause - time.monotonic())
        with contextlib.suppress(StoreError):
            if self._exiting or not self._runs:
                self.store.write([[Retire(self._lease.worker)]])
        with _lock:
            _lease_keepers.remove(self)
        if self._closes_store:
            self.store.close()

    def _can_read(self) -> bool:
        with contextlib.suppress(StoreError):
            self.store.runs(limit=1)
            return True
        return False

    def _freeing(self, store: Store, run: RetainedRun) -> list[Operation]:
        now, is_ready = self._clock(), run.release.is_ready
        fence = Fence(run.row.id, run.row.owner, run.row.epoch)
        entries, update = run.release.conclude(*run.place, now)
        if not is_ready and update.status is Status.PENDING:
            update = attrs.evolve(update, wake_at=now + _EXITING)
        if not entries:
            return [fence, update]
        batch: list[Operation] = [Append(update.run, entries[0].seq, [*map(seal, entries)])]
        if changes := [change for entry in entries for change in changes_in(entry)]:
            # The run may have been purged, and then the fence refuses the batch.
            with contextlib.suppress(RunNotFound, JournalError):
                before = Published.of(read_journal(store, update.run)[1])
                batch += before.after(changes).operations(update.run, before)
        return [fence, *batch, update]


_lease_keepers: set[LeaseKeeper] = set()
_lock = threading.Lock()


async def write_retained(access: StoreAccess, group: str) -> None:
    """For a caller that tries again: write what a closed engine has kept of a group, or raise."""
    store = access.store
    for keeper in list(_lease_keepers):
        is_same = keeper.store is store or (store.url and keeper.store.url == store.url)
        if is_same and keeper.has_runs_of(group):
            await access.call(keeper.write, store, group)


def close_when_unneeded(store: Store) -> None:
    """Close a store that one engine opened: now, or when that engine's `LeaseKeeper` is done."""
    with _lock:
        for lease_keeper in _lease_keepers:
            if lease_keeper.store is store:
                lease_keeper.close_store_when_done()
                return
    store.close()


def free_before_exit() -> None:
    """Free the retained runs now, since their detached bodies are about to end with the process."""
    for lease_keeper in list(_lease_keepers):
        lease_keeper.free_now()


def _forget_after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    _lease_keepers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
