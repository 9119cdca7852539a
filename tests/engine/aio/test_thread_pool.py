"""A loop may block for a quick function, but never depends on that function being quick."""

import threading

import pytest
import trio

from tercet._dsl.loop import Loop
from tercet._engine.aio import thread_pool
from tercet._engine.aio.thread_pool import ThreadPool


async def after_a_quick_function():
    pool, ended = ThreadPool(Loop()), trio.Event()
    pool.start(tuple, ended.set, True)
    await ended.wait()
    return pool


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(thread_pool, "_QUICK", 600)


@pytest.mark.trio
async def test_a_quick_function_ends_with_no_turn_of_the_loop(patient):
    pool, ended = await after_a_quick_function(), trio.Event()
    pool.start(tuple, ended.set, True)
    assert ended.is_set()


@pytest.mark.trio
@pytest.mark.parametrize("case", ["unblocks", "may not block", "outlasts the wait"])
async def test_a_function_can_wait_for_the_loop(patient, monkeypatch, case):
    pool, ended, loop_went_on = await after_a_quick_function(), trio.Event(), threading.Event()
    if case == "outlasts the wait":
        monkeypatch.setattr(thread_pool, "_QUICK", 0.001)

    def body():
        if case == "unblocks":
            pool.unblock()
        loop_went_on.wait()

    pool.start(body, ended.set, case != "may not block")
    assert not ended.is_set()
    loop_went_on.set()
    await ended.wait()
