"""Calls that a node's function or an unwrapped sub-agent makes, plain functions, and `context`."""

import asyncio
import contextlib
import dataclasses
import datetime
import functools
import inspect
import threading
import time
import types

import langgraph.types
import pytest
import trio
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.caches import InMemoryCache
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.language_models import BaseChatModel, FakeListLLM
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.runtime import Runtime
from langgraph.types import interrupt
from langgraph_supervisor import create_supervisor

import tercet
from tercet import Limit, Retry
from tercet.graph import START, Command, MessagesState, StateGraph
from tercet.integrations.langgraph import durable
from tercet.integrations.langgraph._prompt_times import without_now
from tercet.testing import check_recovery
from tests.integrations.langgraph.support import Log, line_of, paying, paying_once, report, running
from tests.integrations.running import cli, drive, on_two_loops_at_once, outcome, questions
from tests.support.model_server import Reply, turns
from tests.support.processes import Script
from tests.support.waiting import until

QUICKLY = Retry(attempts=3, initial=0)
PAY = {"messages": "Pay"}
GLOBAL = None


def as_a_node(graph):
    app = StateGraph(Log).add_node("inner", graph).add_edge(START, "inner")
    return app.compile(":memory:").invoke({}, {"thread_id": "1"})


def repeating(request):
    return Reply(request.prompt.split()[0])


@pytest.mark.parametrize(("is_async", "backend"), [(True, "trio"), (False, "asyncio")])
def test_a_node_that_runs_again_repeats_no_model_call(is_async, backend, server, model, sqlite_url):
    order, replies = ["a", "b"], []

    def finish(some, last):
        replies.append(last)
        order.reverse()
        return {"log": [{name: reply.text for name, reply in some.items()}, interrupt("?")]}

    async def async_node(state):
        some = dict(zip(order, await model.abatch(order), strict=True))
        return finish(some, await model.ainvoke([some["a"], f"c {datetime.datetime.now()}"]))

    def node(state):
        some = dict(zip(order, model.batch(order), strict=True))
        return finish(some, model.invoke([some["a"], f"c {datetime.datetime.now()}"]))

    server.script = repeating
    flow = running(durable(line_of(async_node if is_async else node)), {})
    (asked,) = drive(flow, questions, backend, sqlite_url)
    cli(sqlite_url, "answer", "r", asked.id, "1")
    assert drive(flow, outcome, backend, sqlite_url)[0] == {"log": [{"a": "a", "b": "b"}, 1]}
    assert (len(server.requests), replies[1]) == (3, replies[0])
    assert "3 model calls" in cli(sqlite_url, "show", "r")


@pytest.mark.parametrize("later", ["Friday 1 January 2027, 09:00 AM", "a fine day"])
def test_an_answer_is_never_taken_for_one_about_another_reply(later, server, model):
    days = ["Thursday 31 December 2026, 11:59 PM", later, later]

    async def node(state):
        draft = (await model.ainvoke(f"It is {days.pop(0)}.")).text
        return {"log": [draft, interrupt(draft), (await model.ainvoke("Thanks.")).text]}

    async def steer(run):
        await run.answer((await questions(run))[0].id, True)
        if "fine" in later:
            with pytest.raises(tercet.UsageError, match="asks its model something else"):
                await run.result()
            await run.retry()
        return (await run.result())["log"]

    server.script = lambda request: Reply(str(len(server.requests)))
    expected = ["2", True, "3"] if "fine" in later else ["1", True, "2"]
    assert drive(running(durable(line_of(node)), {}), steer) == expected


def test_a_direct_call_that_failed_is_made_again_and_the_programs_cache_is_kept(server, model):
    async def node(state):
        return {"log": [(await model.ainvoke(each)).text for each in "aba"]}

    async def steer(run):
        with pytest.raises(tercet.integrations.IncompleteReply):
            await run.result()
        await run.retry()
        return await run.result()

    server.script = repeating
    server.faults += [None, "cut"]
    result = drive(running(durable(line_of(node)), {}), steer)
    assert (result, len(server.requests), get_llm_cache()) == ({"log": [*"aba"]}, 4, None)
    set_llm_cache(cache := InMemoryCache())
    try:
        assert tercet.run(running(durable(line_of(node)), {})) == result
        assert len(server.requests) == 6 and get_llm_cache() is cache
    finally:
        set_llm_cache(None)


@pytest.mark.parametrize("how", ["tool", "stream", "cache", "blocking"])
def test_a_call_that_cannot_be_journaled_is_refused_unless_it_is_in_a_task(
    how, server, model, charge, charges
):
    async def call(config):
        match how:
            case "tool":
                await charge.ainvoke({"cents": 5}, config)
            case "stream":
                [each async for each in model.astream("a", config)]
            case "cache":
                await model.model_copy(update={"cache": False}).ainvoke("a", config)
            case "blocking":
                model.invoke("a", config)

    async def node(state, config):
        with pytest.raises(tercet.UsageError):
            await call(config)

    async def with_task(state, config):
        async def body():
            await call(config)

        await tercet.task(body, backend="asyncio")()
        return {"log": ["done"]}

    server.script = repeating
    with pytest.raises(tercet.UsageError, match=r"'n0'.*cannot be journaled.*@tercet\.task"):
        tercet.run(running(durable(line_of(node)), {}))
    assert not charges
    assert tercet.run(running(durable(line_of(with_task)), {})) == {"log": ["done"]}


@pytest.mark.parametrize("how", ["tool", "stream", "cache", "blocking", "completion"])
def test_an_unwrapped_graph_may_make_any_call(how, server, model, charge):
    async def node(state):
        match how:
            case "tool":
                text = await charge.ainvoke({"cents": 5})
            case "stream":
                text = "".join([each.text async for each in model.astream("a")])
            case "cache":
                text = (await model.model_copy(update={"cache": False}).ainvoke("a")).text
            case "blocking":
                text = model.invoke("a").text
            case "completion":
                text = await FakeListLLM(responses=["a"]).ainvoke("a")
        return {"log": [text]}

    server.script = repeating
    assert as_a_node(line_of(node)) == {"log": ["paid 5" if how == "tool" else "a"]}


@pytest.mark.parametrize("how", ["astream", "stream", "blocking"])
def test_an_unwrapped_node_gets_the_reply_that_its_question_was_about(how, server, model):
    def streamed():
        return "".join(each.text for each in model.bind(stop=["x"]).stream("Draft"))

    async def draft():
        if how == "blocking":
            return model.invoke("Draft").text
        return "".join([each.text async for each in model.astream("Draft")])

    async def async_node(state):
        drafts = [await draft(), await draft()]
        return {"log": [*drafts, interrupt(drafts), await draft()]}

    def node(state):
        drafts = [streamed(), streamed()]
        return {"log": [*drafts, interrupt(drafts), streamed()]}

    server.script = lambda request: Reply(f"draft number {len(server.requests)}")
    builder = StateGraph(Log).add_node("inner", line_of(node if how == "stream" else async_node))
    app, thread = builder.add_edge(START, "inner").compile(":memory:"), {"thread_id": "1"}
    first, second = app.invoke({}, thread)["__interrupt__"][0].value
    log = app.invoke(Command(resume=True), thread)["log"]
    assert log == [first, second, True, "draft number 3"] and first != second
    assert inspect.isfunction(vars(BaseChatModel)["stream"])


@pytest.mark.parametrize(
    "form",
    [
        "%A %d %B %Y, %I:%M %p",
        "%a %b %d %H:%M:%S",
        "%m/%d/%Y %H:%M:%S.%f",
        "It is %H:%M.",
        "%B %d, %Y at %I:%M%p",
        "%Y-%m-%d %H:%M",
        "%s",
    ],
)
@pytest.mark.parametrize("zone", [0, -8, 5.5])
def test_the_current_time_is_found_in_any_usual_form(form, zone, monkeypatch):
    def at(now, shown):
        monkeypatch.setattr(time, "time", lambda: now)
        moment = datetime.datetime.fromtimestamp(shown, offset)
        return without_now(moment.strftime(form.replace("%s", str(shown))))

    offset = datetime.timezone(datetime.timedelta(hours=zone))
    first, later = 1_781_000_017, 1_781_300_431
    assert at(first + 3, first) == at(later + 3, later)
    assert at(later, later + 3600) != at(later, later) != at(later, later + 400)


@pytest.mark.parametrize("time_is", ["current", "fixed"])
def test_a_prompt_with_a_time_is_asked_once(time_is, server, model, monkeypatch):
    fixed, failures, real = datetime.datetime.now().isoformat(), [OSError("down")], time.time
    clock = types.SimpleNamespace(time=real, gmtime=time.gmtime)
    monkeypatch.setattr("tercet.integrations.langgraph._prompt_times.time", clock)

    async def node(state):
        when = fixed if time_is == "fixed" else time.ctime(clock.time())[:-5]
        log = [(await model.ainvoke(f"{when}: item {each}")).text for each in (1, 2)]
        if failures:
            clock.time = lambda: real() + 100_000
            raise failures.pop()
        return {"log": [*log, (await model.ainvoke(f"{when}: item 3")).text]}

    async def steer(run):
        with pytest.raises(OSError, match="down"):
            await run.result()
        await run.retry()
        return await run.result()

    server.script = lambda request: Reply(str(len(server.requests)))
    assert drive(running(durable(line_of(node)), {}), steer) == {"log": [*"123"]}


KILLED = """
    import os, sys
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI
    import langgraph.graph
    import tercet
    from tercet.graph import START, MessagesState, StateGraph

    @tool
    def charge() -> str:
        "Charge the customer."
        mark("charge")
        return "paid"

    async def node(state):
        reply = await ChatOpenAI(model="small").ainvoke("Hello")
        mark("asked")
        CALL
        mark("charged")
        return {"messages": [reply]}

    inner = langgraph.graph.StateGraph(langgraph.graph.MessagesState).add_node(node)
    app = StateGraph(MessagesState).add_node("inner", inner.add_edge(START, "node").compile())
    app = app.add_edge(START, "inner").compile(os.environ["TERCET_STORE"])
    for _ in range(2):
        try:
            given = {"messages": "Pay"} if sys.argv[1:] else None
            print(app.invoke(given, {"thread_id": "1"})["messages"][-1].text)
        except tercet.UsageError as error:
            mark("refused")
            print(error)
"""


@pytest.mark.slow
@pytest.mark.parametrize("what", ["the tool 'charge'", "a model"])
def test_after_a_kill_an_unwrapped_graph_repeats_a_call_only_when_told_to(what, server, tmp_path):
    server.script, is_model = repeating, what == "a model"
    uncached = 'await ChatOpenAI(model="small", cache=False).ainvoke("Hi"); mark("charge")'
    call = uncached if is_model else "await charge.ainvoke({})"
    app = Script(tmp_path, KILLED.replace("CALL", call))
    app.crash("start", at="asked")
    app.crash(at="charged")
    refusal, said = app.run().out.splitlines()
    assert f"cut short after it had called {what}" in refusal
    asked = [each.prompt for each in server.requests]
    assert (said, asked) == ("Hello", ["Hello", *["Hi"] * 2 * is_model])
    calls = [each for each in app.marks if each in ("charge", "refused")]
    assert calls == ["charge", "refused", "charge"]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ainvoke", "astream"])
def test_a_kill_repeats_no_model_call_whose_prompt_has_the_time(method, server, tmp_path):
    call = f"ChatOpenAI(model='small').{method}(str(__import__('time').time()))"
    call = f"await {call}" if method == "ainvoke" else f"[each async for each in {call}]"
    server.script, app = repeating, Script(tmp_path, KILLED.replace("CALL", call))
    app.crash("start", at="charged")
    assert app.run().out.split() == ["Hello"] * 2 and len(server.requests) == 2


@pytest.mark.slow
def test_blocking_the_loop_on_the_threads_of_a_batch_is_refused(server, model):
    async def node(state):
        return {"log": [each.text for each in model.batch(["a", "b"])]}

    server.script = repeating
    with pytest.raises(tercet.UsageError, match="'n0' blocks the event loop on a model call"):
        tercet.run(running(durable(line_of(node)), {}))
    assert not server.requests
    assert as_a_node(line_of(node)) == {"log": ["a", "b"]}


def shop_with_clerk(server, model, charge, amounts=(1,), is_async=True):
    """An agent whose tool runs a sub-agent that is not wrapped."""
    clerk = create_agent(model, [charge])

    async def async_delegate():
        """Have the clerk do it."""
        return (await clerk.ainvoke(PAY))["messages"][-1].text

    def delegate():
        """Have the clerk do it."""
        return clerk.invoke(PAY)["messages"][-1].text

    def script(request):
        is_clerk = request.tools == ["charge"]
        first = paying(*amounts) if is_clerk else Reply(calls=[(request.tools[0], {})])
        return turns(first, report)(request)

    server.script = script
    return create_agent(model, [async_delegate if is_async else delegate])


@pytest.mark.parametrize("wrap", [durable, pytest.param(lambda it: it, marks=pytest.mark.slow)])
def test_a_sub_agents_interrupt_repeats_only_the_tools_own_code(wrap, server, model, sqlite_url):
    """That much is LangGraph's rule for `interrupt`."""
    log = []

    def reserve() -> None:
        """Set it aside."""
        log.append("reserve")

    def charge() -> None:
        """Charge the customer."""
        log.append("charge")

    async def delegate() -> None:
        """Have the others do it."""
        log.append("own")
        await tercet.task(reserve)()
        await model.ainvoke("Hello")
        await wrap(create_agent(model, [reserve])).ainvoke(PAY)
        approval = HumanInTheLoopMiddleware({"charge": True})
        await wrap(create_agent(model, [reserve, charge], middleware=[approval])).ainvoke(PAY)

    server.script = lambda it: Reply("Done.", [(name, {}) for name in it.tools[it.turn :][:1]])
    flow = running(durable(create_agent(model, [delegate])), PAY)
    (asked,) = drive(flow, questions, store=sqlite_url)
    cli(sqlite_url, "answer", "r", asked.id, "true")
    drive(flow, outcome, store=sqlite_url)
    assert (log, len(server.requests)) == (["own", *["reserve"] * 3, "own", "charge"], 8)


@pytest.mark.slow
def test_a_tools_own_code_runs_again_just_as_it_does_in_langgraph(server, model):
    def charge() -> None:
        """Charge the customer."""
        log.append("charge")

    def delegate() -> None:
        """Have the clerk do it."""
        log.append("before")
        clerk.invoke(PAY)
        log.append("after")

    log, thread = [], {"configurable": {"thread_id": "1"}}
    server.script = lambda it: Reply("Done.", [(name, {}) for name in it.tools[it.turn :]])
    clerk = create_agent(model, [charge], middleware=[HumanInTheLoopMiddleware({"charge": True})])
    answer = {"decisions": [{"type": "approve"}]}
    theirs = create_agent(model, [delegate], checkpointer=InMemorySaver())
    theirs.invoke(PAY, thread)
    theirs.invoke(langgraph.types.Command(resume=answer), thread)
    builder = StateGraph(MessagesState).add_node("shop", create_agent(model, [delegate]))
    ours = builder.add_edge(START, "shop").compile(":memory:")
    ours.invoke(PAY, thread)
    ours.invoke(Command(resume=answer), thread)
    assert (log, len(server.requests)) == (["before", "before", "charge", "after"] * 2, 8)


def said(agent):
    return tercet.run(running(agent, PAY))["messages"][-1].text


@pytest.mark.parametrize("is_async", [True, False])
def test_limits_reach_a_sub_agent(is_async, server, model):
    at_once = []

    async def async_charge(cents: int) -> str:
        at_once.append(cents)
        await asyncio.sleep(0.02)
        return f"{len(at_once)}{at_once.clear() or ''}"

    def charge(cents: int) -> str:
        """Charge the customer."""
        return asyncio.run(async_charge(cents))

    async_charge.__name__, async_charge.__doc__ = "charge", charge.__doc__
    agent = shop_with_clerk(
        server, model, async_charge if is_async else charge, (1, 2, 3), is_async
    )
    options = {"limit": Limit("till", concurrent=1)}
    assert said(durable(agent, tools={"*": options})) == "1 and 1 and 1"


def test_a_models_timeout_reaches_a_sub_agent(server, model, charge):
    agent = shop_with_clerk(server, model, charge)
    server.faults += [None, "hang"]
    with pytest.raises(tercet.TaskTimeout, match=r"LangGraph\.model"):
        said(durable(agent, model={"timeout": 2, "retry": None}))
    trio.run(until, lambda: server.abandoned)


def test_a_retry_that_cannot_reach_a_sub_agent_is_refused(server, model, charge):
    with pytest.raises(tercet.UsageError, match="Wrap the sub-agent in `durable`"):
        said(durable(shop_with_clerk(server, model, charge), model={"retry": QUICKLY}))
    assert len(server.requests) == 1


def test_a_tools_timeout_and_retry_reach_the_sub_agents_of_deepagents(server, model):
    keys = []

    async def charge(cents: int) -> str:
        """Charge the customer."""
        keys.append(tercet.info().idempotency_key)
        if len(keys) == 1:
            await asyncio.Event().wait()
        return "paid"

    def script(request):
        task = {"description": "Pay", "subagent_type": "general-purpose"}
        first = Reply(calls=[("task", task)]) if "task" in request.tools else paying(1)
        return turns(first, report)(request)

    server.script = script
    options = {"timeout": 0.5, "retry": QUICKLY}
    assert said(durable(create_deep_agent(model, [charge]), tools={"charge": options})) == "paid"
    assert (keys[1:], len(server.requests)) == (keys[:1], 4)


def test_a_models_retry_reaches_the_agents_of_a_supervisor(server, model, charge, charges):
    server.script = paying_once
    server.faults += [None, None, 429, "cut"]
    team = create_supervisor([create_agent(model, [charge], name="clerk")], model=model)
    assert said(durable(team.compile(), model={"retry": QUICKLY})) == "Done."
    assert (len(charges), len(server.requests)) == (1, 6)


def test_a_plain_function_that_times_out_keeps_its_result(server, model):
    calls = []

    def charge(cents: int) -> str:
        """Charge the customer."""
        calls.append(cents)
        with contextlib.suppress(BaseException):
            tercet.from_thread(tercet.sleep, 1000)
        return "paid"

    server.script = turns(paying(1), report)
    options = {"timeout": 0.5, "retry": QUICKLY}
    assert said(durable(create_agent(model, [charge]), tools={"charge": options})) == "paid"
    assert calls == [1]


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
@pytest.mark.parametrize("abandon", [False, True])
def test_cancellation_reaches_a_plain_function(backend, abandon, server, model):
    log, may_end = [], threading.Event()

    def charge(cents: int) -> str:
        """Charge the customer."""
        log.append("began")
        try:
            tercet.from_thread(tercet.sleep, 1000)
        finally:
            may_end.wait(60 if abandon else 0.1)
            log.append("stopped")

    async def steer(run):
        await until(lambda: log)
        await run.cancel()
        with pytest.raises(tercet.RunCancelled):
            await run.result()
        seen = list(log)
        may_end.set()
        return seen

    server.script = turns(paying(1))
    agent = durable(create_agent(model, [charge]), tools={"*": {"abandon_on_cancel": abandon}})
    assert drive(running(agent, PAY), steer, backend) == ["began", "stopped"][: 2 - abandon]


@dataclasses.dataclass
class Till:
    password: str = "hunter2"
    seen: list = dataclasses.field(default_factory=list)


def with_context(server, model):
    async def charge(cents: int, runtime: ToolRuntime[Till]) -> str:
        """Charge the customer."""
        runtime.context.seen.append(cents)
        return "paid"

    def note(state, runtime: Runtime[Till]):
        runtime.context.seen.append("node")

    async def shop(state):
        await agent.ainvoke(PAY)

    def tell(state, runtime: Runtime[Till]):
        return {"log": list(runtime.context.seen)}

    server.script = turns(paying(1), paying(2), report)
    agent = durable(create_agent(model, [charge]))
    graph = durable(line_of(note, shop, note, tell, interrupt_before=["n2"]))

    @tercet.workflow
    async def flow():
        return [(await graph.ainvoke({}, context=(till := Till())))["log"], till.seen]

    return flow, [["node", 1, 2, "node"]] * 2


def test_changes_to_the_context_are_made_again(server, model, sqlite_url, tmp_path):
    async def fail_and_ask(run):
        with pytest.raises(Exception, match="scripted status 400"):
            await run.result()
        await run.retry()
        return await questions(run)

    flow, expected = with_context(server, model)
    server.faults += [None, 400]
    (asked,) = drive(flow, fail_and_ask, store=sqlite_url)
    cli(sqlite_url, "answer", "r", asked.id, "true")
    assert drive(flow, outcome, store=sqlite_url)[0] == expected
    assert b"hunter2" not in b"".join(each.read_bytes() for each in tmp_path.glob("store.db*"))


@pytest.mark.parametrize("is_async", [True, False])
def test_a_tool_that_raises_makes_its_change_once(is_async, server, model):
    def charge(cents: int, runtime: ToolRuntime[Till]) -> str:
        """Charge the customer."""
        runtime.context.seen.append(cents)
        if tercet.info().attempt == 1:
            raise ConnectionError
        return "paid"

    @functools.wraps(charge)
    async def async_charge(**arguments):
        await asyncio.sleep(0)
        return charge(**arguments)

    amounts = [1, 1, 2] if is_async else [1]
    server.script = turns(paying(*amounts), report)
    agent = create_agent(model, [async_charge if is_async else charge])
    agent = durable(agent, tools={"charge": {"retry": QUICKLY}})

    @tercet.workflow
    async def flow():
        await agent.ainvoke(PAY, context=(till := Till()))
        return sorted(till.seen)

    assert tercet.run(flow) == amounts


@pytest.mark.parametrize("is_async", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_sub_agents_interrupt_doubles_no_change(is_async, server, model, sqlite_url):
    def note(state, runtime: Runtime[Till]):
        runtime.context.seen.append("clerk")

    clerk = line_of(note, lambda _: {"log": [interrupt("?")]})

    def delegate(runtime: ToolRuntime[Till]) -> None:
        """Have the clerk do it."""
        runtime.context.seen.append("tool")
        clerk.invoke({})

    @functools.wraps(delegate)
    async def async_delegate(runtime):
        runtime.context.seen.append("tool")
        await clerk.ainvoke({})

    server.script = turns(Reply(calls=[("delegate", {})]), report)
    agent = durable(create_agent(model, [async_delegate if is_async else delegate]))

    @tercet.workflow
    async def flow():
        await agent.ainvoke(PAY, context=(till := Till()))
        return sorted(till.seen)

    (asked,) = drive(flow, questions, store=sqlite_url)
    cli(sqlite_url, "answer", "r", asked.id, "true")
    assert drive(flow, outcome, store=sqlite_url)[0] == ["clerk", "tool"]


@pytest.mark.trio
@pytest.mark.slow
async def test_no_crash_loses_or_doubles_a_change_to_the_context(server, model):
    async def answer(run):
        for asked in await questions(run):
            await run.answer(asked.id, True)

    flow, expected = with_context(server, model)
    recovery = await check_recovery(flow, drive=answer, check=expected.__eq__, hash_seeds=0)
    assert recovery.crashes > 10


def test_one_model_serves_several_loops(server, model):
    async def node(state):
        await model.ainvoke("Hello")

    server.script = turns(Reply("Hello."))
    flow = running(durable(create_agent(model), model={"retry": None}), PAY)
    direct = running(durable(line_of(node)), {})
    for each in (flow, direct):
        for backend in ("asyncio", "asyncio", "trio"):
            drive(each, outcome, backend)
    assert (len(on_two_loops_at_once(flow)), len(server.requests)) == (8, 14)


@pytest.mark.slow
def test_a_global_model_serves_two_loops_at_once(server, model, monkeypatch):
    async def node(state):
        return {"log": [(await GLOBAL.ainvoke(each)).text for each in "ab"]}

    monkeypatch.setitem(globals(), "GLOBAL", model)
    server.script = repeating
    direct = running(durable(line_of(node), model={"timeout": 20}), {})
    assert on_two_loops_at_once(direct) == [{"log": ["a", "b"]}] * 8
    assert len(server.requests) == 16
