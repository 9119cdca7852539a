"""The chaos test can fail: it notices each of these fixes being taken out. `nox -s old_faults`."""

import pytest

from tests.fleet.chaos.fleet import Fleet
from tests.fleet.test_chaos import go_through

pytestmark = pytest.mark.timeout(1800)


@pytest.mark.parametrize(
    ("old_fault", "troubles", "promise"),
    [
        ("free_a_run_while_its_thread_works", [Fleet.let_work] * 3, "no repeats"),
        ("take_a_thread_of_asyncio_for_a_loop", [Fleet.let_work], "no surprises"),
        ("rely_on_sqlites_own_locks", [Fleet.let_work], "no repeats"),
        ("forget_that_callers_leave", [Fleet.let_work] * 3, "no repeats"),
        ("drop_fields_of_newer_code", [Fleet.deploy], "nothing lost"),
        ("drop_a_run_whose_commit_fails", [Fleet.fill_disk], "no repeats"),
    ],
)
def test_an_old_fault_is_caught(old_fault, troubles, promise, tmp_path_factory):
    # Real processes take no seed, so a fault may get through a short test.
    for _ in range(5):
        audit = go_through(troubles, "sqlite", tmp_path_factory.mktemp("chaos"), old_fault)
        if found := [what for broken, what in audit.faults if broken == promise]:
            print(f"{promise!r} is broken {len(found)} times. The first: {found[0]}")
            return
    pytest.fail(f"nothing broke {promise!r}")
