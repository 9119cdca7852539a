"""Running an async body on an event loop of its own, in an executor's thread or process."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import anyio

from tercet._dsl.bridge import run_blocking
from tercet._dsl.concurrency import open_group
from tercet._dsl.options import Backend

#: Seconds between checks for a request to stop. It comes over a connection that cannot be awaited.
CHECK_INTERVAL = 0.02


def run_until(
    body: Callable[[], Any], stopped: Callable[[], object], backend: Backend
) -> list[Any]:
    """Run an async body on a new loop. Its value in a list, or nothing if it was cancelled."""
    values = []

    async def main() -> None:
        async def watch() -> None:
            while not stopped():
                await anyio.sleep(CHECK_INTERVAL)
            group.cancel_scope.cancel()

        async with open_group() as group:
            group.start_soon(watch)
            values.append(await body())
            group.cancel_scope.cancel()

    run_blocking(main, backend)
    return values
