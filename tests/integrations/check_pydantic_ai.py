"""What is particular to pydantic-ai."""

import contextlib
import datetime
import json
import re
import uuid
from typing import Any

import anyio
import pydantic
import pytest
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    ModelRequest,
    ModelResponse,
    ModelRetry,
    PartStartEvent,
    RunContext,
    TextPart,
    UsageLimitExceeded,
    UsageLimits,
    UserPromptPart,
    capture_run_messages,
)
from pydantic_ai.capabilities import AbstractCapability, ProcessHistory
from pydantic_ai.exceptions import ModelHTTPError, ModelRequestRejectedError
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel as CannedModel

import tercet
from tercet._journal import codec
from tercet.graph import START, Command, StateGraph
from tercet.integrations.pydantic_ai import durable
from tercet.testing import check_recovery
from tests.integrations.running import cli, drive, echo, outcome, questions, retried, twice
from tests.support.model_server import Reply, turns
from tests.support.waiting import until

MODEL = "openai-chat:small"


def test_new_timestamps_and_ids_in_a_history_cause_no_hold(server):
    server.script = turns(Reply("Hello."))
    agent = durable(Agent(MODEL, name="shop"))

    def call():
        earlier = [ModelRequest([UserPromptPart("Hi")]), ModelResponse([TextPart("Yes?")])]
        return agent.run("hello", message_history=earlier, conversation_id=str(uuid.uuid4()))

    first, second = twice(call)
    assert first.new_messages() == second.new_messages() and len(first.new_messages()) == 2
    assert (len(second.all_messages()), second.output, len(server.requests)) == (4, "Hello.", 1)


def test_parallel_runs_with_one_prompt_get_their_own_results_in_another_order(server):
    server.script = lambda request: Reply(request.instructions)
    agent = durable(Agent(MODEL, name="shop", instructions=lambda context: context.deps))
    names = ["ann", "bob"]

    async def call():
        names.reverse()
        results = await tercet.gather(*(agent.run("Who am I?", deps=name) for name in names))
        return {name: result.output for name, result in zip(names, results, strict=True)}

    assert twice(call) == [{"ann": "ann", "bob": "bob"}] * 2
    assert len(server.requests) == 2


def test_the_loop_runs_again_to_the_same_conversation(server):
    agent = durable(Agent(MODEL, name="shop"), tools={"*": {"retry": tercet.Retry()}})
    calls = []

    @agent.instructions
    def clock():
        return f"It is {datetime.datetime.now()}"

    @agent.tool
    def order(context: RunContext, id: str = pydantic.Field(default_factory=uuid.uuid4)) -> str:
        calls.append("order")
        if len(calls) == 1:
            raise ModelRetry("Try again")
        context.enqueue("And hurry")
        return "ordered"

    @agent.output_validator
    def check(text: str) -> str:
        calls.append("check")
        if calls.count("check") == 1:
            raise ModelRetry("Shorter, please")
        return text.upper()

    replies = iter([Reply(calls=[("order", {})])] * 2 + [Reply("All ordered"), Reply("ok")])
    server.script = lambda request: next(replies)
    server.faults += [None, None, None, 400]
    assert retried(server, agent).output == "OK"
    assert calls == ["order", "order", "check", "check"]
    failed, again = (request.items[1:] for request in server.requests[-2:])
    assert failed == again and "And hurry" in server.requests[-1].prompts


def test_an_output_that_a_tool_submitted_stands_when_the_loop_runs_again(server):
    checks = []
    agent = durable(Agent(MODEL, name="shop", output_type=int))

    @agent.tool
    async def count(context: RunContext) -> str:
        checks.append("count")
        await context.submit_output("final_result", {"response": 3})
        return "counted"

    class FailingOnce(AbstractCapability):
        async def after_run(self, ctx, *, result):
            checks.append("end")
            if checks.count("end") == 1:
                raise ConnectionError
            return result

    @tercet.task(retry=tercet.Retry(initial=0, on=ConnectionError))
    async def call():
        return (await agent.run("hello", capabilities=[FailingOnce()])).output

    @tercet.workflow
    async def main():
        return await call()

    server.script = turns(Reply(calls=[("count", {})]))
    assert (tercet.run(main), checks, len(server.requests)) == (3, ["count", "end", "end"], 1)


def test_a_fallback_model_is_one_call(server):
    server.script = turns(Reply("Hello."))
    server.faults.append(400)
    agent = durable(Agent(FallbackModel(MODEL, "openai-chat:other"), name="shop"))
    assert twice(lambda: agent.run("hello"))[1].response.model_name == "other"
    assert len(server.requests) == 2


def test_an_output_function_hands_off_to_another_agent(server):
    billing = durable(Agent(MODEL, name="billing", instructions="billing"))

    async def to_billing(question: str) -> str:
        return (await billing.run(question)).output

    def script(request):
        if request.instructions == "billing":
            return Reply(f"Billing answers {request.prompt}")
        return Reply(calls=[(request.tools[0], {"question": "why"})])

    server.script = script
    server.faults += [None, 400]
    result = retried(server, durable(Agent(MODEL, name="triage", output_type=to_billing)))
    assert (result.output, len(server.requests)) == ("Billing answers why", 3)


def test_a_tool_may_ask_for_approval_itself(server):
    agent = durable(Agent(MODEL, name="shop"))

    @agent.tool
    def charge(context: RunContext, cents: int) -> str:
        if not context.tool_call_approved:
            raise ApprovalRequired({"why": "over the limit"})
        return "paid"

    @agent.output_validator
    def check(text: str) -> str:
        return text

    @tercet.workflow
    async def main():
        earlier = [ModelRequest([UserPromptPart("Hi")]), ModelResponse([TextPart("Yes?")])]
        result = await agent.run("hello", message_history=earlier)
        return result.output, result.new_messages()[0].parts[0].content

    async def steer(run):
        (asked,) = await questions(run)
        assert asked.payload["metadata"] == {"why": "over the limit"}
        await run.answer(asked.id, True)
        return await run.result()

    server.script = turns(Reply(calls=[("charge", {"cents": 900})]), echo)
    assert drive(main, steer) == ("paid", "hello")


def test_usage_limits_count_across_an_approval(server):
    agent = durable(Agent(MODEL, name="shop"))
    agent.tool_plain(requires_approval=True, name="charge")(lambda: "paid")

    @tercet.workflow
    async def main():
        await agent.run("hello", usage_limits=UsageLimits(request_limit=1))

    async def steer(run):
        await run.answer((await questions(run))[0].id, True)
        await run.result()

    server.script = turns(Reply(calls=[("charge", {})]), echo)
    with pytest.raises(UsageLimitExceeded):
        drive(main, steer)


def test_calls_that_the_caller_executes_are_the_output(server):
    agent = durable(Agent(MODEL, name="shop", output_type=[str, DeferredToolRequests]))

    @agent.tool_plain
    def locate() -> str:
        raise CallDeferred

    server.script = turns(Reply(calls=[("locate", {})]))
    first, second = twice(lambda: agent.run("hello"))
    assert first.output == second.output and first.output.calls[0].tool_name == "locate"


def test_an_event_handler_gets_whole_parts(server):
    parts = []

    async def handler(context, events):
        parts.extend([each.part async for each in events if isinstance(each, PartStartEvent)])

    server.script = turns(Reply("Hello there."))
    twice(lambda: durable(Agent(MODEL, name="shop")).run("hello", event_stream_handler=handler))
    assert [part.content for part in parts] == ["Hello there."]


@pytest.mark.parametrize(
    "model",
    [
        CannedModel(custom_output_text="Hello."),
        FunctionModel(lambda messages, info: ModelResponse([TextPart("Hello.")])),
    ],
)
def test_the_librarys_test_models_work(model):
    agent = durable(Agent(model, name="shop"))
    assert twice(lambda: agent.run("hello"))[1].output == "Hello."


def test_what_would_not_be_durable_is_refused(server):
    with pytest.raises(tercet.InvalidArgument, match="Give this one a name"):
        durable(Agent(MODEL))
    agent = durable(Agent(MODEL, name="shop"))
    with pytest.raises(AttributeError, match=r"has no 'to_cli'. Write `result = await agent.run"):
        agent.to_cli()

    @tercet.workflow
    async def shop():
        async with agent.iter("hello"):
            pass

    for backend in ("trio", "asyncio"):
        with pytest.raises(tercet.UsageError, match=r"With `iter`.*backend=\"asyncio\""):
            drive(shop, outcome, backend)


def shop_to_iterate(server, calls):
    agent = durable(Agent(MODEL, name="shop"))

    @agent.tool
    async def reserve(context: RunContext) -> str:
        calls.append("reserve")
        context.deps.append("reserved")
        return "reserved"

    @agent.tool_plain(requires_approval=True)
    def charge() -> str:
        calls.append("charge")
        return "paid"

    async def steps():
        seen = []
        async with agent.iter("hello", deps=seen) as run:
            async for node in run:
                seen.append(type(node).__name__[0])
                if agent.is_model_request_node(node):
                    async with node.stream(run.ctx) as stream:
                        seen += [
                            it.part.part_kind async for it in stream if type(it) is PartStartEvent
                        ]
        return " ".join([*seen, run.result.output])

    server.script = turns(Reply(calls=[("reserve", {})]), Reply(calls=[("charge", {})]), echo)
    return steps, "U M tool-call C reserved M tool-call C M text C E reserved paid"


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_iter_gives_the_same_nodes_after_its_run_has_left_memory(server, backend, sqlite_url):
    steps, expected = shop_to_iterate(server, calls := [])
    body, left = tercet.task(steps, backend="asyncio", unload=True), []

    @tercet.workflow
    async def shop():
        try:
            return await body()
        finally:
            left.append(1)

    async def go():
        async with tercet.open_engine(sqlite_url, idle=0) as engine:
            run = await engine.start(shop)
            (asked,) = await questions(run)
            await until(lambda: left)
            await run.answer(asked.id, True)
            return await run.result()

    assert anyio.run(go, backend=backend) == expected
    assert (calls, len(server.requests)) == (["reserve", "charge"], 3)


@pytest.mark.trio
@pytest.mark.slow
async def test_no_crash_in_iter_loses_or_doubles_a_change(server):
    agent = durable(Agent(MODEL, name="shop"))

    @agent.tool
    async def add(context: RunContext, number: int) -> None:
        context.deps["total"] += number
        await anyio.sleep(0.01 * number)

    async def steps(prompt, deps):
        async with agent.iter(prompt, deps=deps) as run:
            async for _ in run:
                pass
        return run.result.output, deps["total"]

    @tercet.task(backend="asyncio")
    async def body():
        first, second = {"total": 0}, {"total": 100}
        both = await tercet.gather(steps("a", first), steps("b", second))
        return [*both, await steps("c", first)]

    @tercet.workflow
    async def shop():
        return await body()

    adding = Reply(calls=[("add", {"number": number}) for number in (1, 2)])
    server.script = turns(adding, lambda request: Reply(request.prompt))
    expected = [("a", 3), ("b", 103), ("c", 6)]
    assert (await check_recovery(shop, check=expected.__eq__, hash_seeds=0)).crashes > 10


def test_an_approval_in_iter_interrupts_a_node(server):
    steps, expected = shop_to_iterate(server, calls := [])

    async def node(state):
        return {"said": await steps()}

    app = StateGraph().add_node(node).add_edge(START, "node").compile(":memory:", backend="asyncio")
    assert app.invoke({}, {"thread_id": "1"})["__interrupt__"][0].value["tool"] == "charge"
    assert app.invoke(Command(resume=True), {"thread_id": "1"}) == {"said": expected}
    assert (calls, len(server.requests)) == (["reserve", "charge"], 3)


def test_run_stream_gives_the_output_and_the_tokens_go_to_the_runs_stream(server, sqlite_url):
    server.script = turns(Reply("Hello there."))
    agent = durable(Agent(MODEL, name="shop"))

    @tercet.workflow
    async def shop():
        async with agent.run_stream("hello") as result:
            texts = [text async for text in result.stream_text(delta=True)]
        await tercet.ask("Go on?", id="go")
        return texts, await result.get_output(), len(result.new_messages()), result.usage.requests

    drive(shop, questions, store=sqlite_url)
    cli(sqlite_url, "answer", "r", "go", "true")
    result, events = drive(shop, outcome, store=sqlite_url)
    assert result == (["Hello there."], "Hello there.", 2, 1)
    assert (events[:2], len(server.requests)) == (["Hello", " there."], 1)


def test_a_task_and_a_workflow_can_return_the_whole_result(server):
    server.script = turns(Reply(calls=[("final_result", {"response": [1, 2]})]))
    agent = durable(Agent("openai-chat:small", name="shop", output_type=set[int]))

    @tercet.task
    async def ask():
        return await agent.run("hello")

    first, again = twice(ask)
    assert (again.output, again.usage.requests, len(server.requests)) == ({1, 2}, 1, 1)
    assert again.new_messages() == first.new_messages() != []

    @tercet.workflow
    async def main():
        return await agent.run("hello")

    assert tercet.run(main).output == {1, 2}


def test_a_finished_call_stands_after_its_tool_is_withdrawn(server):
    paid = []

    async def until_paid(context, definition):
        return None if paid else definition

    agent = Agent("openai-chat:small", name="shop")

    @agent.tool_plain(prepare=until_paid)
    def pay() -> str:
        paid.append(1)
        return "paid"

    server.script = turns(Reply(calls=[("pay", {})]), echo)
    server.faults += [None, 400]
    assert (retried(server, durable(agent)).output, paid) == ("paid", [1])
    assert server.requests[-1].tools == []


def test_an_error_from_another_process_has_each_of_its_classes():
    error = ModelHTTPError.for_category(ModelRequestRejectedError, status_code=400, model_name="m")
    stored = re.sub(r"#\d+", "#0", json.dumps(codec.dump(error, Any)))
    assert type(codec.load(json.loads(stored), exact=True)) is type(error)


def test_a_validators_decision_about_a_finished_call_stands(server):
    stock, agent = ["tea"], durable(Agent(MODEL, name="shop"))

    def in_stock(context):
        if not stock:
            raise ModelRetry("No stock.")

    agent.tool_plain(name="buy", args_validator=in_stock)(lambda: stock.pop())
    buying = Reply(calls=[("buy", {})])
    server.script = turns(buying, buying, echo)
    server.faults += [None, None, 400]
    output = retried(server, agent).output
    assert output.startswith("tea ") and "No stock." in output


@pytest.mark.parametrize("fault", [None, 400])
def test_a_replay_captures_the_same_messages(server, sqlite_url, fault):
    agent, seen = durable(Agent(MODEL, name="shop")), []

    @tercet.workflow
    async def shop():
        with capture_run_messages() as messages, contextlib.suppress(ModelHTTPError):
            await agent.run("hello")
        seen.append([part.content for each in messages for part in each.parts])
        await tercet.ask("Go on?", id="go")

    server.script = turns(Reply("Hi."))
    server.faults += [fault]
    drive(shop, questions, store=sqlite_url)
    cli(sqlite_url, "answer", "r", "go", "true")
    drive(shop, outcome, store=sqlite_url)
    assert seen == [["hello"] if fault else ["hello", "Hi."]] * 2


@pytest.mark.parametrize("wrap", [durable, lambda agent: agent])
def test_a_history_processors_agent_must_be_durable(server, wrap):
    writer = wrap(Agent(MODEL, name="writer"))

    async def summarize(messages):
        await writer.run("Summarize.")
        return messages

    server.script = turns(Reply("Hi."))
    agent = durable(Agent(MODEL, name="shop", capabilities=[ProcessHistory(summarize)]))
    refusal = pytest.raises(tercet.UsageError, match="'shop' runs an agent that is not durable")
    with contextlib.nullcontext() if wrap is durable else refusal:
        server.faults += [None, 400]
        retried(server, agent) if wrap is durable else twice(lambda: agent.run("hello"))
    assert len(server.requests) == (3 if wrap is durable else 0)
