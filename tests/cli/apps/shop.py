import dataclasses
import os
import time
from pathlib import Path

import trio

import tercet
from tercet import Channel, Retry, task, workflow

approval = Channel("approval", bool)
notes = Channel("notes", str, capacity=1)


@dataclasses.dataclass
class Order:
    item: str
    count: int


def log(line):
    with open("log.txt", "a") as file:
        file.write(f"{line}\n")


@task
def parse(url: str) -> str:
    return url.upper()


@task(retry=Retry(attempts=3, initial=0))
async def fetch(url: str) -> str:
    log(f"fetch {url}")
    if url == "flaky" and tercet.info().attempt == 1:
        raise ConnectionError("reset by peer")
    tercet.emit(f"fetched {url}")
    return await parse(url)


@workflow
async def review(urls: list[str]) -> list[str]:
    pages = []

    async def collect(url):
        pages.append(await fetch(url))

    async with trio.open_nursery() as nursery:
        for url in urls:
            nursery.start_soon(collect, url)
    with trio.move_on_after(3 * 86400):
        if await approval.receive():
            return sorted(pages)
    return []


@task
async def charge(amount: int) -> int:
    if not os.path.exists("funds"):
        raise ValueError("card declined")
    return amount


@workflow
async def pay(amount: int) -> int:
    label = await parse("receipt")
    return await charge(amount) + len(label)


@workflow
async def echo(value):
    return value


@workflow
async def order(what: Order, code: str = "none", rush: bool = False) -> str:
    return f"{what.count} {what.item} {code!r} {rush}"


@workflow
async def confirm(*payloads):
    return await tercet.gather(*(tercet.ask(each, int) for each in payloads))


@workflow
async def delegate():
    return await (await tercet.spawn(confirm, "How many?", run_id="kid")).result()


@workflow
async def counter():
    total = 0

    def peek():
        return total

    async def add(amount: int):
        nonlocal total
        if amount > 100:
            raise OverflowError("too much")
        total += amount
        return total

    async with tercet.open_rpc(peek, add):
        await approval.receive()
        return await notes.receive()


@task
def slow():
    log("slow began")
    while not Path("go").exists():
        time.sleep(0.01)
    log("slow ended")


@workflow
async def errand():
    await fetch("first")
    await slow()
    return await fetch("last")


@workflow
async def chain(steps: int):
    for step in range(steps):
        await fetch(str(step))


@task
async def shout(text):
    print("a task's print")
    tercet.emit(text)
    raise RuntimeError(text)


@workflow
async def loud(text):
    try:
        await shout(text)
    except RuntimeError:
        await tercet.ask(text)
        raise
