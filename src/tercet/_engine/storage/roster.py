"""The workers that are live on a store. Each keeps a document there, which it renews."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import attrs

from tercet._engine.state.creation import PLACED
from tercet._engine.state.routing import Routing
from tercet._errors import JournalError
from tercet._journal.records import load_record
from tercet.stores._protocol import ENDED, Document, Lane, RunRow, Store

PREFIX = "worker/"


@attrs.frozen
class WorkerInfo:
    """An open engine that serves workflows, in any process. `Client.workers` returns these.

    Attributes:
        id: What `tercet show` calls the worker.
        host: The name of its machine.
        pid: The id of its process.
        started: When it opened, as a Unix time.
        expires: When it will count as gone, unless it has shown a sign of life by then.
        queues: The queues that it takes runs from.
        workflows: For each workflow that it serves, the version of its code.
        draining: Whether it takes only the runs that no other version can continue.
        lacks: The workflows of waiting children that its code does not have.
    """

    id: str
    host: str
    pid: int
    started: float
    expires: float
    queues: list[str]
    workflows: dict[str, str]
    draining: bool = False
    lacks: list[str] = attrs.Factory(list)


def version_for(worker: WorkerInfo, lane: Lane) -> str | None:
    """The version with which a worker would execute a lane's runs, if it serves them."""
    if lane.queue.removeprefix(PLACED) not in worker.queues or lane.workflow in worker.lacks:
        return None
    return worker.workflows.get(lane.family) or worker.workflows.get(lane.workflow)


def is_served(lane: Lane, routing: Routing, workers: list[WorkerInfo]) -> bool:
    """Whether one of these workers takes runs that have this lane and routing."""
    is_needed = routing.pinned or routing.declined or lane.family != lane.workflow
    versions = (version_for(each, lane) for each in workers if is_needed or not each.draining)
    return any(version is not None and routing.allows(version) for version in versions)


def why_unserved(row: RunRow, live: Callable[[], list[WorkerInfo]]) -> str | None:
    """Why no live worker would take a run that needs one, if none would."""
    if row.status in ENDED or row.owner is not None:
        return None
    lane, routing, workers = row.lane, Routing.of(row.lane), live()
    if is_served(lane, attrs.evolve(routing, declined=()) if routing.pinned else routing, workers):
        return None
    if routing.pinned:
        return f"it is pinned to version {routing.version}, which no live worker has"
    queue = lane.queue.removeprefix(PLACED)
    if not any(version_for(each, lane) for each in workers):
        return f"no live worker serves {lane.workflow} on the queue {queue}"
    if routing.declined:
        return f"it needs another version of the code than {' or '.join(routing.declined)}"
    return f"every live worker that serves {lane.workflow} is draining"


def read_all(store: Store) -> list[tuple[Document, WorkerInfo]]:
    """Every worker's document, including those of workers that died. It blocks."""
    found = []
    for document in store.documents(PREFIX):
        # A newer tercet may have written it.
        with contextlib.suppress(JournalError):
            found.append((document, load_record(document.text, WorkerInfo, "a worker's record")))
    return found


def live_workers(store: Store, now: float) -> list[WorkerInfo]:
    """The live workers, oldest first. It blocks."""
    live = (worker for _, worker in read_all(store) if worker.expires > now)
    return sorted(live, key=lambda worker: worker.started)
