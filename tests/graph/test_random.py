"""Seeded random graphs: joins start on time and never deadlock, and a crash repeats nothing."""

import collections
import contextlib
import itertools
import random
import re

import pytest
import trio
import trio.testing

import tercet
from tercet.graph import END, START, Command, Send, StateGraph, interrupt
from tercet.graph._threads.stored import StoredThread
from tercet.graph._threads.stored_state import dump_state
from tercet.stores import MemoryStore
from tercet.stores._protocol import LIVE, Append, Retire
from tests.graph.support import THREAD, State

SEEDS = 15


def in_virtual_time(function, *args):
    return trio.run(function, *args, clock=trio.testing.MockClock(autojump_threshold=0))


class Nested:
    """A graph of nested sequences, forks, choices and loops, and when each node should start."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.builder = StateGraph(State)
        self.started, self.ideal = [], []
        self._names = (f"n{number}" for number in itertools.count())
        first, _, self.simulate = self.block(3)
        self.builder.add_edge(START, first)

    def node(self):
        name, seconds = next(self._names), self.rng.randint(1, 9)

        async def node(state):
            self.started.append((name, trio.current_time()))
            await trio.sleep(seconds)

        def simulate(now):
            self.ideal.append((name, now))
            return now + seconds

        self.builder.add_node(name, node)
        return name, name, simulate

    def block(self, depth):
        kind = self.rng.choice(["sequence", "fork", "fork", "choice", "loop"])
        if not depth or self.rng.random() < 0.15:
            return self.node()
        (head, _, run_head), (tail, _, run_tail) = self.node(), self.node()
        parts = [
            self.block(depth - 1)
            for _ in range(self.rng.randint(2, 3) if kind in ("fork", "choice") else 1)
        ]
        for first, last, _ in parts:
            if kind != "choice":
                self.builder.add_edge(head, first)
            self.builder.add_edge(last, tail)
        taken = [self.rng.choice(parts)] if kind == "choice" else parts
        if kind == "choice":
            self.builder.add_conditional_edges(head, lambda s: taken[0][0], [p[0] for p in parts])

        def once(now):
            now = run_head(now)
            return run_tail(max([run(now) for _, _, run in taken]))

        if kind != "loop":
            return head, tail, once
        out, _, run_out = self.node()
        laps = itertools.cycle([head, out])
        self.builder.add_conditional_edges(tail, lambda state: next(laps), [head, out])
        return head, out, lambda now: run_out(once(once(now)))


def test_every_node_of_a_nested_graph_starts_at_its_ideal_time():
    for seed in range(60):
        nested = Nested(seed)
        nested.simulate(0)
        in_virtual_time(nested.builder.compile().ainvoke, {})
        assert sorted(nested.started) == sorted(nested.ideal), seed


class Tangle:
    """Any edges at all, cycles included. Each execution logs a token of its own.

    Routes that lead backwards depend on the state alone, and dry up as the log grows.
    """

    def __init__(self, seed, scheduler, asks=False):
        rng = random.Random(seed)
        self.executions = {}
        #: The numbers of the executions that are to fail, and the tokens of those that returned.
        self.failing, self.returned = set(), set()
        self.names = [f"n{number}" for number in range(rng.randint(3, 6))]
        self.builder = builder = StateGraph(State)
        self.scheduler, self.follows = scheduler, collections.defaultdict(set)
        extras = [{}, {}, {}, {"defer": True}]
        if scheduler == "independent":
            extras += [{"join": "any"}, {"locks": ["x"]}]
        for index, name in enumerate(self.names):
            node = self.node(name, rng.randint(0, 3), asks and rng.random() < 0.2)
            if rng.random() < 0.15:
                node = StateGraph(State).add_node("in", node).add_edge(START, "in").compile()
            builder.add_node(name, node, **rng.choice(extras))
            later = self.names[index + 1 :]
            for target in rng.sample(later, min(len(later), rng.randint(0, 2))):
                builder.add_edge(name, target)
                self.follows[name].add(target)
            if rng.random() < 0.6:
                paths = rng.sample(self.names, 2)
                builder.add_conditional_edges(name, self.router(rng.random(), paths), [*paths, END])
            if index >= 2 and rng.random() < 0.3:
                builder.add_edge(rng.sample(self.names[:index], 2), name)
        for name in rng.sample(self.names[:3], 2):
            builder.add_edge(START, name)
            self.follows[START].add(name)

    def node(self, name, seconds, asks):
        async def node(state):
            if asks:
                interrupt(name)
            token = f"<{name}#{len(self.executions)}>"
            self.executions[token] = tercet.info().idempotency_key
            fails = len(self.executions) in self.failing
            await trio.sleep(seconds)
            if fails:
                raise ConnectionError(token)
            self.returned.add(token)
            return {"log": [token]}

        return node

    def router(self, salt, paths):
        def route(state):
            rng = random.Random(salt + len(state["log"]))
            if len(state["log"]) > 5:
                return END
            return rng.choice([paths, paths[0], [Send(paths[1], {})] * 2, END])

        return route

    def compile(self, store=None):
        return self.builder.compile(store, scheduler=self.scheduler)

    async def finish(self, app, input):
        result = await app.ainvoke(input, THREAD)
        while asked := result.get("__interrupt__"):
            result = await app.ainvoke(Command(resume={each.id: 1 for each in asked}), THREAD)
        return result["log"]

    def check(self, log):
        """No update is doubled, and every plain edge was followed."""
        assert len(set(log)) == len(log)
        ran = {token[1:].split("#")[0] for token in log}
        assert all(self.follows[name] <= ran for name in {START, *ran})


def test_no_graph_deadlocks_on_a_join(scheduler):
    for seed in range(120):
        tangle = Tangle(seed, scheduler)
        store = MemoryStore() if seed % 8 == 0 else None
        app = tangle.compile(store)
        log = in_virtual_time(tangle.finish, app, {})
        tangle.check(log)
        assert sorted(log) == sorted(tangle.executions), seed
        if store is not None:
            # A node left waiting would still be listed here.
            state = tangle.compile(store).get_state(THREAD)
            assert (state.next, state.values["log"]) == ((), log), seed


def test_failures_lose_no_finished_node(scheduler):
    async def persist(tangle, app):
        for input in ({}, None, None, None):
            with contextlib.suppress(ConnectionError):
                return await tangle.finish(app, input)

    for seed in range(SEEDS):
        tangle = Tangle(seed, scheduler, asks=True)
        tangle.failing = set(random.Random(seed).sample(range(1, 8), 3))
        log = in_virtual_time(persist, tangle, tangle.compile(MemoryStore()))
        tangle.check(log)
        assert set(log) == tangle.returned, seed


def test_a_thread_stays_readable_and_can_finish_whatever_its_user_does(scheduler):
    async def meddle(seed):
        rng, tangle, store = random.Random(seed), Tangle(seed, scheduler, asks=True), MemoryStore()
        stops = {"interrupt_before": tangle.names[1:2], "interrupt_after": tangle.names[2:3]}
        app = tangle.builder.compile(store, scheduler=scheduler, **stops)
        await app.ainvoke({}, THREAD)
        for number in range(6):
            node = rng.choice(tangle.names)
            past = rng.choice([each.config async for each in app.aget_state_history(THREAD)])
            call, *args = rng.choice(
                [
                    (app.aupdate_state, THREAD, {"log": [number]}, node),
                    (app.ainvoke, Command(goto=node), THREAD),
                    (app.ainvoke, None, past),
                    (app.ainvoke, None, THREAD),
                    (app.ainvoke, {}, THREAD),
                ]
            )
            await call(*args)
            assert await app.aget_state(THREAD) == await tangle.compile(store).aget_state(THREAD)
        while (await app.aget_state(THREAD)).next:
            log = await tangle.finish(app, None)
            assert len(set(log)) == len(log)
        assert not store.runs(statuses=LIVE)

    for seed in range(SEEDS // 3):
        in_virtual_time(meddle, seed)


def test_a_turn_leaves_in_memory_the_state_that_a_reader_finds(scheduler):
    def known(app, store):
        state = StoredThread(app._graph, store, THREAD).latest().thread_state
        return dump_state(app._graph, state, ""), state.turn, state.rules

    async def converse(seed):
        tangle, store = Tangle(seed, scheduler), Recording()
        app = tangle.compile(store)
        for number in range(4):
            await app.ainvoke({"x": number}, THREAD | {"metadata": {"number": number}})
            store.pages_read = 0
            remembered = known(app, store)
            from_memory.append(not store.pages_read)
            assert remembered == known(tangle.compile(store), store), seed

    from_memory = []
    for seed in range(SEEDS):
        in_virtual_time(converse, seed)
    assert sum(from_memory) > len(from_memory) / 3


class Recording(MemoryStore):
    def __init__(self):
        super().__init__()
        self.calls, self.pages_read = [], 0

    def read(self, *args, **options):
        self.pages_read += 1
        return super().read(*args, **options)

    def write(self, batches, *, wait=True):
        self.calls.append(("write", batches))
        return super().write(batches)

    def claim(self, *args):
        claimed = super().claim(*args)
        if claimed.rows:
            self.calls.append(("claim", *args))
        return claimed

    def crashes(self):
        """For each commit: the store as a crash right after it leaves it, and the text in it."""
        text = ""
        for count, (method, batches, *_) in enumerate(self.calls, 1):
            appends = (
                [o for b in batches for o in b if type(o) is Append] if method == "write" else []
            )
            if appends:
                text += "".join(entry for each in appends for entry in each.entries)
                store = MemoryStore()
                for method, *args in self.calls[:count]:
                    getattr(store, method)(*args)
                store.write([[Retire(row.owner)] for row in store.runs() if row.owner])
                yield store, text


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.sampled("seed")
def test_a_crash_after_any_commit_repeats_no_finished_node(seed, scheduler):
    tangle, recording = Tangle(seed, scheduler, asks=True), Recording()
    in_virtual_time(tangle.finish, tangle.compile(recording), {})
    crashes = list(recording.crashes())
    assert len(crashes) >= 3
    for store, text in crashes:
        committed = set(re.findall(r"<n\d#\d+>", text))
        earlier = set(tangle.executions)
        app = tangle.compile(store)
        log = in_virtual_time(tangle.finish, app, None)
        tangle.check(log)
        repeated = tangle.executions.keys() - earlier
        assert set(log) == committed | repeated
        keys = [tangle.executions[token] for token in log]
        assert len(set(keys)) == len(keys)
        assert app.get_state(THREAD).next == ()


def test_a_crash_around_a_restart_repeats_no_finished_node(scheduler):
    seen = []

    async def count(state):
        seen.append(state["x"])
        return {"x": state["x"] + 1}

    builder = StateGraph(State).add_node(count).add_edge(START, "count")
    builder.add_conditional_edges("count", lambda state: "count" if state["x"] < 95 else END)
    recording = Recording()
    builder.compile(recording, scheduler=scheduler).invoke({"x": 0}, THREAD)
    crashes = list(recording.crashes())
    restart = next(index for index, (_, text) in enumerate(crashes) if "restart" in text)
    for store, text in crashes[restart - 1 : restart + 4]:
        seen.clear()
        assert builder.compile(store, scheduler=scheduler).invoke(None, THREAD)["x"] == 95
        assert seen == list(range(text.count('"returned"'), 95))
