"""`export` and `import`."""

from __future__ import annotations

import contextlib
import itertools
import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from typing import IO

import click

from tercet._cli import inputs, store_options, terminal
from tercet._cli.exits import CommandFailed, Exit
from tercet._engine.extension import export, import_documents, import_runs
from tercet.stores._protocol import LIVE, Status


@click.command("export")
@click.argument("run_ids", nargs=-1, metavar="[RUN_ID]...")
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Every schedule and memory item, and every run or all with --status.",
)
@store_options.status_option
@click.option(
    "-o", "--output", metavar="FILE", default="-", help="Write here, not to standard output."
)
@store_options.common
def export_command(
    run_ids: tuple[str, ...],
    everything: bool,
    statuses: set[Status] | None,
    output: str,
    store: str | None,
    as_json: bool,
) -> Exit:
    """Write runs, or a whole store, to a file that needs no store.

    Each run comes with its children and, if it is a graph's turn, its thread. The file holds every
    argument, result and message in them.
    """
    if bool(run_ids) == bool(everything or statuses):
        raise CommandFailed("Give the ids of runs, or else --all or --status.")
    if not output:
        raise CommandFailed("--output is empty. Is a shell variable unset?")
    asked, ids = list(dict.fromkeys(run_ids)), list[str]()
    with store_options.opened(store) as source:
        named = sorted(
            (store_options.find(source, each) for each in asked), key=lambda row: -row.created
        )
        with _writing(output, store) as file:
            exported = export(
                source,
                named or store_options.all_rows(source, statuses),
                file,
                asked=asked,
                all_documents=everything,
                on_run=ids.append if as_json and output != "-" else lambda run_id: None,
            )
    if output != "-":
        said = f"Wrote {terminal.count(exported.runs, 'run')}"
        if exported.schedules:
            said += f" and {terminal.count(exported.schedules, 'schedule')}"
        if exported.memory_items:
            said += f" and {terminal.count(exported.memory_items, 'memory item')}"
        terminal.report(as_json, {"file": output, "runs": ids}, f"{said} to {output}")
    terminal.tell(
        *(f"{name} cannot be imported: {why}" for name, why in exported.unreadable.items()),
        *(
            f"{group} kept changing, so its copy can be read with --from but not imported. To "
            "move it, stop its workers and whatever sends to it, and export again."
            for group in exported.unsettled
        ),
    )
    return Exit.STORE if exported.unreadable else Exit.REFUSED if exported.unsettled else Exit.OK


@contextlib.contextmanager
def _writing(output: str, store: str | None) -> Iterator[IO[str]]:
    """Where an export goes. A file is private, and replaces an older one only once it is whole."""
    path = inputs.path_of(output)
    place = os.path.realpath(inputs.path_of(store_options.place_of(store)))
    if os.path.realpath(path) in (place, f"{place}-wal", f"{place}-shm"):
        raise CommandFailed(f"{output!r} is the store itself. Write the export to another file.")
    try:
        if output == "-":
            yield _made_private(sys.stdout)
            sys.stdout.flush()
        elif path.exists() and (not path.is_file() or output.startswith(("/dev/std", "/dev/fd"))):
            with path.open("w") as stream:
                yield _made_private(stream)
        else:
            path = path.resolve()
            descriptor, partial = tempfile.mkstemp(".partial", ".export-", path.parent)
            try:
                with open(descriptor, "w") as file:
                    yield file
                    file.flush()
                    os.fsync(descriptor)
                os.replace(partial, path)
            except BaseException:
                os.unlink(partial)
                raise
    except OSError as error:
        if isinstance(error, BrokenPipeError) or error.errno is None:
            raise
        where = "the export" if output == "-" else repr(output)
        raise CommandFailed(f"Cannot write {where}: {error.strerror}.") from None


def _made_private(stream: IO[str]) -> IO[str]:
    """If the shell has opened a file for the stream, keep other users from reading that file."""
    with contextlib.suppress(OSError):
        if stat.S_ISREG(mode := os.fstat(stream.fileno()).st_mode) and os.name == "posix":
            os.fchmod(stream.fileno(), mode & stat.S_IRWXU)
    return stream


@click.command("import")
@click.argument("file")
@click.option(
    "--into", metavar="TARGET", help="The graph that is to take over LangGraph's threads."
)
@click.option("--thread", "threads", multiple=True, metavar="ID", help="With --into, only these.")
@store_options.common
def import_command(
    file: str, into: str | None, threads: tuple[str, ...], store: str | None, as_json: bool
) -> Exit:
    """Add the runs, schedules and memory items in an exported FILE to a store.

    Unfinished runs go on when a worker takes them. A run whose id is taken, or that is damaged, is
    left out, along with its parent, children and thread. If an import is cut short, repeat it.

    With --into, FILE names a graph of LangGraph's instead, as in old.py:graph. The newest state of
    each thread in its checkpointer is added, unless the store has that thread already.
    """
    report = _ImportReport(as_json)
    if into is not None:
        # Only this needs the graph package.
        from tercet._cli.commands.import_threads import import_threads

        for thread_id, text, is_added in import_threads(file, into, threads, store):
            if is_added:
                report.add("imported", {thread_id: f"thread {thread_id}, {text}"})
            else:
                report.skip({thread_id: text})
        report.finish()
        return Exit.REFUSED if report.has_skipped else Exit.OK
    if threads or file.partition(":")[0].endswith(".py"):
        raise CommandFailed(
            "To import LangGraph's threads, name the graph that takes them with --into."
        )
    with store_options.read_archive(file.removeprefix("@")) as archive:
        report.skip({name: str(error) for name, error in archive.damaged.items()})
        sound = (group for group in archive.groups() if group.problem is None)
        # With nothing to add, the store is neither opened nor created.
        is_empty = next(itertools.chain(sound, archive.documents()), None) is None
        with store_options.opened(":memory:" if is_empty else store, create=True) as target:
            for outcomes in import_runs(target, archive):
                added = [row for rows, problem in outcomes if problem is None for row in rows]
                report.add("imported", {row.id: f"{row.id}, {row.status}" for row in added})
                report.skip({row.id: why for rows, why in outcomes if why for row in rows})
                report.has_live_runs |= any(row.status in LIVE for row in added)
            for what, problem in import_documents(target, archive):
                if problem is not None:
                    report.skip({what: problem})
                elif what.startswith("schedule "):
                    report.add("schedules", {what.removeprefix("schedule "): what})
                else:
                    report.memory_items += what.startswith("memory item ")
    report.finish()
    return Exit.STORE if archive.damaged else Exit.REFUSED if report.has_skipped else Exit.OK


class _ImportReport:
    """Prints what an import does as it goes or, for `--json`, collects it for the end."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._added: dict[str, list[str]] = {"imported": [], "schedules": []}
        self._skipped: dict[str, str] = {}
        self.has_skipped = False
        self.has_live_runs = False
        self.memory_items = 0

    def add(self, member: str, descriptions: dict[str, str]) -> None:
        if self._as_json:
            self._added[member] += descriptions
        else:
            terminal.show(*(f"Imported {each}" for each in descriptions.values()))

    def skip(self, reasons: dict[str, str]) -> None:
        self.has_skipped |= bool(reasons)
        if self._as_json:
            self._skipped |= reasons
        terminal.tell(*(f"Skipped {name}: {why}" for name, why in reasons.items()))

    def finish(self) -> None:
        if self._as_json:
            counted = {"memory_items": self.memory_items} if self.memory_items else {}
            terminal.print_json({**self._added, **counted, "skipped": self._skipped})
        elif self.memory_items:
            terminal.show(f"Imported {terminal.count(self.memory_items, 'memory item')}")
        if self.has_live_runs:
            terminal.tell("A worker here will go on with the unfinished runs, and run their tasks.")
