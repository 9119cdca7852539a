"""A process of callers, who order and chat until it is told to stop, and often leave early.

They call from trio, from blocking threads, and from asyncio loops that come and go. Each records
what it tries before it does so, and what was acknowledged afterwards.
"""

import asyncio
import contextlib
import functools
import itertools
import os
import random
import signal
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import anyio
import trio
from catalogue import new_item

import tercet
from tests.fleet.chaos import shop
from tests.fleet.chaos.ledger import record

#: What a call may raise because of a trouble, or of another caller on its thread.
_REFUSALS = tercet.StoreError, tercet.RunBusy, tercet.RunCancelled
#: A run is held, with the second of these, from a new caller's message until a new worker is up.
_TEMPORARY = tercet.StoreError, tercet.NondeterminismError
_stopping = threading.Event()
_numbers = itertools.count()


def _new_name():
    return f"{os.getpid()}-{next(_numbers)}"


def _record_surprise():
    record("surprise", text=traceback.format_exc()[-2500:])


# Orders.


def _insist(call, *args, **kwargs):
    while True:
        with contextlib.suppress(*_TEMPORARY):
            return call(*args, **kwargs)
        time.sleep(0.2)


def _record_end(run):
    try:
        receipts, items = run.result()
    except tercet.DeadlineExceeded:
        record("order expired", order=run.id)
    except _TEMPORARY:
        raise
    except Exception:
        _record_surprise()
    else:
        record("order completed", order=run.id, receipts=receipts, items=items)


def place_order(client):
    name, is_abandoned = f"order-{_new_name()}", random.random() < 0.1
    options = {
        "priority": random.randint(-1, 1),
        "durability": random.choice(["sync", "sync", "sync", "async"]),
        "deadline": random.uniform(0, 2) if is_abandoned else None,
    }
    extra = random.randrange(len(shop.EXTRAS))
    run = _insist(client.start, shop.order, extra, run_id=name, **options)
    record("order started", order=name, is_abandoned=is_abandoned)
    if not is_abandoned:
        for number in range(3):
            item = new_item(number)
            if number % 2:
                for _ in range(2):
                    _insist(run.send, shop.items, item, message_id=str(number))
            else:
                # With no id, the store alone must keep a send that it retries from counting twice.
                try:
                    run.send(shop.items, item)
                except tercet.StoreError:
                    continue
            record("item sent", order=name, item=vars(item))
            time.sleep(random.uniform(0, 0.3))
        _insist(run.close, shop.items)
    _insist(_record_end, run)


# Chats.


def _thread():
    """Callers on every loop and in every process meet on a few threads at a time."""
    return f"chat-{time.monotonic() // 10:.0f}-{random.randrange(4)}"


@contextlib.contextmanager
def _saying():
    """Gives the arguments of a call, and a function to tell when its input is acknowledged."""
    message = _new_name()
    # On a thread of its own, no new input drops what a caller has left.
    thread = random.choice([_thread(), f"chat-of-{message}"])
    record("said", thread=thread, message=message)

    def heard(result=None):
        record("heard", thread=thread, message=message, is_answered=result is not None)

    with contextlib.suppress(*_REFUSALS):
        yield ({"log": [message]}, {"thread_id": thread}), heard


@contextlib.contextmanager
def _continuing(thread):
    call = _new_name()
    record("continuing", thread=thread, call=call)
    try:
        with contextlib.suppress(*_REFUSALS):
            yield None, {"thread_id": thread}
    finally:
        record("continued", call=call)


def chat_blocking(app):
    with _saying() as (arguments, heard):
        if random.random() < 0.5:
            heard(app.invoke(*arguments, on_busy="enqueue"))
            return
        chunks = app.stream(*arguments, stream_mode=["custom", "updates"], on_busy="enqueue")
        with contextlib.closing(chunks):
            for _ in itertools.islice(chunks, random.randint(1, 5)):
                heard()


async def chat(app):
    with anyio.move_on_after(random.choice([0.2, 1, 2, 60]) * random.random()) as patience:
        if random.random() < 0.15:
            if (await app.aget_state({"thread_id": (thread := _thread())})).next:
                with _continuing(thread) as arguments:
                    await app.ainvoke(*arguments)
            return
        with _saying() as (arguments, heard):
            match random.choice(["invoke", "stream", "stream", "start"]):
                case "invoke":
                    heard(await app.ainvoke(*arguments, on_busy="enqueue"))
                case "start":
                    await app.astart(*arguments, on_busy="enqueue")
                    heard()
                case "stream":
                    modes = {"stream_mode": ["custom", "updates"], "on_busy": "enqueue"}
                    async with app.astream(*arguments, **modes) as chunks:
                        async for _, chunk in chunks:
                            heard()
                            if random.random() < (0.7 if chunk == "look_up" else 0.1):
                                break
    if patience.cancelled_caught:
        record("caller left")


def chat_on_a_short_loop(app, backend):
    """The loop ends with whatever is under way. At times it has been a worker for orders too."""

    async def main():
        is_worker = backend == "asyncio" and random.random() < 0.5
        opening = tercet.open_engine(None, [shop.order, app], grace=0)
        async with opening if is_worker else contextlib.nullcontext() as engine:
            try:
                if engine:
                    run = await engine.start(shop.order, random.randrange(len(shop.EXTRAS)))
                    record("order started", order=run.id, is_abandoned=False)
                    await run.close(shop.items)
                for _ in range(2):
                    await chat(app)
                    await anyio.sleep(random.uniform(0, 0.5))
            finally:
                shop.closing.add(threading.current_thread())

    with contextlib.suppress(tercet.StoreError):
        asyncio.run(main()) if backend == "asyncio" else trio.run(main)
    shop.closing.discard(threading.current_thread())


# The process.


def _keep_calling(call, *args):
    while not _stopping.wait(random.uniform(0, 0.5)):
        try:
            call(*args)
        except BaseException:
            _record_surprise()


def main():
    signal.signal(signal.SIGTERM, lambda *_: _stopping.set())
    app = shop.chat()
    with tercet.connect() as client:
        callers = [(place_order, client)] * 6 + [(chat_blocking, app)]
        callers += [(chat_on_a_short_loop, app, backend) for backend in ("asyncio", "trio")]
        threads = [threading.Thread(target=_keep_calling, args=each) for each in callers]
        for thread in threads:
            thread.start()
        record("ready")
        for thread in threads:
            # A signal that another thread takes would not end a wait that has no timeout.
            while thread.is_alive():
                thread.join(0.2)
    # An engine that closes with no grace leaves `def` tasks at work, and exiting would be a crash.
    for thread in threading.enumerate():
        if thread.name == "tercet lease keeper":
            thread.join()


def _finish_chat(client, app, thread):
    while client.count(key=f"thread:{thread.id}", status="live"):
        with _continuing(thread.id) as arguments:
            app.invoke(*arguments)
        time.sleep(0.1)
    for line in app.get_state({"thread_id": thread.id}).values.get("log", []):
        record("chat stored", line=line)


def finish():
    """Finish what callers have left, and record all that the store has in the end."""
    app = shop.chat()
    with tercet.connect() as client:
        orders = client.list(workflow=shop.order.name, limit=10**6)
        for run in client.list(workflow=shop.order.name, status="live", limit=10**6):
            if run.deadline is None:
                with contextlib.suppress(tercet.RunFinished):
                    run.close(shop.items)
        for run in orders:
            _insist(_record_end, run)
            record("order stored", order=run.id, attributes=client.get(run.id).attributes)
        # A long test leaves hundreds of turns, and each takes about a second.
        with ThreadPoolExecutor(12) as pool:
            finish_chat = functools.partial(_finish_chat, client, app)
            list(pool.map(finish_chat, app.list_threads(limit=10**6)))
