"""litGraph, whose core is in Rust. Its nodes are `def`s, and its state never leaves memory."""

import time

from litgraph.graph import END, Send, StateGraph

from tests.bench.contenders.graphs import add_branches
from tests.bench.workloads import STEPS_A_RUN


def _counter():
    graph = StateGraph(recursion_limit=10**6)
    graph.add_node("add_one", lambda state: {"number": state["number"] + 1})
    graph.set_entry("add_one")
    graph.add_conditional_edges("add_one", lambda s: "add_one" if s["number"] < s["steps"] else END)
    return graph.compile()


def chain(trial):
    app = _counter()
    for size in trial.rounds():
        result = app.invoke({"number": 0, "steps": size})
    return result["number"]


def many(trial):
    app = _counter()
    for size in trial.rounds():
        results = [app.invoke({"number": 0, "steps": STEPS_A_RUN}) for _ in range(size)]
    return sum(result["number"] for result in results)


def fan_out(trial):
    def split(state):
        return {"__sends__": [Send("add_one", {"number": n}) for n in range(state["steps"])]}

    graph = StateGraph()
    graph.add_node("split", split)
    graph.add_node("add_one", lambda state: {"parts": [state["number"] + 1]})
    graph.add_node("join", lambda state: {"total": sum(state["parts"])})
    graph.set_entry("split")
    graph.add_edge("add_one", "join")
    graph.add_edge("join", END)
    app = graph.compile()
    for size in trial.rounds():
        result = app.invoke({"steps": size, "parts": []})
    return result["total"]


def uneven(trial):
    def nap(name, seconds):
        return lambda state: time.sleep(seconds) or {"naps": [name]}

    apps = {size: add_branches(StateGraph(), size, nap).compile() for size in trial.sizes}
    for size in trial.rounds():
        result = apps[size].invoke({"naps": []})
    return len(result["naps"])
