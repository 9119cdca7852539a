"""Keeping users' code from changing the graph's own copy of its state.

The graph never changes a value in place, so it can share values freely within itself. What it hands
out is a `View`, which copies a key's value when that key is first read. A step therefore costs
nothing for the keys that it leaves alone.

Built-in containers are always copied. Other objects are copied only in `stored` state, where they
came out of the codec; otherwise they may be live things whose identity matters.
"""

from __future__ import annotations

import copy
import datetime
import decimal
import enum
import pathlib
import uuid
from collections.abc import Iterator
from itertools import chain
from typing import Any

from tercet._errors import CodecError, LimitExceeded
from tercet._journal import codec
from tercet.graph._model.messages import Message
from tercet.graph._types import Values

ATOMS = frozenset({str, int, float, bool, bytes, type(None)})
#: The most items in a list that is copied whole.
_LONG = 64
IMMUTABLE = (
    *(enum.Enum, decimal.Decimal, uuid.UUID, pathlib.PurePath),
    *(datetime.date, datetime.time, datetime.timedelta),
)


def isolate(value: Any, stored: bool | None) -> Any:
    """A copy. Where `stored` is None, for unknown, an object is copied if it could be stored."""
    try:
        return _copy(value, stored)
    except RecursionError:
        # Only a live value can contain itself.
        return value


def _copy(value: Any, stored: bool | None) -> Any:
    kind = type(value)
    if kind in ATOMS:
        return value
    if kind is list:
        # Long lists hold scalars or flat records as a rule, and those need no loop in Python.
        kinds = set(map(type, value))
        if kinds <= ATOMS:
            return value.copy()
        if kinds in ({dict}, {Message}) and ATOMS.issuperset(
            map(type, chain.from_iterable(map(dict.values, value)))
        ):
            return list(map(dict.copy if dict in kinds else Message, value))
        return [_copy(item, stored) for item in value]
    if kind is dict or kind is View:
        return {
            key if type(key) is str else _copy(key, stored): (
                item if type(item) in ATOMS else _copy(item, stored)
            )
            for key, item in dict.items(value)
        }
    if kind is ListView:
        return _copy(value._plain_(), stored)
    if kind is Message:
        return Message(_copy(dict(value), stored))
    if kind is tuple:
        return tuple([_copy(item, stored) for item in value])
    if kind is set or kind is frozenset:
        is_flat = ATOMS.issuperset(map(type, value))
        return value.copy() if is_flat else kind([_copy(item, stored) for item in value])
    if stored is False or isinstance(value, IMMUTABLE):
        return value
    if is_model(value):
        # This gives the clone dicts of its own, which still hold the original's values.
        clone = value.__copy__()
        for held in filter(
            None, (vars(clone), clone.__pydantic_extra__, clone.__pydantic_private__)
        ):
            held.update(_copy(held, stored))
        return clone
    if isinstance(value, Exception) and (data := stored_form(value)) is not None:
        # `deepcopy` would call its constructor with other arguments, and drop its cause.
        return codec.load(data)
    if stored is None and stored_form(value) is None:
        return value
    return copy.deepcopy(value)


def is_model(value: Any) -> bool:
    return hasattr(type(value), "__pydantic_fields_set__")


def stored_form(value: Any) -> codec.Json:
    """An object as it would be stored, or None if it cannot be."""
    try:
        return codec.dump(value, secrecy=codec.NOT_STORED)
    except (CodecError, LimitExceeded):
        return None


class ListView(list[Any]):
    """A long list of records, of which a node often reads only the last few.

    Indexing copies just the items that it reads. Anything else first copies them all.
    """

    __slots__ = ("_source",)

    def __init__(self, source: list[Any]) -> None:
        super().__init__(source)
        #: Emptied once no item is shared with it.
        self._source = source

    def __getitem__(self, index: Any) -> Any:
        list.__getitem__(self, index)
        chosen = range(len(self))[index]
        for each in chosen if isinstance(chosen, range) else (chosen,):
            if each < len(self._source) and list.__getitem__(self, each) is self._source[each]:
                list.__setitem__(self, each, isolate(self._source[each], True))
        return list.__getitem__(self, index)

    def __reversed__(self) -> Iterator[Any]:
        return (self[index] for index in reversed(range(len(self))) if index < len(self))

    def __radd__(self, other: Any) -> Any:
        return other + self.copy() if isinstance(other, list) else NotImplemented

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return list, (self.copy(),)

    def _plain_(self) -> list[Any]:
        """The contents, for code that only reads them."""
        return list.copy(self)

    def _own_all(self) -> None:
        source, self._source = self._source, []
        if source:
            items = zip(self._plain_(), source, isolate(source, True), strict=False)
            owned = [fresh if item is shared else item for item, shared, fresh in items]
            list.__setitem__(self, slice(len(owned)), owned)


def _owning(name: str) -> Any:
    def method(self: ListView, *args: Any, **kwargs: Any) -> Any:
        self._own_all()
        return getattr(list, name)(self, *args, **kwargs)

    return method


# Every other way to reach an item, or to move one.
for _name in (
    *("__iter__", "__add__", "__mul__", "__rmul__", "__imul__", "__setitem__", "__delitem__"),
    *("copy", "pop", "insert", "remove", "sort", "reverse", "clear"),
):
    setattr(ListView, _name, _owning(_name))


class View(dict[str, Any]):
    """A dict over `source`, which copies each value as it is first read."""

    __slots__ = ("_source", "_stored")
    _source: Values
    _stored: bool

    @classmethod
    def over(cls, source: Values, stored: bool) -> Any:
        view = cls(source)
        view._source = source
        view._stored = stored
        return view

    def __getitem__(self, key: str) -> Any:
        value: Any = dict.__getitem__(self, key)
        if type(value) not in ATOMS and key in self._source and value is self._source[key]:
            # Only where the codec is sure to turn it back into a list.
            long = self._stored and type(value) is list and len(value) > _LONG
            lazy = long and type(value[-1]) not in ATOMS
            value = self[key] = ListView(value) if lazy else isolate(value, self._stored)
        return value

    def __iter__(self) -> Iterator[str]:
        # Overridden so that `{**view}` and `dict(view)` go through `__getitem__`.
        return dict.__iter__(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self._plain_(),)

    def _plain_(self) -> Values:
        """The contents, for code that only reads them."""
        return dict(dict.items(self))

    def _own_all(self) -> None:
        for key in self:
            self[key]

    def get(self, key: str, default: Any = None, /) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def setdefault(self, key: str, default: Any = None, /) -> Any:
        dict.setdefault(self, key, default)
        return self[key]

    def pop(self, key: str, /, *default: Any) -> Any:
        self.get(key)
        return dict.pop(self, key, *default)

    def popitem(self) -> tuple[str, Any]:
        self._own_all()
        return dict.popitem(self)

    def items(self) -> Any:
        self._own_all()
        return dict.items(self)

    def values(self) -> Any:
        self._own_all()
        return dict.values(self)

    def copy(self) -> Values:
        return dict(self.items())


def view(source: Values, stored: bool) -> Values:
    if ATOMS.issuperset(map(type, source.values())):
        return source.copy()
    made: Values = View.over(source, stored)
    return made


def estimate_size(value: Any, most: float = float("inf")) -> int:
    """Roughly the bytes that storing a value takes. Stops counting once past `most`."""
    total = 0
    stack = [value]
    while stack and total <= most:
        value = stack.pop()
        total += 4
        if isinstance(value, (str, bytes)):
            total += len(value)
        elif isinstance(value, dict):
            stack += value
            stack += value.values()
        elif isinstance(value, (list, tuple, set, frozenset)):
            stack += value
        elif hasattr(value, "__attrs_attrs__"):
            stack += [getattr(value, field.name, None) for field in value.__attrs_attrs__]
        elif hasattr(value, "__dataclass_fields__"):
            stack += [getattr(value, name, None) for name in value.__dataclass_fields__]
        elif hasattr(value, "__pydantic_fields_set__"):
            stack.append(value.__dict__)
        elif hasattr(value, "__array_interface__"):
            total += getattr(value, "nbytes", 0)
    return total
