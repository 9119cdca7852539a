"""Timers, in virtual time."""

import weakref

import trio
import trio.testing

from tercet._dsl.loop import Loop
from tercet._engine.aio.timers import Timers


def fired_by(script):
    """Run `script(timers, named)`, and return the name and the time of each timer that fired."""
    fired, callbacks = [], {}

    def named(name):
        return callbacks.setdefault(name, lambda: fired.append((name, trio.current_time())))

    async def main():
        timers = Timers(Loop(), lambda callback: callback())
        async with trio.open_nursery() as nursery:
            nursery.start_soon(timers.run)
            await script(timers, named)
            await trio.sleep(1000)
            nursery.cancel_scope.cancel()

    trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
    return fired


def test_timers_fire_in_order_of_time_and_then_in_the_order_they_were_set():
    async def script(timers, named):
        for name, delay in [("last", 9), ("b", 3), ("a", 3), ("now", 0)]:
            timers.set(named(name), delay)

    assert fired_by(script) == [("now", 0), ("b", 3), ("a", 3), ("last", 9)]


def test_a_callback_keeps_only_its_earliest_timer():
    async def script(timers, named):
        timers.set(named("a"), 50)
        await trio.sleep(1)
        timers.set(named("a"), 4)
        timers.set(named("a"), 20)

    assert fired_by(script) == [("a", 5)]


def test_a_cleared_timer_does_not_fire_and_can_be_set_for_later():
    async def script(timers, named):
        for name in "ab":
            timers.set(named(name), 5)
            timers.clear(named(name))
        timers.clear(named("never set"))
        timers.set(named("b"), 8)

    assert fired_by(script) == [("b", 8)]


def test_a_callback_can_set_its_own_timer_again():
    async def script(timers, named):
        def tick():
            named("tick")()
            if trio.current_time() < 6:
                timers.set(tick, 2)

        timers.set(tick, 2)

    assert fired_by(script) == [("tick", 2), ("tick", 4), ("tick", 6)]


def test_clearing_a_timer_frees_its_callback_at_once():
    async def script(timers, named):
        def callback():
            named("cleared")()

        reference = weakref.ref(callback)
        timers.set(callback, 500)
        timers.set(callback, 400)
        timers.clear(callback)
        del callback
        assert reference() is None

    assert fired_by(script) == []
