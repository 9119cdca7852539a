"""The executor's end of a piece of work, and its connection to the engine that sent it.

The work says hello and begins only when the engine says "go". So the engine knows exactly what has
begun, and can refuse work that was cancelled meanwhile or that the executor repeats. Emitted values
go over the connection as they come. Without a connection, they go with the outcome.
"""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeAlias

import anyio
import attrs

from tercet._engine.executors.pickling import unpack
from tercet._journal import codec
from tercet._journal.codec import Json

#: "lost" means that the engine has gone without sending either of the others.
ControlMessage: TypeAlias = Literal["go", "stop", "lost"]
Say: TypeAlias = Callable[[ControlMessage], object]
#: How the engine hears a message, along with how it may answer.
Hear: TypeAlias = Callable[[Json, Say], object]

#: How long work waits for "go" from an engine that is silent and yet has not gone.
_PATIENCE = 120.0


class Transport(Protocol):
    """Made in the engine's process, and opened in the executor's."""

    def open(self) -> bool:
        """False if the engine cannot be reached from here."""

    def send(self, text: str) -> None: ...

    def listen(self, timeout: float) -> ControlMessage | None:
        """Block until the next message, or return None once `timeout` has passed."""

    async def receive(self) -> ControlMessage:
        """Wait for the next message."""

    def close(self) -> None: ...


class EngineConnection:
    def __init__(self, key: str, transport: Transport | None) -> None:
        self.sent = 0
        self.unsent: list[Json] = []
        self._key = key
        self._transport = transport
        self._lock = threading.Lock()

    def may_begin(self) -> bool:
        if self._transport is None:
            return True
        self._transport.send(codec.to_text([self._key, None]))
        return self._transport.listen(_PATIENCE) == "go"

    async def receive(self) -> ControlMessage:
        """Wait for the engine's next message. Without a connection, none ever comes."""
        if self._transport is None:
            await anyio.sleep_forever()
        assert self._transport is not None
        return await self._transport.receive()

    def emit(self, value: Json) -> None:
        """From any thread."""
        with self._lock:
            if self._transport is None:
                self.unsent.append(value)
            else:
                self.sent += 1
                self._transport.send(codec.to_text([self._key, [value]]))


@attrs.frozen
class RemoteCall:
    """What the executor calls. `work` is given an `EngineConnection` and the unpickled values."""

    key: str
    work: Callable[..., tuple[str, Json]]
    pickled: list[bytes] = attrs.field(repr=False)
    transport: Any = None

    def __call__(self) -> str:
        transport = self.transport if self.transport is not None and self.transport.open() else None
        connection = EngineConnection(self.key, transport)
        with contextlib.closing(transport) if transport else contextlib.nullcontext():
            kind, data = "stopped", None
            try:
                if connection.may_begin():
                    contents = unpack(self.pickled)
                    kind, data = contextvars.copy_context().run(self.work, connection, *contents)
            except (Exception, SystemExit, BaseExceptionGroup) as error:
                kind, data = "raised", codec.dump_error(error)
        return codec.to_text([kind, data, connection.sent, connection.unsent])
