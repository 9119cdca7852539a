"""Real processes, killed in the middle of a graph."""

import pytest

from tests.support.processes import Script

PRELUDE = """
import dataclasses, sys, tercet
from tercet.graph import *
from tests.graph.support import THREAD, graph, logs

def step(name):
    def node(state):
        mark(name)
        return {"log": [name]}
    return node
"""


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.sampled
def test_a_task_before_an_interrupt_is_not_repeated_after_a_crash(depth, tmp_path):
    source = f"""
@tercet.task
def charge():
    mark("charge")

def pay(state):
    charge()
    mark("charged")
    answer = interrupt("ok?")
    mark("answered")
    return {{"log": [answer]}}

builder = graph("> pay", pay=pay)
for level in range({depth}):
    inner = builder.compile()
    builder = graph("> sub", sub=(lambda state: inner.invoke({{}})) if level else inner)
app = builder.compile(SqliteSaver("store.db"))
input = {{"start": {{}}, "resume": Command(resume="yes"), "continue": None}}[sys.argv[1]]
result = app.invoke(input, THREAD)
print(result["log"], [each.value for each in result.get("__interrupt__", [])])
"""
    app = Script(tmp_path, PRELUDE + source)
    app.crash("start", at="charged")
    assert app.run("continue").out == "[] ['ok?']"
    app.crash("resume", at="answered")
    assert app.run("continue").out == "['yes'] []"
    assert app.marks.count("charge") == 1


def test_locks_joins_and_local_classes_survive_a_crash(tmp_path):
    source = """
def main():
    @dataclasses.dataclass
    class Budget:
        left: int

    @dataclasses.dataclass
    class State:
        budget: Budget

    def spender(name):
        def node(state):
            mark(name)
            return {"budget": Budget(state.budget.left - 1)}
        return node

    nodes = {name: spender(name) for name in "abcj"}
    options = {name: {"locks": ["budget"]} for name in "abc"}
    app = graph("> a > j, > b > j, > c > j", State, options, **nodes).compile("store.db")
    print(app.invoke(None if sys.argv[1:] else {"budget": Budget(10)}, THREAD).budget.left)

main()
"""
    app = Script(tmp_path, PRELUDE + source)
    app.crash(at="b")
    assert app.run("continue").out == "6"
    assert app.marks == ["a", "b", "b", "c", "j"]


def test_a_crashed_thread_is_not_busy(tmp_path):
    source = """
app = graph("> a > b", a=step("a"), b=step("b")).compile("store.db")
print(*app.invoke({}, THREAD)["log"])
"""
    app = Script(tmp_path, PRELUDE + source)
    app.crash(at="b")
    assert app.run().out == "a a b"
    assert app.marks == ["a", "b", "a", "b"]
