"""Replaying one stored run to any entry, and describing the state that it reaches."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

import attrs

from tercet._cli import format_status, targets, terminal
from tercet._cli.exits import CommandFailed
from tercet._cli.terminal import Line
from tercet._dsl.workflows import Workflow
from tercet._engine.extension import Outline, StoredRun, preview_of, reporting_damage
from tercet._journal import codec
from tercet._journal.entries import Kind
from tercet._machine import Machine
from tercet.stores._protocol import RunRow, Store


@attrs.frozen
class Replayer:
    workflow: Workflow[..., Any]
    run: StoredRun

    @classmethod
    def of(cls, target: targets.Target, store: Store, row: RunRow, whole: bool) -> Replayer:
        if (workflow := target.workflow_of(row.lane, store)) is None:
            given = ", ".join(each.name for each in target.workflows)
            raise CommandFailed(
                f"Run {row.id!r} is of workflow {row.lane.workflow!r}, not of {given}."
            )
        with reporting_damage(row.id):
            run = StoredRun.read(store, row.id, whole)
        # Nonsense in a journal is to be reported as that, and not as a change in the code.
        Outline(row.id, run.entries).summary(run.row)
        return cls(workflow, run)

    def to(self, until: int | None, pause: Callable[[Machine], object]) -> int:
        """Replay, call `pause` on the live machine, and return the entry that was reached."""
        with reporting_damage(self.run.row.id):
            return self.run.replay(self.workflow, until, pause)

    def look(self, until: int | None) -> dict[str, Any]:
        seen: dict[str, Any] = {}
        # The workflow's own prints are no part of the result.
        with contextlib.redirect_stdout(sys.stderr):
            position = self.to(until, lambda machine: seen.update(state_of(machine)))
            seen |= self.graph_at(position)
        return {
            "id": self.run.row.id,
            "position": position,
            "last": self.run.entries[-1].seq,
        } | seen

    def graph_at(self, position: int) -> dict[str, Any]:
        """A graph has no frames of the user's to show, but it has a state and unfinished nodes."""
        if (graph := getattr(self.workflow, "graph", None)) is None:
            return {}
        from tercet.graph._threads.state_at import state_at

        with reporting_damage(self.run.row.id):
            state, nodes = state_at(graph, self.run.store, self.run.row, position)
            return {"state": codec.plain(state), "nodes": {str(n): nodes[n] for n in nodes}}


def state_of(machine: Machine) -> dict[str, Any]:
    ending = machine.ending
    kind = ending and ending.kind
    calls = {
        call.id.rpartition(":")[0]: format_status.label(call.kind, call.name, preview_of(call))
        for call in (each.command.record(each.id) for each in machine.open.values())
    }
    return {
        "finished": ending is not None,
        "ending": kind,
        "result": codec.plain(ending.value) if ending and kind is Kind.COMPLETED else None,
        "error": codec.safe_repr(ending.value) if ending and kind is Kind.FAILED else None,
        "branches": {
            branch: {
                "awaits": calls.get(branch),
                "stack": [
                    {"file": at.filename, "line": at.lineno, "function": at.name, "code": at.line}
                    for at in traceback.StackSummary.extract(iter(frames))
                ],
            }
            for branch, frames in machine.frames().items()
        },
    }


def state_lines(state: dict[str, Any]) -> list[Line]:
    lines: list[Line] = []
    if state["finished"]:
        result = None if state["result"] is None else terminal.brief(state["result"], 2000)
        detail = f": {outcome}" if (outcome := state["error"] or result) else ""
        lines.append(["The workflow ", terminal.status(state["ending"]), detail])
    if "state" in state:
        lines += [
            ["node ", node, "  ", terminal.status(how)] for node, how in state["nodes"].items()
        ]
        return [*lines, ["state ", terminal.brief(state["state"], 2000)]]
    for branch, about in state["branches"].items():
        lines.append([(f"branch {branch}", "bold"), ("  " + (about["awaits"] or ""), "yellow")])
        for frame in about["stack"]:
            file = frame["file"].removeprefix(os.getcwd() + os.sep)
            lines.append([(f"  {file}:{frame['line']} in {frame['function']}", "dim")])
            lines.append(f"    {frame['code']}")
    return lines
