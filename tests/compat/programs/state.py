"""Schemas, reducers, and what is passed to a node beside its state."""

import dataclasses
import datetime
import decimal
import operator
from typing import Annotated, NotRequired, TypedDict

from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_store
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Overwrite
from pydantic import BaseModel, Field, ValidationError

from tests.compat.marks import raises, thread


def chain(schema, *functions, options=None, **schemas):
    steps = [(f"step{number}", each) for number, each in enumerate(functions)]
    builder = StateGraph(schema, **schemas).add_sequence(steps).add_edge(START, "step0")
    return builder.compile(**options or {})


def saved():
    return {"checkpointer": InMemorySaver()}


def reducers_of_many_kinds():
    def last_two(old, new):
        return (old + new)[-2:]

    class Totals(TypedDict):
        count: Annotated[int, operator.add]
        text: Annotated[str, operator.add]
        facts: Annotated[dict, operator.or_]
        tags: Annotated[set[str], operator.or_]
        best: Annotated[float, lambda old, new: max(old, new)]
        recent: Annotated[list[int], last_two]

    def add(n):
        return lambda state: {
            "count": n,
            "text": str(n),
            "facts": {f"k{n}": n},
            "tags": {f"t{n % 2}"},
            "best": 5.0 - n,
            "recent": [n],
        }

    for options in ({}, saved()):
        app = chain(Totals, add(1), add(2), add(3), options=options)
        yield list(app.stream({"count": 10}, thread(), stream_mode="values"))


def a_reducer_that_mutates_and_one_that_resets():
    def extend(old, new):
        old.extend(new)
        return old

    class Docs(TypedDict):
        found: Annotated[list, extend]
        queue: Annotated[list | None, lambda old, new: None if new is None else (old or []) + new]

    app = chain(Docs, lambda s: {"found": [2], "queue": [2]}, lambda s: {"queue": None})
    yield app.invoke({"found": [1], "queue": [1]})


def overwrite_skips_the_reducer():
    class Log(TypedDict):
        lines: Annotated[list, operator.add]

    steps = lambda s: {"lines": Overwrite(["fresh"])}, lambda s: {"lines": ["more"]}
    yield list(chain(Log, *steps).stream({"lines": ["old"]}, stream_mode=["values", "updates"]))


def optional_keys_are_absent():
    class Sparse(TypedDict, total=False):
        given: int
        later: NotRequired[str]
        never: str

    yield chain(Sparse, lambda s: {"later": str(sorted(s))}).invoke({"given": None})


def a_node_that_returns_its_whole_state():
    class Form(TypedDict):
        name: str
        errors: list[str]
        log: Annotated[list[str], operator.add]

    def tidy(state):
        state["name"] = state["name"].strip()
        state["errors"].append("was padded")
        return state

    for options in ({}, saved()):
        app = chain(Form, tidy, lambda s: {**s, "name": s["name"].title()}, options=options)
        yield app.invoke({"name": " ada ", "errors": [], "log": ["x"]}, thread())


def input_and_output_schemas():
    class Question(TypedDict):
        question: str

    class Answer(TypedDict):
        answer: str

    class Whole(Question, Answer):
        scratch: str

    app = chain(
        Whole,
        lambda s: {"scratch": s["question"][::-1]},
        lambda s: {"answer": s["scratch"].upper()},
        input_schema=Question,
        output_schema=Answer,
    )
    yield app.invoke({"question": "why"})
    yield list(app.stream({"question": "why"}, stream_mode=["values", "updates"]))


def private_keys_between_two_nodes():
    class Public(TypedDict):
        text: str

    class Secret(TypedDict):
        token: str

    def issue(state: Public) -> Secret:
        return {"token": "t-" + state["text"]}

    def use(state: Secret) -> Public:
        return {"text": str(state)}

    def after(state: Public):
        return {"text": state["text"] + str(list(state))}

    yield chain(Public, issue, use, after).invoke({"text": "a"})


class Address(BaseModel):
    city: str


class Customer(BaseModel):
    age: int
    address: Address | None = None
    tier: str = "basic"
    notes: Annotated[list[str], operator.add] = Field(default_factory=list)


def pydantic_state():
    def greet(state: Customer):
        return {"notes": [f"{state.age + 1} in {state.address.city}, {state.tier}"]}

    for options in ({}, saved()):
        app = chain(Customer, greet, lambda s: {"tier": s.tier + "+"}, options=options)
        yield app.invoke({"age": "41", "address": {"city": "Lyon"}}, thread("a"))["notes"]
        yield app.invoke(Customer(age=3, address=Address(city="Pau")), thread("b"))


def pydantic_refuses_bad_input():
    yield raises(ValidationError, chain(Customer, lambda s: None).invoke, {"age": "old"})
    yield raises(ValueError, chain(Customer, lambda s: None).invoke, {"tier": "gold"})


def a_node_that_returns_a_model():
    def upgrade(state: Customer):
        state.tier = "gold"
        return state

    yield list(chain(Customer, upgrade).stream({"age": 1}, stream_mode=["updates", "values"]))


def dataclass_state():
    @dataclasses.dataclass
    class Cart:
        items: Annotated[list[str], operator.add] = dataclasses.field(default_factory=list)
        total: int = 0
        coupon: str | None = None

    app = chain(
        Cart,
        lambda s: {"items": ["tea"], "total": s.total + 4},
        lambda s: dataclasses.replace(s, items=["cup"], total=s.total * 2),
    )
    yield app.invoke({"items": ["jam"]})
    yield list(app.stream(Cart(total=1), stream_mode=["updates", "values"]))


def rich_values_survive_a_checkpoint():
    class Order(TypedDict):
        placed: datetime.date
        price: decimal.Decimal
        to: Address
        raw: bytes
        sizes: set[int]

    order = {
        "placed": datetime.date(2030, 1, 2),
        "price": decimal.Decimal("1.10"),
        "to": Address(city="Graz"),
        "raw": b"\x00\xff",
        "sizes": {1, 2},
    }
    app = chain(Order, lambda s: {"price": s["price"] * 2}, options=saved())
    app.invoke(order, thread())
    yield app.get_state(thread()).values


def live_objects_without_a_checkpointer():
    class Handle(TypedDict):
        connection: object
        same: bool

    connection = object()
    app = chain(Handle, lambda s: {"same": s["connection"] is connection})
    result = app.invoke({"connection": connection})
    yield result["same"], result["connection"] is connection


class Note(TypedDict):
    text: str


def context_through_the_runtime():
    @dataclasses.dataclass
    class Settings:
        user: str
        model: str = "small"

    def node(state, runtime: Runtime[Settings]):
        return {"text": f"{runtime.context.user} on {runtime.context.model}"}

    for options in ({}, saved()):
        app = chain(Note, node, context_schema=Settings, options=options)
        yield app.invoke({"text": ""}, thread(), context={"user": "u1"})
        yield app.invoke({"text": ""}, thread(), context=Settings("u2", "large"))


def settings_through_the_config():
    def node(state, config: RunnableConfig):
        metadata, inherited = config["metadata"], RunnableLambda(lambda _, config: config)
        seen = [
            config["configurable"]["model"],
            get_config()["configurable"]["thread_id"],
            inherited.invoke(None)["configurable"]["model"],
            [metadata[key] for key in ("langgraph_node", "langgraph_step", "team")],
            config["tags"],
        ]
        return {"text": str(seen)}

    app = chain(Note, node, node).with_config({"configurable": {"model": "a"}, "tags": ["x"]})
    yield list(app.stream({"text": ""}, {**thread("t"), "metadata": {"team": "red"}}))
    yield app.invoke({"text": ""}, {**thread("t", model="b"), "metadata": {"team": "red"}})


def memory_across_threads():
    def remember(state, config, *, store):
        user = ("memories", config["configurable"]["user"])
        store.put(user, str(len(store.search(user))), {"said": state["text"]})

    def recall(state, runtime):
        assert runtime.store is get_store()
        found = runtime.store.search(("memories", get_config()["configurable"]["user"]), query="x")
        return {"text": ", ".join(item.value["said"] for item in found)}

    app = chain(Note, remember, recall, options={**saved(), "store": InMemoryStore()})
    for number, user in enumerate("aba"):
        yield app.invoke({"text": f"fact {number}"}, thread(str(number), user=user))


async def the_store_by_itself():
    store = InMemoryStore()
    for number in range(14):
        namespace = ("docs", "ab"[number % 2], "v1")
        await store.aput(namespace, f"d{number}", {"n": number, "by": {"team": number % 3}})
    store.put(("other",), "d0", {"n": -1, "by": {}})
    store.put(("docs", "a", "v1"), "d2", {"n": 99, "by": {"team": 2}})
    await store.adelete(("docs", "a", "v1"), "d4")
    yield await store.aget(("docs", "b", "v1"), "d1"), store.get(("docs", "a", "v1"), "d4")
    yield await store.asearch(("docs",))
    yield store.search(("docs", "b"), limit=2, offset=3)
    yield store.search((), filter={"n": {"$gte": 3, "$lt": 9}, "by": {"team": 0}})
    yield store.search(("docs",), filter={"n": {"$ne": 0}}, limit=3)
    yield await store.alist_namespaces(), store.list_namespaces(max_depth=2, offset=1)
    yield store.list_namespaces(prefix=("*", "a")), store.list_namespaces(suffix=("v1",), limit=1)
    yield sorted(store.get(("other",), "d0").dict())
    yield raises(ValueError, store.put, (), "key", {})
