"""The chaos test can fail: it notices each of these fixes being taken out. `nox -s old_faults`."""

import contextlib
import faulthandler

import pytest

from tests.fleet.chaos.audit import Audit
from tests.fleet.chaos.fleet import Fleet
from tests.fleet.chaos.ledger import Ledger

pytestmark = pytest.mark.timeout(1800)


class Caught(Exception):
    pass


@pytest.mark.parametrize(
    ("old_fault", "trouble", "promise"),
    [
        ("free_a_run_while_its_thread_works", Fleet.let_work, "no repeats"),
        ("take_a_thread_of_asyncio_for_a_loop", Fleet.let_work, "no surprises"),
        ("rely_on_sqlites_own_locks", Fleet.let_work, "no repeats"),
        ("forget_that_callers_leave", Fleet.let_work, "no repeats"),
        ("drop_fields_of_newer_code", Fleet.deploy, "nothing lost"),
        ("drop_a_run_whose_commit_fails", Fleet.fill_disk, "no repeats"),
    ],
)
def test_an_old_fault_is_caught(old_fault, trouble, promise, tmp_path):
    def watch():
        for broken, what in Audit(ledger, tmp_path).faults_so_far():
            if broken == promise:
                raise Caught(what)

    faulthandler.cancel_dump_traceback_later()
    with Ledger(tmp_path) as ledger, contextlib.ExitStack() as stack:
        # With so long a lease, only the fault can cost a worker its runs.
        fleet = Fleet(stack, tmp_path, None, ledger, old_fault, lease=60, watch=watch)
        with pytest.raises(Caught) as caught:
            for _ in range(20):
                fleet.let_work()
                trouble(fleet)
    print(f"\n{old_fault} breaks {promise!r}: {str(caught.value)[-300:]}")
