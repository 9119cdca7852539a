"""The options of a node that limit its time, cache its results and trim its traces."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import attrs

from tercet._dsl.options import Duration, check_choice, seconds


def _seconds(value: Duration | None) -> float | None:
    return None if value is None else seconds(value, "a policy's timeout or ttl")


@attrs.frozen
class TimeoutPolicy:
    """How long each attempt of a node may take, for `add_node(timeout=...)`.

    An attempt that passes either limit raises `NodeTimeoutError`. Both limits take seconds or a
    `timedelta`.

    Args:
        run_timeout: The time allowed in all.
        idle_timeout: The time allowed between signs of progress. Only an `async def` can have one.
        refresh_on: What counts as progress. With `"heartbeat"`, only `runtime.heartbeat()` does.
            With `"auto"`, so do the node's stream chunks, and the events of the langchain-core
            models and tools that it calls.
    """

    run_timeout: float | None = attrs.field(default=None, converter=_seconds)
    idle_timeout: float | None = attrs.field(default=None, converter=_seconds)
    refresh_on: Literal["auto", "heartbeat"] = "auto"

    def __attrs_post_init__(self) -> None:
        check_choice(self.refresh_on, "refresh_on", "auto", "heartbeat")


@attrs.frozen(kw_only=True)
class TracePolicy:
    """What tracers record of a node's own input and output, for `add_node(trace_policy=...)`.

    Use it to leave large values out. It does not hide secrets: the graph, and the models and tools
    that the node calls, are traced as usual, and other callback handlers get the real values.

    Args:
        process_inputs: A function from the node's input to what is recorded.
        process_outputs: The same, for what the node returns.
    """

    process_inputs: Callable[[Any], Any] | None = None
    process_outputs: Callable[[Any], Any] | None = None


def omit_payload(value: Any) -> dict[str, Any]:
    """For a `TracePolicy`: record nothing in place of `value`."""
    return {}


@attrs.frozen(kw_only=True)
class CachePolicy:
    """Lets a node reuse its result for the same input, for `add_node(cache_policy=...)`.

    The results are kept in the `cache` that is passed to `compile`. With no cache, the node always
    runs. A result that depends on the answer to an `interrupt` is not cached.

    Args:
        key_func: A function from the node's input to a string or bytes. By default, two inputs
            are the same if they would be stored alike.
        ttl: How long a result is kept, in seconds or as a `timedelta`. By default it stays.
    """

    key_func: Callable[..., str | bytes] | None = None
    ttl: float | None = attrs.field(default=None, converter=_seconds)
