"""Locks on byte ranges of a file that last until their own descriptor lets them go.

These are open file description locks. The POSIX locks that SQLite takes are all dropped when any
code in the process closes any descriptor of the file. The two kinds conflict with each other, even
within one process.

On other systems than Linux and macOS they lock nothing. Windows has no need, because its locks
belong to a handle.
"""

from __future__ import annotations

import functools
import os
import struct
import sys
from typing import NamedTuple


class Range(NamedTuple):
    start: int
    #: 0 means all that follows.
    length: int = 1


WHOLE_FILE = Range(0, 0)

if sys.platform == "linux" or sys.platform == "darwin":
    from fcntl import F_RDLCK, F_UNLCK, F_WRLCK, fcntl

    # F_OFD_GETLK and F_OFD_SETLK, which not every build of Python names, and `struct flock`.
    if sys.platform == "linux":
        _TEST, _SET, _FLOCK, _TYPE_FIELD, _PID_FIELD = 36, 37, struct.Struct("hhqqi0q"), 0, 4

        @functools.cache
        def _pack(kind: int, where: Range) -> bytes:
            return _FLOCK.pack(kind, os.SEEK_SET, *where, 0)
    else:
        _TEST, _SET, _FLOCK, _TYPE_FIELD, _PID_FIELD = 92, 90, struct.Struct("qqihh"), 3, 2

        @functools.cache
        def _pack(kind: int, where: Range) -> bytes:
            return _FLOCK.pack(*where, 0, kind, os.SEEK_SET)

    def _set(fd: int, kind: int, where: Range) -> None:
        fcntl(fd, _SET, _pack(kind, where))

    def _holder(fd: int, where: Range) -> int | None:
        found: tuple[int, ...] = _FLOCK.unpack(fcntl(fd, _TEST, _pack(F_WRLCK, where)))
        return None if found[_TYPE_FIELD] == F_UNLCK else found[_PID_FIELD]

else:
    F_RDLCK = F_UNLCK = F_WRLCK = 0

    def _set(fd: int, kind: int, where: Range) -> None:
        pass

    def _holder(fd: int, where: Range) -> int | None:
        return None


class LockFile:
    """One descriptor of a file. Taking a lock that another holds raises `BlockingIOError`."""

    _fd = -1

    def __init__(self, path: str | os.PathLike[str], flags: int = os.O_RDWR, mode: int = 0o600):
        self._fd = os.open(path, flags, mode)

    @staticmethod
    def of(fd: int) -> LockFile:
        """Take over a descriptor."""
        file = object.__new__(LockFile)
        file._fd = fd
        return file

    def detach(self) -> int:
        """Give up the descriptor, without closing it."""
        fd, self._fd = self._fd, -1
        return fd

    def lock_shared(self, where: Range) -> None:
        _set(self._fd, F_RDLCK, where)

    def lock(self, where: Range) -> None:
        _set(self._fd, F_WRLCK, where)

    def unlock(self, where: Range) -> None:
        _set(self._fd, F_UNLCK, where)

    def is_locked(self, where: Range) -> bool:
        """Whether anyone else has a lock there."""
        return _holder(self._fd, where) is not None

    def is_locked_here(self, where: Range) -> bool:
        """Whether SQLite has a lock there in this process."""
        return _holder(self._fd, where) == os.getpid()

    def close(self) -> None:
        if self._fd >= 0:
            # A subprocess that is just starting shares the descriptor, and would keep the locks.
            self.unlock(WHOLE_FILE)
            self.disown()

    def disown(self) -> None:
        """Close the descriptor. After a fork, this leaves the parent its locks."""
        if (fd := self.detach()) >= 0:
            os.close(fd)

    __del__ = disown
