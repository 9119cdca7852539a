"""A reducer has the same clock and chance in the run, for routers, in replays and for readers."""

import gc
import os
import random
import time
import uuid
from datetime import datetime
from typing import Annotated, TypedDict

import pydantic
import pytest

import tercet
from tercet.graph import END, START, Command, StateGraph, interrupt

THREAD = {"configurable": {"thread_id": "1"}}


def noting(old, new):
    ambient = time.time(), datetime.now(), uuid.uuid4(), random.random(), tercet.uuid4()
    return [*old, *((each, tercet.now(), *ambient) for each in new)]


class State(TypedDict):
    log: Annotated[list, noting]


def reread(app):
    """The thread's history, from nothing but its journals."""
    app._graph.thread_states.clear()
    return [snapshot.values["log"] for snapshot in app.get_state_history(THREAD)]


def assert_one_story(final, seen):
    assert all(log == final[: len(log)] for log in seen)
    assert len({row[4] for row in final}) == len({row[6] for row in final}) == len(final)


def test_nodes_routers_streams_and_readers_agree(saver, scheduler):
    def write(state):
        seen.append(list(state["log"]))
        return {"log": ["write"]}

    def ask(state):
        seen.append(list(state["log"]))
        return {"log": [interrupt("?")]}

    def route(state):
        seen.append(list(state["log"]))
        return "write" if len(state["log"]) == 1 else "ask"

    seen, began = [], time.time()
    builder = StateGraph(State).add_node(write).add_node(ask)
    builder.add_conditional_edges(START, route).add_conditional_edges("write", route)
    app = builder.compile(saver, scheduler=scheduler)
    seen += [each["log"] for each in app.stream({"log": ["in"]}, THREAD, stream_mode="values")]
    app.update_state(THREAD, {"log": ["edit"]}, as_node="write")
    app.invoke(None, THREAD)
    app.invoke(Command(resume="answer", update={"log": ["command"]}), THREAD)
    app.invoke({"log": ["again"]}, THREAD)
    final = app.invoke(Command(resume="last"), THREAD)["log"]
    assert " ".join(row[0] for row in final) == "in write edit command answer again last"
    assert began < final[0][2] < final[1][2] < final[-1][2] < time.time()
    assert_one_story(final, seen + reread(app))


def test_a_thread_that_restarts_from_snapshots_keeps_its_values(saver):
    class Latest(TypedDict):
        count: int
        id: Annotated[str, lambda old, new: f"{uuid.uuid4()} {time.time()}"]

    async def lap(state):
        seen[state["count"]] = state["id"]
        return {"count": state["count"] + 1, "id": ""}

    seen = {}
    builder = StateGraph(Latest).add_node(lap).add_edge(START, "lap")
    builder.add_conditional_edges("lap", lambda state: END if state["count"] == 150 else "lap")
    app = builder.compile(saver)
    seen[150] = app.invoke({"count": 0, "id": ""}, THREAD)["id"]
    app._graph.thread_states.clear()
    history = [each.values for each in app.get_state_history(THREAD)][:-1]
    assert {values["count"]: values["id"] for values in history} == seen
    assert len(set(seen.values())) == 151


def test_a_subgraph_is_read_with_the_defaults_and_values_that_it_ran_on(saver):
    class Model(pydantic.BaseModel):
        log: Annotated[list, noting] = []
        id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)
        at: datetime = pydantic.Field(default_factory=datetime.now)

    def ask(state):
        seen.append(dict(state))
        return {"log": [interrupt("?")]}

    seen = []
    inner = StateGraph(Model).add_node(ask).add_edge(START, "ask").compile()
    app = StateGraph(Model).add_node("inner", inner).add_edge(START, "inner").compile(saver)
    app.invoke({"log": ["in"]}, THREAD)
    read = app.get_state(THREAD, subgraphs=True).tasks[0].state.values
    final = app.invoke(Command(resume="answer"), THREAD)["log"]
    assert seen == [read, read]
    assert_one_story(final, reread(app))


def test_a_graph_in_a_workflow_replays(tmp_path):
    builder = StateGraph(
        State, reducer=lambda state, new: {"log": noting(state["log"], new["log"])}
    )
    app = builder.add_node("a", lambda state: {"log": ["a"]}).add_edge(START, "a").compile()

    @tercet.workflow
    async def twice():
        return [row for _ in "12" for row in (await app.ainvoke({"log": ["in"]}))["log"]]

    store = str(tmp_path / "runs.db")
    final = tercet.run(twice, store=store, run_id="run")
    assert len(final) == 4
    assert_one_story(final, [tercet.replay(twice, "run", store=store).result])


def one_node(reducer, saver):
    builder = StateGraph(TypedDict("State", {"text": Annotated[str, reducer]}))
    return builder.add_node("a", lambda state: {"text": "a"}).add_edge(START, "a").compile(saver)


def test_a_reader_gets_the_old_value_or_finds_that_a_variable_has_changed(saver, monkeypatch):
    app = one_node(lambda old, new: new + os.environ["SHOP_GLUE"] + old, saver)
    monkeypatch.setenv("SHOP_GLUE", "-")
    assert app.invoke({"text": "in"}, THREAD) == {"text": "a-in-"}
    # This result is too long to be recorded, so a reader has to call the reducer.
    app.invoke({"text": "x" * 5000}, {"thread_id": "long"})
    app._graph.thread_states.clear()
    monkeypatch.setenv("SHOP_GLUE", "+")
    assert app.get_state(THREAD).values == {"text": "a-in-"}
    with pytest.raises(tercet.NondeterminismError, match="SHOP_GLUE"):
        app.get_state({"thread_id": "long"})


def test_a_finalizer_that_runs_during_a_reducer_has_the_real_clock(saver):
    class Garbage:
        def __del__(self):
            finalized.append(time.time())

    def collecting(old, new):
        garbage = Garbage()
        garbage.itself = garbage
        del garbage
        gc.collect(0)
        stamps.add(time.time())
        return old + new

    finalized, stamps = [], set()
    one_node(collecting, saver).invoke({"text": "in"}, THREAD)
    assert finalized and stamps.isdisjoint(finalized)


def test_a_reducer_that_reads_a_file_holds_its_thread(saver, tmp_path):
    (tmp_path / "glue").write_text("-")
    app = one_node(lambda old, new: old + (tmp_path / "glue").read_text() + new, saver)
    with pytest.raises(tercet.NotDurableError, match="read_text"):
        app.invoke({"text": "in"}, THREAD)
