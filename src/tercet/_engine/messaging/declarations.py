"""How a sender learns the capacity and the type of a channel that it knows only by name.

A description is `[capacity, shape]`. A run's first entry has those that were known when it started,
and its row has any that its worker has learned since. A client that starts a workflow without its
code takes them from a document, which each engine that serves the workflow keeps up to date.
Another such document has the names of the workflow's parameters, and those in its limits' keys.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import attrs

from tercet._dsl.discovery import channels_of, misspelling_of
from tercet._dsl.fair_keys import FIRST_TEXT, guess_fair_key, key_names
from tercet._dsl.signatures import Parameters
from tercet._dsl.workflows import Workflow
from tercet._engine.messaging.sending import document_name, read_document
from tercet._engine.state.creation import NewRun
from tercet._engine.state.messages import RunDetail
from tercet._engine.storage.access import StoreAccess
from tercet._errors import CodecError, UnknownName
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet.stores._protocol import Put, RunRow


async def publish(access: StoreAccess, workflows: Iterable[Workflow[..., Any]]) -> None:
    for workflow in workflows:
        names = workflow._signature.names
        parameters = {"names": list(names), "keys": key_names(workflow)}
        for kind, described in (
            ("channels", channels_of(workflow).described),
            ("parameters", parameters if any(names) and not workflow._hooks.prepare else {}),
        ):
            if described != await _published(access, kind, workflow.name):
                await access.write(
                    [Put(document_name(kind, workflow.name), codec.to_text(described))]
                )


async def _published(access: StoreAccess, kind: str, workflow: str) -> Json:
    stored = await read_document(access, document_name(kind, workflow))
    return codec.from_text(stored.text) if stored else {}


async def published_parameters(access: StoreAccess, workflow: str) -> Parameters | None:
    found = await _published(access, "parameters", workflow)
    return Parameters(*found["names"]) if found else None


async def with_published(access: StoreAccess, new: NewRun) -> NewRun:
    """A run that is started by its workflow's name, with what workers have told of the workflow."""
    name, arguments = new.origin.workflow, new.origin.arguments
    found = await _published(access, "parameters", name)
    parameters, names = (found["names"][0], found["keys"]) if found else ([], [FIRST_TEXT])
    return attrs.evolve(
        new,
        row=attrs.evolve(new.row, fair_key=guess_fair_key(name, arguments, parameters, names)),
        origin=attrs.evolve(new.origin, channels=await _published(access, "channels", name)),
    )


def of_run(row: RunRow, at_start: dict[str, Json]) -> dict[str, Json]:
    return at_start | (RunDetail.of(row).channels or {})


def misspelled(name: str, described: dict[str, Json], row: RunRow | None) -> UnknownName | None:
    """The error for a channel's name that looks like a misspelling, unless the run waits on it."""
    meant = misspelling_of(name, described)
    if meant is None or (row and name in " ".join(RunDetail.of(row).waits or ()).split()):
        return None
    return UnknownName(
        f"The workflow has no channel {name!r}. Did you mean {meant!r}? If it has both, "
        "list them in @workflow(channels=[...])."
    )


def fitted(data: Json, shape: Json, what: str, secrecy: codec.Secrecy) -> Json:
    """The data with its secret and hidden parts marked. Raises `CodecError` unless it fits."""
    try:
        data = codec.mark(data, shape, secrecy)
    except CodecError as error:
        raise CodecError(f"{what} cannot be stored: {error}") from None
    try:
        codec.check_shape(data, shape)
    except CodecError as error:
        raise CodecError(f"{what} has the wrong type: {error}") from None
    return data
