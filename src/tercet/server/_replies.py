"""What the server says: JSON replies, and the status that each error gets."""

from __future__ import annotations

import json
from collections.abc import Mapping
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from tercet import _errors as errors
from tercet._journal.codec import Json

_STATUSES: dict[type[Exception], int] = {
    errors.InvalidArgument: 400,
    ClientDisconnect: 400,
    errors.RunNotFound: 404,
    errors.UnknownName: 404,
    errors.RunConflict: 409,
    errors.RunBusy: 409,
    errors.RunHeld: 409,
    errors.RunFinished: 409,
    errors.ChannelClosed: 409,
    errors.UsageError: 409,
    errors.LimitExceeded: 413,
    errors.CodecError: 422,
    errors.JournalError: 500,
    errors.StoreError: 503,
}
#: For refusals that are HTTP's own. Python's names for these change between versions.
_TYPES = {
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    429: "LimitExceeded",
    503: "Unavailable",
    504: "Timeout",
}
#: Characters of one value that the inspector is given.
_SHOWN = 100_000


class Refused(HTTPException):
    """A refusal for which tercet has no error of its own."""


def to_json(data: Json) -> str:
    # In ASCII, since a stored string may hold a lone surrogate, which UTF-8 cannot.
    return json.dumps(data, separators=(",", ":"))


def shown(value: Json) -> Json:
    """Plain data as text, since JavaScript would round a large integer."""
    is_text = isinstance(value, str)
    text = value if is_text else json.dumps(value, ensure_ascii=False)
    if not is_text and 50 < len(text) < _SHOWN:
        text = json.dumps(value, indent=2, ensure_ascii=False)
    return {"text": text[:_SHOWN], "json": not is_text, "omitted": max(0, len(text) - _SHOWN)}


def reply(data: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    headers = {"cache-control": "no-store", **(headers or {})}
    return Response(to_json(data) + "\n", status, headers, "application/json")


def explain(error: Exception) -> tuple[int, Json]:
    """An error's status and body."""
    if isinstance(error, HTTPException):
        status, kind, message = error.status_code, _TYPES.get(error.status_code), error.detail
    elif known := next((cls for cls in type(error).__mro__ if cls in _STATUSES), None):
        status, kind, message = _STATUSES[known], type(error).__name__, str(error)
    else:
        status, kind, message = 500, type(error).__name__, "The server's log has the cause."
    return status, {"error": {"type": kind or HTTPStatus(status).phrase, "message": message}}


def refusal(error: Exception) -> Response:
    status, body = explain(error)
    headers = {"www-authenticate": "Bearer"} if status == 401 else {}
    if isinstance(error, HTTPException):
        headers |= error.headers or {}
    return reply(body, status, headers)


async def failure(request: Request, error: Exception) -> Response:
    if type(error) is HTTPException:
        # From the router, which gives only the status's name.
        asked = f"{request.method} {request.scope['path']}"
        error = Refused(error.status_code, f"{error.detail}: {asked}", error.headers)
    return refusal(error)
