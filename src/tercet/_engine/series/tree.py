"""The status of a run together with its live descendants, read from the store."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tercet._engine.run.attachment import Completion
from tercet._engine.state.messages import RunDetail
from tercet._engine.state.questions import open_questions
from tercet._engine.state.run_state import not_found
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._records import frozen
from tercet.stores._protocol import ENDED, LIVE, RunRow, Status, Store


@frozen(eq=False)
class RunQuestion:
    """An open question, and the run that asks it."""

    run_id: str
    id: str
    payload: Any
    #: The stored description of the answer's type.
    shape: Json


@frozen
class TreeStatus:
    """The status of a run and of its live descendants."""

    #: The run itself comes first.
    rows: list[RunRow]
    questions: list[RunQuestion]
    #: Whether none of the runs can do anything until a message, an answer or a time comes.
    idle: bool
    #: Set if the run has just completed in this process, for the call that was given this status.
    completed_here: Completion | None = None
    #: Likewise if it has just paused. The row then comes from memory, and is only partly current.
    paused_here: bool = False

    @property
    def is_settled(self) -> bool:
        """Whether the run has ended, or the tree is idle with a question open or a run held."""
        is_held = any(each.status is Status.HELD for each in self.rows)
        return self.rows[0].status in ENDED or (self.idle and (bool(self.questions) or is_held))

    @property
    def parked(self) -> RunRow | None:
        """A run with work or messages for a caller, if the tree has none and is doing no work."""
        root = self.rows[0]
        # A run that has been freed from a dead owner still says that it is attended.
        is_attended = root.owner is not None and RunDetail.of(root).attended
        if is_attended or any(each.status is Status.RUNNING for each in self.rows):
            return None
        for row in self.rows:
            has_mail = row.status is Status.WAITING and row.seen != row.mail
            has_work = row.status is Status.PENDING or has_mail
            if has_work and row.owner is None and RunDetail.of(row).needs_caller:
                return row
        return None


def is_still(row: RunRow) -> bool:
    """Whether the run has no descendants, and can do nothing without a change to its row."""
    return row.status is Status.WAITING and row.seen == row.mail and RunDetail.of(row).childless


def tree_of(store: Store, row: RunRow, now: float) -> TreeStatus:
    """Like `read_tree`, given a row that has just been read. That may be all that is needed."""
    return still_tree(row) if is_still(row) else read_tree(store, row.id, now)


def still_tree(row: RunRow, paused_here: bool = False) -> TreeStatus:
    """The status of a run that `is_still`."""
    return TreeStatus([row], _questions(row), True, None, paused_here)


def _questions(row: RunRow, messages: Sequence[tuple[int, str]] = ()) -> list[RunQuestion]:
    return [
        RunQuestion(row.id, question_id, codec.load(payload), shape)
        for question_id, payload, shape in open_questions(row, messages)
    ]


def read_tree(store: Store, run_id: str, now: float) -> TreeStatus:
    """It blocks."""
    rows, questions, idle = [], [], True
    todo = [run_id]
    while todo:
        page = store.read(todo.pop(), messages=0)
        if page is None:
            continue
        row, until = page.row, RunDetail.of(page.row).until
        rows.append(row)
        if row.status in ENDED:
            idle = idle and row.id == run_id
            continue
        questions += _questions(row, page.messages)
        if row.id == run_id and is_still(row):
            return TreeStatus(rows, questions, True)
        is_due = until is not None and until <= now
        is_waiting = row.status is Status.WAITING and row.seen == row.mail and not is_due
        idle = idle and (is_waiting or row.status is Status.HELD)
        todo += [child.id for child in store.runs(parent=row.id, statuses=LIVE)]
    if not rows:
        raise not_found(run_id)
    # A child may have ended, and woken its parent, after the parent was read.
    if idle and rows[0].status in LIVE:
        idle = store.get([row.id for row in rows]) == {row.id: row for row in rows}
    return TreeStatus(rows, questions, idle)
