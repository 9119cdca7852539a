"""Telling whether values have changed, and copying them, much faster than the codec can.

Both cover only values whose whole state can be seen: built-in containers, records with plain
attributes, and what is immutable. For any other they raise `Opaque`.
"""

import datetime
import decimal
import enum
import itertools
import operator
import sys
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from types import MemberDescriptorType, NoneType
from typing import Any

from ._records import TupleLayout, layout_of
from ._registry import custom_of
from ._stdlib import kind_of

_SCALARS = frozenset({NoneType, bool, int, float, str})
_IMMUTABLE = frozenset({bytes, decimal.Decimal, uuid.UUID, datetime.date, datetime.timedelta})
_COLLECTIONS = frozenset({list, dict, tuple, set, frozenset})

_flatten = itertools.chain.from_iterable


class Opaque(Exception):
    """The value may change in a way that cannot be seen from outside."""


class Watch:
    """Remembers every object that some items lead to, to compare with later by identity.

    It keeps those objects alive, so no other can take the identity of one. The comparison runs in
    C, and does not look into strings.
    """

    def __init__(self, items: list[Any]) -> None:
        self._collections: list[Any] = []
        #: For each function that reads a part of a record, the records that have that part.
        self._records: dict[Callable[[Any], Any], list[Any]] = defaultdict(list)
        seen, waiting = set(), list(items)
        while waiting:
            value = waiting.pop()
            if id(value) in seen or _is_immutable(value):
                continue
            seen.add(id(value))
            if type(value) in _COLLECTIONS:
                self._collections.append(value)
                waiting += [*value, *value.values()] if type(value) is dict else value
                continue
            self._records[type].append(value)
            for read, _ in _parts_of(value):
                self._records[read].append(value)
                waiting.append(read(value))
        self._filled = list(filter(None, self._collections))
        self._dicts = [each for each in self._filled if type(each) is dict]
        self._lengths = self._read_lengths(items)
        self._objects = list(self._read_objects(items))

    def is_unchanged(self, items: list[Any]) -> bool:
        """Whether these are the same items, and nothing has changed in any of them."""
        try:
            return self._read_lengths(items) == self._lengths and all(
                map(operator.is_, self._read_objects(items), self._objects)
            )
        except AttributeError:
            # A slot has been deleted.
            return False

    def _read_lengths(self, items: list[Any]) -> list[int]:
        return [len(items), *map(len, self._collections)]

    def _read_objects(self, items: list[Any]) -> Iterator[Any]:
        return itertools.chain(
            items,
            _flatten(self._filled),
            _flatten(map(dict.values, self._dicts)),
            *itertools.starmap(map, self._records.items()),
        )


def copier(value: Any) -> Callable[[], Any]:
    """A function that makes deep copies of `value`, which nobody may change afterwards."""
    cls = type(value)
    if _is_immutable(value):
        return lambda: value
    if cls not in _COLLECTIONS:
        return _record_copier(value)
    if cls is dict and not all(map(_is_immutable, value)):
        raise Opaque
    places: Iterable[tuple[Any, Any]] = value.items() if cls is dict else enumerate(value)
    parts = [(place, copier(item)) for place, item in places if not _is_immutable(item)]
    if not parts:
        return (lambda: value) if cls is tuple else value.copy
    shallow = value.copy if cls is dict else list(value).copy

    def copy() -> Any:
        new = shallow()
        for place, copy_item in parts:
            new[place] = copy_item()
        return new

    return copy if cls in (list, dict) else lambda: cls(copy())


def _record_copier(value: Any) -> Callable[[], Any]:
    cls = type(value)
    parts = [(write, copier(read(value))) for read, write in _parts_of(value)]

    def copy() -> Any:
        new = object.__new__(cls)
        for write, copy_part in parts:
            write(new, copy_part())
        return new

    return copy


def _is_immutable(value: Any) -> bool:
    cls = type(value)
    if cls in _SCALARS:
        return True
    if custom_of(cls):
        raise Opaque
    if cls is datetime.datetime:
        # `zoneinfo` is slow to import, and there is no such zone until something has done so.
        named = getattr(sys.modules.get("zoneinfo"), "ZoneInfo", None)
        return type(value.tzinfo) in (NoneType, datetime.timezone, named)
    return cls in _IMMUTABLE or issubclass(cls, enum.Enum)


def _parts_of(record: Any) -> list[tuple[Callable[[Any], Any], Callable[[Any, Any], None]]]:
    """The functions that read and write each place where a record keeps its state."""
    cls = type(record)
    layout = None if kind_of(cls) else layout_of(cls)
    if layout is None or isinstance(layout, TupleLayout):
        raise Opaque
    members = _flatten(vars(base).values() for base in cls.__mro__)
    slots = [each for each in members if type(each) is MemberDescriptorType]
    try:
        for slot in slots:
            slot.__get__(record)
    except AttributeError:
        raise Opaque from None
    held = vars(record) if cls.__dictoffset__ else {}
    # The codec gets any other field from its class, where it may be a property.
    if layout.fields.keys() - held.keys() - {slot.__name__ for slot in slots}:
        raise Opaque
    parts: list[Any] = [(slot.__get__, slot.__set__) for slot in slots]
    return [*parts, (vars, _set_dict)] if cls.__dictoffset__ else parts


def _set_dict(record: Any, held: dict[str, Any]) -> None:
    object.__setattr__(record, "__dict__", held)
