"""A schedule as it is stored: what it starts, when it is due, and which of its times have run."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

import attrs

from tercet._dsl.starting import StartOptions
from tercet._dsl.workflows import Workflow
from tercet._engine.state.creation import IdsAndTime, NewRun, new_run
from tercet._engine.state.cron import Cron
from tercet._engine.state.messages import InboxMessage
from tercet._errors import JournalError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import SCHEDULED_AT
from tercet._journal.records import dump_record, load_record
from tercet.stores._protocol import Lane, Post

Overlap: TypeAlias = Literal["allow", "skip", "enqueue", "interrupt"]

#: The most periods that a schedule remembers. Each pause, outage or skipped time begins another.
_MOST_PERIODS = 100


@attrs.frozen
class Period:
    """Every time of this cron expression, from `start` to just before `stop`, has had its run."""

    start: float
    stop: float
    cron: str
    zone: str

    def includes(self, time: float, wanted: Cron) -> bool:
        """`time` is one of the times of `wanted`."""
        if not self.start <= time < self.stop:
            return False
        own = Cron(self.cron, self.zone)
        return own == wanted or own.nearest(time, earlier=True) == time


def iso(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"


@attrs.frozen
class StoredSchedule:
    name: str
    workflow: str
    arguments: Json
    queue: str
    cron: str
    zone: str
    #: The time of the next firing, and that of the last.
    due: float = 0
    fired: float = 0
    overlap: Overlap = "allow"
    paused: bool = False
    #: The fields of its runs' `StartOptions` that are not the default, apart from the queue.
    options: dict[str, Json] = attrs.Factory(dict)
    #: The version of the code that made the arguments, if it is known.
    version: str = ""
    #: The latest run that it has started by the clock or by a trigger.
    last_run: str | None = None
    #: The times that have had their runs, which may have been purged. The latest addition is last.
    periods: tuple[Period, ...] = ()
    #: The bounds of the times of which `periods` no longer tells whether they have had runs.
    forgotten: tuple[float, float] | None = None

    @classmethod
    def load(cls, text: str) -> StoredSchedule:
        try:
            schedule = load_record(text, cls, "it")
        except JournalError as error:
            # Only the name is shown, since the arguments may have hidden parts.
            name = "".join(re.findall(r'^{"name":(".*?"),"workflow":', text))
            raise JournalError(
                f"Cannot read the schedule {name}. Either a newer tercet wrote it, or {error}"
            ) from None
        if schedule.fired and not schedule.periods:
            # tercet 0.1 kept only the time of the last firing.
            return attrs.evolve(schedule, forgotten=(0, schedule.fired + 1))
        return schedule

    def dump(self) -> Json:
        return codec.from_text(dump_record(self))

    @property
    def lane(self) -> Lane:
        return Lane(self.queue, self.workflow, self.workflow)

    @property
    def clock(self) -> Cron:
        return Cron(self.cron, self.zone)

    @property
    def key(self) -> str | None:
        """The key that makes its runs execute one at a time."""
        return None if self.overlap == "allow" else f"schedule:{self.name}"

    def run_id(self, time: float) -> str:
        return f"{self.name}@{iso(time)}"

    def start_options(self, run_id: str) -> StartOptions:
        return StartOptions(run_id=run_id, queue=self.queue, key=self.key, **self.options)

    def new_run(
        self, source: IdsAndTime, workflow: Workflow[..., Any] | str, time: float, run_id: str = ""
    ) -> NewRun:
        options = self.start_options(run_id or self.run_id(time))
        labels = {SCHEDULED_AT: iso(time)}
        return new_run(
            source, workflow, self.arguments, options, labels=labels, version=self.version
        )

    def interruptions(self, now: float) -> list[Post]:
        """What is posted along with a new run. Runs of a backfill are not interrupted."""
        if self.overlap != "interrupt" or self.last_run is None:
            return []
        return [InboxMessage("cancel", now).post(self.last_run)]

    def has_run(self, time: float, clock: Cron) -> bool:
        """Whether this time of `clock` is known to have had its run."""
        return any(each.includes(time, clock) for each in self.periods)

    def having_run(self, first: float, last: float, clock: Cron) -> StoredSchedule:
        """Record that the times of `clock` from `first` to `last` have had their runs."""
        new, kept = Period(first, clock.nearest(last), clock.expression, clock.zone), []
        for each in self.periods:
            is_alike = (each.cron, each.zone) == (new.cron, new.zone)
            if is_alike and each.start <= new.stop and new.start <= each.stop:
                start, stop = min(each.start, new.start), max(each.stop, new.stop)
                new = attrs.evolve(new, start=start, stop=stop)
            else:
                kept.append(each)
        forgotten = self.forgotten
        if len(kept) >= _MOST_PERIODS:
            dropped = kept.pop(0)
            bounds = dropped.start, dropped.stop, *(forgotten or ())
            forgotten = min(bounds), max(bounds)
        return attrs.evolve(self, periods=(*kept, new), forgotten=forgotten)
