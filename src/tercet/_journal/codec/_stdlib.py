"""The types of the standard library and of a few others, with a row for each.

A row says how to take a value apart and rebuild it. It names its class, so that the module is
imported only when a value needs it. A subclass does not match its base's row: see `_subclasses`.
"""

import binascii
import collections
import datetime as dt
import functools
import importlib
import re
from collections.abc import Callable, Collection
from typing import Any

import attrs

from . import _numpy, _zones
from ._faults import Fault, OverLimit
from ._names import loaded_class
from ._registry import by_class
from ._wire import expect

_SAME_HASH = 256
_FRACTION_BITS = 100_000


@attrs.frozen
class StdlibType:
    tag: str
    module: str
    name: str
    #: To a simpler value, which is dumped as the tag's payload.
    split: Callable[[Any], Any] = str
    #: From the class and the loaded payload.
    join: Callable[[Any, Any], Any] = lambda cls, text: cls(expect(text, str))
    #: The JSON types that a person may type for it.
    typed_as: tuple[type, ...] = (str,)
    #: From the class and what a person typed, where `join` will not do.
    parse: Callable[[Any, Any], Any] | None = None

    @property
    def cls(self) -> type:
        return _import(self.module, self.name)

    def from_typed(self, value: Any) -> Any:
        return (self.parse or self.join)(self.cls, value)


@functools.cache
def _import(module: str, name: str) -> type:
    found: type = getattr(importlib.import_module(module), name)
    # While freezegun is at work, the module holds a subclass in place of the real class.
    return next((cls for cls in found.__mro__ if cls.__name__ == name), found)


def uncrowded(keys: Collection[Any]) -> Collection[Any]:
    """Keys for a set or dict, unless so many share a hash that building it would take hours."""
    if len(keys) > _SAME_HASH and max(collections.Counter(map(hash, keys)).values()) > _SAME_HASH:
        raise OverLimit(f"more than {_SAME_HASH} keys of one set or dict have the same hash")
    return keys


def _split_set(items: Any) -> list[Any]:
    return list(uncrowded(items))


def _join_set(cls: type, items: Any) -> Any:
    return cls(uncrowded(expect(items, list)))


def _reducible(terms: Any) -> Any:
    """A fraction's terms, unless reducing them, which takes quadratic time, would be slow."""
    if min(expect(term, int).bit_length() for term in expect(terms, list)) > _FRACTION_BITS:
        raise OverLimit(f"both terms of a fraction have more than {_FRACTION_BITS} bits")
    return terms


def _from_list(cls: type, items: Any) -> Any:
    return cls(expect(items, list))


def _from_dict(cls: type, items: Any) -> Any:
    return cls(expect(items, dict))


def _from_ints(cls: type, numbers: Any) -> Any:
    return cls(*[expect(number, int) for number in expect(numbers, list)])


def _to_base64(value: bytes) -> str:
    return binascii.b2a_base64(value, newline=False).decode()


def _from_base64(cls: type, text: Any) -> Any:
    try:
        return cls(binascii.a2b_base64(expect(text, str), strict_mode=True))
    except ValueError as exc:
        raise ValueError(f"bytes are written in base64: {exc}") from None


def _from_iso(cls: Any, text: Any) -> Any:
    return cls.fromisoformat(text)


def _split_moment(value: dt.datetime | dt.time) -> Any:
    zone = value.tzinfo
    kind = kind_of(type(zone))
    is_standard = kind is not None and kind.tag in ("~timezone", "~zone")
    if zone is not None and not is_standard and type(zone) not in by_class:
        # pydantic, dateutil and pytz have classes of their own for a fixed offset.
        offset = zone.utcoffset(None)
        if isinstance(zone, loaded_class("dateutil.tz", "tzlocal")):
            # It would mean another zone on another machine.
            offset = value.utcoffset()
        zone = zone if offset is None else dt.timezone(offset)
    if not value.fold:
        if zone is None:
            return value.isoformat()
        if type(zone) is dt.timezone and _split_offset(zone)[1:] == []:
            # Parsing drops an offset of less than a second.
            whole = not zone.utcoffset(None).microseconds
            return value.isoformat() if whole else [value.isoformat(), zone, 0]
    return [value.isoformat(), zone, value.fold]


def _join_moment(cls: Any, parts: Any) -> Any:
    if type(parts) is str:
        return cls.fromisoformat(parts)
    text, zone, fold = expect(parts, list)
    return cls.fromisoformat(text).replace(tzinfo=zone, fold=fold)


def _split_offset(zone: Any) -> list[Any]:
    return list(zone.__getinitargs__())


def _parse_fraction(cls: type, value: Any) -> Any:
    # An exponent is expanded in full, however long that takes.
    if type(value) is str and "e" in value.lower():
        raise ValueError("write a fraction as 1/3 or 0.25")
    return cls(str(value))


_FACTORIES: dict[str, type | None] = {"None": None} | {
    cls.__name__: cls
    for cls in (
        *(list, dict, set, frozenset, tuple, int, float, str, bytes, bool),
        *(collections.Counter, collections.deque, collections.OrderedDict),
    )
}


def _split_defaultdict(value: Any) -> list[Any]:
    for name, factory in _FACTORIES.items():
        if value.default_factory is factory:
            return [dict(value), name]
    raise Fault(
        "cannot store a defaultdict unless its factory is a builtin type such as list or int; "
        "convert it with dict()"
    )


def _join_defaultdict(cls: type, parts: Any) -> Any:
    items, factory = expect(parts, list)
    return cls(_FACTORIES[factory], expect(items, dict))


def _join_deque(cls: type, parts: Any) -> Any:
    items, maxlen = expect(parts, list)
    return cls(expect(items, list), maxlen)


def _join_pattern(cls: type, parts: Any) -> Any:
    pattern, flags = expect(parts, list)
    return re.compile(pattern, expect(flags, int) & ~int(re.DEBUG))


def _from_arguments(cls: type, arguments: Any) -> Any:
    return cls(*expect(arguments, list))


_NUMBER = (str, int, float)
_KINDS = [
    StdlibType("~tuple", "builtins", "tuple", list, _from_list, (list,)),
    StdlibType("~set", "builtins", "set", _split_set, _join_set, (list,)),
    StdlibType("~frozenset", "builtins", "frozenset", _split_set, _join_set, (list,)),
    StdlibType("~bytes", "builtins", "bytes", _to_base64, _from_base64),
    StdlibType("~bytearray", "builtins", "bytearray", _to_base64, _from_base64),
    StdlibType("~complex", "builtins", "complex"),
    StdlibType(
        "~range", "builtins", "range", lambda r: [r.start, r.stop, r.step], _from_ints, (list,)
    ),
    StdlibType("~ordereddict", "collections", "OrderedDict", dict, _from_dict, (dict,)),
    StdlibType("~counter", "collections", "Counter", dict, _from_dict, (dict,)),
    StdlibType(
        "~defaultdict",
        "collections",
        "defaultdict",
        _split_defaultdict,
        _join_defaultdict,
        (dict,),
        lambda cls, items: cls(None, items),
    ),
    StdlibType(
        "~deque",
        "collections",
        "deque",
        lambda items: [list(items), items.maxlen],
        _join_deque,
        (list,),
        _from_list,
    ),
    StdlibType("~namespace", "types", "SimpleNamespace", vars, lambda cls, d: cls(**d), (dict,)),
    StdlibType("~date", "datetime", "date", str, _from_iso),
    StdlibType("~time", "datetime", "time", _split_moment, _join_moment),
    StdlibType("~datetime", "datetime", "datetime", _split_moment, _join_moment),
    StdlibType(
        "~timedelta",
        "datetime",
        "timedelta",
        lambda span: [span.days, span.seconds, span.microseconds],
        _from_ints,
        (int, float),
        lambda cls, seconds: cls(seconds=seconds),
    ),
    StdlibType("~timezone", "datetime", "timezone", _split_offset, _from_arguments, ()),
    StdlibType("~zone", "zoneinfo", "ZoneInfo", _zones.split_zone, _zones.join_zone),
    StdlibType(
        "~decimal", "decimal", "Decimal", typed_as=_NUMBER, parse=lambda cls, n: cls(str(n))
    ),
    StdlibType(
        "~fraction",
        "fractions",
        "Fraction",
        lambda ratio: _reducible([ratio.numerator, ratio.denominator]),
        lambda cls, terms: _from_ints(cls, _reducible(terms)),
        _NUMBER,
        _parse_fraction,
    ),
    StdlibType("~uuid", "uuid", "UUID"),
    StdlibType("~path", "pathlib", "Path"),
    StdlibType("~purepath", "pathlib", "PurePath"),
    StdlibType("~posixpath", "pathlib", "PurePosixPath"),
    StdlibType("~windowspath", "pathlib", "PureWindowsPath"),
    *(
        StdlibType(f"~ipv{version}{what.lower()}", "ipaddress", f"IPv{version}{what}")
        for version in (4, 6)
        for what in ("Address", "Network", "Interface")
    ),
    StdlibType(
        "~pattern",
        "re",
        "Pattern",
        lambda pattern: [pattern.pattern, pattern.flags],
        _join_pattern,
        parse=lambda cls, text: re.compile(text),
    ),
    StdlibType(
        "~numpy.array",
        "numpy",
        "ndarray",
        _numpy.split_array,
        _numpy.join_array,
        (list,),
        _numpy.parse_array,
    ),
    StdlibType("~numpy.scalar", "numpy", "generic", _numpy.split_scalar, _numpy.join_scalar, ()),
    StdlibType("~pytz.zone", "pytz", "BaseTzInfo", _zones.split_pytz, _zones.join_pytz, ()),
    StdlibType(
        "~dateutil.zone", "dateutil.tz", "tzfile", _zones.split_dateutil, _zones.join_dateutil
    ),
    StdlibType("~dateutil.rule", "dateutil.tz", "tzstr", lambda zone: zone._s),
    StdlibType("~dateutil.utc", "dateutil.tz", "tzutc", lambda _: [], _from_arguments, ()),
    StdlibType(
        "~dateutil.offset",
        "dateutil.tz",
        "tzoffset",
        lambda zone: [zone.tzname(None), zone.utcoffset(None)],
        _from_arguments,
        (),
    ),
    StdlibType("~pendulum.zone", "pendulum", "Timezone", _zones.split_zone, _zones.join_zone),
    StdlibType(
        "~pendulum.offset",
        "pendulum",
        "FixedTimezone",
        lambda zone: [zone.offset, zone.name],
        _from_arguments,
        (),
    ),
    StdlibType("~pendulum.date", "pendulum", "Date", dt.date.isoformat, _from_iso),
    *(
        StdlibType(
            f"~pendulum.{name.lower()}",
            "pendulum",
            name,
            _zones.split_pendulum,
            _zones.join_pendulum,
            parse=_from_iso,
        )
        for name in ("DateTime", "Time")
    ),
    StdlibType(
        "~pendulum.duration",
        "pendulum",
        "Duration",
        _zones.split_duration,
        lambda cls, units: cls(**expect(units, dict)),
        (int, float),
        lambda cls, seconds: cls(seconds=seconds),
    ),
]

BY_TAG = {kind.tag: kind for kind in _KINDS}
_BY_NAME = {(kind.module.partition(".")[0], kind.name): kind for kind in _KINDS}
_BY_NAME["pathlib", "PosixPath"] = _BY_NAME["pathlib", "WindowsPath"] = BY_TAG["~path"]
#: These libraries have a subclass of the row's class for each dtype, or for each zone.
_FAMILIES = {"numpy": BY_TAG["~numpy.scalar"], "pytz": BY_TAG["~pytz.zone"]}
_by_class: dict[type, StdlibType] = {}


def kind_of(cls: type) -> StdlibType | None:
    kind = _by_class.get(cls)
    if kind is None:
        module = str(cls.__module__).partition(".")[0]
        kind = _BY_NAME.get((module, cls.__name__))
        if kind is None or _import(kind.module, cls.__name__) is not cls:
            kind = _FAMILIES.get(module)
            if kind is None or not issubclass(cls, kind.cls):
                return None
        _by_class[cls] = kind
    return kind
