"""A worker among other workers, whose code may be of other versions.

It tells them what it serves, and chooses the runs that suit its own version. It leaves a run to the
others if that is pinned to their version, if its own code has failed to continue the run, or if a
later version wrote the run's last entry and is live.

A run that no live worker can continue is held, and must go on when one appears. So a worker first
joins the roster and then looks for held runs, and it first holds a run and then reads the roster.
Whichever of two workers comes second sees what the other did.
"""

from __future__ import annotations

import logging
import math
import os
import socket
from collections.abc import Callable
from typing import Any

import attrs

from tercet._dsl.workflows import Workflow
from tercet._engine.run.version import pinned_elsewhere
from tercet._engine.state.batches import reopening
from tercet._engine.state.messages import RunDetail
from tercet._engine.state.routing import Routing
from tercet._engine.storage import roster
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.roster import WorkerInfo
from tercet._engine.storage.versions import Code, Versions
from tercet._engine.worker.registry import WorkflowRegistry
from tercet._engine.worker.settings import Settings
from tercet._errors import JournalError, StoreError
from tercet._journal.records import dump_record
from tercet.stores._protocol import LIVE, Lane, Lease, Put, RunRow, Status

_log = logging.getLogger("tercet")

#: The roster is read again when it is this many seconds old.
_FRESH = 1.0
#: The document of a worker that died is deleted this many seconds after it has expired.
_FORGET = 600.0
_PAGE = 500


class Fleet:
    def __init__(
        self,
        access: StoreAccess,
        versions: Versions,
        workflows: WorkflowRegistry,
        lease: Lease,
        settings: Settings,
        serves: Callable[[RunRow], bool],
    ) -> None:
        self.versions = versions
        self._access = access
        self._workflows = workflows
        self._lease = lease
        self._settings = settings
        self._serves = serves
        #: The other live workers, and when they were read. An engine that is not on the roster
        #: reads it only once it has met a run that it cannot continue.
        self._others: list[WorkerInfo] = []
        self._read_at = -math.inf if settings.is_listed else math.inf
        #: What this worker last put on the roster.
        self._listed: WorkerInfo | None = None
        self._has_left = False
        self._started = access.clock()

    # Its own versions.

    def _root(self, lane: Lane, workflow: Workflow[..., Any]) -> Workflow[..., Any]:
        """A child has the version of the workflow at the root of its family, which imports it."""
        is_child = lane.family != lane.workflow
        return self._workflows.served.get(lane.family, workflow) if is_child else workflow

    async def code_for(self, lane: Lane, workflow: Workflow[..., Any]) -> Code:
        code = await self.versions.register(self._root(lane, workflow))
        if lane.version and (version := Routing.of(lane).version) != code.version:
            await self.versions.learn([version])
        return code

    def suits(self, lane: Lane, workflow: Workflow[..., Any]) -> bool:
        """Whether this worker is to take the runs of a lane that it serves."""
        is_draining = self._settings.drain
        if not lane.version:
            return not is_draining
        try:
            routing = Routing.of(lane)
        except JournalError:
            # Loading the run holds it, with this error.
            return True
        if (code := self.versions.known(self._root(lane, workflow))) is None:
            # The engine itself is starting a run of a workflow that it has not served before.
            return not (is_draining or routing.pinned or routing.declined)
        if routing.pinned:
            return routing.version == code.version
        if code.version in routing.declined:
            return not (is_draining or self.has_other_for(lane, routing))
        if is_draining:
            # Later code may lack the workflow of a child that this code has spawned.
            is_own_child = lane.family != lane.workflow and routing.version == code.version
            return bool(routing.declined) or is_own_child
        return not (
            routing.allows(routing.version)
            and self.versions.is_later(routing.version, code)
            and self.has_other_for(lane, Routing(routing.version, pinned=True), draining=False)
        )

    def has_other_for(self, lane: Lane, routing: Routing, draining: bool = True) -> bool:
        """Whether another live worker takes runs that have this lane and routing."""
        others = [each for each in self._others if draining or not each.draining]
        return roster.is_served(lane, routing, others)

    def has_later_for(self, lane: Lane, routing: Routing, code: Code) -> bool:
        """Whether such a worker has a later version than this code's."""
        versions = (roster.version_for(each, lane) or "" for each in self._others)
        return any(routing.allows(each) and self.versions.is_later(each, code) for each in versions)

    @property
    def peers(self) -> list[str]:
        """The ids of the other live workers that take the same runs as this one."""

        def service(worker: WorkerInfo | None) -> object:
            return worker and (worker.queues, worker.workflows, worker.draining)

        return [each.id for each in self._others if service(each) == service(self._listed)]

    async def check_pin(self, row: RunRow, workflow: Workflow[..., Any]) -> None:
        """Raise if the run is pinned to a version that neither this code nor a live worker has."""
        if row.lane.version and row.status in LIVE and (routing := Routing.of(row.lane)).pinned:
            code = await self.code_for(row.lane, workflow)
            if routing.version != code.version:
                await self.read_roster()
                if not self.has_other_for(row.lane, routing):
                    raise pinned_elsewhere(row.id, routing, code)

    # The roster.

    async def keep_up(self) -> None:
        """Renew this worker's place on the roster, and read the others', when either is due."""
        for workflow in list(self._workflows.served.values()):
            await self.versions.register(workflow)
        if self._settings.is_listed and self._workflows.served:
            await self._renew()
        if self._access.clock() - self._read_at >= _FRESH:
            await self.read_roster()

    async def _renew(self) -> None:
        now, old, lease = self._access.clock(), self._listed, self._lease
        codes = {name: self.versions.known(each) for name, each in self._workflows.served.items()}
        versions = {name: code.version for name, code in codes.items() if code}
        lacks = self._workflows.lacks
        is_same = old is not None and (old.workflows, old.lacks) == (versions, lacks)
        if self._has_left or (is_same and old and old.expires - now > lease.seconds * 2 / 3):
            return
        queues, is_draining = sorted(self._settings.queues), self._settings.drain
        process = socket.gethostname(), os.getpid()
        times = self._started, now + lease.seconds
        new = WorkerInfo(lease.worker, *process, *times, queues, versions, is_draining, lacks)
        self._listed = new
        try:
            await self._access.write([Put(roster.PREFIX + new.id, dump_record(new))])
        except BaseException:
            self._listed = attrs.evolve(new, expires=old.expires if old else 0)
            raise
        if old is not None and old.expires <= self._access.clock():
            # The others have taken this worker for gone, and may have held runs that it can serve.
            await self.revive_held()

    async def read_roster(self) -> None:
        access, now = self._access, self._access.clock()
        found = await access.read(roster.read_all, access.store)
        self._read_at = now
        self._others = [w for _, w in found if w.expires > now and w.id != self._lease.worker]
        for document, worker in found:
            if worker.expires + _FORGET < now:
                access.write_then([Put(document.name, None, document.version)], lambda _: None)
        await self.versions.learn(v for each in self._others for v in each.workflows.values())

    def leave(self) -> None:
        """Come off the roster, so that the others stop leaving runs to this worker."""
        if self._listed is not None and not self._has_left:
            self._access.write_then([Put(roster.PREFIX + self._lease.worker, None)], lambda _: None)
        self._has_left = True

    # Runs that are held for want of other code.

    async def revive_held(self) -> None:
        access, after = self._access, None
        while rows := await access.read(
            access.store.runs, statuses=[Status.HELD], after=after, limit=_PAGE
        ):
            for row in rows:
                await self.revive(row)
            if len(rows) < _PAGE:
                return
            after = rows[-1].number

    async def revive(self, row: RunRow) -> None:
        """Reopen a run that is held because other code could not continue it, to try this code."""
        workflow = self._workflows.workflow_of(row.lane)
        if workflow is None or not (self._serves(row) and _needs_other_code(row)):
            return
        routing, version = Routing.of(row.lane), (await self.code_for(row.lane, workflow)).version
        # The same version gets another try too, since its libraries or settings may be other ones.
        routing = attrs.evolve(routing, declined=tuple(v for v in routing.declined if v != version))
        if routing.allows(version):
            await self._access.write(reopening(row, self._access.clock(), routing))

    async def offer(self, run_id: str) -> None:
        """Reopen a run that this worker has just held, if another has come that may continue it."""
        access = self._access
        try:
            await self.read_roster()
            for row in (await access.read(access.store.get, [run_id])).values():
                if _needs_other_code(row):
                    routing = Routing.of(row.lane)
                    if self.has_other_for(row.lane, routing):
                        await access.write(reopening(row, access.clock(), routing))
        except StoreError as error:
            _log.warning("Cannot look for a worker that can continue run %r: %s", run_id, error)


def _needs_other_code(row: RunRow) -> bool:
    try:
        Routing.of(row.lane)
        return row.status is Status.HELD and RunDetail.of(row).changed_code
    except JournalError:
        return False
