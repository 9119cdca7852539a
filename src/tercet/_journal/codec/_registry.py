"""Types that users teach the codec. A registration covers one class, and not its subclasses."""

from collections.abc import Callable
from typing import Any, TypeVar

import attrs

from tercet._errors import InvalidArgument

from ._names import Hinted, class_name, find_class, same_class
from ._records import hidden_fields
from ._secrets import is_secret

T = TypeVar("T")


@attrs.frozen
class Custom:
    cls: type
    name: str
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    #: Whether the class hides something. There is no telling where `encode` puts that.
    hidden: bool


by_class: dict[type, Custom] = {}
_by_name: dict[str, Custom] = {}
#: pydantic's URL classes are registered on first sight, since we never import pydantic.
_URL_MODULES = ("pydantic.networks", "pydantic_core._pydantic_core")


def register_type(
    cls: type[T],
    encode: Callable[[T], Any],
    decode: Callable[[Any], T],
    name: str | None = None,
) -> None:
    """Teach tercet to store the instances of a class that it cannot store by itself.

    Call this in every process that reads the values. It does not cover subclasses of `cls`.

    Args:
        cls: The class.
        encode: A function from an instance to any value that can be stored.
        decode: A function from that value back to an instance. It is also called each time a value
            is stored, as a check, so it should have no side effects.
        name: What the journal calls the type. The default is the class's module and name, so give
            one if the class may be renamed or moved.

    Raises:
        InvalidArgument: `cls` is one of JSON's own types, or `name` belongs to another class.

    Example::

        class Money:
            def __init__(self, cents: int) -> None:
                self.cents = cents

        tercet.register_type(Money, lambda money: money.cents, Money, name="example.money")

        @tercet.workflow
        async def price() -> Money:
            return Money(250)

        assert tercet.run(price).cents == 250
    """
    if not isinstance(cls, type):
        raise InvalidArgument(f"register_type takes a class, not {cls!r}")
    if cls in (type(None), bool, int, float, str, list, dict):
        raise InvalidArgument(f"{cls.__name__} is part of JSON, and cannot be registered")
    if not (callable(encode) and callable(decode)):
        raise InvalidArgument("register_type takes two functions: encode, then decode")
    if name is None:
        name = class_name(cls)
    elif not (isinstance(name, str) and name and name.isprintable()):
        raise InvalidArgument(f"a type's name must be printable text, not {name!r}")
    taken = _by_name.get(name)
    if taken and not same_class(class_name(taken.cls), class_name(cls)):
        raise InvalidArgument(f"the name {name!r} is registered for {taken.cls!r}")
    hidden = is_secret(cls) or bool(hidden_fields(cls))
    by_class[cls] = _by_name[name] = Custom(cls, name, encode, decode, hidden)


def custom_of(cls: type) -> Custom | None:
    if cls not in by_class and cls.__module__ in _URL_MODULES and hasattr(cls, "unicode_string"):
        register_type(cls, str, cls)
    return by_class.get(cls)


def find_custom(name: str, hinted: Hinted) -> Custom | None:
    custom = _by_name.get(name)
    if custom is None:
        cls = find_class(name, hinted)
        return custom_of(cls) if cls else None
    # A class that was defined twice is registered twice under one name.
    for cls in hinted.get(custom.cls.__qualname__, ()):
        if cls in by_class and by_class[cls].name == name:
            return by_class[cls]
    return custom
