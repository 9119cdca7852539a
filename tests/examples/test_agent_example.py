"""`examples/agent.py` takes only a whole reply for the answer."""

import runpy

import attrs
import pytest

import tercet
from tests.support.model_server import ModelServer, Reply, turns
from tests.support.processes import ROOT


@pytest.fixture(scope="module")
def example():
    example = runpy.run_path(str(ROOT / "examples" / "agent.py"))
    example["think"].retry = attrs.evolve(example["think"].retry, initial=0)
    return example


@pytest.fixture
def server(monkeypatch):
    with ModelServer(None) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def test_a_reply_that_is_cut_short_or_fails_is_asked_for_again(example, server):
    server.script = turns(Reply("Nothing to delete."))
    server.faults += ["cut", "error", "drop", 429]
    assert tercet.run(example["agent"], ".", "Tidy.", "small") == "Nothing to delete."
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (Reply(refusal="I will not."), "The model refused: I will not."),
        (Reply("Nothing to", finish="length"), "for the reason 'length'"),
        (Reply("Nothing to", finish="content_filter"), "for the reason 'content_filter'"),
    ],
)
def test_a_refusal_or_a_stopped_reply_is_no_answer(example, server, reply, said):
    server.script = turns(reply)
    with pytest.raises(Exception, match=said):
        tercet.run(example["agent"], ".", "Tidy.", "small")
    assert len(server.requests) == 1
