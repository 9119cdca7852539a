"""The test's `drive` function, whose messages wait at gates like everything else."""

from __future__ import annotations

import contextvars
from collections.abc import Awaitable, Callable
from typing import Any

from tercet._dsl.channels import as_channel
from tercet._engine.aio.idle_probe import IdleProbe, LoopTask
from tercet._engine.client.run import Run
from tercet._engine.state.messages import RunDetail
from tercet._errors import ChannelClosed, RunCancelled, RunFinished, UnknownName
from tercet._journal import codec
from tercet.stores._protocol import Status
from tercet.testing._explore.bodies import Faults, is_among
from tercet.testing._explore.gates import Gates
from tercet.testing._explore.subtasks import SLEEP
from tercet.testing._explore.waiting import Resting, waits_for_other_code, with_sleeps

_DRIVING: contextvars.ContextVar[Drive] = contextvars.ContextVar("tercet drive")


class Drive(Run[Any]):
    """The handle that `drive` is given."""

    #: What `drive` raised, and whether that only says that one of its messages came too late.
    _error: Exception | None = None
    _was_late = False
    _has_cancelled = False
    #: The loop's task that is in `drive`.
    _task: LoopTask | None = None

    def __init__(self, run: Run[Any], gates: Gates, faults: Faults) -> None:
        super().__init__(run._client, run._row, run._origin)
        self._gates, self._faults = gates, faults
        #: The ids of the questions that it has been shown.
        self._seen: set[str] = set()

    async def _drive(self, drive: Callable[[Run[Any]], Awaitable[object]]) -> None:
        async def call() -> None:
            await drive(self)

        _DRIVING.set(self)
        SLEEP.set(self._sleep)
        self._task = self._gates.loop.current_task()
        try:
            await with_sleeps(call(), self._sleep)
        except Exception as error:
            self._error = error
            self._was_late |= is_among(error, [RunFinished, ChannelClosed])
        finally:
            self._task = None

    def _is_at_rest(self) -> bool:
        waiters = Resting(lambda task: waits_for_other_code(task, in_tercet=True))
        return self._task is None or IdleProbe(_DRIVING).only_waits(self, self._task, waiters)

    async def _turn(self, what: str, *values: object, seconds: float = 0) -> None:
        def describe() -> str:
            return what.format(*(f"{codec.safe_repr(value):.60}" for value in values))

        await self._gates.wait(None, describe, seconds)

    async def _sleep(self, seconds: float | None) -> None:
        if seconds is not None:
            await self._turn("drive goes on after a sleep", seconds=seconds)

    async def wait_idle(self) -> Status:
        """The test cannot foresee a retry that the schedule has caused, so this waits past it."""
        with self._watcher.watch(self.id) as watch:
            while True:
                status = await super().wait_idle()
                retries = {f"a retry of {name}" for name in self._faults.failed}
                waits = RunDetail.of(self._row).waits or ()
                if status is not Status.WAITING or retries.isdisjoint(waits):
                    return status
                await watch.wait()

    async def send(self, channel: Any, value: Any, *args: Any, **options: Any) -> None:
        name = as_channel(channel, own=False).name
        await self._turn("the message {} arrives on {}", value, name)
        await super().send(channel, value, *args, **options)

    async def close(self, channel: Any) -> None:
        await self._turn("{} is closed", as_channel(channel, own=False).name)
        await super().close(channel)

    async def answer(self, id: str, value: object) -> None:
        asked = {each.id: codec.plain(each._payload) for each in await self.questions()}
        await self._turn("the answer {} to {} arrives", value, asked.get(id, id))
        try:
            await super().answer(id, value)
        except UnknownName:
            # After a fault, the run may be cleaning up and never come to its question.
            is_disturbed = self._faults.failed or RunCancelled in self._faults.expected
            self._was_late = id in self._seen or bool(is_disturbed)
            raise

    async def questions(self) -> list[Any]:
        questions = await super().questions()
        self._seen.update(question.id for question in questions)
        return questions

    async def _call(self, name: str, args: tuple[object, ...], call_id: str | None = None) -> Any:
        await self._turn("the call of {} with {} arrives", name, list(args))
        return await super()._call(name, args, call_id)

    async def cancel(self, *, force: bool = False) -> None:
        await self._turn("drive cancels the run")
        self._has_cancelled = True
        await super().cancel(force=force)
