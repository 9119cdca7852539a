"""Values to dumped data. No hint is needed: the output describes itself."""

import enum
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

from tercet._limits import limits

from ._decode import Decoder
from ._exceptions import dump_exception
from ._faults import Fault, OverLimit, caused, too_big, too_deep
from ._names import class_name
from ._records import MISSING, Field, Layout, layout_of
from ._registry import Custom, custom_of
from ._secrets import UNENCRYPTED, Secrecy, is_secret, needs_encryption
from ._stdlib import kind_of, uncrowded
from ._subclasses import as_base, standard_base
from ._unstored import dump_unstored, safe_text
from ._wire import MAX_INT, SURROGATE_PAIR, Json, dump_text, to_text, unhide, untag

#: Python may be set to refuse a decimal integer of more than 640 digits.
_DECIMAL_BITS = 2048
#: How deeply exceptions may be nested in each other's attributes. One often refers to another
#: twice, so each level can double what is stored.
_MOST_HOLDERS = 3
_SCALARS = (type(None), bool, int, float, str)
#: A list of this many items is long enough for `Encoder.long_list`, unless it starts with a number.
LONG_LIST = 16


class Encoder:
    """One walk over a value. `depth` is how many more containers may open."""

    __slots__ = ("exact", "has_subclasses", "hidden", "holders", "long_list", "room", "secrecy")

    def __init__(self, room: int, secrecy: Secrecy = UNENCRYPTED) -> None:
        self.secrecy = secrecy
        #: The hidden values that the walk has met.
        self.hidden: list[Any] = []
        #: Whether the walk has stored an instance of a subclass as its base.
        self.has_subclasses = False
        #: Bytes left before the size limit. The encoder underestimates sizes, but this still stops
        #: a huge value before all of it is built.
        self.room = room
        #: How many of the bytes that it has counted were no underestimate.
        self.exact = 0
        #: If set, it encodes each long list in place of the encoder.
        self.long_list: Callable[[Encoder, list[Any], int], Json] | None = None
        #: The exceptions that contain the current value. Inside an exception, a value that cannot
        #: be stored is replaced by a placeholder.
        self.holders: tuple[BaseException, ...] = ()

    def encode(self, value: Any, depth: int) -> Json:
        cls = type(value)
        if cls is str:
            self.room -= len(value)
            if self.room < 0:
                raise too_big()
            return value if value.isascii() else dump_text(value)
        if cls is list or cls is dict:
            return (self._list if cls is list else self._dict)(value, depth)
        if cls is int:
            if -MAX_INT <= value <= MAX_INT:
                return value
            self.spend(value.bit_length() // 4)
            return {"~int": str(value) if value.bit_length() < _DECIMAL_BITS else hex(value)}
        if value is None or cls is bool:
            return value
        if cls is float:
            return value if math.isfinite(value) else {"~float": repr(value)}
        try:
            return self._tagged(value, cls, depth)
        except OverLimit as fault:
            fault.inside.append(id(value))
            raise

    # These two deal with the commonest types of item themselves, to save a call for each.

    def _list(self, value: list[Any], depth: int) -> Json:
        items: list[Json] | None = None
        try:
            if depth <= 0:
                raise too_deep()
            if (
                self.long_list is not None
                and len(value) >= LONG_LIST
                and type(value[0]) not in (int, float)
                and not self.holders
            ):
                return self.long_list(self, value, depth)
            self.room -= 2 * len(value)
            if self.room < 0:
                raise too_big()
            items = []
            for item in value:
                kind = type(item)
                if kind is str and len(item) <= self.room and item.isascii():
                    self.room -= len(item)
                elif kind is dict:
                    item = self._dict(item, depth - 1)
                elif kind is not int or not -MAX_INT <= item <= MAX_INT:
                    item = self.encode(item, depth - 1)
                items.append(item)
            return items
        except Fault as fault:
            if items is not None:
                fault.at_key(len(items))
            if isinstance(fault, OverLimit):
                fault.inside.append(id(value))
            raise

    def _dict(self, value: dict[Any, Any], depth: int) -> Json:
        try:
            if depth <= 0:
                raise too_deep()
            self.room -= 2 * len(value)
            if self.room < 0:
                raise too_big()
            for key in value:
                if type(key) is not str or not (key.isascii() or not SURROGATE_PAIR.search(key)):
                    uncrowded(value)
                    return self._pairs(value, depth - 1)
            if len(value) == 1 and key[:1] == "~":
                return self._pairs(value, depth - 1)
            marked, items = self.secrecy.marked_keys, {}
            try:
                for key, item in value.items():
                    self.room -= len(key)
                    if key in marked:
                        item = self._marked(key, item, depth - 1)
                    elif (kind := type(item)) is list:
                        item = self._list(item, depth - 1)
                    elif kind is not int or not -MAX_INT <= item <= MAX_INT:
                        item = self.encode(item, depth - 1)
                    items[key] = item
            except Fault as fault:
                fault.at_key(key)
                raise
            return items
        except OverLimit as fault:
            fault.inside.append(id(value))
            raise

    def hide(self, value: Any, depth: int) -> Json:
        try:
            return self.mark_hidden(value, self.encode(value, depth))
        except Fault as fault:
            raise fault.hide() from None

    def mark_hidden(self, value: Any, data: Json) -> Json:
        self.hidden.append(value)
        self.room -= len("~hidden")
        return {"~hidden": data}

    def spend(self, size: int) -> None:
        self.room -= size
        if self.room < 0:
            raise too_big()

    def spend_exactly(self, size: int) -> None:
        self.exact += size
        self.spend(size)

    def _pairs(self, value: dict[Any, Any], depth: int) -> Json:
        """A dict whose keys JSON cannot hold, or that would look like a tag."""
        marked = self.secrecy.marked_keys
        try:
            pairs = []
            for key, item in value.items():
                encode = functools.partial(self._marked, key) if key in marked else self.encode
                pairs.append([self.encode(key, depth), encode(item, depth)])
        except Fault as fault:
            fault.at_key(key)
            raise
        self._check_distinct(key for key, _ in pairs)
        return {"~dict": pairs}

    def _marked(self, key: str, item: Any, depth: int) -> Json:
        secrecy = self.secrecy
        if key in secrecy.hidden_keys:
            return self.hide(item, depth)
        self.secrecy = secrecy.under(key)
        try:
            return self.encode(item, depth)
        finally:
            self.secrecy = secrecy

    def _check_distinct(self, keys: Iterable[Json]) -> None:
        """A subclass with its own `__eq__` may tell apart keys that its base takes for one."""
        texts = [to_text(key) for key in keys] if self.has_subclasses else []
        if len(set(texts)) < len(texts):
            raise Fault("cannot store two keys that are equal once they have their base types")

    def _tagged(self, value: Any, cls: type, depth: int) -> Json:
        try:
            if custom := custom_of(cls):
                data = self._custom(value, custom, depth)
                return self.mark_hidden(value, data) if custom.hidden else data
            if kind := kind_of(cls):
                payload = self.encode(kind.split(value), depth)
                if cls is set or cls is frozenset:
                    payload = sorted(payload, key=to_text)
                    self._check_distinct(payload)
                self.room -= len(kind.tag)
                return {kind.tag: payload}
            if issubclass(cls, enum.Enum):
                return self._enum(value, cls)
            if issubclass(cls, Exception):
                return self._exception(value, depth)
            if issubclass(cls, (dict, list)) and hasattr(cls, "_plain_"):
                # A graph's state, which is a plain dict or list in all but how it is copied.
                return self.encode(value._plain_(), depth)
            if layout := layout_of(cls):
                return self._record(value, layout, depth)
            if is_secret(cls):
                return self._secret(value, depth)
            if base := standard_base(cls):
                copy, self.has_subclasses = as_base(value, base), True
                # A subclass of `str` whose repr leaves the text out exists to hide that text.
                masks = base is str and repr(copy) not in safe_text(repr, value)
                return (self.hide if masks else self.encode)(copy, depth)
            raise Fault(_refusal(cls))
        except Fault as fault:
            if not self.holders or isinstance(fault, OverLimit):
                raise
        data = dump_unstored(value)
        self.spend(len(to_text(data)))
        return data

    def _name(self, cls: type) -> str:
        name = class_name(cls)
        self.spend(len(name))
        return name

    def _secret(self, value: Any, depth: int) -> Json:
        if not self.secrecy.encrypted:
            raise needs_encryption(type(value).__name__)
        if depth <= 0:
            raise too_deep()
        data = self.hide(value.get_secret_value(), depth - 1)
        return {"~secret": [self._name(type(value)), unhide(data)]}

    def _custom(self, value: Any, custom: Custom, depth: int) -> Json:
        if depth <= 0:
            raise too_deep()
        try:
            simpler = custom.encode(value)
        except Exception as exc:
            raise caused(f"the encoder of {custom.cls.__name__} raised", exc) from exc
        self.spend(len(custom.name))
        data = {"~custom": [custom.name, self.encode(simpler, depth - 1)]}
        # What cannot be read back must not reach a journal.
        Decoder({}).decode(data, depth)
        return data

    def _enum(self, value: Any, cls: Any) -> Json:
        if not issubclass(cls, enum.Flag) and cls._member_map_.get(value._name_) is not value:
            raise Fault(f"cannot store a {cls.__name__} that is not one of its members")
        shown = value._value_ if type(value._value_) in _SCALARS else value._name_
        return {"~enum": [self._name(cls), self.encode(value._name_, 0), self.encode(shown, 0)]}

    def _exception(self, value: Exception, depth: int) -> Json:
        if depth <= 0:
            raise too_deep()
        if len(self.holders) > _MOST_HOLDERS or any(value is exc for exc in self.holders):
            raise Fault("this exception is held by itself, or by too many others")
        data = dump_exception(value, self, depth)
        self.spend(0)
        return data

    def _record(self, value: Any, layout: Layout, depth: int) -> Json:
        if depth <= 0:
            raise too_deep()
        fields, rest = layout.split(value)
        given: dict[str, Json] = {}
        usual: dict[str, Json] = {}
        others: dict[str, Json] = {}
        try:
            for name, item in fields.items():
                data = self._member(name, item, depth - 1, name in layout.hidden)
                field = layout.fields.get(name)
                is_usual = field and _at_default(field, item, data, self.secrecy)
                (usual if is_usual else given)[name] = data
            for name, item in rest.items():
                others[name] = self._member(name, item, depth - 1)
        except Fault as fault:
            # The attributes that are not fields are private.
            (fault if name in fields else fault.hide()).at(f".{name}")
            raise
        parts = [self._name(type(value)), given, usual, others]
        return {"~object": parts if others else parts[:3] if usual else parts[:2]}

    def _member(self, name: str, item: Any, depth: int, hidden: bool = False) -> Json:
        if type(name) is not str or dump_text(name) is not name:
            raise Fault("cannot store an attribute of this name")
        self.room -= len(name) + 2
        return self.hide(item, depth) if hidden else self.encode(item, depth)


def _at_default(field: Field, item: Any, data: Json, secrecy: Secrecy) -> bool:
    usual = field.usual
    if item is usual:
        return True
    if usual is MISSING:
        # The factory is a class, and this is an instance with every field at its default.
        tag, payload = untag(unhide(data))
        return type(item) is field.factory and tag == "~object" and not payload[1]
    if type(item) is not type(usual):
        return False
    if type(item) in _SCALARS:
        return bool(item == usual)
    try:
        default = Encoder(limits.value_bytes, secrecy).encode(usual, limits.nesting)
        return bool(unhide(data) == unhide(default))
    except Fault:
        return False


def _refusal(cls: type) -> str:
    name = cls.__qualname__
    if cls.__module__ != "builtins":
        name = f"{cls.__module__}.{name}"
    if cls.__name__ == "coroutine":
        return "cannot store a coroutine; is an `await` missing?"
    advice = "use plain data, a dataclass, an attrs class or a pydantic model"
    if base := next(
        (b for b in cls.__mro__[1:-1] if b in (*_SCALARS, list, dict) or kind_of(b)), None
    ):
        advice = f"it may hold more than a plain {base.__name__} does. Convert it"
    return f"cannot store a value of type {name}: {advice}, or call tercet.register_type"
