"""The message ids that `start_or_send` has used with a key, whichever of its runs took them.

Each id has a document that names the run with the message, and is purged with that run.
"""

from __future__ import annotations

from tercet._engine.messaging.sending import MESSAGE_ID, document_name, read_document
from tercet._engine.storage.access import StoreAccess
from tercet.stores._paging import message_ids
from tercet.stores._protocol import Put, Remember, RunRow, Store

#: In front of an id that `Run.send` gave to a run with a key. Such an id is for that run alone.
_FOR_ONE_RUN = "s:"


def taken_by(run_id: str, key: str, message_id: str, version: int | None = None) -> Put:
    return Put(document_name("key message", key, message_id), run_id, version, run=run_id)


def for_one_run(run_id: str, message_id: str) -> Remember:
    return Remember(run_id, [_FOR_ONE_RUN + message_id])


def claim(run_id: str, key: str, message_id: str) -> list[Put]:
    """Give the id to this run, or refuse with "changed" if a run with the key has it."""
    return [taken_by(run_id, key, message_id, version=0), Put(_marker(key), "", run=run_id)]


async def taker(access: StoreAccess, key: str, message_id: str) -> RunRow | None:
    """The run that has the message, if one has."""
    indexed = await read_document(access, _marker(key))
    if not indexed and (puts := await access.call(_from_runs, access.store, key)):
        await access.wait_for_application()
        await access.write(puts)
    document = await read_document(access, taken_by("", key, message_id).name)
    if document is None:
        return None
    row = (await access.read(access.store.get, [document.text])).get(document.text)
    if row is None:
        # An import can bring the document and leave out its run.
        await access.wait_for_application()
        await access.write([Put(document.name, None, document.version)])
    return row


def _marker(key: str) -> str:
    """While this document exists, each of the key's ids is known to have its own."""
    return document_name("key messages", key)


def _from_runs(store: Store, key: str) -> list[Put]:
    """Documents for the ids that only the key's runs remember, which is how 0.1 stored them."""
    takers = {}
    for row in reversed(store.runs(key=key)):
        remembered = set(message_ids(store, row.id))
        ids = (each.removeprefix(MESSAGE_ID) for each in remembered if each.startswith(MESSAGE_ID))
        takers.update({each: row.id for each in ids if _FOR_ONE_RUN + each not in remembered})
    puts = [taken_by(run_id, key, each) for each, run_id in sorted(takers.items())]
    return [*puts, Put(_marker(key), "", run=puts[0].run)] if puts else []
