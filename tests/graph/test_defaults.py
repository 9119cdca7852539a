"""The defaults and aliases that a state class declares, and states that are a single value."""

import dataclasses
import itertools
import operator
import threading
from typing import Annotated, Any

import attrs
import pytest
import trio
from pydantic import AliasChoices, AliasPath, BaseModel, Field, field_validator

import tercet
from tercet._journal.entries import FORMAT
from tercet.graph import START, InMemorySaver, Overwrite, Send, StateGraph, interrupt
from tercet.managed import RemainingSteps
from tests.graph.support import THREAD, graph

TICKETS = itertools.count()


class Model(BaseModel):
    budget: Annotated[int, operator.add] = 10
    ticket: int = Field(default_factory=TICKETS.__next__)
    seen: Annotated[list, operator.add] = Field(default_factory=list)


@dataclasses.dataclass
class Data:
    budget: Annotated[int, operator.add] = 10
    ticket: int = dataclasses.field(default_factory=TICKETS.__next__)
    seen: Annotated[list, operator.add] = dataclasses.field(default_factory=list)


@attrs.define
class Attrs:
    budget: Annotated[int, operator.add] = 10
    ticket: int = attrs.Factory(TICKETS.__next__)
    seen: Annotated[list, operator.add] = attrs.Factory(list)


def spend(state):
    return {"budget": -3, "seen": [state.ticket]}


@pytest.mark.parametrize("scheduler", ["independent", "superstep"])
@pytest.mark.parametrize("schema", [Model, Data, Attrs])
def test_defaults_are_written_once_for_a_thread(schema, scheduler):
    app = graph("> a > b", schema, a=spend, b=spend).compile(InMemorySaver(), scheduler=scheduler)
    first = app.invoke({}, THREAD)
    assert first["budget"] == 4
    assert app.invoke({}, THREAD) == {**first, "budget": -2, "seen": [first["ticket"]] * 4}
    assert app.invoke({}, {"thread_id": "other"})["ticket"] == first["ticket"] + 1


@pytest.mark.parametrize("scheduler", ["independent", "superstep"])
def test_input_at_a_first_breakpoint_does_not_bring_the_default_back(scheduler):
    builder = graph("> a", Model, a=spend)
    app = builder.compile(InMemorySaver(), interrupt_before=["a"], scheduler=scheduler)
    app.invoke({"budget": 1}, THREAD)
    assert app.invoke({"budget": 1}, THREAD)["budget"] == 12


def test_an_edit_that_begins_a_thread_starts_from_the_defaults(saver):
    app = graph("> a", Model, a=spend).compile(saver)
    app.update_state(THREAD, {"budget": 1})
    assert app.invoke(None, THREAD)["budget"] == 8


@pytest.mark.parametrize(("on_busy", "budget"), [("enqueue", 7), ("rollback", 9)])
def test_a_turn_that_follows_or_replaces_the_first_has_the_defaults_once(saver, on_busy, budget):
    async def node(state):
        if state.budget == 11:
            await tercet.Channel("go").receive()
        return {"budget": -3}

    async def main():
        async with app.open():
            await app.astart({"budget": 1}, THREAD)
            second = await app.astart({"budget": 2}, THREAD, on_busy=on_busy)
            await app.asend(THREAD, "go", None)
            return await second.result()

    app = graph("> a", Model, a=node).compile(saver)
    assert trio.run(main)["budget"] == budget


def test_input_is_folded_into_the_default_unless_it_is_a_whole_state():
    app = graph("> a", Model, a=spend).compile()
    assert app.invoke({"budget": 5})["budget"] == 12
    assert app.invoke({"budget": Overwrite(5)})["budget"] == 2
    assert app.invoke(Model())["budget"] == 7


def test_a_thread_keeps_its_values_when_a_default_is_added():
    class Before(BaseModel):
        budget: Annotated[int, operator.add] = 0

    saver = InMemorySaver()
    graph("> a", Before, a=lambda state: {"budget": -3}).compile(saver).invoke({}, THREAD)
    app = graph("> a", Model, a=spend).compile(saver)
    assert app.get_state(THREAD).values["budget"] == -3
    assert app.invoke({}, THREAD)["budget"] == -6


def test_a_subgraph_starts_from_its_own_defaults_but_not_for_keys_that_it_is_given():
    class Inner(BaseModel):
        budget: Annotated[int, operator.add] = 100
        own: Annotated[int, operator.add] = 5
        seen: Annotated[list, operator.add] = []

    inner = graph("> a", Inner, a=lambda state: {"seen": [state.budget, state.own]}).compile()
    for saver in (None, InMemorySaver()):
        assert graph("> a", Model, a=inner).compile(saver).invoke({}, THREAD)["seen"] == [10, 5]


def test_a_default_that_cannot_be_stored_is_made_for_each_node():
    class Locked(BaseModel):
        lock: Any = Field(default_factory=threading.Lock)
        held: bool = True

    app = graph("> a", Locked, a=lambda state: {"held": state.lock.locked()})
    assert app.compile(InMemorySaver()).invoke({}, THREAD) == {"held": False}


def test_input_may_use_any_alias_of_a_field():
    class Aliased(BaseModel):
        name: str = Field(alias="userName")
        city: str = Field(validation_alias=AliasChoices("town", AliasPath("address", 0)))

    app = graph("> a", Aliased, a=lambda state: {"userName": state.name.title()}).compile()
    for given in ({"town": "Oslo"}, {"address": ["Oslo"]}, {"city": "Oslo"}):
        assert app.invoke({"userName": "ada", **given}) == {"name": "Ada", "city": "Oslo"}


def test_streams_and_snapshots_show_the_validated_values():
    class Tidy(BaseModel):
        city: str

        @field_validator("city")
        @classmethod
        def tidy(cls, value):
            return value.title()

    app = graph("> a", Tidy, a=lambda state: None).compile(InMemorySaver())
    assert list(app.stream({"city": "oslo"}, THREAD, stream_mode="values")) == [{"city": "Oslo"}]
    assert app.get_state(THREAD).values == {"city": "Oslo"}


def test_a_managed_key_is_not_required_of_the_input_nor_kept():
    class Counted(BaseModel):
        left: RemainingSteps
        n: int

    app = graph("> a", Counted, a=lambda state: state).compile(InMemorySaver())
    assert app.invoke({"n": "1"}, THREAD) == {"n": 1}


def test_a_single_value_fans_out_and_runs_as_a_workflow():
    builder = StateGraph(Annotated[list, operator.add]).add_node("a", lambda word: [len(word)])
    app = builder.add_conditional_edges(
        START, lambda words: [Send("a", w) for w in words]
    ).compile()
    assert app.invoke(["ab", "c"]) == tercet.run(app.workflow, ["ab", "c"]) == ["ab", "c", 2, 1]


def test_a_subgraph_that_version_1_paused_is_read_without_its_defaults(saver, monkeypatch):
    inner = graph("> a > b", Data, a=lambda state: {"budget": 1}, b=lambda state: interrupt("ok?"))
    app = graph("> inner", inner=inner.compile()).compile(saver)
    with monkeypatch.context() as first_release:
        first_release.setitem(FORMAT, "machine", 1)
        app.invoke({"log": []}, {"thread_id": "old"})
    app.invoke({"log": []}, {"thread_id": "new"})
    states = [app.get_state({"thread_id": each}, subgraphs=True) for each in ("old", "new")]
    assert [each.tasks[0].state.values["budget"] for each in states] == [1, 11]
