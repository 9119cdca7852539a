"""`ExecutorRunner`, the `RemoteRunner` through which a worker uses executors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tercet._engine.executors.remote_child import Connect, RemoteChildScheduler
from tercet._engine.executors.remote_task import run_on_executor
from tercet._engine.executors.submit import ExecutorRegistry
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._engine.worker.worker import Worker
from tercet._journal.codec import Json
from tercet._journal.commands import Spawn
from tercet._journal.entries import Kind
from tercet.stores._protocol import Lane, RunRow


class ExecutorRunner:
    def __init__(self, worker: Worker, connect: Connect) -> None:
        self._worker = worker
        self._executors = ExecutorRegistry(worker.access, is_guest=bool(worker.settings.worker_id))
        self._children = RemoteChildScheduler(worker, self._executors, connect)

    async def resolve(self, given: Any) -> Any:
        return await self._executors.resolve(given)

    async def run_task(
        self, context: TaskContext, executor: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Kind, Json]:
        return await run_on_executor(
            self._executors, lambda: self._worker.is_stopping, context, executor, args, kwargs
        )

    def expect_child(self, child: RunRow, spawn: Spawn) -> None:
        self._children.expect(child, spawn)

    async def submit_children(self, wanted: Callable[[Lane], bool], group: str | None) -> float:
        return await self._children.claim(wanted, group)

    def stop_children(self) -> None:
        self._children.stop()
