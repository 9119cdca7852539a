"""Gives replayed code the journal's time from every clock in `time` and `datetime`."""

from __future__ import annotations

import datetime
import functools
import gc
import time
import types
from collections.abc import Callable
from typing import Any

from tercet._machine.ambient import Ambient
from tercet._machine.bystanders import replace
from tercet._machine.effects import refuse
from tercet._machine.environment import check_time_zone
from tercet._machine.heap import frozen_objects
from tercet._machine.redirect import change_class

# If freezegun is at work, the module's classes are subclasses of the real ones.
_DATETIME = next(cls for cls in datetime.datetime.__mro__ if cls.__name__ == "datetime")
_DATE = _DATETIME.__mro__[1]
_CPU_CLOCKS = ("process_time", "process_time_ns", "thread_time", "thread_time_ns")
_Real = Callable[..., Any]


def _local_time(ambient: Ambient) -> float:
    """The time, for code that is about to see it in the process's time zone."""
    check_time_zone(ambient)
    return ambient.clock()


def _seconds(ambient: Ambient, real: _Real, *clock_id: int) -> float:
    return ambient.clock()


def _nanoseconds(ambient: Ambient, real: _Real, *clock_id: int) -> int:
    return round(ambient.clock() * 1e6) * 1000


def _gmtime(ambient: Ambient, real: _Real, seconds: float | None = None) -> Any:
    return real(ambient.clock() if seconds is None else seconds)


def _localtime(ambient: Ambient, real: _Real, seconds: float | None = None) -> Any:
    now = _local_time(ambient)
    return real(now if seconds is None else seconds)


def _mktime(ambient: Ambient, real: _Real, moment: Any) -> Any:
    check_time_zone(ambient)
    return real(moment)


def _astimezone(ambient: Ambient, real: _Real, moment: Any, tz: Any = None) -> Any:
    if tz is None or moment.tzinfo is None:
        check_time_zone(ambient)
    return real(moment, tz)


def _timestamp(ambient: Ambient, real: _Real, moment: Any) -> Any:
    if moment.tzinfo is None:
        check_time_zone(ambient)
    return real(moment)


def _fromtimestamp(cls: type, ambient: Ambient, real: _Real, *args: Any, **kwargs: Any) -> Any:
    moment = real(*args, **kwargs)
    if getattr(moment, "tzinfo", None) is None:
        check_time_zone(ambient)
    return moment


def _asctime(ambient: Ambient, real: _Real, *moment: Any) -> Any:
    return real(*moment or [time.localtime(_local_time(ambient))])


def _strftime(ambient: Ambient, real: _Real, format: str, *moment: Any) -> Any:
    return _asctime(ambient, functools.partial(real, format), *moment)


def _now(cls: type, ambient: Ambient, real: _Real, tz: datetime.tzinfo | None = None) -> Any:
    seconds = _local_time(ambient) if tz is None else ambient.clock()
    return vars(_DATETIME)["fromtimestamp"](cls, seconds, tz)


def _utcnow(cls: type, ambient: Ambient, real: _Real) -> Any:
    return _now(cls, ambient, real, datetime.UTC).replace(tzinfo=None)


def _today(cls: Any, ambient: Ambient, real: _Real) -> Any:
    return cls.fromtimestamp(_local_time(ambient))


_FUNCTIONS: dict[str, _Real] = {
    **dict.fromkeys(["time", "monotonic", "perf_counter", "clock_gettime"], _seconds),
    **dict.fromkeys(
        ["time_ns", "monotonic_ns", "perf_counter_ns", "clock_gettime_ns"], _nanoseconds
    ),
    **dict.fromkeys(["localtime", "ctime"], _localtime),
    "gmtime": _gmtime,
    "mktime": _mktime,
    "asctime": _asctime,
    "strftime": _strftime,
}
_METHODS: dict[str, _Real] = {
    "now": _now,
    "utcnow": _utcnow,
    "today": _today,
    "fromtimestamp": _fromtimestamp,
}


def _replace_bound(method: Any) -> None:
    # Lasting, since a program may hold any number of these.
    replace(method, functools.partial(_METHODS[method.__name__], method.__self__), lasting=True)


def _replace_class_method(descriptor: Any) -> None:
    """Each `datetime.now` is a new object. From here on, make it one for each class."""
    bind = type(descriptor).__get__
    bound: dict[type, Any] = {}

    def get(self: Any, instance: object, owner: type | None = None) -> Any:
        owner = owner or type(instance)
        if owner not in bound:
            method = bind(self, None, owner)
            _replace_bound(method)
            bound[owner] = method
        return bound[owner]

    change_class(descriptor, {"__get__": get}, lasting=True)


def _with_subclasses(cls: Any) -> list[type]:
    return [cls, *(each for child in cls.__subclasses__() for each in _with_subclasses(child))]


def install() -> None:
    # The collector knows of methods that were bound earlier, and of functions that a test has
    # hidden behind its own.
    owners = {id(each): each for each in (time, *_with_subclasses(_DATE))}
    functions = {
        id(each): each
        for each in [*vars(time).values(), *gc.get_referrers(*owners.values()), *frozen_objects()]
        if type(each) is types.BuiltinFunctionType and id(each.__self__) in owners
    }
    for function in functions.values():
        name = function.__name__
        if function.__self__ is not time:
            if name in _METHODS:
                _replace_bound(function)
        elif name in _FUNCTIONS:
            replace(function, _FUNCTIONS[name])
        elif name in _CPU_CLOCKS:
            refuse(function, "read the processor's time")
        elif name == "sleep":
            refuse(function, "called `time.sleep`", " To wait, use `await tercet.sleep(...)`.")
    for owner in _DATETIME, _DATE:
        for name in _METHODS.keys() & vars(owner):
            _replace_class_method(vars(owner)[name])
    replace(_DATETIME.astimezone, _astimezone)  # type: ignore[attr-defined]
    replace(_DATETIME.timestamp, _timestamp)  # type: ignore[attr-defined]
