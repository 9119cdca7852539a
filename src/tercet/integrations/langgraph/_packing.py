"""Storing a value without repeating the parts of it that are stored already.

LangGraph's checkpoints, and many of its updates, hold the whole conversation. Stored as they are,
they would take quadratic space. `Packer.pack` replaces each part that the packer has learned with a
digest of that part. A list that begins with a learned list becomes that digest and its new items.

Only containers are taken apart. Anything else, such as a message, stays an ordinary value, which
the codec stores and the inspector shows.
"""

from __future__ import annotations

from typing import Any

import attrs
from langgraph.types import Command, Send

from tercet._dsl.signatures import dump
from tercet._journal import codec
from tercet._journal.commands import digest

#: A string up to this long takes no more room than a reference to it.
_SHORT = 60
_EMPTY_LIST = ""
#: The fields of LangGraph's own containers. They are packed as a dict of their fields.
_FIELDS: dict[type, tuple[str, ...]] = {
    Send: ("node", "arg", "timeout"),
    Command: ("graph", "update", "resume", "goto"),
}
_CLASSES = {cls.__name__: cls for cls in _FIELDS}


@attrs.frozen
class _Reference:
    digest: str
    #: For a list, the items that follow those of the learned list.
    more: list[Any] = attrs.Factory(list)


@attrs.frozen
class _Object:
    class_name: str
    fields: Any


codec.register_type(
    _Reference, lambda it: [it.digest, *it.more], lambda it: _Reference(it[0], it[1:]), "stored"
)
codec.register_type(
    _Object, lambda it: [it.class_name, it.fields], lambda it: _Object(*it), "langgraph"
)


class Packer:
    """Whoever unpacks a value must have learned all that the one who packed it had learned."""

    def __init__(self) -> None:
        #: By digest: a kind of value, and its stored form or the digests of its parts.
        self._parts: dict[str, tuple[Any, Any]] = {}

    def pack(self, value: Any) -> Any:
        return self._visit(value, None)[1]

    def learn(self, value: Any) -> str:
        """Remember a value, which may be packed, and all its parts. Returns its digest."""
        return self._visit(value, self._parts)[0]

    def unpack(self, packed: Any) -> Any:
        """A new copy of the value that was packed."""
        new: dict[str, tuple[Any, Any]] = {}
        return self._build(self._visit(packed, new)[0], new)

    def recall(self, key: str) -> Any:
        """A new copy of the learned value that has this digest."""
        return self._build(key, {})

    def items_of(self, key: str) -> list[str]:
        """The digests of the items of the learned tuple that has this digest."""
        return list(self._parts[key][1])

    def _visit(self, value: Any, found: dict[str, Any] | None) -> tuple[str, Any]:
        """A value's digest and its packed form. Its parts go into `found`, if that is given."""
        kind = type(value)
        if kind is _Reference:
            return self._visit_list(value.more, found, value.digest)
        if isinstance(value, list):
            return self._visit_list(value, found, _EMPTY_LIST)
        part: tuple[Any, Any]
        if kind in _FIELDS:
            fields = {name: getattr(value, name) for name in _FIELDS[kind]}
            return self._visit(_Object(kind.__name__, fields), found)
        if kind is _Object:
            inner, packed = self._visit(value.fields, found)
            part, packed = (_CLASSES[value.class_name], inner), _Object(value.class_name, packed)
            key = digest(value.class_name, inner, size=12)
        elif kind is dict and all(type(name) is str for name in value):
            items = {name: self._visit(item, found) for name, item in value.items()}
            part = dict, {name: item[0] for name, item in items.items()}
            packed = {name: item[1] for name, item in items.items()}
            key = digest("dict", codec.to_text(part[1]), size=12)
        elif kind is tuple or (isinstance(value, tuple) and hasattr(value, "_fields")):
            visited = [self._visit(item, found) for item in value]
            part = kind, [item[0] for item in visited]
            packed = _make_tuple(kind, [item[1] for item in visited])
            key = digest("tuple", kind.__qualname__, *part[1], size=12)
        else:
            part, packed = (None, dump(value, Any, "The graph's state", codec.NOT_STORED)), value
            key = digest("value", codec.to_text(part[1]), size=12)
        if found is not None:
            found[key] = part
        is_small = (
            not part[1] or kind in (int, float, bool) or (kind is str and len(value) <= _SHORT)
        )
        return key, _Reference(key) if key in self._parts and not is_small else packed

    def _visit_list(
        self, items: list[Any], found: dict[str, Any] | None, key: str
    ) -> tuple[str, Any]:
        """`key` is the digest of the list that the items follow."""
        learned, rest = key, list[Any]()
        for item in items:
            item_key, packed = self._visit(item, found)
            before, key = key, digest("list", key, item_key, size=12)
            if key in self._parts:
                learned, rest = key, []
            else:
                rest.append(packed)
            if found is not None:
                found[key] = list, (before, item_key)
        return key, rest if learned == _EMPTY_LIST else _Reference(learned, rest)

    def _build(self, key: str, new: dict[str, Any]) -> Any:
        items = []
        while key != _EMPTY_LIST:
            kind, parts = new.get(key) or self._parts[key]
            if kind is None:
                return codec.load(parts, exact=True)
            if kind is dict:
                return {name: self._build(part, new) for name, part in parts.items()}
            if kind in _FIELDS:
                return kind(**self._build(parts, new))
            if kind is not list:
                return _make_tuple(kind, [self._build(part, new) for part in parts])
            key, last = parts
            items.append(self._build(last, new))
        return items[::-1]


def _make_tuple(kind: Any, items: list[Any]) -> Any:
    return tuple(items) if kind is tuple else kind(*items)
