"""Runs mypy and pyright, as a user has them, on the manual's code and on `mistakes.py`.

The `types` session of nox runs this file.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.test_manual import PAGES, blocks

pytestmark = pytest.mark.timeout(300)

MISTAKES = Path(__file__).with_name("mistakes.py")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    for page in PAGES:
        for number, (language, code) in enumerate(blocks(page)):
            if language == "python":
                # Other blocks may import one that has a name.
                named = re.match(r"# (\w+\.py)\n", code)
                name = f"{page.stem.replace('-', '_')}_block_{number}.py"
                is_free = named and not (folder / named[1]).exists()
                (folder / (named[1] if is_free else name)).write_text(code, "utf-8")
    assert len(list(folder.iterdir())) > 30
    shutil.copy(MISTAKES, folder)
    return folder


def output_of(folder, *command):
    ended = subprocess.run([sys.executable, "-m", *command], cwd=folder, capture_output=True)
    assert ended.returncode == 1, ended
    return ended.stdout


def mypy(folder):
    lines = output_of(folder, "mypy", "--check-untyped-defs", "--output=json", ".").splitlines()
    found = [each for each in map(json.loads, lines) if each["severity"] == "error"]
    return [(each["file"], each["line"], each["message"]) for each in found]


def pyright(folder):
    report = json.loads(
        output_of(folder, "pyright", "--outputjson", "--pythonpath", sys.executable)
    )
    return [
        (Path(each["file"]).name, each["range"]["start"]["line"] + 1, each["message"])
        for each in report["generalDiagnostics"]
        if each["severity"] == "error"
    ]


@pytest.fixture(scope="module", params=[mypy, pyright])
def errors(request, folder):
    return request.param(folder)


def test_the_manuals_code_passes(errors):
    assert [each for each in errors if each[0] != MISTAKES.name] == []


def test_each_mistake_is_caught_and_correct_code_is_not(errors):
    lines = MISTAKES.read_text("utf-8").splitlines()
    marked = {number for number, line in enumerate(lines, 1) if line.endswith("# mistake")}
    reported = {line: message for file, line, message in errors if file == MISTAKES.name}
    assert [lines[number - 1] for number in sorted(marked - reported.keys())] == []
    assert {lines[number - 1]: reported[number] for number in reported.keys() - marked} == {}
