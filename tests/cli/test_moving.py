"""`export` and `import`, and reading an export with no store."""

import json
import os
import stat
from pathlib import Path

import pytest
import trio

import tercet
from tercet._engine.export import exporting
from tercet.stores import SqliteStore


@pytest.fixture
def exported(cli):
    cli.settle("shop.py:delegate", run_id="d")
    cli.settle("shop.py:review", ["a"], run_id="r")
    cli("send", "r", "approval", "true")
    cli("export", "--all", "-o", "runs.json")
    return Path("runs.json")


def test_an_export_is_shown_and_replayed_with_no_store(cli, exported):
    calls = cli.json("show", "r")["calls"]
    one = cli("export", "d").stdout
    for file in cli.folder.glob("tercet.db*"):
        file.unlink()
    assert cli.json("show", "r", "--from", exported)["calls"] == calls
    assert cli.json("ls", "-q", "--from", "-", input=one) == ["kid", "d"]
    assert cli.json("replay", "shop.py", "--from", "-", input=one)["id"] == "d"
    assert cli("replay", "shop.py", exported).stdout == "3 of 3 runs replay\n"
    assert not list(cli.folder.glob("tercet.db*"))


@pytest.mark.sampled("store_url")
def test_imported_runs_go_on_with_their_messages_children_and_streams(
    cli, exported, store_url, monkeypatch
):
    monkeypatch.setenv("TERCET_STORE", store_url)
    assert sorted(cli.json("import", exported)["imported"]) == ["d", "kid", "r"]
    cli("answer", "kid", 5)
    cli.settle("shop.py")
    assert [cli.json("show", each)["result"] for each in "rd"] == [["A"], [5]]
    assert cli("tail", "r", "--emits").stdout == "fetch: fetched a\n"
    assert Path("log.txt").read_text() == "fetch a\n"
    assert cli.json("import", exported, code=7)["imported"] == []
    assert cli.json("show", "r")["status"] == "completed"


@pytest.mark.parametrize(("encoding", "number"), [("utf-8-sig", int), ("utf-16", float)])
def test_an_export_survives_being_saved_again(cli, exported, encoding, number):
    text = json.dumps(json.loads(exported.read_text(), parse_int=number), indent=4, sort_keys=True)
    exported.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert cli.json("replay", "shop.py", exported)["replayed"] == 3


def test_a_damaged_run_is_left_out_with_its_family_and_no_other(cli, exported):
    exported.write_text(exported.read_text().replace("How many", "How much"))
    done = cli.json("import", exported, "--store", "other.db", code=4)
    assert (done["imported"], sorted(done["skipped"])) == (["r"], ["d", "kid"])
    assert "checksum" in cli.error("show", "kid", "--from", exported, code=4)
    assert cli.json("replay", "shop.py", exported, code=4)["replayed"] == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text.rstrip()[:-1], "cut short"),
        (lambda text: text + text, "Extra data at line"),
        (lambda text: text.replace('"key": null', '"key": nil'), "Expecting value at line"),
        (lambda text: "", "it is empty"),
        (lambda text: '{"id": "r"}', "not a file from `tercet export`: it has the unknown"),
        (lambda text: "// mine\n" + text, "it starts with '/'"),
        (lambda text: text.replace('"version": 2', '"version": "2"'), "its 'version' is '2'"),
        (lambda text: text.replace('"asked": [],', ""), "it has no 'asked'"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "Upgrade tercet"),
    ],
)
def test_a_bad_file_names_the_cause_and_creates_no_store(cli, exported, change, cause):
    exported.write_text(change(exported.read_text()))
    assert cause in cli.error("import", exported, "--store", "other.db", code=4)
    assert not Path("other.db").exists()


def test_an_export_does_not_overwrite_the_store(cli, exported):
    assert "the store itself" in cli.error("export", "r", "-o", "./tercet.db")
    assert "Cannot write" in cli.error("export", "r", "-o", "nowhere/r.json")
    assert cli.json("show", "r")["status"] == "waiting"


@pytest.mark.parametrize("index", range(3))
def test_a_run_that_is_cut_from_the_file_is_noticed(cli, exported, index):
    document = json.loads(exported.read_text())
    gone = document["runs"].pop(index)["id"]
    done = cli.json("import", "-", "--store", "other.db", input=json.dumps(document), code=4)
    assert done["imported"] == (["d", "kid"] if gone == "r" else ["r"])


def test_each_part_of_a_long_run_is_needed(cli, exported, monkeypatch):
    monkeypatch.setattr(exporting, "RECORD_BYTES", 1)
    document = json.loads(cli("export", "r").stdout)
    records = document["runs"]
    assert len(records) > 5
    for index in range(len(records)):
        text = json.dumps(document | {"runs": records[:index] + records[index + 1 :]})
        assert cli.json("import", "-", "--store", "other.db", input=text, code=4)["imported"] == []
    assert not Path("other.db").exists()


def test_an_export_is_private_however_it_is_written(cli, exported):
    exported.chmod(0o644)
    cli("export", "r", "-o", exported)
    with open("redirected.json", "w") as file:
        os.fchmod(file.fileno(), 0o644)
        assert cli.start("export", "r", stdout=file).wait() == 0
    for path in (exported, Path("redirected.json")):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert cli.json("ls", "-q", "--from", path) == ["r"]


def test_an_export_that_fails_leaves_the_last_one_as_it_was(cli, exported, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    text, files = exported.read_text(), set(cli.folder.iterdir())
    monkeypatch.setattr(SqliteStore, "list_message_ids", interrupt)
    cli("export", "--all", "-o", exported, code=130)
    assert (exported.read_text(), set(cli.folder.iterdir())) == (text, files)


@pytest.mark.parametrize("what", ["--all", "the run"])
def test_the_ids_of_calls_and_of_a_keys_messages_move_with_their_run(cli, what):
    texts = tercet.Channel("texts", str)

    @tercet.workflow
    async def chat():
        async def stamp() -> str:
            return "first reply"

        async with tercet.open_rpc(stamp):
            await tercet.wait_for(texts, count=2)

    async def talk(store):
        async with tercet.open_engine(store) as engine:

            def say(text):
                return engine.start_or_send(chat, key="k", channel=texts, value="", message_id=text)

            reply = await (await say("a")).call("stamp", call_id="c")
            run = await say("b")
            await run.result()
            return run.id, reply, len(await engine.list())

    run_id, *_ = before = trio.run(talk, "old.db")
    cli("export", what if what == "--all" else run_id, "--store", "old.db", "-o", "runs.json")
    cli("import", "runs.json", "--store", "new.db")
    assert trio.run(talk, "new.db") == before == (run_id, "first reply", 1)
