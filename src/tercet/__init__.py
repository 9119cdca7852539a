"""Durable workflows and agents, written as plain trio code."""

import importlib
from typing import TYPE_CHECKING

from tercet._dsl.channels import Channel, send
from tercet._dsl.children import Child, spawn
from tercet._dsl.concurrency import gather, race
from tercet._dsl.context import Info
from tercet._dsl.entrypoints import entrypoint
from tercet._dsl.options import Limit, Retry
from tercet._dsl.publishing import publish_status, set_attributes
from tercet._dsl.rpc import open_rpc
from tercet._dsl.runtime import (
    emit,
    info,
    note,
    now,
    patched,
    random,
    restart,
    sleep,
    sleep_until,
    uuid4,
    wait_until,
)
from tercet._dsl.tasks import Task, from_thread, task
from tercet._dsl.waits import Ready, after, ask, messages, wait_all, wait_any, wait_for
from tercet._dsl.workflows import Workflow, workflow
from tercet._errors import (
    ChannelClosed,
    CodecError,
    DeadlineExceeded,
    InvalidArgument,
    JournalError,
    LimitExceeded,
    NondeterminismError,
    NotDurableError,
    RunBusy,
    RunCancelled,
    RunConflict,
    RunFinished,
    RunHeld,
    RunNotFound,
    StoreError,
    TaskFailed,
    TaskInterrupted,
    TaskTimeout,
    TercetError,
    UnknownName,
    UsageError,
)
from tercet._journal.codec import register_type
from tercet._journal.entries import Entry
from tercet._limits import limits

if TYPE_CHECKING:
    from tercet._engine.blocking.connect import connect
    from tercet._engine.blocking.handles import BlockingClient, BlockingRun
    from tercet._engine.blocking.mirror import BlockingStream
    from tercet._engine.client.bulk import BulkResult
    from tercet._engine.client.client import Client, Engine
    from tercet._engine.client.deploys import VersionInfo
    from tercet._engine.client.finding import RunList
    from tercet._engine.client.run import Question, Run
    from tercet._engine.client.schedules import Schedule
    from tercet._engine.client.stream import Event
    from tercet._engine.open import open_client, open_engine, replay, run
    from tercet._engine.state.replay import Replay
    from tercet._engine.storage.roster import WorkerInfo
    from tercet._engine.transactions.task import transaction
    from tercet.graph import StateGraph
    from tercet.stores import Status

#: Names that a module which only defines workflows does not need, so need not wait for.
_LAZY = {
    "BlockingClient": "_engine.blocking.handles",
    "BlockingRun": "_engine.blocking.handles",
    "BlockingStream": "_engine.blocking.mirror",
    "BulkResult": "_engine.client.bulk",
    "Client": "_engine.client.client",
    "Engine": "_engine.client.client",
    "Event": "_engine.client.stream",
    "Question": "_engine.client.run",
    "Replay": "_engine.state.replay",
    "Run": "_engine.client.run",
    "RunList": "_engine.client.finding",
    "Schedule": "_engine.client.schedules",
    "StateGraph": "graph",
    "Status": "stores",
    "VersionInfo": "_engine.client.deploys",
    "WorkerInfo": "_engine.storage.roster",
    "connect": "_engine.blocking.connect",
    "open_client": "_engine.open",
    "open_engine": "_engine.open",
    "replay": "_engine.open",
    "run": "_engine.open",
    "transaction": "_engine.transactions.task",
}

__all__ = [
    "BlockingClient",
    "BlockingRun",
    "BlockingStream",
    "BulkResult",
    "Channel",
    "ChannelClosed",
    "Child",
    "Client",
    "CodecError",
    "DeadlineExceeded",
    "Engine",
    "Entry",
    "Event",
    "Info",
    "InvalidArgument",
    "JournalError",
    "Limit",
    "LimitExceeded",
    "NondeterminismError",
    "NotDurableError",
    "Question",
    "Ready",
    "Replay",
    "Retry",
    "Run",
    "RunBusy",
    "RunCancelled",
    "RunConflict",
    "RunFinished",
    "RunHeld",
    "RunList",
    "RunNotFound",
    "Schedule",
    "StateGraph",
    "Status",
    "StoreError",
    "Task",
    "TaskFailed",
    "TaskInterrupted",
    "TaskTimeout",
    "TercetError",
    "UnknownName",
    "UsageError",
    "VersionInfo",
    "WorkerInfo",
    "Workflow",
    "after",
    "ask",
    "connect",
    "emit",
    "entrypoint",
    "from_thread",
    "gather",
    "info",
    "limits",
    "messages",
    "note",
    "now",
    "open_client",
    "open_engine",
    "open_rpc",
    "patched",
    "publish_status",
    "race",
    "random",
    "register_type",
    "replay",
    "restart",
    "run",
    "send",
    "set_attributes",
    "sleep",
    "sleep_until",
    "spawn",
    "task",
    "transaction",
    "uuid4",
    "wait_all",
    "wait_any",
    "wait_for",
    "wait_until",
    "workflow",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'tercet' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"tercet.{_LAZY[name]}"), name)
        return value

    def __dir__():
        return sorted({*globals(), *_LAZY})
