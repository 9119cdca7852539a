"""A kill around a cancellation neither starts cancelled work again, nor loses the clean-up."""

import itertools

import pytest

from tests.support.processes import Script

PRELUDE = """
import sys, anyio, tercet
from tercet import task, workflow
from tercet.stores import open_store
from tests.support.waiting import until

how, kind, backend = sys.argv[1:]
store = open_store("store.db")

@task
async def do(what):
    mark(what)
    if what == "charge" and (how == "start" or kind not in ("shielded", "detached")):
        await anyio.sleep_forever()
"""

BODIES = f"""{PRELUDE}
async def hold():
    await do("reserve")
    try:
        await (do("charge") if kind == "charging" else tercet.wait_any("approval"))
        await do("ship")
    finally:
        with anyio.CancelScope(shield=True):
            await do("release")
            await do("notify")

async def nested():
    await task(hold)()

async def calling():
    await workflow(nested)()

def thread():
    tercet.from_thread(task(hold))

async def branches():
    await tercet.gather(tercet.wait_any("other"), hold())

other = "trio" if backend == "asyncio" else "asyncio"
body = task(globals().get(kind, hold), backend=other if kind == "other loop" else None)

@workflow
async def main():
    await body()

def write_and_mark(*args, write=store.write, **kwargs):
    refusals = write(*args, **kwargs)
    mark("commit")
    return refusals

async def serve():
    async with tercet.open_engine(store) as engine:
        run = await engine.start(main, run_id="r")
        if how == "start":
            if kind == "charging":
                await until(lambda: "charge" in open("marks.txt").read())
            else:
                await run.wait_idle()
            store.write = write_and_mark
            await run.cancel()
        await until(lambda: store.get(["r"])["r"].status == "cancelled")
        mark("ended")

anyio.run(serve, backend=backend)
"""


@pytest.mark.parametrize("backend", [pytest.param("trio", marks=pytest.mark.slow), "asyncio"])
def test_a_task_goes_on_with_the_clean_up_that_a_kill_cut_short(tmp_path, backend):
    app = Script(tmp_path, BODIES)
    app.crash("start", "charging", backend, at="release")
    app.run("resume", "charging", backend)
    marks = [each for each in app.marks if each != "commit"]
    assert marks == ["reserve", "charge", "release", "release", "notify", "ended"]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["trio", "asyncio"])
@pytest.mark.parametrize(
    "kind", ["wait", "charging", "nested", "calling", "branches", "other loop", "thread"]
)
@pytest.mark.sampled("backend")
def test_a_task_cleans_up_once_after_a_kill_at_any_commit(tmp_path, kind, backend):
    expected = ["reserve", *["charge"] * (kind == "charging"), "release", "notify", "ended"]
    # The first commit is the request, which the run has yet to act on.
    for commits in itertools.count(2):
        (folder := tmp_path / str(commits)).mkdir()
        app = Script(folder, BODIES)
        app.run("start", kind, backend, check=False, SCRIPT_DIES_AT=f"{commits} commit")
        if "ended" in app.marks:
            break
        app.run("resume", kind, backend)
        assert [each for each in app.marks if each != "commit"] == expected, commits
    assert commits > 5


CHILDREN = f"""{PRELUDE}
@workflow
async def child():
    await do("charge")

@workflow
async def middle():
    await (await tercet.spawn(child)).result()

@workflow
async def main():
    started = await tercet.spawn(middle if kind == "deep" else child, detach=kind == "detached")
    try:
        await started.result()
    finally:
        with anyio.CancelScope(shield=True):
            await do("release")
            if kind == "shielded":
                await started.result()

async def serve():
    if how == "start":
        async with tercet.open_engine(store) as engine:
            await engine.run(main, run_id="r")
    async with tercet.open_client(store) as client:
        await (await client.get("r")).cancel()
    # With room for one run, the child is claimed first, and must not keep its parent out.
    async with tercet.open_engine(store, [main], max_runs=1):
        await until(lambda: not store.runs(statuses=["pending", "running", "waiting"]))
    print(store.runs()[0].status)

anyio.run(serve, backend=backend)
"""


@pytest.mark.parametrize(
    ("kind", "status"),
    [
        ("deep", "cancelled"),
        pytest.param("plain", "cancelled", marks=pytest.mark.slow),
        pytest.param("shielded", "completed", marks=pytest.mark.slow),
        pytest.param("detached", "completed", marks=pytest.mark.slow),
    ],
)
def test_a_childs_task_starts_again_only_if_its_parent_spares_it(tmp_path, kind, status):
    app = Script(tmp_path, CHILDREN)
    app.crash("start", kind, "trio", at="charge")
    assert app.run("cancel", kind, "trio").out == status
    assert sorted(app.marks) == ["charge"] * (1 + (status == "completed")) + ["release"]
