"""`@entrypoint`: a workflow written as a plain `def`, which wires tasks together with promises."""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn, ParamSpec, Protocol, TypeVar, overload

import trio

from tercet._dsl.concurrency import open_group
from tercet._dsl.options import Limits
from tercet._dsl.signatures import is_async
from tercet._dsl.tasks import PROMISE, Task
from tercet._dsl.workflows import Workflow
from tercet._errors import UsageError

P = ParamSpec("P")
R = TypeVar("R")
_Callee = Task[..., Any] | Workflow[..., Any]


class Promise:
    """The result of a call, to a task or a workflow, that has not run yet."""

    def __init__(self, task: _Callee, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._task = task
        self._inputs: list[Promise] = []
        # Copied now, since the entrypoint may go on to change a list that it passed.
        self._arguments = _substitute((args, kwargs), self._note_input)
        self._done = trio.Event()
        self._value: Any = None

    def _note_input(self, promise: Promise) -> Promise:
        self._inputs.append(promise)
        return promise

    async def _keep(self) -> None:
        for promise in self._inputs:
            await promise._done.wait()
        args, kwargs = _substitute(self._arguments, _value_of)
        self._value = await self._task(*args, **kwargs)
        self._done.set()

    def _refuse(self, *args: object) -> NoReturn:
        raise UsageError(
            f"The result of {self._task.name}(...) is a promise, and has no value yet. In a `def` "
            "entrypoint, pass it to another task or return it. To read it, make the entrypoint an "
            "`async def` and await the call."
        )

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    def __repr__(self) -> str:
        return f"<promise of {self._task.name}(...)>"

    __hash__ = object.__hash__


_ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or"]
_READS = (
    "bool str format int float index len iter contains getitem call neg abs round eq ne lt le gt ge"
)
for _name in [*_READS.split(), *_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC)]:
    setattr(Promise, f"__{_name}__", Promise._refuse)


def _value_of(promise: Promise) -> Any:
    return promise._value


def _substitute(value: Any, replace: Callable[[Promise], Any]) -> Any:
    """A copy of nested collections, with each promise replaced."""
    kind = type(value)
    if kind is Promise:
        return replace(value)
    if kind is dict:
        return {_substitute(k, replace): _substitute(v, replace) for k, v in value.items()}
    if kind in (list, tuple, set, frozenset):
        return kind(_substitute(item, replace) for item in value)
    if isinstance(value, tuple) and hasattr(kind, "_make"):
        return kind._make(_substitute(item, replace) for item in value)
    return value


def _with_promises(function: Callable[P, Any]) -> Callable[P, Coroutine[Any, Any, Any]]:
    @functools.wraps(function)
    async def run(*args: P.args, **kwargs: P.kwargs) -> Any:
        return await _call_with_promises(function, args, kwargs)

    return run


async def _call_with_promises(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Run a `def` entrypoint, and then the calls that it has promised.

    This is separate from the wrapper in `entrypoint`, because that wrapper is pickled by value,
    along with every global that it uses.
    """
    promises: list[Promise] = []

    def promise(task: _Callee, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Promise:
        promises.append(Promise(task, args, kwargs))
        return promises[-1]

    token = PROMISE.set(promise)
    try:
        result = function(*args, **kwargs)
    finally:
        PROMISE.reset(token)
    async with open_group(first_only=True) as group:
        for each in promises:
            group.start_soon(each._keep)
    return _substitute(result, _value_of)


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Workflow[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, Any], /) -> Workflow[P, Any]: ...


@overload
def entrypoint(
    function: Callable[P, Coroutine[Any, Any, R]],
    /,
    *,
    name: str | None = None,
    limit: Limits = None,
) -> Workflow[P, R]: ...
@overload
def entrypoint(
    function: Callable[P, Any], /, *, name: str | None = None, limit: Limits = None
) -> Workflow[P, Any]: ...
@overload
def entrypoint(*, name: str | None = None, limit: Limits = None) -> _Decorator: ...
def entrypoint(function: Any = None, /, *, name: str | None = None, limit: Limits = None) -> Any:
    """Make a function a workflow, as `@workflow` does, but also accept a plain `def`.

    In a plain `def`, calling a task returns a promise of its result. Pass the promise to another
    task or return it, alone or in a collection. Each task starts as soon as its inputs are ready.
    Reading a promise's value raises `UsageError`, so to branch on a result, use `async def`.

    Args:
        function: The function to decorate.
        name: As for `workflow`.
        limit: As for `workflow`.

    Example::

        @tercet.task
        def square(number: int) -> int:
            return number * number

        @tercet.entrypoint
        def fourth_power(number: int) -> int:
            return square(square(number))

        assert tercet.run(fourth_power, 2) == 16
    """
    if function is None:
        return functools.partial(entrypoint, name=name, limit=limit)
    if callable(function) and not is_async(function):
        function = _with_promises(function)
    return Workflow(function, name=name, limit=limit)
