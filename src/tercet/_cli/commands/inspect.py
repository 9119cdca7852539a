"""The commands that only look: `ls`, `count`, `show`, `tail` and `draw`."""

from __future__ import annotations

import itertools
import time
from typing import Any

import click

from tercet import Run
from tercet._cli import (
    format_status,
    format_tree,
    inputs,
    run_options,
    store_options,
    targets,
    terminal,
)
from tercet._cli.exits import CommandFailed, Exit
from tercet._cli.format_status import Summary
from tercet._cli.terminal import Part
from tercet._engine.extension import (
    Outline,
    not_found,
    read_outline,
    read_summaries,
    read_summary,
    reporting_damage,
)
from tercet._journal import codec
from tercet._journal.entries import Entry, unseal_all
from tercet.stores._protocol import cursor_after, position_of


@click.command("ls")
@run_options.filters
@run_options.filter_option(
    "--older-than", type=inputs.Seconds(), help="Only runs whose status is this old, such as 1h."
)
@click.option(
    "-n", "--limit", type=click.IntRange(0), default=50, help="0 is all of them.  [default: 50]"
)
@click.option("--after", metavar="CURSOR", help="Go on from the last page, or from a run's id.")
@click.option("-q", "--quiet", is_flag=True, help="Print only ids.")
@store_options.from_option
@store_options.common
def ls_command(
    older_than: float | None,
    limit: int,
    after: str | None,
    quiet: bool,
    exported: str | None,
    store: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """List runs, newest first, with what each waits for."""
    now, filters = time.time(), run_options.given_filters(options)
    with store_options.opened_or_read(store, exported) as (source, archive):
        last = position_of(after)
        for run_id in filters.get("parent"), last:
            if run_id and isinstance(run_id, str):
                store_options.find(source, run_id, archive)
        rows = store_options.all_rows(source, after=last, **run_options.for_store(source, filters))
        if older_than is not None:
            rows = (row for row in rows if row.updated <= now - older_than)
        page = list(itertools.islice(rows, min(limit, 2**62) or None))
        runs = [] if quiet else read_summaries(source, page)
        more = next(rows, None) is not None
    if quiet:
        ids = [row.id for row in page]
        terminal.report(as_json, ids, *ids)
    elif as_json:
        terminal.print_json(runs)
    elif runs:
        table = [_listed(run, now) for run in runs]
        used = [title for title in table[0] if not title or any(row[title] for row in table)]
        head: list[Part] = [(title, "dim") for title in used]
        lines = terminal.columns([head, *([row[title] for title in used] for row in table)])
        terminal.show(*lines, crop=True)
    else:
        filtered = filters or older_than or after
        terminal.tell("No runs match." if filtered else "There are no runs.")
    terminal.tell(*(str(error) for error in archive.damaged.values()))
    if more:
        cursor = cursor_after(page[-1])
        terminal.tell([(f"There are more. For the next page, add --after {cursor}", "dim")])


def _listed(run: Summary, now: float) -> dict[str, Part]:
    since = terminal.duration(now - run["updated"])
    is_problem = "damaged" in run or format_status.is_unclaimed(run, now)
    reason = (format_status.why(run, now)[:300], "red" if is_problem else "")
    attributes = run_options.shown(run.get("attributes", {}))
    return {
        "RUN": run["id"],
        "WORKFLOW": run["workflow"],
        "STATUS": terminal.status(run["status"]),
        "SINCE": since,
        "PRIORITY": str(run.get("priority") or ""),
        "ATTRIBUTES": attributes if len(attributes) <= 50 else attributes[:47] + "...",
        "": reason,
    }


@click.command("count")
@run_options.filters
@store_options.common
def count_command(store: str | None, as_json: bool, **options: Any) -> None:
    """Print how many runs match."""
    filters = run_options.given_filters(options)
    with store_options.opened(store) as source:
        count = source.count(**run_options.for_store(source, filters))
    terminal.report(as_json, {"count": count}, str(count))


@click.command("show")
@click.argument("run_id")
@click.option("-a", "--all", "whole", is_flag=True, help="Leave out no call, attempt or timer.")
@click.option("--entries", is_flag=True, help="List the journal's entries instead.")
@store_options.from_option
@store_options.common
def show_command(
    run_id: str, whole: bool, entries: bool, exported: str | None, store: str | None, as_json: bool
) -> None:
    """Show a run's calls, why it waits, and what would move it on.

    Numbers such as #4-7 are the entries that began and ended a call. `fork --at` and
    `replay --until` take them.
    """
    now = time.time()
    with store_options.opened_or_read(store, exported) as (source, archive):
        row = store_options.find(source, run_id, archive)
        if entries:
            if (page := source.read(run_id, entries=0)) is None:
                raise not_found(run_id)
            _print_entries(run_id, unseal_all(run_id, page.entries), as_json)
            return
        outline, run = read_outline(source, row)
        recent = source.get(run["children"][-format_status.MAX_DESCENDANTS :])
        children = dict(zip(recent, read_summaries(source, recent.values()), strict=True))
        below = format_status.live_descendants(source, run_id)
    children |= {child["id"]: child for child in below}
    with reporting_damage(run_id):
        if as_json:
            terminal.print_json(run | {"calls": outline.tree(), "marks": outline.marks})
            return
        tree = format_tree.Tree(now, run["status"], children, whole)
        problem = run["error"] or run["held"]
        terminal.show(*format_tree.header(run, now))
        for lines, crop in (
            (list(tree.lines(outline.tree())), not whole),
            (format_tree.marks(outline.marks, whole), False),
            (format_status.error_lines(problem) if problem else [], False),
            ([] if exported else format_tree.next_steps(run, below, now), False),
        ):
            if lines:
                terminal.show("", *lines, crop=crop)


def _print_entries(run_id: str, entries: list[Entry], as_json: bool) -> None:
    Outline(run_id, entries)
    with reporting_damage(run_id):
        if not as_json:
            terminal.show(*format_tree.journal(entries), crop=True)
            return
        dumped = [
            {"seq": each.seq, "kind": each.kind, "at": each.at, "now": each.now, "call": each.call}
            | {"data": codec.plain(each.data), "calls": [call._asdict() for call in each.calls]}
            for each in entries
        ]
    terminal.print_json(dumped)


@click.command("tail")
@click.argument("run_id")
@click.option("--after", type=int, metavar="CURSOR", help="Start after the event with this cursor.")
@click.option("--emits", is_flag=True, help="Only what the run emits, and no task events.")
@click.option("-f", "--follow", is_flag=True, hidden=True, expose_value=False)
@store_options.common
def tail_command(
    run_id: str, after: int | None, emits: bool, store: str | None, as_json: bool
) -> Exit:
    """Follow a run's events until it ends or is held.

    With --json, each event is a line. The exit code tells how the run ended.
    """

    async def follow(run: Run[Any]) -> None:
        async with run.stream(after) as events:
            async for each in events:
                event = format_status.event_data(each, run_id)
                if emits and each.kind != "emit":
                    continue
                if as_json:
                    terminal.print_json(event, one_line=True)
                else:
                    terminal.show(*format_status.event_lines(event))

    with store_options.opened(store) as source, reporting_damage(run_id):
        store_options.with_run(source, run_id, follow)
        run = read_summary(source, store_options.find(source, run_id))
    return format_status.tell_outcome(run)


@click.command("draw")
@click.argument("target", metavar="FILE.py[:NAME]")
@click.option("--mermaid", is_flag=True, help="Print Mermaid source.")
@store_options.json_option
def draw_command(target: str, mermaid: bool, as_json: bool) -> None:
    """Draw a compiled graph."""
    loaded = targets.load(target)
    graphs = {name: each for name, each in loaded.found.items() if hasattr(each, "to_mermaid")}
    if not graphs:
        raise CommandFailed(
            f"{target} is not a compiled graph. A workflow has no shape until it runs, and then "
            "`tercet show` draws it."
        )
    graph = targets.Target(loaded.source, graphs).only()
    drawing = graph.get_graph()
    data = {"nodes": drawing.nodes, "edges": [edge._asdict() for edge in drawing.edges]}
    text = graph.to_mermaid() if mermaid else graph.to_ascii()
    terminal.report(as_json, data, *text.replace("\n\t", "\n  ").rstrip("\n").split("\n"))
