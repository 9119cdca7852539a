"""The application that the chaos test deploys: a workflow for orders, and a graph for chats.

It has two releases, each with its own `catalogue`. The second adds a field and a patch.
Every task and node records its execution in the ledger, and returns that record's id as a receipt.
"""

import asyncio
import contextlib
import dataclasses
import operator
import os
import random
import sqlite3
import threading
import time
from pathlib import Path
from typing import Annotated, TypedDict

import anyio
import trio
from catalogue import HAS_FEE, Item

import tercet
from tercet import Channel, Limit, Retry, task, workflow
from tercet._dsl.context import CURRENT
from tercet.graph import START, StateGraph
from tests.fleet.chaos.constants import BOOKS, CHARGES_AT_ONCE
from tests.fleet.chaos.ledger import record

BANK = Limit("bank", concurrent=CHARGES_AT_ONCE)
#: The threads whose event loops are closing an engine with no grace, which stops async tasks.
closing = set()

items = Channel("items", Item)
deliveries = Channel("deliveries", str)


@contextlib.contextmanager
def execution(name, subject=None):
    """Gives the receipt, and how long to work for. The `subject` is the run's id by default."""
    info, receipt = tercet.info(), os.urandom(5).hex()
    row = CURRENT.get().task_call.owner.row
    # A later turn, which may continue a node, counts its epochs afresh.
    epoch = row.created, row.epoch
    record("began", receipt=receipt, subject=subject or info.run_id, name=name, epoch=epoch)
    try:
        yield receipt, random.uniform(0.05, 0.4)
    except (trio.Cancelled, asyncio.CancelledError):
        how = "stopped" if threading.current_thread() in closing else "cancelled"
        record("ended", receipt=receipt, how=how)
        raise
    record("ended", receipt=receipt, how="returned")


@task
async def step(name):
    with execution(name) as (receipt, seconds):
        await anyio.sleep(seconds)
    return {name: receipt}


@task
def blocking_step(name):
    with execution(name) as (receipt, seconds):
        time.sleep(2 * seconds)
        tercet.set_attributes({name: receipt})
    return {name: receipt}


@task
def pack():
    return blocking_step("wrap") | tercet.from_thread(step, "label")


@task(backend="asyncio")
async def quote():
    """It calls a `def` task as a library would call a tool."""

    async def call_tool():
        return await asyncio.to_thread(blocking_step, "quote")

    return await call_tool()


@task
def back_up():
    """Closing a SQLite store's files drops the locks that SQLite has on them in this process."""
    for path in Path().glob("store.db*"):
        with contextlib.suppress(FileNotFoundError):
            path.open("rb").close()


@tercet.transaction(BOOKS, retry=Retry(1000, initial=0.2, factor=1, on=sqlite3.OperationalError))
def book(db, receipt):
    db.execute("INSERT INTO books VALUES (?, ?)", (tercet.info().run_id, receipt))


@workflow
async def courier(parent):
    receipts = await step("deliver")
    await deliveries.send(receipts["deliver"], to=parent)
    return receipts


async def _email():
    try:
        return await blocking_step.options(at_most_once=True)("email")
    except tercet.TaskInterrupted:
        return {}


async def _ship():
    child = await tercet.spawn(courier, tercet.info().run_id)
    receipts = await child.result()
    assert await tercet.wait_for(deliveries, count=0, max_count=9) == [receipts["deliver"]]
    return receipts


async def _outlast_timeout():
    return await blocking_step.options(timeout=0.2, retry=Retry(1000, 0.1, factor=1))("weigh")


#: Each order does one of these.
EXTRAS = [pack, quote, _email, _ship, _outlast_timeout]


@workflow
async def order(extra: int):
    """Returns the receipt of each task by name, and the items that came."""
    try:
        reserved, priced = await tercet.gather(step("reserve"), blocking_step("price"))
        receipts = reserved | priced
        if HAS_FEE and extra % 2 and tercet.patched("fee"):
            receipts |= await step("fee")
        received = [dataclasses.asdict(item) async for item in items]
    except trio.Cancelled:
        with trio.CancelScope(shield=True):
            await blocking_step("refund")
        raise
    await back_up()
    receipts |= await EXTRAS[extra]()
    receipts |= await step.options(limit=BANK)("charge")
    await book(receipts["charge"])
    await tercet.sleep(0.1)
    return receipts, received


class Chat(TypedDict):
    #: Each message is one word. Each node adds its name, the message and its receipt.
    log: Annotated[list, operator.add]


NODES = "think", "look_up", "reply"


def _message(state):
    return [each for each in state["log"] if " " not in each][-1]


def _node(name):
    def node(state, writer):
        with execution(name, _message(state)) as (receipt, seconds):
            writer(name)
            time.sleep(seconds / 2)
        return {"log": [f"{name} {_message(state)} {receipt}"]}

    return node


async def look_up(state, writer):
    with execution("look_up", _message(state)) as (receipt, seconds):
        writer("look_up")
        await anyio.sleep(2 * seconds)
    return {"log": [f"look_up {_message(state)} {receipt}"]}


def chat():
    nodes = zip(NODES, [_node("think"), look_up, _node("reply")], strict=True)
    graph = StateGraph(Chat).add_sequence(list(nodes)).add_edge(START, "think")
    return graph.compile(os.environ["TERCET_STORE"], name="chat")
