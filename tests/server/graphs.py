"""Graphs for the server's tests."""

import operator
from typing import Annotated, TypedDict

import pydantic
import trio

import tercet
from tercet.graph import END, START, RetryPolicy, Send, StateGraph, interrupt
from tests.server import apps


class Article(TypedDict, total=False):
    topic: str
    notes: Annotated[list[str], operator.add]
    draft: str
    verdict: str


def build(**options):
    """A fork, a join, a loop and an interrupt."""
    graph = StateGraph(Article)
    graph.add_node("plan", lambda state: {"notes": [f"about {state['topic']}"]})
    graph.add_node("search", lambda state: {"notes": ["found 3 papers"]})
    graph.add_node("<b>recall</b>", lambda state: {"notes": ["recalled 1 memo"]})
    graph.add_node("write", lambda state: {"draft": f"from {len(state['notes'])} notes"})
    graph.add_node("review", lambda state: {"verdict": interrupt("Publish it?")})
    graph.add_edge(START, "plan")
    for source in ("search", "<b>recall</b>"):
        graph.add_edge("plan", source)
        graph.add_edge(source, "write")
    graph.add_edge("write", "review")
    graph.add_conditional_edges(
        "review", lambda state: state["verdict"], {"no": "write", "yes": END}
    )
    return graph.compile(name="article", **options)


class Log(TypedDict, total=False):
    log: Annotated[list[str], operator.add]


def logs(state):
    return {"log": ["ran"]}


def chain(name, *nodes, **options):
    """A graph whose nodes follow one another. Each is a name, a function and perhaps options."""
    graph, last = StateGraph(Log), START
    for node, function, *extra in nodes:
        graph.add_node(node, function, **dict(*extra))
        graph.add_edge(last, node)
        last = node
    return graph.compile(name=name, **options)


async def research(topic):
    if topic != "owls":
        await trio.sleep(0 if "owls" in apps.mended else 3600)
    elif topic not in apps.mended:
        raise LookupError("no owls")


def fanning(**options):
    graph = StateGraph(Log).add_node("research", research).add_node("write", logs)
    topics = [Send("research", topic) for topic in ("owls", "bats", "eels")]
    graph.add_conditional_edges(START, lambda state: topics, ["research"])
    return graph.add_edge("research", "write").compile(name="fanning", **options)


def looping(laps=2, **options):
    """Its routers have no path map."""
    graph = StateGraph(Log).add_node("think", logs).add_node("act", logs).add_node("spare", logs)
    graph.add_conditional_edges(START, lambda state: "think")
    graph.add_conditional_edges(
        "think", lambda state: "act" if len(state["log"]) < 2 * laps else END
    )
    return graph.add_edge("act", "think").compile(name="looping", **options)


def nesting(**options):
    """The subgraph has a node with the name of a later node of its parent."""
    inner = chain("inner", ("write", logs), ("check", asks))
    return chain("nesting", ("team", inner), ("review", asks), ("write", logs), **options)


def asks(state):
    return {"log": [interrupt("Go on?")]}


async def listens(state):
    await apps.numbers.receive()


async def sleeps(state):
    await tercet.sleep(3600)


async def works(state):
    await trio.sleep_forever()


def flakes(state):
    raise ConnectionError("down")


WAITING = ("channel", "timer", "breakpoint", "retry", "policies", "subgraph", "child")


def waiting(**options):
    """Every node but "busy" comes to wait, each for something else."""
    graph, hourly = StateGraph(Log), RetryPolicy(initial_interval=3600, max_interval=3600)
    graph.add_node("channel", listens).add_node("timer", sleeps).add_node("breakpoint", logs)
    graph.add_node("retry", flakes, retry_policy=hourly)
    graph.add_node("policies", flakes, retry_policy=[hourly, hourly])
    graph.add_node("subgraph", chain("inner", ("ask", asks)))
    graph.add_subgraph("child", chain("spawned", ("ask", asks)), spawn=True)
    graph.add_node("busy", works)
    for node in (*WAITING, "busy"):
        graph.add_edge(START, node)
    return graph.compile(name="waiting", interrupt_before=["breakpoint"], **options)


class Vote(pydantic.BaseModel):
    stars: int = pydantic.Field(le=5)
    remark: str = ""


def voting(**options):
    def vote(state):
        return {"log": [repr(interrupt("How was it?", response_schema=Vote))]}

    return chain("voting", ("vote", vote), **options)
