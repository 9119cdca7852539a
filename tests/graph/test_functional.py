"""`tercet.func`. `tests/compat/programs/functional.py` compares it with LangGraph."""

import asyncio
import concurrent.futures
import contextlib
import functools
import itertools
import threading

import anyio
import pytest
import trio

import tercet
from tercet.cache.memory import InMemoryCache
from tercet.func import entrypoint, task
from tercet.graph import Command, ToolNode, interrupt
from tercet.types import CachePolicy
from tests.graph.support import THREAD, graph, questions
from tests.support.processes import Script


@task
def ask(question):
    return f"{question}={interrupt(question)}"


def test_no_finished_task_repeats_after_a_kill(tmp_path):
    source = """
import sys, uuid
from tercet.func import entrypoint, task
from tercet.graph import Command, interrupt

@task
def draw(name):
    mark("draw", name)
    return name, uuid.uuid4().hex

@task
def outer():
    drawn = draw("inner").result()
    mark("in outer")
    return drawn

@entrypoint(checkpointer="store.db")
def main(names):
    # Each process has another order for the set.
    futures = {name: draw(name) for name in set(names)}
    drawn = [futures[name].result() for name in names] + [f.result() for f in [draw(0), draw(0)]]
    assert [name for name, _ in drawn] == [*names, 0, 0]
    mark("drawn", drawn)
    outer().result()
    answer = interrupt("ok?")
    mark("answered")
    return answer

given = {"start": "abcdef", "resume": Command(resume="yes"), "continue": None}[sys.argv[1]]
print(main.invoke(given, {"thread_id": "1"}))
"""
    app = Script(tmp_path, source)
    app.crash("start", at="in outer", PYTHONHASHSEED=1)
    assert "ok?" in app.run("continue", PYTHONHASHSEED=2).out
    app.crash("resume", at="answered", PYTHONHASHSEED=3)
    assert app.run("continue", PYTHONHASHSEED=4).out == "yes"
    draws = sorted(each for each in app.marks if each.startswith("draw "))
    assert draws == [f"draw {name}" for name in [0, 0, *"abcdef", "inner"]]
    assert len({each for each in app.marks if each.startswith("drawn")}) == 1


def test_branches_that_run_in_another_order_keep_their_results(saver, backend):
    orders, calls = iter(["ab", "ba"]), []

    @task
    async def shout(word):
        calls.append(word)
        return word.upper()

    @entrypoint(saver)
    async def main(_):
        results = {}

        async def branch(word):
            results[word] = await shout(word)

        for word in next(orders):
            async with anyio.create_task_group() as group:
                group.start_soon(branch, word)
        interrupt("ok?")
        return results

    anyio.run(main.ainvoke, 0, THREAD, backend=backend)
    output = anyio.run(main.ainvoke, Command(resume=1), THREAD, backend=backend)
    assert (output, calls) == ({"a": "A", "b": "B"}, ["a", "b"])


def test_live_objects_are_told_apart_by_their_names(saver):
    agents = [graph("> a", a=lambda state: None).compile(name=name) for name in "ab"]
    name_of = task(name="name_of")(lambda agent: agent.name)

    @entrypoint(saver)
    def main(_):
        agents.reverse()
        return {agent.name: name_of(agent).result() for agent in agents}, interrupt("ok?")

    main.invoke(0, THREAD)
    assert main.invoke(Command(resume=1), THREAD) == ({"a": "a", "b": "b"}, 1)


def test_other_arguments_after_an_interrupt_are_refused(saver):
    prices = iter([10, 20, 20])
    quote = task(name="quote")(lambda price: f"${price}")

    @entrypoint(saver)
    def main(_):
        price = next(prices)
        return price, quote(price).result(), interrupt("ok?")

    main.invoke(0, THREAD)
    with pytest.raises(tercet.NondeterminismError, match=r"(?s)quote.*invoke\(None"):
        main.invoke(Command(resume=1), THREAD)
    assert main.invoke(None, THREAD) == (20, "$20", 1)


def test_a_call_that_is_passed_the_config_keeps_its_result(saver):
    calls = []
    charge = task(name="charge")(lambda config: calls.append(config["configurable"]["key"]))

    @entrypoint(saver)
    def main(_, config):
        charge(config).result()
        return interrupt("ok?")

    main.invoke(0, {"configurable": {"thread_id": 1, "key": "old"}})
    later = {"configurable": {"thread_id": 1, "key": "new"}, "tags": ["later"]}
    assert (main.invoke(Command(resume=1), later), calls) == (1, ["old"])


class Client:
    def __init__(self, host):
        self.host, self.lock = host, threading.Lock()

    def __call__(self):
        return self.host


LIVE_OBJECTS = {
    "instance": Client,
    "method": lambda host: Client(host).__call__,
    "closure": lambda host: lambda: host,
    "partial": lambda host: functools.partial(str, host),
}


@pytest.mark.parametrize("make", LIVE_OBJECTS.values(), ids=list(LIVE_OBJECTS))
def test_live_objects_with_one_name_are_told_apart_by_their_attributes(saver, make):
    orders = iter(["ab", "ba"])
    fetch = task(name="fetch")(lambda client: client())

    @entrypoint(saver)
    def main(_):
        return {host: fetch(make(host)).result() for host in next(orders)}, interrupt("ok?")

    main.invoke(0, THREAD)
    assert main.invoke(Command(resume=1), THREAD) == ({"a": "a", "b": "b"}, 1)


def test_a_live_object_that_changes_keeps_its_results_in_order(saver):
    client = Client(0)

    @task
    def fetch(client):
        client.host += 1
        return client.host

    @entrypoint(saver)
    def main(_):
        return [fetch(client).result() for _ in range(3)], interrupt("ok?")

    main.invoke(0, THREAD)
    client.host = 1
    assert main.invoke(Command(resume=1), THREAD) == ([1, 2, 3], 1)


def test_a_result_that_went_to_another_call_is_an_error(saver):
    lists = iter(["a", "ba"])
    fetch = task(name="fetch")(lambda client: client())

    @entrypoint(saver)
    def main(_):
        return [fetch(Client(host)).result() for host in next(lists)], interrupt("ok?")

    main.invoke(0, THREAD)
    with pytest.raises(tercet.NondeterminismError, match="another's result"):
        main.invoke(Command(resume=1), THREAD)


def test_other_arguments_after_a_failure_are_refused(saver):
    numbers, calls = itertools.count(), []
    charge = task(name="charge")(calls.append)

    @entrypoint(saver)
    def main(_):
        charge(next(numbers)).result()
        raise ConnectionError

    with pytest.raises(ConnectionError):
        main.invoke(0, THREAD)
    with pytest.raises(tercet.NondeterminismError, match="charge"):
        main.invoke(None, THREAD)
    assert calls == [0]


@pytest.mark.parametrize("wait", ["result", "wait", "as_completed"])
def test_every_open_interrupt_is_listed_however_a_thread_waits(wait, saver):
    @entrypoint(saver)
    def main(names):
        futures = [ask(name) for name in names]
        if wait != "result":
            list(getattr(concurrent.futures, wait)(futures))
        return [future.result() for future in futures]

    asked = main.invoke("abc", THREAD)["__interrupt__"]
    assert sorted(each.value for each in asked) == ["a", "b", "c"]
    answers = {each.id: each.value.upper() for each in asked}
    assert main.invoke(Command(resume=answers), THREAD) == ["a=A", "b=B", "c=C"]


@pytest.mark.parametrize("wait", ["await", "gather", "wait", "as_completed"])
def test_an_asyncio_entrypoint_pauses_however_it_waits(wait, maybe_saver):
    @entrypoint(maybe_saver)
    async def main(names):
        futures = [ask(name) for name in names]
        if wait == "gather":
            await asyncio.gather(*futures)
        elif wait == "wait":
            await asyncio.wait(futures)
        for future in asyncio.as_completed(futures) if wait == "as_completed" else futures:
            await future

    assert set(questions(main.invoke("ab", THREAD))) <= {"a", "b"}


def test_a_failure_cancels_the_other_tasks(maybe_saver, backend):
    seen = []

    @task
    async def endless(started):
        started.set()
        try:
            await anyio.sleep_forever()
        finally:
            seen.append("cancelled")

    def node(state):
        started = threading.Event()
        endless(started)
        started.wait()
        raise ValueError("no")

    app = graph("> node", node=node).compile(maybe_saver, backend=backend)
    with pytest.raises(ValueError, match="no"):
        app.invoke({}, THREAD)
    assert seen == ["cancelled"]


def test_a_cancelled_call_leaves_no_task_running():
    seen = []

    async def run():
        @task
        async def endless():
            try:
                scope.cancel()
                await trio.sleep_forever()
            finally:
                seen.append("cancelled")

        with trio.CancelScope() as scope:
            await entrypoint()(lambda _: endless().result()).ainvoke(0)
        return list(seen)

    assert trio.run(run) == ["cancelled"]


def test_an_error_that_nothing_reads_is_logged(maybe_saver, caplog):
    fail = task(name="fail")(lambda: 1 / 0)

    @entrypoint(maybe_saver)
    def main(read):
        future = fail()
        with contextlib.suppress(ZeroDivisionError):
            return read and future.result()

    main.invoke(True, THREAD)
    assert "ERROR" not in caplog.text
    main.invoke(False, THREAD)
    assert "Task 'fail' failed, and nothing read" in caplog.text


@pytest.mark.parametrize("is_async", [False, True])
def test_a_tool_waits_for_the_tasks_that_it_has_started(is_async, maybe_saver):
    seen = []

    @task
    async def slow():
        await anyio.sleep(0.02)
        seen.append("done")

    def in_thread() -> None:
        slow()

    async def on_loop() -> None:
        slow()

    tool = on_loop if is_async else in_thread
    call = {"id": "1", "name": tool.__name__, "args": {}}
    app = graph("> tools", None, tools=ToolNode([tool])).compile(maybe_saver)
    app.invoke({"messages": [{"role": "assistant", "content": "", "tool_calls": [call]}]}, THREAD)
    assert seen == ["done"]


def test_max_concurrency_limits_tasks(maybe_saver):
    running, counts = set(), []

    @task
    async def work(number):
        running.add(number)
        await anyio.sleep(0.005)
        counts.append(len(running))
        running.remove(number)

    @task
    def nest(number):
        work(number).result()

    main = entrypoint(maybe_saver)(lambda n: [f.result() for f in list(map(nest, range(n)))])
    main.invoke(8, THREAD | {"max_concurrency": 2})
    assert len(counts) == 8
    assert max(counts) <= 2


def test_result_has_a_timeout_and_a_future_can_be_cancelled(maybe_saver):
    endless = task(name="endless")(anyio.sleep_forever)

    @entrypoint(maybe_saver)
    def main(_):
        future = endless()
        with pytest.raises(TimeoutError):
            future.result(0.01)
        return future.cancel()

    assert main.invoke(0, THREAD) is True


def test_a_result_that_depends_on_a_tasks_interrupt_is_not_cached(saver):
    main = entrypoint(saver, cache=InMemoryCache(), cache_policy=CachePolicy())(
        lambda question: ask(question).result()
    )
    for name in ("ada", "bob"):
        assert questions(main.invoke("who", {"thread_id": name})) == ["who"]
        assert main.invoke(Command(resume=name), {"thread_id": name}) == f"who={name}"


def test_mistakes_are_named():
    @entrypoint()
    async def blocks(_):
        return ask("a").result()

    with pytest.raises(tercet.UsageError, match="await future"):
        trio.run(blocks.ainvoke, 0)
    with pytest.raises(tercet.UsageError, match=r"'ask', from tercet\.func"):
        ask("a")
    with pytest.raises(TypeError, match="parentheses"):
        entrypoint(lambda given: given)
    with pytest.raises(tercet.InvalidArgument, match="'colour'"):
        task(colour="red")(len)
