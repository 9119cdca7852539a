"""The shop's tables. Run this file once, to create them and fill the shelves.

They are in `orders.db`, or in the PostgreSQL database that `$TERCET_STORE` names. tercet's store is
in the same database, which lets an order's row and its run share one transaction.
"""

import os

from sqlalchemy import Column, Integer, MetaData, Table, Text, create_engine

STORE = os.environ.get("TERCET_STORE", "orders.db")
_url = STORE if "://" in STORE else f"sqlite:///{STORE}"
database = create_engine(_url.replace("postgresql://", "postgresql+psycopg://"))

metadata = MetaData()
stock = Table(
    "stock",
    metadata,
    Column("item", Text, primary_key=True),
    Column("cents", Integer, nullable=False),
    Column("available", Integer, nullable=False),
)
orders = Table(
    "orders",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("carrier", Text),
)
# A refund is a row with a negative amount. No constraint is needed against repeats.
payments = Table(
    "payments",
    metadata,
    Column("order_id", Text, nullable=False, index=True),
    Column("cents", Integer, nullable=False),
)

if __name__ == "__main__":
    with database.begin() as db:
        metadata.create_all(db)
        if db.execute(stock.select()).first() is None:
            db.execute(stock.insert(), [{"item": "book", "cents": 500, "available": 10_000}])
