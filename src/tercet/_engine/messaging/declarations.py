"""How a sender learns the capacity and the type of a channel that it knows only by name.

A description is `[capacity, shape]`. A run's first entry has those that were known when it started,
and its row has any that its worker has learned since. A client that starts a workflow without its
code takes them from a document, which each engine that serves the workflow keeps up to date.
Another such document has the names of the workflow's parameters.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import attrs

from tercet._dsl.discovery import channels_of
from tercet._dsl.signatures import Parameters
from tercet._dsl.workflows import Workflow
from tercet._engine.messaging.sending import document_name, read_document
from tercet._engine.state.creation import NewRun
from tercet._engine.state.messages import RunDetail
from tercet._engine.storage.access import StoreAccess
from tercet._errors import CodecError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet.stores._protocol import Put, RunRow


async def publish(access: StoreAccess, workflows: Iterable[Workflow[..., Any]]) -> None:
    for workflow in workflows:
        names = workflow._signature.names
        for kind, described in (
            ("channels", channels_of(workflow).described),
            ("parameters", names._asdict() if any(names) and not workflow._hooks.prepare else {}),
        ):
            name = document_name(kind, workflow.name)
            stored = await read_document(access, name)
            if described != (codec.from_text(stored.text) if stored else {}):
                await access.write([Put(name, codec.to_text(described))])


async def published_parameters(access: StoreAccess, workflow: str) -> Parameters | None:
    stored = await read_document(access, document_name("parameters", workflow))
    fields = stored and codec.from_text(stored.text)
    return Parameters(**fields) if fields else None


async def with_published(access: StoreAccess, new: NewRun) -> NewRun:
    """A run that is started by its workflow's name, with the channels that workers have told of."""
    stored = await read_document(access, document_name("channels", new.origin.workflow))
    if stored is None:
        return new
    return attrs.evolve(new, origin=attrs.evolve(new.origin, channels=codec.from_text(stored.text)))


def of_run(row: RunRow, at_start: dict[str, Json]) -> dict[str, Json]:
    return at_start | (RunDetail.of(row).channels or {})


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
