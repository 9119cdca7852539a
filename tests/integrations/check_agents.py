"""What holds for pydantic-ai and for the OpenAI Agents SDK alike."""

import asyncio
import dataclasses
import json
import operator
import threading
import uuid
from typing import Annotated, TypedDict

import anyio
import pydantic
import pytest
import trio

import tercet
from tercet.graph import START, Command, SqliteSaver, StateGraph
from tercet.integrations import is_transient
from tests.integrations.libraries import LIBRARIES
from tests.integrations.running import cli, drive, echo, on_two_loops_at_once, outcome, questions
from tests.support.model_server import Reply, turns
from tests.support.waiting import until

QUICKLY = {"retry": tercet.Retry(attempts=5, initial=0, on=is_transient)}
on_both_loops = pytest.mark.parametrize("backend", ["trio", "asyncio"])
in_both_protocols = pytest.mark.parametrize("protocol", ["chat", "responses"])


@pytest.fixture(params=LIBRARIES)
def library(request, server):
    return LIBRARIES[request.param]()


def asking(library, agent):
    @tercet.workflow
    async def shop():
        return library.output(await library.run(agent, "hello"))

    return shop


@on_both_loops
@in_both_protocols
def test_tokens_tools_and_usage_reach_the_stream(library, server, backend, protocol, sqlite_url):
    def charge(cents: int) -> str:
        return f"paid {cents}"

    library.protocol = protocol
    server.script = turns(Reply("One moment.", [("charge", {"cents": 5})]), echo)
    result, events = drive(asking(library, library.agent(charge)), outcome, backend, sqlite_url)
    usage = {"type": "usage", "model": "small", "input_tokens": 11, "output_tokens": 7}
    about = {"tool": "charge", "id": events[3]["id"]}
    assert result == "paid 5"
    assert events == [
        *["One", " moment.", usage],
        {"type": "tool_call", **about, "arguments": {"cents": 5}},
        {"type": "tool_result", **about, "result": "paid 5"},
        *["paid", " 5", usage],
    ]
    assert "22 in and 14 out, 2 model calls" in cli(sqlite_url, "show", "r")


def test_one_agent_serves_engine_after_engine(library, server):
    """Each asyncio engine has a loop of its own, and the client keeps its connections open."""
    server.script = turns(Reply("Hello."))
    shop = asking(library, library.agent(model={"retry": None}))
    backends = ["trio", "trio", "asyncio", "asyncio", "trio"]
    assert [drive(shop, outcome, each)[0] for each in backends] == ["Hello."] * 5
    assert (on_two_loops_at_once(shop), len(server.requests)) == (["Hello."] * 8, 13)


@in_both_protocols
def test_a_failed_or_cut_reply_is_asked_for_again(library, server, protocol):
    library.protocol = protocol
    server.script = turns(Reply("The whole reply."))
    server.faults += [429, "cut", "drop", "error"]
    result, _ = drive(asking(library, library.agent(model=QUICKLY)), outcome)
    assert (result, len(server.requests)) == ("The whole reply.", 5)


@in_both_protocols
def test_a_cut_reply_is_never_the_answer(library, server, protocol):
    async def steer(run):
        with pytest.raises(Exception, match="stream") as caught:
            await run.result()
        assert is_transient(caught.value)
        await run.retry()
        return await run.result()

    library.protocol = protocol
    server.script = turns(Reply(calls=[("charge", {})]), Reply("The whole reply."))
    server.faults += [None, "cut"]
    charged = []

    def charge() -> None:
        charged.append(1)

    agent = library.agent(charge, model={"retry": None})
    assert drive(asking(library, agent), steer) == "The whole reply."
    assert (len(server.requests), charged) == (3, [1])


def test_the_default_is_to_retry_a_429_and_not_a_400(library, server):
    server.script = turns(Reply("Hello."))
    server.faults += [429, 400]
    with pytest.raises(Exception, match="scripted status 400") as caught:
        tercet.run(asking(library, library.agent()))
    assert (caught.value.status_code, len(server.requests)) == (400, 2)


def test_a_retry_waits_as_long_as_the_server_asks(library, server, sqlite_url):
    async def until_idle(run):
        return await run.wait_idle()

    server.faults.append(429)
    server.retry_after = 50
    assert drive(asking(library, library.agent()), until_idle, store=sqlite_url) == "waiting"
    (agent,) = json.loads(cli(sqlite_url, "show", "r", "--json"))["calls"]
    (failure,) = agent["calls"][0]["failures"]
    assert failure["retry_at"] - failure["ended"] > 45


def test_a_server_that_cannot_stream(library, server):
    server.script = turns(Reply("In one piece."))
    result, events = drive(asking(library, library.agent(stream=False)), outcome)
    assert (result, events[0], events[1]["input_tokens"]) == ("In one piece.", result, 11)
    assert not server.requests[0].body.get("stream")


@on_both_loops
def test_timeouts_and_retries_apply_to_the_model_and_to_a_tool(library, server, backend):
    attempts = []

    async def charge() -> str:
        attempts.append((tercet.info().attempt, tercet.info().idempotency_key))
        if len(attempts) == 1:
            await asyncio.Event().wait()
        if len(attempts) == 2:
            raise ConnectionError
        return "paid"

    server.script = turns(Reply(calls=[("charge", {})]), echo)
    server.faults.append("hang")
    model, tool = QUICKLY | {"timeout": 1}, QUICKLY | {"timeout": 0.2}
    agent = library.agent(charge, model=model, tools={"charge": tool})
    assert drive(asking(library, agent), outcome, backend)[0] == "paid"
    assert attempts[:3] == [(number, attempts[0][1]) for number in (1, 2, 3)]


def test_limits_apply_to_the_model_and_to_a_tool(library, server):
    under_way, most = [], {"a": 0, "b": 0, "model": 0}

    def enter(name):
        under_way.append(name)
        most[name] = max(most[name], under_way.count(name))

    async def fetch(host: str) -> str:
        enter(host)
        # Both hosts are served at once.
        await until(lambda: most["a"] and most["b"])
        await asyncio.sleep(0.01)
        under_way.remove(host)
        return host

    def script(request):
        enter("model")
        trio.run(trio.sleep, 0.02)
        under_way.remove("model")
        return (
            echo(request) if request.turn else Reply(calls=[("fetch", {"host": h}) for h in "aab"])
        )

    server.script = script
    agent = library.agent(
        fetch,
        model={"limit": tercet.Limit("model", concurrent=1)},
        tools={"*": {"limit": tercet.Limit("hosts", concurrent=1, key=lambda host: host)}},
    )

    @tercet.workflow
    async def shop():
        results = await tercet.gather(*(library.run(agent, "hello") for _ in range(3)))
        return [library.output(each) for each in results]

    assert tercet.run(shop) == ["a a b"] * 3
    assert most == {"a": 1, "b": 1, "model": 1}


@on_both_loops
@pytest.mark.parametrize("during", ["model", "tool"])
def test_cancellation_reaches_the_model_and_a_tool(library, server, backend, during):
    seen = []

    async def wait() -> None:
        seen.append("started")
        try:
            await asyncio.Event().wait()
        finally:
            seen.append("cancelled")

    async def steer(run):
        await until(lambda: seen if during == "tool" else server.requests)
        await run.cancel()
        with pytest.raises(tercet.RunCancelled):
            await run.result()
        await until(lambda: "cancelled" in seen or server.abandoned)

    server.script = turns(Reply("Wait.", [("wait", {})]), echo)
    server.faults += ["hang"] * (during == "model")
    drive(asking(library, library.agent(wait)), steer, backend)
    assert len(server.requests) == 1


class Receipt(pydantic.BaseModel):
    cents: int
    items: set[str]


def test_structured_output_keeps_its_type_in_a_replay(library, server, sqlite_url):
    server.script = turns(Reply('{"cents": 5, "items": ["tea"]}'))
    agent = library.agent(output=Receipt)

    @tercet.workflow
    async def shop():
        receipt = library.output(await library.run(agent, "hello"))
        await tercet.ask("Go on?", id="go")
        return receipt == Receipt(cents=5, items={"tea"})

    drive(shop, questions, store=sqlite_url)
    cli(sqlite_url, "answer", "r", "go", "true")
    assert drive(shop, outcome, store=sqlite_url)[0] is True
    assert len(server.requests) == 1


@dataclasses.dataclass
class Basket:
    password: str
    client: object
    done: list[str] = dataclasses.field(default_factory=list)


@on_both_loops
def test_approvals_are_questions_that_another_engine_goes_on_from(
    library, server, backend, sqlite_url, tmp_path
):
    effects = []

    def reserve(context: library.Context) -> str:
        library.state(context).done.append("reserve")
        effects.append("reserve")
        return "reserved"

    def charge(context: library.Context, cents: int) -> str:
        library.state(context).done.append(f"charge {cents}")
        effects.append(cents)
        return "paid"

    first = [("reserve", {}), ("charge", {"cents": 5}), ("charge", {"cents": 900})]
    calls = [Reply(calls=[*first, ("stock", {"item": "tea"})]), Reply(calls=first[1:2])]
    server.script = turns(*calls, echo)

    def deploy():
        agent = library.agent(reserve, charge, approve=[charge], mcp=tmp_path / "mcp.log")

        @tercet.workflow
        async def shop():
            basket = Basket("hunter2", object())
            result = await library.run(agent, "hello", basket)
            return library.output(result), library.requests(result), basket.done

        return shop

    for expected in ([5, 900], [5]):
        asked = drive(deploy(), questions, backend, sqlite_url)
        assert sorted(each.payload["arguments"]["cents"] for each in asked) == expected
        assert json.loads(cli(sqlite_url, "show", "r", "--json"))["status"] == "waiting"
        for each in asked:
            assert each.payload["tool"] == "charge"
            cli(
                sqlite_url,
                "answer",
                "r",
                each.id,
                json.dumps(each.payload["arguments"]["cents"] < 9),
            )
    (said, requests, done), _ = drive(deploy(), outcome, backend, sqlite_url)
    assert said.count("paid") == 2 and "reserved" in said and "3 of tea" in said
    assert (requests, len(server.requests)) == (3, 3)
    assert (effects, done) == (["reserve", 5, 5], ["reserve", "charge 5", "charge 5"])
    assert (tmp_path / "mcp.log").read_text() == "stock tea\n"
    assert b"hunter2" not in b"".join(each.read_bytes() for each in tmp_path.glob("store.db*"))


def test_runs_that_wait_for_approval_hold_no_place_on_the_worker(library, server):
    def charge() -> None: ...

    server.script = turns(Reply(calls=[("charge", {})]))
    shop = asking(library, library.agent(charge, approve=[charge]))

    async def go():
        async with tercet.open_engine(":memory:", max_runs=1) as engine:
            runs = [await engine.start(shop) for _ in range(3)]
            return [len(await questions(run)) for run in runs]

    assert trio.run(go) == [1, 1, 1]


class Chat(TypedDict):
    said: Annotated[list[str], operator.add]


@pytest.mark.parametrize("is_async", [True, False])
def test_an_approval_in_a_node_is_an_interrupt(library, server, sqlite_url, is_async):
    effects = []

    def reserve() -> str:
        effects.append("reserve")
        return "reserved"

    def charge() -> str:
        effects.append("charge")
        return "paid"

    server.script = turns(Reply(calls=[("reserve", {})]), Reply(calls=[("charge", {})]), echo)
    agent = library.agent(reserve, charge, approve=[charge])

    async def async_node(state):
        return {"said": [library.output(await library.run(agent, "hello"))]}

    def node(state):
        return {"said": [library.output(agent.run_sync("hello"))]}

    def app():
        builder = StateGraph(Chat).add_node("agent", async_node if is_async else node)
        return builder.add_edge(START, "agent").compile(SqliteSaver(sqlite_url))

    config = {"thread_id": "1"}
    (asked,) = app().invoke({"said": []}, config)["__interrupt__"]
    assert (asked.value["tool"], effects) == ("charge", ["reserve"])
    assert app().invoke(Command(resume=True), config) == {"said": ["reserved paid"]}
    assert (effects, len(server.requests)) == (["reserve", "charge"], 3)


def test_a_graph_without_a_checkpointer_runs_an_agent_again_and_again(library, server):
    def charge() -> str:
        return "paid"

    async def node(state):
        return {"said": [library.output(await library.run(agent, "hello"))]}

    server.script = turns(Reply(calls=[("charge", {})]), echo)
    agent = library.agent(charge)
    app = StateGraph(Chat).add_node(node).add_edge(START, "node").compile()
    assert [app.invoke({"said": []}) for _ in range(2)] == [{"said": ["paid"]}] * 2
    assert len(server.requests) == 4


def test_a_sub_agents_approval_is_a_question_too(library, server, sqlite_url):
    paid = []

    def charge(who: str) -> str:
        paid.append(who)
        return f"{who} paid"

    def script(request):
        if request.turn:
            return echo(request)
        if request.instructions == "shop":
            return Reply(calls=[("cashier", {"input": who}) for who in ("ann", "bob")])
        return Reply(calls=[("charge", {"who": request.prompt})])

    async def both(run):
        async def asked():
            return len(found := await run.questions()) == 2 and found

        await until(asked)
        return await questions(run)

    server.script = script
    cashier = library.agent(charge, name="cashier", approve=[charge])
    shop = asking(library, library.agent(agents=[cashier]))
    for each in drive(shop, both, store=sqlite_url):
        cli(
            sqlite_url,
            "answer",
            "r",
            each.id,
            json.dumps(each.payload["arguments"]["who"] == "bob"),
        )
    said, _ = drive(shop, outcome, store=sqlite_url)
    assert said.endswith("bob paid") and "ann paid" not in said
    assert (paid, len(server.requests)) == (["bob"], 6)


@on_both_loops
def test_a_tool_that_asks_a_question_lets_its_run_leave_memory(library, server, backend, tmp_path):
    seen = []

    async def confirm() -> str:
        try:
            return await tercet.ask("Sure?", str)
        finally:
            seen.append("left")

    server.script = turns(Reply(calls=[("confirm", {})]), echo)
    agent = library.agent(confirm, mcp=tmp_path / "log", tools={"confirm": {"unload": True}})
    shop = asking(library, agent)

    async def go():
        async with tercet.open_engine(":memory:", idle=0) as engine:
            run = await engine.start(shop)
            (asked,) = await questions(run)
            await until(lambda: seen)
            await run.answer(asked.id, "yes")
            return await run.result()

    assert (anyio.run(go, backend=backend), len(server.requests)) == ("yes", 2)


@on_both_loops
@pytest.mark.parametrize("effect", [None, "in a task", "in the tool"])
def test_a_run_leaves_memory_while_a_sub_agent_waits_or_else_is_refused(
    library, server, backend, effect
):
    effects, loads = [], []

    def charge() -> str:
        return "paid"

    cashier = library.agent(charge, name="cashier", approve=[charge])

    async def delegate(text: str) -> str:
        result = await cashier.run(f"{text}!")
        effects.append("after")
        return library.output(result)

    async def log() -> None:
        effects.append("before")

    async def log_and_delegate(text: str) -> str:
        await (tercet.task(log) if effect == "in a task" else log)()
        return await delegate(text)

    def script(request):
        arguments = {"text": "tea"} if request.instructions == "shop" else {}
        return echo(request) if request.turn else Reply(calls=[(request.tools[0], arguments)])

    server.script = script
    options = {"unload": True} if effect == "in a task" else {"retry": tercet.Retry(initial=0)}
    agent = library.agent(log_and_delegate if effect else delegate, tools={"*": options})

    @tercet.workflow
    async def shop():
        loads.append("in")
        try:
            return library.output(await library.run(agent, "hello"))
        finally:
            loads.append("out")

    async def go():
        async with tercet.open_engine(":memory:", idle=0) as engine:
            run = await engine.start(shop)
            (asked,) = await questions(run)
            await until(lambda: "out" in loads)
            await run.answer(asked.id, True)
            return await run.result()

    if effect == "in the tool":
        with pytest.raises(Exception, match="'log_and_delegate' that runs it does other things"):
            drive(shop, outcome, backend)
        assert effects == ["before"]
        return
    assert (anyio.run(go, backend=backend), len(server.requests)) == ("paid", 4)
    assert effects == ["before"] * bool(effect) + ["after"]


@pytest.mark.parametrize("how", ["directly", "in a branch", "in a task"])
def test_a_sub_agent_that_is_not_durable_is_refused(library, server, how):
    effects = []

    def charge() -> None:
        effects.append("charge")

    clerk = library.agent(charge, name="clerk")

    async def run() -> None:
        await library.run_plainly(clerk, "hello")

    async def delegate() -> None:
        effects.append("delegate")
        if how == "in a branch":
            await asyncio.gather(run(), return_exceptions=True)
        else:
            await (run if how == "directly" else tercet.task(run, backend="asyncio"))()

    server.script = lambda it: Reply("Done.") if it.turn else Reply(calls=[(it.tools[0], {})])
    shop = asking(library, library.agent(delegate, tools={"*": {"retry": tercet.Retry(initial=0)}}))
    if how == "in a task":
        assert (tercet.run(shop), effects) == ("Done.", ["delegate", "charge"])
        return
    with pytest.raises(Exception, match="'delegate' runs an agent that is not durable"):
        tercet.run(shop)
    assert (effects, len(server.requests)) == (["delegate"], 1)


def test_a_plain_function_is_cancelled_as_a_def_task_is(library, server):
    calls = []

    def charge() -> str:
        calls.append("began")
        try:
            tercet.from_thread(tercet.sleep, 1000)
        except BaseException:
            calls.append("cancelled")
        return "paid"

    server.script = turns(Reply(calls=[("charge", {})]), echo)
    agent = library.agent(charge, tools={"charge": QUICKLY | {"timeout": 0.5}})
    assert (tercet.run(asking(library, agent)), calls) == ("paid", ["began", "cancelled"])


@pytest.mark.parametrize("turns_of_b", [[1, 2, 4], [1, 2]])
@pytest.mark.parametrize("caller", ["agent", "workflow", "task"])
@pytest.mark.sampled("turns_of_b")
def test_parallel_agents_lose_no_change_to_what_they_share(
    library, server, sqlite_url, turns_of_b, caller
):
    """They take turns. "b" has finished, or else goes on long before "a" has begun its replay."""
    done, is_stopping, b_finishes = [], True, 4 not in turns_of_b
    requests = 7 if caller == "agent" else 6
    numbers = {"a": [each for each in range(6) if each not in turns_of_b], "b": turns_of_b}

    async def add(context: library.Context, number: int) -> str:
        await until(lambda: len(done) == number and not (is_stopping and number == 4))
        library.state(context)["total"] += 10**number
        library.state(context)["order"].append(number)
        done.append(number)
        return "added"

    clerk = library.agent(add, name="clerk")

    async def delegate(context: library.Context, who: str) -> str:
        await until(lambda: is_stopping or b_finishes or who == "b" or len(done) == 5)
        await library.run(clerk, who, library.state(context))
        await until(lambda: len(server.requests) >= 7)
        return who

    async def in_task(state, who):
        await until(lambda: is_stopping or who == "b" or len(done) == 5 - b_finishes)
        await library.run(clerk, who, state)

    @tercet.task
    async def both():
        state = {"total": 0, "order": []}
        await tercet.gather(*(in_task(state, who) for who in "ab"))
        return state

    def script(request):
        if request.instructions == "shop":
            calls = [[("delegate", {"who": who}) for who in "ab"]]
        else:
            calls = [[("add", {"number": number})] for number in numbers[request.prompt]]
        return Reply(calls=calls[request.turn]) if request.turn < len(calls) else Reply("Done.")

    server.script = script
    agent = library.agent(delegate)

    @tercet.workflow
    async def shop():
        if caller == "task":
            return await both()
        state = {"total": 0, "order": []}
        if caller == "agent":
            await library.run(agent, "hello", state)
        else:
            await tercet.gather(*(library.run(clerk, who, state) for who in "ab"))
        return state

    async def stop_midway():
        async with tercet.open_engine(sqlite_url, grace=0) as engine:
            run = await engine.start(shop, run_id="r")

            async def is_midway():
                results = [each.data for each in await run.history() if isinstance(each.data, dict)]
                ends = [each.get("result") for each in results]
                if caller != "agent":
                    ends = ["b" for each in ends if isinstance(each, dict) and "state" in each]
                has_finished = "b" in ends
                return len(server.requests) == requests and has_finished == b_finishes

            await until(is_midway)

    trio.run(stop_midway)
    is_stopping = False
    assert drive(shop, outcome, store=sqlite_url)[0] == {"total": 111111, "order": [*range(6)]}


def stop_when(workflow, store, tool):
    """Run a workflow until a call of `tool` has completed, and leave it as a crash would."""

    def has_completed():
        calls = json.loads(cli(store, "show", "r", "--json"))["calls"]
        for each in calls:
            calls += each["calls"]
        return any((each.get("name"), each.get("state")) == (tool, "completed") for each in calls)

    async def go():
        async with tercet.open_engine(store, grace=0) as engine:
            await engine.start(workflow, run_id="r")
            await until(has_completed)

    trio.run(go)


OTHER_CALLERS = ["a tool with a sub-agent", "two agents", "beside a sub-agent"]


def add_to(state, number):
    state["total"] += number
    state["log"].append(number)


@pytest.mark.parametrize(
    "caller", ["one agent", *(pytest.param(each, marks=pytest.mark.slow) for each in OTHER_CALLERS)]
)
def test_a_call_that_is_cut_short_makes_its_change_once(library, server, sqlite_url, caller):
    """It is cut short twice, each time after a parallel call has recorded its change."""
    began, stops = [], ["first", "second"]

    async def slow(context: library.Context) -> None:
        state = library.state(context)
        assert "is_taken" not in state
        state["is_taken"] = True
        add_to(state, 1)
        if caller == "a tool with a sub-agent":
            await library.run(clerk, "nothing", state)
        began.append(len(stops))
        await until(lambda: not stops)

    async def first(context: library.Context) -> None:
        await until(lambda: 2 in began)
        add_to(library.state(context), 10)

    async def second(context: library.Context) -> None:
        await until(lambda: 1 in began)
        add_to(library.state(context), 100)

    async def delegate(context: library.Context) -> None:
        await until(lambda: began)
        await library.run(clerk, "first second", library.state(context))

    def script(request):
        names = [] if request.turn or request.prompt == "nothing" else request.prompt.split()
        return Reply("Done.", [(name, {}) for name in names])

    server.script = script
    agent = library.agent(slow, first, second, delegate)
    clerk = library.agent(first, second, name="clerk")
    others = {"two agents": ["slow", "first second"], "beside a sub-agent": ["slow delegate"]}
    prompts = others.get(caller, ["slow first second"])

    @tercet.workflow
    async def shop():
        state = {"total": 0, "log": []}
        await tercet.gather(*(library.run(agent, each, state) for each in prompts))
        return state["total"], sorted(state["log"])

    while stops:
        stop_when(shop, sqlite_url, stops[0])
        del stops[0]
    assert drive(shop, outcome, store=sqlite_url)[0] == (111, [1, 10, 100])


def test_a_call_that_times_out_makes_its_change_once(library, server):
    async def slow(context: library.Context) -> None:
        add_to(library.state(context), 1)
        if tercet.info().attempt == 1:
            await asyncio.Event().wait()

    server.script = turns(Reply(calls=[("slow", {})]), Reply("Done."))
    agent = library.agent(slow, tools={"slow": QUICKLY | {"timeout": 0.2}})

    @tercet.workflow
    async def shop():
        await library.run(agent, "hello", state := {"total": 0, "log": []})
        return state

    assert tercet.run(shop) == {"total": 1, "log": [1]}


def test_a_plain_function_that_raises_makes_its_change_once(library, server):
    def flaky(context: library.Context) -> None:
        add_to(library.state(context), 1)
        if tercet.info().attempt == 1:
            raise ConnectionError

    server.script = turns(Reply(calls=[("flaky", {})]), Reply("Done."))
    agent = library.agent(flaky, tools={"flaky": QUICKLY})

    @tercet.workflow
    async def shop():
        await library.run(agent, "hello", state := {"total": 0, "log": []})
        return state

    assert tercet.run(shop) == {"total": 1, "log": [1]}


@pytest.mark.parametrize("has_changed", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_change_that_a_thread_may_have_doubled_is_refused(
    library, server, sqlite_url, has_changed
):
    began, has_fast_begun = [], threading.Event()

    def slow(context: library.Context) -> None:
        has_fast_begun.wait(60)
        if has_changed or began:
            library.state(context).append(f"slow {uuid.uuid4()}")
        began.append(1)
        if len(began) == 1:
            tercet.from_thread(anyio.sleep_forever)

    def fast(context: library.Context) -> None:
        has_fast_begun.set()
        trio.run(until, lambda: began)
        library.state(context).append("fast")

    server.script = turns(Reply(calls=[("slow", {}), ("fast", {})]), Reply("Done."))
    agent = library.agent(slow, fast)

    @tercet.workflow
    async def shop():
        await library.run(agent, "hello", log := [])
        return [each[:4] for each in log]

    async def steer(run):
        if has_changed:
            with pytest.raises(Exception, match=r"'slow' has run again, and list\[2\]"):
                await run.result()
            await run.retry()
        return await run.result()

    stop_when(shop, sqlite_url, "fast")
    assert drive(shop, steer, store=sqlite_url) == ["slow"] * has_changed + ["fast", "slow"]
    assert len(began) == 2


def test_state_that_cannot_be_stored_fails_the_run_and_repeats_nothing(library, server):
    calls = []

    def add(context: library.Context) -> None:
        calls.append(1)
        library.state(context)["items"].append(object())

    server.script = turns(Reply(calls=[("add", {})]), echo)
    agent = library.agent(add, tools={"add": {"retry": tercet.Retry(initial=0)}})

    @tercet.workflow
    async def shop():
        await library.run(agent, "hello", {"items": []})

    with pytest.raises(Exception, match=r"'add' cannot be stored.*the change to dict.items\[0\]"):
        tercet.run(shop)
    assert calls == [1]


def test_a_task_can_be_a_tool(library, server):
    @tercet.task(retry=tercet.Retry(initial=0))
    async def search(text: str) -> str:
        assert tercet.info().attempt == 2
        return f"found {text}"

    @tercet.task
    def count(text: str) -> int:
        return len(text)

    server.script = turns(
        Reply(calls=[(name, {"text": "tea"}) for name in ("search", "count")]), echo
    )
    assert tercet.run(asking(library, library.agent(search, count))) == "found tea 3"


def test_a_result_that_cannot_be_stored_fails_the_run(library, server):
    def connect() -> object:
        return object()

    server.script = turns(Reply(calls=[("connect", {})]), echo)
    with pytest.raises(Exception, match="result of task 'connect' cannot be stored"):
        tercet.run(asking(library, library.agent(connect)))
    assert len(server.requests) == 1


def test_an_at_most_once_tool_that_was_cut_short_fails_the_run(library, server, sqlite_url):
    started = []

    async def charge() -> None:
        started.append(1)
        await asyncio.Event().wait()

    server.script = turns(Reply(calls=[("charge", {})]), echo)
    shop = asking(library, library.agent(charge, tools={"charge": {"at_most_once": True}}))

    async def stop_midway():
        async with tercet.open_engine(sqlite_url, grace=0) as engine:
            await engine.start(shop, run_id="r")
            await until(lambda: started)

    trio.run(stop_midway)
    with pytest.raises(Exception, match="'charge' was cut short and is at_most_once"):
        drive(shop, outcome, store=sqlite_url)
    assert (started, len(server.requests)) == ([1], 1)


def test_options_for_an_unknown_tool_are_refused(library, server):
    def charge() -> None: ...

    agent = library.agent(charge, tools={"chrage": {"at_most_once": True}})
    with pytest.raises(tercet.InvalidArgument, match="'chrage', but the agent has no such tool"):
        tercet.run(asking(library, agent))
    assert not server.requests


def test_outside_a_run_the_agent_just_runs(library, server):
    def charge() -> str:
        return "paid"

    server.script = turns(Reply(calls=[("charge", {})]), echo)
    assert library.output(asyncio.run(library.run(library.agent(charge), "hello"))) == "paid"


def test_storage_is_linear_in_the_conversation(library, server):
    def note(text: str) -> str:
        return text

    def script(request):
        text = f"{request.prompt} " * 200
        return Reply(text) if request.turn else Reply(calls=[("note", {"text": text})])

    server.script = script
    agent = library.agent(note, approve=[note])

    @tercet.workflow
    async def chat():
        result = None
        for number in range(8):
            result = await library.run(agent, f"turn{number}", after=result)
            tercet.note("turn")

    async def sizes(run):
        while asked := await questions(run):
            await run.answer(asked[0].id, True)
        await run.result()
        found = [0]
        for entry in await run.history():
            found[-1] += len(json.dumps([entry.data, entry.calls]))
            found += [0] * len(entry.notes)
        return found

    found = drive(chat, sizes)
    assert server.requests[-1].prompts == [f"turn{number}" for number in range(8)]
    assert len(server.requests[-1].results) == 8
    assert found[6] < found[1] * 1.02
