"""Working out which times a backfill is for."""

from __future__ import annotations

import contextlib
import itertools
import math
from datetime import date, datetime, time
from typing import TypeAlias

from tercet._engine.state.cron import Cron, zone_named
from tercet._engine.state.schedule import iso
from tercet._errors import InvalidArgument, LimitExceeded
from tercet._limits import limits

Moment: TypeAlias = datetime | date | float | str


def times_between(clock: Cron, start: Moment, end: Moment | None, now: float) -> list[float]:
    """The times from `start` to `end`, both included, that are not after `now`."""
    first = _unix_time(start, "start", clock.zone, time.min)
    last = math.inf if end is None else _unix_time(end, "end", clock.zone, time.max)
    if first > min(last, now):
        bound = "its end" if first > last else f"the present, which is {iso(now)}"
        raise InvalidArgument(f"The start of a backfill must not be after {bound}; got {start}")
    last, most = min(last, now), limits.backfill_times
    passed = itertools.takewhile(lambda each: each <= last, clock.times(math.ceil(first) - 1))
    times = list(itertools.islice(passed, most + 1))
    if len(times) > most:
        raise LimitExceeded(
            f"That period has more than {most} of the schedule's times (limits.backfill_times), "
            f"so nothing was started. Backfill it in parts: the first can end at {iso(times[-2])}."
        )
    return times


def _unix_time(given: Moment, what: str, zone: str, time_of_day: time) -> float:
    """A date, and text that has no offset, are read in `zone`."""
    moment, tzinfo = given, zone_named(zone)
    with contextlib.suppress(ValueError, OverflowError):
        if isinstance(moment, str):
            text = moment.strip()
            parsed = datetime.fromisoformat(text)
            is_date = len(text) <= len("2030-01-31")
            moment = parsed.date() if is_date else parsed.replace(tzinfo=parsed.tzinfo or tzinfo)
        if isinstance(moment, datetime):
            if moment.utcoffset() is not None:
                moment = moment.timestamp()
        elif isinstance(moment, date):
            moment = datetime.combine(moment, time_of_day, tzinfo).timestamp()
    if isinstance(moment, bool) or not isinstance(moment, int | float) or not moment >= 0:
        raise InvalidArgument(
            f"The {what} of a backfill must be from 1970 on: a date, a datetime with a time zone, "
            f'a Unix time, or text such as "2030-01-31" or "2030-01-31T09:00"; got {given!r}'
        )
    return moment
