import dataclasses
import logging
import subprocess
import sys

import pytest

import tercet
from tercet import Retry, task, workflow
from tercet.stores import MemoryStore
from tercet.testing import open_test_engine

pytestmark = pytest.mark.anyio

log = logging.getLogger("shop")


@dataclasses.dataclass
class Declined(Exception):
    card: str = dataclasses.field(repr=False)

    def __str__(self):
        return f"card {self.card} was declined"


@task(retry=Retry(attempts=2, initial=1))
async def charge(card: str):
    try:
        raise Declined(card)
    except Declined as error:
        raise ConnectionError("psp down \udc80") from error


@workflow
async def order(card: str):
    try:
        await charge(card)
    finally:
        await tercet.sleep(3600)


def seen(caplog):
    return [(each.levelname, each.tercet_run_id, each.tercet_task) for each in caplog.records]


async def test_failures_are_logged_once_with_their_causes_and_nothing_hidden(caplog):
    store = MemoryStore()
    async with open_test_engine(store) as engine:
        await engine.start(order, "4242-4242", run_id="o")
        await engine.advance(60)
    async with open_test_engine(store, [order]) as engine:
        with pytest.raises(ConnectionError):
            await (await engine.get("o")).result()
        await engine.replay(order, "o")
    assert seen(caplog) == [("WARNING", "o", "charge")] * 2 + [("ERROR", "o", None)]
    first, second, last = caplog.messages
    assert first.startswith("Task 'charge' of run 'o' failed in attempt 1, and is tried again in")
    assert second.startswith("Task 'charge' of run 'o' failed in attempt 2: ConnectionError: psp")
    assert last.startswith("Run 'o' of order failed: ConnectionError: psp down \\udc80\nTraceback")
    for message in caplog.messages:
        assert "Caused by Declined: card <hidden> was declined" in message
        assert "raise Declined(card)" in message
    assert "4242" not in str([vars(each) for each in caplog.records])


async def test_a_result_that_cannot_be_stored_is_a_failed_attempt(caplog):
    @task
    async def connect():
        return object()

    @workflow
    async def main():
        await connect()

    async with open_test_engine() as engine:
        with pytest.raises(tercet.CodecError):
            await engine.run(main, run_id="r")
    assert seen(caplog) == [("WARNING", "r", "connect"), ("ERROR", "r", None)]


async def test_the_users_own_records_carry_the_run_and_the_task(caplog):
    @task
    def in_thread():
        log.warning("thread", extra={"run_id": "mine", "task": "mine"})

    @task
    async def on_loop():
        log.warning("loop")

    @workflow
    async def main():
        log.warning("workflow")
        await on_loop()
        await in_thread()

    async with open_test_engine() as engine:
        await engine.run(main, run_id="r")
        log.warning("outside")
    assert [each[1:] for each in seen(caplog)] == [
        ("r", None),
        ("r", "on_loop"),
        ("r", "in_thread"),
        (None, None),
    ]


SCRIPT = """
import contextlib, sys, trio, tercet
from typing import TypedDict
from tercet.checkpoint.memory import InMemorySaver
from tercet.graph import START, StateGraph
from tercet.types import RetryPolicy

def down(state):
    raise ConnectionError("down")

@tercet.workflow
async def order():
    await tercet.task(retry=tercet.Retry(attempts=2, initial=0.001))(down)({})

with contextlib.suppress(ConnectionError):
    tercet.run(order, store=":memory:", run_id="script")

retry = RetryPolicy(max_attempts=2, initial_interval=0.001, jitter=False)
graph = StateGraph(TypedDict("State", {"n": int})).add_node(down, retry_policy=retry)
graph.add_edge(START, "down")
for saver in (None, InMemorySaver()):
    with contextlib.suppress(ConnectionError):
        graph.compile(saver).invoke({"n": 1}, {"configurable": {"thread_id": "t"}})

async def main():
    async with tercet.open_engine(":memory:") as engine:
        with contextlib.suppress(ConnectionError):
            await engine.run(order, run_id="awaited")
        run = await engine.start(order, run_id="forgotten")
        while await run.status() != "failed":
            await trio.sleep(0.01)

trio.run(main)
"""


def test_without_logging_set_up_only_retries_and_failures_that_nobody_awaits_are_printed():
    ended = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    lines = ended.stderr.splitlines()
    for line in lines[:5]:
        assert line.startswith("Task 'down'")
        assert line.endswith("in attempt 1, and is tried again in 0.0 s: ConnectionError: down")
    assert lines[5] == "Run 'forgotten' of order failed: ConnectionError: down"
    assert ended.stderr.count("Traceback") == 1
