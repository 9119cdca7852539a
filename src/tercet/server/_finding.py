"""The routes that list and count runs, and that act on all the runs that match."""

from __future__ import annotations

import contextlib
from datetime import datetime
from typing import Any
from urllib.parse import unquote

from starlette.responses import Response

from tercet._engine import extension
from tercet._errors import InvalidArgument
from tercet.server._api import summary
from tercet.server._replies import Refused, reply
from tercet.server._requests import Exchange, parse_object

_FILTERS = ("status", "workflow", "key", "parent", "prefix", "attributes", "since", "until")
#: For each action, the field that only it takes.
_OWN_FIELDS: dict[str, dict[str, type]] = {
    "retry": {"deadline": float},
    "cancel": {"force": bool},
    "purge": {"older_than": float},
}
#: The runs that one request acts on, unless it asks for fewer.
_MOST = 1000


def typed_filters(filters: dict[str, Any]) -> dict[str, Any]:
    """Filters as a client takes them, from those of a query or a body."""
    typed = dict(filters)
    for name, given in filters.items():
        if name == "workflow" and not isinstance(given, str | None):
            raise InvalidArgument("The field 'workflow' must be a string.")
        if not isinstance(given, str):
            continue
        if not given or not given.isprintable():
            raise InvalidArgument(f"The parameter {name!r} must be printable text; got {given!r}")
        if name == "status":
            typed[name] = given.split(",")
        elif name == "attributes":
            typed[name] = parse_object(given.encode(), "The parameter 'attributes'")
        elif name in ("since", "until"):
            typed[name] = _time(given, name)
    return typed


def _time(text: str, name: str) -> float | datetime:
    for parse in (float, datetime.fromisoformat):
        with contextlib.suppress(ValueError):
            return parse(text)
    raise InvalidArgument(
        f"{name!r} must be a Unix time, or an ISO 8601 time with a zone; got {text[:60]!r}. In a "
        "URL, write + as %2B."
    )


async def runs(exchange: Exchange) -> Response:
    filters = typed_filters(exchange.query(*_FILTERS, "after", "limit"))
    filters["limit"] = exchange.integer("limit", 1, 1000) or 100
    found = await exchange.client.list(**filters)
    return reply({"runs": [summary(extension.row_of(run)) for run in found], "next": found.next})


async def count(exchange: Exchange) -> Response:
    return reply({"count": await exchange.client.count(**typed_filters(exchange.query(*_FILTERS)))})


async def bulk(exchange: Exchange) -> Response:
    exchange.query()
    if (action := unquote(exchange.request.path_params["action"])) not in _OWN_FIELDS:
        raise Refused(404, f"There is no action {action[:60]!r}. Use retry, cancel or purge.")
    fields = {"everything": bool, "dry_run": bool, "limit": int, "after": str}
    # A null is kept, and refused, where leaving the field out would widen the search.
    body = await exchange.body(**dict.fromkeys(_FILTERS, object), **fields, **_OWN_FIELDS[action])
    filters = typed_filters({name: body[name] for name in _FILTERS if name in body})
    own = {name: body[name] for name in _OWN_FIELDS[action] if name in body}
    if not 1 <= (limit := body.get("limit", _MOST)) <= _MOST:
        raise InvalidArgument(f"The field 'limit' must be from 1 to {_MOST}; got {limit}")
    everything, dry_run = body.get("everything", False), body.get("dry_run", False)
    work = extension.BULK[action](exchange.client, filters, everything, dry_run, **own)
    result = await work.run(limit=limit, after=body.get("after"))
    return reply(extension.plain_bulk(result) | {"more": work.more, "after": work.after})
