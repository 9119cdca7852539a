"""Attempts may follow each other on one task of the loop, and none can tell."""

import contextvars

import anyio
import pytest
import trio

import tercet
from tercet import task, workflow

colour = contextvars.ContextVar("colour", default="none")


@task
async def repaint(new: str) -> str:
    old = colour.get()
    colour.set(new)
    return old


@task
async def pause() -> str:
    await anyio.sleep(0.001)
    return "done"


@pytest.mark.anyio
async def test_each_attempt_starts_with_the_variables_of_whoever_opened_the_engine():
    @workflow
    async def paint() -> list[str]:
        alone = [await repaint("red"), await repaint("green")]
        together = [await tercet.gather(repaint("a"), repaint("b")) for _ in range(2)]
        return [*alone, *together[0], *together[1]]

    token = colour.set("white")
    async with tercet.open_engine(":memory:") as engine:
        colour.reset(token)
        assert await engine.run(paint) == ["white"] * 6


@pytest.mark.anyio
async def test_a_cancellation_that_came_too_late_does_not_reach_the_next_attempt(engine):
    @task
    async def stubborn() -> str:
        with anyio.CancelScope(shield=True):
            await anyio.sleep(0.05)
        return "kept"

    @workflow
    async def hurry() -> str:
        await pause()
        with trio.move_on_after(0.01):
            await stubborn()
        return await pause()

    assert await engine.run(hurry) == "done"


def test_a_scope_left_open_fails_its_own_attempt_and_no_other():
    @task
    async def careless() -> None:
        trio.move_on_after(0).__enter__()

    @workflow
    async def go_on() -> list[str]:
        try:
            await careless()
        except RuntimeError as error:
            return [str(error).split(":")[0], await pause()]
        return []

    assert tercet.run(go_on, store=":memory:") == ["Cancel scope stack corrupted", "done"]


def test_a_lock_left_held_does_not_pass_to_the_next_attempt():
    lock = trio.Lock()

    @task
    async def keep() -> None:
        await lock.acquire()

    @task
    async def is_mine() -> bool:
        return lock.statistics().owner is trio.lowlevel.current_task()

    @workflow
    async def both() -> bool:
        await keep()
        return await is_mine()

    assert tercet.run(both, store=":memory:") is False
