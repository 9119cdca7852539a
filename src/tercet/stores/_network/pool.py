"""A few connections, and the patience to ride out an outage.

A connection is reused only after a call that succeeded. A driver's exception never leaves this
module, even as a context: its text does, in a `StoreError`.
"""

from __future__ import annotations

import logging
import random
import threading
import time
from collections.abc import Callable
from typing import Generic, Protocol, TypeAlias, TypeVar

from tercet._errors import StoreError
from tercet.stores._network.wire import Json

log = logging.getLogger("tercet.stores")

CONNECTIONS = 8
#: Seconds between looks at whether the store was closed, while waiting for the server.
TICK = 0.1
#: How long a server remembers that it applied a call.
RECEIPT_SECONDS = 24 * 3600

#: Blocks until its argument, which takes a timeout, returns true.
Wait: TypeAlias = Callable[[Callable[[float], object]], None]


class Failure(Exception):
    """The server could not be reached or said no. `passing` if trying again may help."""

    def __init__(self, cause: object, *, passing: bool) -> None:
        super().__init__(" ".join(str(cause).split()))
        self.passing = passing


class Link(Protocol):
    """One connection, used by one thread at a time. Its methods raise `Failure`."""

    def call(self, procedure: str, arguments: Json) -> bytes: ...

    def listen(self) -> bool:
        """Ask for notifications; false if this connection cannot carry them."""

    def notices(self, timeout: float) -> list[bytes]: ...

    def close(self) -> None: ...


L = TypeVar("L", bound=Link)
T = TypeVar("T")


class Pool(Generic[L]):
    def __init__(self, connect: Callable[[Wait], L], name: str, retry_for: float) -> None:
        self.name = name
        self._connect = connect
        self._retry_for = retry_for
        self._closed = threading.Event()
        self._room = threading.Semaphore(CONNECTIONS)
        self._lock = threading.Lock()
        self._idle: list[L] = []

    def connect(self) -> L:
        """A connection that is the caller's to close."""
        return self._connect(self._wait)

    def run(self, action: Callable[[L], T], *, retry: bool = True) -> T:
        """Call `action`, which must be safe to repeat, until it succeeds or time is up."""
        began = time.time()
        deadline = None
        pause = 0.0
        while not self._closed.wait(pause * random.uniform(0.5, 1)):
            try:
                with self._room:
                    return self._attempt(action)
            except Failure as failure:
                cause, passing = str(failure), failure.passing
            if not (retry and passing):
                raise StoreError(f"{self.name}: {cause}")
            # Counted from the first failure, so that a process that was frozen still retries,
            # unless it slept so long that the server may have forgotten what it applied.
            deadline = deadline or time.monotonic() + self._retry_for
            if time.monotonic() >= deadline or time.time() - began > RECEIPT_SECONDS / 2:
                raise StoreError(f"{self.name}: gave up after {self._retry_for:g} s: {cause}")
            if pause == 0.02:
                log.warning("%s: retrying for up to %g s: %s", self.name, self._retry_for, cause)
            pause = min(0.5, 2 * pause or 0.02)
            # The other connections probably went down with this one.
            self._drop_idle()
        raise StoreError(f"{self.name}: the store is closed")

    def close(self) -> None:
        self._closed.set()
        self._drop_idle()

    def _attempt(self, action: Callable[[L], T]) -> T:
        self._check_open()
        with self._lock:
            link = self._idle.pop() if self._idle else None
        link = link or self.connect()
        try:
            result = action(link)
        except BaseException:
            link.close()
            raise
        with self._lock:
            self._idle.append(link)
        if self._closed.is_set():
            self._drop_idle()
        return result

    def _wait(self, ready: Callable[[float], object]) -> None:
        # Ticks are counted, not timed, so that time spent frozen is not held against the server.
        seconds = max(self._retry_for, 2)
        for _ in range(round(seconds / TICK)):
            if ready(TICK):
                return
            self._check_open()
        raise Failure(f"the server did not answer in {seconds:g} s", passing=False)

    def _check_open(self) -> None:
        if self._closed.is_set():
            raise Failure("the store is closed", passing=False)

    def _drop_idle(self) -> None:
        with self._lock:
            links, self._idle = self._idle, []
        for link in links:
            link.close()
