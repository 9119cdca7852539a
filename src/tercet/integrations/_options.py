"""The options that every `durable` takes for an agent's model calls and tool calls."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TypedDict

import attrs

from tercet._dsl.options import Duration, Limits, Retry, retry_delay
from tercet._dsl.tasks import Task
from tercet._errors import InvalidArgument, TercetError, UsageError

#: In `tools=`, the key for the options that apply to every tool.
EVERY_TOOL = "*"


class CallOptions(TypedDict, total=False):
    """A dict of options for an agent's model calls, or for the calls of one tool.

    Each call is a task, and these are options of `tercet.task`, which describes them. The `key`
    function of a tool's `Limit` is given the tool's arguments by keyword.
    """

    retry: Retry | None
    timeout: Duration | None
    limit: Limits
    at_most_once: bool
    abandon_on_cancel: bool
    unload: bool


class IncompleteReply(TercetError, ConnectionError):
    """A model's stream ended before its reply did. The part that arrived is not used."""


def is_transient(error: BaseException) -> bool:
    """Return whether a model call that raised `error` may succeed if it is made again.

    That is so after a timeout, a broken connection, an `IncompleteReply`, an error that the server
    sent inside a stream, and the HTTP statuses 408, 409, 429 and 5xx. The error's causes count too.
    By default a model call has `Retry(attempts=5, on=is_transient)`.
    """
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_transient, error.exceptions))
    if isinstance(status := getattr(error, "status_code", None), int):
        # An error with the status 200 came inside a stream.
        return status in (200, 408, 409, 429) or status >= 500
    # The providers' clients and httpx are optional, so their classes are known by name.
    names = [kind.__name__ for kind in type(error).__mro__]
    return (
        isinstance(error, ConnectionError | TimeoutError)
        or names[0] == "APIError"
        or "APIConnectionError" in names
        or "TransportError" in names
        or "IncompleteStreamError" in names
        or (error.__cause__ is not None and is_transient(error.__cause__))
    )


class AgentOptions:
    """The `model` and `tools` arguments of `durable`, checked and with their defaults."""

    def __init__(self, model: CallOptions | None, tools: Mapping[str, CallOptions] | None) -> None:
        self.model: CallOptions = {"retry": Retry(attempts=5, on=is_transient)}
        self.model.update(_checked({} if model is None else model, "model"))
        #: Whether the user has asked for the model's retries, which are otherwise a default.
        self.has_model_retry = bool(model and model.get("retry"))
        if not isinstance(tools, Mapping | None):
            raise InvalidArgument(
                f"tools takes a dict from a tool's name to its options; got {tools!r}. Give the "
                "tools themselves to the agent."
            )
        self._tools = {
            name: _checked(options, f"tools[{name!r}]") for name, options in (tools or {}).items()
        }

    def for_tool(self, name: str) -> CallOptions:
        return {**self._tools.get(EVERY_TOOL, {}), **self._tools.get(name, {})}

    def check_tool_names(self, names: Collection[str]) -> None:
        """Refuse options for a tool that is not in `names`, the whole list of an agent's tools."""
        for name in self._tools:
            if name != EVERY_TOOL and name not in names:
                raise InvalidArgument(
                    f"tools has options for {name!r}, but the agent has no such tool. Its tools "
                    f"are: {', '.join(sorted(names)) or 'none'}. For a sub-agent's tool, give the "
                    "options to that agent's own `durable`."
                )


def _checked(options: CallOptions, what: str) -> CallOptions:
    known = CallOptions.__annotations__
    if not isinstance(options, Mapping) or not options.keys() <= known.keys():
        raise InvalidArgument(
            f"{what} takes a dict with any of the keys {', '.join(known)}; got {options!r}"
        )
    # A task checks the values.
    Task(_checked, **options)
    if (retry := options.get("retry")) is None:
        return options

    def is_wanted(error: Exception) -> bool:
        # Another attempt would be refused too, and would repeat what came before the refusal.
        return not isinstance(error, UsageError) and retry_delay(retry, 0, error, "") is not None

    return {**options, "retry": attrs.evolve(retry, on=is_wanted)}
