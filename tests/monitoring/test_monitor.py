import contextlib
import functools
import sqlite3
import threading

import anyio.from_thread
import httpx
import pytest
from prometheus_client import CollectorRegistry
from prometheus_client.parser import text_string_to_metric_families

import tercet
from tercet import Retry, task, workflow
from tercet._engine.client import health
from tercet.server import Monitor, _metrics
from tercet.stores import MemoryStore
from tercet.testing import open_test_engine
from tests.support.proxy import Proxy
from tests.support.servers import wait_until


@task(retry=Retry(attempts=2, initial=0.001))
async def charge(cents: int):
    if cents < 0:
        raise ConnectionError("psp down")


@workflow
async def order(cents: int):
    await charge(cents)


class Watched:
    """An engine on a thread of its own, with a monitor on a port."""

    def __init__(self, stack, store, **options):
        self.monitor = Monitor()
        url = stack.enter_context(self.monitor.serve(0, **options))
        self.http = stack.enter_context(httpx.Client(base_url=url, trust_env=False, verify=False))
        assert self.problems() == ["The engine is not open yet."]
        self.portal = stack.enter_context(anyio.from_thread.start_blocking_portal("trio"))
        self.opened = stack.enter_context(contextlib.ExitStack())
        opening = self.portal.wrap_async_context_manager(tercet.open_engine(store, [order]))
        self.engine = self.opened.enter_context(opening)
        self.monitor.watch(self.engine)

    def call(self, method, *args, **options):
        return self.portal.call(functools.partial(getattr(self.engine, method), *args, **options))

    def problems(self):
        reply = self.http.get("health")
        assert reply.status_code == (503 if reply.json()["problems"] else 200)
        return reply.json()["problems"]

    def samples(self):
        families = text_string_to_metric_families(self.http.get("metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return {" ".join([it.name, *it.labels.values()]): it.value for it in samples}


@pytest.fixture
def watched():
    with contextlib.ExitStack() as stack:
        yield functools.partial(Watched, stack)


@pytest.fixture
def impatient(monkeypatch):
    """For the checks that are to time out. Wait for the others, since load may fail them too."""
    monkeypatch.setattr(health, "PATIENCE", 0.1)


def test_metrics_count_runs_tasks_and_commits(watched, store_url, monkeypatch):
    monkeypatch.setattr(health, "PATIENCE", 30)
    it = watched(store_url)
    it.call("run", order, 1)
    with pytest.raises(ConnectionError):
        it.call("run", order, -1)
    it.call("start", "other")
    it.call("schedule", "served", order, 1, cron="0 0 29 2 *")
    it.call("schedule", "lost", "other", cron="0 0 29 2 *")
    found = it.samples()
    assert it.problems() == []
    assert all(name.startswith("tercet_") for name in found)
    assert found["tercet_commit_duration_seconds_count"] >= 5
    assert found["tercet_oldest_pending_run_age_seconds"] > 0
    expected = {
        "tercet_runs completed": 1,
        "tercet_runs failed": 1,
        "tercet_runs pending": 1,
        "tercet_runs held": 0,
        "tercet_held_runs": 0,
        "tercet_task_duration_seconds_count charge": 3,
        "tercet_task_failures_total charge": 2,
        "tercet_runs_ended_total failed order": 1,
        "tercet_schedules active": 1,
        "tercet_schedules unserved": 1,
        "tercet_workers": 1,
        "tercet_store_up": 1,
    }
    assert {name: found[name] for name in expected} == expected


@pytest.mark.trio
async def test_a_run_is_old_only_once_it_is_due_and_names_are_bounded(monkeypatch):
    monkeypatch.setattr(health, "PATIENCE", 30)
    monkeypatch.setattr(_metrics, "_MOST_NAMES", 2)

    @workflow
    async def many():
        for number in range(5):
            await charge.options(name=f"charge {number}")(1)

    async with open_test_engine() as engine:
        registry = CollectorRegistry()
        registry.register(Monitor(engine))
        await engine.start("other", delay=3600)
        await engine.advance(3000)
        assert registry.get_sample_value("tercet_oldest_pending_run_age_seconds") == 0
        await engine.advance(700)
        age = registry.get_sample_value("tercet_oldest_pending_run_age_seconds")
        assert age == pytest.approx(100, abs=1)
        await engine.run(many)
        name = "tercet_task_duration_seconds_count"
        samples = [it for family in registry.collect() for it in family.samples if it.name == name]
    counts = {it.labels["task"]: it.value for it in samples}
    assert counts == {"charge 0": 1, "charge 1": 1, "(other)": 3}


def test_health_tells_of_a_blocked_loop_and_of_a_worker_that_is_stopping(watched, impatient):
    it, began, go = watched(MemoryStore()), threading.Event(), threading.Event()
    it.portal.start_task_soon(go.wait, 60)
    wait_until(lambda: it.problems() == ["The event loop is blocked."], "the loop to block")
    go.set()
    wait_until(lambda: not it.problems(), "health")

    @task
    def long():
        began.set()
        go.wait(60)

    @workflow
    async def errand():
        await long()

    go.clear()
    it.call("start", errand)
    assert began.wait(60)
    (closing := threading.Thread(target=it.opened.close)).start()
    wait_until(lambda: it.problems() == ["The worker is stopping."], "the worker to stop")
    go.set()
    closing.join()
    assert it.problems() == ["The engine or client is closed."]


@pytest.mark.sampled("network_url")
def test_a_server_that_stops_answering_is_unhealthy_and_a_scrape_still_ends(
    watched, network_url, impatient
):
    with Proxy(network_url) as proxy:
        it = watched(proxy.url)
        wait_until(lambda: not it.problems(), "health")
        proxy.silence()
        wait_until(lambda: it.problems() == ["The store cannot be reached."], "the outage")

        def fails_on_silent_connections():
            # The store replaces each connection that has gone silent.
            proxy.silence()
            return it.samples()["tercet_store_up"] == 0

        wait_until(fails_on_silent_connections, "a scrape to fail")
        proxy.cut()
        wait_until(lambda: not it.problems() and it.samples()["tercet_store_up"], "recovery")
        it.opened.close()


def test_a_file_that_cannot_be_written_is_unhealthy(watched, sqlite_url, impatient):
    it = watched(sqlite_url)
    with contextlib.closing(sqlite3.connect(sqlite_url, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "The store cannot be reached." in it.problems()
    wait_until(lambda: not it.problems(), "recovery")


def test_a_failed_commit_is_unhealthy_until_one_succeeds(watched, monkeypatch):
    monkeypatch.setattr(health, "PATIENCE", 30)

    class Full(MemoryStore):
        is_full = False

        def write(self, batches, *, wait=True):
            if self.is_full and len(batches[0]) > 1:
                raise tercet.StoreError("the disk is full")
            return super().write(batches, wait=wait)

    it = watched(store := Full())
    store.is_full = True
    with pytest.raises(tercet.StoreError):
        it.call("start", "other")
    assert it.problems() == ["The last commit to the store failed."]
    store.is_full = False
    it.call("start", "other")
    assert it.problems() == []


def test_the_token_guards_the_metrics_and_not_the_health(watched):
    http = watched(MemoryStore(), token="s3cret").http
    assert "problems" in http.get("health").json()
    assert http.get("metrics").status_code == 401
    assert http.get("metrics", headers={"authorization": "Bearer s3cret"}).status_code == 200
    assert http.get("runs").status_code == 404
    with pytest.raises(tercet.InvalidArgument, match="needs a token"), Monitor().serve(0, host=""):
        pass
