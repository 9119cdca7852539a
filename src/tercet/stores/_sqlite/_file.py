"""The connections to one store's file: who may use which, waiting for locks, and clear errors.

One connection writes, and each read takes one that is free. SQLite never waits for a lock, since
nothing could interrupt it: we try again until the file is closed.
"""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
import sqlite3
import stat
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

from tercet._errors import StoreError
from tercet.stores._borrowed import check_patience
from tercet.stores._protocol import NOT_UPGRADED, StoreBusy
from tercet.stores._sqlite import _schema as schema
from tercet.stores._sqlite._connection import Connection, is_in_use_by_application

_T = TypeVar("_T")
_log = logging.getLogger("tercet.stores")

_CAUSES = {
    sqlite3.SQLITE_NOTADB: "it is not a SQLite database, so not a tercet store",
    sqlite3.SQLITE_CORRUPT: "it is damaged; restore a backup, or try .recover in the sqlite3 shell",
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full or failing, or a quota or file size limit was reached",
    sqlite3.SQLITE_READONLY: "it or its folder is read-only",
    sqlite3.SQLITE_CANTOPEN: "it, or a file beside it, cannot be opened or created",
    sqlite3.SQLITE_CONSTRAINT: "a write repeats a number, or lacks a value",
    sqlite3.SQLITE_TOOBIG: "a value is too large",
}
#: About five seconds' worth.
_ATTEMPTS_BEFORE_WARNING = 450
_STILL_LOCKED = "Still waiting for another connection's transaction on %s to end."
_CONTENTION = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)
#: By the id of its `StoreFile`, the path of each writer that has met a lock and is trying again.
_kept_waiting: dict[int, Path] = {}


class _Slot:
    """A connection, made on first use, and the lock that its user holds."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.connection: Connection | None = None

    def disconnect(self) -> None:
        if self.connection is not None:
            self.connection.close()
            self.connection = None


class StoreFile:
    def __init__(self, path: Path, *, create: bool) -> None:
        try:
            _check_path(path, create=create)
        except StoreError:
            raise
        except OSError as error:
            raise _unusable(path, error.strerror) from error
        self._path = path
        self._create = create
        self._is_opening = True
        self._closed = threading.Event()
        self._writer = _Slot()
        #: Held for a whole write, including its waits for other processes. The writer's own lock is
        #: held only while its connection is in use.
        self._turn = threading.Lock()
        self._readers: list[_Slot] = []
        self._adding_reader = threading.Lock()
        self._data_version: int | None = None
        #: Set if `changed_elsewhere` found the writer busy, and should be called again after the
        #: write.
        self.question_open = False

    def open(self, *, upgrade: bool) -> None:
        version = partial(schema.checked_version, path=self._path, create=self._create)
        if (found := self._use(self._writer, Connection.read, version, True)) < schema.VERSION:
            if found and not upgrade:
                raise _unusable(self._path, NOT_UPGRADED)
            self.write(partial(schema.migrate, path=self._path))
        self._use(self._writer, Connection.read, self._look, True)
        # If the file is deleted from now on, an empty one must not take its place.
        self._create = self._is_opening = False

    def write(self, work: Callable[[sqlite3.Connection], _T], *, wait: bool = True) -> _T:
        """Call `work` on the writer, again if it meets a lock. What it leaves open is undone."""
        if not self._turn.acquire(wait):
            raise StoreBusy(f"Another thread is writing to {self._path}.")
        try:
            return self._use(self._writer, Connection.write, work, wait)
        finally:
            _kept_waiting.pop(id(self), None)
            self._turn.release()

    def read(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        return self._use(self._reader(), Connection.read, work, True)

    def is_locked_by_application(self) -> bool:
        def ask(connection: Connection, work: object) -> bool:
            return connection.is_locked_by_application(self._path in [*_kept_waiting.values()])

        return self._use(self._reader(), ask, bool, True)

    def _reader(self) -> _Slot:
        for slot in self._readers:
            if not slot.lock.locked():
                return slot
        slot = _Slot()
        with self._adding_reader:
            self._readers.append(slot)
        return slot

    def changed_elsewhere(self) -> bool:
        """Whether another connection may have committed since this was last answered."""
        # `data_version` ignores only the commits of the connection that is asked, so the writer
        # must be the one to ask. Locks are not fair, so do not wait for a busy writer: it asks
        # again when it is done.
        self.question_open = self._writer.lock.locked()
        if self.question_open:
            return False
        try:
            return self._use(self._writer, Connection.read, self._look, False)
        except StoreError:
            return False

    @contextlib.contextmanager
    def disconnected(self) -> Iterator[None]:
        """Wait for calls in progress, close every connection, and open none during the block."""
        with self._adding_reader, contextlib.ExitStack() as locks:
            for slot in (*self._readers, self._writer):
                locks.enter_context(slot.lock)
                slot.disconnect()
            self._data_version = None
            yield

    def forget_threads(self) -> None:
        """In a forked child: replace the lock that one of the parent's threads may have held."""
        self._turn = threading.Lock()

    def refuse_calls(self) -> None:
        self._closed.set()

    def _look(self, db: sqlite3.Connection) -> bool:
        version: int = db.execute("PRAGMA data_version").fetchone()[0]
        before, self._data_version = self._data_version, version
        return version != before

    def _use(
        self,
        slot: _Slot,
        access: Callable[[Connection, Callable[[sqlite3.Connection], _T]], _T],
        work: Callable[[sqlite3.Connection], _T],
        wait: bool,
    ) -> _T:
        began = time.monotonic()
        for attempt in itertools.count():
            try:
                with slot.lock:
                    if self._closed.is_set():
                        break
                    slot.connection = slot.connection or self._connect()
                    return access(slot.connection, work)
            except BlockingIOError:
                pass
            except StoreError:
                raise
            except OSError as error:
                cause: object = f"{_CAUSES[sqlite3.SQLITE_CANTOPEN]} ({error.strerror})"
                raise _unusable(self._path, cause) from error
            except zlib.error as error:
                raise _unusable(
                    self._path, f"{_CAUSES[sqlite3.SQLITE_CORRUPT]} ({error})"
                ) from error
            except (sqlite3.Error, OverflowError, UnicodeError) as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code not in _CONTENTION:
                    cause = f"{_CAUSES[code]} ({error})" if code in _CAUSES else error
                    raise _unusable(self._path, cause) from error
            if not wait:
                raise StoreBusy(f"Another connection is writing to {self._path}.")
            if access is Connection.write:
                _kept_waiting[id(self)] = self._path
            if self._is_opening and is_in_use_by_application(self._path):
                check_patience(time.monotonic() - began)
            if attempt == _ATTEMPTS_BEFORE_WARNING:
                _log.warning(_STILL_LOCKED, self._path)
            # Another process that writes a lot leaves only short gaps, so retry often at first.
            self._closed.wait(min(0.0001 + attempt * 0.00005, 0.02))
        raise StoreError(f"The store {self._path} is closed.")

    def _connect(self) -> Connection:
        enable_wal = partial(schema.enable_wal, path=self._path, create=self._create)
        return Connection(self._path, enable_wal, create=self._create)


def _check_path(path: Path, *, create: bool) -> None:
    """Make the folder, and name the causes that SQLite lumps together or finds only later."""
    try:
        # Not `exists`, which hides the cause of some errors, and from Python 3.14 of all.
        found = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        found = None
    if found is None:
        if not create:
            raise StoreError(f"There is no tercet store at {path}.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            cause = f"its folder {path.parent} cannot be made: {error.strerror}"
            raise _unusable(path, cause) from error
        if os.access(path.parent, os.W_OK):
            return
        problem = "its folder is read-only"
    elif stat.S_ISDIR(found.st_mode):
        problem = f"it is a folder; name a file, such as {path / 'tercet.db'}"
    elif not stat.S_ISREG(found.st_mode) or found.st_size == 1:
        # SQLite takes a file of one byte for an empty one, and would overwrite it.
        problem = _CAUSES[sqlite3.SQLITE_NOTADB]
    elif not os.access(path, os.W_OK):
        problem = "the file is read-only"
    else:
        return
    raise _unusable(path, problem)


def _unusable(path: Path, cause: object) -> StoreError:
    return StoreError(f"Cannot use the store {path}: {cause}.")
