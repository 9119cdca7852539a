"""What is particular to the OpenAI Agents SDK."""

import asyncio
import json
import re
import types

import agents
import openai
import pytest
import trio
from agents import Agent, GuardrailFunctionOutput, RunConfig, function_tool

import tercet
from tercet.integrations.openai_agents import _internals, durable
from tests.integrations.running import cli, drive, echo, outcome, questions, retried, twice
from tests.support.model_server import Reply, turns


@pytest.fixture
def model(server):
    return agents.OpenAIResponsesModel("small", openai.AsyncOpenAI(max_retries=0))


def test_a_hand_off_survives_a_retry_and_an_approval(server, model, sqlite_url):
    effects = []

    def on_handoff(context):
        effects.append("handed off")
        context.context["ticket"] = 7

    @function_tool(needs_approval=True)
    def refund(context: agents.RunContextWrapper) -> str:
        effects.append("refund")
        return f"refunded ticket {context.context['ticket']}"

    billing = Agent("billing", instructions="billing", model=model, tools=[refund])
    triage = Agent("triage", model=model, handoffs=[agents.handoff(billing, on_handoff=on_handoff)])
    agent = durable(triage)
    billing.handoffs.append(triage)

    @tercet.workflow
    async def main():
        result = await agent.run("hello", context={"key": "hunter2"})
        (passed,) = (each for each in result.new_items if each.type == "handoff_output_item")
        assert result.last_agent is passed.target_agent is billing and passed.source_agent is triage
        return result.final_output, result.to_input_list()

    async def steer(run):
        with pytest.raises(openai.BadRequestError):
            await run.result()
        await run.retry()
        return await questions(run)

    first, last = Reply(calls=[("transfer_to_billing", {})]), lambda r: Reply(r.results[-1])
    server.script = turns(first, Reply(calls=[("refund", {})]), last)
    server.faults += [None, 400]
    (asked,) = drive(main, steer, store=sqlite_url)
    cli(sqlite_url, "answer", "r", asked.id, "true")
    (said, items), _ = drive(main, outcome, store=sqlite_url)
    assert (said, effects) == ("refunded ticket 7", ["handed off", "refund"])
    assert items[:-1] == server.requests[-1].items
    assert server.requests[-1].tools == ["refund", "transfer_to_triage"]
    shown = cli(sqlite_url, "show", "r")
    assert "billing.model" in shown
    assert "hunter2" not in json.dumps(
        [each.data for each in drive(main, history, store=sqlite_url)]
    )
    assert type(triage) is Agent and triage.model is model and billing.tools == [refund]


async def history(run):
    return await run.history()


def test_a_request_is_what_the_sdk_would_send_itself(server):
    @function_tool
    def charge(cents: int) -> dict:
        return {"paid": cents}

    def comparable(request):
        text = json.dumps(request.body | {"stream": None, "prompt_cache_key": None}, sort_keys=True)
        return re.sub(r"_[0-9a-f]{12}", "", text)

    server.script = turns(Reply("Wait.", [("charge", {"cents": 5})]), echo)
    agent = Agent("shop", instructions="Sell.", tools=[charge])

    def config():
        provider = agents.OpenAIProvider(openai_client=openai.AsyncOpenAI())
        return RunConfig(model_provider=provider)

    own = asyncio.run(agents.Runner.run(agent, "hello", run_config=config()))
    _, ours = twice(lambda: durable(agent).run("hello", run_config=config()))
    assert list(map(comparable, server.requests[2:])) == list(map(comparable, server.requests[:2]))
    assert [type(each) for each in ours.new_items] == [type(each) for each in own.new_items]
    assert ours.context_wrapper.usage == own.context_wrapper.usage
    assert ours.new_items[2].output == {"paid": 5} and ours.last_response_id.startswith("resp_")


def test_the_default_model_serves_engine_after_engine(server):
    server.script = turns(Reply("Hello."))
    agent = durable(Agent("shop"), model={"retry": None})
    for _ in range(2):
        assert twice(lambda: agent.run("hello"))[1].final_output == "Hello."


def test_run_streamed_gives_the_events_that_the_sdk_gives(server, model):
    @function_tool
    def charge() -> str:
        return "paid"

    async def follow(result):
        steps, text = [], ""
        async for event in result.stream_events():
            if event.type != "raw_response_event":
                steps.append(getattr(event, "name", None) or event.new_agent.name)
            elif event.data.type == "response.output_text.delta":
                text += event.data.delta
        return steps, text, result.final_output, result.last_agent.name, result.is_complete

    async def plainly():
        return await follow(agents.Runner.run_streamed(agent, "hello"))

    @tercet.workflow
    async def shop():
        return await follow(durable(agent).run_streamed("hello"))

    calls = [Reply(calls=[(name, {})]) for name in ("transfer_to_clerk", "charge")]
    server.script = turns(*calls, Reply("All done."))
    agent = Agent("shop", model=model, handoffs=[Agent("clerk", model=model, tools=[charge])])
    expected = asyncio.run(plainly())
    assert tercet.run(shop) == expected
    assert len(expected[0]) == 7
    with pytest.raises(tercet.UsageError, match="Cancel the code that iterates"):
        durable(agent).run_streamed("hello").cancel()


def test_leaving_the_engine_while_a_tool_waits_for_its_retry_logs_no_error(server, model, caplog):
    @function_tool
    async def charge() -> str:
        raise ConnectionError

    @tercet.workflow
    async def shop():
        await agent.run("hello")

    server.script = turns(Reply(calls=[("charge", {}), ("charge", {})]))
    options = {"charge": {"retry": tercet.Retry(initial=60, jitter=False)}}
    agent = durable(Agent("shop", model=model, tools=[charge]), tools=options)
    assert drive(shop, lambda run: run.wait_idle()) == "waiting"
    assert [each.message for each in caplog.records if each.name == "asyncio"] == []


def test_an_sdk_whose_private_names_have_changed_is_refused(monkeypatch):
    def gone(self):
        raise AttributeError

    monkeypatch.setattr(agents.Handoff, "_agent_ref", property(gone, lambda self, value: None))
    with pytest.raises(ImportError, match=r"relies on .*_agent_ref.*Install a supported version"):
        _internals.check()


def test_a_tools_error_goes_to_the_model_only_after_its_retries(server, model):
    attempts = []

    @function_tool(failure_error_function=lambda context, error: f"Sorry: {error}")
    def charge() -> str:
        attempts.append(tercet.info().attempt)
        raise ConnectionError("the bank is down")

    server.script = turns(Reply(calls=[("charge", {})]), echo)
    options = {"charge": {"retry": tercet.Retry(attempts=2, initial=0)}}
    agent = durable(Agent("shop", model=model, tools=[charge]), tools=options)
    _, result = twice(lambda: agent.run("hello"))
    assert (result.final_output, attempts) == ("Sorry: the bank is down", [1, 2])


def test_a_tools_error_that_the_model_has_seen_stands_after_a_retry(server, model):
    attempts = []

    @function_tool
    def charge() -> str:
        attempts.append(1)
        if len(attempts) == 1:
            raise ConnectionError
        return "paid"

    replies = iter([Reply(calls=[("charge", {})])] * 2)
    server.script = lambda request: next(replies, echo(request))
    server.faults += [None, None, 400]
    result = retried(server, durable(Agent("shop", model=model, tools=[charge])))
    assert (result.final_output.count("paid"), len(attempts)) == (1, 2)


def test_a_tool_that_met_its_own_timeout_is_not_called_again(server, model):
    calls = []

    @function_tool(timeout=0.05)
    async def charge() -> str:
        calls.append(1)
        await asyncio.Event().wait()

    server.script = turns(Reply(calls=[("charge", {})]), echo)
    server.faults += [None, 400]
    result = retried(server, durable(Agent("shop", model=model, tools=[charge])))
    assert "timed out" in result.final_output and calls == [1]


@pytest.mark.parametrize(("cents", "asks"), [(5, 0), (900, 1), ("5", 1)])
def test_a_conditional_approval_asks_whenever_the_sdk_would(server, model, cents, asks):
    async def is_large(context, arguments, call_id):
        return arguments["cents"] == 900

    @function_tool(needs_approval=is_large)
    def charge(cents: int) -> str:
        return "paid"

    server.script = turns(Reply(calls=[("charge", {"cents": cents})]), echo)
    agent = Agent("shop", model=model, tools=[charge])

    @tercet.workflow
    async def main():
        await durable(agent).run("hello")

    assert len(drive(main, questions)) == asks
    own = agent.clone(model=agents.OpenAIResponsesModel("small", openai.AsyncOpenAI()))
    assert len(asyncio.run(agents.Runner.run(own, "hello")).interruptions) == asks


def test_a_guardrail_runs_once_and_its_tripwire_reaches_the_workflow(server, model):
    checked = []

    @agents.input_guardrail(run_in_parallel=False)
    def polite(context, agent, text):
        checked.append(text)
        return GuardrailFunctionOutput({"length": len(text)}, tripwire_triggered=text != "hello")

    server.script = turns(Reply("Hello."))
    server.faults.append(400)
    agent = durable(Agent("shop", model=model, input_guardrails=[polite]))
    (passed,) = retried(server, agent).input_guardrail_results
    assert passed.guardrail is polite and checked == ["hello"]

    async def rude():
        with pytest.raises(agents.InputGuardrailTripwireTriggered) as caught:
            await agent.run("oi")
        return caught.value.guardrail_result.output.output_info

    assert twice(rude) == [{"length": 2}] * 2


def test_the_sdks_errors_keep_their_types(server, model):
    server.script = lambda request: Reply(calls=[("again", {})])
    agent = durable(
        Agent("shop", model=model, tools=[function_tool(lambda: 1, name_override="again")])
    )

    async def call():
        with pytest.raises(agents.MaxTurnsExceeded):
            await agent.run("hello", max_turns=2)

    twice(call)
    assert len(server.requests) == 2


def test_a_session_gets_each_item_once(server, model, tmp_path):
    @function_tool
    def charge() -> str:
        return "paid"

    server.script = turns(Reply(calls=[("charge", {})]), echo)
    session = agents.SQLiteSession("ann", tmp_path / "chat.db")
    agent = durable(Agent("shop", model=model, tools=[charge]))
    for _ in range(2):
        server.faults += [None, 400]
        retried(server, agent, session=session)
    items = asyncio.run(session.get_items())
    assert len(items) == 8 and server.requests[-1].items == items[:-1]


def test_what_would_not_be_durable_is_refused(model):
    clerk = Agent("clerk", model=model)
    refused = {
        "Only the first agent needs `durable`": {"handoffs": [durable(clerk)]},
        "has a LocalShellTool": {"tools": [agents.LocalShellTool(print)]},
        "Two agents are named 'shop'": {"handoffs": [Agent("shop")]},
    }
    for said, fields in refused.items():
        with pytest.raises(tercet.InvalidArgument, match=said):
            durable(Agent("shop", **fields))
    with pytest.raises(AttributeError, match=r"only when you iterate over `stream_events"):
        durable(clerk).run_streamed("hello").to_input_list()
    with pytest.raises(AttributeError, match="Call its `run` in place of"):
        asyncio.run(agents.Runner.run(durable(clerk), "hello"))
    session = agents.SQLiteSession("ann")
    with pytest.raises(tercet.InvalidArgument, match="'ann' is only in memory"):
        twice(lambda: durable(clerk).run("hello", session=session))


@function_tool(needs_approval=True)
def confirm() -> str:
    return "confirmed"


def test_a_sessions_history_is_not_copied_to_the_journal(server, model, tmp_path):
    server.script = turns(Reply(calls=[("confirm", {})]), Reply("Noted."))
    agent = durable(Agent("shop", model=model, tools=[confirm]))
    session, prompts = agents.SQLiteSession("ann", tmp_path / "chat.db"), ["apple", "pear", "plum"]

    async def steer(run):
        await run.answer((await questions(run))[0].id, True)
        await run.result()
        return json.dumps([each.data for each in await run.history()])

    @tercet.workflow
    async def main():
        await agent.run(prompt, session=session)

    for prompt in prompts:
        journal = drive(main, steer)
        assert not any(each in journal for each in prompts if each != prompt)
        assert journal.count("Noted.") <= 4
    assert server.requests[-1].items == asyncio.run(session.get_items())[:-1]
    assert server.requests[-1].prompts == prompts

    async def clear_and_steer(run):
        await questions(run)
        await trio.to_thread.run_sync(asyncio.run, session.clear_session())
        await steer(run)

    with pytest.raises(tercet.UsageError, match="'ann' has lost or changed some"):
        drive(main, clear_and_steer)


@pytest.mark.parametrize("config", [None, RunConfig(model="other")])
def test_a_plain_agent_as_a_tool_is_durable(server, model, sqlite_url, config, caplog):
    attempts = []

    @function_tool
    def price(context: agents.RunContextWrapper) -> str:
        attempts.append(tercet.info().attempt)
        if len(attempts) == 1:
            raise ConnectionError
        context.context.cents = 5
        return "priced"

    async def shout(result):
        return f"{result.final_output.upper()} {result.context_wrapper.context.cents}"

    inner = turns(Reply(calls=[("price", {})]), Reply(calls=[("confirm", {})]), echo)
    outer = turns(Reply(calls=[("clerk", {"input": "tea"})]), echo)
    server.script = lambda request: (outer if "clerk" in request.tools else inner)(request)
    clerk = Agent("clerk", model=model, tools=[price, confirm])
    tool = clerk.as_tool("clerk", "", custom_output_extractor=shout, run_config=config)
    options = {"price": {"retry": tercet.Retry(initial=0)}}
    agent = durable(Agent("shop", model=model, tools=[tool]), tools=options)

    @tercet.workflow
    async def main():
        return (await agent.run("hello", context=types.SimpleNamespace())).final_output

    (asked,) = drive(main, questions, store=sqlite_url)
    cli(sqlite_url, "answer", "r", asked.id, "true")
    assert drive(main, outcome, store=sqlite_url)[0] == "PRICED CONFIRMED 5"
    assert (attempts, len(server.requests)) == ([1, 2], 5)
    assert "5 model calls" in cli(sqlite_url, "show", "r")
    assert server.requests[1].body["model"] == (config.model if config else "small")
    assert tool._agent_instance is clerk and "restoration" not in caplog.text


@pytest.mark.parametrize("wrap", [durable, lambda agent: agent])
def test_the_model_is_not_invited_to_repeat_an_inner_agents_effect(server, model, wrap):
    charge = function_tool(lambda: object(), name_override="charge")
    first = {"clerk": {"input": "tea"}, "charge": {}}
    server.script = turns(lambda r: Reply(calls=[(r.tools[0], first[r.tools[0]])]), echo)
    clerk = wrap(Agent("clerk", model=model, tools=[charge]))
    agent = durable(Agent("shop", model=model, tools=[clerk.as_tool("clerk", "")]))
    with pytest.raises(Exception, match="result of task 'charge' cannot be stored"):
        twice(lambda: agent.run("hello"))
    assert len(server.requests) == 2


@pytest.mark.parametrize("decider", ["needs_approval", "is_enabled", "guardrail"])
def test_a_decision_about_a_finished_call_stands(server, model, decider):
    paid = []

    @agents.tool_input_guardrail
    def guardrail(data):
        verdict = agents.ToolGuardrailFunctionOutput
        return verdict.reject_content("Over budget.") if paid else verdict.allow()

    options = {
        "needs_approval": {"needs_approval": lambda *_: bool(paid)},
        "is_enabled": {"is_enabled": lambda *_: not paid},
        "guardrail": {"tool_input_guardrails": [guardrail]},
    }

    @function_tool(**options[decider])
    def pay() -> str:
        paid.append(1)
        return "paid"

    server.script = turns(Reply(calls=[("pay", {})]), echo)
    server.faults += [None, 400]
    result = retried(server, durable(Agent("shop", model=model, tools=[pay])))
    assert (result.final_output, paid) == ("paid", [1])
    checked = [each.guardrail for each in result.tool_input_guardrail_results]
    assert checked == [guardrail] * (decider == "guardrail")


def test_an_error_has_its_run_data_and_the_journal_has_no_context(server, model, sqlite_url):
    @function_tool
    def look() -> str:
        return "nothing"

    server.script = lambda request: Reply(calls=[("look", {})])
    agent, seen = Agent("shop", model=model, tools=[look]), []

    @tercet.workflow
    async def main():
        try:
            await durable(agent).run("hello", context=(context := {"key": "hunter2"}), max_turns=1)
        except agents.MaxTurnsExceeded as error:
            data = error.run_data
            is_own = data.last_agent is agent and data.context_wrapper.context is context
            seen.append((is_own, data.new_items[-1].output, data.context_wrapper.usage.requests))
            await tercet.ask("Give up?", id="go")
            raise

    drive(main, questions, store=sqlite_url)
    cli(sqlite_url, "answer", "r", "go", "true")
    with pytest.raises(agents.MaxTurnsExceeded):
        drive(main, outcome, store=sqlite_url)
    assert seen == [(True, "nothing", 1)] * 2
    stored = cli(sqlite_url, "export", "--all")
    assert "hunter2" not in stored and "Journaled" not in stored
