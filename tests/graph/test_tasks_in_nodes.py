"""A task that a node calls is retried and timed out alike with a checkpointer and with none."""

import asyncio
import threading
from typing import TypedDict

import anyio
import pytest

import tercet
from tercet import Retry, TaskTimeout, task
from tercet.graph import START, StateGraph


class State(TypedDict):
    result: object


def run(call, saver, backend):
    async def node(state):
        return {"result": await call()}

    app = StateGraph(State).add_node(node).add_edge(START, "node").compile(checkpointer=saver)
    config = {"configurable": {"thread_id": "1"}}
    return anyio.run(app.ainvoke, {"result": None}, config, backend=backend)["result"]


@pytest.mark.parametrize("is_async", [True, False])
def test_each_call_has_its_own_attempts_and_key(maybe_saver, backend, is_async):
    seen = []

    def flaky():
        seen.append(tercet.info())
        if seen[-1].attempt < 3:
            raise ConnectionError
        return seen[-1].attempt

    async def flaky_async():
        return flaky()

    connect = task(flaky_async if is_async else flaky, retry=Retry(3, initial=0))

    async def twice():
        return [await connect(), await connect(), tercet.info().attempt]

    assert run(twice, maybe_saver, backend) == [3, 3, 1]
    assert [each.attempt for each in seen] == [1, 2, 3, 1, 2, 3]
    keys = [each.idempotency_key for each in seen]
    assert keys == [keys[0]] * 3 + [keys[3]] * 3
    assert keys[0] != keys[3]


@pytest.mark.parametrize(("on", "attempts"), [(ValueError, 2), (KeyError, 1), (lambda _: 1 / 0, 1)])
def test_the_last_error_is_raised(maybe_saver, on, attempts):
    @task(retry=Retry(2, initial=0, on=on))
    async def fail():
        raise ValueError(f"attempt {tercet.info().attempt}")

    with pytest.raises(ValueError, match=f"attempt {attempts}"):
        run(fail, maybe_saver, "trio")


@pytest.mark.parametrize("place", ["loop", "other loop", "thread"])
def test_an_attempt_that_times_out_is_cancelled(maybe_saver, backend, place):
    async def hang():
        await anyio.sleep_forever()

    other = "trio" if backend == "asyncio" else "asyncio"
    slow = task(
        (lambda: tercet.from_thread(hang)) if place == "thread" else hang,
        name="slow",
        timeout=0.02,
        backend=other if place == "other loop" else None,
    )
    with pytest.raises(TaskTimeout, match=r"task 'slow' took longer than its timeout, 0\.02 s"):
        run(slow, maybe_saver, backend)


def test_a_def_task_that_ends_late_keeps_its_value(maybe_saver, backend):
    @task(timeout=0.2, retry=Retry(5, initial=0))
    def late():
        try:
            tercet.from_thread(anyio.sleep_forever)
        except BaseException:
            return "done anyway"

    assert run(late, maybe_saver, backend) == "done anyway"


def test_asyncio_can_cancel_a_def_task_outside_a_run():
    release = threading.Event()

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(task(lambda: release.wait(60), name="block")(), 0.02)
        release.set()

    asyncio.run(main())
