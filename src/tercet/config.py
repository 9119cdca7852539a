"""The current call's config, store and stream, as in `langgraph.config`."""

from tercet.graph._execution.node_context import get_config, get_store, get_stream_writer

__all__ = ["get_config", "get_store", "get_stream_writer"]
