"""What the integrations share, with a small agent loop that needs no library."""

import asyncio
import contextvars

import anyio
import pytest
from click.testing import CliRunner

import tercet
from tercet._cli import main
from tercet.graph import START, Command, InMemorySaver, StateGraph
from tercet.integrations import IncompleteReply, _calls, is_transient
from tercet.integrations._options import AgentOptions
from tests.support.waiting import emits

LIBRARY_STATE = contextvars.ContextVar("library state")


async def run_agent(prompt):
    async def model():
        tercet.emit("Hello")
        return LIBRARY_STATE.get(), _calls.Usage("small", 1200, 7)

    async def tool():
        await asyncio.sleep(0)
        return len(tercet.info().idempotency_key)

    async def loop():
        LIBRARY_STATE.set(prompt)
        reply = await _calls.call_model("shop.model", [], model, {})
        return [reply, await asyncio.create_task(_calls.call_tool("pay", "c1", {"n": 5}, tool, {}))]

    return await _calls.run_agent("shop", [prompt], loop)


EVENTS = [
    "Hello",
    {"type": "usage", "model": "small", "input_tokens": 1200, "output_tokens": 7},
    {"type": "tool_call", "tool": "pay", "id": "c1", "arguments": {"n": 5}},
    {"type": "tool_result", "tool": "pay", "id": "c1", "result": "32"},
]


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_calls_are_streamed_and_their_usage_is_shown(backend, sqlite_url):
    @tercet.workflow
    async def shop():
        return [await run_agent("one"), await run_agent("two")]

    async def go():
        async with tercet.open_engine(sqlite_url) as engine:
            run = await engine.start(shop, run_id="r")
            assert await run.result() == [["one", 32], ["two", 32]]
            assert await emits(run) == EVENTS * 2

    anyio.run(go, backend=backend)
    shown = CliRunner().invoke(main, ["show", "r", "--store", sqlite_url]).output
    assert "2,400 in and 14 out, 2 model calls" in shown
    assert shown.count("small tokens: 1,200 in and 7 out") == 2


def test_a_node_streams_events_and_takes_only_a_boolean_for_approval():
    async def node(state):
        await run_agent("one")
        return {"approved": await _calls.ask_approvals([{"tool": "pay"}])}

    app = StateGraph().add_node(node).add_edge(START, "node").compile(InMemorySaver())
    config = {"thread_id": "1"}
    assert list(app.stream({}, config, stream_mode="custom")) == EVENTS
    (again,) = app.invoke(Command(resume="no"), config)["__interrupt__"]
    assert again.value == {"tool": "pay", "error": "Answer True or False, not 'no'."}
    assert app.invoke(Command(resume=False), config) == {"approved": [False]}


@pytest.mark.parametrize(
    ("model", "tools", "said"),
    [
        ({"retries": 3}, None, "model takes a dict with any of the keys retry,"),
        (tercet.Retry(), None, "model takes a dict"),
        ({"retry": 3}, None, "retry takes a Retry"),
        (None, {"pay": {"timeout": -1}}, "timeout must be seconds"),
        (None, [len], "Give the tools themselves to the agent"),
        (None, {"pya": {}}, "options for 'pya', but the agent has no such tool.*: pay"),
    ],
)
def test_wrong_options_are_refused(model, tools, said):
    with pytest.raises(tercet.InvalidArgument, match=said):
        AgentOptions(model, tools).check_tool_names(["pay"])


def test_a_tools_own_options_override_those_for_every_tool():
    options = AgentOptions(None, {"*": {"timeout": 1, "unload": True}, "pay": {"timeout": 2}})
    assert options.for_tool("pay") == {"timeout": 2, "unload": True}
    assert options.for_tool("other") == {"timeout": 1, "unload": True}


def test_only_transient_errors_are_retried_by_default():
    def status(code):
        return type("StatusError", (Exception,), {"status_code": code})()

    wrapped = RuntimeError()
    wrapped.__cause__ = ConnectionResetError()
    transient = [status(429), status(503), IncompleteReply(), tercet.TaskTimeout(), wrapped]
    assert all(map(is_transient, transient))
    assert not any(map(is_transient, [status(400), status(401), KeyError()]))
