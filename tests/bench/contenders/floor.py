"""What nobody can beat: one flushed SQLite commit a step, and importing trio."""

import contextlib
import sqlite3
import subprocess
import sys

_TIMED = """
import time
wall, cpu = time.perf_counter(), time.process_time()
{}
print(time.perf_counter() - wall, time.process_time() - cpu)
"""


def chain(trial):
    # Not at the top, since the peers' processes import this module.
    from tercet.stores._sqlite._connection import WRITES_A_CHECKPOINT

    with contextlib.closing(sqlite3.connect(trial.store, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("CREATE TABLE steps (size INTEGER, text TEXT)")
        for size in trial.rounds():
            for number in range(1, size + 1):
                db.execute("INSERT INTO steps VALUES (?, ?)", (size, "x" * 100))
                if trial.options.get("checkpoints") and number % WRITES_A_CHECKPOINT == 0:
                    db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        return db.execute("SELECT count(*) FROM steps WHERE size = ?", (size,)).fetchone()[0]


def time_import(trial, statement):
    """In new interpreters, of which the first may have to compile."""
    command = [sys.executable, "-c", _TIMED.format(statement)]
    times = [subprocess.check_output(command).split() for _ in range(2)]
    trial.figures["wall"], trial.figures["cpu"] = map(float, times[-1])
    return trial.size


def importing(trial):
    return time_import(trial, "import trio")
