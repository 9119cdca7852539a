"""Three workflows with planted bugs, which ordinary runs miss, and their mended versions."""

import trio

import tercet
from tercet import task, workflow

db = {}


def reset():
    db.clear()
    db.update(stock=1, sold=0, held=0, booked=0, told=[])


# A check-then-act race.


@task
async def in_stock(buyer: str) -> bool:
    return db["stock"] > 0


@task
async def sell(buyer: str) -> None:
    db["stock"] -= 1
    db["sold"] += 1


@task
async def sell_if_in_stock(buyer: str) -> None:
    if db["stock"] > 0:
        db["stock"] -= 1
        db["sold"] += 1


@task
async def screen(buyer: str) -> None:
    pass


async def buy(buyer, is_new, mended):
    if is_new:
        await screen(buyer)
    if await in_stock(buyer):
        await (sell_if_in_stock if mended else sell)(buyer)


@workflow
async def checkout(mended: bool) -> None:
    await tercet.gather(buy("ann", False, mended), buy("bob", True, mended))


# A compensation that is lost to cancellation.


@task
async def hold() -> None:
    db["held"] = 1


@task
async def book() -> None:
    db["booked"] = 1


@task
async def release() -> None:
    db["held"] = 0


@workflow
async def trip(mended: bool) -> None:
    await hold()
    try:
        await book()
    finally:
        with trio.CancelScope(shield=mended):
            await release()


# An approval that races its deadline.


@task
async def tell(news: str) -> None:
    db["told"].append(news)


@workflow
async def expense(mended: bool) -> None:
    with trio.move_on_after(86400) as deadline:
        await tercet.ask("Pay?", id="pay")
        if not mended:
            await tell("approved")
            await screen("payee")
    if deadline.cancelled_caught:
        await tell("expired")
    elif mended:
        await tell("approved")
        await screen("payee")


async def approve(run):
    await run.wait_idle()
    await run.answer("pay", True)
