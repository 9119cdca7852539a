"""The state of a graph that is just one function: an entrypoint, or one call of a task.

The function's node starts at once, with the graph's input as its argument. Its result is the state
that users see. The keys below are part of the stored format.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, Generic, NamedTuple, TypeVar

import attrs

from tercet._journal import codec
from tercet._reflection import signature_of
from tercet.graph._model.copy_on_read import isolate
from tercet.graph._model.schema import Schema
from tercet.graph._types import END, Values

R = TypeVar("R")
S = TypeVar("S")

#: The key of a task's result. An entrypoint's is under `END`.
RETURN: Final = "__return__"
#: A list of the value that `entrypoint.final` saved, or an empty one if that is the result itself.
_SAVED: Final = "__saved__"


@attrs.frozen(kw_only=True)
class ResultAndSave(Generic[R, S]):
    """For an entrypoint to return, so that the next call's `previous` differs from the result.

    Args:
        value: What the caller gets.
        save: What the next call on the thread gets as `previous`.
    """

    value: R
    save: S


class FunctionSchema(Schema):
    def __init__(
        self, function: Callable[..., Any], name: str, key: str, takes: Any, returns: Any
    ) -> None:
        """`key` is `END` or `RETURN`. `takes` and `returns` are the function's type hints."""
        super().__init__(None, None, None, None)
        self.function, self.entry, self.key = function, name, key
        self.takes, self.returns = takes, returns
        # Values are replaced, and never extended as the lists of an open schema are.
        self.open = False
        codec.expect(takes)
        codec.expect(returns)

    def updates_in(self, value: Any, who: str) -> list[Values]:
        """A result as an update. An input is read in the same way, and never folded."""
        if value is None:
            return []
        if type(value) is Returned:
            value = value.value
        if self.key == RETURN:
            return [{RETURN: value}]
        if isinstance(value, ResultAndSave):
            return [{END: value.value, _SAVED: [value.save]}]
        return [{END: value, _SAVED: []}]

    def prepare(self, update: Values, *args: Any, **kwargs: Any) -> Values:
        return update

    def everything(self, values: Values, stored: bool) -> Any:
        return isolate(values.get(self.key), stored)

    result = everything

    def traced(self, value: Any) -> Any:
        """The node's argument or its result, as a trace shows it."""
        if type(value) is Returned:
            return self.updates_in(value, "")[0][self.key]
        try:
            if type(value) is Arguments:
                return (
                    signature_of(self.function).bind_partial(*value.args, **value.kwargs).arguments
                )
        except (TypeError, ValueError):
            return value._asdict()
        return value


class Arguments(NamedTuple):
    """A task's input. It goes by reference and is never stored, so it may hold live objects."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __deepcopy__(self, memo: object) -> Arguments:
        return self


@attrs.frozen
class Returned:
    """A function's result. The wrapper keeps a `Command` or None from having a node's meaning."""

    value: Any


def previous_in(state: Values) -> Values:
    """The part of an entrypoint's state that `previous` reads. Its tasks inherit this."""
    return {key: state[key] for key in (END, _SAVED) if key in state}


def previous_of(state: Values, stored: bool) -> Any:
    saved = state.get(_SAVED)
    return isolate(saved[0] if saved else state.get(END), stored)
