"""The values and errors that users of a graph handle. Their fields have LangGraph's names.

Stored values name these classes by this module, so it must not be moved or renamed.
"""

from __future__ import annotations

import difflib
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, Final, Generic, NamedTuple, TypeAlias, TypeVar

import attrs

from tercet._errors import InvalidArgument, TercetError
from tercet._journal.codec import register_type

START: Final = "__start__"
END: Final = "__end__"
INTERRUPT: Final = "__interrupt__"

Config: TypeAlias = Mapping[str, Any]
Values: TypeAlias = dict[str, Any]
T = TypeVar("T")


class GraphRecursionError(TercetError, RecursionError):
    """A branch took more steps than `recursion_limit`."""


class InvalidUpdateError(TercetError, ValueError):
    """An input, or what a node or router returned, cannot be applied."""


class _Unset:
    def __repr__(self) -> str:
        return "UNSET"

    def __reduce__(self) -> str:
        # It is compared by identity, so a copy must be the same object.
        return "UNSET"


#: Marks an argument that was not given, where None is a value like any other.
UNSET: Final[Any] = _Unset()
register_type(_Unset, lambda _: None, lambda _: UNSET, "tercet.Unset")


@attrs.frozen
class Send:
    """Run `node` once, on `arg` in place of the graph's state."""

    node: str
    arg: Any


class _Extensible:
    """Python lets a class gain bases later only if it has an ordinary one."""


@attrs.frozen(kw_only=True)
class Command(_Extensible, Generic[T]):
    """An update and a route together, from a node; or, as input, how to go on with a thread."""

    PARENT: ClassVar[str] = "__parent__"

    graph: str | None = None
    update: Any = None
    resume: Any = attrs.field(default=UNSET)
    goto: str | Send | Sequence[str | Send] = ()
    #: End the graph after this update, and cancel its other branches.
    finish: bool = False


@attrs.frozen
class Overwrite:
    """Set a key to `value` without calling its reducer."""

    value: Any


@attrs.frozen
class Interrupt:
    value: Any
    id: str
    #: Always None. Code written for LangGraph may read it.
    response_schema: None = attrs.field(default=None, init=False, repr=False)


def _is_transient(error: Exception) -> bool:
    """Whether trying again could help: not for a mistake in the code, nor for a refused request."""
    if isinstance(error, ConnectionError):
        return True
    for module, name in (("httpx", "HTTPStatusError"), ("requests", "HTTPError")):
        if isinstance(error, getattr(sys.modules.get(module), name, ())):
            response = getattr(error, "response", None)
            return response is None or 500 <= response.status_code < 600
    if isinstance(error, TercetError):
        return isinstance(error, TimeoutError)
    mistakes = (ValueError, TypeError, ArithmeticError, ImportError, LookupError, NameError)
    others = (SyntaxError, RuntimeError, ReferenceError, StopIteration, StopAsyncIteration, OSError)
    return not isinstance(error, mistakes + others)


class RetryPolicy(NamedTuple):
    initial_interval: float = 0.5
    backoff_factor: float = 2.0
    max_interval: float = 128.0
    max_attempts: int = 3
    jitter: bool = True
    retry_on: type[Exception] | Sequence[type[Exception]] | Callable[[Exception], bool] = (
        _is_transient
    )

    def covers(self, error: Exception) -> bool:
        on = self.retry_on
        if isinstance(on, type):
            return isinstance(error, on)
        return isinstance(error, tuple(on)) if isinstance(on, Sequence) else bool(on(error))


def _discard(chunk: Any) -> None:
    """The writer of a `Runtime` that was made by hand."""


@attrs.frozen(kw_only=True)
class Runtime(Generic[T]):
    """What a node gets as its `runtime` argument."""

    context: T = attrs.field(default=None)
    store: Any = None
    stream_writer: Callable[[Any], None] = _discard


class NodeSnapshot(NamedTuple):
    """One activation of a node, as listed in `StateSnapshot.tasks`."""

    id: str
    name: str
    error: str | None = None
    interrupts: tuple[Interrupt, ...] = ()
    #: For a subgraph: its config, or with `subgraphs=True` its snapshot.
    state: Any = None
    result: Any = None


class StateSnapshot(NamedTuple):
    values: Values
    next: tuple[str, ...]
    config: dict[str, Any]
    metadata: dict[str, Any] | None
    created_at: str | None
    parent_config: dict[str, Any] | None
    tasks: tuple[NodeSnapshot, ...]
    interrupts: tuple[Interrupt, ...]


def nearest(name: object, valid: Collection[str]) -> str:
    """The sentence that follows a complaint about an unknown name."""
    if close := difflib.get_close_matches(str(name), valid, n=1, cutoff=0.5):
        return f"Did you mean {close[0]!r}?"
    shown = ", ".join(map(repr, sorted(valid)[:20]))
    return f"The choices are {shown}." if valid else "There are none."


def refuse_unsupported(where: str, given: Mapping[str, Any]) -> None:
    """Raise for keyword arguments that we lack, unless they only say that a feature is off."""
    for name, value in given.items():
        if not (value is None or value is False or value == () or (name, value) in _DEFAULTS):
            raise InvalidArgument(f"tercet does not support the argument {name!r} of {where}.")


_DEFAULTS = [("version", "v1")]
