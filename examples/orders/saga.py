"""An order, from reserving its stock to shipping it. If a step fails, those before it are undone.

tercet worker saga.py --store orders.db --port 9100
"""

import contextlib
import dataclasses
from datetime import timedelta

import trio
from sqlalchemy import Connection
from tables import database, payments, stock

import tercet

SHIPPING_TIME = timedelta(days=3)
shipped = tercet.Channel("shipped", str)


@dataclasses.dataclass
class Order:
    id: str
    tenant: str
    item: str
    quantity: int = 1


class OutOfStock(Exception):
    pass


@tercet.transaction(database)
def reserve(db: Connection, item: str, quantity: int) -> int:
    """Take the items off the shelf, and return their price."""
    take = stock.update().where(stock.c.item == item, stock.c.available >= quantity)
    take = take.values(available=stock.c.available - quantity)
    cents = db.execute(take.returning(stock.c.cents)).scalar()
    if cents is None:
        raise OutOfStock(f"There are not {quantity} of {item} in stock.")
    return cents * quantity


@tercet.transaction(database)
def restock(db: Connection, item: str, quantity: int) -> None:
    put_back = stock.update().where(stock.c.item == item)
    db.execute(put_back.values(available=stock.c.available + quantity))


@tercet.transaction(database)
def pay(db: Connection, order_id: str, cents: int) -> None:
    db.execute(payments.insert().values(order_id=order_id, cents=cents))


@contextlib.asynccontextmanager
async def undoing(step, *args):
    """If the block fails or is cancelled, call `step`."""
    try:
        yield
    except (Exception, trio.Cancelled):
        with trio.CancelScope(shield=True):
            await step(*args)
        raise


@tercet.workflow
async def fulfil(order: Order) -> str:
    cents = await reserve(order.item, order.quantity)
    async with undoing(restock, order.item, order.quantity):
        await pay(order.id, cents)
        async with undoing(pay, order.id, -cents):
            tercet.publish_status(f"paid {cents}")
            with trio.fail_after(SHIPPING_TIME.total_seconds()):
                carrier = await shipped.receive()
    tercet.publish_status(f"shipped by {carrier}")
    return carrier
