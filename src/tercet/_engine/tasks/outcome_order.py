"""Handing a task's body its recorded outcomes in the order that it first got them.

Then its branches mostly interleave as they did before. A body need not make every call again, so
the order is given up once it has stood still for a moment.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from tercet._dsl.primitives import Library, LoopEvent

_PATIENCE = 0.25


class OutcomeOrder:
    def __init__(self, library: Library, seqs: Iterable[int]) -> None:
        self._library = library
        self._order = deque(sorted(seqs))
        self._waiting: dict[int, LoopEvent] = {}

    async def take(self, seq: int) -> None:
        """Wait for the entries before this one. An outcome is never lost to cancellation."""
        library, order = self._library, self._order
        await library.lowlevel.cancel_shielded_checkpoint()
        while order and order[0] < seq:
            head = order[0]
            event = self._waiting[seq] = library.Event()
            with library.CancelScope(shield=True), library.move_on_after(_PATIENCE):
                await event.wait()
            if order and order[0] == head:
                order.clear()
        if order:
            order.popleft()
        if order and order[0] in self._waiting:
            self._waiting.pop(order[0]).set()
