"""`tercet import --into`: a thread that is moved goes on as it would have on LangGraph."""

import contextlib
import os
import random
import sqlite3
import sys
import types
from pathlib import Path

import langgraph.func
import langgraph.types
import pytest
from click.testing import CliRunner
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from pydantic import SecretStr

import tercet.func
import tercet.graph
from tercet._cli import main
from tercet.cache.memory import InMemoryCache
from tercet.graph import START
from tercet.types import CachePolicy
from tests.cli.conftest import cli as cli
from tests.compat import harness

SOURCE = Path(__file__).with_name("stopped_graphs.py")
OLD, NEW = harness.load(SOURCE, "langgraph"), harness.load(SOURCE, "tercet")
CONFIG = {"configurable": {"thread_id": "t"}}
INPUTS = {"list_as_state": ["in"], "Agent": {"messages": [("user", "Pay")]}}
#: How many of their questions these graphs have had answered.
ANSWERED = {"third_question": 2, "subgraph": 1}
#: The random graphs that stop where they cannot be imported.
REFUSED_SEEDS = {35, 64}
pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent")


@pytest.fixture
def stop(cli, monkeypatch):
    """Stops a graph on LangGraph, and offers it and tercet's as `apps:old` and `apps:new`."""
    apps = types.ModuleType("apps")
    monkeypatch.setitem(sys.modules, "apps", apps)
    with contextlib.ExitStack() as stack:
        db = stack.enter_context(
            contextlib.closing(sqlite3.connect("old.db", check_same_thread=False))
        )

        def stop(name, scheduler="independent", new=None, store="new.db"):
            options = {"interrupt_before": ["paused"]} if name == "breakpoint_" else {}
            apps.old = getattr(OLD, name)().compile(SqliteSaver(db), **options)
            saver = stack.enter_context(tercet.graph.SqliteSaver(store))
            builder = new or getattr(NEW, name)()
            with harness.scheduler(scheduler):
                apps.new = builder.compile(saver, **options)
            OLD.broken.add("flaky")
            with contextlib.suppress(OSError):
                # One node at a time, so that it is certain which have finished.
                config = CONFIG | {"max_concurrency": 1, "metadata": {"user": "ada"}}
                apps.old.invoke(INPUTS.get(name, {"log": []}), config)
            for number in range(ANSWERED.get(name, 0)):
                apps.old.invoke(langgraph.types.Command(resume=f"early{number}"), CONFIG)
            for each in (OLD.broken, OLD.calls, NEW.calls):
                each.clear()
            return apps.old, apps.new

        yield stop


def importing(cli, *more, code=0):
    return cli.json("import", "apps:old", "--into", "apps:new", *more, code=code)


def shown(values):
    if isinstance(values, list):
        return values
    if "messages" in values:
        return [(each.type, each.content) for each in values["messages"]]
    # Nodes that run together may log in either order.
    return values | {"log": sorted(values["log"])}


def finish(app, command):
    """Answer each question with its own text, and return the questions and the last state."""
    asked = []
    while (state := app.get_state(CONFIG)).tasks:
        asked.append(sorted(str(each.value) for each in state.interrupts))
        answers = {each.id: f"yes to {each.value}" for each in state.interrupts}
        app.invoke(command(resume=answers) if answers else None, CONFIG)
    return asked, shown(state.values)


@pytest.mark.parametrize("scheduler", ["superstep", "independent"])
@pytest.mark.parametrize(
    "name",
    """finished one_question third_question breakpoint_ failure failure_beside_a_finished_node
    question_beside_a_finished_node two_questions_in_a_loop half_a_join
    join_with_a_node_of_this_step waiting_deferred_node sends sends_from_a_finished_node subgraph
    subgraph_in_a_subgraph sends_to_a_subgraph list_as_state Agent""".split(),  # noqa: SIM905
)
def test_a_thread_goes_on_from_where_it_stopped(cli, stop, name, scheduler):
    old, new = stop(name, scheduler)
    assert importing(cli) == {"imported": ["t"], "schedules": [], "skipped": {}}
    assert NEW.calls == OLD.calls == []
    before, after = old.get_state(CONFIG), new.get_state(CONFIG)
    assert shown(after.values) == shown(before.values)
    assert set(after.next) >= set(before.next)
    assert finish(new, tercet.graph.Command) == finish(old, langgraph.types.Command)
    assert sorted(NEW.calls) == sorted(OLD.calls)


@pytest.mark.parametrize("seed", range(min(100, int(os.environ.get("SEEDS", "100")))))
def test_a_random_graph_goes_on_exactly_as_it_would_have(cli, stop, seed):
    def compiled(library, saver):
        rng = random.Random(seed)
        builder, names = harness.load(SOURCE.with_name("random_graphs.py"), library).tangle(rng, 1)
        return builder.compile(saver, interrupt_before=[rng.choice(names[1:])])

    def go_on(app, command):
        state = app.get_state(CONFIG)
        answers = {each.id: "!" for each in state.interrupts}
        given = command(resume=answers) if answers else None if state.tasks else {"log": ["in"]}
        try:
            app.invoke(given, CONFIG | {"recursion_limit": 40}, durability="sync")
        except Exception as error:
            return type(error).__name__
        state = app.get_state(CONFIG)
        return state.values, sorted(state.next), sorted(each.value for each in state.interrupts)

    apps = sys.modules["apps"]
    # LangGraph cannot read some threads in which it has refused an update, so take the next graph.
    while True:
        apps.old = compiled("langgraph", InMemorySaver())
        calls = (go_on(apps.old, langgraph.types.Command) for _ in range(1 + seed % 3))
        if "InvalidUpdateError" not in calls:
            break
        seed += 1000
    with tercet.graph.SqliteSaver("new.db") as saver, harness.scheduler("superstep"):
        apps.new = compiled("tercet", saver)
        ended = CliRunner().invoke(main, ["import", "apps:old", "--into", "apps:new"])
        if seed in REFUSED_SEEDS:
            assert "shares a source with another join" in ended.output
            return
        assert ended.exit_code == 0, ended.output
        assert go_on(apps.new, tercet.graph.Command) == go_on(apps.old, langgraph.types.Command)


def test_on_any_store_a_second_import_leaves_a_thread_that_has_moved_on(cli, stop, store_url):
    old, new = stop("one_question", store=store_url)
    said = cli("import", "apps:old", "--into", "apps:new", "--store", store_url).stdout
    assert said == "Imported thread t, interrupted at ask\n"
    assert new.get_state(CONFIG).metadata["user"] == "ada"
    moved_on = new.invoke(tercet.graph.Command(resume="yes"), CONFIG)
    assert moved_on["log"] == ["a", "ask yes", "b"]
    old.invoke({"log": []}, {"configurable": {"thread_id": "later"}})
    again = importing(cli, code=7)
    assert (again["imported"], list(again["skipped"])) == (["later"], ["t"])
    assert new.get_state(CONFIG).values == moved_on
    assert old.get_state(CONFIG).next == ("ask",)


@pytest.mark.parametrize(
    ("name", "new", "cause"),
    [
        ("graph_in_a_function", None, "inside a graph that the function of node 'outer' calls"),
        ("subgraph_with_a_memory", NEW.finished(), "checkpointer=True"),
        ("one_question", NEW.finished(), "at node 'ask', which the new graph does not have"),
        ("finished", NEW.Agent(), "'log'"),
    ],
)
def test_a_thread_that_would_lose_something_is_left_out(cli, stop, name, new, cause):
    _, app = stop(name, new=new)
    assert cause in importing(cli, code=7)["skipped"]["t"]
    assert app.checkpointer.store.runs() == []


def test_a_thread_whose_tasks_would_be_repeated_is_left_out(cli, stop, monkeypatch):
    def pay_and_ask(state):
        langgraph.func.task(lambda: "receipt", name="charge")().result()
        langgraph.types.interrupt("?")

    monkeypatch.setattr(OLD, "finished", lambda: OLD.graph("> a", a=pay_and_ask))
    stop("finished")
    assert "@task calls" in importing(cli, code=7)["skipped"]["t"]


def test_the_import_puts_nothing_in_a_nodes_cache(cli, stop):
    stop("question_beside_a_finished_node")
    builder = tercet.graph.StateGraph(NEW.State).add_edge(START, "a").add_edge(START, "ask")
    for name in ["a", "b", "ask"]:
        builder.add_node(name, NEW.node(name), cache_policy=CachePolicy(key_func=lambda _: "any"))
    app = sys.modules["apps"].new = builder.compile(
        tercet.graph.InMemorySaver(), cache=InMemoryCache()
    )
    importing(cli)
    app.invoke({"log": []}, CONFIG)
    assert sorted(NEW.calls) == ["a", "ask"]


def test_a_secret_goes_only_to_an_encrypted_store(cli, stop, monkeypatch):
    old, new = stop("finished", store="keyed.db")
    old.update_state(CONFIG, {"log": [SecretStr("hunter2")]})
    assert "encrypted" in importing(cli, "--store", "plain.db", code=7)["skipped"]["t"]
    monkeypatch.setenv("TERCET_KEYS", "A" * 43 + "=")
    importing(cli)
    assert new.get_state(CONFIG).values["log"][-1] == SecretStr("hunter2")


def test_foreign_and_damaged_threads_do_not_stop_the_others(cli, stop):
    old, _ = stop("one_question")
    other = OLD.graph("> p, p q").compile(old.checkpointer)
    other.invoke({"log": []}, {"configurable": {"thread_id": "foreign"}})
    assert importing(cli, code=7) == {
        "imported": ["t"],
        "schedules": [],
        "skipped": {"foreign": "it belongs to another graph, which has the node 'p'"},
    }
    old.invoke({"log": []}, {"configurable": {"thread_id": "sound"}})
    with old.checkpointer.conn as db:
        db.execute("UPDATE checkpoints SET checkpoint = x'c1' WHERE thread_id = 'foreign'")
    assert "Cannot list the threads" in cli.error(
        "import", "apps:old", "--into", "apps:new", code=4
    )
    assert importing(cli, "--thread", "sound")["imported"] == ["sound"]


def test_a_bad_source_is_named(cli, stop):
    stop("finished")
    apps = sys.modules["apps"]
    apps.bare, apps.empty = OLD.finished().compile(), OLD.finished().compile(InMemorySaver())
    for arguments, code, cause in [
        (["apps:bare"], 2, "has no checkpointer"),
        (["apps:new"], 2, "is not a compiled graph of LangGraph's"),
        (["apps"], 2, "has old, empty. Name one"),
        (["old.db"], 2, "old.py:graph"),
        (["apps:empty"], 3, "has no threads"),
        (["apps:old", "--thread", "x"], 3, "has no thread 'x'"),
        (["apps:old", "--store", "old.db"], 4, "old.db"),
    ]:
        assert cause in cli.error("import", *arguments, "--into", "apps:new", code=code)
    assert "--into" in cli.error("import", "old.py:graph")
    assert apps.old.get_state(CONFIG).values["log"] == ["a", "b"]


WITH_CLASSES = """
import dataclasses, enum, sqlite3, typing, pydantic
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

class Tier(enum.Enum):
    PRO = "pro"

@dataclasses.dataclass
class Order:
    tier: Tier

class Customer(pydantic.BaseModel):
    name: str

class State(pydantic.BaseModel):
    customer: Customer
    things: list[typing.Any]

builder = StateGraph(State).add_node("ask", lambda state: interrupt(state.things[0]))
saver = SqliteSaver(sqlite3.connect("DB", check_same_thread=False))
app = builder.add_edge(START, "ask").compile(saver)

def begin():
    given = {"customer": Customer(name="ada"), "things": [Order(Tier.PRO)]}
    app.invoke(given, {"configurable": {"thread_id": "t"}})
"""


@pytest.mark.parametrize("written_by", ["old_shop", "__main__"])
def test_values_become_instances_of_the_new_programs_classes(cli, monkeypatch, written_by):
    old = WITH_CLASSES.replace("DB", "old.db")
    Path("old_shop.py").write_text(old)
    Path("shop.py").write_text(WITH_CLASSES.replace("DB", "new.db").replace("langgraph", "tercet"))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, written_by, writer := types.ModuleType(written_by))
        exec(old, vars(writer))
        writer.begin()
    monkeypatch.setattr(sys, "path", list(sys.path))
    try:
        cli("import", "old_shop.py:app", "--into", "shop.py:app")
        shop = sys.modules["shop"]
        state, order = shop.app.get_state(CONFIG), shop.Order(shop.Tier.PRO)
        assert state.values == {"customer": shop.Customer(name="ada"), "things": [order]}
        assert state.interrupts[0].value == order
    finally:
        for module in [writer, sys.modules.pop("old_shop"), sys.modules.pop("shop")]:
            module.saver.conn.close() if module.__name__ != "shop" else module.saver.close()


def test_an_entrypoint_keeps_what_it_has_saved(cli, stop):
    def counter(library, saver):
        @library.entrypoint(saver)
        def count(number, previous=None):
            total = (previous or 0) + (number or langgraph.types.interrupt("How many?"))
            return library.entrypoint.final(value=f"{total} in all", save=total)

        return count

    apps = sys.modules["apps"]
    apps.old = counter(langgraph.func, InMemorySaver())
    apps.old.invoke(2, CONFIG)
    apps.old.invoke(0, {"configurable": {"thread_id": "paused"}})
    with tercet.graph.SqliteSaver("new.db") as saver:
        apps.new = counter(tercet.func, saver)
        assert "has not returned" in importing(cli, code=7)["skipped"]["paused"]
        assert apps.new.get_state(CONFIG).values == "2 in all"
        assert apps.new.invoke(3, CONFIG) == "5 in all"
        apps.new = NEW.finished().compile(saver)
        assert "entrypoint" in cli.error("import", "apps:old", "--into", "apps:new")
