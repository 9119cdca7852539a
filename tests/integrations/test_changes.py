"""Recording changes to a caller's objects, and differences between conversations."""

import collections
import copy
import dataclasses
import json
import os
import random
import threading
import types
from typing import Any

import pydantic
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

import tercet
from tercet._journal import codec
from tercet.integrations._changes import keeping_changes
from tercet.integrations._delta import difference, restore
from tercet.integrations._edits import EditFinder, undo

JSON = st.recursive(
    st.none() | st.integers(0, 3) | st.sampled_from("ab"),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("xyz"), inner),
    max_leaves=12,
)
quickly = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def record(target, change):
    """What the journal would hold for a call that makes this change."""
    journal = []

    async def call(body):
        journal.append(codec.dump(outcome := await body(), Any))
        return outcome

    async def body():
        change(target)

    trio.run(keeping_changes, [target], call, body)
    return journal[0]


def replay(target, stored):
    async def call(body):
        return codec.load(stored, Any)

    trio.run(keeping_changes, [target], call, None)
    return target


class Line(pydantic.BaseModel):
    count: int


@dataclasses.dataclass(slots=True)
class Basket:
    lines: list[Line]
    tags: set[str]
    recent: collections.deque[int]
    client: object = None


def basket():
    return Basket([Line(count=1), Line(count=2)], {"a"}, collections.deque([1, 2], maxlen=2))


@pytest.mark.parametrize(
    "change",
    [
        lambda it: it.lines.append(Line(count=3)),
        lambda it: it.lines.pop(0),
        lambda it: it.lines.clear(),
        lambda it: setattr(it.lines[1], "count", 5),
        lambda it: setattr(it, "lines", [*it.lines, Line(count=3)]),
        lambda it: it.tags.symmetric_difference_update("ab"),
        lambda it: it.recent.append(3),
    ],
)
def test_a_replay_makes_the_same_change(change):
    changed = basket()
    assert replay(basket(), record(changed, change)) == changed != basket()


@quickly
@given(JSON, JSON)
def test_any_change_to_plain_data_is_made_again(old, new):
    stored = record({"it": copy.deepcopy(old)}, lambda it: it.update(it=new))
    assert replay({"it": old}, stored) == {"it": new}


@dataclasses.dataclass
class Box:
    first: Any = None
    second: Any = None


class Form(pydantic.BaseModel, validate_assignment=True):
    first: Any = None
    second: Any = None


def parts(value):
    if isinstance(value, list | tuple | collections.deque):
        return dict(enumerate(value))
    return vars(value) if isinstance(value, Box | Form) else value if type(value) is dict else {}


def objects_in(value):
    found = {} if isinstance(value, int | float | None) else {id(value): value}
    for part in parts(value).values():
        found |= objects_in(part)
    return found


def described(value, numbers):
    """Equal for two values only if their types, order, sharing and set fields are."""
    if isinstance(value, int | float | None):
        return repr(value)
    number = None if type(value) is tuple else numbers.setdefault(id(value), len(numbers))
    inside = [(key, described(part, numbers)) for key, part in parts(value).items()]
    return type(value), number, inside, sorted(getattr(value, "model_fields_set", ()))


def change_at_random(root, choices):
    everything = list(objects_in(root).values())
    target = choices.choice([each for each in everything if type(each) is not tuple])
    others = [each for each in everything if id(target) not in objects_in(each)] or [0]
    other, fresh = choices.choice(others), Box(choices.randrange(2))
    holders = [[other], (other, fresh), Form(first=other), {"x": fresh, "y": fresh}]
    holders.append(collections.deque([fresh, other], maxlen=2))
    new = choices.choice([None, 1, 1.0, other, other, copy.copy(other), *holders])
    if isinstance(target, Box | Form):
        name = choices.choice(["first", "second"])
        is_copied = choices.random() < 0.3
        setattr(target, name, copy.copy(getattr(target, name)) if is_copied else new)
    elif isinstance(target, dict):
        key = choices.choice("xyz")
        moved = target.pop(key, new)
        if choices.random() < 0.8:
            target[key] = choices.choice([moved, new])
    elif target and choices.random() < 0.5:
        target.reverse() if choices.random() < 0.5 else target.remove(target[0])
    else:
        target.append(new)


def test_a_replay_gives_the_same_sharing_and_order_as_the_live_changes():
    for seed in range(100 * int(os.environ.get("TERCET_TEST_SCALE", "1"))):
        choices = random.Random(seed)
        live, replayed = (Box([Box(), Box()], {"x": Form(), "y": []}) for _ in range(2))
        # What the caller holds itself must stay the same object too, wherever it is moved.
        held = [live.first[0]], [replayed.first[0]]
        for _ in range(5):

            def change(root, choices=choices):
                for _ in range(choices.randint(1, 4)):
                    change_at_random(root, choices)

            replay(replayed, record(live, change))
            if id(held[0][0]) not in objects_in(live):
                held = [None], [None]
            assert described([replayed, held[1]], {}) == described([live, held[0]], {}), seed


def test_a_moved_or_shared_object_need_not_be_one_that_can_be_stored():
    def change(it):
        it.first, it.second = it.second, [it.first[0]]

    def box():
        return Box([1], threading.Lock())

    lock = (replayed := box()).second
    assert replay(replayed, record(box(), change)) == Box(lock, [1])


def test_only_what_has_changed_and_can_be_stored_is_recorded():
    class Plain:
        def __init__(self):
            self.key, self.notes, self.me = "hunter2", ["old"] * 1000, self

    def change(it):
        it.notes.append("new")
        it.client = object()

    stored = record(Plain(), change)
    assert stored["changes"] == [[[["notes", 1000], "", "new"]]]


class Cart:
    __slots__ = ("_items", "_token", "_tokens", "shop")

    def __init__(self, shop):
        self._items, self._token, self._tokens, self.shop = [], "old", 0, shop


class Customer(pydantic.BaseModel):
    _visits: int = 0


@dataclasses.dataclass
class Shop:
    def __post_init__(self):
        self.carts = (Cart(self),)
        self.same_cart = self.carts[0]
        self.more = types.SimpleNamespace(customer=Customer(), event=threading.Event())


def test_the_programs_own_objects_are_looked_into_and_a_librarys_are_not():
    def change(it):
        it.same_cart._items.append("tea")
        it.same_cart._tokens += 7
        it.same_cart._token = "hunter2"
        it.more.customer._visits += 1
        it.more.event.set()

    stored = record(Shop(), change)
    shop = replay(Shop(), stored)
    assert (shop.same_cart._items, shop.same_cart._tokens) == (["tea"], 7)
    assert shop.more.customer._visits == 1
    assert len(stored["changes"][0]) == 3 and "hunter2" not in json.dumps(stored)


@pytest.mark.parametrize(
    ("name", "value", "is_recorded"),
    [
        ("_authors", ["Ann"], True),
        ("_by_key", {"tea": 1}, True),
        ("_api_keys", ["hunter2"], False),
        ("_signing_key", "hunter2", False),
        ("_authorization", "hunter2", False),
    ],
)
def test_only_a_name_for_a_credential_keeps_a_change_out(name, value, is_recorded):
    stored = record(Box(), lambda it: setattr(it, name, value))
    assert hasattr(replay(Box(), stored), name) == is_recorded


def test_an_attribute_whose_default_is_in_the_class_is_set_again():
    class Tally:
        count = 0

    assert replay(Tally(), record(Tally(), lambda it: setattr(it, "count", 1))).count == 1


def test_objects_that_all_refer_to_each_other_are_visited_once():
    def network():
        nodes = [types.SimpleNamespace(count=0) for _ in range(40)]
        for node in nodes:
            node.others = list(nodes)
        return nodes

    stored = record(network(), lambda nodes: setattr(nodes[-1], "count", 1))
    assert replay(network(), stored)[-1].count == 1


@pytest.mark.parametrize(
    ("change", "where"),
    [
        (lambda it: it.lines.append(object()), r"Basket.lines\[2\]"),
        (lambda it: setattr(it, "client", Cart(None)), "Basket.client"),
        (lambda it: setattr(it, "client", [object()]), "Basket.client"),
    ],
)
def test_state_that_cannot_be_stored_is_refused(change, where):
    with pytest.raises(tercet.CodecError, match=f"the change to {where}"):
        record(basket(), change)


def test_a_replay_does_not_take_back_a_later_change():
    stored = record({"stock": 5}, lambda it: it.update(stock=4))
    assert replay({"stock": 1}, stored) == {"stock": 1}


def edits_of(target, change):
    finder = EditFinder(target)
    finder.reset()
    change(target)
    return [codec.load(codec.dump(each.stored, Any), Any) for each in reversed(finder.take())]


@quickly
@given(JSON, JSON)
def test_any_edit_of_plain_data_can_be_undone(old, new):
    target = {"it": copy.deepcopy(old)}
    assert all(undo(target, each) for each in edits_of(target, lambda it: it.update(it=new)))
    assert repr(target) == repr({"it": old})


@pytest.mark.parametrize(
    ("change", "is_undone", "expected"),
    [
        (lambda it: it.update(n=it["n"] + 2), True, {"n": 3}),
        (lambda it: it["items"].append(len(it["items"])), True, {"items": [7, 8, 9, 4]}),
        (lambda it: it.update(new=it.get("new", 0) + 2), True, {"new": 2}),
        (lambda it: it.setdefault("new", []).append(5), True, {"new": [5]}),
        (lambda it: it["items"].pop(0), False, {"items": [9]}),
        (lambda it: it.update(text=it["text"] + "b"), False, {"text": "abb"}),
    ],
)
def test_an_edit_is_undone_after_another_only_if_that_one_stays(change, is_undone, expected):
    target = {"n": 1, "items": [7, 8, 9], "text": "a"}
    edits = edits_of(target, change)
    change(target)
    assert all(undo(target, each) for each in edits) == is_undone
    assert target.items() >= expected.items()


def test_an_undo_puts_a_shared_object_back():
    target = Box([line := Box(1)], line)
    assert all(undo(target, each) for each in edits_of(target, lambda it: it.first.clear()))
    assert target.first[0] is target.second


@quickly
@given(JSON, JSON)
def test_a_difference_restores_the_new_value(old, new):
    assert restore(old, difference(old, new)) == new


def test_a_difference_stays_small_when_the_first_message_changes():
    old = {"messages": [{"text": f"message {number % 7}"} for number in range(1000)]}
    new = {"messages": [{"text": "a new system prompt"}, *old["messages"][1:], {"text": "more"}]}
    assert restore(old, delta := difference(old, new)) == new
    assert len(json.dumps(delta)) < 150
