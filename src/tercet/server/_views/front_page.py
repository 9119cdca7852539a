"""The front page, which says whether anything is wrong.

Its cost does not grow with the store: counts come from the store's counters, and causes from only
the newest held and failed runs.
"""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import attrs
from starlette.responses import Response

from tercet import Client
from tercet._engine import extension
from tercet._errors import JournalError, RunNotFound
from tercet._journal.codec import Json
from tercet.server._replies import reply
from tercet.server._requests import Exchange
from tercet.server._views.runs import listed
from tercet.stores._protocol import RunRow, Status, Store

#: How many held runs, and how many failed ones, are read for their causes.
_NEWEST = 200
#: Seconds for which a failure counts as a problem, and after which a pending run does.
_RECENT, _LATE = 86400, 60
#: Characters that are kept of an error's message.
_WIDTH = 400
#: The parts of a message that differ between failures of one kind: quoted text, numbers and ids.
_PARTICULARS = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|[\w-]*\d[\w-]*""")


class _Cause(NamedTuple):
    type: str
    message: str


def _cause_of(store: Store, row: RunRow) -> _Cause | None:
    """Why the run is held or has failed. None if it has gone on meanwhile."""
    about = extension.read_summary(store, row)
    if "damaged" in about:
        return _Cause(JournalError.__name__, about["damaged"][:_WIDTH])
    if (error := about["held"] or about["error"]) is None:
        return None
    while error.get("members"):
        error = error["members"][0]
    message = error["message"]
    return _Cause(error["type"], message[:_WIDTH] + "…" * (len(message) > _WIDTH))


class FrontPage:
    def __init__(self) -> None:
        # A run's cause cannot change unless its row does.
        self._cause_of: Callable[..., _Cause | None] = functools.lru_cache(4 * _NEWEST)(_cause_of)

    async def front_page(self, exchange: Exchange) -> Response:
        exchange.query()
        client = exchange.client
        now = extension.clock_time(client)
        lanes = await extension.with_store(client, lambda store: store.counts())
        workers, counts = await client.workers(), dict.fromkeys(Status, 0)
        unserved: collections.Counter[tuple[str, str]] = collections.Counter()
        for (lane, status), count in lanes.items():
            counts[status] += count
            # A run that is running may have a caller, which is not listed among the workers.
            needs_worker = status in (Status.PENDING, Status.WAITING)
            if needs_worker and not extension.is_lane_served(lane, workers):
                unserved[lane.workflow, extension.worker_queue(lane.queue)] += count
        page = {
            "now": now,
            "counts": counts,
            "held": await extension.with_store(client, lambda it: self._by_cause(it, Status.HELD)),
            "failed": await extension.with_store(
                client, lambda it: self._by_cause(it, Status.FAILED)
            ),
            "pending": await _oldest_pending(client, now),
            "workers": [
                attrs.asdict(each) | {"versions": sorted({*each.workflows.values()})}
                for each in workers
            ],
            "versions": [attrs.asdict(each) for each in await client.versions()],
        }
        problems = _problems(page, unserved) + await _schedule_problems(client)
        return reply(page | {"problems": problems})

    def _by_cause(self, store: Store, status: Status) -> Json:
        rows = store.runs(statuses=[status], limit=_NEWEST + 1)
        groups: dict[tuple[str, str], list[Json]] = collections.defaultdict(list)
        for row in rows[:_NEWEST]:
            if cause := self._cause_of(store, row):
                run = listed(row) | {"message": cause.message, "at": row.updated}
                groups[cause.type, _PARTICULARS.sub("…", cause.message)].append(run)
        largest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
        return {
            "groups": [
                {"type": it[0], "pattern": it[1], "runs": runs} for it, runs in largest_first
            ],
            "cut_at": _NEWEST if len(rows) > _NEWEST else None,
        }


async def _oldest_pending(client: Client, now: float) -> Json:
    row = await extension.with_store(client, lambda store: store.oldest_pending(now))
    if row is None:
        return None
    try:
        why = await (await client.get(row.id)).why_unserved()
    except RunNotFound:
        return None
    # A run that has been freed from a dead worker has a `wake_at` of 0.
    return listed(row) | {"due": row.wake_at or row.updated, "why_unserved": why}


def _runs(count: int) -> str:
    return f"{count:,} run{'s' * (count != 1)}"


def _problems(page: Json, unserved: collections.Counter[tuple[str, str]]) -> list[Json]:
    """Each has its text, and the address of the page that tells more, if one does."""
    problems, counts, now = [], page["counts"], page["now"]

    def add(text: str, **address: str) -> None:
        problems.append({"text": text, "address": address or None})

    if held := counts[Status.HELD]:
        text = f"{_runs(held)} {'is' if held == 1 else 'are'} held."
        add(text, page="search", **{"is": "held"})
    failed = [run for group in page["failed"]["groups"] for run in group["runs"]]
    if recent := sum(run["at"] > now - _RECENT for run in failed):
        text = f"{'At least ' * bool(page['failed']['cut_at'])}{_runs(recent)} failed"
        add(f"{text} in the last 24 hours.", page="search", **{"is": "failed"})
    pending = page["pending"]
    if pending and not pending["why_unserved"] and pending["due"] < now - _LATE:
        add(f"{pending['id']} has waited over a minute for a worker.", run=pending["id"])
    if not page["workers"] and (running := counts[Status.RUNNING]):
        add(f"No worker is live, and the store has {_runs(running)} running.")
    for (workflow, queue), count in sorted(unserved.items()):
        text = f"No live worker can take {_runs(count)} of {workflow} on the queue {queue}."
        add(text, page="search", of=workflow)
    for each in page["versions"]:
        if each["needed_by"] and not each["workers"]:
            version, runs = each["version"], _runs(each["needed_by"])
            add(f"No live worker has version {version}, which is needed by {runs}.")
    return problems


async def _schedule_problems(client: Client) -> list[Json]:
    try:
        names = [each.name for each in await client.schedules() if not (each.served or each.paused)]
    except JournalError as error:
        return [{"text": f"A schedule cannot be read: {error}", "address": None}]
    if not names:
        return []
    which = f"the schedule {names[0]}" if len(names) == 1 else f"{len(names):,} schedules"
    return [{"text": f"No live worker serves {which}.", "address": {"page": "schedules"}}]
