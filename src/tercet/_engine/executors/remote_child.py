"""Child runs on executors.

Such a child has a queue of its own, which no worker executes. When the child is due, a worker
claims it under a new lease, and submits the run and the lease to the executor. An engine there
renews that lease and executes the run until it ends or has nothing to do. So a child that waits is
only rows, a child that is running needs nothing from the worker that submitted it, and a child
whose executor dies is freed and submitted again like any other run.

An executor is a live object and is never stored. A worker that did not spawn the child finds the
executor by replaying the parent.
"""

from __future__ import annotations

import contextlib
import logging
import math
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import attrs

from tercet._dsl.bridge import call_in_thread, run_blocking
from tercet._dsl.concurrency import open_group
from tercet._dsl.options import Backend
from tercet._dsl.workflows import Workflow, find_workflow
from tercet._engine.executors.pickling import pack
from tercet._engine.executors.remote_side import EngineConnection
from tercet._engine.executors.submit import ExecutorRegistry, Submission
from tercet._engine.state.messages import InboxMessage, RunDetail
from tercet._engine.state.run_state import RunState, checked_bind
from tercet._engine.storage.journals import read_journal
from tercet._engine.worker.settings import Settings
from tercet._engine.worker.worker import Worker
from tercet._errors import RunHeld, StoreError, TercetError, UsageError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import Spawn
from tercet._journal.entries import Origin
from tercet._limits import limits
from tercet.stores._protocol import ENDED, Fence, Lane, Lease, Retire, RunRow, Status, Update

_log = logging.getLogger("tercet")

#: A child's workflow and executor.
Destination: TypeAlias = tuple[Workflow[..., Any], Any]

#: `open.open_with`, with which the executor's process opens an engine.
Connect: TypeAlias = Callable[..., contextlib.AbstractAsyncContextManager[Any]]

#: Children that a worker has waiting in executors' queues. The rest wait in the store.
_QUEUED = 100
#: Children whose destination a worker remembers.
_REMEMBERED = 10_000


class RemoteChildScheduler:
    def __init__(self, worker: Worker, executors: ExecutorRegistry, connect: Connect) -> None:
        self.worker = worker
        self.executors = executors
        self.connect = connect
        self.placements: set[Placement] = set()
        self._lease = self._new_lease()
        self._destinations: dict[str, Destination] = {}
        self._latest: dict[Lane, Destination] = {}

    def _new_lease(self) -> Lease:
        return Lease(self.worker.access.token(8), self.worker.lease.seconds)

    def expect(self, child: RunRow, spawn: Spawn) -> None:
        """Note where a child is to run, or raise if it cannot."""
        if self.worker.access.store.url is None:
            raise UsageError(
                f"Workflow {spawn.name!r} cannot be spawned on an executor, since other processes "
                "cannot open a store that is in memory. Use a file, PostgreSQL or Redis."
            )
        destination = spawn.target, spawn.executor
        if self._latest.get(child.lane, [None])[0] is not spawn.target:
            _pack(None, spawn.target)
        self._latest[child.lane] = destination
        self._remember({child.id: destination})

    def _remember(self, destinations: dict[str, Destination]) -> None:
        self._destinations |= destinations
        while len(self._destinations) > _REMEMBERED:
            del self._destinations[next(iter(self._destinations))]

    async def claim(self, wanted: Callable[[Lane], bool], group: str | None) -> float:
        """Submit the children that are due, and return when the next one is."""
        worker, access = self.worker, self.worker.access
        while worker.room > 0 and not worker.is_stopping:
            if sum(not each.has_begun for each in self.placements) >= _QUEUED:
                break
            claimed = await access.call(
                access.store.claim,
                self._lease,
                access.clock(),
                wanted,
                1,
                group,
            )
            if not claimed.rows:
                return math.inf if claimed.next_wake is None else claimed.next_wake
            placement = Placement(self, claimed.rows[0], self._lease)
            self._lease = self._new_lease()
            self.placements.add(placement)
            worker.count_expected(1)
            access.loop.group.start_soon(self._see_through, placement)
        return math.inf

    async def _see_through(self, placement: Placement) -> None:
        worker = self.worker
        try:
            await placement.run()
        except TercetError as error:
            if not worker.access.closed:
                _log.warning("Cannot free run %r, so its lease must end: %s", placement.id, error)
        finally:
            self.placements.remove(placement)
            worker.count_expected(-1)
        worker.watcher.posted(placement.id)

    def stop(self) -> None:
        for placement in self.placements:
            placement.stop()

    async def find(self, child: RunRow) -> Destination | None:
        worker = self.worker
        if child.id not in self._destinations:
            parent = worker.runs.get(child.parent or "")
            if (
                parent is not None
                and parent.lifecycle.is_live
                and child.id in parent.context.shared.placed
            ):
                self._remember({child.id: parent.context.shared.placed[child.id]})
            else:
                found = await call_in_thread(lambda: self._replay(child))
                self._remember(found)
                if child.id in found:
                    return found[child.id]
        # A task's body is not replayed, so a child that one spawned goes where its lane last went.
        return self._destinations.get(child.id) or self._latest.get(child.lane)

    def _replay(self, child: RunRow) -> dict[str, Destination]:
        worker, store = self.worker, self.worker.access.store
        assert child.parent is not None
        row, entries = read_journal(store, child.parent)
        attachment = worker.callers.present(child.group)
        known = attachment.workflows if attachment else worker.workflows
        near = known.workflow_of(child.lane)
        workflow = known.workflow_of(row.lane) or (near and find_workflow(row.lane.workflow, near))
        if workflow is None:
            return {}
        origin = Origin.load(row.id, entries[0].data)
        main = checked_bind(workflow, row.id, origin, store, row)
        state = RunState.begin(row.id, workflow, origin, main, worker.access.secrecy)
        with contextlib.closing(state.root.machine) as machine:
            for _ in state.strides(entries):
                pass
            found: dict[str, Destination] = dict(state.shared.placed)
            # A child exists a moment before its parent's journal says so.
            for call in machine.open.values():
                spawn = call.command
                if not isinstance(spawn, Spawn) or spawn.executor is None:
                    continue
                if (spawn.name, spawn.fingerprint()) == (child.lane.workflow, child.fingerprint):
                    found.setdefault(child.id, (spawn.target, spawn.executor))
            return found


class _Unknown(Exception):
    """This worker cannot tell where the child is to run."""


class Placement:
    """One period that a child spends on its executor, from the claim until it is freed."""

    def __init__(self, remote_children: RemoteChildScheduler, row: RunRow, lease: Lease) -> None:
        self.id = row.id
        self.has_begun = False
        self._scheduler = remote_children
        self._worker = remote_children.worker
        self._access = remote_children.worker.access
        self._row = row
        self._lease = lease
        self._submission: Submission | None = None
        #: Whether this worker renews the lease. It does until the executor's engine begins.
        self._renews = True

    def stop(self) -> None:
        if self._submission is not None:
            self._submission.stop()

    async def run(self) -> None:
        problem = None
        self._access.driver.timers.set(self._renew, self._lease.seconds / 4)
        try:
            await self._submit()
        except Exception as error:
            problem = error
        finally:
            self._access.driver.timers.clear(self._renew)
            self._renews = False
        await self._free(problem)

    def _renew(self) -> None:
        if self._renews:
            self._access.write_then([self._lease], lambda result: None)
            self._access.driver.timers.set(self._renew, self._lease.seconds / 4)

    def _may_begin(self, again: bool) -> bool:
        # A repeat would share a fence with the first, which may be cut off and not dead.
        if again:
            return False
        self.has_begun, self._renews = True, False
        self._worker.look_for_work()
        return True

    async def _submit(self) -> None:
        worker, access = self._worker, self._access
        if (destination := await self._scheduler.find(self._row)) is None:
            raise _Unknown
        workflow, given = destination
        if (executor := await self._scheduler.executors.resolve(given)) is None:
            raise _Unknown
        mine, group = worker.settings, self._row.group
        idle = min(mine.idle, 1)
        settings = Settings(
            (), mine.lease, mine.poll, idle=idle, grace=mine.grace, heartbeat=True, group=group
        )
        # The run is freed when that engine has closed, which must not be while a thread works.
        settings = attrs.evolve(
            settings,
            worker_id=self._lease.worker,
            waits_for_detached=True,
            thread_grace=mine.thread_grace,
        )
        offset = access.clock() - time.time()
        spec = RemoteRunSpec(
            self._scheduler.connect,
            access.store.url,
            settings,
            self._lease,
            self._row,
            offset,
            access.loop.backend,
        )
        if (attachment := worker.callers.present(group)) is not None:
            pickled = attachment.variables.copy().run(_pack, spec, workflow)
        elif workflow._hooks.capture_context and await worker.inherited_need(self._row):
            raise _Unknown
        else:
            pickled = _pack(spec, workflow)
        if worker.is_stopping:
            return
        with Submission(
            self._scheduler.executors, executor, workflow.name, self._may_begin
        ) as self._submission:
            await self._submission.send(_run_child, pickled)
            kind, data = await self._submission.outcome()
        if kind == "raised":
            raise codec.load_error(data)
        if kind == "stopped" and self.has_begun and not worker.is_stopping:
            raise RuntimeError("the executor lost the worker that had it")

    async def _free(self, problem: Exception | None) -> None:
        """Let the run go, unless the executor's engine has."""
        access, mine = self._access, self._row
        rows = await access.read(access.store.get, [mine.id, mine.parent or ""])
        row, parent = rows.get(mine.id), rows.get(mine.parent or "")
        if row is None or row.epoch != mine.epoch:
            return
        now = access.clock()
        free = Update(row.id, Status.PENDING, now, row.detail, row.seen, row.crashes, True, now)
        batch: list[Any] = [Fence(row.id, mine.owner, mine.epoch)]
        if isinstance(problem, _Unknown) and parent and parent.status not in ENDED:
            _log.warning("Run %r waits for a worker that knows its executor", row.id)
            free = attrs.evolve(free, wake_at=now + 0.5)
            # The parent's unfinished tasks run again when it is loaded, and one may spawn it.
            batch.append(InboxMessage("nudge", now).post(parent.id))
        elif isinstance(problem, _Unknown):
            free = _held(free, row, "replaying its parent does not show its executor")
        elif problem is not None and row.crashes + 1 >= limits.recoveries:
            free = _held(free, row, f"it failed on its executor each time, last with {problem!r}")
        elif problem is not None:
            _log.warning("Run %r failed on its executor, and goes again: %r", row.id, problem)
            delay = 0.1 * (2**row.crashes - 1)
            free = attrs.evolve(free, crashes=row.crashes + 1, wake_at=now + delay)
        await access.write([*batch, free, Retire(self._lease.worker)])


def _held(update: Update, row: RunRow, why: str) -> Update:
    error = RunHeld(f"Run {row.id!r} is held: {why}. Call `run.retry()` to go on.")
    _log.error("%s", error)
    detail = attrs.evolve(RunDetail.of(row), error=codec.dump_error(error), changed_code=True)
    return attrs.evolve(update, status=Status.HELD, detail=detail.dump())


@attrs.frozen
class RemoteRunSpec:
    """What an engine on the executor needs."""

    connect: Connect
    url: str | None = attrs.field(repr=False)
    settings: Settings
    lease: Lease
    row: RunRow
    #: How far the placing engine's clock is from the real one, as it is in tests.
    offset: float
    backend: Backend


def _pack(spec: RemoteRunSpec | None, workflow: Workflow[..., Any]) -> list[bytes]:
    arrive = workflow._hooks.capture_context and workflow._hooks.capture_context()
    return pack((spec, workflow, arrive), f"Workflow {workflow.name!r}")


def _run_child(
    connection: EngineConnection,
    spec: RemoteRunSpec,
    workflow: Workflow[..., Any],
    arrive: Callable[[], object] | None,
) -> tuple[str, Json]:
    row = spec.row
    if arrive is not None:
        arrive()

    def clock() -> float:
        return time.time() + spec.offset

    async def main() -> None:
        opening = spec.connect(spec.url, spec.settings, execute=True, create=False, clock=clock)
        async with opening as engine, open_group() as group:
            worker: Worker = engine._worker
            worker.workflows.serve_as(workflow.name, workflow)

            async def obey() -> None:
                # An engine that is "lost" is no reason to stop: the run is in the store.
                while await connection.receive() != "stop":
                    pass
                group.cancel_scope.cancel()

            def load(refusal: object) -> None:
                if refusal is None:
                    worker.load(row)

            group.start_soon(obey)
            # The run must stay loaded while it tries a failed commit again.
            with worker.watcher.watch(row.id, raises=False) as watch:
                await worker.access.write([Fence(row.id, row.owner, row.epoch), spec.lease], load)
                guest = worker.runs.get(row.id)
                while row.id in worker.runs:
                    await watch.wait()
            if guest is not None and guest.error is not None:
                raise StoreError(str(guest.error))
            group.cancel_scope.cancel()

    run_blocking(main, spec.backend)
    return "returned", None
