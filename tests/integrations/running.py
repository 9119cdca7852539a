"""Ways to run an agent, and to run it again."""

from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from click.testing import CliRunner

import tercet
from tercet._cli import main
from tests.support.model_server import Reply
from tests.support.waiting import emits, until


def echo(request):
    return Reply(" ".join(request.results))


def drive(workflow, steer, backend="trio", store=":memory:"):
    """Start a workflow, or find its run, and return what `steer` makes of the run."""

    async def go():
        async with tercet.open_engine(store, [workflow]) as engine:
            return await steer(await engine.start(workflow, run_id="r"))

    return anyio.run(go, backend=backend)


def on_two_loops_at_once(workflow, times=4):
    """The results of running a workflow again and again, under trio and under asyncio."""

    async def go():
        async with tercet.open_engine(":memory:") as engine:
            return [await engine.run(workflow) for _ in range(times)]

    with ThreadPoolExecutor() as threads:
        runs = [threads.submit(anyio.run, go, backend=each) for each in ("trio", "asyncio")]
    return [result for each in runs for result in each.result()]


async def outcome(run):
    return await run.result(), await emits(run)


async def questions(run):
    """The questions that the run stops at, if any. It may first wait to retry a call."""

    async def has_stopped():
        return await run.wait_idle() != "waiting" or await run.questions()

    await until(has_stopped)
    return await run.questions()


def cli(store, *args):
    ended = CliRunner().invoke(main, [*args, "--store", store])
    assert ended.exit_code == 0, ended.output
    return ended.output


def twice(call):
    """Run `call` in a task whose body then runs again, and return both results."""
    results = []

    @tercet.task(retry=tercet.Retry(attempts=2, initial=0, on=ConnectionError))
    async def body():
        results.append(await call())
        if len(results) == 1:
            raise ConnectionError

    @tercet.workflow
    async def shop():
        await body()

    tercet.run(shop)
    return results


def retried(server, agent, **options):
    """The agent's result, in a run that the server fails once and that is then retried."""
    results = []

    @tercet.workflow
    async def shop():
        results.append(await agent.run("hello", **options))

    async def steer(run):
        with pytest.raises(Exception, match="scripted status 400"):
            await run.result()
        await run.retry()
        await run.result()

    drive(shop, steer)
    return results[-1]
