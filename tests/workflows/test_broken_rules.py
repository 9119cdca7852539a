"""A broken rule holds the run. Nothing in the workflow acts on it, and mended code goes on."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import pytest
import trio

import tercet
from tercet import NotDurableError, task, workflow
from tercet.graph import START, InMemorySaver, StateGraph
from tests.workflows.helpers import reaches

pytestmark = pytest.mark.anyio


class Shop:
    """Workflows whose `pause` breaks a rule until it is mended."""

    def __init__(self):
        self.mended = False
        self.done = []
        self.do = task(self.done.append, name="do")

    async def pause(self):
        await (trio if self.mended else asyncio).sleep(0.001)

    async def refund(self):
        logging.getLogger("shop").warning("refunding")
        tercet.emit("refunding")
        with trio.CancelScope(shield=True):
            await self.do("refund")

    async def catching(self):
        try:
            await self.pause()
        except Exception:
            await self.refund()

    async def catching_everything(self):
        try:
            await self.pause()
        except BaseException:
            await self.refund()

    async def compensating(self):
        paused = False
        try:
            await self.pause()
            paused = True
        finally:
            if not paused:
                await self.refund()

    async def with_a_sibling(self):
        async def sibling():
            try:
                await trio.sleep(0.002)
            except trio.Cancelled:
                await self.refund()
                raise

        async with trio.open_nursery() as nursery:
            nursery.start_soon(sibling)
            nursery.start_soon(self.pause)

    async def nested(self):
        @task(retry=tercet.Retry(attempts=3))
        async def outer():
            try:
                await workflow(self.catching, name="inner")()
            except Exception:
                self.done.append("refund")

        await outer()


@pytest.mark.parametrize(
    "part", ["catching", "catching_everything", "compensating", "with_a_sibling", "nested"]
)
async def test_a_broken_rule_starts_no_compensation(engine, caplog, part):
    shop = Shop()

    @workflow
    async def order():
        await shop.do("charge")
        await getattr(shop, part)()
        await shop.do("ship")

    run = await engine.start(order)
    with pytest.raises(NotDurableError, match=r"asyncio\)\.sleep"):
        await run.result()
    assert await run.status() == "held"
    assert shop.done == ["charge"]
    shop.mended = True
    await run.retry()
    await run.result()
    assert shop.done == ["charge", "ship"]
    assert "refunding" not in caplog.messages
    async with run.stream() as events:
        assert not [event async for event in events if event.kind == "emit"]


async def test_a_cancellation_outlasts_the_hold_that_its_clean_up_led_to(engine):
    shop = Shop()

    @workflow
    async def order():
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await shop.pause()
            await shop.refund()

    run = await engine.start(order)
    await run.wait_idle()
    await run.cancel()
    await reaches(run, "held")
    await run.retry()
    await reaches(run, "held")
    shop.mended = True
    await run.retry()
    with pytest.raises(tercet.RunCancelled):
        await run.result()
    assert shop.done == ["refund"]


async def test_the_next_engine_takes_the_run_up_with_mended_code(sqlite_url):
    shop = Shop()
    order = workflow(shop.catching, name="order")
    async with tercet.open_engine(sqlite_url) as engine:
        run = await engine.start(order)
        await reaches(run, "held")
    shop.mended = True
    async with tercet.open_engine(sqlite_url, workflows=[order]) as engine:
        await reaches(await engine.get(run.id), "completed")
    assert shop.done == []


async def test_a_query_that_breaks_a_rule_fails_alone(engine):
    def peek():
        asyncio.get_running_loop().time()

    @workflow
    async def serving():
        async with tercet.open_rpc(peek):
            return await tercet.wait_for("go")

    run = await engine.start(serving)
    with pytest.raises(NotDurableError):
        await run.call("peek")
    await run.send("go", 1)
    assert await run.result() == [1]


async def test_a_reducer_that_breaks_a_rule_holds_its_thread():
    shop = Shop()

    def add(old, new):
        if new == 2 and not shop.mended:
            asyncio.get_running_loop().time()
        return old + new

    async def node(state):
        shop.done.append("node")
        return {"total": 2}

    builder = StateGraph(TypedDict("State", {"total": Annotated[int, add]}))
    graph = builder.add_node(node).add_edge(START, "node").compile(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    with pytest.raises(NotDurableError, match=r"get_running_loop\(\)"):
        await graph.ainvoke({"total": 1}, config)
    shop.mended = True
    assert await graph.ainvoke(None, config) == {"total": 3}
    assert shop.done == ["node"]


@pytest.mark.parametrize("slip", ["invoke", "from_thread", "pool"])
async def test_a_blocking_call_holds_the_run_and_cannot_be_caught(engine, slip):
    shop = Shop()
    app = StateGraph().add_node("node", lambda state: None).add_edge(START, "node").compile()
    slips = {
        "invoke": lambda: app.invoke({}),
        "from_thread": lambda: tercet.from_thread(tercet.sleep, 1),
        "pool": lambda: pool.submit(shop.done.append, "in the pool").result(),
    }

    @workflow
    async def order():
        try:
            if not shop.mended:
                slips[slip]()
        except Exception:
            await shop.refund()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        run = await engine.start(order)
        await reaches(run, "held")
    with pytest.raises(tercet.TercetError, match=f"at {__file__}:"):
        await run.result()
    shop.mended = True
    await run.retry()
    await reaches(run, "completed")
    assert shop.done == []
