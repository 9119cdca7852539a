"""`@workflow`: an async function that is replayed from its journal, so it must be deterministic."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable, Collection, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeAlias, TypeVar, overload

import attrs

from tercet._dsl.context import CURRENT, WorkflowContext, current, perform
from tercet._dsl.handling import with_handled
from tercet._dsl.identity import code_digest, file_of, home_of, is_namesake, register
from tercet._dsl.options import Limits, checked_limits, checked_name
from tercet._dsl.signatures import FunctionLike, Signature, current_secrecy, dump, is_async, name_of
from tercet._dsl.tasks import PROMISE, blocking_bridge
from tercet._errors import CodecError, InvalidArgument, NondeterminismError, UsageError
from tercet._journal.codec import NOT_STORED, HiddenKey, Json, Secrecy
from tercet._journal.commands import RunWorkflow
from tercet._journal.entries import Origin

if TYPE_CHECKING:
    from tercet.stores._protocol import RunRow, Store

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

#: Every workflow defined in this process, so that a child can be recovered without being listed.
_defined: dict[str, weakref.WeakValueDictionary[str, Workflow[..., Any]]] = {}


@attrs.frozen
class WorkflowHooks:
    """How a workflow that tercet builds, such as a graph's, takes part in the engine's work."""

    #: Given the store, a run's row and its arguments, returns the arguments to use instead. It may
    #: block, and is called each time that a run of the workflow is loaded.
    prepare: Callable[[Store, RunRow, list[Any]], Sequence[Any]] | None = None
    #: Given the store, a parent's origin, and the row and origin of a child to be spawned, returns
    #: the id of a run whose work the child is to continue, if there is one, and whether tasks that
    #: have cleaned up may start afresh. It may block.
    find_predecessor: Callable[[Store, Origin, RunRow, Origin], tuple[str, bool] | None] | None = (
        None
    )
    #: Called when a run is sent to an executor. The function that it returns is pickled, and is
    #: called in the executor before the run is loaded.
    capture_context: Callable[[], Callable[[], object]] | None = None
    #: Given the store, returns the earlier names that its runs may be stored under. It may block.
    former_names: Callable[[Store], Collection[str]] | None = None
    #: The channels whose unread messages are not handed on to the next run of a series.
    own_channels: frozenset[str] = frozenset()
    #: Told of the store when a worker begins to serve the workflow.
    on_serve: Callable[[Store], object] = id


class Workflow(FunctionLike, Generic[P, R]):
    """A function that has been decorated with `@workflow` or `@entrypoint`.

    Start it with `tercet.run`, `Client.start` or `spawn`. Calling it from another workflow or from
    a task runs it as part of the caller's run. Calling it outside any run raises `UsageError`.

    Attributes:
        name: What the store, the command line and `Client.start` call the workflow.
        limits: Each `Limit` on its runs.
        pinned: Whether each of its runs stays on the version of the code that first executes it.
    """

    _hooks = WorkflowHooks()
    _code_digest: str | None = None
    #: Set by `discovery.keys_hidden_by`.
    _all_hidden_keys: frozenset[HiddenKey] | None = None
    _is_namesake = is_namesake

    def __init__(
        self,
        function: Callable[P, Coroutine[Any, Any, R]],
        *,
        name: str | None = None,
        channels: Sequence[Any] = (),
        limit: Limits = None,
        pinned: bool = False,
    ) -> None:
        if not callable(function):
            raise TypeError(f"write @workflow(name={function!r}), with the keyword")
        if not is_async(function):
            raise TypeError(
                f"@workflow needs an `async def`, and {name_of(function)} is not one. "
                "For a plain `def`, use @entrypoint."
            )
        self._wrap(function)
        self.function = function
        self.name = checked_name(name_of(function) if name is None else name, "a workflow's name")
        self.channels = tuple(channels)
        self.pinned = pinned
        self.limits = checked_limits(limit)
        if any(each.scope == "run" for each in self.limits):
            raise InvalidArgument('a workflow\'s limit counts runs, so it cannot have scope="run"')
        self._signature = Signature(function, f"workflow {self.name!r}")
        _defined.setdefault(self.name, weakref.WeakValueDictionary())[self.__module__] = self
        self._home = home_of(function)
        register(self)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]:
        context = CURRENT.get()
        if context is None:
            raise UsageError(
                f"Workflow {self.name!r} was called outside any run, where nothing would be "
                f"durable. Use `tercet.run({self.name}, ...)`, or `await engine.run(...)`."
            )
        if (promise := PROMISE.get()) is not None:
            return promise(self, args, kwargs)  # type: ignore[no-any-return]
        context.shared.hide_keys(self._hidden_keys)
        if isinstance(context, WorkflowContext):
            return self.function(*args, **kwargs)
        command = RunWorkflow(self.name, self._dump_arguments(args, kwargs), self)
        call = functools.partial(perform, context, command, self._signature.returns)
        bridge = blocking_bridge()
        return with_handled(context, call) if bridge is None else bridge(call)

    def __repr__(self) -> str:
        return f"<workflow {self.name}>"

    def _names_in(self, store: Store) -> Collection[str]:
        """The earlier names that the store may have its runs under. It may block."""
        return self._hooks.former_names(store) if self._hooks.former_names else ()

    def _check_namesake(self, other: Workflow[..., Any]) -> None:
        """Raise unless this workflow may replace `other`, which has the same name."""
        # A new definition in the same file replaces the old, as in a notebook.
        if file_of(other.__module__) != file_of(self.__module__):
            raise InvalidArgument(
                f"Two workflows are named {self.name!r}, in {self.__module__} and "
                f"{other.__module__}. Give one of them another name, with `@workflow(name=...)`."
            )

    def _code(self) -> str:
        """A digest that changes with its code, or else an empty string. It may read files."""
        if self._code_digest is None:
            self._code_digest = code_digest(self.function)
        return self._code_digest

    def _functions(self) -> Sequence[object]:
        """The functions from which a search of the workflow's code starts."""
        return (self.function,)

    def _modules(self) -> Collection[str]:
        """The names of the modules that hold the workflow's code."""
        return (self.__module__,)

    @functools.cached_property
    def _hidden_keys(self) -> frozenset[HiddenKey]:
        """The dict keys that it hides itself. See `discovery.keys_hidden_by` for the rest."""
        return self._signature.hidden_keys

    @functools.cached_property
    def _homes(self) -> frozenset[str]:
        """`_modules`, as the key by which an engine keeps the version of this code."""
        return frozenset(self._modules())

    def _dump_arguments(
        self, args: Sequence[Any], kwargs: dict[str, Any], secrecy: Secrecy | None = None
    ) -> Json:
        """Check arguments against the signature, and dump them as the workflow will get them."""
        what = f"an argument of workflow {self.name!r}"
        given = dump([list(args), kwargs], Any, what, NOT_STORED)
        args, kwargs = self._signature.load_arguments(given)
        secrecy = (secrecy or current_secrecy()).hiding(self._hidden_keys)
        return dump([list(args), kwargs], Any, what, secrecy)

    def _bind(
        self, arguments: Json, store: Any = None, row: Any = None
    ) -> Callable[[], Coroutine[Any, Any, Json]]:
        """A machine's `main`, which returns the dumped result."""
        prepared = None
        if self._hooks.prepare is not None and store is not None:
            args, kwargs = self._signature.load_arguments(arguments)
            prepared = self._hooks.prepare(store, row, list(args)), kwargs

        async def main() -> Json:
            try:
                # The arguments are loaded inside the machine, so that their validators see the
                # journal's time.
                args, kwargs = prepared or self._signature.load_arguments(arguments)
            except (TypeError, CodecError) as error:
                context = current("A workflow")
                await context.fail(unfit_arguments(context.shared.run_id, error))
            return self._signature.dump_result(await self.function(*args, **kwargs))

        return main


def unfit_arguments(run_id: str, error: Exception) -> NondeterminismError:
    return NondeterminismError(
        f"The arguments of run {run_id!r} do not fit its workflow: {error}\n"
        "If the signature has changed, put it back or give new parameters defaults."
    )


class Compiled(Protocol[R_co]):
    """Something that stands for a workflow, as a compiled graph does."""

    @property
    def workflow(self) -> Workflow[..., Any]: ...


Runnable: TypeAlias = Workflow[..., R] | Compiled[R]


def as_workflow(target: object) -> Workflow[..., Any]:
    found = target if isinstance(target, Workflow) else getattr(target, "workflow", None)
    if not isinstance(found, Workflow):
        raise TypeError(f"{target!r} is not a workflow. Decorate an `async def` with @workflow.")
    return found


def arguments_for(
    target: object, args: Sequence[object], kwargs: dict[str, Any], secrecy: Secrecy | None = None
) -> Json:
    """The stored arguments for a run of `target`, including any defaults that `target` adds."""
    workflow = as_workflow(target)
    if (complete := getattr(target, "_with_defaults", None)) is not None:
        bound = workflow._signature.check(args, kwargs)
        args, kwargs = complete(bound.args), bound.kwargs
    return workflow._dump_arguments(args, kwargs, secrecy)


def find_workflow(name: str, near: Workflow[..., Any]) -> Workflow[..., Any] | None:
    """Find the workflow with this name among those defined in this process.

    If there are several, prefer the one that `near`'s modules define or import. If that does not
    decide it, return a placeholder that holds its run with an error that lists the candidates.
    """
    found = list(_defined.get(name, {}).values())
    if len(found) > 1:
        homes = near._modules()
        modules = filter(None, map(sys.modules.get, homes))
        seen = {id(value) for module in modules for value in list(vars(module).values())}
        found = (
            [each for each in found if each.__module__ in homes]
            or [each for each in found if id(each) in seen]
            or [each for each in found if id(sys.modules.get(each.__module__, found)) in seen]
            or found
        )
    if len({file_of(each.__module__) for each in found}) > 1:
        return _undecided(name, sorted(each.__module__ for each in found))
    return found[-1] if found else None


def _undecided(name: str, modules: list[str]) -> Workflow[..., Any]:
    async def nothing(*args: Any, **kwargs: Any) -> None:
        pass

    def refuse(*stored: Any) -> Sequence[Any]:
        raise NondeterminismError(
            f"There is a workflow named {name!r} in each of {', '.join(modules)}, and tercet "
            "cannot tell which of them the run belongs to. Pass the right one in "
            "`open_engine(workflows=[...])`, or give each a unique `@workflow(name=...)`."
        )

    workflow = Workflow(nothing, name=f"undecided {name}"[:100])
    workflow._hooks = WorkflowHooks(prepare=refuse)
    return workflow


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Workflow[P, R]: ...


@overload
def workflow(
    function: Callable[P, Coroutine[Any, Any, R]],
    /,
    *,
    name: str | None = None,
    channels: Sequence[Any] = (),
    limit: Limits = None,
    pinned: bool = False,
) -> Workflow[P, R]: ...
@overload
def workflow(
    *,
    name: str | None = None,
    channels: Sequence[Any] = (),
    limit: Limits = None,
    pinned: bool = False,
) -> _Decorator: ...
def workflow(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    channels: Sequence[Any] = (),
    limit: Limits = None,
    pinned: bool = False,
) -> Any:
    """Make an `async def` a workflow: a function whose runs survive crashes.

    Use it as `@workflow` or `@workflow(...)`. After a crash, tercet runs the function again from
    the top and gives it the recorded results of its tasks, waits and timers. So the function must
    do the same thing whenever it gets the same results, and leave all I/O to tasks. It may use
    trio's nurseries, cancel scopes, timeouts and locks.

    Args:
        function: The function to decorate.
        name: What the store calls the workflow. The default is the function's name. Set it to keep
            the old name when you rename the function.
        channels: Channels whose type and capacity should apply to senders from the start of a run.
            tercet finds most channels in the code by itself. List those that the run makes or is
            passed later, or that only an installed package refers to.
        limit: A `Limit` on how many of its runs are live at once or start each second, or a list of
            them. The others stay pending. A call from inside another run takes no slot.
        pinned: Keep each run on the version of the code that first executes it, so that the
            workflow can change freely. You then keep a worker of each version until its runs end.

    Raises:
        TypeError: The function is not an `async def`. For a plain `def`, use `entrypoint`.

    Example::

        @tercet.task
        async def notify(name: str) -> None:
            print("Hello,", name)

        @tercet.workflow
        async def notify_all(names: list[str]) -> int:
            async with trio.open_nursery() as nursery:
                for name in names:
                    nursery.start_soon(notify, name)
            return len(names)

        assert tercet.run(notify_all, ["Ada", "Alan"]) == 2
    """
    make = functools.partial(Workflow, name=name, channels=channels, limit=limit, pinned=pinned)
    return make if function is None else make(function)
