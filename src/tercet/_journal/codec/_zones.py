"""The time zones of the standard library, pytz, dateutil and pendulum, and pendulum's times.

A named zone is stored by its key in the time zone database, and comes back as its library's class.
"""

import datetime as dt
import importlib
import os
import re
from typing import Any

from ._faults import Fault
from ._wire import expect


def _checked(key: Any) -> str:
    """These libraries would take other text for the path of a file."""
    if not re.fullmatch(r"[\w+-]+(/[\w+-]+){0,3}", key, re.ASCII):
        raise ValueError("not the name of a time zone")
    return str(key)


def split_zone(zone: Any) -> str:
    try:
        join_zone(type(zone), zone.key)
    except Exception:
        raise Fault("cannot store a ZoneInfo whose key is not in the time zone database") from None
    return str(zone.key)


def join_zone(cls: type, key: Any) -> Any:
    return cls(_checked(key))


def split_pytz(zone: Any) -> list[Any]:
    """A pytz zone with daylight saving has an instance for each of its offsets."""
    if zone.zone is None:
        return [zone.utcoffset(None) // dt.timedelta(minutes=1)]
    return list(zone.__reduce__()[1]) or [zone.zone]


def join_pytz(cls: type, parts: Any) -> Any:
    pytz = importlib.import_module("pytz")
    key, *offsets = expect(parts, list)
    if type(key) is int:
        return pytz.FixedOffset(key)
    return pytz.tzinfo.unpickler(_checked(key), *offsets)


def split_dateutil(zone: Any) -> str:
    # Before dateutil 3, only the file's name tells the key.
    path = os.path.realpath(zone._filename) if os.path.isabs(zone._filename) else zone._filename
    key = getattr(zone, "_key", None) or path.rpartition("zoneinfo/")[2]
    try:
        is_same = join_dateutil(type(zone), key) == zone
    except ValueError:
        is_same = False
    if not is_same:
        raise Fault("cannot store a tzfile that is not in the time zone database")
    return str(key)


def join_dateutil(cls: type, key: Any) -> Any:
    zone = importlib.import_module("dateutil.tz").gettz(_checked(key))
    if zone is None:
        raise ValueError(f"the time zone database has no {key}")
    return zone


def split_pendulum(value: Any) -> list[Any]:
    base: Any = dt.datetime if isinstance(value, dt.datetime) else dt.time
    return [base.isoformat(value), value.tzinfo, value.fold]


def join_pendulum(cls: Any, parts: Any) -> Any:
    text, zone, fold = expect(parts, list)
    if issubclass(cls, dt.datetime):
        moment: Any = dt.datetime.fromisoformat(text)
        fields = moment.timetuple()[:6]
    else:
        moment = dt.time.fromisoformat(text)
        fields = moment.hour, moment.minute, moment.second
    return cls(*fields, moment.microsecond, tzinfo=zone, fold=fold)


def split_duration(span: Any) -> dict[str, int]:
    units = ("years", "months", "weeks", "hours", "minutes", "microseconds")
    parts = {unit: getattr(span, unit) for unit in units}
    parts |= {"days": span.remaining_days, "seconds": span.remaining_seconds}
    return {unit: count for unit, count in parts.items() if count}
