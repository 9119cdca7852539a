"""How a run is to be started: its options, and telling them from the workflow's own arguments.

To add an option, give `StartOptions` a field, and list it in the keywords of the calls it is for.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, TypeAlias, TypedDict

import attrs

from tercet._dsl.options import Durability, Duration, check_choice, checked_name, seconds
from tercet._dsl.publishing import Attribute, checked_attributes
from tercet._dsl.signatures import Parameters
from tercet._errors import InvalidArgument
from tercet._limits import MAX_PRIORITY
from tercet._records import frozen

OnBusy: TypeAlias = Literal["reject", "enqueue", "interrupt"]
#: A time, or how long from now until then.
When: TypeAlias = Duration | datetime
#: A number of seconds from here up is over 30 years, so it is surely a Unix time.
UNIX_TIMES = 1e9


def time_of(when: When | None, now: float, what: str) -> float | None:
    """The Unix time, or None for one that is not given or never comes."""
    if when is None:
        return None
    if isinstance(when, datetime):
        return unix_time_of(when, what)
    if (length := seconds(when, what)) == math.inf:
        return None
    if length >= UNIX_TIMES:
        raise InvalidArgument(
            f"{what} is in seconds from now, and {when!r} is over 30 years. For a time of day, "
            "pass a datetime."
        )
    return round(now + length, 6)


def unix_time_of(when: datetime, what: str) -> float:
    if when.utcoffset() is None:
        raise InvalidArgument(f"{what} needs a datetime with a time zone; got {when!r}")
    # Stored times are above 0.
    return max(1.0, when.timestamp())


class CommonKeywords(TypedDict, total=False):
    """The options that every way of starting a run takes."""

    priority: int | None
    delay: When | None
    deadline: When | None
    attributes: Mapping[str, Attribute] | None
    pinned: bool


class SendKeywords(CommonKeywords, total=False):
    """The options of `Client.start_or_send`."""

    durability: Durability
    queue: str | None


class StartKeywords(SendKeywords, total=False):
    """The options of `Client.start`."""

    run_id: str | None
    key: str | None
    on_busy: OnBusy
    transaction: object


def _in_seconds(when: When | None) -> float | datetime | None:
    return when.total_seconds() if isinstance(when, timedelta) else when


def _attributes(given: Mapping[str, Attribute] | None) -> dict[str, Attribute]:
    return {} if given is None else checked_attributes(given)


@frozen(kw_only=True)
class StartOptions:
    """The options of one start, checked. `Client.start` describes each."""

    run_id: str | None = None
    durability: str = "sync"
    queue: str | None = None
    key: str | None = None
    on_busy: OnBusy = "reject"
    #: None is the parent's, or 0.
    priority: int | None = None
    delay: float | datetime | None = attrs.field(default=None, converter=_in_seconds)
    deadline: float | datetime | None = attrs.field(default=None, converter=_in_seconds)
    attributes: dict[str, Attribute] = attrs.field(default=None, converter=_attributes)
    pinned: bool = False

    def __attrs_post_init__(self) -> None:
        check_choice(self.durability, "durability", "sync", "async", "exit")
        check_choice(self.pinned, "pinned", False, True)
        check_choice(self.on_busy, "on_busy", "reject", "enqueue", "interrupt")
        names = (self.run_id, "a run id"), (self.queue, "a queue's name"), (self.key, "a key")
        for name, what in names:
            if name is not None:
                checked_name(name, what)
        priority = self.priority
        is_whole = isinstance(priority, int) and not isinstance(priority, bool)
        if priority is not None and not (is_whole and abs(priority) <= MAX_PRIORITY):
            raise InvalidArgument(
                f"priority must be a whole number from -{MAX_PRIORITY} to {MAX_PRIORITY}; got "
                f"{priority!r}"
            )
        begin, end = time_of(self.delay, 0, "delay"), time_of(self.deadline, 0, "deadline")
        if begin is None and self.delay is not None:
            raise InvalidArgument(f"delay must be finite; got {self.delay!r}")
        are_alike = isinstance(self.delay, datetime) == isinstance(self.deadline, datetime)
        if begin and end is not None and are_alike and begin >= end:
            raise InvalidArgument(
                f"The run could never begin: its delay is {self.delay}, and its deadline, which "
                f"includes the delay, is {self.deadline}."
            )

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> StartOptions:
        """From a call's options, which may include some that are only that call's."""
        return cls(**{name: options[name] for name in options.keys() & attrs.fields_dict(cls)})


def split_keywords(
    workflow: str,
    parameters: Parameters | None,
    args: Sequence[object],
    keywords: Mapping[str, Any],
    option_names: Collection[str],
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Divide a call's keywords into its options and the workflow's keyword arguments.

    A keyword that could be either is refused, unless the call has `kwargs=` to tell them apart.
    """
    options = {name: value for name, value in keywords.items() if name in option_names}
    loose = {name: value for name, value in keywords.items() if name not in options}
    unfilled = parameters.unfilled(len(args)) if parameters and keywords else ()
    if "kwargs" in loose:
        given = loose.pop("kwargs")
        if not isinstance(given, Mapping) or not all(type(name) is str for name in given):
            raise InvalidArgument(f"kwargs must be a dict with strings for keys; got {given!r}")
        if twice := given.keys() & loose.keys():
            raise InvalidArgument(f"The argument {min(twice)!r} is given twice.")
        clashes = [] if "kwargs" in given else ["kwargs"]
    else:
        given, clashes = {}, list(options)
    for name in clashes:
        if name in unfilled:
            raise InvalidArgument(
                f"{name!r} is both an option of this call and a parameter of workflow "
                f"{workflow!r}. For the parameter, pass it by position or in "
                f"kwargs={{{name!r}: ...}}. For the option alone, add kwargs={{}}."
            )
    if parameters and not parameters.takes_any_keyword:
        for name in loose:
            if name not in unfilled and name not in parameters.by_position:
                raise TypeError(
                    f"{name!r} is neither a parameter of workflow {workflow!r} nor an option of "
                    f"this call. The options are: {', '.join(option_names)}."
                )
    return options, {**given, **loose}
