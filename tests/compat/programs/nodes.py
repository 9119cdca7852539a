"""The options of nodes, what a node can ask about its call, and states that are one value."""

import operator
import uuid
from typing import Annotated, Literal

import anyio
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import (
    GraphBubbleUp,
    GraphDrained,
    GraphInterrupt,
    NodeError,
    NodeTimeoutError,
    ParentCommand,
)
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import add_messages
from langgraph.managed import IsLastStep, RemainingSteps
from langgraph.runtime import RunControl, get_runtime
from langgraph.types import CachePolicy, Command, RetryPolicy, Send, TimeoutPolicy, interrupt
from pydantic import BaseModel, Field, ValidationError
from typing_extensions import TypedDict

from tests.compat.marks import asyncio_only, differs, outcome, raises, thread

TWICE = RetryPolicy(max_attempts=2, initial_interval=0.001, retry_on=ValueError)


class State(TypedDict, total=False):
    n: int
    log: Annotated[list, operator.add]


def chain(schema=State, /, **nodes):
    return StateGraph(schema).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))


def alone(node, **options):
    return StateGraph(State).add_node("a", node, **options).add_edge(START, "a")


def logs(word):
    return lambda state: {"log": [word]}


def fail(state):
    raise ValueError("no")


def report(state, error: NodeError):
    return {"log": [f"{error.node}: {error.error!r}"]}


def a_handler_runs_after_the_last_attempt_and_routes():
    attempts = []

    def flaky(state, runtime):
        attempts.append(runtime.execution_info.node_attempt)
        raise ValueError("no")

    def recover(state, error: NodeError) -> Command[Literal["b"]]:
        return Command(update=report(state, error), goto="b")

    builder = alone(flaky, retry_policy=TWICE, error_handler=recover).add_node("b", logs("b"))
    for saver in (None, InMemorySaver()):
        yield builder.compile(saver).invoke({}, thread())
    yield attempts


def the_edges_of_a_handled_node_are_not_followed():
    builder = alone(fail, error_handler=report).add_edge("a", "b").add_edge(START, "c")
    for name in "bcd":
        builder.add_node(name, logs(name))
    yield sorted(builder.add_edge(["a", "c"], "d").compile().invoke({})["log"])


def a_handler_gets_what_was_sent():
    builder = StateGraph(State).add_node("a", fail, error_handler=lambda word: {"log": [word]})
    builder.add_conditional_edges(START, lambda state: [Send("a", "x"), Send("a", "y")])
    yield sorted(builder.compile().invoke({})["log"])


def a_handler_catches_a_subgraph():
    builder = alone(chain(inner=fail).compile(), error_handler=report)
    for saver in (None, InMemorySaver()):
        yield builder.compile(saver).invoke({}, thread())


def only_a_failed_handler_runs_again():
    calls = []

    def node(state):
        calls.append("node")
        raise ValueError("no")

    def handler(state, error: NodeError):
        calls.append("handler")
        if len(calls) == 2:
            raise KeyError("nor this")
        return {"log": [error.node]}

    app = alone(node, error_handler=handler).compile(InMemorySaver())
    yield raises(KeyError, app.invoke, {}, thread())
    yield app.invoke(None, thread()), calls


def defaults_apply_where_a_node_has_no_option():
    builder = alone(fail, error_handler=logs("own")).add_node("b", fail).add_edge(START, "b")
    builder.set_node_defaults(error_handler=report).set_node_defaults(retry_policy=TWICE)
    yield sorted(builder.compile().invoke({})["log"])


@differs(
    "An error handler's update",
    langgraph=[["__error_handler__a"]],
    tercet=[["a"]],
)
def the_name_of_a_handlers_update():
    yield list(list(alone(fail, error_handler=report).compile().stream({}))[-1])


async def the_two_time_limits():
    async def hang(state):
        await anyio.sleep_forever()

    for policy in (TimeoutPolicy(run_timeout=0.02), TimeoutPolicy(idle_timeout=0.02)):
        for saver in (None, InMemorySaver()):
            try:
                await alone(hang, timeout=policy).compile(saver).ainvoke({}, thread())
            except NodeTimeoutError as error:
                yield error.node, error.kind, error.timeout, error.run_timeout, error.idle_timeout


@asyncio_only
async def a_step_timeout():
    async def hang(state):
        await anyio.sleep_forever()

    app = alone(hang).compile()
    app.step_timeout = 0.02
    try:
        await app.ainvoke({})
    except TimeoutError:
        yield "timed out"


def a_cached_node_runs_once_for_each_input():
    seen = []

    def double(state):
        seen.append(state["n"])
        return {"n": state["n"] * 2}

    app = alone(double, cache_policy=CachePolicy()).compile(cache=InMemoryCache())
    yield [app.invoke({"n": n})["n"] for n in (1, 2, 1)], list(seen)
    yield list(app.stream({"n": 2}))
    app.clear_cache()
    yield app.invoke({"n": 1}), seen


def a_cache_key_of_ones_own():
    policy = CachePolicy(key_func=lambda state: str(state["n"] % 2))
    builder = alone(lambda state: {"log": [state["n"]]}, cache_policy=policy)
    app = builder.compile(cache=InMemoryCache())
    yield [app.invoke({"n": n})["log"] for n in (1, 2, 3)]


@differs("A subgraph that has no cache", langgraph=[2], tercet=[1])
def the_cache_of_a_subgraph():
    calls = []
    inner = alone(lambda state: calls.append(1) or {"n": 1}, cache_policy=CachePolicy())
    app = chain(inner=inner.compile()).compile(cache=InMemoryCache())
    app.invoke({"n": 0})
    app.invoke({"n": 0})
    yield len(calls)


def draining_stops_between_nodes_and_the_thread_goes_on():
    def first(state):
        get_runtime().control.request_drain("deploy")
        return {"log": ["a"]}

    app = chain(a=first, b=logs("b")).compile(InMemorySaver())
    try:
        app.invoke({}, thread(), control=RunControl())
    except GraphDrained as error:
        yield error.reason
    yield app.get_state(thread()).values, app.get_state(thread()).next
    yield app.invoke(None, thread())


def a_node_knows_its_ids():
    def node(state):
        info = get_runtime().execution_info
        return {"log": [info.thread_id, info.task_id, info.checkpoint_id, info.checkpoint_ns]}

    app = chain(first=lambda state: {"n": 1}, a=node).compile(
        InMemorySaver(), interrupt_before=["a"]
    )
    app.invoke({}, thread())
    before = app.get_state(thread())
    thread_id, task_id, checkpoint_id, namespace = app.invoke(None, thread())["log"]
    yield thread_id, task_id == before.tasks[0].id, namespace == f"a:{task_id}"
    yield checkpoint_id == before.config["configurable"]["checkpoint_id"]


def the_ids_in_a_config_reach_a_node():
    def node(state, config):
        metadata, info = config["metadata"], get_runtime().execution_info
        return {"log": [info.run_id == str(run_id), metadata["graph_id"], "api_key" in metadata]}

    run_id = uuid.uuid4()
    yield alone(node).compile().invoke({}, thread(graph_id="g", api_key="k") | {"run_id": run_id})


class Decision(BaseModel):
    approved: bool


def an_answer_that_does_not_fit_leaves_its_interrupt_open():
    def review(state):
        return {"log": [interrupt("first"), interrupt("ok?", response_schema=Decision).approved]}

    app = alone(review).compile(InMemorySaver())
    app.invoke({}, thread())
    (asked,) = app.invoke(Command(resume=1), thread())["__interrupt__"]
    yield asked.value, asked.response_schema
    for _ in range(2):
        yield raises(ValidationError, app.invoke, Command(resume={asked.id: "maybe"}), thread())
        yield app.get_state(thread()).interrupts == (asked,)
    yield app.invoke(Command(resume={asked.id: {"approved": "yes"}}), thread())


def a_loop_counts_its_remaining_steps():
    class Counted(State):
        left: RemainingSteps
        last: IsLastStep

    builder = chain(Counted, a=lambda state: {"log": [(state["left"], state["last"])]})
    builder.add_conditional_edges("a", lambda state: END if state["left"] <= 1 else "a")
    yield builder.compile().invoke({}, {"recursion_limit": 4})


def the_exceptions_that_steer_a_graph_can_be_watched():
    seen = []

    def watched(function):
        def node(state):
            try:
                return function(state)
            except GraphBubbleUp as signal:
                seen.append(signal)
                raise

        return node

    alone(watched(lambda state: interrupt("?"))).compile(InMemorySaver()).invoke({}, thread())
    inner = alone(lambda state: Command(graph=Command.PARENT, update={"n": 1})).compile()
    yield alone(watched(inner.invoke)).compile().invoke({})
    yield isinstance(seen[0], GraphInterrupt), seen[0].args[0][0].value
    yield isinstance(seen[1], ParentCommand), seen[1].args[0].update


def a_state_that_is_a_number():
    app = chain(int, a=lambda n: n + 1, b=lambda n: n * 10).compile(InMemorySaver())
    yield list(app.stream(0, thread(), stream_mode=["values", "updates"]))
    yield app.get_state(thread()).values
    yield chain(int, inner=chain(int, a=lambda n: n - 1).compile()).compile().invoke(1)


def a_state_that_is_a_list():
    def reply(messages):
        return ("ai", f"{len(messages)} {interrupt('?')}")

    app = chain(Annotated[list, add_messages], a=reply).compile(InMemorySaver())
    yield app.invoke([("user", "hi")], thread())["__interrupt__"][0].value
    app.update_state(thread(), [("user", "again")], as_node=START)
    app.invoke(None, thread())
    yield [each.content for each in app.invoke(Command(resume="ok"), thread())]


def a_router_hinted_dict_reads_a_key_that_no_schema_has():
    def choose(state: dict):
        return state["next"]

    builder = chain(MessagesState, a=lambda state: {"next": "b"})
    builder.add_node("b", lambda state: {"messages": "b"}).add_conditional_edges("a", choose)
    yield outcome(lambda: builder.compile().invoke({"messages": []})["messages"][0].content)


class Account(BaseModel):
    budget: Annotated[int, operator.add] = 10
    owner: str = Field("", alias="ownerName")


@differs("A declared default", langgraph=[-3], tercet=[7])
def a_default_with_a_reducer():
    yield chain(Account, a=lambda state: {"budget": -3}).compile().invoke({})["budget"]


def json_schemas():
    class Context(TypedDict):
        user: str

    class Question(BaseModel):
        text: str

    builder = StateGraph(State, Context, input_schema=Question).add_node("a", logs("a"))
    app = builder.add_edge(START, "a").compile()
    yield app.get_input_jsonschema(), app.get_output_jsonschema(), app.get_context_jsonschema()
