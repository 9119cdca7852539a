"""The commands that list and manage schedules. None of them executes a run."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import click

from tercet import Client, Schedule
from tercet._cli import inputs, run_options, store_options, targets, terminal
from tercet._dsl.workflows import as_workflow
from tercet._engine.extension import plain_schedule
from tercet._errors import UnknownName

T = TypeVar("T")


def _with_client(
    store: str | None, act: Callable[[Client], Awaitable[T]], create: bool = False
) -> T:
    with store_options.opened(store, create) as source:
        return store_options.with_client(source, act)


def _next(schedule: Schedule) -> terminal.Part:
    if schedule.paused:
        return "paused", "yellow"
    when, now = schedule.next_times[0].timestamp(), time.time()
    how_soon = terminal.relative(when, now) if when > now else "overdue"
    return f"{terminal.moment(when)} ({how_soon})"


def _warn_if_unserved(schedule: Schedule) -> None:
    if not schedule.served:
        warning = f"No live worker serves {schedule.workflow} on queue {schedule.queue}."
        terminal.tell([(warning, "yellow")])


def _change(
    store: str | None,
    as_json: bool,
    name: str,
    act: Callable[[Client], Awaitable[None]],
    **how: bool,
) -> None:
    """Change a schedule, and show what it is then."""

    async def change(client: Client) -> Schedule:
        await act(client)
        return await client.get_schedule(name)

    schedule = _with_client(store, change, **how)
    state = "is " if schedule.paused else "is next due at "
    terminal.report(
        as_json, plain_schedule(schedule), [f"Schedule {name} {state}", _next(schedule)]
    )
    _warn_if_unserved(schedule)


@click.command("schedules")
@store_options.common
def schedules_command(store: str | None, as_json: bool) -> None:
    """List the schedules, with their next times."""
    found = _with_client(store, lambda client: client.schedules())
    heading = "NAME", "WORKFLOW", "QUEUE", "CRON", "ZONE", "OVERLAP", "NEXT", ""
    rows: list[list[terminal.Part]] = [[(word, "dim") for word in heading]]
    for it in found:
        note = "" if it.served else "no worker serves it", "red"
        rows.append([it.name, it.workflow, it.queue, it.cron, it.tz, it.overlap, _next(it), note])
    lines = terminal.columns(rows) if found else ["There are no schedules."]
    terminal.report(as_json, [plain_schedule(each) for each in found], *lines)


@click.group("schedule")
def schedule_command() -> None:
    """Set, remove, pause, resume, trigger or backfill a schedule."""


@schedule_command.command("set", context_settings=inputs.TAKES_VALUES)
@click.argument("name")
@click.argument("target", metavar="FILE.py[:NAME]")
@click.argument("words", nargs=-1, metavar="[ARG]...")
@click.option("--cron", required=True, metavar="EXPRESSION", help="Such as '30 9 * * MON-FRI'.")
@click.option("--tz", default="UTC", show_default=True, help="The time zone of --cron.")
@click.option(
    "--overlap",
    type=click.Choice(["allow", "skip", "enqueue", "interrupt"]),
    default="allow",
    show_default=True,
    help="What to do while an earlier run is live.",
)
@click.option("--queue", metavar="NAME", help="The queue of its runs.")
@run_options.starting
@store_options.common
def set_command(
    name: str, target: str, words: tuple[str, ...], store: str | None, as_json: bool, **options: Any
) -> None:
    """Add a schedule, or replace the one with this name. Each ARG is as for `run`."""
    workflow = targets.load(target).only()
    args, kwargs = inputs.arguments_for(as_workflow(workflow), words)

    async def act(client: Client) -> None:
        await client.schedule(name, workflow, *args, kwargs=kwargs, **options)

    _change(store, as_json, name, act, create=True)


@schedule_command.command("remove")
@click.argument("name")
@store_options.common
def remove_command(name: str, store: str | None, as_json: bool) -> None:
    """Remove a schedule. Its runs go on."""
    if not _with_client(store, lambda client: client.unschedule(name)):
        raise UnknownName(f"There is no schedule named {name!r} in this store.")
    terminal.report(as_json, {"name": name}, f"Removed schedule {name}")


@schedule_command.command("pause")
@click.argument("name")
@store_options.common
def pause_command(name: str, store: str | None, as_json: bool) -> None:
    """Start no more runs by the clock. Those under way go on."""
    _change(store, as_json, name, lambda client: client.pause_schedule(name))


@schedule_command.command("resume")
@click.argument("name")
@store_options.common
def resume_command(name: str, store: str | None, as_json: bool) -> None:
    """Go on from the next time, with no run for those missed."""
    _change(store, as_json, name, lambda client: client.resume_schedule(name))


@schedule_command.command("trigger")
@click.argument("name")
@click.option("--run-id", metavar="ID", help="Start nothing if a run has this id.")
@store_options.common
def trigger_command(name: str, run_id: str | None, store: str | None, as_json: bool) -> None:
    """Start one extra run now, and print its id."""

    async def trigger(client: Client) -> str:
        run = await client.trigger_schedule(name, run_id=run_id)
        _warn_if_unserved(await client.get_schedule(name))
        return run.id

    started = _with_client(store, trigger)
    terminal.report(as_json, {"id": started}, started)


@schedule_command.command("backfill")
@click.argument("name")
@click.argument("start")
@click.argument("end", required=False)
@click.option("--force", is_flag=True, help="Also start the times whose runs have been purged.")
@store_options.common
def backfill_command(name: str, store: str | None, as_json: bool, **period: Any) -> None:
    """Start a run for each past time that has had none.

    START and END are included, and look like 2030-01-31 or 2030-01-31T09:00. Without an offset,
    they are in the schedule's time zone. END is now by default. The new runs' ids are printed.
    """

    async def backfill(client: Client) -> list[str]:
        runs = await client.backfill_schedule(name, **period)
        _warn_if_unserved(await client.get_schedule(name))
        return [run.id for run in runs]

    started = _with_client(store, backfill)
    terminal.report(as_json, {"runs": started}, *started)
    terminal.tell([(f"Started {terminal.count(len(started), 'run')}", "dim")])
