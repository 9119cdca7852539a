"""The filters by which a client finds runs, checked and put in the form that a store takes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypeAlias, TypedDict, cast

from tercet._dsl.options import check_choice, checked_name, seconds
from tercet._dsl.publishing import Attribute, checked_attributes
from tercet._dsl.starting import UNIX_TIMES, unix_time_of
from tercet._dsl.workflows import Runnable, as_workflow
from tercet._errors import InvalidArgument
from tercet.stores._protocol import ENDED, LIVE, Filters, Status

Statuses: TypeAlias = Status | str | Iterable[Status | str]
#: A time, a Unix time, or how long ago.
Past: TypeAlias = datetime | float | timedelta

STATUS_WORDS = {each.value: {each} for each in Status} | {"live": LIVE, "ended": ENDED}


class KeywordFilters(TypedDict, total=False):
    key: str | None
    parent: str | None
    prefix: str | None
    attributes: Mapping[str, Attribute] | None
    since: Past | None
    until: Past | None


class RunFilters(KeywordFilters, total=False):
    """`Client.list` describes each."""

    status: Statuses | None
    workflow: Runnable[Any] | str | None


def checked_filters(given: Mapping[str, Any], now: float) -> Filters:
    """The store's filters for these `RunFilters`, without those that are None."""
    filters: dict[str, Any] = {}
    for name, value in given.items():
        if name not in RunFilters.__annotations__:
            known = ", ".join(RunFilters.__annotations__)
            raise TypeError(f"Runs cannot be filtered by {name!r}. The filters are: {known}.")
        if value is None:
            continue
        if name == "status":
            filters["statuses"] = _statuses(value)
        elif name == "attributes":
            filters[name] = checked_attributes(value)
        elif name in ("since", "until"):
            filters[name] = _time(value, now, name)
        elif name == "workflow" and not isinstance(value, str):
            filters[name] = as_workflow(value).name
        else:
            filters[name] = value if value == "" else checked_name(value, f"the filter {name!r}")
    return cast(Filters, filters)


def _statuses(given: Statuses) -> frozenset[Status]:
    words = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for word in words:
        check_choice(word, "status", *STATUS_WORDS)
    return frozenset(status for word in words for status in STATUS_WORDS[word])


def _time(given: Past, now: float, what: str) -> float:
    if isinstance(given, datetime):
        return unix_time_of(given, what)
    if isinstance(given, timedelta):
        return now - seconds(given, what)
    if type(given) in (int, float) and (given == 0 or UNIX_TIMES <= given < math.inf):
        return float(given)
    raise InvalidArgument(
        f"{what} must be a datetime, a Unix time, or a timedelta for that long ago; got {given!r}"
    )
