"""Applying a workflow's changed limits to the runs that wait already.

Those runs are not loaded, so nothing would compare their limits with the new code's. The record of
a bound on runs therefore names its limit and the lanes that have asked for it, and the sweep shows
each such record that has a queue to `Redeploys`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tercet._dsl.options import Limit
from tercet._engine.limits.records import Bound, BoundRecord
from tercet._engine.state.messages import InboxMessage, RunDetail, due_since, waits_for_limit
from tercet._engine.storage.access import StoreAccess
from tercet.stores._protocol import Lane, RunRow, Status

#: The limits of a lane's workflow in this worker's code. None if it does not take the lane's runs.
LimitsOf: TypeAlias = Callable[[Lane], Sequence[Limit] | None]

#: The seconds before a backlog is woken again, since workers with the old code may queue it again.
_WAKE_AGAIN_AFTER = 30.0
_PAGE = 200


class Redeploys:
    def __init__(
        self, access: StoreAccess, limits_of: LimitsOf, posted: Callable[[str], None]
    ) -> None:
        self._access = access
        self._limits_of = limits_of
        self._posted = posted
        #: By lane and name of a removed limit, the loop's time at which its runs were last woken.
        self._woken: dict[tuple[Lane, str], float] = {}

    async def review(self, bound: str, record: BoundRecord) -> Bound | None:
        """Wake the runs that no longer have this bound. Returns the bound if it has been raised."""
        is_rate, latest = record.per_second is not None, None
        for lane in record.lanes:
            if (limits := self._limits_of(lane)) is None:
                continue
            limit = next((each for each in limits if each.name == record.limit), None)
            if limit and is_rate and limit.per_second:
                latest = Bound(bound, None, limit.per_second)
            elif limit and not is_rate and limit.concurrent:
                latest = Bound(bound, limit.concurrent, None)
            else:
                await self._wake(lane, record.limit)
        stored = record.concurrent or record.per_second or 0
        return latest if latest and (latest.concurrent or latest.per_second or 0) > stored else None

    async def _wake(self, lane: Lane, limit: str) -> None:
        access, now = self._access, self._access.loop.time()
        if (lane, limit) in self._woken and now < self._woken[lane, limit] + _WAKE_AGAIN_AFTER:
            return
        self._woken[lane, limit] = now

        def waits(row: RunRow) -> bool:
            is_in_line = waits_for_limit(limit) in (RunDetail.of(row).waits or ())
            return is_in_line and self._limits_of(row.lane) is not None

        after = None
        while rows := await access.read(
            access.store.runs,
            workflow=lane.workflow,
            statuses={Status.PENDING},
            after=after,
            limit=_PAGE,
        ):
            after = rows[-1].number
            # A message's time keeps its run's rank among those that are due.
            nudges = {it.id: InboxMessage("nudge", due_since(it)) for it in filter(waits, rows)}
            if nudges:
                await access.write([nudge.post(run) for run, nudge in nudges.items()])
            for run in nudges:
                self._posted(run)
