"""The long soak: `python -m tests.soak --help`."""

import logging
import sys
import tempfile
import time
from pathlib import Path

import click
import trio

from tests.soak.workload import WAVE, leaks, soak


def _report(sample):
    runs, blocks, resident, threads, files = sample
    print(f"{runs:9,} {blocks:9,} {resident / 2**20:7.1f} {threads:8} {files:6}", flush=True)


@click.command()
@click.option("--runs", default=100_000, type=click.IntRange(min=10 * WAVE))
def main(runs):
    # Thousands of attempts and runs fail on purpose.
    logging.getLogger("tercet.failures").disabled = True
    print("     runs    blocks  RSS MB  threads  files")
    with tempfile.TemporaryDirectory() as folder:
        every = runs // 10 // WAVE * WAVE
        samples = trio.run(soak, Path(folder, "soak.db"), runs, every, _report)
    grown = leaks(samples)
    print(f"Grew: {', '.join(grown) or 'nothing'}. CPU time: {time.process_time():.0f} s")
    sys.exit(bool(grown))


main()
