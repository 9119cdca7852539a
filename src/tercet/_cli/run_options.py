"""The options that say how to start a run, and those that choose among stored runs."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, TypeVar

import click

from tercet._cli import inputs, store_options, terminal
from tercet._cli.exits import CommandFailed
from tercet._dsl.publishing import Attribute, checked_attributes, readings_of
from tercet._limits import MAX_PRIORITY
from tercet.stores import Store

F = TypeVar("F", bound=Callable[..., Any])

_FILTERS = ("statuses", "workflow", "key", "parent", "prefix", "attributes", "since", "until")


class _Past(click.ParamType):  # type: ignore[type-arg]
    """A date or a time, which is local unless it has a zone, or how long ago. Gives a Unix time."""

    name = "time"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        text = str(value).strip()
        # A bare number could be seconds ago, a Unix time or a date.
        if not text.replace(".", "").isdecimal():
            with contextlib.suppress(ValueError, OverflowError):
                return datetime.fromisoformat(text).timestamp()
            with contextlib.suppress(click.BadParameter):
                return time.time() - inputs.Seconds().convert(text, param, ctx)
        self.fail(f"{text!r} is not a time. Write 2h for that long ago, or 2030-01-31T09:00.")


class _Deadline(inputs.Seconds):
    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        return math.inf if value == "none" else super().convert(value, param, ctx)


def _pairs(ctx: click.Context, param: Any, given: tuple[str, ...]) -> dict[str, str] | None:
    pairs: dict[str, str] = {}
    for each in given:
        name, equals, word = each.partition("=")
        if not (name and equals and word):
            raise click.BadParameter(f"{each!r} is not NAME=VALUE. Is a shell variable unset?")
        if pairs.setdefault(name, word) != word:
            raise click.BadParameter(f"{name!r} is given twice, with different values.")
    return pairs or None


def _attributes(ctx: click.Context, param: Any, given: tuple[str, ...]) -> Any:
    pairs = _pairs(ctx, param, given)
    return pairs and {name: readings_of(word)[0] for name, word in pairs.items()}


def filter_option(name: str, **settings: Any) -> Callable[[F], F]:
    """An option that may be given only once. Otherwise all but its last value would be ignored."""

    def only(ctx: click.Context, param: Any, given: tuple[Any, ...]) -> Any:
        if len(set(given)) > 1:
            raise click.BadParameter("It is given more than once. Use one command for each value.")
        return given[0] if given else None

    return click.option(name, multiple=True, callback=only, **settings)


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


starting = _together(
    click.option(
        "--priority",
        type=click.IntRange(-MAX_PRIORITY, MAX_PRIORITY),
        help="Workers take higher ones first.",
    ),
    click.option("--delay", type=inputs.Seconds(), help="How long to wait before it begins."),
    click.option("--deadline", type=_Deadline(), help="Cancel it if it has not ended by then."),
    click.option(
        "--attribute",
        "attributes",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_attributes,
        help="Something to find it by.",
    ),
    click.option(
        "--pinned", is_flag=True, help="Keep it on the version of the code that begins it."
    ),
)
new_deadline = click.option(
    "--deadline", type=_Deadline(), help="A new deadline, counted from now, or `none`."
)
filters = _together(
    store_options.status_option,
    filter_option("--workflow", metavar="NAME", help="Only runs of this workflow."),
    filter_option("--key", help="Only runs with this key."),
    filter_option("--parent", metavar="RUN_ID", help="Only children of this run."),
    filter_option("--prefix", metavar="TEXT", help="Only runs whose ids start with this."),
    click.option(
        "--attribute",
        "attributes",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_pairs,
        help="Only runs with this attribute.",
    ),
    filter_option("--since", type=_Past(), help="Only runs created since then: 2h, or 2030-01-31."),
    filter_option("--until", type=_Past(), help="Only runs created before then."),
)


def given_filters(options: Mapping[str, Any]) -> dict[str, Any]:
    """The values of those of `filters` that were given."""
    given = {name: options[name] for name in _FILTERS if options[name] is not None}
    for name, value in given.items():
        if value == "":
            raise CommandFailed(f"--{name} is empty. Is a shell variable unset?")
    return given


def for_store(store: Store, given: Mapping[str, Any]) -> dict[str, Any]:
    """The filters as a store takes them. An attribute's value has the type that runs gave it."""
    typed = {}
    for name, word in given.get("attributes", {}).items():
        readings = readings_of(word)
        checked_attributes({name: readings[0]})
        found = [each for each in readings if store.runs(attributes={name: each}, limit=1)]
        typed[name] = (found or readings)[0]
        if len(found) > 1:
            terminal.tell(
                f"Some runs have {name}={word} as text, and they are left out. For those, write "
                f"'{name}=\"{word}\"'."
            )
    return {**given, "attributes": typed} if typed else dict(given)


def shown(attributes: Mapping[str, Attribute]) -> str:
    """Attributes as they are typed."""

    def word(value: Attribute) -> str:
        is_bare = isinstance(value, str) and value.split() == [value] == readings_of(value)
        return str(value) if is_bare else terminal.to_json(value)

    return " ".join(f"{name}={word(value)}" for name, value in attributes.items())
