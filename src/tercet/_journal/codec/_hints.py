"""Type hints as a tree of checks.

`fit` checks a value strictly. On a loose walk it also converts what a person would type in JSON,
and only where the value does not already fit, so a dumped value is never changed by its hint.
"""

from __future__ import annotations

import collections
import enum
import functools
import json
from collections.abc import Callable, Iterable, Mapping, Set
from inspect import signature
from typing import Any

from tercet._reflection import annotations_of

from ._faults import Fault, brief, explain, mismatch
from ._names import loaded_class
from ._native_errors import hide_inputs, is_validation_error
from ._records import MISSING, Field, TupleLayout, hidden_fields, layout_of
from ._registry import by_class, custom_of
from ._secrets import is_secret, make_secret
from ._stdlib import kind_of, uncrowded
from ._subclasses import standard_base
from ._wire import from_text

_JSON = (type(None), bool, int, float, str, list, dict)
_WALKED = (list, tuple, set, frozenset, collections.deque, dict)
#: A generic class can mention ever larger types, so following its fields must stop somewhere.
_MOST_PARTS = 5000


class Walk:
    """One check of one value."""

    __slots__ = ("loose", "tried")

    def __init__(self, loose: bool) -> None:
        self.loose = loose
        #: A cache of each union's result for each value. Without it, nested unions take exponential
        #: time.
        self.tried: dict[tuple[int, int, bool], tuple[Any, Any]] = {}

    def strict(self) -> Walk:
        walk = Walk(False)
        walk.tried = self.tried
        return walk


class Hint:
    """Accepts anything."""

    name = "Any"
    #: The class that the hint names, if it names one.
    cls: Any = None
    #: Types whose every instance fits, so that a container can skip the call.
    certain: frozenset[type] = frozenset()

    def fit(self, value: Any, walk: Walk) -> Any:
        return value

    def parts(self) -> Iterable[Hint]:
        return ()


ANY = Hint()


def classes_in(root: Hint) -> dict[str, list[type]]:
    """Every user's class that a hint mentions, at any depth."""
    classes: dict[str, list[type]] = {}
    seen: set[Hint] = set()
    waiting = collections.deque([root])
    while waiting and len(seen) < _MOST_PARTS:
        hint = waiting.popleft()
        if hint not in seen:
            seen.add(hint)
            waiting += hint.parts()
            if hint.cls is not None and hint.cls.__module__ != "builtins":
                named = classes.setdefault(hint.cls.__qualname__, [])
                if hint.cls not in named:
                    named.append(hint.cls)
    return classes


def may_hold_hidden(root: Hint) -> bool:
    """Whether a hint mentions, at any depth, a secret or a class with hidden fields."""
    classes = (cls for named in classes_in(root).values() for cls in named)
    return any(is_secret(cls) or hidden_fields(cls) for cls in classes)


class Instance(Hint):
    """A class, with nothing to check inside it."""

    def __init__(self, cls: type, name: str = "") -> None:
        self.cls = cls
        self.name = name or cls.__name__
        wider: dict[type, tuple[type, ...]] = {float: (int,), complex: (int, float)}
        self.accepted = (cls, *wider.get(cls, ()))
        if type(self) is Instance:
            self.certain = frozenset(self.accepted)

    def fit(self, value: Any, walk: Walk) -> Any:
        if isinstance(value, self.accepted) and (type(value) is not bool or self.cls is bool):
            return value
        return self.convert(value, walk)

    def convert(self, value: Any, walk: Walk) -> Any:
        if walk.loose and type(value) in _JSON:
            if custom := custom_of(self.cls):
                return self.call(custom.decode, value)
            if (kind := kind_of(self.cls)) and type(value) in kind.typed_as:
                return self.call(kind.from_typed, value)
            if issubclass(self.cls, enum.Enum):
                return self._member(value)
        if (
            self.cls not in by_class
            and not layout_of(self.cls)
            and (base := standard_base(self.cls))
        ):
            # An instance of the subclass comes back from the store as its base.
            return Instance(base, self.name).fit(value, walk)
        raise mismatch(self.name, value)

    def call(self, build: Callable[[Any], Any], value: Any) -> Any:
        try:
            return build(value)
        except Fault:
            raise
        except Exception as exc:
            cause = hide_inputs(exc) if is_validation_error(exc) and may_hold_hidden(self) else exc
            wrong = mismatch(self.name, value)
        raise Fault(f"{wrong.message}: {explain(cause)}", discreet=wrong.discreet) from cause

    def _member(self, value: Any) -> Any:
        members = self.cls.__members__
        for member in members.values():
            if type(member.value) is type(value) and member.value == value:
                return member
        if type(value) is str and value in members:
            return members[value]
        if type(value) is int and issubclass(self.cls, enum.Flag):
            return self.call(self.cls, value)
        choices = ", ".join(list(members)[:20])
        raise mismatch(f"{self.name} (one of {choices})", value)


class Secret(Instance):
    """One of pydantic's secrets. A person types the value that it holds."""

    @property
    def holds_text(self) -> bool:
        """True for `SecretStr` and `SecretBytes`. A `Secret` may hold anything."""
        return not issubclass(self.cls, loaded_class("pydantic.types", "Secret"))

    def convert(self, value: Any, walk: Walk) -> Any:
        if walk.loose and type(value) in ((str, bytes) if self.holds_text else _JSON[1:]):
            return make_secret(self.cls, value)
        raise mismatch(self.name, value).hide()


class Items(Instance):
    """A collection of one type, or with `fixed` a tuple with a type for each place."""

    def __init__(self, cls: type, name: str, items: list[Hint], fixed: bool = False) -> None:
        super().__init__(cls, name)
        self.items, self.fixed = items, fixed

    def parts(self) -> Iterable[Hint]:
        return self.items

    def fit(self, value: Any, walk: Walk) -> Any:
        fits = isinstance(value, self.cls)
        if not fits and not (walk.loose and type(value) is list):
            return self.convert(value, walk)
        if not isinstance(value, _WALKED):
            return value
        if self.fixed and len(value) != len(self.items):
            raise Fault(f"expected {self.name}, found {len(value)} items")
        if fits and not self.fixed and self._all_fit(value):
            return value
        items: list[Any] = []
        try:
            for item in value:
                items.append(self.items[len(items) if self.fixed else 0].fit(item, walk))
        except Fault as fault:
            fault.at_key(len(items))
            raise
        if fits and (not walk.loose or all(a is b for a, b in zip(items, value, strict=True))):
            return value
        if fits and type(value) in _WALKED[:-1]:
            return self.call(type(value), uncrowded(items) if isinstance(value, Set) else items)
        if issubclass(set, self.cls):
            return self.call(set, uncrowded(items))
        return self.convert(items, walk)

    def _all_fit(self, value: Iterable[Any]) -> bool:
        [item] = self.items
        return item is ANY or item.certain.issuperset(map(type, value))


class Pairs(Instance):
    def __init__(self, cls: type, name: str, key: Hint, item: Hint) -> None:
        super().__init__(cls, name)
        self.key, self.item = key, item

    def parts(self) -> Iterable[Hint]:
        return self.key, self.item

    def fit(self, value: Any, walk: Walk) -> Any:
        fits = isinstance(value, self.cls)
        if not fits and not (walk.loose and type(value) is dict):
            return self.convert(value, walk)
        if not isinstance(value, dict):
            return value
        keys, fitted = [], []
        try:
            for key, item in value.items():
                keys.append(self._key(key, walk))
                fitted.append(self.item.fit(item, walk))
        except Fault as fault:
            fault.at_key(key)
            raise
        if not walk.loose:
            return value
        items = dict(zip(uncrowded(keys), fitted, strict=True))
        if len(items) < len(value):
            raise Fault(f"expected {self.name}, found two spellings of one key")
        if not fits:
            return self.convert(items, walk)
        if type(value) is dict:
            return items
        value = value.copy()
        value.clear()
        for key, item in items.items():
            value[key] = item
        return value

    def _key(self, key: Any, walk: Walk) -> Any:
        try:
            return self.key.fit(key, walk)
        except Fault as fault:
            # JSON has only strings for keys, so 1 is typed as "1".
            if walk.loose and type(key) is str:
                try:
                    return self.key.fit(from_text(key), walk)
                except (Fault, ValueError):
                    pass
            discreet = f"{fault.discreet} as a key"
            raise Fault(f"{fault.message} as a key", discreet=discreet) from None


class Choice(Hint):
    """A `Literal`."""

    def __init__(self, values: tuple[Any, ...]) -> None:
        self.values = values
        self.name = f"Literal[{', '.join(map(repr, values))}]"

    def parts(self) -> Iterable[Hint]:
        return [Instance(type(value)) for value in self.values if isinstance(value, enum.Enum)]

    def fit(self, value: Any, walk: Walk) -> Any:
        cls = standard_base(type(value)) or type(value)
        for choice in self.values:
            if type(choice) is cls and choice == value:
                return value
        for choice in self.values if walk.loose else ():
            if isinstance(choice, enum.Enum) and value in (choice.value, choice.name):
                return choice
        raise mismatch(self.name, value)


class Either(Hint):
    def __init__(self, options: list[Hint]) -> None:
        self.options = options
        self.name = " | ".join(option.name for option in options)
        self.certain = frozenset().union(*(option.certain for option in options))

    def parts(self) -> Iterable[Hint]:
        return self.options

    def fit(self, value: Any, walk: Walk) -> Any:
        if type(value) in self.certain:
            return value
        key = (id(self), id(value), walk.loose)
        if key not in walk.tried:
            # The value is kept so that its id is not used again.
            walk.tried[key] = value, self._choose(value, walk)
        result = walk.tried[key][1]
        if type(result) is Fault:
            raise Fault(result.message, result.path, result.discreet)
        return result

    def _choose(self, value: Any, walk: Walk) -> Any:
        best = None
        for attempt in (walk.strict(), walk) if walk.loose else (walk,):
            for option in self.options:
                try:
                    return option.fit(value, attempt)
                except Fault as fault:
                    # The option that got furthest is likely the one that was meant.
                    if len(fault.path) > (len(best.path) if best else 0):
                        best = fault
        if best is None and any(isinstance(option, Secret) for option in self.options):
            return mismatch(self.name, value).hide()
        return best or mismatch(self.name, value)


class Alias(Hint):
    """A `type` statement, which may refer to itself."""

    def __init__(self, name: str, resolve: Callable[[], Hint]) -> None:
        self.name = name
        self.target = functools.cache(resolve)

    def parts(self) -> Iterable[Hint]:
        return [self.target()]

    def fit(self, value: Any, walk: Walk) -> Any:
        return self.target().fit(value, walk)


class Fields(Instance):
    """A class whose fields have hints. They are read late, since they may refer to the class."""

    def __init__(self, cls: type, name: str, read: Callable[[], dict[str, Hint]]) -> None:
        super().__init__(cls, name)
        self.hints = functools.cache(read)

    def parts(self) -> Iterable[Hint]:
        return self.hints().values()

    def member(self, name: str, item: Any, walk: Walk) -> Any:
        try:
            return self.hints().get(name, ANY).fit(item, walk)
        except Fault as fault:
            (fault.hide() if name in hidden_fields(self.cls) else fault).at(f".{name}")
            raise

    def require(self, names: Iterable[str], given: Mapping[str, Any]) -> None:
        for name in names:
            if name not in given:
                raise Fault(f"{self.name} requires this field", (f".{name}",))


class Keys(Fields):
    """A `TypedDict`. As for a type checker, further keys are allowed."""

    def fit(self, value: Any, walk: Walk) -> Any:
        if not isinstance(value, dict):
            raise mismatch(self.name, value)
        self.require(self.required(), value)
        items = {name: self.member(name, item, walk) for name, item in value.items()}
        return items if walk.loose and type(value) is dict else value

    def required(self) -> list[str]:
        # `__required_keys__` does not see a `NotRequired` in a postponed annotation.
        written = annotations_of(self.cls)
        return sorted(
            k for k in self.cls.__required_keys__ if "NotRequired[" not in _text(written[k])
        )


class Record(Fields):
    """A dataclass, attrs class or named tuple."""

    @functools.cached_property
    def fields(self) -> dict[str, Field]:
        layout = layout_of(self.cls)
        assert layout is not None
        return layout.fields

    def fit(self, value: Any, walk: Walk) -> Any:
        if isinstance(value, self.cls):
            strict = walk.strict() if walk.loose else walk
            # A subclass may have changed the types of the fields.
            for name, field in self.fields.items() if type(value) is self.cls else ():
                item = getattr(value, name, MISSING)
                # `x: str = None` is common, and harmless.
                if item is not MISSING and not field.is_default(item):
                    self.member(name, item, strict)
            return value
        if walk.loose and self.cls not in by_class:
            if type(value) is dict:
                return self._construct(value, walk)
            if type(value) is list and isinstance(layout_of(self.cls), TupleLayout):
                if len(value) > len(self.fields):
                    raise Fault(f"expected {self.name}, found {len(value)} items")
                return self._construct(dict(zip(self.fields, value, strict=False)), walk)
        return self.convert(value, walk)

    def _construct(self, typed: dict[str, Any], walk: Walk) -> Any:
        # A person's input has not been through the constructor yet, so here it runs.
        fields = self.fields
        known = {field.argument: field for field in fields.values() if field.argument} | fields
        for name in typed:
            if name not in known:
                message = f"{self.name} has no such field; it has {', '.join(fields)}"
                raise Fault(message, (f"[{brief(name)}]",))
        given = {known[name].name: item for name, item in typed.items()}
        self.require((name for name, field in fields.items() if field.required), given)
        given = {
            name: item if fields[name].is_default(item) else self.member(name, item, walk)
            for name, item in given.items()
        }

        def build(_: Any) -> Any:
            value = self.cls(**{a: item for n, item in given.items() if (a := fields[n].argument)})
            for name, item in given.items():
                if fields[name].argument is None:
                    object.__setattr__(value, name, item)
            return value

        return self.call(build, typed)


class Model(Fields):
    """A pydantic model, which checks its own fields by its own rules."""

    def fit(self, value: Any, walk: Walk) -> Any:
        # `Page(items=[1])` is a `Page[int]` to a type checker, though not to `isinstance`.
        origin = self.cls.__pydantic_generic_metadata__["origin"]
        if isinstance(value, self.cls) or type(value) is origin:
            return value
        typed = type(value) is dict or self.cls.__pydantic_root_model__
        if walk.loose and typed and self.cls not in by_class:
            return self.call(self._validate, value)
        return self.convert(value, walk)

    def _validate(self, value: Any) -> Any:
        _refuse_ranges(value)
        # People copy what `plain` shows, which is names and not aliases. pydantic 2.11 allows both.
        options = (
            {"by_name": True} if "by_name" in signature(self.cls.model_validate).parameters else {}
        )
        if self.cls.model_config.get("strict"):
            # Only from JSON text does a strict model take a string for a date.
            return self.cls.model_validate_json(json.dumps(value, default=_reveal), **options)
        return self.cls.model_validate(value, **options)


def _reveal(value: Any) -> Any:
    if not is_secret(type(value)):
        raise TypeError(f"a strict model takes plain JSON, not {type(value).__name__}")
    held = value.get_secret_value()
    return held.decode() if type(held) is bytes else held


def _refuse_ranges(value: Any) -> None:
    """A few bytes can spell a range or a network, which pydantic would expand into a list."""
    kind = kind_of(type(value))
    if kind and kind.tag in ("~range", "~ipv4network", "~ipv6network"):
        raise Fault(f"a pydantic model cannot be built from a {kind.tag} tag; write plain JSON")
    if isinstance(value, _WALKED):
        for item in value.items() if isinstance(value, dict) else value:
            _refuse_ranges(item)


def _text(annotation: Any) -> str:
    return getattr(annotation, "__forward_arg__", "")
