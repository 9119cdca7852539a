"""`replay`: checking code against stored runs, and looking inside one at any entry."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import Any

import attrs
import click

from tercet._cli import format_status, store_options, targets, terminal
from tercet._cli.exits import Exit, Failure, as_failure
from tercet._cli.terminal import Line
from tercet._dsl.workflows import Workflow
from tercet._engine.export.archive import Archive
from tercet._engine.state.replay import replay_entries
from tercet._engine.state.summary import Outline, making_sense, preview_of
from tercet._engine.storage.journals import read_journal
from tercet._journal import codec
from tercet._journal.entries import Entry, Kind
from tercet._machine import Machine
from tercet.stores._protocol import LIVE, RunRow, Status, Store


@attrs.frozen
class Replayer:
    workflow: Workflow[..., Any]
    store: Store
    row: RunRow
    entries: list[Entry]

    @classmethod
    def of(cls, target: targets.Target, store: Store, row: RunRow, whole: bool) -> Replayer:
        if (workflow := target.workflow_of(row.lane)) is None:
            given = ", ".join(each.name for each in target.workflows)
            raise Failure(f"Run {row.id!r} is of workflow {row.lane.workflow!r}, not of {given}.")
        with making_sense(row.id):
            row, entries = read_journal(store, row.id, whole)
        # Nonsense in a journal is to be reported as that, and not as a change in the code.
        Outline(row.id, entries).summary(row)
        return cls(workflow, store, row, entries)

    def to(self, until: int | None, pause: Callable[[Machine], object]) -> int:
        """Replay, call `pause` on the live machine, and return the entry that was reached."""
        run_id, stored = self.row.id, (self.store, self.row)
        with making_sense(run_id):
            replay = replay_entries(self.workflow, run_id, self.entries, until, stored, pause)
        return replay.position

    def look(self, until: int | None) -> dict[str, Any]:
        seen: dict[str, Any] = {}
        # The workflow's own prints are no part of the result.
        with contextlib.redirect_stdout(sys.stderr):
            position = self.to(until, lambda machine: seen.update(state_of(machine)))
            seen |= self.graph_at(position)
        return {"id": self.row.id, "position": position, "last": self.entries[-1].seq} | seen

    def graph_at(self, position: int) -> dict[str, Any]:
        """A graph has no frames of the user's to show, but it has a state and unfinished nodes."""
        if (graph := getattr(self.workflow, "graph", None)) is None:
            return {}
        from tercet.graph._threads.state_at import state_at

        with making_sense(self.row.id):
            state, nodes = state_at(graph, self.store, self.row, position)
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


@click.command("replay")
@click.argument("target", metavar="FILE.py[:NAME]")
@click.argument("run_id", required=False)
@click.option("--all", "everything", is_flag=True, help="Check every run of these workflows.")
@store_options.status_option
@click.option("--until", type=int, metavar="N", help="Stop after entry N, and print the stacks.")
@click.option("--pdb", "debug", is_flag=True, help="Open the debugger where the replay stops.")
@store_options.from_option
@store_options.common
def replay_command(
    target: str,
    run_id: str | None,
    everything: bool,
    statuses: set[Status] | None,
    until: int | None,
    debug: bool,
    exported: str | None,
    store: str | None,
    as_json: bool,
) -> Exit:
    """Replay stored runs with this code. It runs no task and writes nothing.

    \b
      tercet replay app.py review-1 --until 7 --pdb
      tercet replay app.py --all --status live
      tercet replay app.py --from review-1.json
    """
    if (
        run_id
        and not exported
        and run_id.endswith(".json")
        and os.path.isfile(os.path.expanduser(run_id))
    ):
        run_id, exported = None, run_id
    everything = everything or statuses is not None
    if everything and (run_id or debug or until is not None):
        raise Failure("--all and --status check many runs, so take no RUN_ID, --until or --pdb.")
    if not (everything or run_id or exported):
        raise Failure("Give a run's id, --all, or --from FILE.")
    if debug and (as_json or exported == "-"):
        raise Failure("--pdb needs the terminal, so it does not go with --json or --from -.")
    loaded = targets.load(target)
    with store_options.opened_or_read(store, exported) as (source, archive):
        if not (everything or run_id) and len(archive.asked) == 1:
            run_id = archive.asked[0]
        if not run_id:
            if debug or until is not None:
                raise Failure(f"{exported} has several runs. Give the id of one.")
            rows = store_options.all_rows(source, statuses)
            return _check_all(loaded, source, rows, archive, as_json)
        row = store_options.find(source, run_id, archive)
        replayer = Replayer.of(loaded, source, row, whole=debug or until is not None)
        if debug:
            from tercet._cli.debugger import explore

            explore(replayer, until)
            return Exit.OK
        state = replayer.look(until)
    title: list[terminal.Part] = [(run_id, "bold"), " ", ("replays", "green")]
    reach = f" to entry {state['position']} of {state['last']}"
    terminal.report(as_json, state, [*title, reach], *state_lines(state))
    return Exit.OK


def _check_all(
    target: targets.Target, store: Store, rows: Iterable[RunRow], archive: Archive, as_json: bool
) -> Exit:
    passed = 0
    failures: dict[str, Failure] = {}
    #: Runs that the code has no workflow for, and how many of them are live.
    others: dict[str, dict[str, int]] = {}

    def fail(run_id: str, error: Exception) -> None:
        failure = failures[run_id] = as_failure(error) or Failure(repr(error))
        if not as_json:
            said = (f"  {line}" for line in str(failure).split("\n"))
            terminal.show([("✗ ", "red"), (run_id, "bold")], *said)

    for run_id, damage in archive.damaged.items():
        fail(run_id, damage)
    for row in rows:
        if target.workflow_of(row.lane) is None:
            tally = others.setdefault(row.lane.workflow, {"runs": 0, "live": 0})
            tally["runs"] += 1
            tally["live"] += row.status in LIVE
            continue
        try:
            with contextlib.redirect_stdout(sys.stderr):
                Replayer.of(target, store, row, whole=False).to(None, lambda machine: None)
            passed += 1
        except Exception as error:
            fail(row.id, error)
    failed = [{"id": id, "type": each.kind, "message": str(each)} for id, each in failures.items()]
    total = f"{passed:,} of {terminal.count(passed + len(failed), 'run')} replay"
    terminal.report(
        as_json,
        {"replayed": passed, "failed": failed, "unchecked": others},
        [(total, "red" if failed else "green")],
        *(
            f"Not checked, as the code has no workflow {name!r}: "
            f"{terminal.count(tally['runs'], 'run')}, {tally['live']:,} live"
            for name, tally in others.items()
        ),
    )
    if not failures:
        return Exit.OK
    only_damage = all(each.code is Exit.STORE for each in failures.values())
    return Exit.STORE if only_damage else Exit.HELD
