"""What is posted to a run's inbox, and what its row says about it. Both are stored as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import attrs

from tercet._errors import JournalError
from tercet._journal.codec import Json
from tercet._journal.records import dump_record, load_record
from tercet._limits import limits
from tercet.stores._protocol import Post, RunRow

ANSWERS = "$answer:"
#: In place of the detail of a run that an import has not finished writing.
IMPORTING = "importing"


@attrs.frozen
class InboxMessage:
    #: "child" reports a child's end. "nudge" tells a blocked sender to look again, and "retract"
    #: takes back the message with the same token.
    kind: Literal["message", "close", "cancel", "child", "nudge", "retract"]
    at: float
    #: For "child", the child's id.
    channel: str = ""
    #: For "child", the kind and data of its last entry.
    value: Json = None
    #: These three are set by a sender that waits for room. `sender` is a run to nudge.
    #: On a "cancel" it is the parent that has ended.
    token: str | None = None
    capacity: int | None = None
    sender: str | None = None
    #: From `start_or_send`: the arguments for a new run, should this one finish without reading.
    starts: Json = None
    #: From `start_or_send` too, so that the id goes along if the message is handed on.
    message_id: str | None = None

    def post(
        self,
        run_id: str,
        mode: Literal["strict", "lenient", "keep"] = "lenient",
        dedupe: str | None = None,
    ) -> Post:
        most = limits.unread_messages if mode == "strict" and self.kind == "message" else None
        return Post(run_id, dump_record(self), self.at, dedupe, mode, most)


def read_messages(run_id: str, rows: Sequence[tuple[int, str]]) -> list[tuple[int, InboxMessage]]:
    what = f"a message to run {run_id!r}"
    return [(number, load_record(text, InboxMessage, what)) for number, text in rows]


def check_imported(row: RunRow) -> None:
    if row.detail == IMPORTING:
        raise JournalError(
            f"run {row.id!r} is only partly imported. Wait for `tercet import` to finish or, if "
            "it was cut short, repeat it."
        )


@attrs.frozen
class RunDetail:
    """What others may know about a run without replaying it."""

    #: The number of the entry at which a replay begins, if older ones are kept.
    start: int = 0
    #: What it waits for, in words, and the time of its next timer.
    waits: list[str] | None = None
    until: float | None = None
    #: By id: the payload, and the shape of the answer.
    questions: dict[str, Json] | None = None
    closed: list[str] | None = None
    #: What holds it.
    error: Json = None
    #: Whether other code might get further, so that each new engine tries again.
    changed_code: bool = False
    #: Whether a task left a recorded call unclaimed, which `retry` then forgives.
    unclaimed: bool = False
    #: By name, the capacity and the shape of each channel that the first entry does not tell of.
    channels: dict[str, Json] | None = None

    def dump(self) -> str:
        return dump_record(self)

    @classmethod
    def of(cls, row: RunRow) -> RunDetail:
        check_imported(row)
        return load_record(row.detail, cls, f"the row of run {row.id!r}") if row.detail else cls()
