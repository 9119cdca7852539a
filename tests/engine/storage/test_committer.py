"""An engine's runs share commits, and a commit's size is bounded."""

import anyio
import pytest

import tercet
from tercet import Channel, task, workflow
from tercet._engine.open import open_with
from tercet._engine.storage import committer
from tercet._engine.worker.settings import Settings
from tercet.stores import SqliteStore
from tercet.stores._protocol import Append

pytestmark = pytest.mark.anyio
go = Channel("go", int)


class Counting(SqliteStore):
    def __init__(self, path):
        super().__init__(path)
        self.sizes = []

    def write(self, batches, *, wait=True):
        appends = [each for batch in batches for each in batch if isinstance(each, Append)]
        self.sizes.append(sum(len(text) for each in appends for text in each.entries))
        return super().write(batches, wait=wait)


@pytest.fixture
def store(tmp_path):
    store = Counting(tmp_path / "store.db")
    yield store
    store.close()


@task
async def pad(length: int) -> str:
    return "x" * length


@workflow
async def padding(steps: int, length: int) -> int:
    return sum([len(await pad(length)) for _ in range(steps)])


@workflow
async def listen() -> int:
    return await go.receive()


async def test_runs_that_work_at_once_share_their_commits(store):
    async with tercet.open_engine(store) as engine:
        runs = [engine.run(padding, 10, number) for number in range(40)]
        assert await tercet.gather(*runs) == [10 * n for n in range(40)]
    assert len(store.sizes) < 40 * 10 / 2


async def test_an_engine_hears_of_a_message_that_another_on_its_store_sends(store):
    async with (
        open_with(store, Settings(poll=3600, idle=3600), execute=True) as engine,
        tercet.open_client(store) as client,
    ):
        runs = [await engine.start(listen) for _ in range(3)]
        for number, run in enumerate(runs):
            await run.wait_idle()
            # Past the look that an engine takes when it opens.
            await anyio.sleep(0.05)
            await (await client.get(run.id)).send(go, number)
            assert await run.result() == number


async def test_a_commit_that_would_be_too_large_is_split(store, monkeypatch):
    monkeypatch.setattr(committer, "_LARGEST", 25_000)
    async with tercet.open_engine(store) as engine:
        runs = [engine.run(padding, 1, 10_000) for _ in range(20)]
        assert await tercet.gather(*runs) == [10_000] * 20
    assert 20_000 < max(store.sizes) <= 25_000
