"""Messages, questions and streams across real crashes."""

import pytest

import tercet
from tercet import Channel
from tests.support.processes import Script
from tests.support.waiting import emits, until

pytestmark = pytest.mark.anyio

MAIN = """
    print(tercet.run(main, run_id="r"))
"""


def script(folder, source):
    return Script(folder, f"\n    import os, anyio, trio, tercet\n{source}{MAIN}")


@pytest.mark.sampled("anyio_backend")
async def test_a_message_sent_before_its_receive_survives_a_crash(tmp_path):
    app = script(
        tmp_path,
        """
    @tercet.task
    async def work():
        mark("working")
        await anyio.sleep(float(os.environ.get("WORK", 0)))

    @tercet.workflow
    async def main():
        await work()
        return await tercet.wait_for("news", count=0, max_count=5)
    """,
    )
    with app.start(WORK=600) as process:
        process.wait_for("working")
        async with tercet.open_client(app.store) as client:
            await (await client.get("r")).send("news", "early")
    assert app.run().out == "['early']"


@pytest.mark.sampled("anyio_backend")
async def test_no_message_is_lost_or_doubled_while_a_run_restarts_and_is_killed(tmp_path):
    app = Script(
        tmp_path,
        """
        import tercet

        @tercet.task
        async def handle(number):
            mark("handled", number)

        @tercet.workflow
        async def main(seen):
            for _ in range(10):
                seen.append(await tercet.Channel("numbers", int).receive())
                await handle(seen[-1])
            if len(seen) < 100:
                await tercet.restart(seen)
            return seen

        print(tercet.run(main, [], run_id="r"))
        """,
    )
    async with tercet.open_client(app.store) as client:
        run = await client.start("main", [], run_id="r")
        for number in range(1, 41):
            await run.send("numbers", number)
        app.crash(at="handled 30")
        with app.start() as process:
            for number in range(41, 101):
                await run.send("numbers", number)
            assert process.wait().out == str(list(range(1, 101)))
        with pytest.raises(tercet.RunFinished):
            await run.send("numbers", 101)


@pytest.mark.sampled("anyio_backend")
async def test_questions_keep_their_ids_when_branches_come_back_in_the_other_order(tmp_path):
    app = script(
        tmp_path,
        """
    @tercet.task
    async def interview():
        async def ask(name):
            await anyio.sleep(0.05 * os.environ["ORDER"].index(name))
            mark("asking", name)
            return await tercet.ask(name, str)

        return await tercet.gather(ask("a"), ask("b"))

    @tercet.workflow
    async def main():
        return await interview()
    """,
    )
    async with tercet.open_client(app.store) as client:
        run = await client.start("main", run_id="r")
        with app.start(ORDER="ab"):
            await until(lambda: app.marks == ["asking a", "asking b"])
            await run.wait_idle()
            before = {each.payload: each.id for each in await run.questions()}
        await run.answer(before["a"], "for a")
        with app.start(ORDER="ba") as process:
            process.wait_for("asking a")
            await run.wait_idle()
            assert [(each.payload, each.id) for each in await run.questions()] == [
                ("b", before["b"])
            ]
            await run.answer(before["b"], "for b")
            assert process.wait().out == "['for a', 'for b']"


@pytest.mark.parametrize("emitter", ["workflow", "task"])
@pytest.mark.sampled("anyio_backend")
async def test_a_reader_reconnects_after_a_crash_and_gets_exactly_the_rest(emitter, tmp_path):
    app = script(
        tmp_path,
        f"""
    @tercet.{emitter}
    async def count():
        for number in range(10):
            tercet.emit(number)
        await tercet.wait_for("go")

    @tercet.workflow
    async def main():
        await count()
    """,
    )
    async with tercet.open_client(app.store) as client:
        run = await client.start("main", run_id="r")
        with app.start():
            await run.wait_idle()
            async with run.stream() as events:
                async for event in events:
                    if event.kind == "emit" and event.data == 3:
                        break
        await run.send("go", True)
        app.run()
        assert await emits(run, after=event.cursor) == [4, 5, 6, 7, 8, 9]


@pytest.mark.sampled("anyio_backend")
async def test_a_cursor_that_a_crash_dropped_is_never_used_again(tmp_path):
    app = Script(
        tmp_path,
        """
        import trio, tercet

        @tercet.task
        async def speak():
            tercet.emit("token")
            await trio.sleep(0.01)

        @tercet.workflow
        async def main():
            await speak()

        async def serve():
            async with tercet.open_engine() as engine:
                run = await engine.start(main, run_id="r", durability="exit")
                async with run.stream() as events:
                    async for event in events:
                        if event.kind == "emit":
                            print(event.cursor)
                            mark("read")

        trio.run(serve)
        """,
    )
    dropped = int(app.crash(at="read").out)
    assert int(app.run().out) > dropped
    async with tercet.open_client(app.store) as client:
        assert await emits(await client.get("r")) == ["token"]


@pytest.mark.sampled("anyio_backend")
async def test_another_process_queries_and_updates_a_run(tmp_path):
    app = script(
        tmp_path,
        """
    @tercet.workflow
    async def main():
        total = 0

        def read():
            return total

        async def add(amount: int):
            nonlocal total
            total += amount
            return total

        async with tercet.open_rpc(read, add):
            await tercet.wait_for("done")
        return total
    """,
    )
    async with tercet.open_client(app.store) as client:
        run = await client.start("main", run_id="r")
        with app.start():
            assert await run.call("add", 5) == 5
        with app.start() as process:
            assert await run.call("read") == 5
            await run.send(Channel("done"), None)
            assert process.wait().out == "5"
