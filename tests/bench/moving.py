"""The peak memory of `tercet export` and `import`: `python -m tests.bench.moving`.

The runs are written into SQLite, and imported into a new SQLite file.
"""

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
from tests.bench.report import amount, table
from tests.bench.trial import scaled

LANE = Lane("default", "bench", "bench")
SHAPES = [
    ("journal", "One run with {:,} results of 1 MiB", scaled(20)),
    ("journal", "One run with {:,} results of 1 MiB", scaled(200)),
    ("runs", "{:,} runs of three tasks", scaled(10_000)),
]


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
    return amount(usage.ru_maxrss * 1024)


def rows():
    for shape, title, size in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            source, file = Path(folder, "source.db"), Path(folder, "export.json")
            fill(source, shape, size)
            exporting = measure("export", "--all", "-o", file, "--store", source)
            importing = measure("import", file, "--store", Path(folder, "new.db"))
            yield [title.format(size), amount(file.stat().st_size), exporting, importing]


if __name__ == "__main__":
    print(
        table(
            ["From SQLite to SQLite", "File", "Peak memory of `export`", "Of `import`"], [*rows()]
        )
    )
