"""No command shows what a class hides, also in a process that does not have the class."""

import base64
import importlib
import json
import re

import pytest

DATABASE = json.dumps({"host": "db", "password": "hush-typed"})
LOGIN = json.dumps({"user": "bob", "password": "hush-message"})


def everything_shown(cli, run_id, target):
    commands = [
        *(["ls"], ["show", run_id, "--all"], ["show", run_id, "--entries"]),
        ["replay", target, run_id],
    ]
    return "".join(cli(*each, *form).output for each in commands for form in ([], ["--json"]))


def answer(cli, run_id, value):
    [question] = cli.json("show", run_id)["questions"]
    cli("answer", run_id, question["id"], value)


@pytest.mark.parametrize("host", ["db", "nowhere"])
def test_hidden_fields_are_not_shown(cli, host):
    cli.settle("vault.py:job", json.loads(DATABASE), run_id="r")
    call = cli.start("call", "r", "connect", LOGIN)
    while call.poll() is None:
        cli.settle("vault.py:job")
    shown = "".join(call.communicate())
    assert json.loads(shown) == {"user": "bob"}
    shown += cli.error("send", "r", "logins", '"text"') + cli("send", "r", "logins", LOGIN).output
    cli.settle("vault.py:job")
    shown += everything_shown(cli, "r", "vault.py:job")
    [question] = cli.json("show", "r")["questions"]
    wrong = cli.error("answer", "r", question["id"], '{"host": "a", "password": ["hush"]}')
    assert "expected str, found list (at $.password)" in wrong
    answer(cli, "r", json.dumps({"host": host, "password": "hush-answer"}))
    cli.settle("vault.py:job")
    shown += everything_shown(cli, "r", "vault.py:job")
    shown += cli("tail", "r", code=int(host == "nowhere")).output
    without_classes = "".join(cli.start("show", "r", "--all").communicate())
    assert "echo(Database(host='db', password=<hidden>))" in without_classes
    assert "Refused: ('ann', <hidden>)" in without_classes
    assert re.findall(".{0,80}hush.{0,20}", shown + without_classes) == []


def test_a_mismatch_shows_no_hidden_field(cli, caplog):
    cli.settle("vault.py:job", json.loads(DATABASE), run_id="r")
    cli.edit("vault.py", 'private("repr")', 'private("changed")')
    shown = cli("replay", "vault.py:job", "--all", code=5).output
    cli("send", "r", "logins", LOGIN)
    cli.settle("vault.py:job")
    assert "password=<hidden>" in shown and "password=<hidden>" in caplog.text
    assert "hush" not in shown + caplog.text + cli("show", "r").output


@pytest.mark.parametrize("on_a_thread", [False, True])
def test_a_graphs_hidden_keys_are_not_shown(cli, on_a_thread):
    given = {"topic": "tea", "token": "hush-input"}
    if on_a_thread:
        cli("draw", "vault.py:graph")
        app = importlib.import_module("vault").builder.compile("tercet.db", name="graph")
        assert app.invoke(given, {"thread_id": "1"})["token"] == "hush-node"
        [run_id] = cli.json("ls", "-q")
    else:
        cli.settle("vault.py:graph", given, run_id=(run_id := "r"))
    shown = everything_shown(cli, run_id, "vault.py:graph")
    answer(cli, run_id, "coffee")
    cli.settle("vault.py:graph")
    shown += everything_shown(cli, run_id, "vault.py:graph")
    assert '"token": "<hidden>"' in shown and "coffee" in shown
    assert "hush" not in shown


def test_a_typed_secret_is_refused_unless_the_store_is_encrypted(cli, monkeypatch):
    refusal = cli("run", "vault.py:unlock", "hush-a", code=2).output
    assert "only in an encrypted store" in refusal and "hush" not in refusal
    monkeypatch.setenv("TERCET_STORE", "encrypted.db")
    monkeypatch.setenv("TERCET_KEYS", base64.b64encode(b"k" * 32).decode())
    cli.settle("vault.py:unlock", "hush-a", run_id="r")
    cli("send", "r", "keys", '{"name": "n", "key": "hush-b"}')
    cli.settle("vault.py:unlock")
    answer(cli, "r", "123456")
    cli.settle("vault.py:unlock")
    assert cli.json("show", "r")["result"] == [["**********"] * 3, 18]
    shown = everything_shown(cli, "r", "vault.py:unlock") + cli("tail", "r").output
    assert "hush" not in shown and "'123456'" not in shown and '"123456"' not in shown
