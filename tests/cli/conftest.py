"""`cli(...)` calls the command in this process, in a folder that holds the programs of `apps`."""

import contextlib
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import trio
from click.testing import CliRunner

import tercet
from tercet._cli import main, targets

APPS = Path(__file__).parent / "apps"


class Cli:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []

    def __call__(self, *args, code=0, input=None):
        ended = CliRunner().invoke(main, list(map(str, args)), input, catch_exceptions=False)
        assert ended.exit_code == code, ended.output
        return ended

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def error(self, *args, code=2, **options):
        ended = self(*args, code=code, **options)
        assert not ended.stdout and ended.stderr.startswith("error: ")
        return ended.stderr

    def debug(self, *args, typed):
        """`CliRunner` gives pdb the real terminal, so this does without it."""
        with (
            mock.patch("sys.stdin", io.StringIO("\n".join([*typed, ""]))),
            contextlib.redirect_stdout(io.StringIO()) as out,
            pytest.raises(SystemExit, match="0"),
        ):
            main(["replay", *map(str, args), "--pdb"])
        return out.getvalue()

    def settle(self, target, *args, run_id=None, store=None, **options):
        """Start a run if given an id, and work until nothing is left to do for now."""
        workflows = targets.load(target).workflows

        async def work():
            async with tercet.open_engine(store, workflows) as engine:
                if run_id:
                    await engine.start(workflows[0], *args, run_id=run_id, **options)
                seen = None
                while seen != (seen := [each._row for each in await engine.list()]):
                    for run in await engine.list():
                        queued = options.get("on_busy") == "enqueue" and run.id == run_id
                        if engine._workflow_of(run._row.lane) and not queued:
                            await run.wait_idle()

        trio.run(work)

    def edit(self, name, old, new):
        path = self.folder / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        sys.modules.pop(path.stem, None)

    def start(self, *args, **options):
        """The command as a real process."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        # Tests started as a background job pass on an ignored SIGINT, which a terminal would not.
        pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        command = [sys.executable, "-m", "tercet", *map(str, args)]
        self.processes.append(subprocess.Popen(command, **pipes | options))
        return self.processes[-1]


@pytest.fixture
def cli(tmp_path, monkeypatch):
    shutil.copytree(APPS, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    # It would end this process for the threads of other tests' fixtures.
    monkeypatch.setattr("tercet._cli.commands.run._exit_without_threads", lambda code: code)
    for name in ("TERCET_STORE", "TERCET_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    yield (cli := Cli(tmp_path))
    for process in cli.processes:
        process.kill()
        process.communicate()
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(f"{tmp_path}{os.sep}"):
            del sys.modules[name]
