"""A person answers approvals in a browser, with the inspector in a process of its own."""

import contextlib
import json
import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from playwright.sync_api import expect, sync_playwright

import tercet
from tercet.integrations.langgraph import durable
from tests.integrations.libraries import LIBRARIES
from tests.integrations.running import drive, echo, outcome, questions
from tests.server.browser.conftest import launch
from tests.server.browser.pages import press
from tests.support.model_server import Reply, turns


@contextlib.contextmanager
def inspector(store):
    command = [sys.executable, "-m", "tercet", "serve", "--port", "0", "--json", "--store", store]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process,
        contextlib.ExitStack() as stack,
    ):
        stack.callback(process.kill)
        browser = launch(stack.enter_context(sync_playwright()))
        page = stack.enter_context(contextlib.closing(browser)).new_page()
        page.goto(json.loads(process.stdout.readline())["url"] + "#run=r")
        yield page


@pytest.mark.slow
def test_each_librarys_approval_is_answered_in_the_inspector(server, sqlite_url):
    paid = []

    def charge(who: str) -> str:
        """Charge the customer."""
        paid.append(who)
        return "paid"

    server.script = turns(lambda it: Reply(calls=[("charge", {"who": it.prompt})]), echo)
    approval = HumanInTheLoopMiddleware({"charge": True})
    graph = durable(create_agent("openai:small", [charge], middleware=[approval]))
    agents = {name: kind().agent(charge, approve=[charge]) for name, kind in LIBRARIES.items()}
    answers = [(name, button) for name in ("langgraph", *agents) for button in ("Yes", "No")]

    def run(name, prompt):
        return agents[name].run(prompt) if name in agents else graph.ainvoke({"messages": prompt})

    @tercet.workflow
    async def shop():
        await tercet.gather(*(run(name, f"{name}-{button}") for name, button in answers))

    assert len(drive(shop, questions, store=sqlite_url)) == 6
    with inspector(sqlite_url) as page:
        for name, button in answers:
            card = page.locator(".question", has_text=f"{name}-{button}")
            if name == "langgraph":
                # LangChain's requests also take its own decisions, so the answer is typed.
                card.get_by_label("The answer").fill(json.dumps(button == "Yes"))
            press(card, "Answer" if name == "langgraph" else button)
            expect(card.get_by_text("This has an answer")).to_be_visible(timeout=30_000)
    drive(shop, outcome, store=sqlite_url)
    assert sorted(paid) == ["langgraph-Yes", "openai_agents-Yes", "pydantic_ai-Yes"]
    assert len(server.requests) == 12
