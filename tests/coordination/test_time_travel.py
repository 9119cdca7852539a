import pytest
import trio

import tercet
from tercet import Channel, task, workflow
from tercet.stores import MemoryStore
from tercet.testing import open_test_engine
from tests.support.waiting import emits

pytestmark = pytest.mark.anyio

numbers = Channel("numbers", int)


async def test_a_fork_from_any_entry_reruns_only_what_came_after_it_under_new_keys():
    calls = []

    @task
    async def step(number):
        calls.append((number, tercet.info().idempotency_key))
        return number

    @task
    async def nested():
        return await step(3) + await step(4)

    @workflow
    async def main():
        await numbers.send(await step(1))
        await trio.sleep(60)
        return await tercet.gather(step(2), nested(), numbers.receive())

    async with open_test_engine() as engine:
        run = await engine.start(main)
        assert await run.result() == [2, 7, 1]
        history, keys = await run.history(), {key for _, key in calls}
        previews = {call.id: call.preview for entry in history for call in entry.calls}
        for entry in history:
            calls.clear()
            fork = await run.fork(at=entry.seq)
            assert await fork.result() == [2, 7, 1]
            done = {previews[e.call] for e in history[: entry.seq + 1] if e.kind == "returned"}
            assert sorted(n for n, _ in calls) == [n for n in (1, 2, 3, 4) if str(n) not in done]
            assert not keys & {key for _, key in calls}
            assert (await engine.replay(main, fork.id)).result == [2, 7, 1]
        assert await run.history() == history


@pytest.mark.sampled("anyio_backend", "store_url")
async def test_a_fork_has_an_empty_inbox_and_can_take_another_path(store_url):
    @workflow
    async def main():
        before = tercet.uuid4()
        first = await numbers.receive()
        await tercet.sleep(0.001)
        return before, first, await numbers.receive(), tercet.uuid4()

    async with tercet.open_engine(store_url) as engine:
        run = await engine.start(main)
        await run.send(numbers, 1)
        await run.send(numbers, 2)
        original = await run.result()
        at = next(entry.seq for entry in await run.history() if entry.kind == "received")
        fork = await run.fork(at=at, run_id="what-if")
        await fork.send(numbers, 9)
        forked = await fork.result()
        assert forked[:3] == (original[0], 1, 9)
        assert forked[3] != original[3]
        with pytest.raises(tercet.RunConflict):
            await run.fork(at=at, run_id="what-if")
        with pytest.raises(tercet.InvalidArgument, match="entries 0 to"):
            await run.fork(at=99)


async def test_a_fork_lets_mended_code_decide_what_follows_its_last_entry():
    @task
    async def fetch():
        return 0

    @task
    async def recover():
        return "recovered"

    @workflow(name="main")
    async def broken():
        return 1 / await fetch()

    @workflow(name="main")
    async def mended():
        return await fetch() or await recover()

    store = MemoryStore()
    async with tercet.open_engine(store) as engine:
        with pytest.raises(ZeroDivisionError):
            await engine.run(broken, run_id="r")
    async with tercet.open_engine(store, [mended], idle=0) as engine:
        assert await (await (await engine.get("r")).fork()).result() == "recovered"


async def test_a_fork_where_a_child_is_live_is_refused():
    @workflow
    async def child():
        return "done"

    @workflow
    async def parent():
        return await (await tercet.spawn(child, run_id="kid")).result()

    async with open_test_engine() as engine:
        run = await engine.start(parent)
        await run.result()
        seqs = {entry.kind: entry.seq for entry in await run.history()}
        with pytest.raises(tercet.InvalidArgument, match="child 'kid' is live"):
            await run.fork(at=seqs["spawned"])
        assert await (await run.fork(at=seqs["child_ended"])).result() == "done"


@pytest.mark.sampled("anyio_backend")
async def test_a_restarting_run_gets_every_message_once_and_in_order(survives):
    async def forever(seen):
        seen = seen + [await numbers.receive() for _ in range(2)]
        if len(seen) < 6:
            await tercet.restart(seen)
        return seen

    async def drive(run):
        for number in range(6):
            await run.send(numbers, number)

    assert await survives(forever, [], drive=drive) == list(range(6))


@pytest.mark.parametrize("keep_history", [False, True])
@pytest.mark.sampled("anyio_backend", "store_url")
async def test_a_restart_keeps_id_stream_and_messages_and_sheds_the_journal(
    keep_history, store_url
):
    keys = []

    @task
    async def lap_task():
        keys.append(tercet.info().idempotency_key)

    @workflow
    async def laps(lap):
        tercet.emit(lap)
        await lap_task()
        await numbers.send(lap)
        if lap < 3:
            await tercet.restart(lap + 1, keep_history=keep_history)
        return await tercet.wait_for(numbers, count=5)

    async with tercet.open_engine(store_url) as engine:
        await (await engine.start(laps, 0, run_id="r")).wait_idle()
    async with tercet.open_engine(store_url) as engine:
        run = await engine.start(laps, 0, run_id="r")
        await run.send(numbers, 9)
        assert await run.result() == [0, 1, 2, 3, 9]
        assert await emits(run) == [0, 1, 2, 3]
        starts = [entry for entry in await run.history() if entry.kind == "created"]
        assert len(starts) == (4 if keep_history else 1)
        assert (await engine.replay(laps, "r")).result == [0, 1, 2, 3, 9]
    assert len(set(keys)) == len(keys) == 4


async def test_a_restart_with_wrong_arguments_raises_and_a_cancel_beats_a_restart():
    @workflow
    async def main(lap: int):
        with pytest.raises(tercet.CodecError, match="lap"):
            await tercet.restart("next")
        try:
            await tercet.restart(lap + 1)
        finally:
            with trio.CancelScope(shield=True):
                await numbers.receive()

    async with open_test_engine() as engine:
        run = await engine.start(main, 0)
        await run.wait_idle()
        await run.cancel()
        await run.send(numbers, 1)
        with pytest.raises(tercet.RunCancelled):
            await run.result()
