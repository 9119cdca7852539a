"""Graphs inside graphs, and streams."""

import asyncio
import operator
from typing import Annotated, TypedDict

from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from tests.compat.marks import asyncio_only, thread


class Doc(TypedDict):
    text: str


class Draft(Doc):
    scratch: str


def append(word):
    return lambda state: {"text": state["text"] + word}


def graph(schema=Doc, /, **nodes):
    return StateGraph(schema).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))


def editor():
    return graph(
        Draft,
        think=lambda s: {"scratch": s["text"].upper()},
        edit=lambda s: {"text": s["text"] + s["scratch"]},
    ).compile()


def ask(state):
    return {"text": state["text"] + interrupt("which word?")}


def shared_keys():
    app = graph(first=append("a"), inner=editor(), last=append("z")).compile()
    yield app.invoke({"text": ""})
    yield list(app.stream({"text": ""}))
    yield list(app.stream({"text": ""}, subgraphs=True))
    yield list(app.stream({"text": ""}, subgraphs=True, stream_mode=["values", "updates"]))


def called_from_a_node_with_its_own_state():
    class Count(TypedDict):
        letters: int

    counter = graph(Count, double=lambda s: {"letters": s["letters"] * 2}).compile()

    def measure(state):
        return {"text": str(counter.invoke({"letters": len(state["text"])})["letters"])}

    for saver in (None, InMemorySaver()):
        app = graph(measure=measure).compile(saver)
        yield list(app.stream({"text": "abc"}, thread(), subgraphs=True))


def three_levels():
    middle = graph(before=append("m"), leaf=editor()).compile()
    app = graph(middle=middle, last=append("!")).compile(InMemorySaver())
    yield list(app.stream({"text": ""}, thread(), subgraphs=True))
    yield [(each.values, each.next) for each in app.get_state_history(thread())]


def subgraphs_as_send_targets():
    class Batch(TypedDict):
        topics: list[str]
        sections: Annotated[list[str], operator.add]

    class Section(TypedDict):
        topic: str
        sections: list[str]

    class Written(TypedDict):
        sections: list[str]

    writer = StateGraph(Section, output_schema=Written)
    writer.add_node("write", lambda s: {"sections": [s["topic"] * 2]}).add_edge(START, "write")
    builder = StateGraph(Batch).add_node("section", writer.compile())
    builder.add_conditional_edges(
        START, lambda s: [Send("section", {"topic": t}) for t in s["topics"]]
    )
    yield builder.compile().invoke({"topics": list("cab")})
    yield builder.compile(InMemorySaver()).invoke({"topics": list("cab")}, thread())


def an_interrupt_in_a_subgraph():
    inner = graph(prepare=append("p"), ask=ask).compile()
    app = graph(inner=inner, last=append("!")).compile(InMemorySaver())
    yield list(app.stream({"text": ""}, thread(), subgraphs=True))
    (task,) = app.get_state(thread(), subgraphs=True).tasks
    yield task.name, task.interrupts, task.state.values, task.state.next
    yield app.get_state(thread())
    yield list(app.stream(Command(resume="w"), thread(), subgraphs=True))


def the_snapshot_of_a_paused_subgraph():
    app = graph(inner=graph(prepare=append("p"), ask=ask).compile()).compile(InMemorySaver())
    app.invoke({"text": ""}, thread())
    inner = app.get_state(thread(), subgraphs=True).tasks[0].state
    yield inner.values, inner.next, inner.tasks, inner.metadata["step"]
    inner = app.get_state(app.get_state(thread()).tasks[0].state)
    yield inner.values, inner.next, inner.interrupts


def an_interrupt_in_a_called_graph():
    calls = []
    inner = graph(once=lambda s: calls.append("inner"), ask=ask).compile()

    def outer(state):
        calls.append("outer")
        return inner.invoke(state)

    app = graph(outer=outer).compile(InMemorySaver())
    yield app.invoke({"text": "<"}, thread())
    yield app.invoke(Command(resume=">"), thread())
    yield calls.count("inner")


def editing_a_subgraph_at_its_breakpoint():
    inner = graph(a=append("a"), b=append("b")).compile(interrupt_before=["b"])
    app = graph(inner=inner, last=append("!")).compile(InMemorySaver())
    yield app.invoke({"text": ""}, thread())
    paused = app.get_state(thread(), subgraphs=True).tasks[0].state
    yield paused.values, paused.next
    app.update_state(paused.config, {"text": "edited "})
    yield app.invoke(None, thread())


def handing_off_to_the_parent():
    def leave(state):
        return Command(graph=Command.PARENT, goto="billing", update={"text": "handed "})

    inner = graph(leave=leave, never=append("never")).compile()
    for node in (inner, lambda state: inner.invoke(state)):
        app = graph(triage=node).add_node("billing", append("billed")).compile(InMemorySaver())
        yield list(app.stream({"text": ""}, thread()))


def a_failure_in_a_subgraph_resumes_inside_it():
    calls = []

    def fragile(state):
        calls.append("fragile")
        if calls.count("fragile") == 1:
            raise OSError("disk full")
        return {"text": "saved"}

    inner = graph(once=lambda s: calls.append("once"), fragile=fragile).compile()
    app = graph(inner=inner).compile(InMemorySaver())
    try:
        app.invoke({"text": ""}, thread())
    except OSError as error:
        yield error
    yield app.invoke(None, thread()), calls


def progress(state):
    write = get_stream_writer()
    for percent in (50, 100):
        write({"done": percent})
    return {"text": "loaded"}


def custom_chunks():
    def by_argument(state, writer):
        writer("by argument")

    def by_runtime(state, runtime):
        runtime.stream_writer("by runtime")

    app = graph(progress=progress, a=by_argument, b=by_runtime).compile()
    yield list(app.stream({"text": ""}, stream_mode="custom"))
    yield list(app.stream({"text": ""}, stream_mode=["custom", "updates"]))
    yield app.invoke({"text": ""})


def custom_chunks_from_a_subgraph():
    app = graph(inner=graph(progress=progress).compile()).compile()
    yield list(app.stream({"text": ""}, stream_mode="custom", subgraphs=True))
    yield list(app.stream({"text": ""}, stream_mode="custom"))


def the_tasks_stream():
    app = graph(a=append("a"), inner=editor()).compile(InMemorySaver())
    yield list(app.stream({"text": ""}, thread(), stream_mode="tasks"))


def invoke_with_a_stream_mode():
    yield graph(a=append("a"), b=append("b")).compile().invoke({"text": ""}, stream_mode="updates")


def leaving_a_stream_early():
    ran = []
    app = graph(a=append("a"), b=lambda s: ran.append("b")).compile(InMemorySaver())
    stream = app.stream({"text": ""}, thread())
    yield next(stream)
    stream.close()
    yield ran
    yield app.invoke(None, thread()), ran


async def async_nodes_routers_and_subgraphs():
    inner = editor()

    async def call(state):
        get_stream_writer()("calling")
        return {"text": (await inner.ainvoke(state))["text"]}

    async def route(state):
        return "sync"

    builder = graph(call=call).add_node("sync", append("!")).add_conditional_edges("call", route)
    for saver in (None, InMemorySaver()):
        modes = ["custom", "updates"]
        stream = builder.compile(saver).astream(
            {"text": "a"}, thread(), stream_mode=modes, subgraphs=True
        )
        yield [chunk async for chunk in stream]


async def an_async_runnable_as_a_node():
    async def fetch(state):
        await asyncio.sleep(0)
        return {"text": "fetched"}

    yield await graph(fetch=RunnableLambda(fetch)).compile().ainvoke({"text": ""})


@asyncio_only
async def many_threads_at_once():
    everyone = asyncio.Barrier(5)

    async def meet(state):
        await everyone.wait()
        return {"text": state["text"] * 2}

    app = graph(meet=meet).compile(InMemorySaver())
    yield await asyncio.gather(*(app.ainvoke({"text": name}, thread(name)) for name in "abcde"))


@asyncio_only
async def a_timeout_around_the_call():
    hang = [True]

    async def slow(state):
        if hang:
            limit.reschedule(0)
            await asyncio.Event().wait()
        return {"text": state["text"] + "slow"}

    app = graph(a=append("a"), slow=slow).compile(InMemorySaver())
    try:
        async with asyncio.timeout(None) as limit:
            await app.ainvoke({"text": ""}, thread())
    except TimeoutError:
        yield (await app.aget_state(thread())).next
    hang.clear()
    yield await app.ainvoke(None, thread())
