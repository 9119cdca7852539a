"""The values and errors that users of a graph handle. Their fields have LangGraph's names.

Stored values name these classes by this module, so it must not be moved or renamed.
"""

from __future__ import annotations

import dataclasses
import difflib
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, Final, Generic, Literal, NamedTuple, TypeAlias

import attrs
from typing_extensions import TypeVar

from tercet._errors import InvalidArgument, TaskTimeout, TercetError
from tercet._journal.codec import register_type
from tercet._retry_after import retry_after

START: Final = "__start__"
END: Final = "__end__"
INTERRUPT: Final = "__interrupt__"

Config: TypeAlias = Mapping[str, Any]
Values: TypeAlias = dict[str, Any]
#: What `interrupt_before` and `interrupt_after` take for every node.
All: TypeAlias = Literal["*"]
#: A model that has this tag is left out of the `"messages"` stream.
TAG_NOSTREAM: Final = "nostream"
T = TypeVar("T")
#: The classes of a graph's state, context, input and output.
S = TypeVar("S", default=Any)
C = TypeVar("C", default=Any)
In = TypeVar("In", default=Any)
Out = TypeVar("Out", default=Any)


class GraphRecursionError(TercetError, RecursionError):
    """A branch took more steps than `recursion_limit`."""


class InvalidUpdateError(TercetError, ValueError):
    """An input, or what a node or router returned, cannot be applied."""


class EmptyInputError(InvalidUpdateError):
    """The input is None or a `Command`, and there is no thread for it to continue."""


class GraphBubbleUp(BaseException):
    """The base of the exceptions that steer a graph. Code that catches one must raise it again.

    Those that unwind a node are not `Exception`s, so `except Exception` lets them pass.
    """


class GraphInterrupt(GraphBubbleUp):
    """Unwinds a node that called `interrupt`. `args[0][0].value` is what the node asked."""


class ParentCommand(GraphBubbleUp):
    """Unwinds a node whose inner graph has handed it a `Command`, as if it had returned that.

    The command is `args[0]`.
    """


class GraphDrained(GraphBubbleUp, TercetError):
    """The call's `RunControl` stopped the graph before its end. The thread can be continued.

    Attributes:
        reason: What was passed to `RunControl.request_drain`.
    """

    def __init__(self, reason: str = "shutdown") -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"The graph was drained: {self.reason}"


class NodeTimeoutError(TaskTimeout):
    """An attempt of a node passed one of its time limits.

    Attributes:
        node: The node's name.
        kind: Which limit it passed: `"run"` or `"idle"`.
        timeout: That limit, in seconds.
        run_timeout: The node's limit on a whole attempt, or None.
        idle_timeout: The node's limit on the time without progress, or None.
    """

    node: str
    kind: Literal["run", "idle"]
    timeout: float
    run_timeout: float | None
    idle_timeout: float | None


class NodeCancelledError(TercetError):
    """A node raised `asyncio.CancelledError` although nothing had cancelled the node.

    Attributes:
        node: The node's name.
    """

    node: str


@attrs.frozen
class NodeError:
    """What an `error_handler` receives if it has a parameter named `error` or of this type.

    Attributes:
        node: The name of the node that failed.
        error: What its last attempt raised.
    """

    node: str
    error: BaseException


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
    """A route that runs a node once on an input of your choice. Return several to fan out.

    A router returns these, and `Command(goto=...)` takes them.

    Args:
        node: The node's name.
        arg: What the node receives in place of the graph's state.

    Example::

        from tercet.graph import START, Send, StateGraph

        def fan_out(state):
            return [Send("measure", word) for word in state["words"]]

        builder = StateGraph().add_node("measure", lambda word: {"lengths": [len(word)]})
        app = builder.add_conditional_edges(START, fan_out).compile()
        assert app.invoke({"words": ["a", "bcd"]})["lengths"] == [1, 3]
    """

    node: str
    arg: Any


class _Extensible:
    """Python lets a class gain bases later only if it has an ordinary one."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Command(_Extensible, Generic[T]):
    """An update and a route together, for a node to return. As input, it continues a thread.

    Args:
        graph: `Command.PARENT` applies the command to the graph that this subgraph is a node of.
        update: An update to the state.
        resume: As input only: the answer to an open `interrupt`. If several are open, pass a dict
            from their ids to their answers.
        goto: Where to go next, in addition to the node's edges: a node's name, a `Send` or a list
            of those.
        finish: End the graph after this update, and cancel its other branches.
    """

    PARENT: ClassVar[str] = "__parent__"

    graph: str | None = None
    update: Any = None
    resume: Any = UNSET
    goto: str | Send | Sequence[str | Send] = ()
    finish: bool = False


@attrs.frozen
class Overwrite:
    """In an update, sets a key to `value` without calling the key's reducer.

    For example, `{"log": Overwrite([])}` empties a list that updates normally extend.
    """

    value: Any


@attrs.frozen
class TypedQuestion:
    """What is stored for an interrupt that has a `response_schema`, in place of its value."""

    value: Any
    response_schema: dict[str, Any]


# A dataclass, as `Command` is, since programs pass them to `asdict`, `replace` and web frameworks.
@dataclasses.dataclass(frozen=True, slots=True)
class Interrupt:
    """An open call of `interrupt`, as listed under `"__interrupt__"` in a graph's output.

    Attributes:
        value: What the node passed to `interrupt`.
        id: The key for this interrupt's answer in `Command(resume={id: answer})`.
        response_schema: The JSON Schema that was passed to `interrupt`, or that of the class.
    """

    value: Any
    id: str
    response_schema: dict[str, Any] | None = dataclasses.field(
        default=None, kw_only=True, repr=False
    )

    def __post_init__(self) -> None:
        if type(question := self.value) is TypedQuestion:
            object.__setattr__(self, "value", question.value)
            object.__setattr__(self, "response_schema", question.response_schema)

    @property
    def _stored(self) -> Any:
        schema = self.response_schema
        return self.value if schema is None else TypedQuestion(self.value, schema)


def fields_of(interrupt: Interrupt) -> dict[str, Any]:
    """An interrupt as a stream shows it. `dataclasses.asdict` would convert its value too."""
    return {each.name: getattr(interrupt, each.name) for each in dataclasses.fields(interrupt)}


def is_invalid_resume(error: BaseException) -> bool:
    """Return whether `error` says that an answer did not fit its interrupt's `response_schema`."""
    return hasattr(error, "_refuses_answer")


def _is_transient(error: Exception) -> bool:
    """Whether trying again could help: not for a mistake in the code, nor for a refused request."""
    if isinstance(error, ConnectionError) or retry_after(error) is not None:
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
    """When to try a failed node again, for `add_node(retry_policy=...)`.

    Attributes:
        initial_interval: The seconds to wait before the second attempt.
        backoff_factor: Each later delay is the previous one multiplied by this.
        max_interval: The longest delay, in seconds. A `Retry-After` header may ask for a longer
            one, of up to ten minutes.
        max_attempts: The most attempts to make, including the first.
        jitter: Shorten each delay by a random amount, up to half.
        retry_on: The exception class to retry, a sequence of classes, or a function that takes the
            exception and returns whether to retry. The default retries connection errors,
            `TaskTimeout`, HTTP statuses from 500 up, responses with a `Retry-After` header and
            unfamiliar exceptions, but not those that look like bugs, such as `ValueError` and
            `KeyError`.
    """

    initial_interval: float = 0.5
    backoff_factor: float = 2.0
    max_interval: float = 128.0
    max_attempts: int = 3
    jitter: bool = True
    retry_on: type[Exception] | Sequence[type[Exception]] | Callable[[Exception], bool] = (
        _is_transient
    )

    def covers(self, error: Exception) -> bool:
        """Return whether `retry_on` says to retry after `error`."""
        on = self.retry_on
        if isinstance(on, type):
            return isinstance(error, on)
        return isinstance(error, tuple(on)) if isinstance(on, Sequence) else bool(on(error))


class StateUpdate(NamedTuple):
    """One update for `CompiledGraph.bulk_update_state`.

    Attributes:
        values: The update, which goes through the reducers.
        as_node: The node whose result it counts as.
        task_id: The `id` of one of a snapshot's `tasks`, if the update is for that task alone.
    """

    values: Any
    as_node: str | None = None
    task_id: str | None = None


class NodeSnapshot(NamedTuple):
    """One run of a node, as listed in `StateSnapshot.tasks`."""

    id: str
    name: str
    error: str | None = None
    interrupts: tuple[Interrupt, ...] = ()
    #: For a subgraph: its config, or with `subgraphs=True` its snapshot.
    state: Any = None
    result: Any = None


class StateSnapshot(NamedTuple):
    """A thread at one checkpoint, from `CompiledGraph.get_state` or `get_state_history`.

    Attributes:
        values: The state.
        next: The names of the nodes that have still to run. It is empty if the graph has ended.
        config: A config that names this checkpoint. Pass it to `invoke` or `update_state` to go on
            from here.
        metadata: Facts about the checkpoint, such as its `step` and `source`.
        created_at: When the checkpoint was made, as ISO 8601 text.
        parent_config: The config of the previous checkpoint, or None.
        tasks: The nodes that run from this checkpoint, each with its `id`, `name`, `error`,
            `interrupts`, `state` and `result`.
        interrupts: The open interrupts.
    """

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
