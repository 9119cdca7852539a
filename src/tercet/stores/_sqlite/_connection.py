"""A SQLite connection that stays safe when SQLite's own locks are dropped.

A task that copies, hashes or searches the working folder opens and closes the store's files, and
so drops all the locks that SQLite has on them in that process (sqlite.org/howtocorrupt.html, 2.2).
Each thing that those locks prevent is therefore prevented again here, with locks that last:

- While a connection is open, nobody takes itself for the last user of the store and deletes the
  log, or for the first and resets the log's index.
- One connection at a time opens or closes.
- One connection at a time writes, and its lock covers the checkpoint that follows a commit. This
  also rules out the WAL-reset race of SQLite before 3.51.3 (sqlite.org/wal.html, 11), which needs a
  checkpoint to begin while another connection commits.
- While a connection reads, nobody checkpoints, restarts the log or rebuilds its index.

The first and the last lock SQLite's own bytes (sqlite.org/walformat.html), so they also bind other
programs, such as the `sqlite3` shell, and an application that keeps its own tables in the file.

No method waits: `BlockingIOError` means "try again".
"""

from __future__ import annotations

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tercet.stores._sqlite._locks import Range
from tercet.stores._sqlite._shared_file import SharedFile

_T = TypeVar("_T")

# In the database file: SQLite's 510 bytes for shared locks, and three bytes of ours after them.
_SHARED = Range(0x40000002, 510)
_IN_USE, _OPENING_OR_CLOSING, _WRITING = (Range(0x40000200 + offset) for offset in range(3))

# In the `-shm` file. A checkpoint needs bytes 121 and 123 to itself, rebuilding the index needs 121
# and 122, restarting the log needs 124 to 127, and resetting the index at opening needs 128.
_WRITE_LOCK = Range(120)
_CHECKPOINT_AND_RECOVERY = Range(121, 3)
_LAST_READ_MARK = Range(127)
_BOTH = Range(121, 7)
_INDEX_IN_USE = Range(128)

#: How long closing waits for its turn. Past that, it leaves the log for the next user to clear.
_CLOSING_SECONDS = 1

#: A commit that makes the log longer takes about twice as long to flush as one that overwrites it.
#: A checkpoint lets the log start again. SQLite makes one only after 1,000 pages, which may be
#: nearly as many commits.
WRITES_A_CHECKPOINT = 100

_SETTINGS = (
    # On readers too: the last connection to close moves the log into the file.
    "PRAGMA synchronous = FULL",
    # On macOS a plain fsync stops at the drive's cache. Elsewhere this does nothing.
    "PRAGMA fullfsync = ON",
    # One huge write should not leave a huge log behind.
    f"PRAGMA journal_size_limit = {16 * 2**20}",
)


def is_in_use_by_application(path: Path) -> bool:
    """Like `Connection.is_locked_by_application`, for a file that may not be in WAL mode yet."""
    # Until it is, even a reader is in the way.
    in_wal = Path(f"{path}-shm").exists()
    file, byte = (f"{path}-shm", _WRITE_LOCK) if in_wal else (path, _SHARED)
    with contextlib.suppress(OSError), contextlib.closing(SharedFile(file)) as locks:
        return locks.is_locked_here(byte)
    return False


class Connection:
    _is_open = False
    _writes = 0

    def __init__(
        self, path: Path, enable_wal: Callable[[sqlite3.Connection], None], *, create: bool
    ) -> None:
        """`enable_wal` is called if no other connection has the file open."""
        with contextlib.ExitStack() as undo:
            # SQLite gives the files beside it the same permissions.
            self._file = SharedFile(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o600)
            undo.callback(self._file.close)
            self._file.lock(_OPENING_OR_CLOSING)
            self._db = sqlite3.connect(
                f"{path.as_uri()}?mode=rw",
                uri=True,
                timeout=0,
                isolation_level=None,
                check_same_thread=False,
            )
            undo.callback(self._db.close)
            if not self._file.is_locked(_IN_USE):
                enable_wal(self._db)
                # The first read makes the `-shm` file.
                self._db.execute("PRAGMA user_version")
            self._file.lock_shared(_SHARED)
            self._index = SharedFile(f"{path}-shm")
            undo.callback(self._index.close)
            self._index.lock_shared(_INDEX_IN_USE)
            self._file.lock_shared(_IN_USE)
            self._file.unlock(_OPENING_OR_CLOSING)
            undo.pop_all()
        self._is_open = True
        self._is_configured = False

    def write(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        self._file.lock(_WRITING)
        try:
            result = self._call(work)
            self._writes += 1
            if self._writes % WRITES_A_CHECKPOINT == 0:
                # The write is committed, whatever happens here.
                with contextlib.suppress(sqlite3.Error):
                    self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            return result
        finally:
            self._file.unlock(_WRITING)

    def read(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        try:
            self._index.lock_shared(_CHECKPOINT_AND_RECOVERY)
            self._index.lock_shared(_LAST_READ_MARK)
            return self._call(work)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_PROTOCOL:
                raise
        finally:
            self._index.unlock(_BOTH)
        # A writer died while it changed the index, and only a writer may rebuild that.
        return self.write(work)

    def is_locked_by_application(self, has_waiting_writer: bool) -> bool:
        """Whether a connection in this process, other than a store's, is writing to the file."""
        if not self._index.is_locked_here(_WRITE_LOCK):
            return False
        # A store's writer that is waiting takes our lock for a moment each time that it tries.
        if has_waiting_writer:
            return True
        return not self._file.is_locked(_WRITING) and self._index.is_locked_here(_WRITE_LOCK)

    def _call(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        db = self._db
        if not self._is_configured:
            for setting in _SETTINGS:
                db.execute(setting)
            self._is_configured = True
        try:
            return work(db)
        finally:
            if db.in_transaction:
                db.rollback()

    def close(self) -> None:
        if not self._is_open:
            return
        self._is_open = False
        deadline = time.monotonic() + _CLOSING_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(BlockingIOError):
                self._file.lock(_OPENING_OR_CLOSING)
                # This lets SQLite find out whether it is the last user. Newer versions test both.
                self._file.unlock(_SHARED)
                self._index.unlock(_INDEX_IN_USE)
                break
            time.sleep(0.001)
        self._db.close()
        self._index.close()
        self._file.close()

    __del__ = close
