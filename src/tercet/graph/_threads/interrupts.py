"""Whether a live turn and its child runs are at rest, what they ask, and who gets an answer."""

from __future__ import annotations

import difflib
import math
import warnings
from typing import Any

import attrs

from tercet._engine.state.messages import ANSWERS, RunDetail, read_messages
from tercet._errors import UnknownName, UsageError
from tercet._journal import codec
from tercet.graph._execution.graph_runner import BREAKPOINT, INTERRUPT_ID, root_of
from tercet.graph._types import UNSET, Interrupt
from tercet.stores._protocol import ENDED, LIVE, RunRow, Status, Store


@attrs.frozen(eq=False)
class OpenQuestion:
    """An open question of a turn, or of one of its descendants."""

    run: str
    question: str
    value: Any
    #: What an answer must look like.
    shape: Any
    #: Unique in the thread, which the id of a child's own `ask` is not.
    id: str

    @property
    def is_breakpoint(self) -> bool:
        return self.id.endswith(BREAKPOINT)


@attrs.frozen
class TurnStatus:
    """How a turn and its descendants stand."""

    rows: list[RunRow]
    asked: list[OpenQuestion]
    idle: bool

    @property
    def interrupts(self) -> list[Interrupt]:
        open = sorted(self.asked, key=lambda each: root_of(each.id) or math.inf)
        return [Interrupt(each.value, each.id) for each in open if not each.is_breakpoint]


def _id_of(question: str, run_id: str, turn_id: str) -> str:
    return question if run_id == turn_id or INTERRUPT_ID.match(question) else f"{run_id}/{question}"


def read_standing(store: Store, run_id: str, now: float) -> TurnStatus:
    """It blocks."""
    rows, asked, idle = [], [], True
    todo = [run_id]
    while todo:
        page = store.read(todo.pop(), messages=0)
        if page is None:
            continue
        row, detail = page.row, RunDetail.of(page.row)
        rows.append(row)
        if row.status in ENDED:
            idle = idle and row.id == run_id
            continue
        answered = {letter.channel for _, letter in read_messages(row.id, page.messages)}
        asked += [
            OpenQuestion(
                row.id, question, codec.load(payload), shape, _id_of(question, row.id, run_id)
            )
            for question, (payload, shape) in (detail.questions or {}).items()
            if ANSWERS + question not in answered
        ]
        due = detail.until is not None and detail.until <= now
        resting = row.status is Status.WAITING and row.seen == row.mail and not due
        idle = idle and (resting or row.status is Status.HELD)
        todo += [child.id for child in store.runs(parent=row.id, statuses=LIVE)]
    # A child may have ended, and woken its parent, after the parent was looked at.
    if idle and rows and rows[0].status in LIVE:
        idle = store.get([row.id for row in rows]) == {row.id: row for row in rows}
    return TurnStatus(rows, asked, idle)


def match_answers(resume: Any, asked: list[OpenQuestion]) -> dict[OpenQuestion, Any]:
    """Which open interrupt gets what. A dict whose keys look like ids is taken as a map of them."""
    open = {each.id: each for each in asked if not each.is_breakpoint}
    if resume is UNSET:
        return {}

    def is_id(key: object) -> bool:
        return isinstance(key, str) and bool(
            INTERRUPT_ID.fullmatch(key) or difflib.get_close_matches(key, open, 1, 0.8)
        )

    listing = ", ".join(open) or "none"
    if isinstance(resume, dict) and (any(map(is_id, resume)) or (resume and len(open) > 1)):
        for key in resume:
            if key not in open:
                raise UnknownName(
                    f"There is no open interrupt with the id {key!r}. Open: {listing}."
                )
        return {open[key]: value for key, value in resume.items()}
    if len(open) > 1:
        raise UsageError(
            "There are multiple pending interrupts, so give each answer by its id, as in "
            f"Command(resume={{id: answer}}). Open: {listing}."
        )
    return dict.fromkeys(open.values(), resume)


def warn_unused(thread_id: str) -> None:
    warnings.warn(f"Thread {thread_id!r} has no open interrupt to resume.", stacklevel=2)
