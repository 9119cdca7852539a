"""Graphs as nodes, graphs called from nodes, and graphs as child runs."""

import itertools
import operator
from typing import Annotated, TypedDict

import anyio
import pytest

import tercet
from tercet.graph import START, Command, InvalidUpdateError, RetryPolicy, Send, StateGraph
from tests.graph.support import THREAD, State, asks, graph, logs, questions


def around(inner, how, edges="> a > sub > z"):
    """A graph whose node `sub` runs `inner` in one of the four ways."""
    builder = StateGraph(State)
    if how in ("node", "spawn"):
        builder.add_subgraph("sub", inner, spawn=how == "spawn")
    elif how == "invoke":
        builder.add_node("sub", lambda state: inner.invoke({}))
    else:

        async def call(state):
            return await inner.ainvoke({})

        builder.add_node("sub", call)
    names = [name.strip() or START for name in edges.split(">")]
    for source, target in itertools.pairwise(names):
        if target != "sub":
            builder.add_node(target, logs(target))
        builder.add_edge(source, target)
    return builder


@pytest.fixture(params=["node", "spawn", "invoke", "ainvoke"])
def how(request):
    return request.param


def test_a_shared_list_is_not_doubled_and_a_plain_key_gets_its_final_value(
    how, maybe_saver, scheduler
):
    nodes = {"i": lambda s: {"log": ["i"], "x": 1}, "j": lambda s: {"log": ["j"], "x": 2}}
    inner = graph("> i > j", **nodes).compile(scheduler=scheduler)
    app = around(inner, how).compile(maybe_saver, scheduler=scheduler)
    assert app.invoke({}, THREAD) == {"log": ["a", "i", "j", "z"], "x": 2}


def test_an_interrupt_two_deep_resumes_without_repeating_a_node(how, maybe_saver, backend):
    runs = []
    inner = graph("> i > ask", i=lambda s: runs.append("i"), ask=asks("?")).compile()
    middle = around(inner, how, "> sub").compile()
    app = around(middle, how).compile(maybe_saver, backend=backend)
    result = app.invoke({}, THREAD)
    assert (result["log"], questions(result)) == (["a"], ["?"])
    if maybe_saver is not None:
        assert app.get_state(THREAD).tasks[0].interrupts == tuple(result["__interrupt__"])
        assert app.invoke(Command(resume="!"), THREAD)["log"] == ["a", "!", "z"]
    assert runs == ["i"]


def test_a_breakpoint_inside_stops_the_whole_call(how, saver):
    app = around(graph("> i > j").compile(interrupt_before=["j"]), how).compile(saver)
    assert app.invoke({}, THREAD) == {"log": ["a"]}
    assert app.invoke(None, THREAD) == {"log": ["a", "i", "j", "z"]}


def test_a_failure_inside_is_continued_from_where_it_was(how, saver):
    runs, errors = [], [KeyError("once")]

    def fails(state):
        if errors:
            raise errors.pop()

    inner = graph("> i > fails", i=lambda s: runs.append("i") or {"log": ["i"]}, fails=fails)
    app = around(inner.compile(), how).compile(saver)
    with pytest.raises(KeyError, match="once"):
        app.invoke({}, THREAD)
    assert app.invoke(None, THREAD)["log"] == ["a", "i", "z"]
    assert runs == ["i"]


def test_a_node_can_hand_off_to_its_parent_graph(how, maybe_saver):
    def build(goto):
        leave = Command(graph=Command.PARENT, goto=goto, update={"log": ["bye"]})
        inner = graph("> leave > never", leave=lambda state: leave).compile()
        return around(inner, how, "> sub").add_node("other", logs("other")).compile(maybe_saver)

    assert build("other").invoke({}, THREAD) == {"log": ["bye", "other"]}
    with pytest.raises(InvalidUpdateError, match="Did you mean 'other'"):
        build("otter").invoke({}, THREAD)


def test_config_and_streams_reach_inside(how, maybe_saver):
    def talk(state, config, writer):
        writer(config["configurable"]["user"])

    app = around(graph("> talk", talk=talk).compile(), how, "> sub").compile(maybe_saver)
    config = {"thread_id": 1, "user": "ann"}
    chunks = list(app.stream({}, config, stream_mode=["custom", "updates"], subgraphs=True))
    assert [([step.split(":")[0] for step in path], mode) for path, mode, _ in chunks] == [
        (["sub"], "custom"),
        (["sub"], "updates"),
        ([], "updates"),
    ]
    assert chunks[0][2] == "ann"
    assert list(app.stream({}, config, stream_mode="custom")) == []


@pytest.mark.parametrize("spawn", [False, True])
def test_subgraphs_with_their_own_state_as_send_targets(spawn, maybe_saver):
    class Item(TypedDict):
        item: int
        scratch: int
        log: Annotated[list, operator.add]

    async def work(state):
        await anyio.sleep(0.003 * (3 - state["item"]))
        return {"scratch": state["item"] * 10}

    inner = graph("> work > tell", Item, work=work, tell=lambda s: {"log": [s["scratch"]]})
    builder = StateGraph(State).add_subgraph("sub", inner.compile(), spawn=spawn)
    builder.add_conditional_edges(START, lambda s: [Send("sub", {"item": n}) for n in range(3)])
    builder.add_node("z", logs("z")).add_conditional_edges("sub", lambda state: "z", ["z"])
    assert builder.compile(maybe_saver).invoke({}, THREAD) == {"log": [0, 10, 20, "z"]}
    assert maybe_saver is None or len(maybe_saver.store.runs()) == (4 if spawn else 1)


def test_a_paused_subgraphs_state_can_be_read_and_edited(saver):
    inner = graph("> i > j", j=lambda s: {"log": [s["x"]]}).compile(interrupt_before=["j"])
    app = around(around(inner, "node", "> sub").compile(), "node").compile(saver)
    app.invoke({"x": 1}, THREAD)
    state = app.get_state(THREAD, subgraphs=True).tasks[0].state.tasks[0].state
    assert (state.values, state.next) == ({"log": ["a", "i"], "x": 1}, ("j",))
    assert app.get_state(app.get_state(THREAD).tasks[0].state).next == ("sub",)
    app.update_state(state.config, {"x": 2})
    assert app.invoke(None, THREAD) == {"log": ["a", "i", 2, "z"], "x": 2}


def test_a_graph_called_from_a_node_keeps_its_first_input(saver):
    inputs = iter(range(9))
    inner = graph("> ask", ask=asks("?")).compile()
    app = graph("> n", n=lambda state: inner.invoke({"log": [next(inputs)]})).compile(saver)
    app.invoke({}, THREAD)
    assert app.invoke(Command(resume="!"), THREAD)["log"] == [0, "!"]


def test_a_subgraph_node_can_be_retried(maybe_saver):
    errors = [ConnectionError()]

    def fails(state):
        if errors:
            raise errors.pop()

    policy = RetryPolicy(initial_interval=0.001)
    inner = graph("> i > fails", fails=fails).compile()
    app = graph("> sub", options={"sub": {"retry_policy": policy}}, sub=inner).compile(maybe_saver)
    assert app.invoke({}, THREAD)["log"] == ["i"]


@pytest.mark.trio
async def test_a_spawned_subgraph_runs_on_the_worker_of_its_queue(saver):
    inner = graph("> i", i=lambda state: {"log": [tercet.info().run_id]}).compile(name="heavy")
    builder = StateGraph(State).add_subgraph("sub", inner, spawn=True, queue="gpu")
    async with tercet.open_engine(saver.store, [inner], queues=["gpu"]):
        result = await builder.add_edge(START, "sub").compile(saver).ainvoke({}, THREAD)
    (child,) = saver.store.runs(workflow="heavy")
    assert (result["log"], child.lane.queue) == ([child.id], "gpu")
