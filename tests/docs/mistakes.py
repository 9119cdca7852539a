"""Code for type checkers, which never runs. They must report the marked lines and no others."""

from typing import Any, Literal, TypedDict, assert_type

import tercet
from tercet.graph import StateGraph
from tercet.store.base import BaseStore, Item


class Order(TypedDict):
    item: str


@tercet.workflow
async def price(amounts: list[float], currency: str = "EUR") -> int:
    return len(amounts)


@tercet.workflow
async def place(order: Order) -> str:
    return order["item"]


@tercet.workflow
async def ship(speed: Literal["fast", "slow"] = "slow") -> bool:
    return speed == "fast"


app = StateGraph(Order).compile()


async def starting(engine: tercet.Engine) -> None:
    assert_type(await engine.start(price, [1.0], "USD", run_id="a"), tercet.Run[int])
    assert_type(await engine.start(price, []), tercet.Run[int])
    assert_type(await engine.start(place, {"item": "tea"}, key="k"), tercet.Run[str])
    assert_type(await engine.start(ship), tercet.Run[bool])
    assert_type(await engine.start(ship, "fast"), tercet.Run[bool])
    assert_type(await engine.start(app, {"item": "tea"}), tercet.Run[Any])
    assert_type(await engine.start("by name", 1, 2), tercet.Run[Any])
    await engine.start(price, "1")  # mistake
    await engine.start(price, [1.0], 2)  # mistake
    await engine.start(price)  # mistake
    await engine.start(price, [1.0], "USD", 3)  # mistake
    assert_type(await engine.start(price, [1.0], currency="USD"), tercet.Run[int])
    assert_type(await engine.start(price, kwargs={"amounts": []}, key="k"), tercet.Run[int])
    await engine.start(price, [1.0], currency=1)  # mistake
    await engine.start(ship, "quick")  # mistake
    await engine.start(ship, durability="synch")  # mistake


async def running(engine: tercet.Engine) -> None:
    assert_type(await engine.run(price, [1.0], run_id="a"), int)
    assert_type(tercet.run(place, {"item": "tea"}, store=":memory:"), str)
    await engine.run(price, "1")  # mistake
    await engine.run(ship, runid="a")  # mistake
    tercet.run(place)  # mistake


async def spawning() -> None:
    assert_type(await tercet.spawn(price, [1.0], detach=True), tercet.Child[int])
    assert_type(await tercet.spawn(app, {"item": "tea"}), tercet.Child[Any])
    await tercet.spawn(price, 1)  # mistake
    await tercet.spawn(place)  # mistake
    await tercet.spawn("by name")  # mistake


async def streaming() -> None:
    config = {"thread_id": "1"}
    app.stream({}, stream_mode=["values", "custom"], subgraphs=True)
    app.start({}, config, stream_mode="messages").stream(stream_mode=("messages",))
    app.stream({}, stream_mode="value")  # mistake
    app.astream({}, stream_mode=["values", "update"])  # mistake
    app.invoke({}, stream_mode="message")  # mistake
    await app.ainvoke({}, stream_mode="Values")  # mistake
    app.start({}, config, stream_mode="tokens")  # mistake
    app.start({}, config).stream(stream_mode="tokens")  # mistake


async def remembering(store: BaseStore) -> None:
    assert_type(await store.aget(("users",), "ada"), Item | None)
    store.put("users", "ada", {})  # mistake


def blocking(client: tercet.BlockingClient) -> None:
    run = client.start(price, [1.0])
    assert_type(run, tercet.BlockingRun[int])
    assert_type(run.result(timeout=5), int)
    assert_type(client.run(ship, "fast", timeout=5), bool)
    assert_type(next(run.stream()), tercet.Event)
    client.start(price, "many")  # mistake
    run.result(timeout="soon")  # mistake
    run.send(tercet.Channel("counts", int), "one").bit_length()  # mistake


@tercet.transaction("shop.db")
def charge_once(db: Any, cents: int) -> str:
    return "paid"


async def transactions() -> None:
    assert_type(await charge_once(5), str)
    await charge_once("five")  # mistake
