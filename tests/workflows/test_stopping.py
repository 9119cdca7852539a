"""A task that is under way when its run stops, or past its timeout, is not repeated."""

import contextlib
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict

import anyio
import pytest

import tercet
from tercet import Retry, task, workflow
from tercet._engine.run.stepper import Stepper
from tercet.checkpoint import SqliteSaver
from tercet.graph import START, StateGraph
from tests.support.servers import wait_until
from tests.support.waiting import until
from tests.workflows.helpers import calling, echo, reaches

pytestmark = pytest.mark.anyio
word = tercet.Channel("word", str)


def charge(folder: str, error: str = "") -> str:
    """Works until the file `go` exists. Each execution adds a character to the file `begun`."""
    with Path(folder, "begun").open("a") as begun:
        begun.write("x")
    wait_until(Path(folder, "go").exists, "the word to go")
    if error:
        raise ValueError(error)
    return "receipt"


class Till:
    def __init__(self, path):
        self.folder, self._path = str(path), path

    def executions(self):
        begun = self._path / "begun"
        return len(begun.read_text()) if begun.exists() else 0

    def finish(self):
        (self._path / "go").touch()

    def finish_soon(self):
        threading.Timer(0.3, self.finish).start()


@pytest.fixture
def till(tmp_path):
    till = Till(tmp_path)
    yield till
    till.finish()


@pytest.fixture(params=[None, ThreadPoolExecutor, ProcessPoolExecutor])
def executor(request, tmp_path):
    with request.param(1) if request.param else contextlib.nullcontext() as executor:
        yield executor
        Till(tmp_path).finish()


async def resumed(store, main):
    async with tercet.open_engine(store, [main]) as engine:
        with anyio.fail_after(30):
            return await (await engine.get("r")).result()


@pytest.mark.sampled("anyio_backend")
async def test_a_def_task_that_succeeds_after_its_timeout_keeps_its_result(engine, till, executor):
    slow = task(charge, timeout=1 if executor else 0.1, retry=Retry(initial=0), executor=executor)
    run = await engine.start(calling(slow, till.folder))
    await until(till.executions)
    before = till.executions()
    await anyio.sleep(slow.timeout + 0.05)
    till.finish()
    assert (await run.result(), before, till.executions()) == ("receipt", 1, 1)


async def test_an_async_task_that_finishes_despite_its_timeout_keeps_its_result(engine):
    @task(timeout=0.01)
    async def stubborn():
        with anyio.CancelScope(shield=True):
            await anyio.sleep(0.05)
        return "done"

    assert await engine.run(calling(stubborn)) == "done"


@pytest.mark.parametrize("how", ["normally", "exception", "cancellation"])
@pytest.mark.parametrize("options", [{}, {"abandon_on_cancel": True}, {"at_most_once": True}])
@pytest.mark.sampled("anyio_backend")
async def test_leaving_waits_for_a_thread_and_commits_its_result(till, sqlite_url, how, options):
    main = calling(task(charge, **options), till.folder)
    with anyio.CancelScope() as scope, contextlib.suppress(KeyError):
        async with tercet.open_engine(sqlite_url) as engine:
            await engine.start(main, run_id="r")
            await until(till.executions)
            till.finish_soon()
            if how == "exception":
                raise KeyError
            if how == "cancellation":
                scope.cancel()
                await anyio.sleep_forever()
    async with tercet.open_client(sqlite_url) as client:
        assert await (await client.get("r")).status() == "completed"
    assert till.executions() == 1


@pytest.mark.parametrize(
    ("raises", "at_most_once", "status"),
    [(False, False, "completed"), (True, False, "pending"), (True, True, "completed")],
)
async def test_only_an_exception_cuts_an_async_task_short(sqlite_url, raises, at_most_once, status):
    begun = anyio.Event()

    @task(at_most_once=at_most_once)
    async def post():
        begun.set()
        await anyio.sleep(0.1 if status == "completed" else 600)

    with contextlib.suppress(KeyError):
        async with tercet.open_engine(sqlite_url) as engine:
            await engine.start(calling(post), run_id="r")
            await begun.wait()
            if raises:
                raise KeyError
    async with tercet.open_client(sqlite_url) as client:
        assert await (await client.get("r")).status() == status


class Paid(TypedDict):
    receipt: str


async def test_a_cancelled_invoke_waits_for_its_def_node(till, sqlite_url):
    graph = StateGraph(Paid).add_node("pay", lambda state: {"receipt": charge(till.folder)})
    app = graph.add_edge(START, "pay").compile(SqliteSaver(sqlite_url))
    config = {"configurable": {"thread_id": "t"}}
    async with anyio.create_task_group() as group:
        group.start_soon(app.ainvoke, {"receipt": ""}, config)
        await until(till.executions)
        till.finish_soon()
        group.cancel_scope.cancel()
    assert (await app.ainvoke(None, config), till.executions()) == ({"receipt": "receipt"}, 1)


async def outlast_the_grace(url, main, till):
    async with tercet.open_engine(url, lease=1, grace=0) as engine:
        await engine.start(main, run_id="r")
        await until(till.executions)


@pytest.mark.sampled("anyio_backend")
async def test_a_thread_that_outlasts_the_grace_keeps_its_run_past_the_lease(till, store_url):
    main = calling(task(charge, at_most_once=True), till.folder)
    await outlast_the_grace(store_url, main, till)
    async with tercet.open_engine(store_url, [main], lease=1) as rival:
        run = await rival.get("r")
        await anyio.sleep(1.6)
        assert await run.status() == "running"
        till.finish()
        assert (await run.result(), till.executions()) == ("receipt", 1)
        await rival.replay(main, "r")


@pytest.mark.parametrize("error", ["", "declined"])
@pytest.mark.sampled("anyio_backend")
async def test_an_outcome_after_the_engine_has_closed_is_kept(till, sqlite_url, executor, error):
    @workflow
    async def main():
        try:
            return await echo(await task(charge, executor=executor)(till.folder, error))
        except ValueError as caught:
            return str(caught)

    await outlast_the_grace(sqlite_url, main, till)
    till.finish()
    assert (await resumed(sqlite_url, main), till.executions()) == (error or "receipt", 1)


@pytest.mark.parametrize("in_a_workflow", [False, True])
async def test_a_thread_may_call_the_tasks_that_it_needs_to_finish(till, sqlite_url, in_a_workflow):
    @workflow
    async def pass_on(receipt):
        return await echo(receipt)

    outer = task(lambda: (pass_on if in_a_workflow else echo)(charge(till.folder)), name="outer")
    async with tercet.open_engine(sqlite_url) as engine:
        await engine.start(calling(outer), run_id="r")
        await until(till.executions)
        till.finish_soon()
    assert (await resumed(sqlite_url, calling(outer)), till.executions()) == ("receipt", 1)


async def test_what_a_waiting_thread_makes_of_being_stopped_is_not_its_result(till, sqlite_url):
    @task(unload=True)
    def waits():
        try:
            return task(word.receive, name="listen", unload=True)()
        except BaseException:
            return charge(till.folder)

    main = calling(waits)
    async with tercet.open_engine(sqlite_url, [main], idle=0) as engine:
        run = await engine.start(main)
        await until(till.executions)
        await run.send(word, "heard")
        await anyio.sleep(0.1)
        assert await run.status() == "waiting"
        till.finish()
        assert await run.result() == "heard"


async def test_a_run_that_is_held_keeps_what_a_sibling_thread_does(engine, till):
    broken = True

    async def slip():
        await word.receive()
        if broken:
            threading.Thread(target=print).start()

    @workflow
    async def main():
        return await tercet.gather(task(charge)(till.folder), slip())

    run = await engine.start(main)
    await until(till.executions)
    await run.send(word, "slip")
    await anyio.sleep(0.1)
    assert await run.status() == "running"
    till.finish()
    await reaches(run, "held")
    broken = False
    await run.retry()
    assert (await run.result(), till.executions()) == (["receipt", None], 1)


SCRIPT = """
import signal, sys, tercet
signal.signal(signal.SIGINT, signal.default_int_handler)
from tests.workflows.helpers import calling
from tests.workflows.test_stopping import charge
folder, store, backend = sys.argv[1:]
tercet.run(calling(tercet.task(charge), folder), store=store, run_id="r", backend=backend)
"""


@pytest.mark.parametrize("presses", [1, 2])
@pytest.mark.sampled("anyio_backend")
async def test_ctrl_c_waits_for_a_thread_and_a_second_does_not(
    till, sqlite_url, anyio_backend, presses
):
    command = [sys.executable, "-c", SCRIPT, till.folder, sqlite_url, anyio_backend]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stderr=subprocess.PIPE, text=True) as process:
        await until(till.executions)
        process.send_signal(signal.SIGINT)
        assert "before stopping: charge" in process.stderr.readline()
        pressed = time.monotonic()
        if presses == 1:
            till.finish()
        else:
            # As a person would. asyncio raises the second in whatever is running, even in itself.
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        assert time.monotonic() - pressed < 15
    async with tercet.open_client(sqlite_url) as client:
        status = await (await client.get("r")).status()
    assert status == ("completed" if presses == 1 else "pending")


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_a_task_that_returns_as_its_engine_stops_is_not_repeated(tmp_path, monkeypatch, backend):
    ran, gates, detach = [], [], Stepper.detach_bodies

    @tercet.task
    async def reserve():
        gates.append(anyio.Event())
        ran.append("reserve")
        if len(ran) == 1:
            await gates[0].wait()
        return len(ran)

    @tercet.workflow
    async def order():
        return await reserve()

    def wake_first(stepper):
        gates[0].set()
        return detach(stepper)

    async def main():
        async with tercet.open_engine(tmp_path / "runs.db", grace=0) as engine:
            await engine.start(order, run_id="it")
            while not ran:
                await anyio.sleep(0.001)
        async with tercet.open_engine(tmp_path / "runs.db", workflows=[order]) as engine:
            return await (await engine.get("it")).result()

    monkeypatch.setattr(Stepper, "detach_bodies", wake_first)
    assert (anyio.run(main, backend=backend), ran) == (1, ["reserve"])
