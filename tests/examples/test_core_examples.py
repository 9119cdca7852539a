"""Each example is run undisturbed, and killed midway and run again."""

import contextlib
import subprocess
import sys
from pathlib import Path

import pytest

from tercet.stores import open_store
from tests.support.servers import wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"


@contextlib.contextmanager
def running(name, folder, *args):
    command = [sys.executable, EXAMPLES / name, *args]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(name, folder, *args):
    with running(name, folder, *args) as process:
        out, _ = process.communicate(timeout=100)
    assert process.returncode == 0
    return out


def kill_on_seeing(words, name, folder, *args):
    with running(name, folder, *args) as process:
        out = ""
        while words not in out:
            character = process.stdout.read(1)
            assert character, f"it ended without {words!r}: {out}"
            out += character


def test_the_indexer_goes_on_where_it_was_killed(tmp_path):
    texts = tmp_path / "texts"
    texts.mkdir()
    for number in range(600):
        (texts / f"{number}.txt").write_text("durable " * (number + 1) + "workflow " * 2000)
    store = open_store(tmp_path / "index.db")

    def progress():
        page = store.read(f"index {texts.resolve()}", entries=-1)
        return page and page.entries[0][0] > 50

    with contextlib.closing(store), running("index_folder.py", tmp_path, texts):
        wait_until(progress, "some files to be indexed")
    out = finish("index_folder.py", tmp_path, texts)

    assert 45 < int(out.split()[1]) < 600
    assert "600/600" in out
    assert "durable      599.txt" in out


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.sampled
def test_the_supervisor_reports_from_partial_results(killed, tmp_path):
    if killed:
        kill_on_seeing("by introspection", "supervisor.py", tmp_path)
    lines = finish("supervisor.py", tmp_path).splitlines()

    assert sorted(line for line in lines if line.startswith("launched")) == [
        "launched bisect, by source",
        "launched decimal, by source",
        "launched json, by source",
        "launched math, by introspection",
        "launched math, by source",
        "launched textwrap, by source",
    ]
    assert lines[-2:] == ["going ahead without decimal", "report: bisect, json, math, textwrap"]


@pytest.mark.slow
def test_a_person_gives_the_supervisor_more_work_while_it_runs(tmp_path):
    def tercet(*args):
        command = [sys.executable, "-m", "tercet", *args, "--store", "supervisor.db"]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)

    with running("supervisor.py", tmp_path, "5") as process:
        process.stdout.readline()
        assert "working" in tercet("call", "research", "progress").stdout
        tercet("send", "research", "requests", '"heapq"')
        assert "report: bisect, heapq, json, math, textwrap" in process.stdout.read()


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.sampled
def test_only_a_barge_in_cuts_off_the_voice_agents_answer(killed, tmp_path):
    if killed:
        kill_on_seeing("close at", "voice_agent.py", tmp_path)
    out = finish("voice_agent.py", tmp_path)

    assert "six on weekdays" in " ".join(out.split())
    assert out.splitlines()[-4:] == [
        "answered: what are your opening hours?",
        "cut off: and what is on the menu?",
        "answered: stop, just book me a table",
        "answered: thanks, bye",
    ]
