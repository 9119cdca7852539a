"""The agent example, as the README walks through it: real processes, and a real browser."""

import contextlib
import json
import os
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.processes import ROOT
from tests.support.servers import wait_until

AGENT, MODEL = (str(ROOT / "examples" / name) for name in ("agent.py", "agent_model.py"))
TERCET = ("-m", "tercet")


class Terminal:
    """Runs Python in one folder, with no key, proxy or store from the surrounding environment."""

    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        own = re.compile("OPENAI_.*|TERCET_.*|.*_PROXY", re.IGNORECASE)
        self.env = {name: value for name, value in os.environ.items() if not own.fullmatch(name)}

    def start(self, name, *args):
        log = self._stack.enter_context((self._folder / f"{name}.log").open("w"))
        command = [sys.executable, *args]
        process = subprocess.Popen(command, cwd=self._folder, env=self.env, stdout=log, stderr=log)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def output(self, name):
        return (self._folder / f"{name}.log").read_text()

    def wait_for(self, name, pattern):
        return wait_until(lambda: re.search(pattern, self.output(name)), pattern, timeout=90)[0]

    def run(self, *args, input=""):
        options = {"cwd": self._folder, "env": self.env, "capture_output": True, "text": True}
        ended = subprocess.run([sys.executable, *args], input=input, timeout=90, **options)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout


@pytest.fixture
def terminal(tmp_path):
    with contextlib.ExitStack() as stack:
        terminal = Terminal(tmp_path, stack)
        terminal.start("model", MODEL, "--port", "0", "--delay", "0.03")
        terminal.env["OPENAI_BASE_URL"] = terminal.wait_for("model", r"http://127\.0\.0\.1:\d+/v1")
        yield terminal


@pytest.mark.timeout(300)
def test_the_agent_is_killed_resumed_approved_forked_and_debugged(tmp_path, terminal, page):
    folder = tmp_path / "demo"
    folder.mkdir()
    for name, text in {"a.txt": "same", "a copy.txt": "same", "b.txt": "size", "c.txt": ""}.items():
        (folder / name).write_text(text)

    first = terminal.start("first", AGENT, "demo")
    terminal.wait_for("first", "There are 4")
    first.kill()
    first.wait()

    second = terminal.start("second", AGENT, "demo")
    terminal.wait_for("second", r"\? Delete a copy.txt for good\?")
    # The finished turn is not asked for again. The one that was cut short is.
    turns = re.findall(r"continue (\d+)", terminal.output("model"))
    was_cut_short = "all at once" not in terminal.output("first")
    assert turns.count("1") == 1
    assert turns == ["1", "3", "3", "7"] or not was_cut_short
    assert (folder / "a copy.txt").exists()

    terminal.start("server", *TERCET, "serve", AGENT, "--port", "0")
    page.goto(terminal.wait_for("server", r"http://127\.0\.0\.1:\d+/"))
    page.get_by_role("link", name="tidy").click()
    expect(page.get_by_role("img", name="8 steps in 6 lanes")).to_be_visible()
    expect(page.locator(".output")).to_contain_text("a copy.txt is identical to a.txt.")
    page.get_by_role("button", name="Yes").click()
    expect(page.locator(".result")).to_contain_text("I deleted a copy.txt.")
    assert second.wait(60) == 0
    assert sorted(each.name for each in folder.iterdir()) == ["a.txt", "b.txt", "c.txt"]

    (folder / "a copy.txt").write_text("same")
    page.locator(".step", has_text="for good").click()
    page.get_by_role("button", name="Fork before…").click()
    asked_at = page.get_by_label("Entry").input_value()
    page.get_by_label("New run id").fill("what-if")
    page.get_by_role("button", name="Fork", exact=True).click()
    page.get_by_role("button", name="No", exact=True).click()
    expect(page.locator(".result")).to_contain_text("I kept a copy.txt. The user said no.")
    assert (folder / "a copy.txt").exists()

    asked = terminal.output("model")
    commands = "p len(messages)\nbranch 0.4\np ('asked about', path)\nquit\n"
    replay = (*TERCET, "replay", AGENT, "tidy", "--until", asked_at, "--pdb")
    assert "('asked about', 'a copy.txt')" in terminal.run(*replay, input=commands)
    assert terminal.output("model") == asked


def test_a_models_mistakes_go_back_to_it_and_reach_nothing_outside(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    import agent

    import tercet

    folder = tmp_path.resolve() / "demo"
    folder.mkdir()
    outside = tmp_path / "outside.txt"
    outside.write_text("private")
    (folder / "link").symlink_to(outside)
    paths = ["../outside.txt", str(outside), "link", "missing", 7]
    calls = [("checksum", json.dumps({"path": path})) for path in paths]
    calls += [("format_disk", '{"path": "."}'), ("checksum", "{"), ("checksum", "{}")]

    @tercet.workflow
    async def blunder() -> list[str]:
        made = [{"id": "1", "function": {"name": name, "arguments": text}} for name, text in calls]
        return [(await agent.use_tool(str(folder), call))["content"] for call in made]

    results = tercet.run(blunder, store=":memory:")
    assert [re.match(r"Error: (\w+)", each)[1] for each in results] == [
        *["PermissionError"] * 3,
        *["FileNotFoundError", "TypeError", "KeyError", "JSONDecodeError", "KeyError"],
    ]
