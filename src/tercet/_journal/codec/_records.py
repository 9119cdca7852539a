"""Classes made of fields: dataclasses, attrs classes, named tuples and pydantic models.

A stored instance is restored, not constructed. Its validators, converters and `__post_init__` ran
when it was made; running them again would change it, and would let data start code.
"""

import collections
import dataclasses
import sys
import typing
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import Any, Generic

import attrs

from tercet._reflection import field_annotations

from ._faults import Fault
from ._names import loaded_class
from ._state import is_native, read_state, slots_of, write_state
from ._wire import expect

MISSING: Any = object()
_EMPTY = (list, dict, set, frozenset, tuple, str, bytes, int, float, bool)
_EMPTY_COLLECTIONS = (collections.deque, collections.Counter, collections.OrderedDict)


@attrs.frozen
class Field:
    name: str
    #: Its name in the constructor; None if the constructor does not take it.
    argument: str | None
    default: Any = MISSING
    factory: Callable[..., Any] | None = None
    #: Whether the factory takes the instance (attrs) or the other fields (pydantic).
    takes_self: bool = False
    #: Whether it is declared with `repr=False` or `exclude=True`.
    hidden: bool = False
    #: The default, where it can be known without side effects.
    usual: Any = attrs.field(init=False)

    @usual.default
    def _usual(self) -> Any:
        factory = self.factory
        if factory is None or self.takes_self or self.default is not MISSING:
            return self.default
        if factory in _EMPTY or factory in _EMPTY_COLLECTIONS:
            return factory()
        if type(factory) is FunctionType:
            code = factory.__code__
            # Such as `lambda: ["a"]`, which can reach nothing outside itself.
            if not (code.co_names or code.co_freevars or code.co_argcount):
                return factory()
        return MISSING

    @property
    def required(self) -> bool:
        return self.argument is not None and self.default is MISSING and self.factory is None

    def is_default(self, item: Any) -> bool:
        if type(item) is not type(self.default):
            return False
        try:
            return item is self.default or bool(item == self.default)
        except Exception:
            # An array's `==` gives no single answer.
            return False

    def fill(self, so_far: Any) -> Any:
        if self.factory is None:
            return self.default
        return self.factory(so_far) if self.takes_self else self.factory()


class Layout:
    """How a dataclass or an attrs class is taken apart and put together."""

    def __init__(self, fields: list[Field], hidden: frozenset[str] = frozenset()) -> None:
        self.fields = {field.name: field for field in fields}
        #: The fields that people must not be shown.
        self.hidden = hidden.union(f.name for f in fields if f.hidden or f.name.startswith("_"))

    def split(self, value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """The fields, and whatever else the instance holds."""
        rest = read_state(value, _slots(type(value)))
        fields = {}
        for name, field in self.fields.items():
            item = rest.pop(name, MISSING)
            if item is MISSING:
                item = getattr(value, name, MISSING)
            if item is not MISSING:
                fields[name] = item
            elif field.required:
                raise Fault(f"cannot store a {type(value).__name__} whose {name!r} is not set")
        return fields, rest

    def join(self, cls: Any, fields: dict[str, Any], rest: dict[str, Any]) -> Any:
        gained = self.gained(cls, fields)
        value, slots = object.__new__(cls), _slots(cls)
        write_state(value, slots, {n: fields[n] for n in self.fields if n in fields} | rest)
        for field in gained:
            if (item := field.fill(value)) is not MISSING:
                write_state(value, slots, {field.name: item})
        return value

    def gained(self, cls: type, fields: dict[str, Any]) -> list[Field]:
        """The fields that the class has and the data lacks."""
        gained = [field for name, field in self.fields.items() if name not in fields]
        for field in gained:
            if field.required:
                raise Fault(
                    f"the stored {cls.__name__} has no field {field.name!r}; "
                    "if the field is new, give it a default"
                )
        return gained


class TupleLayout(Layout):
    def join(self, cls: Any, fields: dict[str, Any], rest: dict[str, Any]) -> Any:
        self.gained(cls, fields)
        value = tuple.__new__(cls, [fields.get(n, f.default) for n, f in self.fields.items()])
        write_state(value, {}, rest)
        return value


class ModelLayout(Layout):
    """A pydantic model. Its extras are stored among its fields."""

    def split(self, value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        held = vars(value)
        fields = {name: held[name] for name in self.fields if name in held}
        rest: dict[str, Any] = {"set": sorted(value.__pydantic_fields_set__)}
        if len(fields) < len(self.fields):
            # `model_construct` can leave fields out.
            rest["unset"] = [name for name in self.fields if name not in held]
        for name, item in (value.__pydantic_extra__ or {}).items():
            (rest.setdefault("extra", {}) if name in self.fields else fields)[name] = item
        if value.__pydantic_root_model__:
            rest["root"] = True
        if value.__pydantic_private__:
            rest["private"] = value.__pydantic_private__
        return fields, rest

    def join(self, cls: Any, fields: dict[str, Any], rest: dict[str, Any]) -> Any:
        held = {name: fields[name] for name in self.fields if name in fields}
        for field in self.gained(cls, held | dict.fromkeys(expect(rest.get("unset", []), list))):
            held[field.name] = field.fill(held)
        extra = {name: item for name, item in fields.items() if name not in self.fields}
        extra |= expect(rest.get("extra", {}), dict)
        private = expect(rest.get("private", {}), dict)
        for name, attribute in cls.__private_attributes__.items():
            if name not in private and not (field := _model_field(name, attribute)).required:
                private[name] = field.fill(held | private)
        value = object.__new__(cls)
        put = object.__setattr__
        put(value, "__dict__", held)
        put(value, "__pydantic_fields_set__", {expect(name, str) for name in rest["set"]})
        if not cls.__pydantic_root_model__:
            keeps = cls.model_config.get("extra") == "allow"
            put(value, "__pydantic_extra__", extra if keeps else None)
        if cls.__private_attributes__ or not cls.__pydantic_root_model__:
            put(value, "__pydantic_private__", private if cls.__private_attributes__ else None)
        return value


_layouts: weakref.WeakKeyDictionary[type, Layout] = weakref.WeakKeyDictionary()


def _slots(cls: type) -> Any:
    # Not cached, since a slot refers to its class and would keep a local one alive.
    return slots_of(cls) if hasattr(cls, "__slots__") else {}


def layout_of(cls: type) -> Layout | None:
    layout = _layouts.get(cls)
    if layout is None and (layout := _inspect(cls)):
        _layouts[cls] = layout
    return layout


def _inspect(cls: Any) -> Layout | None:
    native = [base for base in cls.__mro__[:-1] if is_native(base) and base is not Generic]
    if native == [tuple] and hasattr(cls, "_field_defaults"):
        defaults = cls._field_defaults
        fields = [Field(n, n, defaults.get(n, MISSING)) for n in cls._fields]
        return TupleLayout(fields, _hidden_by_annotation(cls))
    return None if native else _declared(cls)


def _declared(cls: Any) -> Layout | None:
    if issubclass(cls, loaded_class("pydantic.main", "BaseModel")):
        return ModelLayout([_model_field(name, info) for name, info in cls.model_fields.items()])
    if hasattr(cls, "__attrs_attrs__"):
        return Layout(
            [_attrs_field(field) for field in cls.__attrs_attrs__], _hidden_by_annotation(cls)
        )
    if dataclasses.is_dataclass(cls):
        fields = [_dataclass_field(cls, field) for field in dataclasses.fields(cls)]
        return Layout(fields, _hidden_by_annotation(cls))
    return None


def hidden_fields(cls: type) -> frozenset[str]:
    """`Layout.hidden`, also for a class that has fields and no layout, as an exception may."""
    layout = layout_of(cls) or _declared(cls)
    if layout:
        return layout.hidden
    return _hidden_by_annotation(cls) if hasattr(cls, "__required_keys__") else frozenset()


def _hidden_by_annotation(cls: Any) -> frozenset[str]:
    """The fields of a class, or the keys of a `TypedDict`, that have the mark in `Annotated`."""
    if "pydantic.fields" not in sys.modules:
        return frozenset()
    return frozenset(name for _, name, hint in field_annotations(cls) if _has_mark(hint))


def _has_mark(hint: Any) -> bool:
    # The mark may be inside a union or a qualifier, as in `NotRequired[Annotated[...]]`.
    return hides_field(hint) or any(map(_has_mark, typing.get_args(hint)))


def input_names(cls: Any) -> dict[str, str]:
    """The field that each key stands for, where plain data for a class may use another name."""
    layout = layout_of(cls)
    fields = layout.fields.values() if layout else ()
    names = {f.argument: f.name for f in fields if f.argument and f.argument != f.name}
    for name, info in getattr(cls, "__pydantic_fields__", {}).items():
        for alias in getattr(info.validation_alias, "choices", [info.validation_alias]):
            # The value of an `AliasPath` is somewhere under the path's first key.
            if type(key := getattr(alias, "path", [alias])[0]) is str:
                names[key] = name
    return names


def _attrs_field(field: Any) -> Field:
    argument, default = field.alias if field.init else None, field.default
    # A function for `repr` is how attrs users mask a value.
    hidden = field.repr is not True
    if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
        return Field(field.name, argument, MISSING, default.factory, default.takes_self, hidden)
    default = MISSING if default is attrs.NOTHING else default
    return Field(field.name, argument, default, hidden=hidden)


def _dataclass_field(cls: Any, field: Any) -> Field:
    if isinstance(field.default, loaded_class("pydantic.fields", "FieldInfo")):
        return _model_field(field.name, field.default)
    # A pydantic dataclass may have its `Field` in `Annotated`.
    info = getattr(cls, "__pydantic_fields__", {}).get(field.name)
    return Field(
        field.name,
        field.name if field.init else None,
        MISSING if field.default is dataclasses.MISSING else field.default,
        None if field.default_factory is dataclasses.MISSING else field.default_factory,
        hidden=not field.repr or hides_field(info),
    )


def hides_field(info: Any) -> bool:
    """Whether this is a pydantic `Field` with `repr=False` or `exclude=True`."""
    is_field = isinstance(info, loaded_class("pydantic.fields", "FieldInfo"))
    return is_field and bool(getattr(info, "exclude", False) or not getattr(info, "repr", True))


def _model_field(name: str, info: Any) -> Field:
    hidden = hides_field(info)
    if info.default_factory is not None:
        takes_data = bool(getattr(info, "default_factory_takes_validated_data", False))
        return Field(name, name, MISSING, info.default_factory, takes_data, hidden)
    if type(info.default).__name__ == "PydanticUndefinedType":
        return Field(name, name, hidden=hidden)
    # `get_default` copies a mutable default.
    return Field(name, name, info.default, info.get_default, hidden=hidden)
