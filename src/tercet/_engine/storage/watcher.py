"""Noticing that runs have changed, in this process or another, at a cost that stays small.

Notifications from the store may be lost, so everything watched is also looked at now and then.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Protocol

from trio.lowlevel import enable_ki_protection

from tercet._dsl.loop import Flag, Loop
from tercet._engine.storage.access import StoreAccess
from tercet._errors import StoreError
from tercet.stores._protocol import WORK, RunRow

_log = logging.getLogger("tercet")


class WatcherOwner(Protocol):
    """What the watcher tells the worker."""

    @property
    def runs(self) -> Mapping[str, object]: ...

    @property
    def unstored(self) -> set[str]:
        """The ids of the loaded runs that have yet to be created in the store."""

    def look_for_work(self) -> None: ...

    def heard(self, runs: Collection[str], are_due: bool) -> None:
        """From any thread: a server says that these runs have come due, or been written to."""

    def notice_due(self, runs: Collection[str]) -> None:
        """What follows `heard`, on the loop, for runs that have come due."""

    def notice(self, run_id: str, row: RunRow | None) -> None: ...

    def notice_mail(self, run_id: str) -> None: ...


class Watch(Flag):
    """Within its `with` block, wakes one waiter when a run may have changed."""

    def __init__(
        self,
        watcher: Watcher,
        loop: Loop,
        run_id: str,
        eager: bool,
        raises: bool,
        lets_time_pass: bool,
        also: Flag | None,
    ) -> None:
        super().__init__(loop)
        #: Whether to wake on any write to the run, rather than only on a change to its row.
        self.eager = eager
        #: Whether a test engine's clock may jump while this is awaited.
        self.lets_time_pass = lets_time_pass
        self._raises = raises
        self._failure: StoreError | None = None
        #: A flag that is set along with this one, for a task that waits for several runs.
        self.also = also
        self.run_id, self._watcher = run_id, watcher

    def __enter__(self) -> Watch:
        self._watcher.add(self)
        return self

    def __exit__(self, *error: object) -> None:
        self._watcher.remove(self)

    @property
    def is_set(self) -> bool:
        return self._event.is_set()

    @property
    def is_awaited(self) -> bool:
        return super().is_awaited or (self.also is not None and self.also.is_awaited)

    def set(self) -> None:
        super().set()
        if self.also is not None:
            self.also.set()

    def fail(self, run_id: str, error: Exception) -> None:
        """The run's progress cannot be stored. If this watch `raises`, its next wait says so."""
        if self._raises:
            message = f"Run {run_id!r} cannot go on until its store works again: {error}"
            self._failure = StoreError(message)
            self._failure.__cause__ = error
            self.set()

    async def wait(self) -> None:
        await super().wait()
        if self._failure is not None:
            failure, self._failure = self._failure, None
            raise failure


class Watcher:
    def __init__(self, access: StoreAccess, poll: float) -> None:
        self.owner: WatcherOwner | None = None
        self.poll = poll
        self._access = access
        self._names_due_runs = access.store.medium == "network"
        self._watches: dict[str, list[Watch]] = {}
        self._rows: dict[str, RunRow | None] = {}
        #: Ids that may have changed, or None for all.
        self._stale: set[str] | None = set()
        self._flag = Flag(access.loop)
        self._unsubscribe: Callable[[], None] | None = None
        self._observer: Callable[[], object] = tuple

    def report_to(self, owner: WatcherOwner) -> None:
        self.owner = owner

    def observe(self, observer: Callable[[], object]) -> None:
        """Have this called whenever a watch is waited on or closed. A test engine needs to know."""
        self._observer = observer

    def _tell_observer(self) -> None:
        self._observer()

    def __iter__(self) -> Iterator[Watch]:
        for watches in self._watches.values():
            yield from watches

    def watch(
        self,
        run_id: str,
        eager: bool = False,
        raises: bool = True,
        lets_time_pass: bool = True,
        also: Flag | None = None,
    ) -> Watch:
        """Enter the watch before reading the run, so that no change falls in between."""
        return Watch(self, self._access.loop, run_id, eager, raises, lets_time_pass, also)

    def add(self, watch: Watch) -> None:
        self._access.check_process()
        watch.on_wait(self._tell_observer)
        if watch.also is not None:
            watch.also.on_wait(self._tell_observer)
        self._watches.setdefault(watch.run_id, []).append(watch)

    def remove(self, watch: Watch) -> None:
        watches = self._watches[watch.run_id]
        watches.remove(watch)
        if not watches:
            del self._watches[watch.run_id]
            self._rows.pop(watch.run_id, None)
        self._observer()

    def is_watched(self, run_id: str) -> bool:
        return run_id in self._watches

    def touch(self, run_id: str, eager_only: bool = False) -> None:
        """This process has changed the run."""
        for watch in self._watches.get(run_id, ()):
            if watch.eager or not eager_only:
                watch.set()

    def fail(self, row: RunRow, error: Exception) -> None:
        """The store fails for this run. Tell those who wait for it, its parent or its root."""
        for run_id in {row.id, row.parent or row.id, row.group}:
            for watch in self._watches.get(run_id, ()):
                watch.fail(row.id, error)

    def posted(self, run_id: str) -> None:
        """This process has sent the run a message, or made it due."""
        self.touch(run_id)
        if self.owner is not None:
            self.owner.notice_mail(run_id)

    def start(self) -> None:
        # Not at once, so that an engine which is open only briefly never pays for a listener.
        self._access.driver.timers.set(
            self._listen, 0 if self._access.store.medium == "memory" else 0.01
        )

    def _listen(self) -> None:
        self._unsubscribe = self._access.subscribe(self._changed, self._of_interest)
        self._access.loop.group.start_soon(self._run)
        self._changed(None)

    def close(self) -> None:
        if self._unsubscribe is not None:
            self._unsubscribe()
        for run_id in self._watches:
            self.touch(run_id)

    def _of_interest(self, topics: Collection[str]) -> set[str]:
        """From any thread, which is safe because each intersection holds the GIL throughout."""
        found = self._watches.keys() & topics
        if self.owner is not None:
            found |= self.owner.runs.keys() & topics
            if self._names_due_runs:
                self.owner.heard({*topics} - {WORK}, WORK in topics)
            if WORK in topics:
                found.update(topics if self._names_due_runs else [WORK])
        return found

    def _changed(self, topics: Collection[str] | None) -> None:
        if self.owner is not None and (topics is None or WORK in topics):
            if self._names_due_runs and (runs := {*(topics or ())} - {WORK}):
                self.owner.notice_due(runs)
            else:
                self.owner.look_for_work()
        if topics is None:
            self._stale = None
        elif self._stale is not None:
            self._stale.update(topics)
        self._flag.set()

    def _sweep(self) -> None:
        self._stale = None
        self._flag.set()

    @enable_ki_protection
    async def _run(self) -> None:
        access = self._access
        while True:
            await self._flag.wait()
            stale, self._stale = self._stale, set()
            ids = {*self._watches, *(self.owner.runs if self.owner else ())}
            if self.owner is not None:
                ids -= self.owner.unstored
            if stale is not None:
                ids &= stale
            if stale is None:
                access.driver.timers.set(self._sweep, max(self.poll, len(ids) / 500))
            if not ids or access.closed:
                continue
            try:
                rows = await access.read(access.store.get, ids)
            except StoreError as error:
                _log.warning("Cannot look for changes: %s", error)
                continue
            for run_id in sorted(ids):
                self._compare(run_id, rows.get(run_id))
            # A busy store reports changes without pause. Spend a small share of the time on them.
            await access.loop.library.sleep(0.002 + len(ids) * 50e-6)

    def _compare(self, run_id: str, row: RunRow | None) -> None:
        if self.owner is not None:
            self.owner.notice(run_id, row)
        if run_id in self._watches:
            same = run_id in self._rows and self._rows[run_id] == row
            self._rows[run_id] = row
            self.touch(run_id, eager_only=same)
