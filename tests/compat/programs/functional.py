"""The functional API: entrypoints, and tasks that return futures."""

import asyncio
import collections
import concurrent.futures
import dataclasses
import threading
import uuid
from typing import TypedDict

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import HumanMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph, add_messages
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy, Command, RetryPolicy, interrupt

from tests.compat.marks import asyncio_only, differs, outcome, raises, thread


class Count(TypedDict):
    n: int


@task
def square(number):
    return number * number


@task
async def cube(number):
    return number**3


@task
def approve(what):
    return f"{what}: {interrupt(what)}"


def counted(calls, function):
    def run(*args):
        calls[function.__name__] += 1
        return function(*args)

    return task(name=function.__name__)(run)


def questions(output):
    return {each.value: each.id for each in output["__interrupt__"]}


def any_value_goes_in_and_comes_out():
    for saver in (None, InMemorySaver()):
        echo = entrypoint(checkpointer=saver)(lambda given: given[0])
        for value in (0, "", None, [], [1], [1], {"a": 1}, {"b": 2}, False):
            yield echo.invoke([value], thread())


def tasks_run_side_by_side():
    together = threading.Barrier(3, timeout=30)

    @task
    def meet(number):
        together.wait()
        return square(number).result()

    for saver in (None, InMemorySaver()):

        @entrypoint(checkpointer=saver)
        def main(numbers):
            futures = [meet(number) for number in numbers]
            done, _ = concurrent.futures.wait(futures)
            finished = concurrent.futures.as_completed(futures)
            return len(done), sorted(f.result() for f in finished), [f.result() for f in futures]

        yield main.invoke([3, 1, 2], thread())


def previous_and_final():
    @entrypoint(checkpointer=InMemorySaver())
    def main(word, *, previous, runtime):
        assert runtime.previous == previous
        if word == "plain":
            return [*previous, word]
        return entrypoint.final(value=len(previous or []), save=[*(previous or []), word])

    for name, word in [("1", "a"), ("1", "b"), ("2", "c"), ("1", "plain"), ("1", "d")]:
        yield main.invoke(word, thread(name))
    main.update_state(thread("2"), ["x", "y", "z"])
    yield main.invoke("w", thread("2"))


def state_history_and_replay():
    @entrypoint(checkpointer=InMemorySaver())
    def main(number, previous=None):
        return square(number).result() + interrupt("add?") + (previous or 0)

    for given in (2, Command(resume=1), 3, Command(resume=10)):
        yield main.invoke(given, thread())
        yield main.get_state(thread())
    history = list(main.get_state_history(thread()))
    yield history
    yield main.invoke(None, history[1].config).keys() == {"__interrupt__"}
    yield main.invoke(Command(resume=100), thread())


def streams_of_an_entrypoint():
    @task
    def loud(number):
        get_stream_writer()("in the task")
        return number + 1

    @entrypoint(checkpointer=InMemorySaver())
    def main(number, writer):
        writer("start")
        return {"n": loud(number).result(), "answer": interrupt("ok?")}

    for given in (1, Command(resume="yes"), 2):
        yield list(main.stream(given, thread(), stream_mode=["custom", "updates"]))
    yield list(main.stream(1, thread("2"), stream_mode="values"))
    yield list(main.stream(Command(resume="no"), thread("2"), stream_mode="values"))


def tokens_from_a_task():
    @task
    def write(topic):
        return GenericFakeChatModel(messages=iter(["one two"])).invoke(topic)

    main = entrypoint()(lambda topic: write(topic).result())
    chunks = main.stream("cats", stream_mode="messages")
    yield [(message.content, metadata["langgraph_node"]) for message, metadata in chunks]


def injected_arguments():
    @dataclasses.dataclass
    class Context:
        user: str

    @task
    def remember(word, config, store, runtime, writer: str = "not injected"):
        store.put(("words",), word, {"by": runtime.context.user})
        return config["configurable"]["colour"], writer

    @entrypoint(store=InMemoryStore(), context_schema=Context)
    def main(word, *, store, config):
        seen = remember(word).result()
        return seen, store.get(("words",), word).value, config["configurable"]["colour"]

    yield main.invoke("hi", thread(colour="red"), context={"user": "ada"})


def finished_tasks_do_not_repeat():
    calls = collections.Counter()
    draw = counted(calls, uuid.uuid4)
    drawn = []

    @entrypoint(checkpointer=InMemorySaver())
    def main(count):
        drawn.append([future.result() for future in [draw() for _ in range(count)]])
        return [approve(name).result() for name in "ab"], interrupt("last")

    for given in (8, Command(resume=1), Command(resume=2), Command(resume=3)):
        yield main.invoke(given, thread())
    yield dict(calls), len(set(drawn[0])), all(each == drawn[0] for each in drawn)


def parallel_interrupts_are_answered_by_id():
    @entrypoint(checkpointer=InMemorySaver())
    def main(names):
        futures = [approve(name) for name in names]
        concurrent.futures.wait(futures)
        return [future.result() for future in futures]

    output = main.invoke(["a", "b", "c"], thread())
    while "__interrupt__" in output:
        name, id = max(questions(output).items())
        output = main.invoke(Command(resume={id: name * 2}), thread())
    yield output


def new_message_ids_across_an_interrupt():
    calls = collections.Counter()
    describe = counted(calls, len)

    @entrypoint(checkpointer=InMemorySaver())
    def main(text):
        messages = add_messages([], [HumanMessage(text)])
        return describe(messages).result(), interrupt("ok?")

    main.invoke("hi", thread())
    yield main.invoke(Command(resume="ok"), thread()), dict(calls)


@differs("Gets the result of the call at the same place", langgraph=[32], tercet=["error"])
def arguments_that_change_across_an_interrupt():
    describe = counted(collections.Counter(), len)

    @entrypoint(checkpointer=InMemorySaver())
    def main(_):
        size = describe(uuid.uuid4().hex).result()
        interrupt("ok?")
        return size

    main.invoke("hi", thread())
    yield outcome(main.invoke, Command(resume="ok"), thread())


def failures_and_retries():
    calls = collections.Counter()
    quick = {"initial_interval": 0.001, "jitter": False}

    def flaky(name, failures):
        calls[name] += 1
        if calls[name] <= failures:
            raise ConnectionError(name)
        return calls[name]

    plain = task(name="plain")(lambda *args: flaky(*args))
    retried = task(name="retried", retry_policy=RetryPolicy(**quick))(lambda *args: flaky(*args))
    policies = [RetryPolicy(retry_on=KeyError), RetryPolicy(**quick)]
    listed = task(name="listed", retry_policy=policies)(lambda *args: flaky(*args))

    def run(failures):
        steps = [retried("a", 2), listed("b", 2)]
        return [each.result() for each in steps], plain("c", failures).result()

    main = entrypoint(checkpointer=InMemorySaver())(run)
    yield raises(ConnectionError, main.invoke, 1, thread())
    yield main.invoke(None, thread()), dict(calls)
    calls.clear()
    yield entrypoint()(run).invoke(0), dict(calls)
    calls.clear()
    again = entrypoint(checkpointer=InMemorySaver(), retry_policy=RetryPolicy(**quick))(run)
    yield again.invoke(2, thread())[1], calls["c"]


def cached_tasks_and_entrypoints():
    calls, cache, total = collections.Counter(), InMemoryCache(), 0

    @task(cache_policy=CachePolicy(key_func=lambda word, times: word))
    def repeat(word, times):
        nonlocal total
        total += 1
        calls[word] += 1
        return word * times

    @task(cache_policy=CachePolicy())
    def size(word):
        calls["size"] += 1
        return len(word)

    @entrypoint(checkpointer=InMemorySaver(), cache=cache)
    def main(times):
        return [size(repeat(word, times=times).result()).result() for word in "aba"]

    yield main.invoke(1, thread("1")), main.invoke(2, thread("2")), dict(calls)
    repeat.clear_cache(cache)
    yield main.invoke(3, thread("3")), dict(calls)
    whole = entrypoint(cache=cache, cache_policy=CachePolicy())(lambda word: calls.update([word]))
    yield whole.invoke("z"), whole.invoke("z"), calls["z"]


def a_task_that_is_not_awaited_still_runs():
    seen = []
    note = task(name="note")(lambda word: seen.append(word))

    @entrypoint(checkpointer=InMemorySaver())
    def main(word):
        note(word)
        return "done"

    yield main.invoke("hi", thread()), seen


def tasks_in_nodes_and_graphs_in_tasks():
    calls = collections.Counter()
    magnitude = counted(calls, abs)

    def ask(state):
        return {"n": magnitude(state["n"]).result() + interrupt("plus?")}

    inner = StateGraph(Count).add_node(ask).add_edge(START, "ask").compile()

    @task
    def delegate(number):
        return inner.invoke({"n": number})["n"]

    @entrypoint()
    def doubled(state):
        return {"n": 2 * delegate(state["n"]).result()}

    app = StateGraph(Count).add_node("doubled", doubled).add_edge(START, "doubled")
    app = app.compile(checkpointer=InMemorySaver())
    yield list(questions(app.invoke({"n": -3}, thread())))
    yield app.invoke(Command(resume=4), thread()), dict(calls)


def an_interrupt_with_no_checkpointer():
    yield entrypoint()(lambda name: approve(name).result()).invoke("a")


def mistakes_with_the_decorators():
    def generator(given):
        yield given

    yield raises(NotImplementedError, entrypoint(), generator)
    yield raises(ValueError, entrypoint(), lambda: None)
    yield raises(Exception, square, 2)


async def awaiting_futures():
    @task
    async def confirm(number):
        return await cube(number) + interrupt("plus?")

    @entrypoint(checkpointer=InMemorySaver())
    async def main(numbers):
        futures = [cube(number) for number in numbers]
        return [await future for future in futures], await square(3), await confirm(2)

    yield await main.ainvoke([1, 2, 3], thread())
    yield [chunk async for chunk in main.astream(Command(resume=1), thread())]


@asyncio_only
async def futures_with_asyncio():
    @task
    async def for_ever():
        await asyncio.Event().wait()

    @task
    async def confirm(name):
        return name + interrupt(name)

    @entrypoint(checkpointer=InMemorySaver())
    async def main(numbers):
        endless = for_ever()
        cubes = await asyncio.gather(*map(cube, numbers))
        done, _ = await asyncio.wait([endless, square(5)], return_when="FIRST_COMPLETED")
        endless.cancel()
        squares = [await each for each in asyncio.as_completed(list(map(square, numbers)))]
        return cubes, done.pop().result(), sorted(squares), *await asyncio.gather(confirm("a"))

    yield await main.ainvoke([1, 2, 3], thread())
    yield await main.ainvoke(Command(resume="!"), thread())
