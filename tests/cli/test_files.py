"""The files that commands are given: their paths, their sizes, and what reading leaves behind."""

import base64
import json
import os
import resource
import subprocess
from pathlib import Path

import pytest

import tercet
from tercet.stores import open_store

OLD_KEY, NEW_KEY = (base64.b64encode(bytes([n]) * 32).decode() for n in (1, 2))
READING = [
    ["ls"],
    ["show", "r"],
    ["tail", "r"],
    ["export", "--all"],
    ["replay", "shop.py", "r"],
    ["draw", "chat.py"],
]


def capped(size=2 * 10**9):
    resource.setrlimit(resource.RLIMIT_AS, (size, size))


def test_every_path_may_start_with_a_tilde(cli, monkeypatch):
    home = cli.folder / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    Path("shop.py").rename(home / "shop.py")
    (home / "in.json").write_text("7")
    assert (
        cli("run", "~/shop.py:echo", "@~/in.json", "--run-id=r", "--store=~/a.db").stdout == "7\n"
    )
    monkeypatch.setenv("TERCET_STORE", "~/a.db")
    cli("export", "r", "--output=~/r.json")
    assert "the store itself" in cli.error("export", "r", "-o", home / "a.db")
    assert cli.json("show", "r", "--from=~/r.json")["result"] == 7
    assert cli.json("replay", "~/shop.py", "~/r.json")["result"] == 7
    assert cli.json("import", "~/r.json", "--store=~/b.db")["imported"] == ["r"]
    assert {"a.db", "b.db", "r.json"} <= set(os.listdir(home)) and not Path("~").exists()


def test_a_tilde_that_names_no_home_is_part_of_the_name(cli):
    Path("~no such user.json").write_text("7")
    assert cli("run", "shop.py:echo", "@~no such user.json").stdout == "7\n"
    assert "no file" in cli.error("run", "~no such user.py")


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (["run", "shop.py:echo", "@big.json"], 2, "limits.value_bytes"),
        (["send", "r", "notes", "-"], 2, "limits.value_bytes"),
        (["import", "big.json"], 4, "not a file from `tercet export`"),
        (["ls", "--from", "-"], 4, "not a file from `tercet export`"),
        (["run", "./big.json"], 2, "too many for Python code"),
    ],
)
@pytest.mark.sampled
def test_a_huge_file_is_refused_before_it_is_read_whole(cli, words, code, cause):
    Path("big.json").write_text('["')
    os.truncate("big.json", 5 * 2**30)
    with open("big.json") as file:
        process = cli.start(*words, stdin=file, preexec_fn=capped)
        assert cause in process.communicate()[1]
    assert process.returncode == code and not Path("tercet.db").exists()


def test_a_value_within_the_limit_that_memory_cannot_hold_is_a_clear_error(cli):
    Path("many.json").write_text("[" + "{}," * 10**7 + "1]")
    process = cli.start("run", "shop.py:echo", "@many.json", preexec_fn=lambda: capped(3 * 10**8))
    assert "not enough memory" in process.communicate()[1]
    assert process.returncode == 2


def test_closed_standard_input_is_a_clear_error(cli):
    process = cli.start("import", "-", preexec_fn=lambda: os.close(0))
    assert process.communicate()[1] == "error: Cannot read standard input: it is closed.\n"


def test_indentation_does_not_count_toward_a_values_size(cli, monkeypatch):
    monkeypatch.setattr(tercet.limits, "value_bytes", 1000)
    value = [[1] * 400]
    assert (
        cli.json("run", "shop.py:echo", "-", input=json.dumps(value, indent=4))["result"] == value
    )
    assert "too large" in cli.error("run", "shop.py:echo", "-", input=json.dumps([1] * 501))
    assert "too large" in cli.error("run", "shop.py:echo", "-", input=" " * 9000 + "1")


def test_commands_that_only_read_leave_no_file(cli, monkeypatch):
    cli("run", "shop.py:echo", 1, "--run-id", "r")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    before = set(cli.folder.rglob("*"))
    processes = [cli.start(*words, stdout=subprocess.DEVNULL) for words in READING[-2:]]
    assert [each.wait() for each in processes] == [0, 0]
    for words in READING[:-1]:
        cli(*words)
        cli.error(*words, "--store", "no/such/folder.db", code=4)
    assert set(cli.folder.rglob("*")) == before


@pytest.mark.sampled("network_url")
def test_commands_that_only_read_create_no_store_on_a_server(cli, network_url):
    for words in READING[:-1]:
        cli.error(*words, "--store", network_url, code=4)
    with pytest.raises(tercet.StoreError, match="no tercet store"):
        open_store(network_url, create=False)


def test_commands_that_only_read_record_no_encryption_key(cli, monkeypatch):
    open_store("tercet.db").close()
    monkeypatch.setenv("TERCET_KEYS", NEW_KEY)
    cli("ls")
    monkeypatch.setenv("TERCET_KEYS", OLD_KEY)
    cli.settle("shop.py:counter", run_id="r")
    monkeypatch.setenv("TERCET_KEYS", f"{NEW_KEY},{OLD_KEY}")
    cli("show", "r")
    monkeypatch.setenv("TERCET_KEYS", NEW_KEY)
    assert "the wrong one" in cli.error("ls", code=4)

    monkeypatch.setenv("TERCET_KEYS", f"{NEW_KEY},{OLD_KEY}")
    cli("send", "r", "approval", "true")
    monkeypatch.setenv("TERCET_KEYS", NEW_KEY)
    assert cli.json("ls", "-q") == ["r"]
