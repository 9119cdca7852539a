"""`add_messages` on plain dicts and on langchain-core's messages."""

import json
import pickle
import sys
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage

import tercet
from tercet.graph import (
    REMOVE_ALL_MESSAGES,
    InvalidUpdateError,
    MessagesState,
    Overwrite,
    SqliteSaver,
    add_messages,
)
from tests.graph.support import THREAD, graph, stored_bytes
from tests.support.processes import Script

add_dicts = add_messages(format="dict")


class Plain(TypedDict):
    messages: Annotated[list, add_dicts]


@pytest.fixture(params=[Plain, MessagesState], ids=["dicts", "langchain"])
def schema(request):
    return request.param


def texts(state):
    return [each.content for each in state["messages"]]


def echo(state):
    return {"messages": ("assistant", state["messages"][-1].content.upper())}


def test_every_shorthand_becomes_a_message_with_its_own_id(schema, maybe_saver):
    given = ["a", ("ai", "b"), ["system", "c"], {"role": "user", "content": "d"}, AIMessage("e")]
    result = (
        graph("> echo", schema, echo=echo).compile(maybe_saver).invoke({"messages": given}, THREAD)
    )
    assert texts(result) == list("abcdeE")
    assert [each.type for each in result["messages"]] == [
        "human",
        "ai",
        "system",
        "human",
        "ai",
        "ai",
    ]
    assert len({each.id for each in result["messages"]}) == 6
    assert given[3] == {"role": "user", "content": "d"}


def test_plain_messages_stay_dicts_with_all_their_keys(saver):
    given = {"role": "user", "content": [{"type": "text", "text": "hi"}], "id": "1", "cache": True}
    app = graph("> a", Plain, a=lambda state: None).compile(saver)
    app.invoke({"messages": given}, THREAD)
    (message,) = app.get_state(THREAD).values["messages"]
    assert json.loads(json.dumps(message)) == message == given
    assert (message.cache, message.tool_calls) == (True, [])
    with pytest.raises(AttributeError, match="import langchain_core"):
        message.response_metadata  # noqa: B018


def test_an_id_replaces_in_place_and_removes(schema, saver):
    app = graph("> echo", schema, echo=echo).compile(saver)
    first, second = app.invoke({"messages": "a"}, THREAD)["messages"]
    app.invoke({"messages": "b"}, THREAD)

    def after(*update):
        app.update_state(THREAD, {"messages": list(update)})
        return texts(app.get_state(THREAD).values)

    assert after({"role": "user", "content": "new", "id": first.id}) == ["new", "A", "b", "B"]
    assert after(RemoveMessage(id=second.id), "c") == ["new", "b", "B", "c"]
    assert after({"role": "remove", "id": first.id}) == ["b", "B", "c"]
    assert after("lost", RemoveMessage(id=REMOVE_ALL_MESSAGES), "d") == ["d"]


def test_overwrite_takes_shorthand_too(schema):
    app = graph("> a", schema, a=lambda state: {"messages": Overwrite(["fresh"])}).compile()
    assert texts(app.invoke({"messages": "old"})) == ["fresh"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (7, "7 is not a message"),
        (None, "None is not a message"),
        ({"content": "who?"}, "'role'"),
        ({"role": "user"}, "'content'"),
        (("robot", "hi"), "robot"),
        ({"role": "remove", "id": "gone"}, "no message with the id 'gone'"),
    ],
)
def test_a_bad_message_is_named_and_the_thread_goes_on(schema, saver, bad, cause):
    app = graph("> echo", schema, echo=echo).compile(saver)
    app.invoke({"messages": "a"}, THREAD)
    with pytest.raises(InvalidUpdateError, match=f"'messages'.*{cause}"):
        app.invoke({"messages": [bad]}, THREAD)
    assert texts(app.invoke({"messages": "b"}, THREAD)) == list("aAbB")


def test_changing_a_message_in_a_node_does_not_change_the_thread(schema, saver):
    def scribble(state):
        state["messages"][0].content = "scribble"

    app = graph("> scribble > echo", schema, scribble=scribble, echo=echo).compile(saver)
    assert texts(app.invoke({"messages": "a"}, THREAD)) == ["a", "A"]


@pytest.mark.parametrize(
    "reducer",
    [add_messages, add_dicts, lambda old, new: add_messages(old, new)[-3:]],
    ids=["langchain", "dicts", "wrapped"],
)
def test_every_reader_of_a_thread_sees_the_same_ids(tmp_path, reducer):
    def opened():
        state = TypedDict("State", {"messages": Annotated[list, reducer]})  # noqa: UP013
        return graph("> echo", state, echo=echo).compile(SqliteSaver(tmp_path / "chat.db"))

    for _ in range(3):
        live = opened().invoke({"messages": "same"}, THREAD)["messages"]
    assert len({each.id for each in live}) == len(live) >= 3
    assert opened().get_state(THREAD).values["messages"] == live


@pytest.mark.parametrize("reducer", [add_messages, add_dicts])
def test_an_append_runs_no_python_code_for_each_old_message(reducer):
    def lines_run(length):
        history, events = reducer([], ["old"] * length), []
        new = reducer(history, "new")[-1:]

        def trace(*event):
            events.append(event)
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            assert reducer(history, new)[-1] is new[0]
        finally:
            sys.settrace(before)
        return len(events)

    assert lines_run(1000) < lines_run(3) + 200


def test_a_long_chat_is_stored_in_linear_space(schema, saver):
    app = graph("> echo", schema, echo=echo).compile(saver)
    for turn in range(30):
        app.invoke({"messages": f"{turn:x>1000}"}, THREAD)
    assert len(app.get_state(THREAD).values["messages"]) == 60
    assert stored_bytes(saver.store) < 3 * 60 * 1000


def test_formats_are_checked_and_survive_pickling():
    assert pickle.loads(pickle.dumps(add_dicts)) is add_dicts
    assert type(add_messages([], "a", format="langchain")[0]) is HumanMessage
    with pytest.raises(tercet.InvalidArgument, match="openai"):
        add_messages(format="openai")


def test_a_program_without_langchain_gets_dicts_and_never_imports_it(tmp_path):
    script = Script(
        tmp_path,
        """
        import sys
        from tercet.graph import *

        def double(n: int):
            return n * 2

        def model(state):
            last = state["messages"][-1]
            if last["role"] == "tool":
                return {"messages": [{"role": "assistant", "content": last.content}]}
            call = {"id": "1", "function": {"name": "double", "arguments": '{"n": 21}'}}
            return {"messages": [{"role": "assistant", "tool_calls": [call]}]}

        builder = StateGraph(MessagesState).add_node(model).add_node(ToolNode([double]))
        builder.add_edge(START, "model").add_edge("tools", "model")
        app = builder.add_conditional_edges("model", tools_condition).compile(InMemorySaver())
        stream = app.stream({"messages": "go"}, {"thread_id": "1"}, stream_mode="messages")
        for message, about in stream:
            print(about["langgraph_node"], message["role"], message["content"])
        assert "langchain_core" not in sys.modules
        """,
    )
    lines = ["model assistant None", "tools tool 42", "model assistant 42"]
    assert script.run().out.splitlines() == lines
