"""The methods of a `Client` that manage schedules."""

from __future__ import annotations

from datetime import tzinfo
from typing import Any

from tercet._dsl.workflows import Runnable
from tercet._engine.client.connection import ClientParts
from tercet._engine.worker.schedules import put_schedule, remove_schedule


class ScheduleMethods(ClientParts):
    async def schedule(
        self,
        name: str,
        workflow: Runnable[Any] | str,
        *args: object,
        cron: str,
        tz: str | tzinfo = "UTC",
        queue: str | None = None,
    ) -> None:
        """Store a schedule that starts a run at each time that a cron expression gives.

        Any engine that serves the workflow and the queue starts the runs, once for each time. A
        run's id is the schedule's name, `@` and the scheduled time in UTC. If several times pass
        while no engine is there, one run starts, for the latest of them.

        Args:
            name: The schedule's name. An existing schedule with this name is replaced.
            workflow: A workflow, a compiled graph, or the name of one.
            *args: The arguments for every run.
            cron: Minute, hour, day of month, month and day of week, as in `"30 9 * * MON-FRI"`.
                With six fields, seconds come first.
            tz: The time zone that `cron` is read in, such as `"Europe/Paris"`.
            queue: As for `start`.

        Raises:
            InvalidArgument: The cron expression or the time zone is not valid.
        """
        like = await self._new_run(workflow, args, {"queue": queue, "kwargs": {}}, ["queue"])
        await put_schedule(self._access, name, like, cron, tz)
        self._local.schedules_changed()

    async def unschedule(self, name: str) -> bool:
        """Remove the schedule called `name`, and return whether there was one.

        Runs that the schedule has already started go on.
        """
        found = await remove_schedule(self._access, name)
        self._local.schedules_changed()
        return found
