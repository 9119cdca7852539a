"""Keeping hidden values out of the messages of exceptions, which are text made by other code."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

from ._annotations import hides_anything
from ._names import subclasses
from ._native_errors import hide_inputs, is_validation_error
from ._unstored import safe_text
from ._views import HIDDEN

E = TypeVar("E", bound=BaseException)

#: Shorter text turns up by chance in words that have nothing to do with it.
_SHORTEST = 4


def redact(message: str, hidden: Iterable[Any]) -> str:
    """Replace each of the values, wherever the message quotes it."""
    quotes = {safe_text(show, value) for value in hidden if value for show in (repr, str)}
    for quote in sorted(quotes, key=len, reverse=True):
        if len(quote) >= _SHORTEST:
            message = message.replace(quote, HIDDEN)
    return message


def without_inputs(exc: E, model: type | None = None) -> E:
    """A copy of a pydantic `ValidationError` without its inputs, if they may hold what is hidden.

    Any other exception is returned as it is. The error knows only the name of its `model`, so
    unless that is given, every class of that name is considered.
    """
    if not is_validation_error(exc):
        return exc
    names = set(re.findall(r"\w+", exc.title))  # type: ignore[attr-defined]
    models = [model] if model else [cls for cls in subclasses(object) if cls.__name__ in names]
    return hide_inputs(exc) if any(map(hides_anything, models)) else exc
