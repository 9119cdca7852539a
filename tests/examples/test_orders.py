"""`examples/orders` under load, through a rolling deploy, a killed worker and a roll-back."""

import collections
import contextlib
import itertools
import os
import shutil
import subprocess
import sys
import threading
import uuid

import httpx
import psycopg
import pytest
from sqlalchemy import create_engine, text

import tercet
from tests.support.processes import ROOT
from tests.support.servers import free_port, wait_until

#: The second release adds a field and a patch.
EDITS = {
    "    quantity: int = 1\n": "    quantity: int = 1\n    discount: int = 0\n",
    "        await pay(order.id, cents)\n": """\
        if tercet.patched("discounts"):
            cents -= order.discount
        await pay(order.id, cents)
""",
}


@pytest.fixture(params=[pytest.param("sqlite", marks=pytest.mark.slow), "postgres"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "orders.db")
    url, name = request.getfixturevalue("postgres_server").url, f"d{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{url.rpartition('/')[0]}/{name}"


class Service:
    def __init__(self, folder, store, stack):
        self.folder, self.store, self.stack = folder, store, stack
        for release in "old", "new":
            shutil.copytree(ROOT / "examples" / "orders", folder / release)
        source = (folder / "new" / "saga.py").read_text()
        for before, after in EDITS.items():
            assert source.count(before) == 1
            source = source.replace(before, after)
        (folder / "new" / "saga.py").write_text(source)
        assert self.start("old", "tables").wait() == 0
        self.client = stack.enter_context(tercet.connect(store))

    def start(self, release, *command):
        process = subprocess.Popen(
            [sys.executable, "-m", *command],
            cwd=self.folder / release,
            env=os.environ | {"TERCET_STORE": self.store},
            stderr=self.stack.enter_context((self.folder / "log").open("a")),
        )
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def worker(self, release, *options):
        process = self.start(release, "tercet", "worker", "saga.py", "--lease", "3s", *options)
        wait_until(lambda: process.pid in [each.pid for each in self.client.workers()], release)
        return process

    def web(self, release):
        port = free_port()
        self.start(release, "flask", "--app", "web", "run", "--port", str(port))
        http = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)

        def is_up():
            with contextlib.suppress(httpx.TransportError):
                return http.get("/orders/none").status_code == 404

        wait_until(is_up, "the web app")
        return self.stack.enter_context(contextlib.closing(http))

    def rows(self, query):
        url = self.store if "://" in self.store else f"sqlite:///{self.store}"
        database = create_engine(url.replace("postgresql://", "postgresql+psycopg://"))
        with database.connect() as db:
            found = db.execute(text(query)).all()
        database.dispose()
        return found


class Shoppers(threading.Thread):
    """Places each order twice, as a browser may, and ships the one that is five orders older."""

    def __init__(self, web):
        super().__init__(daemon=True)
        #: The web app to use, and the discount to ask it for.
        self.target = web, 0
        self.prices, self.is_done = {}, threading.Event()
        self.start()

    def run(self):
        for number in itertools.count():
            if self.is_done.wait(0.02):
                return
            web, discount = self.target
            body = {"tenant": f"t{number % 3}", "item": "book"}
            body |= {"discount": discount} if discount else {}
            for _ in range(2):
                web.put(f"/orders/{number}", json=body).raise_for_status()
            self.prices[str(number)] = 500 - discount
            if number >= 5:
                ship(web, number - 5)

    def place(self, count):
        goal = len(self.prices) + count
        wait_until(lambda: len(self.prices) >= goal or not self.is_alive(), "orders")
        assert self.is_alive()


def ship(web, order_id):
    web.put(f"/orders/{order_id}/shipment", json={"carrier": "post"}).raise_for_status()


@pytest.mark.timeout(300)
def test_every_order_is_charged_once_through_a_deploy_and_a_roll_back(tmp_path, store):
    with contextlib.ExitStack() as stack:
        service = Service(tmp_path, store, stack)
        client, old_web, new_web = service.client, service.web("old"), service.web("new")
        old = service.worker("old")
        shoppers = Shoppers(old_web)
        stack.callback(shoppers.is_done.set)
        shoppers.place(6)

        # The web app is deployed first, so at first no worker knows of discounts.
        shoppers.target = new_web, 200
        wait_until(lambda: client.count(status="held"), "a discount to be refused")
        new = service.worker("new")
        shoppers.place(6)
        old.terminate()
        shoppers.place(6)
        assert old.wait() == 0
        wait_until(lambda: not client.count(status="held"), "the held runs")

        service.worker("old")
        shoppers.target = old_web, 0
        shoppers.place(3)
        new.kill()
        wait_until(lambda: client.count(status="held"), "a patch to be refused")
        service.worker("new", "--drain")
        shoppers.place(6)
        shoppers.is_done.set()
        shoppers.join()

        *kept, last = prices = shoppers.prices
        for order_id in kept[-4:]:
            ship(old_web, order_id)
        wait_until(lambda: old_web.get(f"/orders/{last}").json()["progress"] == "paid 500", "it")
        old_web.delete(f"/orders/{last}").raise_for_status()
        wait_until(lambda: not any(each.runs for each in client.versions()), "the runs to end")

        paid = collections.defaultdict(list)
        for order_id, cents in service.rows("SELECT order_id, cents FROM payments"):
            paid[order_id].append(cents)
        assert sorted(paid.pop(last)) == [-500, 500]
        assert paid == {order_id: [prices[order_id]] for order_id in kept}
        assert service.rows("SELECT available FROM stock") == [(10_000 - len(kept),)]
        assert service.rows("SELECT count(*), count(carrier) FROM orders") == [
            (len(prices), len(kept))
        ]
        assert (client.count(status="completed"), client.count(status="cancelled")) == (
            len(kept),
            1,
        )
        found = old_web.get("/tenants/t0/orders").json()
        assert found["count"] == len(list(prices)[::3])
        other = {"tenant": "t0", "item": "book", "quantity": 2}
        assert old_web.put("/orders/0", json=other).status_code == 409
