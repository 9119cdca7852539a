"""Ways in which a machine and the process that hosts it could harm each other."""

import asyncio
import contextvars
import cProfile
import gc
import signal
import sys
import threading

import anyio
import pytest
import sniffio
import trio

import tercet
from tercet._journal.entries import Kind
from tests.machine.driver import Driver, step
from tests.support.processes import Script

hosts = pytest.mark.parametrize("backend", ["trio", "asyncio"])


def host_state():
    task = anyio.get_current_task().id
    loop = asyncio._get_running_loop()
    return task, loop, sniffio.current_async_library(), sys.get_asyncgen_hooks()


@hosts
def test_a_step_sees_nothing_of_its_host_and_leaves_it_as_it_was(backend):
    secret = contextvars.ContextVar("secret", default="unset")

    async def main():
        await step()
        return sniffio.current_async_library(), secret.get(), sys.get_asyncgen_hooks()

    async def host():
        secret.set("the host's")
        before = host_state()
        with Driver(main) as driver:
            driver.start()
            assert host_state() == before
            await anyio.sleep(0)
            driver.finish("0:0")
        assert host_state() == before
        assert driver.result[:2] == ("trio", "unset")
        assert driver.result[2] != before[3]

    anyio.run(host, backend=backend)


def test_asyncio_create_task_in_a_step_does_not_reach_the_hosts_loop():
    async def stray():
        raise AssertionError("it ran")

    async def host():
        line = r"asyncio\.create_task\(coroutine\)"
        with Driver(main) as driver, pytest.raises(tercet.NotDurableError, match=line):
            driver.start()
        assert len(asyncio.all_tasks()) == 1

    async def main():
        await asyncio.create_task(coroutine)

    coroutine = stray()
    asyncio.run(host())
    coroutine.close()


def interrupted(times, seen):
    async def main():
        try:
            for _ in range(times):
                signal.raise_signal(signal.SIGINT)
            await step("work")
        except BaseException as error:
            seen.append(error)
            await step("undo")

    return main


@pytest.fixture
def on_sigint():
    old = signal.getsignal(signal.SIGINT)
    yield lambda handler: signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGINT, old)


def test_ctrl_c_in_a_step_is_raised_in_the_host_once_the_step_has_ended(on_sigint):
    on_sigint(signal.default_int_handler)
    seen = []
    with Driver(interrupted(1, seen)) as driver:
        with pytest.raises(KeyboardInterrupt):
            driver.start()
        assert driver.open == {"0:0": "'work'"}
        assert seen == []
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_ctrl_c_breaks_the_step_so_that_no_compensation_is_journaled(on_sigint):
    # Like asyncio's, this handler raises nothing, so the driver would go on.
    on_sigint(lambda *args: None)
    with Driver(interrupted(2, [])) as driver, pytest.raises(KeyboardInterrupt):
        driver.start()
    assert driver.journal == []


class Garbage:
    def __init__(self, finalize):
        self.finalize = finalize
        self.cycle = self

    def __del__(self):
        self.finalize()


@hosts
def test_a_host_finalizer_that_runs_during_a_step_wakes_the_host(backend):
    async def main():
        gc.collect(0)
        return trio.current_time()

    async def host():
        event = anyio.Event()
        with anyio.fail_after(30), Driver(main) as driver:
            async with anyio.create_task_group() as group:
                group.start_soon(event.wait)
                await anyio.wait_all_tasks_blocked()
                gc.collect(0)
                Garbage(event.set)
                driver.start()
        assert driver.result == driver.journal[0].now

    anyio.run(host, backend=backend)


@hosts
def test_a_collection_at_any_line_of_entering_or_leaving_a_step_sees_the_host(backend):
    async def main():
        await step()

    async def host():
        before, seen = host_state(), []

        def collect(frame, event, argument):
            if frame.f_globals["__name__"] == "tercet._machine.sandbox":
                Garbage(lambda: seen.append(host_state()))
                gc.collect(0)
                return collect

        with Driver(main) as driver:
            tracer = sys.gettrace()
            gc.disable()
            sys.settrace(collect)
            try:
                driver.start()
            finally:
                sys.settrace(tracer)
                gc.enable()
            assert list(driver.open) == ["0:0"]
        assert len(seen) > 20
        assert set(seen) == {before}

    anyio.run(host, backend=backend)


def test_abandoned_async_generators_are_closed_when_the_run_ends_newest_first():
    closed = []

    async def numbers(name):
        try:
            yield 1
        finally:
            await trio.sleep(0)
            closed.append(name)

    async def main():
        for name in range(100):
            await anext(numbers(name))
        gc.collect(1)
        await step()
        return closed.copy()

    with Driver(main) as driver:
        driver.start().finish("0:0")
    assert driver.result == []
    assert closed == list(reversed(range(100)))


@hosts
def test_closing_unwinds_shielded_branches_and_leaves_nothing_to_the_collector(backend, caplog):
    unwound = []

    async def stubborn(name, wait):
        try:
            with trio.CancelScope(shield=True):
                await wait()
        finally:
            unwound.append(name)
            with trio.CancelScope(shield=True):
                tercet.emit("never shown")
                await step("undo")

    async def main():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(stubborn, "task", step)
            nursery.start_soon(stubborn, "sleep", trio.sleep_forever)
            nursery.start_soon(stubborn, "event", trio.Event().wait)
            nursery.start_soon(stubborn, "condition", lambda: tercet.wait_until(lambda: False))

    async def host():
        before = host_state()
        with Driver(main) as driver:
            driver.start()
        commands = driver.machine.take_commands()
        assert (commands.opened, commands.notices) == ([], [])
        assert unwound == ["task", "sleep", "event", "condition"]
        del driver
        gc.collect(1)
        assert host_state() == before

    anyio.run(host, backend=backend)
    assert not caplog.records


def test_a_machine_that_will_not_unwind_is_reported_and_never_finalized(tmp_path):
    script = Script(
        tmp_path,
        """
        import gc, trio
        from tests.machine.driver import Driver

        async def main():
            while True:
                try:
                    with trio.CancelScope(shield=True):
                        await trio.sleep_forever()
                except GeneratorExit:
                    mark("finalized")
                    raise
                except BaseException:
                    pass

        async def host():
            with Driver(main) as driver:
                driver.start()
            del driver
            gc.collect()
            await trio.sleep(0)
            print("the host goes on")

        trio.run(host)
        """,
    )
    result = script.run()
    assert result.out == "the host goes on"
    assert "would not unwind" in result.err
    assert "await trio.sleep_forever()" in result.err
    assert "Traceback" not in result.err


def test_a_loop_of_checkpoints_is_stopped_and_named(monkeypatch, caplog):
    monkeypatch.setattr(tercet.limits, "switches", 1000)

    async def main():
        while True:
            await trio.sleep(0)

    with Driver(main) as driver, pytest.raises(tercet.LimitExceeded, match=r"trio\.sleep\(0\)"):
        driver.start()
    assert not caplog.records


def test_a_loop_with_no_await_is_stopped_and_named_and_fires_no_compensation(monkeypatch):
    monkeypatch.setattr(tercet.limits, "blocked_seconds", 0.1)

    def spin():
        while True:
            pass

    async def main():
        try:
            spin()
        finally:
            await step("undo")

    with Driver(main) as driver, pytest.raises(tercet.LimitExceeded, match="in spin"):
        driver.start()
    assert driver.journal == []
    # The thread must be left fit for a profiler.
    assert cProfile.Profile().runcall(lambda: "returned") == "returned"


def test_an_exception_that_the_host_is_handling_is_not_the_context_of_the_workflows():
    @tercet.workflow
    async def main():
        try:
            raise KeyError
        except KeyError as error:
            return repr(error.__context__)

    async def host():
        try:
            raise ValueError("the host's")
        except ValueError:
            async with tercet.open_engine(":memory:") as engine:
                run = await engine.start(main)
                return await run.result(), (await engine.replay(main, run.id)).result

    assert anyio.run(host, backend="trio") == anyio.run(host) == ("None", "None")
    try:
        raise ValueError("the host's")
    except ValueError:
        assert tercet.run(main, store=":memory:") == "None"


def test_a_memory_address_in_an_argument_is_named_as_a_cause_of_divergence():
    async def main():
        try:
            await trio.sleep_forever()
        except trio.Cancelled as error:
            with trio.CancelScope(shield=True):
                await step(str(error), repr(trio.lowlevel.current_task()))

    async def within_a_nursery():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(main)
            nursery.cancel_scope.cancel()

    with Driver(within_a_nursery) as first, Driver(within_a_nursery) as second:
        first.start()
        with pytest.raises(tercet.NondeterminismError, match=r"str\(Cancelled\)"):
            second.machine.replay(first.journal)


def test_machines_step_in_many_threads_at_once():
    async def main():
        return [await step(number) for number in range(200)]

    def drive(name):
        with Driver(main) as driver:
            driver.start()
            for number in range(200):
                driver.finish(f"0:{number}", name)
        results[name] = driver.result

    results = {}
    threads = [threading.Thread(target=drive, args=(name,)) for name in "abcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {name: [name] * 200 for name in "abcd"}


def test_cancelling_the_run_reaches_the_workflow_as_trios_cancellation():
    async def main():
        await trio.sleep_forever()

    with Driver(main) as driver:
        driver.start().feed(Kind.CANCEL_REQUESTED)
    assert driver.machine.ending.kind is Kind.CANCELLED


def test_a_trio_whose_internals_have_changed_is_refused_at_import(tmp_path):
    source = "import trio; del trio._core._run.unrolled_run; import tercet"
    error = Script(tmp_path, source).run(check=False).err.splitlines()[-1]
    assert error.startswith(f"ImportError: tercet cannot drive trio {trio.__version__}")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("del run.Runner.current_trio_token", "Runner lacks ['current_trio_token']"),
        ("del run.CancelStatus.effective_deadline", "CancelStatus lacks ['effective_deadline']"),
        ("del run.Nursery.__init__", "Nursery lacks ['_parent_waiting_in_aexit']"),
    ],
)
def test_a_trio_that_lacks_a_name_is_refused_at_import(tmp_path, change, complaint):
    source = f"from trio._core import _run as run; {change}; import tercet"
    assert complaint in Script(tmp_path, source).run(check=False).err.splitlines()[-1]


def test_a_collection_in_a_thread_that_takes_no_step_runs_none_of_tercets_code(tmp_path):
    # That would let other threads in, which breaks `ast.parse` on some releases of Python.
    source = """
        import gc, sys, tercet

        @tercet.task
        def collect():
            called = set()
            gc.collect()
            sys.setprofile(lambda frame, event, arg: called.add(frame.f_code.co_name))
            gc.collect(0)
            sys.setprofile(None)
            return sorted(called)

        @tercet.workflow
        async def main():
            return await collect()

        print(tercet.run(main))
        """
    assert Script(tmp_path, source).run() == (0, "['collect']", "")
