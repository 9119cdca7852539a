"""`ls`, `show` and `tail`."""

import json
import re
import time
from pathlib import Path

import pytest


def timeless(text):
    return re.sub(r"\b\d+(\.\d+)?(ms|s)\b", "T", text)


def later(monkeypatch, seconds):
    now = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: now)


def test_ls_says_why_each_run_is_where_it_is(cli, monkeypatch):
    cli.settle("shop.py:review", [], run_id="waits")
    cli.settle("shop.py:confirm", "Sure?", run_id="asks")
    cli.settle("shop.py:pay", 1, run_id="fails")
    cli.settle("shop.py:echo", [1], run_id="ends")
    cli("run", "shop.py:echo", 1, "--detach", "--run-id", "orphan")
    later(monkeypatch, 7260)
    assert [re.split("  +", line) for line in cli("ls").stdout.splitlines()[1:]] == [
        [
            "orphan",
            "echo",
            "pending",
            "2h01m",
            "due for 2h01m, and no worker has taken it: "
            "no live worker serves echo on the queue default",
        ],
        ["ends", "echo", "completed", "2h01m", "returned [1]"],
        ["fails", "pay", "failed", "2h01m", "ValueError: card declined"],
        ["asks", "confirm", "waiting", "2h01m", 'asks "Sure?"'],
        ["waits", "review", "waiting", "2h01m", "waits for approval; wakes in 2d21h"],
    ]


@pytest.mark.sampled("store_url")
def test_ls_filters_and_pages(cli, store_url, monkeypatch):
    monkeypatch.setenv("TERCET_STORE", store_url)
    cli.settle("shop.py:pay", 1, run_id="p")
    cli.settle("shop.py:delegate", run_id="d")
    cli.settle("shop.py:echo", 1, run_id="e", key="k")

    def ids(*args):
        return [run["id"] for run in cli.json("ls", *args)]

    assert ids() == cli("ls", "-q").stdout.split() == ["e", "kid", "d", "p"]
    assert ids("--status", "live") == ["kid", "d"]
    assert ids("--status", "Failed,completed") == ["e", "p"]
    assert ids("--workflow", "pay") == ["p"]
    assert (ids("--key", "k"), ids("--parent", "d")) == (["e"], ["kid"])
    assert (ids("--older-than", "1h"), len(ids("--older-than", "0"))) == ([], 4)
    assert ids("-n", 2, "--after", cli("ls", "-n", 2).stderr.split()[-1]) == ["d", "p"]
    assert ids("-n", 2, "--after", "kid") == ["d", "p"]
    assert not cli("ls", "-n", 2, "--after", "kid").stderr
    assert "live" in cli.error("ls", "--status", "stuck")


def test_show_draws_branches_attempts_and_the_way_on(cli):
    cli.settle("shop.py:review", ["flaky"], run_id="r")
    header, tree, advice = timeless(cli("show", "r").stdout).split("\n\n")
    assert header.startswith("r  waiting  waits for approval; wakes in ")
    assert 'workflow review(["flaky"])' in header
    assert tree.splitlines() == [
        "├─ ✓ fetch('flaky')  T, attempt 2, branch 0.0, #1-5  → 'FLAKY'",
        "│  │ attempt 1 failed: ConnectionError: reset by peer",
        "│  └─ ✓ parse('flaky')  T, #3-4  → 'FLAKY'",
        "└─ … wait for approval  T so far  #5",
    ]
    assert advice == "Send on approval (bool):\n  tercet send r approval VALUE\n"


def test_show_leads_from_a_parent_to_its_childs_question(cli):
    cli.settle("shop.py:delegate", run_id="d")
    shown = cli("show", "d").stdout
    assert 'run kid waiting  asks "How many?"' in shown
    suggested = re.search(r"tercet (answer kid \w+) VALUE", shown)[1]
    cli(*suggested.split(), 3)
    assert cli("run", "shop.py", "--run-id", "d").stdout == "[3]\n"


def test_show_says_when_a_run_lacks_a_worker_or_is_behind_another(cli, monkeypatch):
    cli.settle("shop.py:review", [], run_id="first", key="k")
    cli.settle("shop.py:review", [], run_id="second", key="k", on_busy="enqueue")
    cli("run", "shop.py:echo", 1, "--detach", "--queue", "gpu", "--run-id", "orphan")
    later(monkeypatch, 60)
    assert "behind first, which has the same key" in cli("ls", "--key", "k").stdout
    assert "tercet show first" in cli("show", "second").stdout
    assert "tercet worker FILE.py --queue gpu" in cli("show", "orphan").stdout


def test_show_folds_a_long_run(cli):
    cli("run", "shop.py:chain", 30, "--run-id", "c", "--durability", "exit")
    assert "17 more that finished" in (folded := cli("show", "c").stdout)
    assert folded.count("fetch(") == 13
    assert cli("show", "c", "--all").stdout.count("fetch(") == 30
    assert len(cli.json("show", "c")["calls"]) == 30


def test_show_lists_entries(cli):
    cli.settle("shop.py:pay", 1, run_id="p")
    kinds = ["created", "started", "returned", "raised", "failed"]
    assert [each["kind"] for each in cli.json("show", "p", "--entries")] == kinds
    lines = cli("show", "p", "--entries").stdout.splitlines()[1:]
    assert [line.split()[2] for line in lines] == kinds
    assert lines[2].endswith("'RECEIPT'  → 0:1 task charge(1)")


def test_tail_gives_events_and_the_runs_outcome(cli):
    cli("run", "shop.py:chain", 1, "--run-id", "c")
    events = [json.loads(line) for line in cli("tail", "c", "--json").stdout.splitlines()]
    assert (events[0]["kind"], events[-1]["kind"]) == ("run_started", "run_completed")
    assert cli("tail", "c", "--emits").stdout == "fetch: fetched 0\n"
    assert cli("tail", "c", "--after", events[-2]["cursor"]).stdout == "run completed\n"
    cli.settle("shop.py:pay", 1, run_id="p")
    assert "charge failed: ValueError: card declined" in cli("tail", "p", code=1).stdout


WITH_A_RUN = [
    ["show", "RUN"],
    ["tail", "RUN"],
    ["send", "RUN", "c", "1"],
    ["answer", "RUN", "1"],
    ["call", "RUN", "f"],
    ["cancel", "RUN"],
    ["retry", "RUN"],
    ["fork", "RUN"],
    ["export", "RUN"],
    ["replay", "shop.py", "RUN"],
    ["ls", "--after", "RUN"],
]


@pytest.mark.parametrize("words", [*WITH_A_RUN, ["ls"], ["purge", "--older-than", "0"], ["serve"]])
def test_a_mistyped_store_is_an_error_and_is_not_created(cli, words):
    before = set(cli.folder.iterdir())
    assert "rnus.db" in cli.error(*words, "--store", "rnus.db", code=4)
    assert cli.json(*words, code=4)["error"]["type"] == "StoreError"
    assert set(cli.folder.iterdir()) == before


def test_a_mistyped_run_id_is_an_error_that_names_the_nearest(cli):
    cli("run", "shop.py:echo", 1, "--run-id", "RUN-2024")
    for words in WITH_A_RUN:
        assert "Did you mean 'RUN-2024'?" in cli.error(*words, code=3)


def test_a_file_that_is_no_store_is_left_alone(cli):
    before = Path("shop.py").read_bytes()
    assert "not a SQLite database" in cli.error("run", "shop:echo", 1, "--store", "shop.py", code=4)
    assert Path("shop.py").read_bytes() == before


def test_shared_options_may_come_before_the_command(cli):
    cli("--store", "a.db", "run", "shop.py:echo", 1, "--run-id", "e")
    assert cli("--json", "--store=a.db", "ls", "-q").stdout == '["e"]\n'


def test_a_mistyped_command_names_the_nearest(cli):
    assert "Did you mean 'ls'?" in cli.error("list")
    assert "Did you mean 'cancel'?" in cli.error("cancle")
