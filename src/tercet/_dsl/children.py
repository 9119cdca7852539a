"""Child runs: workflows with journals of their own, which any worker may execute."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from tercet._dsl.channels import Channel, send, wait
from tercet._dsl.context import current, perform, unreadable
from tercet._dsl.options import check_executor, checked_name
from tercet._dsl.workflows import Runnable, as_workflow, with_defaults
from tercet._errors import CodecError, RunCancelled
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import CancelRun, ChildEnd, Spawn
from tercet._journal.entries import Kind

R = TypeVar("R")
T = TypeVar("T")


def result_of(run_id: str, kind: str, data: Json, hint: Any) -> Any:
    """Return or raise what a run's last entry holds."""
    if kind == Kind.FAILED:
        raise codec.load_error(data)
    if kind == Kind.CANCELLED:
        raise _cancelled(run_id)
    return codec.load(data, hint)


def _cancelled(run_id: str) -> RunCancelled:
    return RunCancelled(f"Run {run_id!r} was cancelled")


class Child(Generic[R]):
    """A parent's handle on a run that it spawned. It is also a condition for `wait_any`."""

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
        """Wait for the child's result, or raise its exception or `RunCancelled`."""
        await wait([ChildEnd(self.id)])
        context = current("Child.result")
        kind, data, _ = context.shared.children[self.id]
        if kind == Kind.CANCELLED:
            raise _cancelled(self.id)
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
        await send(channel, value, to=self.id)

    async def cancel(self) -> None:
        """Ask the child to wind up. `result` tells when it has. Does nothing if it has ended."""
        await perform(current("Child.cancel"), CancelRun(self.id, None))


# So that a handle can pass between a workflow and its tasks.
codec.register_type(Child, lambda child: child.id, lambda id: Child(id, Any), "tercet.Child")


async def spawn(
    workflow: Runnable[R],
    *args: object,
    run_id: str | None = None,
    queue: str | None = None,
    executor: Any = None,
    detach: bool = False,
) -> Child[R]:
    """Start a child run, exactly once. Unless detached, it is cancelled when this run ends."""
    check_executor(executor)
    target = as_workflow(workflow)
    command = Spawn(
        target.name,
        target._dump_arguments(with_defaults(workflow, args), {}),
        target,
        run_id=None if run_id is None else checked_name(run_id, "a run id"),
        queue=None if queue is None else checked_name(queue, "a queue's name"),
        executor=executor,
        detach=detach,
    )
    return await start_child(command)


async def start_child(command: Spawn) -> Child[Any]:
    target, executor = command.target, command.executor
    context = current("tercet.spawn")
    context.shared.hide_keys(target._hidden_keys)
    child_id, _ = await perform(context, command)
    if executor is not None:
        context.shared.placed[child_id] = target, executor
    return Child(child_id, target._signature.returns)
