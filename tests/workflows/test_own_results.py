"""When a task's body runs again, each of its calls gets its own result, or the run is held."""

import contextvars
import functools
import time
import types
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

import tercet
from tercet import NondeterminismError, Retry, task, workflow
from tercet.graph import START, StateGraph
from tests.workflows.helpers import calling

pytestmark = pytest.mark.anyio
AGAIN = Retry(attempts=2, initial=0)


def in_turned_order(first, second):
    """A workflow whose task makes two calls at once, and again with the second coming first."""

    async def later(delay, call):
        await anyio.sleep(delay)
        return await call()

    @task(retry=AGAIN)
    async def both():
        is_first = tercet.info().attempt == 1
        results = await tercet.gather(
            later(0.1 * (not is_first), first), later(0.1 * is_first, second)
        )
        if is_first:
            raise ConnectionError
        return results

    return calling(both)


def lookup_in(name, made):
    module = types.ModuleType(name)
    module.made = made
    exec(f"async def lookup(number):\n made.append({name!r})\n return {name!r}", vars(module))
    return task(module.lookup)


def lookup_for(name, made):
    async def lookup(number):
        made.append(name)
        return name

    return task(lookup)


def lookup_with(name, made):
    async def lookup(name, number):
        made.append(name)
        return name

    return task(functools.partial(lookup, name))


@pytest.mark.parametrize("make", [lookup_in, lookup_for, lookup_with])
async def test_tasks_with_one_name_are_told_apart(engine, make):
    made = []
    crm, billing = make("crm", made), make("billing", made)
    main = in_turned_order(lambda: crm(7), lambda: billing(7))
    assert await engine.run(main) == made == ["crm", "billing"]


async def test_a_workflow_that_calls_a_namesake_in_a_replay_is_held(engine):
    crm, billing = lookup_in("crm", []), lookup_in("billing", [])
    run = await engine.start(calling(crm, 7))
    await run.result()
    with pytest.raises(NondeterminismError, match="another function that has the same name"):
        await engine.replay(calling(billing, 7), run.id)


@task(check_args=False)
async def ask_model(topic, *rest):
    return f"about {topic}"


async def test_unchecked_calls_go_by_their_arguments(engine):
    client = object()
    main = in_turned_order(lambda: ask_model("cats", client), lambda: ask_model("dogs", client))
    assert await engine.run(main) == ["about cats", "about dogs"]


async def test_graphs_go_by_their_input_and_their_nodes(engine):
    def agent(role):
        def answer(state):
            return {"answer": f"{role} on {state['topic']}"}

        graph = StateGraph().add_node(answer).add_edge(START, "answer").compile()

        async def call(topic):
            return (await graph.ainvoke({"topic": topic}))["answer"]

        return call

    poet, critic = agent("poet"), agent("critic")
    main = in_turned_order(lambda: poet("cats"), lambda: poet("dogs"))
    assert await engine.run(main) == ["poet on cats", "poet on dogs"]
    main = in_turned_order(lambda: poet("cats"), lambda: critic("cats"))
    assert await engine.run(main) == ["poet on cats", "critic on cats"]


class Topic:
    def __init__(self, name):
        self.name = name


@pytest.mark.parametrize(
    "arguments",
    [lambda name: (name, time.time()), lambda name: (Topic(name),)],
    ids=["changing", "live"],
)
async def test_concurrent_calls_that_cannot_be_told_apart_hold_the_run(engine, arguments):
    main = in_turned_order(
        lambda: ask_model(*arguments("cats")), lambda: ask_model(*arguments("dogs"))
    )
    with pytest.raises(NondeterminismError, match="could get another's result"):
        await engine.run(main)


@pytest.mark.parametrize("in_branch", [False, True])
async def test_calls_one_after_another_go_by_their_order(engine, in_branch):
    made = []

    @task(check_args=False)
    async def step(at):
        made.append(at)
        return len(made)

    async def one():
        call = step(time.time())
        return (await tercet.gather(call))[0] if in_branch else await call

    @task(retry=AGAIN)
    async def loop():
        results = [await one() for _ in range(3)]
        if tercet.info().attempt == 1:
            raise ConnectionError
        return results

    assert await engine.run(calling(loop)) == [1, 2, 3]
    assert len(made) == 3


async def test_calls_from_threads_go_by_their_arguments(engine):
    def later(delay, topic):
        time.sleep(delay)
        return ask_model(topic)

    @task(retry=AGAIN)
    def both():
        is_first = tercet.info().attempt == 1
        with ThreadPoolExecutor() as pool:
            futures = [
                pool.submit(contextvars.copy_context().run, later, 0.2 * late, topic)
                for topic, late in [("cats", not is_first), ("dogs", is_first)]
            ]
        if is_first:
            raise ConnectionError
        return [future.result() for future in futures]

    assert await engine.run(calling(both)) == ["about cats", "about dogs"]


async def test_a_dict_in_another_order_is_another_call(engine):
    @task
    async def keys(cart):
        return list(cart)

    main = in_turned_order(lambda: keys({"a": 1, "b": 1}), lambda: keys({"b": 1, "a": 1}))
    assert await engine.run(main) == [["a", "b"], ["b", "a"]]


def checkout_with(trouble, cleans_up):
    done = []

    @task(at_most_once=True)
    async def charge():
        done.append("charge")

    @task
    async def ship():
        done.append("ship")
        if done.count("ship") == 1:
            await anyio.sleep(60) if trouble == "slow" else 1 / 0

    @task
    async def refund():
        done.append("refund")

    @workflow
    async def checkout():
        await charge()
        try:
            await ship()
        except BaseException:
            if cleans_up:
                with anyio.CancelScope(shield=True):
                    await refund()
            raise

    @task(timeout=1, retry=AGAIN)
    async def guarded():
        await checkout()

    return calling(guarded), done


@pytest.mark.parametrize("trouble", ["slow", "error"])
async def test_a_workflow_goes_on_from_where_its_caller_lost_it(engine, trouble):
    main, done = checkout_with(trouble, cleans_up=False)
    await engine.run(main)
    assert done == ["charge", "ship", "ship"]


@pytest.mark.parametrize("trouble", ["slow", "error"])
async def test_one_that_has_cleaned_up_starts_afresh_only_by_hand(engine, trouble):
    main, done = checkout_with(trouble, cleans_up=True)
    run = await engine.start(main)
    with pytest.raises(NondeterminismError, match=r"clean-up has called task refund\(\)"):
        await run.result()
    assert done == ["charge", "ship", "refund"]
    await run.retry()
    await run.result()
    assert done == ["charge", "ship", "refund", "charge", "ship"]


async def test_a_graph_that_is_cancelled_and_called_with_other_input_starts_afresh(engine):
    async def answer(state):
        await anyio.sleep(state["delay"])
        return {"answer": state["delay"]}

    graph = StateGraph().add_node(answer).add_edge(START, "answer").compile()

    @task
    async def impatient():
        with anyio.move_on_after(0.2):
            await graph.ainvoke({"delay": 60})
        return (await graph.ainvoke({"delay": 0}))["answer"]

    assert await engine.run(calling(impatient)) == 0
