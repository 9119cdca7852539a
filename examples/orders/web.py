"""An order service: this web app, a saga (`saga.py`) and their tables (`tables.py`).

In this folder, with Flask and SQLAlchemy installed:

    python tables.py
    tercet worker saga.py --store orders.db &
    flask --app web run
    curl -X PUT localhost:5000/orders/17 --json '{"tenant": "acme", "item": "book"}'
    curl localhost:5000/orders/17
    curl -X PUT localhost:5000/orders/17/shipment --json '{"carrier": "post"}'

For PostgreSQL, set `TERCET_STORE=postgresql://...` and leave out `--store`. Every request is safe
to repeat. The app does not check who is asking, so keep it on loopback.
"""

from flask import Flask, request
from saga import Order, fulfil, shipped
from sqlalchemy.exc import IntegrityError
from tables import STORE, database, orders

import tercet

app = Flask(__name__)
client = tercet.connect(STORE)


def describe(run: tercet.BlockingRun) -> dict:
    return {"id": run.id, "status": run.status(), "progress": run.published_status()}


@app.put("/orders/<order_id>")
def place(order_id: str):
    try:
        order = Order(order_id, **request.get_json())
    except TypeError as error:
        return {"error": str(error)}, 400
    if type(order.quantity) is not int or order.quantity < 1:
        return {"error": "quantity must be a whole number above 0"}, 400
    with database.begin() as db:
        attributes = {"tenant": order.tenant}
        run = client.start(fulfil, order, run_id=order_id, attributes=attributes, transaction=db)
        try:
            with db.begin_nested():
                db.execute(orders.insert().values(id=order_id, tenant=order.tenant))
        except IntegrityError:
            pass  # The request is a repeat, and `start` has checked that it is the same order.
    return describe(run), 202


@app.put("/orders/<order_id>/shipment")
def ship(order_id: str):
    run, carrier = client.get(order_id), request.get_json().get("carrier")
    with database.begin() as db:
        run.send(shipped, carrier, message_id="shipped", transaction=db)
        unshipped = orders.update().where(orders.c.id == order_id, orders.c.carrier.is_(None))
        db.execute(unshipped.values(carrier=carrier))
    return describe(run), 202


@app.delete("/orders/<order_id>")
def cancel(order_id: str):
    run = client.get(order_id)
    run.cancel()
    return describe(run), 202


@app.get("/orders/<order_id>")
def show(order_id: str):
    return describe(client.get(order_id))


@app.get("/tenants/<tenant>/orders")
def search(tenant: str):
    attributes = {"tenant": tenant}
    page = client.list(attributes=attributes, limit=50, after=request.args.get("after"))
    count = client.count(attributes=attributes)
    return {"orders": [describe(run) for run in page], "count": count, "next": page.next}


@app.errorhandler(tercet.TercetError)
def refuse(error: tercet.TercetError):
    codes = {
        tercet.RunNotFound: 404,
        tercet.RunConflict: 409,
        tercet.RunFinished: 409,
        tercet.StoreError: 503,
    }
    return {"error": str(error)}, codes.get(type(error), 400)
