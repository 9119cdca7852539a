"""What the inspector page reads. These routes are the page's own, and may change with it.

The outlines of the last few runs looked at are kept, so a poll reads only the entries that are new
and replies with only the steps that changed.
"""

from __future__ import annotations

import itertools
import json
import secrets
from typing import Any

import anyio.lowlevel
from starlette.responses import Response

from tercet import Run
from tercet._engine import extension
from tercet._engine.extension import CallSummary, Outline
from tercet._errors import InvalidArgument, UnknownName
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import Entry, Kind, Origin, unseal
from tercet._journal.payloads import ChildEnded, Received
from tercet.graph._model.definition import Graph
from tercet.graph._model.drawing import draw
from tercet.graph._threads.state_at import state_at
from tercet.graph._threads.turn import CONTROL
from tercet.graph._threads.workflow import GraphWorkflow
from tercet.server._api import summary
from tercet.server._replies import reply
from tercet.server._requests import Exchange
from tercet.stores._protocol import Page

_KEPT_RUNS = 8
#: Entries taken in between visits to the event loop.
_PAGE = 1000
#: Characters of one value that the page is given.
_SHOWN = 100_000


def shown(value: Json) -> Json:
    """Plain data as text, since JavaScript would round a large integer."""
    is_text = isinstance(value, str)
    text = value if is_text else json.dumps(value, ensure_ascii=False)
    if not is_text and 50 < len(text) < _SHOWN:
        text = json.dumps(value, indent=2, ensure_ascii=False)
    return {"text": text[:_SHOWN], "json": not is_text, "omitted": max(0, len(text) - _SHOWN)}


class _CachedOutline:
    """One run's outline, and the version in which each of its steps last changed."""

    def __init__(self, run_id: str) -> None:
        self.name = secrets.token_hex(6)
        self.outline = Outline(run_id)
        self.version = 0
        self.page: Page | None = None
        self.first_seq: int | None = None
        #: The most recently changed come last.
        self._versions: dict[CallSummary, int] = {}

    @property
    def next_seq(self) -> int:
        return 0 if self.outline.last is None else self.outline.last.seq + 1

    def take(self, page: Page, entries: list[Entry]) -> None:
        if self.first_seq is None:
            self.first_seq = entries[0].seq
        seen = Page(page.row, messages=page.messages)
        if entries or seen != self.page:
            self.version += 1
            self.page = seen
            changed = self.outline.feed(entries)
            if len(entries) < _PAGE:
                changed += self.outline.notice(page.row)
            for step in changed:
                self._versions.pop(step, None)
                self._versions[step] = self.version

    def steps_since(self, version: int) -> list[CallSummary]:
        newest_first = reversed(self._versions)
        return list(itertools.takewhile(lambda step: self._versions[step] > version, newest_first))


class Inspector:
    def __init__(self) -> None:
        self._runs: dict[str, _CachedOutline] = {}

    async def _follow(self, run: Run[Any]) -> _CachedOutline:
        cached = self._runs.get(run.id) or _CachedOutline(run.id)
        while True:
            version = cached.version
            page = await extension.read_page(run, entries=cached.next_seq, messages=0, limit=_PAGE)
            entries = [unseal(run.id, *each) for each in page.entries]
            if cached.page is not None and await _is_replaced(run, cached, page, entries):
                cached = _CachedOutline(run.id)
                continue
            if cached.version != version:
                # Another request has got further meanwhile.
                continue
            # Out of the cache while it changes, so that a damaged entry leaves no half of one.
            self._runs.pop(run.id, None)
            cached.take(page, entries)
            self._runs[run.id] = cached
            if len(self._runs) > _KEPT_RUNS:
                del self._runs[next(iter(self._runs))]
            if len(page.entries) < _PAGE:
                return cached

    async def overview(self, exchange: Exchange) -> Response:
        """What has changed `since` a version of a `view`; everything, if that view is gone."""
        run = await exchange.run("view", "since")
        cached = await self._follow(run)
        is_same = exchange.request.query_params.get("view") == cached.name
        since = (is_same and exchange.integer("since")) or 0
        found = {
            "view": cached.name,
            "version": cached.version,
            "now": extension.clock_time(exchange.client),
        }
        if since == cached.version:
            return reply(found)
        found |= {"run": _about(run, cached), "marks": cached.outline.marks[-1000:]}
        steps = []
        for step in cached.steps_since(since):
            steps.append({k: v for k, v in step.dump().items() if v or type(v) in (int, float)})
            if len(steps) % _PAGE == 0:
                await anyio.lowlevel.checkpoint()
        return reply(found | {"steps": steps})

    async def step(self, exchange: Exchange) -> Response:
        """The whole outcome that an entry holds."""
        run = await exchange.run("seq")
        seq = exchange.integer("seq") or 0
        page = await extension.read_page(run, entries=seq, limit=1)
        if not page.entries or page.entries[0][0] != seq:
            raise InvalidArgument(f"Run {run.id!r} has no entry {seq}.")
        entry = unseal(run.id, *page.entries[0])
        kind, data = entry.kind, entry.data
        if kind is Kind.CHILD_ENDED:
            child = ChildEnded(*data)
            kind, data = Kind(child.kind), child.data
        if kind in (Kind.RAISED, Kind.FAILED):
            return reply({"error": codec.plain(data)})
        if kind is Kind.RECEIVED:
            got = Received(*data).messages
            return reply({"result": shown(codec.plain(got[0] if len(got) == 1 else got))})
        has_result = kind in (Kind.RETURNED, Kind.COMPLETED)
        return reply({"result": shown(codec.plain(data))} if has_result else {})

    async def graph(self, exchange: Exchange) -> Response:
        """A graph, with its state and its active nodes now, or `at` an entry."""
        run = await exchange.run("at")
        graph, row, at = _graph_of(run), extension.row_of(run), exchange.integer("at")
        if graph is None:
            raise UnknownName(f"This server has no graph named {run.workflow!r}.")
        drawing = draw(graph)
        found = {
            "nodes": list(drawing.nodes.items()),
            "edges": [e._asdict() for e in drawing.edges],
        }
        state, active = await extension.with_store(
            run, lambda store: state_at(graph, store, row, at)
        )
        return reply(found | {"state": shown(codec.plain(state)), "active": list(active.items())})


async def _is_replaced(run: Run[Any], cached: _CachedOutline, page: Page, new: list[Entry]) -> bool:
    """A purged run's id is free again, and a restart may delete the older entries."""
    assert cached.page is not None
    if page.row.created != cached.page.row.created:
        return True
    if not any(entry.kind is Kind.CREATED for entry in new):
        return False
    return (await extension.read_page(run, entries=0, limit=1)).entries[0][0] != cached.first_seq


def _graph_of(run: Run[Any]) -> Graph | None:
    workflow = extension.workflow_of(run)
    return workflow.graph if isinstance(workflow, GraphWorkflow) else None


def _about(run: Run[Any], cached: _CachedOutline) -> Json:
    outline, page = cached.outline, cached.page
    assert page is not None and outline.first is not None
    row = page.row
    about = outline.summary(row, page.messages)
    shapes = extension.question_shapes(row)
    channels = Origin.load(row.id, outline.first.data).channels
    awaited = [step.name for step in outline.open_steps() if step.kind == "wait"]
    return about | {
        "args": shown([*about["args"], *filter(None, [about["kwargs"]])]),
        "kwargs": None,
        "waits": summary(row)["waits_for"],
        "result": shown(about["result"]),
        "children": len(about["children"]),
        "questions": [
            each | {"payload": shown(each["payload"]), "shape": shapes[each["id"]]}
            for each in about["questions"]
        ],
        "channels": [{"name": name, "shape": shape} for name, (_, shape) in channels.items()],
        "awaited": [name for name in awaited if name != CONTROL][:20],
        "is_graph": _graph_of(run) is not None,
    }
