"""A worker's options. `open_engine` documents those that users can set."""

from __future__ import annotations

from collections.abc import Collection

import attrs

from tercet._engine.state.creation import DEFAULT_QUEUE
from tercet._engine.storage.versions import given_version

#: The default for how long tasks under way may take to finish when a worker stops, in seconds.
GRACE = 20.0


@attrs.frozen
class Settings:
    queues: Collection[str] = (DEFAULT_QUEUE,)
    #: Seconds after which others may take this worker's runs, if it has not renewed its lease.
    lease: float = 15
    #: Seconds between looks at the store, in case a notification was lost.
    poll: float = 0.5
    max_runs: int = 1000
    max_threads: int = 100
    #: How long a run stays loaded with nothing to do. Each entry that it has adds a millisecond.
    idle: float = 1
    #: How long stopping waits for any task under way.
    grace: float = 0
    #: How long it waits for `def` tasks and `at_most_once` tasks, if that is longer.
    thread_grace: float = GRACE
    #: Whether it then waits for threads to end, rather than leave their runs to a `LeaseKeeper`.
    waits_for_detached: bool = False
    #: Whether a thread renews the lease when the loop is late, and reports what blocks it.
    heartbeat: bool = False
    #: Set for an engine on an executor: the id under which the submitting worker claimed its run.
    worker_id: str | None = None
    #: Whether the runs of each attached caller get `max_threads` threads of their own.
    threads_per_caller: bool = False
    #: Whether the worker is on the store's roster, so that others may leave runs to it.
    is_listed: bool = False
    #: The version of the code, if the user has given one.
    version: str | None = attrs.field(default=None, converter=given_version)
    #: Whether to take only the runs that other versions cannot continue.
    drain: bool = False
    #: Take only the runs of this group.
    group: str | None = None
