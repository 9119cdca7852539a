"""Streams: chunks go by reference from a running graph to its caller, and are never stored.

The graph runs in a task of its own, because a generator cannot hold a nursery open. It starts no
node until the caller has dealt with the chunks so far, so leaving the loop stops it there.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Self

import trio

from tercet._dsl.concurrency import reraise, shielded
from tercet._dsl.context import BRIDGE
from tercet._dsl.options import Backend
from tercet._dsl.primitives import Event
from tercet._engine.extension import Loop, SideLoop, attempt_paused
from tercet._errors import InvalidArgument
from tercet.graph._types import nearest

MODES = ("values", "updates", "custom", "messages", "tasks")
#: These may be shown before the journal is on disk. The others report results.
_EARLY = ("custom", "messages")


class Listener:
    def __init__(self, mode: str | Sequence[str], subgraphs: bool) -> None:
        self._tagged = not isinstance(mode, str)
        self._modes = [mode] if isinstance(mode, str) else list(mode)
        for each in self._modes:
            if each not in MODES:
                raise InvalidArgument(
                    f"tercet does not support the stream mode {each!r}. {nearest(each, MODES)}"
                )
        self._subgraphs = subgraphs
        self._chunks: collections.deque[tuple[tuple[str, ...], str, Any]] = collections.deque()
        #: Waits until what has happened so far is as durable as the call promised.
        self.flushed: Callable[[], Awaitable[None]] | None = None
        #: The ids of the interrupts that the outermost graph has reported.
        self.reported: set[str] = set()
        #: The caller holds an answer for the next interrupt, so that one is not reported.
        self.has_answer = False
        #: Whether the caller has stopped reading.
        self.abandoned = False
        self._loop: Loop | None = None
        self._ended = False
        #: The ids of the messages that the `messages` mode has shown.
        self.messages: set[str] = set()
        #: Set while the caller waits for a chunk, and while nodes wait for the caller.
        self._chunk_wanted: Event | None = None
        self._reader_ready: Event | None = None

    def wants(self, mode: str, namespace: tuple[str, ...]) -> bool:
        return mode in self._modes and (self._subgraphs or not namespace)

    def put(self, namespace: tuple[str, ...], mode: str, data: Any) -> None:
        """From any thread, and from inside a machine, where the loop's own calls would not work."""
        self._chunks.append((namespace, mode, data))
        chunk_wanted, self._chunk_wanted = self._chunk_wanted, None
        if chunk_wanted is not None and self._loop is not None:
            self._loop.call_soon(chunk_wanted.set)

    @property
    def is_behind(self) -> bool:
        return self._chunk_wanted is None

    async def caught_up(self) -> None:
        assert self._loop is not None
        if self.is_behind and self._loop.is_here:
            if self._reader_ready is None:
                self._reader_ready = self._loop.library.Event()
            # The node has not started, and never will if the caller stops reading.
            with attempt_paused():
                await self._reader_ready.wait()

    def open(self) -> Loop:
        self._loop = Loop()
        return self._loop

    def end(self) -> None:
        self._ended = True
        if self._chunk_wanted is not None:
            self._chunk_wanted.set()

    async def get(self) -> Any:
        assert self._loop is not None
        while not self._chunks:
            if self._ended:
                raise StopAsyncIteration
            chunk_wanted = self._chunk_wanted = self._loop.library.Event()
            # Another thread may have put one just before it could see the event.
            if not self._chunks:
                reader_ready, self._reader_ready = self._reader_ready, None
                if reader_ready is not None:
                    reader_ready.set()
                await chunk_wanted.wait()
            self._chunk_wanted = None
        if self.flushed is not None and self._chunks[0][1] not in _EARLY:
            await self.flushed()
        namespace, mode, data = self._chunks.popleft()
        if self._subgraphs:
            return (namespace, mode, data) if self._tagged else (namespace, data)
        return (mode, data) if self._tagged else data


class _Producer:
    """The task that runs the graph.

    It does not refer to the `Stream`, so a stream that is dropped can be garbage collected.
    """

    def __init__(self, listener: Listener, run: Callable[[], Awaitable[object]]) -> None:
        self.loop = listener.open()
        self.scope = self.loop.library.CancelScope()
        self.done = self.loop.library.Event()
        self.error: BaseException | None = None
        if self.loop.backend == "trio":
            context = contextvars.copy_context()
            trio.lowlevel.spawn_system_task(self._run, listener, run, context=context)
        else:
            import asyncio

            task = asyncio.ensure_future(self._run(listener, run))
            _tasks.add(task)
            task.add_done_callback(_tasks.discard)

    async def _run(self, listener: Listener, run: Callable[[], Awaitable[object]]) -> None:
        try:
            with self.scope:
                await run()
        except BaseException as error:
            self.error = error
            if isinstance(error, self.loop.cancelled):
                raise
        finally:
            listener.end()
            self.done.set()


#: asyncio holds its tasks only weakly.
_tasks: set[Any] = set()


class Stream:
    """What `astream` returns. `aclose`, `async with` or dropping it stops the graph."""

    def __init__(self, listener: Listener, run: Callable[[], Awaitable[object]]) -> None:
        self._listener = listener
        self._run = run
        self._producer: _Producer | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if self._listener.abandoned:
            raise StopAsyncIteration
        producer = self._producer = self._producer or _Producer(self._listener, self._run)
        try:
            return await self._listener.get()
        except StopAsyncIteration:
            error, producer.error = producer.error, None
            if error is None:
                raise
        except BaseException:
            await self.aclose()
            raise
        reraise(error)

    async def aclose(self) -> None:
        self._listener.abandoned = True
        if self._producer is not None:
            self._producer.scope.cancel()
            with shielded():
                await self._producer.done.wait()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    def __del__(self) -> None:
        self._listener.abandoned = True
        if self._producer is not None:
            self._producer.loop.call_soon(self._producer.scope.cancel)


def blocking(stream: Stream, backend: Backend) -> Iterator[Any]:
    """The same chunks for a `for` loop. In a node's thread, they come from the node's own loop."""
    with contextlib.ExitStack() as stack:
        call = BRIDGE.get()
        if call is None:
            side = SideLoop(backend)
            stack.callback(side.join)
            stack.callback(side.close)
            call = side.call
        stack.callback(call, stream.aclose)
        end = object()

        async def following() -> Any:
            return await anext(stream, end)

        while (chunk := call(following)) is not end:
            yield chunk
