"""`BlockingClient` and `BlockingRun`. `Mirror` gives them their methods.

Type checkers read `handles.pyi`, which `python -m tests.engine.blocking.stub` writes from `Client`
and `Run`.
"""

from __future__ import annotations

import weakref
from typing import Generic, Self, TypeVar

from tercet._engine.blocking.mirror import Mirror
from tercet._engine.blocking.session import Session
from tercet._engine.client.client import Client
from tercet._engine.client.run import Run

R = TypeVar("R")


class BlockingClient(Mirror, of=Client):
    """A `Client` whose methods block, for code that is not async. Get one from `connect`.

    It has every method of `Client`, and gives a `BlockingRun` where that gives a `Run`. A method
    also takes `timeout`, in seconds or as a `timedelta`, and raises `TimeoutError` if it takes
    longer. `start`, `start_or_send` and `schedule` do not, since they wait for no run.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session, None, None)
        weakref.finalize(self, session.abandon).atexit = False

    def close(self) -> None:
        """Close the client. Calls that are waiting in other threads raise `UsageError`."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class BlockingRun(Mirror, Generic[R], of=Run):
    """A `Run` whose methods block. A `BlockingClient` gives these.

    It has every method and attribute of `Run`. Each method also takes `timeout`, and raises
    `TimeoutError` if it takes longer. That ends the waiting as a cancellation would, and leaves the
    run alone. `stream` returns a `BlockingStream`, and its `timeout` is for each event.
    """
