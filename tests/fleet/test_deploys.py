"""Workers and clients with different versions of the code, each in a process of its own."""

import contextlib
import json
import signal
import subprocess
import sys

import pytest
import trio
from click.testing import CliRunner

import tercet
from tercet._cli import main
from tercet._engine.extension import read_summaries
from tercet._engine.storage import roster
from tercet._engine.worker import fleet
from tercet.stores._protocol import HISTORY, Lane, Put
from tests.stores.shorthand import add
from tests.support.processes import Script

SHOP = """
    import dataclasses, enum, sys, pydantic, trio, tercet

    @dataclasses.dataclass
    class Tip:
        cents: int
        {tip}

    class Order(pydantic.BaseModel):
        cents: int
        {order}

    class Mood(enum.Enum):
        GLAD = 1
        {mood}

    tips = tercet.Channel("tips", Tip)
    moods = tercet.Channel("moods", Mood)
    paid = tercet.Channel("paid", bool)
    {channel}

    @tercet.task
    async def charge(cents: int) -> int:
        mark("charged", cents, "on", "{name}")
        return cents

    @tercet.task
    async def quote() -> Order:
        return Order(cents=500, discount=200)

    def total(value):
        return value.cents - getattr(value, "discount", 0)

    @tercet.workflow
    async def order(given: Order) -> int:
        return await charge(total(given))

    @tercet.workflow
    async def quoted() -> int:
        given = await quote()
        await paid.receive()
        return await charge(total(given))

    @tercet.workflow
    async def tipped() -> int:
        return await charge(total(await tips.receive()))

    @tercet.workflow
    async def moody() -> int:
        return await charge((await moods.receive()).value)

    @tercet.workflow
    async def with_fee() -> int:
        fee = {fee}
        await paid.receive()
        return await charge(500 + fee)

    @tercet.workflow
    async def basket() -> int:
        items = []

        async def add(item: Tip) -> None:
            items.append(item)

        async with tercet.open_rpc(add):
            await paid.receive()
        return sum(map(total, items))

    async def main():
        if sys.argv[1] == "client":
            async with tercet.open_client() as client:
                await eval(sys.argv[2], globals() | {{"client": client}})
            return
        workflows = [order, quoted, tipped, moody, with_fee, basket]
        async with tercet.open_engine(None, workflows, idle=0, drain=sys.argv[1] == "drain"):
            with trio.open_signal_receiver(15) as signals:
                mark("{name} is up")
                await anext(signals)

    async def send(client, run_id, channel, value):
        await (await client.get(run_id)).send(channel, value)

    trio.run(main)
"""
DISCOUNT = "discount: int = 0"
VERSIONS = {
    "old": {"tip": "", "order": "", "mood": "", "fee": "0", "channel": ""},
    "new": {
        "tip": DISCOUNT,
        "order": DISCOUNT,
        "mood": "SAD = 2",
        "fee": '5 * tercet.patched("fee")',
        "channel": 'refunds = tercet.Channel("refunds", int)',
    },
    # It has removed the field and the patch, on purpose.
    "last": {"tip": "", "order": "", "mood": "SAD = 2", "fee": "5", "channel": ""},
}


class Shop:
    def __init__(self, folder, store):
        self.store, self.scripts, self._stack = store, {}, contextlib.ExitStack()
        for name, parts in VERSIONS.items():
            (folder / name).mkdir()
            source = SHOP.format(name=name, **parts)
            self.scripts[name] = Script(folder / name, source, name="shop.py", store=store)

    def deploy(self, name, role="worker", version=None):
        """Start a worker, and return a function that stops it."""
        script = self.scripts[name]
        worker = self._stack.enter_context(script.start(role, TERCET_VERSION=version or name))
        worker.wait_for(f"{name} is up")

        def stop():
            worker.signal(signal.SIGTERM)
            assert worker.wait().code == 0

        return stop

    def client(self, name, call):
        self.scripts[name].run("client", call, TERCET_VERSION=name)

    def cli(self, *args):
        command = [sys.executable, "-m", "tercet", *args, "--store", self.store]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    @property
    def charges(self):
        marks = (mark for script in self.scripts.values() for mark in script.marks)
        return sorted(mark for mark in marks if mark.startswith("charged"))


@contextlib.contextmanager
def open_shop(folder, store):
    shop = Shop(folder, store)
    with shop._stack:
        yield shop


async def held_for(run):
    with pytest.raises(tercet.NondeterminismError) as caught:
        await run.result()
    return str(caught.value)


@pytest.mark.trio
@pytest.mark.sampled("store_url")
async def test_runs_with_something_from_newer_code_wait_for_it_through_a_roll_back(
    tmp_path, store_url
):
    with open_shop(tmp_path, store_url) as shop:
        async with tercet.open_client(store_url) as client:
            stop_old, stop_new = shop.deploy("old"), shop.deploy("new")
            stop_old()
            patched, quoted = [await client.start(name) for name in ("with_fee", "quoted")]
            assert [await run.wait_idle() for run in (patched, quoted)] == ["waiting"] * 2
            basket = await client.start("basket")
            await basket.call("add", {"cents": 5, "discount": 2})
            stop_new()

            # The roll-back has another name, as a reverted commit would.
            shop.deploy("old", version="revert")
            typed = await client.start("order", {"cents": 500, "discount": 200})
            for run in patched, quoted, basket:
                await run.send("paid", True)
            assert "took the patch 'fee' at entry 1, on version new" in await held_for(patched)
            assert "the field Order.discount in entry 2" in await held_for(quoted)
            assert "Order.discount, Tip.discount in its arguments" in await held_for(typed)
            assert "Tip.discount in entry 2" in await held_for(basket)
            await typed.retry()
            assert "version revert would drop it" in await held_for(typed)
            assert shop.charges == []
            new = {each.version: each for each in await client.versions()}["new"]
            assert (new.workers, new.runs, new.needed_by, new.held) == (0, 3, 3, 3)

            shop.deploy("new", "drain")
            assert [await run.result() for run in (patched, quoted, typed)] == [505, 300, 300]
            assert await basket.result() == 3
            fresh = [await client.start("order", {"cents": 1}) for _ in range(5)]
            assert [await run.result() for run in fresh] == [1] * 5
            assert shop.charges == [
                *["charged 1 on old"] * 5,
                *["charged 300 on new"] * 2,
                "charged 505 on new",
            ]
            assert [each.version for each in await patched.history() if each.version] == ["new"]
            assert [(each.version, each.runs) for each in await client.versions()] == [
                ("new", 0),
                ("revert", 0),
            ]


@pytest.mark.trio
async def test_what_a_newer_client_sends_is_kept_for_a_newer_worker(tmp_path, sqlite_url):
    with open_shop(tmp_path, sqlite_url) as shop:
        async with tercet.open_client(sqlite_url) as client:
            shop.deploy("old")
            shop.client("new", "client.start(order, Order(cents=500, discount=200), run_id='o')")
            shop.client("new", "client.start(order, Order(cents=7), run_id='plain')")
            for name in "tipped", "moody":
                shop.client("new", f"client.start({name}, run_id={name!r})")
            shop.client("new", "send(client, 'tipped', tips, Tip(50, 20))")
            shop.client("new", "send(client, 'moody', moods, Mood.SAD)")
            order, tipped, moody = [await client.get(each) for each in ("o", "tipped", "moody")]
            assert "Order.discount in its arguments" in await held_for(order)
            assert "Tip.discount in a message on 'tips'" in await held_for(tipped)
            assert "a member of Mood in a message on 'moods'" in await held_for(moody)
            # A new field at its default loses nothing.
            assert await (await client.get("plain")).result() == 7

            shop.deploy("new")
            assert [await run.result() for run in (order, tipped, moody)] == [300, 30, 2]
            assert "charged 7 on old" in shop.charges and len(shop.charges) == 4


@pytest.mark.trio
@pytest.mark.slow
async def test_a_roll_out_holds_nothing_and_later_code_may_remove_a_field_and_a_patch(
    tmp_path, sqlite_url
):
    with open_shop(tmp_path, sqlite_url) as shop:
        async with tercet.open_client(sqlite_url) as client:
            stop_old, stop_new = shop.deploy("old"), shop.deploy("new")
            runs = [await client.start("with_fee") for _ in range(20)]
            assert {await run.wait_idle() for run in runs} == {"waiting"}
            began = [(await run.history())[1].version for run in runs]
            for run in runs:
                await run.send("paid", True)
            fees = [await run.result() - 500 for run in runs]
            assert fees == [5 * (version == "new") for version in began]
            assert len(shop.charges) == 20
            stop_old()

            shop.deploy("last")()
            # These are written after the last version has come, by one that is older than it.
            late = [await client.start(name) for name in ("with_fee", "quoted")]
            assert {await run.wait_idle() for run in late} == {"waiting"}
            stop_new()
            shop.client("new", "client.start(order, Order(cents=9, discount=2), run_id='o')")
            stop_last = shop.deploy("last")
            for run in late:
                await run.send("paid", True)
            late.append(await client.get("o"))
            assert [await run.result() for run in late] == [505, 500, 9]
            assert [entry.version for entry in await late[0].history() if entry.version] == [
                "new",
                "last",
            ]
            assert [each["version"] for each in json.loads(shop.cli("versions", "--json"))] == [
                "last"
            ]

            unmarked = await client.start("with_fee")
            await unmarked.wait_idle()
            stop_last()
            shop.deploy("new")
            await unmarked.send("paid", True)
            assert "which way it went at the patch 'fee'" in await held_for(unmarked)


@pytest.mark.trio
async def test_older_code_leaves_a_run_with_a_message_on_a_newer_channel(tmp_path, sqlite_url):
    with open_shop(tmp_path, sqlite_url) as shop:
        async with tercet.open_client(sqlite_url) as client:
            shop.deploy("old")()
            shop.deploy("new")()
            shop.deploy("old")
            loaded, stray = [await client.start("tipped") for _ in range(2)]
            for run, channel in (loaded, "refunds"), (stray, "nowhere"):
                await run.wait_idle()
                await run.send(channel, 1)
                await run.send("tips", {"cents": 5})
            assert "a message on 'refunds'" in await held_for(loaded)
            assert await stray.result() == 5
            shop.deploy("new")
            assert await loaded.result() == 5
            assert shop.charges == ["charged 5 on new", "charged 5 on old"]


go = tercet.Channel("go", bool)


def releases(pinned=False):
    """Two workflows with one name, which make the same calls and return their version."""

    def release(version):
        @tercet.workflow(name="job", pinned=pinned)
        async def job() -> str:
            await go.receive()
            return version

        return job

    return release("1"), release("2")


@pytest.mark.trio
@pytest.mark.parametrize("by", ["workflow", "start"])
async def test_a_pinned_run_waits_for_its_version_and_says_so(store_url, by):
    first, second = releases(pinned=by == "workflow")
    options = {"pinned": True} if by == "start" else {}
    async with tercet.open_client(store_url) as client:
        runs = [await client.start("job", run_id=each, **options) for each in "ab"]
        assert await runs[0].why_unserved() == "no live worker serves job on the queue default"
        async with tercet.open_engine(store_url, [first], version="1"):
            assert [await run.wait_idle() for run in runs] == ["waiting"] * 2
            assert await runs[0].why_unserved() is None
        async with tercet.open_engine(store_url, [second], version="2"):
            for run in runs:
                await run.send(go, True)
            assert "pinned to version 1, which no live worker has" in await runs[0].why_unserved()
            with pytest.raises(tercet.NondeterminismError, match="pinned to version 1"):
                await trio.to_thread.run_sync(
                    lambda: tercet.run(second, store=store_url, run_id="a")
                )
            assert [await runs[1].unpin(), await runs[1].result()] == [True, "2"]
            assert await runs[0].status() == "waiting"
            async with tercet.open_engine(store_url, [first], version="1"):
                assert await runs[0].result() == "1"


@pytest.mark.trio
async def test_a_draining_version_gets_the_runs_and_children_that_later_code_cannot_begin(
    sqlite_url,
):
    @tercet.workflow(name="job", pinned=True)
    async def first() -> str:
        return await (await tercet.spawn(child)).result()

    @tercet.workflow
    async def child() -> str:
        return "done"

    @tercet.workflow(name="job", pinned=True)
    async def second(added: int) -> str:
        return "wrong"

    async with tercet.open_client(sqlite_url) as client:
        async with tercet.open_engine(sqlite_url, [second], version="2"):
            run = await client.start("job")
            assert await run.wait_idle() == "held"
        async with tercet.open_engine(sqlite_url, [first], version="1", drain=True):
            assert await run.result() == "done"


@pytest.mark.trio
async def test_a_run_is_never_held_while_a_worker_that_has_just_come_can_continue_it(
    sqlite_url, monkeypatch, caplog
):
    @tercet.workflow(name="job")
    async def broken() -> str:
        await go.receive()
        return await trio.to_thread.run_sync(str)

    monkeypatch.setattr(fleet, "_FRESH", 3600)
    async with tercet.open_engine(sqlite_url, [broken], version="1", idle=3600) as old:
        run = await old.start(broken)
        await run.wait_idle()
        async with tercet.open_engine(sqlite_url, [releases()[1]], version="2"):
            await run.send(go, True)
            assert await run.result() == "2"
    assert "is held" not in caplog.text


@pytest.mark.trio
async def test_a_run_stays_with_the_later_version_while_that_is_live(sqlite_url):
    first, second = releases()
    async with tercet.open_engine(sqlite_url, [first], version="1") as old:
        async with tercet.open_engine(sqlite_url, [second], version="2", idle=0) as new:
            runs = [await old.get((await new.start(second)).id) for _ in range(11)]
            for run in runs:
                await run.wait_idle()
            # Until the old engine has next read the roster, it does not know of the new one.
            while not old._worker.fleet._others:
                await trio.sleep(0.05)
            for run in runs[1:]:
                await run.send(go, True)
                assert await run.result() == "2"
            assert [each.workflows for each in await old.workers()] == [{"job": "1"}, {"job": "2"}]
        await runs[0].send(go, True)
        assert await runs[0].result() == "1"
        assert len(await old.workers()) == 1


def test_a_derived_version_follows_the_files_that_are_imported_and_nothing_else(tmp_path):
    source = """
        import importlib, sys, trio, tercet
        from parts import (
            prices,  # Comment.
            taxes,
        )
        from starred import *

        @tercet.workflow
        async def job() -> None:
            import later
            importlib.import_module("plugin")

        async def main():
            async with tercet.open_engine(":memory:", [job]) as engine:
                print((await engine.versions())[0].version)

        if sys.argv[1:]:
            for name in "later", "other":
                importlib.import_module(name)
        trio.run(main)
    """
    script = Script(tmp_path, source)
    (tmp_path / "parts").mkdir()
    files = ["parts/prices.py", "parts/taxes.py", "later.py", "starred.py", "plugin.py", "other.py"]
    for name in files:
        (tmp_path / name).write_text(f"# {name}\n")
    versions = [script.run().out]
    assert script.run("with more imported").out == versions[0]
    for name in files[1:]:
        (tmp_path / name).write_text(f"# {name}, edited\n")
        versions.append(script.run().out)
    assert len(set(versions[:5])) == 5 and versions[5] == versions[4]
    assert script.run(TERCET_VERSION="1.4\n").out == "1.4"


CHAT = """
    import sys
    from typing import TypedDict
    from tercet.graph import START, Command, SqliteSaver, StateGraph, interrupt

    class State(TypedDict, total=False):
        cents: int
        {field}

    def quote(state):
        return {{}} if "cents" in state else {quote}

    def charge(state):
        interrupt("ok?")
        mark("charged", state["cents"] - state.get("discount", 0))

    builder = StateGraph(State).add_sequence([quote, charge]).add_edge(START, "quote")
    app = builder.compile(SqliteSaver("{store}"), name="chat")
    for word in sys.argv[2:]:
        given = {{}} if word == "hi" else Command(resume=word == "yes")
        app.invoke(given, {{"configurable": {{"thread_id": sys.argv[1]}}}})
"""


def test_older_code_refuses_a_thread_whose_state_has_a_newer_key(tmp_path, sqlite_url):
    def release(name, **parts):
        (tmp_path / name).mkdir()
        return Script(tmp_path / name, CHAT.format(store=sqlite_url, **parts))

    old = release("old", field="", quote={"cents": 500})
    new = release("new", field="discount: int", quote={"cents": 500, "discount": 200})
    old.run("plain", "hi")
    new.run("plain", "yes", "hi")
    old.run("plain", "yes", "hi", "yes")
    assert old.marks == ["charged 500"] * 2

    new.run("t", "hi")
    assert "the field State.discount in entry" in old.run("t", "yes", check=False).err
    assert "this answer was not stored" in new.run("t", "no", check=False).err
    new.run("t", "yes", "hi", "yes")
    assert "State.discount in what it continues from" in old.run("t", "hi", check=False).err
    new.run("t", "hi", "yes")
    assert (len(old.marks), new.marks) == (2, ["charged 500", *["charged 300"] * 3])


@pytest.mark.trio
async def test_a_damaged_order_of_versions_is_refused_until_it_is_reset(sqlite_url, opened):
    def reset():
        return CliRunner().invoke(main, ["versions", "--reset", "--store", sqlite_url])

    job, store = releases()[0], opened(sqlite_url)
    async with tercet.open_engine(store, [job], version="1"):
        assert "not damaged" in (await trio.to_thread.run_sync(reset)).output
    store.write([[Put(HISTORY, '{"versions": 1')]])
    with pytest.raises(tercet.StoreError, match=r"'code versions' is damaged.*versions --reset"):
        async with tercet.open_engine(store, [job], version="2"):
            pass
    assert (await trio.to_thread.run_sync(reset)).exit_code == 0
    async with tercet.open_engine(store, [job], version="2") as engine:
        assert [each.version for each in await engine.versions()] == ["2"]


@pytest.mark.trio
async def test_a_child_whose_workflow_has_been_removed_is_unserved(sqlite_url, opened, monkeypatch):
    store, lane = opened(sqlite_url), Lane("default", "removed", "job")
    rows = [add(store, id, lane=lane, wake_at=1) for id in "abc"]
    async with tercet.open_engine(store, [releases()[0]]) as engine:
        child = await engine.get("a")
        with trio.fail_after(30):
            while not (why := await child.why_unserved()):
                await trio.sleep(0.01)
    assert why == "no live worker serves removed on the queue default"
    reads = []
    monkeypatch.setattr(roster, "read_all", lambda store: reads.append(1) or [])
    assert [each["unserved"] for each in read_summaries(store, rows)] == [why] * 3
    assert reads == [1]
