"""Checkpoints: many turns, pausing for people, editing state, time travel and failures."""

import operator
import sqlite3
import tempfile
import threading
import time
from typing import Annotated, TypedDict

from langgraph.checkpoint.memory import InMemorySaver, MemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import GraphRecursionError, InvalidUpdateError
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send, interrupt

from tests.compat.marks import needs_barrier, raises, thread, without_task_ids


class Work(TypedDict):
    n: int
    log: Annotated[list, operator.add]


def step(name):
    return name, lambda state: {"n": state["n"] + 1, "log": [name]}


def line(*steps, saver=None, **options):
    """A chain. A letter stands for a node that counts and logs."""
    steps = [step(each) if isinstance(each, str) else (each.__name__, each) for each in steps]
    builder = StateGraph(Work).add_sequence(steps).add_edge(START, steps[0][0])
    return builder.compile(checkpointer=saver or InMemorySaver(), **options)


def history(app, **options):
    return list(app.get_state_history(thread(), **options))


def approve(state):
    return {"log": [interrupt({"question": "go on?", "n": state["n"]})]}


def turns_add_up_and_threads_stay_apart():
    app = line("a", "b", saver=MemorySaver())
    for name, given in [("1", {"n": 0}), ("2", {"n": 50}), ("1", {"log": ["again"]})]:
        yield app.invoke(given, thread(name))
    yield app.get_state(thread())
    yield history(app)


def a_thread_that_is_new():
    app = line("a")
    yield app.get_state(thread()), history(app)
    yield raises(ValueError, app.invoke, {"n": 0})


def history_in_pages():
    app = line("a", "b", "c")
    app.invoke({"n": 0}, thread())
    page = history(app, limit=2)
    yield page
    yield history(app, before=page[-1].config, limit=2)
    yield history(app, filter={"source": "input"}), history(app, filter={"step": 1})
    yield app.get_state(page[1].config)


def none_on_a_finished_thread():
    app = line("a")
    app.invoke({"n": 0}, thread())
    yield app.invoke(None, thread())
    yield list(app.stream(None, thread(), stream_mode=["values", "updates"]))
    yield history(app)


def sqlite_across_savers():
    with tempfile.TemporaryDirectory() as folder:
        with SqliteSaver.from_conn_string(f"{folder}/state.db") as saver:
            yield line("a", approve, "b", saver=saver).invoke({"n": 0}, thread())
        connection = sqlite3.connect(f"{folder}/state.db", check_same_thread=False)
        app = line("a", approve, "b", saver=SqliteSaver(connection))
        yield app.invoke(Command(resume="yes"), thread())
        yield history(app)
        connection.close()


def setting_a_saver_up():
    with SqliteSaver.from_conn_string(":memory:") as saver:
        saver.setup()
        yield line("a", saver=saver).invoke({"n": 0}, thread(7))


def metadata_of_a_call_is_kept():
    app = line("a")
    for user in ("ann", "bo"):
        app.invoke({"n": 0}, {**thread(), "metadata": {"user": user}})
    yield [each.metadata for each in history(app, filter={"user": "ann"})]


def new_input_after_a_failure():
    def picky(state):
        return {"n": 10 // state["n"]}

    app = line(picky, "b")
    yield raises(ZeroDivisionError, app.invoke, {"n": 0, "log": ["bad"]}, thread())
    yield app.invoke({"n": 5, "log": ["good"]}, thread())
    yield raises(ZeroDivisionError, app.invoke, {"n": 0}, thread("2"))
    app.update_state(thread("2"), {"n": 2})
    yield app.invoke(None, thread("2"))


def a_command_as_input_jumps_to_a_node():
    app = line("a", "b", "c")
    app.invoke({"n": 0}, thread())
    yield app.invoke(Command(goto="b", update={"n": 50}), thread())


def a_chat_that_loops_through_a_person():
    builder = StateGraph(Work).add_node(*step("bot")).add_node(approve).add_edge(START, "bot")
    builder.add_conditional_edges("approve", lambda s: END if s["log"][-1] == "bye" else "bot")
    app = builder.add_edge("bot", "approve").compile(InMemorySaver())
    for given in ({"n": 0}, Command(resume="hi"), Command(resume="more"), Command(resume="bye")):
        yield list(app.stream(given, thread()))
    yield history(app)


def deleting_a_thread():
    app = line("a")
    for name in "12":
        app.invoke({"n": 0}, thread(name))
    app.checkpointer.delete_thread("1")
    yield app.get_state(thread("1")).values, app.get_state(thread("2")).values
    yield app.invoke({"n": 7}, thread())


def each_durability_gives_the_same_state():
    for durability in ("sync", "async", "exit"):
        app = line("a", approve, "b")
        yield app.invoke({"n": 0}, thread(durability), durability=durability)
        yield app.invoke(Command(resume=1), thread(durability), durability=durability)
        yield app.get_state(thread(durability)).values


def approval():
    app = line("a", approve, "b")
    yield app.invoke({"n": 0}, thread())
    yield app.get_state(thread())
    yield app.invoke(Command(resume={"ok": True}), thread())
    yield history(app)


def approval_in_streams():
    for mode in ("updates", "values", "tasks", ["values", "updates"]):
        app = line("a", approve, "b")
        yield list(app.stream({"n": 0}, thread(str(mode)), stream_mode=mode))
        yield list(app.stream(Command(resume="yes"), thread(str(mode)), stream_mode=mode))


def approve_or_reject_with_goto():
    def review(state):
        return Command(goto="ship" if interrupt("ship it?") else END)

    builder = StateGraph(Work).add_node(review).add_node(*step("ship")).add_edge(START, "review")
    app = builder.compile(checkpointer=InMemorySaver())
    for name, answer in [("1", True), ("2", False)]:
        app.invoke({"n": 0}, thread(name))
        yield app.invoke(Command(resume=answer), thread(name))


def asking_until_the_answer_is_valid():
    runs = []

    def ask_age(state):
        runs.append(1)
        prompt = "age?"
        while not isinstance(answer := interrupt(prompt), int):
            prompt = f"{answer!r} is no number"
        return {"n": answer}

    app = line(ask_age)
    for given in ({"n": 0}, Command(resume="ten"), Command(resume="X"), Command(resume=10)):
        yield (
            app.invoke(given, thread())["n"],
            [each.value for each in app.get_state(thread()).interrupts],
        )
    yield len(runs)


def resume_with_an_update():
    app = line(approve, "b")
    app.invoke({"n": 0}, thread())
    yield app.invoke(Command(resume="ok", update={"n": 40}), thread())


def new_input_drops_an_open_interrupt():
    app = line("a", approve)
    app.invoke({"n": 0}, thread())
    yield app.invoke({"n": 10}, thread())
    yield app.invoke(Command(resume="late"), thread())
    yield history(app)


def none_asks_again():
    app = line(approve)
    yield app.invoke({"n": 0}, thread())
    yield app.invoke(None, thread())


def an_interrupt_without_a_checkpointer():
    yield StateGraph(Work).add_node(approve).add_edge(START, "approve").compile().invoke({"n": 0})


def parallel_interrupts_answered_by_id():
    builder = StateGraph(Work).add_node("ask", lambda who: {"log": [interrupt(who)]})
    builder.add_conditional_edges(START, lambda s: [Send("ask", who) for who in "xyz"])
    app = builder.compile(checkpointer=InMemorySaver())
    asked = {each.value: each.id for each in app.invoke({"n": 0}, thread())["__interrupt__"]}
    yield sorted(asked), app.get_state(thread()).next
    yield raises(Exception, app.invoke, Command(resume="for whom?"), thread())
    yield app.invoke(Command(resume={id: who * 2 for who, id in asked.items()}), thread())


def a_sibling_of_an_interrupt_runs_once():
    calls = []
    builder = StateGraph(Work).add_node(approve).add_edge(START, "approve")
    builder.add_node("work", lambda s: calls.append(1) or {"log": ["work"]}).add_edge(START, "work")
    app = builder.compile(checkpointer=InMemorySaver())
    yield app.invoke({"n": 0}, thread())
    yield app.get_state(thread()).next, app.get_state(thread()).values
    yield sorted(app.invoke(Command(resume="ok"), thread())["log"]), calls


def breakpoint_before():
    app = line("a", "b", "c", interrupt_before=["b"])
    yield list(app.stream({"n": 0}, thread(), stream_mode=["values", "updates"]))
    yield app.get_state(thread())
    yield list(app.stream(None, thread(), stream_mode=["values", "updates"]))
    yield history(app)


def stepping_through_every_node():
    app = line("a", "b", "c", interrupt_after="*")
    for given in ({"n": 0}, None, None, None):
        yield app.invoke(given, thread()), app.get_state(thread()).next


def breakpoints_given_to_the_call():
    app = line("a", "b", "c")
    yield app.invoke({"n": 0}, thread(), interrupt_before=["a"])
    yield app.invoke(None, thread(), interrupt_after=["b"])
    yield app.invoke(None, thread())


def editing_at_a_breakpoint():
    app = line("a", "b", interrupt_before=["b"])
    app.invoke({"n": 0}, thread())
    yield app.update_state(thread(), {"n": 100, "log": ["edited"]})
    yield app.get_state(thread())
    yield app.invoke(None, thread())
    yield without_task_ids(history(app))


def standing_in_for_a_node():
    app = line("a", "human", "c", interrupt_before=["human"])
    app.invoke({"n": 0}, thread())
    app.update_state(thread(), {"log": ["feedback"]}, as_node="human")
    yield app.get_state(thread()).next
    yield app.invoke(None, thread())
    yield raises(InvalidUpdateError, app.update_state, thread(), {"n": 1}, as_node="typo")


def an_edit_changes_the_route():
    builder = StateGraph(Work).add_node(*step("a")).add_node(*step("low")).add_node(*step("high"))
    builder.add_conditional_edges("a", lambda s: "high" if s["n"] > 5 else "low")
    app = builder.add_edge(START, "a").compile(InMemorySaver(), interrupt_before=["low"])
    app.invoke({"n": 0}, thread())
    app.update_state(thread(), {"n": 9})
    yield app.get_state(thread()).next
    yield app.invoke(None, thread())


def seeding_a_new_thread():
    app = line("a", "b", "c")
    app.update_state(thread(), {"n": 5, "log": ["seed"]}, as_node="a")
    yield app.get_state(thread())
    yield app.invoke(None, thread())
    app.update_state(thread("2"), {"n": 1})
    yield app.get_state(thread("2"))


def editing_a_finished_thread():
    app = line("a", "b")
    app.invoke({"n": 0}, thread())
    app.update_state(thread(), {"log": ["note"]})
    yield app.get_state(thread())
    yield app.invoke({"n": 0}, thread())


def editing_during_an_interrupt():
    app = line("a", approve, "b")
    app.invoke({"n": 0}, thread())
    app.update_state(thread(), {"n": 20})
    yield app.get_state(thread()).next
    yield app.invoke(Command(resume="fine"), thread())


def replaying_from_a_checkpoint():
    calls = []

    def roll(state):
        calls.append(1)
        return {"log": [len(calls)]}

    app = line("a", roll, "c")
    app.invoke({"n": 0}, thread())
    before = next(each for each in history(app) if each.next == ("roll",))
    yield app.invoke(None, before.config)
    yield without_task_ids(history(app))


def forking_with_an_edit():
    app = line("a", "b", "c")
    app.invoke({"n": 0}, thread())
    end, _, before_b, *_ = history(app)
    fork = app.update_state(before_b.config, {"n": 70})
    yield list(app.stream(None, fork, stream_mode="values"))
    yield app.get_state(end.config).values
    yield without_task_ids(history(app))


def new_input_on_an_old_checkpoint():
    app = line("a")
    app.invoke({"n": 0, "log": ["first"]}, thread())
    first = app.get_state(thread()).config
    app.invoke({"log": ["second"]}, thread())
    yield app.invoke({"log": ["second, reworded"]}, first)
    yield without_task_ids(history(app))


def replaying_an_interrupt_asks_again():
    app = line("a", approve)
    app.invoke({"n": 0}, thread())
    app.invoke(Command(resume="first"), thread())
    before = next(each for each in history(app) if each.next == ("approve",))
    yield app.invoke(None, before.config)
    yield app.invoke(Command(resume="second"), thread())


def going_on_after_a_failure():
    broken = [True]

    def fragile(state):
        if broken:
            raise RuntimeError("the service is down")
        return {"log": ["fragile"]}

    app = line("a", fragile, "c")
    try:
        app.invoke({"n": 0}, thread())
    except RuntimeError as error:
        yield error
    yield app.get_state(thread())
    broken.clear()
    yield app.invoke(None, thread())
    yield [(each.values, each.next) for each in history(app)]


@needs_barrier
def a_sibling_of_a_failure_keeps_its_work():
    calls, worked = [], threading.Event()

    def work(state):
        calls.append("work")
        worked.set()
        return {"log": ["work"]}

    def fragile(state):
        worked.wait()
        time.sleep(0.2)
        calls.append("fragile")
        if calls.count("fragile") == 1:
            raise RuntimeError("once")
        return {"log": ["fragile"]}

    builder = StateGraph(Work).add_node(work).add_node(fragile)
    app = builder.add_edge(START, "work").add_edge(START, "fragile").compile(InMemorySaver())
    yield raises(RuntimeError, app.invoke, {"n": 0}, thread())
    yield app.get_state(thread())
    yield list(app.stream(None, thread())), calls


def going_on_after_the_recursion_limit():
    builder = StateGraph(Work).add_node(*step("a")).add_edge(START, "a")
    builder.add_conditional_edges("a", lambda s: "a" if s["n"] < 6 else END)
    app = builder.compile(InMemorySaver())
    yield raises(GraphRecursionError, app.invoke, {"n": 0}, {**thread(), "recursion_limit": 4})
    yield app.get_state(thread()).values, app.get_state(thread()).next
    yield app.invoke(None, thread())


async def the_async_methods():
    async def ask(state):
        return {"log": [interrupt("well?")]}

    app = line("a", ask, "b", interrupt_before=["b"])
    yield await app.ainvoke({"n": 0}, thread())
    yield [chunk async for chunk in app.astream(Command(resume="yes"), thread())]
    yield await app.aupdate_state(thread(), {"n": 9})
    yield await app.aget_state(thread())
    yield await app.ainvoke(None, thread())
    yield without_task_ids([each async for each in app.aget_state_history(thread())])
