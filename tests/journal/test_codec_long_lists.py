"""A `ListCache` gives just what the codec gives without it, whatever is changed between calls."""

import collections
import dataclasses
import datetime
import enum
import random
import weakref
from typing import Any, NamedTuple

import attrs
import pydantic
import pytest

import tercet
from tercet._journal import codec


class Role(enum.Enum):
    USER = "user"


@dataclasses.dataclass
class Plain:
    text: Any
    parts: list = dataclasses.field(default_factory=list)
    key: str = dataclasses.field(default="", repr=False)


@dataclasses.dataclass
class Twin(Plain):
    pass


@attrs.define
class Slotted:
    text: Any
    parts: list = attrs.Factory(list)


class Model(pydantic.BaseModel, extra="allow"):
    text: Any
    parts: list = []
    _seen: list = pydantic.PrivateAttr(default_factory=list)


class Pair(NamedTuple):
    text: Any
    parts: list


@dataclasses.dataclass
class Registered:
    parts: list


#: What `Registered` and `Computed` are stored with, though it is in neither.
outside = [0]
tercet.register_type(Registered, lambda it: [it.parts, outside[0]], lambda it: Registered(it[0]))


@dataclasses.dataclass
class Computed:
    parts: list
    text: int = dataclasses.field(init=False, default=0)


Computed.text = property(lambda self: outside[0])

KINDS = {
    "text": lambda n: f"text {n}",
    "dict": lambda n: {"text": n, "parts": [{"a": 1, "b": {n}}]},
    "tagged": lambda n: (Role.USER, b"x", datetime.datetime(2020, 1, 1), {n: [], "~": [n]}),
    "dataclass": lambda n: Plain(n, [Plain(1)]),
    "slotted": lambda n: Slotted(n, [{"a": 1}]),
    "model": lambda n: Model(text=n, parts=[[1]], more={"a": 1}),
    "pair": lambda n: Pair(n, [1]),
    "registered": lambda n: Registered([n]),
    "computed": lambda n: Computed([n]),
    "mutable": lambda n: [bytearray(b"x"), collections.deque([n])],
}


def mutable_parts(value):
    """Every object in a value that can be changed in place."""
    if isinstance(value, enum.Enum | str | bytes | int | float | datetime.date | None):
        return []
    if isinstance(value, dict):
        inside = list(value.values())
    elif isinstance(value, list | tuple | set | bytearray | collections.deque):
        inside = list(value)
    elif isinstance(value, Model):
        inside = [value.text, value.parts, value._seen, value.model_extra]
    else:
        inside = [value.parts]
    own = [] if isinstance(value, tuple) else [value]
    return own + [part for each in inside for part in mutable_parts(each)]


def change(part, chance):
    """Often to something that `==` cannot tell from what was there."""
    new = chance.choice([1, True, 1.0, "1", [1]])
    if isinstance(part, dict):
        key = chance.choice([*part, "new"])
        old = part.pop(key, None) if chance.random() < 0.5 else None
        part[chance.choice([key, "renamed"])] = chance.choice([old, new])
    elif isinstance(part, set):
        part ^= {2}
    elif isinstance(part, bytearray | collections.deque):
        part.append(1)
    elif isinstance(part, list):
        at = chance.randrange(len(part) + 1)
        part[at : at + chance.randrange(2)] = [new] * chance.randrange(2)
    elif isinstance(part, Registered | Computed):
        outside[0] += 1
    elif isinstance(part, Plain) and chance.random() < 0.3:
        part.__class__ = Twin
    elif isinstance(part, Model) and chance.random() < 0.3:
        part.model_fields_set.discard("parts")
    else:
        setattr(part, chance.choice(["text", "text" if isinstance(part, Slotted) else "new"]), new)


def check(cache, value, secrecy=codec.UNENCRYPTED):
    """Compare all that the cache gives with the codec's own results, and return its lists."""
    data, known = cache.dump(value, secrecy)
    assert codec.to_text(data) == codec.to_text(codec.dump(value, Any, secrecy))
    if known is not None:
        text = codec.ordered_text(data)
        assert known.ordered(data) == (text, codec.ordered_fingerprint(text))
        assert known.fingerprint(data) == codec.fingerprint(data)
        assert known.fits_fingerprint(data, codec.ordered_fingerprint(text))
        # As version 0.1 recorded it.
        assert known.fits_fingerprint(data, codec.fingerprint(data))
        assert not known.fits_fingerprint(data, codec.fingerprint([data]))
        first, second = known.load(data), known.load(data)
        assert codec.to_text(codec.dump(first)) == codec.to_text(codec.dump(codec.load(data)))
        parts = [*mutable_parts(first), *mutable_parts(second), *mutable_parts(value)]
        assert len(set(map(id, parts))) == len(parts)
    return known


@pytest.mark.parametrize("kind", KINDS)
def test_no_change_in_place_is_missed(kind):
    chance, cache = random.Random(kind), codec.ListCache()
    items = [KINDS[kind](n) for n in range(17)]
    for _ in range(40):
        for _ in range(2):
            cache.dump([0, items], codec.UNENCRYPTED)
        change(chance.choice(mutable_parts(items)), chance)
        check(cache, [chance.randrange(2), items])


@pytest.mark.parametrize("kind", ["text", "dict", "tagged", "dataclass", "slotted", "model"])
def test_a_list_that_grows_is_known_wherever_it_is(kind):
    cache, items = codec.ListCache(), [KINDS[kind](n) for n in range(30)]
    for place in (
        lambda: [KINDS[kind](-1), *items],
        lambda: {"b": 1, "a": items},
        lambda: (Plain("", items),),
        lambda: {1: items, 0: [str(n) for n in range(20)]},
    ):
        for number in range(3):
            items.append(KINDS[kind](number))
            known = check(cache, place())
        assert known is not None


def test_a_set_and_a_hidden_key_are_stored_as_ever():
    cache, words = codec.ListCache(), {str(n) for n in range(40)}
    items = [{"key": n} for n in range(20)]
    for secrecy in [codec.UNENCRYPTED] * 3 + [codec.UNENCRYPTED.hiding(["key"])] * 3:
        check(cache, [words, items], secrecy)


def test_limits_and_errors_are_the_same(monkeypatch):
    cache, items = codec.ListCache(), [{"text": "\n" * 50} for _ in range(40)]
    size = len(codec.to_text(codec.dump(items)))
    monkeypatch.setattr(tercet.limits, "value_bytes", size)
    for _ in range(3):
        check(cache, items)
    monkeypatch.setattr(tercet.limits, "value_bytes", size - 1)
    with pytest.raises(tercet.LimitExceeded):
        cache.dump(items, codec.UNENCRYPTED)
    items[20]["text"] = object()
    with pytest.raises(tercet.CodecError, match=r"\[20\]\['text'\]"):
        cache.dump(items, codec.UNENCRYPTED)


def test_lists_that_have_gone_out_of_use_are_let_go():
    cache, firsts = codec.ListCache(), []
    for _ in range(12):
        items = [Plain("x" * 2**16) for _ in range(16)]
        firsts.append(weakref.ref(items[0]))
        for _ in range(2):
            cache.dump(items, codec.UNENCRYPTED)
    assert sum(each() is not None for each in firsts) <= 4
