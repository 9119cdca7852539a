"""`run.retry()` repeats what failed, and nothing that succeeded."""

import anyio
import pytest
import trio

import tercet
from tercet import Retry, task, workflow
from tests.support.waiting import until
from tests.workflows.helpers import calling, echo

pytestmark = pytest.mark.anyio


class Service:
    """Tasks that fail while it is down."""

    def __init__(self):
        self.down = True
        self.log = []
        self.keys = set()
        self.fine = task(lambda name: self.log.append(name) or name, name="fine")
        self.flaky = task(self._flaky)

    async def _flaky(self, name):
        self.log.append(name)
        self.keys.add((name, tercet.info().idempotency_key))
        if self.down:
            raise ConnectionError(name)
        return name

    async def mended(self, engine, main, failure=ConnectionError):
        """Fail, retry in vain, mend, retry. Gives the result, and the tasks of the last part."""
        run = await engine.start(main)
        for still_down in True, False:
            with pytest.raises(failure):
                await run.result()
            assert await run.status() == "failed"
            self.down = still_down
            self.log.clear()
            await run.retry()
        result = await run.result()
        assert (await engine.replay(main, run.id)).result == result
        assert len(self.keys) == len(dict(self.keys))
        return result, sorted(self.log)


@pytest.fixture
def service():
    return Service()


async def test_the_failed_task_is_repeated_with_its_key_and_fresh_attempts(fast, service):
    @workflow
    async def main():
        flaky = service.flaky.options(retry=Retry(attempts=2))
        return await service.fine("a"), await flaky("b"), await service.fine("c")

    assert await service.mended(fast, main) == (("a", "b", "c"), ["b", "c"])


@pytest.mark.parametrize("shape", ["t", "tt", "tw", "twt", "twtw"])
async def test_a_failure_deep_in_tasks_and_workflows_is_repeated_alone(engine, service, shape):
    def wrapped(inner, letter, depth):
        async def level(name):
            await service.fine(f"before {depth}")
            return await inner(name)

        return (task if letter == "t" else workflow)(level, name=f"level {depth}")

    call = service.flaky
    for depth, letter in enumerate(reversed(shape)):
        call = wrapped(call, letter, depth)
    assert await service.mended(engine, calling(call, "b")) == ("b", ["b"])


@pytest.mark.parametrize("group", ["gather", "nursery"])
async def test_every_branch_that_failed_is_repeated_and_none_that_finished(engine, service, group):
    @task
    async def through(name):
        try:
            return await service.flaky(name)
        except ConnectionError:
            failures.append(name)
            with anyio.CancelScope(shield=True):
                await until(lambda: len(failures) % 2 == 0)
            raise

    @workflow
    async def main():
        done = trio.Event()

        async def first():
            await service.fine("a")
            done.set()

        async def later(name):
            await done.wait()
            await through(name)

        if group == "gather":
            await tercet.gather(first(), later("b"), later("c"))
            return
        async with trio.open_nursery() as nursery:
            nursery.start_soon(first)
            nursery.start_soon(later, "b")
            nursery.start_soon(later, "c")

    failures = []
    failure = ConnectionError if group == "gather" else ExceptionGroup
    assert await service.mended(engine, main, failure) == (None, ["b", "c"])


async def test_a_sibling_that_the_failure_cancelled_runs_again(engine, service):
    @task
    async def patient():
        await until(lambda: not service.down)
        return "patient"

    @workflow
    async def main():
        return await tercet.gather(patient(), service.flaky("b"))

    assert await service.mended(engine, main) == (["patient", "b"], ["b"])


async def test_a_failure_that_the_workflow_wraps_in_its_own_error_is_repeated(engine, service):
    @workflow
    async def main():
        await service.fine("a")
        try:
            return await service.flaky("b")
        except ConnectionError as error:
            raise LookupError("no stock") from error

    assert await service.mended(engine, main, LookupError) == ("b", ["b"])


async def test_a_bug_in_the_workflow_is_retried_without_repeating_a_task(engine, service):
    @workflow
    async def main():
        name = await service.fine("a")
        return name, 1 / (not service.down)

    assert await service.mended(engine, main, ZeroDivisionError) == (("a", 1), [])


async def test_a_message_read_before_the_failure_is_not_needed_again(engine, service):
    @workflow
    async def main():
        await tercet.send("go", "b")
        (name,) = await tercet.wait_for("go")
        return await service.flaky(name)

    assert await service.mended(engine, main) == ("b", ["b"])


async def test_a_failure_that_led_to_other_tasks_is_refused_and_names_fork(engine, service):
    @workflow
    async def main():
        try:
            await service.flaky("b")
        finally:
            await service.fine("undo")

    run = await engine.start(main)
    assert await run.wait_idle() == "failed"
    with pytest.raises(tercet.UsageError, match=r"fine\('undo'\).*fork"):
        await run.retry()
    assert await run.status() == "failed"


async def test_only_a_held_or_failed_run_can_be_retried(engine):
    run = await engine.start(calling(echo, 1))
    await run.result()
    with pytest.raises(tercet.UsageError, match="is completed"):
        await run.retry()
