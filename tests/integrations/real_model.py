"""Agents against a real small model. `nox -s model` runs this, and CI does not."""

import json
from typing import Literal

import pytest

import tercet
from tests.integrations import small_model
from tests.integrations.libraries import LIBRARIES
from tests.integrations.running import cli, drive, outcome, questions

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with small_model.serve(tmp_path_factory.mktemp("model")) as url:
        yield url


@pytest.fixture(params=LIBRARIES)
def library(request, url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    return LIBRARIES[request.param]("chat")


def test_a_real_reply_is_streamed_and_counted(library, sqlite_url):
    agent = library.agent(name="You are a helpful assistant.")

    @tercet.workflow
    async def ask():
        return library.output(await library.run(agent, "What is the capital of France?"))

    said, (*tokens, usage) = drive(ask, outcome, store=sqlite_url)
    print(f"\n{said!r} {usage}")
    assert "Paris" in said and "".join(tokens) == said and len(tokens) > 1
    assert usage["input_tokens"] > 10 and usage["output_tokens"] >= len(tokens)


def test_a_real_tool_call_is_approved_from_the_command_line(library, sqlite_url):
    looked_up = []

    def weather(city: Literal["Paris", "Oslo"]) -> str:
        """Get the weather in a city."""
        looked_up.append(city)
        return f"It is sunny in {city}."

    agent = library.agent(weather, name="assistant", approve=[weather])

    @tercet.workflow
    async def ask():
        return library.output(await library.run(agent, "What is the weather in Paris?"))

    (asked,) = drive(ask, questions, store=sqlite_url)
    assert not looked_up
    cli(sqlite_url, "answer", "r", asked.id, "true")
    said, _ = drive(ask, outcome, store=sqlite_url)
    print(f"\n{cli(sqlite_url, 'show', 'r')}")
    assert said and looked_up == [asked.payload["arguments"]["city"]]
    assert json.loads(cli(sqlite_url, "show", "r", "--json"))["usage"]["model_calls"] == 2
