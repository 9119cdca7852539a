"""Submitting to Dask, and talking to the work over Dask's events and `Client.run`.

Everything that touches a client happens on the client's loop, so a blocking client and an
asynchronous one are used alike.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
import queue
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import attrs
import distributed

from tercet._dsl.bridge import call_in_thread
from tercet._engine.executors.dask_client import client_of
from tercet._engine.executors.remote_side import ControlMessage, Hear, RemoteCall, Say
from tercet._journal import codec

#: Seconds between checks that the engine is still there. "go" and "stop" arrive at once, but when a
#: client dies Dask only marks its tasks as cancelled, and tells nothing to the code in them.
_LOST_CHECK_INTERVAL = 0.05

#: On a Dask worker: where the control messages for each piece of work arrive.
_controls: dict[str, queue.SimpleQueue[ControlMessage]] = {}
#: In an engine's process: who hears from each piece of work that a client has under way.
_listeners: weakref.WeakKeyDictionary[Any, dict[str, Hear]] = weakref.WeakKeyDictionary()
#: The connection on which each client subscribed. One that reconnects does not subscribe again.
_subscribed: weakref.WeakKeyDictionary[Any, object] = weakref.WeakKeyDictionary()


class DaskTransport:
    def __init__(self, topic: str, key: str) -> None:
        self._topic = topic
        self._key = key

    def open(self) -> bool:
        self._worker: Any = distributed.get_worker()
        self._controls = _controls[self._key] = queue.SimpleQueue()
        return True

    def send(self, text: str) -> None:
        self._worker.log_event(self._topic, [self._worker.address, text])

    def listen(self, timeout: float) -> ControlMessage | None:
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            with contextlib.suppress(queue.Empty):
                return self._controls.get(timeout=_LOST_CHECK_INTERVAL)
            task = self._worker.state.tasks.get(self._key)
            if task is None or task.state == "cancelled":
                return "lost"
        return None

    async def receive(self) -> ControlMessage:
        # If this is cancelled, the work is ending, and `close` frees the thread.
        return await call_in_thread(lambda: self.listen(math.inf)) or "lost"

    def close(self) -> None:
        _controls.pop(self._key, None)
        self._controls.put("lost")


def _deliver(key: str, control: ControlMessage) -> None:
    if (controls := _controls.get(key)) is not None:
        controls.put(control)


def make_way() -> None:
    """If this thread is a Dask worker's, give up its place: the work that it awaits may need it."""
    with contextlib.suppress(ValueError, KeyError):
        distributed.secede()  # type: ignore[no-untyped-call]


def submit(executor: Any, remote_call: RemoteCall, hear: Hear) -> Future[str]:
    """`hear` is called on the client's thread."""
    client, options = client_of(executor)
    if client.status != "running":
        raise RuntimeError(f"the Dask client is {client.status}")
    call = _call(client, options, remote_call, hear)
    return asyncio.run_coroutine_threadsafe(call, client.loop.asyncio_loop)


async def _call(client: Any, options: dict[str, Any], remote_call: RemoteCall, hear: Hear) -> str:
    key, topic = remote_call.key, f"tercet-{client.id}"
    if client not in _subscribed or _subscribed[client] is not client.scheduler_comm:
        _subscribed[client] = client.scheduler_comm
        client.subscribe_topic(topic, _dispatcher(weakref.ref(client)))
    _listeners.setdefault(client, {})[key] = hear
    try:
        work = attrs.evolve(remote_call, transport=DaskTransport(topic, key))
        future = client.submit(work, key=key, **{**options, "pure": False})
        try:
            outcome: str = await future
        finally:
            future.release()
    except BaseException:
        del _listeners[client][key]
        raise
    # The last events may come after the result.
    asyncio.get_running_loop().call_later(10, _listeners[client].pop, key)
    return outcome


def _dispatcher(owner: Callable[[], Any]) -> Callable[[Any], None]:
    def dispatch(event: Any) -> None:
        _, (address, text) = event
        client, message = owner(), codec.from_text(text)
        say = _speaker(client, address, message[0])
        if hear := _listeners[client].get(message[0]):
            hear(message, say)
        elif message[1] is None:
            say("stop")

    return dispatch


def _speaker(client: Any, address: str, key: str) -> Say:
    loop = asyncio.get_running_loop()

    async def deliver(control: ControlMessage) -> None:
        # If the worker has died, Dask runs the work elsewhere, and it says hello again.
        with contextlib.suppress(Exception):
            await client.run(_deliver, key, control, workers=[address])

    def say(control: ControlMessage) -> None:
        if not loop.is_closed():
            asyncio.run_coroutine_threadsafe(deliver(control), loop)

    return say
