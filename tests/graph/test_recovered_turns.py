"""A turn that has lost its process: what its stream shows, and what its children's tasks get."""

import dataclasses

import anyio
import pytest

import tercet
from tercet import func
from tercet.graph import START, RetryPolicy, StateGraph, get_config, get_store
from tercet.runtime import get_runtime
from tercet.store.memory import InMemoryStore
from tests.graph.support import THREAD, State, graph, until
from tests.graph.test_handles import standing

pytestmark = pytest.mark.anyio


class Crash:
    """The first loop that comes to `point` ends there."""

    has_happened = False

    async def point(self):
        if not self.has_happened:
            self.has_happened = True
            await anyio.sleep_forever()

    async def run(self, app, config=THREAD, **options):
        async def main():
            await app.astart({}, config, **options)
            await until(lambda: self.has_happened)

        await anyio.to_thread.run_sync(lambda: anyio.run(main, backend="trio"))


@pytest.mark.sampled("anyio_backend")
@pytest.mark.parametrize("is_in_task", [True, False])
async def test_a_new_reply_replaces_the_one_that_was_streamed_before_a_task(saver, is_in_task):
    crash = Crash()

    @func.task
    async def save():
        if is_in_task:
            await crash.point()
        return "saved"

    async def reply(state, writer):
        words = ["Rain", "all", "day"] if crash.has_happened else ["It", "is", "sunny"]
        for word in words:
            writer(word)
        await save()
        await crash.point()
        return {"log": words}

    app = graph("> reply", reply=reply).compile(saver)
    await crash.run(app)
    turn = await app.aget_turn(THREAD)
    shown = standing([each async for each in turn.stream()])
    words = (await turn.result())["log"]
    assert [each for each in shown if type(each) is str] == words == ["Rain", "all", "day"]
    updates = [each for each in shown if type(each) is dict]
    assert updates == [{"save": "saved"}, {"reply": {"log": words}}]


async def test_what_a_node_relayed_from_a_finished_graph_still_stands(saver):
    crash, save = Crash(), tercet.task(lambda: None, name="save")
    inner = graph("> a", a=lambda state, writer: writer("inner")).compile()

    async def relay(state, writer):
        writer("before")
        async for chunk in inner.astream({}, stream_mode="custom"):
            writer(chunk)
        writer("after")
        await save()
        await crash.point()

    app = graph("> relay", relay=relay).compile(saver)
    await crash.run(app)
    turn = await app.aget_turn(THREAD)
    chunks = [each async for each in turn.stream(stream_mode="custom")]
    assert standing(chunks) == ["before", "inner", "after"]


def relaying(inner, finish, mode="custom"):
    runs = []

    async def relay(state, writer):
        runs.append(1)
        writer(f"before {len(runs)}")
        async for chunk in inner.compile().astream({}, stream_mode=mode):
            writer(chunk if mode == "custom" else next(iter(chunk)))
        await finish()

    return relay


@pytest.mark.sampled("anyio_backend")
@pytest.mark.parametrize("mode", ["custom", "updates"])
@pytest.mark.parametrize("cut", ["in the graph", "after it", "after a task"])
async def test_relayed_chunks_outlast_the_replacement_of_a_nodes_own(saver, cut, mode):
    crash, save = Crash(), tercet.task(lambda: None, name="save")

    async def last(state, writer):
        writer("last")
        if cut == "in the graph":
            await until(lambda: '"first"' in emits_in(saver.store))
            await crash.point()

    async def finish():
        if cut == "after a task":
            await save()
        await until(lambda: '"last"' in emits_in(saver.store))
        await crash.point()

    inner = graph("> first > last", first=lambda state, writer: writer("first"), last=last)
    app = graph("> relay", relay=relaying(inner, finish, mode)).compile(saver)
    await crash.run(app)
    turn = await app.aget_turn(THREAD)
    chunks = [each async for each in turn.stream(stream_mode="custom")]
    assert sorted(standing(chunks)) == ["before 2", "first", "last"]


def emits_in(store):
    pages = (store.read(row.id, emits=0) for row in store.runs())
    return "".join(text for page in pages for _, text in page.emits)


@pytest.mark.sampled("anyio_backend")
@pytest.mark.parametrize("reader", ["handle", "stream"])
@pytest.mark.parametrize("fails", ["inner", "outer"])
async def test_relayed_chunks_outlast_a_retry(saver, fails, reader):
    failures = {fails: OSError()}

    async def last(state, writer):
        writer("last")
        if "inner" in failures:
            raise failures.pop("inner")

    async def finish():
        if failures:
            raise failures.pop("outer")

    inner = graph("> first > last", first=lambda state, writer: writer("first"), last=last)
    options = {"relay": {"retry_policy": RetryPolicy(initial_interval=0, retry_on=OSError)}}
    app = graph("> relay", relay=relaying(inner, finish), options=options).compile(saver)
    if reader == "handle":
        turn = await app.astart({}, THREAD)
        shown = standing([each async for each in turn.stream(stream_mode="custom")])
    else:
        shown = []
        async for mode, chunk in app.astream({}, THREAD, stream_mode=["custom", "retraction"]):
            shown = [*shown, chunk] if mode == "custom" else [it for it in shown if it not in chunk]
    assert sorted(shown) == ["before 2", "first", "last"]


@dataclasses.dataclass
class User:
    name: str


def rebuild(thread_id):
    return {"context": {"name": "ada"}, "config": {"configurable": {"plan": "pro"}}}


@pytest.mark.sampled("anyio_backend")
@pytest.mark.parametrize("recover", ["stored", rebuild])
@pytest.mark.parametrize("child", ["subgraph", "workflow"])
async def test_the_tasks_of_a_child_get_the_recovered_call(saver, recover, child):
    crash, memory = Crash(), InMemoryStore()

    @tercet.task
    def tool():
        plan = get_config()["configurable"].get("plan")
        return [get_runtime().context == User("ada"), plan, get_store() is memory]

    @tercet.workflow
    async def errand():
        return await tool()

    async def use(state):
        await crash.point()
        result = tool() if child == "subgraph" else (await tercet.spawn(errand)).result()
        return {"log": await result}

    builder = StateGraph(State, context_schema=User)
    builder.add_subgraph("inner", graph("> use", use=use).compile(), spawn=True)
    app = builder.add_edge(START, "inner").compile(saver, store=memory, recover_context=recover)
    await crash.run(app, {"thread_id": "t", "plan": "pro"}, context=User("ada"))
    async with app.open() as engine:
        run = await engine.get(saver.store.runs(key="thread:t")[0].id)
        await run.result()
    assert (await app.aget_state(THREAD)).values["log"] == [True, "pro", True]
