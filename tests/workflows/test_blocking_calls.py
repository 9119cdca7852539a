"""`tercet.run` and `tercet.replay`."""

import asyncio
import contextlib
import sqlite3
from pathlib import Path

import anyio
import pytest
import sniffio
import trio

import tercet
from tercet import task, workflow
from tests.workflows.helpers import calling, echo

ran = []


@task
async def double(number: int) -> int:
    ran.append(number)
    return 2 * number


@workflow
async def both(number: int) -> list[int]:
    first = await double(number)
    return await tercet.gather(double(first), double(first + 1))


@pytest.fixture
def store(sqlite_url):
    """Holds the finished run "r" of `both`."""
    assert tercet.run(both, 1, store=sqlite_url, run_id="r") == [4, 6]
    ran.clear()
    return sqlite_url


def test_a_finished_run_gives_its_stored_result_and_refuses_other_arguments(store):
    assert tercet.run(both, 1, store=Path(store), run_id="r") == [4, 6]
    with pytest.raises(tercet.RunConflict, match="other arguments"):
        tercet.run(both, 2, store=store, run_id="r")
    assert ran == []
    assert tercet.run(both, 1, store=store) == [4, 6]
    assert len(ran) == 3


def test_the_store_is_the_environments_or_else_a_file_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TERCET_STORE", "chosen.db")
    tercet.run(both, 1)
    monkeypatch.delenv("TERCET_STORE")
    tercet.run(both, 1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["chosen.db", "tercet.db"]


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
@pytest.mark.parametrize("host", [None, "trio", "asyncio"])
def test_it_runs_on_the_chosen_backend_even_from_a_running_loop(backend, host):
    @task
    async def which():
        await anyio.sleep(0)
        return sniffio.current_async_library()

    def run():
        return tercet.run(calling(which), store=":memory:", backend=backend)

    async def notebook():
        return run()

    assert (run() if host is None else anyio.run(notebook, backend=host)) == backend


def test_it_leaves_other_runs_of_the_same_workflow_alone(store):
    async def start():
        async with tercet.open_client(store) as client:
            await client.start(both, 50, run_id="other")

    asyncio.run(start())
    tercet.run(both, 1, store=store)
    assert sorted(ran) == [1, 2, 3]


def test_it_is_refused_in_workflow_code():
    @workflow
    async def outer():
        return tercet.run(both, 1, store=":memory:")

    with pytest.raises(tercet.TercetError, match=r"tercet\.run"):
        tercet.run(outer, store=":memory:")


def test_a_replay_runs_no_task_changes_nothing_and_can_stop_anywhere(store):
    before = Path(store).read_bytes()
    whole = tercet.replay(both, "r", store=store)
    assert (whole.finished, whole.result, whole.stacks) == (True, [4, 6], {})
    first, second = (tercet.replay(both, "r", store=store, until=n) for n in (1, 2))
    assert not first.finished
    assert first.stacks["0"][-1].line == "first = await double(number)"
    assert list(second.stacks) == ["0", "0.0", "0.1"]
    assert (ran, Path(store).read_bytes()) == ([], before)


async def reordered(number):
    return await tercet.gather(double(3), double(2))


async def shortened(number):
    return [await double(number)]


async def lengthened(number):
    result = await both(number)
    await echo("more")
    return result


async def delayed(number):
    await trio.sleep(60)
    return await both(number)


async def broken(number):
    await double(number)
    raise KeyError("typo")


async def resigned(number, extra):
    return await both(number)


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        (reordered, r"entry 1.*recorded: task double\(1\).*called: +task double\(3\).*reordered"),
        (shortened, r"recorded: task double\(2\).*the workflow ended"),
        (lengthened, r"recorded: no call.*task echo\('more'\).*await echo"),
        (delayed, r"task double\(1\).*it waits.*trio\.sleep\(60\)"),
        (broken, r"raised KeyError\('typo'\)"),
        (resigned, r"missing a required argument: 'extra'"),
    ],
)
def test_a_replay_of_changed_code_says_what_differs(store, changed, words):
    with pytest.raises(tercet.NondeterminismError, match=f"(?s){words}"):
        tercet.replay(workflow(changed, name="both"), "r", store=store)


def test_a_replay_of_a_failed_run_gives_its_error(sqlite_url):
    main = workflow(broken)
    for _ in range(2):
        with pytest.raises(KeyError, match="typo"):
            tercet.run(main, 1, store=sqlite_url, run_id="r")
    replay = tercet.replay(main, "r", store=sqlite_url)
    assert (replay.finished, replay.result, replay.error.args) == (True, None, ("typo",))


def test_a_replay_of_the_wrong_thing_says_so_and_creates_no_store(store, tmp_path):
    with pytest.raises(tercet.RunNotFound, match="'x'"):
        tercet.replay(both, "x", store=store)
    with pytest.raises(tercet.InvalidArgument, match="entries 0 to 5"):
        tercet.replay(both, "r", store=store, until=99)
    with pytest.raises(tercet.InvalidArgument, match="of workflow 'both'"):
        tercet.replay(workflow(broken), "r", store=store)
    with pytest.raises(tercet.StoreError, match=r"missing\.db"):
        tercet.replay(both, "r", store=tmp_path / "missing.db")
    assert not (tmp_path / "missing.db").exists()


def edit(store, statement):
    with contextlib.closing(sqlite3.connect(store)) as database, database:
        database.execute(statement)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda store: Path(store).write_text("my notes\n" * 500), "not a"),
        (lambda store: edit(store, "UPDATE tercet_version SET version = 99"), "newer tercet"),
    ],
)
def test_a_file_that_is_no_store_of_this_version_is_refused_and_untouched(store, spoil, words):
    spoil(store)
    before = Path(store).read_bytes()
    with pytest.raises(tercet.StoreError, match=words) as caught:
        tercet.run(both, 1, store=store)
    assert store in str(caught.value)
    assert (ran, Path(store).read_bytes()) == ([], before)


def test_an_entry_that_was_tampered_with_is_named(store):
    edit(store, "UPDATE tercet_entries SET text = replace(text, ',2,', ',7,') WHERE slot % 8 = 2")
    with pytest.raises(tercet.JournalError, match=r"entry 2 of run 'r'.*checksum"):
        tercet.replay(both, "r", store=store)
