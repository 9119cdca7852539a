"""The store contract, as calls to a server's procedures.

A call that writes carries a ticket: a writer's id and a rising number. The server keeps each
writer's last number with its result, in the same transaction. It answers a repeat from that
receipt, and ignores a straggler with a lower number. A writer has one call in flight at a time.
"""

from __future__ import annotations

import contextlib
import functools
import json
import math
import os
import time
import uuid
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from tercet._errors import RunNotFound, StoreError
from tercet.stores import _paging
from tercet.stores._amnesty import Amnesty
from tercet.stores._network import wire
from tercet.stores._network.address import Address
from tercet.stores._network.listener import Listener
from tercet.stores._network.pool import RECEIPT_SECONDS, Link, Pool, Wait
from tercet.stores._protocol import (
    ENDED,
    WORK,
    Batch,
    Claimed,
    Document,
    Kept,
    Lane,
    Lease,
    Listing,
    Page,
    Refusal,
    RunRow,
    Status,
)
from tercet.stores._subscribers import Subscriber

#: Ended runs that one step of a purge looks at. Writers wait while it deletes their groups.
_PURGE_STEP = 200

L = TypeVar("L", bound=Link)


class _Ticket(NamedTuple):
    writer: str
    number: int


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
        connect: Callable[[Wait], L],
        prepare: Callable[[L], int | None],
        version: int,
    ) -> None:
        """`prepare` creates the store if it should, and gives its version, or None if absent."""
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
        touched: set[str] = set()
        encoded = [wire.dump_batch(batch, touched) for batch in batches]
        reply = self._once(
            "write", self._ticket(), batches=encoded, notices=wire.dump_notices(touched)
        )
        if reply["work"]:
            touched.add(WORK)
        if reply["freed"] or touched:
            self._listener.report(None if reply["freed"] else touched)
        refusals: list[Refusal | None] = [None] * len(encoded)
        for number, refusal in reply["refusals"].items():
            refusals[int(number) - 1] = refusal
        return refusals

    def claim(
        self,
        lease: Lease,
        now: float,
        wanted: Callable[[Lane], bool],
        limit: int,
        group: str | None = None,
    ) -> Claimed:
        view = self._call("peek", worker=lease.worker, group=group)
        if view["dead"] and not self._amnesty.holds(lease):
            reply = self._once("reap", self._ticket(), worker=lease.worker, seconds=lease.seconds)
            if reply["freed"]:
                self._listener.report(None)
            view = self._call("peek", worker=lease.worker, group=group)
        wakes = {k: float(at) for k, at in view["lanes"].items() if wanted(wire.load_lane(k))}
        next_wake = min(wakes.values(), default=None)
        ticket = self._in_doubt.pop((lease.worker, group), None) if limit > 0 else None
        if ticket is None and (limit <= 0 or next_wake is None or next_wake > now):
            return Claimed([], next_wake)
        ticket = ticket or self._ticket()
        try:
            reply = self._once(
                "take",
                ticket,
                worker=lease.worker,
                seconds=lease.seconds,
                now=wire.time(now),
                lanes=list(wakes),
                limit=limit,
                group=group,
            )
        except BaseException:
            self._in_doubt[lease.worker, group] = ticket
            raise
        left = reply.get("next_wake")
        return Claimed(
            list(map(wire.load_row, reply["rows"])), None if left is None else float(left)
        )

    def get(self, ids: Collection[str]) -> dict[str, RunRow]:
        return {row["id"]: wire.load_row(row) for row in self._call("get", ids=list(ids))["rows"]}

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
        statuses: Collection[Status] | None = None,
        workflow: str | None = None,
        key: str | None = None,
        parent: str | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> list[RunRow]:
        reply = self._call(
            "list",
            statuses=list(Status if statuses is None else set(statuses)),
            workflow=workflow,
            key=key,
            parent=parent,
            after=after,
            limit=limit,
        )
        if "rows" not in reply:
            raise RunNotFound(f"There is no run {after!r} to continue after")
        return list(map(wire.load_row, reply["rows"]))

    def list_documents(self, prefix: str, cursor: str | None = None) -> Listing[Document]:
        reply = self._call("documents", prefix=prefix, after=cursor, size=_paging.PAGE_BYTES)
        return _paging.documents_page(Document(*fields) for fields in reply["documents"])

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
        """Make all that belongs to one process."""
        self._pool: Pool[Any] = self._new_pool()
        self._listener = Listener(self._pool.connect)
        self._tickets: list[_Ticket] = []
        self._amnesty = Amnesty()
        #: For each worker and group, a claim that failed and yet may have taken runs.
        self._in_doubt: dict[tuple[str, str | None], _Ticket] = {}
        return self._pool

    def _call(self, procedure: str, **arguments: object) -> Any:
        arguments["origin"] = self._listener.origin
        began = time.monotonic()
        try:
            reply = self._pool.run(lambda link: link.call(procedure, arguments))
        except StoreError:
            if procedure == "peek":
                self._amnesty.note_delay(math.inf)
            raise
        # Each claim begins with a peek, which is small. Other calls may be slow for their size.
        if procedure == "peek":
            self._amnesty.note_delay(time.monotonic() - began)
        return json.loads(reply)

    def _ticket(self) -> _Ticket:
        try:
            return self._tickets.pop()
        except IndexError:
            return _Ticket(uuid.uuid4().hex, 1)

    def _once(self, procedure: str, ticket: _Ticket, **arguments: object) -> Any:
        reply = self._call(procedure, **ticket._asdict(), keep=RECEIPT_SECONDS, **arguments)
        self._tickets.append(_Ticket(ticket.writer, ticket.number + 1))
        return reply


_open_stores: weakref.WeakSet[NetworkStore] = weakref.WeakSet()


def _after_fork_in_child() -> None:
    # With its parent's tickets, a child's writes would be taken for repeats. The connections are
    # dropped, not closed: both drivers then leave those of another process alone.
    for store in _open_stores:
        store._begin()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
