"""Libraries that take a function as a tool see a task as that function."""

import asyncio
import functools
import inspect
import threading
import typing

import anyio
import pytest
from langchain_core.tools import tool
from typing_extensions import TypedDict

from tercet import Retry, info, task, workflow
from tests.workflows.helpers import calling


class Query(TypedDict):
    text: str


async def search(query: "Query", limit: int = 3) -> list[str]:
    """Search."""
    return [query["text"]] * limit


def count(query: "Query", limit: int = 3) -> int:
    """Count."""
    return limit


@pytest.mark.parametrize(
    ("wrapper", "function"),
    [
        (task(search), search),
        (task(search).options(timeout=1), search),
        (task(count), count),
        (workflow(search), search),
    ],
)
def test_inspect_and_typing_see_the_function(wrapper, function):
    for view in (inspect.iscoroutinefunction, inspect.signature, typing.get_type_hints):
        assert view(wrapper) == view(function)
    assert inspect.get_annotations(wrapper, eval_str=True) == typing.get_type_hints(function)


def test_methods_partials_and_callable_objects_are_coroutine_functions_too():
    class Shop:
        @task
        async def find(self, text: str): ...

        async def __call__(self, text: str): ...

    for each in (Shop().find, task(Shop()), task(functools.partial(Shop.__call__, None))):
        assert inspect.iscoroutinefunction(each)
        assert list(inspect.signature(each).parameters) == ["text"]
    assert not inspect.iscoroutinefunction(task(functools.partial(count, {})))


@pytest.mark.parametrize(("function", "expected"), [(search, ["a"]), (count, 1)])
def test_a_library_gets_the_result_outside_a_run(function, expected):
    call = tool(task(function)).ainvoke({"query": {"text": "a"}, "limit": 1})
    assert asyncio.run(call) == expected


@pytest.mark.anyio
@pytest.mark.parametrize("in_thread", [anyio.to_thread.run_sync, asyncio.to_thread])
async def test_a_def_task_that_a_library_calls_in_a_thread_is_journaled(fast, in_thread):
    charges = []

    @task
    def charge(cents: int) -> int:
        charges.append(cents)
        return cents

    @task(retry=Retry(), backend="asyncio")
    async def agent():
        paid = await in_thread(charge, 5)
        if info().attempt == 1:
            raise OSError
        return paid

    assert (await fast.run(calling(agent)), charges) == (5, [5])


@pytest.mark.anyio
async def test_a_cancelled_call_outside_a_run_waits_for_its_thread():
    cancelled = threading.Event()

    @task
    def work():
        cancelled.wait()
        return "done"

    async def cancel():
        await anyio.wait_all_tasks_blocked()
        scope.cancel()
        await anyio.wait_all_tasks_blocked()
        cancelled.set()

    async with anyio.create_task_group() as group:
        group.start_soon(cancel)
        with anyio.CancelScope() as scope:
            result = await work()
    assert result == "done"
