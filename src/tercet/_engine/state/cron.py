"""The times that a cron expression gives in a time zone, as Unix times."""

from __future__ import annotations

import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import attrs

from tercet._errors import InvalidArgument


@attrs.frozen
class Cron:
    expression: str
    zone: str

    @classmethod
    def checked(cls, cron: str, tz: str | tzinfo) -> Cron:
        if not isinstance(cron, str):
            raise InvalidArgument(f'cron must be a string, such as "0 9 * * *"; got {cron!r}')
        if not (isinstance(tz, str | ZoneInfo) or tz is UTC):
            raise InvalidArgument(
                f'tz must be a name such as "Europe/Paris", or a ZoneInfo; got {tz!r}'
            )
        return cls(" ".join(cron.split()), str(tz))

    def nearest(self, time: float, *, earlier: bool = False) -> float:
        """The first of its times after `time`, or the last that is not after it."""
        return next(self.times(time, earlier=earlier))

    def times(self, time: float, *, earlier: bool = False) -> Iterator[float]:
        """Its times from the `nearest` on, without end."""
        from cronsim import CronSimError

        start = datetime.fromtimestamp(math.floor(time) + 0.5, zone_named(self.zone))
        problem = "No date fits it"
        try:
            for firing in _firings(self.expression, start, earlier):
                if ((each := firing.timestamp()) <= time) == earlier:
                    yield each
                    time = each - earlier
        except CronSimError as error:
            problem = str(error)
        raise InvalidArgument(
            f"Cannot use cron={self.expression!r}. {problem}. The fields are minute, hour, day of "
            'month, month and day of week, as in "30 9 * * MON-FRI", with seconds first if there '
            "are six."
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


def zone_named(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise InvalidArgument(
            f'This machine knows no time zone {name!r}. Give a name such as "Europe/Paris"; if '
            "that fails too, install the tzdata package."
        ) from None
