import anyio
import pytest
import trio

import tercet
from tercet import Channel, task, workflow
from tercet._engine.state.messages import InboxMessage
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


@pytest.mark.sampled("anyio_backend", "store_url")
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


@pytest.mark.sampled("anyio_backend", "store_url")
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


go = Channel("go", bool)


@workflow
async def one_text():
    await go.receive()
    return await texts.receive()


def say(client, message_id, key="k"):
    return client.start_or_send(
        one_text, key=key, channel=texts, value=message_id, message_id=message_id
    )


async def finish(run):
    await run.send(go, True)
    return await run.result()


async def test_a_key_takes_a_message_id_once_until_the_run_that_has_it_is_purged(store_url):
    async with tercet.open_engine(store_url) as engine:
        first = await say(engine, "a")
        assert (await say(engine, "handed on")).id == first.id
        assert await finish(first) == "a"
        assert (await say(engine, "a")).id == first.id
        assert await engine.purge(0) == 1
        heir = await say(engine, "handed on")
        assert await finish(heir) == "handed on"
        assert (await say(engine, "handed on")).id == heir.id
        assert [run.id for run in await engine.list(key="k")] == [heir.id]
        assert await finish(await say(engine, "handed on", key="another")) == "handed on"
        assert await finish(await say(engine, "a")) == "a"


@pytest.mark.sampled("anyio_backend", "store_url")
async def test_clients_that_race_with_one_message_id_start_one_run(store_url):
    @workflow
    async def brief():
        return await texts.receive()

    async def repeat(client):
        for _ in range(5):
            await client.start_or_send(brief, key="k", channel=texts, value="a", message_id="a")

    async with tercet.open_engine(store_url) as one, tercet.open_engine(store_url) as two:
        await tercet.gather(*map(repeat, [one, two, one, two]))
        [run] = await one.list(key="k")
        assert await run.result() == "a"
        assert len(await one.list(key="k")) == 1


async def test_an_id_that_only_a_run_remembers_counts_unless_it_came_from_send(store_url):
    async with tercet.open_engine(store_url) as engine:
        old = await engine.start(one_text, key="k")
        # This is all that `start_or_send` stored in 0.1.
        await engine._write(
            [InboxMessage("message", 1, "texts", "a").post(old.id, dedupe="m:a")], old.id
        )
        await old.send(texts, "b", message_id="b")
        assert await finish(old) == "a"
        assert (await say(engine, "a")).id == old.id
        assert await finish(await say(engine, "b")) == "b"
