"""Mistakes whose errors say what to do instead."""

import asyncio

import pytest
import trio

import tercet
from tercet import task, workflow


@pytest.mark.parametrize(
    ("backend", "other", "sleep"),
    [("trio", "asyncio", asyncio.sleep), ("asyncio", "trio", trio.sleep)],
)
def test_a_task_for_the_other_loop_is_told_of_backend(backend, other, sleep):
    @task
    async def nap():
        await sleep(0.001)

    @workflow
    async def main():
        await nap()

    with pytest.raises(RuntimeError, match=f"backend='{other}'"):
        tercet.run(main, store=":memory:", backend=backend)


def test_a_generator_is_told_to_emit():
    async def tokens():
        yield "a"

    with pytest.raises(TypeError, match=r"tercet\.emit"):
        task(tokens)


def test_a_def_task_calls_a_workflow_without_awaiting():
    @workflow
    async def inner(number):
        return number + 1

    @task
    def in_a_thread():
        return inner(1)

    @workflow
    async def main():
        return await in_a_thread()

    assert tercet.run(main, store=":memory:") == 2
