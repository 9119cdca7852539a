"""A run's commits are split, and its journal is loaded in pages, on every store."""

import pytest

import tercet
from tercet import task, workflow
from tercet._engine.run import write_buffer
from tercet.stores import _paging
from tercet.stores._protocol import Append, Publish

pytestmark = pytest.mark.anyio


@task
async def pad(number: int) -> str:
    tercet.emit("e" * 600_000)
    return str(number) * 10_000


@workflow
async def wide() -> int:
    texts = await tercet.gather(*map(pad, range(10)))
    return len("".join(texts)) + (await tercet.wait_for("more"))[0]


async def test_a_wide_step_is_split_and_loads_again(store_url, opened, monkeypatch):
    monkeypatch.setattr(write_buffer, "PART_BYTES", 25_000)
    monkeypatch.setattr(_paging, "PAGE_BYTES", 25_000)
    store, written = opened(store_url), []
    write = store.write
    monkeypatch.setattr(
        store, "write", lambda batches, **kw: written.extend(batches) or write(batches, **kw)
    )
    async with tercet.open_engine(store) as engine:
        await (await engine.start(wide, run_id="r")).wait_idle()
    operations = [each for batch in written for each in batch]
    assert max(sum(map(len, op.entries)) for op in operations if type(op) is Append) < 40_000
    assert max(len(op.text) for op in operations if type(op) is Publish) < 1_300_000

    async with tercet.open_engine(store, [wide]) as engine:
        run = await engine.get("r")
        await run.send("more", 1)
        assert await run.result() == 100_001
        async with run.stream() as events:
            assert [len(each.data) async for each in events if each.kind == "emit"] == [
                600_000
            ] * 10


async def test_a_wait_takes_no_more_than_can_be_stored(engine, monkeypatch):
    monkeypatch.setattr(tercet.limits, "step_bytes", 3500)

    @workflow
    async def main():
        for _ in range(5):
            await tercet.send("texts", "x" * 1000)
        with pytest.raises(tercet.LimitExceeded, match="step_bytes"):
            await tercet.wait_for("texts", count=4)
        return [len(await tercet.wait_for("texts", max_count=5)) for _ in range(2)]

    assert await engine.run(main) == [3, 2]


async def test_open_questions_are_bounded_too(engine, monkeypatch):
    monkeypatch.setattr(tercet.limits, "step_bytes", 3500)

    @workflow
    async def main(count):
        for _ in range(2):
            await tercet.race(tercet.sleep(0.01), *(tercet.ask("x" * 1000) for _ in range(count)))

    await engine.run(main, 3)
    with pytest.raises(tercet.LimitExceeded, match="step_bytes"):
        await engine.run(main, 4)
