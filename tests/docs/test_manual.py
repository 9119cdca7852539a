"""Runs the code in the README and the manual.

- A `python` block runs as a script in an empty folder. If its first line is `# name.py`, it is
  saved under that name in a folder that the whole page shares, and run there.
- In a `console` block, each line that starts with `$ ` runs in the page's folder, which also has
  the examples. It must succeed, or exit with N if it ends in `# exits N`. One that ends in `&` is
  left running until the page is done.
- An `output` block is what the `python` block before it prints.
- `sh` blocks need what a test cannot assume, such as a clone or a server of the reader's. Their
  `tercet` commands are checked against the command line's parser.
"""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ENV = {
    **{name: value for name, value in os.environ.items() if not name.startswith("TERCET_")},
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def run(command, folder, code=0):
    ended = subprocess.run(
        command, shell=True, cwd=folder, env=ENV, capture_output=True, text=True, timeout=100
    )
    assert ended.returncode == code, f"{command}\n{ended.stdout}\n{ended.stderr}"
    return ended.stdout


@contextlib.contextmanager
def in_background(command, folder):
    options = {"cwd": folder, "env": ENV, "stdout": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen(f"exec env {command}", shell=True, **options) as process:
        try:
            yield
            assert process.poll() in (None, 0), command
        finally:
            process.send_signal(signal.SIGKILL)


def parse_only(line):
    from tercet._cli import main

    words = shlex.split(line.removesuffix("&"), comments=True)
    if "tercet" in words[:2] and not line.startswith(("cd", "git", "pip")):
        arguments = words[words.index("tercet") + 1 :]
        with pytest.raises(SystemExit) as exit:
            main([*arguments, "--help"])
        assert exit.value.code == 0, line


@pytest.mark.timeout(300)
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    printed = None
    with contextlib.ExitStack() as background:
        for number, (language, code) in enumerate(blocks(page)):
            if language == "python":
                named = re.match(r"# (\w+\.py)\n", code)
                script = tmp_path / (named[1] if named else f"block{number}/script.py")
                script.parent.mkdir(exist_ok=True)
                script.write_text(code, "utf-8")
                printed = run(f"python {script.name}", script.parent)
            elif language == "output":
                assert printed == code
            elif language == "console":
                for command in re.findall(r"^\$ (.*)$", code.replace("\\\n", ""), re.MULTILINE):
                    if command.endswith("&"):
                        background.enter_context(in_background(command[:-1], tmp_path))
                    else:
                        exits = re.search(r"# exits (\d+)", command)
                        run(command, tmp_path, int(exits[1]) if exits else 0)
            elif language == "sh":
                for line in code.replace("\\\n", "").splitlines():
                    parse_only(line)
            else:
                assert language in ("text", "json", "mermaid", "ini", "http", "diff"), language


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_on_a_page_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text("utf-8"), re.MULTILINE)
            slugs = {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
