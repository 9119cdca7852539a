"""`replay`, with and without the debugger."""

import re
import subprocess
from pathlib import Path

import pytest


def test_replay_gives_the_result_and_runs_no_task(cli):
    cli("run", "shop.py:chain", 2, "--run-id", "c")
    Path("log.txt").unlink()
    assert cli.json("replay", "shop.py", "c")["ending"] == "completed"
    assert not Path("log.txt").exists()
    assert "not of echo" in cli.error("replay", "shop.py:echo", "c")
    assert "has entries 0 to" in cli.error("replay", "shop.py", "c", "--until", 99)


def test_until_prints_each_branchs_stack(cli):
    cli.settle("shop.py:review", ["a", "b"], run_id="r")
    shown = cli("replay", "shop.py:review", "r", "--until", 1).stdout
    assert re.sub(r":\d+", "", shown).splitlines()[1:] == [
        "branch 0",
        "  shop.py in review",
        "    async with trio.open_nursery() as nursery:",
        "branch 0.0  fetch('a')",
        "  shop.py in collect",
        "    pages.append(await fetch(url))",
        "branch 0.1  fetch('b')",
        "  shop.py in collect",
        "    pages.append(await fetch(url))",
    ]


def test_all_names_the_runs_that_new_code_would_hold(cli):
    cli.settle("shop.py:review", ["a"], run_id="r")
    cli.settle("shop.py:delegate", run_id="d")
    cli.settle("shop.py:pay", 1, run_id="p")
    assert cli("replay", "shop.py", "--all").stdout == "4 of 4 runs replay\n"
    cli.edit("shop.py", '"receipt"', '"invoice"')
    checked = cli.json("replay", "shop.py", "--all", code=5)
    assert (checked["replayed"], [each["id"] for each in checked["failed"]]) == (3, ["p"])
    assert "called:   task parse('invoice')" in cli.error("replay", "shop.py", "p", code=5)
    assert cli.json("replay", "shop.py:delegate", "--status", "live", code=5) == {
        "replayed": 2,
        "failed": [],
        "unchecked": {"review": {"runs": 1, "live": 1}},
    }
    assert cli.json("show", "p")["status"] == "failed"


def test_pdb_reads_live_frames_in_a_real_process(cli):
    cli.settle("shop.py:review", ["a", "b"], run_id="r")
    process = cli.start("replay", "shop.py", "r", "--until", 1, "--pdb", stdin=subprocess.PIPE)
    typed = "p 'urls', urls\nbranch 0.1\np 'url', url\nwhere\nlist\ncontinue\n"
    out, err = process.communicate(typed, timeout=60)
    assert (process.returncode, err) == (0, "")
    assert "('urls', ['a', 'b'])" in out and "('url', 'b')" in out
    assert re.search(r"\d+\s+->\s+pages.append\(await fetch\(url\)\)", out)


def test_pdb_moves_forward_and_back_through_the_entries(cli):
    cli("run", "shop.py:chain", 3, "--run-id", "c")
    typed = ["p step", "next 3", "p step", "goto 7", "p step", "prev", "p step", "goto 99", "q"]
    out = cli.debug("shop.py", "c", "--until", 1, typed=typed)
    assert re.findall(r"\(Pdb #(\d+)\) (\d)\n", out) == [
        ("1", "0"),
        ("4", "1"),
        ("7", "2"),
        ("6", "1"),
    ]
    assert "The run replays from entry 0 to 11" in out


@pytest.mark.parametrize("until", [[], ["--until", 0]])
def test_pdb_opens_at_the_nearest_entry_that_has_frames(cli, until):
    cli("run", "shop.py:chain", 1, "--run-id", "c")
    assert ") 1\n" in cli.debug("shop.py", "c", *until, typed=["p steps"])
    cli("run", "shop.py:echo", 1, "--run-id", "e")
    assert "no frames" in cli("replay", "shop.py", "e", *until, "--pdb", code=2).stderr


def test_pdb_opens_on_a_failure_and_just_before_a_divergence(cli):
    cli.settle("shop.py:pay", 1, run_id="p")
    assert "(Pdb #4) 'RECEIPT'" in cli.debug("shop.py", "p", typed=["p label"])
    cli.edit("shop.py", "charge(amount) +", "charge(amount + 1) +")
    out = cli.debug("shop.py", "p", typed=["p amount"])
    assert "does not replay at entry 2" in out and "(Pdb #1) 1\n" in out
