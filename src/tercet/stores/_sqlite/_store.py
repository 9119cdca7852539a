"""`SqliteStore`: the store contract for one file, with a thread that notices others' writes."""

from __future__ import annotations

import contextlib
import copy
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar, Unpack, cast

from tercet._errors import StoreError
from tercet.stores._borrowed import Execute
from tercet.stores._outage_grace import Expiries, OutageGrace
from tercet.stores._paging import PagedReads
from tercet.stores._protocol import (
    Batch,
    Claimed,
    Document,
    Filters,
    Lane,
    Lease,
    Listing,
    Page,
    Refusal,
    RunRow,
    Status,
    StoreBusy,
)
from tercet.stores._rejection import Rejected, write_around_rejections
from tercet.stores._search import search_for
from tercet.stores._sqlite import _queries as queries
from tercet.stores._sqlite import _search
from tercet.stores._sqlite._borrowed_file import BorrowedFile
from tercet.stores._sqlite._file import StoreFile
from tercet.stores._sqlite._liveness_lock import LivenessLock
from tercet.stores._sqlite._transaction import Transaction
from tercet.stores._subscribers import Subscriber, Subscribers
from tercet.stores._targets import check_path

_T = TypeVar("_T")

#: Seconds between checks for other processes' commits. These are most of what an idle engine costs.
_POLL_SECONDS = 0.05
_GROUPS_AT_ONCE = 500


class SqliteStore(PagedReads):
    """A store in one SQLite file on a local disk, which any number of processes can share.

    The file may also hold your own tables.

    A commit survives power loss. A worker counts as dead as soon as its process has ended, or the
    store object that it last renewed its lease through is closed.

    Args:
        path: The file's path.
        create: Whether to create the file, and its folder, if they do not exist.
        upgrade: Whether to upgrade a store of an older tercet, which then cannot use it.

    Raises:
        StoreError: The file cannot be opened, is another program's, or was written by a newer
            tercet.
    """

    _watcher: tuple[threading.Thread, threading.Lock] | None

    def __init__(
        self, path: str | os.PathLike[str], *, create: bool = True, upgrade: bool = True
    ) -> None:
        name = os.fspath(path)
        check_path(name)
        if name in ("", ":memory:") or "\0" in name:
            raise StoreError(f"A SQLite store needs the path of a file, and {name!r} is not one.")
        # Every process must find the same lock files, whichever link or folder it came by.
        self._path = Path(os.path.realpath(os.path.expanduser(name)))
        self._liveness = LivenessLock(self._path)
        self._outage_grace = OutageGrace()
        self._reset_watcher()
        self._file = StoreFile(self._path, create=create)
        with _registry_lock:
            _open_stores.add(self)
        try:
            self._file.open(upgrade=upgrade)
        except BaseException:
            self.close()
            raise

    def __repr__(self) -> str:
        return f"SqliteStore({self.url!r})"

    @property
    def medium(self) -> Literal["disk"]:
        return "disk"

    @property
    def url(self) -> str:
        return str(self._path)

    def write(self, batches: Sequence[Batch], *, wait: bool = True) -> list[Refusal | None]:
        if len(batches) <= 1:
            return self._transact(lambda it: it.write(batches), wait) if batches else []

        def write(some: Sequence[Batch]) -> list[Refusal | None]:
            # `StoreBusy` says that nothing was written, so only the first attempt may raise it.
            may_wait = wait or some is not batches
            try:
                return self._transact(lambda transaction: transaction.write(some), may_wait)
            except StoreError as error:
                if isinstance(error, StoreBusy) or _may_have_committed(error):
                    raise
                raise Rejected(*error.args) from error

        return write_around_rejections(write, [batches])

    def claim(
        self,
        lease: Lease,
        now: float,
        wanted: Callable[[Lane], bool],
        limit: int,
        group: str | None = None,
        postponed: Collection[str] = (),
    ) -> Claimed:
        def look(db: sqlite3.Connection) -> tuple[Claimed | None, Expiries]:
            db.execute("BEGIN")
            gone, overdue = queries.silent_workers(db, self._liveness, lease.worker)
            due, next_wake = queries.due_runs(db, now, wanted, min(limit, 1), group)
            return None if gone or due else Claimed([], next_wake, overdue), overdue

        # Most claims find nothing, and should not queue for the write lock to learn it.
        nothing, overdue = self._file.read(look)
        dead = self._outage_grace.dead(overdue, lease, lambda: self.write([[lease]]))
        if nothing and not dead:
            return nothing
        return self._transact(
            lambda transaction: transaction.claim(lease, now, wanted, limit, group, postponed, dead)
        )

    def get(self, ids: Collection[str]) -> dict[str, RunRow]:
        return self._file.read(lambda db: queries.get(db, ids))

    def read_page(
        self,
        run: str,
        *,
        entries: int | None = None,
        emits: int | None = None,
        messages: int | None = None,
        limit: int | None = None,
        kept: bool = False,
    ) -> Page | None:
        return self._file.read(
            lambda db: queries.page(db, run, entries, emits, messages, limit, kept)
        )

    def list_message_ids(self, run: str, cursor: str | None = None) -> Listing[str]:
        return self._file.read(lambda db: queries.message_ids(db, run, cursor))

    def runs(
        self,
        *,
        after: str | int | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> list[RunRow]:
        if limit == 1 and after is None and len(filters) == 1 and (key := filters.get("key")):
            # Every call of a graph asks for this, so it skips the planning of a search.
            return self._file.read(lambda db: _search.newest_with_key(db, key))
        return self._file.read(lambda db: _search.runs(db, search_for(**filters), after, limit))

    def count(self, **filters: Unpack[Filters]) -> int:
        return self._file.read(lambda db: _search.count(db, search_for(**filters)))

    def counts(self) -> dict[tuple[Lane, Status], int]:
        return self._file.read(_search.counts)

    def oldest_pending(self, now: float) -> RunRow | None:
        return self._file.read(lambda db: queries.oldest_pending(db, now))

    def list_documents(
        self, prefix: str, cursor: str | None = None, size: int | None = None
    ) -> Listing[Document]:
        return self._file.read(lambda db: queries.documents(db, prefix, cursor, size))

    def purge(self, before: float, group: str | None = None) -> int:
        if group is None:
            groups = self._file.read(lambda db: queries.finished_groups(db, before))
        else:
            groups = [group]
        count = 0
        for start in range(0, len(groups), _GROUPS_AT_ONCE):
            if start:
                # Locks are not fair: without a gap, live runs would wait for the whole purge.
                time.sleep(0.002)
            some = groups[start : start + _GROUPS_AT_ONCE]
            count += self._transact(partial(Transaction.purge, groups=some, before=before))
        return count

    def subscribe(self, changed: Subscriber) -> Callable[[], None]:
        with self._watching:
            remove = self._subscribers.add(changed)
            if self._watcher is None and self in _open_stores:
                stop = threading.Lock()
                stop.acquire()
                thread = threading.Thread(
                    target=self._watch, args=(stop,), name="tercet-sqlite-watcher", daemon=True
                )
                thread.start()
                self._watcher = (thread, stop)

        def unsubscribe() -> None:
            remove()
            self._stop_watcher(unless_needed=True)

        return unsubscribe

    def is_locked_by_application(self) -> bool:
        """Whether one of this process's own connections has the file's write lock."""
        return self._file.is_locked_by_application()

    def joined(self, dialect: str, execute: Execute) -> SqliteStore:
        """This store, read and written within an application's transaction. See `Joinable`."""
        view = copy.copy(self)
        view._file = cast(StoreFile, BorrowedFile(self._path, dialect, execute))
        return view

    def close(self) -> None:
        self._file.refuse_calls()
        with self._file.disconnected():
            self._liveness.release()
        with _registry_lock:
            _open_stores.discard(self)
        self._stop_watcher(unless_needed=False)

    def _transact(self, work: Callable[[Transaction], _T], wait: bool = True) -> _T:
        def attempt(db: sqlite3.Connection) -> tuple[_T, list[str]]:
            transaction = Transaction(db, self._liveness)
            return work(transaction), transaction.topics

        result, topics = self._file.write(attempt, wait=wait)
        if topics:
            self._subscribers.notify(set(topics))
        if self._file.question_open:
            self._poll()
        return result

    def _watch(self, stop: threading.Lock) -> None:
        # Waiting on a bare lock takes a third less CPU than on an Event.
        while not stop.acquire(timeout=_POLL_SECONDS):
            self._poll()

    def _poll(self) -> None:
        if self._file.changed_elsewhere():
            self._subscribers.notify(None)

    def _reset_watcher(self) -> None:
        self._subscribers = Subscribers()
        self._watching = threading.Lock()
        self._watcher = None

    def _stop_watcher(self, *, unless_needed: bool) -> None:
        with self._watching:
            if self._watcher is None or (unless_needed and self._subscribers):
                return
            (thread, stop), self._watcher = self._watcher, None
        stop.release()
        if thread is not threading.current_thread():
            thread.join()


def _may_have_committed(error: StoreError) -> bool:
    """SQLite rolls a failed transaction back, unless the disk failed after taking all of it."""
    code: int = getattr(error.__cause__, "sqlite_errorcode", 0)
    return code & 0xFF == sqlite3.SQLITE_IOERR and code != sqlite3.SQLITE_IOERR_WRITE


# A connection must not cross a fork. The child's SQLite would believe that it holds the parent's
# locks, even for connections that it opens later, and could lose commits. So all are closed
# beforehand, and both sides open new ones when they need them.
_open_stores: weakref.WeakSet[SqliteStore] = weakref.WeakSet()
_registry_lock = threading.RLock()
_forking = contextlib.ExitStack()


def _before_fork() -> None:
    _registry_lock.acquire()
    for store in _open_stores:
        _forking.enter_context(store._file.disconnected())


def _after_fork_in_parent() -> None:
    _forking.close()
    _registry_lock.release()


def _after_fork_in_child() -> None:
    for store in _open_stores:
        store._liveness.disown()
        store._file.forget_threads()
        store._outage_grace = OutageGrace()
        store._reset_watcher()
    _after_fork_in_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
