"""Every limit that tercet enforces. Assign to a field of `tercet.limits` to change it."""

import attrs

#: Priorities go from minus this to this, because a claim probes each one that ready runs have.
MAX_PRIORITY = 1000


@attrs.define
class Limits:
    """The limits that tercet enforces. To change one, assign to that field of `tercet.limits`."""

    #: Bytes of JSON in one argument list, result, message or emitted value.
    value_bytes: int = 32 * 2**20
    #: Bytes of JSON in the messages that one wait takes, and in a run's open questions. Each of
    #: these is stored as one text, which PostgreSQL caps at 256 MB.
    step_bytes: int = 160 * 2**20
    #: Containers inside one another in a value.
    nesting: int = 100
    #: Entries in one run's journal.
    entries: int = 1_000_000
    #: Messages from outside that one run has not read yet.
    unread_messages: int = 100_000
    #: Bytes in the body of one HTTP request.
    request_bytes: int = 8 * 2**20
    #: Attributes of one run.
    attributes: int = 32
    #: Characters in a run id, key, queue, channel name, or an attribute's name or value.
    name_length: int = 500
    #: Task switches that workflow code may make before it waits for something durable.
    switches: int = 1_000_000
    #: Seconds that workflow code may compute without reaching an `await`.
    blocked_seconds: float = 30.0
    #: Seconds that an async task may block its engine's event loop before its run is held.
    blocked_loop_seconds: float = 300.0
    #: Times that a run may be recovered with the same tasks in flight before it is held.
    recoveries: int = 5
    #: Times of a schedule in the period of one backfill.
    backfill_times: int = 10_000


limits = Limits()
