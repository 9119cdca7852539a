"""Measure tercet and its peers, and write the performance page: `nox -s bench`.

Every sample gets a new process and a new store. What is measured only once comes first. The
comparisons then go round, so that a slow spell of the machine falls on all contenders, until each
has its samples or the time is up.
"""

import argparse
import contextlib
import dataclasses
import json
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests.bench import page, report
from tests.bench.contenders import CONTENDERS
from tests.bench.trial import ROOT, Trial
from tests.bench.workloads import WORKLOADS

#: The modules that measure tercet alone, and the names in `page.md` of the tables that each prints.
SECTIONS = {
    "stores": ["stores"],
    "search": ["search"],
    "fleet": ["fleet", "sizes", "capacity", "failover"],
    "inspector": ["inspector"],
    "memory": ["memory"],
    "moving": ["moving"],
    "exploring": ["exploring"],
    "profiles": ["profiles"],
}


@contextlib.contextmanager
def _server(trial):
    if trial.contender == "temporal":
        from tests.bench.contenders import temporal

        with temporal.server() as address:
            yield address
    elif WORKLOADS[trial.workload].store == "postgres":
        from tests.support.servers import Postgres

        with Postgres(fsync="on") as postgres:
            yield postgres.url
    else:
        yield None


def _plan(name, options):
    """Each contender with its size, its scale and how many samples it gets."""
    workload = WORKLOADS[name]
    size = workload.size if name == "uneven" else max(1, round(workload.size * options.scale))
    for contender in workload.contenders:
        if contender not in options.contenders:
            continue
        repeats = min(options.repeats, workload.repeats, CONTENDERS[contender].repeats)
        # At full size Temporal would take longer than all the rest together.
        yield contender, max(1, size // 10) if contender == "temporal" else size, 1, repeats
        if contender in workload.tenfold and options.tenfold:
            yield contender, size * 10, 10, min(repeats, options.tenfold)


class Benchmark:
    def __init__(self, options, scratch):
        self.samples = []
        self.tables = {}
        #: What could not be measured. The rest goes on, and the page names these.
        self.failures = []
        self._options, self._scratch = options, scratch
        #: By workload, the seconds that one more round of it will take.
        self._round_takes = {}

    @contextlib.contextmanager
    def _surviving(self, what):
        try:
            yield
        except Exception:
            traceback.print_exc()
            self.failures.append(what)

    def run_section(self, name):
        command = [sys.executable, "-m", f"tests.bench.{name}", str(self._options.scale)]
        with self._surviving(name):
            began = time.monotonic()
            output = subprocess.check_output(command, cwd=ROOT, text=True, timeout=900)
            self.tables.update(zip(SECTIONS[name], output.strip().split("\n\n"), strict=True))
            print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr)

    def run_workloads(self):
        deadline = time.monotonic() + 60 * self._options.minutes
        entrants = {name: list(self._entrants(name)) for name in self._options.workloads}
        for number in range(self._options.repeats):
            for name, each in entrants.items():
                if number == 0 or time.monotonic() + self._round_takes[name] < deadline:
                    self._round(name, each, number)

    def _entrants(self, name):
        for contender, size, scale, repeats in _plan(name, self._options):
            trial = Trial(name, contender, size, tempfile.mkdtemp(dir=self._scratch))
            with self._surviving(f"{name} by {contender}"):
                trial.prepare()
                yield trial, scale, repeats

    def _round(self, name, entrants, number):
        self._round_takes[name] = 0
        for trial, scale, repeats in entrants:
            what, began = f"{name} by {trial.contender}", time.monotonic()
            if number < repeats and what not in self.failures:
                with self._surviving(what):
                    self._sample(trial, scale)
            if number + 1 < repeats:
                self._round_takes[name] += time.monotonic() - began

    def _sample(self, trial, scale):
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder, _server(trial) as server:
            shutil.copytree(trial.folder, folder, dirs_exist_ok=True)
            figures = dataclasses.replace(trial, folder=folder, server=server).spawn()
        about = {"workload": trial.workload, "contender": trial.contender, "size": trial.size}
        self.samples.append({**about, "scale": scale, **figures})
        print(report.progress(self.samples[-1]), file=sys.stderr)
        if self._options.samples:
            with self._options.samples.open("a") as file:
                print(json.dumps(self.samples[-1]), file=file)


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    add = parser.add_argument
    add("-w", "--workloads", nargs="+", choices=[*WORKLOADS, *SECTIONS], help="only these")
    add("-c", "--contenders", nargs="+", choices=CONTENDERS, help="only these")
    add("-r", "--repeats", type=int, default=5, help="the most samples of each")
    add("--minutes", type=float, default=9.5, help="the time for the comparisons")
    add("--tenfold", type=int, default=1, help="samples at ten times the size; 0 for none")
    add("--scale", type=float, default=1, help="multiplies the sizes, to try the benchmark out")
    add("--folder", help="where the comparisons' stores go; it must be on a real disk")
    add("--samples", type=Path, help="a JSON-lines file to which to add each sample")
    add("--page", type=Path, help="where to write the page; a whole run writes the manual's")
    options = parser.parse_args()
    if not (options.page or options.workloads or options.contenders or options.scale != 1):
        options.page = ROOT / "docs/performance.md"
    chosen = options.workloads or [*WORKLOADS, *(() if options.contenders else SECTIONS)]
    options.sections = [name for name in chosen if name in SECTIONS]
    options.workloads = [name for name in chosen if name in WORKLOADS]
    options.contenders = options.contenders or list(CONTENDERS)
    return options


def main():
    options = _options()
    for name in [name for name in options.contenders if not CONTENDERS[name].is_installed]:
        print(f"{name} is left out, because it is not installed", file=sys.stderr)
        options.contenders.remove(name)
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        conditions = page.Conditions(scratch)
        benchmark = Benchmark(options, scratch)
        for name in options.sections:
            benchmark.run_section(name)
        benchmark.run_workloads()
    results = report.Results(benchmark.samples)
    tables = report.tables(results) | benchmark.tables
    print(*filter(None, tables.values()), sep="\n\n")
    if options.page:
        page.write(options.page, results, tables | conditions.describe(results, benchmark.failures))
    if benchmark.failures:
        sys.exit(f"These failed: {', '.join(benchmark.failures)}")


if __name__ == "__main__":
    main()
