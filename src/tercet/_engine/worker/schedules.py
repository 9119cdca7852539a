"""Firing schedules. Any worker that serves a schedule's workflow may fire it.

A firing starts the run and moves the schedule's `due` in one write, so it happens once whatever
becomes of the run. Times that were all missed, with no worker there, make one run between them.
"""

from __future__ import annotations

import heapq
import logging
import math
from collections.abc import Mapping
from typing import Any, Protocol

import attrs

from tercet._dsl.workflows import Workflow
from tercet._engine.state.schedule import StoredSchedule, iso
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.schedules import STAMP, all_schedules, run_in_the_way
from tercet._engine.storage.versioned_value import VersionedValue
from tercet._engine.worker.shared_poll import SharedPoll
from tercet._errors import JournalError
from tercet.stores._protocol import Document, Lane, Operation, Post

_log = logging.getLogger("tercet")

#: Schedules that a worker fires before it goes back to claiming runs.
_AT_ONCE = 20


class ScheduleOwner(Protocol):
    """The worker that fires the schedules."""

    @property
    def served(self) -> Mapping[str, Workflow[..., Any]]: ...

    def wants(self, lane: Lane) -> bool: ...

    def look_for_work(self) -> None: ...

    def notice_mail(self, run_id: str) -> None: ...


class Schedules:
    """A worker's copy of the schedules that are not paused."""

    def __init__(self, access: StoreAccess, worker: ScheduleOwner, poll: SharedPoll) -> None:
        self._worker = worker
        self._access = access
        self._poll = poll
        self._schedules: dict[str, tuple[VersionedValue, StoredSchedule]] = {}
        self._stamp: list[Document] = []

    def changed(self) -> None:
        self._poll.hasten()
        self._worker.look_for_work()

    async def fire(self) -> float:
        """Start the runs that are due, and return when the next one is."""
        access, worker = self._access, self._worker
        if self._poll.begin():
            stamp = await access.read(access.store.documents, STAMP)
            if stamp != self._stamp:
                stored_values = await access.read(all_schedules, access.store)
                before, self._stamp, self._schedules = self._schedules, stamp, {}
                for each in stored_values:
                    if each.folder in before and before[each.folder][0] == each:
                        self._schedules[each.folder] = before[each.folder]
                    else:
                        self._note(each)
        mine = [each for each in self._schedules.values() if worker.wants(each[1].lane)]
        first = heapq.nsmallest(_AT_ONCE, mine, key=lambda each: each[1].due)
        return min([await self._fire(*each) for each in first], default=math.inf)

    def _note(self, stored_value: VersionedValue) -> float:
        """Take in a schedule as it is stored, and return when it is due."""
        self._schedules.pop(stored_value.folder, None)
        if not stored_value.version:
            return math.inf
        try:
            schedule = StoredSchedule.load(stored_value.text)
        except JournalError as error:
            _log.error("%s", error)
            return math.inf
        try:
            schedule.start_options(schedule.run_id(schedule.clock.nearest(schedule.due)))
        except (TypeError, ValueError) as error:
            _log.error("This worker cannot fire the schedule %r: %s", schedule.name, error)
            return math.inf
        if schedule.paused:
            return math.inf
        self._schedules[stored_value.folder] = stored_value, schedule
        return schedule.due

    async def _fire(self, stored_value: VersionedValue, schedule: StoredSchedule) -> float:
        access, clock = self._access, schedule.clock
        if schedule.due > (now := access.clock()):
            return schedule.due
        time = max(schedule.due, clock.nearest(now, earlier=True))
        moved = attrs.evolve(schedule, due=clock.nearest(now))
        start: list[Operation] = []
        blocker = None
        # A backfill may have got there first.
        if not (
            schedule.has_run(time, clock) or (blocker := await run_in_the_way(access, schedule))
        ):
            run = schedule.new_run(access, self._worker.served[schedule.workflow], time)
            start = [*schedule.interruptions(now), *run.operations()]
            moved = attrs.evolve(moved, fired=time, last_run=run.row.id)
            moved = moved.having_run(time, time, clock)
        changed, batch = stored_value.change(access, moved.dump())
        refusal = await access.write([*batch, *start])
        if refusal == "exists":
            refusal = await access.write(batch)
        if refusal is None and blocker is not None:
            message = "Schedule %r skips %s, because run %r is still %s"
            _log.warning(message, schedule.name, iso(time), blocker.id, blocker.status)
        for each in start:
            if isinstance(each, Post):
                self._worker.notice_mail(each.run)
        self._worker.look_for_work()
        return self._note(changed if refusal is None else await stored_value.reread(access))
