"""A pool of connections that retries calls through an outage.

A connection is reused only after a call that succeeded. A connection that a firewall or a failover
has silently cut looks like a slow server. Every call is safe to repeat, so a call that gets no
answer soon starts again on a new connection, with a longer timeout.

A driver's exception never leaves this module, even as a `__context__`. Only its text does, in a
`StoreError`.
"""

from __future__ import annotations

import functools
import logging
import math
import random
import threading
import time
from collections.abc import Callable, Mapping
from typing import Generic, Protocol, TypeAlias, TypeVar

from tercet._errors import StoreError

log = logging.getLogger("tercet.stores")

CONNECTIONS = 8
#: Seconds between checks of whether the store was closed, while waiting for the server.
TICK = 0.1
#: Seconds without an answer after which a call first tries a new connection.
FIRST_TIMEOUT = 1.0
#: After a slow answer, the timeout is raised for `_SLOW_PERIOD` seconds, to at most `_MAX_TIMEOUT`.
#: Otherwise a server that is overloaded would get every call twice.
_MAX_TIMEOUT, _SLOW_PERIOD = 8.0, 10.0
#: A call is given one second more for each so many characters that the server has to store.
_SIZE_PER_SECOND = 2 * 2**20
#: How long a server remembers that it applied a call.
RECEIPT_SECONDS = 24 * 3600

#: Blocks until its argument, which takes a timeout, returns true.
Wait: TypeAlias = Callable[[Callable[[float], object]], None]


class Failure(Exception):
    """The server was unreachable or refused the call. It is `transient` if a retry may help."""

    def __init__(self, cause: object, *, transient: bool) -> None:
        super().__init__(" ".join(str(cause).split()))
        self.transient = transient


class NoAnswer(Failure):
    """Nothing has come from the server for a while."""


class ServerConnection(Protocol):
    """One connection, used by one thread at a time. Its methods raise `Failure`."""

    #: How it waits for the server. The pool sets this before each use.
    wait: Wait

    def call(self, procedure: str, arguments: Mapping[str, object]) -> bytes: ...

    def listen(self) -> bool:
        """Ask for notifications, or ask again; false if this connection cannot carry them."""

    def notices(self, timeout: float) -> list[bytes]: ...

    def close(self) -> None: ...


C = TypeVar("C", bound=ServerConnection)
T = TypeVar("T")


class Pool(Generic[C]):
    def __init__(self, connect: Callable[[Wait], C], name: str, retry_for: float) -> None:
        self.name = name
        #: The monotonic time at which a call last had to be tried again.
        self.retried_at = -math.inf
        self._connect = connect
        self._retry_for = retry_for
        self._closed = threading.Event()
        self._room = threading.Semaphore(CONNECTIONS)
        self._lock = threading.Lock()
        self._idle: list[C] = []
        #: The timeout that the latest slow answer called for, and the time until which it applies.
        self._raised_timeout = (0.0, 0.0)

    def connect(self) -> C:
        """Open a connection outside the pool, for small requests. The caller must close it."""
        return self._connect(functools.partial(self._wait, 2 * FIRST_TIMEOUT))

    def run(
        self,
        action: Callable[[C], T],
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
        timeout = min(self._timeout(), longest) if retry and self._retry_for else longest
        while not self._closed.wait(pause * random.uniform(0.5, 1)):
            try:
                with self._room:
                    return self._attempt(action, timeout, extra)
            except Failure as failure:
                cause, transient = str(failure), failure.transient
                if isinstance(failure, NoAnswer):
                    left = longest if deadline is None else deadline - time.monotonic()
                    timeout = min(4 * timeout, max(left, 2))
            if not (retry and transient):
                raise declined(f"{self.name}: {cause}")
            self.retried_at = time.monotonic()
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

    def _attempt(self, action: Callable[[C], T], timeout: float, extra: float) -> T:
        self._check_open()
        with self._lock:
            connection = self._idle.pop() if self._idle else None
        connection = connection or self.connect()
        connection.wait = functools.partial(self._wait, timeout + extra)
        began = time.monotonic()
        try:
            result = action(connection)
        except BaseException:
            connection.close()
            raise
        now = time.monotonic()
        if (needed := 3 * (now - began - extra)) > FIRST_TIMEOUT:
            self._raised_timeout = (min(needed, _MAX_TIMEOUT), now + _SLOW_PERIOD)
        with self._lock:
            self._idle.append(connection)
        if self._closed.is_set():
            self._drop_idle()
        return result

    def _timeout(self) -> float:
        timeout, until = self._raised_timeout
        return timeout if time.monotonic() < until else FIRST_TIMEOUT

    def _wait(self, seconds: float, ready: Callable[[float], object]) -> None:
        # Count ticks rather than read the clock, so that time in which this process was suspended
        # does not count toward the timeout.
        for _ in range(round(seconds / TICK)):
            if ready(TICK):
                return
            self._check_open()
        raise NoAnswer(f"the server did not answer in {seconds:.0f} s", transient=True)

    def _check_open(self) -> None:
        if self._closed.is_set():
            raise Failure("the store is closed", transient=False)

    def _drop_idle(self) -> None:
        with self._lock:
            connections, self._idle = self._idle, []
        for connection in connections:
            connection.close()
