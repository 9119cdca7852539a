"""Whether to trace. Until the application sets a tracer provider, that is one dictionary look-up.

OpenTelemetry is never imported from here first. The spans themselves are made in `spans`.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tercet._dsl.context import WorkflowContext
    from tercet._engine.otel import RunTrace
    from tercet._journal.entries import Entry
    from tercet.stores._protocol import RunRow


def is_on() -> bool:
    api = sys.modules.get("opentelemetry.trace")
    # Another thread may be half-way through importing it.
    if api is None or not hasattr(api, "__all__"):
        return False
    return not isinstance(
        api.get_tracer_provider(), api.ProxyTracerProvider | api.NoOpTracerProvider
    )


def caller() -> dict[str, str]:
    """The labels that make the current span the parent of a new run."""
    if not is_on():
        return {}
    from tercet._engine import otel

    return otel.labels_of(None)


def trace_of(row: RunRow, entries: Sequence[Entry]) -> RunTrace | None:
    if not (entries and is_on()):
        return None
    from tercet._engine import otel

    return otel.RunTrace(row, entries)


def mute(context: WorkflowContext) -> None:
    """Record no span that this workflow's code makes, since it is only being replayed."""
    if is_on():
        from tercet._engine import otel

        otel.mute(context)
