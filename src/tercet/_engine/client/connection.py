"""What a `Client` and the `Run` handles that it gives out share."""

from __future__ import annotations

from typing import Any

from tercet._dsl.workflows import Workflow
from tercet._engine.client.local import LocalRuns
from tercet._engine.state.messages import check_imported
from tercet._engine.state.tracer import Tracer
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.watcher import Watcher
from tercet.stores._protocol import LIVE, Batch, Lane, Post, Refusal, RunRow


class ClientParts:
    def __init__(
        self, access: StoreAccess, watcher: Watcher, local: LocalRuns, tracer: Tracer
    ) -> None:
        self._access = access
        self._watcher = watcher
        self._local = local
        self._tracer = tracer

    def _workflow_of(self, lane: Lane) -> Workflow[..., Any] | None:
        return self._local.workflow_of(lane)

    async def _write(self, batch: Batch, run_id: str) -> Refusal | None:
        """Write, and tell this process of the change even if the caller is cancelled meanwhile."""
        touched = {run_id, *(each.run for each in batch if isinstance(each, Post))}

        def announce(refusal: Refusal | Exception | None) -> None:
            for each in sorted(touched):
                self._watcher.posted(each)

        return await self._access.write(batch, announce)

    async def _runs_with_key(self, key: str) -> tuple[RunRow | None, list[RunRow]]:
        """The newest run with a key, which is its head, and its live runs, newest first."""
        access = self._access
        head = await access.read(access.store.runs, key=key, limit=1)
        live = await access.read(access.store.runs, key=key, statuses=LIVE) if head else []
        for row in live:
            check_imported(row)
        return head[0] if head else None, live
