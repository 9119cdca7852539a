"""Only what is really unchanged is left out of an update, and no edit in place leaks or is lost."""

import collections
import copy
import dataclasses
import operator
import threading
import uuid
from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Annotated, Any, TypedDict
from zoneinfo import ZoneInfo

import numpy as np
import pydantic
import pytest

import tercet
from tercet._journal.entries import FORMAT
from tercet.graph import (
    START,
    Command,
    InvalidUpdateError,
    Send,
    SqliteSaver,
    StateGraph,
    add_messages,
    interrupt,
)
from tercet.graph._model.messages import Message
from tercet.graph._model.reducers import call_reducer
from tests.graph.support import THREAD, graph, routes, stored_bytes
from tests.released.programs import KEYS


class State(TypedDict, total=False):
    v: Any
    n: int


@dataclasses.dataclass
class User:
    id: int
    email: str

    def __eq__(self, other):
        return self.id == other.id

    def __hash__(self):
        return self.id


class Note(pydantic.BaseModel, extra="allow"):
    tags: list = []
    _drafts: list = pydantic.PrivateAttr(default_factory=list)

    def __repr__(self):
        return f"Note({self.model_dump(exclude_unset=True)}, {self._drafts})"


NIGHT = datetime(2030, 10, 27, 1, 30, tzinfo=ZoneInfo("Europe/London"))
#: The two values of each pair are `==`.
PAIRS = [
    (1, 1.0),
    (1, True),
    (0.0, -0.0),
    (complex(0, 0), complex(0, -0.0)),
    (Decimal("1.5"), Decimal("1.50")),
    (datetime(2030, 1, 1, tzinfo=UTC), datetime(2030, 1, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo"))),
    (NIGHT, NIGHT.replace(fold=1)),
    (time(1), time(1, fold=1)),
    ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
    ({1: "a"}, {True: "a"}),
    ({1}, {1.0}),
    (frozenset([0.0]), frozenset([-0.0])),
    (Message(role="user", content=1), Message(role="user", content=True)),
    (collections.deque([1]), collections.deque([1], maxlen=1)),
    (collections.Counter(a=1), collections.Counter(a=1, b=0)),
    (range(0), range(2, 2)),
    (User(1, "old"), User(1, "new")),
    ([({"k": User(1, "old")},)], [({"k": User(1, "new")},)]),
    ([*[User(2, "")] * 70, User(1, "old")], [*[User(2, "")] * 70, User(1, "new")]),
    (Note(size=1), Note(size=1.0)),
]


def writes(value):
    return lambda state: {"v": value}


@pytest.mark.parametrize(("old", "new"), PAIRS)
def test_a_value_that_is_only_equal_to_the_old_one_is_written(old, new, maybe_saver):
    assert old == new
    inner = graph("> a", State, a=writes(new)).compile()
    for number, node in enumerate([writes(new), inner]):
        app = graph("> a", State, a=node).compile(maybe_saver)
        modes = ["updates", "values"]
        chunks = dict(app.stream({"v": old}, {"thread_id": number}, stream_mode=modes))
        assert repr(chunks["values"]["v"]) == repr(chunks["updates"]["a"]["v"]) == repr(new)
        assert repr(app.invoke({"v": old}, {"thread_id": number})["v"]) == repr(new)


@pytest.mark.parametrize(("old", "new"), PAIRS)
def test_and_conflicts_with_a_sibling_that_writes_the_other(old, new, maybe_saver):
    app = graph("> a, > b", State, a=writes(old), b=writes(new)).compile(maybe_saver)
    with pytest.raises(InvalidUpdateError, match="both wrote"):
        app.invoke({}, THREAD)


def test_update_state_writes_an_equal_value(saver):
    app = graph("> a", State, a=lambda state: None).compile(saver)
    for old, new in PAIRS:
        app.invoke({"v": old}, THREAD)
        app.update_state(THREAD, {"v": new})
        assert repr(app.get_state(THREAD).values["v"]) == repr(new)


@dataclasses.dataclass(eq=False)
class Reading:
    level: float


@pytest.mark.parametrize("value", [*(new for _, new in PAIRS), Reading(float("nan"))])
def test_a_copy_that_is_handed_back_is_no_write(value, maybe_saver):
    nodes = {"a": writes("changed"), "b": lambda state: {**state, "n": 1}}
    app = graph("> a, > b", State, **nodes).compile(maybe_saver)
    assert app.invoke({"v": value}, THREAD) == {"v": "changed", "n": 1}


def test_a_large_value_that_is_handed_back_is_stored_once(saver):
    def count(state):
        return {**state, "n": state["n"] + 1}

    builder = graph("> a", State, a=count)
    builder.add_conditional_edges("a", lambda state: "a" if state["n"] < 20 else "__end__")
    large = [Reading(float("nan")), Note(text="x" * 100_000)]
    builder.compile(saver).invoke({"v": large, "n": 0}, THREAD)
    assert stored_bytes(saver.store) < 120_000


@pytest.mark.parametrize(
    "new",
    [np.array([0.0, 2.0]), np.array([-0.0, 1.0]), np.array([0, 1]), np.array([[0.0, 1.0]])],
)
def test_an_array_is_written_just_if_it_differs(new, maybe_saver):
    old = np.array([0.0, 1.0])
    app = graph("> a, > b", State, a=writes(new), b=lambda state: {**state}).compile(maybe_saver)
    assert repr(app.invoke({"v": old}, THREAD)["v"]) == repr(new)
    app = graph("> a, > b", State, a=writes(new), b=writes(new.copy())).compile(maybe_saver)
    assert repr(app.invoke({"v": old}, {"thread_id": 2})["v"]) == repr(new)


def test_a_secret_is_written_just_if_it_differs(tmp_path, monkeypatch):
    monkeypatch.setenv("TERCET_KEYS", KEYS)
    nodes = {"a": writes(pydantic.SecretStr("new")), "b": lambda state: {**state}}
    with SqliteSaver(tmp_path / "graph.db") as saver:
        app = graph("> a, > b", State, **nodes).compile(saver)
        assert app.invoke({"v": pydantic.SecretStr("old")}, THREAD)["v"].get_secret_value() == "new"


def test_a_turn_from_the_first_release_replays_by_its_rule_and_goes_on_by_ours(saver, monkeypatch):
    def app_for(edges, **nodes):
        return graph(edges, State, ask=lambda state: {"n": interrupt("?")}, **nodes).compile(saver)

    inner = graph("> a", State, a=writes(Decimal("1.00"))).compile()
    apps = [
        app_for("> a > ask, > b > ask", a=writes(Decimal("2.0")), b=writes(Decimal("2.00"))),
        app_for("> ask > sub", sub=inner),
    ]
    with monkeypatch.context() as first_release:
        first_release.setitem(FORMAT, "machine", 1)
        first_release.setattr("tercet.graph._model.sameness.marked", lambda name: False)
        for number, app in enumerate(apps):
            app.invoke({"v": Decimal("1.0")}, {"thread_id": number})
    for number, (app, expected) in enumerate(zip(apps, ["2.00", "1.00"], strict=True)):
        assert str(app.invoke(Command(resume=1), {"thread_id": number})["v"]) == expected
        (turn,) = saver.store.runs(key=f"thread:{number}")
        tercet.replay(app, turn.id, store=saver.store)


def edit_extra(note):
    note.labels.append("new")


def edit_private(note):
    note._drafts.append("new")


def edit_member(users):
    next(iter(users)).email = "new"


EDITS = [
    (Note(labels=[]), edit_extra),
    (Note(), edit_private),
    (Note(), lambda note: setattr(note, "tags", [])),
    ({User(1, "old")}, edit_member),
    (frozenset([User(1, "old")]), edit_member),
    ({User(1, "old"): 1}, edit_member),
]


@pytest.mark.parametrize(("value", "edit"), EDITS)
@pytest.mark.parametrize("returned", [True, False])
def test_an_edit_in_place_is_kept_just_if_it_is_returned(value, edit, returned, tmp_path):
    def edits(state):
        edit(state["v"])
        return state if returned else None

    expected = copy.deepcopy(value)
    if returned:
        edit(expected)
    seen = []
    builder = graph("> a > b", State, a=edits, b=lambda state: seen.append(state["v"]))
    with SqliteSaver(tmp_path / "graph.db") as saver:
        seen.append(builder.compile(saver).invoke({"v": value}, THREAD)["v"])
    with SqliteSaver(tmp_path / "graph.db") as saver:
        last, _, first, _ = builder.compile(saver).get_state_history(THREAD)
    assert [repr(each) for each in (*seen, last.values["v"])] == [repr(expected)] * 3
    assert repr(first.values["v"]) == repr(value)


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__(f"declined with {code}")
        self.code = code


def test_an_exception_is_handed_back_whole(saver):
    error = Declined(code=402)
    error.__cause__ = KeyError("card")
    nodes = {"a": lambda state: {**state, "n": state["v"].code}, "b": lambda state: {**state}}
    result = graph("> a > b", State, **nodes).compile(saver).invoke({"v": error}, THREAD)
    assert (result["n"], repr(result["v"].__cause__)) == (402, "KeyError('card')")


class Cart(pydantic.BaseModel, extra="allow"):
    items: list[str] = []
    _coupons: list = pydantic.PrivateAttr(default_factory=list)
    _id: uuid.UUID = pydantic.PrivateAttr(default_factory=uuid.uuid4)
    _client: Any = None
    _count: int

    def model_post_init(self, context):
        self._count = len(self.items)


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("_coupons", lambda cart: cart._coupons.append("free")),
        ("gift", lambda cart: setattr(cart, "gift", True)),
    ],
)
def test_an_edit_to_the_state_class_that_is_not_to_a_field_is_refused(name, edit, maybe_saver):
    app = graph("> a", Cart, a=lambda cart: edit(cart) or cart).compile(maybe_saver)
    with pytest.raises(InvalidUpdateError, match=f"change to '{name}', which would be lost"):
        app.invoke({}, THREAD)


def test_private_attributes_that_are_derived_random_or_live_are_no_loss(maybe_saver):
    def edits(cart):
        cart.items.append("hat")
        cart._client = threading.Lock()
        return cart

    app = graph("> a > b", Cart, a=edits, b=lambda cart: Cart(items=[*cart.items, "tie"]))
    assert app.compile(maybe_saver).invoke({}, THREAD) == {"items": ["hat", "tie"]}


def test_without_a_checkpointer_another_object_is_a_write_however_alike():
    old, new = User(1, "same"), User(1, "same")
    assert graph("> a", State, a=writes([new])).compile().invoke({"v": [old]})["v"][0] is new


def test_without_a_checkpointer_the_stream_shows_an_edit_in_place():
    def edits(state):
        state["v"].email = "new"
        return state

    app = graph("> a", State, a=edits).compile()
    chunks = app.stream({"v": User(1, "old")}, stream_mode="values")
    assert [chunk["v"].email for chunk in chunks][1:] == ["new"]


# Subgraphs.


class Tally(TypedDict, total=False):
    v: Annotated[Any, operator.add]
    n: int


@pytest.mark.parametrize("value", [1, ["yes"]])
@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("spawn", [False, True])
def test_the_parents_reducer_gets_a_write_that_changed_nothing_in_the_subgraph(
    value, depth, spawn, saver, scheduler
):
    inner = graph("> a", State, a=writes(value)).compile(scheduler=scheduler)
    if depth == 2:
        inner = graph("> middle", State, middle=inner).compile(scheduler=scheduler)
    builder = StateGraph(Tally).add_subgraph("sub", inner, spawn=spawn).add_edge(START, "sub")
    assert builder.compile(saver).invoke({"v": value, "n": 0}, THREAD)["v"] == value + value


@pytest.mark.parametrize(
    "node", [lambda s: s, lambda s: {**s, "n": 1}, lambda s: {"v": s["v"]}, copy.deepcopy]
)
def test_but_not_what_the_subgraph_only_handed_back(node, maybe_saver):
    inner = graph("> a", State, a=node).compile()
    app = graph("> sub", Tally, sub=inner).compile(maybe_saver)
    assert app.invoke({"v": ["yes"], "n": 0}, THREAD)["v"] == ["yes"]


def test_part_of_a_state_class_with_slots_is_not_taken_for_the_whole(maybe_saver):
    @dataclasses.dataclass(slots=True)
    class Inner:
        v: int
        n: int
        other: int = 0

    inner = graph("> a", Inner, a=lambda state: {"v": 1, "n": 1}).compile()
    app = graph("> sub", Tally, sub=inner).compile(maybe_saver)
    assert app.invoke({"v": 1, "n": 0}, THREAD) == {"v": 2, "n": 1}


def test_a_subgraph_may_write_the_value_that_it_was_sent(maybe_saver):
    builder = StateGraph(State).add_node("sub", graph("> a", State, a=writes("sent")).compile())
    builder.add_conditional_edges(START, routes(Send("sub", {"v": "sent"})))
    assert builder.compile(maybe_saver).invoke({"v": "old"}, THREAD) == {"v": "sent"}


# Reducers.


def group(old, new):
    for key, items in new.items():
        old.setdefault(key, []).extend(items)
    return old


def count_and_append(old, new):
    for row in old:
        row["later"] += 1
    return old + new


def tally(old, new):
    old.update(new)
    return old


def tag(old, new):
    old.tags.extend(new.tags)
    return old


def newest_first(old, new):
    new.extend(old)
    return new


@pytest.mark.parametrize(
    ("hint", "reducer", "update", "after_three"),
    [
        (dict, group, {"k": [1]}, {"k": [1, 1, 1]}),
        (list, count_and_append, [{"later": 0}], [{"later": 2}, {"later": 1}, {"later": 0}]),
        (collections.Counter, tally, {"a": 1}, {"a": 3}),
        (Note, tag, Note(tags=[1]), Note(tags=[1, 1, 1])),
        (list, newest_first, [1], [1, 1, 1]),
    ],
)
@pytest.mark.parametrize("whole", [False, True])
def test_a_reducer_that_edits_its_arguments_counts_each_update_once(
    hint, reducer, update, after_three, whole, maybe_saver, scheduler
):
    def reduce_state(state, update):
        return {"v": reducer(state.get("v", hint()), update["v"])}

    builder = (
        StateGraph(reducer=reduce_state)
        if whole
        else StateGraph(TypedDict("Reduced", {"v": Annotated[hint, reducer]}))
    )
    builder.add_node("a", writes(update)).add_node("b", writes(update)).add_edge(START, "a")
    app = builder.add_conditional_edges("a", routes("b")).compile(maybe_saver, scheduler=scheduler)
    untouched = copy.deepcopy(update)
    for thread in ({"thread_id": 1}, {"thread_id": 2}):
        states = [each["v"] for each in app.stream({"v": update}, thread, stream_mode="values")]
        assert (states[0], states[-1], update) == (untouched, after_three, untouched)
        if maybe_saver:
            history = [each.values["v"] for each in app.get_state_history(thread, limit=3)]
            assert history == states[::-1]


def test_a_reducer_keeps_the_identity_of_the_live_objects_that_it_leaves_alone():
    def unique(old, new):
        return old + [each for each in new if each is not None]

    class Live(TypedDict):
        v: Annotated[list, unique]

    objects = [User(1, ""), threading.Lock(), Note()]
    result = graph("> a", Live, a=writes(objects[1:])).compile().invoke({"v": objects[:1]})
    assert list(map(id, result["v"])) == list(map(id, objects))


class Counted(pydantic.BaseModel):
    id: str
    type: str = "human"

    def __copy__(self):
        COPIED.append(self.id)
        return super().__copy__()


COPIED = []


def extend(old, new):
    old.extend(new if isinstance(new, list) else [new])
    return old


@pytest.mark.parametrize(
    "reducer",
    [
        operator.add,
        add_messages,
        extend,
        lambda old, new: (old or []) + new,
        lambda old, new: [*old, *new],
        lambda old, new: (old + new)[-10:],
        lambda old, new: old + [each for each in new if each.id not in {it.id for it in old}],
        lambda old, new: list({each.id: each for each in old + new}.values()),
        lambda old, new: add_messages(old, new),
    ],
)
def test_the_usual_reducers_copy_no_item_of_a_history(reducer):
    old, new = [Counted(id="1")], [Counted(id="2")]
    COPIED.clear()
    assert call_reducer(reducer, old, new) == [Counted(id="1"), Counted(id="2")]
    assert (COPIED, len(old)) == ([], 1)


def test_nor_does_one_that_is_given_a_single_item():
    COPIED.clear()
    assert len(call_reducer(extend, [Counted(id="1")], Counted(id="2"))) == 2
    assert COPIED == []


def sets_attribute(old, new):
    for note in old:
        note.size = 1


def extends_in_place(old, new):
    for note in old:
        tags = note.tags
        tags += new


def sets_item(old, new):
    old[0]["tags"] = new


def calls_helper(old, new):
    edit_private(old[0])


def captures(old, new):
    match old:
        case [{"tags": tags}]:
            tags.append(1)


def subtracts(old, new):
    for stock in old:
        stock -= 1


@dataclasses.dataclass
class Stock:
    count: int

    def __isub__(self, sold):
        self.count -= sold
        return self


@dataclasses.dataclass
class Basket:
    """Its fields are named like the methods of containers."""

    items: list
    update: list
    copy: list


@pytest.mark.parametrize(
    ("item", "reducer"),
    [
        (Note(tags=[]), sets_attribute),
        (Note(tags=[]), extends_in_place),
        (Note(tags=[]), calls_helper),
        (Note(tags=[]), lambda old, new: [each.tags.append(1) for each in old]),
        (Note(tags=[]), lambda old, new, edit=edit_private: edit(old[0])),
        (Note(tags=[]), lambda old, new: setattr(old[0], "size", 1)),
        (Note(tags=[]), lambda old, new: dict(old[0])["tags"].append(1)),
        (Note(), lambda old, new: old[0].model_fields_set.add("tags")),
        ({"tags": []}, sets_item),
        ({"tags": []}, captures),
        ({"tags": []}, lambda old, new: old.pop().update(tags=1)),
        ({"tags": []}, lambda old, new: dict(*old).get("tags").append(1)),
        (([],), lambda old, new: old[0][0].append(1)),
        (Note(tags=[]), lambda old, new: [v.append(1) for n in old for k, v in n if k == "tags"]),
        (Stock(1), subtracts),
        (Basket([], [], []), lambda old, new: old[0].items.extend(new)),
        (Basket([], [], []), lambda old, new: old[0].update.extend(new)),
        (Basket([], [], []), lambda old, new: old[0].copy.extend(new)),
    ],
)
def test_no_way_of_editing_an_item_reaches_the_original(item, reducer):
    before = repr(item)
    call_reducer(reducer, [item], [1])
    assert repr(item) == before


def test_nor_does_a_loop_over_the_fields_of_a_model():
    note = Note(tags=[])
    call_reducer(lambda old, new: [v.append(new) for k, v in old if k == "tags"], note, 1)
    assert note.tags == []


def test_a_reducer_that_extends_a_field_named_items_loses_and_repeats_nothing(saver):
    def add(cart, more):
        cart.items.extend(more.items)
        return cart

    class Shop(pydantic.BaseModel):
        cart: Annotated[Basket, add] = pydantic.Field(default_factory=lambda: Basket([], [], []))

    goods = [f"a kettle with a spare lid, number {number}" for number in range(6)]
    app = graph("> buy", Shop, buy=lambda state: {}).compile(saver)
    for each in goods:
        result = app.invoke({"cart": Basket([each], [], [])}, THREAD)
    reader = graph("> buy", Shop, buy=lambda state: {}).compile(saver)
    assert result["cart"].items == reader.get_state(THREAD).values["cart"].items == goods
