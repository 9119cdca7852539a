"""The values that a graph's nodes and callers use, as in `langgraph.types`."""

from tercet._dsl.options import Durability
from tercet.graph._execution.node_context import interrupt
from tercet.graph._model.policies import CachePolicy, TimeoutPolicy, TracePolicy, omit_payload
from tercet.graph._model.runtime import StreamWriter
from tercet.graph._stream_types import GraphOutput, StreamMode, StreamPart
from tercet.graph._types import (
    All,
    Command,
    Interrupt,
    Overwrite,
    RetryPolicy,
    Send,
    StateSnapshot,
    StateUpdate,
)

__all__ = [
    "All",
    "CachePolicy",
    "Command",
    "Durability",
    "GraphOutput",
    "Interrupt",
    "Overwrite",
    "RetryPolicy",
    "Send",
    "StateSnapshot",
    "StateUpdate",
    "StreamMode",
    "StreamPart",
    "StreamWriter",
    "TimeoutPolicy",
    "TracePolicy",
    "interrupt",
    "omit_payload",
]
