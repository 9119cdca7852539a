"""Values pass through a run exactly, live and replayed, on every store."""

import datetime as dt
import decimal
import os
import random
from pathlib import Path

import pytest
import trio

import tercet
from tercet import Channel, task, workflow
from tests.support.values import Colour, Line, Order, User, anatomy
from tests.workflows.helpers import echo

mail = Channel("mail")


def test_what_an_unannotated_task_returns_keeps_its_value_and_type(sqlite_url):
    values = [
        *({(1, 2)}, (1, 2), {1: "a", "1": "b"}, b"\0\xff", Colour.RED, decimal.Decimal("1.10")),
        dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=2))),
        *(User(userName="ann"), Order([Line("a", 2)])),
    ]
    seen = []

    @task
    def make(index):
        return values[index]

    @workflow
    async def main():
        seen.append([await make(index) for index in range(len(values))])

    tercet.run(main, store=sqlite_url, run_id="r")
    tercet.replay(main, "r", store=sqlite_url)
    assert anatomy(seen) == anatomy([values, values])


@task
async def refuse(value):
    raise ValueError(value)


@workflow
async def relay(value):
    try:
        await refuse(value)
    except ValueError as error:
        return value, await echo(value), await mail.receive(), error.args[0], str(error)


@workflow
async def fail(value):
    raise ValueError(value)


@pytest.mark.trio
async def test_odd_values_are_exact_as_input_result_message_and_error_text(store_url):
    for value in 2**70, float("nan"), "a\0b", "\ud800":
        async with tercet.open_engine(store_url) as engine:
            run = await engine.start(relay, value)
            await run.wait_idle()
            failed = await engine.start(fail, value)
            await failed.wait_idle()
        async with tercet.open_engine(store_url) as engine:
            run = await engine.start(relay, value, run_id=run.id)
            await run.send(mail, value)
            expected = anatomy((value, value, value, value, str(value)))
            assert anatomy(await run.result()) == expected
            assert anatomy((await engine.replay(relay, run.id)).result) == expected
            with pytest.raises(ValueError) as caught:
                await (await engine.get(failed.id)).result()
            assert anatomy(caught.value.args) == anatomy((value,))


def test_passing_a_growing_list_to_each_step_does_not_store_it_each_time(sqlite_url):
    @task
    async def extend(pages):
        return random.randbytes(512).hex()

    @workflow
    async def main():
        pages = []
        for _ in range(200):
            pages.append(await extend(pages))
        return pages

    assert len(tercet.run(main, store=sqlite_url)) == 200
    assert 100_000 < sum(map(os.path.getsize, Path(sqlite_url).parent.iterdir())) < 1_000_000


def test_a_result_that_cannot_be_stored_fails_the_run_and_loses_no_task(sqlite_url):
    ran, mended = [], []

    @workflow
    async def main():
        await task(lambda: ran.append(1))()
        return "fine" if mended else object()

    with pytest.raises(tercet.CodecError, match=r"result of workflow 'main'.*object"):
        tercet.run(main, store=sqlite_url, run_id="r")

    async def retry():
        async with tercet.open_client(sqlite_url) as client:
            await (await client.get("r")).retry()

    mended.append(True)
    trio.run(retry)
    assert (tercet.run(main, store=sqlite_url, run_id="r"), ran) == ("fine", [1])
