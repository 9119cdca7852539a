"""What the graph tests share: a state that logs, and a short way to write a graph."""

import operator
from typing import Annotated, TypedDict

import anyio

from tercet.graph import START, StateGraph, interrupt

THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    x: int


def logs(name, seconds=0):
    async def node(state):
        if seconds:
            await anyio.sleep(seconds)
        return {"log": [name]}

    return node


def asks(question):
    async def node(state):
        return {"log": [interrupt(question)]}

    return node


def routes(*targets):
    """A router that needs no thread, during which virtual time would run on."""

    async def router(state):
        return list(targets)

    return router


def graph(edges, schema=State, options=None, **nodes):
    """`edges` is like "> a > b, a > c", where a leading ">" leaves START.

    A node that is not given logs its name. `options` holds `add_node`'s, by node.
    """
    builder = StateGraph(schema)
    chains = [[name.strip() for name in chain.split(">")] for chain in edges.split(",")]
    for name in dict.fromkeys([*(name for chain in chains for name in chain if name), *nodes]):
        builder.add_node(name, nodes.get(name, logs(name)), **(options or {}).get(name, {}))
    for chain in chains:
        for index, target in enumerate(chain[1:]):
            builder.add_edge(chain[index] or START, target)
    return builder


def questions(result):
    return [each.value for each in result.get("__interrupt__", ())]


def stored_bytes(store):
    pages = [store.read(row.id, entries=0, emits=0) for row in store.runs()]
    return sum(len(text) for page in pages for _, text in (*page.entries, *page.emits))


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.002)
