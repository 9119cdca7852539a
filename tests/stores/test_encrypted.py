"""An encrypted store shows no value to whoever reads it, and a bad key or byte harms nothing."""

import base64
import operator
import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from typing import Annotated, TypedDict

import pytest
import trio

import tercet
from tercet import Channel, JournalError, StoreError
from tercet._journal import codec
from tercet.graph import START, Command, SqliteSaver, StateGraph, interrupt
from tercet.stores import MemoryStore, SqliteStore, open_store
from tercet.stores._protocol import Append, Post, Put
from tercet.stores.encrypted import EncryptedStore
from tests.support.processes import Script

OLD, NEW = (base64.b64encode(random.Random(seed).randbytes(32)).decode() for seed in (1, 2))
notes = Channel("notes", str)


@tercet.task(retry=tercet.Retry(initial=0))
async def shout(text: str) -> str:
    tercet.emit("secret emit")
    if tercet.info().attempt == 1:
        raise ValueError("secret error")
    return text.upper()


@tercet.workflow
async def echo(text: str) -> str:
    return text


@tercet.workflow
async def confide(text: str) -> list[str]:
    async def recall() -> str:
        return "secret reply"

    async with tercet.open_rpc(recall):
        child = await tercet.spawn(echo, "secret for the child")
        heard = [await shout(text), await child.result(), await tercet.ask("secret question")]
        return [*heard, await notes.receive()]


@tercet.workflow
async def relay(first: str) -> list[str]:
    return [await echo(first), await notes.receive()]


class Tap:
    """Passes everything to a store, and keeps all that was written as a thief would see it."""

    def __init__(self, store):
        self.store, self.written = store, []

    def __getattr__(self, name):
        return getattr(self.store, name)

    def write(self, batches, *, wait=True):
        self.written += [operation for batch in batches for operation in batch]
        return self.store.write(batches, wait=wait)


async def begin(store, run_id):
    async with tercet.open_engine(store) as engine:
        await (await engine.start(relay, "one", run_id=run_id)).wait_idle()


async def finish(store, run_id):
    async with tercet.open_engine(store, [relay]) as engine:
        run = await engine.get(run_id)
        await run.send(notes, "two", message_id="once")
        return await run.result()


@pytest.mark.trio
@pytest.mark.parametrize("encrypted", [True, False])
async def test_no_value_reaches_the_store(store, encrypted):
    tap = Tap(store)
    async with tercet.open_engine(EncryptedStore(tap, NEW) if encrypted else tap) as engine:
        await engine.schedule("nightly", echo, "secret schedule", cron="0 3 1 1 *")
        run = await engine.start(confide, "secret argument")
        while not (questions := await run.questions()):
            await trio.sleep(0.01)
        assert await run.call("recall") == "secret reply"
        await run.send(notes, "secret note")
        await run.answer(questions[0].id, "secret answer")
        result = await run.result()
        async with run.stream() as events:
            assert "secret emit" in [event.data async for event in events]
    assert result == ["SECRET ARGUMENT", "secret for the child", "secret answer", "secret note"]
    kinds = ["argument", "emit", "error", "reply", "for the child", "question", "answer", "note"]
    telling = [f"secret {kind}" for kind in [*kinds, "schedule"]]
    telling.append(codec.fingerprint([["secret argument"], {}]))
    # Without encryption each is found, which shows that this would notice.
    assert [text for text in telling if text in repr(tap.written)] == ([] if encrypted else telling)


@pytest.mark.trio
async def test_runs_begun_under_the_old_key_finish_after_a_rotation():
    raw = MemoryStore()
    await begin(EncryptedStore(raw, OLD), "early")
    both = EncryptedStore(raw, f" {NEW},\n{OLD}\n")
    assert await finish(both, "early") == ["one", "two"]
    await begin(both, "late")
    assert await finish(EncryptedStore(raw, [NEW]), "late") == ["one", "two"]


@pytest.mark.trio
async def test_a_run_whose_key_is_missing_is_held_until_the_key_is_back():
    raw = MemoryStore()
    await begin(EncryptedStore(raw, OLD), "early")
    both = EncryptedStore(raw, [NEW, OLD])
    async with tercet.open_client(both) as client:
        await (await client.get("early")).send(notes, "two", message_id="once")
    journal = raw.read("early", entries=0).entries
    async with tercet.open_engine(EncryptedStore(raw, NEW), [relay]) as engine:
        with pytest.raises(JournalError, match=r"encrypted with key \w{8}.*Add that key"):
            await (await engine.get("early")).result()
        assert await engine.run(echo, "others go on") == "others go on"
    assert raw.read("early", entries=0).entries == journal
    assert await finish(both, "early") == ["one", "two"]


def test_a_missing_or_wrong_key_is_refused_when_the_store_is_opened(store_url, monkeypatch):
    monkeypatch.setenv("TERCET_KEYS", OLD)
    assert tercet.run(echo, "kept", store=store_url, run_id="r") == "kept"
    monkeypatch.setenv("TERCET_KEYS", NEW)
    with pytest.raises(StoreError, match="was given the wrong one") as caught:
        open_store(store_url)
    assert NEW not in str(caught.value)
    monkeypatch.delenv("TERCET_KEYS")
    with pytest.raises(StoreError, match=r"is encrypted\. Put its keys in TERCET_KEYS"):
        open_store(store_url)
    monkeypatch.setenv("TERCET_KEYS", OLD)
    assert tercet.replay(echo, "r", store=store_url).result == "kept"


def test_a_store_with_plain_runs_takes_no_keys():
    raw = MemoryStore()
    tercet.run(echo, "plain", store=raw)
    before = raw.documents("")
    with pytest.raises(StoreError, match="not encrypted"):
        EncryptedStore(raw, NEW)
    assert raw.documents("") == before


@pytest.mark.parametrize("keys", ["", "hunter2", NEW[:-4], f"{NEW},é", []])
def test_what_is_not_a_key_is_refused_without_being_shown(keys):
    with pytest.raises(tercet.InvalidArgument, match="openssl rand -base64 32") as caught:
        EncryptedStore(MemoryStore(), keys)
    assert "hunter2" not in str(caught.value) and NEW[:20] not in str(caught.value)


@pytest.mark.trio
async def test_an_engine_on_the_bare_store_leaves_encrypted_runs_alone():
    raw = MemoryStore()
    async with tercet.open_client(EncryptedStore(raw, NEW)) as client:
        await client.start(echo, "secret", run_id="r")
    before = raw.get(["r"])
    async with tercet.open_engine(raw, [echo]) as engine:
        await engine.run(echo, "plain")
    assert raw.get(["r"]) == before


def flip(text):
    middle = len(text) // 2
    return text[:middle] + ("A" if text[middle] != "A" else "B") + text[middle + 1 :]


@pytest.mark.trio
@pytest.mark.parametrize("damage", ["flipped", "cut", "reordered", "another run's", "plain"])
async def test_a_changed_entry_holds_its_run_until_it_is_put_back(sqlite, path, damage):
    store = EncryptedStore(sqlite, NEW)
    for run_id in ("victim", "other"):
        await begin(store, run_id)
    [first, (_, good), *_] = sqlite.read("victim", entries=0).entries
    bad = {
        "flipped": flip(good),
        "cut": good[:20],
        "reordered": first[1],
        "another run's": sqlite.read("other", entries=1).entries[0][1],
        "plain": store.read("victim", entries=1).entries[0][1],
    }[damage]

    def put(text):
        with closing(sqlite3.connect(path)) as database, database:
            where = "slot = 1 + (SELECT number << 32 FROM tercet_runs WHERE id = 'victim')"
            assert database.execute(
                f"UPDATE tercet_entries SET text = ? WHERE {where}", [text]
            ).rowcount

    put(bad)
    with pytest.raises(JournalError, match=r"entry 1 of run 'victim'.*changed or moved"):
        await finish(store, "victim")
    assert await finish(store, "other") == ["one", "two"]
    put(good)
    assert await finish(store, "victim") == ["one", "two"]


@pytest.mark.trio
async def test_a_text_opens_only_in_the_place_that_it_was_written_to():
    raw = MemoryStore()
    store = EncryptedStore(raw, NEW)
    await begin(store, "a")
    await begin(store, "b")
    store.write([[Post("a", "{}", 0), Put("a", "{}")]])
    page = raw.read("a", entries=0, messages=0)
    [(_, message)], detail = page.messages, page.row.detail
    raw.write([[Post("b", message, 0), Post("a", detail, 0), Append("a", 9, [message])]])
    raw.write([[Put("b", raw.documents("a")[0].text)]])
    texts = [
        store.read("b", messages=0).messages[0][1],
        store.read("a", messages=2).messages[0][1],
        store.read("a", entries=9).entries[0][1],
        store.documents("b")[0].text,
    ]
    for text in texts:
        with pytest.raises(tercet.CodecError, match="changed or moved"):
            codec.from_text(text)
    assert store.read("a", messages=0).messages[0][1] == store.documents("a")[0].text == "{}"


class Chat(TypedDict):
    said: Annotated[list, operator.add]


def test_a_graph_s_saver_and_the_command_line_take_their_keys_from_the_environment(
    path, monkeypatch
):
    monkeypatch.setenv("TERCET_KEYS", NEW)
    graph = StateGraph(Chat)
    graph.add_node("ask", lambda state: {"said": [interrupt("secret question")]})
    graph.add_edge(START, "ask")
    for given in ({"said": ["secret input"]}, Command(resume="secret answer")):
        with SqliteSaver(path) as saver:
            state = graph.compile(saver).invoke(given, {"thread_id": "1"})
    assert state == {"said": ["secret input", "secret answer"]}
    with closing(SqliteStore(path)) as raw:
        [row] = raw.runs()
        assert "secret" not in repr(raw.read(row.id, entries=0, emits=0, messages=0))
    export = [sys.executable, "-m", "tercet", "export", "--all", "--store", str(path)]
    assert "secret answer" in subprocess.run(export, capture_output=True, text=True).stdout
    monkeypatch.delenv("TERCET_KEYS")
    refused = subprocess.run(export, capture_output=True, text=True)
    assert refused.returncode and "TERCET_KEYS" in refused.stderr


CHILD_ON_A_POOL = """
    import concurrent.futures, multiprocessing, os, tercet

    @tercet.task
    def where() -> int:
        return os.getpid()

    @tercet.workflow
    async def child(text: str) -> tuple[str, int]:
        return text.upper(), await where()

    @tercet.workflow
    async def parent() -> tuple[str, int]:
        return await (await tercet.spawn(child, "secret", executor=pool)).result()

    if __name__ == "__main__":
        context = multiprocessing.get_context("spawn")
        with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
            text, pid = tercet.run(parent)
        print(text, pid != os.getpid())
"""


def test_a_child_on_an_executor_takes_its_keys_from_its_environment(tmp_path):
    app = Script(tmp_path, CHILD_ON_A_POOL)
    assert app.run(TERCET_KEYS=NEW).out == "SECRET True"
    with closing(SqliteStore(app.store)) as raw:
        pages = [raw.read(row.id, entries=0) for row in raw.runs()]
    assert len(pages) == 2 and "secret" not in repr(pages).lower()
