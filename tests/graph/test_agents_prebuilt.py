"""`create_react_agent`, where it does more than LangGraph's. `tests/compat` compares the rest."""

import dataclasses
import operator
from typing import Annotated, TypedDict

import anyio
import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

import tercet
from tercet.graph import Command, InMemorySaver, MessagesState, RetryPolicy, interrupt
from tercet.graph._agents.tool_calls import ToolCall
from tercet.prebuilt import ToolNode, create_react_agent
from tests.graph.support import THREAD, graph, questions, until
from tests.graph.tool_support import replies
from tests.support.chat import ScriptedModel, calling
from tests.support.processes import Script

ASKED = {"messages": "Go."}


class StrictModel(ScriptedModel):
    """Like a provider, it wants the replies to a message's calls right after that message."""

    def _reply(self, messages):
        waiting = set()
        for message in messages:
            if message.type == "tool":
                waiting.remove(message.tool_call_id)
            else:
                assert not waiting
                calls = message.type == "ai" and message.tool_calls + message.invalid_tool_calls
                waiting = {call["id"] for call in calls or ()}
        assert not waiting
        return super()._reply(messages)

    def with_structured_output(self, schema):
        return RunnableLambda(lambda messages: {"last": messages[-1].content})


def agent(tools, *script, **options):
    return create_react_agent(StrictModel(script=list(script)), tools, **options)


def kinds(result):
    return " ".join(each.type for each in result["messages"])


@pytest.fixture(params=["v1", "v2"])
def version(request):
    return request.param


@pytest.fixture
def done():
    return []


@pytest.fixture
def tools(done):
    def book(what: str):
        done.append(what)
        return f"booked {what}"

    async def confirm():
        return interrupt("Sure?")

    return [book, confirm]


def test_an_interrupt_in_one_tool_repeats_no_other(tools, done, saver, version):
    calls = calling(("book", {"what": "car"}), ("confirm", {}), ("book", {"what": "room"}))
    app = agent(tools, calls, "Done.", checkpointer=saver, version=version)
    assert questions(app.invoke(ASKED, THREAD)) == ["Sure?"]
    assert app.get_state(THREAD).next == ("tools",)
    assert replies(app.invoke(Command(resume="yes"), THREAD)) == [
        "booked car",
        "yes",
        "booked room",
    ]
    assert sorted(done) == ["car", "room"]


def test_a_tool_that_fails_does_not_cut_another_short(done, saver, version):
    errors = [OSError()]

    async def steady():
        done.append("begun")
        await until(lambda: not errors)
        await anyio.sleep(0.05)

    async def flaky():
        await until(lambda: done)
        if errors:
            raise errors.pop()

    calls = calling(("steady", {}), ("flaky", {}))
    app = agent([steady, flaky], calls, "Done.", checkpointer=saver, version=version)
    with pytest.raises(OSError):
        app.invoke(ASKED, THREAD)
    assert (kinds(app.invoke(None, THREAD)), done) == ("human ai tool tool ai", ["begun"])


def test_a_kill_repeats_no_finished_tool_and_no_model_call(tmp_path):
    script = Script(
        tmp_path,
        """
        import time
        from tercet.graph import SqliteSaver
        from tercet.prebuilt import create_react_agent
        from tests.support.chat import ScriptedModel, calling

        saver = SqliteSaver("store.db")

        def quick():
            mark("quick")
            return "the quick result"

        def slow():
            (run,) = saver.store.runs()
            while "the quick result" not in str(saver.store.read(run.id, entries=0).entries):
                time.sleep(0.005)
            mark("slow")
            return "the slow result"

        def prompt(state):
            mark("model")
            return state["messages"]

        model = ScriptedModel(script=[calling(("slow", {}), ("quick", {})), "Done."])
        app = create_react_agent(model, [quick, slow], prompt=prompt, checkpointer=saver)
        thread = {"thread_id": "1"}
        result = app.invoke(None if app.get_state(thread).next else {"messages": "Go."}, thread)
        print([each.content for each in result["messages"][2:]])
        """,
    )
    script.crash(at="slow")
    assert script.run().out == "['the slow result', 'the quick result', 'Done.']"
    assert script.marks == ["model", "quick", "slow", "slow", "model"]


def test_approvals_are_open_together_and_answered_by_id(tools, done, saver):
    calls = calling(("book", {"what": "car"}), ("book", {"what": "yacht"}))
    app = agent(tools, calls, "Done.", checkpointer=saver, needs_approval=["book"])
    asked = app.invoke(ASKED, THREAD)["__interrupt__"]
    answers = {each.id: each.value["args"] == {"what": "car"} for each in asked}
    result = app.invoke(Command(resume=answers), THREAD)
    assert (kinds(result), done) == ("human ai tool tool ai", ["car"])


def test_a_call_that_is_edited_while_it_waits_runs_as_edited(tools, done, saver, version):
    calls = calling(("book", {"what": "yacht"}))
    app = agent(tools, calls, "Done.", checkpointer=saver, needs_approval=True, version=version)
    asked = app.invoke(ASKED, THREAD)["messages"][-1]
    edited = calling(("book", {"what": "car"})).model_copy(update={"id": asked.id})
    app.invoke(Command(resume=True, update={"messages": [edited]}), THREAD)
    assert done == ["car"]


@pytest.mark.parametrize("hooked", [False, True])
def test_new_input_gives_an_abandoned_call_its_reply(tools, done, saver, version, hooked):
    def summarize(state):
        StrictModel(script=["A summary."]).invoke(state["messages"])

    calls = calling(("confirm", {}), ("book", {"what": "car"}))
    options = {"version": version, "pre_model_hook": summarize if hooked else None}
    app = agent(tools, calls, "Fine.", checkpointer=saver, **options)
    app.invoke(ASKED, THREAD)
    result = app.invoke({"messages": "Never mind."}, THREAD)
    assert kinds(result) == "human ai tool tool human ai"
    by_call = {each.tool_call_id: each for each in result["messages"][2:4]}
    assert by_call["c0"].content.startswith("This call was abandoned")
    assert by_call["c0"].status == "error"
    if version == "v2":
        assert by_call["c1"].content == "booked car"
    assert done == ["car"]
    assert app.get_state(THREAD).values == result


def test_an_abandoned_call_is_answered_although_its_id_was_used_before(tools):
    call = ("book", {"what": "car"})
    earlier = ["Go.", calling(call), ToolMessage("booked", tool_call_id="c0"), "More."]
    result = agent(tools, "Fine.").invoke({"messages": [*earlier, calling(call), "Stop."]})
    assert kinds(result) == "human ai tool human ai tool human ai"


def test_a_malformed_call_is_answered_too(tools):
    broken = AIMessage("", invalid_tool_calls=[{"name": "book", "args": "{", "id": "c0"}])
    result = agent(tools, "Fine.").invoke({"messages": ["Go.", broken, "Well?"]})
    assert replies(result) == [
        "This call's arguments were not valid JSON, so the tool did not run."
    ]


def test_the_model_gets_a_valid_history_with_any_reducer(tools):
    @dataclasses.dataclass(frozen=True)
    class State:
        messages: Annotated[list, operator.add]

    app = agent(tools, "Fine.", state_schema=State)
    history = [calling(("confirm", {})), HumanMessage("Stop.")]
    for _ in range(2):
        history = app.invoke({"messages": history})["messages"]
    assert len(replies({"messages": history})) == 1


def test_an_agent_inside_a_graph_mends_the_graphs_history(tools):
    app = graph("> helper", MessagesState, helper=agent(tools, "Fine.")).compile()
    result = app.invoke({"messages": ["Go.", calling(("confirm", {})), "Stop."]})
    assert kinds(result) == "human ai tool human ai"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pre_model_hook": lambda state: None},
        {"post_model_hook": lambda state: None, "response_format": {"title": "Answer"}},
        {"state_schema": MessagesState},
    ],
)
def test_an_agent_that_runs_out_of_steps_ends_in_good_order(tools, options):
    app = agent(tools, calling(("book", {"what": "car"})), **options)
    for limit in range(4, 11):
        last = app.invoke(ASKED, {"recursion_limit": limit})["messages"][-1]
        assert (last.tool_calls, last.response_metadata["finish_reason"]) == ([], "recursion_limit")


def test_a_direct_tools_error_goes_back_to_the_model(version):
    @tool(return_direct=True)
    def show(page: int):
        """Show a page."""
        return f"page {page}"

    script = [calling(("show", {"page": "first"})), calling(("show", {"page": 1}))]
    result = agent([show], *script, version=version, response_format={"title": "A"}).invoke(ASKED)
    assert kinds(result) == "human ai tool ai tool"
    assert result["structured_response"] == {"last": "page 1"}


def test_a_hooks_choice_of_messages_serves_one_call_of_the_model(saver):
    def hook(state):
        return (
            {"llm_input_messages": [HumanMessage("chosen")]} if len(state["messages"]) == 1 else {}
        )

    app = agent([], "{}", pre_model_hook=hook, checkpointer=saver)
    said = [app.invoke({"messages": text}, THREAD)["messages"][-1].content for text in "ab"]
    assert said == ["chosen", "b"]


def test_async_parts_work_in_a_blocking_call(tools, maybe_saver):
    async def choose(state, runtime):
        return StrictModel(script=["{}"])

    async def prompt(state):
        return await RunnableLambda(lambda text: text + "!").ainvoke(state["messages"][0].content)

    app = create_react_agent(choose, tools, prompt=prompt, checkpointer=maybe_saver)
    assert app.invoke(ASKED, THREAD)["messages"][-1].content == "Go.!"


def test_binding_the_tools_keeps_the_models_settings(tools):
    class Reporting(ScriptedModel):
        def _generate(self, messages, stop=None, run_manager=None, **options):
            return super()._generate([HumanMessage(" ".join(sorted(options)))])

    app = create_react_agent(Reporting(script=["{}"]).bind(temperature=0), tools)
    assert app.invoke(ASKED)["messages"][-1].content == "temperature tools"


def test_the_model_is_retried(maybe_saver):
    errors = [ConnectionError()]

    class Flaky(ScriptedModel):
        def _reply(self, messages):
            if errors:
                raise errors.pop()
            return AIMessage("Here.")

    options = {"retry_policy": RetryPolicy(initial_interval=0.001), "checkpointer": maybe_saver}
    app = create_react_agent(Flaky(script=[]), [], **options)
    assert kinds(app.invoke(ASKED, THREAD)) == "human ai"


def test_mistakes_in_the_program_are_named(tools):
    class Bare(TypedDict):
        text: str

    model = ScriptedModel(script=["Hello."])
    mistakes = {
        r"bound to the tools \['book'\]": (model.bind_tools(tools[:1]), tools, {}),
        "needs the key 'messages'": (model, tools, {"state_schema": Bare}),
        "needs the key 'structured_response'": (
            model,
            tools,
            {"state_schema": MessagesState, "response_format": {}},
        ),
        "give `needs_approval` to that ToolNode": (
            model,
            ToolNode(tools),
            {"needs_approval": True},
        ),
        "must bind the provider's own tools": (lambda *_: model, [{"type": "web_search"}], {}),
        "has no `bind_tools`": (RunnableLambda(print), tools, {}),
        "`model` takes": (None, tools, {}),
        "`prompt` takes": (model, tools, {"prompt": 3}),
        "`version`": (model, tools, {"version": "v3"}),
    }
    for message, (given, given_tools, options) in mistakes.items():
        with pytest.raises(tercet.InvalidArgument, match=message):
            create_react_agent(given, given_tools, **options)


@pytest.mark.parametrize("place", ["wrapper", "prompt", "pre_model_hook"])
def test_a_graph_can_pause_the_agent_from_a_function_in_a_thread(place, saver, backend):
    inner = graph("> a", a=lambda state: {"log": [interrupt("ok?")]}).compile()
    heard = []

    def consult(where):
        if where == place and not heard:
            heard.extend(inner.invoke({"log": []})["log"])

    def look() -> None:
        """Look."""
        consult("wrapper")

    app = agent(
        ToolNode([look], wrap_tool_call=lambda request, handler: handler(request)),
        calling(("look", {})),
        "done",
        prompt=lambda state: consult("prompt") or state["messages"],
        pre_model_hook=lambda state: consult("pre_model_hook"),
        checkpointer=saver,
    )
    assert questions(anyio.run(app.ainvoke, ASKED, THREAD, backend=backend)) == ["ok?"]
    ended = anyio.run(app.ainvoke, Command(resume="yes"), THREAD, backend=backend)
    assert (ended["messages"][-1].content, heard) == ("done", ["yes"])


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_stream_has_the_replies_of_an_agent_on_another_thread(saver, is_streamed, is_stored):
    def look() -> str:
        """Look."""
        return "seen"

    inner = agent([look], calling(("look", {})), "done", checkpointer=InMemorySaver())
    own = {"thread_id": "inner"}

    def consult(state):
        list(inner.stream(ASKED, own)) if is_streamed else inner.invoke(ASKED, own)

    app = graph("> consult", MessagesState, consult=consult).compile(saver)
    if is_stored:
        chunks = app.start(ASKED, THREAD).stream(stream_mode="messages", subgraphs=True)
        said = [each.data[0].content for each in chunks]
    else:
        chunks = app.stream(ASKED, THREAD, stream_mode="messages", subgraphs=True)
        said = [message.content for _, (message, _) in chunks]
    assert "".join(said) == "seendone"


def test_each_of_many_calls_is_read_a_fixed_number_of_times(monkeypatch):
    def look(number: int) -> None:
        """Look."""

    def reads_for(count):
        reads.clear()
        calls = calling(*(("look", {"number": each}) for each in range(count)))
        assert len(replies(agent([look], calls, "done").invoke(ASKED))) == count
        return len(reads)

    reads, read = [], ToolCall.read
    monkeypatch.setattr(ToolCall, "read", lambda *a, **k: reads.append(1) or read(*a, **k))
    assert 0 < reads_for(20) <= 4 * reads_for(5)
