import collections
import dataclasses
import datetime as dt
import gc
import json
import threading
import weakref
from typing import Any

import attrs
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tercet._errors import CodecError, InvalidArgument, LimitExceeded
from tercet._journal.codec import (
    check_shape,
    dump,
    fingerprint,
    from_text,
    load,
    plain,
    preview,
    register_type,
    shape,
    to_text,
)
from tercet._limits import limits
from tests.support.values import (
    SAMPLES,
    Account,
    Box,
    Colour,
    Line,
    Order,
    Point,
    User,
    anatomy,
    round_trip,
    stored,
)


def assert_survives(value):
    data = dump(value)
    text = to_text(data)
    assert text.isascii() and "\0" not in text
    assert json.loads(text, parse_constant=pytest.fail) == data
    for hint in (Any, type(value)):
        assert anatomy(round_trip(value, hint)) == anatomy(value)
        check_shape(data, stored(shape(hint)))
    assert fingerprint(dump(load(data))) == fingerprint(data)
    assert to_text(plain(data))
    shown = preview(data, 30)
    assert len(shown) <= 30 and shown.isprintable() and shown != "<damaged>"


@pytest.mark.parametrize("value", SAMPLES, ids=lambda value: type(value).__name__)
def test_a_value_comes_back_equal_and_of_the_same_types(value):
    assert_survives(value)


texts = st.text(st.sampled_from("a~\0é😀\ud83d") | st.just("\ude00"), max_size=4)
hashables = st.recursive(
    st.one_of(
        *(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), texts),
        *(st.binary(max_size=4), st.decimals(allow_nan=False), st.fractions(), st.uuids()),
        *(st.timedeltas(), st.times(), st.sampled_from(Colour), st.complex_numbers()),
        st.datetimes(timezones=st.none() | st.timezones()),
    ),
    lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=3) | inner.map(Box),
    max_leaves=3,
)
values = st.recursive(
    hashables,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(collections.deque),
        st.dictionaries(texts | hashables, inner, max_size=3),
        st.dictionaries(texts, inner, max_size=2).map(collections.OrderedDict),
        st.sets(hashables, max_size=3),
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(values)
def test_any_value_survives(value):
    assert_survives(value)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"b": [1, 2.5, None], "$ref": "é"}, '{"b":[1,2.5,null],"$ref":"\\u00e9"}'),
        ({"b", "c", "a"}, '{"~set":["a","b","c"]}'),
        ({1: (2,)}, '{"~dict":[[1,{"~tuple":[2]}]]}'),
        (2**53, '{"~int":"9007199254740992"}'),
        (dt.datetime(2024, 1, 1, tzinfo=dt.UTC), '{"~datetime":"2024-01-01T00:00:00+00:00"}'),
        (Colour.RED, '{"~enum":["tests.support.values:Colour","RED","red"]}'),
        (Line("a"), '{"~object":["tests.support.values:Line",{"sku":"a"},{"count":1}]}'),
    ],
)
def test_the_format_does_not_drift(value, text):
    assert to_text(dump(value)) == text
    assert load(from_text(text)) == value


def test_dumping_and_loading_take_snapshots():
    value = {"a": [[], {}]}
    data = dump(value)
    loaded = load(data, dict[str, list])
    for copy in (value, loaded):
        copy["a"][0].append(1)
        copy["a"][1]["b"] = 1
    assert data == {"a": [[], {}]}


def test_an_instance_is_restored_and_not_constructed_again():
    order = Order([Line("a", 2)])
    order.total = 9
    assert order.stream is not None
    loaded = round_trip(order)
    assert (loaded.total, loaded.label) == (9, "2 items")
    assert next(loaded.stream) == Line("a", 2)
    assert round_trip(Account("s", 2)).cents == 200


def test_caches_in_slots_are_not_stored():
    account = Account("s")
    before = dump(account)
    assert next(account.letters) == next(round_trip(account).letters) == "s"
    assert account in {round_trip(account)}
    assert dump(account) == before


def test_a_model_remembers_which_fields_were_set():
    loaded = round_trip(User(userName="ann", tags=[]))
    assert loaded.model_dump(exclude_unset=True) == {"name": "ann", "tags": []}


def test_a_model_with_pydantics_own_types_survives():
    class Link(pydantic.BaseModel):
        url: pydantic.HttpUrl
        seen: dt.datetime

    link = Link(url="http://localhost/a?b=1", seen="2024-01-01T00:00:00+02:00")
    loaded = round_trip(link)
    assert loaded == link
    assert (type(loaded.url), loaded.seen.isoformat()) == (type(link.url), link.seen.isoformat())
    assert plain(dump(link))["url"] == "http://localhost/a?b=1"


def test_langchain_messages_survive():
    messages = pytest.importorskip("langchain_core.messages")
    call = {"name": "add", "args": {"a": 1}, "id": "1"}
    chat = [
        messages.HumanMessage([{"type": "text", "text": "hi"}]),
        messages.AIMessage("", tool_calls=[call]),
        messages.AIMessageChunk("par"),
        messages.ToolMessage("2", tool_call_id="1", artifact=(1, b"x")),
    ]
    assert anatomy(round_trip(chat, list[messages.BaseMessage])) == anatomy(chat)
    assert anatomy(round_trip(chat, list[messages.AnyMessage])) == anatomy(chat)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [Box(threading.Lock())]}, r"_thread.lock.*register_type \(at \$\['a'\]\[0\].item\)"),
        (len, "builtin_function"),
        (Line, "of type type"),
        (collections.defaultdict(lambda: 1), "factory"),
        (KeyboardInterrupt(), "KeyboardInterrupt"),
        (pydantic.SecretStr("key"), "SecretStr"),
    ],
)
def test_what_cannot_be_stored_is_named(value, message):
    with pytest.raises(CodecError, match=message):
        dump(value)


def test_a_cycle_is_an_error_but_sharing_is_not():
    shared = [1]
    assert dump([shared, shared]) == [[1], [1]]
    shared.append({"a": Box(shared)})
    with pytest.raises(CodecError, match="contains itself"):
        dump(shared, list[Any])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda v: [v],
        lambda v: (v,),
        lambda v: {"a": v},
        lambda v: {1: v},
        lambda v: frozenset([v]),
        Box,
        Point,
    ],
)
def test_nesting_is_limited_alike_both_ways(wrap):
    value = 2**70
    for _ in range(limits.nesting):
        value = wrap(value)
    data = stored(dump(value))
    assert load(data) == value
    assert fingerprint(data) and plain(data)
    with pytest.raises(LimitExceeded, match="nesting"):
        dump([value])
    with pytest.raises(LimitExceeded, match="nesting"):
        load([data])


@pytest.mark.parametrize(
    "value",
    [
        *("a" * 99, "\0" * 99, "😀" * 99, b"a" * 99, [-1.2345678901234567e-300] * 99, 7**999),
        *({"k" * 99: 1}, [Line("a")] * 9, [float("-inf")] * 99, [[]] * 99, [2**53] * 99),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_size_limit_is_exact(value, monkeypatch):
    data = dump(value)
    monkeypatch.setattr(limits, "value_bytes", len(to_text(data)))
    assert dump(value) == data
    limits.value_bytes -= 1
    with pytest.raises(LimitExceeded, match="value_bytes"):
        dump(value)


def test_a_value_that_shares_its_way_to_a_huge_size_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "value_bytes", 10_000)
    value = []
    for _ in range(80):
        value = [value, value]
    with pytest.raises(LimitExceeded, match="value_bytes"):
        dump(value, list[list])


def versions(kind):
    """A class, and the same class after it gained fields with defaults."""
    if kind == "pydantic":
        more = {"b": (int, 2), "c": (list, pydantic.Field(default_factory=list))}
        return [pydantic.create_model("Item", a=(int, ...), **extra) for extra in ({}, more)]
    if kind == "attrs":
        more = {"b": attrs.field(default=2), "c": attrs.field(factory=lambda: [])}
        return [attrs.make_class("Item", {"a": attrs.field()} | x, slots=True) for x in ({}, more)]
    if kind == "namedtuple":
        new = collections.namedtuple("Item", "a b c", defaults=[2, []])
        return collections.namedtuple("Item", "a"), new
    more = [("b", int, 2), ("c", list, dataclasses.field(default_factory=list))]
    return [dataclasses.make_dataclass("Item", [("a", int), *extra]) for extra in ([], more)]


@pytest.mark.parametrize("kind", ["dataclass", "attrs", "namedtuple", "pydantic"])
def test_a_class_may_gain_or_lose_a_field_with_a_default(kind):
    old, new = versions(kind)
    assert load(dump(old(a=1)), new) == new(a=1, b=2, c=[])
    assert load(dump(new(a=1, b=5)), old) == old(a=1)
    assert fingerprint(dump(old(a=1))) == fingerprint(dump(new(a=1, b=2, c=[])))
    assert fingerprint(dump(old(a=1))) != fingerprint(dump(new(a=1, b=3)))


def test_a_new_field_without_a_default_is_named():
    with pytest.raises(CodecError, match=r"no field 'sku'.*give it a default"):
        load({"~object": ["tests.support.values:Line", {}]})


def test_dumping_does_not_run_a_default_factory():
    numbers = iter(range(9))
    cls = attrs.make_class("Ticket", {"n": attrs.field(factory=lambda: next(numbers))})
    assert round_trip(cls()).n == 0
    assert next(numbers) == 1


def local_class():
    @dataclasses.dataclass
    class Local:
        a: int

    return Local


def test_local_classes_of_one_name_are_kept_apart():
    pair = [local_class()(1), local_class()(2)]
    assert round_trip(pair) == pair


def test_a_local_class_is_not_kept_alive_and_a_hint_finds_its_successor():
    cls = local_class()
    data, ref = dump([cls(1)]), weakref.ref(cls)
    del cls
    gc.collect()
    assert ref() is None
    with pytest.raises(CodecError, match="Local: move it to the top of its module"):
        load(data)
    again = local_class()
    assert load(data, list[again]) == [again(1)]


def test_a_registered_type_survives_and_loads_from_typed_json():
    class Money:
        def __init__(self, cents):
            self.cents = int(cents)

    register_type(Money, lambda money: (money.cents,), lambda parts: Money(*parts), name="money")
    assert dump(Money(5)) == {"~custom": ["money", {"~tuple": [5]}]}
    assert round_trip([Money(5)])[0].cents == 5
    assert load([7], Money).cents == 7
    with pytest.raises(CodecError, match=r"cannot store.*Euros"):
        dump(type("Euros", (Money,), {})(1))
    with pytest.raises(InvalidArgument, match="'money' is registered"):
        register_type(threading.Event, str, str, name="money")
    with pytest.raises(InvalidArgument, match="part of JSON"):
        register_type(dict, str, str)
    with pytest.raises(CodecError, match="gold is not registered"):
        load({"~custom": ["gold", 1]})


def test_a_registered_type_that_cannot_be_read_back_fails_when_dumped():
    class Broken:
        pass

    register_type(Broken, lambda _: "x", int)
    with pytest.raises(CodecError, match="decoder of Broken raised ValueError") as caught:
        dump(Broken())
    assert isinstance(caught.value.__cause__, ValueError)
    register_type(Broken, lambda _: "x", str)
    with pytest.raises(CodecError, match="decoder of Broken returned str"):
        dump(Broken())
