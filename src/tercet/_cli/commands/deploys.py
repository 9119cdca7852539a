"""The commands for a roll-out: `versions`, `workers`, `unpin` and `upgrade`."""

from __future__ import annotations

import time
from collections.abc import Sequence

import attrs
import click

from tercet import Client, Run
from tercet._cli import store_options, terminal
from tercet._cli.terminal import Part
from tercet._engine.extension import reset_history
from tercet.stores import open_store


def _table(head: Sequence[str], rows: Sequence[Sequence[Part]], if_empty: str) -> None:
    if rows:
        terminal.show(*terminal.columns([[(each, "dim") for each in head], *map(list, rows)]))
    else:
        terminal.tell(if_empty)


@click.command("versions")
@click.option("--reset", is_flag=True, help="Forget their order, if its record is damaged.")
@store_options.common
def versions_command(reset: bool, store: str | None, as_json: bool) -> None:
    """List the versions of the code that have live runs or live workers, oldest first.

    A run belongs to the version that wrote its latest entry. NEEDED BY counts those that are pinned
    to that version, or that another version has refused.
    """
    with store_options.opened(store) as source:
        if reset:
            reset_history(source)
        versions = store_options.with_client(source, Client.versions)
    if as_json:
        terminal.print_json([attrs.asdict(each) for each in versions])
        return
    now = time.time()
    rows: list[list[Part]] = [
        [
            each.version,
            terminal.relative(each.first_seen, now) if each.first_seen else "",
            (str(each.workers), "red" if each.needed_by and not each.workers else ""),
            *map(str, (each.runs, each.needed_by, each.held)),
            ", ".join(each.workflows),
        ]
        for each in versions
    ]
    head = "VERSION", "FIRST SEEN", "WORKERS", "LIVE RUNS", "NEEDED BY", "HELD", "WORKFLOWS"
    _table(head, rows, "There are no live runs and no live workers.")


@click.command("workers")
@store_options.common
def workers_command(store: str | None, as_json: bool) -> None:
    """List the live workers, oldest first, with the version of each workflow that they serve."""
    with store_options.opened(store) as source:
        workers = store_options.with_client(source, Client.workers)
    if as_json:
        terminal.print_json([attrs.asdict(each) for each in workers])
        return
    now = time.time()
    rows: list[list[Part]] = [
        [
            each.id + (" (draining)" if each.draining else ""),
            f"{each.host}:{each.pid}",
            terminal.relative(each.started, now),
            ", ".join(each.queues),
            ", ".join(f"{name} {version}" for name, version in each.workflows.items()),
        ]
        for each in workers
    ]
    _table(("WORKER", "PROCESS", "STARTED", "QUEUES", "SERVES"), rows, "There are no live workers.")


@click.command("unpin")
@click.argument("run_id")
@store_options.common
def unpin_command(run_id: str, store: str | None, as_json: bool) -> None:
    """Let any version of the code continue a run that is pinned to one."""
    with store_options.opened(store) as source:
        was_pinned = store_options.with_run(source, run_id, Run.unpin)
    said = f"Run {run_id} is no longer pinned." if was_pinned else f"Run {run_id} was not pinned."
    terminal.report(as_json, {"id": run_id, "was_pinned": was_pinned}, said)


@click.command("upgrade")
@store_options.common
def upgrade_command(store: str | None, as_json: bool) -> None:
    """Upgrade a store that an older tercet wrote. That tercet cannot use it afterwards."""
    open_store(store_options.place_of(store), create=False).close()
    terminal.report(as_json, {"up_to_date": True}, "The store is up to date.")
