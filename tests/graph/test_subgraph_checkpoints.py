"""A subgraph's kept state and its checkpoints, where LangGraph has nothing to compare with."""

import contextlib
import uuid

import pytest

import tercet
from tercet.graph import (
    START,
    Command,
    InvalidUpdateError,
    RetryPolicy,
    Send,
    StateUpdate,
    ToolNode,
    interrupt,
)
from tercet.graph._threads import load_turn, workflow
from tests.graph.support import THREAD, asks, graph, logs, questions, routes
from tests.graph.test_random import Recording, in_virtual_time


def calls(inner, input=None):
    async def node(state):
        return {"log": [(await inner.ainvoke(input or {}))["log"]]}

    return node


def counted(ran, name):
    async def node(state):
        ran.append(name)
        return {"log": [name]}

    return node


def innermost(app):
    state = app.get_state(THREAD, subgraphs=True)
    while state.tasks and state.tasks[0].state:
        state = state.tasks[0].state
    return state


@pytest.fixture(params=["node", "call", "node in call", "call in node", "call in call"])
def nest(request):
    """Puts a compiled graph inside others, and gives the outermost one's builder."""

    def nest(inner):
        for kind in request.param.split(" in "):
            builder = graph("> sub", sub=calls(inner) if kind == "call" else inner)
            inner = builder.compile()
        return builder

    return nest


def test_a_fork_inside_a_subgraph_repeats_none_of_its_finished_nodes(nest, saver):
    ran = []
    builder = nest(graph("> a > ask > b", a=counted(ran, "a"), ask=asks("?")).compile())
    builder.compile(saver).invoke({}, THREAD)
    paused = innermost(builder.compile(saver)).config
    builder.compile(saver).invoke(Command(resume="old"), THREAD)
    assert questions(builder.compile(saver).invoke(None, paused)) == ["?"]
    assert "['a', 'new', 'b']" in str(builder.compile(saver).invoke(Command(resume="new"), THREAD))
    fork = builder.compile(saver).update_state(paused, {"log": ["edit"]}, as_node="ask")
    assert "['a', 'edit', 'b']" in str(builder.compile(saver).invoke(None, fork))
    assert ran == ["a"]


def test_a_kept_state_is_exact_after_a_crash_at_any_commit(nest):
    async def count(state):
        return {"x": state.get("x", 0) + 1}

    seen = []

    async def look(state):
        seen.append(state["x"])

    inner = graph("> count > look", count=count, look=look).compile(checkpointer=True)
    builder, recording = nest(inner), Recording()
    in_virtual_time(builder.compile(recording).ainvoke, {}, THREAD)
    for store, _ in list(recording.crashes()):
        app = builder.compile(store)
        in_virtual_time(app.ainvoke, None, THREAD)
        in_virtual_time(app.ainvoke, {}, THREAD)
        assert seen[-1] == 2


def test_a_kept_state_outlasts_snapshots_and_long_turns(monkeypatch, saver):
    monkeypatch.setattr(load_turn, "_JOURNAL_TO_STATE_RATIO", 0.01)

    async def count(state):
        return {"x": state.get("x", 0) + 1}

    inner = graph("> count", count=count).compile(checkpointer=True)

    async def call(state):
        return {"x": (await inner.ainvoke({}))["x"]}

    builder = graph("> call", call=call)
    builder.add_conditional_edges("call", lambda s: "call" if s["x"] % 90 else [], ["call"])
    assert [builder.compile(saver).invoke({}, THREAD)["x"] for _ in range(2)] == [90, 180]


def test_a_subgraph_that_keeps_its_state_cannot_run_twice_at_once(saver):
    builder = graph("sub", sub=graph("> a", a=logs("a", 0.05)).compile(checkpointer=True))
    builder.add_conditional_edges(START, routes(Send("sub", {}), Send("sub", {})))
    with pytest.raises(InvalidUpdateError, match="cannot run twice at once"):
        builder.compile(saver).invoke({}, THREAD)


def test_two_graphs_in_one_node_keep_their_states_apart_or_are_refused(saver):
    def both(*names):
        first, second = (graph("> a").compile(checkpointer=True, name=each) for each in names)

        async def node(state):
            return {"x": [len((await each.ainvoke({}))["log"]) for each in (first, second, first)]}

        return graph("> node", node=node).compile(saver)

    assert [both("p", "q").invoke({}, THREAD)["x"] for _ in range(2)] == [[1, 1, 2], [3, 2, 4]]
    with pytest.raises(InvalidUpdateError, match="its own name"):
        both("r", "r").invoke({}, THREAD)


def test_a_tool_can_call_a_graph_that_keeps_its_state(saver):
    inner = graph("> a").compile(checkpointer=True)

    def expert() -> int:
        """Count the calls."""
        return len(inner.invoke({})["log"])

    app = graph("> tools", dict, tools=ToolNode([expert])).compile(saver)
    for expected in "12":
        call = {"name": "expert", "args": {}, "id": expected}
        asked = {"role": "assistant", "content": "", "tool_calls": [call]}
        assert app.invoke({"messages": [asked]}, THREAD)["messages"][-1]["content"] == expected


def test_a_state_that_the_thread_could_not_keep_is_refused(saver):
    inner = graph("> a").compile(checkpointer=True)

    @tercet.task
    async def apart():
        return await inner.ainvoke({})

    async def node(state):
        await apart()

    with pytest.raises(tercet.UsageError, match="cannot keep its state here"):
        graph("> node", node=node).compile(saver).invoke({}, THREAD)
    with pytest.raises(tercet.InvalidArgument, match="cannot be spawned"):
        graph("> a").add_subgraph("sub", inner, spawn=True)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_called_graph_is_read_rightly_after_a_retry(saver, by_hand):
    failures = [ConnectionError()]

    async def flaky(state):
        if failures:
            raise failures.pop()
        return {"log": ["flaky"]}

    inner = graph("> a > flaky > ask, a > b > ask", flaky=flaky, ask=asks("?")).compile()
    options = {} if by_hand else {"sub": {"retry_policy": RetryPolicy(initial_interval=0.001)}}
    builder = graph("> sub", options=options, sub=calls(inner))
    with contextlib.suppress(ConnectionError):
        builder.compile(saver).invoke({}, THREAD)
    if by_hand:
        builder.compile(saver).invoke(None, THREAD)
    state = innermost(builder.compile(saver))
    assert (state.values["log"], state.next) == (["a", "b", "flaky"], ("ask",))


def test_each_call_in_a_node_is_continued_by_the_call_with_its_input(saver):
    ran = []

    async def first(state):
        ran.append(state["x"])

    async def ask(state):
        return {"log": [state["x"], interrupt(state["x"])]}

    inner, order = graph("> first > ask", first=first, ask=ask).compile(), [1, 2]

    async def node(state):
        results = await tercet.gather(*(inner.ainvoke({"x": x}) for x in order))
        return {"log": sorted(each["log"] for each in results)}

    def answer_all(result):
        resume = {each.id: -each.value for each in result["__interrupt__"]}
        return app.invoke(Command(resume=resume), THREAD)["log"]

    app = graph("> node", node=node).compile(saver)
    result = app.invoke({}, THREAD)
    paused = innermost(app).config
    assert answer_all(result) == [[1, -1], [2, -2]]
    order.reverse()
    assert answer_all(app.invoke(None, paused)) == [[1, -1], [2, -2]]
    assert sorted(ran[:2]) == [1, 2] and len(ran) <= 3


def test_an_edit_that_would_repeat_a_task_is_refused_and_loses_nothing(saver):
    booked, inner = [], graph("> ask", ask=asks("?")).compile()

    @tercet.task
    async def book():
        booked.append(uuid.uuid4())

    async def node(state):
        await book()
        return await inner.ainvoke({})

    app = graph("> node", node=node).compile(saver)
    app.invoke({}, THREAD)
    with pytest.raises(InvalidUpdateError, match="would repeat the call of 'book'"):
        app.update_state(innermost(app).config, {"x": 1})
    assert (app.invoke(Command(resume="!"), THREAD)["log"], len(booked)) == (["!"], 1)


@pytest.mark.parametrize("is_paused", [False, True])
def test_a_bulk_update_with_a_bad_step_stores_nothing(saver, scheduler, is_paused):
    app = graph("> a > b", b=asks("?") if is_paused else logs("b"))
    app = app.compile(saver, scheduler=scheduler)
    app.invoke({}, THREAD)
    before = list(app.get_state_history(THREAD))
    for bad in (StateUpdate({"log": 1}), StateUpdate({}, "c"), StateUpdate({}, "b", "no such id")):
        with pytest.raises(InvalidUpdateError):
            app.bulk_update_state(THREAD, [[StateUpdate({"x": 1}, "a")], [bad]])
    assert list(app.get_state_history(THREAD)) == before


def test_a_call_that_began_without_notes_goes_on(monkeypatch, saver):
    ran = []
    inner = graph("> a > ask", a=counted(ran, "a"), ask=asks("?")).compile()
    builder = graph("> sub", sub=calls(inner))
    with monkeypatch.context() as patch:
        # The graph is then called as version 0.1 called it.
        patch.setattr(workflow, "TurnMemory", type("Nothing", (), {}))
        builder.compile(saver).invoke({}, THREAD)
    result = builder.compile(saver).invoke(Command(resume="!"), THREAD)
    assert (result, ran) == ({"log": [["a", "!"]]}, ["a"])


def test_a_streamed_checkpoint_has_the_config_that_the_history_gives_it(nest, saver):
    builder = nest(graph("> a > ask > b", ask=asks("?")).compile())
    streamed = {}
    for input in ({}, Command(resume="!")):
        chunks = builder.compile(saver).stream(
            input, THREAD, stream_mode="checkpoints", subgraphs=True
        )
        for path, chunk in chunks:
            config = chunk["config"]["configurable"]
            streamed.setdefault(path, {})[config["checkpoint_id"]] = chunk
    assert len(streamed) > 1
    for path, chunks in streamed.items():
        config = {"thread_id": "t", "checkpoint_ns": "|".join(path)}
        history = list(builder.compile(saver).get_state_history(config))[::-1]
        assert [(each.config, each.parent_config, each.values) for each in history] == [
            (each["config"], each["parent_config"], each["values"]) for each in chunks.values()
        ]


def test_a_subgraph_s_config_from_0_1_names_its_latest_state(saver):
    app = graph("> sub", sub=graph("> a > ask", ask=asks("?")).compile()).compile(saver)
    app.invoke({}, THREAD)
    old_id = app.get_state(THREAD).config["configurable"]["checkpoint_id"]
    namespace = innermost(app).config["configurable"]["checkpoint_ns"]
    config = {"thread_id": "t", "checkpoint_ns": namespace, "checkpoint_id": old_id}
    app.update_state(config, {"x": 1})
    assert app.get_state(config).values == {"log": ["a"], "x": 1}
