"""Using a library's process-wide hook only while a durable agent needs it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tercet._forks import fork_safe


class GlobalHook:
    """A setting of a library, such as LangChain's cache, with its public getter and setter.

    `wrapper` is a class that takes the program's own value, keeps it as `wrapped`, and passes on to
    it whatever is not for a durable agent.
    """

    def __init__(self, get: Callable[[], Any], set: Callable[[Any], None], wrapper: type) -> None:
        self._get, self._set, self._wrapper = get, set, wrapper
        self._users = 0
        self._lock = fork_safe(threading.Lock())

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if type(value := self._get()) is not self._wrapper:
                self._set(self._wrapper(value))
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users and type(self._get()) is self._wrapper:
                    self._set(self._get().wrapped)
