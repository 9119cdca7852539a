"""Locks that still work in a forked process."""

from __future__ import annotations

import os
import weakref
from typing import Any, TypeVar

L = TypeVar("L")
_locks: weakref.WeakSet[Any] = weakref.WeakSet()


def fork_safe(lock: L) -> L:
    """Make a `Lock` or an `RLock` free in a forked process, which lacks the thread that held it."""
    _locks.add(lock)
    return lock


def _free_locks() -> None:
    for lock in _locks:
        # This is how `logging` and `threading` free their own.
        lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_locks)
