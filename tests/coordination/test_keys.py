import anyio
import pytest
import trio

import tercet
from tercet import Channel, task, workflow
from tercet.testing import open_test_engine

pytestmark = pytest.mark.anyio

texts = Channel("texts", str)


@pytest.fixture
def log():
    return []


@pytest.fixture
def turn(log):
    @task
    async def note(text):
        log.append(text)

    @workflow
    async def turn(name):
        await note(f"{name} starts")
        try:
            await texts.receive()
        finally:
            with trio.CancelScope(shield=True):
                await note(f"{name} ends")
        return name

    return turn


async def test_a_busy_key_rejects_by_default_until_its_run_ends(turn, store_url):
    async with tercet.open_engine(store_url) as engine:
        first = await engine.start(turn, "a", key="chat", run_id="first")
        with pytest.raises(tercet.RunBusy, match="first"):
            await engine.start(turn, "b", key="chat")
        assert (await engine.start(turn, "a", key="chat", run_id="first")).id == "first"
        await engine.start(turn, "c", key="another chat")
        await first.send(texts, "done")
        await first.result()
        await engine.start(turn, "b", key="chat")


async def test_enqueued_runs_go_one_at_a_time_in_order(turn, log, store_url):
    async with tercet.open_engine(store_url) as engine:
        runs = [await engine.start(turn, name, key="chat", on_busy="enqueue") for name in "abcd"]
        await runs[1].cancel()
        assert await runs[1].status() == "cancelled"
        for run in (runs[3], runs[2], runs[0]):
            await run.send(texts, "done")
        assert await runs[3].result() == "d"
    assert log == ["a starts", "a ends", "c starts", "c ends", "d starts", "d ends"]


async def test_an_interrupting_run_starts_after_the_other_has_cleaned_up(turn, log, store_url):
    async with tercet.open_engine(store_url) as engine:
        first = await engine.start(turn, "a", key="chat")
        await first.wait_idle()
        second = await engine.start(turn, "b", key="chat", on_busy="interrupt")
        await second.wait_idle()
        assert await first.status() == "cancelled"
    assert log == ["a starts", "a ends", "b starts"]


async def test_of_simultaneous_starts_with_one_key_one_wins(turn, store_url):
    started = []

    async def attempt(engine, name):
        try:
            started.append(await engine.start(turn, name, key="chat"))
        except tercet.RunBusy:
            return

    async with tercet.open_engine(store_url) as one, tercet.open_engine(store_url) as two:
        await tercet.gather(*(attempt(each, str(n)) for n in range(5) for each in (one, two)))
    assert len(started) == 1


async def test_start_or_send_reaches_the_live_run_or_starts_one():
    @workflow
    async def chat():
        return await tercet.wait_for(texts, count=2)

    async with open_test_engine() as engine:

        async def say(text, **options):
            return await engine.start_or_send(chat, key="k", channel=texts, value=text, **options)

        first = await say("a", message_id="1")
        assert (await say("a again", message_id="1")).id == first.id
        assert (await say("b")).id == first.id
        assert await first.result() == ["a", "b"]
        assert (await say("c")).id != first.id


async def test_start_or_send_loses_nothing_to_a_run_that_is_just_ending(store_url):
    heard = []

    @task
    async def reply(text):
        heard.append(text)

    @workflow
    async def one_reply():
        await reply(await texts.receive())

    async with tercet.open_engine(store_url) as engine:
        for number in range(20):
            await engine.start_or_send(one_reply, key="k", channel=texts, value=str(number))
        with anyio.fail_after(30):
            while len(heard) < 20:
                await anyio.sleep(0.01)
    assert heard == [str(number) for number in range(20)]
