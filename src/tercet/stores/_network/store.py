"""The store contract, as calls to a server's procedures.

A write must be safe to retry, so it carries a *ticket*: a writer's id and a rising number. In the
same transaction as the write, the server stores a *receipt* with that number and the result. It
answers a repeated call from the receipt, and ignores a delayed call that has a lower number. Each
writer has one call in flight at a time.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import os
import time
import uuid
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, Unpack

from tercet._errors import RunNotFound, StoreError
from tercet.stores import _fairness, _paging
from tercet.stores._network import sizes, wire
from tercet.stores._network.address import Address
from tercet.stores._network.listener import Listener
from tercet.stores._network.pool import RECEIPT_SECONDS, Pool, ServerConnection, Wait
from tercet.stores._outage_grace import OutageGrace
from tercet.stores._protocol import (
    ENDED,
    NOT_UPGRADED,
    Batch,
    Claimed,
    Document,
    Filters,
    Kept,
    Lane,
    Lease,
    Listing,
    Page,
    Refusal,
    RunRow,
    Status,
)
from tercet.stores._rejection import Rejected, write_around_rejections
from tercet.stores._search import search_for
from tercet.stores._subscribers import Subscriber

#: Ended runs that one step of a purge looks at. Writers wait while it deletes their groups.
_PURGE_STEP = 200
#: A count may read millions of rows, so it is given as long as a write of this size.
_COUNT_SIZE = 20 * 2**20

C = TypeVar("C", bound=ServerConnection)


class _Ticket(NamedTuple):
    writer: str
    number: int

    def fields(self) -> wire.Json:
        return {"writer": self.writer, "number": self.number, "keep": RECEIPT_SECONDS}

    def next(self) -> _Ticket:
        return _Ticket(self.writer, self.number + 1)


def _retry_for(address: Address) -> float:
    text = address.options.get("retry_for", "60")
    with contextlib.suppress(ValueError):
        if 0 <= float(text) <= 3600:
            return float(text)
    raise StoreError(f"retry_for is a number of seconds from 0 to 3600, not {text!r}")


class NetworkStore(_paging.PagedReads):
    def __init__(
        self,
        address: Address,
        connect: Callable[[Wait], C],
        prepare: Callable[[C], int | None],
        version: int,
    ) -> None:
        """`prepare` creates or upgrades the store if it should, and gives its version, if any."""
        self._address = address
        self._new_pool = functools.partial(
            Pool, connect, address.url(["schema", "prefix"]), _retry_for(address)
        )
        pool = self._begin()
        found = pool.run(prepare, retry=False)
        if found != version:
            pool.close()
            if found is None:
                raise StoreError(f"There is no tercet store at {pool.name}")
            if found < version:
                raise StoreError(f"Cannot use the store at {pool.name}: {NOT_UPGRADED}.")
            raise StoreError(
                f"The store at {pool.name} has schema version {found}, from a newer tercet."
                f" This one reads version {version}: upgrade tercet"
            )
        _open_stores.add(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._pool.name!r})"

    @property
    def medium(self) -> Literal["network"]:
        return "network"

    @property
    def url(self) -> str:
        """Holds the password, since another process needs it. Show `repr(store)` instead."""
        return self._address.secret_url()

    def write(self, batches: Sequence[Batch], *, wait: bool = True) -> list[Refusal | None]:
        return write_around_rejections(self._write_portion, sizes.portions(batches))

    def _write_portion(self, batches: Sequence[Batch]) -> list[Refusal | None]:
        touched: set[str] = set()
        size, work = sum(map(sizes.size_of, batches)), wire.work_topics(batches)
        if size > sizes.REQUEST_SIZE:
            (batch,) = batches
            reply = self._write_staged(batch, size, touched, work)
        else:
            encoded = [wire.dump_batch(batch, touched) for batch in batches]
            reply = self._commit(encoded, size, touched, work)
        if reply["freed"] or touched:
            self._listener.report(None if reply["freed"] else touched)
        if reply["work"]:
            self._listener.report(work)
        refusals: list[Refusal | None] = [None] * len(batches)
        for number, refusal in reply["refusals"].items():
            refusals[int(number) - 1] = refusal
        return refusals

    def _write_staged(self, batch: Batch, size: int, touched: set[str], work: list[str]) -> Any:
        """Send a batch in parts, and then apply it. The server holds no lock between requests."""
        name, count = uuid.uuid4().hex, 0
        leases: wire.Json = {}
        try:
            for count, part in enumerate(sizes.parts(batch), 1):
                encoded = wire.dump_batch(part, touched)
                leases |= encoded.get("leases", {})
                arguments = {"staged": name, "part": count, "ops": encoded["ops"]}
                self._request("stage", arguments, sizes.size_of(part), Rejected)
            whole = {"staged": name, "parts": count, "leases": leases, "undo": True}
            return self._commit([whole], size, touched, work)
        except Rejected:
            # The parts would expire, but until then they take room that may be scarce.
            with contextlib.suppress(StoreError):
                self._call("unstage", staged=name)
            raise

    def _commit(
        self, batches: list[wire.Json], size: int, touched: set[str], work: list[str]
    ) -> Any:
        ticket = self._ticket()
        notices = {"notices": wire.dump_notices(touched), "work": json.dumps(work)}
        arguments = ticket.fields() | notices
        try:
            reply = self._request("write", arguments | {"batches": batches}, size, Rejected)
        except Rejected:
            if len(batches) == 1:
                raise
            # The batches will be sent again under other tickets, so an earlier attempt must not
            # have been applied, or arrive later. An empty write with its ticket settles both.
            reply = self._request("write", arguments | {"batches": []})
            if not reply["batches"]:
                self._tickets.append(ticket.next())
                raise
        self._tickets.append(ticket.next())
        return reply

    def claim(
        self,
        lease: Lease,
        now: float,
        wanted: Callable[[Lane], bool],
        limit: int,
        group: str | None = None,
        postponed: Collection[str] = (),
    ) -> Claimed:
        view = self._call("peek", worker=lease.worker, group=group)
        overdue: Collection[str] = ()
        if view["dead"]:
            overdue = self._reap(lease)
            view = self._call("peek", worker=lease.worker, group=group)
        # A level is the ready runs with one lane, priority and status.
        levels = [level for level in view["levels"] if wanted(wire.load_lane(level["lane"]))]
        next_wake = min((float(level["due_at"]) for level in levels), default=None)
        due = [(each["priority"], each) for each in levels if float(each["due_at"]) <= now]
        if turns := _fairness.turns(due, self._fair_keys, postponed, now, limit):
            due = [(0, level | {"fair_key": key, "most": most}) for level, key, most in turns]
        ticket = self._in_doubt.pop((lease.worker, group), None) if limit > 0 else None
        if ticket is None and (limit <= 0 or next_wake is None or next_wake > now):
            return Claimed([], next_wake, overdue)
        ticket = ticket or self._ticket()
        by_priority = itertools.groupby(sorted(due, key=lambda it: -it[0]), lambda it: it[0])
        try:
            reply = self._once(
                "take",
                ticket,
                worker=lease.worker,
                seconds=lease.seconds,
                now=wire.time(now),
                levels=[[level for _, level in peers] for _, peers in by_priority],
                lanes={level["lane"]: True for level in levels},
                limit=limit,
                size=_paging.PAGE_BYTES,
                group=group,
            )
        except BaseException:
            self._in_doubt[lease.worker, group] = ticket
            raise
        left = reply.get("next_wake")
        rows = list(map(wire.load_row, reply["rows"]))
        return Claimed(rows, None if left is None else float(left), overdue)

    def _reap(self, lease: Lease) -> Collection[str]:
        """Free the runs of dead workers, and return the workers that are only overdue."""
        overdue = self._call("overdue", worker=lease.worker)
        is_shaky = time.monotonic() - self._pool.retried_at < lease.seconds
        if dead := self._outage_grace.dead(overdue, lease, lambda: self.write([[lease]]), is_shaky):
            reply = self._once(
                "reap", self._ticket(), worker=lease.worker, seconds=lease.seconds, dead=dead
            )
            if reply["freed"]:
                self._listener.report(None)
        return set(overdue) - set(dead)

    def _fair_keys(self, level: wire.Json, start: str) -> list[tuple[str, float]]:
        reply = self._call("fair_keys", level=level, start=start, limit=_fairness.MOST_KEYS)
        return [(key, float(due_at)) for key, due_at in reply["keys"]]

    def get(self, ids: Collection[str]) -> dict[str, RunRow]:
        rows: dict[str, RunRow] = {}
        while True:
            left = [id for id in ids if id not in rows]
            reply = self._call("get", ids=left, size=_paging.PAGE_BYTES)
            rows |= {row["id"]: wire.load_row(row) for row in reply["rows"]}
            if not reply.get("cut"):
                return rows

    def read_page(
        self,
        run: str,
        *,
        entries: int | None = None,
        emits: int | None = None,
        messages: int | None = None,
        limit: int | None = None,
        kept: bool = False,
    ) -> Page | None:
        asked = {"entries": entries, "emits": emits, "messages": messages}
        starts = {part: str(start) for part, start in asked.items() if start is not None}
        size = _paging.PAGE_BYTES
        reply = self._call("read", run=run, limit=limit, size=size, kept=kept or None, **starts)
        if "row" not in reply:
            return None
        return _paging.run_page(
            wire.load_row(reply["row"]),
            {part: ((int(n), text) for n, text in reply[part]) for part in starts},
            entries == -1,
            Kept(reply.get("first_seq"), frozenset(reply["unread"])) if kept else None,
        )

    def list_message_ids(self, run: str, cursor: str | None = None) -> Listing[str]:
        reply = self._call("message_ids", run=run, cursor=cursor, limit=_paging.PAGE_IDS)
        return Listing(list(reply["ids"]), reply.get("cursor"))

    def runs(
        self,
        *,
        after: str | int | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> list[RunRow]:
        search = search_for(**filters)
        rows: list[RunRow] = []
        below, after = (after, None) if isinstance(after, int) else (None, after)
        while True:
            reply = self._call(
                "list",
                **wire.dump_search(search),
                after=after,
                below=below,
                limit=None if limit is None else limit - len(rows),
                size=_paging.PAGE_BYTES,
            )
            if "rows" not in reply:
                raise RunNotFound(f"There is no run {after!r} to continue after")
            rows += map(wire.load_row, reply["rows"])
            if (below := reply.get("below")) is None:
                return rows

    def count(self, **filters: Unpack[Filters]) -> int:
        search = search_for(**filters)
        if search.is_counted or not search.statuses:
            return search.total(self.counts())
        count, below = 0, None
        while True:
            reply = self._request("count", wire.dump_search(search) | {"below": below}, _COUNT_SIZE)
            count += int(reply["count"])
            if (below := reply.get("below")) is None:
                return count

    def counts(self) -> dict[tuple[Lane, Status], int]:
        return {
            (wire.load_lane(each["lane"]), Status(each["status"])): each["runs"]
            for each in self._call("counts")
        }

    def oldest_pending(self, now: float) -> RunRow | None:
        row = self._call("oldest_pending", now=wire.time(now)).get("row")
        return row and wire.load_row(row)

    def list_documents(
        self, prefix: str, cursor: str | None = None, size: int | None = None
    ) -> Listing[Document]:
        size = size or _paging.PAGE_BYTES
        reply = self._call("documents", prefix=prefix, after=cursor, size=size)
        return _paging.documents_page((Document(*fields) for fields in reply["documents"]), size)

    def purge(self, before: float, group: str | None = None) -> int:
        count = 0
        cursor = None
        while True:
            reply = self._once(
                "purge",
                self._ticket(),
                before=wire.time(before),
                group=group,
                statuses=list(ENDED),
                cursor=cursor,
                limit=_PURGE_STEP,
            )
            if reply["count"]:
                count += reply["count"]
                self._listener.report(None)
            if (cursor := reply.get("cursor")) is None:
                return int(count)

    def subscribe(self, changed: Subscriber) -> Callable[[], None]:
        return self._listener.subscribe(changed)

    def close(self) -> None:
        _open_stores.discard(self)
        self._listener.close()
        self._pool.close()

    def _begin(self) -> Pool[Any]:
        """Create the state that a forked child must not share with its parent."""
        self._pool: Pool[Any] = self._new_pool()
        self._listener = Listener(self._pool.connect)
        self._outage_grace = OutageGrace()
        self._tickets: list[_Ticket] = []
        #: For each worker and group, a claim that failed and yet may have taken runs.
        self._in_doubt: dict[tuple[str, str | None], _Ticket] = {}
        return self._pool

    def _call(self, procedure: str, **arguments: object) -> Any:
        return self._request(procedure, arguments)

    def _request(
        self,
        procedure: str,
        arguments: wire.Json,
        size: int = 0,
        declined: type[Exception] = StoreError,
    ) -> Any:
        arguments["origin"] = self._listener.origin
        reply = self._pool.run(
            lambda connection: connection.call(procedure, arguments), size=size, declined=declined
        )
        return json.loads(reply)

    def _ticket(self) -> _Ticket:
        try:
            return self._tickets.pop()
        except IndexError:
            return _Ticket(uuid.uuid4().hex, 1)

    def _once(self, procedure: str, ticket: _Ticket, **arguments: object) -> Any:
        reply = self._call(procedure, **ticket.fields(), **arguments)
        self._tickets.append(ticket.next())
        return reply


_open_stores: weakref.WeakSet[NetworkStore] = weakref.WeakSet()


def _after_fork_in_child() -> None:
    # With its parent's tickets, a child's writes would be taken for repeats. The connections are
    # dropped, not closed: both drivers then leave those of another process alone.
    for store in _open_stores:
        store._begin()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
