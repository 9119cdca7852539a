"""The newest events of a loaded run's stream, for readers in the same process.

These readers get most events without waiting for a commit. A cursor is an event's position in the
stream. It is made of the run's epoch and a count. The epoch grows each time that the run is
claimed, so no cursor is used twice, even if a crash loses events that a reader has seen.
"""

from __future__ import annotations

import bisect
from typing import NamedTuple

from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import Entry
from tercet.stores._protocol import Publish

#: How many committed items are kept for readers that lag. A slower reader reads from the store.
_TAIL = 1000
#: A stored chunk of emits is ended once it has this many emits, or this many bytes.
_CHUNK, _CHUNK_BYTES = 200, 2**20


def first_cursor(epoch: int) -> int:
    return (epoch << 32) + 1


class Emitted(NamedTuple):
    """An event that is not derived from an entry."""

    cursor: int
    kind: str
    data: Json
    task: str | None = None
    attempt: int | None = None
    call: str | None = None


class EventBuffer:
    def __init__(self, epoch: int) -> None:
        self.next_cursor = first_cursor(epoch)
        #: Every item whose cursor is greater than this is still in the buffer.
        self.floor = self.next_cursor - 1
        self.readers = 0
        #: The cursor and the text of each emit that is in no commit yet.
        self.unwritten: list[tuple[int, str]] = []
        self.unwritten_bytes = 0
        self._items: list[Entry | Emitted] = []
        #: The cursors of items that may not be shown before they are committed.
        self._needing_commit: list[int] = []

    def count_readers(self, change: int) -> None:
        self.readers += change

    def add(self, item: Entry | Emitted, needs_commit: bool = False) -> None:
        self._items.append(item)
        if needs_commit:
            self._needing_commit.append(item.cursor)
        if isinstance(item, Entry):
            self.next_cursor += 1 + len(item.calls)
        else:
            self.next_cursor += 1
            text = codec.to_text(item)
            self.unwritten.append((item.cursor, text))
            self.unwritten_bytes += len(text)

    def take_chunks(self, run_id: str) -> list[Publish]:
        """Remove the unwritten emits, and return the operations that store them."""
        chunks: list[Publish] = []
        texts: list[str] = []
        size, last = 0, self.unwritten[-1][0]
        for cursor, text in self.unwritten:
            texts.append(text)
            size += len(text)
            if len(texts) == _CHUNK or size >= _CHUNK_BYTES or cursor == last:
                chunks.append(Publish(run_id, cursor, f"[{','.join(texts)}]"))
                texts, size = [], 0
        self.unwritten, self.unwritten_bytes = [], 0
        return chunks

    def committed(self, below: int) -> None:
        if self._needing_commit:
            del self._needing_commit[: bisect.bisect_left(self._needing_commit, below)]
        if not self.readers and below == self.next_cursor:
            self._items.clear()
            self.floor = below - 1
            return
        keep = _TAIL if self.readers else 0
        if len(self._items) > 2 * keep:
            drop = self._index(below) - keep
            if drop > 0:
                kept = self._items[drop].cursor if drop < len(self._items) else self.next_cursor
                self.floor = kept - 1
                del self._items[:drop]

    def _index(self, cursor: int) -> int:
        return bisect.bisect_left(self._items, cursor, key=lambda item: item.cursor)

    def since(self, cursor: int) -> list[Entry | Emitted]:
        """What may be shown, from the item that holds `cursor` on."""
        start = max(0, self._index(cursor + 1) - 1)
        end = self._index(self._needing_commit[0]) if self._needing_commit else len(self._items)
        return self._items[start : min(end, start + _TAIL)]
