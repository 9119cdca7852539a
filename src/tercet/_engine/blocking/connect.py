"""`connect`: opening a blocking client."""

from __future__ import annotations

from tercet._engine.blocking.handles import BlockingClient
from tercet._engine.blocking.session import Session
from tercet._engine.open import StoreLike


def connect(store: StoreLike = None, *, version: str | None = None) -> BlockingClient:
    """Open a `BlockingClient`, which is what `open_client` gives, for code that is not async.

    Use it in a `with` block, or make one when your web app is imported and never close it. Any
    number of threads can share it, and it goes on working in a forked process.

    Args:
        store: As for `open_engine`.
        version: As for `open_engine`.

    Raises:
        StoreError: The store cannot be opened.

    Example::

        with tercet.connect("runs.db") as client:
            run = client.start("send_invoice", 17)
            assert run.status() == "pending"  # Until a worker takes it.
    """
    return BlockingClient(Session(store, version))
