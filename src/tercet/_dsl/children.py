"""Child runs: workflows with journals of their own, which any worker may execute."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Generic, ParamSpec, TypeVar, TypeVarTuple, Unpack, overload

from tercet._dsl.channels import Channel, send, wait
from tercet._dsl.context import current, perform, unreadable
from tercet._dsl.options import check_executor
from tercet._dsl.starting import CommonKeywords, StartOptions, split_keywords
from tercet._dsl.workflows import Compiled, Workflow, arguments_for, as_workflow
from tercet._errors import CodecError, DeadlineExceeded, RunCancelled
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import CancelRun, ChildEnd, Spawn
from tercet._journal.entries import DEADLINE, Kind

P = ParamSpec("P")
R = TypeVar("R")
Ts = TypeVarTuple("Ts")
T = TypeVar("T")


def result_of(run_id: str, kind: str, data: Json, hint: Any) -> Any:
    """Return or raise what a run's last entry holds."""
    if kind == Kind.FAILED:
        raise codec.load_error(data)
    if kind == Kind.CANCELLED:
        raise cancellation(run_id, data)
    return codec.load(data, hint)


def cancellation(run_id: str, cause: Json) -> RunCancelled:
    if cause == DEADLINE:
        return DeadlineExceeded(f"Run {run_id!r} was cancelled, because its deadline passed")
    return RunCancelled(f"Run {run_id!r} was cancelled")


class Child(Generic[R]):
    """A handle on a child run, which `spawn` returns.

    Pass it to `wait_any` or `wait_all` to wait for the child's end along with other conditions.

    Attributes:
        id: The child's run id.
    """

    def __init__(self, run_id: str, hint: Any) -> None:
        self.id = run_id
        self._hint = hint

    def __repr__(self) -> str:
        return f"<child run {self.id!r}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Child) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    async def result(self) -> R:
        """Wait for the child to end, and return its result or raise its exception.

        Cancelling this call does not cancel the child.

        Raises:
            RunCancelled: The child was cancelled. If its deadline was why, a `DeadlineExceeded`.
        """
        await wait([ChildEnd(self.id)])
        context = current("Child.result")
        kind, data, _ = context.shared.children[self.id]
        if kind == Kind.CANCELLED:
            raise cancellation(self.id, data)
        try:
            if kind == Kind.COMPLETED:
                return codec.load(data, self._hint, exact=True)  # type: ignore[no-any-return]
            raised = codec.load_error(data, exact=True)
        except CodecError as error:
            problem = error
        else:
            raise raised
        await unreadable(context, f"its child {self.id!r}", None, problem)
        raise AssertionError("the run is held")

    async def send(self, channel: Channel[T] | str, value: T) -> None:
        """Send `value` on the child's `channel`, as `tercet.send` does with `to=child.id`."""
        await send(channel, value, to=self.id)

    async def cancel(self) -> None:
        """Ask the child to cancel. This does nothing if the child has ended.

        To wait until the child has finished its clean-up, await `result`.
        """
        await perform(current("Child.cancel"), CancelRun(self.id, None))


# So that a handle can pass between a workflow and its tasks.
codec.register_type(Child, lambda child: child.id, lambda id: Child(id, Any), "tercet.Child")


class _SpawnOptions(CommonKeywords, total=False):
    run_id: str | None
    queue: str | None
    executor: Any
    detach: bool


@overload
async def spawn(
    workflow: Workflow[..., R],
    first: dict[str, Any],
    /,
    *args: object,
    **options: Unpack[_SpawnOptions],
) -> Child[R]: ...
@overload
async def spawn(
    workflow: Callable[[*Ts], Coroutine[Any, Any, R]], *args: *Ts, **options: Unpack[_SpawnOptions]
) -> Child[R]: ...
@overload
async def spawn(workflow: Workflow[P, R], *args: P.args, **kwargs: P.kwargs) -> Child[R]: ...
@overload
async def spawn(
    workflow: Workflow[..., R],
    *args: object,
    kwargs: Mapping[str, object],
    **options: Unpack[_SpawnOptions],
) -> Child[R]: ...
@overload
async def spawn(workflow: Compiled[Any], *args: object, **options: Any) -> Child[Any]: ...
async def spawn(workflow: Any, *args: object, **options: Any) -> Child[Any]:
    """Start a child run from a workflow or a task, exactly once, and return its `Child` handle.

    A child has its own journal, and any worker may execute it. For concurrency within one run, a
    nursery or `gather` is cheaper.

    Args:
        workflow: A workflow or a compiled graph.
        *args: Its arguments.
        run_id: The child's id. The default is the parent's id with a suffix.
        queue: The queue whose workers take the child. The default is the parent's.
        executor: A process pool or a Dask client to run the child on.
        detach: Let the child outlive its parent. Otherwise the child is cancelled when the parent
            ends or restarts.
        **options: `priority`, `delay`, `deadline`, `attributes` and the workflow's keyword
            arguments, as for `Client.start`. The default `priority` is the parent's.

    Raises:
        RunConflict: Another run has the id `run_id`.
        CodecError: An argument cannot be stored, or does not fit its type hint.

    Example::

        @tercet.workflow
        async def research(topic: str) -> str:
            return f"notes on {topic}"

        @tercet.workflow
        async def lead() -> str:
            child = await tercet.spawn(research, "tides")
            return await child.result()

        assert tercet.run(lead) == "notes on tides"
    """
    target = as_workflow(workflow)
    given, kwargs = split_keywords(
        target.name, target._signature.names, args, options, _SpawnOptions.__annotations__
    )
    checked = StartOptions.among(given)
    check_executor(executor := given.get("executor"))
    command = Spawn(
        target.name,
        arguments_for(workflow, args, kwargs),
        target,
        run_id=checked.run_id,
        queue=checked.queue,
        executor=executor,
        detach=given.get("detach", False),
        options={name: getattr(checked, name) for name in CommonKeywords.__annotations__},
    )
    return await start_child(command)


async def start_child(command: Spawn) -> Child[Any]:
    target, executor = command.target, command.executor
    context = current("tercet.spawn")
    context.shared.hide_keys(target._hidden_keys)
    child_id, _ = await perform(context, command)
    if executor is not None:
        context.shared.place_child(child_id, target, executor)
    return Child(child_id, target._signature.returns)
