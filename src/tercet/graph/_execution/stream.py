"""Streams: chunks go by reference from a running graph to its caller.

The graph runs in a task of its own, because a generator cannot hold a nursery open. It starts no
node until the caller has dealt with the chunks so far, so leaving the loop stops it there. A turn
that was begun with `start` also stores its chunks, as emits of its run, for anyone to read.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import functools
import sys
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, MutableMapping, Sequence
from typing import Any, Protocol, Self, get_args

from tercet._dsl.bridge import BlockingCall, LoopCall, SideLoop, call_blocking, start_detached
from tercet._dsl.concurrency import reraise, shielded
from tercet._dsl.context import BRIDGE, CURRENT, Context, Emit, WorkflowContext
from tercet._dsl.loop import Loop
from tercet._dsl.options import Backend
from tercet._dsl.primitives import LoopEvent
from tercet._dsl.signatures import dump
from tercet._engine.extension import attempt_is_for_a_body, attempt_paused
from tercet._errors import InvalidArgument, RunCancelled
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet.graph._execution.idle import register_wait, watched_branches
from tercet.graph._stream_types import StreamMode
from tercet.graph._types import nearest

RETRACTION = "retraction"
MODES = get_args(StreamMode)
#: These may be shown before the journal is on disk. The others report results.
_EARLY = ("custom", "messages", "tools", RETRACTION)
#: Seconds after which a stream whose reader has not asked for the next chunk is suspended. Another
#: call can then have its thread.
PATIENCE = 0.5
#: The key that marks an emit as a stored chunk: its mode, its namespace and its data.
CHUNK = "__chunk__"


def checked_modes(mode: str | Sequence[str]) -> list[str]:
    modes = [mode] if isinstance(mode, str) else list(mode)
    for each in modes:
        if each not in MODES:
            raise InvalidArgument(
                f"tercet does not support the stream mode {each!r}. {nearest(each, MODES)}"
            )
    return modes


class Attended(Protocol):
    """A `Series`, which tells other callers when a stream is suspended."""

    def set_suspended(self, suspended: bool) -> None: ...

    def call_later(self, callback: Callable[[], object], seconds: float) -> None: ...


class StreamListener:
    def __init__(
        self, mode: str | Sequence[str], subgraphs: bool, stored: str | Sequence[str] = ()
    ) -> None:
        """A reader gets the chunks of `mode`. Those of `stored` modes go to the run's stream."""
        self._modes = checked_modes(mode)
        self.stored = set(checked_modes(stored))
        self._subgraphs = subgraphs
        #: Each has its namespace, its mode, its data, and the context that it belongs to.
        self._chunks = collections.deque[tuple[tuple[str, ...], str, Any, object]]()
        #: If a task reads this stream: its `TaskContext.relay_for`.
        self.on_read: Callable[[object, Callable[[], bool]], None] | None = None
        #: Waits until what has happened so far is as durable as the call promised.
        self.flushed: Callable[[], Awaitable[None]] | None = None
        #: The ids of the interrupts that the outermost graph has reported.
        self.reported: set[str] = set()
        #: The caller holds an answer for the next interrupt, so that one is not reported.
        self.has_answer = False
        #: Whether the caller has stopped reading.
        self.abandoned = False
        self._is_exhausted = False
        self._loop: Loop | None = None
        self._ended = self._has_left = False
        #: Whether its reader is the caller of a thread, and so not one of the run's own nodes.
        self._is_threads = False
        #: The ids of the messages that the `messages` mode has shown.
        self.messages: set[str] = set()
        #: Set while the caller waits for a chunk, and while nodes wait for the caller.
        self._chunk_wanted: LoopEvent | None = None
        self._reader_ready: LoopEvent | None = None
        #: Tells the engine that a node which reads this stream has stopped waiting for a chunk.
        self._end_wait: Callable[[], object] = tuple
        #: Who to tell of a suspended stream, and since when the reader has had its last chunk.
        self._attended: Attended | None = None
        self._away_since: float | None = None
        self._is_suspended = False
        #: By attempt, the chunks that it has written, if the reader wants retractions.
        self._written: MutableMapping[Any, list[Any]] = (
            weakref.WeakKeyDictionary() if self._modes else {}
        )
        #: If a node is reading this stream: the listener of that node's graph, which hears these
        #: chunks as a subgraph's, and the namespace to put in front.
        self.outer: tuple[StreamListener, tuple[str, ...]] | None = None
        #: If that node has called a graph on another thread: its context, whose run stores chunks.
        self.outer_context: Context | None = None
        #: Stops the graph, and has the stream raise an error.
        self._stop: Callable[[Exception], object] = id

    def __bool__(self) -> bool:
        """Whether it wants any chunks."""
        return bool(self._modes or self.stored or self.outer)

    @property
    def has_reader(self) -> bool:
        return self._loop is not None

    def is_being_read(self) -> bool:
        return not (self.abandoned or self._is_exhausted)

    def store_too(self, modes: Sequence[str]) -> None:
        self.stored.update(modes)

    def wants(self, mode: str, namespace: tuple[str, ...]) -> bool:
        if self.outer is not None and self.outer[0].wants(mode, self.outer[1] + namespace):
            return True
        return mode in self.stored or self._is_read(mode, namespace)

    def _is_read(self, mode: str, namespace: tuple[str, ...]) -> bool:
        return mode in self._modes and (self._subgraphs or not namespace)

    def put(
        self, namespace: tuple[str, ...], mode: str, data: Any, attempt: Context | None = None
    ) -> None:
        """From any thread, and from inside a machine, where the loop's own calls would not work.

        `attempt` stands in for `CURRENT` in a thread that lacks the node's context variables.
        """
        context = CURRENT.get() or attempt
        if self.outer is not None:
            outer, prefix = self.outer
            writer = self.outer_context or context
            if self.outer_context is not None and isinstance(context, WorkflowContext):
                # One run's workflow code cannot add to another run's stream.
                writer = None
            token = CURRENT.set(writer)
            try:
                outer.put(prefix + namespace, mode, data)
            finally:
                CURRENT.reset(token)
            if mode == "messages" and outer.wants(mode, prefix + namespace):
                outer.messages.add(getattr(data[0], "id", ""))
        if mode in self.stored and context is not None:
            chunk = dump(data, Any, f"a chunk of the {mode!r} stream", context.shared.secrecy)
            context.notify(Emit({CHUNK: [mode, list(namespace), chunk]}))
        if self._is_read(mode, namespace):
            self._show(namespace, mode, data, context)

    def emitted(self, data: Json) -> None:
        """A task has called `tercet.emit`."""
        if self._is_read("custom", ()) and not (type(data) is dict and CHUNK in data):
            self._show((), "custom", codec.load(data), CURRENT.get())

    def retract(self, attempt: Any) -> None:
        """Take back what the attempt that had this `CURRENT` context wrote."""
        if chunks := self._written.pop(attempt, None):
            self._show((), RETRACTION, chunks, None)

    def _show(self, namespace: tuple[str, ...], mode: str, data: Any, attempt: object) -> None:
        if (author := getattr(attempt, "author", None)) is not None:
            attempt = author()
        self._chunks.append((namespace, mode, data, attempt))
        if attempt is not None and mode in ("custom", "messages") and RETRACTION in self._modes:
            self._written.setdefault(attempt, []).append(data)
        chunk_wanted, self._chunk_wanted = self._chunk_wanted, None
        if chunk_wanted is not None and self._loop is not None:
            self._end_wait()
            self._loop.call_soon(chunk_wanted.set)

    @property
    def is_behind(self) -> bool:
        return self._loop is not None and self._chunk_wanted is None

    async def caught_up(self) -> None:
        assert self._loop is not None
        if not (self.is_behind and self._loop.is_here):
            return
        if self._reader_ready is None:
            self._reader_ready = self._loop.library.Event()
        with attempt_paused():
            if not self._has_left:
                await self._reader_ready.wait()
            # The node never starts if the reader has left, unless a `def` node has to finish.
            if self._has_left and not (self._is_threads and attempt_is_for_a_body()):
                await self._loop.library.sleep_forever()

    def leave(self) -> None:
        """The reader will take no more chunks."""
        self._has_left = True
        if self._reader_ready is not None:
            self._reader_ready.set()

    def open(self, stop: Callable[[Exception], object]) -> Loop:
        self._loop, self._stop = Loop(), stop
        self.done = self._loop.library.Event()
        return self._loop

    def report_to(self, attended: Attended) -> None:
        self._attended, self._is_threads = attended if self.has_reader else None, True

    def _check_reader(self) -> None:
        if self._away_since is None or self._attended is None or self._loop is None:
            return
        if (left := self._away_since + PATIENCE - self._loop.time()) > 0:
            self._attended.call_later(self._check_reader, left)
        else:
            self._is_suspended = True
            self._attended.set_suspended(True)

    def displace(self) -> None:
        """Another call is to continue the thread, since this stream is suspended."""
        self._stop(
            RunCancelled(
                "This stream has ended early. Nobody was reading it, so another call has taken "
                "over its thread."
            )
        )

    async def wait_if_abandoned(self) -> None:
        if self.abandoned and self._loop is not None and self._loop.is_here:
            await self.done.wait()

    def end(self) -> None:
        self._ended, self._attended, self._stop = True, None, id
        self.done.set()
        if self._chunk_wanted is not None:
            self._chunk_wanted.set()

    async def get(self) -> tuple[tuple[str, ...], str, Any]:
        assert self._loop is not None
        self._away_since = None
        if self._is_suspended and self._attended is not None:
            self._is_suspended = False
            self._attended.set_suspended(False)
        while not self._chunks:
            if self._ended:
                self._is_exhausted = True
                raise StopAsyncIteration
            chunk_wanted = self._chunk_wanted = self._loop.library.Event()
            # Another thread may have put one just before it could see the event.
            if not self._chunks:
                reader_ready, self._reader_ready = self._reader_ready, None
                if reader_ready is not None:
                    reader_ready.set()
                self._end_wait = register_wait()
                try:
                    await chunk_wanted.wait()
                finally:
                    self._end_wait()
            self._chunk_wanted = None
        if self.flushed is not None and self._chunks[0][1] not in _EARLY:
            await self.flushed()
        self._away_since = self._loop.time()
        self._check_reader()
        namespace, mode, data, author = self._chunks.popleft()
        if self.on_read is not None:
            self.on_read(author, self.is_being_read)
        return namespace, mode, data


class _Producer:
    """The task that runs the graph.

    It does not refer to the `GraphStream`, so a stream that is dropped can be garbage collected.
    """

    def __init__(self, listener: StreamListener, run: Callable[[], Awaitable[object]]) -> None:
        self.loop = listener.open(self._fail)
        self.scope = self.loop.library.CancelScope()
        self.error: BaseException | None = None
        self._listener = listener
        start_detached(functools.partial(self._run, listener, run), contextvars.copy_context())

    def _fail(self, error: Exception) -> None:
        self.error = error
        self.cancel()

    def cancel(self) -> None:
        self.scope.cancel()
        self._listener.leave()

    async def _run(self, listener: StreamListener, run: Callable[[], Awaitable[object]]) -> None:
        branches, task = watched_branches(), self.loop.current_task()
        branches.add(task)
        try:
            with self.scope:
                await run()
        except BaseException as error:
            self.error = error
            if isinstance(error, self.loop.cancelled):
                raise
        finally:
            branches.discard(task)
            listener.end()


class GraphStream:
    """What `astream` returns. `aclose`, `async with` or dropping it stops the graph."""

    def __init__(
        self,
        listener: StreamListener,
        run: Callable[[], Awaitable[object]],
        present: Callable[[tuple[str, ...], str, Any], list[Any]] = lambda _, __, data: [data],
    ) -> None:
        """`present` gives what to yield for a chunk, in a list that is empty to skip it."""
        self._listener, self._present = listener, present
        self._run = run
        self._producer: _Producer | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if self._listener.abandoned:
            raise StopAsyncIteration
        producer = self._producer = self._producer or _Producer(self._listener, self._run)
        try:
            while not (items := self._present(*await self._listener.get())):
                pass
            return items[0]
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
            self._producer.cancel()
            with shielded():
                await self._listener.done.wait()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    def _abandon(self) -> None:
        self._listener.abandoned = True
        if self._producer is not None:
            self._producer.loop.call_soon(self._producer.cancel)

    __del__ = _abandon


@contextlib.contextmanager
def own_loop(backend: Backend) -> Iterator[Loop]:
    """A loop in another thread, for one blocking stream."""
    side = SideLoop(backend)
    try:
        yield side.loop
    finally:
        side.close()
        if not (side.loop.is_here or sys.is_finalizing()):
            side.join()


def blocking(
    stream: GraphStream | AsyncGenerator[Any, None],
    opening: contextlib.AbstractContextManager[Loop],
) -> Iterator[Any]:
    """The same chunks for a `for` loop. In a node's thread, they come from the node's own loop."""
    end = object()

    async def following() -> Any:
        return await anext(stream, end)

    with contextlib.ExitStack() as stack:
        if (call := BRIDGE.get()) is not None:
            stack.callback(call, stream.aclose)
        else:
            loop = stack.enter_context(opening)
            call = functools.partial(call_blocking, loop)
            stack.callback(_close, stream, loop)
        while (chunk := call(following)) is not end:
            yield chunk


def _close(stream: GraphStream | AsyncGenerator[Any, None], loop: Loop) -> None:
    # The garbage collector may close a generator in any thread, and even as the process exits.
    if loop.is_here or sys.is_finalizing():
        LoopCall(loop, stream.aclose, tuple)
    else:
        BlockingCall(loop, stream.aclose).wait()
