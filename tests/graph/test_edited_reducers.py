"""A thread keeps what its reducers computed, whatever becomes of them."""

import collections
import contextlib
import copy
import dataclasses
import operator
import random
from typing import Annotated, TypedDict

import pytest

import tercet
from tercet._journal import codec
from tercet.graph import Command, Overwrite, Send, StateGraph, interrupt
from tercet.graph._model.patches import patch_for, patched
from tercet.graph._model.sameness import same
from tests.graph.support import until
from tests.graph.test_restarts import journals

THREAD = {"configurable": {"thread_id": "1"}}


def state_with(reducer, kind=int):
    return TypedDict("State", {"total": Annotated[kind, reducer] if reducer else kind})


def writing(saver, scheduler, reducer, kind=int):
    graph = StateGraph(state_with(reducer, kind)).add_node("idle", lambda state: None)
    return graph.set_entry("idle").compile(saver, scheduler=scheduler)


def totals(app):
    return [each.values.get("total") for each in app.get_state_history(THREAD)]


@pytest.mark.parametrize(
    ("before", "after", "kept", "then"),
    [
        (operator.add, max, 8, 8),
        (max, operator.add, 5, 6),
        (operator.add, None, 8, 1),
        (None, operator.add, 3, 4),
    ],
)
def test_an_edited_reducer_affects_only_later_updates(saver, scheduler, before, after, kept, then):
    old = writing(saver, scheduler, before)
    for number in (5, 3):
        old.invoke({"total": number}, THREAD)
    new = writing(saver, scheduler, after)
    assert new.get_state(THREAD).values == {"total": kept}
    # The first checkpoint is from before any update.
    assert totals(new)[:-1] == totals(old)[:-1]
    assert new.invoke({"total": 1}, THREAD) == {"total": then}


def test_a_key_that_gains_a_reducer_keeps_its_list(saver, scheduler):
    for word in "ab":
        writing(saver, scheduler, None, list).invoke({"total": [word]}, THREAD)
    new = writing(saver, scheduler, operator.add, list)
    assert new.invoke({"total": ["c"]}, THREAD) == {"total": ["b", "c"]}


def test_the_reducer_of_a_whole_state_may_be_edited(saver):
    def build(reducer):
        graph = StateGraph(reducer=reducer).add_node("idle", lambda state: None)
        return graph.set_entry("idle").compile(saver)

    def counting(state, update):
        return {"count": state.get("count", 0) + 1, **update}

    for key in "ab":
        last = build(counting).invoke({key: key}, THREAD)
    assert last == {"count": 2, "b": "b"}
    assert build(operator.or_).get_state(THREAD).values == last


@pytest.mark.parametrize("place", ["root", "subgraph", "spawned", "called"])
def test_a_paused_turn_goes_on_from_what_it_had(saver, scheduler, place):
    def build(reducer):
        def ask(state):
            seen.append(state["total"])
            return {"total": interrupt("More?")}

        def fan_out(state):
            return [Send("write", number) for number in (5, 3)]

        graph = StateGraph(state_with(reducer)).add_node("write", lambda number: {"total": number})
        graph.add_node(ask).add_edge("write", "ask").add_conditional_edges("__start__", fan_out)
        if place == "root":
            return graph.compile(saver, scheduler=scheduler)
        inner, outer = graph.compile(scheduler=scheduler), StateGraph(state_with(None))
        if place == "called":
            outer.add_node("inner", lambda state: inner.invoke({}))
        else:
            outer.add_subgraph("inner", inner, spawn=place == "spawned")
        return outer.set_entry("inner").compile(saver, scheduler=scheduler)

    seen = []
    build(operator.add).invoke({}, THREAD)
    assert build(operator.sub).invoke(Command(resume=1), THREAD) == {"total": 7}
    assert seen == [8, 8]


@pytest.mark.parametrize("place", ["root", "subgraph", "spawned", "called"])
@pytest.mark.parametrize("stop", ["interrupt", "ask", "failure"])
def test_updates_that_were_unfolded_keep_the_value_that_was_shown(saver, scheduler, place, stop):
    written = []

    def build(reducer):
        async def write(state):
            written.append(1)
            return {"total": 3}

        async def zzz(state):
            if stop != "failure":
                interrupt("?") if stop == "interrupt" else await tercet.ask("?")
            elif reducer is operator.add:
                await until(lambda: '{"total":3}' in journals(saver.store))
                raise OSError
            return {"total": 1}

        graph = StateGraph(state_with(reducer)).add_node(write).add_node(zzz)
        graph.add_edge("__start__", "write").add_edge("__start__", "zzz")
        if place != "root":
            inner = graph.compile(scheduler=scheduler)
            graph = StateGraph(state_with(None)).set_entry("inner")
            if place == "called":
                graph.add_node("inner", lambda state: inner.invoke(state))
            else:
                graph.add_subgraph("inner", inner, spawn=place == "spawned")
        return graph.compile(saver, scheduler=scheduler)

    def total(app):
        state = app.get_state(THREAD, subgraphs=True)
        return (state if place == "root" else state.tasks[0].state).values.get("total")

    app = build(operator.add)
    with pytest.raises(OSError) if stop == "failure" else contextlib.nullcontext():
        app.invoke({"total": 5}, THREAD)
    new = build(operator.sub)
    assert place == "spawned" or total(app) == total(new) == 8
    assert new.invoke(None if stop == "failure" else Command(resume=0), THREAD) == {"total": 7}
    assert build(None).get_state(THREAD).values == {"total": 7} and len(written) == 1


def test_an_update_that_comes_first_in_the_order_is_still_folded_first(saver, scheduler):
    def build(reducer):
        graph = StateGraph(state_with(reducer, str))
        graph.add_node("say", lambda word: {"total": word or interrupt("?")})
        graph.add_conditional_edges("__start__", lambda state: [Send("say", ""), Send("say", "c")])
        return graph.compile(saver, scheduler=scheduler)

    assert build(operator.add).invoke({"total": "a"}, THREAD)["total"] == "ac"
    assert build("{} {}".format).invoke(Command(resume="b"), THREAD) == {"total": "a b c"}


class Tally:
    def __init__(self, count):
        self.count, self.itself, self._cache = count, self, random.SystemRandom


def test_a_result_that_cannot_be_stored_is_checked(saver):
    def build(combine):
        def reducer(old, new):
            return [Tally(combine(old[0].count if old else 0, new))]

        return writing(saver, "independent", reducer, list)

    for number in (5, 3):
        build(operator.add).invoke({"total": number}, THREAD)
    assert totals(build(lambda left, right: right + left))[0][0].count == 8
    with pytest.raises(tercet.NondeterminismError, match="reducer of 'total' no longer gives"):
        totals(build(max))


@pytest.mark.parametrize("kind", [int, list])
def test_new_input_goes_on_from_the_unfolded_updates_as_they_were_shown(saver, kind):
    def build(reducer):
        graph = StateGraph(state_with(reducer, kind)).add_node("ask", lambda state: interrupt("?"))
        graph.add_node("write", lambda state: {"total": three}).add_edge("__start__", "ask")
        return graph.add_edge("__start__", "write").compile(saver)

    five, three = (5, 3) if kind is int else ([5], [3])
    build(operator.add).invoke({"total": five}, THREAD)
    new = build(None)
    assert new.invoke({}, THREAD)["total"] == three
    assert totals(new)[0] == five + three


def test_a_large_result_of_a_whole_states_reducer_is_checked(saver):
    def build(reducer):
        graph = StateGraph(reducer=reducer).add_node("idle", lambda state: None)
        return graph.set_entry("idle").compile(saver)

    def joining(state, update):
        return {"box": Box([*state.get("box", Box([])).items, update["line"]]), "count": len(state)}

    for number in range(6):
        last = build(joining).invoke({"line": f"{number:08}" * 250}, THREAD)
    assert next(build(joining).get_state_history(THREAD)).values == last
    with pytest.raises(tercet.NondeterminismError, match="reducer of 'box' no longer gives"):
        totals(build(operator.or_))


def test_readers_agree_with_a_reducer_that_is_not_repeatable(saver, scheduler):
    def keep_three(old, new):
        return sorted(old + new, key=lambda item: order.pop())[:3]

    order = random.Random(1).sample(range(1000), 1000)
    app = writing(saver, scheduler, keep_three, list)
    for number in range(8):
        last = app.invoke({"total": [number]}, THREAD)
    app.update_state(THREAD, {"total": Overwrite(last["total"][1:])})
    reader = writing(saver, scheduler, keep_three, list)
    assert totals(reader)[:2] == [last["total"][1:], last["total"]]


@dataclasses.dataclass
class Box:
    items: list


def nested(old, new):
    return {**old, "log": [*old.get("log", []), *new.values()]}


GROWING = {
    "merged": (dict, operator.or_, lambda text: {text[:8]: text}),
    "copied": (dict, lambda old, new: copy.deepcopy(new | old), lambda text: {text[:8]: [text]}),
    "nested": (dict, nested, lambda text: {"line": text}),
    "prepended": (list, lambda old, new: new + old, lambda text: [text]),
    "one item": (list, lambda old, new: [*old, new], str),
    "text": (str, lambda old, new: f"{old}\n{new}", str),
    "set": (set, operator.or_, lambda text: {text}),
    "counter": (collections.Counter, operator.add, lambda text: collections.Counter([text])),
    "deque": (collections.deque, lambda old, new: old + collections.deque([new]), str),
    "record": (Box, lambda old, new: Box(old.items + new.items), lambda text: Box([text])),
}


@pytest.mark.parametrize("shape", GROWING)
def test_a_growing_value_takes_the_same_room_at_each_turn(shape):
    kind, reducer, update = GROWING[shape]
    saver = tercet.graph.InMemorySaver()
    app = writing(saver, "independent", reducer, kind)
    for number in range(12):
        last = app.invoke({"total": update(f"{number:08}" * 250)}, THREAD)
    assert writing(saver, "independent", reducer, kind).get_state(THREAD).values == last
    [row] = saver.store.runs(limit=1)
    entries = saver.store.read(row.id, entries=1).entries
    # A snapshot has the whole value, and is taken rarely enough.
    assert sum(len(text) for _, text in entries if '"snapshot"' not in text) < 3500


@pytest.mark.parametrize("shape", GROWING)
def test_a_large_value_outlasts_its_reducer_or_is_refused(saver, shape):
    kind, reducer, update = GROWING[shape]
    old, new = (writing(saver, "independent", each, kind) for each in (reducer, None))
    for number in range(6):
        last = old.invoke({"total": update(f"{number:08}" * 250)}, THREAD)
    if shape == "record":
        with pytest.raises(tercet.NondeterminismError, match="reducer of 'total' no longer gives"):
            totals(new)
    else:
        assert same(totals(new)[0], last["total"])


def random_value(rng, depth=2):
    def items():
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(5))]

    makers = [lambda: rng.randrange(4), lambda: "ab" * rng.choice([1, 40]), lambda: None]
    makers += [lambda: rng.random() < 0.5, lambda: float(rng.randrange(4))]
    if depth:
        makers += [items, items, lambda: tuple(items()), lambda: set(rng.sample(range(6), 3))]
        makers += [lambda: {rng.choice(["a", "b", "~c", 1]): item for item in items()}] * 3
    return rng.choice(makers)()


def mixture(rng, sources):
    """Something that a reducer might make of these values."""
    first = rng.choice([*sources, random_value(rng)])
    alike = [each for each in sources if type(each) is type(first)]
    if isinstance(first, list | tuple):
        items = [item for each in (*alike, [random_value(rng)]) for item in each]
        items = rng.choice([items, items[1:], items[::-1], copy.deepcopy(items)])
        return type(first)(item for item in items if rng.random() < 0.9)
    if isinstance(first, dict):
        keys = [key for each in (first, *alike) for key in each if rng.random() < 0.9]
        return {key: mixture(rng, [each[key] for each in alike if key in each]) for key in keys}
    if isinstance(first, set):
        return first.union(*alike) ^ {rng.randrange(8)}
    return first + "!" if isinstance(first, str) else first


def test_a_stored_patch_gives_back_the_result():
    for seed in range(1500):
        rng = random.Random(seed)
        sources = [random_value(rng) for _ in range(rng.randint(2, 4))]
        result = mixture(rng, sources)
        stored = codec.load(codec.dump([patch_for(result, sources), sources]))
        assert same(patched(*stored), result), seed
