"""The attempts of a `def` node that has a timeout.

A thread cannot be interrupted, so an attempt that has timed out goes on running. A retry must not
run the node a second time beside it, nor repeat its effects if it then succeeds.
"""

from __future__ import annotations

import threading
import weakref

import attrs

from tercet._errors import TaskTimeout
from tercet.graph._execution.node import run_in_thread
from tercet.graph._execution.node_context import Scope
from tercet.graph._scheduling.graph_state import Outcome


@attrs.define
class _Attempts:
    #: Held by the attempt whose thread is in the node's function.
    running: threading.Lock = attrs.Factory(threading.Lock)
    outcome: Outcome | None = None


#: All the attempts of one run of a node are given the same scope.
_attempts: weakref.WeakKeyDictionary[Scope, _Attempts] = weakref.WeakKeyDictionary()


def run_after_earlier_attempt(timeout: float, scope: Scope) -> Outcome:
    """Wait for an attempt that is still running, and run the node only if none has succeeded."""
    attempts = _attempts.setdefault(scope, _Attempts())
    if not attempts.running.acquire(timeout=min(timeout, threading.TIMEOUT_MAX)):
        raise timed_out(scope.body.name, timeout)
    try:
        if attempts.outcome is None:
            attempts.outcome = run_in_thread(scope)
        return attempts.outcome
    finally:
        attempts.running.release()


def timed_out(node: str, timeout: float) -> TaskTimeout:
    return TaskTimeout(f"node {node!r} took longer than its timeout, {timeout:g} s")
