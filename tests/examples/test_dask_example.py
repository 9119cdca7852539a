import os
import signal

import pytest

from tests.examples.test_core_examples import running


def test_the_supervisor_finishes_when_a_dask_worker_is_killed(tmp_path):
    pytest.importorskip("distributed", reason="distributed is not installed")
    with running("dask_agents.py", tmp_path) as process:
        first = process.stdout.readline()
        reached, *_, victim = first.split()
        os.kill(int(victim), signal.SIGKILL)
        *lines, report = (first + process.stdout.read()).splitlines()
        assert process.wait() == 0
    assert report == "report: 3711 takes 237 steps"
    places = {int(line.split()[0]): line.split()[-1] for line in lines}
    assert len(lines) == 6 and sorted(places) == list(range(1000, 7000, 1000))
    assert places[int(reached) + 2000] != victim
