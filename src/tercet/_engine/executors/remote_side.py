"""The executor's end of a piece of work, and its tether to the engine that sent it.

The work says hello and begins only when the engine says "go". So the engine knows exactly what has
begun, and can refuse work that was cancelled meanwhile or that the executor repeats. Emitted values
go up the tether as they come; where there is none, they go with the outcome.
"""

from __future__ import annotations

import contextlib
import contextvars
import threading
import time
from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeAlias

import attrs

from tercet._engine.executors.pickling import unpack
from tercet._journal import codec
from tercet._journal.codec import Json

#: "lost" means that the engine has gone without a word.
Word: TypeAlias = Literal["go", "stop", "lost"]
Say: TypeAlias = Callable[[Word], object]
#: How the engine hears a message, along with how it may answer.
Hear: TypeAlias = Callable[[Json, Say], None]

#: How long work waits for "go" from an engine that is silent and yet has not gone.
_PATIENCE = 120.0
#: Seconds between looks at the tether while async work is under way.
GLANCE = 0.02


class Wire(Protocol):
    """Made in the engine's process, and opened in the executor's."""

    def open(self) -> bool:
        """False if the engine cannot be reached from here."""

    def send(self, text: str) -> None: ...

    def listen(self, timeout: float) -> Word | None: ...

    def close(self) -> None: ...


class EngineConnection:
    def __init__(self, key: str, wire: Wire | None) -> None:
        self.sent = 0
        self.unsent: list[Json] = []
        self._key = key
        self._wire = wire
        self._lock = threading.Lock()

    def may_begin(self) -> bool:
        if self._wire is None:
            return True
        self._wire.send(codec.to_text([self._key, None]))
        deadline = time.monotonic() + _PATIENCE
        while (word := self._wire.listen(0.1)) is None and time.monotonic() < deadline:
            pass
        return word == "go"

    def word(self) -> Word | None:
        return None if self._wire is None else self._wire.listen(0)

    def emit(self, value: Json) -> None:
        """From any thread."""
        with self._lock:
            if self._wire is None:
                self.unsent.append(value)
            else:
                self.sent += 1
                self._wire.send(codec.to_text([self._key, [value]]))


@attrs.frozen
class Consignment:
    """What the executor calls. `work` gets a tether and what the parcel holds."""

    key: str
    work: Callable[..., tuple[str, Json]]
    parcel: list[bytes] = attrs.field(repr=False)
    wire: Any = None

    def __call__(self) -> str:
        wire = self.wire if self.wire is not None and self.wire.open() else None
        tether = EngineConnection(self.key, wire)
        with contextlib.closing(wire) if wire else contextlib.nullcontext():
            kind, data = "stopped", None
            try:
                if tether.may_begin():
                    contents = unpack(self.parcel)
                    kind, data = contextvars.copy_context().run(self.work, tether, *contents)
            except (Exception, SystemExit, BaseExceptionGroup) as error:
                kind, data = "raised", codec.dump_error(error)
        return codec.to_text([kind, data, tether.sent, tether.unsent])
