"""Seeded random graphs, and random things to do with them. Like a program, this runs on both."""

import collections
import operator
import random
import zlib
from typing import Annotated, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError, InvalidUpdateError
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send, interrupt

from tests.compat.marks import thread, without_task_ids


class State(TypedDict):
    log: Annotated[list[str], operator.add]
    facts: Annotated[dict[str, int], operator.or_]
    latest: str


def mix(*parts):
    return zlib.crc32(repr(parts).encode())


def tangle(rng, asks):
    """Any edges at all. Each node logs a digest of all that it saw, so any wrong read shows."""
    names = rng.sample("abcdefgh", rng.randint(2, 6))
    builder = StateGraph(State)

    def choose(name, targets, state):
        seen = mix(name, state["log"])
        if len(state["log"]) > 9:
            return []
        chosen = [each for each in targets if mix(seen, each) % 3]
        sent = [each for each in chosen if mix(seen, each) % 5 == 0]
        plain = [each for each in chosen if each not in sent]
        return plain + [
            Send(each, {"log": [*state["log"], str(n)]}) for each in sent for n in (1, 0)
        ]

    def node(name, kind, targets):
        def run(state):
            entry = f"{name}{mix(state['log'], state.get('latest')) % 100}"
            if kind == "asks":
                entry += interrupt(entry)
            update = {"log": [entry]} | ({"latest": entry} if kind == "sets" else {})
            if kind == "goes":
                return Command(update=update, goto=choose(name, targets, state))
            return None if kind == "idle" else update

        return run

    def router(name, targets):
        return lambda state: choose(name, targets, state) or END

    # `differences.py` has clashing writes beside an interrupt.
    rare = "asks" if asks and rng.random() < 0.6 else "sets"
    for index, name in enumerate(names):
        kind = rng.choice(["logs"] * 4 + ["goes", "goes", "idle", rare, rare])
        targets = rng.sample(names, 2)
        builder.add_node(name, node(name, kind, targets), defer=rng.random() < 0.12)
        # Plain edges seldom go back, since such a loop ends only at the recursion limit.
        later = names if rng.random() < 0.04 else names[index + 1 :]
        for target in rng.sample(later, min(len(later), rng.choice([0, 1, 1, 2]))):
            builder.add_edge(name, target)
        if kind not in ("goes", "idle") and rng.random() < 0.35:
            builder.add_conditional_edges(name, router(name, targets))
        if index > 1 and rng.random() < 0.25:
            builder.add_edge(rng.sample(names[:index], 2), name)
    for name in names[: rng.choice([1, 1, 2])]:
        builder.add_edge(START, name)
    return builder, names


def streamed(app, given, config):
    """The chunks step by step. Those of one step race in both libraries, so they are sorted."""
    steps = [[]]
    try:
        # With its default durability LangGraph may save a join's state a step late.
        saving = {"durability": "sync"} if app.checkpointer else {}
        for mode, data in app.stream(given, config, stream_mode=["values", "updates"], **saving):
            if "__interrupt__" in data:
                asked = [each.value for each in data["__interrupt__"]]
                steps[-1].append((mode, {**data, "__interrupt__": asked}))
            elif mode == "values":
                steps += [[(mode, data)], []]
            else:
                steps[-1].append((mode, data))
    except (GraphRecursionError, InvalidUpdateError) as error:
        # Which nodes of a failing step get to report is a race too.
        steps[-1] = [("error", type(error).__name__)]
    return [sorted(step, key=repr) for step in steps if step]


def one_call(seed):
    builder, _ = tangle(random.Random(seed), asks=0)
    yield streamed(builder.compile(), {"log": ["in"]}, {"recursion_limit": 12})


def a_thread(seed):
    """Turns, breakpoints and interrupts, with the state after each call."""
    yield from _converse(random.Random(seed), edits=False)


def a_thread_with_edits_and_forks(seed):
    yield from _converse(random.Random(seed), edits=True)


def _converse(rng, edits):
    builder, names = tangle(rng, asks=1)
    stops = {
        kind: [rng.choice(names)]
        for kind in ("interrupt_before", "interrupt_after")
        if rng.random() < 0.3
    }
    app = builder.compile(InMemorySaver(), **stops).with_config(recursion_limit=12)
    shown = without_task_ids if edits else list
    given, config = {"log": ["in"]}, thread()
    for turn in range(4):
        chunks = streamed(app, given, config)
        yield chunks
        if chunks and chunks[-1][0][0] == "error":
            return
        config = thread()
        yield shown([app.get_state(config)])
        action = rng.choice(["edit", "fork", None]) if edits else None
        # `differences.py` has the edit of a paused node, and the fork of the newest checkpoint.
        if action == "edit" and not app.get_state(config).interrupts:
            app.update_state(config, {"log": [f"edit{turn}"]}, as_node=rng.choice(names))
            yield shown([app.get_state(config)])
        state = app.get_state(config)
        if action == "fork":
            given, config = None, rng.choice(list(app.get_state_history(config))[1:]).config
        elif state.interrupts:
            given = Command(resume={each.id: f"!{turn}" for each in state.interrupts})
        else:
            given = None if state.next else {"log": [f"in{turn}"]}
    yield shown(app.get_state_history(thread()))


def structured(seed):
    """Nested chains, forks, choices, maps and loops. A node reads only what its ancestors wrote."""
    rng = random.Random(seed)
    builder, runs = StateGraph(State), collections.Counter()
    numbers = iter(range(1000))

    def add(reads, laps=False):
        name = f"n{next(numbers)}"

        def run(state):
            runs[name] += 1
            facts = state["facts"]
            value = facts.get(name, 0) + 1 if laps else mix(name, [facts.get(r) for r in reads])
            return {"facts": {name: value}, "log": [f"{name}:{value}"]}

        builder.add_node(name, run)
        return name

    def block(depth, reads):
        """Gives its first node and its last."""
        kind = rng.choice(["chain", "fork", "fork", "choice", "map", "loop"]) if depth else "node"
        first = add(reads)
        if kind == "node":
            return first, first
        if kind == "map":
            worker, width = f"w{next(numbers)}", rng.randint(1, 4)
            builder.add_node(worker, lambda arg: {"facts": {f"{worker}.{arg[0]}": mix(arg)}})
            builder.add_conditional_edges(
                first,
                lambda s: [Send(worker, [n, s["facts"][first]]) for n in range(width)],
                [worker],
            )
            last = add([f"{worker}.{n}" for n in range(width)])
            builder.add_edge(worker, last)
            return first, last
        count = 1 if kind in ("chain", "loop") else rng.randint(2, 3)
        heads, tails = zip(
            *(block(rng.randrange(depth), [first]) for _ in range(count)), strict=True
        )
        last = add(tails)
        if kind == "choice":
            builder.add_conditional_edges(
                first, lambda s: heads[s["facts"][first] % count], list(heads)
            )
        else:
            for head in heads:
                builder.add_edge(first, head)
        for source in [list(tails)] if kind == "fork" else tails:
            builder.add_edge(source, last)
        if kind == "loop":
            counter, after = add([], laps=True), add([last])
            builder.add_edge(last, counter)
            builder.add_conditional_edges(
                counter, lambda s: first if s["facts"][counter] % 2 else after, [first, after]
            )
            return first, after
        return first, last

    builder.add_edge(START, block(3, ["given"])[0])
    app = builder.compile(InMemorySaver() if seed % 2 else None)
    result = app.invoke({"facts": {"given": seed}}, thread())
    yield result["facts"], sorted(result["log"]), runs
