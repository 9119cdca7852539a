"""Whole programs: the first example, a crowded file and a full disk."""

import contextlib
import sqlite3
import time
from pathlib import Path

import pytest

from tests.support.processes import Script


def test_the_review_example_runs_silently(tmp_path):
    ended = Script(tmp_path, Path(__file__).with_name("review.py").read_text()).run(
        PYTHONWARNINGS="error"
    )
    assert ended.out in ("['page a', 'page b']", "['page b', 'page a']")
    assert ended.err == ""


@pytest.mark.slow
def test_four_processes_share_a_new_file_that_another_has_locked(tmp_path):
    app = Script(
        tmp_path,
        """
        import os, sys, trio, tercet

        @tercet.task
        async def step(run, number):
            mark("step", run, number)
            if number == 2:
                mark("halfway")
                while not os.path.exists("locked again"):
                    await trio.sleep(0.01)
                mark("returning")
            return number

        @tercet.workflow
        async def main(run):
            return sum([await step(run, number) for number in range(5)])

        async def tick():
            while True:
                await trio.sleep(0.02)
                mark("tick", sys.argv[1])

        async def serve():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(tick)
                async with tercet.open_engine(workflows=[main]) as engine:
                    names = ["shared", sys.argv[1]]
                    print(await tercet.gather(*(engine.run(main, n, run_id=n) for n in names)))
                nursery.cancel_scope.cancel()

        trio.run(serve)
        """,
    )

    def hold_the_lock(seconds, once_held):
        database.execute("BEGIN IMMEDIATE")
        once_held()
        until = time.monotonic() + seconds
        ticks = {name: app.marks.count(f"tick {name}") for name in "abcd"}
        for name, count in ticks.items():
            processes[name].wait_for(f"tick {name}", count + 10)
        time.sleep(max(0, until - time.monotonic()))
        database.execute("ROLLBACK")

    def start():
        for name in "abcd":
            processes[name] = stack.enter_context(app.start(name))

    def let_tasks_return():
        (tmp_path / "locked again").touch()
        processes["a"].wait_for("returning", 5)

    processes = {}
    with contextlib.ExitStack() as stack:
        database = sqlite3.connect(app.store, isolation_level=None, timeout=60)
        stack.callback(database.close)
        hold_the_lock(10, start)
        processes["a"].wait_for("halfway", 5)
        hold_the_lock(0, let_tasks_return)
        ended = [process.wait() for process in processes.values()]
    assert [each[:2] for each in ended] == [(0, "[10, 10]")] * 4
    # Whether a process waits for long enough to say so depends on how soon it has started.
    warning = f"Still waiting for another connection's transaction on {app.store} to end."
    assert {line for each in ended for line in each.err.splitlines()} <= {warning}
    steps = [mark for mark in app.marks if mark.startswith("step")]
    assert len(steps) == len(set(steps)) == 25
