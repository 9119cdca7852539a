"""Tells whether a worker's process still exists, so that a crash costs no wait for a lease.

A store object that has had workers locks an empty file beside the store, named by a random token in
their rows. The lock is SQLite's own: it is portable, it tells apart holders within one process, and
the system drops it when the process ends. A file that is unlocked or missing means they are gone.

Making a file slows the next flush, so one serves all the workers that a store object ever has. It
is made and locked under the store's write lock, so whoever has that may delete any unlocked one.
"""

from __future__ import annotations

import contextlib
import glob
import os
import sqlite3
from pathlib import Path

_TOKEN_BYTES = 8
#: A parent's connections, which make its files look locked to a forked child until they are
#: closed. That is put off so that a child with no use for SQLite never enters it.
_inherited: list[sqlite3.Connection] = []


class Presence:
    def __init__(self, store: Path) -> None:
        self._prefix = f"{store}-worker-"
        self._uri_prefix = f"{store.as_uri()}-worker-"
        #: That of our file, or else an empty string.
        self.token = ""
        self._lock: sqlite3.Connection | None = None

    def ensure(self) -> str:
        """The token of our file, which is made if need be. The caller must have the write lock."""
        if self._lock is None or not os.path.exists(self._prefix + self.token):
            self.release()
            self.sweep()
            self.token = os.urandom(_TOKEN_BYTES).hex()
            try:
                self._lock = self._connect(self.token, "rwc")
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
            with contextlib.closing(self._connect(token, "ro")) as probe:
                probe.execute("PRAGMA user_version")
        except sqlite3.Error:
            # It is locked, or we cannot tell and leave it to the lease.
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
            with contextlib.suppress(OSError):
                os.unlink(self._prefix + self.token)
        self.token, self._lock = "", None

    def disown(self) -> None:
        """In a forked child: forget the parent's lock, which was not inherited."""
        if self._lock is not None:
            _inherited.append(self._lock)
        self.token, self._lock = "", None

    def _connect(self, token: str, mode: str) -> sqlite3.Connection:
        while _inherited:
            _inherited.pop().close()
        uri = f"{self._uri_prefix}{token}?mode={mode}"
        return sqlite3.connect(
            uri, uri=True, timeout=0, isolation_level=None, check_same_thread=False
        )
