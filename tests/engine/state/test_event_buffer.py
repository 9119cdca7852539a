"""What readers in the run's own process are shown, and what is kept for them."""

import json

from tercet._engine.state.event_buffer import Emitted, EventBuffer
from tercet._journal.entries import Entry, Kind
from tests.support.journals import task


def emit(buffer, value, needs_commit=False):
    item = Emitted(buffer.next_cursor, "emit", value)
    buffer.add(item, needs_commit)
    return item


def test_a_later_owner_uses_none_of_an_earlier_owners_cursors():
    earlier = EventBuffer(epoch=1)
    cursors = [emit(earlier, value).cursor for value in range(3)]
    assert cursors == sorted(set(cursors))
    assert EventBuffer(epoch=2).floor > cursors[-1]


def test_an_entry_has_a_cursor_for_itself_and_for_each_of_its_calls():
    buffer = EventBuffer(1)
    entry = Entry(1, Kind.STARTED, 0, 0, buffer.next_cursor, calls=[task("0:0"), task("0:1")])
    buffer.add(entry)
    after = emit(buffer, "after")
    assert after.cursor == entry.cursor + 3
    assert buffer.since(entry.cursor + 2) == [entry, after]
    assert buffer.since(after.cursor) == [after]


def test_an_item_that_needs_a_commit_hides_itself_and_all_that_follows():
    buffer = EventBuffer(1)
    buffer.readers = 1
    items = [emit(buffer, "free"), emit(buffer, "held", needs_commit=True), emit(buffer, "later")]
    buffer.committed(below=items[1].cursor)
    assert buffer.since(buffer.floor) == items[:1]
    buffer.committed(below=items[2].cursor)
    assert buffer.since(buffer.floor) == items


def test_with_no_readers_only_what_is_not_committed_is_kept():
    buffer = EventBuffer(1)
    first, second = emit(buffer, 1), emit(buffer, 2)
    buffer.committed(below=second.cursor)
    assert (buffer.floor, buffer.since(0)) == (first.cursor, [second])
    buffer.committed(below=buffer.next_cursor)
    assert (buffer.floor, buffer.since(0)) == (second.cursor, [])


def test_a_bounded_tail_is_kept_for_readers():
    buffer = EventBuffer(1)
    buffer.readers = 1
    items = [emit(buffer, value) for value in range(2500)]
    buffer.committed(below=buffer.next_cursor)
    assert buffer.since(0) == items[-1000:]
    assert buffer.floor == items[-1001].cursor


def test_emits_are_stored_in_chunks_that_are_named_by_their_last_cursor():
    buffer = EventBuffer(1)
    items = [emit(buffer, value) for value in range(450)]
    chunks = buffer.take_chunks("run")
    stored = [[Emitted(*each) for each in json.loads(chunk.text)] for chunk in chunks]
    assert stored == [items[:200], items[200:400], items[400:]]
    assert [chunk.cursor for chunk in chunks] == [each[-1].cursor for each in stored]
    assert (buffer.unwritten, buffer.unwritten_bytes) == ([], 0)


def test_large_emits_end_a_chunk_early():
    buffer = EventBuffer(1)
    for _ in range(3):
        emit(buffer, "x" * 600_000)
    assert [len(json.loads(chunk.text)) for chunk in buffer.take_chunks("run")] == [2, 1]
