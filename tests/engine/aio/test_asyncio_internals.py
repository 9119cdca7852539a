"""What is read from asyncio's internals, and the check that they are still there."""

import asyncio
import contextlib
import contextvars
import runpy
import subprocess
import sys

import anyio
import pytest
import uvloop

from tercet._engine.aio import asyncio_internals as internals


def load_again():
    runpy.run_path(internals.__file__)


async def forever():
    await asyncio.Event().wait()


async def in_gather():
    await asyncio.gather(forever(), forever())


async def in_a_task_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(forever())


@contextlib.asynccontextmanager
async def wrapped_group():
    async with anyio.create_task_group() as group:
        yield group


async def in_a_wrapped_group():
    async with wrapped_group() as group:
        group.start_soon(forever)


async def on_a_task():
    await asyncio.create_task(forever())


async def in_wait(*others, **options):
    await asyncio.wait([asyncio.create_task(forever()), *others], **options)


async def in_wait_for():
    await asyncio.wait_for(asyncio.create_task(forever()), 60)


async def in_a_shield():
    await asyncio.gather(asyncio.shield(forever()))


async def in_as_completed(*others, **options):
    for each in asyncio.as_completed([forever(), *others], **options):
        await each


async def in_gather_with(other):
    await asyncio.gather(forever(), other)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (in_gather, True),
        (in_a_task_group, True),
        (in_a_wrapped_group, True),
        (on_a_task, True),
        (in_wait, True),
        (in_wait_for, True),
        (in_a_shield, True),
        (in_as_completed, True),
        (forever, False),
        (lambda: in_gather_with(asyncio.Future()), False),
        (lambda: in_gather_with(asyncio.shield(asyncio.Future())), False),
        (lambda: in_wait(asyncio.Future()), False),
        (lambda: in_wait(timeout=60), False),
        (lambda: in_as_completed(asyncio.Future()), False),
        (lambda: in_as_completed(timeout=60), False),
    ],
)
def test_it_tells_whether_a_task_waits_only_for_other_tasks(body, expected):
    async def main():
        task = asyncio.create_task(body())
        assert not internals.is_blocked(task)
        await anyio.wait_all_tasks_blocked()
        assert internals.is_blocked(task)
        assert internals.waits_only_for(task, asyncio.all_tasks()) == expected

    asyncio.run(main())


def test_a_task_that_awaits_a_stranger_does_not_wait_only_for_the_others():
    async def main():
        task = asyncio.create_task(on_a_task())
        await anyio.wait_all_tasks_blocked()
        assert not internals.waits_only_for(task, {task})

    asyncio.run(main())


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_it_finds_the_context_of_tasks_and_of_timers_that_are_pending(run):
    variable = contextvars.ContextVar("owner")

    async def main():
        loop = asyncio.get_running_loop()
        before = asyncio.create_task(forever())
        variable.set("mine")
        after = asyncio.create_task(forever())
        timer = loop.call_later(60, print)
        loop.call_later(60, print).cancel()
        assert internals.timers_of(loop) == [timer]
        values = [internals.value_in(each, variable) for each in (before, after, timer)]
        assert values == [None, "mine", "mine"]

    run(main())


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("_GatheringFuture", lambda patch: patch.delattr("asyncio.tasks._GatheringFuture")),
        ("_fut_waiter", lambda patch: patch.setattr("asyncio.Task", asyncio.Future)),
        ("_get_running_loop", lambda patch: patch.delattr("asyncio.events._get_running_loop")),
        ("_set_running_loop", lambda patch: patch.delattr("asyncio.events._set_running_loop")),
        (
            "_scheduled",
            lambda patch: patch.setattr("asyncio.base_events.heapq.heappush", lambda *_: None),
        ),
    ],
)
def test_loading_names_an_internal_that_has_changed(monkeypatch, name, change):
    with monkeypatch.context() as patch:
        change(patch)
        with pytest.raises(ImportError, match=f"cannot find [A-Za-z]+.{name}\\)"):
            load_again()


def test_the_task_class_that_is_written_in_python_passes_the_check(monkeypatch):
    monkeypatch.setattr("asyncio.Task", asyncio.tasks._PyTask)
    assert runpy.run_path(internals.__file__)["_missing"] == []


def test_only_a_program_that_uses_asyncio_loads_it():
    program = f"""
import sys, tercet

@tercet.workflow
async def nothing():
    pass

tercet.run(nothing, store=":memory:")
print("asyncio" in sys.modules)
tercet.run(nothing, store=":memory:", backend="asyncio")
print({internals.__name__!r} in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split() == ["False", "True"]
