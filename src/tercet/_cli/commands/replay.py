"""`replay`: checking code against stored runs, and looking inside one at any entry."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable

import click

from tercet._cli import store_options, targets, terminal
from tercet._cli.exits import CommandFailed, Exit, as_failure
from tercet._cli.replayer import Replayer, state_lines
from tercet._engine.extension import Archive
from tercet.stores._protocol import LIVE, RunRow, Status, Store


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
        raise CommandFailed(
            "--all and --status check many runs, so take no RUN_ID, --until or --pdb."
        )
    if not (everything or run_id or exported):
        raise CommandFailed("Give a run's id, --all, or --from FILE.")
    if debug and (as_json or exported == "-"):
        raise CommandFailed("--pdb needs the terminal, so it does not go with --json or --from -.")
    loaded = targets.load(target)
    with store_options.opened_or_read(store, exported) as (source, archive):
        if not (everything or run_id) and len(archive.asked) == 1:
            run_id = archive.asked[0]
        if not run_id:
            if debug or until is not None:
                raise CommandFailed(f"{exported} has several runs. Give the id of one.")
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
    failures: dict[str, CommandFailed] = {}
    #: Runs that the code has no workflow for, and how many of them are live.
    others: dict[str, dict[str, int]] = {}

    def fail(run_id: str, error: Exception) -> None:
        failure = failures[run_id] = as_failure(error) or CommandFailed(repr(error))
        if not as_json:
            said = (f"  {line}" for line in str(failure).split("\n"))
            terminal.show([("✗ ", "red"), (run_id, "bold")], *said)

    for run_id, damage in archive.damaged.items():
        fail(run_id, damage)
    for row in rows:
        if target.workflow_of(row.lane, store) is None:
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
        # A deploy of this code would strand those runs.
        return Exit.HELD if any(tally["live"] for tally in others.values()) else Exit.OK
    only_damage = all(each.code is Exit.STORE for each in failures.values())
    return Exit.STORE if only_damage else Exit.HELD
