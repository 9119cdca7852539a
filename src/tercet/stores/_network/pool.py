"""A few connections, and the patience to ride out an outage.

A connection is reused only after a call that succeeded. One that a firewall or a failover has cut
without a word looks like a slow server, and every call is safe to repeat. So a call that meets
silence soon starts again on a new connection, where it waits longer.

A driver's exception never leaves this module, even as a context: its text does, in a `StoreError`.
"""

from __future__ import annotations

import functools
import logging
import random
import threading
import time
from collections.abc import Callable, Mapping
from typing import Generic, Protocol, TypeAlias, TypeVar

from tercet._errors import StoreError

log = logging.getLogger("tercet.stores")

CONNECTIONS = 8
#: Seconds between looks at whether the store was closed, while waiting for the server.
TICK = 0.1
#: Seconds of silence after which a call first tries a new connection.
PATIENCE = 1.0
#: After a slow answer, calls are more patient for `_SLOW_SPELL` seconds, up to this many seconds.
#: Otherwise a server that is overloaded would get every call twice.
_MOST_PATIENCE, _SLOW_SPELL = 8.0, 10.0
#: A call is given one second more for each so many characters that the server has to store.
_SIZE_PER_SECOND = 2 * 2**20
#: How long a server remembers that it applied a call.
RECEIPT_SECONDS = 24 * 3600

#: Blocks until its argument, which takes a timeout, returns true.
Wait: TypeAlias = Callable[[Callable[[float], object]], None]


class Failure(Exception):
    """The server could not be reached or said no. `passing` if trying again may help."""

    def __init__(self, cause: object, *, passing: bool) -> None:
        super().__init__(" ".join(str(cause).split()))
        self.passing = passing


class Silence(Failure):
    """Nothing has come from the server for a while."""


class Link(Protocol):
    """One connection, used by one thread at a time. Its methods raise `Failure`."""

    #: How it waits for the server. The pool sets this before each use.
    wait: Wait

    def call(self, procedure: str, arguments: Mapping[str, object]) -> bytes: ...

    def listen(self) -> bool:
        """Ask for notifications, or ask again; false if this connection cannot carry them."""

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
        #: The patience that the latest slow answer called for, and until when that holds.
        self._slow_spell = (0.0, 0.0)

    def connect(self) -> L:
        """A connection for small requests that is the caller's to close."""
        return self._connect(functools.partial(self._wait, 2 * PATIENCE))

    def run(
        self,
        action: Callable[[L], T],
        *,
        retry: bool = True,
        size: int = 0,
        declined: type[Exception] = StoreError,
    ) -> T:
        """Call `action`, which must be safe to repeat, until it succeeds or time is up.

        Args:
            size: How many characters the server has to store before it can answer.
            declined: What to raise for a failure that trying again would not mend.
        """
        began = time.time()
        deadline = None
        pause = 0.0
        extra = size / _SIZE_PER_SECOND
        longest = max(self._retry_for, 2)
        patience = min(self._patience(), longest) if retry and self._retry_for else longest
        while not self._closed.wait(pause * random.uniform(0.5, 1)):
            try:
                with self._room:
                    return self._attempt(action, patience, extra)
            except Failure as failure:
                cause, passing = str(failure), failure.passing
                if isinstance(failure, Silence):
                    left = longest if deadline is None else deadline - time.monotonic()
                    patience = min(4 * patience, max(left, 2))
            if not (retry and passing):
                raise declined(f"{self.name}: {cause}")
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

    def _attempt(self, action: Callable[[L], T], patience: float, extra: float) -> T:
        self._check_open()
        with self._lock:
            link = self._idle.pop() if self._idle else None
        link = link or self.connect()
        link.wait = functools.partial(self._wait, patience + extra)
        began = time.monotonic()
        try:
            result = action(link)
        except BaseException:
            link.close()
            raise
        now = time.monotonic()
        if (needed := 3 * (now - began - extra)) > PATIENCE:
            self._slow_spell = (min(needed, _MOST_PATIENCE), now + _SLOW_SPELL)
        with self._lock:
            self._idle.append(link)
        if self._closed.is_set():
            self._drop_idle()
        return result

    def _patience(self) -> float:
        patience, until = self._slow_spell
        return patience if time.monotonic() < until else PATIENCE

    def _wait(self, seconds: float, ready: Callable[[float], object]) -> None:
        # Ticks are counted, not timed, so that time spent frozen is not held against the server.
        for _ in range(round(seconds / TICK)):
            if ready(TICK):
                return
            self._check_open()
        raise Silence(f"the server did not answer in {seconds:.0f} s", passing=True)

    def _check_open(self) -> None:
        if self._closed.is_set():
            raise Failure("the store is closed", passing=False)

    def _drop_idle(self) -> None:
        with self._lock:
            links, self._idle = self._idle, []
        for link in links:
            link.close()
