"""`export` and `import`."""

from __future__ import annotations

import json
import os
import sys

import click

from tercet._cli import access, terminal
from tercet._cli.exits import Exit, Failure
from tercet._engine import archive
from tercet._engine.surgery import is_turn
from tercet.stores._protocol import LIVE, Status


@click.command("export")
@click.argument("run_ids", nargs=-1, metavar="[RUN_ID]...")
@click.option("--all", "everything", is_flag=True, help="Every run, or all with --status.")
@access.status_option
@click.option("-o", "--output", metavar="FILE", help="Write here, not to standard output.")
@access.common
def export_command(
    run_ids: tuple[str, ...],
    everything: bool,
    statuses: set[Status] | None,
    output: str | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Write runs to a file that needs no store.

    Each comes with its children and, if it is a graph's turn, its thread. The file holds every
    argument, result and message in them.
    """
    if bool(run_ids) == bool(everything or statuses):
        raise Failure("Give the ids of runs, or else --all or --status.")
    with access.opened(store) as source:
        rows = [access.find(source, each) for each in run_ids] or access.all_rows(source, statuses)
        document = archive.export(source, [row.id for row in rows])
    text = json.dumps(document, indent=1) + "\n"
    if output in (None, "-"):
        sys.stdout.write(text)
        sys.stdout.flush()
        return
    assert output is not None
    place, output = (os.path.expanduser(each) for each in (access.place_of(store), output))
    if os.path.exists(output) and os.path.exists(place) and os.path.samefile(output, place):
        raise Failure(f"{output!r} is the store itself. Write the export to another file.")
    try:
        with open(output, "w") as file:
            file.write(text)
    except OSError as error:
        raise Failure(f"Cannot write {output!r}: {error.strerror}.") from None
    ids = [run["id"] for run in document["runs"]]
    said = f"Wrote {terminal.count(len(ids), 'run')} to {output}"
    terminal.report(as_json, {"file": output, "runs": ids}, said)


@click.command("import")
@click.argument("file")
@access.common
def import_command(file: str, store: str | None, as_json: bool) -> Exit:
    """Add the runs in an exported FILE to a store.

    Unfinished ones go on when a worker takes them. A run whose id is taken, or that is damaged, is
    left out, along with its parent, children and thread.
    """
    found = access.read_archive(file.removeprefix("@"))
    skipped = {run_id: str(error) for run_id, error in found.damaged.items()}
    groups = found.groups()
    for run in found.runs.values():
        if run.row.group in found.broken:
            skipped[run.row.id] = "it belongs with a run that is damaged"
    imported: list[archive.ArchivedRun] = []
    if groups:
        with access.opened(store, create=True) as target:
            for group in groups:
                batch = [each for run in group for each in run.operations()]
                keys = {run.row.key for run in group if is_turn(run.row)}
                if any(target.runs(key=key, limit=1) for key in keys):
                    why = "the store has its thread already"
                elif target.write([batch]) == [None]:
                    imported += group
                    continue
                else:
                    why = "the store has it, or a run that belongs with it, already"
                skipped.update((run.row.id, why) for run in group)
    terminal.report(
        as_json,
        {"imported": [run.row.id for run in imported], "skipped": skipped},
        *(f"Imported {run.row.id}, {run.row.status}" for run in imported),
    )
    terminal.tell(*(f"Skipped {run_id}: {why}" for run_id, why in skipped.items()))
    if any(run.row.status in LIVE for run in imported):
        terminal.tell("A worker here will go on with the unfinished runs, and run their tasks.")
    return Exit.STORE if found.damaged else Exit.REFUSED if skipped else Exit.OK
