"""Reading and writing what an instance holds, without running its class's code."""

import functools
from types import MemberDescriptorType
from typing import Any, TypeAlias

Slots: TypeAlias = dict[str, MemberDescriptorType]

_IMMUTABLE_TYPE = 1 << 8
_CACHED_HASH = "_attrs_cached_hash"


def is_native(cls: type) -> bool:
    """Whether the class is written in C, and so may hold state that we cannot see."""
    return bool(cls.__flags__ & _IMMUTABLE_TYPE)


def slots_of(cls: type) -> Slots:
    return {
        name: member
        for base in reversed(cls.__mro__)
        for name, member in vars(base).items()
        if type(member) is MemberDescriptorType and not name.startswith("__")
    }


def read_state(value: object, slots: Slots) -> dict[str, Any]:
    """Every attribute that is set, less caches and Python's own."""
    cls = type(value)
    state = {
        name: item
        for name, item in getattr(value, "__dict__", {}).items()
        if not name.startswith("__")
        and not isinstance(getattr(cls, name, None), functools.cached_property)
    }
    for name, slot in slots.items():
        if _is_attrs_cache(name, slot.__objclass__):
            continue
        try:
            state[name] = slot.__get__(value)
        except AttributeError:
            continue
    if _CACHED_HASH in state:
        # Another process hashes differently.
        state[_CACHED_HASH] = None
    return state


def _is_attrs_cache(name: str, owner: Any) -> bool:
    """attrs turns a slotted class's cached property into a slot, filled by `__getattr__`."""
    space = vars(owner)
    if "__getattr__" not in space or "__attrs_attrs__" not in space or name == _CACHED_HASH:
        return False
    return all(field.name != name for field in owner.__attrs_attrs__)


def write_state(value: object, slots: Slots, state: dict[str, Any]) -> None:
    """Attributes that the class no longer has room for are dropped."""
    space = object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else {}
    for name, item in state.items():
        if name in slots:
            slots[name].__set__(value, item)
        elif not name.startswith("__"):
            space[name] = item
