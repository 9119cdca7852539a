"""Telling a dead worker from one that could not reach the store.

During an outage, or while the disk is full, no worker can renew its lease, and whoever finds the
lease expired may have seen nothing of that. So an expired lease only makes its worker *overdue*.
Each claim that finds it so renews its own lease, which proves that the store takes renewals. Once
such proofs span a grace period, the worker is dead.

That verdict is about one expiry time. The store frees the worker's runs only if the lease still
has that time, so the request to free them is safe however late it arrives.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from typing import TypeAlias

from tercet.stores._protocol import Lease

#: For each of some workers, when its lease ran out, in the store's own notation.
Expiries: TypeAlias = Mapping[str, float | str]

#: The bounds of the grace period, in seconds. A renewal that fails is tried again within half a
#: second, and may then need a new connection.
_SHORTEST, _LONGEST = 1.0, 2.0
#: The most seconds that one proof counts for, since an outage may have come between two.
_MOST_PER_PROOF = 0.6
#: However often a worker claims, this many seconds pass between two of its proofs.
_BETWEEN_PROOFS = 0.1


class OutageGrace:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        #: By worker and expiry time: for how many seconds since then the store has taken renewals.
        self._proven: dict[tuple[str, float | str], float] = {}
        self._last_proof = 0.0

    def dead(
        self, overdue: Expiries, lease: Lease, renew: Callable[[], object], is_shaky: bool = False
    ) -> Expiries:
        """Those of the overdue workers whose grace is over.

        Args:
            overdue: All the other workers whose leases have run out.
            lease: The claimer's own, which `renew` writes.
            is_shaky: Whether calls to the store have failed lately. Others may then still be
                waiting on connections that are dead, so they get as long as a lease.
        """
        if not overdue:
            return {}
        grace = max(_SHORTEST, lease.seconds if is_shaky else min(lease.seconds, _LONGEST))
        if time.monotonic() - self._last_proof >= min(grace, _BETWEEN_PROOFS):
            renew()
            with self._lock:
                now, proven = time.monotonic(), self._proven
                more = min(now - self._last_proof, _MOST_PER_PROOF)
                self._proven = {it: proven.get(it, -more) + more for it in overdue.items()}
                self._last_proof = now
        return dict(it for it in overdue.items() if self._proven.get(it, -1) >= grace)
