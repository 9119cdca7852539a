import operator
import os
from typing import Annotated, TypedDict

import pytest

from tercet import UsageError
from tercet.checkpoint import SqliteSaver
from tercet.graph import START, Command, StateGraph, get_stream_writer, interrupt

THREAD = {"configurable": {"thread_id": "1"}}


class State(TypedDict):
    pids: Annotated[list, operator.add]


def where(state):
    get_stream_writer()("working")
    return {"pids": [os.getpid()]}


async def approve(state):
    return {"pids": [interrupt("may I?"), os.getpid()]}


def chain(*nodes, checkpointer=None, **options):
    builder = StateGraph(State)
    for number, node in enumerate(nodes):
        builder.add_node(f"n{number}", node, **options)
        builder.add_edge(f"n{number - 1}" if number else START, f"n{number}")
    return builder.compile(checkpointer=checkpointer)


@pytest.fixture
def there(executor):
    return executor.submit(os.getpid).result()


def test_a_node_runs_on_an_executor_and_streams(executor, there):
    app = chain(where, lambda state: {"pids": [len(state["pids"])]}, executor=executor)
    assert app.invoke({"pids": []}) == {"pids": [there, 1]}
    assert list(app.stream({"pids": []}, stream_mode="custom")) == ["working"]


def test_a_node_on_an_executor_can_interrupt(executor, there, sqlite_url):
    app = chain(approve, executor=executor, checkpointer=SqliteSaver(sqlite_url))
    assert app.invoke({"pids": []}, THREAD)["__interrupt__"][0].value == "may I?"
    assert app.invoke(Command(resume="yes"), THREAD) == {"pids": ["yes", there]}


def test_a_subgraph_runs_on_an_executor_with_its_callers_config(executor, there, sqlite_url):
    def told(state, config, runtime):
        return {"pids": [config["configurable"]["user"], runtime.context["model"]]}

    app = chain(chain(where, told), executor=executor, checkpointer=SqliteSaver(sqlite_url))
    result = app.invoke({"pids": []}, {"thread_id": "1", "user": "ada"}, context={"model": "big"})
    assert result == {"pids": [there, "ada", "big"]}


def test_a_subgraph_on_an_executor_can_interrupt(pool, sqlite_url):
    app = chain(chain(approve), executor=pool, checkpointer=SqliteSaver(sqlite_url))
    assert app.invoke({"pids": []}, THREAD)["__interrupt__"][0].value == "may I?"
    answer, there = app.invoke(Command(resume="yes"), THREAD)["pids"]
    assert answer == "yes" and there != os.getpid()


def test_a_subgraph_on_an_executor_needs_a_store_that_it_can_open(pool):
    with pytest.raises(UsageError, match="store that is in memory"):
        chain(chain(where), executor=pool).invoke({"pids": []})
