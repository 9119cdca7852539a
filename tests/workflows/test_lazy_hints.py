"""Python 3.14 lets a hint name, without quotes, what is defined later or only for type checkers."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict

import pytest

import tercet
from tercet._journal import codec
from tercet.graph import START, StateGraph

if TYPE_CHECKING:
    from decimal import Decimal


def test_a_workflow_and_a_task_keep_their_other_hints():
    @tercet.task
    async def first(pair: tuple[int, int], price: Decimal) -> Decimal:
        return pair[0]

    @tercet.workflow
    async def main(pair: tuple[int, int], price: Decimal) -> int:
        return await first(pair, price)

    assert tercet.run(main, (1, 2), None) == 1
    with pytest.raises(tercet.CodecError, match="pair"):
        tercet.run(main, "one", None)


def test_a_node_a_router_and_a_reducer_are_accepted():
    def add(old: Decimal, new: Decimal) -> Decimal:
        return old + new

    class State(TypedDict):
        total: Annotated[int, add]

    def node(state: State, config: Decimal) -> Decimal:
        return {"total": 2}

    def route(state: Decimal) -> Decimal:
        return "node"

    graph = StateGraph(State).add_node(node).add_conditional_edges(START, route, ["node"])
    assert graph.compile().invoke({"total": 1}) == {"total": 3}


def test_a_class_keeps_the_hints_of_its_other_fields():
    @dataclasses.dataclass
    class Order:
        count: int
        price: Decimal

    class Line(TypedDict):
        count: int
        price: NotRequired[Decimal]

    assert codec.load({"count": 1, "price": 2}, Order) == Order(1, 2)
    assert codec.load({"count": 1}, Line) == {"count": 1}
    for kind in Order, Line:
        with pytest.raises(tercet.CodecError, match="count"):
            codec.load({"count": "one", "price": 2}, kind)
