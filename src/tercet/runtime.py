"""What a node can learn about the call that it is part of, as in `langgraph.runtime`."""

from tercet.graph._execution.node_context import get_runtime
from tercet.graph._model.runtime import ExecutionInfo, RunControl, Runtime, ServerInfo

__all__ = ["ExecutionInfo", "RunControl", "Runtime", "ServerInfo", "get_runtime"]
