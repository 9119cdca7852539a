"""Reading a run's stream together with those of its descendants.

A child's events come after the event that spawned it, and before the parent's event for its end.
So a reader's place is the parent's cursor, and the cursors of only those children that were live at
that point. `Event.position` holds these as text.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Callable
from typing import Self

import attrs

from tercet._dsl.loop import Flag
from tercet._engine.client.stream import Event, Stream
from tercet._errors import InvalidArgument, RunNotFound

#: Opens the stream of a run after a cursor. Changes to that run are to set the flag.
OpenStream = Callable[[str, int, Flag], Stream]


def parse_position(run_id: str, position: str) -> dict[str, int]:
    """The cursor of each run in an `Event.position` of the stream of `run_id`."""
    try:
        cursors = json.loads(base64.urlsafe_b64decode(position + "=="))
    except (TypeError, ValueError, RecursionError):
        cursors = None
    if type(cursors) is not dict or not all(type(each) is int for each in cursors.values()):
        raise InvalidArgument(f"{position!r} is not the position of an event.")
    if run_id not in cursors or not all(0 <= each < 2**63 - 1 for each in cursors.values()):
        raise InvalidArgument(f"{position!r} is not a position in the stream of run {run_id!r}.")
    return cursors


@attrs.define(eq=False)
class _Branch:
    stream: Stream
    children: dict[str, _Branch] = attrs.Factory(dict)
    #: An event that waits for a child's last events.
    waiting: Event | None = None
    has_caught_up: bool = False


class TreeStream:
    """An async iterator of events. It ends when the outermost run has ended or is held."""

    def __init__(self, run_id: str, after: str | None, open: OpenStream, flag: Flag) -> None:
        self._cursors = {run_id: 0} if after is None else parse_position(run_id, after)
        self._open, self._flag = open, flag
        self._root = self._branch(run_id)

    def _branch(self, run_id: str) -> _Branch:
        return _Branch(self._open(run_id, self._cursors.get(run_id, 0), self._flag))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while (event := await self.poll()) is None:
            if self._root.stream.has_ended:
                raise StopAsyncIteration
            await self.wait()
        return event

    async def wait(self) -> None:
        await self._flag.wait()

    async def poll(self, afresh: bool = False) -> Event | None:
        """The next event, if there is one already. `afresh` reads even runs that seem unchanged."""
        if (event := await self._next(self._root, afresh)) is None:
            return None
        self._cursors[event.run] = event.cursor
        text = json.dumps(self._cursors, separators=(",", ":")).encode()
        return attrs.evolve(event, position=base64.urlsafe_b64encode(text).decode().rstrip("="))

    async def _next(self, branch: _Branch, afresh: bool) -> Event | None:
        event = branch.waiting or await branch.stream.poll(afresh)
        branch.waiting = None
        if not branch.has_caught_up:
            branch.has_caught_up = True
            branch.children = {each: self._branch(each) for each in branch.stream.live_children}
        if event is not None and event.kind == "child_started":
            if event.data not in branch.children:
                branch.children[event.data] = self._branch(event.data)
        elif event is not None and event.kind == "child_ended" and event.data in branch.children:
            if (last := await self._next_of_child(branch, event.data, True)) is not None:
                branch.waiting = event
                return last
            self._forget(branch, event.data)
        if event is not None:
            return event
        for child in list(branch.children):
            if event := await self._next_of_child(branch, child, afresh or branch.stream.has_ended):
                # To the back, so that one child cannot keep the others waiting.
                branch.children[child] = branch.children.pop(child)
                return event
        return None

    async def _next_of_child(self, branch: _Branch, child: str, afresh: bool) -> Event | None:
        try:
            return await self._next(branch.children[child], afresh)
        except RunNotFound:
            # A fork's journal names children of its source, which may have been purged.
            return None

    def _forget(self, branch: _Branch, child: str) -> None:
        if (gone := branch.children.pop(child, None)) is not None:
            self._cursors.pop(child, None)
            self._close(gone)

    def _close(self, branch: _Branch) -> None:
        branch.stream.close()
        for child in list(branch.children):
            self._forget(branch, child)

    def close(self) -> None:
        self._close(self._root)
