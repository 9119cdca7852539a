"""The callbacks given to `Store.subscribe`.

An exception from a callback is only logged, because the write that it was told of has been
committed.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Collection
from typing import TypeAlias

from tercet._forks import fork_safe

Subscriber: TypeAlias = Callable[[Collection[str] | None], None]


class Subscribers:
    def __init__(self) -> None:
        self._lock = fork_safe(threading.Lock())
        # Replaced and never changed, so that `notify` needs no lock.
        self._callbacks: dict[object, Subscriber] = {}

    def __bool__(self) -> bool:
        return bool(self._callbacks)

    def add(self, changed: Subscriber) -> Callable[[], None]:
        """Add a callback, and return the function that removes it."""
        token = object()

        def remove() -> None:
            with self._lock:
                rest = self._callbacks.copy()
                rest.pop(token, None)
                self._callbacks = rest

        with self._lock:
            self._callbacks = {**self._callbacks, token: changed}
        return remove

    def notify(self, topics: Collection[str] | None) -> None:
        for changed in self._callbacks.values():
            try:
                changed(topics)
            except Exception:
                logging.getLogger("tercet").exception("A store's subscriber failed")
