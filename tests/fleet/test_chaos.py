"""Real workers and callers on each real store, through crashes, outages, full disks and deploys.

Each round has every trouble once. `nox -s chaos` sets `$CHAOS_ROUNDS` to 10.
"""

import contextlib
import faulthandler
import os
import random

import pytest

from tests.fleet.chaos.audit import Audit
from tests.fleet.chaos.fleet import TROUBLES, Fleet
from tests.fleet.chaos.ledger import Ledger
from tests.support import servers

ROUNDS = int(os.environ.get("CHAOS_ROUNDS", 1))
SERVERS = {"sqlite": contextlib.nullcontext, "postgres": servers.Postgres, "redis": servers.Redis}

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900 * ROUNDS)]


def go_through(troubles, store, folder):
    # The suite's last resort against a hang would end a long run. Every wait here has a limit.
    faulthandler.cancel_dump_traceback_later()
    with Ledger(folder) as ledger, SERVERS[store]() as server, contextlib.ExitStack() as stack:
        print(f"\nThe ledger is {ledger.copy}")
        fleet = Fleet(stack, folder, server, ledger)
        fleet.let_work()
        for trouble in troubles:
            ledger.record("trouble", name=trouble.__name__)
            trouble(fleet)
            fleet.let_work()
        fleet.finish()
    return Audit(ledger, folder)


@pytest.mark.parametrize("store", SERVERS)
def test_every_run_ends_right_whatever_befalls_the_fleet(store, tmp_path):
    troubles = random.Random(store).sample(TROUBLES * ROUNDS, len(TROUBLES) * ROUNDS)
    audit = go_through(troubles, store, tmp_path)
    faults = audit.faults()
    print(store, dict(audit.tally))
    assert not faults
    assert audit.tally["crashed"], "no trouble hit a task"
