"""What the inspector page reads. These routes are the page's own, and may change with it.

The outlines of the last few runs looked at are kept, so a poll reads only the entries that are new
and replies with only the steps that changed.
"""

from __future__ import annotations

import itertools
import secrets
from typing import Any

import anyio
import anyio.lowlevel
from starlette.responses import Response

from tercet import Run
from tercet._engine import extension
from tercet._engine.extension import ANSWERS, CallSummary, Outline
from tercet._errors import CodecError, InvalidArgument, RunConflict
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import Entry, Kind, Origin, unseal
from tercet._journal.payloads import ChildEnded, Received
from tercet.graph._threads.turn import CONTROL
from tercet.server._api import deliver, summary
from tercet.server._graph_view import graph_of
from tercet.server._questions import Refusal, open_questions, refusals_in
from tercet.server._replies import reply, shown
from tercet.server._requests import Exchange
from tercet.server._step_states import OpenSteps
from tercet.stores._protocol import Page, Status

_KEPT_RUNS = 8
#: Entries taken in between visits to the event loop.
_PAGE = 1000
#: Seconds for which the sender of a message waits to hear what the run makes of it.
_VERDICT = 2.0
#: How many refused messages the page is given.
_REFUSED = 20


class _CachedOutline:
    """One run's outline, and the version in which each of its steps last changed."""

    def __init__(self, run_id: str) -> None:
        self.name = secrets.token_hex(6)
        self.outline = Outline(run_id)
        self.version = 0
        self.page: Page | None = None
        self.first_seq: int | None = None
        self.refusals: list[Refusal] = []
        #: For a fork: the run that it was made from, and the last entry that they share.
        self.source: Json = None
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
            self.refusals += refusals_in(entries)
            for entry in entries:
                if entry.kind is Kind.FORKED:
                    self.source = {"id": entry.data["source"], "at": entry.seq - 1}
            if len(entries) < _PAGE:
                changed += self.outline.notice(page.row)
            for step in changed:
                self._versions.pop(step, None)
                self._versions[step] = self.version

    def questions(self) -> list[Json]:
        assert self.page is not None
        return open_questions(self.page, self.outline, self.refusals)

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
        assert cached.page is not None
        now, status = extension.clock_time(exchange.client), cached.page.row.status
        found = {
            "view": cached.name,
            "version": cached.version,
            "now": now,
            "idle": OpenSteps(cached.outline, now).idle_tasks(status),
        }
        # Workers come and go with no change to the run.
        if status in (Status.PENDING, Status.WAITING):
            found["unserved"] = await run.why_unserved()
        if since == cached.version:
            return reply(found)
        found |= {"run": _about(run, cached), "marks": cached.outline.marks[-1000:]}
        published = await extension.plain_published_status(run)
        found["published"] = None if published is None else shown(published)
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

    async def answer(self, exchange: Exchange) -> Response:
        """Answer a question, unless the one that was `asked` has made way for another."""
        run = await exchange.run()
        body = await exchange.body("id", "value", "asked", id=str, value=object, asked=int)
        for question in (await self._follow(run)).questions():
            if question["id"] == body["id"] and question["asked"] != body["asked"]:
                raise RunConflict("This question has been answered, and the run has asked again.")
        await run.answer(body["id"], body["value"])
        return reply({})

    async def send(self, exchange: Exchange) -> Response:
        """Send a message, and wait a little to tell whether the run has read it or refused it.

        `since` is the last entry that the sender had seen when it first tried to send the message.
        """
        run = await exchange.run("wait", "since")
        since = exchange.integer("since") or 0
        message = await exchange.body("channel", "value", channel=str, value=object, message_id=str)
        channel = message["channel"]
        sent = channel, await extension.stored_message(run, channel, message["value"])
        await deliver(exchange, run, message)
        with anyio.move_on_after(_VERDICT):
            while True:
                cached = await self._follow(run)
                for refusal in cached.refusals:
                    if refusal.seq > since and (refusal.channel, refusal.value) == sent:
                        raise CodecError(refusal.message)
                page = cached.page
                assert page is not None
                if channel not in extension.summarize(page.row, page.messages)["unread"]:
                    return reply({"is_read": True})
                if page.row.status is Status.WAITING and page.row.seen == page.row.mail:
                    break
                await anyio.sleep(0.05)
        return reply({"is_read": False})


async def _is_replaced(run: Run[Any], cached: _CachedOutline, page: Page, new: list[Entry]) -> bool:
    """A purged run's id is free again, and a restart may delete the older entries."""
    assert cached.page is not None
    if page.row.created != cached.page.row.created:
        return True
    if not any(entry.kind is Kind.CREATED for entry in new):
        return False
    return (await extension.read_page(run, entries=0, limit=1)).entries[0][0] != cached.first_seq


def _about(run: Run[Any], cached: _CachedOutline) -> Json:
    outline, page = cached.outline, cached.page
    assert page is not None and outline.first is not None
    row = page.row
    about = outline.summary(row, page.messages)
    channels = Origin.load(row.id, outline.first.data).channels
    awaited = [step.name for step in outline.open_steps() if step.kind == "wait"]
    refused = [
        each for each in cached.refusals if each.channel[: len(ANSWERS)] not in ("", ANSWERS)
    ]
    children = [step.state for step in outline.steps if step.child and not step.void]
    return about | {
        "args": shown([*about["args"], *filter(None, [about["kwargs"]])]),
        "kwargs": None,
        "attributes": ", ".join(f"{name}={it!r}" for name, it in row.attributes.items()),
        "waits": summary(row)["waits_for"],
        "result": shown(about["result"]),
        "children": len(about["children"]),
        "failed_children": children.count("failed"),
        "source": cached.source,
        "questions": cached.questions(),
        "refused": {"count": len(refused), "last": [each.dump() for each in refused[-_REFUSED:]]},
        "channels": [{"name": name, "shape": shape} for name, (_, shape) in channels.items()],
        "awaited": [name for name in awaited if name != CONTROL][:20],
        "is_turn": row.in_series,
        "is_graph": graph_of(run) is not None,
    }
