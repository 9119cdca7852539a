"""Tells whether a worker's process still exists, so that a crash costs no wait for a lease.

A store object that has had workers locks an empty file beside the store, named by a random token in
their rows. It takes two locks, which the system drops when the process ends: SQLite's own, which
every system has, and one that lasts when other code in the process opens and closes the file. A
file that has neither, or is missing, means that the workers are gone.

Making a file slows the next flush, so one serves all the workers that a store object ever has. It
is made and locked under the store's write lock, so whoever has that may delete any unlocked one.
"""

from __future__ import annotations

import contextlib
import glob
import os
import sqlite3
from pathlib import Path

from tercet.stores._sqlite._locks import LockFile, Range

_TOKEN_BYTES = 8
_ALIVE = Range(0)
#: A parent's connections, which make its files look locked to a forked child until they are
#: closed. That is put off so that a child with no use for SQLite never enters it.
_inherited: list[sqlite3.Connection] = []


class LivenessLock:
    def __init__(self, store: Path) -> None:
        self._store = store
        self._prefix = f"{store}-worker-"
        self._uri_prefix = f"{store.as_uri()}-worker-"
        #: The token in the name of our lock file, or an empty string if there is no file yet.
        self.token = ""
        self._lock: sqlite3.Connection | None = None
        self._file: LockFile | None = None

    def ensure(self) -> str:
        """The token of our file, which is made if need be. The caller must have the write lock."""
        if self._lock is None or not os.path.exists(self._prefix + self.token):
            self.release()
            self.sweep()
            self.token = os.urandom(_TOKEN_BYTES).hex()
            try:
                mode = self._store.stat().st_mode & 0o666
                self._file = LockFile(self._prefix + self.token, os.O_RDWR | os.O_CREAT, mode)
                self._file.lock(_ALIVE)
                self._lock = self._connect(self.token, "rw")
                self._lock.execute("PRAGMA journal_mode = OFF")
                self._lock.execute("BEGIN EXCLUSIVE")
            except BaseException:
                self.release()
                raise
        return self.token

    def is_gone(self, token: str) -> bool:
        if token == self.token:
            return False
        try:
            with contextlib.closing(LockFile(self._prefix + token, os.O_RDONLY)) as file:
                if file.is_locked(_ALIVE):
                    return False
            with contextlib.closing(self._connect(token, "ro")) as probe:
                probe.execute("PRAGMA user_version")
        except (OSError, sqlite3.Error):
            # The file is locked, or we cannot tell. Unless it is missing, the lease decides.
            return not os.path.exists(self._prefix + token)
        return True

    def sweep(self) -> None:
        """Delete the files of processes that have ended. The caller must have the write lock."""
        for name in glob.glob(glob.escape(self._prefix) + "[0-9a-f]" * (2 * _TOKEN_BYTES)):
            if self.is_gone(name.removeprefix(self._prefix)):
                with contextlib.suppress(OSError):
                    os.unlink(name)

    def release(self) -> None:
        if self._lock is not None:
            self._lock.close()
        if self._file is not None:
            self._file.close()
            with contextlib.suppress(OSError):
                os.unlink(self._prefix + self.token)
        self.token, self._lock, self._file = "", None, None

    def disown(self) -> None:
        """In a forked child: leave the locks to the parent."""
        if self._lock is not None:
            _inherited.append(self._lock)
        if self._file is not None:
            self._file.disown()
        self.token, self._lock, self._file = "", None, None

    def _connect(self, token: str, mode: str) -> sqlite3.Connection:
        while _inherited:
            _inherited.pop().close()
        uri = f"{self._uri_prefix}{token}?mode={mode}"
        return sqlite3.connect(
            uri, uri=True, timeout=0, isolation_level=None, check_same_thread=False
        )
