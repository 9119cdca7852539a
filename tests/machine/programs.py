"""Random trio programs that leave a trace of all they see, and a random world to run them in.

A program is a tree of lists, made from a seed alone, so any process can make the same one.
"""

import contextlib
import functools
import math
import os
import random

import anyio
import trio

import tercet
from tercet._journal.entries import Kind
from tests.machine.driver import START, Driver

#: Multiplies the number of random cases, for a long session.
SCALE = int(os.environ.get("TERCET_TEST_SCALE", "1"))
MAIL = [tercet.Channel("left", int), tercet.Channel("right", int)]
#: Every program has ended by then, whatever it is waiting for.
HORIZON = 40

LEAVES = [
    *["task"] * 6,
    *["sleep", "receive"] * 2,
    *["checkpoint", "set", "wait", "put", "get", "fail", "cancel", "draw", "notify", "abandon"],
]
BLOCKS = ["timeout", "timeout", "strict", "shield", "lock", "semaphore", "catch", "cleanup"]
GROUPS = ["nursery", "nursery", "start", "anyio", "gather", "race"]


class Oops(Exception):
    pass


@tercet.task
async def work(place, number):
    await tercet.sleep(number)
    if number == 3:
        raise Oops(place)
    return place


def generate(seed):
    dice = random.Random(seed)

    def block(depth):
        return [statement(depth) for _ in range(dice.randint(1, 3))]

    def statement(depth):
        # Few numbers, so that deadlines often coincide.
        number, roll = dice.randrange(6), dice.random()
        if depth == 0 or roll < 0.3:
            return [dice.choice(LEAVES), number]
        if roll < 0.7:
            return [dice.choice(BLOCKS), number, block(depth - 1)]
        return [dice.choice(GROUPS), number, *(block(depth - 1) for _ in range(dice.randint(2, 3)))]

    return [["nursery", 0, *([["catch", 0, block(3)]] for _ in range(3))]]


class Interpreter:
    """With `absolute`, no deadline depends on when it is set, and no time is traced."""

    def __init__(self, seed, trace, absolute=False):
        self.program = generate(seed)
        self.trace = trace
        self.absolute = absolute

    async def main(self):
        self.began = trio.current_time()
        self.locks = [trio.Lock(), anyio.Lock()]
        self.semaphores = [trio.Semaphore(2), trio.CapacityLimiter(2)]
        self.events = [trio.Event(), anyio.Event()]
        self.pipes = [trio.open_memory_channel(size) for size in (0, 2)]
        self.scopes = []
        self.notices = 0
        with trio.move_on_at(self.began + HORIZON):
            await self.block(self.program, "")
        return self.trace

    def note(self, place, *words):
        time = "" if self.absolute else f" at {trio.current_time() - self.began:.6f}"
        self.trace.append(" ".join(map(str, [place, *words])) + time)

    async def block(self, statements, place):
        for index, (name, number, *blocks) in enumerate(statements):
            here = f"{place}/{index}"
            bodies = [
                functools.partial(self.block, each, f"{here}{letter}")
                for each, letter in zip(blocks, "abc", strict=False)
            ]
            try:
                self.note(here, name, await getattr(self, f"do_{name}")(here, number, *bodies))
            except BaseException as error:
                self.note(here, name, "raised", describe(error))
                raise

    def scope(self, number, **options):
        if self.absolute:
            return trio.CancelScope(deadline=self.began + 3 * number, **options)
        return trio.CancelScope(relative_deadline=number, **options)

    async def do_task(self, place, number):
        return await work(place, number)

    async def do_sleep(self, place, number):
        await (trio.sleep_until(self.began + 2 * number) if self.absolute else trio.sleep(number))

    async def do_receive(self, place, number):
        with self.scope(number + 2):
            return await MAIL[number % 2].receive()

    async def do_checkpoint(self, place, number):
        await trio.lowlevel.checkpoint()
        return [scope.cancel_called for scope in self.scopes]

    async def do_set(self, place, number):
        self.events[number % 2].set()

    async def do_wait(self, place, number):
        with self.scope(number + 2):
            await (self.events[number].wait() if number < 2 else self.until_notified())

    async def until_notified(self):
        seen = self.notices
        await tercet.wait_until(lambda: self.notices > seen)

    async def do_notify(self, place, number):
        self.notices += 1

    async def do_put(self, place, number):
        with self.scope(number + 2):
            await self.pipes[number % 2][0].send(place)

    async def do_get(self, place, number):
        with self.scope(number + 2):
            return await self.pipes[number % 2][1].receive()

    async def do_fail(self, place, number):
        raise Oops(place)

    async def do_cancel(self, place, number):
        if self.scopes:
            self.scopes[number % len(self.scopes)].cancel()

    async def do_draw(self, place, number):
        return tercet.random().random(), tercet.uuid4()

    async def do_abandon(self, place, number):
        async def numbers():
            try:
                yield number
            finally:
                self.note(place, "closed")

        return await anext(numbers())

    async def do_timeout(self, place, number, body):
        with self.scope(number) as scope:
            self.scopes.append(scope)
            await body()
        return scope.cancelled_caught

    async def do_strict(self, place, number, body):
        with trio.fail_at(self.began + 4 * number) if self.absolute else trio.fail_after(number):
            await body()

    async def do_shield(self, place, number, body):
        with self.scope(number + 1, shield=True):
            await body()

    async def do_lock(self, place, number, body):
        async with self.locks[number % 2]:
            await body()

    async def do_semaphore(self, place, number, body):
        async with self.semaphores[number % 2]:
            await body()

    async def do_catch(self, place, number, body):
        with contextlib.suppress(Exception):
            await body()

    async def do_cleanup(self, place, number, body):
        try:
            await body()
        finally:
            with trio.CancelScope(shield=True):
                await work(place, 1)

    async def do_nursery(self, place, number, *bodies):
        async with trio.open_nursery() as nursery:
            for body in bodies:
                nursery.start_soon(body)

    async def do_start(self, place, number, first, second, *rest):
        async def service(task_status):
            await first()
            task_status.started(place)
            await second()

        async with trio.open_nursery() as nursery:
            self.note(place, "started", await nursery.start(service))
            for body in rest:
                await body()

    async def do_anyio(self, place, number, first, *rest):
        async with anyio.create_task_group() as group:
            for body in rest:
                group.start_soon(body)
            await first()
            if number == 0:
                group.cancel_scope.cancel()

    async def do_gather(self, place, number, *bodies):
        await tercet.gather(*(body() for body in bodies), limit=number or None)

    async def do_race(self, place, number, *bodies):
        await tercet.race(*(body() for body in bodies))


def describe(error):
    if isinstance(error, BaseExceptionGroup):
        return [describe(each) for each in error.exceptions]
    return repr(error) if isinstance(error, Oops) else type(error).__name__


def live(seed, absolute=False):
    """Run a program in a random world: its journal, its trace, and that's length at each entry."""
    dice, trace, lengths = random.Random(seed), [], []
    with Driver(Interpreter(seed, trace, absolute).main) as driver:
        machine = driver.machine
        driver.start()
        while lengths.append(len(trace)) or machine.ending is None:
            at = driver.time + dice.choice([0, 0, 0.25, 1])
            calls = list(machine.open.values())
            if machine.deadline <= START + at or not calls:
                assert machine.deadline < math.inf
                driver.feed(Kind.TIME, at=machine.deadline - START)
            elif dice.random() < 0.005:
                driver.feed(Kind.CANCEL_REQUESTED, at=at)
            elif (call := dice.choice(calls)).command.kind == "wait":
                driver.deliver(call.id, len(lengths), at=at)
            elif call.raise_cancel is not None and dice.random() < 0.7:
                driver.feed(Kind.WITHDRAWN, call.id, at=at)
            elif dice.random() < 0.1:
                driver.fail(call.id, Oops(call.id), at=at)
            else:
                driver.finish(call.id, len(lengths), at=at)
    return driver.journal, trace, lengths


def replayed(seed, entries, absolute=False):
    trace = []
    with Driver(Interpreter(seed, trace, absolute).main) as driver:
        driver.machine.replay(entries)
        return trace.copy()
