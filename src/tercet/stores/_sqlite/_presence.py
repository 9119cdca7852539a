"""Tells whether a worker's process still exists, so that a crash costs no wait for a lease.

A store object with workers locks an empty file beside the store, named by a random token in their
rows. The lock is SQLite's own: it is portable, it tells apart holders within one process, and the
system drops it when the process ends. A file that is unlocked or missing means that they are gone.

Files are made only under the store's write lock. So whoever has that lock may delete any file
that no row names.
"""

from __future__ import annotations

import contextlib
import glob
import os
import sqlite3
from collections.abc import Collection, Iterable
from pathlib import Path

_TOKEN_BYTES = 8
#: A parent's connections, which make its files look locked to a forked child until they are
#: closed. That is put off so that a child with no use for SQLite never enters it.
_inherited: list[sqlite3.Connection] = []


class Presence:
    def __init__(self, store: Path) -> None:
        self._prefix = f"{store}-worker-"
        self._uri_prefix = f"{store.as_uri()}-worker-"
        self._held: dict[str, sqlite3.Connection] = {}

    def holds(self, token: str) -> bool:
        return token in self._held

    @property
    def token(self) -> str:
        """That of the newest file which we hold, or else an empty string."""
        return ["", *self._held][-1]

    def acquire(self) -> str:
        """Lock a new file, and return its token."""
        token = os.urandom(_TOKEN_BYTES).hex()
        lock = self._held[token] = self._connect(token, "rwc")
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
        return token

    def is_gone(self, token: str) -> bool:
        if token in self._held:
            return False
        try:
            with contextlib.closing(self._connect(token, "ro")) as probe:
                probe.execute("PRAGMA user_version")
        except sqlite3.Error:
            # It is locked, or we cannot tell and leave it to the lease.
            return not os.path.exists(self._prefix + token)
        return True

    def on_disk(self) -> list[str]:
        pattern = glob.escape(self._prefix) + "[0-9a-f]" * (2 * _TOKEN_BYTES)
        return [name.removeprefix(self._prefix) for name in glob.glob(pattern)]

    def release(self, others: Iterable[str] = (), *, keep: Collection[str] = ()) -> None:
        """Delete the files that we hold and those of `others`, except for those to `keep`."""
        for token in {*self._held, *others}.difference(keep):
            if token in self._held:
                self._held.pop(token).close()
            with contextlib.suppress(OSError):
                os.unlink(self._prefix + token)

    def disown(self) -> None:
        """In a forked child: forget the parent's locks, which were not inherited."""
        _inherited.extend(self._held.values())
        self._held.clear()

    def _connect(self, token: str, mode: str) -> sqlite3.Connection:
        while _inherited:
            _inherited.pop().close()
        uri = f"{self._uri_prefix}{token}?mode={mode}"
        return sqlite3.connect(
            uri, uri=True, timeout=0, isolation_level=None, check_same_thread=False
        )
