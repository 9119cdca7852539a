"""The attempts of a `def` node that has a timeout.

A thread cannot be interrupted, so an attempt that has timed out goes on running. A retry must not
run the node a second time beside it, nor repeat its effects if it then succeeds.
"""

from __future__ import annotations

import collections
import contextlib
import threading
import time
import weakref
from collections.abc import Iterator

import attrs

from tercet._dsl.runtime import info
from tercet.graph._execution.node import run_in_thread
from tercet.graph._execution.node_context import NodeContext
from tercet.graph._execution.timeouts import timed_out
from tercet.graph._scheduling.graph_state import NodeOutcome


@attrs.define
class _Attempts:
    #: Held by the attempt whose thread is in the node's function.
    running: threading.Lock = attrs.Factory(threading.Lock)
    outcome: NodeOutcome | None = None


#: By idempotency key and number of answers, which a continued thread's attempts share too.
_attempts: weakref.WeakValueDictionary[tuple[str | None, int], _Attempts] = (
    weakref.WeakValueDictionary()
)
#: Keeps alive the newest attempts that succeeded late, until a retry comes for their outcomes.
_late: collections.deque[_Attempts] = collections.deque(maxlen=1000)


@contextlib.contextmanager
def keeping_outcome(node_context: NodeContext) -> Iterator[None]:
    """For a test whose clock is not real: keep this node run's outcome, but only in this block."""
    key = _key(node_context)
    _kept = _attempts.setdefault(key, _Attempts())
    try:
        yield
    finally:
        _attempts.pop(key, None)


def _key(node_context: NodeContext) -> tuple[str | None, int]:
    return info().idempotency_key, len(node_context.answers)


def run_after_earlier_attempt(timeout: float, node_context: NodeContext) -> NodeOutcome:
    """Wait for an attempt that is still running, and run the node only if none has succeeded."""
    attempts = _attempts.setdefault(_key(node_context), _Attempts())
    if not attempts.running.acquire(timeout=min(timeout, threading.TIMEOUT_MAX)):
        raise timed_out(node_context.spec)
    try:
        if attempts.outcome is None:
            began = time.monotonic()
            attempts.outcome = run_in_thread(node_context)
            # The engine's clock began a little before this one.
            if time.monotonic() - began > timeout / 2 and "interrupt" not in attempts.outcome:
                _late.append(attempts)
        return attempts.outcome
    finally:
        attempts.running.release()
