"""The chaos test's workflow. Each execution of a task is marked with its run's epoch."""

import os

import anyio

import tercet
from tercet import Channel, Limit, task, workflow
from tercet._dsl.context import CURRENT
from tests.support.processes import mark

items = Channel("items", int)
receipts = Channel("receipts", int)


@task
async def step(n, name):
    epoch = CURRENT.get().task_call.owner.row.epoch
    mark("ran", n, name, epoch, os.getpid())
    await anyio.sleep(tercet.random().uniform(0.1, 0.4))
    return {name: epoch}


@workflow
async def courier(n, parent):
    epochs = await step(n, "deliver")
    await receipts.send(n, to=parent)
    return epochs


@workflow
async def order(n):
    """The committed epoch of each task, and every message that came."""
    reserved, priced = await tercet.gather(step(n, "reserve"), step(n, "price"))
    epochs = reserved | priced
    received = [item async for item in items]
    if n % 4 == 0:
        epochs |= await (await tercet.spawn(courier, n, tercet.info().run_id)).result()
    await tercet.sleep(0.1)
    limit = Limit("bank", concurrent=10) if n % 5 == 0 else None
    epochs |= await step.options(limit=limit)(n, "charge")
    return epochs, received, await tercet.wait_for(receipts, count=0, max_count=9)
