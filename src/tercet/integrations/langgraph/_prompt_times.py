"""Taking the current time out of a prompt, so that it is the same when its node runs again."""

from __future__ import annotations

import datetime
import re
import time

#: A time within this many seconds of the present is taken to mean "now".
_JUST_NOW = 120
#: Every time zone's offset is a multiple of this many seconds.
_ZONE_STEP = 900
MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:[a-z]{0,3}day)?"
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?")
_DATE = (
    rf"(?:{WEEKDAY},? )?"
    rf"(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|(?:\d\d? {MONTH}|{MONTH} +\d\d?)(?:,? \d{{4}})?)"
)
_CLOCK = re.compile(
    rf"(?<!\d)(?P<date>{_DATE}(?:,| at)? +)?(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,]\d+)?)?(?: ?(?P<half>[AaPp][Mm])\b)?"
)
#: Seconds, milliseconds, microseconds or nanoseconds since 1970.
_UNIX = re.compile(r"(?<![\d.])(\d{10})(?:\d{3}){0,3}(?:\.\d+)?(?!\d)")


def without_iso_now(text: str) -> str:
    return _ISO.sub(_unless_iso_now, text)


def without_now(text: str) -> str:
    """Also in the other usual formats, and in any time zone."""
    text = _CLOCK.sub(_unless_clock_now, without_iso_now(text))
    return _UNIX.sub(lambda match: "now" if _is_now(int(match[1])) else match[0], text)


def _is_now(moment: float) -> bool:
    return abs(moment - time.time()) < _JUST_NOW


def _unless_iso_now(match: re.Match[str]) -> str:
    try:
        given = datetime.datetime.fromisoformat(match[0])
        times = given.timestamp(), given.replace(tzinfo=given.tzinfo or datetime.UTC).timestamp()
    except (ValueError, OverflowError, OSError):
        return match[0]
    return "now" if any(map(_is_now, times)) else match[0]


def _unless_clock_now(match: re.Match[str]) -> str:
    """The zone stays in the result, so that two hours of one day are still told apart."""
    hour, now = int(match["hour"]), time.time()
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    seconds = hour * 3600 + int(match["minute"]) * 60 + int(match["second"] or 0)
    ahead = (seconds - now + 11 * 3600 + _JUST_NOW) % 86400 - 11 * 3600 - _JUST_NOW
    zone = round(ahead / _ZONE_STEP)
    if abs(ahead - zone * _ZONE_STEP) >= _JUST_NOW:
        return match[0]
    date = match["date"] or ""
    is_today = time.gmtime(now + ahead + 0.5).tm_mday in map(int, re.findall(r"\d+", date))
    return f"{'' if is_today else date}now{zone:+}"
