"""Keeping a worker's lease while its event loop is too busy to.

Otherwise an overloaded worker would lose its runs, which would overload the others in turn. A loop
that has stopped for good must lose them, so the thread here covers for only a few leases.
"""

from __future__ import annotations

import contextlib
import threading
import time

from tercet._errors import StoreError
from tercet.stores._protocol import Lease, Store

#: Leases for which the loop may show no sign of life.
_COVER = 3


class Heartbeat:
    def __init__(self, store: Store, lease: Lease) -> None:
        #: When the loop last came round, and when it last had no renewal outstanding.
        self.alive = self.renewed = time.monotonic()
        self._store = store
        self._lease = lease
        self._stopped = threading.Event()

    def start(self) -> None:
        self.alive = self.renewed = time.monotonic()
        threading.Thread(target=self._beat, name="tercet heartbeat", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _beat(self) -> None:
        seconds = self._lease.seconds
        while not self._stopped.wait(seconds / 6):
            now = time.monotonic()
            if now - self.renewed > seconds / 3 and now - self.alive < _COVER * seconds:
                # The loop's own renewal reports a failing store.
                with contextlib.suppress(StoreError):
                    self._store.write([[self._lease]])
