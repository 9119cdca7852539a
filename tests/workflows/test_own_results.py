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
from tercet.graph import START, Command, InMemorySaver, StateGraph, interrupt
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


class Service:
    def __init__(self, name, made):
        self.name, self.made, self.calls = name, made, 0

    async def __call__(self, number):
        self.made.append(self.name)
        self.calls += 1
        return self.name


def lookup_method(name, made):
    return task(Service(name, made).__call__)


def lookup_object(name, made):
    return task(Service(name, made), name="lookup")


@pytest.mark.parametrize("make", [lookup_in, lookup_for, lookup_with, lookup_method, lookup_object])
async def test_tasks_with_one_name_are_told_apart(engine, make):
    made = []
    crm, billing = make("crm", made), make("billing", made)
    main = in_turned_order(lambda: crm(7), lambda: billing(7))
    assert await engine.run(main) == made == ["crm", "billing"]


async def test_a_method_is_the_same_task_after_its_object_has_changed(engine):
    service, tasks = Service("crm", []), []

    @task(retry=AGAIN)
    async def body():
        tasks.append(task(service.__call__))
        await tasks[-1](7)
        if tercet.info().attempt == 1:
            raise ConnectionError

    await engine.run(calling(body))
    assert service.made == ["crm"]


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
@pytest.mark.sampled("anyio_backend")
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


def researcher(done, fails_in=None):
    async def plan(state):
        done.append(f"plan {state['topic']}")
        if fails_in == "plan" and len(done) == 1:
            raise ConnectionError

    async def write(state):
        if fails_in == "write" and len(done) == 1 and state["topic"] == "cats":
            raise ConnectionError
        return {"answer": f"about {state['topic']}"}

    return StateGraph().add_sequence([plan, write]).add_edge(START, "plan").compile()


def changing_its_mind(graph):
    @task(retry=AGAIN)
    async def agent():
        is_first = tercet.info().attempt == 1
        result = await graph.ainvoke({"topic": "cats" if is_first else "dogs"})
        if is_first:
            raise ConnectionError
        return result["answer"]

    return calling(agent)


@pytest.mark.parametrize("fails_in", [None, "write"])
@pytest.mark.sampled("anyio_backend")
async def test_a_graph_is_not_given_the_result_for_other_input(engine, fails_in):
    done = []
    run = await engine.start(changing_its_mind(researcher(done, fails_in)))
    with pytest.raises(NondeterminismError, match="with other input"):
        await run.result()
    assert done == ["plan cats"]
    await run.retry()
    assert await run.result() == "about dogs"


async def test_a_graph_that_had_finished_nothing_starts_afresh_on_other_input(engine):
    assert await engine.run(changing_its_mind(researcher([], "plan"))) == "about dogs"


@pytest.mark.parametrize("asks_inside", [False, True])
async def test_a_graph_keeps_its_work_across_a_question_whatever_its_input(asks_inside):
    done = []

    async def draft(state):
        done.append(state["at"])

    async def review(state):
        return {"approved": asks_inside and interrupt("Send it?")}

    inner = StateGraph().add_sequence([draft, review]).add_edge(START, "draft").compile()

    async def agent(state):
        result = await inner.ainvoke({"at": time.time()})
        return {"approved": result["approved"] or interrupt("Send it?")}

    app = StateGraph().add_node(agent).add_edge(START, "agent").compile(InMemorySaver())
    await app.ainvoke({}, {"thread_id": 1})
    assert await app.ainvoke(Command(resume=True), {"thread_id": 1}) == {"approved": True}
    assert len(done) == 1


async def test_a_failed_workflow_is_not_started_afresh_on_other_arguments(engine):
    charged = []

    @task(at_most_once=True)
    async def charge():
        charged.append(1)

    @task
    async def ship():
        raise ConnectionError

    @workflow
    async def checkout(at: float):
        await charge()
        await ship()

    @task(retry=AGAIN)
    async def guarded():
        await checkout(time.time())

    with pytest.raises(NondeterminismError, match="made a different call"):
        await engine.run(calling(guarded))
    assert charged == [1]


@pytest.mark.parametrize("check_args", [True, False])
async def test_a_retry_repeats_only_the_failures_that_the_body_had_not_got_past(engine, check_args):
    calls = []

    @task(check_args=check_args)
    async def charge(card):
        calls.append(card)
        if card != "b" and calls.count(card) == 1:
            raise ConnectionError

    @task(retry=AGAIN)
    async def collect():
        failed = []
        # With unchecked arguments, nothing shows that the second "c" is the first made again.
        for card in ["a", "b", "c", "c"] if check_args else ["a", "b"]:
            try:
                await charge(card)
            except ConnectionError:
                failed.append(card)
        if "a" in failed:
            raise ConnectionError
        return failed

    assert await engine.run(calling(collect)) == (["c"] if check_args else [])
    assert calls == (["a", "b", "c", "c", "a"] if check_args else ["a", "b", "a"])


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize(("reraises", "charges"), [(False, ["paypal"]), (True, ["paypal", "card"])])
async def test_a_failure_that_had_a_fallback_stands(engine, by_hand, reraises, charges):
    made, attempts = [], []

    @task
    async def card():
        if len(attempts) == 1:
            raise ConnectionError("card")
        made.append("card")

    @task
    async def paypal():
        made.append("paypal")

    @task(retry=None if by_hand else AGAIN)
    async def pay():
        attempts.append(1)
        try:
            await card()
        except ConnectionError:
            await paypal()
            if reraises:
                raise
        if len(attempts) == 1:
            raise OSError("later")

    run = await engine.start(calling(pay))
    if by_hand:
        assert await run.wait_idle() == "failed"
        await run.retry()
    await run.result()
    assert made == charges


async def test_an_answer_does_not_go_to_another_question(engine):
    @task(retry=AGAIN)
    async def refund():
        attempt = tercet.info().attempt
        approved = await tercet.ask(f"refund {5**attempt}?", bool)
        if attempt == 1:
            raise ConnectionError
        return approved

    run = await engine.start(calling(refund))
    for payload, answer in [("refund 5?", True), ("refund 25?", False)]:
        await run.wait_idle()
        (question,) = await run.questions()
        assert question.payload == payload
        await run.answer(question.id, answer)
    assert await run.result() is False


async def test_a_send_of_another_value_is_not_dropped(engine):
    @task(retry=AGAIN)
    async def report():
        await tercet.send("amounts", attempt := tercet.info().attempt)
        if attempt == 1:
            raise ConnectionError

    @workflow
    async def main():
        await report()
        return await tercet.wait_for("amounts", max_count=5)

    run = await engine.start(main)
    with pytest.raises(NondeterminismError, match="made a different call"):
        await run.result()
    await run.retry()
    assert await run.result() == [1, 2]
