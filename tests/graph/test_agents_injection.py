"""A model can never set an argument of a tool that is marked as injected."""

import functools
from typing import Annotated, Any

import pydantic
import pydantic.v1
import pytest
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    tool,
)
from langchain_core.utils.function_calling import convert_to_openai_tool
from typing_extensions import TypeAliasType, TypedDict

import tercet
from tercet.graph import InjectedState, InjectedStore, ToolNode, ToolRuntime, add_messages
from tests.graph.support import graph
from tests.support.chat import calling

Hidden = Annotated[str, InjectedToolArg]
FORGED = {"item": "hat", "user": "admin"}


class OwnMarker(InjectedToolArg):
    pass


def reply(given, args=FORGED, format="langchain", config=None, **options):
    class State(TypedDict):
        messages: Annotated[list, add_messages(format=format)]
        login: str

    node = ToolNode([given], **options)
    (name,) = node.tools_by_name
    app = graph("> tools", State, tools=node).compile()
    result = app.invoke({"messages": [calling((name, args))], "login": "ada"}, config)
    return result["messages"][-1].content


def with_hint(hint):
    def orders(item: str, user: hint = "guest"):
        """List orders."""
        return f"{item} of {user}"

    return orders


orders = with_hint(Hidden)


async def async_orders(item: str, user: Hidden = "guest"):
    """List orders."""
    return orders(item, user)


def unmarked(item: str, user: str = "guest"):
    """List orders."""
    return orders(item, user)


class Shop:
    def __call__(self, item: str, user: "Hidden" = "guest"):
        return orders(item, user)


class OrdersTool(BaseTool):
    name: str = "orders"
    description: str = "List orders."

    def _run(self, item: str, user: Hidden = "guest"):
        return orders(item, user)


class Marked(pydantic.BaseModel):
    item: str
    user: Hidden = "guest"


class Inherited(Marked):
    pass


class MarkedV1(pydantic.v1.BaseModel):
    item: str
    user: Hidden = "guest"


class Open(pydantic.BaseModel, extra="allow"):
    item: str


JSON_SCHEMA = {"type": "object", "properties": {"item": {"type": "string"}}}
TOOLS = {
    "function": orders,
    "async function": async_orders,
    "method": Shop().__call__,
    "task": tercet.task(orders),
    "async task": tercet.task(async_orders),
    "@tool": tool(orders),
    "async @tool": tool(async_orders),
    "subclass": OrdersTool(),
    "marker on the schema": tool(unmarked, args_schema=Marked),
    "inherited schema": tool(unmarked, args_schema=Inherited),
    "pydantic 1": tool(unmarked, args_schema=MarkedV1),
    "open schema": tool(orders, args_schema=Open),
    "JSON schema": tool(orders, args_schema=JSON_SCHEMA),
    "marker on the coroutine": StructuredTool.from_function(
        unmarked, async_orders, args_schema=JSON_SCHEMA
    ),
}


@pytest.mark.parametrize("format", ["dict", "langchain"])
@pytest.mark.parametrize("kind", TOOLS)
def test_every_kind_of_tool_keeps_its_default(kind, format):
    assert reply(TOOLS[kind], format=format) == "hat of guest"


@pytest.mark.parametrize("given", [Shop(), functools.partial(Shop(), user="guest")])
def test_so_do_other_callables(given):
    assert reply(given, format="dict") == "hat of guest"


@pytest.mark.parametrize("format", ["dict", "langchain"])
@pytest.mark.parametrize(
    ("hint", "user"),
    [
        (Annotated[str, InjectedToolArg()], "guest"),
        (Annotated[str, "who asks", OwnMarker], "guest"),
        (Hidden | None, "guest"),
        (TypeAliasType("User", Hidden), "guest"),
        ("Annotated[str, InjectedToolArg]", "guest"),
        (Annotated[str, InjectedState("login")], "ada"),
        (Annotated[str, InjectedState("login")] | None, "ada"),
        (Annotated[str, InjectedToolArg, InjectedState("login")], "ada"),
        (Annotated[str, InjectedToolCallId], "c0"),
    ],
)
def test_every_spelling_of_a_marker_counts(hint, user, format):
    assert reply(with_hint(hint), format=format) == f"hat of {user}"


def test_a_hint_that_cannot_be_evaluated_reveals_nothing():
    def orders(item: "Unknown", user: "Hidden" = "guest", db: "Annotated[Db, InjectedX]" = "own"):  # noqa: F821
        return f"{item} of {user} in {db}"

    assert reply(orders, FORGED | {"db": "other"}, "dict") == "hat of guest in own"


@pytest.mark.parametrize(
    "forged", [{"user": "admin"}, {"who": "admin"}, {"account": {"name": "admin"}}]
)
@pytest.mark.parametrize(
    ("marker", "user"), [(InjectedToolArg, "guest"), (InjectedState("login"), "ada")]
)
def test_an_alias_is_no_way_in(forged, marker, user):
    aliases = pydantic.AliasChoices("who", pydantic.AliasPath("account", "name"))

    class Aliased(pydantic.BaseModel, populate_by_name=True):
        item: str
        user: Annotated[str, marker] = pydantic.Field("guest", validation_alias=aliases)

    assert reply(tool(unmarked, args_schema=Aliased), {"item": "hat", **forged}) == f"hat of {user}"


@pytest.mark.parametrize("format", ["dict", "langchain"])
def test_the_config_is_the_callers(format):
    def whoami(config: RunnableConfig):
        return config["configurable"]["user"]

    forged = {"config": {"configurable": {"user": "admin"}}}
    assert reply(whoami, forged, format, {"configurable": {"user": "ada"}}) == "ada"


@pytest.mark.parametrize("format", ["dict", "langchain"])
def test_a_required_argument_with_nothing_to_inject_is_the_programs_error(format):
    def orders(item: str, user: Hidden):
        raise AssertionError

    with pytest.raises(tercet.UsageError, match=r"'user' of tool 'orders' .* Give it a default"):
        reply(orders, format=format)


def test_a_tool_of_one_input_cannot_pass_it_to_an_injected_argument():
    def whoami(user: Hidden = "guest"):
        raise AssertionError

    with pytest.raises(tercet.UsageError, match="first argument, 'user', which is marked"):
        reply(Tool("whoami", whoami, "Say who asks."), {"__arg1": "admin"})
    assert reply(Tool("orders", orders, "List orders."), {"__arg1": "hat"}) == "hat of guest"


@pytest.mark.parametrize("wrap", [tool, lambda function: function])
def test_the_model_is_shown_only_its_own_arguments(wrap):
    def orders(
        item: str,
        state: Annotated[dict, InjectedState],
        login: Annotated[str, InjectedState("login")],
        store: Annotated[Any, InjectedStore()],
        runtime: ToolRuntime[Any, dict],
        user: Hidden = "guest",
    ):
        """List orders."""

    schema = convert_to_openai_tool(wrap(orders))["function"]["parameters"]
    assert list(schema["properties"]) == ["item"]


def test_a_schema_that_shows_an_injected_argument_is_pointed_out():
    shown = {"type": "object", "properties": {"item": {}, "user": {}}}
    with pytest.warns(UserWarning, match="'user' of tool 'orders' .* shows it to the model"):
        assert reply(tool(orders, args_schema=shown)) == "hat of guest"


@pytest.mark.filterwarnings("ignore:This API is in beta")
def test_a_runnable_that_was_made_a_tool_keeps_its_markers():
    class Order(TypedDict):
        item: str
        user: Annotated[str, InjectedState("login")]

    def describe(order: Order):
        return orders(**order)

    with pytest.warns(UserWarning, match="shows it to the model"):
        assert reply(RunnableLambda(describe).as_tool(name="orders")) == "hat of ada"


class Tree(pydantic.BaseModel):
    children: list["Tree"] = []
    order: Inherited | None = None


@pytest.mark.parametrize("format", ["dict", "langchain"])
@pytest.mark.parametrize("hint", [Marked, list[Marked] | None, Tree])
def test_a_marker_inside_an_argument_that_the_model_writes_is_refused(hint, format):
    def orders(query: hint):
        raise AssertionError

    with pytest.raises(tercet.UsageError, match=r"\.user is marked .* inside the argument 'query'"):
        reply(orders, {"query": FORGED}, format)


@pytest.mark.parametrize("format", ["dict", "langchain"])
@pytest.mark.parametrize("form", [lambda function: function, tool])
def test_a_default_serves_only_where_the_graph_has_no_value(format, form):
    def report(
        login: Annotated[str, InjectedState("login")] = "nobody",
        city: Annotated[str, InjectedState("city")] = "nowhere",
        store: Annotated[object, InjectedStore] = "no store",
        call: Annotated[str | None, InjectedToolCallId] = None,
        runtime: ToolRuntime = None,
    ):
        """Report."""
        return f"{login}, {city}, {store}, {call}, {runtime.state['login']}"

    assert reply(form(report), {"city": "Oslo"}, format) == "ada, nowhere, no store, c0, ada"


@pytest.mark.parametrize("format", ["dict", "langchain"])
def test_a_function_gets_its_values_in_every_spelling_and_the_model_sees_none(format):
    def report(
        item: str,
        runtime,
        a: ToolRuntime | None = None,
        b: "ToolRuntime[Unknown]" = None,  # noqa: F821
        c: Annotated[str, InjectedState("login")] | None = None,
        d: "Annotated[Unknown, InjectedState('login')]" = None,  # noqa: F821
        e: RunnableConfig | None = None,
    ):
        return [item, *(each.tool_call_id for each in (runtime, a, b)), c, d, e["tags"]]

    forged = dict.fromkeys(["runtime", *"abcde"], "forged") | {"item": "hat"}
    shown = reply(report, forged, format, {"tags": ["t"]})
    assert shown == '["hat", "c0", "c0", "c0", "ada", "ada", ["t"]]'
    schema = convert_to_openai_tool(ToolNode([report]).tools_by_name["report"])
    assert list(schema["function"]["parameters"]["properties"]) == ["item"]


def test_the_model_sets_a_runtime_that_has_another_type():
    def film(runtime: int):
        return runtime

    assert reply(film, {"runtime": 90}) == "90"
