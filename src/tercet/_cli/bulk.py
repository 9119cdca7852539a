"""What `retry`, `cancel` and `purge` share when they act on every run that matches."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click
import trio
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from tercet import BulkResult, open_client
from tercet._cli import run_options, store_options, terminal
from tercet._cli.exits import CommandFailed, Exit, in_commands
from tercet._engine import extension
from tercet.stores import Store

F = TypeVar("F", bound=Callable[..., Any])

_PAST = {"retry": "Retried", "cancel": "Cancelled", "purge": "Deleted"}


def options(command: F) -> F:
    everything = click.option("--all", "everything", is_flag=True, help="Needed with no filter.")
    dry_run = click.option("--dry-run", is_flag=True, help="Change nothing, and say what would.")
    return run_options.filters(everything(dry_run(command)))


def check_alone(given: Mapping[str, Any]) -> None:
    """For a command that was given one run's id."""
    if run_options.given_filters(given) or given["everything"] or given["dry_run"]:
        raise CommandFailed("Give either a run's id, or filters with --all or --dry-run. Not both.")


def act(verb: str, given: Mapping[str, Any], store: str | None, as_json: bool, **own: Any) -> Exit:
    """`given` has the values of `options`, and `own` those that only this verb takes."""
    filters, dry_run = run_options.given_filters(given), given["dry_run"]
    if not (filters or given["everything"] or own.get("older_than") is not None):
        first = "--older-than" if verb == "purge" else "a run's id"
        raise CommandFailed(f"Give {first}, a filter such as --workflow, or --all.")

    async def main(source: Store) -> BulkResult:
        typed = run_options.for_store(source, filters)
        if "statuses" in typed:
            typed["status"] = typed.pop("statuses")
        async with open_client(source) as client:
            bulk = extension.BULK[verb](client, typed, given["everything"], dry_run, **own)
            if not sys.stderr.isatty():
                return await bulk.run()
            columns = *Progress.get_default_columns(), MofNCompleteColumn()
            with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
                if bulk.is_one_call:
                    bar.add_task(verb, total=None)
                    return await bulk.run()
                line = bar.add_task(verb, total=source.count(**bulk.filters))
                return await bulk.run(lambda it: bar.update(line, completed=it.done + it.refused))

    with store_options.opened(store) as source:
        result = trio.run(main, source)
    data = extension.plain_bulk(result) | {"dry_run": dry_run}
    if verb == "purge":
        data = {"purged": result.done} | ({"dry_run": True} if dry_run else {})
    said = f"Would {'delete' if verb == 'purge' else verb}" if dry_run else _PAST[verb]
    terminal.report(as_json, data, f"{said} {terminal.count(result.done, 'run')}")
    # Leaving a group that is still in use is what a purge is meant to do.
    if not result.refused or verb == "purge":
        return Exit.OK
    if not as_json:
        terminal.tell(f"{terminal.count(result.refused, 'run')} refused:")
        terminal.tell(*(f"  {in_commands(str(error))}" for error in result.errors.values()))
        if more := result.refused - len(result.errors):
            terminal.tell(f"  and {more:,} more")
    return Exit.REFUSED
