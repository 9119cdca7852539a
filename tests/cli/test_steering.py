"""`send`, `answer`, `cancel`, `retry`, `fork` and `purge`."""

from pathlib import Path

import pytest


def result(cli, run_id):
    return cli.json("run", "shop.py", "--run-id", run_id)["result"]


def test_a_message_is_checked_and_delivered_once(cli):
    cli.settle("shop.py:review", ["a"], run_id="r")
    assert "Did you mean 'approval'?" in cli.error("send", "r", "aproval", "true", code=3)
    assert "bool" in cli.error("send", "r", "approval", "maybe")
    for _ in range(2):
        assert cli.json("send", "r", "approval", "yes", "--message-id", "m")["value"] is True
    assert cli.json("show", "r")["unread"] == {"approval": 1}
    assert result(cli, "r") == ["A"]
    cli.error("send", "r", "approval", "true", code=7)


def test_a_send_to_a_full_channel_gives_up_and_takes_its_message_back(cli):
    cli.settle("shop.py:counter", run_id="c")
    cli("send", "c", "notes", "42")
    assert "taken back" in cli.error("send", "c", "notes", "late", "--timeout", "50ms", code=8)
    cli("send", "c", "approval", "true")
    assert result(cli, "c") == "42"


def test_an_answer_needs_an_id_only_among_several_questions(cli):
    cli.settle("shop.py:confirm", "a", "b", run_id="q")
    first, second = (each["id"] for each in cli.json("show", "q")["questions"])
    assert f"Open: {first}, {second}" in cli.error("answer", "q", 1)
    assert "no open question 'x'" in cli.error("answer", "q", "x", 1, code=3)
    assert "int" in cli.error("answer", "q", second, "many")
    assert "--jsno" in cli.error("answer", "q", "--jsno", 1)
    cli("answer", "q", second, -2)
    assert "and then a value" in cli.error("answer", "q", first)
    assert cli.json("answer", "q", "-", input="1\n")["question"] == first
    assert "no open question" in cli.error("answer", "q", 1, code=3)
    assert result(cli, "q") == [1, -2]


def test_a_call_that_no_worker_answers_times_out(cli):
    cli.settle("shop.py:counter", run_id="c")
    assert "Is a worker" in cli.error("call", "c", "peek", "--timeout", "0.05", code=8)


def test_cancel_tells_whether_the_run_has_ended_yet(cli):
    cli.settle("shop.py:review", [], run_id="r")
    assert "when a worker has run its clean-up" in cli("cancel", "r").stdout
    assert "cancelling" in cli("ls").stdout
    cli("run", "shop.py", "--run-id", "r", code=6)
    assert cli.json("cancel", "r")["status"] == "cancelled"
    cli("run", "shop.py:echo", 1, "--run-id", "e")
    assert "completed already" in cli.error("cancel", "e", code=7)


def test_retry_repeats_only_the_task_that_failed(cli):
    cli.settle("shop.py:pay", 5, run_id="p")
    Path("funds").touch()
    assert cli.json("retry", "p")["status"] == "pending"
    assert result(cli, "p") == 12
    parse, charge = cli.json("show", "p")["calls"]
    assert (parse["failures"], len(charge["failures"])) == ([], 1)
    assert "is completed" in cli.error("retry", "p", code=7)


def test_a_fork_takes_another_path_without_repeating_tasks(cli):
    cli.settle("shop.py:review", ["a"], run_id="r")
    cli("send", "r", "approval", "false")
    assert result(cli, "r") == []
    wait = cli.json("show", "r")["calls"][-1]
    fork = cli("fork", "r", "--at", wait["seq"]).stdout.strip()
    cli("send", fork, "approval", "true")
    assert result(cli, fork) == ["A"]
    assert Path("log.txt").read_text() == "fetch a\n"
    assert "forked from r" in cli("show", fork).stdout
    assert "has entries 0 to" in cli.error("fork", "r", "--at", 99)
    cli.error("fork", "r", "--run-id", "r", code=7)


def test_purge_takes_only_runs_that_ended_long_enough_ago(cli):
    cli.settle("shop.py:review", [], run_id="live")
    cli.settle("shop.py:echo", 1, run_id="done")
    assert "--older-than" in cli.error("purge")
    assert cli.json("purge", "--older-than", "1h30m") == {"purged": 0}
    assert cli("purge", "--older-than", "0").stdout == "Deleted 1 run\n"
    assert cli.json("ls", "-q") == ["live"]


@pytest.mark.parametrize("duration", ["-1d", "1 month", "1M", "1h30", "1,5h", "nan", ""])
def test_an_unclear_duration_is_refused(cli, duration):
    assert repr(duration) in cli.error("purge", "--older-than", duration)


SAGA = """
import threading, tercet

@tercet.task
async def charge(): ...

@tercet.task
async def refund(): ...

@tercet.workflow
async def broken():
    await charge()
    threading.Thread().start()

@tercet.workflow
async def unshielded():
    try:
        await tercet.sleep(3600)
    finally:
        await refund()
"""


def test_a_held_run_is_cancelled_only_by_force(cli):
    Path("saga.py").write_text(SAGA)
    cli("run", "saga.py:broken", "--run-id", "r", code=5)
    said = " ".join(cli.error("cancel", "r", code=5).split())
    assert "started: charge" in said and "tercet cancel --force" in said
    assert cli.json("cancel", "r", "--force")["status"] == "cancelled"


def test_show_lists_skipped_clean_up(cli):
    Path("saga.py").write_text(SAGA)
    cli.settle("saga.py:unshielded", run_id="r")
    cli("cancel", "r")
    cli("run", "saga.py", "--run-id", "r", code=6)
    assert "skipped clean-up: task refund was not started" in cli("show", "r").stdout
