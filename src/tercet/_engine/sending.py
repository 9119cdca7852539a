"""Sending to a run from outside it, whether from a client or from another run.

A message is posted at once. On a bounded channel its sender then waits until it is among the first
`capacity` unread there, or has been read, which the sender can see for itself in the inbox.
"""

from __future__ import annotations

from tercet._engine.journals import not_found
from tercet._engine.letters import Detail, Letter, open_letters
from tercet._errors import ChannelClosed, LimitExceeded, RunFinished
from tercet._limits import limits
from tercet.stores._protocol import ENDED, Page, Refusal, RunRow


def finished(run_id: str) -> RunFinished:
    return RunFinished(f"Run {run_id!r} has ended, so it takes no more messages or calls.")


def check_posted(run_id: str, refusal: Refusal | None) -> None:
    match refusal:
        case "missing":
            raise not_found(run_id)
        case "ended":
            raise finished(run_id)
        case "full":
            raise LimitExceeded(
                f"Run {run_id!r} has {limits.unread_messages} unread messages "
                "(limits.unread_messages), so this one was not sent."
            )


def check_open(row: RunRow, channel: str) -> None:
    if channel in (Detail.of(row).closed or ()):
        raise ChannelClosed(f"channel {channel!r} of run {row.id!r} is closed")


def has_room(run_id: str, page: Page | None, letter: Letter) -> bool:
    """Whether a posted message has got into its channel's buffer, or past it."""
    if page is None:
        raise not_found(run_id)
    assert letter.capacity is not None
    tokens = [
        each.token
        for _, each in open_letters(run_id, page.messages)
        if each.kind == "message" and each.channel == letter.channel
    ]
    if letter.token not in tokens[letter.capacity :]:
        return True
    if page.row.status in ENDED:
        raise finished(run_id)
    return False
