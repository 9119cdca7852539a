"""The methods of a `Client` that manage schedules, and the `Schedule` that they return."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any

import attrs

from tercet._dsl.bridge import call_in_thread
from tercet._dsl.options import check_choice, checked_name
from tercet._dsl.starting import SendKeywords, StartOptions
from tercet._dsl.workflows import Runnable
from tercet._engine.client.connection import ClientParts
from tercet._engine.client.run import Run
from tercet._engine.messaging import declarations
from tercet._engine.state.backfill import Moment, times_between
from tercet._engine.state.creation import NewRun
from tercet._engine.state.cron import Cron
from tercet._engine.state.routing import Routing
from tercet._engine.state.schedule import Overlap, StoredSchedule, iso
from tercet._engine.storage.roster import is_served, live_workers
from tercet._engine.storage.schedules import (
    all_schedules,
    announce,
    find_schedule,
    run_in_the_way,
)
from tercet._engine.storage.versioned_value import VersionedValue
from tercet._errors import InvalidArgument, RunBusy, RunConflict, UnknownName, UsageError

_NEXT_TIMES = 5
#: A backfill writes at most this many runs at once, and about this many characters.
_RUNS_AT_ONCE, _SIZE_AT_ONCE = 200, 2**22


@attrs.frozen
class Schedule:
    """A schedule, as it was when it was read. `Client.schedules` returns these.

    Attributes:
        name: The schedule's name. The ids of its runs begin with this and `@`.
        workflow: The name of the workflow that it starts.
        queue: The queue of its runs.
        cron: Its cron expression.
        tz: The name of the time zone that `cron` is read in.
        overlap: Its overlap policy, as `Client.schedule` describes it.
        paused: Whether it is paused.
        served: Whether a live worker serves its workflow on its queue. If not, it starts no runs.
        next_times: Its next five times, in UTC, or none if it is paused. The first is in the past
            if a run is overdue.
        last_run: The id of the latest run that it has started, other than in a backfill.
    """

    name: str
    workflow: str
    queue: str
    cron: str
    tz: str
    overlap: Overlap
    paused: bool
    served: bool
    next_times: tuple[datetime, ...]
    last_run: str | None


def _next_times(schedule: StoredSchedule, now: float) -> tuple[datetime, ...]:
    if schedule.paused:
        return ()
    times = [schedule.due]
    # The workers may know a time zone that this machine does not.
    with contextlib.suppress(InvalidArgument):
        times[0] = max(schedule.due, schedule.clock.nearest(now, earlier=True))
        times += itertools.islice(schedule.clock.times(times[0]), _NEXT_TIMES - 1)
    return tuple(datetime.fromtimestamp(each, UTC) for each in times)


class ScheduleMethods(ClientParts):
    async def schedule(
        self,
        name: str,
        workflow: Runnable[Any] | str,
        *args: object,
        cron: str,
        tz: str | tzinfo = "UTC",
        overlap: Overlap = "allow",
        **options: Any,
    ) -> None:
        """Store a schedule that starts a run at each time that a cron expression gives.

        Any engine that serves the workflow and the queue starts the runs, once for each time. A
        run's id is the schedule's name, `@` and the scheduled time in UTC, and its code finds that
        time in `tercet.info().scheduled_at`. If several times pass while no engine is there, one
        run starts, for the latest of them.

        Args:
            name: The schedule's name. An existing schedule with this name is replaced, but stays
                paused if it is, and remembers which times have had their runs.
            workflow: A workflow, a compiled graph, or the name of one.
            *args: The arguments for every run.
            cron: Minute, hour, day of month, month and day of week, as in `"30 9 * * MON-FRI"`.
                With six fields, seconds come first.
            tz: The time zone that `cron` is read in, such as `"Europe/Paris"`.
            overlap: What to do at a time when an earlier run has not ended. `"allow"` starts the
                new run beside it, and `"skip"` starts none. `"enqueue"` leaves the new run pending
                until the earlier ones have ended. `"interrupt"` does so too, and cancels the last.
            **options: The workflow's keyword arguments, and the options of `start` apart from
                `run_id`, `key` and `on_busy`. They apply to every run.

        Raises:
            InvalidArgument: The cron expression, the time zone or an option is not valid.
            CodecError: An argument cannot be stored, or does not fit its type hint.

        Example::

            @tercet.workflow
            async def report(team: str) -> None: ...

            async with tercet.open_engine("runs.db") as engine:
                await engine.schedule("daily", report, "ops", cron="0 9 * * *", overlap="skip")
                assert [each.name for each in await engine.schedules()] == ["daily"]
        """
        check_choice(overlap, "overlap", "allow", "skip", "enqueue", "interrupt")
        access, clock = self._access, Cron.checked(cron, tz)
        like = await self._new_run(workflow, args, options, SendKeywords.__annotations__)
        if any(isinstance(each, datetime) for each in (like.options.delay, like.options.deadline)):
            raise InvalidArgument("A schedule's delay and deadline are durations, not datetimes.")
        given = attrs.asdict(like.options)
        if like.options.deadline == math.inf:
            like = attrs.evolve(like, options=attrs.evolve(like.options, deadline=None))
        usual = attrs.asdict(StartOptions(queue=like.options.queue))
        settings: dict[str, Any] = {
            "workflow": like.origin.workflow,
            "arguments": like.origin.arguments,
            "version": Routing.of(like.row.lane).version,
            "queue": like.row.lane.queue,
            "cron": clock.expression,
            "zone": clock.zone,
            "overlap": overlap,
            # JSON has no infinity, and a deadline that never comes is the same as none.
            "options": {key: it for key, it in given.items() if it not in (usual[key], math.inf)},
        }
        blank = StoredSchedule(checked_name(name, "a schedule's name"), **settings)
        checked_name(blank.run_id(0), "the id of this schedule's runs")
        while True:
            stored_value = await find_schedule(access, name)
            old = StoredSchedule.load(stored_value.text) if stored_value.version else blank
            # Setting it again, as each deployment does, must not lose a firing that is overdue.
            is_same = stored_value.version and old.clock == clock
            due = old.due if is_same else clock.nearest(max(access.clock(), old.fired))
            if await announce(access, stored_value, attrs.evolve(old, due=due, **settings)):
                self._local.schedules_changed()
                return

    async def unschedule(self, name: str) -> bool:
        """Remove the schedule called `name`, and return whether there was one.

        Runs that the schedule has already started go on.
        """
        while (stored_value := await find_schedule(self._access, name)).version:
            if await announce(self._access, stored_value, None):
                self._local.schedules_changed()
                return True
        return False

    async def schedules(self) -> list[Schedule]:
        """Return the store's schedules, in order of name."""
        stored_values = await self._access.read(all_schedules, self._access.store)
        found = await self._describe([StoredSchedule.load(each.text) for each in stored_values])
        return sorted(found, key=lambda each: each.name)

    async def get_schedule(self, name: str) -> Schedule:
        """Return the schedule called `name`.

        Raises:
            UnknownName: There is no such schedule.
        """
        _, schedule = await self._existing(name)
        return (await self._describe([schedule]))[0]

    async def pause_schedule(self, name: str) -> None:
        """Have the schedule called `name` start no runs by the clock, until `resume_schedule`.

        Runs that it has started go on, and it can still be triggered and backfilled.

        Raises:
            UnknownName: There is no such schedule.
        """
        await self._set_paused(name, True)

    async def resume_schedule(self, name: str) -> None:
        """Have the schedule called `name` go on from its next time, if it is paused.

        To run the times that it has missed, use `backfill_schedule`.

        Raises:
            UnknownName: There is no such schedule.
        """
        await self._set_paused(name, False)

    async def trigger_schedule(self, name: str, *, run_id: str | None = None) -> Run[Any]:
        """Start one extra run of a schedule now, under its overlap policy, and return the run.

        Args:
            name: The schedule's name.
            run_id: Makes the call safe to repeat: if a run of the workflow has this id, it is
                returned. The default is the schedule's name, `@`, the time and a random part.

        Raises:
            UnknownName: There is no such schedule.
            RunBusy: The overlap policy is `"skip"`, and an earlier run has not ended.
            RunConflict: `run_id` belongs to a run of another workflow.
        """
        access = self._access
        while True:
            stored_value, schedule = await self._existing(name)
            now = access.clock()
            if run_id is None:
                run_id = f"{schedule.run_id(now)}-{access.token(4)}"
            checked_name(run_id, "a run id")
            if row := (await access.read(access.store.get, [run_id])).get(run_id):
                if row.lane.workflow != schedule.workflow:
                    raise RunConflict(
                        f"Run {run_id!r} exists, and is of workflow {row.lane.workflow!r}, not "
                        f"{schedule.workflow!r}. Use another run id."
                    )
                return Run(self, row)
            if (blocker := await run_in_the_way(access, schedule)) and blocker.id != run_id:
                raise RunBusy(
                    f"Run {blocker.id!r} is {blocker.status}, and schedule {name!r} has "
                    "overlap='skip'. Wait for that run to end, or cancel it."
                )
            (new,) = await self._runs_for(schedule, [now], run_id)
            _, batch = stored_value.change(access, attrs.evolve(schedule, last_run=run_id).dump())
            batch += [*schedule.interruptions(now), *new.operations()]
            if await self._write(batch, run_id) is None:
                return Run(self, new.row, new.origin)

    async def backfill_schedule(
        self, name: str, start: Moment, end: Moment | None = None, *, force: bool = False
    ) -> list[Run[Any]]:
        """Start a run for each past time of a schedule that has had none, and return those runs.

        A time that has had its run is left out, even if that run has been purged. So the call is
        safe to repeat, and a repeat finishes one that was cut short. Unless the overlap policy is
        `"allow"`, the runs execute one at a time, oldest first, and none is skipped or interrupted.
        The schedule's `deadline` counts from each run's first step.

        Args:
            name: The schedule's name.
            start: The beginning of the period: a `datetime` with a time zone, a Unix time, a
                `date`, or text in ISO 8601. A date, or text with no offset, is in the schedule's
                time zone.
            end: The end of the period, which is included, as is the whole of a date. The default
                is now.
            force: Also start the times whose runs have been purged.

        Raises:
            UnknownName: There is no such schedule.
            InvalidArgument: `start` or `end` is not a time, or `start` is after `end` or now.
            LimitExceeded: The period has more times than `limits.backfill_times`.
            UsageError: The schedule no longer remembers whether one of the times has had a run.
        """
        access = self._access
        stored_value, schedule = await self._existing(name)
        clock = schedule.clock
        times = await call_in_thread(
            functools.partial(times_between, clock, start, end, access.clock())
        )
        if not force:
            await self._check_remembered(schedule, times)
        size = max(1, min(_RUNS_AT_ONCE, _SIZE_AT_ONCE // len(stored_value.text)))
        started = []
        for at in range(0, len(times), size):
            started += await self._backfill(name, clock, times[at : at + size], force)
        return started

    async def _check_remembered(self, schedule: StoredSchedule, times: list[float]) -> None:
        start, stop = schedule.forgotten or (0, 0)
        doubtful = [each for each in times if start <= each < stop]
        for at in range(0, len(doubtful), _RUNS_AT_ONCE):
            part = doubtful[at : at + _RUNS_AT_ONCE]
            if missing := await self._missing(schedule, schedule.clock, part, force=False):
                raise UsageError(
                    f"Schedule {schedule.name!r} does not remember whether {iso(missing[0])} had "
                    f"a run that has been purged, so nothing was started. Begin at {iso(stop)} or "
                    "later, or pass force=True (--force) to start each time that has no stored run."
                )

    async def _missing(
        self, schedule: StoredSchedule, clock: Cron, times: list[float], force: bool
    ) -> list[float]:
        wanted = {
            schedule.run_id(it): it for it in times if force or not schedule.has_run(it, clock)
        }
        rows = await self._access.read(self._access.store.get, list(wanted))
        return [time for run_id, time in wanted.items() if run_id not in rows]

    async def _backfill(
        self, name: str, clock: Cron, times: list[float], force: bool
    ) -> list[Run[Any]]:
        """Start those of some consecutive times that have had no run, in one write."""
        while True:
            stored_value, schedule = await self._existing(name)
            if not (missing := await self._missing(schedule, clock, times, force)):
                return []
            runs = [it.with_deadline_from_start() for it in await self._runs_for(schedule, missing)]
            recorded = schedule.having_run(times[0], times[-1], clock)
            _, batch = stored_value.change(self._access, recorded.dump())
            batch += [operation for new in runs for operation in new.operations()]
            if await self._write(batch, runs[0].row.id) is None:
                return [Run(self, new.row, new.origin) for new in runs]

    async def _runs_for(
        self, schedule: StoredSchedule, times: Sequence[float], run_id: str = ""
    ) -> list[NewRun]:
        workflow = self._local.served.get(schedule.workflow, schedule.workflow)
        runs = [schedule.new_run(self._access, workflow, time, run_id) for time in times]
        if not isinstance(workflow, str):
            return runs
        first = await declarations.with_published(self._access, runs[0])
        return [
            attrs.evolve(
                each,
                row=attrs.evolve(each.row, fair_key=first.row.fair_key),
                origin=attrs.evolve(each.origin, channels=first.origin.channels),
            )
            for each in runs
        ]

    async def _existing(self, name: str) -> tuple[VersionedValue, StoredSchedule]:
        stored_value = await find_schedule(self._access, name)
        if not stored_value.version:
            raise UnknownName(f"There is no schedule named {name!r} in this store.")
        return stored_value, StoredSchedule.load(stored_value.text)

    async def _set_paused(self, name: str, paused: bool) -> None:
        while True:
            stored_value, old = await self._existing(name)
            if old.paused == paused:
                return
            due = old.due if paused else old.clock.nearest(max(self._access.clock(), old.fired))
            if await announce(
                self._access, stored_value, attrs.evolve(old, paused=paused, due=due)
            ):
                self._local.schedules_changed()
                return

    async def _describe(self, schedules: list[StoredSchedule]) -> list[Schedule]:
        now = self._access.clock()
        workers = await self._access.read(live_workers, self._access.store, now)
        return [
            Schedule(
                each.name,
                each.workflow,
                each.queue,
                each.cron,
                each.zone,
                each.overlap,
                each.paused,
                # This engine may not have told the others of the workflow yet.
                self._local.wants(each.lane)
                or is_served(each.lane, Routing.of(each.lane), workers),
                _next_times(each, now),
                each.last_run,
            )
            for each in schedules
        ]
