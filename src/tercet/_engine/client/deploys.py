"""The methods of a `Client` that tell of live workers, and of versions of the code."""

from __future__ import annotations

import collections

import attrs

from tercet._engine.client.connection import ClientParts
from tercet._engine.state.routing import Routing
from tercet._engine.storage.roster import WorkerInfo, live_workers
from tercet._engine.storage.versions import UNKNOWN
from tercet.stores._protocol import LIVE, Status


@attrs.frozen
class VersionInfo:
    """A version of the code that has live runs or live workers. `Client.versions` returns these.

    A run belongs to the version that wrote its latest entry.

    Attributes:
        version: Its name. Runs with no recorded version are under `"unknown"`.
        first_seen: When it first came to the store, as a Unix time, or None.
        workflows: The names of the workflows that its runs and workers have.
        workers: How many live workers have it.
        runs: How many of its runs have not ended.
        needed_by: How many of those are pinned to it, or have been refused by another version.
        held: How many of those runs are held.
    """

    version: str
    first_seen: float | None
    workflows: list[str]
    workers: int
    runs: int
    needed_by: int
    held: int


class DeployMethods(ClientParts):
    async def workers(self) -> list[WorkerInfo]:
        """Return the workers that are live on this store, oldest first.

        A worker is a `tercet worker`, or an engine from `open_engine` that serves a workflow. One
        that has been killed is listed until its lease runs out.
        """
        access = self._access
        return await access.read(live_workers, access.store, access.clock())

    async def versions(self) -> list[VersionInfo]:
        """Return the versions of the code that have live runs or live workers, oldest first.

        Example::

            @tercet.workflow
            async def wait_a_day() -> None:
                await trio.sleep(86400)

            async with tercet.open_engine("runs.db", [wait_a_day], version="1.4") as engine:
                await (await engine.start(wait_a_day)).wait_idle()
                [found] = await engine.versions()
                assert (found.version, found.workers, found.runs) == ("1.4", 1, 1)
        """
        names: dict[str, set[str]] = collections.defaultdict(set)
        counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        for (lane, status), count in (await self._access.read(self._access.store.counts)).items():
            if status in LIVE:
                routing = Routing.of(lane)
                version = routing.version or UNKNOWN
                names[version].add(lane.workflow)
                is_needed = routing.pinned or bool({*routing.declined} - {version})
                counts[version].update(
                    runs=count, needed_by=count * is_needed, held=count * (status is Status.HELD)
                )
        for worker in await self.workers():
            for name, version in worker.workflows.items():
                names[version].add(name)
            for version in set(worker.workflows.values()):
                counts[version]["workers"] += 1
        seen = await self._versions.first_seen()
        return [
            VersionInfo(
                version,
                seen.get(version),
                sorted(names[version]),
                *(counts[version][what] for what in ("workers", "runs", "needed_by", "held")),
            )
            for version in sorted(names, key=lambda version: (seen.get(version, 0), version))
        ]
