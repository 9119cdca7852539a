"""Names for the fields of `Entry.data`, for each kind of entry that has several.

`Entry.data` itself is always plain JSON, as it is stored. Read it with `Spawned(*entry.data)`, and
write it with `list(Spawned(...))`. The order of the fields is part of the journal's format.
"""

from __future__ import annotations

from typing import NamedTuple, NotRequired, TypedDict

from tercet._journal.codec import Json

#: An agent's model call returns a dict with these two keys. The first holds the model's reply, and
#: the second a dict of `model`, `input_tokens` and `output_tokens`.
REPLY, USAGE = "reply", "tercet.usage"
#: The only key of a note that holds a `Publication`.
PUBLISHED = "$published"
#: The key of a note on a `CALLED` entry, which has the caller's `EmitSummary` as of that call.
EMITTED = "$emitted"
#: The key of a note with the id of the first call that a body made as an exception was ending it.
CLEAN_UP = "$clean-up"
#: A note on a `CALLED` entry, if the body made that call while it was handling an exception.
HANDLING: Json = {"$handling": True}


class Publication(TypedDict, total=False):
    """A change to what a run tells others about itself."""

    #: None removes an attribute.
    attributes: dict[str, Json]
    status: Json


class Received(NamedTuple):
    """How a wait or a question ended."""

    #: For each condition: None if it was not met, a list of messages, or True.
    results: list[Json]
    #: For each message that was sent from within the run: the id of the send, and its channel.
    senders: dict[str, str]

    @property
    def messages(self) -> list[Json]:
        """All the messages that were read. A question has exactly one, its answer."""
        return [message for result in self.results if type(result) is list for message in result]


class Sent(NamedTuple):
    channel: str
    value: Json


class RejectedMessage(NamedTuple):
    channel: str
    value: Json
    reason: str
    #: The id of the send, if the message came from within the run.
    sender: str | None


class Spawned(NamedTuple):
    run_id: str
    detached: bool


class ChildEnded(NamedTuple):
    run_id: str
    #: The kind and the data of the child's last entry.
    kind: str
    data: Json


class AttemptFailed(NamedTuple):
    #: The number of the attempt that failed, from 1.
    attempt: int
    retry_at: float
    error: Json
    #: The scope of the calls that the task's body made.
    scope: str


class EmitSummary(NamedTuple):
    """What the stream keeps of an attempt's emits: their number, and a digest of them in order."""

    emits: int
    digest: str


class RestartRequested(NamedTuple):
    arguments: Json
    keep_history: bool


class Rewound(TypedDict):
    """The data of a `HELD`, `RETRIED` or `FORKED` entry, which is stored as an object."""

    #: The numbers of the entries that a replay skips.
    void: list[int]
    #: The void entries whose outcomes are given again when the code repeats their calls.
    carry: list[int]
    #: The id and the scope of each failed call that is to run again.
    failed: list[list[str]]
    #: Set by a retry that lets tasks leave out calls that they made before.
    forgive: NotRequired[bool]
    #: Set if the carried outcome came after the run was unloaded, so no machine has seen it.
    late: NotRequired[bool]
    #: For a child that continues another: the scopes of the bodies that have cleaned up, and so
    #: start afresh, each with a new seed. `afresh` says that its children's may do so too.
    undone: NotRequired[dict[str, str]]
    afresh: NotRequired[bool]
    #: For a fork: its own seed, and the id of the run that it was forked from.
    seed: NotRequired[str]
    source: NotRequired[str]
