"""Runs the programs on the integrations' pages, as `tests/docs` does for the rest of the manual."""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import test_public_api
from tests.docs import test_manual
from tests.support.model_server import Reply

PAGES = sorted((test_manual.ROOT / "docs/integrations").glob("*.md"))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def script(request):
    """Call each tool on offer in turn, with made-up arguments, and then say "Done."."""
    called = [item.get("name") for item in request.items]
    called += [c["function"]["name"] for item in request.items for c in item.get("tool_calls", ())]
    for tool in (each.get("function", each) for each in request.body.get("tools") or ()):
        if tool["name"] not in called:
            kinds = tool["parameters"].get("properties", {})
            given = {name: 900 if kinds[name]["type"] == "integer" else "teapot" for name in kinds}
            return Reply(calls=[(tool["name"], given)])
    return Reply("Done.")


@pytest.mark.timeout(600)
@each_page
def test_the_code_on_a_page_runs(page, server, tmp_path, monkeypatch):
    server.script = script
    monkeypatch.setattr(test_manual, "ENV", test_manual.ENV | server.env)
    test_manual.test_the_code_on_a_page_runs(page, tmp_path)
    if "```python" in page.read_text("utf-8"):
        assert server.requests[-1].results


@each_page
def test_the_links_on_a_page_lead_somewhere(page):
    test_manual.test_the_links_on_a_page_lead_somewhere(page)


@pytest.mark.parametrize(
    ("name", "package"),
    [
        ("pydantic-ai", "pydantic-ai-slim"),
        ("openai-agents", "openai-agents"),
        ("langgraph", "langgraph"),
    ],
)
def test_a_page_states_the_version_that_is_tested(name, package):
    page = (test_manual.ROOT / f"docs/integrations/{name}.md").read_text("utf-8")
    assert re.search(rf"tested with {name} (\S+),", page)[1] == importlib.metadata.version(package)


def test_the_public_api_is_as_pinned():
    """The main suite pins the rest, and runs without these libraries."""
    found = []
    for name in ("langgraph", "openai_agents", "pydantic_ai"):
        module = importlib.import_module(f"tercet.integrations.{name}")
        for each in sorted(module.__all__):
            found += test_public_api.describe(f"{module.__name__}.{each}", getattr(module, each))
    assert found == Path(__file__).with_name("public_api.txt").read_text("utf-8").splitlines()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_code_on_the_pages_passes_mypy(tmp_path):
    blocks = [block for page in PAGES for block in test_manual.blocks(page)]
    programs = [code for language, code in blocks if language == "python"]
    for number, code in enumerate(programs):
        (tmp_path / f"block_{number}.py").write_text(code, "utf-8")
    command = [sys.executable, "-m", "mypy", *map(str, tmp_path.glob("*.py"))]
    # With the project's settings, so that it can use the cache of `nox -s lint`.
    ended = subprocess.run(command, cwd=test_manual.ROOT, capture_output=True, text=True)
    assert f"no issues found in {len(programs)} source files" in ended.stdout, ended.stdout
