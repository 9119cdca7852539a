"""Reads of any size, made of store calls that are each bounded in bytes.

No single call then passes a server's limit on a reply, or keeps the server from other runs.
"""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import TypeVar

from attrs import evolve

from tercet.stores._protocol import Document, JournalDropped, Kept, Listing, Page, RunRow, Store

_T = TypeVar("_T")

#: Each list in a page ends with the item that brings its texts to this many bytes.
PAGE_BYTES = 16 * 2**20
#: About how many message ids are listed at once.
PAGE_IDS = 5000


class PagedReads(abc.ABC):
    """Gives a store the methods that join pages: `Store.read` and `Store.documents`."""

    @abc.abstractmethod
    def read_page(
        self,
        run: str,
        *,
        entries: int | None = None,
        emits: int | None = None,
        messages: int | None = None,
        limit: int | None = None,
        kept: bool = False,
    ) -> Page | None: ...

    @abc.abstractmethod
    def list_documents(
        self, prefix: str, cursor: str | None = None, size: int | None = None
    ) -> Listing[Document]: ...

    def read(
        self,
        run: str,
        *,
        entries: int | None = None,
        emits: int | None = None,
        messages: int | None = None,
        limit: int | None = None,
    ) -> Page | None:
        while True:
            with contextlib.suppress(JournalDropped):
                found = pages(
                    self, run, entries=entries, emits=emits, messages=messages, limit=limit
                )
                return _joined(list(found))

    def documents(self, prefix: str) -> list[Document]:
        return list(each_document(self, prefix))


def pages(
    store: Store | PagedReads,
    run: str,
    *,
    entries: int | None = None,
    emits: int | None = None,
    messages: int | None = None,
    limit: int | None = None,
) -> Iterator[Page]:
    """What `Store.read` gives, a page at a time, with one blocking call for each page.

    Put end to end, the pages are a snapshot of the run as of the last page, which is the only
    one that is not `cut`. Messages may be consumed at any time, so they all come on the last
    page. There are no pages if there is no such run.

    Raises:
        JournalDropped: Between two pages the run was purged, or a restart deleted entries that
            were already given.
    """
    page = store.read_page(run, entries=entries, emits=emits, messages=messages, limit=limit)
    if page is None:
        return
    if not page.cut:
        yield page
        return
    created, first_given = page.row.created, None
    journal, stream, inbox = _Part(entries, limit), _Part(emits, limit), _Part(messages, limit)
    held: list[tuple[int, str]] = []
    while True:
        held += inbox.advance(page.messages)
        given: Sequence[tuple[int, str]]
        if entries == -1:
            given = () if page.cut else page.entries
        elif (given := journal.advance(page.entries)) and first_given is None:
            first_given = given[0][0]
        chunks = stream.advance(page.emits)
        yield evolve(page, entries=given, emits=chunks, messages=() if page.cut else held)
        if not page.cut:
            return
        page = store.read_page(
            run,
            entries=journal.start,
            emits=stream.start,
            messages=inbox.start,
            limit=limit,
            kept=True,
        )
        if page is None or page.row.created != created:
            raise JournalDropped(f"Run {run!r} was purged while it was being read.")
        assert page.kept is not None
        first_seq, unread = page.kept
        held = [message for message in held if message[0] in unread]
        if first_given is not None and (first_seq is None or first_seq > first_given):
            raise JournalDropped(f"Run {run!r} restarted while its journal was being read.")


class _Part:
    """How far one of a run's lists has been read. `start` is None if no more is wanted."""

    def __init__(self, start: int | None, limit: int | None) -> None:
        self.start = start
        self._wanted = limit

    def advance(self, items: Sequence[tuple[int, str]]) -> Sequence[tuple[int, str]]:
        """Move past the items, and return those that are within the limit."""
        items = items[: self._wanted]
        if self._wanted is not None:
            self._wanted -= len(items)
        if items:
            self.start = None if self._wanted == 0 else items[-1][0] + 1
        return items


def _joined(found: Sequence[Page]) -> Page | None:
    if len(found) <= 1:
        return found[0] if found else None
    entries = [entry for page in found for entry in page.entries]
    return evolve(found[-1], entries=entries, emits=[each for page in found for each in page.emits])


def each_document(
    store: Store | PagedReads, prefix: str = "", size: int | None = None
) -> Iterator[Document]:
    """The documents whose names start with `prefix`, in order of name. It blocks."""
    return _each(lambda cursor: store.list_documents(prefix, cursor, size))


def message_ids(store: Store, run: str) -> Iterator[str]:
    """Each `Post.dedupe` that a run has had, at least once and in any order. It blocks."""
    return _each(lambda cursor: store.list_message_ids(run, cursor))


def _each(fetch: Callable[[str | None], Listing[_T]]) -> Iterator[_T]:
    cursor = None
    while True:
        listing = fetch(cursor)
        yield from listing.items
        if (cursor := listing.cursor) is None:
            return


def run_page(
    row: RunRow,
    parts: Mapping[str, Iterable[tuple[int, str]]],
    last_alone: bool,
    kept: Kept | None,
) -> Page:
    """The first page of a run's lists, which `parts` names as `Page` does."""
    lists, cut = {}, False
    for name, items in parts.items():
        lists[name], is_full = _fill(items, itemgetter(1))
        cut |= is_full and not (last_alone and name == "entries")
    return Page(row, **lists, cut=cut, kept=kept)


def documents_page(documents: Iterable[Document], size: int | None) -> Listing[Document]:
    """The first page of these documents. Its cursor is the last name in it."""
    taken, is_full = _fill(documents, lambda document: document.text, size)
    return Listing(taken, taken[-1].name if is_full else None)


def ids_page(ids: Sequence[str]) -> Listing[str]:
    """The first page of these sorted message ids. Its cursor is the last id in it."""
    return Listing(ids[:PAGE_IDS], ids[PAGE_IDS - 1] if len(ids) >= PAGE_IDS else None)


def _fill(
    items: Iterable[_T], text: Callable[[_T], str], size: int | None = None
) -> tuple[list[_T], bool]:
    """The first items, as many as a page takes, and whether they have filled the page."""
    taken, room = [], size or PAGE_BYTES
    for item in items:
        taken.append(item)
        room -= len(text(item))
        if room <= 0:
            return taken, True
    return taken, False
