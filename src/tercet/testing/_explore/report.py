"""Telling the user of a schedule that fails, and saving its journal."""

from __future__ import annotations

import contextlib
import io
import os
import shlex
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

from tercet._dsl.workflows import Runnable, as_workflow
from tercet._engine.export.exporting import export
from tercet._engine.export.importing import import_documents, import_runs
from tercet._engine.extension import open_archive
from tercet._engine.state.messages import RunDetail
from tercet._journal import codec
from tercet.stores import Store, open_store
from tercet.stores._protocol import LIVE
from tercet.testing._crashes import RUN_ID
from tercet.testing._explore.bodies import Body
from tercet.testing._explore.schedules import Step

#: How many ordinary steps are shown at each end of a long stretch of them.
_SHOWN = 8


def describe(steps: Sequence[Step]) -> Iterator[str]:
    """A line for each step, with a star on each departure."""
    shown = [step for step in steps if step.event.describe()]
    marks = [0, *(n for n, step in enumerate(shown) if step.departs), len(shown) - 1]
    near = {mark + offset for mark in marks for offset in range(-_SHOWN, _SHOWN + 1)}
    for number, step in enumerate(shown):
        if number in near:
            text = step.event.describe()
            if step.delay:
                text += f", after a delay of {timedelta(seconds=round(step.delay, 3))}"
            if step.choice and step.event.kind != "fault":
                text += f" (ordinarily, {step.events[0].describe()})"
            yield f"{'*' if step.departs else ' '} {number + 1:3}. {text}"
        elif number - 1 in near:
            yield "       ..."


def describe_waits(store: Store, bodies: Iterable[Body]) -> str:
    """What the runs and the bodies of a trial that cannot go on are waiting for."""
    waits = []
    for row in reversed(store.runs(statuses=LIVE)):
        detail = RunDetail.of(row)
        asked = {
            f"an answer to {id}": f" ({codec.safe_repr(codec.plain(payload)):.60})"
            for id, (payload, _) in (detail.questions or {}).items()
        }
        name = row.lane.workflow
        waits += [f"{name} waits for {it}{asked.get(it, '')}" for it in detail.waits or ()]
    blocked = [
        f"{body} waits for a lock, an event or a queue, in {wait}"
        for body in bodies
        for wait in body.waits()
    ]
    return "; ".join(waits + blocked) or "its branches wait for each other"


def save(store: Store, folder: str | os.PathLike[str] | None, name: str) -> str:
    """Copy a trial's runs to a new SQLite file, and return its path."""
    if folder is not None:
        os.makedirs(folder, exist_ok=True)
    prefix = "".join(each if each.isalnum() else "_" for each in name[:40]) + "-"
    handle, path = tempfile.mkstemp(".db", prefix, folder)
    os.close(handle)
    text = io.StringIO()
    export(store, store.runs(), text, asked=[RUN_ID], all_documents=False, on_run=len)
    text.seek(0)
    with open_archive() as archive, contextlib.closing(open_store(path)) as copy:
        archive.read(text, path)
        for _ in (*import_runs(copy, archive), *import_documents(copy, archive)):
            pass
    return path


def commands(workflow: Runnable[object], path: str) -> list[str]:
    store = f"--store {shlex.quote(path)}"
    return [
        f"To debug it:   tercet replay {shlex.quote(_target(workflow))} {RUN_ID} {store} --pdb",
        f"To inspect it: tercet serve {store}",
    ]


def _target(workflow: Runnable[object]) -> str:
    """Where the command line finds a workflow: a module that has it in a variable."""
    homes = as_workflow(workflow)._homes
    for name, module in sorted(sys.modules.items(), key=lambda item: item[0] not in homes):
        variables = getattr(module, "__dict__", {})
        for variable, value in list(variables.items()):
            if value is workflow and (file := variables.get("__file__")):
                return f"{name if variables.get('__package__') else file}:{variable}"
    return "FILE.py:NAME"
