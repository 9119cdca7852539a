"""Run by `nox -s package`, since it builds and installs."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = """
import tercet

@tercet.task
def double(n: int) -> int:
    return 2 * n

@tercet.workflow
async def main(n: int) -> list[int]:
    return await tercet.gather(*(double(i) for i in range(n)))

if __name__ == "__main__":
    print(tercet.__file__)
    print(tercet.run(main, 3, run_id="first"))
"""


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--wheel", "--installer", "uv", "-o", folder, cwd=ROOT)
    (built,) = folder.glob("*.whl")
    assert "tercet/py.typed" in zipfile.ZipFile(built).namelist()
    return str(built)


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.timeout(300)
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_runs_a_workflow(source, tmp_path):
    scripts = tmp_path / "env" / "bin"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    run(*uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(*uv, "pip", "install", "--python", scripts / "python", source(tmp_path), cwd=tmp_path)
    (tmp_path / "program.py").write_text(PROGRAM)

    where, result = run(scripts / "python", "program.py", cwd=tmp_path).splitlines()

    assert Path(where).is_relative_to(tmp_path)
    assert result == "[0, 2, 4]"
    assert "first" in run(scripts / "tercet", "ls", cwd=tmp_path)
