"""Tells subscribers of changes: this object's at once, and others' from a listening thread.

The thread lives only while there are subscribers. A notice is its writer's id, a space, and JSON:
a list of topics, or null if anything may have changed.
"""

from __future__ import annotations

import contextlib
import json
import threading
import time
import uuid
from collections.abc import Callable

from tercet.stores._network.pool import TICK, Failure, ServerConnection, log
from tercet.stores._subscribers import Subscriber, Subscribers

#: Seconds between checks that the connection still works. A dead one is as quiet as an idle one.
_CHECK_EVERY = 2.0


class Listener:
    def __init__(self, connect: Callable[[], ServerConnection]) -> None:
        #: Marks this object's own notices, which it has already reported.
        self.origin = uuid.uuid4().hex
        self._connect = connect
        self._lock = threading.Lock()
        self._subscribers = Subscribers()
        self.report = self._subscribers.notify
        self._stop = threading.Event()
        self._closed = False

    def subscribe(self, changed: Subscriber) -> Callable[[], None]:
        with self._lock:
            first = not self._subscribers
            remove = self._subscribers.add(changed)
            if first and not self._closed:
                self._stop = threading.Event()
                threading.Thread(
                    target=self._listen, args=[self._stop], name="tercet listener", daemon=True
                ).start()

        def unsubscribe() -> None:
            with self._lock:
                remove()
                if not self._subscribers:
                    self._stop.set()

        return unsubscribe

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._stop.set()

    def _listen(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with contextlib.closing(self._connect()) as connection:
                    if not connection.listen():
                        return
                    # Changes made before the listening began were missed, so report that anything
                    # may have changed.
                    self.report(None)
                    self._relay(connection, stop)
            except Failure as failure:
                log.debug("Lost the store's notifications: %s", failure)
                stop.wait(0.25)

    def _relay(self, connection: ServerConnection, stop: threading.Event) -> None:
        checked = time.monotonic()
        while not stop.is_set():
            for notice in connection.notices(TICK):
                self._hear(notice)
            if time.monotonic() - checked > _CHECK_EVERY:
                connection.listen()
                checked = time.monotonic()

    def _hear(self, notice: bytes) -> None:
        origin, _, text = notice.partition(b" ")
        if origin != self.origin.encode():
            try:
                topics = json.loads(text)
            except ValueError:
                # Anyone may send on the channel, such as an operator nudging the workers.
                topics = None
            self.report(topics)
