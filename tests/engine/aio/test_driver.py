import gc

import trio
import trio.testing

from tercet._dsl.loop import Loop
from tercet._engine.aio.driver import Driver


def driving(test):
    async def main():
        driver = Driver(Loop(), interrupt=tuple)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(driver.run)
            await trio.testing.wait_all_tasks_blocked()
            with trio.fail_after(10):
                await test(driver, [])
            nursery.cancel_scope.cancel()

    return lambda: trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0.05))


@driving
async def test_a_pass_makes_each_callback_once_and_the_commit_last(driver, log):
    def step():
        log.append("step")
        driver.soon(lambda: log.append("next pass"))

    driver.at_end_of_pass(lambda: log.append("commit"))
    driver.soon(step)
    driver.soon(step)
    await driver.until(lambda: driver.is_quiet)
    assert log == ["step", "commit", "next pass"]


@driving
async def test_a_task_takes_over_only_if_no_other_is_executing(driver, log):
    def report(value):
        driver.soon(lambda: log.append(value))

    driver.take_over(report, "alone")
    assert log == ["alone"]
    driver.count_executing(1)
    driver.take_over(report, "with another")
    assert log == ["alone"]
    await driver.next_pass()
    assert log == ["alone", "with another"]


@driving
async def test_a_change_outside_the_driver_is_seen_on_recheck(driver, log):
    async def wait():
        await driver.until(lambda: log)
        log.append("seen")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(wait)
        await trio.testing.wait_all_tasks_blocked()
        log.append("changed")
        await trio.testing.wait_all_tasks_blocked()
        assert log == ["changed"]
        driver.recheck()
    assert log == ["changed", "seen"]


@driving
async def test_a_large_pass_raises_only_pythons_own_threshold_and_only_while_it_lasts(driver, log):
    before = gc.get_threshold()
    try:
        for threshold, in_pass in [(700, 2000), (50, 50), (0, 0)]:
            gc.set_threshold(threshold)
            for _ in range(10):
                driver.soon(lambda: log.append(gc.get_threshold()[0]))
            await driver.until(lambda: driver.is_quiet)
            assert (log.pop(), gc.get_threshold()[0]) == (in_pass, threshold)
    finally:
        gc.set_threshold(*before)
