"""A bad graph is refused when it is built, and a good one is drawn as it runs."""

import enum
import functools
import operator
from typing import Annotated, Literal, TypedDict

import pytest

import tercet
from tercet import checkpoint
from tercet.graph import END, START, Command, PostgresSaver, RetryPolicy, StateGraph
from tests.graph.support import THREAD, State, graph, logs


def goes_astray(state) -> Command[Literal["reviw"]]: ...
def routes_astray(state) -> Literal["reviw", "__end__"]: ...


@pytest.mark.parametrize(
    "mistake",
    [
        lambda g: g.add_edge("draft", "reviw"),
        lambda g: g.add_edge("reviw", "draft"),
        lambda g: g.add_edge(["draft", "reviw"], "draft"),
        lambda g: g.add_conditional_edges("reviw", str),
        lambda g: g.add_conditional_edges("draft", str, {"ok": "reviw"}),
        lambda g: g.add_conditional_edges("draft", routes_astray),
        lambda g: g.add_node(goes_astray),
        lambda g: g.add_node("other", str, destinations=["reviw"]),
        lambda g: g.compile(interrupt_before=["reviw"]),
        lambda g: g.compile(interrupt_after=["reviw"]),
        lambda g: g.compile().invoke({}, interrupt_before=["reviw"]),
    ],
)
def test_a_misspelled_node_is_named_with_the_nearest(mistake):
    builder = graph("> draft > review")
    with pytest.raises(ValueError, match=r"'reviw'\. Did you mean 'review'"):
        mistake(builder)
        builder.compile()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g: g.add_node("a", str), "already present"),
        (lambda g: g.add_node(END, str), "reserved"),
        (lambda g: g.add_node("b", 5), "must be callable"),
        (lambda g: g.add_node("b", graph("> c")), "Compile it first"),
        (lambda g: g.add_node("b", lambda: None), "takes the state"),
        (lambda g: g.add_node("b", lambda state, cfg: None), "cfg"),
        (lambda g: g.add_node("b", str, locks=["lgo"]).compile(), "Did you mean 'log'"),
        (lambda g: g.add_node("b", str, locks=["x"]).compile(scheduler="superstep"), "independent"),
        (lambda g: g.add_node("b", str, retry_policy=3), "RetryPolicy"),
        (lambda g: g.add_node("b", str, retry_policy=RetryPolicy(max_attempts=0)), "attempts"),
        (lambda g: g.add_node("b", str, cache_policy=object()), "takes a CachePolicy"),
        (lambda g: g.add_edge(END, "a"), "cannot leave END"),
        (lambda g: g.add_edge("a", ["a"]), "to one"),
        (lambda g: g.add_subgraph("b", g.compile(), queue="gpu"), "spawn=True"),
        (lambda g: g.compile(cache=object()), "takes a cache"),
        (lambda g: g.compile(scheduler="fast"), "'superstep'"),
        (lambda g: g.compile(max_parallel=0), "max_parallel"),
        (
            lambda g: g.compile().invoke({}, checkpoint_during=True),
            "not support.*checkpoint_during",
        ),
        (lambda g: g.compile().invoke({}, {"recursion_limit": 0}), "recursion_limit"),
        (lambda g: g.compile().stream({}, stream_mode="events"), "not support.*events"),
        (lambda g: g.compile().get_state(THREAD), "No checkpointer"),
        (lambda g: StateGraph(State).add_node("a", str).compile(), "entrypoint"),
        (lambda g: StateGraph("State"), "A state schema is"),
        (lambda g: PostgresSaver("localhost/db"), "postgresql://"),
    ],
)
def test_other_mistakes_name_their_cause(mistake, message):
    with pytest.raises(tercet.TercetError, match=message):
        mistake(graph("> a"))


def test_a_reducer_must_take_two_arguments_and_be_the_only_one_of_its_key():
    class Lopsided(TypedDict):
        total: Annotated[int, lambda only: only]

    class Other(TypedDict):
        log: Annotated[list, operator.mul]

    with pytest.raises(ValueError, match="reducer of 'total' must take two"):
        StateGraph(Lopsided)
    with pytest.raises(ValueError, match="'log' another reducer"):
        StateGraph(State, output_schema=Other)


def test_nodes_take_their_names_from_functions_partials_and_enums():
    class Step(enum.StrEnum):
        LAST = "last"

    def first(state):
        return {"log": [1]}

    def second(state, value):
        return Command(update={"log": [value]}, goto=Step.LAST)

    builder = StateGraph(State).add_sequence([first, functools.partial(second, value=2)])
    builder.add_node(Step.LAST, logs(3)).set_entry("first").set_finish_point(Step.LAST)
    chunks = list(builder.compile(checkpoint.MemorySaver()).stream({}, THREAD))
    assert chunks == [{"first": {"log": [1]}}, {"second": {"log": [2]}}, {"last": {"log": [3]}}]


def test_a_compiled_graph_is_not_changed_by_later_edits():
    builder = graph("> a")
    app = builder.compile()
    builder.add_node("b", logs("b")).add_edge("a", "b")
    assert app.invoke({}) == {"log": ["a"]}
    assert builder.compile().invoke({}) == {"log": ["a", "b"]}


def drawn():
    builder = graph("> plan > end", options={"end": {"defer": True}})
    builder.add_node('say "hi"', str, destinations={"plan": "again"})
    builder.add_conditional_edges("plan", bool, {True: 'say "hi"', False: END})
    return builder.compile(interrupt_before=["plan"])


def test_ascii_shows_each_edge_and_how_each_node_runs():
    assert drawn().to_ascii().splitlines() == [
        f"[{START}]",
        "  `--> plan",
        "[plan]  (stops before)",
        "  |--> end",
        '  |..> say "hi"  (True)',
        "  `..> __end__  (False)",
        "[end]  (deferred)",
        "  `--> __end__",
        '[say "hi"]',
        "  `..> plan  (again)",
        "[__end__]",
    ]


def test_mermaid_escapes_names_and_keywords():
    lines = drawn().to_mermaid().splitlines()
    assert '\tsay_20__22_hi_22_("say #34;hi#34;")' in lines
    assert "\tplan --> end_;" in lines
    assert '\tplan -.->|"False"| __end__;' in lines
    assert drawn().get_graph().to_mermaid().splitlines() == lines


def test_setting_the_name_or_the_store_takes_effect():
    app = graph("> a", a=lambda state, store: {"log": [store]}).compile()
    app.name, app.store = "renamed", "mine"
    assert (app.workflow.name, app.invoke({})) == ("renamed", {"log": ["mine"]})


def test_xray_draws_the_nodes_of_subgraphs_to_a_depth():
    inner = graph("> b > c", c=graph("> d").compile()).compile()
    app = graph("> a > z", a=inner).compile()
    edges = {edge[:2] for edge in app.get_graph(xray=1).edges}
    assert edges == {(START, "a:b"), ("a:b", "a:c"), ("a:c", "z"), ("z", END)}
    assert "a:c:d" in app.get_graph(xray=True).nodes
