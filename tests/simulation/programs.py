"""The steps that random workflows are made of. Most work in workflow code and in a task's body.

A step has a label that is unique in its world, and tasks and children are passed only that. Each
step checks what it can on the spot, and returns a list of what it saw, so that a replay that
goes another way gives another result.
"""

import contextlib
import functools
import math

import attrs
import trio

import tercet
from tercet import Channel, Retry

#: The world that is being simulated. Workflow code inherits no context variables.
world = None
_RETRY = Retry(attempts=3, initial=0.2)


class Transient(Exception):
    pass


class Fatal(Exception):
    pass


@attrs.frozen
class Step:
    label: str

    def __attrs_post_init__(self):
        world.steps[self.label] = self


async def in_turn(steps):
    return [seen for step in steps for seen in await step()]


def _joined(lists):
    return [seen for each in lists for seen in each]


async def apart(call):
    """In a branch of its own, so that the ids of later calls do not depend on timing.

    That lets idempotency keys be compared even in the modes where a crash loses a suffix.
    """
    [seen] = await tercet.gather(call)
    return seen


@tercet.task(retry=attrs.evolve(_RETRY, on=Transient))
async def work(label: str) -> str:
    step = world.steps[label]
    receipt = world.audit.task_starts(label, step.at_most_once)
    await trio.sleep(step.seconds)
    if step.fatal and tercet.info().run_id not in world.mended:
        raise Fatal(label)
    if tercet.info().attempt <= step.failures:
        raise Transient(label)
    return receipt


@functools.cache
def _work(name, at_most_once, limited):
    limit = limited and tercet.Limit("places", concurrent=2, scope=limited)
    return work.options(name=name, at_most_once=at_most_once, limit=limit)


@attrs.frozen
class Work(Step):
    seconds: float = 0
    failures: int = 0
    at_most_once: bool = False
    #: The scope of its limit.
    limited: str | None = None
    #: It fails its run, until an operator mends it.
    fatal: bool = False
    #: Whether a task's body may leave it out on another run, so that it needs a name of its own.
    optional: bool = False

    async def __call__(self):
        name = self.label if self.optional else "work"
        try:
            return [await _work(name, self.at_most_once, self.limited)(self.label)]
        except (Transient, tercet.TaskInterrupted) as error:
            return [f"{self.label} {type(error).__name__}"]


@attrs.frozen
class Sleep(Step):
    seconds: float

    async def __call__(self):
        await tercet.sleep(self.seconds)
        return []


@attrs.frozen
class Emit(Step):
    async def __call__(self):
        tercet.emit(self.label)
        return [f"emitted {self.label}"]


@attrs.frozen
class Together(Step):
    branches: list

    async def __call__(self):
        return _joined(await tercet.gather(*map(in_turn, self.branches)))


@attrs.frozen
class Huddle(Step):
    """Branches that are all woken at once. What they see is the order that the machine chose."""

    size: int

    async def __call__(self):
        order, go = [], trio.Event()

        async def member(number):
            await go.wait()
            order.append(f"{self.label}.{number}")

        async with trio.open_nursery() as nursery:
            for number in range(self.size):
                nursery.start_soon(member, number)
            await trio.sleep(0.01)
            go.set()
        return order


@attrs.frozen
class Race(Step):
    branches: list

    async def __call__(self):
        return await tercet.race(*map(in_turn, self.branches))


@attrs.frozen
class Choice(Step):
    """Which task comes next depends on which of two others ends first."""

    rivals: list
    sequels: list

    async def __call__(self):
        async def run(index):
            await self.rivals[index]()
            return index

        return await self.sequels[await tercet.race(run(0), run(1))]()


@attrs.frozen
class Timeout(Step):
    seconds: float
    steps: list

    async def __call__(self):
        with trio.move_on_after(self.seconds):
            return await apart(in_turn(self.steps))
        return [f"{self.label} timed out"]


async def body(label: str) -> list[str]:
    step = world.steps[label]
    if tercet.info().attempt > step.failures:
        return await in_turn(step.steps)
    with trio.move_on_after(step.patience):
        await in_turn(step.steps)
    raise Transient(label)


@functools.cache
def _body(name):
    return tercet.task(body, name=name, unload=True, retry=attrs.evolve(_RETRY, on=Transient))


@attrs.frozen
class InTask(Step):
    steps: list
    failures: int
    #: How long an attempt that is to fail goes on with its steps.
    patience: float = math.inf

    async def __call__(self):
        return await _body(self.label)(self.label)


@tercet.workflow
async def nested(label: str) -> list[str]:
    return await in_turn(world.steps[label].steps)


@attrs.frozen
class InWorkflow(Step):
    steps: list

    async def __call__(self):
        return await nested(self.label)


@attrs.frozen
class Send(Step):
    """Sends the numbers from 0 to `count`, within the run or to its parent."""

    channel: Channel
    count: int
    to_parent: bool = False
    closes: bool = False

    async def __call__(self, to=None):
        if self.to_parent:
            run = tercet.info().run_id
            to = run.rpartition(".")[0]
        # The other run may have been cancelled, or have given up waiting.
        with contextlib.suppress(tercet.RunFinished):
            for number in range(self.count):
                await self.channel.send(number, to=to)
            if self.closes:
                await self.channel.close(to=to)
        return []


@attrs.frozen
class Receive(Step):
    """Expects the numbers from 0 to `count`, each once and in order."""

    channel: Channel
    count: int
    style: str

    async def __call__(self):
        return await apart(self._receive())

    async def _receive(self):
        got = []
        while len(got) < self.count:
            got += await self._some()
            if got != list(range(len(got))):
                world.broken("messages", f"{self.label} received {got} on {self.channel.name}")
                break
        more = [each async for each in self.channel] if self.style == "to the end" else []
        if more:
            world.broken("messages", f"{self.label} received {more} after all that was sent")
        return [f"{self.label} received {len(got)}"]

    async def _some(self):
        match self.style:
            case "at once":
                return await tercet.wait_for(self.channel, count=self.count)
            case "batch":
                return await tercet.wait_for(self.channel, max_count=3)
            case "any":
                return (await tercet.wait_any(self.channel, tercet.after(1.3)))[self.channel]
            case "impatient":
                with trio.move_on_after(0.9):
                    return [await self.channel.receive()]
                return []
        return [await self.channel.receive()]


@attrs.frozen
class Offer(Step):
    """Sends numbers to a child or within the run, each with little patience, and then -1."""

    channel: Channel
    patiences: list

    async def __call__(self, to=None):
        sent = []
        for number, patience in enumerate(self.patiences):
            with trio.move_on_after(patience):
                await self.channel.send(number, to=to)
                sent.append(number)
        await self.channel.send(-1, to=to)
        return [f"{self.label} {sent}"]


@attrs.frozen
class Dawdle(Step):
    """Receives numbers until -1, with a pause before each."""

    channel: Channel
    pause: float

    async def __call__(self):
        got = []
        while -1 not in got:
            await tercet.sleep(self.pause)
            got.append(await self.channel.receive())
        return [f"{self.label} {got[:-1]}"]


@attrs.frozen
class OfferToChild(Step):
    offer: Offer
    program: "Program"

    async def __call__(self):
        child = await tercet.spawn(interpret, self.program.label)
        return [*await self.offer(to=child.id), *await child.result()]


@attrs.frozen
class Ask(Step):
    async def __call__(self):
        answer = await tercet.ask(self.label, str)
        if answer != f"answer to {self.label}":
            world.broken("questions", f"{self.label} got {answer!r}")
        return [answer]


@attrs.frozen
class Forever(Step):
    async def __call__(self):
        return [await Channel("silence", str).receive()]


@attrs.frozen
class Spawn(Step):
    program: "Program"
    #: "await", "cancel", "leave" or "detach".
    fate: str
    down: Send
    up: Receive

    async def __call__(self):
        child = await tercet.spawn(interpret, self.program.label, detach=self.fate == "detach")
        if world.children.setdefault(self.label, child.id) != child.id:
            world.broken("children", f"{self.label} was spawned twice")
        seen = _joined(await tercet.gather(self.down(to=child.id), self.up()))
        if self.fate == "cancel":
            await child.cancel()
        if self.fate in ("await", "cancel"):
            try:
                result = await child.result()
            except tercet.RunCancelled:
                result = None
            if (result is None) != (self.fate == "cancel"):
                world.broken("children", f"{self.label} was to {self.fate}, and gave {result}")
        return seen


@attrs.frozen
class Serve(Step):
    """Answers calls until it is told to stop."""

    done: Channel

    async def __call__(self):
        tokens = []

        async def add(token: str) -> int:
            await tercet.sleep(0.05)
            tokens.append(token)
            return len(tokens)

        def added() -> list[str]:
            return tokens

        async def serve():
            async with tercet.open_rpc(add, added):
                await self.done.receive()
            return [f"added {token}" for token in tokens]

        return await apart(serve())


@attrs.frozen
class Program(Step):
    steps: list
    #: What to restart as.
    sequel: "Program | None" = None
    keep_history: bool = False
    #: What to do, shielded, if the run is cancelled.
    compensation: Work | None = None


@tercet.workflow
async def interpret(label: str, seen: tuple[str, ...] = ()) -> list[str]:
    program = world.steps[label]
    try:
        seen = [*seen, *await apart(in_turn(program.steps))]
    except* trio.Cancelled:
        if program.compensation is not None:
            with trio.CancelScope(shield=True):
                await program.compensation()
        raise
    if program.sequel is not None:
        await tercet.restart(program.sequel.label, seen, keep_history=program.keep_history)
    return seen


letters = Channel("letters", int)


@tercet.workflow
async def collect() -> list[int]:
    """Takes letters until there is a lull, so that some arrive just as it ends."""
    got = [await letters.receive()]
    while (ready := await tercet.wait_any(letters, tercet.after(0.3)))[letters]:
        got += ready[letters]
    return got
