"""Cron schedules: each is a `VersionedValue`. Any worker that serves its workflow may fire it.

A firing starts the run and moves the schedule's `due` in one write, so it happens once whatever
becomes of the run. Times that were all missed, with no worker there, make one run between them.
"""

from __future__ import annotations

import contextlib
import heapq
import logging
import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, Protocol
from zoneinfo import ZoneInfo

import attrs

from tercet._dsl.options import checked_name
from tercet._dsl.starting import StartOptions
from tercet._dsl.workflows import Workflow
from tercet._engine.state.creation import NewRun, new_run
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.versioned_value import VersionedValue, values_in
from tercet._errors import CodecError, InvalidArgument
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet.stores._protocol import Batch, Document, Lane, Put

_log = logging.getLogger("tercet")

_KIND = "schedule"
#: A document that changes whenever someone sets or removes a schedule. It is all that workers poll.
_STAMP = "schedules"
#: Schedules that a worker fires before it goes back to claiming runs.
_AT_ONCE = 20


@attrs.frozen
class Schedule:
    name: str
    workflow: str
    arguments: Json
    queue: str
    cron: str
    zone: str
    #: The time of the next firing, and that of the last.
    due: float = 0
    fired: float = 0

    @property
    def lane(self) -> Lane:
        return Lane(self.queue, self.workflow, self.workflow)

    def nearest(self, time: float, *, earlier: bool = False) -> float:
        """The first of its times after `time`, or the last that is not after it."""
        from cronsim import CronSimError

        start = datetime.fromtimestamp(math.floor(time) + 0.5, _zone(self.zone))
        try:
            times = (each.timestamp() for each in _firings(self.cron, start, earlier))
            return next(each for each in times if (each <= time) == earlier)
        except CronSimError as error:
            problem = str(error)
        except StopIteration:
            problem = "No date fits it"
        raise InvalidArgument(
            f"Cannot use cron={self.cron!r}. {problem}. The fields are minute, hour, day of month, "
            'month and day of week, as in "30 9 * * MON-FRI", with seconds first if there are six.'
        )


def _firings(cron: str, start: datetime, reverse: bool) -> Iterator[datetime]:
    """The times of a cron expression from `start` on. The first few may lie on its other side.

    An expression that names times of day fires once for each, whatever daylight saving does: in a
    repeated hour the first time round, and for a skipped hour as soon as the clocks have changed.
    cronsim has that rule only for five fields, so it is given local times with no zone.
    """
    from cronsim import CronSim

    matches = CronSim(cron, start, reverse=reverse)
    minute, hour = cron.split()[-5:-3]
    is_daily = len(matches.minutes) == len(matches.hours) == 1
    if (minute.startswith("*") or hour.startswith("*")) and not is_daily:
        yield from matches
        return
    zone, utc = start.tzinfo, start.astimezone(UTC)
    # Close to a change of the clocks, start from whichever local time leaves no firing out.
    offsets = [(utc + timedelta(hours=n)).astimezone(zone).utcoffset() for n in (-3, 0)]
    offset = (max if reverse else min)(each or timedelta() for each in offsets)
    for local in CronSim(cron, (utc + offset).replace(tzinfo=None), reverse=reverse):
        firing = local.replace(tzinfo=zone)
        # A skipped time comes back from UTC as another time.
        while firing.astimezone(UTC).astimezone(zone) != firing:
            firing += timedelta(minutes=1)
        yield firing


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise InvalidArgument(
            f'This machine knows no time zone {name!r}. Give a name such as "Europe/Paris"; if '
            "that fails too, install the tzdata package."
        ) from None


def _run_id(name: str, time: float) -> str:
    return f"{name}@{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"


async def put_schedule(
    access: StoreAccess, name: str, like: NewRun, cron: str, tz: str | tzinfo
) -> None:
    checked_name(name, "a schedule's name")
    checked_name(_run_id(name, 0), "the id of this schedule's runs")
    if not isinstance(cron, str):
        raise InvalidArgument(f'cron must be a string, such as "0 9 * * *"; got {cron!r}')
    if not (isinstance(tz, str | ZoneInfo) or tz is UTC):
        raise InvalidArgument(
            f'tz must be a name such as "Europe/Paris", or a ZoneInfo; got {tz!r}'
        )
    origin, fields = like.origin, " ".join(cron.split())
    new = Schedule(name, origin.workflow, origin.arguments, like.row.lane.queue, fields, str(tz))
    while True:
        stored_value = await VersionedValue.absent(access, _KIND, name).reread(access)
        old = Schedule(**stored_value.value) if stored_value.version else new
        # Setting it again, as each deployment does, must not lose a firing that is overdue.
        if stored_value.version and (old.cron, old.zone) == (new.cron, new.zone):
            due = old.due
        else:
            due = new.nearest(max(access.clock(), old.fired))
        value = attrs.asdict(attrs.evolve(new, due=due, fired=old.fired), recurse=False)
        if await _announce(access, stored_value, value):
            return


async def remove_schedule(access: StoreAccess, name: str) -> bool:
    checked_name(name, "a schedule's name")
    while (stored_value := await VersionedValue.absent(access, _KIND, name).reread(access)).version:
        if await _announce(access, stored_value, None):
            return True
    return False


async def _announce(access: StoreAccess, stored_value: VersionedValue, value: Json) -> bool:
    _, batch = stored_value.change(access, value)
    return await access.write([*batch, Put(_STAMP, "")]) is None


def is_bookkeeping(name: str) -> bool:
    """Whether `restoring` writes the document with this name anew, so that it needs no copy."""
    return name == _STAMP or (name.startswith(f"{_KIND}/") and name.endswith("/"))


def is_schedule(name: str) -> bool:
    """Whether the document with this name is a schedule."""
    return name.startswith(f"{_KIND}/") and not is_bookkeeping(name)


def restoring(put: Put) -> tuple[str, Batch] | None:
    """If this adds another store's schedule: a description of it, and the whole batch for that.

    The batch is refused if the store has a schedule with the same name.
    """
    if not put.name.startswith(f"{_KIND}/"):
        return None
    what = f"document {put.name}"
    with contextlib.suppress(TypeError, CodecError):
        what = f"schedule {Schedule(**codec.from_text(put.text or '')).name}"
    folder = put.name[: put.name.rindex("/") + 1]
    return what, [Put(folder, "", 0), put, Put(_STAMP, "")]


class ScheduleOwner(Protocol):
    """The worker that fires the schedules."""

    @property
    def served(self) -> Mapping[str, Workflow[..., Any]]: ...

    def wants(self, lane: Lane) -> bool: ...

    def look_for_work(self) -> None: ...


class Schedules:
    """A worker's copy of the schedules."""

    def __init__(self, access: StoreAccess, worker: ScheduleOwner, poll: float) -> None:
        self._worker = worker
        self._access = access
        self._poll = poll
        self._schedules: dict[str, tuple[VersionedValue, Schedule]] = {}
        self._stamp: list[Document] = []
        self._next_look = -math.inf

    def changed(self) -> None:
        self._next_look = -math.inf
        self._worker.look_for_work()

    async def fire(self) -> float:
        """Start the runs that are due, and return when the next one is."""
        access, worker = self._access, self._worker
        if self._next_look <= access.loop.time():
            self._next_look = access.loop.time() + self._poll
            stamp = await access.read(access.store.documents, _STAMP)
            if stamp != self._stamp:
                stored_values = values_in(await access.read(access.store.documents, f"{_KIND}/"))
                self._stamp, self._schedules = stamp, {}
                for stored_value in stored_values:
                    self._note(stored_value)
        mine = [each for each in self._schedules.values() if worker.wants(each[1].lane)]
        first = heapq.nsmallest(_AT_ONCE, mine, key=lambda each: each[1].due)
        return min([await self._fire(*each) for each in first], default=math.inf)

    def _note(self, stored_value: VersionedValue) -> Schedule | None:
        self._schedules.pop(stored_value.folder, None)
        if not stored_value.version:
            return None
        try:
            schedule = Schedule(**stored_value.value)
            schedule.nearest(schedule.due)
        except (TypeError, ValueError) as error:
            _log.error("This worker cannot fire the schedule %.80s: %s", stored_value.text, error)
            return None
        self._schedules[stored_value.folder] = stored_value, schedule
        return schedule

    async def _fire(self, stored_value: VersionedValue, schedule: Schedule) -> float:
        access = self._access
        if schedule.due > (now := access.clock()):
            return schedule.due
        time = max(schedule.due, schedule.nearest(now, earlier=True))
        moved = attrs.evolve(schedule, due=schedule.nearest(now), fired=time)
        changed, batch = stored_value.change(access, attrs.asdict(moved, recurse=False))
        workflow = self._worker.served[schedule.workflow]
        run_id = _run_id(schedule.name, time)
        run = new_run(
            access, workflow, schedule.arguments, StartOptions(run_id=run_id, queue=schedule.queue)
        )
        refusal = await access.write([*batch, *run.operations()])
        if refusal == "exists":
            refusal = await access.write(batch)
        self._worker.look_for_work()
        current = self._note(changed if refusal is None else await stored_value.reread(access))
        return current.due if current else math.inf
