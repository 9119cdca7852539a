"""What the server works out about a graph's run, whether that is a thread's turn or not."""

import contextlib
import functools
import json

import pytest

from tercet.func import entrypoint
from tercet.graph import END, START, Command, SqliteSaver, StateGraph, interrupt
from tests.server import apps, graphs
from tests.support.servers import wait_until

THREAD = {"thread_id": "t"}


def counts(picture, prefix=""):
    """By the path of each node that has run, how many of its runs are in each state."""
    found = {}
    for node in picture["nodes"]:
        if node["counts"] and node["name"] != START:
            found[prefix + node["name"]] = dict(node["counts"])
        found |= counts(node["inside"], f"{prefix}{node['name']}/") if node["inside"] else {}
    return found


def routes(picture):
    return {(edge["source"], edge["target"]): edge["taken"] for edge in picture["edges"]}


def view(site, run="r", **query):
    reply = site.get("inspector/-/graph", params={"run": run, **query})
    assert reply.status_code == 200, reply.text
    return reply.json()


@pytest.fixture(params=["run", "turn"])
def shown(request, open_site, sqlite_url):
    """Runs a graph until it has this status, and gives the server and the run's id."""

    def shown(build, status):
        if request.param == "turn":
            with SqliteSaver(sqlite_url) as saver, contextlib.suppress(LookupError):
                build(checkpointer=saver).invoke({"log": []}, THREAD)
        site = open_site([app := build()])
        if request.param == "run":
            site.start(app.name, {"log": []})
        run = site.get("runs").json()["runs"][-1]["id"]
        site.reach(status, run)
        return site, run

    return shown


def test_a_failed_send_fails_its_node_and_a_retry_takes_that_back(shown):
    site, run = shown(graphs.fanning, "failed")
    assert counts(view(site, run)["picture"]) == {"research": {"failed": 1, "cancelled": 2}}
    apps.mended.add("owls")
    site.post(f"runs/{run}/retry")
    site.reach("completed", run)
    picture = view(site, run)["picture"]
    assert counts(picture) == {"research": {"finished": 3}, "write": {"finished": 1}}
    assert routes(picture) == {(START, "research"): 3, ("research", "write"): 3, ("write", END): 1}


def test_a_subgraph_has_its_own_nodes_and_finishes(shown):
    site, run = shown(graphs.nesting, "waiting")
    finished, waiting = {"finished": 1}, {"waiting": 1}
    before = {"team": waiting, "team/write": finished, "team/check": waiting}
    assert counts(view(site, run)["picture"]) == before
    [question] = site.get(f"runs/{run}/questions").json()["questions"]
    site.post(f"runs/{run}/answer", json={"id": question["id"], "value": "yes"})
    after = {"team": finished, "team/write": finished, "team/check": finished, "review": waiting}
    wait_until(lambda: counts(view(site, run)["picture"]) == after, "the subgraph to finish")
    site.post(f"runs/{run}/cancel")
    site.reach("cancelled", run)
    assert counts(view(site, run)["picture"]) == after | {"review": {"cancelled": 1}}
    starting = {"team": {"running": 1}, "team/write": {"running": 1}}
    assert counts(view(site, run, step=0)["picture"]) == starting


def test_a_router_with_no_path_map_has_the_routes_that_were_taken(shown):
    site, run = shown(graphs.looping, "completed")
    picture = view(site, run)["picture"]
    taken = {(START, "think"): 1, ("think", "act"): 2, ("act", "think"): 2, ("think", END): 1}
    assert routes(picture) == taken | {("spare", END): 0}
    assert [it["name"] for it in picture["nodes"] if it["has_other_routes"]] == [START, "think"]
    early = view(site, run, step=1)
    assert routes(early["picture"]).keys() == routes(picture).keys()
    assert counts(early["picture"]) == {"think": {"finished": 1}, "act": {"running": 1}}
    assert early["state"]["text"] == '{"log": ["ran"]}'


def test_a_node_that_leaves_its_subgraph_has_finished(shown):
    def build(**options):
        inner = graphs.chain("inner", ("leave", lambda _: Command(graph=Command.PARENT, goto="b")))
        graph = StateGraph(graphs.Log).add_node("a", inner).add_node("b", graphs.logs)
        return graph.add_edge(START, "a").compile(name="leaving", **options)

    picture = view(*shown(build, "completed"))["picture"]
    assert counts(picture) == {name: {"finished": 1} for name in ("a", "a/leave", "b")}
    assert routes(picture) == {(START, "a"): 1, ("a", "b"): 1, ("b", END): 1}


def test_an_entrypoint_is_a_graph_of_one_node(shown):
    def build(**options):
        @entrypoint(**options)
        def deciding(given):
            return interrupt("Go on?")

        return deciding

    assert counts(view(*shown(build, "waiting"))["picture"]) == {"deciding": {"waiting": 1}}


def test_a_node_that_waits_is_not_running_even_while_another_is(open_site):
    site = open_site([graphs.waiting()])
    site.start("waiting", {})
    waiting = {name: {"waiting": 1} for name in (*graphs.WAITING, "subgraph/ask")}
    expected = waiting | {"busy": {"running": 1}}
    wait_until(lambda: counts(view(site)["picture"]) == expected, "the nodes to wait")
    site.post("runs/r/cancel")
    site.reach("cancelled")
    assert counts(view(site)["picture"]) == {name: {"cancelled": 1} for name in expected}


def test_the_checkpoints_are_those_of_the_threads_history(open_site, sqlite_url):
    with SqliteSaver(sqlite_url) as saver:
        app = graphs.build(checkpointer=saver)
        for input in ({"topic": "owls"}, Command(resume="yes"), {"topic": "bats"}):
            app.invoke(input, THREAD)
        app.update_state(THREAD, {"draft": "mine"}, as_node="write")
        history = list(app.get_state_history(THREAD))[::-1]
    site = open_site([graphs.build()])
    run = site.get("runs").json()["runs"][0]["id"]
    stops = site.get(f"inspector/{run}/checkpoints").json()["checkpoints"]
    stops += view(site, run)["checkpoints"]
    ids = [each.config["configurable"]["checkpoint_id"] for each in history]
    assert [f"{each['run']}:{each['step']}" for each in stops] == ids
    assert [each["label"] for each in stops[:3]] == ["new input", "after start", "after plan"]
    assert stops[-1]["label"] == "an edit"
    assert counts(view(site, run)["picture"])["write"] == {"finished": 1}
    for stop, snapshot in zip(stops, history, strict=True):
        seen = view(site, stop["run"], step=stop["step"])
        assert json.loads(seen["state"]["text"]) == snapshot.values


def test_a_turn_that_has_restarted_counts_all_of_its_laps(open_site, sqlite_url):
    build = functools.partial(graphs.looping, laps=100)
    with SqliteSaver(sqlite_url) as saver:
        build(checkpointer=saver).invoke({"log": []}, THREAD | {"recursion_limit": 999})
    site = open_site([build()])
    run = site.get("runs").json()["runs"][0]["id"]
    assert "restarted" in [mark["text"] for mark in site.get(f"inspector/{run}").json()["marks"]]
    picture = view(site, run)["picture"]
    assert counts(picture) == {"think": {"finished": 101}, "act": {"finished": 100}}
