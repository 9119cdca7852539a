"""Reading Python's annotations into `Hint`s. What cannot be checked becomes `ANY`."""

import collections
import functools
import inspect
import sys
import types
import typing
from collections import abc
from typing import Any

from tercet._reflection import field_annotations, resolve

from ._hints import (
    ANY,
    Alias,
    Choice,
    Either,
    Hint,
    Instance,
    Items,
    Keys,
    Model,
    Pairs,
    Record,
    Secret,
    classes_in,
    may_hold_hidden,
)
from ._records import ModelLayout, hidden_fields, input_names, layout_of
from ._secrets import is_secret

_COLLECTIONS = (
    *(list, set, frozenset, collections.deque, abc.Iterable, abc.Collection, abc.Reversible),
    *(abc.Sequence, abc.MutableSequence, abc.Set, abc.MutableSet),
)
_MAPPINGS = (
    *(dict, collections.OrderedDict, collections.defaultdict, collections.Counter),
    *(abc.Mapping, abc.MutableMapping),
)
_UNCHECKED = (Any, object, type, abc.Callable, inspect.Parameter.empty)
#: Known by name, since typing_extensions has its own.
_QUALIFIERS = ("Annotated", "Final", "ClassVar", "Required", "NotRequired", "ReadOnly")


def compile_hint(hint: Any) -> Hint:
    try:
        return _cached(hint)
    except TypeError:
        # The metadata in `Annotated` need not be hashable.
        return _compile(hint)


def _classes(hint: Any) -> list[type]:
    return [cls for named in classes_in(compile_hint(hint)).values() for cls in named]


def hidden_names(hint: Any) -> set[str]:
    """The names and aliases of the hidden fields of every class that a hint mentions."""
    names: set[str] = set()
    for cls in _classes(hint):
        hidden = hidden_fields(cls)
        names.update(hidden, (key for key, name in input_names(cls).items() if name in hidden))
    return names


def hidden_dict_keys(*hints: Any) -> frozenset[str]:
    """The hidden keys of every `TypedDict` that these hints mention."""
    if "pydantic.fields" not in sys.modules:
        return frozenset()
    return frozenset().union(*(_hidden_dict_keys(compile_hint(hint)) for hint in hints))


@functools.lru_cache(maxsize=2048)
def _hidden_dict_keys(hint: Hint) -> frozenset[str]:
    classes = (cls for named in classes_in(hint).values() for cls in named)
    return frozenset(key for cls in classes if issubclass(cls, dict) for key in hidden_fields(cls))


def mentions_secret(hint: Any) -> bool:
    return any(map(is_secret, _classes(hint)))


def hides_anything(hint: Any) -> bool:
    return may_hold_hidden(compile_hint(hint))


def _compile(hint: Any) -> Hint:
    if hint is None or hint is types.NoneType:
        return Instance(types.NoneType, "None")
    origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    special = None
    if args and origin.__module__ in ("typing", "typing_extensions"):
        special = getattr(origin, "_name", None) or getattr(origin, "__name__", None)
    if special in _QUALIFIERS:
        return compile_hint(args[0])
    if special == "Literal":
        return Choice(args)
    if args and origin in (typing.Union, types.UnionType):
        options = [compile_hint(arg) for arg in args]
        return ANY if ANY in options else Either(options)
    if isinstance(hint, typing.NewType):
        return compile_hint(hint.__supertype__)
    if type(origin).__name__ == "TypeAliasType":
        return Alias(origin.__name__, lambda: _alias_target(origin, args))
    if not isinstance(origin, type) or origin in _UNCHECKED or vars(origin).get("_is_protocol"):
        return ANY
    return _compile_class(origin, args, hint)


_cached = functools.lru_cache(maxsize=2048)(_compile)


def _compile_class(cls: Any, args: tuple[Any, ...], hint: Any) -> Hint:
    parts = [compile_hint(arg) for arg in args]
    names = ["..." if arg is ... else part.name for arg, part in zip(args, parts, strict=True)]
    name = f"{cls.__name__}[{', '.join(names)}]" if args else cls.__name__
    if cls is tuple:
        if hint in (tuple[()], typing.Tuple[()]):  # noqa: UP006
            return Items(cls, "tuple[()]", [], fixed=True)
        if not args or any(_is_unpacked(arg) for arg in args):
            return Instance(cls)
        fixed = args[-1] is not ...
        return Items(cls, name, parts if fixed else parts[:1], fixed)
    if cls in _COLLECTIONS:
        return Items(cls, name, parts[:1] or [ANY])
    if cls in _MAPPINGS and args:
        return Pairs(cls, name, parts[0], parts[1] if len(parts) > 1 else ANY)
    if issubclass(cls, dict) and hasattr(cls, "__required_keys__"):
        return Keys(cls, name, lambda: _field_hints(cls, args))
    if is_secret(cls):
        return Secret(cls, name)
    layout = layout_of(cls)
    if isinstance(layout, ModelLayout):
        fields = cls.model_fields
        return Model(cls, name, lambda: {n: compile_hint(f.annotation) for n, f in fields.items()})
    if layout is not None:
        return Record(cls, name, lambda: _field_hints(cls, args))
    return Instance(cls, name)


def _is_unpacked(arg: Any) -> bool:
    return getattr(arg, "__unpacked__", False) or typing.get_origin(arg) is typing.Unpack


def _alias_target(alias: Any, args: tuple[Any, ...]) -> Hint:
    try:
        target = resolve(alias.__value__, alias.__module__, {alias.__name__: alias})
    except NameError:
        return ANY
    return compile_hint(_substitute(target, dict(zip(alias.__type_params__, args, strict=False))))


def _field_hints(cls: type, args: tuple[Any, ...]) -> dict[str, Hint]:
    given = dict(zip(getattr(cls, "__parameters__", ()), args, strict=False))
    # A base's type variables are its own, even where it shares the objects.
    return {
        name: compile_hint(_substitute(annotation, given if base is cls else {}))
        for base, name, annotation in field_annotations(cls)
    }


def _substitute(hint: Any, given: dict[Any, Any]) -> Any:
    if isinstance(hint, typing.TypeVar):
        return given.get(hint, Any)
    variables = getattr(hint, "__parameters__", ()) if typing.get_origin(hint) else ()
    if given and variables and all(isinstance(v, typing.TypeVar) for v in variables):
        return hint[tuple(given.get(variable, Any) for variable in variables)]
    return hint
