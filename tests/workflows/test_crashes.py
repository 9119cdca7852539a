"""Processes that are killed, and new ones that take up their runs."""

import signal
import textwrap

import pytest
import trio

import tercet
from tests.support.processes import Script

PRELUDE = """
import os, sys, time, anyio, trio, tercet
from tercet import Channel, Retry, task, workflow

def run(main, *args, **options):
    print(repr(tercet.run(main, *args, run_id="r", **options)))
"""


@pytest.fixture
def script(tmp_path):
    def make(source, **options):
        return Script(tmp_path, PRELUDE + textwrap.dedent(source), **options)

    return make


def row(app, run_id="r"):
    async def read():
        async with tercet.open_client(app.store) as client:
            run = await client.get(run_id)
            return await run.status(), await run.history()

    return trio.run(read)


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
@pytest.mark.sampled("backend")
def test_a_new_process_takes_over_at_once_and_repeats_only_the_task_cut_short(script, backend):
    app = script("""
        @task
        def step(number):
            mark("key", number, tercet.info().idempotency_key, tercet.info().attempt)
            mark("step", number)
            return number

        @workflow
        async def main():
            return [await step(number) for number in range(4)]

        async def serve():
            # The lease outlasts the test, so waiting it out would fail.
            async with tercet.open_engine(workflows=[main], lease=3600) as engine:
                runs = await engine.list() or [await engine.start(main)]
                print(await runs[0].result())

        anyio.run(serve, backend=sys.argv[1])
    """)
    app.crash(backend, at="step 2")
    assert app.run(backend).out == "[0, 1, 2, 3]"
    keys, steps = app.marks[::2], app.marks[1::2]
    assert steps == ["step 0", "step 1", "step 2", "step 2", "step 3"]
    assert keys[2] == keys[3]
    assert len({key.split()[2] for key in keys}) == 4


def test_a_second_process_waits_for_the_owner_and_takes_over_when_that_is_killed(script):
    app = script("""
        @task
        async def work():
            mark("working in", sys.argv[1])
            if sys.argv[1] == "first":
                await trio.sleep_forever()
            return sys.argv[1]

        @workflow
        async def main():
            return await work()

        async def serve():
            async with tercet.open_engine(lease=3600) as engine:
                handle = await engine.start(main, run_id="r")
                await trio.sleep(0.1)
                mark("attached")
                print(await handle.result())

        trio.run(serve)
    """)
    with app.start("first") as first:
        first.wait_for("working in first")
        first.wait_for("attached")
        with app.start("second") as second:
            second.wait_for("attached")
            assert "working in second" not in app.marks
            first.kill()
            assert second.wait().out == "second"


def test_two_branches_with_uneven_timing_each_get_their_own_results(script):
    app = script("""
        @task
        async def ticket():
            mark("ticket")
            return os.urandom(4).hex()

        @task
        async def pause(*seen):
            mark("saw", *seen)
            mark("pause")

        @workflow
        async def main():
            tickets = {"slow": [], "quick": []}
            halfway = trio.Event()

            async def branch(name):
                if name == "slow":
                    await halfway.wait()
                tickets[name].append(await ticket())
                halfway.set()
                await trio.sleep(0.01 if name == "quick" else 0)
                tickets[name].append(await ticket())

            async with trio.open_nursery() as nursery:
                nursery.start_soon(branch, "slow")
                nursery.start_soon(branch, "quick")
            await pause(*tickets["slow"], *tickets["quick"])
            return "saw " + " ".join(tickets["slow"] + tickets["quick"])

        run(main)
    """)
    app.crash(at="pause")
    seen = app.marks[-2]
    assert app.run().out == repr(seen)
    assert app.marks.count("ticket") == len(set(seen.split()[1:])) == 4


def test_the_order_in_which_things_finished_is_kept_under_any_hash_seed(script):
    app = script("""
        note = Channel("note", str)
        order = []

        @task
        async def job(name, turn):
            while len(order) < turn:
                await trio.sleep(0.001)
            return name

        @task
        async def pause():
            mark("pause")

        @workflow
        async def main():
            order.clear()

            async def collect(call, *args):
                order.append(await call(*args))

            async with trio.open_nursery() as nursery:
                for name, turn in ("A", 2), ("B", 3), ("C", 0):
                    nursery.start_soon(collect, job, name, turn)
                nursery.start_soon(collect, note.receive)
            mark(*order)
            await pause()

        async def serve():
            async with tercet.open_engine() as engine:
                handle = await engine.start(main, run_id="r")
                while not order:
                    await trio.sleep(0.001)
                if len(order) == 1:
                    await handle.send(note, "message")
                await handle.result()

        trio.run(serve)
    """)
    app.crash(at="pause", PYTHONHASHSEED=1)
    app.crash(at="pause", PYTHONHASHSEED=2)
    app.run(PYTHONHASHSEED=3)
    assert app.marks == ["C message A B", "pause"] * 3


def test_a_loop_over_a_set_is_held_under_another_hash_seed_and_never_swaps_results(script):
    app = script("""
        @task
        async def shout(word):
            mark("shout")
            return word.upper()

        @workflow
        async def main():
            results = {}
            for word in set("abcdefgh"):
                results[word] = await shout(word)
            return all(word.upper() == result for word, result in results.items())

        run(main)
    """)
    app.crash(at="shout", nth=6, PYTHONHASHSEED=1)
    before = row(app)[1]
    held = app.run(check=False, PYTHONHASHSEED=2)
    assert "NondeterminismError" in held.err
    assert "in main: results[word] = await shout(word)" in held.err
    assert "the order of a set" in held.err
    assert row(app) == ("held", before)
    assert len(app.marks) == 6
    assert app.run(PYTHONHASHSEED=1).out == "True"


def test_the_same_except_clause_sees_the_same_attributes_after_a_crash(script):
    app = script("""
        class Declined(LookupError):
            def __init__(self, *, code, retry):
                super().__init__(f"declined with {code}")
                self.code, self.retry = code, retry

        @task
        def charge():
            mark("charge")
            raise Declined(code=402, retry=(1, 2))

        @task
        def pause():
            mark("pause")

        @workflow
        async def main():
            try:
                await charge()
            except Declined as error:
                mark(error, error.code, error.retry)
                await pause()

        run(main)
    """)
    app.crash(at="pause")
    app.run()
    assert app.marks == ["charge", *["declined with 402 402 (1, 2)", "pause"] * 2]


def test_retries_keep_their_count_and_their_times_across_a_crash(script):
    app = script("""
        from datetime import UTC, datetime, timedelta
        from tercet.testing import open_test_engine

        ZERO = datetime(2030, 1, 1, tzinfo=UTC)

        def report(what):
            mark(what, "at", (tercet.now() - ZERO).seconds // 30 * 30)

        @task(retry=Retry(attempts=3, initial=60, factor=1, jitter=False))
        async def flaky():
            report(f"attempt {tercet.info().attempt}")
            raise ConnectionError

        @workflow
        async def main():
            try:
                await flaky()
            except ConnectionError:
                report("failure")

        async def serve(seconds):
            store, start = os.environ["TERCET_STORE"], ZERO + timedelta(seconds=seconds)
            async with open_test_engine(store, start=start) as engine:
                handle = await engine.start(main, run_id="r")
                if not seconds:
                    await engine.advance(90)
                    mark("90 s")
                await handle.result()

        trio.run(serve, int(sys.argv[1]))
    """)
    app.crash(0, at="90 s")
    app.run(90)
    assert app.marks == [
        *("attempt 1 at 0", "attempt 2 at 60", "90 s", "attempt 3 at 120", "failure at 120")
    ]


def test_an_attempt_cut_short_is_repeated_and_not_counted(script):
    app = script("""
        @task(retry=Retry(attempts=2, initial=0))
        def flaky():
            mark("attempt", tercet.info().attempt)
            raise ConnectionError("still down")

        @workflow
        async def main():
            await flaky()

        run(main)
    """)
    app.crash(at="attempt 2")
    assert app.run(check=False).err.endswith("ConnectionError: still down")
    assert app.marks == ["attempt 1", "attempt 2", "attempt 2"]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_an_at_most_once_task_is_not_repeated_in_the_safest_mode_or_the_laxest(script, durability):
    app = script("""
        @task
        def prepare():
            mark("prepare")

        @task(at_most_once=True, retry=Retry(initial=0))
        def launch():
            mark("launch")

        @workflow
        async def main():
            await prepare()
            try:
                await launch()
            except tercet.TaskInterrupted as error:
                return str(error)

        run(main, durability=sys.argv[1])
    """)
    app.crash(durability, at="launch")
    assert "task 'launch' was cut short" in app.run(durability).out
    assert app.marks == ["prepare", "launch"]


@pytest.mark.parametrize(
    ("durability", "resumes"), [("sync", {9}), ("async", range(5, 10)), ("exit", {0})]
)
def test_a_crash_loses_only_what_the_mode_allows(script, durability, resumes):
    app = script("""
        from tercet.stores import open_store

        @task
        def step(number):
            mark(number)
            if number == 5 and sys.argv[1] == "async":
                # No call of the workflow's makes this commit. It trails by itself.
                store = open_store(None)
                while len(store.read("r", entries=0).entries) < 7:
                    time.sleep(0.005)
            return number

        @workflow
        async def main():
            return [await step(number) for number in range(12)]

        run(main, durability=sys.argv[1])
    """)
    app.crash(durability, at="9")
    assert app.run(durability).out == str(list(range(12)))
    again = [int(mark) for mark in app.marks[10:]]
    assert again[0] in resumes
    assert again == list(range(again[0], 12))


def test_the_finished_calls_of_a_tasks_body_are_not_repeated_after_a_crash(script):
    app = script("""
        @task
        def charge(amount):
            mark("charge", amount)
            return amount

        @workflow
        async def inner():
            return await charge(2) + await charge(3)

        @task
        async def order():
            mark("order")
            return await charge(1) + await inner()

        @workflow
        async def main():
            return await order()

        run(main)
    """)
    app.crash(at="charge 3")
    assert app.run().out == "6"
    assert app.marks == ["order", "charge 1", "charge 2", "charge 3", "order", "charge 3"]


DEPLOYED = """
    @task
    def reserve(item):
        mark("reserve")

    @task
    def charge(cents):
        mark("charge")

    @task
    def ship():
        mark("ship")

    @workflow
    async def main():
        await reserve("book")
        await charge(100)
        await ship()
        return "done"

    tercet.run(main, run_id=sys.argv[1])
"""


def test_a_harmless_edit_finishes_and_a_harmful_one_is_held_until_it_is_rolled_back(script):
    app = script(DEPLOYED)
    for run_id in "first", "second":
        app.crash(run_id, at="ship")
    harmless = DEPLOYED.replace('await reserve("book")', 'item = "book"; await reserve(item)')
    script(harmless.replace('mark("charge")', 'mark("charge anew")')).run("first")
    assert row(app, "first")[0] == "completed"

    before = row(app, "second")[1]
    held = script(DEPLOYED.replace("await charge(100)", "await reserve(7)")).run(
        "second", check=False
    )
    assert "recorded: task charge(100)" in held.err
    assert "called:   task reserve(7)" in held.err
    assert row(app, "second") == ("held", before)

    script(DEPLOYED).run("second")
    assert app.marks == ["reserve", "charge", "ship"] * 2 + ["ship", "ship"]


def test_a_task_that_kills_its_process_is_held_and_other_runs_go_on(script):
    app = script("""
        tercet.limits.recoveries = 3

        @task
        async def poison():
            # The other run's task is under way whenever the engine lets both load.
            await trio.sleep(0.1)
            mark("poison")

        @task
        async def bystander():
            await trio.sleep(0.5)
            return "unharmed"

        @workflow
        async def main(deadly):
            return await (poison() if deadly else bystander())

        async def serve():
            async with tercet.open_engine(workflows=[main]) as engine:
                runs = [await engine.start(main, each, run_id=str(each)) for each in (False, True)]
                print(await runs[0].result())
                try:
                    await runs[1].result()
                except tercet.RunHeld as error:
                    print(error)
                    await runs[1].retry()
                    mark("retried")
                    os.environ.pop("SCRIPT_DIES_AT")
                    await runs[1].result()

        trio.run(serve)
    """)
    for _ in range(3):
        app.crash(at="poison")
    out = app.run(SCRIPT_DIES_AT="1 poison").out
    assert out.startswith("unharmed\nRun 'True' is held: its process died 3 times")
    assert app.marks == ["poison"] * 3 + ["retried", "poison"]


def test_crashes_between_which_a_run_makes_progress_never_hold_it(script):
    app = script("""
        tercet.limits.recoveries = 2

        @task
        def step(number):
            mark("step")

        @workflow
        async def main():
            for number in range(4):
                await step(number)

        run(main)
    """)
    for _ in range(2):
        app.crash(at="step", nth=2)
    assert app.run().out == "None"


def test_a_shielded_release_waits_through_a_stop_a_crash_and_an_unloading(script):
    app = script("""
        go = Channel("go", bool)

        @task
        def release():
            mark("release")

        @workflow
        async def main():
            try:
                await go.receive()
            finally:
                with trio.CancelScope(shield=True):
                    await release()

        async def serve(last):
            async with tercet.open_engine(idle=0 if last else 3600) as engine:
                handle = await engine.start(main, run_id="r")
                await handle.wait_idle()
                mark("waiting")
                while last and engine._worker.runs:
                    await trio.sleep(0.001)
                if last:
                    mark("sending")
                    await handle.send(go, True)
                    await handle.result()

        trio.run(serve, False)
        trio.run(serve, True)
    """)
    app.crash(at="waiting")
    app.run()
    assert app.marks == ["waiting"] * 3 + ["sending", "release"]


INTERRUPTED = """
    tercet.limits.recoveries = 1
    where, backend = sys.argv[1:]

    def hang_in(place):
        if where == place:
            mark("hanging")
            time.sleep(60)

    @task
    def in_thread():
        hang_in("a thread")

    @task
    async def on_the_loop():
        hang_in("a blocking task")
        if where == "an await":
            mark("hanging")
            await anyio.sleep_forever()

    @task
    async def note(word):
        mark(word)

    @workflow
    async def main():
        try:
            await note("first")
            if where == "a step":
                import signal
                mark("hanging")
                signal.raise_signal(signal.SIGINT)
            await in_thread()
            await on_the_loop()
        except BaseException:
            with trio.CancelScope(shield=True):
                await note("undo")
            raise
        return "done"

    run(main, backend=backend, durability="exit")
"""


@pytest.mark.parametrize(
    ("where", "backend"),
    [
        *[(where, "trio") for where in ("a thread", "an await", "a step", "a blocking task")],
        *[(where, "asyncio") for where in ("an await", "a step")],
    ],
)
@pytest.mark.slow
def test_ctrl_c_stops_the_run_and_neither_cancels_it_nor_counts_as_a_crash(script, where, backend):
    app = script(INTERRUPTED)
    with app.start(where, backend) as process:
        process.wait_for("hanging")
        if where != "a step":
            process.signal(signal.SIGINT)
        ended = process.wait()
    assert ended.err.endswith("\nKeyboardInterrupt")
    assert ended.code == -signal.SIGINT
    assert app.run("nowhere", backend).out == "'done'"
    assert app.marks == ["first", "hanging"]
