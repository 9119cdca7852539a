"""Graphs that stop part of the way, for `check_import.py`, which runs them on both libraries.

Each function returns a builder. `calls` lists the nodes that have run, and the nodes that are named
in `broken` fail.
"""

import operator
from typing import Annotated, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import create_react_agent
from langgraph.types import Command, Send, interrupt

calls, broken = [], set()


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    total: Annotated[int, operator.add]
    item: str


def node(name, questions=0, **update):
    def run(state):
        calls.append(name)
        if name in broken:
            raise OSError(f"{name} is down")
        answers = [interrupt({"node": name, "number": n}) for n in range(questions)]
        return {"log": [" ".join([name, *answers])], "total": 1, **update}

    return run


def graph(edges, **nodes):
    """`edges` is as in "> a, a b, a+b c". A node that is not given only logs its name."""
    builder = StateGraph(State)
    pairs = [each.replace(">", START).split() for each in edges.split(", ")]
    names = {name for pair in pairs for end in pair for name in end.split("+")} | set(nodes)
    for name in sorted(names - {START}):
        builder.add_node(name, nodes.get(name) or node(name), defer=name == "deferred")
    for source, target in pairs:
        builder.add_edge(source.split("+") if "+" in source else source, target)
    return builder


def finished():
    return graph("> a, a b")


def one_question():
    return graph("> a, a ask, ask b", a=node("a", item="tea"), ask=node("ask", 1))


def third_question():
    return graph("> ask, ask b", ask=node("ask", 3))


def breakpoint_():
    return graph("> a, a paused, paused b")


def failure():
    return graph("> a, a flaky, flaky b")


def failure_beside_a_finished_node():
    return graph("> a, a b, b c, b flaky, c d, flaky d")


def question_beside_a_finished_node():
    return graph("> a, > ask, a b, ask c", ask=node("ask", 1))


def two_questions_in_a_loop():
    builder = graph("> boss, x boss, y boss", x=node("x", 1), y=node("y", 1))
    return builder.add_conditional_edges(
        "boss", lambda state: ["x", "y"] if state["total"] < 3 else END, ["x", "y", END]
    )


def half_a_join():
    return graph("> a, > b, b c, c ask, a+ask d", ask=node("ask", 1))


def join_with_a_node_of_this_step():
    return graph("> a, > ask, a+ask d", ask=node("ask", 1))


def waiting_deferred_node():
    return graph("> a, a deferred, a b, b ask, ask c", ask=node("ask", 1))


def work(state):
    calls.append(state["item"])
    answer = interrupt(state["item"]) if state["item"].endswith("?") else ""
    return {"log": [state["item"] + answer]}


def sends(worker=work):
    builder = graph("> a, work b", work=worker)
    items = ["p", "q?", "r", "s?"]
    return builder.add_conditional_edges("a", lambda _: [Send("work", {"item": x}) for x in items])


def sends_from_a_finished_node():
    def fan(state):
        calls.append("fan")
        return Command(goto=[Send("work", {"item": "p"}), "b"])

    return graph("> fan, > ask", fan=fan, ask=node("ask", 1), work=work, b=node("b"))


def subgraph():
    inner = graph("> x, x y, y ask, ask z", ask=node("ask", 2), y=node("y", item="inner"))
    return graph("> sub, sub b", sub=inner.compile())


def subgraph_in_a_subgraph():
    innermost = graph("> y, y ask", ask=node("ask", 1)).compile()
    middle = graph("> x, x deep", x=lambda state: {"item": "x"}, deep=innermost).compile()
    return graph("> sub, sub b", sub=middle)


def sends_to_a_subgraph():
    class Output(TypedDict):
        log: Annotated[list, operator.add]

    inner = StateGraph(State, output_schema=Output).add_node("x", node("x")).add_node(work)
    return sends(inner.add_edge(START, "x").add_edge("x", "work").compile())


def list_as_state():
    builder = StateGraph(Annotated[list, operator.add])
    builder.add_node("a", lambda _: ["a"]).add_node("ask", lambda _: [interrupt("?")])
    return builder.add_edge(START, "a").add_edge("a", "ask")


class Model(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        calls.append("model")
        wanted = [{"name": "pay", "args": {"cents": n}, "id": f"c{n}"} for n in (1, 900)]
        is_first = messages[-1].type == "human"
        reply = AIMessage("", tool_calls=wanted) if is_first else AIMessage("Paid")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def pay(cents: int) -> str:
    """Pay, with approval if it is a lot."""
    calls.append(f"pay {cents}")
    return interrupt(cents) if cents > 100 else "small"


class Agent:
    def compile(self, checkpointer):
        return create_react_agent(Model(), [pay], checkpointer=checkpointer)


def graph_in_a_function():
    inner = graph("> x, x ask", ask=node("ask", 1)).compile()
    return graph("> outer", outer=lambda state: inner.invoke(state) | {"item": ""})


def subgraph_with_a_memory():
    return graph("> sub", sub=graph("> x").compile(checkpointer=True))
