"""RPC requests and their replies, as they are stored.

A request is a message on a reserved channel, and its reply is a document. Without a `call_id`, the
caller deletes the reply once it has it. With one, the reply is kept until the run is purged, and so
is a record of the request, whose version lets only one of several callers post it.
"""

from __future__ import annotations

from tercet._engine.messaging.sending import document_name, read_document
from tercet._engine.storage.access import StoreAccess
from tercet._errors import RunConflict
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet.stores._protocol import Put

#: In front of a `call_id`, it makes a request's id. Other requests have random ids.
CALL_ID = "id:"


def reply_name(run_id: str, request_id: str) -> str:
    if request_id.startswith(CALL_ID):
        return document_name("kept reply", run_id, request_id)
    return f"reply/{request_id}"


def unhandled(request_id: str, error: Exception) -> Json:
    """The outcome of a request that found no handler. A third item lets it be made again."""
    return [False, codec.dump_error(error), *([True] if request_id.startswith(CALL_ID) else [])]


async def claim(
    access: StoreAccess, run_id: str, request_id: str, fingerprint: str
) -> list[Put] | None:
    """What to write with a request that has a `call_id`, or None if it has been made already."""
    name, reply = document_name("request", run_id, request_id), reply_name(run_id, request_id)
    if (made := await read_document(access, name)) is None:
        return [Put(name, fingerprint, version=0, run=run_id)]
    replied = await read_document(access, reply)
    if replied is not None and len(codec.from_text(replied.text)) > 2:
        return [Put(name, fingerprint, made.version, run=run_id), Put(reply, None)]
    if made.text != fingerprint:
        raise RunConflict(
            f"Run {run_id!r} has had a call with the id {request_id.removeprefix(CALL_ID)!r}, to "
            "another handler or with other arguments. Pass the same ones to get its reply, or use "
            "another call id."
        )
    return None
