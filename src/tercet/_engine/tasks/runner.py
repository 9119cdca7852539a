"""What all of a worker's task attempts share: pools, limits and the way to executors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Protocol

from tercet._dsl.asyncio_loop import shared_asyncio_loop
from tercet._dsl.bridge import SideLoop
from tercet._dsl.loop import Loop
from tercet._engine.aio.thread_pool import ThreadPool
from tercet._engine.limits.shared import SharedLimits
from tercet._engine.storage.access import StoreAccess
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._engine.tasks.task_pool import TaskPool
from tercet._journal.codec import Json
from tercet._journal.commands import Command, Wait
from tercet._journal.entries import Kind

#: In a test: `TaskRunner.stand_in_for`, for any other engine that a task's body uses.
STAND_IN_FOR: ContextVar[Callable[..., Callable[..., Any] | None] | None] = ContextVar(
    "tercet stand-ins", default=None
)


class RemoteTasks(Protocol):
    """The half of `RemoteRunner` that runs the bodies of tasks that have an `executor`."""

    async def resolve(self, given: Any) -> Any:
        """The executor that a task's `executor` option stands for. None means to run it here."""

    async def run_task(
        self, context: TaskContext, executor: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Kind, Json]:
        """The call's outcome, in its stored form. A failed attempt raises its error."""


class Gates(Protocol):
    """In a test: holds back bodies and sends, to choose the order in which they happen."""

    async def run_body(
        self, context: TaskContext, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """Run the body with `run_body.run_body`, and keep its timeout on the test's clock."""

    async def before_send(self, run_id: str, call_id: str, command: Command) -> None:
        """A run is about to send to another run, or to cancel it."""

    def note_wait(self, run_id: str, wait: Wait) -> None:
        """A run has begun to wait for messages, children or a time."""


class TaskRunner:
    gates: Gates | None = None

    def __init__(
        self,
        access: StoreAccess,
        max_threads: int,
        limits: SharedLimits,
        remote: Callable[[], RemoteTasks],
    ) -> None:
        """`remote` is called only for a task with an executor, since it imports a good deal."""
        self.access = access
        self.limits = limits
        self.remote = remote
        self.task_pool = TaskPool(access.driver)
        self.thread_pool = ThreadPool(access.loop)
        self.threads = access.loop.library.Semaphore(max_threads)
        #: In a test: given a task and its arguments, returns any function to run as its body.
        self.stand_in_for: Callable[..., Callable[..., Any] | None] | None = None
        self._side_loop: SideLoop | None = None

    def side_loop(self) -> Loop:
        """A loop of the backend that the engine is not on."""
        # One of the two loops is asyncio's. Importing this checks its internals.
        import tercet._engine.aio.asyncio_internals  # noqa: F401

        if self.access.loop.backend == "trio":
            return shared_asyncio_loop()
        if self._side_loop is None:
            self._side_loop = SideLoop("trio")
        return self._side_loop.loop

    def close(self) -> None:
        if self._side_loop is not None:
            self._side_loop.close()
