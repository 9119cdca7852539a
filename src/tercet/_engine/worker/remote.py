"""What the engine needs of executors. `executors/` implements it, and `open.py` passes that in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from tercet._engine.tasks.runner import RemoteTasks
from tercet._journal.commands import Spawn
from tercet.stores._protocol import Lane, RunRow


class RemoteRunner(RemoteTasks, Protocol):
    def expect_child(self, child: RunRow, spawn: Spawn) -> None:
        """Note the executor on which a new child is to run, or raise if it cannot run there."""

    async def submit_children(self, wanted: Callable[[Lane], bool], group: str | None) -> float:
        """Send the children that are due to their executors. Returns when the next is due."""

    def stop_children(self) -> None: ...
