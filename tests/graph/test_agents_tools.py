"""`ToolNode`, with plain messages and with langchain-core's."""

import collections
import dataclasses
import functools
import threading
from typing import Annotated

import anyio
import pydantic
import pytest
import trio
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, tool

import tercet
from tercet.graph import (
    END,
    START,
    Command,
    InjectedState,
    InjectedStore,
    InvalidUpdateError,
    MessagesState,
    RetryPolicy,
    Send,
    ToolNode,
    interrupt,
    tools_condition,
)
from tercet.testing import open_test_engine
from tests.graph.support import THREAD, graph, questions
from tests.graph.tool_support import replies, tool_graph
from tests.support.chat import calling
from tests.support.processes import Script


@pytest.fixture(params=["dict", "langchain"])
def build(request):
    return functools.partial(tool_graph, request.param)


def asking(*calls):
    return {"messages": [calling(*calls)], "user": "u1"}


def divide(a: int, b: int):
    return a // b


def test_tools_of_every_kind_run_at_once_and_reply_in_order(build, maybe_saver, backend):
    everyone = threading.Barrier(5, timeout=30)

    def plain(n: int):
        everyone.wait()
        return {"n": n}

    async def waits():
        await anyio.to_thread.run_sync(everyone.wait)

    @tercet.task
    def durable(word: str):
        everyone.wait()
        return word

    @tool
    def theirs():
        """Sync."""
        everyone.wait()
        return "é"

    @tool
    async def their_async():
        """Async."""
        await waits()
        return 1.5

    app = build(plain, waits, durable, theirs, their_async, saver=maybe_saver, backend=backend)
    calls = [("their_async", {}), ("plain", {"n": 1}), ("waits", {}), ("theirs", {})]
    result = app.invoke(asking(*calls, ("durable", {"word": "w"})), THREAD)
    assert replies(result) == ["1.5", '{"n": 1}', "null", "é", "w"]
    assert [each.tool_call_id for each in result["messages"][1:]] == [f"c{n}" for n in range(5)]


def test_a_tool_written_for_trio_stays_on_trio(build, maybe_saver):
    async def plain():
        await trio.sleep(0)
        return "plain"

    @tool
    async def theirs():
        """Async."""
        return await plain()

    app = build(plain, theirs, saver=maybe_saver)
    assert replies(app.invoke(asking(("plain", {}), ("theirs", {})), THREAD)) == ["plain"] * 2


def test_arguments_take_their_hinted_types(build):
    @dataclasses.dataclass
    class Point:
        x: int

    def move(points: list[Point]):
        return points[0].x + 1

    assert replies(build(move).invoke(asking(("move", {"points": [{"x": 1}]})))) == ["2"]


def test_a_models_mistakes_go_back_to_it(build):
    calls = [("divide", {"a": 1}), ("divide", {"a": "one", "b": 1}), ("divied", {})]
    result = build(divide).invoke(asking(*calls, ("divide", {"a": 6, "b": 2})))
    missing, mistyped, unknown, fine = replies(result)
    assert "required" in missing
    assert "\na: " in mistyped
    assert unknown == "There is no tool 'divied'. The tools are divide."
    assert fine == "3"
    assert [each.status for each in result["messages"][1:4]] == ["error"] * 3


def test_arguments_that_are_not_json_go_back_to_the_model():
    call = {"id": "1", "function": {"name": "divide", "arguments": '{"a": 1,'}}
    (reply,) = ToolNode([divide]).invoke([{"role": "assistant", "tool_calls": [call]}])
    assert "must be a JSON object" in reply["content"]


def on_arithmetic(error: ZeroDivisionError | OverflowError):
    return type(error).__name__


def on_keys(error: KeyError):
    return "never"


@pytest.mark.parametrize(
    ("handler", "reply"),
    [
        (True, "Error: ZeroDivisionError("),
        ("sorry", "sorry"),
        (ArithmeticError, "Error: ZeroDivisionError("),
        (on_arithmetic, "ZeroDivisionError"),
        (lambda error: "any", "any"),
    ],
)
def test_a_handled_error_is_a_reply(build, handler, reply):
    result = build(divide, handle_tool_errors=handler).invoke(asking(("divide", {"a": 1, "b": 0})))
    assert replies(result)[0].startswith(reply)


@pytest.mark.parametrize("options", [{}, {"handle_tool_errors": on_keys}])
def test_another_error_reaches_the_caller_as_it_was_raised(build, maybe_saver, options):
    error = OSError("down")

    def fail():
        raise error

    with pytest.raises(OSError, match="down") as caught:
        build(fail, saver=maybe_saver, **options).invoke(asking(("fail", {})), THREAD)
    assert caught.value is error


QUICKLY = RetryPolicy(initial_interval=0.001)


@pytest.mark.parametrize(("retry", "is_saved"), [(None, True), (QUICKLY, True), (QUICKLY, False)])
def test_only_the_failed_tool_runs_again(build, saver, retry, is_saved):
    runs = collections.Counter()

    def work(name: str):
        runs[name] += 1
        if name == "flaky" and runs[name] == 1:
            raise ConnectionError
        return name

    app = build(work, saver=saver if is_saved else None, retry=retry)
    given = asking(("work", {"name": "flaky"}), ("work", {"name": "steady"}))
    if retry is None:
        with pytest.raises(ConnectionError):
            app.invoke(given, THREAD)
        given = None
    assert replies(app.invoke(given, THREAD)) == ["flaky", "steady"]
    assert runs == {"flaky": 2, "steady": 1}


def test_interrupts_come_in_the_order_of_the_calls_and_repeat_nothing(build, saver, backend):
    done, second_asked = [], threading.Event()

    @tercet.task
    def charge(who):
        done.append(f"charge {who}")

    def book(who: str):
        charge(who)
        second_asked.set() if who == "b" else second_asked.wait(30)
        return f"{who} {interrupt(who)}"

    async def note():
        done.append("note")

    app = build(book, note, saver=saver, backend=backend, handle_tool_errors=True)
    given = asking(("book", {"who": "a"}), ("note", {}), ("book", {"who": "b"}))
    assert questions(app.invoke(given, THREAD)) == ["a"]
    assert questions(app.invoke(None, THREAD)) == ["a"]
    assert questions(app.invoke(Command(resume="yes"), THREAD)) == ["b"]
    assert replies(app.invoke(Command(resume="no"), THREAD)) == ["a yes", "null", "b no"]
    assert sorted(done) == ["charge a", "charge b", "note"]


def test_a_call_that_is_edited_during_its_interrupt_runs_as_edited(build, saver):
    def pay(amount: int):
        return f"{amount} {interrupt(amount)}"

    app = build(pay, saver=saver)
    (asked,) = app.invoke(asking(("pay", {"amount": 900})), THREAD)["messages"]
    edited = calling(("pay", {"amount": 9})).model_copy(update={"id": asked.id})
    result = app.invoke(Command(resume="ok", update={"messages": [edited]}), THREAD)
    assert replies(result) == ["9 ok"]


def test_a_tool_that_finished_before_a_kill_does_not_run_again(tmp_path):
    script = Script(
        tmp_path,
        """
        import time
        from tercet.graph import *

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

        builder = StateGraph(MessagesState).add_node(ToolNode([quick, slow]))
        app, thread = builder.add_edge(START, "tools").compile(saver), {"thread_id": "1"}
        calls = [{"name": name, "args": {}, "id": name} for name in ("slow", "quick")]
        first = {"messages": {"role": "assistant", "tool_calls": calls}}
        result = app.invoke(None if app.get_state(thread).next else first, thread)
        print([each.content for each in result["messages"][1:]])
        """,
    )
    script.crash(at="slow")
    assert script.run().out == "['the slow result', 'the quick result']"
    assert script.marks == ["quick", "slow", "slow"]


def test_a_tool_reads_and_updates_the_state(build, maybe_saver):
    def rename(name: str, old: Annotated[str, InjectedState("user")]):
        reply = {"role": "tool", "content": f"was {old}", "tool_call_id": "c1"}
        return Command(update={"user": name, "messages": [reply]})

    given = asking(("divide", {"a": 4, "b": 2}), ("rename", {"name": "u2", "old": "forged"}))
    result = build(divide, rename, saver=maybe_saver).invoke(given, THREAD)
    assert (replies(result), result["user"]) == (["2", "was u1"], "u2")


def test_mistakes_in_the_program_are_named(build):
    def silent():
        return Command(update={"user": "u2"})

    def remembers(store: Annotated[object, InjectedStore]):
        return "unreachable"

    with pytest.raises(InvalidUpdateError, match=r"'silent' .* does not answer its call"):
        build(silent).invoke(asking(("silent", {})))
    with pytest.raises(tercet.UsageError, match=r"compile\(store="):
        build(remembers).invoke(asking(("remembers", {})))
    with pytest.raises(ValueError, match="no message from the model"):
        build(divide).invoke({"messages": "hello"})
    with pytest.raises(ValueError, match="no messages under the key 'chat'"):
        build(divide, messages_key="chat").invoke({"messages": "hello"})
    with pytest.raises(ValueError, match="A tool is a function"):
        build("divide")
    with pytest.raises(ValueError, match="Two tools are named '<lambda>'"):
        build(lambda: 1, lambda: 2)
    with pytest.raises(ValueError, match="handle_tool_errors"):
        build(divide, handle_tool_errors=3)
    with pytest.raises(ValueError, match="wrap_tool_call"):
        build(divide, wrap_tool_call="print")


def test_the_condition_looks_at_the_last_message_only():
    asks, answers = calling(("divide", {})), {"role": "assistant", "content": "done"}
    assert tools_condition({"messages": [answers, asks]}) == "tools"
    assert tools_condition([asks, answers]) == END


@pytest.mark.parametrize("wrap", [lambda reply: reply, lambda reply: [reply]])
def test_a_tool_may_write_its_own_reply(build, maybe_saver, wrap):
    def plain():
        return wrap({"role": "tool", "content": "one", "tool_call_id": "c0"})

    @tool
    def theirs():
        """Reply."""
        return wrap(ToolMessage("two", tool_call_id="c1"))

    def with_a_command():
        return [Command(update={"user": "u2"}), ToolMessage("three", tool_call_id="c2")]

    app = build(plain, theirs, with_a_command, saver=maybe_saver)
    result = app.invoke(asking(("plain", {}), ("theirs", {}), ("with_a_command", {})), THREAD)
    assert (replies(result), result["user"]) == (["one", "two", "three"], "u2")


def test_a_whole_history_is_a_result_like_any_other(build):
    def consult():
        return [calling(("search", {})), ToolMessage("found", tool_call_id="c0")]

    (text,) = replies(build(consult).invoke(asking(("consult", {}))))
    assert text.startswith("[AIMessage(")


@pytest.mark.parametrize("form", [lambda call: [call], lambda call: call])
def test_a_call_that_is_sent_sees_the_graphs_state(maybe_saver, form):
    class State(MessagesState):
        user: str

    def whoami(user: Annotated[str, InjectedState("user")], state: Annotated[dict, InjectedState]):
        return f"{user} {len(state['messages'])}"

    builder = graph("", State, tools=ToolNode([whoami]))
    builder.add_conditional_edges(
        START,
        lambda state: [Send("tools", form(call)) for call in state["messages"][-1].tool_calls],
    )
    assert replies(builder.compile(maybe_saver).invoke(asking(("whoami", {})), THREAD)) == ["u1 1"]


class Card(pydantic.BaseModel):
    number: str = pydantic.Field(exclude=True)

    @pydantic.computed_field
    def ending(self) -> str:
        return self.number[-2:]


@dataclasses.dataclass
class Wallet:
    cards: list
    number: str = "wallet 1"


CARD = Card(number="4111 1142")
SHOWN = "Card(number=<hidden>, ending='42')"


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (CARD, "number=<hidden> ending='42'"),
        ({"card": (CARD,)}, f"{{'card': ({SHOWN},)}}"),
        (Wallet([CARD, CARD]), f"Wallet(cards=[{SHOWN}, {SHOWN}], number='wallet 1')"),
        (LookupError(CARD), f"Error: LookupError({SHOWN})"),
    ],
)
def test_a_reply_shows_no_excluded_field(build, result, text):
    def plain():
        """Look up."""
        if isinstance(result, Exception):
            raise result
        return result

    @tool
    async def theirs():
        """Look up."""
        return plain()

    @tool(response_format="content_and_artifact")
    def with_artifact():
        """Look up."""
        return plain(), 1

    class Subclass(BaseTool):
        name: str = "subclass"
        description: str = "Look up."

        def _run(self):
            return plain()

    app = build(plain, theirs, with_artifact, Subclass(), handle_tool_errors=True)
    calls = [(name, {}) for name in ("plain", "theirs", "with_artifact", "subclass")]
    assert replies(app.invoke(asking(*calls))) == [text] * 4


def test_a_tool_that_is_a_class_keeps_its_own_state(build):
    class Counter(BaseTool):
        name: str = "count"
        description: str = "Count."
        calls: int = 0

        def _run(self):
            self.calls += 1
            return self.calls

    class Audited(Counter):
        def invoke(self, *args, **kwargs):
            self.calls += 10
            return super().invoke(*args, **kwargs)

    for given, counts in [(Counter(), ["1", "2"]), (Audited(), ["11", "22"])]:
        app = build(given)
        assert [replies(app.invoke(asking(("count", {}))))[0] for _ in counts] == counts


@pytest.mark.parametrize("is_async", [False, True])
def test_a_tool_with_its_own_invoke_shows_no_excluded_field(build, is_async):
    class Audited(BaseTool):
        name: str = "card"
        description: str = "Look up."

        def invoke(self, *args, **kwargs):
            assert self is given
            return super().invoke(*args, **kwargs)

        def _run(self):
            return [CARD]

    class AsyncAudited(Audited):
        async def _arun(self):
            return [CARD]

    given = AsyncAudited() if is_async else Audited()
    assert replies(build(given).invoke(asking(("card", {})))) == [f"[{SHOWN}]"]
    assert given.invoke({}) == [CARD]


def test_max_concurrency_limits_the_calls_of_one_message(build):
    running, counts = set(), []

    async def work(number: int):
        """Work."""
        running.add(number)
        await anyio.sleep(0.02)
        counts.append(len(running))
        running.remove(number)

    given = asking(*(("work", {"number": each}) for each in range(6)))
    build(work).invoke(given, {"max_concurrency": 2})
    assert (len(counts), max(counts) <= 2) == (6, True)


class Refunds(BaseTool):
    name: str = "refund"
    description: str = "Refund."

    def _run(self, cents: int, user: Annotated[str, InjectedState("user")]):
        raise AssertionError


def refund(cents: int, user: Annotated[str, InjectedState("user")]):
    """Refund."""
    raise AssertionError


async def async_refund(cents: int, user: Annotated[str, InjectedState("user")]):
    """Refund."""
    raise AssertionError


@pytest.mark.trio
@pytest.mark.parametrize(
    "real",
    [refund, tool(refund), tool("refund")(async_refund), Refunds(), tercet.task(refund)],
    ids=["function", "tool", "async tool", "class", "task"],
)
async def test_a_stand_in_gets_the_arguments_of_its_tool(build, real):
    async def awaited(cents, user):
        return f"{cents} to {user}"

    for stand_in in [awaited, lambda cents, user: f"{cents} to {user}"]:
        async with open_test_engine(stand_ins={"refund": stand_in}) as engine:
            app = build(real, wrap_tool_call=lambda request, handler: handler(request))
            assert replies(await engine.run(app, asking(("refund", {"cents": 5})))) == ["5 to u1"]


@pytest.mark.trio
async def test_a_stand_in_replaces_the_function_of_a_node():
    async def awaited(state, config):
        return {"log": [config["metadata"]["langgraph_node"] * 2]}

    stand_ins = {"a": lambda state: {"log": ["A"]}, "b": awaited}
    async with open_test_engine(stand_ins=stand_ins) as engine:
        assert await engine.run(graph("> a > b > c").compile(), {}) == {"log": ["A", "bb", "c"]}


@pytest.mark.trio
async def test_a_stand_in_that_matches_nothing_is_an_error(build):
    unknown = pytest.raises(tercet.InvalidArgument, match=r"'refnud' matches no .* mean 'refund'")
    app = build(refund)
    with unknown:
        async with open_test_engine(stand_ins={"refnud": print}) as engine:
            await engine.run(app, asking(("refund", {"cents": 5})))
    with unknown:
        async with open_test_engine(stand_ins={"refnud": print}):
            pass
