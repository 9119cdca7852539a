"""Run tercet beside its peers: `nox -s bench`, or `python -m tests.bench`.

Every sample gets a new process and a new store. The contenders take turns within each workload, so
that a slow spell of the machine falls on all of them.
"""

import argparse
import contextlib
import dataclasses
import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.bench import chart, report
from tests.bench.contenders import CONTENDERS
from tests.bench.trial import Trial
from tests.bench.workloads import WORKLOADS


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
    for contender in workload.contenders:
        if contender not in options.contenders:
            continue
        repeats = min(options.repeats, workload.repeats, CONTENDERS[contender].repeats)
        # At full size Temporal would take longer than all the rest together.
        is_cut = contender == "temporal" and name in ("chain", "many")
        yield contender, workload.size // (10 if is_cut else 1), 1, repeats
        if contender in workload.tenfold and options.tenfold:
            yield contender, workload.size * 10, 10, min(repeats, options.tenfold)


def _samples(name, options):
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        entrants = []
        for contender, size, scale, repeats in _plan(name, options):
            trial = Trial(name, contender, size, tempfile.mkdtemp(dir=scratch))
            trial.prepare()
            entrants.append((trial, scale, repeats))
        for turn in range(options.repeats):
            for trial, scale, repeats in entrants:
                if turn < repeats:
                    about = {"workload": name, "contender": trial.contender, "size": trial.size}
                    yield {**about, "scale": scale, **_sample(trial, f"{scratch}/sample")}


def _sample(trial, folder):
    shutil.copytree(trial.folder, folder)
    with _server(trial) as server:
        figures = dataclasses.replace(trial, folder=folder, server=server).spawn()
    shutil.rmtree(folder)
    return figures


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    add = parser.add_argument
    add("-w", "--workloads", nargs="*", choices=WORKLOADS, default=list(WORKLOADS))
    add("-c", "--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    add("-r", "--repeats", type=int, default=5, help="samples of each (slow peers get fewer)")
    add("--tenfold", type=int, default=1, help="samples at ten times the size; 0 for none")
    add("--folder", help="where the stores go; it must be on a real disk")
    add("--samples", type=Path, help="a JSON-lines file to add to; the report covers all of it")
    add("--chart", type=Path, help="where to draw the chart, as SVG")
    return parser.parse_args()


def main():
    options = _options()
    for name in [name for name in options.contenders if not CONTENDERS[name].is_installed]:
        print(f"{name} is left out, because it is not installed", file=sys.stderr)
        options.contenders.remove(name)
    samples = []
    if options.samples and options.samples.exists():
        samples = [json.loads(line) for line in options.samples.read_text().splitlines()]
    for name in options.workloads:
        for sample in _samples(name, options):
            samples.append(sample)
            print(report.progress(sample), file=sys.stderr)
            if options.samples:
                with options.samples.open("a") as file:
                    print(json.dumps(sample), file=file)
    results = report.Results(samples)
    print(report.tables(results))
    if options.chart:
        options.chart.write_text(chart.draw(results))


if __name__ == "__main__":
    main()
