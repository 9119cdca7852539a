"""The list of runs beside every page, and the search page."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

from tercet import Client
from tercet._dsl.publishing import Attribute, readings_of
from tercet._engine import extension
from tercet._errors import InvalidArgument, JournalError, RunNotFound
from tercet._journal.codec import Json
from tercet.server._api import summary
from tercet.server._finding import typed_filters
from tercet.server._replies import reply
from tercet.server._requests import Exchange
from tercet.stores._protocol import LIVE, RunRow, Status, cursor_after

_PAGE = 100
#: How many runs one request looks through for a part of a name, which no index has.
_SCANNED = 1000
_ACTS_ON = {"retry": frozenset({Status.HELD, Status.FAILED}), "cancel": LIVE}
_PAIR = re.compile(r"""([^\s=,]+)\s*=\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^\s,]+)[\s,]*""")


def listed(row: RunRow) -> Json:
    """A run as a line of a list. One that is damaged is listed too."""
    state = row.status.value
    with contextlib.suppress(JournalError):
        waits = (re.sub("^an answer to .*", "an answer", it) for it in summary(row)["waits_for"])
        if awaited := ", ".join(dict.fromkeys(waits)):
            state = f"waits for {awaited}"
    return {
        "id": row.id,
        "workflow": row.lane.workflow,
        "status": row.status,
        "state": state,
        "created": row.created,
        "parent": row.parent,
        "attributes": [f"{name}={_word(value)}" for name, value in row.attributes.items()],
        "actions": [action for action, statuses in _ACTS_ON.items() if row.status in statuses],
    }


async def recent(exchange: Exchange) -> Response:
    client, filters = exchange.client, exchange.query("status", "workflow", "after", "text")
    text, scanned = filters.pop("text", ""), None
    found = await client.list(**typed_filters(filters), limit=_SCANNED if text else _PAGE)
    rows, after = [extension.row_of(run) for run in found], found.next
    if text:
        rows = [row for row in rows if _mentions(row, text)]
        if len(rows) > _PAGE:
            rows, after = rows[:_PAGE], cursor_after(rows[_PAGE - 1])
        elif after is not None:
            scanned = _SCANNED
        if after is not None and "after" not in filters:
            rows = await _with_named(client, rows, text, filters)
    counts = await extension.with_store(client, lambda store: store.counts())
    workflows = sorted({lane.workflow for lane, _ in counts})
    runs = [listed(row) for row in rows]
    return reply({"runs": runs, "next": after, "scanned": scanned, "workflows": workflows})


def _mentions(row: RunRow, text: str) -> bool:
    names = row.id, row.key or "", row.lane.workflow
    return any(text.casefold() in name.casefold() for name in names)


async def _with_named(
    client: Client, rows: list[RunRow], text: str, filters: Mapping[str, Any]
) -> list[RunRow]:
    """Add the runs, however old, that an index finds: the one with this id goes first."""
    first = []
    # No run has a name that the client refuses.
    with contextlib.suppress(InvalidArgument):
        with contextlib.suppress(RunNotFound):
            row = extension.row_of(await client.get(text))
            own = {"status": row.status, "workflow": row.lane.workflow}
            first = [row] if filters.items() <= own.items() else []
        for name in ("key", "workflow", "prefix"):
            if len(rows) < _PAGE and name not in filters:
                found = await client.list(**typed_filters({**filters, name: text}), limit=_PAGE)
                rows = rows + [extension.row_of(run) for run in found]
    return list({row.id: row for row in first + rows}.values())[: _PAGE + len(first)]


async def search(exchange: Exchange) -> Response:
    """A page of runs, and the `filters` with which the API counts, retries or cancels them all."""
    client = exchange.client
    query = exchange.query(
        "status", "workflow", "key", "prefix", "attributes", "since", "until", "after"
    )
    after, notes = query.pop("after", None), list[str]()
    if "attributes" in query:
        attributes, notes = await _attributes(client, query["attributes"])
        query["attributes"] = json.dumps(attributes)
    filters = typed_filters(query)
    found = await client.list(**filters, after=after, limit=_PAGE)
    rows = [extension.row_of(run) for run in found]
    # An action on all that match must leave alone the runs that start after this search.
    now = max([extension.clock_time(client), *(row.created + 0.001 for row in rows)])
    until = filters.get("until")
    bounded = query if isinstance(until, float) and until < now else query | {"until": repr(now)}
    targets = {}
    for action, fit in _ACTS_ON.items():
        if statuses := fit.intersection(filters.get("status", fit)):
            targets[action] = bounded | {"status": ",".join(sorted(statuses))}
    page = {"runs": [listed(row) for row in rows], "next": found.next, "notes": notes}
    return reply(page | {"filters": query, "targets": targets})


async def _attributes(client: Client, text: str) -> tuple[dict[str, Attribute], list[str]]:
    """Attributes as they are typed. A bare `7` is a number or text, whichever runs have."""
    attributes: dict[str, Attribute] = {}
    notes, rest = [], text.strip()
    while rest:
        if (pair := _PAIR.match(rest)) is None:
            raise InvalidArgument(
                f"{rest[:60]!r} is not an attribute. Write NAME=VALUE, and put a value that has "
                "spaces or commas in quotes."
            )
        (name, word), rest = pair.groups(), rest[pair.end() :]
        if name in attributes:
            raise InvalidArgument(f"The attribute {name!r} is given twice.")
        readings = [word[1:-1]] if re.fullmatch("'.*'", word) else readings_of(word)
        found = [it for it in readings if await client.list(attributes={name: it}, limit=1)]
        attributes[name] = (found or readings)[0]
        if len(found) > 1:
            notes.append(f'Runs that have {name} as text are left out. For those: {name}="{word}"')
    return attributes, notes


def _word(value: Attribute) -> str:
    """A value as it is typed in a search."""
    is_bare = isinstance(value, str) and re.fullmatch(r"[^\s,'\"]+", value)
    if is_bare and readings_of(str(value)) == [value]:
        return str(value)
    return json.dumps(value, ensure_ascii=False)
