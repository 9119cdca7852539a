"""Random graphs do the same on LangGraph and on tercet. `SEEDS` sets how many of each kind."""

import functools
import os
from pathlib import Path

import pytest

from tests.compat.harness import load, observe, scheduler

SOURCE = Path(__file__).with_name("random_graphs.py")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "100"))))
@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("one_call", "superstep"),
        ("a_thread", "superstep"),
        ("a_thread_with_edits_and_forks", "superstep"),
        ("structured", "superstep"),
        ("structured", "independent"),
    ],
)
def test_a_random_graph_agrees(name, how, seed):
    theirs, ours = (
        functools.partial(getattr(load(SOURCE, library), name), seed)
        for library in ("langgraph", "tercet")
    )
    with scheduler(how):
        assert observe(ours) == observe(theirs)
