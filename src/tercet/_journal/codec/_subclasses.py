"""Subclasses of the standard types. An instance that adds no state is stored as its base.

The base's own methods read the value, since a subclass may override any of them.
"""

import collections
import enum
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any, Generic

from ._faults import Fault
from ._state import is_native, read_state, slots_of, write_state
from ._stdlib import kind_of

_JSON = (int, float, str, list, dict)
_DATE = ("year", "month", "day")
_TIME = ("hour", "minute", "second", "microsecond", "tzinfo", "fold")


def _by_attributes(*names: str) -> Callable[[Any, Any], Any]:
    return lambda base, value: base(**{n: getattr(base, n).__get__(value) for n in names})


def _by_items(base: Any, value: Any) -> Any:
    return base(base.__iter__(value))


def _by_text(base: Any, value: Any) -> Any:
    return base(base.__str__(value))


def _by_pairs(base: Any, value: Any) -> Any:
    return base(dict(base.items(value)))


def _by_slots(base: Any, value: Any) -> Any:
    copy, slots = object.__new__(base), slots_of(base)
    write_state(copy, slots, read_state(value, slots))
    return copy


#: By the name of the base: a function of the base and a subclass's instance, which makes a copy.
_COPIES: dict[str, Callable[[Any, Any], Any]] = {
    "int": lambda _, value: int.__int__(value),
    "float": lambda _, value: float.__float__(value),
    "complex": lambda _, value: complex.__complex__(value),
    "str": lambda _, value: str.__str__(value),
    **dict.fromkeys(("list", "tuple", "set", "frozenset", "bytes", "bytearray"), _by_items),
    **dict.fromkeys(("dict", "OrderedDict", "Counter"), _by_pairs),
    "defaultdict": lambda base, value: base(value.default_factory, dict.items(value)),
    "deque": lambda base, value: base(collections.deque.__iter__(value), value.maxlen),
    "date": _by_attributes(*_DATE),
    "time": _by_attributes(*_TIME),
    "datetime": _by_attributes(*_DATE, *_TIME),
    "timedelta": _by_attributes("days", "seconds", "microseconds"),
    "Decimal": _by_text,
    **dict.fromkeys(("UUID", "Fraction", "IPv4Address", "IPv6Address"), _by_slots),
    **dict.fromkeys(("PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath"), _by_slots),
    "Path": _by_text,
}


def standard_base(cls: type) -> type | None:
    """The standard type that instances of this subclass are stored as."""
    if is_native(cls) or issubclass(cls, enum.Enum) or kind_of(cls):
        return None
    for base in cls.__mro__:
        if (base in _JSON or kind_of(base)) and base.__name__ in _COPIES:
            return base
        written_in_c = is_native(base) or type(vars(base).get("__new__")) is BuiltinFunctionType
        if written_in_c and base is not Generic:
            # It may hold state that we cannot see.
            return None
    return None


def as_base(value: Any, base: type) -> Any:
    cls = type(value)
    inherited = slots_of(base)
    added = {name: slot for name, slot in slots_of(cls).items() if name not in inherited}
    # `self.__dict__ = self` makes a dict's keys readable as attributes, and adds nothing.
    state = {} if getattr(value, "__dict__", None) is value else read_state(value, added)
    if state:
        raise Fault(
            f"cannot store a {cls.__qualname__}: it would come back as a plain {base.__name__}, "
            f"without its attribute {next(iter(state))!r}. Convert it, or call tercet.register_type"
        )
    return _COPIES[base.__name__](base, value)
