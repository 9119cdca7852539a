"""One interface to the kinds of state: TypedDict, pydantic, dataclass, attrs and a single value.

The graph keeps state as a dict of raw values. A `Shape` turns that into what a node asked for, and
into what the caller gets back. pydantic is never imported here: a model brings its own methods.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import operator
import typing
from collections.abc import Collection
from typing import Annotated, Any, Literal

import attrs

from tercet._errors import InvalidArgument
from tercet._journal import codec
from tercet.graph._model.copy_on_read import View, isolate, view
from tercet.graph._model.managed import Managed
from tercet.graph._types import Values

#: The key under which a state that is a single value is kept. It is part of the stored format.
ROOT = "__root__"
_WRAPPERS = ("Required", "NotRequired", "ReadOnly")


@attrs.frozen
class StateField:
    hint: Any
    #: The extras of `Annotated`.
    extras: tuple[Any, ...]
    required: bool = False
    #: Its name among the constructor's arguments, or None if the constructor does not take it.
    argument: str | None = None
    #: The paths at which a pydantic model looks for it in its input, apart from its name.
    aliases: tuple[tuple[Any, ...], ...] = ()

    @property
    def managed(self) -> Managed | None:
        return next((each for each in self.extras if type(each) is Managed), None)


class Result(View):
    """Output state: a dict whose fields also read as attributes, defaults included."""

    __slots__ = ("_shape",)
    _shape: Shape

    def __missing__(self, key: str) -> Any:
        return self._shape.default(key)

    def __getattr__(self, name: str) -> Any:
        try:
            if not name.startswith("_"):
                return self[name]
        except KeyError:
            pass
        raise AttributeError(f"The graph's output has no {name!r}. It has {list(self)}.")


@attrs.frozen(eq=False)
class Shape:
    cls: Any
    kind: Literal["dict", "pydantic", "dataclass", "attrs", "value"]
    fields: dict[str, StateField]
    #: Values for its managed keys, with which to validate the state outside any node.
    _placeholders: Values = attrs.field(init=False)

    @_placeholders.default
    def _make_placeholders(self) -> Values:
        return {key: it.read(0) for key, field in self.fields.items() if (it := field.managed)}

    def pick(self, values: Values) -> Values:
        return {key: values[key] for key in self.fields if key in values}

    def build(self, values: Values, stored: bool) -> Any:
        """The state as a node sees it."""
        picked = self.pick(values)
        if self.kind == "dict":
            return view(picked, stored)
        if self.kind == "value":
            return view(picked, stored).get(ROOT)
        if self.kind == "pydantic":
            return self._validate(self._placeholders | isolate(picked, stored))
        picked = view(picked, stored)
        arguments = {key: self.fields[key].argument for key in picked}
        made = self.cls(**{name: picked[key] for key, name in arguments.items() if name})
        for key, name in arguments.items():
            if name is None:
                object.__setattr__(made, key, picked[key])
        return made

    def _validate(self, picked: Values) -> Any:
        try:
            if any(field.aliases for field in self.fields.values()):
                return self.cls.model_validate(picked, by_name=True)
            return self.cls.model_validate(picked)
        except ValueError as error:
            discreet = codec.without_inputs(error, self.cls)
            if discreet is error:
                raise
        # Outside the `except` block, so that the original is not its context.
        raise discreet

    def fault(self, values: Values, keys: Collection[str]) -> tuple[str, ValueError] | None:
        """The first of these keys that a pydantic model refuses, with the model's own error."""
        if self.kind != "pydantic":
            return None
        try:
            self.build(values, False)
        except ValueError as error:
            names = {path[0]: key for key, field in self.fields.items() for path in field.aliases}
            for detail in error.errors() if hasattr(error, "errors") else ():
                for place in detail["loc"][:1]:
                    if (key := names.get(place, place)) in keys:
                        return key, error
        return None

    def by_name(self, update: Values) -> Values:
        """The update, with the names of fields in place of their pydantic aliases."""
        renamed, used = {}, set()
        for key, field in self.fields.items():
            for path in field.aliases:
                with contextlib.suppress(LookupError, TypeError):
                    renamed[key] = functools.reduce(operator.getitem, path, update)
                    used.add(path[0])
                    break
        return {key: value for key, value in update.items() if key not in used} | renamed

    def validated(self, values: Values) -> Values:
        """The values, with those of a pydantic model's fields as its validators leave them."""
        if self.kind != "pydantic":
            return values
        try:
            model = self.build(values, False)
        except ValueError:
            # A paused graph may not have set every required field yet.
            return values
        return values | {key: getattr(model, key) for key in self.pick(values)}

    def result(self, values: Values, stored: bool) -> Any:
        if self.kind == "value":
            return self.build(values, stored)
        result: Result = Result.over(self.validated(self.pick(values)), stored)
        result._shape = self
        return result

    def defaults(self) -> Values:
        found = {}
        for key in self.fields:
            with contextlib.suppress(KeyError):
                found[key] = self.default(key)
        return found

    def default(self, key: str) -> Any:
        value, factory = self.declared_default(key)
        return value if factory is None else factory()

    def declared_default(self, key: str) -> tuple[Any, Any]:
        """A field's default value and its factory, of which one is None.

        Raises:
            KeyError: It has no default, or one that is worked out from the other fields.
        """
        field = self.fields[key]
        if field.required or field.argument is None or field.managed:
            raise KeyError(key)
        if self.kind == "pydantic":
            info = self.cls.model_fields[key]
            if getattr(info, "default_factory_takes_validated_data", False):
                raise KeyError(key)
            factory = info.default_factory
            return (None, factory) if factory else (info.get_default(), None)
        if self.kind == "attrs":
            default: Any = attrs.fields_dict(self.cls)[key].default
            if getattr(default, "takes_self", False):
                raise KeyError(key)
            return (None, default.factory) if hasattr(default, "factory") else (default, None)
        own = self.cls.__dataclass_fields__[key]
        is_made = own.default is dataclasses.MISSING
        return (None, own.default_factory) if is_made else (own.default, None)


def shape_of(cls: Any) -> Shape | None:
    """The shape of a state class, or None if `cls` is not one."""
    origin = typing.get_origin(cls) or cls
    if not isinstance(origin, type):
        return None
    if _is_model(origin):
        fields = {
            name: StateField(
                info.annotation,
                tuple(info.metadata),
                info.is_required(),
                name,
                _alias_paths(info.validation_alias),
            )
            for name, info in origin.model_fields.items()  # type: ignore[attr-defined]
        }
        return Shape(origin, "pydantic", fields)
    if issubclass(origin, dict) and hasattr(origin, "__total__"):
        return Shape(origin, "dict", {key: _field(hint) for key, hint in _hints(origin).items()})
    if dataclasses.is_dataclass(origin):
        hints = _hints(origin)
        fields = {
            each.name: _field(
                hints[each.name],
                each.init and each.default is each.default_factory,
                each.name if each.init else None,
            )
            for each in dataclasses.fields(origin)
        }
        return Shape(origin, "dataclass", fields)
    if attrs.has(origin):
        hints = _hints(origin)
        fields = {
            each.name: _field(
                hints.get(each.name, Any),
                each.init and each.default is attrs.NOTHING,
                each.alias if each.init else None,
            )
            for each in attrs.fields(origin)
        }
        return Shape(origin, "attrs", fields)
    return None


def single_value(hint: Any) -> Shape | None:
    """The shape of a state such as `int` or `Annotated[list, reducer]`, if `hint` is one."""
    origin = typing.get_origin(hint)
    is_plain_class = isinstance(hint, type) and not getattr(hint, "__annotations__", None)
    if origin is None and not is_plain_class:
        return None
    return Shape(hint, "value", {ROOT: _field(hint)})


def _alias_paths(alias: Any) -> tuple[tuple[Any, ...], ...]:
    """Flatten a string, an `AliasPath` or an `AliasChoices`."""
    choices = getattr(alias, "choices", [alias] if alias else [])
    return tuple(tuple(getattr(each, "path", [each])) for each in choices)


def instance_items(value: Any) -> Values | None:
    """The fields of a state object as an update, or None if it is no such object."""
    cls = type(value)
    if _is_model(cls):
        # A None that is only the default says nothing, and must not wipe the key.
        return {
            name: item
            for name, info in cls.model_fields.items()
            if (item := getattr(value, name)) is not None
            or info.default is not None
            or name in value.model_fields_set
        }
    if dataclasses.is_dataclass(cls):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
    return attrs.asdict(value, recurse=False) if attrs.has(cls) else None


def _is_model(cls: type) -> bool:
    return hasattr(cls, "model_validate") and hasattr(cls, "__pydantic_fields_set__")


def _hints(cls: type) -> dict[str, Any]:
    try:
        return typing.get_type_hints(cls, include_extras=True)
    except NameError as error:
        raise InvalidArgument(
            f"The annotations of {cls.__name__} cannot be read: {error}. Its reducers are in them, "
            "so define every name that they use at the top level of the module."
        ) from None


def _field(hint: Any, required: bool = False, argument: str | None = None) -> StateField:
    extras: tuple[Any, ...] = ()
    while True:
        origin = typing.get_origin(hint)
        if origin is Annotated:
            extras = (*hint.__metadata__, *extras)
        elif getattr(origin, "_name", None) not in _WRAPPERS:
            return StateField(hint, extras, required, argument)
        hint = typing.get_args(hint)[0]
