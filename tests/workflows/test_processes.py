"""Whole programs: the first example, a crowded file, a full disk, and a type checker's view."""

import contextlib
import sqlite3
import textwrap
import time

from mypy import api as mypy

from tests.support.processes import Script

REVIEW = """
    import trio, tercet
    from tercet import Channel, Retry, task, workflow

    @task(retry=Retry(attempts=5), timeout=30)
    async def fetch(url: str) -> str:
        return f"page {url}"

    approval = Channel("approval", bool)

    @workflow
    async def review(urls: list[str]) -> list[str]:
        pages: list[str] = []

        async def collect(url: str) -> None:
            pages.append(await fetch(url))

        async with trio.open_nursery() as nursery:
            for url in urls:
                nursery.start_soon(collect, url)
        with trio.move_on_after(3 * 86400):
            if await approval.receive():
                return pages
        return []

    async def main() -> None:
        async with tercet.open_engine("runs.db") as engine:
            run = await engine.start(review, ["a", "b"], run_id="review-1")
            await run.send(approval, True)
            print(await run.result())
"""


def test_the_review_example_runs_silently(tmp_path):
    ended = Script(tmp_path, f"{REVIEW}\n    trio.run(main)").run(PYTHONWARNINGS="error")
    assert ended.out in ("['page a', 'page b']", "['page b', 'page a']")
    assert ended.err == ""


def test_a_type_checker_knows_what_calls_take_and_give(tmp_path, request):
    checks = """
    from typing import assert_type

    @task
    def count(text: str) -> int:
        return len(text)

    async def check(engine: tercet.Engine) -> None:
        assert_type(await fetch("a"), str)
        assert_type(await count("a"), int)
        assert_type(await count.options(timeout=1)("a"), int)
        assert_type(await approval.receive(), bool)
        assert_type(await review(["a"]), list[str])
        assert_type(await tercet.gather(fetch("a"), fetch("b")), list[str])
        assert_type(await tercet.race(count("a"), count("b")), int)
        run = await engine.start(review, ["a"])
        assert_type(await run.result(), list[str])
        assert_type(await engine.run(review, ["a"]), list[str])
        assert_type(tercet.run(review, ["a"]), list[str])
        assert_type(tercet.replay(review, "r").result, list[str] | None)
        # Strict mode reports an `ignore` that has nothing to ignore.
        await fetch(1)  # type: ignore[arg-type]
        await approval.send("yes")  # type: ignore[arg-type]
        task(retries=3)  # type: ignore[call-overload]
    """
    path = tmp_path / "typed.py"
    path.write_text(textwrap.dedent(REVIEW + checks))
    cache = request.config.rootpath / ".mypy_cache"
    options = ["--strict", "--follow-imports=silent", f"--cache-dir={cache}"]
    report, errors, status = mypy.run([*options, str(path)])
    assert status == 0, report + errors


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
