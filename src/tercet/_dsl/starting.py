"""How a run is to be started: its options, and telling them from the workflow's own arguments.

To add an option, give `StartOptions` a field, and list it in the keywords of the calls it is for.
"""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

import attrs

from tercet._dsl.options import Durability, check_choice, checked_name
from tercet._errors import InvalidArgument
from tercet._journal.codec import Json

OnBusy: TypeAlias = Literal["reject", "enqueue", "interrupt"]


class CommonKeywords(TypedDict, total=False):
    """The options that every way of starting a run takes."""


class SendKeywords(CommonKeywords, total=False):
    """The options of `Client.start_or_send`."""

    durability: Durability
    queue: str | None


class StartKeywords(SendKeywords, total=False):
    """The options of `Client.start`."""

    run_id: str | None
    key: str | None
    on_busy: OnBusy


@attrs.frozen(kw_only=True)
class StartOptions:
    """The options of one start, checked. `Client.start` describes each."""

    run_id: str | None = None
    durability: str = "sync"
    queue: str | None = None
    key: str | None = None
    on_busy: OnBusy = "reject"

    def __attrs_post_init__(self) -> None:
        check_choice(self.durability, "durability", "sync", "async", "exit")
        check_choice(self.on_busy, "on_busy", "reject", "enqueue", "interrupt")
        names = (self.run_id, "a run id"), (self.queue, "a queue's name"), (self.key, "a key")
        for name, what in names:
            if name is not None:
                checked_name(name, what)

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> StartOptions:
        """From a call's options, which may include some that are only that call's."""
        return cls(**{name: options[name] for name in options.keys() & attrs.fields_dict(cls)})


class Parameters(NamedTuple):
    """The names of a workflow's parameters, which is all that a client without its code knows."""

    #: In order, those that take a position. The name is empty if they take no keyword.
    by_position: list[str]
    keyword_only: list[str]
    takes_any_keyword: bool

    @classmethod
    def of(cls, signature: inspect.Signature) -> Parameters:
        every = signature.parameters.values()
        return cls(
            [
                each.name if each.kind is each.POSITIONAL_OR_KEYWORD else ""
                for each in every
                if each.kind <= each.POSITIONAL_OR_KEYWORD
            ],
            [each.name for each in every if each.kind is each.KEYWORD_ONLY],
            any(each.kind is each.VAR_KEYWORD for each in every),
        )

    def unfilled(self, count: int) -> list[str]:
        """Those that a keyword may fill, after this many positional arguments."""
        return [*self.by_position[count:], *self.keyword_only]

    def spellings(self, arguments: Json) -> Iterator[Json]:
        """Each `[args, kwargs]` that makes the same call as these stored arguments."""
        args, kwargs = list(arguments[0]), dict(arguments[1])
        names = self.by_position
        while len(args) < len(names) and names[len(args)] in kwargs:
            args.append(kwargs.pop(names[len(args)]))
        yield [args, kwargs]
        while 0 < len(args) <= len(names) and names[len(args) - 1]:
            args, kwargs = args[:-1], {names[len(args) - 1]: args[-1], **kwargs}
            yield [args, kwargs]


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
