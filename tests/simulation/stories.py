"""What the people outside do: each story starts runs, talks to them and checks what it is told.

They reach the store through whichever process is up, and repeat a call whose fate they don't know.
"""

import contextlib
import itertools
import json

import trio

import tercet
from tercet._engine.state.messages import RunDetail
from tercet.graph import Command
from tercet.graph._threads.savers import Saver
from tercet.stores._protocol import LIVE, Status
from tests.simulation import graphs, programs, tenants
from tests.simulation.audit import RECEIPT
from tests.simulation.conversation import Conversation
from tests.simulation.loop import PROCESS
from tests.simulation.writer import Writer


async def _start(world, program, **options):
    run_id = f"run-{program.label}"
    durability = world.rng.choice(["sync", "sync", "async", "exit"])
    await world.ask_any(
        lambda client: client.start(
            programs.interpret, program.label, run_id=run_id, durability=durability, **options
        )
    )
    return run_id


async def _result(world, run_id):
    """The run's result, or None if it was cancelled."""
    while True:
        try:
            result = await world.on_run(run_id, lambda run: run.result())
        except tercet.RunCancelled:
            if run_id not in world.cancelled:
                world.broken("cancellation", f"nobody cancelled {run_id}")
            return None
        except (tercet.RunHeld, programs.Fatal):
            await trio.sleep(1)
        else:
            world.results[run_id] = result
            for seen in result:
                label = seen.split()[1] if seen.startswith(RECEIPT) else None
                if label and world.audit.receipts.get((run_id, label)) != seen:
                    world.broken("durability", f"{run_id} showed {seen!r}, which is not committed")
            return result


async def _send(world, run_id, receive):
    async def send(number):
        name = f"{receive.label}.{number}"
        await world.on_run(run_id, lambda run: run.send(receive.channel, number, message_id=name))

    with contextlib.suppress(tercet.RunFinished):
        for number in range(receive.count):
            await world.pause()
            await send(number)
            if world.rng.random() < 0.3:
                await send(world.rng.randint(0, number))
        if receive.style == "to the end":
            await world.on_run(run_id, lambda run: run.close(receive.channel))


async def _call(world, run_id, serve, acknowledged):
    tokens = (f"{serve.label}.{number}" for number in itertools.count())
    with_ids, replies = world.rng.random() < 0.5, {}

    async def add(run):
        # With an id, a call whose fate is unknown is repeated. Without, another takes its place.
        token = f"{serve.label}.{len(acknowledged)}" if with_ids else next(tokens)
        for _ in range(1 + with_ids):
            reply = await run.call("add", token, call_id=token if with_ids else None)
            if replies.setdefault(token, reply) != reply:
                world.broken("calls", f"{token} got the replies {replies[token]} and {reply}")
        acknowledged.append(token)
        if missing := set(acknowledged) - set(await run.call("added")):
            world.broken("calls", f"{run_id} forgot {sorted(missing)}, which it had acknowledged")

    with contextlib.suppress(tercet.RunFinished, tercet.RunCancelled):
        while len(acknowledged) < 2:
            try:
                await world.on_run(run_id, add)
            except (tercet.UnknownName, tercet.RunHeld):
                await trio.sleep(1)
        await world.on_run(run_id, lambda run: run.send(serve.done, 0, message_id="done"))


async def _listen(world, run_id, emits):
    cursor = None

    async def follow(run):
        nonlocal cursor
        async with run.stream(after=cursor) as events:
            async for event in events:
                if event.cursor <= (cursor or 0):
                    world.broken("streams", f"the stream of {run_id} went back")
                cursor = event.cursor
                if event.kind == "emit":
                    emits.append(event.data)
                if event.kind in ("run_completed", "run_cancelled"):
                    return True

    # A stream also ends when its run is held.
    while not await world.on_run(run_id, follow):
        await trio.sleep(1)


async def _cancel(world, run_id):
    await trio.sleep(world.rng.choice([0, 0.3, 3]) * world.rng.random())
    world.cancelled.add(run_id)
    await world.on_run(run_id, lambda run: run.cancel())


async def one_run(world, **options):
    writer = Writer(world)
    endless = world.rng.random() < 0.2
    program = writer.program(endless)
    run_id = await _start(world, program, **options)
    if options.get("on_busy") == "interrupt":
        world.cancelled.add(run_id)
    acknowledged, emits = [], []
    listens = world.rng.random() < 0.3
    async with trio.open_nursery() as nursery:
        for receive in writer.receives:
            nursery.start_soon(_send, world, run_id, receive)
        if writer.serve:
            nursery.start_soon(_call, world, run_id, writer.serve, acknowledged)
        if listens:
            nursery.start_soon(_listen, world, run_id, emits)
        if endless or world.rng.random() < 0.1:
            nursery.start_soon(_cancel, world, run_id)
        result = await _result(world, run_id)
    compensated = (run_id, program.compensation.label) in world.audit.receipts
    if compensated and result is not None:
        world.broken("cancellation", f"{run_id} completed, and yet its compensation ran")
    if endless and not (compensated or program.sequel) and run_id in world.audit.wound_up:
        world.broken("cancellation", f"{run_id} was cancelled, and its compensation did not run")
    if result is None:
        return
    added = [seen.split()[1] for seen in result if seen.startswith("added ")]
    if len(set(added)) < len(added) or not set(acknowledged) <= set(added):
        world.broken("calls", f"{run_id} acknowledged {acknowledged} and applied {added}")
    for label in (seen.split()[1] for seen in result if seen.startswith("emitted ") and listens):
        if label not in emits:
            world.broken("streams", f"the stream of {run_id} lacks {label}")


async def runs_with_one_key(world):
    key = world.label()
    on_busy = world.rng.choice(["enqueue", "interrupt"])
    async with trio.open_nursery() as nursery:
        for _ in range(2):
            nursery.start_soon(lambda: one_run(world, key=key, on_busy=on_busy))
            await world.pause()


async def busy_tenants(world):
    rng = world.rng

    async def order(tenant):
        run_id = f"{tenant}.{world.label()}"
        batches = [
            rng.choices([0, 0.1, 1.2], k=rng.choice([1, 3])) for _ in range(rng.choice([0, 1]))
        ]
        args = tenant, batches, rng.choice([0.5, 1000]), rng.random() < 0.15
        options = {"run_id": run_id, "durability": rng.choice(["sync", "sync", "async", "exit"])}
        await world.pause()
        await world.ask_any(lambda client: client.start(tenants.order, *args, **options))
        if rng.random() < 0.2:
            await _cancel(world, run_id)
        await _result(world, run_id)

    names = [world.label() for _ in range(3)]
    await tercet.gather(*map(order, [names[0]] * 5 + names[1:]))


async def failing_run(world):
    await _result(world, await _start(world, Writer(world).failing_program()))


async def forked_run(world):
    source = await _start(world, Writer(world).lonely_program())
    await trio.sleep(2 * world.rng.random())

    async def fork(run):
        at = world.rng.choice(await run.history()).seq
        with contextlib.suppress(tercet.RunConflict):
            await run.fork(at, f"{source}-fork")

    await world.on_run(source, fork)
    await tercet.gather(_result(world, source), _result(world, f"{source}-fork"))


async def start_or_send(world):
    key = world.label()
    durability = world.rng.choice(["sync", "async", "exit"])

    async def send(client):
        await client.start_or_send(
            programs.collect,
            key=key,
            channel=programs.letters,
            value=number,
            message_id=str(number),
            durability=durability,
        )

    for number in (0, 1, 0, 2, 3, world.rng.randrange(4)):  # noqa: B007
        await world.ask_any(send)
        await trio.sleep(world.rng.choice([0, 0.29, 0.3, 0.31, 0.6]))
    while world.store.runs(key=key, statuses=LIVE):
        await trio.sleep(1)
    got = []
    for row in reversed(world.store.runs(key=key)):
        got += await world.on_run(row.id, lambda run: run.result())
    if got != list(range(4)):
        world.broken("messages", f"the runs with the key {key} got {got}")


async def impatient_senders(world):
    """Exactly those sends that were not cancelled are delivered."""
    rng, label = world.rng, world.label
    channel = tercet.Channel(label(), int, rng.choice([None, 0, 0, 1]))
    reader = programs.Dawdle(label(), channel, rng.choice([0, 0.01, 0.3]))
    patiences = [rng.choice([0.005, 0.03, 0.6]) * rng.random() for _ in range(5)]
    offer = programs.Offer(label(), channel, patiences)
    child = programs.Program(label(), [reader])
    step = rng.choice(
        [
            reader,
            reader,
            programs.OfferToChild(label(), offer, child),
            programs.Together(label(), [[offer], [reader]]),
            programs.Together(label(), [[offer], [programs.InTask(label(), [reader], 0)]]),
        ]
    )
    run_id = await _start(world, programs.Program(label(), [step]))
    sent, unsure = [], set()

    async def send(run):
        # The fate of a send that a failing store or a crash cuts short is unknown.
        was_unsure = number in unsure
        unsure.add(number)
        with trio.move_on_after(patience) as scope:
            await run.send(channel, number, message_id=str(number))
        if not was_unsure and not PROCESS.get().dead:
            unsure.remove(number)
        return not scope.cancelled_caught

    if step is reader:
        for number, patience in enumerate(patiences):  # noqa: B007
            for _ in range(rng.choice([1, 2])):
                if await world.on_run(run_id, send) and number not in sent:
                    sent.append(number)
        await world.on_run(run_id, lambda run: run.send(channel, -1, message_id="last"))
    *said, heard = (json.loads(each.partition(" ")[2]) for each in await _result(world, run_id))
    sent = said[0] if said else sent
    if [each for each in heard if each in sent or each not in unsure] != sent:
        world.broken("cancelled sends", f"the sends of {sent} returned, and {run_id} got {heard}")
    world.tally["cancelled send"] += len(patiences) - len(sent)


async def graph_thread(world):
    """Two turns of a thread. Whoever finds that its caller has gone takes the turn up again."""
    drawing = graphs.Drawing(world, lambda: [programs.Work(world.label(), 0.1, 1)])
    name = drawing.compile().name
    config = {"thread_id": name, **graphs.CONFIG}
    durability = world.rng.choice(["sync", "sync", "async", "exit"])
    options = {"name": name, "scheduler": world.rng.choice(["independent", "superstep"])}
    world.workflows[name] = drawing.graph.compile(**options).workflow

    async def go_on(client):
        app = drawing.graph.compile(Saver(client._access.store), **options)
        live = world.store.runs(key=f"thread:{name}", statuses=LIVE)
        state = await app.aget_state(config)
        if turn not in state.values.get("log", ()):
            given = {"log": [turn]}
        elif state.interrupts:
            given = Command(resume={it.id: f"answer to {it.value}" for it in state.interrupts})
        elif live:
            given = None
        else:
            return state.values["log"]
        with contextlib.suppress(tercet.RunBusy, tercet.RunHeld, tercet.UnknownName):
            await app.ainvoke(given, config, durability=durability)
        await trio.sleep(0.2)

    log = []
    for turn in ("turn 1", "turn 2"):
        before = log
        while (log := await world.ask_any(go_on)) is None:
            pass
        drawing.check(log)
        if log[: len(before)] != before:
            world.broken("graphs", f"{turn} turned {before} into {log}")


async def conversation(world):
    await Conversation(world).tell()


async def operator(world):
    """Answers every question, and retries the runs that need it."""
    busy = set()

    async def attend(row, action):
        with contextlib.suppress(tercet.RunFinished, tercet.UnknownName, tercet.UsageError):
            await world.on_run(row.id, action)
        busy.remove(row.id)

    async def answer(run):
        for question in await run.questions():
            await run.answer(question.id, f"answer to {question.payload}")

    async with trio.open_nursery() as nursery:
        while True:
            await trio.sleep(0.7)
            for row in world.store.runs():
                if row.id in busy or row.status in (Status.COMPLETED, Status.CANCELLED):
                    continue
                if row.status in (Status.HELD, Status.FAILED):
                    world.audit.expect_setback(row)
                    world.mended.add(row.id)
                    nursery.start_soon(attend, row, lambda run: run.retry())
                elif not row.group.startswith("thread:") and RunDetail.of(row).questions:
                    nursery.start_soon(attend, row, answer)
                else:
                    continue
                busy.add(row.id)


STORIES_OF_RUNS = [one_run] * 12 + [runs_with_one_key, failing_run, forked_run, start_or_send]
STORIES_OF_RUNS += [graph_thread] + [impatient_senders] * 2
STORIES = STORIES_OF_RUNS + [conversation] * 2 + [busy_tenants]
