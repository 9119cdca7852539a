"""`@task`, option by option."""

import asyncio
import contextvars
import dataclasses
import functools
import threading
import traceback
from datetime import timedelta

import anyio
import pytest
import sniffio
import trio

import tercet
from tercet import Retry, task, workflow
from tests.support.waiting import until
from tests.workflows.helpers import calling, echo

pytestmark = pytest.mark.anyio
kinds = pytest.mark.parametrize("kind", ["async", "def"])


def task_of(kind, function, **options):
    """A task with this blocking body, as a `def` or as an `async def`."""

    @functools.wraps(function)
    async def awaitable(*args, **kwargs):
        return function(*args, **kwargs)

    return task(function if kind == "def" else awaitable, **options)


@kinds
async def test_a_body_runs_in_its_place_with_the_variables_of_whoever_opened_the_engine(kind):
    client = contextvars.ContextVar("client")
    here = threading.get_ident()
    look = task_of(kind, lambda: (client.get(), threading.get_ident() == here))
    client.set("injected")
    async with tercet.open_engine(":memory:") as engine:
        client.set("too late")
        assert await engine.run(calling(look)) == ("injected", kind == "async")


@kinds
async def test_outside_any_run_a_task_just_runs_its_body(kind):
    thing = object()
    assert await task_of(kind, lambda a, *, b: (a, b))(thing, b=2) == (thing, 2)
    with pytest.raises(ZeroDivisionError):
        await task_of(kind, lambda: 1 / 0)()


async def test_in_a_def_task_a_call_blocks_and_gives_the_value(engine):
    @task
    def double(number):
        return 2 * number

    @task
    def outer(number):
        return double(number) + echo(1)

    assert await outer(1) == await engine.run(calling(outer, 1)) == 3


async def test_def_tasks_that_block_get_a_thread_each(engine):
    everyone = threading.Barrier(40)

    @task
    def meet():
        return everyone.wait(timeout=30)

    @workflow
    async def main():
        return await tercet.gather(*(meet() for _ in range(40)))

    assert sorted(await engine.run(main)) == list(range(40))


async def test_a_def_task_that_gets_no_thread_fails_and_does_not_run_later(engine, monkeypatch):
    ran = []

    def refuse(*args):
        monkeypatch.undo()
        raise RuntimeError("can't start new thread")

    @task(retry=tercet.Retry(attempts=2, initial=0))
    def work():
        ran.append(tercet.info().attempt)

    @workflow
    async def main():
        await work()

    monkeypatch.setattr("tercet._engine.aio.thread_pool.start_thread_soon", refuse)
    await engine.run(main)
    assert ran == [2]


async def test_def_tasks_that_call_def_tasks_do_not_run_out_of_threads():
    @task
    def nest(depth):
        return depth and nest(depth - 1) + 1

    @workflow
    async def main():
        return await tercet.gather(nest(4), nest(5), nest(6))

    async with tercet.open_engine(":memory:", max_threads=2) as engine:
        assert await engine.run(main) == [4, 5, 6]


@kinds
async def test_a_task_and_its_caller_cannot_change_each_others_values(engine, kind):
    kept = [0]

    def meddle(items):
        items.append("task")
        return kept

    @workflow
    async def main():
        mine = ["mine"]
        (await task_of(kind, meddle)(mine)).append("workflow")
        return mine

    assert (await engine.run(main), kept) == (["mine"], [0])


async def test_a_method_a_partial_and_a_callable_object_can_be_tasks(engine):
    class Shop:
        @task(check_args=False)
        async def price(self, count):
            return 3 * count

        async def __call__(self, count):
            return 5 * count

    async def times(factor, count):
        return factor * count

    @workflow
    async def main():
        calls = [
            Shop().price,
            task(Shop()),
            task(Shop().__call__),
            task(functools.partial(times, 7)),
        ]
        return [await call(2) for call in calls]

    assert await engine.run(main) == [6, 10, 10, 14]


async def test_an_async_function_behind_a_plain_decorator_is_awaited(engine):
    def traced(function):
        @functools.wraps(function)
        def wrapper(*args):
            return function(*args)

        return wrapper

    @task
    @traced
    async def fetch(url: str) -> str:
        await anyio.sleep(0)
        return url.upper()

    assert await fetch("a") == await engine.run(calling(fetch, "a")) == "A"


async def test_a_class_that_only_the_hints_name_passes_in_and_out(engine):
    @dataclasses.dataclass
    class Item:
        count: int

    @task
    async def grow(item: Item) -> Item:
        return Item(item.count + 1)

    @workflow
    async def main(item: Item) -> Item:
        return await grow(await grow(item))

    assert await engine.run(main, Item(1)) == Item(3)


@kinds
async def test_retries_back_off_and_keep_one_idempotency_key(fast, kind):
    seen = []

    def flaky():
        seen.append((tercet.info(), tercet.now(), tercet.uuid4()))
        raise ConnectionError(len(seen))

    retry = Retry(attempts=5, initial=timedelta(minutes=1), factor=3, max_delay=600, jitter=False)
    with pytest.raises(ConnectionError, match="5"):
        await fast.run(calling(task_of(kind, flaky, retry=retry)))
    infos, times, ids = zip(*seen, strict=True)
    assert [info.attempt for info in infos] == [1, 2, 3, 4, 5]
    assert len({info.idempotency_key for info in infos}) == len(set(ids)) == 1
    assert [(time - times[0]) // timedelta(minutes=1) for time in times] == [0, 1, 4, 13, 23]


@pytest.mark.parametrize("on", [KeyError, (OSError, KeyError), lambda e: e.args == ("again",)])
async def test_only_the_chosen_errors_are_retried(fast, on):
    errors = [KeyError("again"), ValueError("final"), KeyError("again")]

    @task(retry=Retry(attempts=9, on=on))
    async def flaky():
        raise errors.pop(0)

    with pytest.raises(ValueError, match="final"):
        await fast.run(calling(flaky))
    assert len(errors) == 1


async def test_a_timeout_around_a_call_ends_its_wait_for_a_retry(fast):
    attempts = []

    @task(retry=Retry(attempts=9, initial=3600, max_delay=3600, jitter=False))
    async def flaky():
        attempts.append(1)
        raise OSError

    @workflow
    async def main():
        with trio.move_on_after(5400):
            await flaky()
        await trio.sleep(86400)

    await fast.run(main)
    assert len(attempts) == 2


async def test_each_call_and_each_run_has_its_own_idempotency_key(engine):
    @task
    async def key():
        return tercet.info().idempotency_key

    @task
    async def nested():
        return [tercet.info().idempotency_key, await key(), await key()]

    @workflow
    async def main():
        return [await key(), *await tercet.gather(key(), key()), *await nested(), *await nested()]

    assert len({*await engine.run(main), *await engine.run(main)}) == 18


async def test_a_timeout_cancels_an_attempt_and_counts_as_a_failure(fast):
    ended = []

    @task(timeout=0.01, retry=Retry(attempts=2))
    async def hang():
        try:
            await anyio.sleep_forever()
        finally:
            ended.append(tercet.info().attempt)

    with pytest.raises(tercet.TaskTimeout, match=r"'hang'.*0\.01 s") as caught:
        await fast.run(calling(hang))
    assert isinstance(caught.value, TimeoutError)
    assert ended == [1, 2]


async def test_a_def_task_that_times_out_can_be_abandoned(engine):
    release = threading.Event()
    hang = task(lambda: release.wait(30), timeout=0.01, abandon_on_cancel=True)
    with pytest.raises(tercet.TaskTimeout):
        await engine.run(calling(hang))
    release.set()


async def test_waiting_for_a_thread_does_not_count_toward_the_timeout():
    started, release = threading.Event(), threading.Event()

    @task
    def slow():
        started.set()
        release.wait(30)

    async with tercet.open_engine(":memory:", max_threads=1) as engine:
        await engine.start(calling(slow))
        await until(started.is_set)
        run = await engine.start(calling(task(lambda: "in time", timeout=0.3)))
        await anyio.sleep(0.35)
        release.set()
        assert await run.result() == "in time"


stop = tercet.Channel("stop", bool)


def stoppable(call, log):
    @workflow
    async def main():
        async def work():
            log.append(await call())

        async with trio.open_nursery() as nursery:
            nursery.start_soon(work)
            await stop.receive()
            nursery.cancel_scope.cancel()
            log.append("cancelled")
        log.append("scope left")

    return main


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
async def test_a_cancelled_scope_is_left_only_once_the_task_has_ended(engine, backend):
    log = []

    @task(backend=backend)
    async def hang():
        try:
            log.append("started")
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.02)
            log.append("ended")

    run = await engine.start(stoppable(hang, log))
    await until(lambda: log)
    await run.send(stop, True)
    await run.result()
    assert log == ["started", "cancelled", "ended", "scope left"]


@pytest.mark.parametrize("abandon", [False, True])
async def test_a_cancelled_def_task_keeps_its_result_unless_it_is_abandoned(engine, abandon):
    log, release = [], threading.Event()

    @task(abandon_on_cancel=abandon)
    def slow():
        log.append("started")
        release.wait(30)
        return "result"

    run = await engine.start(stoppable(slow, log))
    await until(lambda: log)
    await run.send(stop, True)
    await until(lambda: ("scope left" if abandon else "cancelled") in log)
    release.set()
    await run.result()
    assert log == ["started", "cancelled", *["result"] * (not abandon), "scope left"]


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
async def test_a_task_gets_the_backend_that_it_asks_for(engine, backend):
    @task(backend=backend)
    async def native(fail):
        await (trio if backend == "trio" else asyncio).sleep(0.001)
        if fail:
            raise KeyError(backend)
        return sniffio.current_async_library(), tercet.info().attempt, await echo("nested")

    assert await engine.run(calling(native, False)) == (backend, 1, "nested")
    with pytest.raises(KeyError, match=backend):
        await engine.run(calling(native, True))
    with pytest.raises(tercet.TaskTimeout):
        await engine.run(calling(task(anyio.sleep_forever, backend=backend, timeout=0.01)))


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
async def test_a_task_gets_its_backend_outside_any_run_too(backend):
    @task(backend=backend)
    async def native():
        await (trio if backend == "trio" else asyncio).sleep(0.001)
        return sniffio.current_async_library()

    assert await native() == backend


def test_a_task_that_needs_asyncio_under_trio_is_told_of_the_backend_option():
    @task(retry=Retry(attempts=1))
    async def native():
        await asyncio.sleep(0.001)

    with pytest.raises(RuntimeError) as caught:
        tercet.run(calling(native), store=":memory:")
    assert "@task(backend='asyncio')" in "".join(caught.value.__notes__)


async def test_a_stray_asyncio_cancellation_in_a_task_is_a_failure_and_cancels_no_caller(engine):
    @task(backend="asyncio")
    async def careless():
        future = asyncio.get_running_loop().create_future()
        future.cancel()
        await future

    with pytest.raises(tercet.TaskFailed, match="CancelledError"):
        await engine.run(calling(careless))
    assert await engine.run(calling(echo, 1)) == 1


@kinds
@pytest.mark.parametrize("error", [SystemExit(3), GeneratorExit(), StopIteration(), MemoryError()])
async def test_no_exception_of_a_task_harms_the_engine(engine, kind, error):
    def throw():
        raise error

    run = await engine.start(calling(task_of(kind, throw)))
    assert await run.wait_idle() == "failed"
    assert await engine.run(calling(echo, 1)) == 1


async def test_an_unstorable_argument_is_refused_unless_it_goes_by_reference(engine):
    lock = threading.Lock()

    @task
    async def use(thing):
        return thing is lock

    with pytest.raises(tercet.CodecError, match=r"(?s)task 'use'.*lock.*check_args=False"):
        await engine.run(calling(use, lock))
    assert await engine.run(calling(use.options(check_args=False), lock)) is True


@kinds
async def test_a_result_that_cannot_be_stored_names_task_and_type_and_is_not_retried(fast, kind):
    ran = []

    def count() -> int:
        ran.append("count")
        return 3.7

    def opened():
        ran.append("opened")
        return file

    with open(__file__) as file:
        for body, words in (count, r"'count'.*int.*float"), (opened, r"'opened'.*TextIOWrapper"):
            with pytest.raises(tercet.CodecError, match=words):
                await fast.run(calling(task_of(kind, body, retry=Retry(attempts=5))))
    assert ran == ["count", "opened"]


async def test_a_tasks_error_shows_the_line_that_raised_it(engine):
    @task
    async def divide():
        return 1 / 0

    with pytest.raises(ZeroDivisionError) as caught:
        await engine.run(calling(divide))
    assert "return 1 / 0" in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("define", "words"),
    [
        (lambda: task(retries=3)(print), "no option 'retries'"),
        (lambda: task(retry=3)(print), r"Retry\(attempts="),
        (lambda: task(timeout="30")(print), "timeout must be seconds"),
        (lambda: task(timeout=-1)(print), "not negative"),
        (lambda: task(backend="curio")(print), "'trio', 'asyncio'"),
        (lambda: task("name"), "by keyword"),
        (lambda: task(lambda: (yield)), "generator"),
        (lambda: task(echo), "already"),
        (lambda: Retry(attempts=0), "1 or more"),
        (lambda: Retry(on=[KeyError]), "tuple"),
        (lambda: Retry(on=("KeyError",)), "exception type"),
        (lambda: workflow(lambda: None), "@entrypoint"),
    ],
)
def test_a_wrong_definition_is_refused_where_it_is_written(define, words):
    with pytest.raises((TypeError, ValueError), match=words):
        define()
