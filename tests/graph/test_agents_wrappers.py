"""`ToolNode`'s `wrap_tool_call`, `awrap_tool_call` and `needs_approval`."""

import asyncio
import functools
from typing import Annotated

import outcome
import pytest
import trio
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool

import tercet
from tercet.graph import (
    Command,
    InjectedState,
    InvalidUpdateError,
    RetryPolicy,
    interrupt,
)
from tests.graph.support import THREAD, questions
from tests.graph.tool_support import replies, tool_graph
from tests.support.chat import calling


@pytest.fixture(params=["dict", "langchain"])
def build(request):
    return functools.partial(tool_graph, request.param)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(amount: int):
        paid.append(amount)
        return f"paid {amount}"

    return pay


def paying(*amounts):
    return {"messages": [calling(*(("pay", {"amount": each}) for each in amounts))], "user": "u1"}


def both_kinds(steps):
    """A wrapper of each kind, from a generator that yields requests and is sent their results."""

    def wrap(request, handler):
        running, result = steps(request), outcome.Value(None)
        try:
            while True:
                result = outcome.capture(handler, result.send(running))
        except StopIteration as stop:
            return stop.value

    async def awrap(request, handler):
        running, result = steps(request), outcome.Value(None)
        try:
            while True:
                result = await outcome.acapture(handler, result.send(running))
        except StopIteration as stop:
            return stop.value

    return {"wrap_tool_call": wrap, "awrap_tool_call": awrap}


@pytest.fixture(params=["wrap_tool_call", "awrap_tool_call"])
def wrapping(request):
    return lambda steps: {request.param: both_kinds(steps)[request.param]}


def test_a_wrapper_changes_the_call_the_state_and_the_reply(build, wrapping, maybe_saver, backend):
    async def pay(amount: int, user: Annotated[str, InjectedState("user")]):
        return f"{user} paid {amount}"

    def steps(request):
        request.tool_call["args"]["amount"] *= 2
        reply = yield request.override(state={"user": request.state["user"].upper()})
        reply.content += "!"
        return reply

    app = build(pay, saver=maybe_saver, backend=backend, **wrapping(steps))
    result = app.invoke(paying(1, 2), THREAD)
    assert replies(result) == ["U1 paid 2!", "U1 paid 4!"]
    assert (
        result["messages"][0].tool_calls
        == app.invoke(paying(1, 2), {"thread_id": "2"})["messages"][0].tool_calls
    )


def test_a_wrapper_that_interrupts_does_not_repeat_its_tool(build, wrapping, saver, pay, paid):
    def steps(request):
        first = yield request
        second = yield request
        second.content = f"{first.content}, {second.content}, {interrupt('Show it?')}"
        return second

    app = build(pay, saver=saver, **wrapping(steps))
    assert questions(app.invoke(paying(5), THREAD)) == ["Show it?"]
    assert replies(app.invoke(Command(resume="yes"), THREAD)) == ["paid 5, paid 5, yes"]
    assert paid == [5, 5]


def test_a_wrappers_retry_that_succeeded_is_not_made_again(build, wrapping, saver, paid):
    def pay(amount: int):
        paid.append(amount)
        if len(paid) == 1:
            raise ConnectionError
        return "paid"

    def steps(request):
        try:
            reply = yield request
        except ConnectionError:
            reply = yield request
        interrupt("Show it?")
        return reply

    app = build(pay, saver=saver, **wrapping(steps))
    app.invoke(paying(5), THREAD)
    assert replies(app.invoke(Command(resume="yes"), THREAD)) == ["paid"]
    assert paid == [5, 5]


def test_a_wrapper_that_fails_does_not_repeat_its_tool(build, wrapping, maybe_saver, pay, paid):
    errors = [ConnectionError()]

    def steps(request):
        reply = yield request
        if errors:
            raise errors.pop()
        return reply

    retry = RetryPolicy(initial_interval=0.001)
    app = build(pay, saver=maybe_saver, retry=retry, **wrapping(steps))
    assert replies(app.invoke(paying(5), THREAD)) == ["paid 5"]
    assert paid == [5]


def test_the_wrapper_and_its_tool_each_get_their_own_answers(build, wrapping, saver):
    def pay(amount: int):
        return interrupt("tool")

    def steps(request):
        before = interrupt("before")
        reply = yield request
        reply.content = before + reply.content + interrupt("after")
        return reply

    app = build(pay, saver=saver, handle_tool_errors=True, **wrapping(steps))
    results = [app.invoke(paying(1), THREAD)]
    results += [app.invoke(Command(resume=answer), THREAD) for answer in "abc"]
    assert list(map(questions, results)) == [["before"], ["tool"], ["after"], []]
    assert replies(results[-1]) == ["abc"]


def test_a_wrapper_supplies_a_tool_that_the_node_lacks(build, wrapping):
    @tool
    def pay(amount: int, user: Annotated[str, InjectedState("user")]):
        """Pay."""
        return f"{user} paid {amount}"

    def steps(request):
        assert request.tool is None
        return (yield request.override(tool=pay))

    assert replies(build(**wrapping(steps)).invoke(paying(3))) == ["u1 paid 3"]


def test_a_cached_reply_answers_the_call_that_it_is_returned_for(build, pay):
    cached = ToolMessage("from the cache", tool_call_id="long ago", id="m1")
    result = build(pay, wrap_tool_call=lambda request, handler: cached).invoke(paying(1, 2))
    assert [each.tool_call_id for each in result["messages"][1:]] == ["c0", "c1"]


def test_a_wrapper_gets_the_loop_that_it_names(build, pay, maybe_saver):
    async def on_asyncio(request, handler):
        await asyncio.sleep(0)
        return await handler(request)

    async def on_trio(request, handler):
        await trio.sleep(0)
        return await handler(request)

    for number, wrapper in enumerate([on_asyncio, on_trio]):
        app = build(pay, saver=maybe_saver, awrap_tool_call=wrapper)
        assert replies(app.invoke(paying(1), {"thread_id": str(number)})) == ["paid 1"]


def test_a_wrapper_that_returns_no_reply_is_named(build, pay):
    def forgetful(request, handler):
        handler(request)

    with pytest.raises(InvalidUpdateError, match=r"wrapper of tool 'pay' must return .* NoneType"):
        build(pay, wrap_tool_call=forgetful).invoke(paying(1))


@pytest.mark.parametrize(
    ("answer", "reply", "ran"),
    [
        (True, "paid 900", [900]),
        ({"approve": True}, "paid 900", [900]),
        (False, "A person rejected this call, so the tool did not run.", []),
        ({"approve": False, "reason": "Too much."}, "The person's reason: Too much.", []),
        ({"approve": True, "args": {"amount": 9}}, 'arguments to {"amount": 9}.\npaid 9', [9]),
    ],
)
def test_a_call_waits_for_its_approval(build, saver, pay, paid, answer, reply, ran):
    rules = {"pay": lambda request: request.tool_call["args"]["amount"] > 100}
    app = build(pay, saver=saver, needs_approval=rules)
    asked = {"type": "tool_approval", "name": "pay", "args": {"amount": 900}, "id": "c0"}
    assert questions(app.invoke(paying(900, 1), THREAD)) == [asked]
    assert paid == [1]
    large, small = replies(app.invoke(Command(resume=answer), THREAD))
    assert large.endswith(reply)
    assert (small, paid) == ("paid 1", [1, *ran])


def test_an_unclear_answer_is_asked_for_again(build, saver, pay, paid):
    app = build(pay, saver=saver, needs_approval=True)
    app.invoke(paying(5), THREAD)
    for unclear in ["no", 1, {"approve": "no"}, {"approved": True}, {"approve": True, "args": 1}]:
        (question,) = questions(app.invoke(Command(resume=unclear), THREAD))
        assert question["error"].startswith(f"{unclear!r} is not a decision.")
    assert paid == []
    assert replies(app.invoke(Command(resume=True), THREAD)) == ["paid 5"]


def test_a_rejection_holds_even_if_the_rule_has_changed(build, saver, pay, paid):
    build(pay, saver=saver, needs_approval=["pay"]).invoke(paying(5), THREAD)
    build(pay, saver=saver).invoke(Command(resume=False), THREAD)
    assert paid == []


def test_an_approval_does_not_pass_to_another_call(build, saver, pay, paid):
    app = build(pay, saver=saver, needs_approval=True)
    (asked,) = app.invoke(paying(1, 900), THREAD)["messages"]
    app.invoke(Command(resume=True), THREAD)
    edited = {"role": "assistant", "id": asked.id, "tool_calls": asked.tool_calls[1:]}
    (reply,) = replies(app.invoke(Command(resume=False, update={"messages": [edited]}), THREAD))
    assert (reply.startswith("A person rejected"), paid) == (True, [1])


def test_what_is_approved_is_what_the_wrapper_runs(build, wrapping, saver, pay, paid):
    def steps(request):
        return (yield request.override(tool_call=request.tool_call | {"args": {"amount": 7}}))

    app = build(pay, saver=saver, needs_approval=pay, **wrapping(steps))
    assert [each["args"] for each in questions(app.invoke(paying(5), THREAD))] == [{"amount": 7}]
    app.invoke(Command(resume=True), THREAD)
    assert paid == [7]


def test_a_rule_that_cannot_work_is_refused(build, pay, paid):
    async def asks_a_service(request):
        return False

    with pytest.raises(tercet.InvalidArgument, match=r"unknown tool 'pya'\. Did you mean 'pay'"):
        build(pay, needs_approval=["pya"])
    with pytest.raises(tercet.InvalidArgument, match="not async"):
        build(pay, needs_approval=asks_a_service)
    with pytest.raises(KeyError):
        build(pay, needs_approval=lambda r: r.state["no"], handle_tool_errors=True).invoke(
            paying(1)
        )
    assert paid == []
