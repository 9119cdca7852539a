"""A short form of `nox -s soak`, and proof that it can fail."""

import os
import threading

import pytest

from tercet._engine.worker.worker import Worker
from tests.soak.workload import leaks, soak

pytestmark = pytest.mark.trio


@pytest.mark.slow
async def test_memory_threads_and_files_stay_flat(tmp_path):
    samples = await soak(tmp_path / "soak.db", 1200, every=200)
    assert leaks(samples) == [], samples


@pytest.mark.slow
async def test_a_leak_of_each_kind_is_noticed(tmp_path, monkeypatch):
    runs, files, over = [], [], threading.Event()
    forget = Worker.closed

    def forget_badly(worker, row, has_ended):
        runs.append(worker.runs[row.id])
        forget(worker, row, has_ended)
        if len(runs) % 5 == 0:
            files.append(os.open(os.devnull, os.O_RDONLY))
            threading.Thread(target=over.wait).start()

    monkeypatch.setattr(Worker, "closed", forget_badly)
    try:
        samples = await soak(tmp_path / "soak.db", 600, every=100)
    finally:
        over.set()
        for file in files:
            os.close(file)
    assert set(leaks(samples)) >= {"blocks", "threads", "files"}
