"""What the engine needs of tracing. `open.py` passes in the `Tracer` for OpenTelemetry.

tercet is never the first to import OpenTelemetry. Until the application sets a tracer provider,
the cost of tracing is one dictionary look-up for each run.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from tercet._dsl.context import WorkflowContext
from tercet._journal.codec import Json
from tercet._journal.entries import Entry, Kind
from tercet.stores._protocol import RunRow


class TracedTask(Protocol):
    id: str
    name: str
    scope: str
    resumed: bool


class RunTrace(Protocol):
    """The spans of one run."""

    def labels_for(self, call_id: str) -> dict[str, str]:
        """The labels of the child that this call spawns."""

    def enter(self, workflow: WorkflowContext) -> None:
        """Give a parent to the spans that a workflow's own code makes."""

    def attempt(
        self, task_call: TracedTask, number: int, is_stopped: Callable[[], bool]
    ) -> AbstractContextManager[None]: ...

    def ended(self, kind: Kind, data: Json, at: float) -> None:
        """The run's last entry is committed."""


class Tracer(Protocol):
    def caller(self) -> dict[str, str]:
        """The labels that make the current span the parent of a new run."""

    def trace_of(self, row: RunRow, entries: Sequence[Entry]) -> RunTrace | None:
        """None unless the application is tracing."""


def is_on() -> bool:
    api = sys.modules.get("opentelemetry.trace")
    # Another thread may be half-way through importing it.
    if api is None or not hasattr(api, "__all__"):
        return False
    return not isinstance(
        api.get_tracer_provider(), api.ProxyTracerProvider | api.NoOpTracerProvider
    )


def mute(context: WorkflowContext) -> None:
    """Record no span that this workflow's code makes, since it is only being replayed."""
    if is_on():
        from tercet._engine.state import workflow_span

        workflow_span.mute(context)
