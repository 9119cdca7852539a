import collections
import dataclasses
import datetime as dt
import ipaddress
import time
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath
from typing import Literal

import pytest

from tercet._errors import CodecError
from tercet._journal.codec import dump, fingerprint, load, preview
from tests.support.values import PARIS, anatomy, round_trip

MADE_FROM = [
    *((int, 2**70), (float, 1.5), (complex, 1, 2), (str, "é"), (bytes, b"a"), (bytearray, b"a")),
    *((list, [1]), (tuple, [1]), (set, [1]), (frozenset, [1]), (dict, {"b": 1, 2: 3})),
    *((collections.OrderedDict, {"b": 1, "a": 2}), (collections.Counter, "aab")),
    *((collections.defaultdict, list, {1: [2]}), (collections.deque, [1], 3)),
    *((dt.date, 2024, 1, 2), (dt.time, 1, 2), (dt.timedelta, 1, 2, 3)),
    (dt.datetime, 2024, 1, 2, 3, 4, 5, 6, PARIS),
    *((Decimal, "1.10"), (Fraction, 1, 3), (uuid.UUID, "1" * 32)),
    *((type(Path()), "a/b"), (PurePosixPath, "/a"), (ipaddress.IPv4Address, "127.0.0.1")),
]
each_base = pytest.mark.parametrize("recipe", MADE_FROM, ids=lambda recipe: recipe[0].__name__)


@each_base
def test_a_subclass_without_state_is_stored_as_its_base(recipe):
    base, *args = recipe
    cls = type("Mine", (base,), {"__str__": lambda self: "other text"})
    assert anatomy(round_trip(cls(*args))) == anatomy(base(*args))
    assert anatomy(round_trip(cls(*args), cls)) == anatomy(base(*args))
    assert fingerprint(dump(cls(*args))) == fingerprint(dump(base(*args)))


@each_base
def test_a_subclass_with_state_is_refused(recipe):
    base, *args = recipe
    value = type("Mine", (base,), {})(*args)
    vars(value)["unit"] = "kg"
    with pytest.raises(CodecError, match=f"Mine.*plain {base.__name__}.*'unit'.*register_type"):
        dump(value)


def test_state_in_slots_in_fields_and_in_c_is_not_lost():
    class Weight(float):
        __slots__ = ("unit",)

    @dataclasses.dataclass
    class Batch(list):
        label: str = "a"

    weight = Weight(1)
    assert dump(weight) == 1.0
    weight.unit = "kg"
    for value in (weight, Batch(), time.gmtime(0)):
        with pytest.raises(CodecError, match="plain"):
            dump(value)


def test_keys_that_would_merge_are_refused():
    token = type("Token", (str,), {"__eq__": object.__eq__, "__hash__": object.__hash__})
    assert load(dump({token("a"): 1, token("b"): 2})) == {"a": 1, "b": 2}
    for value in ({token("a"): 1, token("a"): 2}, {token("a"), token("a")}):
        with pytest.raises(CodecError, match="two keys that are equal"):
            dump(value)


def test_a_dict_that_is_its_own_namespace_has_no_state():
    class Bag(dict):
        def __init__(self, **items):
            super().__init__(items)
            self.__dict__ = self

    assert dump(Bag(a=1)) == {"a": 1}


def test_a_field_may_be_hinted_with_the_subclass():
    class Sku(str):
        pass

    line = dataclasses.make_dataclass("Line", [("sku", Sku)])
    assert round_trip(line(Sku("a")), line) == line("a")
    with pytest.raises(CodecError, match="expected Sku, found int 5"):
        load(5, Sku)


def test_text_that_masks_itself_stays_masked():
    class Password(str):
        def __repr__(self):
            return "***"

    data = dump([Password("hunter2")])
    assert (preview(data), load(data)) == ("[<hidden>]", ["hunter2"])


def test_the_text_of_a_langchain_message_is_stored():
    messages = pytest.importorskip("langchain_core.messages")
    for hint in (str, Literal["hi"]):
        assert anatomy(round_trip(messages.AIMessage("hi").text, hint)) == anatomy("hi")
