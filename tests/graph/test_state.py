"""Schemas, reducers, and what a node can and cannot do to the state."""

import copy
import dataclasses
import json
import operator
import pickle
import threading
from typing import Annotated, NotRequired, TypedDict

import attrs
import pydantic
import pytest

import tercet
from tercet.graph import START, Command, InvalidUpdateError, Overwrite, Send, StateGraph
from tests.graph.support import THREAD, State, graph, stored_bytes


class Model(pydantic.BaseModel):
    count: int
    note: str = "none"
    log: Annotated[list[str], operator.add] = []


@dataclasses.dataclass
class Data:
    count: int
    note: str = "none"
    log: Annotated[list[str], operator.add] = dataclasses.field(default_factory=list)


@attrs.frozen
class Frozen:
    count: int
    note: str = "none"
    log: Annotated[list[str], operator.add] = attrs.Factory(list)


@pytest.mark.parametrize("schema", [Model, Data, Frozen])
def test_a_class_schema_reaches_nodes_and_routers_as_an_instance(schema, maybe_saver):
    def bump(state):
        assert type(state) is schema
        return {"count": state.count + 1, "log": [state.note]}

    builder = graph("> bump", schema, bump=bump)
    builder.add_conditional_edges("bump", lambda state: "bump" if state.count < 2 else [])
    app = builder.compile(maybe_saver)
    result = app.invoke({"count": 0}, THREAD)
    assert result == {"count": 2, "log": ["none", "none"]}
    assert (result.count, result.note, result["note"]) == (2, "none", "none")
    assert app.invoke(schema(count=5, note="given"), {"thread_id": 2}).log == ["given"]
    with pytest.raises(ValueError, match="count"):
        app.invoke({"note": "no count"}, {"thread_id": 3})


def test_pydantic_coerces_at_the_boundaries_and_before_each_node(maybe_saver):
    nodes = {"a": lambda s: {"count": str(s.count + 1)}, "b": lambda s: {"count": str(s.count * 2)}}
    assert (
        graph("> a > b", Model, **nodes).compile(maybe_saver).invoke({"count": "1"}, THREAD).count
        == 4
    )


def test_bad_input_names_the_field_and_leaves_the_thread_as_it_was(saver):
    app = graph("> a", Model, a=lambda state: {"log": ["a"]}).compile(saver)
    app.invoke({"count": 1}, THREAD)
    before = app.get_state(THREAD)
    for bad, field in [({"count": "many"}, "count"), ({"log": "text"}, "log")]:
        with pytest.raises(ValueError, match=field):
            app.invoke(bad, THREAD)
        with pytest.raises(InvalidUpdateError, match=field):
            app.update_state(THREAD, bad)
    with pytest.raises(InvalidUpdateError, match="must be a dict"):
        app.invoke("hello", THREAD)
    assert app.get_state(THREAD) == before
    assert app.invoke({}, THREAD) == {"count": 1, "log": ["a", "a"]}


@pytest.mark.parametrize(
    ("schema", "bad", "message"),
    [
        (Model, {"count": "many"}, "node 'b'.*'count'"),
        (State, {"log": "text"}, "'log'.*node 'b'"),
        (State, {"x": threading.Lock()}, r"(?s)'b'.*\['x'\]"),
        (State, 7, "node 'b' must be a dict"),
        (State, Command(goto="aa"), "unknown node 'aa'. Did you mean 'a'"),
        (State, Command(goto=Send("aa", {})), "unknown node 'aa'"),
    ],
)
def test_a_bad_update_is_named_and_mending_the_node_continues(
    schema, bad, message, saver, scheduler
):
    results, runs = [bad, {"log": ["b"]}], []
    nodes = {"a": lambda s: runs.append("a") or {"log": ["a"]}, "b": lambda s: results.pop(0)}
    app = graph("> a > b", schema, **nodes).compile(saver, scheduler=scheduler)
    with pytest.raises(tercet.TercetError, match=message):
        app.invoke({"count": 1} if schema is Model else {}, THREAD)
    assert app.get_state(THREAD).next == ("b",)
    assert app.invoke(None, THREAD)["log"] == ["a", "b"]
    assert runs == ["a"]


def test_an_unstorable_input_names_its_key(saver):
    with pytest.raises(tercet.CodecError, match="'x'"):
        graph("> a").compile(saver).invoke({"x": threading.Lock()}, THREAD)


def test_an_unknown_key_warns_and_is_ignored():
    with pytest.warns(UserWarning, match="node 'a' has the unknown key 'lgo'.*Did you mean 'log'"):
        assert graph("> a", a=lambda s: {"lgo": [1], "x": 1}).compile().invoke({}) == {
            "log": [],
            "x": 1,
        }


def test_reducers_start_from_an_empty_value_and_overwrite_bypasses_them(maybe_saver):
    class Tally(TypedDict):
        total: Annotated[int, operator.add]
        best: NotRequired[Annotated[int | None, max]]
        seen: Annotated[list, operator.iadd]

    nodes = {
        "a": lambda s: {"total": 2, "best": -5, "seen": ["a"]},
        "b": lambda s: {"total": Overwrite(s["total"] * 10), "best": -7, "seen": ["b"]},
    }
    builder = graph("> a", Tally, **nodes).add_conditional_edges("a", lambda s: "b")
    app = builder.compile(maybe_saver)
    # The router folds a's update too, which a reducer that works in place must not show.
    assert app.invoke({}, THREAD) == {"total": 20, "best": -5, "seen": ["a", "b"]}
    assert app.invoke({}, {"thread_id": 2})["seen"] == ["a", "b"]


def test_input_output_and_private_schemas(maybe_saver):
    class Question(TypedDict):
        question: str

    class Answer(TypedDict):
        answer: str

    class Scratch(TypedDict):
        draft: str

    def think(state: Question):
        return {"draft": state["question"].upper()}

    def answer(state: Scratch):
        return {"answer": f"{list(state)} {state['draft']}"}

    builder = StateGraph(State, input_schema=Question, output_schema=Answer)
    app = builder.add_sequence([think, answer]).set_entry_point("think").compile(maybe_saver)
    assert app.invoke({"question": "why"}, THREAD) == {"answer": "['draft'] WHY"}


@pytest.mark.parametrize("schema", [None, dict])
def test_without_a_schema_lists_extend_and_other_values_replace(schema, maybe_saver):
    def edit_in_place(state):
        state["grown"].append(2)
        state["n"] += 1
        return state

    nodes = {"a": lambda s: {"ticks": ["tick"], "d": {"b": 2}}, "b": edit_in_place}
    app = graph("> a > b", schema, **nodes).compile(maybe_saver)
    result = app.invoke({"ticks": ["tick"], "d": {"a": 1}, "n": 1, "grown": [1]}, THREAD)
    assert result == {"ticks": ["tick", "tick"], "d": {"b": 2}, "n": 2, "grown": [1, 2]}


@pytest.mark.parametrize(
    "reducer",
    [{"n": operator.add}, lambda state, update: state | {"n": state.get("n", 0) + update["n"]}],
)
def test_reducer_overrides_the_merging(reducer, maybe_saver):
    builder = StateGraph(reducer=reducer).add_node("a", lambda s: {"n": 2}).add_edge(START, "a")
    assert builder.compile(maybe_saver).invoke({"n": 2}, THREAD) == {"n": 4}


@pytest.mark.parametrize(
    "reach",
    [
        lambda s: s["log"],
        lambda s: s.get("log"),
        lambda s: {**s}["log"],
        lambda s: dict(s)["log"],
        lambda s: (s | {})["log"],
        lambda s: ({} | s)["log"],
        lambda s: s.copy()["log"],
        lambda s: s.pop("log"),
        lambda s: s.popitem()[1],
        lambda s: s.setdefault("log"),
        lambda s: next(iter(s.values())),
        lambda s: next(iter(s.items()))[1],
    ],
)
def test_a_node_cannot_change_the_state_by_mutating_it(reach):
    def vandal(state):
        log = reach(state)
        log[0]["deep"].append("!")
        log.append("!")

    given = {"log": [{"deep": []}]}
    assert graph("> vandal > b", vandal=vandal).compile().invoke(given)["log"] == [
        {"deep": []},
        "b",
    ]
    assert given == {"log": [{"deep": []}]}


def test_nor_can_a_node_or_a_caller_change_a_threads_objects(saver):
    def vandal(state):
        state["log"][0].log.append("!")
        state["log"][1].log.append("!")

    app = graph("> vandal", vandal=vandal).compile(saver)
    clean = [Model(count=1), Data(1)]
    vandal(app.invoke({"log": clean}, THREAD))
    vandal(app.get_state(THREAD).values)
    assert app.invoke({}, THREAD)["log"] == [Model(count=1), Data(1)] == clean


def test_state_and_results_are_dicts_to_json_pickle_and_tasks(maybe_saver):
    @tercet.task
    def size(state: State) -> int:
        return len(state["log"])

    app = graph("> a", a=lambda state: {"x": size(state)}).compile(maybe_saver)
    result = app.invoke({"log": [[1]]}, THREAD)
    assert json.loads(json.dumps(result)) == pickle.loads(pickle.dumps(result)) == result
    assert result == {"log": [[1]], "x": 1}


def test_with_no_checkpointer_state_holds_live_objects():
    @tercet.task
    async def check(lock):
        return lock

    async def node(state):
        return {"log": [await check(state["x"])]}

    lock = threading.Lock()
    assert graph("> node", node=node).compile().invoke({"x": lock})["log"][0] is lock


def test_returning_the_whole_state_stores_only_what_changed(saver):
    class Document(TypedDict):
        text: str
        flags: list
        n: int

    builder = graph("> a", Document, a=lambda s: {**s, "n": s["n"] + 1, "flags": [True]})
    builder.add_conditional_edges("a", lambda s: "a" if s["n"] < 20 else [])
    result = builder.compile(saver).invoke({"text": "x" * 20_000, "flags": [1], "n": 0}, THREAD)
    assert result["flags"][0] is True
    assert stored_bytes(saver.store) < 30_000


class Counted(pydantic.BaseModel):
    tags: list = pydantic.Field([])

    def __copy__(self):
        COPIES.append(1)
        return super().__copy__()


COPIES = []


def test_reading_the_end_of_a_long_history_copies_only_that(saver):
    def peek(state):
        log = state["log"]
        return {"x": len([log[-1], *log[-3:], next(reversed(log))])}

    app = graph("> peek", peek=peek).compile(saver)
    COPIES.clear()
    assert app.invoke({"log": [Counted()] * 500}, THREAD)["x"] == 5
    assert len(COPIES) == 3


def shifted(log):
    log.insert(0, None)
    return log[1]


def emptied(log):
    del log[1:]
    return log[-1]


@pytest.mark.parametrize(
    "first",
    [
        lambda log: log[0],
        lambda log: log[::-1][-1],
        lambda log: next(iter(log)),
        lambda log: [*reversed(log)][-1],
        lambda log: [*log][0],  # noqa: RUF015
        lambda log: operator.add([], log)[0],
        lambda log: operator.add(log, [])[0],
        lambda log: (log * 1)[0],
        lambda log: log.copy()[0],
        lambda log: copy.copy(log)[0],
        lambda log: log.pop(0),
        lambda log: sorted(log, key=len)[0],
        lambda log: log.reverse() or log[-1],
        shifted,
        emptied,
    ],
)
def test_nor_can_a_long_list_be_used_to_change_the_state(first, saver):
    def vandal(state):
        state["log"].append(mine := {"n": []})
        assert state["log"][-1] is state["log"].pop() is mine
        first(state["log"])["n"].append("!")

    given = [{"n": [number]} for number in range(100)]
    app = graph("> vandal > b", vandal=vandal, b=lambda s: {"x": s["log"][0]["n"]}).compile(saver)
    assert app.invoke({"log": given}, THREAD) == {"log": given, "x": [0]}


@pytest.mark.parametrize("schema", [State, dict])
def test_a_long_list_is_a_list_to_tasks_updates_and_other_graphs(schema, saver):
    @tercet.task
    def size(items: list[dict]) -> int:
        return len(items)

    def edit(state):
        state["x"][0]["n"] = size(state["x"])
        return {"x": state["x"]}

    app = graph("> keep > edit", schema, keep=lambda s: {"x": s["x"]}, edit=edit).compile(saver)
    result = app.invoke({"x": [{"n": 0}] * 100}, THREAD)
    assert result["x"] == json.loads(json.dumps(result["x"])) == [{"n": 100}] + [{"n": 0}] * 99
    assert len(graph("> a", schema).compile().invoke({"log": result["x"]})["log"]) == 101
