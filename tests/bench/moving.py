"""The peak memory and time of `tercet export` and `import`, by the size of what is moved.

    python -m tests.bench.moving journal 100 1200    # one run with this many results of 1 MiB
    python -m tests.bench.moving runs 10000 100000   # this many small runs

The runs are written into SQLite, and imported into a new SQLite file or the store after `--to`.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tercet._journal.entries import Call, Entry, Kind, Origin, seal
from tercet.stores import open_store
from tercet.stores._protocol import Append, Create, Lane, RunRow, Status

LANE = Lane("default", "bench", "bench")


def batches(run_id, results, result):
    """An ended run, written without an engine, which would hold all its results."""
    now = time.time()

    def append(seq, kind, call="", data=None):
        calls = [Call(f"0:{seq}", "task", "step")] if seq < results else []
        return Append(run_id, seq, [seal(Entry(seq, kind, now, now, seq, call, data, calls))])

    row = RunRow(run_id, LANE, run_id, "", now, now, status=Status.COMPLETED, epoch=2)
    yield [Create(row), append(0, Kind.CREATED, data=Origin("bench", [[], {}], "seed").dump())]
    for seq in range(1, results + 1):
        yield [append(seq, Kind.RETURNED, f"0:{seq - 1}", result())]
    yield [append(results + 1, Kind.COMPLETED)]


def fill(path, shape, size):
    with contextlib.closing(open_store(path)) as store:
        if shape == "journal":
            for batch in batches(f"long {size}", size, lambda: os.urandom(2**19).hex()):
                store.write([batch])
            return
        for start in range(0, size, 1000):
            ids = (f"run {n} of {size}" for n in range(start, min(size, start + 1000)))
            store.write([batch for each in ids for batch in batches(each, 3, lambda: "small")])


def measure(*words):
    command = [sys.executable, "-m", "tercet", *words]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return f"{usage.ru_maxrss / 1024:.0f} MiB, {usage.ru_utime + usage.ru_stime:.1f} s of CPU"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=["journal", "runs"])
    parser.add_argument("sizes", nargs="+", type=int)
    parser.add_argument("--to", metavar="STORE")
    options = parser.parse_args()
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            source, file = Path(folder, "source.db"), Path(folder, "export.json")
            fill(source, options.shape, size)
            exporting = measure("export", "--all", "-o", file, "--store", source)
            importing = measure("import", file, "--store", options.to or Path(folder, "new.db"))
            print(f"{size:,}: a file of {file.stat().st_size / 2**20:,.0f} MiB.", end=" ")
            print(f"Export: {exporting}. Import: {importing}.", flush=True)


if __name__ == "__main__":
    main()
