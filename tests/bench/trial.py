"""One sample: a contender runs a workload in a process of its own, and the result is checked.

The process first runs the workload at a small size, so that lazy imports and caches are warm.
Memory is read from Linux's /proc.
"""

import dataclasses
import gc
import importlib
import inspect
import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

from tests.bench.contenders import CONTENDERS, ENVIRONMENT
from tests.bench.workloads import WORKLOADS

ROOT = Path(__file__).parents[2]


def memory(field="VmRSS"):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@dataclasses.dataclass
class Trial:
    workload: str
    contender: str
    size: int
    folder: str
    #: The address of the server, for those who need one.
    server: str | None = None
    #: Run the workload's `after` function, and be killed.
    crashes: bool = False
    figures: dict = dataclasses.field(default_factory=dict)

    @property
    def durability(self):
        return WORKLOADS[self.workload].durability

    @property
    def options(self):
        return CONTENDERS[self.contender].options

    @property
    def sizes(self):
        warm_up = min(WORKLOADS[self.workload].warm_up, self.size - 1)
        return [warm_up, self.size] if warm_up else [self.size]

    @property
    def store(self):
        return self.server or self.path("store")

    def path(self, name):
        return f"{self.folder}/{name}.db"

    def rounds(self):
        """Each size in turn. The loop's body is timed, and the last round's figures are kept."""
        for size in self.sizes:
            gc.collect()
            Path("/proc/self/clear_refs").write_text("5")
            before = memory()
            self.start_clock()
            yield size
            self.figures["wall"] = time.perf_counter() - self._wall
            self.figures["cpu"] = time.process_time() - self._cpu
            self.figures["memory"] = memory("VmHWM") - before

    def start_clock(self):
        self._wall, self._cpu = time.perf_counter(), time.process_time()

    def spawn(self):
        """Take the sample in a new process, and return its figures."""
        command = [sys.executable, "-m", "tests.bench.trial", json.dumps(dataclasses.asdict(self))]
        done = subprocess.run(
            command,
            cwd=ROOT,
            env=os.environ | ENVIRONMENT,
            capture_output=True,
            text=True,
            timeout=120,
        )
        if done.returncode != (-signal.SIGKILL if self.crashes else 0):
            raise RuntimeError(f"{self.contender} failed at {self.workload}:\n{done.stderr}")
        return None if self.crashes else json.loads(done.stdout.splitlines()[-1])

    def prepare(self):
        """Leave in the folder what the workload starts from: for each size, a killed run."""
        if WORKLOADS[self.workload].after:
            for size in self.sizes:
                dataclasses.replace(self, size=size, crashes=True).spawn()

    def run(self):
        """Take the sample in this process, and return its figures."""
        workload = WORKLOADS[self.workload]
        name = workload.after if self.crashes else workload.function or self.workload
        function = getattr(importlib.import_module(CONTENDERS[self.contender].module), name)
        if not inspect.iscoroutinefunction(function):
            result = function(self)
        else:
            result = importlib.import_module(self.options["loop"]).run(*self._call(function))
        if result != (answer := workload.answer(self.size)):
            raise AssertionError(f"the result is {result!r}, and should be {answer!r}")
        if os.path.exists(self.path("store")):
            self.figures["bytes"] = _bytes_stored(self.path("store"))
        return self.figures

    def _call(self, function):
        return (function, self) if self.options["loop"] == "trio" else (function(self),)


def _bytes_stored(path):
    db = sqlite3.connect(path)
    try:
        sizes = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return db.execute(sizes).fetchone()[0]
    finally:
        db.close()


def scaled(size):
    """For the other modules' commands: `size` times the number on the command line, if any."""
    return max(1, round(size * float(sys.argv[1] if len(sys.argv) > 1 else 1)))


if __name__ == "__main__":
    print(json.dumps(Trial(**json.loads(sys.argv[1])).run()))
