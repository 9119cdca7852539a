"""Running a script in a real process, killing it at a chosen point, and running it again.

    app = Script(tmp_path, SOURCE)   # SOURCE may call mark("charged") anywhere, with no import
    app.crash(at="charged")          # kill -9, the moment that mark is made
    assert app.run().out == "done"
    assert app.marks == ["charged", "charged"]

The script runs in its folder, with `store` as `$TERCET_STORE`. This module is imported by the
script too, so it needs only the standard library.
"""

import logging
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PATIENCE = 60

_made = []
if "SCRIPT_MARKS" in os.environ and signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    # Tests started as a background job pass on an ignored SIGINT, which a terminal would not.
    signal.signal(signal.SIGINT, signal.default_int_handler)


class _Marker(logging.Handler):
    """A log handler, since that may use a file on behalf of workflow code."""

    def emit(self, record):
        label = record.msg
        with open(os.environ["SCRIPT_MARKS"], "a", encoding="utf-8") as file:
            file.write(label + "\n")
        _made.append(label)
        if os.environ.get("SCRIPT_DIES_AT") == f"{_made.count(label)} {label}":
            os.kill(os.getpid(), signal.SIGKILL)


def mark(*words):
    """In a script: note that this point was reached, in a way that outlives the process."""
    _Marker().handle(logging.makeLogRecord({"msg": " ".join(map(str, words))}))


class Ended(NamedTuple):
    code: int
    #: Standard output and standard error, stripped.
    out: str
    err: str


class Script:
    def __init__(self, folder, source, *, name="app.py", store=None):
        self.folder = Path(folder)
        self.path = self.folder / name
        self.store = store or str(self.folder / "store.db")
        self._marks = self.folder / "marks.txt"
        self._marks.touch()
        self.deploy(source)

    def deploy(self, source):
        """Replace the code. Line 1 imports `mark`; the source starts on the same line."""
        self.source = source
        text = textwrap.dedent(source)
        joint = "" if text.startswith("\n") else "\n"
        self.path.write_text(f"from tests.support.processes import mark{joint}{text}", "utf-8")

    @property
    def marks(self):
        """Every mark made so far, by any process in this folder."""
        return self._marks.read_text("utf-8").splitlines()

    def start(self, *args, **env):
        """Start it, with extra environment variables. Use the result in a `with` block."""
        return Process(self, args, env)

    def run(self, *args, check=True, **env):
        """Run it to its end, which must be a clean one unless `check` is False."""
        with self.start(*args, **env) as process:
            ended = process.wait()
        assert not check or ended.code == 0, f"exit code {ended.code}\n{ended.err}"
        return ended

    def crash(self, *args, at, nth=1, **env):
        """Run it until it makes the mark `at` for the `nth` time, and kill it right there."""
        ended = self.run(*args, check=False, SCRIPT_DIES_AT=f"{nth} {at}", **env)
        assert ended.code == -signal.SIGKILL, f"it ended before {at!r}: {ended}"
        return ended


class Process:
    """A running script. Leaving the `with` block kills it."""

    def __init__(self, script, args, env):
        self._script = script
        self._earlier = len(script.marks)
        # Files, since a pipe that nobody reads would fill up and block the script.
        self._outputs = [tempfile.TemporaryFile() for _ in range(2)]  # noqa: SIM115
        paths = filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)])
        self.popen = subprocess.Popen(
            [sys.executable, "-u", script.path, *map(str, args)],
            cwd=script.folder,
            stdin=subprocess.DEVNULL,
            stdout=self._outputs[0],
            stderr=self._outputs[1],
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join(paths),
                "SCRIPT_MARKS": str(script._marks),
                "TERCET_STORE": script.store,
                **{name: str(value) for name, value in env.items()},
            },
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        for file in self._outputs:
            file.close()

    def wait_for(self, label, count=1):
        """Wait until a mark has been made `count` times since this process started."""
        deadline = time.monotonic() + PATIENCE
        while True:
            alive = self.popen.poll() is None
            if self._script.marks[self._earlier :].count(label) >= count:
                return
            assert alive and time.monotonic() < deadline, f"no mark {label!r}: {self.kill()}"
            time.sleep(0.005)

    def signal(self, number):
        self.popen.send_signal(number)

    def kill(self):
        self.popen.kill()
        return self.wait()

    def wait(self):
        try:
            code = self.popen.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"the script did not end: {self.kill()}") from None
        texts = []
        for file in self._outputs:
            file.seek(0)
            texts.append(file.read().decode(errors="replace").strip())
        return Ended(code, *texts)
