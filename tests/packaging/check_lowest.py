"""Run by `nox -s lowest`: each dependency is used once, at the lowest version that we allow."""

import base64
import multiprocessing
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from typing import TypedDict

import anyio
import attrs
import distributed
import httpx
import pytest
import trio
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from packaging.requirements import Requirement
from packaging.version import Version

import tercet
from tercet.graph import START, InMemorySaver, StateGraph
from tercet.server import serve
from tercet.testing import open_test_engine
from tests.fleet.conftest import local_cluster

more = tercet.Channel("more", int)


@attrs.frozen
class Total:
    amount: int


@tercet.task
def double(n: int) -> int:
    return 2 * n


@tercet.workflow
async def child(n: int) -> int:
    return await double(n)


@tercet.workflow
async def parent(n: int) -> Total:
    spawned = await tercet.spawn(child, n)
    return Total(await spawned.result() + await more.receive())


def test_the_installed_versions_are_the_lower_bounds():
    """One that is higher would leave its bound untested, as when another package needs more."""
    for requirement in map(Requirement, metadata.requires("tercet")):
        # `nox -s integrations` pins the agent libraries, which this session does not install.
        if not re.search("test|langgraph|pydantic-ai|openai-agents", str(requirement.marker)):
            (bound,) = (each.version for each in requirement.specifier if each.operator == ">=")
            assert Version(metadata.version(requirement.name)) == Version(bound), requirement


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_a_run_with_a_child_on_an_encrypted_store(store_url, backend, monkeypatch):
    monkeypatch.setenv("TERCET_KEYS", base64.b64encode(bytes(32)).decode())

    async def main():
        async with tercet.open_engine(store_url) as engine:
            run = await engine.start(parent, 2, run_id="r")
            await run.send(more, 1)
            return await run.result()

    assert anyio.run(main, backend=backend) == Total(5)
    shown = subprocess.check_output(
        [sys.executable, "-m", "tercet", "show", "r", "--store", store_url]
    )
    assert b"completed" in shown


@pytest.mark.trio
async def test_a_schedule():
    async with open_test_engine(workflows=[child]) as engine:
        await engine.schedule("hourly", child, 1, cron="0 0 * * * *")
        await engine.advance(3601)
        assert [await run.result() for run in await engine.list()] == [2]


def test_a_graph():
    class State(TypedDict):
        n: int

    builder = StateGraph(State).add_node("add", lambda state: {"n": state["n"] + 1})
    app = builder.add_edge(START, "add").compile(checkpointer=InMemorySaver())
    assert app.invoke({"n": 1}, {"thread_id": "t"}) == {"n": 2}


def test_executors():
    with (
        ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool,
        local_cluster() as cluster,
        distributed.Client(cluster, set_as_default=False) as dask,
    ):

        @tercet.workflow
        async def both() -> int:
            return await double.options(executor=pool)(await double.options(executor=dask)(1))

        assert tercet.run(both, store=":memory:") == 4


@pytest.mark.trio
async def test_the_server():
    async with tercet.open_engine(":memory:", [child]) as engine, trio.open_nursery() as nursery:
        url = await nursery.start(
            lambda task_status: serve(engine, port=0, task_status=task_status)
        )
        async with httpx.AsyncClient(base_url=url, trust_env=False) as http:
            await http.post("runs", json={"workflow": "child", "args": [3], "run_id": "r"})
            assert (await http.get("runs/r/result")).json()["result"] == 6
            assert "completed" in (await http.get("runs/r/events")).text
            assert (await http.get("static/main.js")).status_code == 200
        nursery.cancel_scope.cancel()


def test_tracing(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    assert tercet.run(child, 1, store=":memory:") == 2
    assert any("double" in span.name for span in exporter.get_finished_spans())
