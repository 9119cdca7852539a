"""Finding the parts of stored data that this process's classes do not have.

Loading drops a field that its class lacks. That is right if the class has lost the field, and wrong
if the data comes from newer code. The engine can tell which, so it looks here before it loads.
"""

import contextlib
import enum
from collections.abc import Iterator
from typing import Any

from tercet._errors import CodecError

from ._names import Hinted, class_name, find_class, module_of, qualified, short
from ._records import layout_of
from ._wire import Json, from_text


def record_name(cls: type) -> str:
    """A class's name, which is the same whether its file is run or imported."""
    name = class_name(cls)
    return f"{module_of(name).rpartition('.')[2]}.{qualified(name)}"


def field_names(cls: Any) -> frozenset[str]:
    """The fields of a class or the keys of a `TypedDict`. Any other class has none."""
    if hasattr(cls, "__required_keys__"):
        return frozenset(cls.__required_keys__ | cls.__optional_keys__)
    return frozenset(layout.fields) if (layout := layout_of(cls)) else frozenset()


def dicts_in(data: Json) -> Iterator[dict[str, Json]]:
    """Each dict and each tagged value in the data."""
    todo = [data]
    while todo:
        item = todo.pop()
        if type(item) is dict:
            yield item
            match item.get("~object") or item.get("~hidden"):
                case str(text) if text.startswith("[["):
                    # The arguments of an RPC call are stored as text.
                    with contextlib.suppress(CodecError):
                        todo.append(from_text(text))
                case [_, *parts] if "~object" in item:
                    todo += (each for part in parts if type(part) is dict for each in part.values())
                case _:
                    todo += item.values()
        elif type(item) is list:
            todo += item


def dropped_fields(tagged: dict[str, Json], hinted: Hinted) -> Iterator[tuple[type, str]]:
    """The fields that loading this instance would drop, other than those at their default."""
    match tagged.get("~object"):
        case [str(name), dict(given), *_] if cls := find_class(name, hinted):
            known = field_names(cls)
            if getattr(cls, "model_config", {}).get("extra") != "allow":
                yield from ((cls, field) for field in given if field not in known)


def unknown_name(tagged: dict[str, Json], hinted: Hinted) -> str | None:
    """The class or the enum member of a tagged value, if this process does not have it."""
    match tagged.get("~object") or tagged.get("~enum"):
        case [str(name), member, *_]:
            if (cls := find_class(name, hinted)) is None:
                return f"the class {short(name)}"
            if issubclass(cls, enum.Enum) and not issubclass(cls, enum.Flag):
                return None if member in list(cls.__members__) else f"a member of {cls.__name__}"
    return None
