"""Calls from one thread or loop to another, for each pair of backends."""

import contextvars
import threading

import anyio
import pytest
import sniffio

from tercet._dsl.bridge import BlockingCall, SideLoop, call_on, run_blocking

BACKENDS = ["trio", "asyncio"]


@pytest.fixture(params=BACKENDS)
def side(request):
    side = SideLoop(request.param)
    yield side
    side.close()
    side.join()


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_call_runs_on_the_other_loop_with_the_callers_variables(side, backend):
    variable = contextvars.ContextVar("colour")

    async def look():
        return variable.get(), sniffio.current_async_library(), side.loop.is_here

    async def main():
        variable.set("red")
        return await call_on(side.loop, look)

    assert anyio.run(main, backend=backend) == ("red", side.loop.backend, True)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_cancelled_caller_waits_for_the_calls_clean_up(side, backend):
    log = []

    async def slow():
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.01)
            log.append("cleaned up")

    async def main():
        with anyio.move_on_after(0):
            await call_on(side.loop, slow, lambda: log.append("told"))
        log.append("left")

    anyio.run(main, backend=backend)
    assert log == ["told", "cleaned up", "left"]


def test_an_error_reaches_the_caller_and_spares_the_loop(side):
    async def fail():
        raise KeyError("lost")

    for _ in range(2):
        with pytest.raises(KeyError, match="lost"):
            side.call(fail)


def test_closing_a_loop_releases_the_threads_that_wait_for_it(side):
    started = threading.Event()

    async def forever():
        started.set()
        await anyio.sleep_forever()

    call = BlockingCall(side.loop, forever)
    started.wait()
    side.close()
    call.wait()
    assert call.outcome is None
    side.join()
    with pytest.raises(RuntimeError, match="has ended"):
        side.call(forever)


def test_a_loop_refuses_to_block_on_itself(side):
    async def reenter():
        side.call(anyio.sleep_forever)

    with pytest.raises(RuntimeError, match="own thread"):
        side.call(reenter)


@pytest.mark.parametrize("backend", BACKENDS)
def test_run_blocking_works_inside_a_running_loop(backend):
    async def name():
        return sniffio.current_async_library()

    async def main():
        return [run_blocking(name, inner) for inner in BACKENDS]

    assert anyio.run(main, backend=backend) == BACKENDS
