"""`Machine.listening` must leave the journal that a listening child task would."""

import pytest
import trio

from tercet._dsl.context import current
from tercet._journal.commands import Messages, Wait
from tercet._journal.entries import Kind
from tests.machine.driver import Driver, step

WAIT = Wait("news", None, [Messages("news")])


def program(heard, has_task):
    def hear(entry):
        heard.append(entry.data[0])
        return len(heard) < 2

    async def listen():
        while hear(await current("A test").call(WAIT)):
            pass

    async def work():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(step, "branch")
            await step("main")

    async def main():
        if not has_task:
            with current("A test").machine.listening(WAIT, hear):
                return await work()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(listen)
            await work()
            nursery.cancel_scope.cancel()

    return main


NEWS = [(Kind.RECEIVED, f"0.0:{number}", [[[number]], {}]) for number in range(2)]
STEPS = [(Kind.RETURNED, "0:0", None), (Kind.RETURNED, "0.1:0", None)]
CANCEL = (Kind.CANCEL_REQUESTED, "", None)


@pytest.mark.parametrize("entries", [STEPS, NEWS[:1] + STEPS, NEWS + STEPS, [NEWS[0], CANCEL]])
def test_it_makes_and_withdraws_the_calls_of_a_task(entries):
    def history(has_task):
        heard, states = [], []
        with Driver(program(heard, has_task)) as driver:
            for entry in [(Kind.STARTED,), *entries]:
                driver.feed(*entry)
                made = sorted(driver.journal[-1].calls)
                states.append((made, sorted(driver.machine.open), [*driver.withdrawn], [*heard]))
        return states

    assert history(has_task=False) == history(has_task=True)
