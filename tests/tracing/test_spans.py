"""Spans, as the real SDK records them."""

import dataclasses
import subprocess
import sys
from collections import Counter

import anyio
import pytest
import trio
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import tercet
from tercet.graph import START, InMemorySaver, StateGraph
from tercet.stores import MemoryStore


class Recording:
    def __init__(self, monkeypatch, **options):
        self.exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False, **options)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        # The public setter works once in a process.
        monkeypatch.setattr(trace, "_TRACER_PROVIDER", self.provider)

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def named(self, name):
        return [each for each in self.spans if each.name == name]

    def edges(self):
        """How often each span has each parent, by name. A parent that is missing is an error."""
        names = {each.context.span_id: each.name for each in self.spans}
        assert len(names) == len(self.spans)
        return Counter(
            (each.parent and names[each.parent.span_id], each.name) for each in self.spans
        )

    @property
    def traces(self):
        return {each.context.trace_id for each in self.spans}


@pytest.fixture
def recording(monkeypatch):
    return Recording(monkeypatch)


def span(name):
    return trace.get_tracer("app").start_as_current_span(name)


@tercet.task
def query(n):
    with span("sql"):
        return n


@tercet.task
async def fetch(n):
    with span("http"):
        return await query(n)


@tercet.workflow
async def child(n):
    return await query(n)


@tercet.workflow
async def parent():
    return await fetch(1) + await (await tercet.spawn(child, 2)).result()


@tercet.workflow
async def pauses():
    with span("planning"):
        await query(1)
    await tercet.wait_for("go")
    with span("summing up"):
        return await query(2)


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_a_run_its_tasks_and_its_child_hang_from_the_callers_span(recording, backend):
    with span("request"):
        assert tercet.run(parent, store=":memory:", run_id="p", backend=backend) == 3
    assert len(recording.traces) == 1
    assert recording.edges() == {
        (None, "request"): 1,
        ("request", "run parent"): 1,
        ("run parent", "task fetch"): 1,
        ("task fetch", "http"): 1,
        ("task fetch", "task query"): 1,
        ("run parent", "run child"): 1,
        ("run child", "task query"): 1,
        ("task query", "sql"): 2,
    }
    (run,), (task,) = recording.named("run parent"), recording.named("task fetch")
    assert run.start_time <= task.start_time <= task.end_time <= run.end_time
    assert run.attributes["tercet.run.id"] == task.attributes["tercet.run.id"] == "p"


def test_runs_without_a_caller_have_traces_of_their_own(recording):
    async def main():
        with span("the engine's opener"):
            async with tercet.open_engine(":memory:") as engine:
                with trace.use_span(trace.INVALID_SPAN):
                    await engine.run(child, 1)
                    await engine.run(child, 1)

    trio.run(main)
    assert recording.edges()[None, "run child"] == 2
    assert len(recording.traces) == 3


def test_recovery_and_replay_repeat_no_span(recording):
    store = MemoryStore()

    async def main():
        for _ in range(3):
            async with tercet.open_engine(store, [pauses]) as engine:
                run = await engine.start(pauses, run_id="r")
                await run.send("noise", 0)
                await run.wait_idle()
        async with tercet.open_engine(store, [pauses]) as engine:
            run = await engine.get("r")
            await run.send("go", 0)
            await run.result()

    trio.run(main)
    assert tercet.replay(pauses, "r", store=store).result == 2
    assert tercet.run(pauses, store=store, run_id="r") == 2
    assert len(recording.traces) == 1
    assert recording.edges() == {
        (None, "run pauses"): 1,
        ("run pauses", "planning"): 1,
        ("run pauses", "summing up"): 1,
        ("run pauses", "task query"): 2,
        ("task query", "sql"): 2,
    }


def test_each_attempt_has_a_span_and_a_retried_run_a_second_one(recording):
    store, broken = MemoryStore(), [True]

    @tercet.task(retry=tercet.Retry(attempts=2, initial=0))
    async def charge():
        if broken:
            raise ValueError("declined")

    @tercet.workflow
    async def pay():
        await charge()

    async def main():
        async with tercet.open_engine(store) as engine:
            run = await engine.start(pay)
            with pytest.raises(ValueError):
                await run.result()
            broken.clear()
            await run.retry()
            await run.result()

    trio.run(main)
    attempts = [each.attributes for each in recording.named("task charge")]
    assert [(each["tercet.attempt"], each["tercet.outcome"]) for each in attempts] == [
        (1, "failed"),
        (2, "failed"),
        (1, "completed"),
    ]
    failed, completed = recording.named("run pay")
    assert failed.status.description == "ValueError: declined"
    assert "in charge" in failed.events[0].attributes["exception.stacktrace"]
    assert completed.status.is_ok and completed.start_time >= failed.end_time
    assert recording.edges()["run pay", "task charge"] == 3 and len(recording.traces) == 1


@pytest.mark.parametrize("ending", ["cancelled", "stopped"])
def test_a_task_that_is_cut_short_is_no_error(recording, ending):
    async def main():
        started = anyio.Event()

        @tercet.task
        async def slow():
            started.set()
            await anyio.sleep_forever()

        @tercet.workflow
        async def flow():
            await slow()

        async with tercet.open_engine(":memory:", grace=0) as engine:
            run = await engine.start(flow)
            await started.wait()
            if ending == "cancelled":
                await run.cancel()
                with pytest.raises(tercet.RunCancelled):
                    await run.result()

    trio.run(main)
    outcomes = {each.name: each.attributes["tercet.outcome"] for each in recording.spans}
    assert outcomes == {"task slow": ending} | ({"run flow": ending} if ending != "stopped" else {})
    assert all(each.status.is_ok for each in recording.spans)


def test_a_run_cancelled_before_any_worker_has_it_has_a_span(recording):
    async def main():
        async with tercet.open_client(":memory:") as client:
            with span("request"):
                run = await client.start("nobody's")
            await run.cancel()

    trio.run(main)
    assert recording.edges() == {(None, "request"): 1, ("request", "run nobody's"): 1}


def test_a_restart_stays_in_the_same_span(recording):
    @tercet.workflow
    async def loop(n):
        await query(n)
        if n:
            await tercet.restart(n - 1)

    with span("request"):
        tercet.run(loop, 2, store=":memory:")
    assert recording.edges()["run loop", "task query"] == 3
    assert recording.edges()["request", "run loop"] == 1


def test_a_workflow_or_a_child_started_by_a_task_is_under_that_task(recording):
    @tercet.task
    async def delegate():
        await child(1)
        await (await tercet.spawn(child, 2)).result()

    @tercet.workflow
    async def flow():
        await delegate()

    tercet.run(flow, store=":memory:")
    edges = recording.edges()
    assert edges["task delegate", "task query"] == edges["task delegate", "run child"] == 1


def test_a_graphs_turn_is_under_its_caller(recording):
    graph = StateGraph(dict).add_node("plan", lambda state: {"n": 1}).add_edge(START, "plan")
    app = graph.compile(checkpointer=InMemorySaver(), name="agent")
    with span("request"):
        app.invoke({}, {"thread_id": "t"})
    edges = recording.edges()
    assert edges["request", "run agent"] == edges["run agent", "task plan"] == 1


def test_sampling_keeps_or_drops_a_run_whole(monkeypatch):
    recording = Recording(monkeypatch, sampler=sampling.ParentBasedTraceIdRatio(0.5))

    async def main():
        async with tercet.open_engine(":memory:") as engine:
            for _ in range(40):
                await engine.run(parent)

    trio.run(main)
    assert 0 < len(recording.traces) < 40
    assert recording.edges()[None, "run parent"] == len(recording.traces)
    assert len(recording.spans) == 8 * len(recording.traces)


def test_another_vendors_tracer_still_gets_one_trace(recording, monkeypatch):
    class Plain(trace.Tracer):
        inner = recording.provider.get_tracer("vendor")
        start_span = inner.start_span
        start_as_current_span = inner.start_as_current_span

    monkeypatch.setattr(recording.provider, "get_tracer", lambda *args, **kwargs: Plain())
    tercet.run(parent, store=":memory:")
    assert len(recording.traces) == 1 and len(recording.spans) == 8


@pytest.mark.parametrize("prelude", ["", "import opentelemetry.trace"])
def test_without_a_provider_nothing_is_imported(prelude):
    program = f"""
import sys, tercet
{prelude}
before = {{name for name in sys.modules if "opentelemetry" in name}}
@tercet.task
async def step(): ...
@tercet.workflow
async def flow(): await step()
tercet.run(flow, store=":memory:")
assert before == {{name for name in sys.modules if "opentelemetry" in name}}
assert "tercet._engine.otel" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_no_span_shows_a_hidden_field(recording):
    @dataclasses.dataclass
    class Refused(Exception):
        user: str
        token: str = dataclasses.field(repr=False)

    token = "hush"

    @tercet.task
    async def connect():
        raise Refused("ann", token)

    @tercet.workflow
    async def login():
        await connect()

    with pytest.raises(Refused):
        tercet.run(login, store=":memory:")
    messages = [span.events[0].attributes["exception.message"] for span in recording.spans]
    assert messages == ["('ann', <hidden>)"] * 2
    assert token not in "".join(span.to_json() for span in recording.spans)
