"""Pausing for a person, resuming, and editing the code or the state meanwhile."""

import dataclasses
import operator
from typing import Annotated, TypedDict

import anyio
import pydantic
import pytest

import tercet
from tercet.graph import END, START, Command, InvalidUpdateError, Send, StateGraph, interrupt
from tests.graph.support import THREAD, State, asks, graph, logs, questions


@pytest.mark.parametrize("answer", [None, False, {}, {1: "x"}, {"approved": True}, (1, 2)])
def test_any_value_can_be_a_resume_value(answer, saver):
    app = graph("> ask", ask=asks({"ok": "?"})).compile(saver)
    assert questions(app.invoke({}, THREAD)) == [{"ok": "?"}]
    assert app.invoke(Command(resume=answer), THREAD) == {"log": [answer]}


def test_except_exception_cannot_swallow_an_interrupt_even_in_a_task_group(maybe_saver, backend):
    async def careless(state):
        async def ask():
            interrupt("?")

        try:
            async with anyio.create_task_group() as group:
                group.start_soon(ask)
        except Exception:
            return {"log": ["swallowed"]}

    result = graph("> a", a=careless).compile(maybe_saver, backend=backend).invoke({}, THREAD)
    assert (result["log"], questions(result)) == ([], ["?"])


def test_a_node_may_ask_many_times_and_so_may_its_router(saver, scheduler):
    builder = graph("> a, b", a=lambda state: {"log": [interrupt(1), interrupt(2)]})
    app = builder.add_conditional_edges("a", lambda s: interrupt(3)).compile(
        saver, scheduler=scheduler
    )
    inputs = [{}, Command(resume="x"), Command(resume="y")]
    assert [questions(app.invoke(each, THREAD)) for each in inputs] == [[1], [2], [3]]
    assert app.invoke(Command(resume="b"), THREAD) == {"log": ["x", "y", "b"]}


def test_parallel_interrupts_are_answered_by_id_and_a_wrong_one_loses_nothing(saver, scheduler):
    builder = graph("ask > done", ask=lambda item: {"log": [interrupt(item)]})
    builder.add_conditional_edges(START, lambda state: [Send("ask", item) for item in "abc"])
    app = builder.compile(saver, scheduler=scheduler)
    a, b, c = app.invoke({}, THREAD)["__interrupt__"]
    before = app.get_state(THREAD)
    assert before.interrupts == (a, b, c)
    assert [task.interrupts for task in before.tasks] == [(a,), (b,), (c,)]
    with pytest.raises(RuntimeError, match="by its id"):
        app.invoke(Command(resume="which?"), THREAD)
    for wrong in ({"nope": 1}, {a.id: 1, "f" * 32: 2}):
        with pytest.raises(tercet.UnknownName, match=a.id):
            app.invoke(Command(resume=wrong, update={"x": 1}), THREAD)
    assert app.get_state(THREAD) == before
    assert app.invoke(Command(resume={a.id: "A", b.id: "B"}), THREAD)["__interrupt__"] == [c]
    with pytest.raises(tercet.UnknownName, match=a.id):
        app.invoke(Command(resume={a.id: "twice"}), THREAD)
    assert app.invoke(Command(resume="C"), THREAD) == {"log": ["A", "B", "C", "done"]}


@pytest.mark.parametrize("spawn", [False, True])
def test_an_answer_with_no_question_is_refused_unless_it_repeats_the_last(saver, spawn):
    inner = graph("> ask", ask=asks("?")).compile(name="inner")
    builder = StateGraph(State).add_subgraph("inner", inner, spawn=spawn)
    app = builder.add_edge(START, "inner").compile(saver)
    app.invoke({}, THREAD)
    app.invoke(Command(resume="approve"), THREAD)
    before = app.get_state(THREAD)
    for late in Command(resume="reject"), Command(resume="approve", update={"log": ["late"]}):
        with pytest.raises(tercet.UsageError, match="no open interrupt, so this answer was not"):
            app.invoke(late, THREAD)
    assert app.invoke(Command(resume="approve"), THREAD) == {"log": ["approve"]}
    assert app.get_state(THREAD) == before
    assert questions(app.invoke({}, THREAD)) == ["?"]


def test_a_turn_that_failed_after_its_answer_is_retried_only_with_that_answer(saver):
    seen = []

    def pay(state):
        seen.append(interrupt("How much?"))
        if len(seen) == 1:
            raise OSError("the bank is down")
        return {"log": seen[-1:]}

    app = graph("> pay", pay=pay).compile(saver)
    app.invoke({}, THREAD)
    with pytest.raises(OSError, match="bank"):
        app.invoke(Command(resume=500), THREAD)
    with pytest.raises(tercet.UsageError, match="this answer was not stored"):
        app.invoke(Command(resume=50), THREAD)
    assert seen == [500] and [each.status for each in app.list_threads()] == ["failed"]
    assert app.invoke(Command(resume=500), THREAD) == {"log": [500]}


@pytest.mark.parametrize("edit", [{"values": None}, {"values": None, "as_node": "__copy__"}, None])
def test_a_new_turn_does_not_drop_an_answer_that_differs_from_the_one_it_keeps(saver, edit):
    seen = []

    def pay(state):
        seen.append(interrupt("Pay?"))
        if len(seen) == 1:
            raise OSError("the bank is down")

    app = graph("> pay > ask", pay=pay, ask=asks("A receipt?")).compile(saver)
    app.invoke({}, THREAD)
    with pytest.raises(OSError, match="bank"):
        app.invoke(Command(resume=True), THREAD)
    if edit:
        app.update_state(THREAD, **edit)
    with pytest.raises(tercet.UsageError, match="this answer was not stored"):
        app.invoke(Command(resume=False, update=None if edit else {"x": 1}), THREAD)
    assert questions(app.invoke(Command(resume=True), THREAD)) == ["A receipt?"]
    assert seen == [True, True]


def test_a_cancelled_question_takes_no_answer_until_it_is_asked_again(saver):
    app = graph("> ask", ask=asks("Pay?")).compile(saver)
    app.invoke({}, THREAD)
    app.cancel(THREAD)
    with pytest.raises(tercet.UsageError, match="cancelled the turn"):
        app.invoke(Command(resume="late"), THREAD)
    assert questions(app.invoke(None, THREAD)) == ["Pay?"]
    assert app.invoke(Command(resume="yes"), THREAD) == {"log": ["yes"]}


@pytest.mark.parametrize("place", ["node", "subgraph", "spawn"])
@pytest.mark.parametrize("how", ["deletion", "fork"])
def test_an_old_id_does_not_answer_the_question_of_other_input(saver, how, place):
    builder = graph("> ask", ask=lambda state: {"log": [interrupt(state["x"])]})
    if place != "node":
        outer = StateGraph(State).add_subgraph("sub", builder.compile(), spawn=place == "spawn")
        builder = outer.add_edge(START, "sub")
    app = builder.compile(saver)
    start = THREAD if how == "deletion" else app.update_state(THREAD, {}, as_node=END)
    (old,) = app.invoke({"x": 1}, start)["__interrupt__"]
    if how == "deletion":
        saver.delete_thread("t")
    (new,) = app.invoke({"x": 2}, start)["__interrupt__"]
    with pytest.raises(tercet.UnknownName, match=old.id):
        app.invoke(Command(resume={old.id: "for 1"}), THREAD)
    assert app.invoke(Command(resume={new.id: "for 2"}), THREAD)["log"] == ["for 2"]


def test_a_question_from_a_task_is_an_interrupt_too(maybe_saver):
    @tercet.task
    async def confirm():
        return await tercet.ask("sure?")

    app = graph("> a", a=lambda state: {"log": [confirm()]}).compile(maybe_saver)
    assert questions(app.invoke({}, THREAD)) == ["sure?"]
    assert maybe_saver is None or app.invoke(Command(resume="yes"), THREAD) == {"log": ["yes"]}


def test_a_task_before_an_interrupt_runs_once_through_edits_and_repeats(saver, scheduler):
    charges = []
    charge = tercet.task(lambda: charges.append(1))

    def pay(state):
        charge()
        return {"log": [interrupt("ok?"), state["x"]]}

    app = graph("> a > pay", pay=pay).compile(saver, scheduler=scheduler)
    (first,) = app.invoke({"x": 1}, THREAD)["__interrupt__"]
    app.update_state(THREAD, {"x": 2})
    assert app.invoke(None, THREAD)["__interrupt__"] == [first]
    assert app.invoke(Command(resume="yes", update={"x": 3}), THREAD)["log"] == ["a", "yes", 3]
    assert charges == [1]


def test_a_node_that_no_longer_interrupts_goes_on_with_no_answer(saver, scheduler):
    app = graph("> check", check=lambda s: {"log": [s["x"] > 5 and interrupt("too big")]})
    app = app.compile(saver, scheduler=scheduler)
    app.invoke({"x": 9}, THREAD)
    app.update_state(THREAD, {"x": 1})
    assert app.invoke(None, THREAD) == {"log": [False], "x": 1}


def test_new_input_replaces_a_paused_turn(saver, scheduler):
    app = graph("> a > ask", ask=asks("?")).compile(saver, scheduler=scheduler)
    (old,) = app.invoke({}, THREAD)["__interrupt__"]
    (new,) = app.invoke({"log": ["again"]}, THREAD)["__interrupt__"]
    assert old.id != new.id
    assert app.invoke(Command(resume=1), THREAD)["log"] == ["a", "again", "a", 1]
    assert [row.status for row in saver.store.runs()] == ["completed", "cancelled"]


def test_a_breakpoint_stops_once_each_time_round(saver, scheduler):
    builder = graph("> a > b").add_conditional_edges(
        "b", lambda s: "a" if len(s["log"]) < 4 else END
    )
    app = builder.compile(saver, scheduler=scheduler, interrupt_after=["a"], interrupt_before=["b"])
    logged = ["".join(app.invoke(each, THREAD)["log"]) for each in ({}, None, None)]
    assert logged == ["a", "aba", "abab"]


def test_a_call_may_set_its_own_breakpoints(saver, scheduler):
    app = graph("> a > b > c > d").compile(saver, scheduler=scheduler)
    assert app.invoke({}, THREAD, interrupt_before="*")["log"] == []
    assert app.invoke(None, THREAD, interrupt_after=["b"])["log"] == ["a", "b"]
    assert app.invoke(None, THREAD)["log"] == ["a", "b", "c", "d"]


def test_an_update_at_a_breakpoint_asks_the_router_again(saver, scheduler):
    builder = graph("> agent, tools, reply")
    builder.add_conditional_edges("agent", lambda state: "tools" if state["x"] else "reply")
    app = builder.compile(saver, scheduler=scheduler, interrupt_before=["tools"])
    app.invoke({"x": 1}, THREAD)
    app.update_state(THREAD, {"x": 0})
    state = app.get_state(THREAD)
    assert (state.next, state.values["log"], state.metadata["source"]) == (
        ("reply",),
        ["agent"],
        "update",
    )
    assert app.invoke(None, THREAD)["log"] == ["agent", "reply"]


@pytest.mark.parametrize(
    ("as_node", "then"), [("ask", ["b", "c"]), ("b", ["c"]), ("c", []), (END, [])]
)
def test_an_update_as_a_node_takes_its_place(as_node, then, saver, scheduler):
    app = graph("> ask > b > c", ask=asks("?")).compile(saver, scheduler=scheduler)
    app.invoke({}, THREAD)
    config = app.update_state(THREAD, {"log": ["mine"]}, as_node=as_node)
    state = app.get_state(THREAD)
    assert (state.next, state.interrupts, state.config) == (tuple(then[:1]), (), config)
    assert app.invoke(None, config)["log"] == ["mine", *then]
    with pytest.raises(InvalidUpdateError, match="Did you mean 'ask'"):
        app.update_state(THREAD, {}, as_node="aks")


def test_an_update_as_one_node_leaves_another_branch_paused(saver):
    app = graph("> p > after, > q", p=asks("p"), q=asks("q")).compile(saver)
    app.invoke({}, THREAD)
    app.update_state(THREAD, {"log": ["P"]}, as_node="p")
    assert sorted(app.invoke(Command(resume="Q"), THREAD)["log"]) == ["P", "Q", "after"]


def test_a_command_as_input_adds_to_what_is_live(saver, scheduler):
    app = graph("> a > b, extra").compile(saver, scheduler=scheduler, interrupt_before=["b"])
    app.invoke({}, THREAD)
    with pytest.raises(InvalidUpdateError, match="Did you mean 'extra'"):
        app.invoke(Command(goto="extar", update={"log": ["lost"]}), THREAD)
    result = app.invoke(Command(goto="extra", update={"log": ["u"]}), THREAD)
    assert result["log"] == ["a", "u", "b", "extra"]
    assert app.invoke(Command(goto="extra"), THREAD)["log"] == [*result["log"], "extra"]


def test_a_paused_node_that_was_renamed_is_an_error_that_keeps_the_thread(saver, scheduler):
    def build(name):
        return graph(f"> a > {name}", **{name: asks("?")}).compile(saver, scheduler=scheduler)

    build("review").invoke({}, THREAD)
    with pytest.raises(tercet.UnknownName, match=r"node 'review'.*Did you mean 'reviewer'"):
        build("reviewer").invoke(Command(resume="lost"), THREAD)
    assert build("reviewer").get_state(THREAD).next == ("review",)
    assert build("review").invoke(Command(resume="ok"), THREAD) == {"log": ["a", "ok"]}


def test_a_field_with_a_default_can_be_added_under_a_paused_thread(saver):
    class Old(pydantic.BaseModel):
        name: str

    class New(Old):
        greeting: str = "hello"
        log: Annotated[list, operator.add] = pydantic.Field([])

    graph("> ask", Old, ask=lambda s: interrupt("?")).compile(saver).invoke({"name": "ann"}, THREAD)
    app = graph("> ask", New, ask=lambda s: {"log": [s.greeting, s.name, interrupt("?")]})
    assert app.compile(saver).invoke(Command(resume="!"), THREAD).log == ["hello", "ann", "!"]


def test_edges_routers_and_finished_nodes_can_be_edited_under_a_paused_thread(saver, scheduler):
    old = graph("> a > b, ask", ask=asks("?")).add_conditional_edges("b", lambda state: "ask")
    old.compile(saver, scheduler=scheduler).invoke({}, THREAD)
    new = graph("> first > b > other, ask > added", ask=asks("?")).compile(
        saver, scheduler=scheduler
    )
    assert new.invoke(Command(resume=1), THREAD)["log"] == ["a", "b", 1, "added"]


def test_a_turn_that_cannot_replay_is_held_and_can_be_left_behind(saver):
    class Narrow(TypedDict):
        log: Annotated[list, operator.add]

    graph("> a > ask", ask=asks("?")).compile(saver).invoke({}, THREAD)
    changed = graph("> a > ask", Narrow, a=graph("> inner").compile(), ask=asks("?")).compile(saver)
    with pytest.raises(tercet.NondeterminismError, match="task a"):
        changed.invoke(None, THREAD)
    changed.update_state(THREAD, None)
    assert changed.invoke(Command(resume=1), THREAD)["log"] == ["a", 1]


def test_an_older_checkpoint_can_be_given_another_answer(saver, scheduler):
    app = graph("> a > ask > b", ask=asks("?"), b=logs("b")).compile(saver, scheduler=scheduler)
    app.invoke({}, THREAD)
    paused = app.get_state(THREAD).config
    assert app.invoke(Command(resume=1), paused)["log"] == ["a", 1, "b"]
    chunks = list(app.stream(Command(resume=2), paused))
    assert chunks == [{"ask": {"log": [2]}}, {"b": {"log": ["b"]}}]
    assert questions(app.invoke(None, paused)) == ["?"]


def test_interrupts_and_commands_are_dataclasses(saver):
    app = graph("> a", a=lambda state: interrupt("ok?")).compile(saver)
    (asked,) = app.invoke({"log": []}, THREAD)["__interrupt__"]
    assert dataclasses.asdict(asked) == {"value": "ok?", "id": asked.id, "response_schema": None}
    assert dataclasses.replace(Command(goto="a"), update={}) == Command(goto="a", update={})
