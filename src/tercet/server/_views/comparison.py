"""A fork beside its source, from the entry where they part.

Steps are paired by their call ids, which say where in the code's branches each call was made.
"""

from __future__ import annotations

import collections
import re
from typing import NamedTuple

from starlette.responses import Response

from tercet._engine import extension
from tercet._engine.extension import CallSummary, Outline, StoredRun
from tercet._errors import InvalidArgument, RunNotFound
from tercet._journal.codec import Json
from tercet._journal.commands import REQUESTS
from tercet._journal.entries import Kind
from tercet._journal.payloads import ChildEnded, Received
from tercet.graph._threads.turn import CONTROL
from tercet.server._replies import reply, shown, to_json
from tercet.server._requests import Exchange
from tercet.server._views.runs import listed
from tercet.stores._protocol import ENDED, Store

_PAGE = 100
#: Waits that tercet keeps open for a run, and that say nothing about what it does.
_LISTENERS = REQUESTS, CONTROL
#: Each message of a graph gets a random id, so two that say the same still differ in that.
_NEW_ID = re.compile(r'"id":"[\w-]{0,10}[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"')
_ALIKE = "same", "same but for ids"
_SHOWN_FIELDS = "id", "seq", "kind", "name", "preview", "state", "result", "error"
_TIME_FIELDS = "started", "ended", "failures"


class _Side:
    """One of the two runs."""

    def __init__(self, stored: StoredRun) -> None:
        self.row = stored.row
        self.outline = Outline(self.row.id, stored.entries)
        self.outline.notice(self.row)
        self.steps = [
            step for step in self.outline.steps if not (step.void or step.name in _LISTENERS)
        ]
        self._entries = {entry.seq: entry for entry in stored.entries}
        self._fingerprints = {
            (entry.seq, call.id): call.fingerprint
            for entry in stored.entries
            for call in entry.calls
        }

    def call(self, step: CallSummary) -> object:
        return step.kind, step.name, self._fingerprints[step.seq, step.id]

    def outcome(self, step: CallSummary) -> Json:
        """The whole outcome, since two that differ may have the same preview."""
        if step.end_seq is None or step.state != "completed":
            return step.state, step.error
        entry = self._entries[step.end_seq]
        match entry.kind, entry.data:
            case Kind.CHILD_ENDED, data:
                return ChildEnded(*data).data
            case Kind.RECEIVED, data:
                return Received(*data).messages
            case Kind.RETURNED, {"stamp": _, **rest} if "updates" in rest:
                # A node's outcome, with a time and a seed that no two attempts share.
                return rest
            case Kind.RETURNED, data:
                return data
        return None

    def dump(self) -> Json:
        about = self.outline.summary(self.row)
        is_empty_turn = self.row.in_series and about["result"] is None
        has_result = about["status"] == "completed" and not is_empty_turn
        return listed(self.row) | {
            "result": shown(about["result"]) if has_result else None,
            "error": about["error"] or about["held"],
        }


class _Pair(NamedTuple):
    source: CallSummary | None
    fork: CallSummary | None


async def comparison(exchange: Exchange) -> Response:
    """A page of pairs of steps, which begins at `start`. With `only`, those that differ."""
    run = await exchange.run("start", "only")
    start, is_filtered = exchange.integer("start") or 0, "only" in exchange.request.query_params

    def read(store: Store) -> Json:
        with extension.reporting_damage(run.id):
            source, fork, at = _read_both(store, run.id)
            shared = {(it.seq, it.id) for it in source.steps if it.end_seq and it.end_seq <= at}
            judged = [(it, _verdict(source, fork, it)) for it in _pairs(source, fork, shared)]
            differing = [each for each in judged if each[1] not in _ALIKE]
            wanted = differing if is_filtered else judged
            return {
                "source": source.dump(),
                "fork": fork.dump(),
                "at": at,
                "has_ended": source.row.status in ENDED and fork.row.status in ENDED,
                "counts": {"shared": len(shared), "after": len(judged), "differ": len(differing)},
                "pairs": [
                    {
                        "source": _dump(pair.source),
                        "fork": _dump(pair.fork),
                        "verdict": verdict,
                        "differs": verdict not in _ALIKE,
                    }
                    for pair, verdict in wanted[start : start + _PAGE]
                ],
                "total": len(wanted),
                "page_size": _PAGE,
            }

    return reply(await extension.with_store(run, read))


def _read_both(store: Store, run_id: str) -> tuple[_Side, _Side, int]:
    """The source, the fork, and the last entry that they share."""
    fork = StoredRun.read(store, run_id, whole=True)
    marker = next((it for it in reversed(fork.entries) if it.kind is Kind.FORKED), None)
    if marker is None:
        raise InvalidArgument(f"Run {run_id!r} is not a fork, or has restarted since it was made.")
    source_id, at = marker.data["source"], marker.seq - 1
    if store.get([source_id]):
        source = StoredRun.read(store, source_id, whole=True)
        # Another run may have the id by now, and a restart may have dropped the older entries.
        if fork.entries[at - fork.entries[0].seq] in source.entries:
            return _Side(source), _Side(fork), at
    raise RunNotFound(
        f"The store no longer has the part of run {source_id!r} that {run_id!r} was forked from."
    )


def _pairs(source: _Side, fork: _Side, shared: set[tuple[int, str]]) -> list[_Pair]:
    """The steps that are not `shared`, in the order in which they began."""
    sides: list[dict[tuple[str, int], CallSummary]] = []
    places: dict[tuple[str, int], int] = {}
    for side in (source, fork):
        # An id comes again after a restart.
        times: collections.Counter[str] = collections.Counter()
        sides.append({})
        for place, step in enumerate(it for it in side.steps if (it.seq, it.id) not in shared):
            times[step.id] += 1
            sides[-1][step.id, times[step.id]] = step
            places.setdefault((step.id, times[step.id]), place)
    return [
        _Pair(sides[0].get(it), sides[1].get(it)) for it in sorted(places, key=places.__getitem__)
    ]


def _verdict(source: _Side, fork: _Side, pair: _Pair) -> str:
    if pair.source is None or pair.fork is None:
        return "only in the fork" if pair.fork else "only in the source"
    if source.call(pair.source) != fork.call(pair.fork):
        return "another call"
    if pair.source.state != pair.fork.state and None in (pair.source.ended, pair.fork.ended):
        return "unfinished"
    one, other = to_json(source.outcome(pair.source)), to_json(fork.outcome(pair.fork))
    if one == other:
        return "same"
    return (
        "same but for ids" if _NEW_ID.sub("", one) == _NEW_ID.sub("", other) else "another outcome"
    )


def _dump(step: CallSummary | None) -> Json:
    if step is None:
        return None
    return {name: getattr(step, name) for name in (*_SHOWN_FIELDS, *_TIME_FIELDS)}
