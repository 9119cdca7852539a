import os
import signal
import threading
import traceback
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import anyio
import attrs
import pytest
import trio

import tercet
from tercet import Retry, task, workflow
from tercet._engine.executors.unix_transport import SocketTransport
from tercet.testing import open_test_engine
from tests.fleet.workers import Workers
from tests.support.processes import Script
from tests.support.servers import wait_until
from tests.support.waiting import emits, until

pytestmark = pytest.mark.anyio

#: Cannot be pickled, so the tasks that use it must travel by name.
LOCK = threading.Lock()


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__(f"code {code}")
        self.code = code


@pytest.fixture(params=["threads", "pool", "dask"])
def any_executor(request):
    if request.param == "threads":
        with ThreadPoolExecutor(1) as threads:
            yield threads
    else:
        yield request.getfixturevalue(request.param)


def calling(step, **options):
    placed = step.options(**options)

    @workflow
    async def call(*arguments):
        return await placed(*arguments)

    return call


async def run_one(step, *arguments, **options):
    async with tercet.open_engine(":memory:") as engine:
        return await engine.run(calling(step, **options), *arguments)


def whereabouts():
    with LOCK:
        return os.getpid(), threading.get_ident()


@task
def flaky(limit):
    info = tercet.info()
    tercet.emit([info.attempt, info.idempotency_key, tercet.random().random()])
    with LOCK:
        if info.attempt < limit:
            raise Declined(code=info.attempt)
    return info.run_id, whereabouts()


@pytest.mark.parametrize("anyio_backend", ["trio", "asyncio"])
async def test_retries_info_and_emits_work_elsewhere_as_they_do_here(any_executor, anyio_backend):
    retry = Retry(3, initial=0, on=Declined)
    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(calling(flaky, executor=any_executor, retry=retry), 3)
        run_id, where = await run.result()
        async with run.stream() as events:
            said = [event async for event in events if event.kind == "emit"]
    assert run_id == run.id and where != whereabouts()
    assert [(e.task, e.attempt, e.data[0]) for e in said] == [("flaky", n, n) for n in (1, 2, 3)]
    assert len({tuple(event.data[1:]) for event in said}) == 1


async def test_an_error_keeps_its_class_attributes_and_traceback(any_executor):
    with pytest.raises(Declined) as caught:
        await run_one(flaky, 5, executor=any_executor)
    assert caught.value.code == 1
    assert "raise Declined(code=info.attempt)" in "".join(traceback.format_exception(caught.value))


async def test_a_result_that_cannot_be_stored_fails_at_once(any_executor):
    @task(executor=any_executor, retry=Retry(3, initial=60))
    def leak():
        return threading.Lock()

    with pytest.raises(tercet.CodecError, match=r"task 'leak'.*lock"):
        await run_one(leak)


async def test_local_classes_and_registered_types_go_there_and_back(executor):
    @attrs.frozen
    class Share:
        part: Fraction

    class Opaque:
        def __init__(self, n):
            self.n = n

    tercet.register_type(Opaque, lambda each: each.n, Opaque)

    @task(executor=executor)
    async def halve(share):
        return Share(share.part / 2), Opaque(7)

    share, opaque = await run_one(halve, Share(Fraction(1, 3)))
    assert (share, type(opaque), opaque.n) == (Share(Fraction(1, 6)), Opaque, 7)


async def test_emits_arrive_in_order_while_the_task_runs(any_executor, tmp_path):
    @task(executor=any_executor)
    def count(path):
        for n in range(300):
            tercet.emit(n)
        wait_until(Path(path).exists, "the reader")
        tercet.emit("x" * 300_000)

    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(calling(count), str(tmp_path / "seen"))
        async with run.stream() as events:
            async for event in events:
                if event.data == 299:
                    (tmp_path / "seen").touch()
        assert await emits(run) == [*range(300), "x" * 300_000]


@task
async def linger(name):
    tercet.emit(f"{name} began")
    try:
        await anyio.sleep_forever()
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.sleep(0.05)
        tercet.emit(f"{name} cleaned up")


async def first_emit(run):
    async with run.stream() as events:
        async for event in events:
            if event.kind == "emit":
                return event.data


async def test_cancelling_waits_for_the_body_and_queued_work_never_begins(any_executor):
    placed = linger.options(executor=any_executor)

    @workflow
    async def both():
        try:
            await tercet.gather(placed("task"), placed("task"))
        finally:
            tercet.emit("scope exited")

    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(both)
        await first_emit(run)
        await run.cancel()
        assert await emits(run) == ["task began", "task cleaned up", "scope exited"]
        # The executor's one place is free again.
        await engine.run(calling(flaky, executor=any_executor), 1)


async def test_work_that_was_cancelled_in_a_pools_queue_does_not_begin_once_its_engine_is_gone(
    pool, tmp_path
):
    gate, effect = tmp_path / "gate", tmp_path / "effect"
    blocker = pool.submit(wait_until, gate.exists, "the test")
    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(calling(task(Path.touch), executor=pool), effect)
        # Such work has left the part of the queue from which a pool can take it back.
        await until(lambda: sum(w.future.running() for w in pool._pending_work_items.values()) == 2)
        await run.cancel()
        assert await run.wait_idle() == "cancelled"
    gate.touch()
    assert blocker.result() and not pool.submit(effect.exists).result()


async def test_a_def_task_that_is_cancelled_keeps_the_result_that_it_reaches(executor, tmp_path):
    @task(executor=executor)
    def stubborn():
        tercet.emit("began")
        wait_until((tmp_path / "go").exists, "the test")
        return "finished"

    @workflow
    async def impatient():
        async with trio.open_nursery() as nursery:

            async def interrupt():
                await tercet.wait_for("stop")
                nursery.cancel_scope.cancel()
                tercet.emit("cancelled")

            nursery.start_soon(interrupt)
            result = await stubborn()
        return result

    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(impatient)
        await first_emit(run)
        await run.send("stop", None)
        async with run.stream() as events:
            async for event in events:
                if event.data == "cancelled":
                    (tmp_path / "go").touch()
        assert await run.result() == "finished"


async def test_a_timeout_stops_the_body(any_executor):
    with pytest.raises(tercet.TaskTimeout):
        await run_one(linger, "slow", executor=any_executor, timeout=0.2)
    await run_one(flaky, 1, executor=any_executor)


async def test_leaving_the_engine_stops_the_body_and_the_run_goes_on_later(executor, sqlite_url):
    call = calling(linger, executor=executor)
    async with tercet.open_engine(sqlite_url, grace=0) as engine:
        await first_emit(await engine.start(call, "first", run_id="run"))
    await run_one(flaky, 1, executor=executor)
    async with open_test_engine(sqlite_url, [call], stand_ins={"linger": str.upper}) as engine:
        assert await (await engine.get("run")).result() == "FIRST"


@pytest.mark.parametrize("style", ["async", "def"])
async def test_durable_calls_work_in_threads_and_are_refused_in_processes(any_executor, style):
    @task
    async def inner():
        return 7

    async def outer_async():
        return await inner()

    def outer_def():
        return inner()

    outer = task(outer_async if style == "async" else outer_def, executor=any_executor)
    if isinstance(any_executor, ThreadPoolExecutor):
        assert await run_one(outer) == 7
    else:
        with pytest.raises(tercet.UsageError, match=r"durable call \(task inner\).*tercet.spawn"):
            await run_one(outer)


async def test_what_cannot_be_shipped_gets_a_clear_error(pool):
    lock = threading.Lock()

    @task(executor=pool)
    def locked():
        return lock.locked()

    with pytest.raises(tercet.UsageError, match=r"task 'locked' cannot be sent.*lock.*module"):
        await run_one(locked)
    for wrong in "dask", ProcessPoolExecutor:
        with pytest.raises(tercet.InvalidArgument, match="executor takes"):
            flaky.options(executor=wrong)
    with pytest.raises(tercet.InvalidArgument, match="must return an executor; got 5"):
        await run_one(flaky, 1, executor=lambda: 5)


async def test_an_executor_on_another_machine_brings_emits_with_the_result(pool):
    class Distant(Executor):
        def submit(self, work):
            return pool.submit(attrs.evolve(work, transport=SocketTransport("/no/such/socket")))

    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(calling(flaky, executor=Distant(), retry=Retry(initial=0)), 2)
        assert [each[0] for each in await emits(run)] == [1, 2]


async def test_dask_honours_resource_requests(dask, cluster):
    await run_one(flaky, 1, executor=dask.get_executor(resources={"GPU": 1}))
    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(
            calling(flaky, executor=dask.get_executor(resources={"GPU": 2})), 1
        )
        tasks = cluster.scheduler.tasks
        await until(lambda: [each.state for each in list(tasks.values())] == ["no-worker"])
        await run.cancel()
        assert await run.wait_idle() == "cancelled"
        await until(lambda: not tasks)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_an_asynchronous_dask_client_can_share_the_engines_loop(cluster, anyio_backend):
    from distributed import Client

    async with Client(cluster.scheduler_address, asynchronous=True, set_as_default=False) as client:
        _, (pid, _) = await run_one(flaky, 1, executor=client)
    assert pid != os.getpid()
    with pytest.raises(RuntimeError, match="Dask client is closed"):
        await run_one(flaky, 1, executor=client)


async def test_a_dask_client_goes_on_working_with_a_scheduler_that_has_restarted(dask, cluster):
    await run_one(flaky, 1, executor=dask)
    before = dask.scheduler_comm

    def forget_the_client():
        cluster.scheduler.unsubscribe_topic(f"tercet-{dask.id}", dask.id)
        cluster.scheduler.client_comms[dask.id].abort()

    cluster.loop.add_callback(forget_the_client)
    await until(lambda: dask.scheduler_comm not in (None, before) and dask.status == "running")
    await run_one(flaky, 1, executor=dask, timeout=20)


@task
def die_once(path):
    with open(path, "a") as file:
        print("ran", file=file)
    if Path(path).read_text() == "ran\n":
        os.kill(os.getpid(), signal.SIGKILL)
    return tercet.info().attempt


async def test_when_a_dask_worker_dies_a_task_runs_again_unless_at_most_once(dask, tmp_path):
    assert await run_one(die_once, str(tmp_path / "any"), executor=dask) == 1
    with pytest.raises(tercet.TaskInterrupted, match="lost the worker"):
        await run_one(die_once, str(tmp_path / "once"), executor=dask, at_most_once=True)
    assert (tmp_path / "once").read_text() == "ran\n"


SCRIPT = """
    import concurrent.futures, dataclasses, multiprocessing, os, signal, sys, time
    import anyio, tercet

    def new_pool():
        if multiprocessing.parent_process() is None:
            mark("new pool")
        context = multiprocessing.get_context(sys.argv[1])
        return concurrent.futures.ProcessPoolExecutor(1, mp_context=context)

    @dataclasses.dataclass
    class Point:
        x: int

    class Odd(Exception):
        pass

    @tercet.task(executor=new_pool, retry=tercet.Retry(initial=0, on=RuntimeError))
    async def halve(point: "Point") -> "Point":
        if tercet.info().attempt == 1 and point.x == 8:
            os.kill(os.getpid(), signal.SIGKILL)
        if point.x % 2:
            raise Odd(point)
        return Point(point.x // 2)

    @tercet.workflow
    async def child(point: "Point"):
        try:
            await halve(point)
        except Odd as error:
            return error.args[0]

    @tercet.workflow
    async def main():
        point = await halve(await halve(Point(8)))
        try:
            await halve(await halve(point))
        except Odd:
            return await (await tercet.spawn(child, Point(3), executor=new_pool)).result()

    if __name__ == "__main__":
        print(tercet.run(main) == Point(3))
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_scripts_code_runs_on_a_pool_that_is_made_again_when_it_breaks(tmp_path, method):
    app = Script(tmp_path, SCRIPT)
    _, out, err = app.run(method)
    assert out == "True"
    [warning] = err.splitlines()
    assert "failed in attempt 1, and is tried again in 0.0 s: BrokenProcessPool" in warning
    assert app.marks == ["new pool"] * 2


POOLED = """
    import concurrent.futures, multiprocessing, os, time
    import tercet

    def new_pool():
        return concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    @tercet.task(executor=new_pool)
    def heavy():
        mark("pool", os.getpid())
        mark("begun")
        time.sleep(60)

    @tercet.workflow
    async def job():
        return await heavy()
"""


async def test_a_sigterm_that_ends_a_workers_pool_too_hands_the_task_over(tmp_path, sqlite_url):
    workers = Workers(tmp_path, sqlite_url, Script(tmp_path, POOLED).path)
    async with tercet.open_client(sqlite_url) as client:
        run = await client.start("job")
        with workers.start("--grace", 600) as worker:
            worker.wait_for("begun")
            for pid in int(workers.marks("pool")[0][0]), worker.popen.pid:
                os.kill(pid, signal.SIGTERM)
            assert worker.wait().code == 0
        assert await run.status() == "pending"
