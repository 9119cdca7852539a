"""A turn restarts while nodes and tools are in the calls of graphs, and nothing else shows it."""

import collections
from typing import TypedDict

import pytest
import trio

import tercet
from tercet._engine.run import loading
from tercet._engine.state.messages import RunDetail
from tercet._engine.state.summary import Outline
from tercet._journal.entries import unseal_all
from tercet.graph import END, START, Command, RetryPolicy, StateGraph, interrupt
from tercet.graph._threads import earlier_updates, load_turn, paused_calls, restarts, stored_state
from tercet.stores import MemoryStore
from tests.graph.support import THREAD, State, graph, questions
from tests.graph.test_handles import standing
from tests.graph.test_random import Recording
from tests.graph.test_restarts import journals, restarts_in
from tests.graph.tool_support import replies, tool_graph


@pytest.fixture(autouse=True)
def at_every_load(monkeypatch):
    monkeypatch.setattr(paused_calls, "_ENTRIES_BETWEEN_RESTARTS", 1)
    monkeypatch.setattr(loading, "_KEPT_BYTES_PER_ENTRY", 10**6)


@pytest.fixture
def effects():
    return []


@pytest.fixture
def effect(effects):
    @tercet.task
    async def effect(what):
        effects.append(what)
        return f"did {what}"

    return effect


def chat(effect, laps=3):
    """Each lap calls a task, and then asks with its result."""

    async def ask(state):
        return {"log": [interrupt(await effect(f"{state['x']}.{len(state['log'])}"))]}

    async def again(state):
        return "ask" if len(state["log"]) < laps else END

    return graph("> ask", ask=ask).add_conditional_edges("ask", again, ["ask", END]).compile()


async def converse(app, input):
    """Answer each question with its own text, one at a time."""
    result = await app.ainvoke(input, THREAD)
    while asked := result.get("__interrupt__"):
        result = await app.ainvoke(Command(resume={asked[0].id: asked[0].value}), THREAD)
    return result


def steps_of(store):
    (row,) = store.runs()
    return Outline(row.id, unseal_all(row.id, store.read(row.id, entries=0).entries)).steps


def busy_turn(store, effect):
    inner = chat(effect)

    @tercet.task
    async def refuse():
        await effect("refuse")
        raise ValueError

    async def call(state):
        tercet.emit("begun")
        before = [await effect("before"), state.get("x")]
        with pytest.raises(ValueError):
            await refuse()
        log = (await inner.ainvoke({"x": 1}))["log"]
        await tercet.send("done", None)
        return {"log": [*before, *log]}

    async def wait(state):
        seen = await effect(f"wait at {state['log']}")
        await tercet.wait_any("done", tercet.after(3600))
        return {"log": [seen]}

    async def write(state):
        return {"x": 7, "log": ["write"]}

    edges = "> call, > wait, > write > after"
    return graph(edges, call=call, wait=wait, write=write).compile(store, name="outer")


LOG = ["after", "did 1.0", "did 1.1", "did 1.2", "did before", "did wait at []", None, "write"]


def test_the_calls_and_states_of_unfinished_nodes_outlast_restarts(effect, effects):
    store = MemoryStore()
    app, deadlines = busy_turn(store, effect), set()
    result = app.invoke({}, THREAD)
    while asked := questions(result):
        deadlines.add(RunDetail.of(store.runs()[0]).until)
        result = app.invoke(Command(resume=asked[0]), THREAD)
    assert sorted(result["log"], key=lambda each: each or "e") == LOG
    assert sorted(effects) == ["1.0", "1.1", "1.2", "before", "refuse", "wait at []"]
    assert restarts_in(store) == 3
    assert len(deadlines) == 1 and None not in deadlines
    (row,) = store.runs()
    assert sum("begun" in text for _, text in store.read(row.id, emits=0).emits) == 1


def test_emits_from_before_a_restart_are_replaced_and_those_of_other_nodes_stand(effect):
    inner, store, runs = chat(effect), MemoryStore(), collections.Counter()

    def speaks(name, is_steady):
        async def node(state):
            runs[name] += 1
            tercet.emit(name if is_steady else f"{name} {runs[name]}")
            await inner.ainvoke({"x": name})

        return node

    nodes = {"a": speaks("a", True), "b": speaks("b", False), "c": speaks("c", True)}
    app = graph("> first > b, > a, > c", **nodes).compile(store)
    result = app.invoke({}, THREAD)
    turn = app.get_turn(THREAD)
    while asked := result.get("__interrupt__"):
        result = app.invoke(Command(resume={each.id: "yes" for each in asked}), THREAD)
    assert restarts_in(store) > 1 and runs["b"] > 2
    chunks = [each for each in turn.stream() if each.mode != "updates"]
    assert sorted(standing(chunks)) == ["a", f"b {runs['b']}", "c"]


@pytest.mark.slow
def test_a_crash_among_those_restarts_loses_and_repeats_nothing(effect, effects):
    recording = Recording()
    trio.run(converse, busy_turn(recording, effect), {})
    assert restarts_in(recording) == 3
    for store, text in recording.crashes():
        effects.clear()
        result = trio.run(converse, busy_turn(store, effect), None)
        assert sorted(result["log"], key=lambda each: each or "e") == LOG
        assert not [each for each in effects if f'"did {each}"' in text]


def test_two_tools_that_chat_keep_their_graphs_and_their_keys(effect, effects):
    inner, store, keys = chat(effect), MemoryStore(), collections.defaultdict(set)

    async def delegate(number: int) -> str:
        """Talk to a person."""
        keys[number].add(tercet.info().idempotency_key)
        return ", ".join((await inner.ainvoke({"x": number}))["log"])

    calls = [{"name": "delegate", "args": {"number": n}, "id": str(n)} for n in (1, 2)]
    asking = {"role": "assistant", "content": "", "tool_calls": calls}
    result = trio.run(converse, tool_graph("dict", delegate, saver=store), {"messages": [asking]})
    assert replies(result) == [f"did {n}.0, did {n}.1, did {n}.2" for n in (1, 2)]
    assert sorted(effects) == [f"{n}.{lap}" for n in (1, 2) for lap in range(3)]
    assert restarts_in(store) == 6
    assert [len(each) for each in keys.values()] == [1, 1]
    steps = steps_of(store)
    last = [each for each in steps if each.kind == "workflow"][-1]
    tool = steps[last.parent]
    assert [last.state, tool.state, steps[tool.parent].state] == ["completed"] * 3


def test_a_kept_call_still_holds_the_run_if_it_is_made_differently(effect, effects):
    inner, store, what = chat(effect), MemoryStore(), ["first"]

    async def call(state):
        await effect(what[0])
        return await inner.ainvoke({"x": 1})

    app = graph("> call", call=call).compile(store)
    app.invoke({}, THREAD)
    what[0] = "other"
    with pytest.raises(tercet.NondeterminismError, match="made a different call"):
        app.invoke(Command(resume=1), THREAD)
    assert restarts_in(store) == 1 and "other" not in effects


def test_a_node_that_fails_after_restarts_goes_on_from_its_calls(effect, effects):
    inner, store, errors = chat(effect), MemoryStore(), [OSError()]

    async def call(state):
        await effect("before")
        result = await inner.ainvoke({"x": 1})
        if errors:
            raise errors.pop()
        return result

    app = graph("> call", call=call).compile(store)
    with pytest.raises(OSError):
        trio.run(converse, app, {})
    assert app.invoke(None, THREAD)["log"] == ["did 1.0", "did 1.1", "did 1.2"]
    assert effects == ["before", "1.0", "1.1", "1.2"] and restarts_in(store) == 3


@pytest.mark.parametrize("obstacle", ["question", "child", "workflow", "size"])
def test_a_restart_keeps_the_other_calls_unless_they_are_too_large(
    monkeypatch, effect, effects, obstacle
):
    inner, store = chat(effect), MemoryStore()
    monkeypatch.setattr(loading, "_KEPT_BYTES_PER_ENTRY", 2000)

    @tercet.workflow
    async def waits():
        await effect("in a workflow")
        await tercet.wait_for("never")

    @tercet.task
    async def large():
        return "x" * 100_000

    async def other():
        if obstacle == "size":
            await large()
        elif obstacle == "child":
            await tercet.spawn(waits, detach=True)
        await (waits() if obstacle == "workflow" else tercet.wait_for("never"))

    async def call(state):
        beside = tercet.ask("other") if obstacle == "question" else other()
        return await tercet.race(inner.ainvoke({"x": 1}), beside)

    app = graph("> call", call=call).compile(store)
    result = app.invoke({}, THREAD)
    for _ in range(3):
        (asked,) = [each for each in result["__interrupt__"] if each.value != "other"]
        result = app.invoke(Command(resume={asked.id: 0}), THREAD)
    assert result["log"] == [0, 0, 0]
    assert restarts_in(store) == (0 if obstacle == "size" else 3)
    assert len(set(effects)) == len(effects)
    assert journals(store).count("x" * 100_000) <= 1


def beside_a_chat(store, effect, other, **options):
    """Answer the chat, with a restart each time. Returns the graph, which has yet to end."""
    inner = chat(effect)

    async def call(state):
        await inner.ainvoke({"x": 1})

    builder = graph("> call", call=call)
    add = builder.add_subgraph if "spawn" in options else builder.add_node
    app = add("other", other, **options).add_edge(START, "other").compile(store)
    result, ids = app.invoke({}, THREAD), set()
    for _ in range(3):
        asked = {each.value == "other": each.id for each in result["__interrupt__"]}
        ids.add(asked[True])
        result = app.invoke(Command(resume={asked[False]: 0}), THREAD)
    assert len(ids) == 1 and questions(result) == ["other"]
    assert restarts_in_turn(store) == 3
    return app


def restarts_in_turn(store):
    (row,) = store.runs(key="thread:t")
    return sum('["created"' in text for _, text in store.read(row.id, entries=1).entries)


@pytest.mark.parametrize("kind", ["ask", "workflow", "graph", "child"])
def test_what_another_node_is_in_the_middle_of_outlasts_restarts(effect, effects, kind):
    @tercet.workflow
    async def asking():
        return [await effect("once"), await tercet.ask("other")]

    @tercet.workflow
    async def waiting():
        return [await effect("once"), *await tercet.wait_for("answer")]

    async def early(state):
        return {"log": [await effect("once")]}

    async def late(state):
        return {"log": [interrupt("other")]}

    two_branches = graph("> early, > late", early=early, late=late).compile()

    async def other(state):
        if kind == "child":
            child = await tercet.spawn(waiting)
            await child.send("answer", await tercet.ask("other"))
            return {"log": await child.result()}
        if kind == "ask":
            return {"log": [await effect("once"), await tercet.ask("other")]}
        return await two_branches.ainvoke({}) if kind == "graph" else {"log": await asking()}

    app = beside_a_chat(MemoryStore(), effect, other)
    assert app.invoke(Command(resume="yes"), THREAD)["log"] == ["did once", "yes"]
    assert effects.count("once") == 1


@pytest.mark.slow
def test_a_crash_among_restarts_that_keep_workflows_and_graphs_repeats_nothing(effect, effects):
    inner = chat(effect)

    @tercet.workflow
    async def waiting():
        return [await effect("in the workflow"), *await tercet.wait_for("done")]

    async def middle(state):
        await effect("in the middle")
        return await inner.ainvoke({"x": 1})

    async def other(state):
        return {"log": await waiting()}

    called = graph("> middle", middle=middle).compile()

    async def call(state):
        result = await called.ainvoke({})
        await tercet.send("done", "sent")
        return result

    builder, recording = graph("> call, > other", call=call, other=other), Recording()
    log = trio.run(converse, builder.compile(recording), {})["log"]
    assert log == ["did 1.0", "did 1.1", "did 1.2", "did in the workflow", "sent"]
    assert restarts_in(recording) == 3
    for store, text in recording.crashes():
        effects.clear()
        assert trio.run(converse, builder.compile(store), None)["log"] == log
        assert not [each for each in effects if f'"did {each}"' in text]


def test_a_child_that_has_outlasted_restarts_ends_with_its_turn(effect):
    @tercet.workflow
    async def waiting():
        await tercet.wait_for("never")

    async def other(state):
        await tercet.spawn(waiting, run_id="child")
        await tercet.ask("other")

    store = MemoryStore()
    app = beside_a_chat(store, effect, other)

    def is_cancelled():
        page = store.read("child", messages=0)
        return page.row.status == "cancelled" or any("cancel" in it for _, it in page.messages)

    assert not is_cancelled()
    app.invoke(Command(resume="yes"), THREAD)
    assert is_cancelled()


def test_a_spawned_subgraph_outlasts_restarts_and_can_then_be_retried(effect, effects):
    errors = [OSError()]

    async def early(state):
        return {"log": [await effect("once")]}

    async def late(state):
        answer = interrupt("other")
        if errors:
            raise errors.pop()
        return {"log": [answer]}

    other = graph("> early > late", early=early, late=late).compile(name="other")
    app = beside_a_chat(MemoryStore(), effect, other, spawn=True)
    with pytest.raises(OSError):
        app.invoke(Command(resume="yes"), THREAD)
    assert app.invoke(None, THREAD)["log"] == ["did once", "yes"]
    assert effects.count("once") == 1


@pytest.mark.parametrize("kind", ["one policy", "two policies", "subgraph"])
def test_the_count_of_a_nodes_attempts_outlasts_restarts(effect, kind):
    failures = []

    async def other(state):
        if len(failures) == 1:
            await tercet.ask("other")
        failures.append(1)
        raise OSError

    policy = RetryPolicy(initial_interval=0, max_attempts=3, retry_on=OSError)
    node = graph("> other", other=other).compile() if kind == "subgraph" else other
    policies = [policy] * (2 if kind == "two policies" else 1)
    app = beside_a_chat(MemoryStore(), effect, node, retry_policy=policies)
    with pytest.raises(OSError):
        app.invoke(Command(resume="yes"), THREAD)
    assert len(failures) == 3


@pytest.mark.parametrize("middle", ["call", "subgraph"])
def test_a_new_process_reads_nested_calls_from_a_snapshot(monkeypatch, effect, effects, middle):
    monkeypatch.setattr(load_turn, "_MIN_BYTES_BEFORE_SNAPSHOT", 1)
    monkeypatch.setattr(load_turn, "_JOURNAL_TO_STATE_RATIO", 0.01)
    store = MemoryStore()

    def calling(inner, name):
        async def call(state):
            await effect(name)
            return await inner.ainvoke({"x": 1})

        return call

    def build():
        inner = chat(effect) if middle == "subgraph" else calling(chat(effect), "middle")
        outer = calling(graph("> middle", middle=inner).compile(), "outer")
        return graph("> outer", outer=outer).compile(store)

    result, said = build().invoke({}, THREAD), []
    while asked := questions(result):
        state = build().get_state(THREAD, subgraphs=True).tasks[0].state.tasks[0].state
        assert (state.values["log"], state.interrupts[0].value) == (said, asked[0])
        said.append(asked[0])
        result = build().invoke(Command(resume=asked[0]), THREAD)
    assert result["log"] == ["did 1.0", "did 1.1", "did 1.2"]
    assert len(set(effects)) == len(effects)
    assert restarts_in(store) == journals(store).count('"called":') == 3


def busy_graph(store, effect, place):
    """The graph of `busy_turn`, in a node's call or in a child run."""
    inner = busy_turn(None, effect)

    async def call(state):
        return await inner.ainvoke({})

    builder = StateGraph(State).add_edge(START, "inner")
    if place == "call":
        return builder.add_node("inner", call).compile(store, name="top")
    return builder.add_subgraph("inner", inner, spawn=True).compile(store, name="top")


@pytest.mark.parametrize("place", ["call", "child"])
def test_a_nested_graph_with_several_live_nodes_goes_on_from_its_pause(effect, effects, place):
    store = MemoryStore()
    result = busy_graph(store, effect, place).invoke({}, THREAD)
    while asked := questions(result):
        result = busy_graph(store, effect, place).invoke(Command(resume=asked[0]), THREAD)
    assert sorted(result["log"], key=lambda each: each or "e") == LOG
    assert sorted(effects) == ["1.0", "1.1", "1.2", "before", "refuse", "wait at []"]
    assert restarts_in(store) == 3
    # The last restart has kept no entry of either graph's machine.
    for row in store.runs():
        assert '"started"' not in store.read(row.id, entries=RunDetail.of(row).start).entries[0][1]


@pytest.mark.slow
@pytest.mark.parametrize("place", ["call", "child"])
def test_a_crash_among_the_restarts_of_such_a_graph_repeats_nothing(effect, effects, place):
    recording = Recording()
    trio.run(converse, busy_graph(recording, effect, place), {})
    for store, text in recording.crashes():
        effects.clear()
        result = trio.run(converse, busy_graph(store, effect, place), None)
        assert sorted(result["log"], key=lambda each: each or "e") == LOG
        assert not [each for each in effects if f'"did {each}"' in text]


@pytest.mark.sampled("then")
@pytest.mark.parametrize("then", ["answer", "warm", "cancel", "fork"])
@pytest.mark.parametrize("place", ["subgraph", "hidden", "child", "call"])
def test_the_updates_of_a_long_subgraph_reach_its_parent_in_order(monkeypatch, place, then):
    monkeypatch.setattr(restarts, "_STEPS_BETWEEN_RESTARTS", 2)
    monkeypatch.setattr(load_turn, "_MIN_BYTES_BEFORE_SNAPSHOT", 1)
    monkeypatch.setattr(load_turn, "_JOURNAL_TO_STATE_RATIO", 0.01)
    for module in (earlier_updates, stored_state):
        monkeypatch.setattr(module, "MOST_KEPT", 2)
    if (place, then) == ("child", "fork"):
        then = "answer"  # A turn with a live child cannot be forked.

    class Forgetful(TypedDict):
        log: list
        x: int

    async def ask(state):
        return {"log": [answer := interrupt("?")], "x": answer}

    def build():
        builder = graph("> ask", Forgetful, ask=ask)
        builder.add_conditional_edges("ask", lambda s: "ask" if s["x"] < 9 else END, ["ask", END])
        inner = builder.compile(False if place == "hidden" else None, name="inner")
        outer = StateGraph(State).add_subgraph("inner", inner, spawn=place == "child")
        outer.add_edge(START, "inner")
        if place == "call":
            called = outer.compile()
            outer = graph("> call", call=lambda state: called.invoke({}))
        return outer.compile(store, name="outer")

    store, config = MemoryStore(), THREAD
    app = build()
    app.invoke({}, config)
    for number in range(10):
        if number == 8 and then == "cancel":
            app.cancel(config)
            app.invoke(None, config)
        elif number == 8 and then == "fork":
            with tercet.connect(store) as client:
                fork = client.get(store.runs()[0].id).fork()
            config = {"thread_id": fork.key.removeprefix("thread:")}
        result = (app if then == "warm" else build()).invoke(Command(resume=number), config)
    assert result == {"log": [*range(10)], "x": 9}
    assert stored_state.EARLIER in journals(store)
    tercet.replay(
        build(), store.runs(key=f"thread:{config.get('thread_id', 't')}")[0].id, store=store
    )


def test_a_worker_restarts_the_turn_too_which_can_then_be_replayed_and_forked(effect, effects):
    store = MemoryStore()
    app = busy_turn(store, effect)
    app.invoke({}, THREAD)
    (row,) = store.runs()

    async def answer_and_fork():
        async with tercet.open_engine(store, [app]) as engine:
            run = await engine.get(row.id)
            (question,) = await run.questions()
            await run.answer(question.id, question.payload)
            await run.wait_idle()
        assert restarts_in(store) == 1
        async with tercet.open_client(store) as client:
            return (await (await client.get(row.id)).fork()).key

    key = trio.run(answer_and_fork)
    tercet.replay(app, row.id, store=store)
    for thread_id in (key.removeprefix("thread:"), "t"):
        config = {"thread_id": thread_id}
        assert questions(app.invoke(None, config)) == ["did 1.1"]
        app.invoke(Command(resume="did 1.1"), config)
        result = app.invoke(Command(resume="did 1.2"), config)
        assert sorted(result["log"], key=lambda each: each or "e") == LOG
    assert sorted(effects) == ["1.0", "1.1", "1.2", "1.2", "before", "refuse", "wait at []"]
