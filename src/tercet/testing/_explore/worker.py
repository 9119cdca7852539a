"""A trial's worker, which the schedule may make slow to start a run or to read its messages.

A run takes what has happened in order of time, so that seldom changes anything. It does if the run
is cancelled before it starts, if it takes a place in a limit's line, if it begins with a timer that
races another run's, or if one wait can take several messages. The trial notes those cases in
`Gates.relevant`, and only then is the delay tried.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tercet._engine.run.attachment import Attachment
from tercet._engine.run.write_buffer import Prefix
from tercet._engine.state.creation import PLACED, NewRun
from tercet._engine.state.messages import RunDetail
from tercet._engine.worker.worker import Worker
from tercet.stores._protocol import Lane, RunRow
from tercet.testing._crashes import RUN_ID
from tercet.testing._explore.gates import Gate, Gates
from tercet.testing._explore.schedules import Event


def name_of_run(row: RunRow) -> str:
    return row.lane.workflow if row.id == RUN_ID else f"{row.lane.workflow} {row.id}"


class TrialWorker(Worker):
    def __init__(self, gates: Gates, is_root_reachable: bool, *parts: Any) -> None:
        """`is_root_reachable` is whether the test can send to its run, or cancel it."""
        super().__init__(*parts)
        #: The runs that wait at a gate, to be loaded or to read their messages.
        self.delayed: dict[str, RunRow] = {}
        self._gates = gates
        self._is_root_reachable = is_root_reachable
        self._loaded_at: dict[str, float] = {}

    # It executes the children that have an executor itself, so that their steps are chosen too.

    def wants(self, lane: Lane) -> bool:
        return super().wants(lane._replace(queue=lane.queue.removeprefix(PLACED)))

    def expect_remote_child(self, child: RunRow, spawn: object) -> None:
        pass

    # Being slow.

    def load(
        self,
        row: RunRow,
        new: NewRun | None = None,
        attachment: Attachment | None = None,
        creation: Prefix | None = None,
    ) -> None:
        load = super().load
        if new is not None and not self._is_root_reachable:
            return load(row, new, attachment, creation)

        def go_on() -> None:
            self._loaded_at[row.id] = self._gates.now
            # Without `new`, it reads the messages that have come meanwhile.
            load(row, None, attachment, creation)

        self.keep_lease()
        has_started = new is None and RunDetail.of(row).started is not None
        self._delay(row, "read" if has_started else "start", go_on)

    def notice_mail(self, run_id: str) -> None:
        if run_id in self.delayed:
            return
        notice = functools.partial(super().notice_mail, run_id)
        if (run := self.runs.get(run_id)) is not None and run.lifecycle.is_live:
            self._delay(run.row, "read", notice)
        else:
            notice()

    def closed(self, row: RunRow, has_ended: bool) -> None:
        # A run that ends in the step that starts it has no other step that could come later.
        is_instant = self._loaded_at.get(row.id) == self._gates.now
        if has_ended and (is_instant or self.runs[row.id].context.call_records.cancelled):
            self._gates.relevant.add(("start", row.id))
        super().closed(row, has_ended)

    def _delay(self, row: RunRow, verb: str, action: Callable[[], object]) -> None:
        """The next step either does `action`, or leaves it for a later one."""
        gates, origin, topic = self._gates, (row.id, ""), (verb, row.id)
        name, what = name_of_run(row), "" if verb == "start" else " its messages"

        def go_on() -> None:
            del gates.waiting[gate], self.delayed[row.id]
            self._driver.soon(action)

        def put_off() -> None:
            late = Event(key, "work", lambda: f"{name} {verb}s{what}", go_on, True, topic)
            events[:], gate.is_urgent, gate.goes_last = [late], False, True

        key, slow = gates.key(topic), f"{name} is slow to {verb}{what}"
        events = [
            Event((key, "at once"), "work", str, go_on),
            Event((key, "slow"), "fault", lambda: slow, put_off, delays=topic),
        ]
        gate = Gate(origin, lambda: events, tuple, is_urgent=True)
        gates.waiting[gate], self.delayed[row.id] = None, row
