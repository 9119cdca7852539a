"""Whole programs: the first example, a crowded file and a full disk."""

import contextlib
import sqlite3
import time
from pathlib import Path

from tests.support.processes import Script


def test_the_review_example_runs_silently(tmp_path):
    ended = Script(tmp_path, Path(__file__).with_name("review.py").read_text()).run(
        PYTHONWARNINGS="error"
    )
    assert ended.out in ("['page a', 'page b']", "['page b', 'page a']")
    assert ended.err == ""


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
        assert [process.wait() for process in processes.values()] == [(0, "[10, 10]", "")] * 4
    steps = [mark for mark in app.marks if mark.startswith("step")]
    assert len(steps) == len(set(steps)) == 25


FILLS_THE_DISK = """
    import os, resource, sys, trio, tercet

    def room(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    @tercet.task
    async def step(number):
        mark(number)
        return os.urandom(10_000).hex()

    @tercet.workflow
    async def main():
        try:
            return len([await step(number) for number in range(40)])
        except BaseException:
            with trio.CancelScope(shield=True):
                await step("undo")
            raise

    async def outlast():
        async with tercet.open_engine() as engine:
            run = await engine.start(main)
            try:
                await run.result()
            except tercet.StoreError:
                room(resource.RLIM_INFINITY)
                print(await run.result())

    if sys.argv[1] != "roomy":
        room(300_000)
    print(trio.run(outlast) if sys.argv[1] == "outlast" else tercet.run(main, run_id="r"))
"""


def assert_one_step_was_repeated(marks):
    numbers = [int(mark) for mark in marks]
    assert numbers == sorted(numbers)
    assert set(numbers) == set(range(40))
    assert len(numbers) == 41


def test_a_full_disk_stops_the_run_with_its_cause_and_it_goes_on_when_there_is_room(tmp_path):
    app = Script(tmp_path, FILLS_THE_DISK)
    last_line = app.run("full", check=False).err.splitlines()[-1]
    assert "StoreError" in last_line
    assert "disk" in last_line
    assert app.run("roomy").out == "40"
    assert_one_step_was_repeated(app.marks)


def test_an_engine_outlasts_a_full_disk(tmp_path):
    app = Script(tmp_path, FILLS_THE_DISK)
    assert app.run("outlast").out == "40\nNone"
    assert_one_step_was_repeated(app.marks)
