"""Turning the events of a turn's run, and of its children, back into the chunks of its graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

import attrs

from tercet._engine.extension import Event
from tercet._errors import InvalidArgument
from tercet.graph._execution.graph_runner import BREAKPOINT, INTERRUPT_ID
from tercet.graph._execution.stream import CHUNK, RETRACTION, checked_modes
from tercet.graph._threads.recovery import read_record
from tercet.graph._threads.thread import Thread
from tercet.graph._types import INTERRUPT, Interrupt

#: The modes that `start` stores by default.
STORED_MODES: Final = ("updates", "messages", "custom")


@attrs.frozen
class Chunk:
    """One item of a turn's stored stream, from `AsyncTurn.stream`.

    Attributes:
        mode: The stream mode that it belongs to, or `"retraction"`. A retraction says that an
            attempt has failed or was cut short. It takes back every earlier chunk that has the same
            `source` and a greater `number` than its own. One with no `source` says that a crash
            lost the end of a run's stream, and takes back such chunks from all of that run.
        data: What the graph's `stream` yields in that mode. For a retraction, `{"task": name}`.
        cursor: Pass it as `after` to read on from here. It is safe in a URL or a header.
        namespace: The path of the subgraph or the child run that made it.
        source: Identifies the run of a node, or the call of a task, that wrote it. None if the
            graph itself did.
        number: It grows from each chunk of one source to the next.
    """

    mode: str
    data: Any
    cursor: str
    namespace: tuple[str, ...]
    source: str | None
    number: int
    _run: str = attrs.field(default="", eq=False, repr=False)

    def takes_back(self, other: Chunk) -> bool:
        """Return whether this is a retraction of the earlier chunk `other`."""
        is_same = self.source == other.source if self.source else self._run == other._run
        return self.mode == RETRACTION != other.mode and is_same and other.number > self.number


class ChunkReader:
    def __init__(self, run_id: str, modes: str | Sequence[str] | None, subgraphs: bool) -> None:
        self._run_id, self._subgraphs = run_id, subgraphs
        self._modes = None if modes is None else {*checked_modes(modes), RETRACTION}

    async def check_modes(self, thread: Thread) -> None:
        record = await thread.series.read(read_record, thread.series.store, self._run_id)
        stored = record.get("stream", [])
        if missing := sorted((self._modes or set()) - {*stored, RETRACTION}):
            raise InvalidArgument(
                f"Turn {self._run_id!r} does not store the stream mode {missing[0]!r}. Only a turn "
                "that was begun with `start` or `astart` stores chunks, in its `stream_mode`."
            )

    def chunk_of(self, event: Event) -> Chunk | None:
        number = event.cursor
        data: Any
        namespace: tuple[str, ...] = () if event.run == self._run_id else (event.run,)
        if event.takes_back_after is not None:
            mode, data, namespace = RETRACTION, {"task": event.task}, ()
            number = event.takes_back_after
        elif event.kind == "question":
            # Every question pauses the thread, whichever subgraph or child asks it.
            mode, data, namespace = "updates", {INTERRUPT: self._interrupts(event)}, ()
        elif event.kind != "emit":
            return None
        elif type(data := event.data) is dict and CHUNK in data:
            mode, path, data = data[CHUNK]
            namespace = tuple(path)
            if mode == "updates" and INTERRUPT in data:
                return None
        else:
            mode = "custom"
        if (namespace and not self._subgraphs) or (self._modes and mode not in self._modes):
            return None
        source = event.call and f"{event.run}/{event.call}"
        return Chunk(mode, data, event.position, namespace, source, number, event.run)

    def _interrupts(self, event: Event) -> tuple[Interrupt, ...]:
        question = event.data["id"]
        if question.endswith(BREAKPOINT):
            return ()
        is_unique = event.run == self._run_id or INTERRUPT_ID.match(question)
        return (
            Interrupt(event.data["payload"], question if is_unique else f"{event.run}/{question}"),
        )
