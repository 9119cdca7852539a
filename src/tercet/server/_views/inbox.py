"""The open questions of all runs. No index has them, so live runs are looked through in order."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable

from starlette.responses import Response

from tercet._engine import extension
from tercet._engine.extension import Outline, RunDetail
from tercet._errors import JournalError
from tercet._journal.codec import Json
from tercet._journal.entries import unseal_all
from tercet.server._questions import open_questions, refusals_in
from tercet.server._replies import reply
from tercet.server._requests import Exchange
from tercet.server._views.runs import listed
from tercet.stores._protocol import LIVE, RunRow, Store, cursor_after, position_of

#: The runs on a page, and the questions that are shown of each.
_RUNS, _QUESTIONS = 10, 5
#: The most live runs that one request looks through, and how many it reads at once.
_SCANNED, _AT_ONCE = 5000, 250


def first_questions(store: Store, row: RunRow) -> Json:
    """The first few of a run's open questions, and how many `more` it has. It blocks."""
    page = store.read(row.id, entries=extension.replay_start(row), messages=0)
    questions = []
    if page is not None:
        entries = unseal_all(row.id, page.entries)
        outline = Outline(row.id, entries)
        outline.notice(page.row)
        questions = open_questions(page, outline, list(refusals_in(entries)))
    # Answers that no worker has read must not hide the questions that are still open.
    if len(questions) > _QUESTIONS:
        questions.sort(key=lambda each: each["is_answered"])
    return {"questions": questions[:_QUESTIONS], "more": len(questions[_QUESTIONS:])}


def is_asking(row: RunRow) -> bool:
    with contextlib.suppress(JournalError):
        return row.status in LIVE and bool(RunDetail.of(row).questions)
    return False


class Inbox:
    def __init__(self) -> None:
        # A run's questions cannot change unless its row does.
        self._questions_of: Callable[..., Json] = functools.lru_cache(10 * _RUNS)(first_questions)

    async def inbox(self, exchange: Exchange) -> Response:
        """A page of runs that ask. The run that is named by `keep` is added, if it still asks."""
        query = exchange.query("after", "keep")

        def read(store: Store) -> Json:
            rows, after, scanned = _find_asking(store, query.get("after"))
            is_partial = after is not None and scanned >= _SCANNED
            if "keep" in query:
                kept = store.get([query["keep"]]).values()
                rows = [*{row.id: row for row in (*rows, *filter(is_asking, kept))}.values()]
            runs = [listed(row) | self._read(store, row) for row in rows]
            return {"runs": runs, "next": after, "scanned": scanned, "is_partial": is_partial}

        return reply(await extension.with_store(exchange.client, read))

    def _read(self, store: Store, row: RunRow) -> Json:
        try:
            return self._questions_of(store, row)
        except JournalError as error:
            return {"questions": [], "more": 0, "damaged": str(error)}


def _find_asking(store: Store, after: str | None) -> tuple[list[RunRow], str | None, int]:
    """A page of rows, the run that the next page comes after, and how many rows were read."""
    found: list[RunRow] = []
    scanned = 0
    while scanned < _SCANNED:
        rows = store.runs(statuses=LIVE, after=position_of(after), limit=_AT_ONCE)
        found += filter(is_asking, rows)
        scanned += len(rows)
        if len(found) > _RUNS:
            return found[:_RUNS], cursor_after(found[_RUNS - 1]), scanned
        if len(rows) < _AT_ONCE:
            return found, None, scanned
        after = cursor_after(rows[-1])
    return found, after, scanned
