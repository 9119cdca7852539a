"""Descriptors of a database's files, which are never closed while anyone has a lock there.

Closing any descriptor of a file drops all of the process's POSIX locks on it. An application's own
SQLite connections have only those, and another process could then write in the midst of their
transactions. So a descriptor that is done with is kept as a spare until its file has no locks. The
next connection to that file uses it again, and a later opening or closing gets rid of it.
"""

from __future__ import annotations

import os
import threading

from tercet.stores._sqlite._locks import WHOLE_FILE, LockFile

_spares: list[int] = []
#: Held across a fork, since a child must not inherit a descriptor that has its whole file locked.
#: A finalizer may need it in a thread that has it.
_lock = threading.RLock()


class SharedFile(LockFile):
    def __init__(self, path: str | os.PathLike[str], flags: int = os.O_RDWR, mode: int = 0o600):
        with _lock:
            _close_spares()
            if _spares and os.path.exists(path):
                wanted = os.stat(path)
                for fd in _spares:
                    if os.path.samestat(os.fstat(fd), wanted):
                        _spares.remove(fd)
                        self._fd = fd
                        return
        super().__init__(path, flags, mode)

    def close(self) -> None:
        if self._fd >= 0:
            self.unlock(WHOLE_FILE)
            with _lock:
                _spares.append(self._fd)
                self._fd = -1
                _close_spares()

    __del__ = close


def _close_spares() -> None:
    spares, _spares[:] = _spares[:], []
    for fd in spares:
        file = LockFile.of(fd)
        try:
            # Nobody has a lock if this succeeds, and nobody can take one before it is closed.
            file.lock(WHOLE_FILE)
        except BlockingIOError:
            _spares.append(file.detach())
        else:
            file.disown()


def _after_fork_in_child() -> None:
    # The child has no locks yet, and those that it took through these would be its parent's too.
    while _spares:
        os.close(_spares.pop())
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork_in_child
    )
