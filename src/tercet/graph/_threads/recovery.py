"""What a worker knows of the call behind a turn, so that it can execute the turn with no caller.

Config and context may hold keys, so by default they are not stored, and a turn that has them needs
a caller. `compile(recover_context=...)` opts in to storing or rebuilding them. Each call writes
what it has chosen in a document beside its turn, along with the stream modes that the turn stores.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias, TypedDict

from tercet._engine.extension import call_document, original_key
from tercet._errors import InvalidArgument, NotDurableError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet.graph._execution.config import GraphCall, coerce_context, merge_configs
from tercet.graph._execution.stream import StreamListener
from tercet.graph._model.definition import Graph
from tercet.graph._threads.stored import THREAD, turns_of
from tercet.stores._protocol import Put, RunRow, Store

#: "stored", or a function from a thread's id to the `config` and `context` of a call.
RecoverContext: TypeAlias = Literal["stored"] | Callable[[str], Mapping[str, Any]] | None

#: These keys of "configurable" only say which thread and checkpoint a call is about.
_ADDRESS = frozenset({"thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map"})


class CallRecord(TypedDict, total=False):
    #: The stream modes whose chunks are stored.
    stream: list[str]
    #: The stored form of the "configurable" keys and the context.
    stored: Json
    #: Whether they are to be rebuilt from the thread's id instead.
    rebuilt: bool


def check_recovery_option(given: object) -> None:
    if not (given is None or given == "stored" or callable(given)):
        raise InvalidArgument(
            f"recover_context must be 'stored', or a function of a thread's id; got {given!r}."
        )


def own_keys(call: GraphCall) -> dict[str, Any]:
    return {key: value for key, value in call.config["configurable"].items() if key not in _ADDRESS}


def has_context(call: GraphCall) -> bool:
    return call.context is not None or bool(own_keys(call))


def record_of(
    call: GraphCall, recover: RecoverContext, dump: Callable[[object, str], Json]
) -> CallRecord:
    record = CallRecord()
    if call.listener is not None and call.listener.stored:
        record["stream"] = sorted(call.listener.stored)
    if callable(recover) and has_context(call):
        record["rebuilt"] = True
    elif recover == "stored" and has_context(call):
        data = dump([own_keys(call), call.context], "the config or the context")
        record["stored"] = {"~hidden": data}
    return record


def writing(run_id: str, record: CallRecord) -> Put:
    return Put(call_document(run_id), codec.to_text(record) if record else None, run=run_id)


def read_record(store: Store, run_id: str) -> CallRecord:
    """It blocks."""
    found = [each for each in store.documents(call_document(run_id)) if each.run == run_id]
    record: CallRecord = codec.from_text(found[0].text) if found else {}
    return record


def recovered_call(graph: Graph, store: Store, row: RunRow, recover: RecoverContext) -> GraphCall:
    """The call for a run of a thread that has no caller here. It blocks."""
    thread_id = row.group.removeprefix(THREAD)
    turn = row if row.parent is None else next(iter(turns_of(store, row.group)[1]), row)
    record = read_record(store, turn.id)
    config, context = None, None
    if "stored" in record:
        config, context = codec.load(codec.unhide(record["stored"]))
    elif record.get("rebuilt"):
        config, context = _rebuild(graph, original_key(thread_id), recover)
    listener = StreamListener((), False, record["stream"]) if "stream" in record else None
    config = merge_configs(config, {"thread_id": thread_id})
    return GraphCall(config, coerce_context(graph, context), graph.store, listener)


def _rebuild(graph: Graph, thread_id: str, recover: RecoverContext) -> tuple[Any, Any]:
    if not callable(recover):
        raise NotDurableError(
            f"The context of thread {thread_id!r} is to be rebuilt, but graph {graph.name!r} was "
            "compiled here with no function as its `recover_context`."
        )
    found = recover(thread_id)
    if not isinstance(found, Mapping) or found.keys() - {"config", "context"}:
        raise NotDurableError(
            "The `recover_context` function must return a dict with the keys 'config' and "
            f"'context', or one of those. For thread {thread_id!r} it returned a "
            f"{type(found).__name__}."
        )
    return found.get("config"), found.get("context")
