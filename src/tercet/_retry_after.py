"""Reading from an exception how long an HTTP server has asked its client to wait."""

from __future__ import annotations

import math
import time
from datetime import UTC

#: The attribute in which a stored exception keeps the wait, since its response is not stored.
STORED_WAIT = "_retry_after"
#: How many causes deep to look, for libraries that wrap a client's error in their own.
_DEPTH = 8


def retry_after(error: BaseException | None) -> float | None:
    """The seconds in a `Retry-After` or `Retry-After-Ms` header, or None if there are none.

    The headers are those of `error.response`, as with httpx, requests, openai and anthropic, or of
    the error itself, as with urllib and aiohttp.
    """
    for _ in range(_DEPTH):
        if error is None:
            break
        if type(stored := vars(error).get(STORED_WAIT)) is float:
            return stored
        if (wait := _wait_in(_headers_of(error))) is not None:
            return wait
        error = error.__cause__
    return None


def _headers_of(error: BaseException) -> dict[str, str]:
    try:
        holder = getattr(error, "response", None)
        headers = getattr(holder, "headers", None) or getattr(error, "headers", None) or {}
        return {str(name).lower(): str(value) for name, value in headers.items()}
    except Exception:
        # These may be any library's properties, and the original error matters more.
        return {}


def _wait_in(headers: dict[str, str]) -> float | None:
    if (milliseconds := _number(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    if not (text := headers.get("retry-after")):
        return None
    if (seconds := _number(text)) is not None:
        return seconds
    if (until := _date(text)) is None:
        return None
    # The server's own time, if it gives it, makes this right even if the two clocks differ.
    return max(0.0, until - (_date(headers.get("date", "")) or time.time()))


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None


def _date(text: str) -> float | None:
    from email.utils import parsedate_to_datetime

    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
