"""Starting runs with options, finding them by filters, and acting on all that match."""

import os
import pty

import pytest

import tercet


def detach(cli, run_id, *options):
    cli("run", "tickets.py", "t", "--detach", "--run-id", run_id, *options)


def test_a_run_s_options_and_status_are_shown(cli):
    (cli.folder / "desk").touch()
    options = "--priority", -5, "--deadline", "1h", "--attribute", "n=1", "--attribute", 'v="2"'
    ran = cli("run", "tickets.py", "t", "priority=high", "--run-id", "r", *options)
    assert ran.stdout == '"t: high"\n'
    run = cli.json("show", "r")
    assert run["created"] <= run["started"] <= run["ended"] < run["deadline"]
    shown = " ".join(cli("show", "r").stdout.split())
    assert 'priority -5 attributes n=1 v="2" published {"priority": "high"}' in shown
    detach(cli, "later", "--delay", "1h", "--pinned")
    assert cli.json("show", "later")["pinned"] and not run["pinned"]
    head, later, done = (line.split() for line in cli("ls").stdout.splitlines())
    assert (head[4:], done[4:7]) == (["PRIORITY", "ATTRIBUTES"], ["-5", "n=1", 'v="2"'])
    assert later[4:6] == ["begins", "in"]


def test_a_missed_deadline_is_named(cli):
    options = "--queue", "unserved", "--deadline", "50ms", "--run-id", "r"
    assert "because its deadline passed" in cli("run", "tickets.py", "t", *options, code=6).stderr
    assert "its deadline passed" in cli("ls").stdout
    assert "a new one with --deadline" in cli.error("fork", "r", code=7)
    fork = cli.json("fork", "r", "--deadline", "none")["id"]
    assert cli.json("show", fork)["deadline"] is None


def test_an_export_keeps_the_options_and_the_status(cli):
    options = "--priority", 3, "--attribute", "n=1", "--deadline", "1h"
    cli("run", "tickets.py", "t", "--run-id", "r", *options, code=1)
    cli("export", "r", "-o", "r.json")
    cli("import", "r.json", "--store", "copy.db")
    with tercet.connect("tercet.db") as old, tercet.connect("copy.db") as new:
        first, copy = old.get("r"), new.get("r")
        assert (copy.priority, copy.attributes, copy.deadline) == (3, {"n": 1}, first.deadline)
        assert copy.published_status() == {"priority": "low"}


def test_filters_choose_what_is_listed_and_counted(cli):
    detach(cli, "a1", "--attribute", 'order="17"', "--attribute", "v=1.10")
    detach(cli, "a2", "--attribute", "n=1")
    detach(cli, "b1", "--attribute", 'n="1"')
    for filters, expected in (
        (["--prefix", "a"], ["a2", "a1"]),
        (["--attribute", "order=17", "--attribute", "v=1.10"], ["a1"]),
        (["--attribute", "n=1"], ["a2"]),
        (["--attribute", 'n="1"', "--since", "1h"], ["b1"]),
        (["--until", "2020-01-31"], []),
    ):
        assert cli.json("ls", "-q", *filters) == expected
        assert cli("count", *filters).stdout == f"{len(expected)}\n"
    assert "as text, and they are left out" in cli("ls", "--attribute", "n=1").stderr


def test_retry_cancel_and_purge_take_filters(cli):
    for number in range(3):
        cli("run", "tickets.py", "t", f"undo={number == 1}", "--run-id", f"r{number}", code=1)
    detach(cli, "other")
    dry = cli("retry", "--prefix", "r", "--dry-run", code=7)
    assert dry.stdout == "Would retry 2 runs\n" and "'r1' cannot be retried" in dry.stderr
    assert cli.json("count", "--status", "failed") == {"count": 3}
    done = cli.json("retry", "--prefix", "r", code=7)
    assert (done["done"], [each["id"] for each in done["errors"]]) == (2, ["r1"])
    assert cli("cancel", "--prefix", "o").stdout == "Cancelled 1 run\n"
    assert cli("purge", "--all", "--dry-run").stdout == "Would delete 2 runs\n"
    assert cli("purge", "--status", "failed").stdout == "Deleted 1 run\n"
    assert cli.json("ls", "-q") == ["other", "r2", "r0"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["cancel"], "or --all"),
        (["purge", "--dry-run"], "or --all"),
        (["cancel", "--workflow", "ticket", "--prefix", ""], "--prefix is empty"),
        (["cancel", "--workflow", "ticket", "--status", ""], "is not one of"),
        (["cancel", "--attribute", "tenant="], "NAME=VALUE"),
        (["cancel", "r", "--dry-run"], "Not both"),
        (["cancel", "--since", "3600"], "is not a time"),
        (["cancel", "--status", "failed"], "its status must be one of"),
    ],
)
def test_a_doubtful_command_changes_nothing(cli, words, message):
    detach(cli, "r")
    assert message in cli.error(*words)
    assert cli.json("show", "r")["status"] == "pending"


def test_a_terminal_gets_a_progress_bar(cli):
    detach(cli, "r")
    ours, theirs = pty.openpty()
    process = cli.start("cancel", "--all", stderr=theirs, env=os.environ | {"TERM": "xterm"})
    assert (process.stdout.read(), process.wait()) == ("Cancelled 1 run\n", 0)
    assert b"1/1" in os.read(ours, 2**16)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    "name", ["workflow", "key", "parent", "prefix", "since", "until", "older-than"]
)
def test_a_repeated_filter_is_refused(cli, name):
    error = cli.error("purge", f"--{name}", "1h", f"--{name}", "2h")
    assert f"--{name}" in error and "more than once" in error
