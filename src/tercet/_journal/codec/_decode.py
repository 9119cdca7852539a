"""Dumped data to values.

The data is not trusted. Whatever a malformed payload makes go wrong becomes a `Fault`, and a class
is used only if it is already loaded and of the kind that the tag says.
"""

import enum
from collections.abc import Callable
from typing import Any

from ._exceptions import load_exception
from ._faults import Fault, brief, caused, too_deep
from ._names import Hinted, find_class, missing_class, short
from ._records import layout_of
from ._registry import find_custom
from ._secrets import is_secret, make_secret
from ._stdlib import BY_TAG, uncrowded
from ._unstored import Unstored
from ._wire import Json, expect, load_text

_SCALARS = frozenset({type(None), bool, int, float, str})


class Decoder:
    """Decodes values, and keeps no state between them.

    In each method, `depth` is how many more levels of nested containers are allowed.
    """

    __slots__ = ("exact", "hinted")

    def __init__(self, hinted: Hinted, exact: bool = False) -> None:
        self.hinted = hinted
        #: Whether an exception that cannot be rebuilt is a fault. Otherwise it gets a stand-in.
        self.exact = exact

    def decode(self, data: Json, depth: int) -> Any:
        cls = type(data)
        if cls in _SCALARS:
            return data
        if cls is dict and len(data) == 1:
            [(key, item)] = data.items()
            if type(key) is str:
                if key[:1] == "~":
                    return self._tagged(key, item, depth)
                if type(item) in _SCALARS and depth > 0:
                    return {key: item}
        if depth <= 0:
            raise too_deep()
        if cls is dict:
            return self._members(data, depth - 1, False)
        if cls is not list:
            raise Fault(f"expected JSON, found {cls.__name__}")
        items: list[Any] = []
        try:
            for item in data:
                items.append(item if type(item) in _SCALARS else self.decode(item, depth - 1))
        except Fault as fault:
            fault.at_key(len(items))
            raise
        return items

    def _members(self, data: Json, depth: int, dotted: bool) -> dict[str, Any]:
        members = {}
        try:
            for key, item in data.items():
                if type(key) is not str:
                    raise Fault("a key in JSON must be a string")
                members[key] = item if type(item) in _SCALARS else self.decode(item, depth)
        except Fault as fault:
            fault.at(f".{key}" if dotted and str(key).isidentifier() else f"[{brief(key)}]")
            raise
        return members

    def _tagged(self, tag: str, payload: Json, depth: int) -> Any:
        try:
            if kind := BY_TAG.get(tag):
                return kind.join(kind.cls, self.decode(payload, depth))
            if leaf := _LEAVES.get(tag):
                return leaf(self, payload)
            if tag == "~hidden":
                return self._hidden(payload, depth)
            container = _CONTAINERS.get(tag)
            if container is None:
                raise Fault(
                    f"unknown tag {brief(tag)}: the data is damaged, or from a newer tercet"
                )
            if depth <= 0:
                raise too_deep()
            return container(self, payload, depth - 1)
        except (Fault, RecursionError):
            raise
        except Exception as exc:
            raise caused(f"cannot load this {tag[1:]}:", exc) from exc

    def _class(self, name: Json) -> type:
        cls = find_class(expect(name, str), self.hinted)
        if cls is None:
            raise Fault(missing_class(name, "name it in a type hint"))
        return cls

    def _hidden(self, data: Json, depth: int) -> Any:
        try:
            return self.decode(data, depth)
        except Fault as fault:
            raise fault.hide() from None

    def _secret(self, payload: Json, depth: int) -> Any:
        name, data = expect(payload, list)
        cls = self._class(name)
        if not is_secret(cls):
            raise Fault(f"{cls.__name__} is not one of pydantic's secrets")
        return make_secret(cls, self._hidden(data, depth))

    def _dict(self, pairs: Json, depth: int) -> Any:
        keys = [self.decode(expect(pair, list)[0], depth) for pair in expect(pairs, list)]
        items = {}
        for key, (_, item) in zip(uncrowded(keys), pairs, strict=True):
            try:
                items[key] = self.decode(item, depth)
            except Fault as fault:
                fault.at_key(key)
                raise
        return items

    def _object(self, payload: Json, depth: int) -> Any:
        name, given, usual, rest = expect(payload, list) + [{}] * min(4 - len(payload), 2)
        cls = self._class(name)
        layout = layout_of(cls)
        if layout is None:
            raise Fault(
                f"{cls.__name__} is not a dataclass, attrs class, named tuple or pydantic model"
            )
        fields = self._members(expect(given, dict) | expect(usual, dict), depth, True)
        return layout.join(cls, fields, self._members(rest, depth, True))

    def _enum(self, payload: Json) -> Any:
        name, member, value = expect(payload, list)
        cls = self._class(name)
        if not issubclass(cls, enum.Enum):
            raise Fault(f"{cls.__name__} is not an enum")
        if issubclass(cls, enum.Flag):
            return cls(expect(self.decode(value, 0), int))
        found = cls._member_map_.get(load_text(member))
        if found is None:
            raise Fault(
                f"{cls.__name__} has no member {brief(member)}",
                discreet=f"{cls.__name__} has no such member",
            )
        return found

    def _custom(self, payload: Json, depth: int) -> Any:
        name, data = expect(payload, list)
        custom = find_custom(expect(name, str), self.hinted)
        if custom is None:
            raise Fault(
                f"the type {short(name)[:200]} is not registered in this process: "
                "import the module that calls tercet.register_type for it"
            )
        simpler = self.decode(data, depth)
        try:
            value = custom.decode(simpler)
        except Exception as exc:
            raise caused(f"the decoder of {custom.cls.__name__} raised", exc) from exc
        if not isinstance(value, custom.cls):
            raise Fault(f"the decoder of {custom.cls.__name__} returned {type(value).__name__}")
        return value

    def _error(self, payload: Json, depth: int) -> Any:
        return load_exception(payload, self, depth)


_LEAVES: dict[str, Callable[[Decoder, Json], Any]] = {
    "~int": lambda _, text: int(expect(text, str), 0),
    "~float": lambda _, text: float(expect(text, str)),
    "~str": lambda _, parts: "".join(expect(parts, list)),
    "~unstored": lambda _, payload: Unstored({"~unstored": payload}),
    "~enum": Decoder._enum,
}
_CONTAINERS: dict[str, Callable[[Decoder, Json, int], Any]] = {
    "~dict": Decoder._dict,
    "~object": Decoder._object,
    "~custom": Decoder._custom,
    "~secret": Decoder._secret,
    "~error": Decoder._error,
}
