"""The benchmark's tercet contenders give the right answers, at a size that takes no time."""

import sys

import pytest

from tests.bench import chart, page, report
from tests.bench.contenders import CONTENDERS
from tests.bench.trial import Trial
from tests.bench.workloads import WORKLOADS

CASES = [
    (name, contender)
    for name, workload in WORKLOADS.items()
    for contender in workload.contenders
    if CONTENDERS[contender].package == "tercet" and workload.store == "sqlite"
]


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
@pytest.mark.parametrize(("name", "contender"), CASES)
@pytest.mark.slow
def test_a_workload_gives_its_answer_and_is_reported(name, contender, tmp_path):
    size = 1 if name in ("importing", "recovery", "uneven") else 3
    trial = Trial(name, contender, size, str(tmp_path))
    trial.prepare()
    sample = {"workload": name, "contender": contender, "size": size, "scale": 1, **trial.run()}
    results = report.Results([sample])
    assert f"| {results.title(name)}" in page.fill(report.tables(results))
    assert chart.draw(results).endswith("</svg>\n")
