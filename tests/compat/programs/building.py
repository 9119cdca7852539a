"""Edges, routers, joins, `Send` and `Command`."""

import enum
import functools
import operator
import re
import time
from typing import Annotated, Literal, TypedDict

from langchain_core.runnables import RunnableLambda
from langgraph.errors import GraphRecursionError, InvalidUpdateError
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, RetryPolicy, Send

from tests.compat.marks import needs_barrier, raises


class Trail(TypedDict):
    n: int
    trail: Annotated[list[str], operator.add]


def visit(name):
    return lambda state: {"trail": [name]}


def graph_of(*edges, **deferred):
    """Each edge is two letters; "<" is START and ">" is END."""
    builder = StateGraph(Trail)
    for name in sorted(set("".join(edges)) - set("<>")):
        builder.add_node(name, visit(name), defer=name in deferred)
    for source, target in edges:
        builder.add_edge(START if source == "<" else source, END if target == ">" else target)
    return builder


def prompt_chain():
    class Essay(TypedDict):
        topic: str
        outline: str
        text: str

    def outline(state: Essay):
        return {"outline": f"1. {state['topic']}"}

    def write(state: Essay):
        return {"text": state["outline"].upper()}

    builder = StateGraph(Essay)
    builder.add_node(outline)
    builder.add_node(write)
    builder.set_entry_point("outline")
    builder.add_edge("outline", "write")
    builder.set_finish_point("write")
    app = builder.compile()
    yield app.invoke({"topic": "tides"})
    yield list(app.stream({"topic": "moons"}))
    yield list(app.invoke({"topic": "order of keys"}))


def sequence_with_names():
    def double(state):
        return {"n": state["n"] * 2}

    steps = [double, ("again", double), ("note", visit("noted"))]
    app = StateGraph(Trail).add_sequence(steps).add_edge(START, "double").compile(name="doubler")
    yield list(app.stream({"n": 3}))
    yield app.name


def router_with_a_map():
    builder = graph_of("<a", "b>", "c>")
    builder.add_conditional_edges("a", lambda s: s["n"] % 2 == 0, {True: "b", False: "c"})
    app = builder.compile()
    yield [app.invoke({"n": n}) for n in (1, 2)]


def router_with_a_literal_hint():
    def route(state: Trail) -> Literal["b", "__end__"]:
        return "b" if state["n"] else END

    app = graph_of("<a", "b>").add_conditional_edges("a", route).compile()
    yield [app.invoke({"n": n}) for n in (0, 1)]


def router_to_several_nodes():
    builder = graph_of("<a", "be", "ce", "de")
    builder.add_conditional_edges("a", lambda s: ["c", "b"] if s["n"] else ["d"], ["b", "c", "d"])
    yield [builder.compile().invoke({"n": n}) for n in (0, 1)]


def conditional_entry():
    builder = graph_of("a>", "b>")
    builder.set_conditional_entry_point(lambda s: s["n"], {1: "a", 2: "b", 3: END})
    yield [list(builder.compile().stream({"n": n}, stream_mode="values")) for n in (1, 2, 3)]


def nodes_named_by_an_enum():
    class Step(enum.StrEnum):
        PLAN = "plan"
        ACT = "act"

    builder = StateGraph(Trail)
    builder.add_node(Step.PLAN, visit("plan")).add_node(Step.ACT, visit("act"))
    builder.add_edge(START, Step.PLAN).add_conditional_edges(Step.PLAN, lambda s: Step.ACT)
    yield builder.compile().invoke({"n": 0})


def write_and_critique_loop():
    builder = StateGraph(Trail)
    builder.add_node("write", lambda s: {"n": s["n"] + 1, "trail": [f"draft {s['n']}"]})
    builder.add_node("critique", visit("critique"))
    builder.add_edge(START, "write").add_edge("critique", "write")
    builder.add_conditional_edges("write", lambda s: "critique" if s["n"] < 3 else END)
    yield list(builder.compile().stream({"n": 0}, stream_mode=["updates", "values"]))


def diamond():
    yield graph_of("<a", "ac", "ab", "bd", "cd").compile().invoke({"n": 0})


@needs_barrier
def uneven_branches_run_their_join_twice():
    app = graph_of("<a", "ab", "ac", "cx", "bd", "xd").compile()
    yield list(app.stream({"n": 0}, stream_mode="values"))


def list_edge_waits_for_all():
    builder = graph_of("<a", "ab", "ac", "cx", "d>").add_edge(["b", "x"], "d")
    *before, last = builder.compile().invoke({"n": 0})["trail"]
    yield sorted(before), last


def list_edge_with_a_branch_not_taken():
    builder = graph_of("<a", "b>", "c>", "d>").add_edge(["b", "c"], "d")
    yield builder.add_conditional_edges("a", lambda s: "b", ["b", "c"]).compile().invoke({"n": 0})


def deferred_node_runs_last():
    app = graph_of("<a", "ab", "ac", "cx", "bd", "xd", d=True).compile()
    # On the default scheduler, branches of unequal length fold in either order.
    *before, last = app.invoke({"n": 0})["trail"]
    yield sorted(before), last


def map_reduce():
    class Report(TypedDict):
        cities: list[str]
        notes: Annotated[list[str], operator.add]
        summary: str

    class Job(TypedDict):
        city: str

    def research(job: Job):
        time.sleep(0.002 * len(job["city"]))
        return {"notes": [job["city"].title()]}

    builder = StateGraph(Report)
    builder.add_node(research).add_node("sum", lambda s: {"summary": "/".join(s["notes"])})
    builder.add_conditional_edges(
        START, lambda s: [Send("research", {"city": c}) for c in s["cities"]], ["research"]
    )
    app = builder.add_edge("research", "sum").compile()
    yield app.invoke({"cities": ["montevideo", "rome", "lisbon", "rome"]})
    yield app.invoke({"cities": []})
    yield app.invoke({"cities": ["cairo", "oslo", "bern"]}, {"max_concurrency": 1})


def sends_that_send():
    def split(n):
        halves = [Send("split", n // 2), Send("split", n - n // 2)] if n > 1 else []
        return Command(update={"trail": [str(n)]}, goto=halves)

    builder = StateGraph(Trail).add_node("split", split)
    app = builder.add_conditional_edges(START, lambda s: Send("split", s["n"])).compile()
    yield sorted(app.invoke({"n": 6})["trail"])


@needs_barrier
def sends_fold_after_plain_nodes():
    builder = graph_of("<a", "z>").add_node("b", lambda arg: {"trail": [f"b{arg}"]})
    builder.add_conditional_edges("a", lambda s: [Send("b", 2), "z", Send("b", 1)])
    yield builder.compile().invoke({"n": 0})


def supervisor_with_commands():
    def boss(state) -> Command[Literal["coder", "tester", "__end__"]]:
        return Command(goto=["coder", "tester", END][state["n"]], update={"n": state["n"] + 1})

    def worker(name, state) -> Command[Literal["boss"]]:
        return Command(goto="boss", update={"trail": [name]})

    builder = StateGraph(Trail).add_node(boss).add_edge(START, "boss")
    for name in ("coder", "tester"):
        builder.add_node(name, functools.partial(worker, name), destinations=("boss",))
    yield list(builder.compile().stream({"n": 0}, stream_mode=["values", "updates"]))


def goto_adds_to_plain_edges():
    builder = graph_of("b>", "c>").add_node("a", lambda s: Command(goto="c"))
    yield builder.add_edge(START, "a").add_edge("a", "b").compile().invoke({"n": 0})


def a_list_of_commands():
    def both(state):
        return [Command(update={"trail": ["one"]}), Command(update={"trail": ["two"]}, goto="b")]

    yield list(graph_of("b>").add_node(both).add_edge(START, "both").compile().stream({"n": 0}))


def nodes_that_return_nothing():
    builder = StateGraph(Trail).add_sequence([("none", lambda s: None), ("empty", lambda s: {})])
    app = builder.add_edge(START, "none").compile()
    yield list(app.stream({"n": 1}, stream_mode=["updates", "values"]))


def objects_and_runnables_as_nodes():
    class Scorer:
        def __call__(self, state):
            return {"n": state["n"] + 10}

        def halve(self, state):
            return {"n": state["n"] // 2}

    chain = RunnableLambda(lambda s: s["n"]) | RunnableLambda(lambda n: {"trail": [f"n={n}"]})
    builder = StateGraph(Trail).add_sequence([Scorer(), Scorer().halve, ("chain", chain)])
    builder.add_node("last", visit("last")).add_edge(START, "Scorer")
    builder.add_conditional_edges("chain", RunnableLambda(lambda s: "last", name="route"))
    yield list(builder.compile().stream({"n": 2}))


def recursion_limit():
    laps = []
    builder = StateGraph(Trail).add_node("spin", lambda s: laps.append(1))
    app = builder.add_edge(START, "spin").add_edge("spin", "spin").compile()
    yield raises(GraphRecursionError, app.invoke, {"n": 0}, {"recursion_limit": 7}), len(laps)
    yield raises(RecursionError, app.with_config(recursion_limit=2).invoke, {"n": 0}), len(laps)


def a_long_loop_under_the_default_limit():
    builder = StateGraph(Trail).add_node("count", lambda s: {"n": s["n"] + 1})
    builder.add_conditional_edges("count", lambda s: "count" if s["n"] < 300 else END)
    yield builder.add_edge(START, "count").compile().invoke({"n": 0})


def retries():
    def run(error, failures, **policy):
        calls = []

        def flaky(state):
            calls.append(1)
            if len(calls) <= failures:
                raise error
            return {"n": len(calls)}

        quick = RetryPolicy(initial_interval=0.001, jitter=False, **policy)
        app = StateGraph(Trail).add_node(flaky, retry_policy=quick).add_edge(START, "flaky")
        try:
            return app.compile().invoke({"n": 0})
        except type(error) as raised:
            return raised, len(calls)

    yield run(ConnectionError("reset"), 2)
    yield run(ConnectionError("reset"), 3)
    yield run(ValueError("a bug"), 1)
    yield run(TimeoutError("slow"), 1)
    yield run(Exception("unknown"), 1)
    yield run(ValueError("asked for"), 3, retry_on=ValueError, max_attempts=4)
    yield run(KeyError("soon"), 1, retry_on=lambda error: "soon" in str(error))


def two_writes_to_a_plain_key():
    builder = StateGraph(Trail).add_node("a", lambda s: {"n": 1}).add_node("b", lambda s: {"n": 2})
    app = builder.add_edge(START, "a").add_edge(START, "b").compile()
    yield raises(InvalidUpdateError, app.invoke, {"n": 0})


def a_node_that_returns_text():
    app = StateGraph(Trail).add_node("a", lambda s: "done").add_edge(START, "a").compile()
    yield raises(InvalidUpdateError, app.invoke, {"n": 0})


def mistakes_in_the_graph():
    yield raises(ValueError, graph_of("ab").compile)
    yield raises(ValueError, graph_of("<a").add_edge("a", "typo").compile)
    yield raises(ValueError, graph_of("<a").add_node, "a", visit("a"))
    yield raises(ValueError, graph_of("<a").add_node, END, visit("a"))
    yield raises(ValueError, graph_of("<a").add_edge, END, "a")
    yield raises(ValueError, graph_of("<a").compile, interrupt_before=["typo"])


def drawing():
    builder = graph_of("<a", "bc", "c>")
    builder.add_conditional_edges("a", lambda s: "go", {"go": "b", "stop": END})
    text = builder.compile().get_graph().draw_mermaid().replace("&nbsp;", "")
    edges = [re.findall(r"\w+", line) for line in text.splitlines() if "->" in line]
    yield sorted(edges)
