"""The main agent as a graph hears results, a person and its timer, and survives kill -9."""

import contextlib

import pytest

from tercet.graph import SqliteSaver
from tests.examples.test_core_examples import finish, kill_on_seeing

NAME = "planner_graph.py"


def report_of(out):
    return dict(line.strip().split(": ") for line in out.partition("report:\n")[2].splitlines())


def test_the_planner_goes_on_where_it_was_killed(tmp_path):
    kill_on_seeing("starting study decimal", NAME, tmp_path)
    finish(NAME, tmp_path, "heapq")
    out = finish(NAME, tmp_path)

    report = report_of(out)
    assert report.pop("study decimal") == "given up"
    assert report.pop("measure sys") == "0 lines"
    assert list(report) == [
        *(f"measure {module}" for module in ("bisect", "decimal", "heapq", "json")),
        *(f"study {module}" for module in ("bisect", "heapq", "json")),
    ]
    assert all(int(text.split()[0]) > 0 for text in report.values())
    assert out.count("asked for heapq") == 1
    assert out.partition("report:")[0].endswith("no news\nno news\n")
    assert "starting measure json" not in out
    assert "finished measure decimal" not in out
    with contextlib.closing(SqliteSaver(tmp_path / "planner.db")) as saver:
        assert [run.status for run in saver.store.runs()] == ["completed"]


@pytest.mark.slow
def test_a_person_can_stop_the_planner(tmp_path):
    kill_on_seeing("starting study decimal", NAME, tmp_path)
    finish(NAME, tmp_path, "stop")
    out = finish(NAME, tmp_path)

    assert "asked for stop" in out.partition("\nreport:")[0].splitlines()[-1]
    assert report_of(out)["study decimal"] == "given up"
