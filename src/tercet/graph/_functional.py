"""The decorators of `tercet.func`. Each makes a graph whose one node is the decorated function."""

from __future__ import annotations

import asyncio
import concurrent.futures
import functools
import inspect
import types
import typing
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, overload

import attrs

from tercet._dsl.options import Duration
from tercet._dsl.signatures import is_async, name_of
from tercet._errors import InvalidArgument
from tercet._reflection import signature_of
from tercet.graph._builder import StateGraph
from tercet.graph._compiled import CompiledGraph
from tercet.graph._execution.node_context import current_node_context
from tercet.graph._execution.task_calls import start_call
from tercet.graph._model.definition import Graph
from tercet.graph._model.function import RETURN, Arguments, FunctionSchema, ResultAndSave, Returned
from tercet.graph._model.node_options import cache_namespace, with_cache
from tercet.graph._model.policies import CachePolicy, TimeoutPolicy
from tercet.graph._model.signatures import resolve
from tercet.graph._types import END, START, RetryPolicy

P = ParamSpec("P")
R = TypeVar("R")
C = TypeVar("C")

_INJECTED = ("config", "runtime", "writer", "store", "previous")


class _Function:
    """A user's function, as the node of its graph calls it."""

    def __init__(self, function: Callable[..., Any], decorator: str) -> None:
        if not callable(function):
            raise TypeError(
                f"@{decorator} takes a function, and options by keyword; got {function!r}."
            )
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise NotImplementedError(
                f"@{decorator} needs a function that returns one value, and {name_of(function)} is "
                "a generator. To stream values, pass them to `get_stream_writer()`."
            )
        self.function = function
        try:
            self.signature = signature_of(function)
        except ValueError:
            self.signature = signature_of(lambda *args, **kwargs: None)
        bound = function.keywords if isinstance(function, functools.partial) else {}
        self._wants = [
            name
            for name, parameter in self.signature.parameters.items()
            if name in _INJECTED and name not in bound and _is_injected(parameter)
        ]

    def hint(self, annotation: Any) -> Any:
        return resolve(annotation, self.function) or Any

    def call(self, given: Any) -> Any:
        """Call the function with a task's `Arguments`, or with an entrypoint's input."""
        args, kwargs = given if type(given) is Arguments else ((given,), {})
        if self._wants:
            node_context = current_node_context()
            passed = self.signature.bind_partial(*args, **kwargs).arguments
            kwargs = kwargs | {
                name: node_context.inject(name) for name in self._wants if name not in passed
            }
        return self.function(*args, **kwargs)

    def builder(
        self, schema: FunctionSchema, context_schema: Any, **options: Any
    ) -> StateGraph[Any]:
        # The function is an argument so that tercet can read its code, to see if it needs asyncio.
        run = _run_async if is_async(self.function) else _run
        builder = StateGraph[Any](schema, context_schema)
        builder.add_node(schema.entry, functools.partial(run, self, self.function), **options)
        return builder.add_edge(START, schema.entry).add_edge(schema.entry, END)


def _is_injected(parameter: inspect.Parameter) -> bool:
    """Not so for a parameter such as `store: str = "main"`, which only has the same name."""
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        return False
    if parameter.name in ("previous", "runtime") or parameter.annotation is parameter.empty:
        return True
    hint = str(parameter.annotation).lower()
    return parameter.default is parameter.empty or parameter.name in hint or "callable" in hint


def _run(function: _Function, code: object, given: Any) -> Any:
    result = function.call(given)
    # It may be an `async def` behind a plain decorator.
    return _awaited(result) if inspect.iscoroutine(result) else Returned(result)


async def _run_async(function: _Function, code: object, given: Any) -> Any:
    return await _awaited(function.call(given))


async def _awaited(result: Awaitable[Any]) -> Returned:
    return Returned(await result)


if typing.TYPE_CHECKING:

    class _Future(concurrent.futures.Future[R], asyncio.Future[R]):  # type: ignore[misc]
        """A call returns one or the other, to suit the code that makes it."""


class FunctionTask(Generic[P, R]):
    """A function that has been decorated with `tercet.func.task`. Calling it returns a future."""

    def __init__(self, function: Callable[P, Any], name: str | None, **options: Any) -> None:
        node = _Function(function, "task")
        functools.update_wrapper(self, function, updated=())
        self.func = function
        self.name = self.__name__ = name_of(function) if name is None else name
        returns = node.hint(node.signature.return_annotation)
        schema = FunctionSchema(function, self.name, RETURN, Any, returns)
        if isinstance(policy := options["cache_policy"], CachePolicy) and policy.key_func:
            key_func = functools.partial(_unpacked, policy.key_func)
            options["cache_policy"] = attrs.evolve(policy, key_func=key_func)
        builder = node.builder(schema, None, **options)
        graph = builder.compile(name=self.name, scheduler="superstep")._graph
        # It is fixed now, since it covers variables of the function's closure, which may change.
        self._namespace = cache_namespace(graph.nodes[self.name].spec)
        self._graph = graph.with_nodes(
            lambda it: attrs.evolve(it, spec=attrs.evolve(it.spec, cache_namespace=self._namespace))
        )
        #: The cache that the latest caller had, and the graph with that cache.
        self._cached: tuple[Any, Graph] = None, self._graph

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> _Future[R]:
        node_context = current_node_context(f"Task {self.name!r}, from tercet.func,")
        cache, (latest, graph) = node_context.spec.cache, self._cached
        if cache is not latest:
            graph = self._graph if cache is None else with_cache(self._graph, cache)
            self._cached = cache, graph
        future: _Future[R] = start_call(node_context, graph, Arguments(args, kwargs))
        return future

    def clear_cache(self, cache: Any) -> None:
        """Delete this task's results from `cache`."""
        cache.clear([self._namespace])

    async def aclear_cache(self, cache: Any) -> None:
        """The async form of `clear_cache`."""
        await cache.aclear([self._namespace])

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<task {self.name}>"


def _unpacked(key_func: Callable[..., str | bytes], arguments: Arguments) -> str | bytes:
    return key_func(*arguments.args, **arguments.kwargs)


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> FunctionTask[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> FunctionTask[P, R]: ...


@overload
def task(
    function: Callable[P, Coroutine[Any, Any, R]], /, *, name: str | None = None, **options: Any
) -> FunctionTask[P, R]: ...
@overload
def task(
    function: Callable[P, R], /, *, name: str | None = None, **options: Any
) -> FunctionTask[P, R]: ...
@overload
def task(*, name: str | None = None, **options: Any) -> _Decorator: ...
def task(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
    cache_policy: CachePolicy | None = None,
    timeout: Duration | TimeoutPolicy | None = None,
    **options: Any,
) -> Any:
    """Make a function a step that does not run again once it has finished, as `@task(...)`.

    Call the task from an entrypoint, a graph's node or another task. It starts at once, and the
    call returns a future: use `future.result()` in a `def`, and `await future` in an `async def`.
    A `def` task runs in a thread. A task may call `interrupt`, and gets the same arguments by name
    as an entrypoint does, unless the call passes them.

    Arguments are passed by reference, and are not stored. With a checkpointer, the result is.

    Args:
        function: The function to decorate.
        name: What streams and the journal call the task. The default is the function's name.
        retry_policy: As for `StateGraph.add_node`.
        cache_policy: As for `StateGraph.add_node`. It needs a `cache` on the calling graph. Its
            `key_func` takes the task's arguments, and `clear_cache(cache)` forgets its results.
        timeout: As for `StateGraph.add_node`.
        **options: LangGraph's other arguments, which raise an error that names them.

    Raises:
        UsageError: From a call that is not in an entrypoint, a node or a task.

    Example::

        from tercet.func import entrypoint, task

        @task
        def square(number: int) -> int:
            return number * number

        @entrypoint()
        def total(numbers: list[int]) -> int:
            futures = [square(number) for number in numbers]
            return sum(future.result() for future in futures)

        assert total.invoke([1, 2, 3]) == 14
    """
    options |= {"retry_policy": retry_policy, "cache_policy": cache_policy, "timeout": timeout}
    if function is None:
        return functools.partial(FunctionTask, name=name, **options)
    return FunctionTask(function, name, **options)


class entrypoint(Generic[C]):
    """Turn a function of one input into a `CompiledGraph`, as `@entrypoint(...)`.

    `invoke` returns what the function returns. After an interrupt, a failure or a crash, the
    function runs again from its start, and each task that had finished gives its recorded result.

    Besides its input, the function gets any of `config`, `runtime`, `writer`, `store` and
    `previous` that it names. `previous` is what the last call on the thread returned, or what it
    saved by returning `entrypoint.final(value=..., save=...)`. At first it is None.

    Args:
        checkpointer: As for `StateGraph.compile`.
        store: As for `StateGraph.compile`.
        cache: As for `StateGraph.compile`. The tasks that the function calls use it too.
        context_schema: As for `StateGraph`.
        cache_policy: As for `StateGraph.add_node`, for the function as a whole.
        retry_policy: As for `StateGraph.add_node`. Tasks that have finished do not run again.
        timeout: As for `StateGraph.add_node`.
        **options: LangGraph's other arguments, which raise an error that names them.

    Attributes:
        final: A class that takes `value`, for the caller, and `save`, for the next `previous`.

    Example::

        from tercet.func import entrypoint
        from tercet.graph import InMemorySaver

        @entrypoint(checkpointer=InMemorySaver())
        def add(number: int, previous: int | None = None) -> int:
            return number + (previous or 0)

        assert add.invoke(2, {"thread_id": "1"}) == 2
        assert add.invoke(3, {"thread_id": "1"}) == 5
    """

    final = ResultAndSave

    def __init__(
        self,
        checkpointer: Any = None,
        store: Any = None,
        cache: Any = None,
        context_schema: type[C] | None = None,
        cache_policy: CachePolicy | None = None,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        timeout: Duration | TimeoutPolicy | None = None,
        **options: Any,
    ) -> None:
        if inspect.isfunction(checkpointer):
            raise TypeError("Write @entrypoint(), with parentheses.")
        self._context_schema = context_schema
        self._graph_options = {"checkpointer": checkpointer, "store": store, "cache": cache}
        policies = {"retry_policy": retry_policy, "cache_policy": cache_policy, "timeout": timeout}
        self._node_options = options | policies

    def __call__(self, function: Callable[..., Any]) -> CompiledGraph:
        """Return the graph for `function`."""
        node, name = _Function(function, "entrypoint"), name_of(function)
        parameters = list(node.signature.parameters.values())
        if not parameters:
            raise InvalidArgument(f"Entrypoint {name!r} needs a parameter for its input.")
        returns = node.hint(node.signature.return_annotation)
        if ResultAndSave in (returns, typing.get_origin(returns)):
            returns, *_ = *typing.get_args(returns), Any
        schema = FunctionSchema(function, name, END, node.hint(parameters[0].annotation), returns)
        return node.builder(schema, self._context_schema, **self._node_options).compile(
            scheduler="superstep",
            backend="asyncio" if is_async(function) else "trio",
            **self._graph_options,
        )
