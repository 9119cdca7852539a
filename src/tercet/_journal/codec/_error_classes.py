"""Finding the class of a recorded exception, which decides the `except` clause that code takes.

No hint names an exception's class, so its record carries the evidence. A class is never guessed
from its name alone: many libraries have a `NotFound` or a `TimeoutError`.
"""

import contextlib
import importlib.util
import itertools
import sys
import weakref
from typing import Any

from ._names import (
    Hinted,
    class_name,
    find_class,
    is_script,
    module_of,
    qualified,
    short,
    subclasses,
)
from ._wire import Json, expect

#: An attribute that marks a class made by this module. A search by name skips such classes.
MADE_UP = "__tercet_made_up__"
_unique: weakref.WeakKeyDictionary[type, bool] = weakref.WeakKeyDictionary()


def describe_class(cls: type) -> dict[str, Json]:
    """The part of an exception's record that `find_error_class` reads."""
    record: dict[str, Json] = {"class": class_name(cls)}
    if cls.__module__ == "builtins" or cls.__module__.startswith("tercet."):
        return record
    # Another process may never make the class, or import its module.
    record["bases"] = _bases_of(cls)
    if cls not in _unique:
        _unique[cls] = _named(cls.__name__) == [cls]
    return record | {"unique": True} if _unique[cls] else record


def find_error_class(record: Json, hinted: Hinted) -> type | None:
    name = expect(record["class"], str)
    cls = find_class(name, hinted)
    # A library may give a class the name of one of its bases, which is then found in its place.
    if cls and not ("#" in name and class_name(cls) in record.get("bases", ())):
        return cls
    namesakes = _named(short(name).rpartition(".")[2])
    if cls:
        return next((each for each in namesakes if _bases_of(each) == record["bases"]), cls)
    # It was the only class of its name, one class has that name now, and the old one is gone.
    if record.get("unique") and len(namesakes) == 1 and not _may_be_imported(module_of(name)):
        return namesakes[0]
    return _remake(record, namesakes, hinted) if "#" in name or _is_unloaded(name) else None


def _bases_of(cls: type) -> list[str]:
    bases = (class_name(base) for base in cls.__mro__[1:] if issubclass(base, BaseException))
    return [name for name in bases if "#" not in name]


def _is_unloaded(name: str) -> bool:
    """Whether a class is missing only because nothing has imported its module yet."""
    # A loaded class of the same name may be this class after a move, unless it belongs to Python or
    # to tercet.
    return _may_be_imported(module_of(name)) and all(
        cls.__module__.partition(".")[0] in {"tercet", *sys.stdlib_module_names}
        for cls in _named(short(name).rpartition(".")[2])
    )


def _named(name: str) -> list[type]:
    return [c for c in subclasses(BaseException) if c.__name__ == name and MADE_UP not in vars(c)]


def _may_be_imported(module: str) -> bool:
    """Whether the module is not loaded, but may well exist. Nothing is imported to find out."""
    if is_script(module):
        return False
    for name in itertools.accumulate(module.split("."), "{}.{}".format):
        if name not in sys.modules:
            # `find_spec` imports a module's parent, but this parent is loaded already.
            with contextlib.suppress(ImportError, ValueError):
                return importlib.util.find_spec(name) is not None
            break
    return False


def _remake(record: Json, namesakes: list[type], hinted: Hinted) -> type | None:
    """Make a substitute for a class that is local, generated (as in botocore) or not imported."""
    name = record["class"]
    twins = [cls for cls in namesakes if module_of(class_name(cls)) == module_of(name)]
    if len(twins) == 1:
        return twins[0]
    # If no loaded class matches, no `except` clause can name the class, and only its bases matter.
    names = [expect(each, str) for each in record.get("bases", ())]
    found = [find_class(each, hinted) for each in names if not _is_unloaded(each)]
    known: list[Any] = twins or found
    if not known or not all(base and issubclass(base, BaseException) for base in known):
        return None
    bases = [base for base in known if not any(base in other.__mro__[1:] for other in known)]
    space = {"__module__": module_of(name), "__qualname__": qualified(name), MADE_UP: True}
    try:
        return type(short(name).rpartition(".")[2], tuple(bases), space)
    except TypeError:
        return None
