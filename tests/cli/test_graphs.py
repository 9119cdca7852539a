"""The commands on a graph's runs, and on the turns of a thread."""

import sys
from pathlib import Path

import pytest

from tercet._cli import targets

SO_FAR = ["one", "plan 1", "yes", "two", "plan 4"]


@pytest.fixture
def turn(cli):
    targets.load("chat.py")
    sys.modules["chat"].two_turns()
    return cli.json("ls", "-q")[0]


def test_a_graph_runs_from_its_input(cli):
    ran = cli.json("run", "chat.py", '{"log": ["skip"]}')
    assert ran["result"] == {"log": ["skip", "plan 1"]}
    at_first = cli.json("replay", "chat.py", ran["id"], "--until", 1)
    assert (at_first["state"], at_first["nodes"]) == ({"log": ["skip"]}, {"plan": "running"})


def test_a_graph_is_drawn(cli):
    assert "[plan]\n  `--> gate" in cli("draw", "chat.py").stdout
    assert "  plan --> gate;" in cli("draw", "chat:app", "--mermaid").stdout
    assert list(cli.json("draw", "chat.py")["nodes"]) == ["__start__", "plan", "gate", "__end__"]
    assert "not a compiled graph" in cli.error("draw", "shop.py:echo")


def test_a_paused_turn_is_shown_answered_and_resumed(cli, turn):
    shown = cli("show", turn).stdout
    assert 'workflow chat({"log": ["two"]})' in shown and 'Answer "Go on?"' in shown
    assert "__graph__" not in shown + cli("ls").stdout
    cli("answer", turn, "fine")
    assert cli.json("run", "chat.py", "--run-id", turn)["result"] == {"log": [*SO_FAR, "fine"]}


def test_a_fork_of_a_live_turn_is_a_separate_thread(cli, turn):
    fork = cli.json("fork", turn, "--at", 2)
    cli.settle("chat.py")
    cli("answer", fork["id"], "other")
    cli("answer", turn, "fine")
    cli.settle("chat.py")
    chat, forked = sys.modules["chat"], {"thread_id": fork["key"].removeprefix("thread:")}
    assert chat.app.get_state(chat.THREAD).values == {"log": [*SO_FAR, "fine"]}
    assert chat.app.get_state(forked).values == {"log": [*SO_FAR, "other"]}


def test_an_exported_turn_carries_its_thread(cli, turn):
    cli("export", turn, "-o", "turn.json")
    Path("tercet.db").rename("gone.db")
    replayed = cli.json("replay", "chat.py", "turn.json")
    assert (replayed["state"], replayed["nodes"]) == ({"log": SO_FAR}, {"gate": "waiting"})
    assert "'plan 4'" in cli.debug("chat.py", "turn.json", typed=["p state"])
    elsewhere = ["--store", "other.db"]
    cli("import", "turn.json", *elsewhere)
    cli("answer", turn, "moved", *elsewhere)
    assert cli.json("run", "chat.py", "--run-id", turn, *elsewhere)["result"]["log"][-1] == "moved"
    assert "thread already" in cli("import", "turn.json", *elsewhere, code=7).stderr


def test_each_command_says_that_a_turn_waits_for_a_caller(cli):
    targets.load("chat.py")
    chat = sys.modules["chat"]
    chat.app.invoke({"log": ["one"]}, chat.THREAD, context="ada")
    chat.app.checkpointer.close()
    [turn], said = cli.json("ls", "-q"), "waits for a caller, since its context is not stored"
    cli("answer", turn, "fine")
    assert said in cli("show", turn).stdout
    assert said in cli("run", "chat.py", "--run-id", turn, code=2).stderr
    assert said in cli("fork", turn).stderr
