"""Small graphs, and replies for the scripted model."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph

import tercet
from tests.support.model_server import Reply


def paying(*amounts):
    return Reply(calls=[("charge", {"cents": cents}) for cents in amounts])


def report(request):
    return Reply(" and ".join(request.results))


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]


def running(graph, input):
    @tercet.workflow
    async def call():
        return await graph.ainvoke(input)

    return call


def line_of(*nodes, **options):
    builder = StateGraph(Log).add_sequence([(f"n{i}", node) for i, node in enumerate(nodes)])
    return builder.add_edge(START, "n0").compile(**options)


def paying_once(request):
    if "charge" in request.tools:
        return Reply("Done.") if "paid 5" in request.results else paying(5)
    return Reply("Done.") if request.results else Reply(calls=[("transfer_to_clerk", {})])
