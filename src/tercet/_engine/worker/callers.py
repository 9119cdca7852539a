"""The callers that are attached to a worker's runs, and getting hold of runs for them.

A caller *takes* its run by id, in the same batch as its own messages, so that no other worker can
act on those first. The run's children are claimed by their group. See `run/attachment.py`.

Where it can, a run takes its first step before the caller's batch is written, and the two share a
commit (`Prefix`). A caller that streams does without this, since it would see the chunks of a step
that may yet be dropped.
"""

from __future__ import annotations

import functools
import math
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import attrs

from tercet._dsl.primitives import Lock
from tercet._engine.run.attachment import Attachment
from tercet._engine.run.loaded_run import LoadedRun
from tercet._engine.run.write_buffer import Prefix
from tercet._engine.state.creation import DEFAULT_QUEUE, PLACED, NewRun
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.watcher import Watcher
from tercet._engine.worker.remote import RemoteRunner
from tercet._engine.worker.settings import Settings
from tercet.stores._protocol import (
    ExpectMail,
    Fence,
    Lane,
    Lease,
    Operation,
    Post,
    Refusal,
    RunRow,
    Take,
)

#: The most children of one group to claim at a time.
_CLAIM_SIZE = 200
#: Seconds after which a run that was dropped for a refused prefix is freed.
_AT_ONCE = 0.001


class CallersWorker(Protocol):
    access: StoreAccess
    watcher: Watcher
    settings: Settings
    lease: Lease
    runs: dict[str, LoadedRun]

    def load(
        self,
        row: RunRow,
        new: NewRun | None = None,
        attachment: Attachment | None = None,
        creation: Prefix | None = None,
    ) -> None: ...

    def count_expected(self, change: int) -> None: ...

    def give_back(self, row: RunRow, delay: float = 1) -> None: ...

    def look_for_work(self) -> None: ...

    def remote(self) -> RemoteRunner: ...

    def wants(self, lane: Lane) -> bool: ...


class Callers:
    def __init__(self, worker: CallersWorker) -> None:
        #: How many calls are under way, whether attached or only waiting.
        self.count = 0
        #: The ids of the runs that are loaded ahead of their creation.
        self.creating: set[str] = set()
        self._worker = worker
        #: By group, the attachment whose caller is still here.
        self._present: dict[str, Attachment] = {}
        #: For each attachment, the ids of its runs that are loaded or are being taken.
        self._runs: dict[Attachment, set[str]] = {}
        self._locks: weakref.WeakValueDictionary[str, Lock] = weakref.WeakValueDictionary()

    def lock(self, group: str) -> Lock:
        return self._locks.setdefault(group, self._worker.access.loop.library.Lock())

    def __enter__(self) -> None:
        """For the block, the worker renews its lease and frees the runs of dead workers."""
        worker = self._worker
        self.count += 1
        worker.access.driver.timers.set(worker.look_for_work, worker.settings.poll)

    def __exit__(self, *error: object) -> None:
        self.count -= 1

    def present(self, group: str) -> Attachment | None:
        return self._present.get(group)

    def __iter__(self) -> Iterator[Attachment]:
        return iter(list(self._present.values()))

    # Getting a run.

    async def create(
        self,
        new: NewRun,
        before: Sequence[Operation],
        after: Sequence[Operation],
        attachment: Attachment,
    ) -> Refusal | None:
        """Create a run between other operations, and load it. It must be `owned_by` the worker."""
        has_mail = Post in map(type, after)
        batch = [*before, *new.operations(), *after]
        if has_mail or attachment.attended != "call":
            return await self._acquire(new.row, None if has_mail else new, batch, attachment)
        return await self.create_with_step(new, batch, attachment)

    async def create_with_step(
        self, new: NewRun, batch: Sequence[Operation], attachment: Attachment | None
    ) -> Refusal | None:
        """Load a run, and write the batch that creates it in the commit of its first step."""
        worker, row = self._worker, new.row

        def load(creation: Prefix) -> None:
            worker.load(row, new, attachment, creation)

        def written(result: Refusal | Exception | None) -> None:
            self.creating.discard(row.id)
            if result is None and row.id in worker.runs:
                if attachment is not None:
                    self._acquired(attachment)
            elif not isinstance(result, str):
                worker.give_back(row)

        self.creating.add(row.id)
        return await self._write_with_step(batch, attachment, load, written)

    async def _write_with_step(
        self,
        batch: Sequence[Operation],
        attachment: Attachment | None,
        step: Callable[[Prefix], None],
        then: Callable[[Refusal | Exception | None], None],
    ) -> Refusal | None:
        """Have the driver call `step`, which must see that its prefix is written, and wait."""
        worker = self._worker

        def written(result: Refusal | Exception | None) -> None:
            worker.count_expected(-1)
            then(result)
            if attachment is not None:
                self.closed(attachment, "")

        def begin(done: Callable[[Refusal | Exception | None], None]) -> None:
            driver, callback = worker.access.driver, functools.partial(step, Prefix(batch, done))
            # With other calls under way, the driver can give them all one commit.
            if attachment is not None and self.count == 1 and sys.exception() is None:
                driver.take_over(driver.soon, callback)
            else:
                driver.soon(callback)

        worker.access.check_open()
        worker.count_expected(1)
        self.add(attachment, "")
        return await worker.access.write_by(begin, written)

    async def take(
        self,
        row: RunRow,
        guards: Sequence[Operation],
        after: Sequence[Operation],
        attachment: Attachment,
    ) -> Refusal | None:
        """Become the owner of a run that nobody is executing, unless its row has changed."""
        lease = self._worker.lease
        batch = [Fence(row.id, row.owner, row.epoch), *guards, lease, Take(row.id, lease.worker)]
        mine = attrs.evolve(row, owner=lease.worker, epoch=row.epoch + 1)
        return await self._acquire(mine, None, [*batch, *after], attachment)

    def kept(self, row: RunRow, attachment: Attachment) -> Attachment | None:
        """The attachment of an earlier caller that has left the run loaded, with the same code."""
        run = self._worker.runs.get(row.id)
        if run is None or run.row.epoch != row.epoch or not run.is_resting:
            return None
        same_code = run.context.workflow is attachment.workflows.workflow_of(row.lane)
        return run.attendance.attachment if same_code and not run.attendance.attended else None

    async def continue_kept(
        self, row: RunRow, operations: Sequence[Operation], attachment: Attachment
    ) -> Refusal | None:
        """Attach to a run that is `kept`, and then write these operations."""
        run = self._worker.runs[row.id]
        assert run.attendance.attachment is not None
        self.closed(run.attendance.attachment, row.id)
        self.add(attachment, row.id)
        self._present[attachment.group] = attachment
        run.attach(attachment)
        if attachment.has_children or run.context.involves_other_runs:
            self._worker.look_for_work()
        batch = [Fence(row.id, row.owner, row.epoch), *operations]
        worker = self._worker
        is_alone = all(each.run == row.id for each in batch if isinstance(each, Post))
        if not (
            is_alone and attachment.attended == "call" and ExpectMail(row.id, row.mail) in batch
        ):
            return await worker.access.write(batch, lambda _: self._announce(batch))
        has_stepped = False

        def step(delivery: Prefix) -> None:
            nonlocal has_stepped
            if not (has_stepped := run.receive(row, delivery)):
                worker.access.write_then(batch, delivery.written)

        def written(result: Refusal | Exception | None) -> None:
            if not has_stepped:
                self._announce(batch)
            elif run.is_closed:
                worker.give_back(run.row, _AT_ONCE)

        return await self._write_with_step(batch, attachment, step, written)

    async def _acquire(
        self, row: RunRow, new: NewRun | None, batch: list[Operation], attachment: Attachment
    ) -> Refusal | None:
        worker = self._worker

        def write(alone: Prefix) -> None:
            worker.access.write_then(batch, alone.written)

        def written(refusal: Refusal | Exception | None) -> None:
            if refusal is None:
                self._acquired(attachment)
                worker.load(row, new, attachment)
                self._announce(batch, but=row.id)
            elif isinstance(refusal, Exception):
                worker.give_back(row)

        return await self._write_with_step(batch, attachment, write, written)

    def _acquired(self, attachment: Attachment) -> None:
        if attachment.attended:
            self._present[attachment.group] = attachment
        if attachment.has_children:
            self._worker.look_for_work()

    def _announce(self, batch: Sequence[Operation], but: str = "") -> None:
        for run_id in {each.run for each in batch if isinstance(each, Post)} - {but}:
            self._worker.watcher.posted(run_id)

    # Its children.

    def attachment_for(self, row: RunRow) -> Attachment | None:
        """What a run that has been claimed is to be loaded with."""
        attachment = self._present.get(row.group)
        if attachment is None or row.parent is None:
            return None
        workflow = attachment.workflows.workflow_of(row.lane)
        # A child that needs nothing of the caller's goes on without it, if this worker serves it.
        if workflow is None or (self._worker.wants(row.lane) and not workflow._hooks.prepare):
            return None
        return attachment

    async def claim_children(self) -> float:
        """Claim the due children of the attached runs, and return when the next is due."""
        worker, next_wake = self._worker, math.inf
        for attachment in self:
            run = worker.runs.get(attachment.run_id)
            if attachment.runs_tasks and (
                attachment.has_children or (run and run.context.involves_other_runs)
            ):
                next_wake = min(next_wake, await self._claim_for(attachment))
        return next_wake

    async def _claim_for(self, attachment: Attachment) -> float:
        worker, access = self._worker, self._worker.access
        has_placed = False

        def serves(lane: Lane, queue: str) -> bool:
            return lane.queue == queue and attachment.workflows.workflow_of(lane) is not None

        def wants(lane: Lane) -> bool:
            nonlocal has_placed
            has_placed = has_placed or serves(lane, PLACED + DEFAULT_QUEUE)
            return serves(lane, DEFAULT_QUEUE)

        def load(rows: Sequence[RunRow]) -> None:
            worker.count_expected(-len(rows))
            for row in rows:
                lent = attachment
                if row.parent is None:
                    # Another run of the series. With nothing lent to it, it is freed again.
                    lent = attrs.evolve(attachment, runs_tasks=False, attended=None, has_left=False)
                worker.load(row, attachment=lent)

        claimed = await access.call(
            access.store.claim, worker.lease, access.clock(), wants, _CLAIM_SIZE, attachment.group
        )
        worker.count_expected(len(claimed.rows))
        access.driver.soon(functools.partial(load, claimed.rows))
        next_wake = math.inf if claimed.next_wake is None else claimed.next_wake
        if has_placed:
            places = functools.partial(serves, queue=PLACED + DEFAULT_QUEUE)
            next_wake = min(
                next_wake, await worker.remote().submit_children(places, attachment.group)
            )
        return next_wake

    # Letting go.

    def changed(self, attachment: Attachment) -> None:
        """Tell an attachment's runs that its caller has gone, or is waiting in another way."""
        if attachment.attended is None and self._present.get(attachment.group) is attachment:
            del self._present[attachment.group]
            self._worker.access.driver.recheck()
        for run in self._loaded(attachment):
            if not run.rests_unattended:
                self._worker.access.driver.soon(run.attendance_changed)

    def is_at_work(self, attachment: Attachment) -> bool:
        """Whether any of its runs is being taken, or is loaded and is not resting."""
        if "" in self._runs.get(attachment, ()):
            return True
        for run in self._loaded(attachment):
            if not run.is_resting or run.attendance.needs_caller == "left":
                return True
        return False

    def _loaded(self, attachment: Attachment) -> list[LoadedRun]:
        return [*filter(None, map(self._worker.runs.get, self._runs.get(attachment, ())))]

    def add(self, attachment: Attachment | None, run_id: str) -> None:
        if attachment is not None:
            self._runs.setdefault(attachment, set()).add(run_id)

    def closed(self, attachment: Attachment, run_id: str) -> None:
        ids = self._runs.get(attachment, set())
        ids.discard(run_id)
        if not ids:
            self._runs.pop(attachment, None)
