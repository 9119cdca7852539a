"""Differences that docs/from-langgraph.md lists, with what both libraries do."""

import contextlib
import operator
import threading
from typing import Annotated, TypedDict

from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from tests.compat.marks import differs, needs_barrier, outcome, thread
from tests.support.chat import calling


class State(TypedDict):
    n: int
    log: Annotated[list, operator.add]


def chain(schema=State, /, **nodes):
    return StateGraph(schema).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))


def logs(word):
    return lambda state: {"log": [word]}


def ask(state):
    return {"log": [interrupt("?")]}


def paused(**options):
    app = chain(a=logs("a"), ask=ask).compile(InMemorySaver(), **options)
    app.invoke({"n": 0}, thread())
    return app


@differs("is not doubled", langgraph=[["in", "in", "a"]], tercet=[["in", "a"]])
def a_list_shared_with_a_subgraph():
    yield chain(inner=chain(a=logs("a")).compile()).compile().invoke({"log": ["in"]})["log"]


@differs("`except Exception`", langgraph=[False], tercet=[True])
def catching_an_interrupt():
    def careless(state):
        with contextlib.suppress(Exception):
            interrupt("?")

    yield "__interrupt__" in chain(a=careless).compile(InMemorySaver()).invoke({"n": 0}, thread())


@differs("`Command(resume=None)`", langgraph=["error"], tercet=[["a", None]])
def resuming_with_none():
    yield outcome(lambda: paused().invoke(Command(resume=None), thread())["log"])


@differs("`goto` to an unknown node", langgraph=[{"n": 0, "log": []}], tercet=["error"])
def a_misspelled_goto():
    yield outcome(chain(a=lambda s: Command(goto="typo")).compile().invoke, {"n": 0})


@differs("no longer has", langgraph=[["a"]], tercet=["error"])
def a_paused_node_is_renamed():
    renamed = chain(a=logs("a"), other=ask).compile(paused().checkpointer)
    yield outcome(lambda: renamed.invoke(Command(resume=1), thread())["log"])


@differs("unknown key", langgraph=[0], tercet=[["warning", 0]])
def an_unknown_key():
    yield outcome(lambda: chain(a=lambda s: {"m": 1}).compile().invoke({"n": 0})["n"])


@differs("changes its state in place", langgraph=[["in", "stray"]], tercet=[["in"]])
def changing_state_in_place():
    yield chain(a=lambda s: s["log"].append("stray")).compile().invoke({"log": ["in"]})["log"]


@differs("`StateGraph(dict)`", langgraph=[{"b": [2]}], tercet=[{"a": 1, "b": [1, 2]}])
def a_graph_with_no_schema():
    yield chain(dict, a=lambda s: {"b": [2]}).compile().invoke({"a": 1, "b": [1]})


@differs("writes nothing", langgraph=[None], tercet=[{}])
def a_call_that_writes_nothing():
    class Plain(TypedDict):
        n: int

    yield chain(Plain, a=lambda s: None).compile().invoke({})


@differs("validated values", langgraph=["41"], tercet=[41])
def the_output_of_a_pydantic_state():
    class Person(BaseModel):
        age: int

    yield chain(Person, a=lambda s: None).compile().invoke({"age": "41"})["age"]


@differs("comes back with its own type", langgraph=[[1, 2]], tercet=[(1, 2)])
def a_tuple_in_a_checkpoint():
    app = chain(a=lambda s: {"n": (1, 2)}).compile(InMemorySaver())
    app.invoke({"n": 0}, thread())
    yield app.get_state(thread()).values["n"]


@differs("in a router", langgraph=[["a"], ["a", "b"]], tercet=[[], ["a", "b"]])
def an_interrupt_in_a_router():
    builder = chain(a=logs("a")).add_node("b", logs("b"))
    app = builder.add_conditional_edges("a", lambda s: interrupt("where?")).compile(InMemorySaver())
    yield app.invoke({"n": 0}, thread())["log"]
    yield app.invoke(Command(resume="b"), thread())["log"]


@differs("returns as a dict", langgraph=["dict"], tercet=["AIMessage"])
def a_dict_message_in_the_updates_stream():
    app = chain(MessagesState, a=lambda s: {"messages": [{"role": "ai", "content": "hi"}]})
    (chunk,) = app.compile().stream({"messages": []})
    yield type(chunk["a"]["messages"][0]).__name__


@differs("id that is not open", langgraph=[[1], [1, 3]], tercet=["error", [1, 3]])
def answering_an_interrupt_twice():
    app = chain(a=ask, b=ask).compile(InMemorySaver())
    (first,) = app.invoke({"n": 0}, thread())["__interrupt__"]
    app.invoke(Command(resume={first.id: 1}), thread())
    yield outcome(lambda: app.invoke(Command(resume={first.id: 2}), thread())["log"])
    yield app.invoke(Command(resume=3), thread())["log"]


@differs("default name", langgraph=["LangGraph"], tercet=["graph-a"])
def the_name_of_a_graph():
    yield chain(a=logs("a")).compile().name


@differs("no interrupt open", langgraph=[["a"]], tercet=["error"])
def resuming_a_finished_thread():
    app = chain(a=logs("a")).compile(InMemorySaver())
    app.invoke({"n": 0}, thread())
    yield outcome(lambda: app.invoke(Command(resume=1), thread())["log"])


@differs("`RunBusy`", langgraph=[0], tercet=["error"])
def two_calls_on_one_thread():
    entered, release = threading.Event(), threading.Event()

    def hold(state):
        if state["n"]:
            entered.set()
            release.wait()

    app = chain(hold=hold).compile(InMemorySaver())
    first = threading.Thread(target=app.invoke, args=({"n": 1}, thread()))
    first.start()
    entered.wait()
    second = outcome(lambda: app.invoke({"n": 0}, thread())["n"])
    release.set()
    first.join()
    yield second


@differs("keep their ids", langgraph=[False, False], tercet=[True, True])
def ids_across_an_edit_and_a_fork():
    app = paused()
    before = app.get_state(thread())
    app.update_state(thread(), {"n": 1})
    yield app.get_state(thread()).tasks[0].id == before.tasks[0].id
    yield app.invoke(None, before.config)["__interrupt__"][0].id == before.interrupts[0].id


@differs("stays open", langgraph=[[]], tercet=[["?"]])
def an_interrupt_after_an_edit():
    app = paused()
    app.update_state(thread(), {"n": 1})
    yield [each.value for each in app.get_state(thread()).interrupts]


@differs("newest checkpoint", langgraph=["fork"], tercet=["loop"])
def replaying_the_newest_checkpoint():
    app = chain(a=logs("a")).compile(InMemorySaver())
    app.invoke({"n": 0}, thread())
    app.invoke(None, app.get_state(thread()).config)
    yield app.get_state(thread()).metadata["source"]


@differs('`durability="exit"`', langgraph=[1], tercet=[4])
def history_with_exit_durability():
    app = chain(a=logs("a"), b=logs("b")).compile(InMemorySaver())
    app.invoke({"n": 0}, thread(), durability="exit")
    yield len(list(app.get_state_history(thread())))


@needs_barrier
@differs("clash beside an interrupt", langgraph=["error"], tercet=["paused", "error"])
def clashing_writes_beside_an_interrupt():
    builder = chain(ask=ask).add_node("a", lambda s: {"n": 1}).add_node("b", lambda s: {"n": 2})
    app = builder.add_edge(START, "a").add_edge(START, "b").compile(InMemorySaver())
    first = outcome(lambda: app.invoke({"n": 0}, thread()) and "paused")
    yield first
    if first == "paused":
        yield outcome(app.invoke, Command(resume=1), thread())


@differs("does not run again", langgraph=[2], tercet=[1])
def a_finished_tool_beside_an_interrupt():
    charges, charged = [], threading.Event()

    @tool
    def charge():
        """Charge the card."""
        charges.append(1)
        charged.set()

    @tool
    def confirm():
        """Ask a person."""
        charged.wait()
        return interrupt("?")

    app = chain(MessagesState, tools=ToolNode([charge, confirm])).compile(InMemorySaver())
    app.invoke({"messages": calling(("charge", {}), ("confirm", {}))}, thread())
    app.invoke(Command(resume="yes"), thread())
    yield len(charges)


@differs("copies values", langgraph=[[1, 2], False], tercet=[[1], True])
def items_in_the_store():
    store, value = InMemoryStore(), {"list": [1]}
    store.put(("a",), "k", value)
    first = store.get(("a",), "k")
    value["list"].append(2)
    yield store.get(("a",), "k").value["list"]
    store.put(("a",), "k", {})
    yield store.get(("a",), "k").created_at == first.created_at
