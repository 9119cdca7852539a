"""Talking to executors on this machine, over a Unix socket in a private folder."""

from __future__ import annotations

import contextlib
import contextvars
import multiprocessing
import os
import selectors
import signal
import socket
import tempfile
from typing import Any

import anyio

from tercet._dsl.loop import Loop
from tercet._engine.executors.remote_side import ControlMessage, Hear
from tercet._journal import codec

_BYTES: dict[ControlMessage, bytes] = {"go": b"g", "stop": b"s", "lost": b""}
_CONTROLS = {byte: control for control, byte in _BYTES.items()}


class SocketTransport:
    def __init__(self, path: str, is_near: bool = False) -> None:
        """Unless the executor `is_near`, a missing socket is taken to be on another machine."""
        self._path = path
        self._is_near = is_near
        self._is_lost = False

    def open(self) -> bool:
        if multiprocessing.parent_process() is not None:
            # A forked process inherits the wake-up socket of its parent's event loop.
            with contextlib.suppress(ValueError):
                signal.set_wakeup_fd(-1)
        if not (self._is_near or os.path.exists(self._path)):
            return False
        self._socket = socket.socket(socket.AF_UNIX)
        self._selector = selectors.PollSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)
        with contextlib.suppress(OSError):
            self._socket.connect(self._path)
        return True

    def send(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._socket.sendall(f"{text}\n".encode())

    def listen(self, timeout: float) -> ControlMessage | None:
        try:
            return _CONTROLS[self._socket.recv(1)] if self._selector.select(timeout) else None
        except OSError:
            return "lost"

    async def receive(self) -> ControlMessage:
        if self._is_lost:
            await anyio.sleep_forever()
        while (control := self.listen(0)) is None:
            await anyio.wait_readable(self._socket)
        self._is_lost = control == "lost"
        return control

    def close(self) -> None:
        self._socket.close()


class SocketListener:
    """The engine's end. It lasts as long as the engine."""

    def __init__(self, loop: Loop, hear: Hear) -> None:
        self._loop = loop
        self._hear = hear
        self._folder = tempfile.TemporaryDirectory(prefix="tercet-")
        self.path = os.path.join(self._folder.name, "socket")
        self._listener = socket.create_server(self.path, family=socket.AF_UNIX, backlog=1024)
        self._listener.setblocking(False)
        # Not in the context of the task that happens to come first.
        contextvars.Context().run(loop.group.start_soon, self._accept)

    async def _accept(self) -> None:
        with self._folder, self._listener:
            while True:
                await anyio.wait_readable(self._listener)
                with contextlib.suppress(BlockingIOError, ConnectionError):
                    self._loop.group.start_soon(self._serve, self._listener.accept()[0])

    async def _serve(self, connection: socket.socket) -> None:
        def say(control: ControlMessage) -> Any:
            with contextlib.suppress(OSError):
                connection.send(_BYTES[control])

        pending = bytearray()
        with connection, contextlib.suppress(ConnectionError):
            while True:
                await anyio.wait_readable(connection)
                if not (data := connection.recv(1 << 16)):
                    return
                pending += data
                if b"\n" in data:
                    *lines, pending = pending.split(b"\n")
                    for line in lines:
                        self._hear(codec.from_text(line.decode()), say)
