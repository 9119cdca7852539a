"""Moving a whole store: nothing is lost between any two kinds, or when the move is cut short."""

import base64
import contextlib
import itertools
import json
import subprocess
import sys
from pathlib import Path

import attrs
import pydantic
import pytest
import trio

import tercet
from tercet._cli import targets
from tercet._engine.export import exporting, importing, json_stream
from tercet.stores import SqliteStore, _paging, open_store
from tercet.stores._protocol import Append, Create, Status
from tercet.testing import open_test_engine

KEYS = [base64.b64encode(bytes([n]) * 32).decode() for n in (1, 2)]
RELEASED = Path(__file__).parents[1] / "released" / "0.1" / "export.json"
payments = tercet.Channel("payments", int)


@tercet.workflow
async def account() -> list[int]:
    paid = []
    async for cents in payments:
        paid.append(cents)
        tercet.emit(cents)
    return paid


@tercet.workflow
async def nightly(label: str) -> str:
    return label


@pytest.fixture
def in_small_pieces(monkeypatch):
    """Every run is large: it takes many pages, records, reads and writes."""
    monkeypatch.setattr(_paging, "PAGE_BYTES", 300)
    monkeypatch.setattr(_paging, "PAGE_IDS", 2)
    monkeypatch.setattr(exporting, "RECORD_BYTES", 200)
    monkeypatch.setattr(json_stream, "_CHUNK", 50)
    monkeypatch.setattr(importing, "WRITE_BYTES", 2500)


def fill(cli):
    """Put some of everything into the store in $TERCET_STORE."""

    async def main():
        async with tercet.open_engine() as engine:
            await engine.schedule("nightly", nightly, "tick", cron="0 2 * * *")
            await engine.run(nightly, "done", run_id="ended")
            first = await engine.start(account, run_id="first", key="k")
            for cents in (1, 2, 3):
                await first.send(payments, cents, message_id=f"é{cents}")
            await first.wait_idle()
            await engine.start(account, run_id="behind", key="k", on_busy="enqueue")
        async with tercet.open_client() as client:
            await (await client.get("first")).send(payments, 4, message_id="é4")

    cli.settle("shop.py:delegate", run_id="parent")
    cli.edit("chat.py", '"tercet.db"', '__import__("os").environ["TERCET_STORE"]')
    targets.load("chat.py")
    sys.modules["chat"].two_turns()
    sys.modules["chat"].app.checkpointer.close()
    del sys.modules["chat"]
    trio.run(main)


def contents(url):
    """All that a store holds, but for what only tells its workers apart and wakes them."""
    with contextlib.closing(open_store(url, create=False)) as store:
        found = {each.name: each.text for each in store.documents("")}
        # An engine publishes these when it opens.
        published = ("channels/", "parameters/", "code versions")
        found = {name: text for name, text in found.items() if not name.startswith(published)}
        for row in store.runs():
            page = store.read(row.id, entries=0, emits=0, messages=0)
            found[row.id] = [
                attrs.evolve(row, epoch=row.epoch > 0, mail=0, seen=0, wake_at=None),
                [*page.entries, *page.emits, *(text for _, text in page.messages)],
                set(_paging.message_ids(store, row.id)),
            ]
        return found


def check_that_it_goes_on(cli, url):
    async def main():
        async with open_test_engine(url, [account, nightly]) as engine:
            first, behind = await engine.get("first"), await engine.get("behind")
            for cents in (1, 4, 5):
                await first.send(payments, cents, message_id=f"é{cents}")
            await first.wait_idle()
            assert await behind.status() == "pending"
            await first.close(payments)
            await behind.close(payments)
            assert (await first.result(), await behind.result()) == ([1, 2, 3, 4, 5], [])
            await engine.advance(2 * 86400)
            assert "tick" in [await run.result() for run in await engine.list(workflow="nightly")]
            assert await engine.unschedule("nightly")

    cli("answer", "kid", 5)
    cli.settle("shop.py")
    assert cli.json("show", "parent")["result"] == [5]
    app = targets.load("chat.py:app").only()
    with app.checkpointer:
        log = app.invoke(sys.modules["chat"].Command(resume="moved"), {"thread_id": "t"})["log"]
    assert log == ["one", "plan 1", "yes", "two", "plan 4", "moved"]
    trio.run(main)


@pytest.mark.parametrize("is_large", [False, True], ids=["small", "large"])
def test_everything_survives_a_tour_of_every_kind_of_store(
    cli, request, postgres_url, redis_url, monkeypatch, is_large
):
    monkeypatch.setenv("TERCET_STORE", "tercet.db")
    fill(cli)
    everything = contents("tercet.db")
    if is_large:
        request.getfixturevalue("in_small_pieces")
    tour = [(postgres_url, KEYS[0]), (redis_url, None), ("encrypted.db", KEYS[1])]
    tour += [(f"{redis_url}2", KEYS[0]), (f"{postgres_url}2", None), ("last.db", None)]
    for url, key in tour:
        cli("export", "--all", "-o", "all.json")
        monkeypatch.setenv("TERCET_STORE", url)
        monkeypatch.delenv("TERCET_KEYS", raising=False)
        if key:
            monkeypatch.setenv("TERCET_KEYS", key)
        assert cli.json("import", "all.json")["schedules"] == ["nightly"]
        assert contents(url) == everything, url
    check_that_it_goes_on(cli, "last.db")


def test_an_export_carries_priority_attributes_and_version(cli, opened):
    cli.settle("shop.py:delegate", run_id="parent")
    with contextlib.closing(open_store("tercet.db")) as store:
        page = store.read("parent", entries=0)
    row = attrs.evolve(
        page.row,
        lane=page.row.lane._replace(version='{"version":"v7","pinned":true}'),
        priority=-3,
        attributes={"whole": 1, "float": 1.0, "flag": True, "text": "é"},
    )
    opened("a.db").write([[Create(row), Append("parent", 0, [text for _, text in page.entries])]])
    cli("export", "--all", "-o", "all.json", "--store", "a.db")
    cli("import", "all.json", "--store", "b.db")
    (found,) = opened("b.db").runs(attributes={"flag": True})
    assert attrs.evolve(found, epoch=row.epoch, mail=row.mail, seen=row.seen) == row


def test_the_ids_of_messages_are_not_reported_as_schedules(cli):
    async def main():
        async with tercet.open_client("tercet.db") as client:
            await client.start_or_send("chat", key="k", channel="c", value=1, message_id="m")
            await client.schedule("nightly", "chat", cron="0 0 * * *")

    trio.run(main)
    said = cli("export", "--all", "--store", "tercet.db", "-o", "all.json")
    assert "1 run and 1 schedule to" in said.stdout
    assert cli.json("import", "all.json", "--store", "new.db")["schedules"] == ["nightly"]


@pytest.fixture
def full(cli, monkeypatch):
    """What tercet.db holds, which is also exported to all.json."""
    monkeypatch.setenv("TERCET_STORE", "tercet.db")
    fill(cli)
    cli("export", "--all", "-o", "all.json")
    return contents("tercet.db")


@contextlib.contextmanager
def failing_at(store_class, count):
    """The write with this number is applied or not, by turns, and then the connection is lost."""
    write, calls = store_class.write, itertools.count()

    def failing(store, batches, **options):
        if next(calls) == count // 2:
            if count % 2:
                write(store, batches, **options)
            raise tercet.StoreError("the connection was lost")
        return write(store, batches, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store_class, "write", failing)
        yield


def test_an_import_cut_at_any_write_leaves_no_half_run_and_can_be_repeated(
    cli, full, in_small_pieces
):
    staged_seen = 0
    for count in itertools.count():
        path = f"{count}.db"
        with failing_at(SqliteStore, count):
            cli("import", "all.json", "--store", path, code=4)
        left = contents(path)
        if left == full:
            break
        runs = {name: each for name, each in left.items() if type(each) is list}
        staged = {run[0].group for name, run in runs.items() if run != full[name]}
        for name, (row, *_) in runs.items():
            assert row.group not in staged or row.status is Status.HELD, (count, name)
        groups = {row.group for row, *_ in runs.values()}
        assert set(runs) == {n for n, e in full.items() if type(e) is list and e[0].group in groups}
        staged_seen += bool(staged)
        cli("import", "all.json", "--store", path)
        assert contents(path) == full, count
    assert staged_seen > 3


@pytest.mark.sampled("store_url")
def test_a_partly_imported_run_refuses_all_use_until_the_import_is_repeated(
    cli, full, in_small_pieces, store_url, opened, monkeypatch
):
    monkeypatch.setenv("TERCET_STORE", store_url)
    cli("export", "first", "behind", "--store", "tercet.db", "-o", "first.json")
    with failing_at(type(opened(store_url)), 5):
        cli("import", "first.json", code=4)
    assert "partly imported" in cli("ls").stdout
    for words in (["retry"], ["fork"], ["show"], ["send", "payments", "9"]):
        assert "partly imported" in cli.error(words[0], "first", *words[1:], code=4)

    async def send_by_key():
        async with tercet.open_engine(store_url, [account]) as engine:
            with pytest.raises(tercet.JournalError, match="partly imported"):
                await engine.start_or_send(account, key="k", channel=payments, value=9)

    trio.run(send_by_key)
    cli("import", "all.json")
    assert contents(store_url) == full
    check_that_it_goes_on(cli, store_url)


KILLED_WHILE_STAGING = """
import os, signal
from tercet._cli import main
from tercet._engine.export import importing

def die_after_one(runs, last, batches=importing._batches):
    yield next(batches(runs, last))
    os.kill(os.getpid(), signal.SIGKILL)

importing.WRITE_BYTES, importing._batches = 1000, die_after_one
main(["import", "all.json", "--store", "other.db"])
"""


def test_an_import_that_is_killed_gives_workers_nothing_and_can_be_repeated(cli, full):
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_STAGING]).returncode == -9
    left = contents("other.db")
    assert left["parent"][1] and left["parent"] != full["parent"]
    cli.settle("shop.py", store="other.db")
    assert contents("other.db") == left
    cli("import", "all.json", "--store", "other.db")
    assert contents("other.db") == full


def test_what_the_store_has_already_is_kept_and_reported(cli, full):
    async def schedule_another():
        async with tercet.open_client("other.db") as client:
            await client.schedule("nightly", nightly, "another", cron="0 3 * * *")
            await client.start(nightly, "another", run_id="kid")

    trio.run(schedule_another)
    before = contents("other.db")
    done = cli.json("import", "all.json", "--store", "other.db", code=7)
    assert sorted(done["skipped"]) == ["kid", "parent", "schedule nightly"]
    after = contents("other.db")
    assert {name: after[name] for name in before} == before
    assert sum("nightly" in str(after[name]) for name in after if "/" in name) == 1


def test_only_an_export_of_all_has_schedules(cli, full):
    everything = ["code versions", "schedule"]
    for words, kinds in (
        (["first"], []),
        (["--status=live"], []),
        (["--all", "--status=live"], everything),
    ):
        documents = json.loads(cli("export", *words).stdout)["documents"]
        assert [each["name"].partition("/")[0] for each in documents] == kinds


def test_a_child_that_ends_during_the_export_is_not_lost_to_its_parent(cli, monkeypatch):
    cli.settle("shop.py:delegate", run_id="parent")
    ended = []

    def end_the_child_once(store, run_id):
        if not ended:
            ended.append(cli("answer", "kid", 5))
            cli.settle("shop.py")
        return ()

    monkeypatch.setattr(exporting, "message_ids", end_the_child_once)
    cli("export", "parent", "-o", "parent.json")
    cli("import", "parent.json", "--store", "other.db")
    cli.settle("shop.py", store="other.db")
    assert cli.json("show", "parent", "--store", "other.db")["result"] == [5]


def test_a_run_that_never_stops_getting_messages_can_be_read_but_not_imported(cli, monkeypatch):
    cli.settle("shop.py:counter", run_id="busy")

    def send_another(store, run_id):
        cli("send", "busy", "approval", "true")
        return ()

    monkeypatch.setattr(exporting, "message_ids", send_another)
    assert "kept changing" in cli("export", "busy", "-o", "busy.json", code=7).stderr
    assert cli.json("show", "busy", "--from", "busy.json")["status"] == "waiting"
    assert "kept changing" in cli("import", "busy.json", "--store", "other.db", code=7).stderr


def test_an_export_says_which_runs_its_keys_cannot_read(cli, monkeypatch):
    monkeypatch.setenv("TERCET_KEYS", KEYS[0])
    cli("run", "shop.py:echo", 1, "--run-id", "old")
    monkeypatch.setenv("TERCET_KEYS", f"{KEYS[1]},{KEYS[0]}")
    cli("run", "shop.py:echo", 1, "--run-id", "new")
    monkeypatch.setenv("TERCET_KEYS", KEYS[1])
    said = cli("export", "--all", "-o", "all.json", code=4).stderr
    assert said.startswith("old cannot be imported") and "Add that key" in said
    assert cli.json("import", "all.json", "--store", "other.db", code=4)["imported"] == ["new"]


def test_a_secret_is_imported_only_into_an_encrypted_store(cli, monkeypatch):
    @tercet.workflow
    async def log_in(password: pydantic.SecretStr) -> int:
        return len(password.get_secret_value())

    async def main():
        async with tercet.open_engine() as engine:
            await engine.run(log_in, pydantic.SecretStr("hunter2"), run_id="secret")
            await engine.schedule("daily", log_in, pydantic.SecretStr("hunter2"), cron="0 0 * * *")
            await engine.run(nightly, "plain", run_id="plain")

    monkeypatch.setenv("TERCET_KEYS", KEYS[0])
    trio.run(main)
    cli("export", "--all", "-o", "all.json")
    cli("import", "all.json", "--store", "encrypted.db")
    assert contents("encrypted.db") == contents("tercet.db")
    monkeypatch.delenv("TERCET_KEYS")
    done = cli.json("import", "all.json", "--store", "plain.db", code=7)
    assert (done["imported"], list(done["skipped"])) == (["plain"], ["secret", "schedule daily"])
    assert (
        "hunter2" not in str(contents("plain.db")) + cli("show", "secret", "--from=all.json").output
    )


def test_an_export_of_version_1_imports_whole(cli, store_url, opened, in_small_pieces):
    cli("import", RELEASED, "--store", store_url)
    store, runs = opened(store_url), json.loads(RELEASED.read_text())["runs"]
    assert len(store.runs()) == len(runs)
    for run in runs:
        page = store.read(run["id"], entries=0, emits=0, messages=0)
        assert (page.row.status, page.row.detail) == (run["status"], run["detail"])
        assert (page.row.updated, page.row.epoch) == (run["updated"], run["epoch"] + 1)
        assert [list(each) for each in [*page.entries, *page.emits]] == run["entries"] + run[
            "emits"
        ]
        assert [text for _, text in page.messages] == run["messages"]
        assert page.row.wake_at == run["wake_at"] or run["messages"]
