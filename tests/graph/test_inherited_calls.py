"""A turn that goes on after an edit, a failure or a cancellation repeats no finished call."""

from typing import TypedDict

import anyio
import pytest

import tercet
from tercet.graph import Command, InvalidUpdateError, RetryPolicy, interrupt
from tests.graph.support import THREAD, graph, questions


class Effects(list):
    def __init__(self):
        @tercet.task
        async def effect(what):
            self.append(what)
            return f"did {what}"

        self.do = effect
        self.failures = [OSError("down")]

    def fail_once(self):
        if self.failures:
            raise self.failures.pop()


@pytest.fixture
def effects():
    return Effects()


def failed(builder, saver, **options):
    app = builder.compile(saver, **options)
    with pytest.raises(OSError, match="down"):
        app.invoke({"x": 1}, THREAD)
    return app


def test_leaving_a_held_turn_behind_keeps_the_tasks_of_its_nodes(saver, effects):
    async def book(state):
        await tercet.send("notes", "unread")
        done = [await effects.do("book"), interrupt("?")]
        return {"log": [*done, *await tercet.wait_for("notes")]}

    graph("> a > book", book=book).compile(saver).invoke({}, THREAD)
    changed = graph("> a > book", a=graph("> inner").compile(), book=book).compile(saver)
    with pytest.raises(tercet.NondeterminismError):
        changed.invoke(None, THREAD)
    changed.update_state(THREAD, None)
    assert changed.invoke(Command(resume=1), THREAD)["log"] == ["a", "did book", 1, "unread"]
    assert effects == ["book"]


@pytest.mark.parametrize("place", ["root", "subgraph", "call", "workflow"])
@pytest.mark.parametrize("how", ["no edit", "edits", "command"])
def test_a_failed_node_keeps_its_tasks_in_a_new_turn(saver, scheduler, effects, place, how):
    class Narrow(TypedDict):
        other: int

    async def pay(state):
        await effects.do("pay")

    async def ship(state):
        await effects.do("book")
        effects.fail_once()

    @tercet.workflow
    async def both():
        await effects.do("pay")
        await tercet.task(ship)({})

    async def call(state):
        await (both() if place == "workflow" else inner.ainvoke({}))

    builder = graph("> pay > ship", pay=pay, ship=ship)
    if place != "root":
        inner = graph("> pay > ship", Narrow, pay=pay, ship=ship).compile()
        builder = graph("> shop", shop=inner if place == "subgraph" else call)
    app = failed(builder, saver, scheduler=scheduler)
    for values in {"no edit": [None], "edits": [{"x": 2}, {"x": 3}], "command": []}[how]:
        app.update_state(THREAD, values)
    app.invoke(Command(update={"x": 2}) if how == "command" else None, THREAD)
    assert effects == ["pay", "book"] and not app.get_state(THREAD).next


def test_a_call_whose_arguments_an_edit_has_changed_is_a_new_call(saver, effects):
    keys = []

    async def ship(state):
        keys.append(tercet.info().idempotency_key)
        done = [await effects.do("same"), await effects.do(state["x"])]
        effects.fail_once()
        return {"log": done}

    effects.failures *= 2
    app = failed(graph("> ship", ship=ship), saver)
    app.update_state(THREAD, None)
    with pytest.raises(OSError, match="down"):
        app.invoke(None, THREAD)
    app.update_state(THREAD, {"x": 2})
    assert app.invoke(None, THREAD)["log"] == ["did same", "did 2"]
    assert effects == ["same", 1, 2]
    assert keys[0] == keys[1] != keys[2]


def test_a_subgraph_whose_input_was_edited_starts_afresh(saver, effects):
    async def pay(state):
        effects.append(state["x"])

    inner = graph("> pay > ship", pay=pay, ship=lambda state: effects.fail_once()).compile()
    app = failed(graph("> shop", shop=inner), saver)
    app.update_state(THREAD, {"x": 2})
    app.invoke(None, THREAD)
    assert effects == [1, 2]


@pytest.mark.parametrize("done", ["task", "answer"])
@pytest.mark.parametrize("how", ["edit", "command"])
def test_an_edit_that_would_make_a_subgraph_repeat_its_work_is_refused(saver, effects, done, how):
    async def pay(state):
        effects.append(interrupt("?")) if done == "answer" else await effects.do("pay")
        effects.fail_once()
        return {"log": [state["x"]]}

    app = graph("> shop", shop=graph("> pay", pay=pay).compile()).compile(saver)
    with pytest.raises(OSError, match="down"):
        app.invoke(app.invoke({"x": 1}, THREAD) and Command(resume="yes"), THREAD)
    with pytest.raises(InvalidUpdateError, match="'shop' takes 'x' as input"):
        if how == "edit":
            app.update_state(THREAD, {"x": 2})
        app.invoke(Command(update={"x": 2}), THREAD)
    app.update_state(app.get_state(THREAD).tasks[0].state, {"x": 2})
    assert app.invoke(None, THREAD)["log"] == [2]
    assert effects == (["pay"] if done == "task" else ["yes", "yes"])


def transfer(effects):
    async def node(state):
        await effects.do(interrupt("To whom?"))
        receipt = interrupt("A receipt?")
        effects.fail_once()
        return {"log": [receipt]}

    return node


def placed(node, place, **options):
    inner = graph("> node", node=node).compile()

    async def call(state):
        return await inner.ainvoke({})

    outer = {"root": node, "subgraph": inner, "call": call}[place]
    return graph("> outer", outer=outer, options={"outer": options})


@pytest.mark.parametrize("place", ["root", "subgraph", "call"])
def test_a_node_keeps_its_answers_in_each_new_turn(saver, scheduler, effects, place):
    app = placed(transfer(effects), place).compile(saver, scheduler=scheduler)
    app.invoke({}, THREAD)
    assert questions(app.invoke(Command(resume="ada"), THREAD)) == ["A receipt?"]
    app.cancel(THREAD)
    assert questions(app.invoke(None, THREAD)) == ["A receipt?"]
    with pytest.raises(OSError, match="down"):
        app.invoke(Command(resume="yes"), THREAD)
    app.update_state(THREAD, None if place == "subgraph" else {"x": 1})
    assert app.invoke(None, THREAD)["log"] == ["yes"] and effects == ["ada"]


def test_a_retried_subgraph_keeps_its_nodes_answers(saver, effects):
    policy = RetryPolicy(initial_interval=0, retry_on=OSError)
    app = placed(transfer(effects), "subgraph", retry_policy=policy).compile(saver)
    app.invoke({}, THREAD)
    app.invoke(Command(resume="ada"), THREAD)
    assert app.invoke(Command(resume="yes"), THREAD) == {"log": ["yes"]} and effects == ["ada"]


def test_an_answer_never_goes_to_another_question_of_a_node_that_starts_afresh(saver, effects):
    async def book(state):
        try:
            await effects.do(await tercet.ask("To whom?"))
            await tercet.ask("A receipt?")
        finally:
            with anyio.CancelScope(shield=True):
                await effects.do("clean up")

    app = graph("> book", book=book).compile(saver)
    app.invoke({}, THREAD)
    app.invoke(Command(resume="ada"), THREAD)
    app.cancel(THREAD)
    app.update_state(THREAD, None, as_node="__copy__")
    with pytest.warns(UserWarning, match="no open interrupt to resume"):
        assert questions(app.invoke(Command(resume="yes"), THREAD)) == ["To whom?"]
    assert effects == ["ada", "clean up"]


def test_a_fork_runs_its_tasks_again(saver, effects):
    async def ship(state):
        await effects.do("book")
        effects.fail_once()

    app = failed(graph("> ship", ship=ship), saver)
    before = app.get_state(THREAD).config
    app.update_state(THREAD, None)
    app.invoke(None, before)
    assert effects == ["book", "book"]


def booking(effects, *, reserves=True, cleans_up=True, tells=False):
    async def book(state):
        if reserves:
            await effects.do("reserve")
        try:
            if tells:
                await tercet.send("asking", True)
            return {"log": [await tercet.ask("?")]}
        except BaseException:
            if cleans_up:
                with anyio.CancelScope(shield=True):
                    await effects.do("release")
            raise

    return book


@pytest.mark.parametrize("done", ["reserve", "release"])
def test_a_cancelled_node_goes_on_if_no_work_has_been_cleaned_up(saver, effects, done):
    book = booking(effects, reserves=done == "reserve", cleans_up=done == "release")
    app = graph("> book", book=book).compile(saver)
    app.invoke({}, THREAD)
    app.cancel(THREAD)
    assert questions(app.invoke(None, THREAD)) == ["?"]
    assert app.invoke(Command(resume=1), THREAD)["log"] == [1] and effects == [done]


@pytest.mark.parametrize("place", ["root", "subgraph", "call", "task", "workflow"])
def test_a_node_that_has_cleaned_up_starts_afresh_only_when_told_to(saver, effects, place):
    book = booking(effects)

    async def call(state):
        return await getattr(tercet, place)(book)({})

    async def other(state):
        await effects.do("other")
        await tercet.ask("Other?")

    builder = graph("> outer", outer=call) if place in ("task", "workflow") else placed(book, place)
    app = builder.add_node(other).add_edge("__start__", "other").compile(saver)
    app.invoke({}, THREAD)
    app.cancel(THREAD)
    for _ in range(2):
        with pytest.raises(tercet.UsageError, match=r"cannot go on.*effect' to clean up"):
            app.invoke(None, THREAD)
        app.update_state(THREAD, None)
    assert sorted(effects) == ["other", "release", "reserve"]
    app.update_state(THREAD, None, as_node="__copy__")
    assert sorted(questions(app.invoke(None, THREAD))) == ["?", "Other?"]
    assert effects[3:] == ["reserve"]


@pytest.mark.parametrize("how", ["copy", "result"])
def test_a_node_that_cleaned_up_when_another_failed_does_not_trust_its_results(saver, effects, how):
    async def ship(state):
        await tercet.wait_for("asking")
        effects.fail_once()

    app = graph("> book, > ship", book=booking(effects, tells=True), ship=ship).compile(saver)
    with pytest.raises(OSError, match="down"):
        app.invoke({}, THREAD)
    with pytest.raises(tercet.UsageError, match="'book' cannot go on"):
        app.invoke(None, THREAD)
    app = graph("> book, > ship", book=booking(effects)).compile(saver)
    app.update_state(THREAD, None, as_node="__copy__" if how == "copy" else "book")
    assert questions(app.invoke(None, THREAD)) == ["?"] * (how == "copy")
    assert effects == ["reserve", "release", "reserve"][: 2 + (how == "copy")]


def test_messages_and_children_reach_the_new_turn_once(saver, effects):
    @tercet.workflow
    async def child(what):
        return await effects.do(what)

    async def first(state):
        await tercet.send("notes", "from first")

    async def ship(state):
        await tercet.send("notes", "from ship")
        done = [*await tercet.wait_for("outside"), await (await tercet.spawn(child, "a")).result()]
        effects.fail_once()
        await tercet.send("notes", "last")
        return {"log": [*done, *await tercet.wait_for("notes", count=3)]}

    builder = graph("> first > ship", first=first, ship=ship)
    builder.compile(saver).send(THREAD, "outside", "hello")
    app = failed(builder, saver)
    app.update_state(THREAD, None)
    log = app.invoke(None, THREAD)["log"]
    assert log == ["hello", "did a", "from first", "from ship", "last"] and effects == ["a"]


def test_a_turn_passes_on_the_records_that_it_has_inherited(saver, effects):
    charge = effects.do.options(at_most_once=True)

    async def ship(state):
        await charge("charge")
        effects.fail_once()

    effects.failures *= 2
    app = failed(graph("> ship", ship=ship), saver)
    with pytest.raises(OSError, match="down"):
        app.invoke(Command(update={"x": 2}), THREAD)
    app.invoke(Command(update={"x": 3}), THREAD)
    assert effects == ["charge"]
