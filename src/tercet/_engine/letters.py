"""What is posted to a run's inbox, and what its row says about it. Both are stored as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import attrs

from tercet._errors import CodecError, JournalError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._limits import limits
from tercet.stores import Post, RunRow

ANSWERS = "$answer:"


def _dump(record: attrs.AttrsInstance) -> str:
    """Fields at their defaults are left out."""
    pairs = ((field, getattr(record, field.name)) for field in attrs.fields(type(record)))
    kept = {
        field.name: value
        for field, value in pairs
        if type(value) is not type(field.default) or value != field.default
    }
    return codec.to_text(kept) if kept else ""


@attrs.frozen
class Letter:
    #: "child" reports a child's end. "nudge" tells a blocked sender to look again, and "retract"
    #: takes back the message with the same token.
    kind: Literal["message", "close", "cancel", "child", "nudge", "retract"]
    at: float
    #: For "child", the child's id.
    channel: str = ""
    #: For "child", the kind and data of its last entry.
    value: Json = None
    #: These three are set by a sender that waits for room. `sender` is a run to nudge.
    token: str | None = None
    capacity: int | None = None
    sender: str | None = None
    #: From `start_or_send`: the arguments for a new run, should this one finish without reading.
    starts: Json = None

    def post(
        self,
        run_id: str,
        mode: Literal["strict", "lenient", "keep"] = "lenient",
        dedupe: str | None = None,
    ) -> Post:
        most = limits.unread_messages if mode == "strict" and self.kind == "message" else None
        return Post(run_id, _dump(self), self.at, dedupe, mode, most)


def open_letters(run_id: str, rows: Sequence[tuple[int, str]]) -> list[tuple[int, Letter]]:
    try:
        return [(number, Letter(**codec.from_text(text))) for number, text in rows]
    except (TypeError, CodecError) as error:
        raise JournalError(f"a message to run {run_id!r} is damaged: {error}") from None


@attrs.frozen
class Detail:
    """What others may know about a run without replaying it."""

    #: The number of the entry at which a replay begins, if older ones are kept.
    start: int = 0
    #: What it waits for, in words, and the time of its next timer.
    waits: Json = None
    until: float | None = None
    #: By id: the payload, and the shape of the answer.
    questions: Json = None
    closed: Json = None
    #: What holds it.
    error: Json = None
    #: Whether other code might get further, so that each new engine tries again.
    changed_code: bool = False
    #: Whether a task left a recorded call unclaimed, which `retry` then forgives.
    unclaimed: bool = False

    def dump(self) -> str:
        return _dump(self)

    @classmethod
    def of(cls, row: RunRow) -> Detail:
        try:
            return cls(**codec.from_text(row.detail)) if row.detail else cls()
        except (TypeError, CodecError) as error:
            raise JournalError(f"the row of run {row.id!r} is damaged: {error}") from None
