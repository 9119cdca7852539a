"""Reaching a store from a command: the shared options, opening it, and finding runs in it.

Only commands that add runs create or upgrade a store. For the others, one that is missing or is
from an older tercet is an error.
"""

from __future__ import annotations

import contextlib
import difflib
import os
import shlex
from collections.abc import Awaitable, Callable, Collection, Iterator
from typing import Any, TypeVar

import click
import trio

from tercet import Client, Run, open_client
from tercet._cli import inputs, terminal
from tercet._cli.exits import CommandFailed
from tercet._dsl.options import checked_name
from tercet._engine.extension import STATUS_WORDS, Archive, open_archive
from tercet._errors import JournalError, RunNotFound
from tercet.stores import MemoryStore, open_store
from tercet.stores._protocol import Create, RunRow, Status, Store
from tercet.stores._targets import is_path, may_hold_password

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
_PAGE = 500

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
from_option = click.option(
    "--from", "exported", metavar="FILE", help="Read a file from `tercet export`, and no store."
)


def common(command: F) -> F:
    described = "A SQLite path, postgresql://... or redis://... [default: $TERCET_STORE, tercet.db]"
    return click.option("--store", metavar="STORE", help=described)(json_option(command))


def _statuses(ctx: click.Context, param: Any, given: tuple[str, ...]) -> set[Status] | None:
    words = [word.strip().lower() for each in given for word in each.split(",")]
    for word in words:
        if word not in STATUS_WORDS:
            raise click.BadParameter(f"{word!r} is not one of {', '.join(STATUS_WORDS)}.")
    return {status for word in words for status in STATUS_WORDS[word]} or None


status_option = click.option(
    "--status",
    "statuses",
    multiple=True,
    metavar="STATUS",
    callback=_statuses,
    help=f"Only these, with commas between: {', '.join(STATUS_WORDS)}.",
)


def place_of(store: str | None) -> str:
    if store == "":
        raise CommandFailed("--store is empty. Is a shell variable unset?")
    return store or os.environ.get("TERCET_STORE") or "tercet.db"


@contextlib.contextmanager
def opened(store: str | None, create: bool = False) -> Iterator[Store]:
    place = place_of(store)
    is_new = create and is_path(place) and not os.path.exists(os.path.expanduser(place))
    with contextlib.closing(open_store(place, create=create, upgrade=create)) as found:
        if is_new:
            terminal.tell([(f"Created the store {place}", "dim")])
        yield found


@contextlib.contextmanager
def read_archive(name: str | None) -> Iterator[Archive]:
    """The export in this file, or an empty one for None."""
    with open_archive() as archive:
        if name is not None:
            with inputs.open_text(name) as file:
                try:
                    archive.read(file, inputs.title_of(name))
                except UnicodeError:
                    raise JournalError(
                        f"{inputs.title_of(name)} is not text, so it is damaged or is not a file "
                        "from `tercet export`. If it is compressed, unpack it first."
                    ) from None
        yield archive


@contextlib.contextmanager
def opened_or_read(store: str | None, exported: str | None) -> Iterator[tuple[Store, Archive]]:
    """The store or, with `--from`, one in memory with the file's sound runs."""
    if store is not None and exported is not None:
        raise CommandFailed("Give --store or --from, not both.")
    with read_archive(exported) as archive:
        if exported is None:
            with opened(store) as found:
                yield found, archive
            return
        memory = MemoryStore()
        for run in (run for group in archive.groups() for run in group.runs):
            memory.write([[Create(run.row), *(operation for operation, _ in run.contents())]])
        yield memory, archive


def find(store: Store, run_id: str, archive: Archive | None = None) -> RunRow:
    if archive is not None and run_id in archive.damaged:
        raise archive.damaged[run_id]
    if row := store.get([checked_name(run_id, "a run id")]).get(run_id):
        return row
    recent = [each.id for each in store.runs(limit=_PAGE)]
    close = [each for each in reversed(recent) if each.startswith(run_id)]
    close = close or difflib.get_close_matches(run_id, recent, n=1, cutoff=0.8)
    hint = f"Did you mean {close[0]!r}?" if close else f"`{command('ls')}` lists those that it has."
    raise RunNotFound(f"There is no run with the id {run_id!r} in this store. {hint}")


def all_rows(
    store: Store,
    statuses: Collection[Status] | None = None,
    after: str | int | None = None,
    **filters: Any,
) -> Iterator[RunRow]:
    while rows := store.runs(statuses=statuses, after=after, limit=_PAGE, **filters):
        yield from rows
        after = rows[-1].number


def with_client(store: Store, act: Callable[[Client], Awaitable[T]]) -> T:
    async def main() -> T:
        async with open_client(store) as client:
            return await act(client)

    return trio.run(main)


def with_run(store: Store, run_id: str, act: Callable[[Run[Any]], Awaitable[T]]) -> T:
    """Do something with a handle on the run, executing nothing."""
    find(store, run_id)

    async def on_run(client: Client) -> T:
        return await act(await client.get(run_id))

    return with_client(store, on_run)


def command(*words: str) -> str:
    """A command to suggest, on the same store as this one. A URL's password is left out."""
    given = click.get_current_context().params
    line = shlex.join(["tercet", *words])
    if given.get("exported"):
        return f"{line} --from {shlex.quote(given['exported'])}"
    if (store := given.get("store")) is None:
        return line
    return f"{line} --store {'STORE_URL' if may_hold_password(store) else shlex.quote(store)}"
