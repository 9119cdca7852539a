"""Long turns restart and take snapshots, so their cost is linear, and nothing else shows it."""

import collections
import operator
import re
from typing import Annotated, TypedDict

import anyio
import pytest
import trio

import tercet
from tercet._engine.state.channels import ChannelState
from tercet._machine import Machine
from tercet.graph import (
    END,
    START,
    Command,
    GraphRecursionError,
    InvalidUpdateError,
    Send,
    StateGraph,
    interrupt,
)
from tercet.graph._threads import load_turn, paused_calls, restarts
from tercet.graph._threads.node_history import read_graph_run
from tercet.graph._threads.state_at import state_at
from tercet.stores import MemoryStore
from tests.graph.support import THREAD, State, asks, graph, questions, routes
from tests.graph.test_random import Recording, Tangle, in_virtual_time
from tests.graph.test_threads import Counting


@pytest.fixture
def eager(monkeypatch):
    """Restart and take a snapshot wherever that is possible."""
    monkeypatch.setattr(restarts, "_STEPS_BETWEEN_RESTARTS", 1)
    monkeypatch.setattr(restarts, "_STEPS_PER_LIVE_NODE_RUN", 0)
    monkeypatch.setattr(restarts, "_MOST_PUT_OFF", 0)
    monkeypatch.setattr(load_turn, "_MIN_BYTES_BEFORE_SNAPSHOT", 1)
    monkeypatch.setattr(load_turn, "_JOURNAL_TO_STATE_RATIO", 0.01)


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)

    def counted(*args):
        calls.append(1)
        return original(*args)

    monkeypatch.setattr(owner, name, counted)
    return calls


def journals(store):
    return "".join(
        text for row in store.runs() for _, text in store.read(row.id, entries=0).entries
    )


def restarts_in(store):
    pages = [store.read(row.id, entries=1) for row in store.runs()]
    return sum('["created"' in text for page in pages for _, text in page.entries)


def chat(store, depth, grows):
    async def human(state):
        return {"x": interrupt("?")}

    async def model(state):
        return {"log": [f"{state['x']:500}"]} if grows else {}

    builder = graph("> human > model", human=human, model=model)
    builder.add_conditional_edges("model", lambda s: "human" if s["x"] else END, ["human", END])
    for _ in range(depth):
        builder = graph("> inner", inner=builder.compile())
    return builder.compile(store)


@pytest.mark.parametrize("depth", [0, 2])
@pytest.mark.parametrize(("grows", "is_cold"), [(False, True), (True, False), (True, True)])
@pytest.mark.slow
def test_each_answer_to_a_chat_costs_the_same(monkeypatch, depth, grows, is_cold):
    store, applied = Counting(), count_calls(monkeypatch, Machine, "_apply")
    app, costs = chat(store, depth, grows), []

    async def main():
        await app.ainvoke({}, THREAD)
        for answer in range(47, -1, -1):
            # A graph that is compiled afresh has read nothing, like one in a new process.
            caller = chat(store, depth, grows) if is_cold else app
            store.entries_read = 0
            applied.clear()
            result = await caller.ainvoke(Command(resume=answer), THREAD)
            costs.append((len(applied), store.entries_read))
        return result

    result = trio.run(main)
    assert result == {"x": 0, "log": [f"{n:500}" for n in range(47, -1, -1)] if grows else []}
    (early, read_early), (late, read_late) = (
        map(max, zip(*part, strict=True)) for part in (costs[:16], costs[-16:])
    )
    assert late <= early + 2
    # A state that grows has to be read by a process that has not seen it.
    assert read_late <= read_early * 1.5 or (grows and is_cold)


def nested_chat(store, how, ran):
    """The chat in a subgraph that is spawned, or that a node calls."""

    async def human(state):
        ran.append(("human", tercet.info().idempotency_key))
        return {"x": interrupt("?")}

    async def model(state):
        ran.append(("model", state["x"]))
        return {"log": [state["x"]]}

    builder = graph("> human > model", human=human, model=model)
    builder.add_conditional_edges("model", lambda s: "human" if s["x"] else END, ["human", END])
    inner = builder.compile(name="chat")
    if how == "spawned":
        outer = StateGraph(State).add_subgraph("chat", inner, spawn=True).add_edge(START, "chat")
        return outer.compile(store, name="outer")

    async def call(state):
        ran.append(("call", None))
        return {"log": (await inner.ainvoke({"x": len(ran)}))["log"]}

    return graph("> call", call=call).compile(store, name="outer")


@pytest.mark.parametrize("how", ["spawned", "called"])
@pytest.mark.parametrize("is_cold", [False, True])
@pytest.mark.sampled
def test_each_answer_to_a_chat_in_a_child_or_a_call_costs_the_same(monkeypatch, how, is_cold):
    store, applied = Counting(), count_calls(monkeypatch, Machine, "_apply")
    ran, costs, answers = [], [], list(range(29, -1, -1))
    app = nested_chat(store, how, ran)

    async def main():
        await app.ainvoke({}, THREAD)
        for answer in answers:
            caller = nested_chat(store, how, ran) if is_cold else app
            store.entries_read = 0
            applied.clear()
            result = await caller.ainvoke(Command(resume=answer), THREAD)
            costs.append((len(applied), store.entries_read))
        return result

    assert trio.run(main)["log"] == answers
    (early, read_early), (late, read_late) = (
        map(max, zip(*part, strict=True)) for part in (costs[:10], costs[-11:-1])
    )
    assert late <= early + 2
    assert read_late <= read_early * 1.5 or is_cold
    # A restart makes no node run more often, and changes no idempotency key.
    assert [value for name, value in ran if name == "model"] == answers
    keys = collections.Counter(value for name, value in ran if name == "human")
    assert list(keys.values()) == [2] * len(answers)
    assert ran.count(("call", None)) == (1 + len(answers) if how == "called" else 0)


@pytest.mark.parametrize("how", ["spawned", "called"])
@pytest.mark.slow
def test_a_crash_among_the_restarts_of_a_nested_chat_loses_and_repeats_nothing(monkeypatch, how):
    monkeypatch.setattr(restarts, "_STEPS_PER_INTERRUPT", 80)
    monkeypatch.setattr(paused_calls, "_ENTRIES_BETWEEN_RESTARTS", 1)

    async def converse(store, input, ran):
        app = nested_chat(store, how, ran)
        result = await app.ainvoke(input, THREAD)
        while "__interrupt__" in result:
            # Counts down from 3, whichever of the answers have got through.
            done = len(re.findall(r'\{"updates":\[\{"log":\[\d\]\}\],', journals(store)))
            result = await app.ainvoke(Command(resume=3 - done), THREAD)
        return result["log"]

    recording = Recording()
    assert trio.run(converse, recording, {}, []) == [3, 2, 1, 0]
    assert restarts_in(recording) >= 2
    for store, text in recording.crashes():
        ran = []
        assert trio.run(converse, store, None, ran) == [3, 2, 1, 0]
        assert not any(f'"log":[{value}]' in text for name, value in ran if name == "model")


def test_a_called_chat_has_its_history_and_can_be_edited_and_forked_after_restarts(monkeypatch):
    monkeypatch.setattr(paused_calls, "_ENTRIES_BETWEEN_RESTARTS", 1)
    store = MemoryStore()

    async def call(state):
        return await inner.ainvoke({})

    inner = graph("> ask", ask=asks("?"))
    inner = inner.add_conditional_edges("ask", lambda s: "ask" if s["log"][-1] else END).compile()
    app, cold = (graph("> call", call=call).compile(store) for _ in range(2))
    for input in ({}, *(Command(resume=each) for each in "abc")):
        app.invoke(input, THREAD)
    assert restarts_in(store) == 3
    where = cold.get_state(THREAD).tasks[0].state
    history = list(cold.get_state_history(where))
    assert ["".join(each.values["log"]) for each in history[:4]] == ["abc", "ab", "a", ""]
    cold.update_state(where, {"log": ["edit"]})
    assert cold.invoke(Command(resume=""), THREAD)["log"] == ["a", "b", "c", "edit", ""]
    app.invoke(None, history[1].config)
    assert app.invoke(Command(resume=""), THREAD)["log"] == ["a", "b", ""]


def test_a_node_that_has_called_a_task_keeps_it_while_its_graph_chats(monkeypatch, saver):
    monkeypatch.setattr(paused_calls, "_ENTRIES_BETWEEN_RESTARTS", 1)
    booked = []

    @tercet.task
    async def book(what):
        booked.append(what)

    async def ask(state):
        if len(state["log"]) == 2:
            await book("inner")
        return {
            "log": [interrupt("?") + interrupt("and?") if state["log"] == ["a"] else interrupt("?")]
        }

    inner = graph("> ask", ask=ask)
    inner.add_conditional_edges("ask", lambda s: END if len(s["log"]) == 4 else "ask")
    inner = inner.compile()

    async def call(state):
        first = await inner.ainvoke({})
        await book("outer")
        return {"log": first["log"] + (await inner.ainvoke({"log": [0, 0, 0]}))["log"][3:]}

    app = graph("> call", call=call).compile(saver)
    app.invoke({}, THREAD)
    for answer in "abcdef":
        result = app.invoke(Command(resume=answer), THREAD)
    assert result == {"log": ["a", "bc", "d", "e", "f"]}
    assert booked == ["inner", "outer"]
    assert restarts_in(saver.store) == 6


def test_a_spawned_subgraph_goes_on_past_its_restarts_with_a_higher_limit(eager, saver):
    ran = []
    inner = loops(ran, {"a": 12}, {"a": 0}).compile(name="count")
    builder = StateGraph(Counts).add_subgraph("count", inner, spawn=True).add_edge(START, "count")
    app = builder.compile(saver)
    for input, limit in (({}, 4), (None, 8)):
        with pytest.raises(GraphRecursionError):
            app.invoke(input, THREAD | {"recursion_limit": limit})
    assert app.invoke(None, THREAD) == {"a": 12}
    assert ran == [("a", lap) for lap in range(12)]
    assert restarts_in(saver.store) > 3
    # The inspector finds the laps of the last child, which has continued the two before it.
    last = saver.store.runs(workflow="count")[0]
    graph_run = read_graph_run(inner._graph, saver.store, last)
    _, marks = graph_run.history()
    assert [graph_run.values(each.step)["a"] for each in marks[-4:]] == [9, 10, 11, 12]
    assert state_at(inner._graph, saver.store, last, marks[-2].seq)[0] == {"a": 11}


def test_answering_many_interrupts_at_once_is_linear(monkeypatch, saver):
    async def ask(number):
        return {"log": [interrupt(number)]}

    looks = count_calls(monkeypatch, ChannelState, "_step_on")
    builder = graph("ask", ask=ask)
    builder.add_conditional_edges(START, routes(*(Send("ask", n) for n in range(200))))
    app = builder.compile(saver)
    asked = app.invoke({}, THREAD)["__interrupt__"]
    result = app.invoke(Command(resume={each.id: each.value for each in asked}), THREAD)
    assert result["log"] == list(range(200))
    assert len(looks) < 20 * 200


class Counts(TypedDict, total=False):
    a: int
    b: int
    answer: str


def loops(ran, laps, seconds, **others):
    """A branch for each name in `laps`, which counts up to that number under its own key."""
    builder = StateGraph(Counts)

    def add_loop(name):
        async def node(state):
            ran.append((name, state.get(name, 0)))
            await trio.sleep(seconds[name])
            lap = state.get(name, 0) + 1
            return Command(update={name: lap}, goto=name if lap < laps[name] else END)

        builder.add_node(name, node, destinations=[name]).add_edge(START, name)

    for name in laps:
        add_loop(name)
    for name, node in others.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder


@pytest.mark.parametrize("slow", [1.3, 17])
def test_two_live_branches_get_snapshots_and_run_no_node_twice(monkeypatch, scheduler, slow):
    # Nodes sleep in virtual time, which the turn's own clock does not see.
    monkeypatch.setattr(restarts, "_SHORTEST_WAIT", 0.15)
    store, ran = Counting(), []
    laps = {"a": 400, "b": int(400 / slow) if scheduler == "independent" else 400}
    builder = loops(ran, laps, {"a": 0.1, "b": slow / 10})

    async def main():
        await builder.compile(store, scheduler=scheduler).ainvoke({}, THREAD)
        return trio.current_time()

    took = in_virtual_time(main)
    assert sorted(ran) == [(name, lap) for name in laps for lap in range(laps[name])]
    assert took < 1.05 * max(40, laps["b"] * slow / 10)
    store.entries_read = 0
    assert builder.compile(store).get_state(THREAD).values == laps
    assert store.entries_read < 150


def test_an_open_interrupt_outlasts_restarts_with_its_answers_and_its_key():
    store, keys = MemoryStore(), []

    async def ask(state):
        keys.append(tercet.info().idempotency_key)
        return {"answer": interrupt("first") + interrupt("second")}

    app = loops([], {"a": 200}, {"a": 0}, ask=ask).compile(store)

    async def main():
        chunks = [each async for each in app.astream({}, THREAD, stream_mode="tasks")]
        assert sum(each["name"] == "ask" for each in chunks) == 2
        before = restarts_in(store)
        command = Command(resume="x", update={"a": 0}, goto="a")
        assert questions(await app.ainvoke(command, THREAD)) == ["second"]
        assert restarts_in(store) > before > 0
        return await app.ainvoke(Command(resume="y"), THREAD)

    assert trio.run(main) == {"a": 200, "answer": "xy"}
    assert (len(keys), len(set(keys))) == (3, 1)


def test_no_restart_forgets_the_task_that_an_interrupted_node_has_called(saver):
    booked = []

    @tercet.task
    async def book():
        booked.append(1)

    async def ask(state):
        await book()
        return {"answer": interrupt("?")}

    app = loops([], {"a": 200}, {"a": 0}, ask=ask).compile(saver)
    app.invoke({}, THREAD)
    assert app.invoke(Command(resume="y"), THREAD) == {"a": 200, "answer": "y"}
    assert booked == [1]


@pytest.mark.parametrize(("edges", "count"), [("sent > last", 0), ("sent > next > last", 1)])
def test_a_turn_does_not_restart_for_its_last_node(edges, count):
    store, builder = MemoryStore(), graph(edges)
    builder.add_edge("last", END).add_conditional_edges(START, routes(*[Send("sent", {})] * 90))
    assert builder.compile(store).invoke({}, THREAD)["log"][-2:] == edges.split(" > ")[-2:]
    assert restarts_in(store) == count


def test_a_restart_that_has_to_wait_in_vain_does_not_end_the_call(saver):
    async def ask(state):
        return {"answer": await tercet.ask("?")}

    app = loops([], {"a": 100}, {"a": 0}, ask=ask).compile(saver)
    assert app.invoke({}, THREAD)["a"] == 100


def test_a_clash_is_found_across_a_restart(eager, saver):
    async def late(state):
        return {"x": interrupt("?")}

    app = graph("> late, > early > b > c", late=late, early=lambda state: {"x": 1}).compile(saver)
    app.invoke({}, THREAD)
    assert restarts_in(saver.store)
    with pytest.raises(InvalidUpdateError, match="both wrote"):
        app.invoke(Command(resume=2), THREAD)


@pytest.mark.parametrize("last", [40, -1])
def test_a_slow_branch_is_checked_against_every_write_before_a_restart(eager, saver, last):
    async def quick(state):
        lap = state.get("x", 0) + 1
        return Command(update={"x": lap}, goto="quick" if lap < 50 else [])

    async def slow(lap):
        if lap == 1:
            interrupt("?")
        return {"x": last} if lap == 40 else Command(goto=Send("slow", lap + 1))

    builder = graph("> quick, slow", quick=quick, slow=slow)
    app = builder.add_conditional_edges(START, routes(Send("slow", 1))).compile(saver)
    app.invoke({}, THREAD)
    assert restarts_in(saver.store) > 10
    if last == 40:
        assert app.invoke(Command(resume=0), THREAD)["x"] == 40
    else:
        with pytest.raises(InvalidUpdateError, match="node 'quick' and node 'slow' both wrote"):
            app.invoke(Command(resume=0), THREAD)


def test_a_missed_join_is_found_across_a_restart(eager, saver):
    async def late(state):
        return Command(goto=interrupt("Where?"))

    app = graph("> late, > early > join > b > c", late=late).compile(saver)
    app.invoke({}, THREAD)
    assert restarts_in(saver.store)
    with pytest.raises(InvalidUpdateError, match="'join' would run a second time"):
        app.invoke(Command(resume="join"), THREAD)


def test_sends_keep_their_order_across_a_restart(eager, saver):
    async def work(number):
        return {"log": [interrupt("?") if number == 0 else number]}

    builder = graph("work, > a > b > c", work=work)
    builder.add_conditional_edges(START, routes(*(Send("work", n) for n in range(3))))
    app = builder.compile(saver)
    app.invoke({}, THREAD)
    assert restarts_in(saver.store)
    assert app.invoke(Command(resume=0), THREAD)["log"] == ["a", "b", "c", 0, 1, 2]


def test_an_answer_that_is_unread_at_a_restart_is_kept(eager, saver):
    async def twice(state):
        return {"log": [interrupt("?")]}

    app = graph("> a > after, > b", a=twice, b=asks("?")).compile(saver)
    asked = app.invoke({}, THREAD)["__interrupt__"]
    result = app.invoke(Command(resume={each.id: "!" for each in asked}), THREAD)
    assert sorted(result["log"]) == ["!", "!", "after"] and restarts_in(saver.store)


@pytest.mark.parametrize("seed", range(3))
def test_a_crash_among_restarts_repeats_no_finished_node(eager, seed, scheduler):
    tangle, recording = Tangle(seed, scheduler, asks=True), Recording()
    in_virtual_time(tangle.finish, tangle.compile(recording), {})
    assert restarts_in(recording)
    for store, text in list(recording.crashes())[::2]:
        earlier = set(tangle.executions)
        log = in_virtual_time(tangle.finish, tangle.compile(store), None)
        tangle.check(log)
        committed = {token for token in earlier if token in text}
        assert set(log) == committed | (tangle.executions.keys() - earlier)
        keys = collections.Counter(tangle.executions[token] for token in log)
        assert set(keys.values()) == {1}


def test_a_state_that_cannot_be_stored_goes_without_snapshots(eager, saver):
    class Kept(TypedDict):
        steps: Annotated[int, operator.add]
        live: Annotated[object, lambda old, new: anyio.to_thread]

    app = graph("> a", Kept, a=lambda state: {"steps": 1, "live": 1}).compile(saver)
    assert [app.invoke({}, THREAD)["steps"] for _ in range(3)] == [1, 2, 3]


def test_nodes_have_the_latest_call_s_config_after_a_restart(eager, saver):
    async def after(state, config):
        return {"log": [config["configurable"]["user"]]}

    app = graph("> ask > after > ask", ask=asks("?"), after=after).compile(saver)
    app.invoke({}, {"thread_id": "t", "user": "a"})
    for user in "bc":
        result = app.invoke(Command(resume=0), {"thread_id": "t", "user": user})
    assert result["log"] == [0, "b", 0, "c"] and restarts_in(saver.store)


def test_a_turn_that_has_restarted_can_be_forked_and_replayed(sqlite_url):
    builder = loops([], {"a": 200}, {"a": 0}, ask=lambda state: {"answer": interrupt("?")})
    app = builder.compile(sqlite_url)
    app.invoke({}, THREAD)
    (row,) = app.checkpointer.store.runs()
    tercet.replay(builder.compile(), row.id, store=sqlite_url)

    async def fork():
        async with tercet.open_client(sqlite_url) as client:
            return (await (await client.get(row.id)).fork()).id

    forked = trio.run(fork)
    key = app.checkpointer.store.get([forked])[forked].key
    for thread_id, answer in ((key.removeprefix("thread:"), "fork"), ("t", "own")):
        assert questions(builder.compile(sqlite_url).invoke(None, {"thread_id": thread_id})) == [
            "?"
        ]
        result = builder.compile(sqlite_url).invoke(
            Command(resume=answer), {"thread_id": thread_id}
        )
        assert result == {"a": 200, "answer": answer}
